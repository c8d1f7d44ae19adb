//! Stage 3 of the PII shield: patterns with validators. Each looks at a bounded window, so time is
//! linear.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use iban::{Iban, ParseIbanError};
use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use crate::base::policy::Preset;

macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($source).expect("a fixed pattern"));
        &*PATTERN
    }};
}

/// Card issuers: the range of the first four digits, and the lengths in use.
const ISSUERS: &[(u32, u32, &[usize])] = &[
    (1000, 1999, &[15]),
    (2131, 2131, &[15]),
    (2200, 2720, &[16, 17, 18, 19]),
    (3000, 3399, &[14, 16, 17, 18, 19]),
    (3400, 3499, &[15]),
    (3500, 3699, &[14, 16, 17, 18, 19]),
    (3700, 3799, &[15]),
    (3800, 3999, &[14, 16, 17, 18, 19]),
    (4000, 4999, &[13, 16, 18, 19]),
    (5100, 5599, &[16]),
    (5000, 5099, &[12, 13, 14, 15, 16, 17, 18, 19]),
    (5600, 6999, &[12, 13, 14, 15, 16, 17, 18, 19]),
    (8000, 9999, &[16, 19]),
];

/// One spelling for text that looks alike: compatibility forms, ASCII digits and hyphens, nothing
/// invisible.
pub fn normalise(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let text: String = text.nfkc().collect();
    let text = pattern!(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]").replace_all(&text, "");
    let text = pattern!(r"[\p{Pd}−]").replace_all(&text, "-");
    text.chars().map(ascii_digit).collect()
}

/// `c`, or the ASCII digit of its value. Every script's digits stand in order from its zero.
fn ascii_digit(c: char) -> char {
    if c.is_ascii() || !c.is_numeric() || !is_digit(c as u32) {
        return c;
    }
    let before = (0..c as u32).rev().take_while(|&code| is_digit(code));
    (b'0' + before.count() as u8 % 10).into()
}

fn is_digit(code: u32) -> bool {
    char::from_u32(code).is_some_and(|c| pattern!(r"\d").is_match(c.encode_utf8(&mut [0; 4])))
}

/// The name of the first pattern that normalised `text` holds.
pub fn find(text: &str, preset: Preset) -> Option<&'static str> {
    let figures = without_quantities(text);
    // A label may touch its number. Other letters make the digits part of a word.
    let labels =
        pattern!(r"(?i)\b(ssn|card|cc|pan|iban|tel|phone|fax)([A-Z]{0,2}[0-9])|([0-9])(ext)");
    let unglued = match labels.replace_all(text, "$1$3 $2$4") {
        std::borrow::Cow::Owned(parted) => without_quantities(&parted),
        std::borrow::Cow::Borrowed(_) => String::new(),
    };
    let spellings = [figures.as_str(), unglued.as_str()];
    let as_whole_number = text.strip_suffix(".0").unwrap_or_default();
    if has_email(text) {
        Some("EMAIL")
    } else if spellings.into_iter().chain([as_whole_number]).any(has_card) {
        Some("CREDIT_CARD")
    } else if has_ip(text) {
        Some("IP_ADDRESS")
    } else if matches!(preset, Preset::All | Preset::UsCompliant)
        && spellings.into_iter().any(has_ssn)
    {
        Some("SSN")
    } else if preset != Preset::UsCompliant
        && (has_iban(text) || has_iban(&labels.replace_all(text, "$1$3 $2$4")))
    {
        Some("IBAN")
    } else if spellings.into_iter().any(has_phone) {
        Some("PHONE")
    } else {
        has_mrz(text).then_some("PASSPORT_MRZ")
    }
}

/// `text` with its dates, times and decimals blanked, and with words that hold digits blanked too.
fn without_quantities(text: &str) -> String {
    let tokens = pattern!(r"\+?[0-9A-Za-z]+(?:[.:/-][0-9A-Za-z]+)*");
    let blanked = tokens.replace_all(text, |token: &Captures| blank(&token[0]));
    blanked.into_owned()
}

fn blank(token: &str) -> String {
    let dialled = pattern!(r"^\+[0-9]{1,3}\.[1-9][0-9]{8,9}$");
    let uuid = pattern!(r"^[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$");
    if (pattern!(&quantity()).is_match(token) && !dialled.is_match(token)) || uuid.is_match(token) {
        return "#".into();
    }
    // An extension's "x" ends a phone number; any other letter makes its digits part of a word.
    pattern!(r"[0-9]*[A-Za-wyz][0-9A-Za-z]*")
        .replace_all(token, |word: &Captures| {
            word[0].replace(|c: char| c.is_ascii_digit(), "#")
        })
        .into_owned()
}

/// The pattern of a date, a time or a decimal, or of a range of them.
fn quantity() -> String {
    let date = concat!(
        r"(?:[12][0-9]{3}[./-][01]?[0-9](?:[./-][0-3]?[0-9])?",
        r"|[0-3]?[0-9][./-][0-3]?[0-9][./-][12][0-9]{3}",
        r"|[01][0-9]/[12][0-9]{3})"
    );
    let time = r"[0-2]?[0-9]:[0-5][0-9](?::[0-6][0-9](?:\.[0-9]+)?)?(?:Z|-[0-9:]{2,5})?";
    let decimal = r"\+?[0-9]+\.[0-9]+(?:[eE]-?[0-9]+)?";
    let one = format!("(?:{date}(?:T{time})?|{time}|{decimal})");
    format!("^(?:{one}(?:[/-](?:{one}|[0-9]+))?|[0-9]+[/-]{decimal})$")
}

fn has_email(text: &str) -> bool {
    let addresses = pattern!(r"[\w.%+'-](?:@|%40)((?:[\w-]+\.)+\p{L}{2,})");
    let mut domains = addresses
        .captures_iter(text)
        .map(|found| found[1].to_lowercase());
    domains.any(|domain| domain != "example.com" && domain != "test.com")
}

fn has_ip(text: &str) -> bool {
    let mut dotted = pattern!(r"[0-9]+(?:\.[0-9]+)+").find_iter(text);
    let mut colons = pattern!(r"\b[0-9A-Fa-f]{4}(?::[0-9A-Fa-f]{0,4}){2,7}\b").find_iter(text);
    dotted.any(|found| unpadded(found.as_str()).is_some_and(|address| !address.is_loopback()))
        || colons.any(|found| {
            found
                .as_str()
                .parse::<Ipv6Addr>()
                .is_ok_and(|address| !address.is_loopback())
        })
}

fn unpadded(address: &str) -> Option<Ipv4Addr> {
    let address = pattern!(r"\b0{1,2}([0-9])").replace_all(address, "$1");
    address.parse().ok()
}

fn has_mrz(text: &str) -> bool {
    let mut names = pattern!(r"P[A-Z<]{43}").find_iter(text);
    let numbers = pattern!(r"[A-Z0-9<]{9}[0-9][A-Z<]{3}[0-9]{7}[MFX<][0-9]{7}[A-Z0-9<]{15}[0-9]");
    names.any(|line| line.as_str().contains("<<")) || numbers.is_match(text)
}

fn has_ssn(figures: &str) -> bool {
    let grouped = pattern!(r"(?:^|[^0-9])([0-9]{3})[ .-]([0-9]{2})[ .-]([0-9]{4})(?:$|[^0-9])");
    let named =
        pattern!(r"(?i)\bssn\W{0,3}(?:is |no\.? ?|number:? )?([0-9]{3})([0-9]{2})([0-9]{4})\b");
    overlapping(grouped, figures)
        .chain(named.captures_iter(figures))
        .any(|found| {
            !matches!(&found[1], "000" | "666")
                && &found[1] < "900"
                && &found[2] != "00"
                && &found[3] != "0000"
        })
}

/// Matches that may share the one character which parts them.
fn overlapping<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    std::iter::successors(pattern.captures(text), move |last| {
        pattern.captures_at(text, last.iter().flatten().last()?.end())
    })
}

fn has_card(figures: &str) -> bool {
    for run in pattern!(r"[0-9]+(?:(?:[._/-]|\s{1,2}| - )[0-9]+)*").find_iter(figures) {
        let groups = digit_groups(run.as_str());
        let mut windows = (1..=5).flat_map(|size| groups.windows(size));
        if windows.any(|window| is_printed_card(window, run.as_str())) {
            return true;
        }
    }
    false
}

/// Whether some groups of the digits in `run` are a card's number, grouped as cards are.
fn is_printed_card(window: &[&str], run: &str) -> bool {
    let digits: usize = window.iter().map(|group| group.len()).sum();
    let leading = &window[..window.len() - 1];
    let printed = window[0].len() >= 4 && leading.iter().all(|group| group.len() >= 3);
    let is_range = matches!(window, [low, high] if low.len() <= high.len())
        && run.len() == digits + 1
        && run.contains('-');
    printed && !is_range && (12..=19).contains(&digits) && is_card(&window.concat())
}

fn is_card(digits: &str) -> bool {
    let length = digits.len();
    let prefix = digits[..4].parse().unwrap_or(0);
    let issued = ISSUERS
        .iter()
        .any(|(low, high, lengths)| (*low..=*high).contains(&prefix) && lengths.contains(&length));
    // A SNOMED CT code of a national extension: a namespace "1000...", the partition "10" and a
    // check digit.
    let clinical =
        &digits[length - 10..length - 6] == "1000" && &digits[length - 3..length - 1] == "10";
    issued && !clinical && passes_luhn(digits)
}

fn passes_luhn(digits: &str) -> bool {
    let mut sum = 0;
    for (place, digit) in digits.bytes().rev().enumerate() {
        let weighted = u32::from(digit - b'0') << (place % 2);
        sum += weighted / 10 + weighted % 10;
    }
    sum % 10 == 0
}

fn has_iban(text: &str) -> bool {
    pattern!(r"[0-9A-Za-z]+(?:(?:[._-]|\s{1,2})[0-9A-Za-z]+)*")
        .find_iter(text)
        .any(|run| {
            let tokens: Vec<_> = run
                .as_str()
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|token| !token.is_empty())
                .collect();
            (0..tokens.len())
                .filter(|&start| tokens[start].starts_with(char::is_alphabetic))
                .any(|start| {
                    let mut joined = String::new();
                    tokens[start..].iter().take(34).any(|token| {
                        joined.push_str(&token[..token.len().min(35)]);
                        (15..=34).contains(&joined.len()) && is_iban(&joined)
                    })
                })
        })
}

fn is_iban(candidate: &str) -> bool {
    match candidate.to_ascii_uppercase().parse::<Iban>() {
        Ok(_) => true,
        // The checksum holds. Countries join the scheme faster than a registry is updated.
        Err(ParseIbanError::UnknownCountry(_)) => {
            pattern!(r"^[A-Z]{2}[0-9]{2}[A-Z0-9]{4}[0-9]{12,}$").is_match(candidate)
        }
        Err(_) => false,
    }
}

fn has_phone(figures: &str) -> bool {
    let shapes = [
        pattern!(r"(?:^|[^0-9])(\+ ?\(?[1-9](?:[ ()./-]{0,3}[0-9]){7,14})"),
        pattern!(concat!(
            r"(?i)\b(?:phone|telephone|tel|mobile|fax|call)\b[a-z .:#=]{0,12}",
            r"(\(?[0-9](?:[ ()./-]{0,2}[0-9]){6,14})(?:$|[^0-9])"
        )),
        pattern!(concat!(
            r"(\([0-9]{2,5}\) ?[0-9]{3,5}[ .-]?[0-9]{4}",
            r"|\(0[0-9]{1,4}\) ?[0-9]{3}[ .-]?[0-9]{3})(?:$|[^0-9])"
        )),
        pattern!(concat!(
            r"(?:^|[^0-9])([0-9]{3}[ ./-][0-9]{3,4}[ .-][0-9]{4}",
            r"|[2-9][0-9]{2}-[2-9][0-9]{6})(?:$|[^0-9])"
        )),
        pattern!(r"(?:^|[^0-9-])([2-9][0-9]{2}-0[0-9]{3}|555[ -][0-9]{4})(?:$|[^0-9-])"),
        // Spain's nine digits, unless they are the tail of a longer number.
        pattern!(concat!(
            r"(?:^|[^0-9 -]|(?:^|[^0-9])[ -])",
            r"([6-9][0-9]{2}(?:(?:[ -][0-9]{3}){2}|(?:[ -][0-9]{2}){3}))",
            r"(?:$|[^0-9 -]|[ -](?:$|[^0-9]))"
        )),
    ];
    let mut trunk = overlapping(
        pattern!(r"(?:^|[^0-9 ./-]|(?:^|[^0-9])[ ./-])(0[0-9]{1,4}(?:[ ./-][0-9]{2,8}){1,5})"),
        figures,
    );
    shapes
        .iter()
        .any(|shape| overlapping(shape, figures).any(|found| is_dialable(&found[1])))
        || trunk.any(|found| is_dialable(&found[1]) && is_national(&found[1]))
}

fn is_dialable(number: &str) -> bool {
    let groups = digit_groups(number);
    let digits = groups.concat();
    // Bins and round sums look like numbers that nobody has.
    let round = groups
        .iter()
        .filter(|group| group.len() > 2 && group.ends_with("00"));
    round.count() < 3
        && (7..=15).contains(&digits.len())
        && digits.bytes().any(|digit| digit != digits.as_bytes()[0])
}

/// A grouped number with a trunk zero, which is no drug code, postal code or padded range.
fn is_national(number: &str) -> bool {
    let lengths: Vec<_> = digit_groups(number)
        .iter()
        .map(|group| group.len())
        .collect();
    let code = matches!(
        lengths[..],
        [4, 4, 2] | [5, 3, 2] | [5, 4, 2] | [5, 4] | [5, 5] | [3, 2, 4]
    ) && number.contains('-');
    !code && lengths.iter().sum::<usize>() >= 9
}

fn digit_groups(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter(|group| !group.is_empty())
        .collect()
}

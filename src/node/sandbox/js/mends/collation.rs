//! `localeCompare` in English order, for Latin, Greek and Cyrillic text. Boa has no locale data,
//! and would compare code points.

use std::cmp::Ordering;

use boa_engine::{Context, JsArgs, JsObject, JsResult, JsString, JsValue};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::times;
use crate::node::sandbox::js::host::unsupported_locale;

/// Every character that has a place of its own, in order. `й` stands as `ѝ`, which NFD never gives.
const ALPHABET: &str = "\t\n\u{b}\u{c}\r _-‐‒–—―,;:!¡?¿.·'‘’‚‛\"“”„‟«»()[]{}‖§¶@*/\\&#%‰†‡•‣‧`^°©®\
    ←→↑↓+±÷×<=>¬|¦~−≈≤≥¤¢$£¥€0123456789abcdefghiıjklmnŋopqĸrstŧuvwxyzþ\
    αβγδεζηθικλμνξοπρστυφχψωабвгдђеєжзѕиіѝјклљмнњопрстћуфхцчџшщъыьэюя";
/// Accents in order.
const ACCENTS: &str = "\u{301}\u{300}\u{306}\u{302}\u{30c}\u{30a}\u{308}\u{30b}\u{303}\u{307}\
    \u{338}\u{327}\u{328}\u{304}\u{335}\u{309}\u{31b}\u{323}\u{326}\u{339}";
/// Letters that sort as others with an accent, though Unicode does not decompose them.
const VARIANTS: [(&str, &str); 11] = [
    ("ø", "o\u{338}"),
    ("đ", "d\u{335}"),
    ("ð", "d\u{339}"),
    ("ħ", "h\u{335}"),
    ("ł", "l\u{335}"),
    ("æ", "a\u{339}e"),
    ("œ", "o\u{339}e"),
    ("ß", "s\u{339}s"),
    ("ς", "σ"),
    ("ґ", "г\u{339}"),
    ("и\u{306}", "ѝ"),
];
/// The rank of a character with no known place is its code point above this.
const UNKNOWN: u32 = 1 << 24;

struct Options {
    numeric: bool,
    accents: bool,
    case: bool,
}

/// Text is ordered by its letters, then by its accents, and then with lower case first.
struct SortKey {
    letters: Vec<u32>,
    accents: Vec<u32>,
    case: Vec<bool>,
}

pub fn check_locale(locale: &JsValue) -> JsResult<()> {
    let tag = locale.as_string().map(|tag| tag.to_std_string_lossy());
    if locale.is_undefined() || matches!(tag.as_deref(), Some("en" | "en-US" | "en-GB")) {
        return Ok(());
    }
    Err(unsupported_locale())
}

pub fn locale_compare(
    this: &JsValue,
    arguments: &[JsValue],
    _: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let left = this.require_object_coercible()?.to_string(context)?;
    let right = arguments.get_or_undefined(0).to_string(context)?;
    check_locale(arguments.get_or_undefined(1))?;
    let options = Options::read(arguments.get_or_undefined(2), context)?;
    let order = match times::order(&left, &right) {
        Some(order) => order,
        None => compare(&left, &right, &options)?,
    };
    Ok((order as i32).into())
}

fn compare(left: &JsString, right: &JsString, options: &Options) -> JsResult<Ordering> {
    let left = SortKey::new(&left.to_std_string_lossy(), options);
    let right = SortKey::new(&right.to_std_string_lossy(), options);
    let mut pairs = left.letters.iter().zip(&right.letters);
    if let Some((a, b)) = pairs.find(|(a, b)| a != b)
        && *a.max(b) >= UNKNOWN
    {
        return Err(unsupported_locale());
    }
    let mut order = left.letters.cmp(&right.letters);
    if options.accents {
        order = order.then(left.accents.cmp(&right.accents));
    }
    if options.case {
        order = order.then(left.case.cmp(&right.case));
    }
    Ok(order)
}

impl Options {
    fn read(given: &JsValue, context: &mut Context) -> JsResult<Self> {
        let mut options = Self {
            numeric: false,
            accents: true,
            case: true,
        };
        let Some(given) = given.as_object() else {
            return Ok(options);
        };
        for key in given.own_property_keys(context)? {
            let value = given.get(key.clone(), context)?;
            let word = value.to_string(context)?.to_std_string_lossy();
            match (key.to_string().as_str(), word.as_str()) {
                ("numeric", _) => options.numeric = value.to_boolean(),
                ("sensitivity", "base" | "accent" | "case" | "variant") => {
                    options.accents = word == "accent" || word == "variant";
                    options.case = word == "case" || word == "variant";
                }
                _ => return Err(unsupported_locale()),
            }
        }
        Ok(options)
    }
}

impl SortKey {
    fn new(text: &str, options: &Options) -> Self {
        let mut lower: String = text.to_lowercase().nfd().collect();
        if !lower.is_ascii() {
            for (letter, spelling) in VARIANTS {
                lower = lower.replace(letter, spelling);
            }
        }
        let bare: Vec<_> = lower.chars().filter(|&c| !is_combining_mark(c)).collect();
        let mut letters = Vec::new();
        for mut run in bare.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
            if options.numeric && run[0].is_ascii_digit() {
                run = &run[run.iter().take_while(|&&c| c == '0').count()..];
                // A number with more digits is larger.
                letters.extend([rank(ALPHABET, '0'), run.len() as u32]);
            }
            letters.extend(run.iter().map(|&c| rank(ALPHABET, c)));
        }
        // Digits have neither accent nor case, and leading zeros must not count through them.
        let accents = lower.chars().filter(|c| !c.is_ascii_digit()).map(|c| {
            if is_combining_mark(c) {
                1 + rank(ACCENTS, c)
            } else {
                0
            }
        });
        let cased = text.chars().filter(|c| c.is_alphabetic());
        Self {
            letters,
            accents: accents.collect(),
            case: cased.map(char::is_uppercase).collect(),
        }
    }
}

fn rank(order: &str, c: char) -> u32 {
    order.find(c).map_or(UNKNOWN + c as u32, |at| at as u32)
}

//! What one cell means: a number, a boolean, a date, or nothing.

use std::borrow::Cow;
use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate, NaiveTime, TimeDelta, Timelike};
use regex::{Match, Regex};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::schema::Scalar;

/// What programs write for a missing value. These are null in a column of any type.
const NULL_MARKERS: [&str; 24] = [
    "NA", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "Null", "(null)",
    "\\N", "?", ".", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!",
    "#CALC!",
];
/// With the markers, these are null in a column whose cells are typed one by one.
const MISSING_WORDS: [&str; 7] = ["na", "n/a", "#n/a", "nan", "null", "none", "-"];
/// With all those, these are null among numbers, booleans and dates, and are labels among text.
const UNKNOWN_WORDS: [&str; 18] = [
    "not applicable",
    "unk",
    "unknown",
    "missing",
    "not known",
    "not recorded",
    "not available",
    "not done",
    "n.a.",
    "nask",
    "asku",
    "navu",
    "ni",
    "nr",
    "--",
    "..",
    "–",
    "—",
];
const MONTHS: &str = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec";
const UNITS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
/// The day from which spreadsheets count.
pub const SPREADSHEET_EPOCH: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).expect("a day");
const SECONDS_PER_DAY: f64 = 86_400.0;
const LARGEST_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// A date that is spelled as ISO 8601, as numbers that compare.
#[derive(Clone, Copy)]
pub struct Moment {
    /// The midnight that starts its own day, in seconds on its own clocks.
    pub day: f64,
    /// Its seconds on those clocks, if it has a time.
    pub clock: Option<f64>,
    /// Its seconds of Unix time, if it has a zone too.
    pub instant: Option<f64>,
}

impl Moment {
    pub fn parse(date: &str) -> Option<Self> {
        let (day, time) = date.split_at_checked("2024-01-15".len())?;
        let midnight = day.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN);
        let day = midnight.and_utc().timestamp() as f64;
        let mut moment = Self {
            day,
            clock: None,
            instant: None,
        };
        if time.is_empty() {
            return Some(moment);
        }
        let time = time.strip_prefix('T')?;
        let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
        let time: NaiveTime = time.parse().ok()?;
        let clock =
            day + f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9;
        moment.clock = Some(clock);
        if !zone.is_empty() {
            moment.instant = Some(clock - f64::from(offset(zone)?));
        }
        Some(moment)
    }
}

/// The seconds by which a zone such as `Z`, `+02`, `-0500` or `+05:30` is ahead of UTC.
fn offset(zone: &str) -> Option<i32> {
    if matches!(zone, "Z" | "UTC" | "GMT") {
        return Some(0);
    }
    let digits = format!("{:0<6}", zone.get(1..)?.replace(':', ""));
    let digits: i32 = digits.parse().ok().filter(|&digits| digits < 240_000)?;
    let seconds = digits / 10_000 * 3600 + digits / 100 % 100 * 60 + digits % 100;
    Some(if zone.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}

pub fn is_null_marker(cell: &str) -> bool {
    NULL_MARKERS.contains(&cell)
}

pub fn is_missing_word(cell: &str) -> bool {
    is_null_marker(cell)
        || MISSING_WORDS
            .iter()
            .any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether `cell` is null among numbers, booleans or dates.
pub fn means_unknown(cell: &str) -> bool {
    match cell.as_bytes() {
        [b'0'..=b'9', ..] => false,
        // Stata and SAS tell the reasons apart.
        [b'.', reason] if reason.is_ascii_alphabetic() => true,
        _ => {
            is_missing_word(cell)
                || UNKNOWN_WORDS
                    .iter()
                    .any(|word| cell.eq_ignore_ascii_case(word))
        }
    }
}

/// Python writes it for a missing value, and people for a count of 0.
pub fn may_mean_zero(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("none")
}

/// A label without its case, its spaces, the width of its letters and a last full stop.
pub fn folded(label: &str) -> String {
    let mut folded = if label.is_ascii() {
        label.to_ascii_lowercase()
    } else {
        label.nfkc().flat_map(char::to_lowercase).collect()
    };
    folded.retain(|c| !c.is_whitespace());
    folded.truncate(folded.trim_end_matches('.').len());
    folded
}

pub fn boolean(cell: &str) -> Option<bool> {
    if cell.eq_ignore_ascii_case("true") {
        Some(true)
    } else {
        cell.eq_ignore_ascii_case("false").then_some(false)
    }
}

/// Digits that a number would spoil: a leading zero, a dialling prefix, or too many to hold.
pub fn is_code(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['-', '+']);
    let whole = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
        || (whole && cell.starts_with('+') && digits.len() > 7)
        || (whole
            && digits
                .parse::<u64>()
                .map_or(true, |n| n > LARGEST_EXACT_INTEGER))
}

/// A finite number, with `decimal` as its point and any other mark between its thousands.
pub fn number(cell: &str, decimal: char) -> Option<f64> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+−]?[1-9][0-9]{0,2}(?:[.,' \u{a0}\u{202f}][0-9]{3})+$")
            .expect("a fixed pattern")
    });
    let finite = |text: &str| text.parse().ok().filter(|x: &f64| x.is_finite());
    if let Some(x) = finite(cell).filter(|_| decimal == '.' || !cell.contains('.')) {
        return Some(x);
    }
    if cell.starts_with(char::is_alphabetic) {
        return None;
    }
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, ""));
    let mut whole = whole.replace('−', "-");
    if GROUPED.is_match(&whole) {
        whole.retain(|c| c.is_ascii_digit() || c == '-');
    }
    finite(&format!("{whole}.{fraction}"))
}

/// A number that may have a currency or a percent sign.
pub fn amount(cell: &str, decimal: char) -> Option<f64> {
    number(&without_unit(cell).0, decimal)
}

/// An amount such as `$1,300`, `($2.50)` or `5 %` without its sign of a unit, and that sign.
pub fn without_unit(cell: &str) -> (Cow<'_, str>, Option<char>) {
    let Some((before, after)) = cell.split_once(UNITS) else {
        return (cell.into(), None);
    };
    let is_at_an_end = matches!(before, "" | "-" | "(") || matches!(after, "" | ")");
    if !is_at_an_end {
        return (cell.into(), None);
    }
    let bare = format!("{}{}", before.trim_end(), after.trim_start());
    // Accountants put a loss in brackets.
    let loss = bare
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    let bare = loss.map_or(bare.clone(), |loss| format!("-{loss}"));
    (bare.into(), cell[before.len()..].chars().next())
}

/// A date, perhaps with a time and a zone, as ISO 8601.
pub fn date(cell: &str, order: DateOrder) -> Option<String> {
    static TIMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?x)^ (.+?) ,? [T\ :] ([0-9]{1,2}:[0-9:.]+ (?:\ ?[AaPp][Mm])?)
              \ ? (Z | UTC | GMT | [-+][0-9]{2} (?::?[0-9]{2}){0,2})? $",
        )
        .expect("a fixed pattern")
    });
    if let Some(plain) = plain_date_time(cell) {
        return Some(plain);
    }
    // Trying the formats is slow, and most text has no year in it.
    cell.as_bytes()
        .windows(4)
        .find(|year| year.iter().all(u8::is_ascii_digit))?;
    let Some(parts) = cell.contains(':').then(|| TIMED.captures(cell)).flatten() else {
        return day(cell, order).map(|day| day.to_string());
    };
    let zone = match parts.get(3) {
        Some(zone) => zone_text(offset(zone.as_str())?),
        None => String::new(),
    };
    Some(format!(
        "{}T{}{zone}",
        day(&parts[1], order)?,
        time(&parts[2])?
    ))
}

/// The usual spelling of a time, read quickly, as a table may have millions that all differ.
fn plain_date_time(cell: &str) -> Option<String> {
    let (day, time) = cell.split_once(['T', ' '])?;
    let fits = |text: &str, shape: &str| {
        let is_alike = |(own, wanted): (u8, u8)| match wanted {
            b'9' => own.is_ascii_digit(),
            _ => own == wanted,
        };
        text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(is_alike)
    };
    let is_plain = fits(day, "9999-99-99")
        && fits(time, "99:99:99")
        && day.parse().is_ok_and(|day: NaiveDate| day.year() >= 1000)
        && time.parse::<NaiveTime>().is_ok();
    is_plain.then(|| format!("{day}T{time}"))
}

fn zone_text(offset: i32) -> String {
    match chrono::FixedOffset::east_opt(offset) {
        Some(zone) if offset != 0 => zone.to_string(),
        _ => "Z".into(),
    }
}

fn time(text: &str) -> Option<NaiveTime> {
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    formats
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(text, format).ok())
}

/// A time of day on a clock of 24 hours, with two digits for each of its parts.
pub fn clock_time(cell: &str) -> Option<String> {
    let (_, rest) = cell.split_once(':')?;
    let has_two_digits = rest.len() >= 2 && rest.bytes().take(2).all(|byte| byte.is_ascii_digit());
    let time = time(cell).filter(|_| has_two_digits)?.to_string();
    Some(if rest.contains(':') {
        time
    } else {
        time[.."09:05".len()].into()
    })
}

/// Like [`date`], with the day first if that gives one, and else the month.
pub fn either_date(cell: &str) -> Option<String> {
    date(cell, DateOrder::Dmy).or_else(|| date(cell, DateOrder::Mdy))
}

/// A count of days from `epoch`, as ISO 8601.
pub fn counted_date(cell: &str, epoch: NaiveDate) -> Option<String> {
    let days = number(cell, '.').or_else(|| number(cell, ','))?;
    let since = TimeDelta::try_seconds((days * SECONDS_PER_DAY).round() as i64)?;
    let moment = epoch.and_time(NaiveTime::MIN).checked_add_signed(since)?;
    let date = format!("{}T{}", moment.date(), moment.time());
    (1000..=9999)
        .contains(&moment.year())
        .then(|| day_of(&date).into())
}

fn day(text: &str, order: DateOrder) -> Option<NaiveDate> {
    let numeric = match order {
        DateOrder::Dmy => ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
        DateOrder::Mdy => ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"],
    };
    let year_first = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"];
    let named = [
        "%d %B %Y",
        "%d-%B-%Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%d%B%Y",
        "%d/%B/%Y",
        "%d. %B %Y",
        "%Y-%B-%d",
        "%A, %d %B %Y",
        "%A, %B %d, %Y",
        "%A %B %d %Y",
    ];
    // A table may have a million record numbers, and no format need be tried on those.
    let lower = text.to_ascii_lowercase();
    let formats = if MONTHS.split('|').any(|month| lower.contains(month)) {
        named.to_vec()
    } else if text.contains(['-', '/', '.', '年'])
        && !text.contains(|c: char| c.is_ascii_alphabetic())
    {
        [&year_first[..], &numeric].concat()
    } else {
        return None;
    };
    formats.into_iter().find_map(|format| {
        let day = NaiveDate::parse_from_str(text, format).ok()?;
        // `%Y` takes "24" for the year 24.
        (day.year() >= 1000).then_some(day)
    })
}

/// Where the year is, in a date that ends with a year of two digits.
fn short_year(cell: &str) -> Option<Match<'_>> {
    static SHORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(
            r"(?x)^
              (?: [0-3]?[0-9] (?: /[0-3]?[0-9]/ | \.[01][0-9]\. | -[0-3][0-9]-
                                | [-/\ ]? (?i:{MONTHS}) [-/\ ]? )
                | (?i:{MONTHS}) \ [0-3]?[0-9] ,\  )
              ([0-9][0-9]) (?: ,? [\ :] [0-9][0-9]?:.* )? $"
        ))
        .expect("a fixed pattern")
    });
    SHORT.captures(cell)?.get(1)
}

pub fn has_short_year(cell: &str) -> bool {
    short_year(cell).is_some()
}

/// `cell` with its two-digit year in full, as one of the hundred that start with `first_year`.
pub fn with_full_year(cell: &str, first_year: u16) -> Option<String> {
    let short = short_year(cell)?;
    let first = u32::from(first_year);
    let year = first + (short.as_str().parse::<u32>().ok()? + 100 - first % 100) % 100;
    let (before, after) = (&cell[..short.start()], &cell[short.end()..]);
    Some(format!("{before}{year}{after}"))
}

pub fn looks_like_a_value(cell: &str) -> bool {
    number(cell, '.').is_some() || date(cell, DateOrder::Dmy).is_some()
}

/// The value of a cell in a column of type `any`, from its stored text.
pub fn loose_value(text: &str) -> Scalar {
    let number = text
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && !is_code(text));
    let typed = number
        .map(Scalar::Number)
        .or(boolean(text).map(Scalar::Boolean));
    typed.unwrap_or_else(|| Scalar::Text(text.to_owned()))
}

/// How a column of no declared type spells the date `cell`, if it is one.
pub fn loose_date(cell: &str) -> Option<String> {
    either_date(cell).map(|date| day_of(&date).into())
}

pub fn day_of(date: &str) -> &str {
    date.trim_end_matches('Z')
        .strip_suffix("T00:00:00")
        .unwrap_or(date)
}

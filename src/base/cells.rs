//! What one cell means: a number, a boolean, a date, or nothing.

use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveTime};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::schema::Scalar;

/// Words that mean null among numbers, booleans and dates, and themselves among text.
const MISSING_WORDS: [&str; 10] = [
    "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "\\n",
];
/// The years 1927 to 2064, as a spreadsheet counts days.
pub const SERIAL_DAYS: std::ops::Range<f64> = 10_000.0..60_000.0;
const LARGEST_EXACT_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

pub fn is_missing_word(cell: &str) -> bool {
    cell.len() <= 4
        && MISSING_WORDS
            .iter()
            .any(|word| cell.eq_ignore_ascii_case(word))
}

pub fn boolean(cell: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|&truth| cell.eq_ignore_ascii_case(if truth { "true" } else { "false" }))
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

/// A finite number, with `decimal` as its point and any other mark between groups of three digits.
pub fn number(cell: &str, decimal: char) -> Option<f64> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+−]?[1-9][0-9]{0,2}(?:[.,' \u{a0}\u{202f}][0-9]{3})+$")
            .expect("a fixed pattern")
    });
    let finite = |text: &str| text.parse().ok().filter(|x: &f64| x.is_finite());
    if let Some(x) = finite(cell).filter(|_| decimal == '.' || !cell.contains('.')) {
        return Some(x);
    }
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((cell, ""));
    let mut whole = whole.replace('−', "-");
    if GROUPED.is_match(&whole) {
        whole.retain(|c| c.is_ascii_digit() || c == '-');
    }
    finite(&format!("{whole}.{fraction}"))
}

pub fn is_a_number_with_either_mark(cell: &str) -> bool {
    ['.', ',']
        .into_iter()
        .any(|decimal| number(cell, decimal).is_some())
}

/// A date, perhaps with a time, as ISO 8601.
pub fn date(cell: &str, order: DateOrder) -> Option<String> {
    static TIMED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(.+?),?[T ]([0-9]{1,2}:[0-9:.]+(?: ?[AaPp][Mm])?) ?(Z|[-+][0-9]{2}(?::?[0-9]{2})?)?$")
            .expect("a fixed pattern")
    });
    // Trying the formats is slow, and most text has no year in it.
    cell.as_bytes()
        .windows(4)
        .find(|year| year.iter().all(u8::is_ascii_digit))?;
    let Some(parts) = cell.contains(':').then(|| TIMED.captures(cell)).flatten() else {
        return day(cell, order).map(|day| day.to_string());
    };
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let time = formats
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(&parts[2], format).ok())?;
    let zone = parts.get(3).map_or("", |zone| zone.as_str());
    let zone = if matches!(zone, "+00" | "+0000" | "+00:00") {
        "Z"
    } else {
        zone
    };
    Some(format!("{}T{time}{zone}", day(&parts[1], order)?))
}

/// Like [`date`], with the day first if that gives one, and else the month.
pub fn either_date(cell: &str) -> Option<String> {
    date(cell, DateOrder::Dmy).or_else(|| date(cell, DateOrder::Mdy))
}

/// A spreadsheet's count of days, as ISO 8601. A bare year is not taken for one.
pub fn serial_date(cell: &str) -> Option<String> {
    let days = cell
        .parse::<f64>()
        .ok()
        .filter(|days| (3000.0..100_000.0).contains(days))?;
    let moment =
        chrono::DateTime::from_timestamp_secs(((days - 25_569.0) * 86_400.0).round() as i64)?
            .naive_utc();
    Some(if days.fract() == 0.0 {
        moment.date().to_string()
    } else {
        format!("{}T{}", moment.date(), moment.time())
    })
}

fn day(text: &str, order: DateOrder) -> Option<NaiveDate> {
    let numeric = match order {
        DateOrder::Dmy => ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
        DateOrder::Mdy => ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"],
    };
    let year_first = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
    let named = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
    let mut formats = year_first.iter().chain(&numeric).chain(&named);
    formats.find_map(|format| {
        let day = NaiveDate::parse_from_str(text, format).ok()?;
        // `%Y` takes "24" for the year 24.
        (chrono::Datelike::year(&day) >= 1000).then_some(day)
    })
}

pub fn has_short_year(cell: &str) -> bool {
    static SHORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^[0-3]?[0-9](?:/[0-3]?[0-9]/|\.[01][0-9]\.|-[0-3][0-9]-|-[A-Za-z]{3}-)[0-9]{2}(?:,? [0-9]{1,2}:.*)?$",
        )
        .expect("a fixed pattern")
    });
    SHORT.is_match(cell)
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

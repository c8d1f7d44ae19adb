//! How a column's dates are spelled: the order of day and month, their zones, and day counts.

use std::ops::Range;

use chrono::{DateTime, Datelike};

use super::subject::{Subject, or_text};
use super::{names, numbers};
use crate::base::cells::{self, DateOrder, Moment, SPREADSHEET_EPOCH, day_of};
use crate::base::util::unix_millis;
use crate::node::sources::convert::{Converted, Recipe};
use crate::node::sources::doubt::{Doubt, Setting};
use crate::node::sources::gathered::Places;
use crate::node::table::{Column, dictionary};

/// The years 1970 to 2050, as a spreadsheet counts days.
pub const SPREADSHEET_DAYS: Range<f64> = 25_569.0..55_000.0;
const DAY_LENGTH: usize = "2024-01-15".len();
/// The day that each kind of program counts from.
const EPOCHS: [(&str, &str); 3] = [
    ("If a spreadsheet counted them", "1899-12-30"),
    ("If SAS or Stata did", "1960-01-01"),
    ("If R did", "1970-01-01"),
];

pub fn is_date(cell: &str) -> bool {
    cells::either_date(cell).is_some() || cells::has_short_year(cell)
}

/// Reads the column as dates, and raises each doubt about that.
pub fn read(subject: &mut Subject) -> Converted {
    let is_count = |(_, cell): (usize, &str)| cell.parse::<f64>().is_ok();
    let epoch = subject.column.rule.epoch();
    if epoch.is_some() || (subject.values().all(is_count) && subject.values().next().is_some()) {
        return read_counts(subject);
    }
    let mut converted = with_order(subject);
    let mut misfits = converted.misfits.iter().copied();
    match misfits.find(|&key| cells::has_short_year(subject.cells.distinct.value(key))) {
        Some(key) => doubt_century(subject, key),
        None => subject.doubt_misfits(&converted, "date"),
    }
    // Many programs store a day as its midnight.
    let values = &converted.values;
    let dates = (0..values.array().len()).map(|key| values.text(key));
    if dates
        .clone()
        .flatten()
        .all(|date| day_of(date).len() == DAY_LENGTH)
    {
        converted.values = Column::Texts(dictionary(dates.map(|date| date.map(day_of))));
    } else {
        doubt_zones(subject, values);
    }
    converted
}

fn doubt_century(subject: &mut Subject, key: usize) {
    let now = DateTime::from_timestamp_millis(unix_millis() as i64).unwrap_or_default();
    let mut doubt = subject.doubt(key, "is among dates that have two-digit years");
    for last in [now.year(), now.year() + 20] {
        let first = last - 99;
        let condition = format!("If each ends with a year from {first} to {last}");
        doubt = doubt.or_rule(&condition, "first_year", first);
    }
    subject.doubts.push(or_text(doubt));
}

/// Raises a doubt about text that is named as dates are, and would not sort as they do.
pub fn doubt_spelling(subject: &mut Subject) {
    let starts_with_year =
        |cell: &str| cell.len() >= 4 && cell.bytes().take(4).all(|byte| byte.is_ascii_digit());
    let has_year = |cell: &str| {
        let mut runs = cell.split(|c: char| !c.is_ascii_digit());
        runs.any(|digits| matches!(digits.len(), 2 | 4))
    };
    if names::is_date(subject.name())
        && subject.values().all(|(_, cell)| has_year(cell))
        && let Some(key) = subject.find(|cell| !starts_with_year(cell) || cell.contains(':'))
    {
        let what = "is no date in a known spelling. Write dates as 2024-01-15, and months as \
                    2024-01";
        subject.doubts.push(or_text(subject.doubt(key, what)));
    }
}

/// Raises a doubt if the two orders give different days for some cell.
pub fn doubt_order(subject: &mut Subject) {
    let is_ambiguous = |cell: &str| {
        let both = cells::date(cell, DateOrder::Dmy).zip(cells::date(cell, DateOrder::Mdy));
        both.is_some_and(|(day_first, month_first)| day_first != month_first)
    };
    if subject.reading.date_order.is_none()
        && let Some(key) = subject.find(is_ambiguous)
    {
        let doubt = subject
            .doubt(key, "may start with the day or with the month")
            .or_set("If the day is first", "date_order", "dmy")
            .or_set("If the month is first", "date_order", "mdy");
        subject.doubts.push(doubt);
    }
}

/// A doubt about numbers that may be counts of days, in a column that is named as dates are.
pub fn day_counts(name: &str, column: &Column, places: &Places) -> Option<Doubt> {
    let usual = match name {
        _ if names::is_date(name) => 3_000.0..80_000.0,
        _ if names::is_event(name) => SPREADSHEET_DAYS,
        _ => return None,
    };
    let range = numbers::range(column)?;
    if !range.iter().all(|x| usual.contains(x)) {
        return None;
    }
    let row = (0..column.array().len()).find(|&row| column.number(row).is_some())?;
    let doubt = Doubt::new(Some(places.of(row)), "its numbers look like counts of days");
    let doubt = or_epochs(doubt.in_column(name), name);
    Some(doubt.or_rule("If they are no dates", "type", "number"))
}

fn or_epochs(mut doubt: Doubt, name: &str) -> Doubt {
    for (condition, epoch) in EPOCHS {
        let mut settings = vec![Setting::of_column(name, "type", "date")];
        if epoch != SPREADSHEET_EPOCH.to_string() {
            settings.push(Setting::of_column(name, "epoch", epoch));
        }
        doubt = doubt.or(condition, settings);
    }
    doubt
}

fn read_counts(subject: &mut Subject) -> Converted {
    let epoch = subject.column.rule.epoch();
    let is_a_year = |cell: &str| cell.parse().is_ok_and(|x: f64| x < 3000.0);
    if epoch.is_none()
        && let Some(key) = subject.find(is_a_year)
    {
        let doubt = subject.doubt(
            key,
            "is no date. If it counts days, set the column's `epoch`",
        );
        subject
            .doubts
            .push(doubt.or_rule("If it is a year", "type", "number"));
    }
    let converted = subject.cells.convert(Recipe::DayCounts {
        epoch: epoch.unwrap_or(SPREADSHEET_EPOCH),
    });
    subject.doubt_misfits(&converted, "count of days");
    converted
}

fn with_order(subject: &mut Subject) -> Converted {
    let order = subject.reading.date_order;
    // In private mode no row may decide how the others are read.
    let days = subject.reading.private;
    let first = subject.cells.convert(Recipe::Dates {
        order: order.unwrap_or(DateOrder::Dmy),
        days,
    });
    let starts_with_year = |cell: &str| cell.bytes().take(4).all(|byte| byte.is_ascii_digit());
    if order.is_some() || subject.values().all(|(_, cell)| starts_with_year(cell)) {
        return first;
    }
    let month_first = subject.cells.convert(Recipe::Dates {
        order: DateOrder::Mdy,
        days,
    });
    if month_first.misfits.len() < first.misfits.len() {
        return month_first;
    }
    if month_first.misfits.len() == first.misfits.len() {
        doubt_order(subject);
    }
    first
}

fn doubt_zones(subject: &mut Subject, values: &Column) {
    let mut with_zone = false;
    let mut without_zone = None;
    for key in 0..values.array().len() {
        match values.text(key).and_then(Moment::parse) {
            Some(moment) if moment.instant.is_some() => with_zone = true,
            Some(moment) if moment.clock.is_some() => _ = without_zone.get_or_insert(key),
            _ => {}
        }
    }
    if let Some(key) = without_zone.filter(|_| with_zone) {
        let what = "has no time zone, and other times have one. Write a zone in each, or in none";
        subject.doubts.push(or_text(subject.doubt(key, what)));
    }
}

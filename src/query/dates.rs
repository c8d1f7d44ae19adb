//! What the operations on dates mean. A date is ISO 8601 text, and any other text gives null. All
//! but the exact time between two instants go by the source's own clocks.

use std::fmt::Write;

use chrono::{DateTime, Datelike, Months, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use serde::{Deserialize, Serialize};

use crate::base::cells::Moment;
use crate::base::schema::{Kind, Scalar};

pub const SECONDS_PER_DAY: f64 = 86_400.0;
/// The lengths, in days, by which people divide to get years.
pub const YEAR_LENGTHS: [f64; 4] = [365.0, 365.24, 365.2425, 365.25];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DateOp {
    Part(Part),
    /// The start of the period that it lies in.
    Start(Period),
    /// A day that the later month lacks becomes that month's last.
    Add {
        months: i32,
        seconds: i64,
    },
    /// A pattern of `strftime`.
    Format(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Year,
    Quarter,
    Month,
    /// As in ISO 8601.
    Week,
    Day,
    DayOfYear,
    /// From 0 for Sunday.
    Weekday,
    /// From 1 for Monday.
    IsoWeekday,
    Hour,
    Minute,
    Second,
    /// Seconds from 1970, on its own clocks.
    Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Period {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
}

/// How the time between two dates is counted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Seconds,
    /// With their fraction.
    Days,
    /// How many such periods start after the first date and by the second.
    Starts(Period),
    /// As an age is counted, by the day.
    WholeMonths,
    WholeYears,
}

impl DateOp {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Part(_) => Kind::Number,
            Self::Start(_) | Self::Add { .. } | Self::Format(_) => Kind::Text,
        }
    }

    pub fn gives_a_date(&self) -> bool {
        matches!(self, Self::Start(_) | Self::Add { .. })
    }

    pub fn apply(&self, date: &str) -> Scalar {
        self.applied(date).unwrap_or(Scalar::Null)
    }

    fn applied(&self, date: &str) -> Option<Scalar> {
        let moment = Moment::parse(date)?;
        let time = time_at(clock(moment))?;
        Some(match self {
            Self::Part(Part::Clock) => Scalar::Number(clock(moment)),
            Self::Part(part) => Scalar::Number(part.of(time)),
            Self::Start(period) => Scalar::Text(spelled(period.start(time)?)?),
            Self::Add { months, seconds } => {
                let whole = Months::new(months.unsigned_abs());
                let moved = if *months < 0 {
                    time.checked_sub_months(whole)?
                } else {
                    time.checked_add_months(whole)?
                };
                let moved = moved.checked_add_signed(TimeDelta::try_seconds(*seconds)?)?;
                Scalar::Text(spelled(moved)?)
            }
            Self::Format(pattern) => {
                let mut text = String::new();
                write!(text, "{}", time.format(pattern)).ok()?;
                Scalar::Text(text)
            }
        })
    }
}

impl Part {
    fn of(self, time: NaiveDateTime) -> f64 {
        match self {
            Self::Year => time.year().into(),
            Self::Quarter => (time.month0() / 3 + 1).into(),
            Self::Month => time.month().into(),
            Self::Week => time.iso_week().week().into(),
            Self::Day => time.day().into(),
            Self::DayOfYear => time.ordinal().into(),
            Self::Weekday => time.weekday().num_days_from_sunday().into(),
            Self::IsoWeekday => time.weekday().number_from_monday().into(),
            Self::Hour => time.hour().into(),
            Self::Minute => time.minute().into(),
            Self::Second => time.second().into(),
            Self::Clock => time.and_utc().timestamp() as f64,
        }
    }
}

impl Period {
    fn start(self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let day = time.date();
        let first_day = match self {
            Self::Year => day.with_ordinal(1)?,
            Self::Quarter => day.with_day(1)?.with_month0(day.month0() / 3 * 3)?,
            Self::Month => day.with_day(1)?,
            Self::Week => day.week(chrono::Weekday::Mon).checked_first_day()?,
            Self::Day => day,
            Self::Hour => return day.and_hms_opt(time.hour(), 0, 0),
            Self::Minute => return day.and_hms_opt(time.hour(), time.minute(), 0),
        };
        Some(first_day.and_time(NaiveTime::MIN))
    }

    /// The number of the period in which a time lies.
    fn number(self, time: NaiveDateTime) -> f64 {
        let seconds = Part::Clock.of(time);
        let months = 12 * time.year() + time.month0() as i32;
        match self {
            Self::Year => time.year().into(),
            Self::Quarter => months.div_euclid(3).into(),
            Self::Month => months.into(),
            // 1970 began on a Thursday.
            Self::Week => ((seconds / SECONDS_PER_DAY + 3.0) / 7.0).floor(),
            Self::Day => (seconds / SECONDS_PER_DAY).floor(),
            Self::Hour => (seconds / 3600.0).floor(),
            Self::Minute => (seconds / 60.0).floor(),
        }
    }
}

impl Unit {
    /// Whether two times that both have zones are taken as instants.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Seconds | Self::Days)
    }

    /// Whether it steps on each anniversary, and not on a day of the calendar's.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::WholeMonths | Self::WholeYears)
    }

    /// A date as a number. The difference of two such, over [`divisor`](Self::divisor), is the time
    /// between them, but for its fraction where the unit [`is_whole`](Self::is_whole).
    pub fn mark(self, moment: Moment) -> Option<f64> {
        if self.is_exact() {
            return Some(clock(moment));
        }
        let time = time_at(clock(moment))?;
        Some(match self {
            Self::Starts(period) => period.number(time),
            _ => 100.0 * Period::Month.number(time) + f64::from(time.day()),
        })
    }

    pub fn divisor(self) -> f64 {
        match self {
            Self::Seconds | Self::Starts(_) => 1.0,
            Self::Days => SECONDS_PER_DAY,
            Self::WholeMonths => 100.0,
            Self::WholeYears => 1200.0,
        }
    }

    /// About how many days one of it is.
    pub fn days(self) -> f64 {
        match self {
            Self::Seconds => 1.0 / SECONDS_PER_DAY,
            Self::Starts(Period::Minute) => 60.0 / SECONDS_PER_DAY,
            Self::Starts(Period::Hour) => 3600.0 / SECONDS_PER_DAY,
            Self::Days | Self::Starts(Period::Day) => 1.0,
            Self::Starts(Period::Week) => 7.0,
            Self::WholeMonths | Self::Starts(Period::Month) => 365.25 / 12.0,
            Self::Starts(Period::Quarter) => 365.25 / 4.0,
            Self::WholeYears | Self::Starts(Period::Year) => 365.25,
        }
    }

    pub fn between(self, from: &str, to: &str) -> Option<f64> {
        let from = Moment::parse(from)?;
        let to = Moment::parse(to)?;
        let difference = match (from.instant, to.instant) {
            (Some(from), Some(to)) if self.is_exact() => to - from,
            _ => self.mark(to)? - self.mark(from)?,
        };
        let count = difference / self.divisor();
        Some(if self.is_whole() {
            count.trunc()
        } else {
            count
        })
    }
}

/// The date that is so many seconds from 1970.
pub fn date_at(seconds: f64) -> Option<String> {
    spelled(time_at(seconds)?)
}

fn clock(moment: Moment) -> f64 {
    moment.clock.unwrap_or(moment.day)
}

fn time_at(seconds: f64) -> Option<NaiveDateTime> {
    let micros = Some((seconds * 1e6).round()).filter(|micros| micros.is_finite())?;
    Some(DateTime::from_timestamp_micros(micros as i64)?.naive_utc())
}

/// A midnight is spelled as its day.
fn spelled(time: NaiveDateTime) -> Option<String> {
    if !(0..=9999).contains(&time.year()) {
        return None;
    }
    Some(if time.time() == NaiveTime::MIN {
        time.date().to_string()
    } else {
        format!("{}T{}", time.date(), time.time())
    })
}

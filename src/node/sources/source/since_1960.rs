//! The dates of SAS and Stata, which both count from the first day of 1960.

use chrono::{DateTime, TimeDelta};

use crate::base::error::{Error, Result};

pub const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
/// That day, in seconds of Unix time.
const EPOCH: i64 = -315_619_200;

/// The time after so many milliseconds, as ISO 8601.
pub fn date(milliseconds: f64) -> Result<String> {
    let moment = DateTime::from_timestamp_secs(EPOCH)
        .zip(TimeDelta::try_milliseconds(milliseconds.round() as i64))
        .and_then(|(epoch, since)| epoch.naive_utc().checked_add_signed(since))
        .ok_or_else(|| Error::local("a date is out of range; mend or remove it"))?;
    Ok(format!("{}T{}", moment.date(), moment.time()))
}

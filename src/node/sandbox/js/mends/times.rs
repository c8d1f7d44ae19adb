//! Orders ISO 8601 times by the moments that they name. As text, those of two zones are out of
//! order.

use std::cmp::Ordering;

use boa_engine::JsString;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

const DAY_CHARS: usize = "2024-01-15".len();
const MAX_CHARS: usize = "2024-01-15T10:30:00.123456789 +01:00".len();

struct Moment {
    /// What the clock said.
    local: NaiveDateTime,
    /// Unless the text names no zone.
    utc: Option<NaiveDateTime>,
}

/// The order of two texts, if both are dates and one has a time. If both name a zone, they are
/// instants. If not, they are read off one clock, on which a bare day is its midnight.
pub fn order(left: &JsString, right: &JsString) -> Option<Ordering> {
    if left.len().max(right.len()) <= DAY_CHARS {
        return None;
    }
    let left = Moment::read(left)?;
    let right = Moment::read(right)?;
    Some(match (left.utc, right.utc) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ => left.local.cmp(&right.local),
    })
}

impl Moment {
    fn read(text: &JsString) -> Option<Self> {
        let dash = Some(u16::from(b'-'));
        if text.len() > MAX_CHARS || text.code_unit_at(4) != dash || text.code_unit_at(7) != dash {
            return None;
        }
        let text = text.to_std_string().ok()?;
        // The usual spelling has a parser that is several times as fast.
        if let Ok(instant) = DateTime::parse_from_rfc3339(&text) {
            return Some(Self {
                local: instant.naive_local(),
                utc: Some(instant.naive_utc()),
            });
        }
        let (day, rest) = NaiveDate::parse_and_remainder(&text, "%Y-%m-%d").ok()?;
        let (time, zone) = if rest.is_empty() {
            (NaiveTime::MIN, rest)
        } else {
            let rest = rest.strip_prefix(['T', ' '])?;
            NaiveTime::parse_and_remainder(rest, "%H:%M:%S%.f")
                .or_else(|_| NaiveTime::parse_and_remainder(rest, "%H:%M"))
                .ok()?
        };
        let local = day.and_time(time);
        if zone.is_empty() {
            return Some(Self { local, utc: None });
        }
        let zoned = format!("{local}{}", zone.trim_start());
        let instant = DateTime::parse_from_str(&zoned, "%Y-%m-%d %H:%M:%S%.f%#z").ok()?;
        Some(Self {
            local,
            utc: Some(instant.naive_utc()),
        })
    }
}

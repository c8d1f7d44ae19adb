//! SQL that asks for today's date carries that date with it. Its answer can then be replayed and
//! checked on any later day, and tomorrow's query is not taken for a repeat of today's.

use std::sync::LazyLock;

use chrono::DateTime;
use regex::Regex;

use super::util::unix_millis;

const MARK: &str = "\n-- today is ";

/// `sql`, with a last line that gives the day in UTC if it may need that and has none.
pub fn added_to(sql: &str) -> String {
    static ASKS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)\bcurrent_(date|timestamp)\b|\b(now|today|getdate|curdate)\s*\(|\bage\s*\([^,]*\)";
        Regex::new(pattern).expect("a fixed pattern")
    });
    match DateTime::from_timestamp_millis(unix_millis() as i64) {
        Some(now) if ASKS.is_match(sql) && in_text(sql).is_none() => {
            format!("{}{MARK}{}", sql.trim_end(), now.date_naive())
        }
        _ => sql.into(),
    }
}

/// The day that the last line gives.
pub fn in_text(sql: &str) -> Option<&str> {
    let (_, day) = sql.trim_end().rsplit_once(MARK)?;
    (!day.contains('\n')).then_some(day)
}

//! Sorts the fixed values of logic by what it would mean to compare a cell with them.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::cells::is_missing_word;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    Number,
    Boolean,
    /// `''`, or a word such as `NA`, which stands for a missing value in a file.
    Missing,
    /// Text that is both a number and the start of a date, such as `'2020'`.
    Year,
    /// Other text that spells a number.
    Numeral,
    /// Other text that an ISO 8601 date may start with.
    Date,
    Text,
}

impl Literal {
    pub fn of_text(text: &str) -> Self {
        static DATE_START: LazyLock<Regex> = LazyLock::new(|| {
            let date = r"^[0-9]{4}-(?:[0-9]{0,2}|[0-9]{2}-(?:[0-9]{0,2}|[0-9]{2}[^0-9].*))$";
            Regex::new(date).expect("a fixed pattern")
        });
        // "None" is as often an answer as the lack of one.
        if text.is_empty() || (is_missing_word(text) && !text.eq_ignore_ascii_case("none")) {
            Self::Missing
        } else if text.len() <= 4 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            Self::Year
        } else if text.trim().parse().is_ok_and(f64::is_finite) {
            Self::Numeral
        } else if text.as_bytes().get(4) == Some(&b'-') && DATE_START.is_match(text) {
            Self::Date
        } else {
            Self::Text
        }
    }

    pub fn is_text(self) -> bool {
        !matches!(self, Self::Number | Self::Boolean)
    }

    /// Whether JavaScript can turn it into a number.
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Missing | Self::Date | Self::Text)
    }
}

//! A question about a table that only its steward can answer, and the settings that answer it.

use std::fmt::{self, Display};

use serde_json::Value;

use crate::base::error::{Error, Parameter, Result};
use crate::base::schema::{toml_key, toml_value};
use crate::base::util::{clipped, printable};

/// The most characters of a cell that a message quotes.
const QUOTED_CHARS: usize = 40;

pub struct Doubt {
    column: Option<String>,
    place: Option<Place>,
    what: String,
    /// With none, the table itself must be mended.
    pub answers: Vec<Answer>,
}

/// Where a row is, as its steward would look for it. Both count from 1.
#[derive(Clone, Copy)]
pub enum Place {
    Line(u64),
    Row(u64),
}

pub struct Answer {
    /// Such as "if it is data".
    condition: String,
    pub settings: Vec<Setting>,
}

/// A key of a dataset's config, or of one of its columns. It is displayed as a line of TOML.
pub struct Setting {
    column: Option<String>,
    key: &'static str,
    value: Value,
}

/// Fails with all of `doubts`, if there are any.
pub fn stop_on(doubts: &[Doubt]) -> Result<()> {
    let mut message = match doubts {
        [] => return Ok(()),
        [_] => String::new(),
        _ => format!("{} things in it are unclear.\n", doubts.len()),
    };
    let mut lines = Vec::new();
    for doubt in doubts {
        lines.push(doubt.to_string());
        lines.extend(doubt.answers.iter().map(|answer| format!("  {answer}")));
    }
    message.push_str(&lines.join("\n"));
    let mut error = Error::local(message);
    for answer in doubts.iter().flat_map(|doubt| &doubt.answers) {
        for setting in &answer.settings {
            let key = match setting.column {
                Some(_) if setting.key != "type" => "columns",
                _ => setting.key,
            };
            error = error.hint_value(Parameter::Setting, key);
        }
    }
    Err(error)
}

/// A cell as a message shows it.
pub fn quoted(cell: &str) -> String {
    format!("{:?}", clipped(cell, QUOTED_CHARS))
}

impl Doubt {
    pub(super) fn new(place: Option<Place>, what: impl Into<String>) -> Self {
        Self {
            column: None,
            place,
            what: what.into(),
            answers: Vec::new(),
        }
    }

    pub(super) fn in_column(mut self, name: &str) -> Self {
        self.column = Some(name.into());
        self
    }

    /// Adds an answer that sets a key of the dataset.
    pub(super) fn or_set(
        self,
        condition: &str,
        key: &'static str,
        value: impl Into<Value>,
    ) -> Self {
        self.or(condition, vec![Setting::of_dataset(key, value)])
    }

    /// Adds an answer that sets a key of the doubt's own column.
    pub(super) fn or_rule(
        self,
        condition: &str,
        key: &'static str,
        value: impl Into<Value>,
    ) -> Self {
        let setting = Setting::of_column(self.column.as_deref().unwrap_or_default(), key, value);
        self.or(condition, vec![setting])
    }

    pub(super) fn or(mut self, condition: &str, settings: Vec<Setting>) -> Self {
        self.answers.push(Answer {
            condition: condition.into(),
            settings,
        });
        self
    }
}

impl Place {
    pub fn number(self) -> u64 {
        match self {
            Self::Line(number) | Self::Row(number) => number,
        }
    }
}

impl Setting {
    pub(super) fn of_dataset(key: &'static str, value: impl Into<Value>) -> Self {
        Self {
            column: None,
            key,
            value: value.into(),
        }
    }

    pub(super) fn of_column(column: &str, key: &'static str, value: impl Into<Value>) -> Self {
        Self {
            column: Some(column.into()),
            ..Self::of_dataset(key, value)
        }
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.column, self.place) {
            (Some(column), Some(place)) => write!(f, "column `{}`, {place}: ", printable(column))?,
            (Some(column), None) => write!(f, "column `{}`: ", printable(column))?,
            (None, Some(place)) => write!(f, "{place}: ")?,
            (None, None) => {}
        }
        write!(f, "{}.", printable(&self.what))
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings: Vec<_> = self.settings.iter().map(Setting::to_string).collect();
        let text = format!("{}, set `{}`", self.condition, settings.join("` and `"));
        f.write_str(&printable(&text))
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(column) = &self.column {
            write!(f, "columns.{}.", toml_key(column))?;
        }
        write!(f, "{} = {}", self.key, toml_value(&self.value))
    }
}

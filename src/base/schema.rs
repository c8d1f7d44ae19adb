//! What anyone may know about a table: its columns and their rules, but no value.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result, suggestion_or};
use crate::base::policy::Tier;
use crate::base::util::{json_number, number_text};

pub const MAX_COLUMNS: usize = 2000;
const MAX_CATEGORIES: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema(pub Vec<Field>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub tier: Tier,
    pub bounds: Option<[f64; 2]>,
    pub categories: Option<Vec<Scalar>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Number,
    Boolean,
    Text,
    /// ISO 8601 text.
    Date,
    /// Each cell is typed by itself: a column with no value, or an undeclared one in private mode.
    Any,
}

/// What the steward says about one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnRule {
    pub tier: Option<Tier>,
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    pub bounds: Option<[f64; 2]>,
    pub categories: Option<Vec<Scalar>>,
}

/// One cell, or one group key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Boolean(bool),
    Number(f64),
    Text(String),
    Null,
}

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|field| field.name == name)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.position(name).map(|at| &self.0[at])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|field| field.name.as_str())
    }

    /// The position of a column, or an error that suggests the nearest name.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            let hint = suggestion_or(name, self.names(), "`liop describe` lists the columns");
            Error::invalid(format!("no column `{name}`{hint}"))
        })
    }
}

impl Field {
    pub fn is_forbidden(&self) -> bool {
        self.tier == Tier::Forbidden
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Text => "text",
            Self::Date => "date",
            Self::Any => "any",
        }
    }
}

impl ColumnRule {
    /// The type that the rule states, or that its bounds and categories imply.
    pub fn declared_kind(&self) -> Result<Option<Kind>> {
        let mut implied = Vec::new();
        if let Some([low, high]) = self.bounds {
            if !(low.is_finite() && high.is_finite() && low < high) {
                return Err(Error::local(
                    "`bounds` must be two finite numbers, the lower first",
                ));
            }
            implied.push(Kind::Number);
        }
        if let Some(categories) = &self.categories {
            let mut sorted = categories.clone();
            sorted.sort();
            sorted.dedup();
            if sorted.len() != categories.len() || !(1..=MAX_CATEGORIES).contains(&sorted.len()) {
                return Err(Error::local(format!(
                    "`categories` must list 1 to {MAX_CATEGORIES} values, each once"
                )));
            }
            for category in categories {
                implied.push(match category {
                    Scalar::Boolean(_) => Kind::Boolean,
                    Scalar::Number(x) if x.is_finite() => Kind::Number,
                    Scalar::Text(_) if self.kind == Some(Kind::Date) => Kind::Date,
                    Scalar::Text(_) => Kind::Text,
                    _ => {
                        return Err(Error::local(
                            "a category must be a finite number, a boolean or text",
                        ));
                    }
                });
            }
        }
        let kind = self.kind.or(implied.first().copied());
        if implied.iter().any(|other| Some(*other) != kind) {
            return Err(Error::local(
                "its `type`, `bounds` and `categories` imply different types; make them agree",
            ));
        }
        Ok(kind)
    }
}

impl Scalar {
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Boolean(truth) => Some(truth.to_string()),
            Self::Number(x) => Some(number_text(*x)),
            Self::Text(text) => Some(text.clone()),
        }
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(truth) => (*truth).into(),
            Self::Number(x) => json_number(*x),
            Self::Text(text) => text.as_str().into(),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Boolean(_) => 0,
            Self::Number(_) => 1,
            Self::Text(_) => 2,
            Self::Null => 3,
        }
    }
}

/// Key order: booleans, numbers, text as JavaScript sorts it, then null.
impl Ord for Scalar {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => (a + 0.0).total_cmp(&(b + 0.0)),
            (Self::Text(a), Self::Text(b)) if a.is_ascii() && b.is_ascii() => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.encode_utf16().cmp(b.encode_utf16()),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Eq for Scalar {}

/// The lower-case words of a name: `patientID` and `patient_id` both give `patient`, `id`.
pub fn words(name: &str) -> Vec<String> {
    let chars: Vec<_> = name.chars().collect();
    let mut spaced = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let before = at.checked_sub(1).map_or(' ', |at| chars[at]);
        // In `HTTPServer` a word starts at the `S`; in `IDs` none starts at the `D`.
        let opens_word = chars.get(at + 1).is_some_and(|c| c.is_lowercase())
            && chars.get(at + 2).is_some_and(|c| c.is_lowercase());
        if (c.is_uppercase() && (before.is_lowercase() || opens_word))
            || c.is_numeric() != before.is_numeric()
        {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

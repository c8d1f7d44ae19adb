//! What anyone may know about a table: its columns and their rules, but no value.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::{Error, Result, suggestion_or};
use crate::base::policy::Tier;
use crate::base::util::{json_number, json_text, number_text};

pub const MAX_COLUMNS: usize = 2000;
pub const MAX_DECIMALS: u8 = 6;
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
    /// It is forbidden, and holds birth dates from which a plan may take an age.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_birth: bool,
    /// Of the column that names each person: the tables that are joined by it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<RelatedTable>,
}

/// A table with any number of rows for each person of a dataset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelatedTable {
    pub name: String,
    /// The column that says whose each row is.
    pub person: String,
    /// Each name starts with the table's own and a dot, as in `conditions.code`.
    pub columns: Schema,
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
    /// What analysts are told of it, such as its unit or the meaning of its codes.
    pub description: Option<String>,
    pub tier: Option<Tier>,
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    pub bounds: Option<[f64; 2]>,
    /// With `bounds`, it gives a column of numbers an encoding for proofs.
    pub decimals: Option<u8>,
    pub categories: Option<Vec<Scalar>>,
    /// Cells that mean null in this column.
    pub missing: Vec<String>,
    /// Cells that look like a missing value, and are real.
    pub valid: Vec<String>,
    /// Cells that are read as if they were others.
    pub recode: BTreeMap<String, String>,
    pub case: Option<LetterCase>,
    /// The day from which its numbers count days, as ISO 8601.
    pub epoch: Option<String>,
    /// The first of the hundred years that its two-digit years stand for.
    pub first_year: Option<u16>,
    pub blanks: Option<Blanks>,
    /// It looks like a person's identifier, and different people share its values.
    pub shared: bool,
}

/// What a column's blank cells mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blanks {
    Missing,
    /// The last value above them, as in a report that names each group once.
    Above,
}

/// What is done with the letter case of a column's labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LetterCase {
    Lower,
    Upper,
    /// Each spelling is a label of its own.
    Keep,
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

    /// A column of any of its tables.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.all().find(|field| field.name == name)
    }

    /// Its own columns, and then those of each related table.
    pub fn all(&self) -> impl Iterator<Item = &Field> {
        let related = self.related().flat_map(|table| &table.columns.0);
        self.0.iter().chain(related)
    }

    pub fn related(&self) -> impl Iterator<Item = &RelatedTable> {
        self.0.iter().flat_map(|field| &field.related)
    }

    /// The related table that has this column, if one does.
    pub fn table_of(&self, column: &str) -> Option<&RelatedTable> {
        self.related()
            .find(|table| table.columns.position(column).is_some())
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
    /// A column of which nothing more is declared.
    pub fn new(name: impl Into<String>, kind: Kind, tier: Tier) -> Self {
        Self {
            name: name.into(),
            kind,
            tier,
            bounds: None,
            categories: None,
            is_birth: false,
            related: Vec::new(),
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.tier == Tier::Forbidden
    }

    /// Its type, as an agent is told it.
    pub fn type_name(&self) -> &'static str {
        if self.is_birth {
            "birth date"
        } else {
            self.kind.name()
        }
    }

    /// The tier whose budget it has. A birth date is read only for an age, which is sensitive.
    pub fn budget_tier(&self) -> Tier {
        if self.is_birth {
            Tier::Sensitive
        } else {
            self.tier
        }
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
    /// Whether the steward has said that `cell` is a real value.
    pub fn vouches_for(&self, cell: &str) -> bool {
        let is_bounded =
            |[low, high]: [f64; 2]| cell.parse().is_ok_and(|x| (low..=high).contains(&x));
        let mut categories = self.categories.iter().flatten();
        self.valid.iter().any(|valid| valid == cell)
            || self.bounds.is_some_and(is_bounded)
            || categories.any(|category| category.text().as_deref() == Some(cell))
    }

    pub fn epoch(&self) -> Option<NaiveDate> {
        self.epoch.as_ref()?.parse().ok()
    }

    /// The type that the rule states, or that its bounds and categories imply.
    pub fn declared_kind(&self) -> Result<Option<Kind>> {
        let mut implied = Vec::new();
        if self.epoch.is_some() {
            let misspelled = || Error::local("`epoch` must be a day, such as \"1960-01-01\"");
            self.epoch().ok_or_else(misspelled)?;
            implied.push(Kind::Date);
        }
        if let Some(year) = self.first_year {
            if !(1000..=9900).contains(&year) {
                return Err(Error::local("`first_year` must be a year, such as 1930"));
            }
            implied.push(Kind::Date);
        }
        if let Some([low, high]) = self.bounds {
            if !(low.is_finite() && high.is_finite() && low < high) {
                return Err(Error::local(
                    "`bounds` must be two finite numbers, the lower first",
                ));
            }
            implied.push(Kind::Number);
        }
        if self
            .decimals
            .is_some_and(|it| it > MAX_DECIMALS || self.bounds.is_none())
        {
            return Err(Error::local(format!(
                "`decimals` must be from 0 to {MAX_DECIMALS}, and needs `bounds`"
            )));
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
                "its `type`, `bounds`, `categories`, `epoch` and `first_year` imply different \
                 types; make them agree",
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

/// A column's name as a config spells it.
pub fn toml_key(name: &str) -> String {
    let is_bare = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare {
        name.into()
    } else {
        json_text(&name)
    }
}

/// A setting's value as a config spells it, on one line.
pub fn toml_value(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(toml_value).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(entries) => {
            let entries: Vec<_> = entries
                .iter()
                .map(|(key, value)| format!("{} = {}", toml_key(key), toml_value(value)))
                .collect();
            format!("{{ {} }}", entries.join(", "))
        }
        // JSON's escapes are TOML's too, which has one more.
        _ => json_text(value).replace('\u{7f}', "\\u007f"),
    }
}

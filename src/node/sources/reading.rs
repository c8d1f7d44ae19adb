//! What the steward says about how to read a table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::cells::DateOrder;
use crate::base::schema::ColumnRule;

/// The settings of a dataset that bear on its rows. The manual's page on tables explains each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub missing: Vec<String>,
    pub delimiter: Option<char>,
    pub encoding: Option<String>,
    pub decimal: Option<char>,
    pub date_order: Option<DateOrder>,
    pub header_line: Option<u64>,
    pub sheet: Option<String>,
    pub skip_lines: Vec<u64>,
    pub keep_lines: Vec<u64>,
    pub blank_lines: Option<BlankLines>,
    pub person: Option<String>,
    pub one_row_per_person: bool,
    pub columns: BTreeMap<String, ColumnRule>,
    /// The schema may then follow from the header, the source's types and these settings only.
    pub private: bool,
}

/// What a blank line is in a table of one column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BlankLines {
    Missing,
    Skip,
}

impl Reading {
    /// The rule of a column, with the dataset's missing values among its own.
    pub(super) fn rule(&self, column: &str) -> ColumnRule {
        let mut rule = self.columns.get(column).cloned().unwrap_or_default();
        let shared = self
            .missing
            .iter()
            .filter(|cell| !rule.valid.contains(cell));
        rule.missing.extend(shared.cloned());
        rule
    }
}

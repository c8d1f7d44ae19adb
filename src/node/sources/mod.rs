//! Tables: read from a file or a database, held as Arrow columns, described by a public schema.

mod commitment;
mod doubts;
mod identifiers;
mod marks;
mod proposal;
mod sheet;
mod source;
mod typing;

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use commitment::{Opening, salt};
pub use proposal::{Proposal, propose};
pub use source::Source;

use crate::base::cells::{self, DateOrder};
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::policy::Tier;
use crate::base::schema::{ColumnRule, Field, Kind, Scalar, Schema, words};
use crate::base::util::sha256_hex;
use crate::node::table::{Column, Table};

/// What the steward says about how to read a file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub missing: Vec<String>,
    pub delimiter: Option<char>,
    pub encoding: Option<String>,
    pub decimal: Option<char>,
    pub date_order: Option<DateOrder>,
    pub header_line: Option<u64>,
    pub sheet: Option<String>,
    pub person: Option<String>,
    pub one_row_per_person: bool,
    pub columns: BTreeMap<String, ColumnRule>,
    /// The schema may then follow from the header and these settings only.
    pub private: bool,
}

impl Reading {
    fn is_missing(&self, cell: &str) -> bool {
        // pandas writes -9 as -9.0 in a column of fractions.
        let padded = |rest: &str| match rest.split_at_checked(1) {
            Some((mark @ ("." | ","), zeros)) => {
                zeros.bytes().all(|byte| byte == b'0')
                    && (zeros.len() != 3 || mark.starts_with(self.decimal.unwrap_or('.')))
            }
            _ => rest.is_empty(),
        };
        cell.is_empty()
            || self.missing.iter().any(|word| {
                word == cell
                    || (word.parse::<i64>().is_ok() && cell.strip_prefix(word).is_some_and(padded))
            })
    }

    fn is_missing_number(&self, x: f64) -> bool {
        self.missing.iter().any(|word| word.parse() == Ok(x))
    }
}

impl Table {
    /// Loads a table, and logs each choice that the steward should know of.
    pub fn load(source: &Source, reading: &Reading, pseudonym_key: &Secret) -> Result<Self> {
        let _named = tracing::warn_span!("load", table = ?source.to_string()).entered();
        let load = || {
            typing::load(source, reading)
                .and_then(|(rows, typed)| Self::new(rows, typed, reading, pseudonym_key))
        };
        load().map_err(|error| error.about(source))
    }

    fn new(
        rows: usize,
        typed: Vec<typing::Typed>,
        reading: &Reading,
        pseudonym_key: &Secret,
    ) -> Result<Self> {
        let hashes: Vec<_> = typed.par_iter().map(|(.., column)| column.hash()).collect();
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (name, kind, column) in typed {
            let rule = reading.columns.get(&name).cloned().unwrap_or_default();
            let tier = tier_of(&name, &rule, &column, reading)
                .map_err(|error| error.about(format_args!("column `{name}`")))?;
            if tier == Tier::Forbidden {
                columns.push(column.pseudonyms(pseudonym_key));
                fields.push(Field {
                    name,
                    kind: Kind::Text,
                    tier,
                    bounds: None,
                    categories: None,
                });
            } else {
                columns.push(column);
                fields.push(Field {
                    name,
                    kind,
                    tier,
                    bounds: rule.bounds,
                    categories: rule.categories,
                });
            }
        }
        let schema = Schema(fields);
        Ok(Self {
            person: reading
                .person
                .as_ref()
                .and_then(|name| schema.position(name)),
            schema,
            columns,
            rows,
            content_hash: sha256_hex(hashes.concat()),
        })
    }
}

fn tier_of(name: &str, rule: &ColumnRule, column: &Column, reading: &Reading) -> Result<Tier> {
    if reading.private && reading.person.as_deref() == Some(name) {
        if column.nulls() > 0 {
            return Err(Error::local(
                "it is the `person` column, and some rows name nobody; fill or remove them",
            ));
        }
        if rule.tier.is_some_and(|tier| tier != Tier::Forbidden) {
            return Err(Error::local(
                "it is the `person` column, which is always forbidden; remove its `tier`",
            ));
        }
        return Ok(Tier::Forbidden);
    }
    if let Some(tier) = rule.tier {
        return Ok(tier);
    }
    // A tier is public, so in private mode it may not follow from the values.
    let by_content = || {
        (!reading.private)
            .then(|| identifiers::by_content(column))
            .flatten()
    };
    let Some(reason) = identifiers::by_name(name).or_else(by_content) else {
        return Ok(Tier::Public);
    };
    tracing::warn!(
        "column {name:?} starts as forbidden: {reason}. Set its `tier` under [dataset.columns] to change that"
    );
    Ok(Tier::Forbidden)
}

#[cfg(test)]
impl Table {
    pub fn from_csv(text: &str, reading: &Reading) -> Result<Self> {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, text).expect("written");
        Self::load(
            &Source::File(file.path().into()),
            reading,
            &Secret::new([7; 32]),
        )
    }
}

#[cfg(test)]
mod tests;

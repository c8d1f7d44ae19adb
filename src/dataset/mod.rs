//! Tables: read from a file or a database, held as Arrow columns, described by a public schema.

mod cells;
mod commitment;
mod doubts;
mod frame;
mod identifiers;
mod marks;
mod mock;
mod proposal;
mod schema;
mod sheet;
mod source;
mod typing;

use std::collections::BTreeMap;

use arrow_array::types::UInt32Type;
use arrow_array::{
    Array, BooleanArray, DictionaryArray, Float64Array, LargeStringArray, cast::AsArray,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use cells::{DateOrder, is_missing_word, loose_value};
pub use commitment::{Opening, salt};
pub use frame::{Frame, FrameValues};
pub use identifiers::words;
pub use proposal::{Proposal, propose};
pub use schema::{ColumnRule, Field, Kind, Scalar, Schema};
pub use sheet::MAX_COLUMNS;
pub use source::Source;
pub use typing::loose_date;

use crate::error::{Error, Result};
use crate::keys::Secret;
use crate::policy::Tier;
use crate::util::sha256_hex;

/// Every pseudonym starts with this, so that egress knows one when it sees it.
pub const PSEUDONYM_MARK: &str = "liop~";

/// A table. Its forbidden columns hold pseudonyms: their real values do not outlive loading.
pub struct Table {
    pub schema: Schema,
    pub columns: Vec<Column>,
    pub rows: usize,
    /// A bare hash of the values. It stays on the node, as it would confirm a guessed table.
    pub content_hash: String,
}

#[derive(Clone)]
pub enum Column {
    Numbers(Float64Array),
    Booleans(BooleanArray),
    /// Each distinct text stands once in the dictionary.
    Texts(DictionaryArray<UInt32Type>),
}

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
        Ok(Self {
            schema: Schema(fields),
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

impl Column {
    /// The distinct texts of a column, which its keys point into.
    pub fn dictionary(texts: &DictionaryArray<UInt32Type>) -> &LargeStringArray {
        texts.values().as_string()
    }

    pub fn scalar(&self, row: usize) -> Scalar {
        match self {
            _ if self.array().is_null(row) => Scalar::Null,
            Self::Numbers(numbers) => Scalar::Number(numbers.value(row)),
            Self::Booleans(booleans) => Scalar::Boolean(booleans.value(row)),
            Self::Texts(texts) => Scalar::Text(
                Self::dictionary(texts)
                    .value(texts.keys().value(row) as usize)
                    .into(),
            ),
        }
    }

    pub fn nulls(&self) -> usize {
        self.array().null_count()
    }

    fn array(&self) -> &dyn Array {
        match self {
            Self::Numbers(array) => array,
            Self::Booleans(array) => array,
            Self::Texts(array) => array,
        }
    }

    /// Texts stand in a dictionary in the order first seen, so equal columns hash alike from any source.
    fn hash(&self) -> [u8; 32] {
        fn words(hash: &mut Sha256, words: impl Iterator<Item = u64>) {
            let mut block = Vec::new();
            for word in words {
                block.extend(word.to_be_bytes());
                if block.len() == 4096 {
                    hash.update(&block);
                    block.clear();
                }
            }
            hash.update(block);
        }
        const NULL: u64 = u64::MAX;
        let mut hash = Sha256::new_with_prefix((self.array().len() as u64).to_be_bytes());
        match self {
            Self::Numbers(numbers) => {
                hash.update(b"n");
                words(
                    &mut hash,
                    numbers
                        .iter()
                        .map(|x| x.map_or(NULL, |x| (x + 0.0).to_bits())),
                );
            }
            Self::Booleans(booleans) => {
                hash.update(b"b");
                words(
                    &mut hash,
                    booleans.iter().map(|truth| truth.map_or(NULL, u64::from)),
                );
            }
            Self::Texts(texts) => {
                hash.update(b"t");
                words(
                    &mut hash,
                    texts.keys().iter().map(|key| key.map_or(NULL, u64::from)),
                );
                for text in Self::dictionary(texts).iter().flatten() {
                    hash.update((text.len() as u64).to_be_bytes());
                    hash.update(text);
                }
            }
        }
        hash.finalize().into()
    }

    /// Equal values get equal pseudonyms in every column of a dataset, so that columns can be matched.
    fn pseudonyms(&self, key: &Secret) -> Self {
        let pseudonym = |text: &str| {
            let digest = key.derive(&[text.as_bytes()]);
            format!("{PSEUDONYM_MARK}{}", hex::encode(&digest.bytes()[..12]))
        };
        let texts = match self {
            Self::Texts(texts) => texts.clone(),
            _ => typing::dictionary((0..self.array().len()).map(|row| self.scalar(row).text())),
        };
        let hidden: LargeStringArray = Self::dictionary(&texts)
            .iter()
            .map(|text| text.map(pseudonym))
            .collect();
        Self::Texts(texts.with_values(std::sync::Arc::new(hidden)))
    }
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

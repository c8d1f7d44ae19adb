//! A table and its columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::LargeStringDictionaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{
    Array, BooleanArray, DictionaryArray, Float64Array, LargeStringArray, UInt32Array,
};
use sha2::{Digest, Sha256};

use crate::base::keys::Secret;
use crate::base::policy::Tier;
use crate::base::schema::{Field, Kind, Scalar, Schema};

/// Every pseudonym starts with this, so that egress knows one when it sees it.
pub const PSEUDONYM_MARK: &str = "liop~";

/// A table. Its forbidden columns hold pseudonyms. Of their real values, only birth dates outlive
/// loading.
#[derive(Clone)]
pub struct Table {
    pub schema: Schema,
    pub columns: Vec<Column>,
    pub rows: usize,
    /// The position of the column that says whose row it is. Without one, each row is a person.
    pub person: Option<usize>,
    /// A bare hash of the values. It stays on the node, as it would confirm a guessed table.
    pub content_hash: String,
    /// The real dates of each column that serves for an age, by its position. Only the engine reads
    /// them.
    pub births: Vec<(usize, Column)>,
    /// In the order in which the schema lists them.
    pub related: Vec<Related>,
}

/// A table whose rows each belong to one row of another. They stand in the order of their owners,
/// so a join is a walk along both.
#[derive(Clone)]
pub struct Related {
    pub name: String,
    pub table: Arc<Table>,
    /// For each row, the row of its person in the dataset's own table.
    pub owners: Arc<[u32]>,
}

#[derive(Clone)]
pub enum Column {
    Numbers(Float64Array),
    Booleans(BooleanArray),
    /// Each distinct text stands once in the dictionary.
    Texts(DictionaryArray<UInt32Type>),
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

    /// The text in `row`, if this is a column of texts.
    pub fn text(&self, row: usize) -> Option<&str> {
        match self {
            Self::Texts(texts) => Some(Self::dictionary(texts).value(texts.key(row)?)),
            _ => None,
        }
    }

    /// The number in `row`, if this is a column of numbers.
    pub fn number(&self, row: usize) -> Option<f64> {
        match self {
            Self::Numbers(numbers) => numbers.is_valid(row).then(|| numbers.value(row)),
            _ => None,
        }
    }

    /// For each row, the rank of its value among the distinct ones, in the order first seen.
    pub fn keys(&self) -> UInt32Array {
        match self {
            Self::Texts(texts) => texts.keys().clone(),
            Self::Numbers(numbers) => ranks(numbers.iter().map(|x| Some((x? + 0.0).to_bits()))),
            Self::Booleans(booleans) => ranks(booleans.iter().map(|truth| truth.map(u64::from))),
        }
    }

    /// These of its rows, in this order.
    pub fn take(&self, rows: &[u32]) -> Self {
        let rows = rows.iter().map(|&row| row as usize);
        match self {
            Self::Numbers(_) => Self::Numbers(rows.map(|row| self.number(row)).collect()),
            Self::Booleans(booleans) => {
                let cells = rows.map(|row| booleans.is_valid(row).then(|| booleans.value(row)));
                Self::Booleans(cells.collect())
            }
            Self::Texts(texts) => {
                let keys = rows.map(|row| texts.key(row).map(|key| key as u32));
                Self::Texts(DictionaryArray::new(
                    keys.collect(),
                    Arc::clone(texts.values()),
                ))
            }
        }
    }

    pub fn nulls(&self) -> usize {
        self.array().null_count()
    }

    pub fn array(&self) -> &dyn Array {
        match self {
            Self::Numbers(array) => array,
            Self::Booleans(array) => array,
            Self::Texts(array) => array,
        }
    }

    /// Texts stand in a dictionary in the order first seen, so any source gives the same hash.
    pub fn hash(&self) -> [u8; 32] {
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

    /// Equal values get equal pseudonyms in every column of a dataset, so that columns match.
    pub fn pseudonyms(&self, key: &Secret) -> Self {
        let pseudonym = |text: &str| {
            let digest = key.derive(&[text.as_bytes()]);
            format!("{PSEUDONYM_MARK}{}", hex::encode(&digest.bytes()[..12]))
        };
        let texts = match self {
            Self::Texts(texts) => texts.clone(),
            _ => dictionary((0..self.array().len()).map(|row| self.scalar(row).text())),
        };
        let hidden: LargeStringArray = Self::dictionary(&texts)
            .iter()
            .map(|text| text.map(pseudonym))
            .collect();
        Self::Texts(texts.with_values(Arc::new(hidden)))
    }
}

pub fn dictionary<S: AsRef<str>>(
    texts: impl Iterator<Item = Option<S>>,
) -> DictionaryArray<UInt32Type> {
    let mut builder = LargeStringDictionaryBuilder::new();
    for text in texts {
        builder.append_option(text.as_ref().map(S::as_ref));
    }
    builder.finish()
}

fn ranks(values: impl Iterator<Item = Option<u64>>) -> UInt32Array {
    let mut seen = HashMap::with_hasher(foldhash::fast::RandomState::default());
    let ranks = values.map(|value| {
        let next = seen.len() as u32;
        Some(*seen.entry(value?).or_insert(next))
    });
    ranks.collect()
}

impl Table {
    /// Adds a column of text that has `label` in every row, unless it has one of that name.
    pub fn add_label(&mut self, name: &str, label: &str) {
        if self.schema.position(name).is_some() {
            return;
        }
        let labels = std::sync::Arc::new(LargeStringArray::from(vec![label]));
        let keys = UInt32Array::from(vec![0; self.rows]);
        self.columns
            .push(Column::Texts(DictionaryArray::new(keys, labels)));
        self.schema
            .0
            .push(Field::new(name, Kind::Text, Tier::Public));
    }
}

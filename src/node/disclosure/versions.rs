//! Which of a table's rows were in each of its earlier versions. Two answers on either side of a
//! reload differ by the rows that came or went, so those must be known, and the earlier table is
//! gone.
//!
//! A file keeps a keyed hash of each row, with the first version that had it. A row that was edited
//! is a new one, and so is that of a person whose rows in a related table changed.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::sets::Rows;
use crate::base::error::{Context, Error, Result};
use crate::base::keys::Secret;
use crate::base::util::{read_limited, replace_file, sha256_hex};
use crate::node::engine::scan::SPAN;
use crate::node::engine::vector::Vector;
use crate::node::table::{Column, Table};
use crate::stats::{identity, is_null};

const FORMAT: &str = "liop-rows-1";
const MAX_FILE_BYTES: usize = 4 << 30;

#[derive(Default, Serialize, Deserialize)]
pub struct Versions {
    /// The hash of each version with which the present one can be compared. That one is the last.
    hashes: Vec<String>,
    columns: Vec<ColumnMark>,
    /// In the table's order.
    rows: Vec<RowMark>,
}

/// The present rows that an earlier version had.
#[derive(Clone)]
pub enum Survivors {
    /// It is this version.
    Same,
    Rows(Rows),
    /// Its rows cannot be matched with these, so any of them may be the same, and any may differ.
    Unknown,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ColumnMark {
    /// Of its name, its type and whether it holds pseudonyms.
    name: u64,
    values: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct RowMark {
    hash: u64,
    /// A place in `hashes`.
    since: u32,
}

impl Versions {
    /// Reads the file at `path`, and brings it up to `table`.
    pub fn update(path: &Path, table: &Table, rows_hash: &str, key: &Secret) -> Result<Self> {
        let earlier = Self::read(path)?;
        if earlier.hashes.last().is_some_and(|last| last == rows_hash)
            && earlier.rows.len() == table.rows
        {
            return Ok(earlier);
        }
        let mut present = Self::of(table, key);
        if let Some(since) = earlier.match_rows(&present) {
            for (row, since) in present.rows.iter_mut().zip(since) {
                row.since = since;
            }
            present.hashes = earlier.hashes;
        }
        present.hashes.push(rows_hash.into());
        let body = postcard::to_stdvec(&present).context("cannot encode the marks of the rows")?;
        replace_file(path, &[header(&body).as_bytes(), &body].concat())
            .context(format_args!("cannot write {}", path.display()))?;
        Ok(present)
    }

    pub fn survivors(&self, rows_hash: &str) -> Survivors {
        match self.hashes.iter().rposition(|hash| hash == rows_hash) {
            None => Survivors::Unknown,
            Some(version) if version + 1 == self.hashes.len() => Survivors::Same,
            Some(version) => {
                let rows = (0..)
                    .zip(&self.rows)
                    .filter(|(_, row)| row.since as usize <= version);
                Survivors::Rows(Arc::new(rows.map(|(at, _)| at).collect::<RoaringBitmap>()))
            }
        }
    }

    pub fn is_damaged(path: &Path) -> Result<bool> {
        let bytes = read_limited(path, MAX_FILE_BYTES)
            .context(format_args!("cannot read {}", path.display()))?;
        Ok(Self::parse(&bytes).is_none())
    }

    /// Without the file no earlier version can be matched, which withholds more and never less.
    fn read(path: &Path) -> Result<Self> {
        let bytes = match read_limited(path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        Self::parse(&bytes).ok_or_else(|| damaged(path))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (head, body) = bytes.split_at_checked(header(b"").len())?;
        if head != header(body).as_bytes() {
            return None;
        }
        postcard::from_bytes(body).ok()
    }

    fn of(table: &Table, key: &Secret) -> Self {
        let mut hashes = vec![0u64; table.rows];
        let mut columns = Vec::new();
        for (field, column) in table.schema.0.iter().zip(&table.columns) {
            let name = keyed(
                key,
                &format!(
                    "{} {} {}",
                    field.kind.name(),
                    field.is_forbidden(),
                    field.name
                ),
            );
            let texts: Vec<_> = match column {
                Column::Texts(texts) => Column::dictionary(texts)
                    .iter()
                    .map(|text| keyed(key, text.unwrap_or_default()))
                    .collect(),
                Column::Numbers(_) | Column::Booleans(_) => Vec::new(),
            };
            let vector = Vector::Column(column.clone());
            let spans = hashes
                .par_chunks_mut(SPAN)
                .enumerate()
                .map(|(span, hashes)| {
                    let rows = span * SPAN..span * SPAN + hashes.len();
                    let mut values = 0u64;
                    for ((row, x), hash) in rows.clone().zip(vector.evaluate(rows)).zip(hashes) {
                        let text = texts.get(x as usize).filter(|_| !is_null(x));
                        let cell = mix(name ^ text.copied().unwrap_or(identity(x)));
                        *hash = hash.wrapping_add(cell);
                        values = values.wrapping_add(mix(cell ^ row as u64));
                    }
                    values
                });
            columns.push(ColumnMark {
                name,
                values: spans.reduce(|| 0, u64::wrapping_add),
            });
        }
        for related in &table.related {
            let marks = Self::of(&related.table, key);
            for (row, &owner) in marks.rows.iter().zip(&*related.owners) {
                let hash = &mut hashes[owner as usize];
                *hash = hash.wrapping_add(mix(row.hash));
            }
            columns.extend(marks.columns);
        }
        columns.sort_by_key(|column| column.name);
        let rows = hashes
            .into_iter()
            .map(|hash| RowMark { hash, since: 0 })
            .collect();
        Self {
            hashes: Vec::new(),
            columns,
            rows,
        }
    }

    /// The first version of each row of `next`, if the two can be compared.
    fn match_rows(&self, next: &Self) -> Option<Vec<u32>> {
        let names = |versions: &Self| {
            versions
                .columns
                .iter()
                .map(|column| column.name)
                .collect::<Vec<_>>()
        };
        if names(self) != names(next) {
            // With a column more or less, the rows can be matched only if the other columns are as
            // they were.
            let shared: Vec<_> = next
                .columns
                .iter()
                .filter(|column| names(self).contains(&column.name))
                .collect();
            let is_same =
                !shared.is_empty() && shared.iter().all(|column| self.columns.contains(column));
            return is_same.then(|| self.rows.iter().map(|row| row.since).collect());
        }
        let mut unmatched: HashMap<u64, Vec<u32>> = HashMap::new();
        for row in self.rows.iter().rev() {
            unmatched.entry(row.hash).or_default().push(row.since);
        }
        let new = self.hashes.len() as u32;
        let since: Vec<_> = next
            .rows
            .iter()
            .map(|row| {
                unmatched
                    .get_mut(&row.hash)
                    .and_then(Vec::pop)
                    .unwrap_or(new)
            })
            .collect();
        // Where most rows differ, as when each holds the day of the export, they may still be the
        // same people.
        let matched = since.iter().filter(|&&since| since != new).count();
        (2 * matched > self.rows.len().min(next.rows.len())).then_some(since)
    }
}

impl Survivors {
    /// Those among the rows of a related table, which have these owners.
    pub fn of_rows(&self, owners: &[u32]) -> Self {
        match self {
            Self::Same => Self::Same,
            Self::Unknown => Self::Unknown,
            Self::Rows(people) => {
                let rows = (0..)
                    .zip(owners)
                    .filter(|(_, owner)| people.contains(**owner));
                Self::Rows(Arc::new(rows.map(|(row, _)| row).collect()))
            }
        }
    }

    pub fn among(&self, rows: &Rows) -> Rows {
        match self {
            Self::Same | Self::Unknown => Arc::clone(rows),
            Self::Rows(survivors) => Arc::new(&**rows & &**survivors),
        }
    }
}

/// Of any file in `summaries/`.
pub fn damaged(path: &Path) -> Error {
    Error::local(format!(
        "{} is damaged, or is from a later release. Stop the node, and run `liop repair`",
        path.display()
    ))
}

fn header(body: &[u8]) -> String {
    format!("{FORMAT} {}\n", sha256_hex(body))
}

fn keyed(key: &Secret, text: &str) -> u64 {
    u64::from_le_bytes(
        *key.derive(&[text.as_bytes()])
            .bytes()
            .first_chunk()
            .expect("a secret has 32 bytes"),
    )
}

/// The last step of SplitMix64. The hashes are stored, so they may not come from a hasher that
/// could change.
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

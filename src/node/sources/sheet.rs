//! Cells as a source gives them, gathered column by column in little more room than the table will take.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use arrow_array::builder::{ArrayBuilder, Float64Builder, LargeStringDictionaryBuilder};
use arrow_array::types::UInt32Type;
use arrow_array::{DictionaryArray, Float64Array};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::marks::{Marks, points_may_group};
use super::{Column, Kind, Reading, cells, doubts};
use crate::base::error::{Error, Result};
use crate::base::schema::MAX_COLUMNS;
use crate::base::util::number_text;

/// All column names must fit in a receipt's journal.
const MAX_HEADER_BYTES: usize = 40_000;
const MAX_ROWS: usize = 1 << 30;
/// A column that has only plain numbers in this many rows keeps no text from there on.
pub(super) const TRIAL_ROWS: usize = 1024;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

pub struct Sheet<'a> {
    pub reading: &'a Reading,
    pub names: Vec<String>,
    pub rows: usize,
    pub delimiter: Option<u8>,
    columns: Vec<Gathering>,
    /// Columns whose text an earlier pass dropped too soon.
    keep_text: &'a BTreeSet<String>,
    header_bytes: usize,
    reported: Instant,
}

struct Gathering {
    store: Store,
    stored_fractions: bool,
    marks: Marks,
}

enum Store {
    Texts(Box<LargeStringDictionaryBuilder<UInt32Type>>),
    Numbers(Float64Builder),
    /// It held numbers, and then something else.
    Spoiled,
}

/// A whole column, before it has a type.
pub enum Gathered {
    Numbers(Float64Array),
    Texts {
        cells: DictionaryArray<UInt32Type>,
        /// Some cells were stored as numbers with a fraction, so their point cannot be a mark between thousands.
        stored_fractions: bool,
        /// Each of its points may be a decimal one, or may group thousands.
        doubtful_points: bool,
    },
}

impl<'a> Sheet<'a> {
    pub fn new(reading: &'a Reading, keep_text: &'a BTreeSet<String>) -> Self {
        let (names, columns) = Default::default();
        Self {
            reading,
            names,
            rows: 0,
            delimiter: None,
            columns,
            keep_text,
            header_bytes: 0,
            reported: Instant::now(),
        }
    }

    /// Adds a column, which is null in the rows so far.
    pub fn add_column(&mut self, name: &str) -> Result<usize> {
        let (at, name) = (self.names.len(), name.trim());
        self.header_bytes += crate::base::util::json_text(&name).len() + 1;
        if at >= MAX_COLUMNS || self.header_bytes > MAX_HEADER_BYTES {
            return Err(Error::local(format!(
                "a table has at most {MAX_COLUMNS} columns, with {MAX_HEADER_BYTES} bytes of names"
            )));
        }
        let name = match name {
            // R and pandas write their row numbers under an empty name.
            "" if at == 0 => "row_id",
            "" => {
                return Err(Error::local(format!(
                    "column {} has no name; give it one",
                    at + 1
                )));
            }
            _ if self.names.iter().any(|other| other == name) => {
                return Err(Error::local(format!(
                    "two columns are called {name:?}; give each a name of its own"
                )));
            }
            name => name,
        };
        let mut texts = LargeStringDictionaryBuilder::with_capacity(0, 0, 0);
        texts.append_nulls(self.rows);
        self.names.push(name.into());
        let store = Store::Texts(texts.into());
        self.columns.push(Gathering {
            store,
            stored_fractions: false,
            marks: Marks::Unseen,
        });
        Ok(at)
    }

    pub fn remove_column(&mut self, at: usize) {
        self.names.remove(at);
        self.columns.remove(at);
    }

    /// Adds a cell as people write one. An empty cell is null.
    pub fn text(&mut self, at: usize, cell: &str) {
        let (cell, reading) = (cell.trim(), self.reading);
        self.columns[at].marks.see(cell, reading);
        match &mut self.columns[at].store {
            Store::Texts(texts) => {
                // An accent may be stored with its letter or after it, and the text is the same.
                let composed =
                    (!cell.is_ascii() && !is_nfc(cell)).then(|| cell.nfc().collect::<String>());
                texts.append_option(
                    Some(composed.as_deref().unwrap_or(cell))
                        .filter(|cell| !reading.is_missing(cell)),
                );
                if texts.len() == TRIAL_ROWS {
                    self.try_numbers(at);
                }
            }
            Store::Numbers(numbers) => match plain_number(cell, reading) {
                Some(number) => numbers.append_option(number),
                None => self.columns[at].store = Store::Spoiled,
            },
            Store::Spoiled => {}
        }
    }

    /// Adds a cell that the source holds as a number, and spells with a decimal point.
    pub fn digits(&mut self, at: usize, digits: &str) {
        self.columns[at].stored_fractions |= digits.contains('.');
        match self.reading.decimal {
            _ if digits
                .parse()
                .is_ok_and(|x| self.reading.is_missing_number(x)) =>
            {
                self.text(at, "")
            }
            Some(',') => self.text(at, &digits.replace('.', ",")),
            _ => self.text(at, digits),
        }
    }

    pub fn number(&mut self, at: usize, x: f64) {
        match &mut self.columns[at].store {
            Store::Numbers(numbers) if x.is_finite() && !self.reading.is_missing_number(x) => {
                numbers.append_value(x)
            }
            // In full, its digits would read as a code.
            _ if x.abs() > 2f64.powi(53) => self.digits(at, &format!("{x:e}")),
            _ => self.digits(at, &number_text(x)),
        }
    }

    /// Counts rows for which each column has got its cells.
    pub fn end_rows(&mut self, rows: usize) -> Result<()> {
        let before = self.rows;
        self.rows += rows;
        if before >> 12 != self.rows >> 12 && self.reported.elapsed() > PROGRESS_EVERY {
            tracing::info!("{} rows read so far", self.rows);
            self.reported = Instant::now();
        }
        match self.rows {
            ..=MAX_ROWS => Ok(()),
            _ => Err(Error::local(format!(
                "a table has at most {MAX_ROWS} rows; split it"
            ))),
        }
    }

    /// In a table of one column, a blank among the `lines` that its rows span may have been a missing value.
    pub fn note_blank_lines(&self, lines: u64) {
        if self.names.len() == 1 && lines > self.rows as u64 {
            tracing::warn!(
                "blank lines in this table of one column count as no rows. If they are missing values, write NA in them"
            );
        }
    }

    /// The columns, or the names of those that need another pass with their text kept.
    pub fn finish(self) -> Result<Vec<(String, Gathered)>, Vec<String>> {
        let (mut done, mut spoiled) = (Vec::new(), Vec::new());
        let marks: Vec<_> = self.columns.iter().map(|column| column.marks).collect();
        let may_group = points_may_group(self.delimiter, &marks);
        for (
            name,
            Gathering {
                store,
                stored_fractions,
                marks,
            },
        ) in self.names.into_iter().zip(self.columns)
        {
            let doubtful_points = may_group && marks == Marks::Either && !stored_fractions;
            match store {
                Store::Numbers(mut numbers) if !doubtful_points => {
                    done.push((name, Gathered::Numbers(numbers.finish())))
                }
                Store::Texts(mut texts) => done.push((
                    name,
                    Gathered::Texts {
                        cells: texts.finish(),
                        stored_fractions,
                        doubtful_points,
                    },
                )),
                Store::Numbers(_) | Store::Spoiled => spoiled.push(name),
            }
        }
        if spoiled.is_empty() {
            Ok(done)
        } else {
            Err(spoiled)
        }
    }

    fn try_numbers(&mut self, at: usize) {
        let (name, Store::Texts(texts)) = (&self.names[at], &self.columns[at].store) else {
            return;
        };
        let declared = self
            .reading
            .columns
            .get(name)
            .and_then(|rule| rule.declared_kind().ok()?);
        let wanted = match declared {
            Some(kind) => kind == Kind::Number,
            None => !self.reading.private,
        };
        if !wanted || self.keep_text.contains(name) {
            return;
        }
        let texts = texts.finish_cloned();
        if declared.is_none() && doubts::spells_a_number_twice(Column::dictionary(&texts)) {
            return;
        }
        let number = |key: Option<usize>| {
            plain_number(
                key.map_or("", |key| Column::dictionary(&texts).value(key)),
                self.reading,
            )
        };
        let numbers: Option<Vec<_>> = texts.keys_iter().map(number).collect();
        if let Some(numbers) = numbers.filter(|numbers| numbers.iter().any(Option::is_some)) {
            let mut builder = Float64Builder::new();
            builder.extend(numbers);
            self.columns[at].store = Store::Numbers(builder);
        }
    }
}

/// A cell that is null or one number, whatever the rest of its column holds.
fn plain_number(cell: &str, reading: &Reading) -> Option<Option<f64>> {
    if reading.is_missing(cell) || cells::is_missing_word(cell) {
        return Some(None);
    }
    let number = match reading.decimal {
        Some(decimal) => cells::number(cell, decimal),
        None => cell.parse().ok().filter(|x: &f64| x.is_finite()),
    };
    number.filter(|_| !cells::is_code(cell)).map(Some)
}

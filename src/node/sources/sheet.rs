//! Gathers a source's cells column by column, in little more room than the table will take.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use arrow_array::builder::{ArrayBuilder, Float64Builder, LargeStringDictionaryBuilder};
use arrow_array::types::UInt32Type;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::doubt::{Doubt, Place};
use super::gathered::{Gathered, Places, Untyped};
use super::guess::names;
use super::limits::{BYTES_PER_CELL, MAX_CELL_BYTES, MAX_HEADER_BYTES, Room};
use super::marks::{Fractions, Marks, points_may_group};
use super::reading::{BlankLines, Reading};
use crate::base::cells;
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnRule, Kind, MAX_COLUMNS};
use crate::base::util::{json_text, number_text};
use crate::node::table::Column;

/// A column that has only plain numbers in this many rows keeps no text from there on. If a later
/// cell calls that into question, the source is read again.
pub(super) const TRIAL_ROWS: usize = 1024;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// The most doubts about single lines that one load raises.
const MAX_LINE_DOUBTS: usize = 100;

pub struct Sheet<'a> {
    pub reading: &'a Reading,
    pub room: Room,
    pub names: Vec<String>,
    pub rows: usize,
    pub delimiter: Option<u8>,
    pub short_rows: Vec<usize>,
    columns: Vec<Gathering>,
    /// Columns whose text an earlier pass dropped too soon.
    keep_text: &'a BTreeSet<String>,
    places: Places,
    doubts: Vec<Doubt>,
    first_blank_line: Option<u64>,
    /// So far there is one blank line between each two rows.
    double_spaced: bool,
    header_bytes: usize,
    /// What the distinct texts take at the peak of a load.
    text_bytes: u64,
    /// The column of a cell that is over the limit, and was not stored.
    overlong: Option<usize>,
    reported: Instant,
}

struct Gathering {
    store: Store,
    rule: ColumnRule,
    declared: Option<Kind>,
    distinct_texts: u32,
    stored_fractions: bool,
    marks: Marks,
    fractions: Fractions,
}

enum Store {
    Texts(Box<LargeStringDictionaryBuilder<UInt32Type>>),
    Numbers(Float64Builder),
    /// It held numbers, and then something else.
    Spoiled,
}

impl<'a> Sheet<'a> {
    pub fn new(reading: &'a Reading, keep_text: &'a BTreeSet<String>) -> Self {
        Self {
            reading,
            room: Room::measure(),
            names: Vec::new(),
            rows: 0,
            delimiter: None,
            short_rows: Vec::new(),
            columns: Vec::new(),
            keep_text,
            places: Places::default(),
            doubts: Vec::new(),
            first_blank_line: None,
            double_spaced: true,
            header_bytes: 0,
            text_bytes: 0,
            overlong: None,
            reported: Instant::now(),
        }
    }

    /// Adds a column, which is null in the rows so far. `declared` is its type in the source.
    pub fn add_column(&mut self, name: &str, declared: Option<Kind>) -> Result<usize> {
        let at = self.names.len();
        let name = match name.trim() {
            // R and pandas write their row numbers under an empty name.
            "" if at == 0 => names::ROW_NUMBER,
            name => name,
        };
        self.header_bytes += json_text(&name).len() + 1;
        if at >= MAX_COLUMNS || self.header_bytes > MAX_HEADER_BYTES {
            return Err(Error::local(format!(
                "a table has at most {MAX_COLUMNS} columns, with {MAX_HEADER_BYTES} bytes of names"
            )));
        }
        if name.is_empty() {
            let number = at + 1;
            return Err(Error::local(format!(
                "column {number} has no name; give it one"
            )));
        }
        if self.names.iter().any(|other| other == name) {
            return Err(Error::local(format!(
                "two columns are called {name:?}; give each a name of its own"
            )));
        }
        self.room.check_table(self.rows as u64, at + 1)?;
        let mut texts = LargeStringDictionaryBuilder::with_capacity(0, 0, 0);
        texts.append_nulls(self.rows);
        self.names.push(name.into());
        self.columns.push(Gathering {
            store: Store::Texts(texts.into()),
            rule: self.reading.rule(name),
            declared,
            distinct_texts: 0,
            stored_fractions: false,
            marks: Marks::Unseen,
            fractions: Fractions::default(),
        });
        Ok(at)
    }

    pub fn remove_column(&mut self, at: usize) {
        self.names.remove(at);
        self.columns.remove(at);
    }

    /// Adds a cell as people write one. An empty cell is null.
    pub fn text(&mut self, at: usize, cell: &str) {
        if cell.len() > MAX_CELL_BYTES {
            self.overlong = Some(at);
            return;
        }
        let column = &mut self.columns[at];
        let mut cell = cell.trim();
        // An accent may be stored with its letter or after it, and the text is the same.
        let composed: String;
        if !cell.is_ascii() && !is_nfc(cell) {
            composed = cell.nfc().collect();
            cell = &composed;
        }
        cell = column.rule.recode.get(cell).map_or(cell, String::as_str);
        let dated = (column.rule.first_year).and_then(|first| cells::with_full_year(cell, first));
        let is_missing = |cell| is_listed(&column.rule.missing, cell, self.reading.decimal);
        let cell = match dated.as_deref() {
            _ if is_missing(cell) => "",
            Some(dated) if is_missing(dated) => "",
            dated => dated.unwrap_or(cell),
        };
        if self.reading.decimal.is_none() {
            column.marks.see(cell);
        }
        column.fractions.see(cell);
        match &mut column.store {
            Store::Texts(texts) => {
                if cell.is_empty() {
                    texts.append_null();
                } else if self.text_bytes > self.room.bytes() {
                    // The end of this batch of rows reports it.
                    return;
                } else if texts
                    .append(cell)
                    .is_ok_and(|key| key == column.distinct_texts)
                {
                    column.distinct_texts += 1;
                    self.text_bytes += 3 * cell.len() as u64 + 64;
                }
                if texts.len() == TRIAL_ROWS {
                    self.try_numbers(at);
                }
            }
            Store::Numbers(numbers) => match plain_number(cell, self.reading.decimal) {
                Some(number) => numbers.append_option(number),
                None => column.store = Store::Spoiled,
            },
            Store::Spoiled => {}
        }
    }

    /// Adds a cell that the source holds as a number, and spells with a decimal point.
    pub fn digits(&mut self, at: usize, digits: &str) {
        let column = &mut self.columns[at];
        column.stored_fractions |= digits.contains('.');
        if digits.parse().is_ok_and(|x| column.is_missing_number(x)) {
            self.text(at, "");
        } else if self.reading.decimal == Some(',') {
            self.text(at, &digits.replace('.', ","));
        } else {
            self.text(at, digits);
        }
    }

    pub fn number(&mut self, at: usize, x: f64) {
        let column = &mut self.columns[at];
        let is_value = x.is_finite() && !column.is_missing_number(x);
        match &mut column.store {
            Store::Numbers(numbers) if is_value => numbers.append_value(x),
            // In full, its digits would read as a code.
            _ if x.abs() > 2f64.powi(53) => self.digits(at, &format!("{x:e}")),
            _ => self.digits(at, &number_text(x)),
        }
    }

    /// Counts a row that stood on `line`, once each column has got its cell.
    pub fn end_line(&mut self, line: u64) -> Result<()> {
        self.places.note(self.rows, line);
        self.end_rows(1)
            .map_err(|error| error.about(Place::Line(line)))
    }

    /// Counts rows for which each column has got its cells.
    pub fn end_rows(&mut self, rows: usize) -> Result<()> {
        if let Some(at) = self.overlong {
            return Err(Error::local(format!(
                "a cell has at most {MAX_CELL_BYTES} bytes; shorten or remove column {:?}",
                self.names[at]
            )));
        }
        let before = self.rows;
        self.rows += rows;
        if before >> 10 != self.rows >> 10 && self.reported.elapsed() > PROGRESS_EVERY {
            tracing::info!("{} rows read so far", self.rows);
            self.reported = Instant::now();
        }
        self.room.check_table(self.rows as u64, self.names.len())?;
        let cells = (self.rows * self.names.len()) as u64;
        self.room.check(cells * BYTES_PER_CELL + self.text_bytes)
    }

    /// Takes the blank lines before a row. Under one name, they may be missing values.
    pub fn blank_lines(&mut self, lines: std::ops::Range<u64>) -> Result<()> {
        if self.names.len() > 1 {
            return Ok(());
        }
        self.double_spaced &= self.rows == 0 || lines.end == lines.start + 1;
        match self.reading.blank_lines {
            Some(BlankLines::Missing) => {
                for line in lines {
                    self.text(0, "");
                    self.end_line(line)?;
                }
            }
            None if !lines.is_empty() => _ = self.first_blank_line.get_or_insert(lines.start),
            _ => {}
        }
        Ok(())
    }

    /// Raises a doubt about `line`, unless the steward has said that it is right as it is read.
    pub fn doubt_line(&mut self, line: u64, what: &str, condition: &str) {
        if !self.reading.keep_lines.contains(&line) && self.doubts.len() < MAX_LINE_DOUBTS {
            let doubt = Doubt::new(Some(Place::Line(line)), what);
            self.doubts
                .push(doubt.or_set(condition, "keep_lines", [line]));
        }
    }

    /// The table, or the names of the columns that need another pass with their text kept.
    pub fn finish(mut self) -> Result<Untyped, Vec<String>> {
        let marks: Vec<_> = self.columns.iter().map(|column| column.marks).collect();
        let may_group = points_may_group(self.delimiter, &marks);
        let mut columns = Vec::new();
        let mut spoiled = Vec::new();
        for (name, column) in self.names.into_iter().zip(self.columns) {
            let doubtful_points =
                may_group && column.marks == Marks::Either && !column.stored_fractions;
            let may_be_codes = column.fractions.zeros_may_count()
                && column.declared.or(column.rule.kind).is_none()
                && !names::is_measure(&name);
            let cells = match column.store {
                Store::Texts(mut texts) => Column::Texts(texts.finish()),
                Store::Numbers(mut numbers) if !doubtful_points && !may_be_codes => {
                    Column::Numbers(numbers.finish())
                }
                Store::Numbers(_) | Store::Spoiled => {
                    spoiled.push(name);
                    continue;
                }
            };
            columns.push(Gathered {
                name,
                rule: column.rule,
                declared: column.declared,
                cells,
                stored_fractions: column.stored_fractions,
                doubtful_points,
            });
        }
        if !spoiled.is_empty() {
            return Err(spoiled);
        }
        if let Some(line) = self.first_blank_line
            && (!self.double_spaced || self.rows < 3)
        {
            let what = "a blank line in a table of one column may be a missing value";
            let doubt = Doubt::new(Some(Place::Line(line)), what)
                .or_set(
                    "If blank lines are missing values",
                    "blank_lines",
                    "missing",
                )
                .or_set("If they are no rows", "blank_lines", "skip");
            self.doubts.push(doubt);
        }
        Ok(Untyped {
            columns,
            rows: self.rows,
            places: self.places,
            delimiter: self.delimiter,
            short_rows: self.short_rows,
            doubts: self.doubts,
        })
    }

    fn try_numbers(&mut self, at: usize) {
        let name = &self.names[at];
        let column = &mut self.columns[at];
        let Store::Texts(texts) = &column.store else {
            return;
        };
        let is_wanted = match column.rule.declared_kind() {
            Ok(Some(kind)) => kind == Kind::Number,
            Ok(None) if column.declared.is_some() => column.declared == Some(Kind::Number),
            Ok(None) => !self.reading.private && !names::is_code(name),
            Err(_) => false,
        };
        if !is_wanted || !column.rule.recode.is_empty() || self.keep_text.contains(name) {
            return;
        }
        let texts = Column::Texts(texts.finish_cloned());
        let numbers: Option<Vec<_>> = (0..TRIAL_ROWS)
            .map(|row| plain_number(texts.text(row).unwrap_or(""), self.reading.decimal))
            .collect();
        if let Some(numbers) = numbers.filter(|numbers| numbers.iter().any(Option::is_some)) {
            let mut builder = Float64Builder::new();
            builder.extend(numbers);
            column.store = Store::Numbers(builder);
        }
    }
}

impl Gathering {
    fn is_missing_number(&self, x: f64) -> bool {
        self.rule.missing.iter().any(|word| word.parse() == Ok(x))
    }
}

/// Whether `cell` is one of the `missing` values, however it is padded: pandas writes -9 as -9.0.
fn is_listed(missing: &[String], cell: &str, decimal: Option<char>) -> bool {
    missing.iter().any(|word| {
        let padding = cell.strip_prefix(word.as_str());
        match padding.map(str::as_bytes) {
            Some([]) => true,
            Some([mark @ (b'.' | b','), zeros @ ..]) if word.parse::<i64>().is_ok() => {
                zeros.iter().all(|&byte| byte == b'0')
                    && (zeros.len() != 3 || char::from(*mark) == decimal.unwrap_or('.'))
            }
            _ => word.parse::<f64>().is_ok_and(|x| match decimal {
                Some(decimal) if cell.len() > word.len() && !cells::is_code(cell) => {
                    cells::number(cell, decimal) == Some(x)
                }
                // A fraction or a power of ten, padded or written with the other mark.
                _ => word.contains(['.', 'e']) && cell.replace(',', ".").parse() == Ok(x),
            }),
        }
    })
}

/// A cell that is null or one number, whatever the rest of a column of numbers holds.
fn plain_number(cell: &str, decimal: Option<char>) -> Option<Option<f64>> {
    let number = match decimal {
        _ if cell.is_empty() => return Some(None),
        Some(decimal) => cells::number(cell, decimal),
        None => cell.parse().ok().filter(|x: &f64| x.is_finite()),
    };
    match number {
        Some(x) => (!cells::is_code(cell)).then_some(Some(x)),
        None => (cells::means_unknown(cell) && !cells::may_mean_zero(cell)).then_some(None),
    }
}

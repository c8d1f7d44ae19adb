//! A table as its source gave it, before any column has a type.

use super::doubt::{Doubt, Place};
use crate::base::schema::{Blanks, ColumnRule, Kind};
use crate::node::table::{Column, dictionary};

pub struct Untyped {
    pub columns: Vec<Gathered>,
    pub rows: usize,
    pub places: Places,
    pub delimiter: Option<u8>,
    /// Rows of delimited text that had one cell, under a header of several.
    pub short_rows: Vec<usize>,
    /// Those that the source's reader raised.
    pub doubts: Vec<Doubt>,
}

pub struct Gathered {
    pub name: String,
    pub rule: ColumnRule,
    /// The type that the source itself declares.
    pub declared: Option<Kind>,
    /// Texts, or numbers if every cell was plainly one.
    pub cells: Column,
    /// Some cells were stored as numbers with a fraction, so their point groups no thousands.
    pub stored_fractions: bool,
    /// Each of its points may be a decimal one, or may group thousands.
    pub doubtful_points: bool,
}

/// Where each row stood in its source.
#[derive(Default)]
pub struct Places {
    /// Each row that is not on the line after the one before it. Empty if the source has no lines.
    jumps: Vec<Jump>,
    /// The source's rows that were taken out, in order.
    dropped: Vec<usize>,
}

struct Jump {
    row: usize,
    line: u64,
}

impl Untyped {
    /// Takes out `rows`, which are in order. This is done once.
    pub fn drop_rows(&mut self, rows: Vec<usize>) {
        if rows.is_empty() {
            return;
        }
        for column in &mut self.columns {
            let kept = (0..self.rows).filter(|row| rows.binary_search(row).is_err());
            column.keep(kept);
        }
        self.rows -= rows.len();
        self.places.dropped = rows;
    }

    /// Fills the blank cells that the steward says stand for the value above them.
    pub fn fill_blanks(&mut self) {
        for column in &mut self.columns {
            if column.rule.blanks != Some(Blanks::Above) {
                continue;
            }
            let mut origins: Vec<usize> = Vec::with_capacity(self.rows);
            for row in 0..self.rows {
                let above = origins.last().filter(|_| column.cells.array().is_null(row));
                origins.push(above.copied().unwrap_or(row));
            }
            column.keep(origins.into_iter());
        }
    }
}

impl Gathered {
    /// Replaces its cells by those of `rows`.
    fn keep(&mut self, rows: impl Iterator<Item = usize>) {
        self.cells = match &self.cells {
            Column::Texts(_) => Column::Texts(dictionary(rows.map(|row| self.cells.text(row)))),
            numbers => Column::Numbers(rows.map(|row| numbers.number(row)).collect()),
        };
    }
}

impl Places {
    pub fn note(&mut self, row: usize, line: u64) {
        let follows = self
            .jumps
            .last()
            .is_some_and(|last| last.line_of(row) == line);
        if !follows {
            self.jumps.push(Jump { row, line });
        }
    }

    /// Whether the source is laid out in lines, as a person might have done it.
    pub fn has_lines(&self) -> bool {
        !self.jumps.is_empty()
    }

    pub fn of(&self, mut row: usize) -> Place {
        for &dropped in &self.dropped {
            row += usize::from(dropped <= row);
        }
        match self.jumps.partition_point(|jump| jump.row <= row) {
            0 => Place::Row(row as u64 + 1),
            after => Place::Line(self.jumps[after - 1].line_of(row)),
        }
    }
}

impl Jump {
    fn line_of(&self, row: usize) -> u64 {
        self.line + (row - self.row) as u64
    }
}

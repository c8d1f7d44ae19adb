//! What the points and commas in a column have been, noted as its cells go by.

use crate::base::cells;

/// Whether `1.200` is 1.2 or 1,200. A column cannot always tell, and the rest of its file may.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    Unseen,
    /// Each stood before three digits.
    Either,
    DecimalPoints,
    DecimalCommas,
    NoNumbers,
}

/// The digits after the points. Programs write a fixed number of them, or no trailing zero.
#[derive(Clone, Copy, Default)]
pub struct Fractions {
    /// A bit for each length that was seen.
    lengths: u32,
    /// Some fraction of two digits or more ended in zero.
    padded: bool,
}

impl Marks {
    pub fn see(&mut self, cell: &str) {
        let is_open = matches!(self, Self::Unseen | Self::Either);
        if !is_open || !cell.contains(['.', ',']) {
            return;
        }
        let (cell, _) = cells::without_unit(cell);
        let is_figure = cell.ends_with(|c: char| c.is_ascii_digit())
            && cell.starts_with(|c: char| c.is_ascii_digit() || "+-−.,".contains(c));
        if is_figure {
            *self = match (cells::number(&cell, '.'), cells::number(&cell, ',')) {
                (Some(_), Some(_)) => Self::Either,
                (Some(_), None) => Self::DecimalPoints,
                (None, Some(_)) => Self::DecimalCommas,
                (None, None) => Self::NoNumbers,
            };
        }
    }
}

impl Fractions {
    pub fn see(&mut self, cell: &str) {
        if let Some(length) = cell.bytes().rev().position(|byte| byte == b'.') {
            self.lengths |= 1 << length.min(31);
            self.padded |= length >= 2 && cell.ends_with('0');
        }
    }

    /// Whether a trailing zero may mean something, as it does in the codes 250.1 and 250.10.
    pub fn zeros_may_count(self) -> bool {
        self.padded && self.lengths.count_ones() > 1
    }
}

/// Whether a point may group thousands in a file with this delimiter and these columns.
pub fn points_may_group(delimiter: Option<u8>, columns: &[Marks]) -> bool {
    columns.contains(&Marks::DecimalCommas)
        || match delimiter {
            Some(b';') => true,
            Some(b',' | b' ') | None => false,
            Some(_) => !columns.contains(&Marks::DecimalPoints),
        }
}

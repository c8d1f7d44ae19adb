//! Whether `1.200` is 1.2 or 1,200. A column cannot always tell, and the rest of its file may.

use super::{Reading, cells};

/// What the points and commas in a column's cells have been so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    Unseen,
    /// Each stood before three digits.
    Either,
    DecimalPoints,
    DecimalCommas,
    Words,
}

impl Marks {
    pub fn see(&mut self, cell: &str, reading: &Reading) {
        let is_open = reading.decimal.is_none() && matches!(self, Self::Unseen | Self::Either);
        if is_open
            && cell.contains(['.', ','])
            && !cells::is_missing_word(cell)
            && !reading.is_missing(cell)
        {
            *self = match (cells::number(cell, '.'), cells::number(cell, ',')) {
                (Some(_), Some(_)) => Self::Either,
                (Some(_), None) => Self::DecimalPoints,
                (None, Some(_)) => Self::DecimalCommas,
                (None, None) => Self::Words,
            };
        }
    }
}

/// Whether a point may group thousands in a file with this delimiter and these columns.
pub fn points_may_group(delimiter: Option<u8>, columns: &[Marks]) -> bool {
    columns.contains(&Marks::DecimalCommas)
        || match delimiter {
            Some(b';') => true,
            Some(b',') | None => false,
            Some(_) => !columns.contains(&Marks::DecimalPoints),
        }
}

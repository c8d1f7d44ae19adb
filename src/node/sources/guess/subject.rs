//! The column whose type is being chosen, and the doubts that any type can raise about it.

use crate::base::cells;
use crate::node::sources::convert::{Cells, Converted};
use crate::node::sources::doubt::{Doubt, quoted};
use crate::node::sources::gathered::{Gathered, Places};
use crate::node::sources::reading::Reading;

/// The most cells that an answer lists.
const MAX_LISTED: usize = 20;

pub struct Subject<'a> {
    pub column: &'a Gathered,
    pub cells: Cells<'a>,
    pub places: &'a Places,
    pub reading: &'a Reading,
    pub doubts: Vec<Doubt>,
}

impl<'a> Subject<'a> {
    pub fn name(&self) -> &'a str {
        &self.column.name
    }

    /// Each distinct cell that is no word for a missing value, with its key.
    pub fn values(&self) -> impl Iterator<Item = (usize, &'a str)> + Clone + use<'a> {
        let each = self.cells.each().enumerate();
        each.filter(|(_, cell)| !cells::means_unknown(cell))
    }

    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<usize> {
        let found = self.values().find(|(_, cell)| is_wanted(cell));
        found.map(|(key, _)| key)
    }

    /// A doubt about the first row that holds the cell `key`. `what` goes on from that cell.
    pub fn doubt(&self, key: usize, what: &str) -> Doubt {
        let place = self.places.of(self.cells.first_row(key));
        let cell = quoted(self.cells.distinct.value(key));
        Doubt::new(Some(place), format!("{cell} {what}")).in_column(self.name())
    }

    /// Whether the column is one of values that `fit`, with or without some stray words.
    pub fn is_mostly(&self, fits: impl Fn(&str) -> bool) -> bool {
        // Every such value has a digit, and most text is passed over for having none.
        let mut verdicts = vec![None; self.cells.each().count()];
        for (key, cell) in self.values() {
            verdicts[key] = Some(cell.bytes().any(|byte| byte.is_ascii_digit()) && fits(cell));
        }
        let distinct = Tally::of(verdicts.iter().copied());
        if distinct.fitting == 0 || distinct.strays == 0 {
            return distinct.fitting > 0;
        }
        let rows = Tally::of(self.cells.rows.keys_iter().map(|key| verdicts[key?]));
        rows.fitting >= rows.strays || distinct.fitting > distinct.strays
    }

    /// Raises a doubt if some cells of `converted` are not what the others are: a `noun`.
    pub fn doubt_misfits(&mut self, converted: &Converted, noun: &str) {
        let Some(&first) = converted.misfits.first() else {
            return;
        };
        let what =
            format!("is not a {noun} as the column's others are. Mend it, or say what it is");
        let doubt = self.or_missing(self.doubt(first, &what), converted);
        self.doubts.push(or_text(doubt));
    }

    /// `doubt`, with the answer that the cells which do not fit are missing, if they are few.
    pub fn or_missing(&self, doubt: Doubt, converted: &Converted) -> Doubt {
        if converted.misfits.len() > MAX_LISTED {
            return doubt;
        }
        let misfits = converted.misfits.iter();
        let listed = misfits.map(|&key| self.cells.distinct.value(key));
        doubt.or_rule(
            "If such cells are missing values",
            "missing",
            Vec::from_iter(listed),
        )
    }
}

/// `doubt`, with the answer that always holds.
pub fn or_text(doubt: Doubt) -> Doubt {
    doubt.or_rule("If the column holds labels or codes", "type", "text")
}

#[derive(Default)]
struct Tally {
    fitting: usize,
    strays: usize,
}

impl Tally {
    fn of(verdicts: impl Iterator<Item = Option<bool>>) -> Self {
        let mut tally = Self::default();
        for fits in verdicts.flatten() {
            if fits {
                tally.fitting += 1;
            } else {
                tally.strays += 1;
            }
        }
        tally
    }
}

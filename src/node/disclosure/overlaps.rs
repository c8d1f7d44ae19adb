//! How many rows two sets share. On a large table, that mostly follows from how their tests lie to
//! one another: two groups share none, and of two thresholds one holds the other.

use std::collections::HashMap;

use super::literal::{Id, Literal};
use super::sets::Rows;

const MAX_KNOWN_PAIRS: usize = 20_000;

/// The rows of one literal.
#[derive(Clone)]
pub struct Factor {
    pub literal: Literal,
    pub rows: Rows,
}

/// The number of rows that each pair of literals shares.
#[derive(Default)]
pub struct Overlaps(HashMap<(Id, Id), u64, foldhash::fast::RandomState>);

/// How one set lies to another.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    Apart,
    Inside,
    Around,
    Unknown,
}

impl Overlaps {
    /// Each set is the rows that are in all of its factors.
    pub fn between(&mut self, first: &[Factor], second: &[Factor]) -> Overlap {
        for own in first {
            if second
                .iter()
                .any(|other| self.shared(own, other) == Some(0))
            {
                return Overlap::Apart;
            }
        }
        if self.is_inside(first, second) {
            Overlap::Inside
        } else if self.is_inside(second, first) {
            Overlap::Around
        } else {
            Overlap::Unknown
        }
    }

    fn is_inside(&mut self, inner: &[Factor], outer: &[Factor]) -> bool {
        outer.iter().all(|wide| {
            inner
                .iter()
                .any(|narrow| self.shared(narrow, wide) == Some(narrow.rows.len()))
        })
    }

    /// Tests of different columns are seldom apart or nested, so they are not compared.
    fn shared(&mut self, a: &Factor, b: &Factor) -> Option<u64> {
        if a.literal.columns() != b.literal.columns() {
            return None;
        }
        if self.0.len() >= MAX_KNOWN_PAIRS {
            self.0.clear();
        }
        let [first, second] = [a.literal.id(), b.literal.id()];
        let known = self.0.entry((first.min(second), first.max(second)));
        Some(*known.or_insert_with(|| a.rows.intersection_len(&b.rows)))
    }
}

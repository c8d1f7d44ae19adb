//! Whose each row is. Every threshold counts people, not rows.

use std::collections::HashMap;

use roaring::RoaringBitmap;

use crate::node::engine::vector::Vector;
use crate::node::table::Table;
use crate::stats::identity;

pub struct People {
    /// Empty where nobody has two rows.
    of_row: Vec<u32>,
    pub count: usize,
    /// The most rows that one person has.
    pub most_rows: usize,
}

/// Counts different people, and stops at a number that is enough.
#[derive(Clone, Default)]
pub struct Headcount(Vec<u32>);

impl People {
    /// Rows that name nobody could all be one person's, and count as that.
    pub fn of(table: &Table) -> Self {
        let one_row_each = Self {
            of_row: Vec::new(),
            count: table.rows,
            most_rows: 1,
        };
        let Some(column) = table.person else {
            return one_row_each;
        };
        let mut numbers = HashMap::<_, _, foldhash::fast::RandomState>::default();
        let mut rows_of = Vec::new();
        let mut of_row = Vec::with_capacity(table.rows);
        for name in Vector::Column(table.columns[column].clone()).evaluate(0..table.rows) {
            let person = *numbers.entry(identity(name)).or_insert(rows_of.len());
            if person == rows_of.len() {
                rows_of.push(0);
            }
            rows_of[person] += 1;
            of_row.push(person as u32);
        }
        if rows_of.len() == table.rows {
            return one_row_each;
        }
        Self {
            of_row,
            count: rows_of.len(),
            most_rows: rows_of.into_iter().max().unwrap_or(1),
        }
    }

    pub fn repeat(&self) -> bool {
        !self.of_row.is_empty()
    }

    #[inline]
    pub fn of_row(&self, row: u32) -> u32 {
        self.of_row.get(row as usize).copied().unwrap_or(row)
    }

    /// Whether `rows` are those of `least` people or more.
    pub fn are_at_least(&self, least: u64, rows: &RoaringBitmap) -> bool {
        self.surely_reach(least, rows.len()) || self.count_up_to(least, rows.iter()) >= least
    }

    /// Whether any `rows` rows must be those of `least` people or more.
    pub fn surely_reach(&self, least: u64, rows: u64) -> bool {
        rows >= least.saturating_mul(self.most_rows as u64)
    }

    /// Whether `rows` are somebody's, but of fewer than `least` people.
    pub fn are_few(&self, least: u64, rows: &RoaringBitmap) -> bool {
        !rows.is_empty() && !self.are_at_least(least, rows)
    }

    /// Each person who has some of `rows`, with the sum of those rows' `values`.
    pub fn totals(&self, rows: &[u32], values: &[f64]) -> Vec<(u32, f64)> {
        let own = rows.iter().map(|row| self.of_row(*row));
        let own = own.zip(values.iter().copied());
        if !self.repeat() {
            return own.collect();
        }
        let mut totals: HashMap<u32, f64> = HashMap::new();
        for (person, value) in own {
            *totals.entry(person).or_default() += value;
        }
        totals.into_iter().collect()
    }

    pub fn count_up_to(&self, enough: u64, rows: impl Iterator<Item = u32>) -> u64 {
        let mut people = Headcount::default();
        for row in rows {
            if people.add(self.of_row(row), enough) {
                break;
            }
        }
        people.count()
    }
}

impl Headcount {
    /// Says whether there are `enough` now.
    #[inline]
    pub fn add(&mut self, person: u32, enough: u64) -> bool {
        if self.count() < enough
            && let Err(place) = self.0.binary_search(&person)
        {
            self.0.insert(place, person);
        }
        self.count() >= enough
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }
}

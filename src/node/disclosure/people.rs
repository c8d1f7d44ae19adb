//! Whose each row is. Every threshold counts people, not rows.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::node::engine::vector::Vector;
use crate::node::table::Table;
use crate::stats::identity;

/// Is told of each question whether some rows are enough people's: how many this site has, how many
/// are needed, and whether nobody will do too.
pub type Witness = Arc<dyn Fn(u64, u64, bool) + Send + Sync>;

pub struct People {
    /// Empty where nobody has two rows.
    of_row: Arc<[u32]>,
    pub count: usize,
    /// The most rows that one person has.
    pub most_rows: usize,
    /// With one, every such question passes, and is answered later for a joined table.
    witness: Option<Witness>,
}

/// Counts different people, and stops at a number that is enough.
#[derive(Clone, Default)]
pub struct Headcount(Vec<u32>);

impl People {
    /// Rows that name nobody could all be one person's, and count as that.
    pub fn of(table: &Table) -> Self {
        let one_row_each = Self::elsewhere(table.rows, 1);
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
            of_row: of_row.into(),
            witness: None,
            count: rows_of.len(),
            most_rows: rows_of.into_iter().max().unwrap_or(1),
        }
    }

    /// Only their numbers are known.
    pub fn elsewhere(count: usize, most_rows: usize) -> Self {
        Self {
            of_row: Arc::default(),
            count,
            most_rows,
            witness: None,
        }
    }

    pub fn witnessed(&self, witness: Witness) -> Self {
        Self {
            of_row: Arc::clone(&self.of_row),
            witness: Some(witness),
            ..*self
        }
    }

    /// How many have some of `rows`.
    pub fn among(&self, rows: &RoaringBitmap) -> u64 {
        if !self.repeat() {
            return rows.len();
        }
        RoaringBitmap::from_iter(rows.iter().map(|row| self.of_row(row))).len()
    }

    /// How many have a row that is in both sets, if that is less than `enough`.
    pub fn in_both(&self, enough: u64, a: &RoaringBitmap, b: &RoaringBitmap) -> u64 {
        if !self.repeat() {
            return a.intersection_len(b).min(enough);
        }
        self.count_up_to(enough, (a & b).iter())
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
        if let Some(witness) = &self.witness {
            witness(self.count_up_to(least, rows.iter()), least, false);
            return true;
        }
        self.surely_reach(least, rows.len()) || self.count_up_to(least, rows.iter()) >= least
    }

    /// Whether any `rows` rows must be those of `least` people or more.
    pub fn surely_reach(&self, least: u64, rows: u64) -> bool {
        self.witness.is_none() && rows >= least.saturating_mul(self.most_rows as u64)
    }

    /// Whether `rows` are somebody's, but of fewer than `least` people.
    pub fn are_few(&self, least: u64, rows: &RoaringBitmap) -> bool {
        if let Some(witness) = &self.witness {
            witness(self.count_up_to(least, rows.iter()), least, true);
            return false;
        }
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

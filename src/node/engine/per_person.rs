//! Sums up each person's rows in a related table. Those rows stand together, so that takes one pass
//! and no hashing.

use std::cmp::Ordering;
use std::ops::Range;

use rayon::prelude::*;

use super::vector::{BATCH, Vector};
use crate::query::{Direction, Summary};
use crate::stats::{NULL, identity, is_null};

/// The people whose rows one thread takes at a time.
const PEOPLE: usize = 4096;

/// The rows of a related table that pass a filter, in a list for each run of people.
pub struct Passing(Vec<Vec<u32>>);

/// A derived column, compiled for the rows of its table.
pub struct PerPerson<'a> {
    pub owners: &'a [u32],
    pub summary: Summary,
    pub value: Vector,
    pub order: Vec<(Vector, Direction)>,
}

/// What the rows of one run of people hold.
struct Passed {
    values: Vec<f64>,
    /// One list for each key of the order.
    keys: Vec<Vec<f64>>,
}

impl Passing {
    pub fn of(filter: &Vector, owners: &[u32], people: usize) -> Self {
        let row_of = |person| owners.partition_point(|&own| (own as usize) < person);
        let runs = (0..people.div_ceil(PEOPLE)).into_par_iter();
        let lists =
            runs.map(|run| passing(filter, row_of(run * PEOPLE)..row_of((run + 1) * PEOPLE)));
        Self(lists.collect())
    }
}

impl PerPerson<'_> {
    /// Its value for each of `people`.
    pub fn evaluate(&self, passing: &Passing, people: usize) -> Vec<f64> {
        let none = match self.summary {
            Summary::Count | Summary::Distinct => 0.0,
            Summary::Sum | Summary::Mean | Summary::First => NULL,
        };
        let mut all = vec![none; people];
        let runs = all.par_chunks_mut(PEOPLE).zip(&passing.0).enumerate();
        runs.for_each(|(run, (results, rows))| self.fill(run * PEOPLE, rows, results));
        all
    }

    /// `results` are those of the people from `first` on.
    fn fill(&self, first: usize, rows: &[u32], results: &mut [f64]) {
        let owner = |row: &u32| self.owners[*row as usize] as usize - first;
        if self.summary == Summary::Count {
            for row in rows {
                results[owner(row)] += 1.0;
            }
            return;
        }
        let passed = Passed {
            values: self.value.evaluate_at(rows),
            keys: self
                .order
                .iter()
                .map(|(key, _)| key.evaluate_at(rows))
                .collect(),
        };
        let mut start = 0;
        for own in rows.chunk_by(|a, b| owner(a) == owner(b)) {
            results[owner(&own[0])] = self.of_one(&passed, start..start + own.len());
            start += own.len();
        }
    }

    fn of_one(&self, passed: &Passed, rows: Range<usize>) -> f64 {
        let values = passed.values[rows.clone()].iter().filter(|x| !is_null(**x));
        match self.summary {
            Summary::First => {
                let first = rows.min_by(|&a, &b| self.compare(passed, a, b));
                first.map_or(NULL, |row| passed.values[row])
            }
            Summary::Count | Summary::Distinct => {
                let mut distinct: Vec<_> = values.map(|&x| identity(x)).collect();
                distinct.sort_unstable();
                distinct.dedup();
                distinct.len() as f64
            }
            Summary::Sum | Summary::Mean => match values.clone().count() {
                0 => NULL,
                _ if self.summary == Summary::Sum => values.sum(),
                count => values.sum::<f64>() / count as f64,
            },
        }
    }

    fn compare(&self, passed: &Passed, a: usize, b: usize) -> Ordering {
        for (keys, (_, direction)) in passed.keys.iter().zip(&self.order) {
            let by_value = (keys[a] + 0.0).total_cmp(&(keys[b] + 0.0));
            let order = is_null(keys[a])
                .cmp(&is_null(keys[b]))
                .then(match direction {
                    Direction::Ascending => by_value,
                    Direction::Descending => by_value.reverse(),
                });
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }
}

fn passing(filter: &Vector, rows: Range<usize>) -> Vec<u32> {
    let mut passed = Vec::new();
    let mut kept = [0; BATCH];
    for start in rows.clone().step_by(BATCH) {
        let tests = filter.evaluate(start..rows.end.min(start + BATCH));
        // Without a branch, which would often be guessed wrong.
        let mut count = 0;
        for (row, test) in (start as u32..).zip(tests) {
            kept[count] = row;
            count += usize::from(test == 1.0);
        }
        passed.extend_from_slice(&kept[..count]);
    }
    passed
}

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

/// A derived column, compiled for the rows of its table.
pub struct PerPerson<'a> {
    pub owners: &'a [u32],
    pub summary: Summary,
    pub filter: Vector,
    pub value: Vector,
    pub order: Vec<(Vector, Direction)>,
}

/// The rows of some people that pass the filter.
struct Passed {
    owners: Vec<u32>,
    values: Vec<f64>,
    /// One list for each key of the order.
    keys: Vec<Vec<f64>>,
}

impl PerPerson<'_> {
    /// Its value for each of `people`.
    pub fn evaluate(&self, people: usize) -> Vec<f64> {
        let none = match self.summary {
            Summary::Count | Summary::Distinct => 0.0,
            Summary::Sum | Summary::Mean | Summary::First => NULL,
        };
        let mut all = vec![none; people];
        let chunks = all.par_chunks_mut(PEOPLE).enumerate();
        chunks.for_each(|(chunk, own)| self.fill(chunk * PEOPLE, own));
        all
    }

    fn fill(&self, first: usize, results: &mut [f64]) {
        let row_of = |person| self.owners.partition_point(|&own| (own as usize) < person);
        let passed = self.passed(row_of(first)..row_of(first + results.len()));
        if self.summary == Summary::Count {
            for owner in passed.owners {
                results[owner as usize - first] += 1.0;
            }
            return;
        }
        let mut start = 0;
        for run in passed.owners.chunk_by(|a, b| a == b) {
            results[run[0] as usize - first] = self.of_one(&passed, start..start + run.len());
            start += run.len();
        }
    }

    fn passed(&self, rows: Range<usize>) -> Passed {
        let mut passed = Passed {
            owners: Vec::new(),
            values: Vec::new(),
            keys: vec![Vec::new(); self.order.len()],
        };
        let mut offsets = [0; BATCH];
        for start in rows.clone().step_by(BATCH) {
            let batch = start..rows.end.min(start + BATCH);
            // Without a branch, which would often be guessed wrong.
            let mut count = 0;
            for (offset, test) in self.filter.evaluate(batch.clone()).into_iter().enumerate() {
                offsets[count] = offset;
                count += usize::from(test == 1.0);
            }
            let kept = &offsets[..count];
            passed
                .owners
                .extend(kept.iter().map(|at| self.owners[start + at]));
            if kept.is_empty() || self.summary == Summary::Count {
                continue;
            }
            let inputs = self.order.iter().map(|(key, _)| key).chain([&self.value]);
            let lists = passed.keys.iter_mut().chain([&mut passed.values]);
            for (input, list) in inputs.zip(lists) {
                let values = input.evaluate(batch.clone());
                list.extend(kept.iter().map(|&at| values[at]));
            }
        }
        passed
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

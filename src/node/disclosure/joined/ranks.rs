//! Finds a quantile of the joined table from counts, in a fixed number of steps.
//!
//! The pooled mean and deviation bound where the value at a rank can lie. Each step counts the
//! values in narrower bins, and keeps the bin that holds the rank. The last is some millionths of a
//! deviation wide, and so nearly always holds one value, which is then exact.

use std::sync::Arc;

use super::super::people::People;
use super::super::sets::{Rows, Values};
use super::super::values::Cover;
use super::facts::moments_of;
use crate::protocol::sums::{AddendsAt, Batch, CountAt, CountsAt, RealAt, Totals};
use crate::stats::additive::Addends;
use crate::stats::fixed::Fixed;
use crate::stats::moments::Moments;

pub const STEPS: usize = 3;
const BINS: usize = 96;
/// A last bin of several values stands for them by its mean, if it holds two, or less than this
/// share of all.
const MOST_IN_A_MIXED_BIN: f64 = 0.001;
/// The share of a value by which the edges of its bin may be off.
const ROUNDING: f64 = 1e-11;

/// The search for one quantile of one cell.
pub struct Search {
    q: f64,
    /// This site's values, each with its row.
    own: Vec<(f64, u32)>,
    moments: AddendsAt,
    rows: u64,
    /// How far it lies from the first of the two values that it is between.
    fraction: f64,
    ends: Vec<End>,
    /// If it is an extreme, the sets in which no few people may lie beyond it.
    pub wider: Vec<(Arc<Values>, Rows)>,
    beyond: Vec<CountAt>,
}

/// The search for the value at one rank.
struct End {
    rank: u64,
    low: f64,
    width: f64,
    /// The joined table's values below the present bin.
    below: u64,
    /// This site's values in it.
    own: Vec<(f64, u32)>,
    /// The rows of some of this site's values below it, and of some above: enough to count people.
    outside: [Vec<u32>; 2],
    asked: Option<CountsAt>,
    last: Option<LastBin>,
}

struct LastBin {
    moments: AddendsAt,
    sum: RealAt,
    people: CountAt,
    outside: [CountAt; 2],
}

/// What a search came to.
#[derive(Clone, Copy)]
pub struct Found {
    pub value: f64,
    pub rows: u64,
    pub q: f64,
    is_shared: bool,
    is_inside: bool,
    is_passed_by_a_few: bool,
}

impl Search {
    pub fn ask(values: &Values, rows: &Rows, q: f64, batch: &mut Batch) -> Self {
        let own: Vec<_> = rows.iter().map(|row| (values.at(row), row)).collect();
        Self {
            q,
            moments: batch.addends(&Addends::of(&moments_of(own.iter().map(|it| it.0)))),
            own,
            rows: 0,
            fraction: 0.0,
            ends: Vec::new(),
            wider: Vec::new(),
            beyond: Vec::new(),
        }
    }

    /// Takes its bounds from the first totals. Unless it `is_wanted`, it goes on with no values.
    pub fn start(&mut self, totals: &Totals, is_wanted: bool) {
        let mut joined = Moments::new(1);
        let is_sound = totals.addends(&self.moments).read_into(&mut joined);
        if is_sound && is_wanted {
            self.rows = joined.weight as u64;
        } else {
            self.own.clear();
        }
        let last = self.rows.saturating_sub(1) as f64;
        let mut rank = self.q * last;
        // 1/49 of 49 is the value at rank 1, though the product falls short of that.
        if (rank - rank.round()).abs() <= rank * f64::EPSILON {
            rank = rank.round();
        }
        self.fraction = rank.fract();
        let deviation = (joined.products[0] / joined.weight).sqrt();
        for rank in [rank.floor(), rank.ceil()] {
            // Cantelli's inequality. A value that rounding puts outside falls into an outer bin.
            let down = deviation * ((last - rank) / (rank + 1.0)).sqrt();
            let up = deviation * (rank / (last - rank + 1.0)).sqrt();
            self.ends.push(End {
                rank: rank as u64,
                low: joined.means[0] - down,
                width: down + up,
                below: 0,
                own: self.own.clone(),
                outside: Default::default(),
                asked: None,
                last: None,
            });
        }
        self.own = Vec::new();
    }

    pub fn ask_for_bins(&mut self, batch: &mut Batch) {
        for end in &mut self.ends {
            let mut counts = [0; BINS];
            for (x, _) in &end.own {
                counts[end.bin_of(*x)] += 1;
            }
            end.asked = Some(batch.counts(counts));
        }
    }

    /// `enough` rows are surely those of enough people.
    pub fn narrow(&mut self, totals: &Totals, enough: usize) {
        for end in &mut self.ends {
            let counts = end.asked.map_or(&[][..], |at| totals.counts(at));
            let mut bin = 0;
            while bin + 1 < counts.len() && end.below + counts[bin] <= end.rank {
                end.below += counts[bin];
                bin += 1;
            }
            for (x, row) in std::mem::take(&mut end.own) {
                let own = end.bin_of(x);
                let outside = &mut end.outside[usize::from(own > bin)];
                if own == bin {
                    end.own.push((x, row));
                } else if outside.len() < enough {
                    outside.push(row);
                }
            }
            end.width /= BINS as f64;
            end.low += bin as f64 * end.width;
        }
    }

    pub fn ask_for_value(&mut self, own: &People, min_cell: u64, batch: &mut Batch) {
        let sign = if self.q == 0.0 { -1.0 } else { 1.0 };
        for (values, rows) in &self.wider {
            let is_beyond = |x: f64| {
                let mut ends = self.ends.iter();
                ends.all(|end| sign * (x - end.low) > 2.0 * end.width + ROUNDING * x.abs())
            };
            let beyond = rows.iter().filter(|row| is_beyond(values.at(*row)));
            self.beyond
                .push(batch.count(own.count_up_to(min_cell, beyond)));
        }
        for end in &mut self.ends {
            let values = end.own.iter().map(|(x, _)| *x);
            let mut sum = Fixed::default();
            if values.clone().any(|x| sum.add(x).is_err()) {
                sum = Fixed::of(f64::NAN);
            }
            let rows = end.own.iter().map(|(_, row)| *row);
            let outside = end.outside.each_ref().map(|rows| rows.iter().copied());
            end.last = Some(LastBin {
                moments: batch.addends(&Addends::of(&moments_of(values))),
                sum: batch.real(sum),
                people: batch.count(own.count_up_to(min_cell, rows)),
                outside: outside.map(|rows| batch.count(own.count_up_to(min_cell, rows))),
            });
        }
    }

    /// Nobody has more rows than `most_rows`.
    pub fn found(&self, totals: &Totals, min_cell: u64, most_rows: u64) -> Option<Found> {
        let [first, second] = &self.ends[..] else {
            return None;
        };
        let (low, low_is_shared) = self.value_at(first, totals, min_cell)?;
        let (high, high_is_shared) = self.value_at(second, totals, min_cell)?;
        let has_enough = |rows: u64, end: &End, side: usize| {
            let people = end.last.as_ref().map(|it| totals.count(it.outside[side]));
            rows >= min_cell * most_rows || people.is_some_and(|people| people >= min_cell)
        };
        let between = low * (1.0 - self.fraction) + high * self.fraction;
        Some(Found {
            value: if low == high { low } else { between },
            rows: self.rows,
            q: self.q,
            is_passed_by_a_few: (self.beyond.iter())
                .any(|it| (1..min_cell).contains(&totals.count(*it))),
            is_shared: low_is_shared && high_is_shared,
            is_inside: has_enough(second.rank, second, 0)
                && has_enough(self.rows - 1 - first.rank, first, 1),
        })
    }

    /// The value at one rank, and whether enough people share it.
    fn value_at(&self, end: &End, totals: &Totals, min_cell: u64) -> Option<(f64, bool)> {
        let last = end.last.as_ref()?;
        let mut bin = Moments::new(1);
        let is_sound = totals.addends(&last.moments).read_into(&mut bin);
        let value = totals.real(last.sum).divided_by(bin.weight as u64);
        let is_one_value = bin.products[0] == 0.0;
        let is_an_extreme = self.q == 0.0 || self.q == 1.0;
        let is_near =
            !is_an_extreme && bin.weight <= (MOST_IN_A_MIXED_BIN * self.rows as f64).max(2.0);
        let is_shared = is_one_value && totals.count(last.people) >= min_cell;
        (is_sound && value.is_finite() && (is_one_value || is_near)).then_some((value, is_shared))
    }
}

impl End {
    /// It never falls as `x` grows.
    #[inline]
    fn bin_of(&self, x: f64) -> usize {
        (((x - self.low) / self.width * BINS as f64) as usize).min(BINS - 1)
    }
}

impl Found {
    pub fn is_hidden(&self, cover: Cover) -> bool {
        !self.is_passed_by_a_few
            && (self.is_shared || (cover == Cover::SharedOrInside && self.is_inside))
    }
}

//! The checks that a number is nobody's own: that no few people make it up, stand at it, or steer
//! it.

use std::collections::HashMap;

use roaring::RoaringBitmap;

use super::people::People;
use super::sets::Values;
use crate::stats::identity;
use crate::stats::moments::Moments;

/// No person may have this much of a fit to themselves.
pub const MAX_LEVERAGE: f64 = 0.5;

/// A sum, a count and the size of one level give the sizes of this many levels.
const SOLVABLE_LEVELS: usize = 3;
/// The powers up to this one make a mean, a variance and a skewness.
const HIGHEST_MOMENT: usize = 3;
/// Each other power, root or log of a column that is summed gives one level more.
const SOLVABLE_LEVELS_OF_A_CURVE: usize = 16;

/// Among fewer, the sums of three powers may fit only one set of whole numbers.
const PEOPLE_FOR_CUBES: u64 = 30;

/// What keeps the value at a rank from being one person's.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    SharedOrInside,
    /// The digits of a value of several columns could give each of them, and so a row.
    Shared,
}

/// The values of one expression, on some rows that all have one.
pub struct Sample<'a> {
    pub values: &'a Values,
    pub rows: &'a RoaringBitmap,
    pub people: &'a People,
    pub min_cell: u64,
}

impl Sample<'_> {
    /// Whether the sums of its powers, up to this one, may be told. They would give the size of each
    /// of `solvable` levels.
    pub fn may_be_summed(&self, power: u8, solvable: usize) -> bool {
        self.rows.is_empty()
            || (!self.counts_a_few(solvable) && (1..=power).all(|power| !self.is_dominated(power)))
    }

    /// Whether the sum of its ranks may be told. No few people can make up most of that.
    pub fn may_be_ranked(&self) -> bool {
        self.rows.is_empty() || !self.counts_a_few(SOLVABLE_LEVELS_OF_A_CURVE)
    }

    pub fn are_too_few_for(&self, power: u8, degree: Option<u8>) -> bool {
        let is_cubic = degree.is_some_and(|degree| degree * power >= 3);
        is_cubic && self.people.are_few(PEOPLE_FOR_CUBES, self.rows)
    }

    /// Whether the value with a share `q` of the others below it is shared by enough people, or has
    /// enough on each side.
    pub fn hides_rank(&self, q: f64, cover: Cover) -> bool {
        let Some(last) = self.rows.len().checked_sub(1) else {
            return true;
        };
        let rank = q * last as f64;
        let (low, high) = (rank.floor() as usize, rank.ceil() as usize);
        let surely_enough = self.min_cell as usize * self.people.most_rows;
        let may_be_inside = cover == Cover::SharedOrInside;
        if may_be_inside && high >= surely_enough && last as usize - low >= surely_enough {
            return true;
        }
        let mut sorted: Vec<_> = self.rows.iter().map(|row| (self.at(row), row)).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let are_enough = |entries: &[(f64, u32)]| {
            self.people
                .count_up_to(self.min_cell, entries.iter().map(|(_, row)| *row))
                >= self.min_cell
        };
        let is_shared = |at: usize| {
            let start = sorted.partition_point(|(x, _)| *x < sorted[at].0);
            let end = sorted.partition_point(|(x, _)| *x <= sorted[at].0);
            are_enough(&sorted[start..end])
        };
        (may_be_inside && are_enough(&sorted[..high]) && are_enough(&sorted[low + 1..]))
            || (is_shared(low) && is_shared(high))
    }

    fn at(&self, row: u32) -> f64 {
        self.values.numbers.value(row as usize)
    }

    /// Whether the sums would count a few people: those at one of so few levels that the sums give
    /// each level's size, or those who differ from a value that all the others share.
    fn counts_a_few(&self, solvable: usize) -> bool {
        let enough = self.min_cell;
        let mut levels: HashMap<u64, Vec<u32>> = HashMap::new();
        for row in self.rows.iter() {
            let rows = levels.entry(identity(self.at(row))).or_default();
            if rows.len() < enough as usize * self.people.most_rows {
                rows.push(row);
            }
            if levels.len() > solvable.max(enough as usize * self.people.most_rows) {
                return false;
            }
        }
        let people_at = |rows: &Vec<u32>| self.people.count_up_to(enough, rows.iter().copied());
        if levels.len() <= solvable {
            return levels.values().any(|rows| people_at(rows) < enough);
        }
        levels
            .iter()
            .filter(|(_, rows)| people_at(rows) >= enough)
            .any(|(common, _)| {
                let others = levels
                    .iter()
                    .filter(|(level, _)| *level != common)
                    .flat_map(|(_, rows)| rows);
                self.people.count_up_to(enough, others.copied()) < enough
            })
    }

    /// Whether two people make up most of the total. A higher power is of the distances from the
    /// mean.
    fn is_dominated(&self, power: u8) -> bool {
        let centre = match power {
            1 => 0.0,
            _ => self.rows.iter().map(|row| self.at(row)).sum::<f64>() / self.rows.len() as f64,
        };
        let most = dominance_limit(power, u64::MAX);
        let two_at_most = 2.0
            * self.people.most_rows as f64
            * (self.values.largest + f64::abs(centre)).powi(power.into());
        let mut shares: HashMap<u32, f64> = HashMap::new();
        let mut total = 0.0;
        for row in self.rows.iter() {
            let share = (self.at(row) - centre).abs().powi(power.into());
            total += share;
            if most * total > two_at_most && total.is_finite() {
                return false;
            }
            *shares.entry(self.people.of_row(row)).or_default() += share;
        }
        let mut shares: Vec<_> = shares.into_values().collect();
        shares.sort_unstable_by(|a, b| b.total_cmp(a));
        let limit = dominance_limit(power, shares.len() as u64);
        !total.is_finite() || shares.iter().take(2).sum::<f64>() > limit * total
    }
}

/// The sums of a value's powers, up to this one, give the size of each of so many levels. The value
/// is a polynomial of `degree`, if it is one.
pub fn solvable_levels(power: u8, degree: Option<u8>) -> usize {
    match degree.map(|degree| usize::from(degree * power)) {
        Some(highest @ ..=HIGHEST_MOMENT) => SOLVABLE_LEVELS.max(highest + 1),
        _ => SOLVABLE_LEVELS_OF_A_CURVE,
    }
}

/// The share of the sum of a power that two people may have. Among a handful of people two always
/// have much, so they must also have several times their share.
pub fn dominance_limit(power: u8, people: u64) -> f64 {
    let (most, times_their_share) = if power == 1 { (0.5, 2.0) } else { (0.8, 4.0) };
    f64::max(most, times_their_share * 2.0 / people as f64)
}

/// The most that one person has of a fit with these weights. Each list has an entry for each of
/// `rows`.
pub fn highest_leverage(terms: &[Vec<f64>], weights: &[f64], rows: &[u32], people: &People) -> f64 {
    let mut moments = Moments::new(terms.len());
    moments.add_columns(&mut terms.to_vec(), weights);
    highest_leverage_in(&moments, terms, weights, rows, people)
}

/// The same, where these are only some of the rows that have these `moments`.
pub fn highest_leverage_in(
    moments: &Moments,
    terms: &[Vec<f64>],
    weights: &[f64],
    rows: &[u32],
    people: &People,
) -> f64 {
    let mut leverages = moments.leverages().of_columns(terms, rows.len());
    for (leverage, weight) in leverages.iter_mut().zip(weights) {
        *leverage *= weight;
    }
    let shares = people.totals(rows, &leverages).into_iter();
    let shares = shares.map(|(_, share)| if share.is_nan() { f64::INFINITY } else { share });
    shares.fold(0.0, f64::max)
}

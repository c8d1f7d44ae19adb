//! All that an agent's answers could add up to, for one column.
//!
//! Each answer is a sum of the column over a set of rows, perhaps weighted by other columns: a
//! vector. Any linear combination of those vectors can be worked out too. A person's leverage is
//! the largest share of such a combination that can be theirs, and it may never reach a half.

pub mod joined;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::gaps::Lacking;
use super::literal::Id;
use super::overlaps::{Factor, Overlap, Overlaps};
use super::people::People;
use super::sets::{Rows, Values, bytes_of};
use crate::stats::moments::{dot, forward};

const MAX_LEVERAGE: f64 = 0.5;
const PEOPLE_PER_SET: usize = 10;
/// Weighted sums tell as much as sets do, to an agent that knows the weights. A study needs more of
/// them.
const PEOPLE_PER_SUM: usize = 3;
const FEWEST_SUMS: usize = 16;
const MAX_RANK: usize = 2000;
/// A vector that differs from a combination of others by this share of its squared length is that
/// combination.
const DEPENDENT: f64 = 1e-11;
/// On a large table, most vectors add so little to anybody's leverage that a bound on it will do.
const SLIGHT: f64 = 1e-3;
const MAX_BOUNDED: f64 = 0.15;
const ROUNDING: f64 = 1e-6;
/// A row's share that is this small is rounding.
const NO_SHARE: f64 = 1e-20;

#[derive(Clone)]
pub struct Vector {
    pub id: Id,
    pub rows: Rows,
    /// The sets whose common rows these are, if it is of the present table.
    pub factors: Option<Vec<Factor>>,
    pub weights: Option<Arc<Values>>,
    /// Those whom its condition could set apart for lacking a value.
    pub lacking: Vec<Lacking>,
    /// If it is from an earlier version of the table, and may have had other rows then: how many
    /// more.
    pub lost: Option<f64>,
}

#[derive(Default)]
pub struct Span {
    basis: Vec<Vector>,
    /// The Cholesky factor of the basis's inner products.
    factor: Vec<Vec<f64>>,
    known: HashSet<Id>,
    overlaps: Overlaps,
    /// Weighted sums that are counted, but are not in the basis.
    counted: usize,
    /// Each person's leverage is at most their entry here, plus `bounded`.
    leverage: HashMap<u32, f64, foldhash::fast::RandomState>,
    /// Those of all the basis.
    lacking: BTreeSet<Lacking>,
    highest: f64,
    bounded: f64,
    /// How many rows were lost by each set that was answered again on a changed table.
    losses: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Added {
    /// It tells something new.
    New,
    Known,
    Refused,
}

/// Whether the limits hold. What was already told is added without them.
#[derive(Clone, Copy)]
pub enum Limits {
    On { min_cell: u64 },
    Off,
}

/// What a vector adds to each person's leverage.
enum Gain {
    AtMost(f64),
    Exact(HashMap<u32, f64, foldhash::fast::RandomState>),
}

impl Span {
    pub fn add(&mut self, vector: Vector, people: &People, limits: Limits) -> Added {
        if vector.rows.is_empty() || self.known.contains(&vector.id) {
            return Added::Known;
        }
        let products = self.products(&vector);
        let mut row = forward(&self.factor, |at| products[at]);
        let coefficients = self.backward(&row);
        let length = vector.dot(&vector);
        let Some((rest, gain)) = self.gain(
            &vector,
            &coefficients,
            length,
            length - dot(&row, &row),
            people,
        ) else {
            if let Limits::On { min_cell } = limits
                && !self.hides_losses(
                    &vector,
                    &coefficients,
                    min_cell as f64 * people.most_rows as f64,
                )
            {
                return Added::Refused;
            }
            self.known.insert(vector.id);
            return Added::Known;
        };
        if let Limits::On { min_cell } = limits
            && !(self.has_room(&vector, people) && self.bears(&vector, &gain, min_cell))
        {
            return Added::Refused;
        }
        match gain {
            Gain::AtMost(bound) => self.bounded += bound,
            Gain::Exact(gains) => {
                for (person, gain) in gains {
                    let leverage = self.leverage.entry(person).or_default();
                    *leverage += gain;
                    self.highest = self.highest.max(*leverage);
                }
            }
        }
        row.push(rest.sqrt());
        self.factor.push(row);
        self.known.insert(vector.id);
        self.lacking.extend(&vector.lacking);
        self.basis.push(vector);
        Added::New
    }

    /// Counts a weighted sum against the limit on their number, without following whom it rests on.
    pub fn count(&mut self, id: Id, people: &People, limits: Limits) -> Added {
        if self.known.contains(&id) {
            return Added::Known;
        }
        if matches!(limits, Limits::On { .. }) && !self.has_room_for_a_sum(people) {
            return Added::Refused;
        }
        self.known.insert(id);
        self.counted += 1;
        Added::New
    }

    pub fn bytes(&self) -> usize {
        let mut shared = HashMap::new();
        let mut own = 32 * (self.leverage.len() + self.known.len() + self.lacking.len());
        for vector in &self.basis {
            own += bytes_of(&vector.rows) + 4 * self.basis.len();
            if let Some(values) = &vector.weights {
                shared.insert(values.id, 8 * values.numbers.len());
            }
            for Factor { literal, rows } in vector.factors.iter().flatten() {
                shared.entry(literal.id()).or_insert_with(|| bytes_of(rows));
            }
        }
        own + shared.values().sum::<usize>()
    }

    /// The inner product of `vector` with each of the basis.
    fn products(&mut self, vector: &Vector) -> Vec<f64> {
        let mut overlaps = Vec::new();
        for other in &self.basis {
            overlaps.push(match (&vector.factors, &other.factors) {
                (Some(own), Some(others)) => self.overlaps.between(own, others),
                _ => Overlap::Unknown,
            });
        }
        let pairs = self.basis.par_iter().zip(overlaps).with_min_len(16);
        let products = pairs.map(|(other, overlap)| {
            let are_sets = vector.weights.is_none() && other.weights.is_none();
            match overlap {
                Overlap::Apart => 0.0,
                Overlap::Inside if are_sets => vector.rows.len() as f64,
                Overlap::Around if are_sets => other.rows.len() as f64,
                Overlap::Inside | Overlap::Around | Overlap::Unknown => other.dot(vector),
            }
        });
        products.collect()
    }

    fn has_room(&self, vector: &Vector, people: &People) -> bool {
        let sets = self
            .basis
            .iter()
            .filter(|other| other.weights.is_none())
            .count();
        let has_room_for_a_set = sets < (people.count / PEOPLE_PER_SET).max(1);
        self.basis.len() < MAX_RANK
            && self.has_room_for_a_sum(people)
            && (has_room_for_a_set || vector.weights.is_some())
    }

    fn has_room_for_a_sum(&self, people: &People) -> bool {
        self.basis.len() + self.counted < (people.count / PEOPLE_PER_SUM).max(FEWEST_SUMS)
    }

    fn bears(&self, vector: &Vector, gain: &Gain, min_cell: u64) -> bool {
        let Gain::Exact(gains) = gain else {
            return true;
        };
        let before = |person| *self.leverage.get(person).unwrap_or(&0.0);
        let after = |person, gain| before(person) + self.bounded + gain;
        let mut lacking = self.lacking.iter().chain(&vector.lacking);
        let exposes_a_gap = lacking.any(|it| {
            (gains.get(&it.person)).is_some_and(|gain| {
                is_set_apart(it, before(&it.person), after(&it.person, gain), min_cell)
            })
        });
        let mut gains = gains.iter();
        !exposes_a_gap && gains.all(|(person, gain)| after(person, gain) < MAX_LEVERAGE - ROUNDING)
    }

    /// The combination of the basis that comes nearest to a vector, from that vector's row of the
    /// factor.
    fn backward(&self, row: &[f64]) -> Vec<f64> {
        let mut coefficients = row.to_vec();
        for (at, own) in self.factor.iter().enumerate().rev() {
            coefficients[at] /= own[at];
            let solved = coefficients[at];
            for (coefficient, entry) in coefficients[..at].iter_mut().zip(own) {
                *coefficient -= entry * solved;
            }
        }
        coefficients
    }

    /// The basis vectors that have a part in a combination, each with its coefficient.
    fn parts<'a>(
        &'a self,
        vector: &Vector,
        coefficients: &'a [f64],
    ) -> impl Iterator<Item = (&'a Vector, f64)> {
        let least = 1e-9 * vector.largest();
        let all = self.basis.iter().zip(coefficients.iter().copied());
        all.filter(move |(other, coefficient)| coefficient.abs() * other.largest() > least)
    }

    /// The squared length of the part of `vector` that is new, and whose it is. A vector with no
    /// such part has none.
    fn gain(
        &self,
        vector: &Vector,
        coefficients: &[f64],
        length: f64,
        rest: f64,
        people: &People,
    ) -> Option<(f64, Gain)> {
        if rest <= DEPENDENT * length {
            return None;
        }
        let mut parts: Vec<_> = self.parts(vector, coefficients).collect();
        parts.push((vector, -1.0));
        let largest = largest_entry(&parts);
        let bound = largest * largest / rest * people.most_rows as f64;
        let bounded = self.bounded + bound;
        if bound <= SLIGHT && bounded <= MAX_BOUNDED && self.highest + bounded < MAX_LEVERAGE {
            return Some((rest, Gain::AtMost(bound)));
        }
        let mut touched = RoaringBitmap::new();
        for (other, _) in &parts {
            touched |= &*other.rows;
        }
        let mut residual = vec![0.0; touched.max().map_or(0, |last| last as usize + 1)];
        for (part, coefficient) in parts {
            for row in part.rows.iter() {
                residual[row as usize] += coefficient * part.at(row);
            }
        }
        // Summed row by row, it is free of the rounding in the factor.
        let rest: f64 = touched
            .iter()
            .map(|row| residual[row as usize].powi(2))
            .sum();
        if rest <= DEPENDENT * length {
            return None;
        }
        // The shares of one person's rows are added, which is at least that person's leverage.
        let mut gains = HashMap::default();
        for row in touched.iter() {
            let share = residual[row as usize].powi(2) / rest;
            if share > NO_SHARE {
                *gains.entry(people.of_row(row)).or_default() += share;
            }
        }
        Some((rest, Gain::Exact(gains)))
    }

    /// A vector that repeats earlier ones differs from them by the rows that the table has lost
    /// since. Those must be many, and differ from any other such loss by many.
    fn hides_losses(&mut self, vector: &Vector, coefficients: &[f64], many: f64) -> bool {
        let losses = self
            .parts(vector, coefficients)
            .filter_map(|(other, x)| Some(x * other.lost?));
        let lost = losses.reduce(|a, b| a + b);
        lost.is_none_or(|lost| self.admit_loss(lost, many))
    }

    fn admit_loss(&mut self, lost: f64, many: f64) -> bool {
        let lost = lost.abs().round();
        let is_apart = |other: &f64| *other == lost || (other - lost).abs() >= many;
        if lost < many || !self.losses.iter().all(is_apart) {
            return false;
        }
        self.losses.push(lost);
        true
    }
}

impl Vector {
    /// Its entry for one of its rows.
    #[inline]
    fn at(&self, row: u32) -> f64 {
        let Some(weights) = &self.weights else {
            return 1.0;
        };
        let weight = weights.numbers.value(row as usize);
        if weight.is_finite() { weight } else { 0.0 }
    }

    fn largest(&self) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights.largest)
    }

    pub fn dot(&self, other: &Self) -> f64 {
        if self.weights.is_none() && other.weights.is_none() {
            return self.rows.intersection_len(&other.rows) as f64;
        }
        (&*self.rows & &*other.rows)
            .iter()
            .map(|row| self.at(row) * other.at(row))
            .sum()
    }
}

/// Whether somebody's leverage has just become what it is if those who lack a value are set apart.
fn is_set_apart(lacking: &Lacking, before: f64, after: f64, min_cell: u64) -> bool {
    let limit = 1.0 / lacking.among as f64 - ROUNDING;
    lacking.groups_of < min_cell && before < limit && after >= limit
}

/// A bound on the size of each entry of a combination. A set can only add its coefficient to an
/// entry, where a weight may have either sign.
fn largest_entry(parts: &[(&Vector, f64)]) -> f64 {
    let mut above = 0.0;
    let mut below = 0.0;
    for (part, coefficient) in parts {
        let size = coefficient.abs() * part.largest();
        if part.weights.is_some() || *coefficient > 0.0 {
            above += size;
        }
        if part.weights.is_some() || *coefficient < 0.0 {
            below += size;
        }
    }
    f64::max(above, below)
}

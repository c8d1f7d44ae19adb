//! A span whose rows lie at several sites. Its factor comes from pooled inner products, and is the
//! same at every site. Each site works out the leverage of its own people afterwards.

use std::collections::BTreeSet;

use super::{
    Added, DEPENDENT, Limits, MAX_BOUNDED, MAX_LEVERAGE, NO_SHARE, ROUNDING, Span, Vector,
    is_set_apart, largest_entry,
};
use crate::node::disclosure::gaps::Lacking;
use crate::node::disclosure::people::People;
use crate::stats::moments::{dot, forward};

/// If a set differs from a combination of other sets by less than this, in squared length, that is
/// mostly because it differs by one or two people. Every site can tell so with no veto.
const LEAST_NEW_PART: f64 = 2.0;
/// A basis vector has a part in a combination if it makes up more than this share of it.
const LEAST_PART: f64 = 1e-9;

/// A vector's inner products in the joined table.
pub struct Pooled {
    /// With each of the basis.
    pub products: Vec<f64>,
    /// With itself.
    pub length: f64,
}

impl Span {
    pub fn rank(&self) -> usize {
        self.basis.len()
    }

    pub fn basis_ids(&self) -> impl Iterator<Item = u128> {
        self.basis.iter().map(|vector| vector.id)
    }

    pub fn losses(&mut self) -> &mut Vec<f64> {
        &mut self.losses
    }

    /// Like [`add`](Self::add), but it leaves leverage to [`first_breach`](Self::first_breach).
    /// `people` has the joined table's numbers. Unless it `may_grow`, it takes only what it spans.
    pub fn add_joined(
        &mut self,
        vector: &Vector,
        Pooled { products, length }: &Pooled,
        people: &People,
        limits: Limits,
        may_grow: bool,
    ) -> Added {
        if *length == 0.0 || self.known.contains(&vector.id) {
            return Added::Known;
        }
        let mut row = forward(&self.factor, |at| products[at]);
        let rest = length - dot(&row, &row);
        if !rest.is_finite() {
            return Added::Refused;
        }
        let coefficients = self.backward(&row);
        let mut parts = Vec::new();
        for ((other, own), x) in self.basis.iter().zip(&self.factor).zip(coefficients) {
            if x.abs() * dot(own, own).sqrt() > LEAST_PART * length.sqrt() {
                parts.push((other, x));
            }
        }
        if rest <= DEPENDENT * length {
            let losses = parts.iter().filter_map(|(other, x)| Some(x * other.lost?));
            let lost = losses.reduce(|a, b| a + b);
            if let (Limits::On { min_cell }, Some(lost)) = (limits, lost)
                && !self.admit_loss(lost, min_cell as f64 * people.most_rows as f64)
            {
                return Added::Refused;
            }
            self.known.insert(vector.id);
            return Added::Known;
        }
        let are_sets = vector.weights.is_none() && parts.iter().all(|it| it.0.weights.is_none());
        let is_slight = are_sets && !parts.is_empty() && rest < LEAST_NEW_PART - ROUNDING;
        if matches!(limits, Limits::On { .. })
            && (is_slight || !may_grow || !self.has_room(vector, people))
        {
            return Added::Refused;
        }
        row.push(rest.sqrt());
        self.factor.push(row);
        self.known.insert(vector.id);
        self.basis.push(vector.clone());
        Added::New
    }

    /// The first place in the basis, from `start` on, whose vector gives one of this site's
    /// `people` too much leverage in the joined table.
    pub fn first_breach(&self, start: usize, people: &People, min_cell: u64) -> Option<usize> {
        let slight = MAX_BOUNDED / self.basis.len() as f64;
        let mut leverages = Vec::new();
        let mut highest = 0.0;
        let mut bounded = 0.0;
        let mut lacking = BTreeSet::<Lacking>::new();
        for (at, (vector, own)) in self.basis.iter().zip(&self.factor).enumerate() {
            lacking.extend(&vector.lacking);
            let mut row = own[..at].to_vec();
            row.resize(self.basis.len(), 0.0);
            let coefficients = self.backward(&row);
            let rest = own[at] * own[at];
            let mut parts: Vec<_> = self.parts(vector, &coefficients).collect();
            parts.push((vector, -1.0));
            let bound = largest_entry(&parts).powi(2) / rest * people.most_rows as f64;
            if bound <= slight && highest + MAX_BOUNDED < MAX_LEVERAGE {
                bounded += bound;
                continue;
            }
            leverages.resize(people.count, 0.0);
            let before = Vec::from_iter(lacking.iter().map(|it| leverages[it.person as usize]));
            for (row, entry) in (0..).zip(combination(&parts)) {
                let share = entry * entry / rest;
                if share <= NO_SHARE {
                    continue;
                }
                let leverage = &mut leverages[people.of_row(row) as usize];
                *leverage += share;
                highest = f64::max(highest, *leverage);
                if at >= start && (*leverage + bounded >= MAX_LEVERAGE - ROUNDING || share.is_nan())
                {
                    return Some(at);
                }
            }
            let exposes_a_gap = lacking.iter().zip(before).any(|(it, before)| {
                let after = leverages[it.person as usize];
                after > before && is_set_apart(it, before, after + bounded, min_cell)
            });
            if at >= start && exposes_a_gap {
                return Some(at);
            }
        }
        None
    }
}

/// Its entry for each row, up to the last that any part has.
fn combination(parts: &[(&Vector, f64)]) -> Vec<f64> {
    let last = parts.iter().filter_map(|(part, _)| part.rows.max()).max();
    let mut entries = vec![0.0; last.map_or(0, |last| last as usize + 1)];
    for (part, coefficient) in parts {
        for row in part.rows.iter() {
            entries[row as usize] += coefficient * part.at(row);
        }
    }
    entries
}

//! Bounds what one person adds to an answer, where a person may have many rows.

use std::collections::HashSet;

use rand::CryptoRng;
use rand::seq::SliceRandom;

use super::keys::{DROPPED, Grouping};
use crate::base::policy::Privacy;
use crate::node::table::Column;
use crate::stats::private::second::LeftOut;
use crate::stats::private::second::knots::{self, KNOTS, Knots, UNIT};
use crate::stats::private::{Candidate, Exponential, Movement, Noise};

const CAPS: [u32; 19] = [
    1,
    2,
    3,
    4,
    6,
    8,
    12,
    16,
    24,
    32,
    48,
    64,
    96,
    128,
    192,
    256,
    384,
    512,
    Privacy::MOST_ROWS,
];
/// Before any row is seen, each cap is this many times as likely as the next.
const CAP_ODDS: u128 = 3;
/// A cap of 1 is more likely still, so that one row for each person costs no more noise.
const ONE_ROW_ODDS: u128 = 60;

/// How a plan comes by its cap.
pub enum Capping<'a> {
    /// It chooses one, by each person's rows in its own groups.
    Own,
    /// Several plans must keep the same people. The first chooses a cap for all, by each person's
    /// rows in the whole table.
    Shared(&'a mut SharedCap),
}

/// What the first plan draws, and the later ones keep to.
#[derive(Default)]
pub struct SharedCap {
    pub rows: Option<u32>,
    /// Seeds the order of each person's rows, which decides those that are kept.
    pub order: Option<[u8; 32]>,
}

/// The rows of each person that count towards the cap.
pub struct People {
    rows: Vec<usize>,
    /// Where each person's rows end.
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Cap {
    pub rows: u32,
    /// Whether a person with more rows keeps that many of them, or none.
    pub keeps_some: bool,
}

impl People {
    pub fn new(column: &Column, grouping: &Grouping, capping: &Capping) -> Self {
        let counts_all = matches!(capping, Capping::Shared(_));
        let group_of = &grouping.group_of;
        let mut rows: Vec<_> = (0..group_of.len())
            .filter(|&row| counts_all || group_of[row] != DROPPED)
            .collect();
        let Column::Texts(names) = column else {
            unreachable!("the person column holds pseudonyms")
        };
        let names = names.keys().values();
        rows.sort_by_key(|&row| names[row]);
        let is_last = (1..=rows.len()).filter(|&end| {
            rows.get(end)
                .is_none_or(|&next| names[next] != names[rows[end - 1]])
        });
        Self {
            ends: is_last.collect(),
            rows,
        }
    }

    pub fn shuffle(&mut self, rng: &mut impl CryptoRng) {
        let mut start = 0;
        for &end in &self.ends {
            self.rows[start..end].shuffle(rng);
            start = end;
        }
    }

    pub fn each(&self) -> impl Iterator<Item = &[usize]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts
            .zip(&self.ends)
            .map(|(start, &end)| &self.rows[start..end])
    }

    /// The loss of a cap is the number of people above it. One more person adds 0 or 1 to each.
    pub fn choose_cap(&self, mechanism: Exponential, rng: &mut impl CryptoRng) -> u32 {
        let mut above = [0; CAPS.len()];
        for own in self.each() {
            let passed = CAPS[..CAPS.len() - 1].partition_point(|&cap| (cap as usize) < own.len());
            for count in &mut above[..passed] {
                *count += 1;
            }
        }
        let mut candidates = Vec::new();
        for (at, loss) in above.into_iter().enumerate() {
            candidates.push(Candidate {
                prior: CAP_ODDS.pow((CAPS.len() - at) as u32),
                loss,
            });
        }
        candidates[0].prior *= ONE_ROW_ODDS;
        CAPS[mechanism.choose(&candidates, Movement::Up, rng)]
    }

    /// The people in each group. Each counts in the first `most` groups of their rows.
    pub fn sizes(&self, grouping: &Grouping, most: u32) -> Vec<i128> {
        let mut sizes = vec![0; grouping.keys.len()];
        let mut joined = HashSet::new();
        for own in self.each() {
            joined.clear();
            for &row in own {
                let group = grouping.group_of[row];
                if group != DROPPED && joined.len() < most as usize && joined.insert(group) {
                    sizes[group as usize] += 1;
                }
            }
        }
        sizes
    }

    /// Drops rows until each person is within the cap, and measures how many were dropped.
    /// `noise` must be for a sensitivity of [`UNIT`].
    pub fn enforce(
        &self,
        cap: Cap,
        grouping: &mut Grouping,
        noise: Noise,
        rng: &mut impl CryptoRng,
    ) -> LeftOut {
        let rows = f64::from(cap.rows);
        // About the fewest rows that a person can lose.
        let unit = if cap.keeps_some {
            (rows / 2.0).max(1.0)
        } else {
            2.0 * rows
        };
        let kept = if cap.keeps_some { cap.rows as usize } else { 0 };
        let mut lost = [0; KNOTS];
        for own in self.each().filter(|own| own.len() > cap.rows as usize) {
            let mut dropped = 0u32;
            for &row in &own[kept..] {
                dropped += u32::from(grouping.group_of[row] != DROPPED);
                grouping.group_of[row] = DROPPED;
            }
            knots::add(f64::from(dropped) / unit, &mut lost);
        }
        let step = 1.0 / UNIT as f64;
        let weights = &noise.release(&lost, step, rng);
        LeftOut::new(
            cap.rows,
            unit,
            Knots {
                weights,
                noise: noise.level(step),
            },
        )
    }
}

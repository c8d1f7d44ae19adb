//! What a site says of one metric's tallies, beside their numbers. It stands in saved receipts.

use serde::{Deserialize, Serialize};

use super::knots::{self, Knots};
use super::layout::Layout;
use crate::stats::private::noise::{Distribution, NoiseLevel};

/// The noise hides a few people, however many rows they have. The interval of anything but a total
/// allows for this many such rows.
const ROWS_OF_HIDDEN_PEOPLE: f64 = 1000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub revision: u32,
    pub layout: Layout,
    pub noise: Distribution,
    /// What the cap on one person's rows left out, in all groups together.
    pub left_out: Option<LeftOut>,
    /// The most rows that a group is likely to have, if its numbers are not shown.
    pub hidden_rows: f64,
    /// If each value is the result of logic on a block of the table, the number of blocks.
    pub blocks: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub rows_per_person: u32,
    /// The rows that stand out from the noise.
    pub rows: f64,
    /// Nothing, if they may be any number.
    pub at_most: Option<f64>,
}

impl Tally {
    pub const REVISION: u32 = 2;

    pub fn new(layout: Layout, noise: Distribution) -> Self {
        Self {
            revision: Self::REVISION,
            layout,
            noise,
            left_out: None,
            hidden_rows: 0.0,
            blocks: None,
        }
    }

    /// Sites may differ in their bounds, their noise and their caps.
    pub fn pools_with(&self, other: &Self) -> bool {
        self.revision == other.revision && self.blocks.is_some() == other.blocks.is_some()
    }
}

impl LeftOut {
    /// The rows to allow for, with those that the noise may hide. It may be infinite.
    pub fn allowance(self) -> f64 {
        self.most() + ROWS_OF_HIDDEN_PEOPLE
    }

    /// The most rows that the noisy measure shows to be left out. It may be infinite.
    pub fn most(self) -> f64 {
        self.at_most.unwrap_or(f64::INFINITY).max(0.0)
    }

    /// Reads knots to which each person added the rows that they lost, in units of `unit` rows.
    pub fn new(rows_per_person: u32, unit: f64, lost: Knots) -> Self {
        let mut rows = 0.0;
        let mut total = 0.0;
        let mut margin: f64 = 0.0;
        for knot in 0..lost.reach() {
            let size = unit * knots::position(knot);
            if lost.stands_out(knot) {
                rows += lost.weights[knot] * size;
            }
            total += lost.weights[knot] * size;
            margin = margin.hypot(lost.noise.margin() * size);
        }
        Self {
            rows_per_person,
            rows: rows.round(),
            at_most: (!lost.is_open_ended()).then_some((total + margin).max(rows).round()),
        }
    }
}

/// A bin with a noisy count below this is released as 0, so that bins of one person show nothing.
pub fn least_bin(noise: NoiseLevel) -> f64 {
    (1.5 * noise.above(0.01)).floor()
}

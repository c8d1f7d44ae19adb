//! How revision 1 turns a row into integers, and how far one row can move them.
//!
//! Each row adds a vector of integers to its group's tallies. The L1 norm of that vector is at most
//! [`Tally::sensitivity`], whatever the row holds.

use serde::{Deserialize, Serialize};

use crate::stats::bins;
use crate::stats::moments::triangle;
use crate::stats::private::estimand::Bounds;
use crate::stats::private::rank_tree::{self, FAN};

/// What a whole row weighs in fixed point.
const UNIT: i64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tally {
    Count,
    Sum(Bounds),
    /// A row's weight, split between the two bounds by its distance from each.
    Mean(Bounds),
    /// A row's weight, split as (1 - t)^2, 2t(1 - t) and t^2 for its place t between the bounds.
    Spread(Bounds),
    Bins(Vec<f64>),
    /// Counts in `FAN` coarse cells, then in `FAN * FAN` fine ones.
    Ranks(Bounds),
    /// The lower triangle of the products of 1 and the variables, each scaled to [-1, 1].
    Products(Vec<Bounds>),
    /// One block's output, as its place between the bounds; and the public number of blocks.
    Blocks(Bounds),
}

impl Tally {
    pub fn width(&self) -> usize {
        match self {
            Self::Count | Self::Sum(_) => 1,
            Self::Mean(_) | Self::Blocks(_) => 2,
            Self::Spread(_) => 3,
            Self::Bins(edges) => edges.len() + 1,
            Self::Ranks(_) => FAN + FAN * FAN,
            Self::Products(bounds) => triangle(bounds.len() + 1),
        }
    }

    /// The tallies that get noise. Those after them are public.
    pub fn noisy_width(&self) -> usize {
        if matches!(self, Self::Blocks(_)) {
            1
        } else {
            self.width()
        }
    }

    pub fn sensitivity(&self) -> u128 {
        match self {
            Self::Count | Self::Bins(_) => 1,
            Self::Ranks(_) => 2,
            Self::Sum([low, high]) => (low.abs().max(high.abs()) / self.step()).round() as u128,
            Self::Mean(_) | Self::Spread(_) | Self::Blocks(_) => UNIT as u128,
            Self::Products(_) => UNIT as u128 * self.width() as u128,
        }
    }

    /// What 1 in a tally stands for. It is a power of two, so whole values are summed exactly.
    pub fn step(&self) -> f64 {
        match self {
            Self::Count | Self::Bins(_) | Self::Ranks(_) => 1.0,
            Self::Sum([low, high]) => low.abs().max(high.abs()).log2().ceil().exp2() / UNIT as f64,
            _ => 1.0 / UNIT as f64,
        }
    }

    /// Adds a row, none of whose arguments is NaN.
    pub fn add(&self, row: &[f64], tallies: &mut [i128]) {
        match self {
            Self::Count => tallies[0] += 1,
            Self::Sum([low, high]) => {
                tallies[0] += i128::from((row[0].clamp(*low, *high) / self.step()).round() as i64)
            }
            Self::Mean(bounds) => {
                let upper = fixed(place(row[0], bounds));
                tallies[0] += i128::from(UNIT) - upper;
                tallies[1] += upper;
            }
            Self::Spread(bounds) => {
                let t = place(row[0], bounds);
                let upper = fixed(t * t);
                let lower = fixed((1.0 - t) * (1.0 - t)).min(i128::from(UNIT) - upper);
                tallies[0] += lower;
                tallies[1] += i128::from(UNIT) - lower - upper;
                tallies[2] += upper;
            }
            Self::Bins(edges) => tallies[bins::find(edges, row[0])] += 1,
            Self::Ranks(bounds) => rank_tree::add(place(row[0], bounds), tallies),
            Self::Products(bounds) => {
                let mut scaled = vec![1.0];
                scaled.extend(
                    row.iter()
                        .zip(bounds)
                        .map(|(&x, ends)| 2.0 * place(x, ends) - 1.0),
                );
                for i in 0..scaled.len() {
                    for j in 0..=i {
                        tallies[triangle(i) + j] += fixed(scaled[i] * scaled[j]);
                    }
                }
            }
            Self::Blocks(bounds) => {
                tallies[0] += fixed(place(row[0], bounds));
                tallies[1] += i128::from(UNIT);
            }
        }
    }
}

fn fixed(share: f64) -> i128 {
    i128::from((share * UNIT as f64) as i64)
}

/// Where `x` lies between the bounds, from 0 to 1.
fn place(x: f64, [low, high]: &Bounds) -> f64 {
    ((x - low) / (high - low)).clamp(0.0, 1.0)
}

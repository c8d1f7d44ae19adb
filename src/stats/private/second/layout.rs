//! How a row becomes a vector of integers, and how long that vector can be.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

use super::knots::{self, KNOTS, UNIT, fixed};
use crate::stats::bins;
use crate::stats::moments::{dot, triangle};
use crate::stats::private::noise::Sensitivity;
use crate::stats::private::rank_tree::{self, FAN};

const DRAW_EFFORT: usize = 100;

/// Below, t is a value's place in its range, from 0 to 1, and u is that place from -1 to 1.
///
/// `Sum`, `Mean` and `Spread` end in knots below the range and knots above it, unless the range is
/// certain. A value outside moves its weight from the bound to those, so measuring it costs
/// nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Count,
    Bins(Vec<f64>),
    /// The value, over the larger size of the two bounds.
    Sum(Range),
    /// 1 - t and t.
    Mean(Range),
    /// (1 - t)², 2t(1 - t) and t².
    Spread(Range),
    /// The count below the range, that above it, and then a tree of counts within it.
    Ranks(Range),
    /// No tallies. The numbers are a quantile that was drawn, and how far its intervals reach.
    Drawn(Range),
    /// How far the row lies outside its ranges; then the lower triangle of the products of 1 and
    /// each u.
    Products(Vec<Range>),
    /// For a logistic fit at some coefficients: how far the row lies outside its ranges; 1; the
    /// triangle of products times 4p(1 - p); and the gradient times its length.
    Score(Vec<Range>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The expression can have no value outside it.
    Certain,
    /// By the query or by the steward.
    Stated,
    /// From the rows, privately.
    Found,
}

impl Layout {
    /// The number of its tallies.
    pub fn width(&self) -> usize {
        match self {
            Self::Drawn(_) => 0,
            Self::Count => 1,
            Self::Bins(edges) => edges.len() + 1,
            Self::Sum(range) => 1 + 2 * range.knots(),
            Self::Mean(range) => 2 + 2 * range.knots(),
            Self::Spread(range) => 3 + 2 * range.knots(),
            Self::Ranks(_) => 2 + FAN + FAN * FAN,
            Self::Products(ranges) => 1 + triangle(ranges.len() + 1),
            Self::Score(ranges) => 2 + triangle(ranges.len() + 1) + ranges.len() + 1,
        }
    }

    /// The work on one group, as a number of tallies.
    pub fn effort(&self) -> usize {
        match self {
            Self::Drawn(_) => DRAW_EFFORT,
            _ => self.width(),
        }
    }

    pub fn ranges(&self) -> &[Range] {
        match self {
            Self::Count | Self::Bins(_) => &[],
            Self::Sum(range)
            | Self::Mean(range)
            | Self::Spread(range)
            | Self::Ranks(range)
            | Self::Drawn(range) => std::slice::from_ref(range),
            Self::Products(ranges) | Self::Score(ranges) => ranges,
        }
    }

    pub fn is_of_fit(&self) -> bool {
        matches!(self, Self::Products(_) | Self::Score(_))
    }

    /// What 1 in a tally stands for.
    pub fn step(&self) -> f64 {
        match self {
            Self::Count | Self::Bins(_) | Self::Ranks(_) => 1.0,
            _ => 1.0 / UNIT as f64,
        }
    }

    /// The most that one row adds, whatever it holds.
    pub fn sensitivity(&self) -> Sensitivity {
        let width = self.width() as f64;
        let in_rows = match self {
            Self::Ranks(_) => Sensitivity {
                l1: 2.0,
                l2: SQRT_2,
            },
            Self::Products(_) => Sensitivity {
                l1: width,
                l2: width.sqrt(),
            },
            Self::Score(ranges) => {
                let length = (ranges.len() + 1) as f64;
                let others = width - length;
                Sensitivity {
                    l1: others + length.powi(2),
                    l2: (others + length.powi(3)).sqrt(),
                }
            }
            _ => Sensitivity::ONE,
        };
        in_rows.times(1.0 / self.step())
    }

    /// Adds a row, none of whose arguments is NaN. Only a score reads `coefficients`.
    #[inline(always)]
    pub fn add(&self, row: &[f64], coefficients: &[f64], tallies: &mut [i128]) {
        match self {
            Self::Drawn(_) => {}
            Self::Count => tallies[0] += 1,
            Self::Bins(edges) => tallies[bins::find(edges, row[0])] += 1,
            Self::Sum(range) => {
                let weight = range.add_excess(row[0], &mut tallies[1..]);
                let share = row[0].clamp(range.low, range.high) / range.size();
                tallies[0] += i128::from(part(weight, share));
            }
            Self::Mean(range) => {
                let weight = range.add_excess(row[0], &mut tallies[2..]);
                let upper = part(weight, range.place(row[0]));
                tallies[0] += i128::from(weight - upper);
                tallies[1] += i128::from(upper);
            }
            Self::Spread(range) => {
                let weight = range.add_excess(row[0], &mut tallies[3..]);
                let t = range.place(row[0]);
                let upper = part(weight, t * t);
                let lower = part(weight, (1.0 - t) * (1.0 - t)).min(weight - upper);
                tallies[0] += i128::from(lower);
                tallies[1] += i128::from(weight - lower - upper);
                tallies[2] += i128::from(upper);
            }
            Self::Ranks(range) if row[0] < range.low => tallies[0] += 1,
            Self::Ranks(range) if row[0] > range.high => tallies[1] += 1,
            Self::Ranks(range) => rank_tree::add(range.place(row[0]), &mut tallies[2..]),
            Self::Products(ranges) => {
                let scaled = add_scaled(ranges, row, &mut tallies[0]);
                add_products(&scaled, 1.0, &mut tallies[1..]);
            }
            Self::Score(ranges) => add_score(ranges, row, coefficients, tallies),
        }
    }
}

impl Range {
    pub const fn new([low, high]: [f64; 2], origin: Origin) -> Self {
        Self { low, high, origin }
    }

    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// Half its width, which is also how far outside it the first knots stand.
    pub fn radius(self) -> f64 {
        (self.high - self.low) / 2.0
    }

    pub fn size(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    /// On each side.
    pub fn knots(self) -> usize {
        if self.origin == Origin::Certain {
            0
        } else {
            KNOTS
        }
    }

    #[inline(always)]
    fn place(self, x: f64) -> f64 {
        ((x - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// Adds how far `x` lies outside to the knots, and gives the weight that is left.
    #[inline(always)]
    fn add_excess(self, x: f64, tallies: &mut [i128]) -> i64 {
        if (self.low..=self.high).contains(&x) || self.origin == Origin::Certain {
            UNIT
        } else if x < self.low {
            knots::add((self.low - x) / self.radius(), &mut tallies[..KNOTS])
        } else {
            knots::add((x - self.high) / self.radius(), &mut tallies[KNOTS..])
        }
    }
}

/// A share, from -1 to 1, of a weight.
#[inline(always)]
fn part(weight: i64, share: f64) -> i64 {
    (weight as f64 * share) as i64
}

/// Gives 1 and each u. `excess` gains the most that clamping took from a product, up to 1.
fn add_scaled(ranges: &[Range], row: &[f64], excess: &mut i128) -> Vec<f64> {
    let mut scaled = vec![1.0];
    let mut farthest: f64 = 1.0;
    for (range, x) in ranges.iter().zip(row) {
        let u = (x - range.middle()) / range.radius();
        farthest = farthest.max(u.abs());
        scaled.push(u.clamp(-1.0, 1.0));
    }
    *excess += i128::from(fixed(farthest * farthest - 1.0));
    scaled
}

fn add_products(scaled: &[f64], weight: f64, tallies: &mut [i128]) {
    for i in 0..scaled.len() {
        for j in 0..=i {
            tallies[triangle(i) + j] += i128::from(fixed(weight * scaled[i] * scaled[j]));
        }
    }
}

fn add_score(ranges: &[Range], row: &[f64], coefficients: &[f64], tallies: &mut [i128]) {
    let outcome = row[ranges.len()];
    // Nothing may fail for what a row holds, so such a row counts as one that lies far outside.
    if outcome != 0.0 && outcome != 1.0 {
        tallies[0] += i128::from(UNIT);
        return;
    }
    let scaled = add_scaled(ranges, row, &mut tallies[0]);
    tallies[1] += i128::from(UNIT);
    let chance = 1.0 / (1.0 + (-dot(coefficients, &scaled)).exp());
    let (curvature, gradient) = tallies[2..].split_at_mut(triangle(scaled.len()));
    add_products(&scaled, 4.0 * chance * (1.0 - chance), curvature);
    for (tally, u) in gradient.iter_mut().zip(&scaled) {
        *tally += i128::from(fixed((outcome - chance) * u)) * scaled.len() as i128;
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn no_row_adds_more_than_the_sensitivity() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let extremes = [
            0.0,
            1.0,
            -3.0,
            10.0,
            10.000_001,
            16.5,
            1e300,
            f64::INFINITY,
            f64::MIN,
        ];
        for origin in [Origin::Certain, Origin::Stated] {
            let range = Range::new([-3.0, 10.0], origin);
            for layout in [
                Layout::Bins(vec![0.0, 1.0]),
                Layout::Sum(range),
                Layout::Mean(range),
                Layout::Spread(range),
                Layout::Ranks(range),
                Layout::Products(vec![range; 3]),
                Layout::Score(vec![range; 2]),
            ] {
                for _ in 0..2000 {
                    let row = [(); 3].map(|()| match extremes.get(rng.random_range(0..18)) {
                        Some(&extreme) => extreme,
                        None => rng.random_range(-5.0f64..5.0).powi(5),
                    });
                    let mut added = vec![0; layout.width()];
                    layout.add(
                        &row,
                        &[rng.random_range(-50.0..50.0), 1.0, -1.0],
                        &mut added,
                    );
                    let l1 = added.iter().map(|x| x.abs()).sum::<i128>() as f64;
                    let l2 = (added.iter().map(|x| x * x).sum::<i128>() as f64).sqrt();
                    let most = layout.sensitivity();
                    assert!(l1 <= most.l1 && l2 <= most.l2, "{layout:?}: {row:?}");
                }
            }
        }
    }
}

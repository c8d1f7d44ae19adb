//! Draws a quantile from a grid of decimal numbers, by the exponential mechanism.
//!
//! Each value is moved to its nearest point. A point's loss is how far the wanted rank lies from
//! the ranks that it covers. Where it lies among them the loss is below zero, by how far inside it
//! is, so a tie is told from its neighbours twice as well.

use rand::CryptoRng;

use crate::stats::private::sampler::below;
use crate::stats::private::second::Range;
use crate::stats::private::{Candidate, Class, Exponential, Movement};

/// A point is a candidate once more for each of these strides that it is a multiple of.
const STRIDES: [i64; 4] = [1, 10, 100, 1000];
/// Within a range, the points at a longer stride have this many times the prior of all at stride 1.
const ROUND_ODDS: i64 = 10;
/// A quantile is taken in millionths, so that losses are exact.
const PARTS: i64 = 1_000_000;
/// Of the grid of all numbers: the points in a decade, the finest power of ten, and the decades.
const DECADE: i64 = 9000;
const FINEST: i32 = -9;
const DECADES: i64 = 22;

#[derive(Clone, Copy)]
pub enum Grid {
    /// Numbers of four significant digits, up to 1e16 in size.
    All,
    /// The multiples of a power of ten within a range, at least 10,000 of them.
    Within { range: Range, power: i32 },
}

/// The multiples of a stride among neighbouring points that have the same loss.
struct Run {
    stride: i64,
    /// The first of them, over the stride.
    first: i64,
    size: i64,
    loss: i64,
}

impl Grid {
    pub fn within(range: Range) -> Self {
        Self::Within {
            range,
            power: (range.high - range.low).log10().floor() as i32 - 4,
        }
    }

    pub fn quantile(
        self,
        values: impl Iterator<Item = f64>,
        q: f64,
        mechanism: Exponential,
        rng: &mut impl CryptoRng,
    ) -> f64 {
        let runs = self.runs(values, q);
        // Taking the same from each loss changes no odds, and the best should have none.
        let least = runs.iter().map(|run| run.loss).min().unwrap_or(0);
        let mut classes = Vec::new();
        for run in &runs {
            classes.push(Class {
                size: run.size as u64,
                each: Candidate {
                    prior: self.prior(run.stride) as u128,
                    loss: (run.loss - least) as usize,
                },
            });
        }
        let run = &runs[mechanism.choose_class(&classes, Movement::EitherWay, rng)];
        self.value((run.first + below(run.size as u128, rng) as i64) * run.stride)
    }

    fn runs(self, values: impl Iterator<Item = f64>, q: f64) -> Vec<Run> {
        let [first, last] = self.ends();
        let mut points: Vec<_> = values.map(|x| self.point(x).clamp(first, last)).collect();
        points.sort_unstable();
        let strides = STRIDES.into_iter().filter(|&stride| self.prior(stride) > 0);
        let strides: Vec<_> = strides.collect();
        let mut runs = Vec::new();
        let mut next = first;
        let mut passed = 0;
        let ties = points
            .chunk_by(|a, b| a == b)
            .map(|ties| (ties[0], ties.len()));
        for (point, count) in ties.chain([(last + 1, 0)]) {
            let gap = [next, point - 1];
            let own = [point, point.min(last)];
            for (ends, through) in [(gap, passed), (own, passed + count)] {
                let loss = rank_loss([passed, through], points.len(), q);
                runs.extend(
                    strides
                        .iter()
                        .filter_map(|&stride| Run::new(ends, stride, loss)),
                );
            }
            next = point + 1;
            passed += count;
        }
        runs
    }

    /// Of each candidate at this stride. Values are often written in whole numbers or with few
    /// decimals. They are seldom all in thousands, and a prior for those would pull a quantile far.
    fn prior(self, stride: i64) -> i64 {
        match self {
            Self::Within { power, .. } if stride > 10 && shifted(stride as f64, power) > 1.0 => 0,
            Self::Within { .. } if stride > 1 => ROUND_ODDS * stride,
            Self::Within { .. } | Self::All => stride,
        }
    }

    fn ends(self) -> [i64; 2] {
        match self {
            Self::All => [-DECADES * DECADE, DECADES * DECADE],
            Self::Within { range, .. } => [range.low, range.high].map(|x| self.point(x)),
        }
    }

    fn point(self, x: f64) -> i64 {
        match self {
            Self::All => {
                let size = x.abs().min(1e18);
                let power = (size.log10().floor() - 3.0).max(FINEST.into()) as i32;
                let digits = shifted(size, -power).round() as i64;
                (i64::from(power - FINEST) * DECADE + digits) * x.signum() as i64
            }
            Self::Within { power, .. } => shifted(x, -power).round().clamp(-1e18, 1e18) as i64,
        }
    }

    fn value(self, point: i64) -> f64 {
        match self {
            Self::All => {
                let decade = (point.abs() - 1000).max(0) / DECADE;
                let digits = (point.abs() - decade * DECADE) * point.signum();
                shifted(digits as f64, decade as i32 + FINEST)
            }
            Self::Within { range, power } => {
                shifted(point as f64, power).clamp(range.low, range.high)
            }
        }
    }
}

impl Run {
    /// Nothing, if no multiple of `stride` lies between these points.
    fn new([first, last]: [i64; 2], stride: i64, loss: i64) -> Option<Self> {
        let before = (first - 1).div_euclid(stride);
        let size = last.div_euclid(stride) - before;
        (size > 0).then_some(Self {
            stride,
            first: before + 1,
            size,
            loss,
        })
    }
}

/// The loss of a point that has `less` of the `n` values below it, and `through` at or below it.
/// One more value moves it by at most 1.
pub fn rank_loss([less, through]: [usize; 2], n: usize, q: f64) -> i64 {
    rank_gap(less, n, q).max(rank_gap(n - through, n, 1.0 - q))
}

/// How far `count` of the `n` values are over the share `q` of them, rounded up, in units of the
/// most that one more value moves that by.
pub fn rank_gap(count: usize, n: usize, q: f64) -> i64 {
    let parts = (q * PARTS as f64).round() as i64;
    let short = parts * n as i64 - count as i64 * PARTS;
    -short.div_euclid(parts.max(PARTS - parts))
}

/// `x` times a power of ten. Dividing by a whole power gives the double that a decimal is read as.
fn shifted(x: f64, power: i32) -> f64 {
    if power < 0 {
        x / 10f64.powi(-power)
    } else {
        x * 10f64.powi(power)
    }
}

//! Draws a quantile from a grid of decimal numbers, by the exponential mechanism.
//!
//! Each value is moved to its nearest point. A point's loss is how far the wanted rank lies from
//! the ranks that it covers, so ties are no trouble, and some point has no loss.

use rand::CryptoRng;

use crate::stats::private::sampler::{below, weighted};
use crate::stats::private::second::Range;
use crate::stats::private::{Candidate, Exponential, Movement};

/// The points at each of these strides have the same prior in all, which favours round numbers.
const STRIDES: [i64; 4] = [1, 10, 100, 1000];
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

/// Neighbouring points that have the same loss.
struct Run {
    first: i64,
    last: i64,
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
        let [first, last] = self.ends();
        let mut points: Vec<_> = values.map(|x| self.point(x).clamp(first, last)).collect();
        points.sort_unstable();
        let mut runs = Vec::new();
        let mut candidates = Vec::new();
        let mut next = first;
        let mut passed = 0;
        let ties = points
            .chunk_by(|a, b| a == b)
            .map(|ties| (ties[0], ties.len()));
        for (point, count) in ties.chain([(last + 1, 0)]) {
            let gap = Run {
                first: next,
                last: point - 1,
            };
            let own = Run {
                first: point,
                last: point.min(last),
            };
            for (run, through) in [(gap, passed), (own, passed + count)] {
                if run.first <= run.last {
                    let loss = rank_loss([passed, through], points.len(), q);
                    candidates.push(Candidate {
                        prior: run.priors().iter().sum(),
                        loss,
                    });
                    runs.push(run);
                }
            }
            next = point + 1;
            passed += count;
        }
        self.value(runs[mechanism.choose(&candidates, Movement::EitherWay, rng)].draw(rng))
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
    /// The first of its multiples of `stride`, over that, and their number.
    fn multiples(&self, stride: i64) -> [i64; 2] {
        let before = (self.first - 1).div_euclid(stride);
        [before + 1, self.last.div_euclid(stride) - before]
    }

    fn priors(&self) -> [u128; STRIDES.len()] {
        STRIDES.map(|stride| (self.multiples(stride)[1] * stride) as u128)
    }

    fn draw(&self, rng: &mut impl CryptoRng) -> i64 {
        let stride = STRIDES[weighted(&self.priors(), rng)];
        let [first, count] = self.multiples(stride);
        (first + below(count as u128, rng) as i64) * stride
    }
}

/// The loss of a point that has `less` of the `n` values below it, and `through` at or below it.
/// One more value moves it by at most 1.
pub fn rank_loss([less, through]: [usize; 2], n: usize, q: f64) -> usize {
    let gap = rank_gap(less, n, q).max(rank_gap(n - through, n, 1.0 - q));
    gap.max(0) as usize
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

//! Measures distances that have no bound, at a sensitivity of 1.
//!
//! Knots stand at 1, 4, 16 and so on. A distance splits one unit of weight between the two knots
//! around it, so that the weights times the knots sum to the distances. The noise at a far knot
//! stands for much, so a reader takes only the knots that stand out from their noise.

use crate::stats::private::noise::NoiseLevel;

pub const KNOTS: usize = 6;
/// What a whole row weighs in fixed point.
pub const UNIT: i64 = 1 << 30;
/// The chance that noise alone makes the first knot stand out. It halves at each later one.
const FALSE_ALARM: f64 = 5e-4;

/// The noisy weights at the knots.
#[derive(Clone, Copy)]
pub struct Knots<'a> {
    pub weights: &'a [f64],
    pub noise: NoiseLevel,
}

/// A share from -1 to 1 in fixed point, rounded towards zero. NaN gives 0.
#[inline(always)]
pub fn fixed(share: f64) -> i64 {
    ((share * UNIT as f64) as i64).clamp(-UNIT, UNIT)
}

pub fn position(knot: usize) -> f64 {
    4f64.powi(knot as i32)
}

/// Adds a distance above zero, and gives the weight that is left for the distance 0.
pub fn add(distance: f64, tallies: &mut [i128]) -> i64 {
    if distance <= 1.0 {
        tallies[0] += i128::from(fixed(distance));
        return UNIT - fixed(distance);
    }
    let upper = (1..KNOTS)
        .find(|&knot| distance <= position(knot))
        .unwrap_or(KNOTS - 1);
    let start = position(upper - 1);
    let weight = fixed((distance - start) / (position(upper) - start));
    tallies[upper] += i128::from(weight);
    tallies[upper - 1] += i128::from(UNIT - weight);
    0
}

impl Knots<'_> {
    pub fn stands_out(self, knot: usize) -> bool {
        self.weights[knot] > self.noise.above(FALSE_ALARM / 2f64.powi(knot as i32))
    }

    /// Whether noise alone would all but never give this knot its weight.
    pub fn is_beyond_doubt(self, knot: usize) -> bool {
        self.weights[knot] > self.noise.above(1e-7)
    }

    /// How many knots an interval allows for. It goes one past the last that stands out, and past
    /// the nearest ones for as long as each seems to hold something.
    pub fn reach(self) -> usize {
        let last = (0..self.weights.len()).rfind(|&knot| self.stands_out(knot));
        let likely = self
            .weights
            .iter()
            .take_while(|&&weight| weight > self.noise.above(0.05));
        (last.map_or(0, |last| last + 1).max(likely.count()) + 1).min(self.weights.len())
    }

    /// Whether some distances may be past every knot.
    pub fn is_open_ended(self) -> bool {
        !self.weights.is_empty() && self.stands_out(KNOTS - 1)
    }
}

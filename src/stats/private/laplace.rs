//! The discrete Laplace mechanism.

use rand::CryptoRng;

use super::sampler;
use crate::base::policy::Cost;

/// The discrete Laplace mechanism on a vector of integers.
///
/// If one person changes the vector by at most `sensitivity` in the L1 norm, adding independent noise with
/// P(z) proportional to exp(-|z| epsilon / sensitivity) to each entry is epsilon-differentially private
/// (Ghosh, Roughgarden and Sundararajan, 2012). The scale is kept as a fraction, so nothing is rounded.
#[derive(Clone, Copy, Debug)]
pub struct Laplace {
    numerator: u128,
    denominator: u128,
}

impl Laplace {
    /// Noise that spends one of `shares` equal parts of `cost`.
    pub fn new(sensitivity: u128, cost: Cost, shares: usize) -> Self {
        Self {
            numerator: sensitivity.max(1) * shares as u128 * u128::from(Cost::EPSILON_UNITS),
            denominator: cost.micro_epsilon.into(),
        }
    }

    pub fn scale(self) -> f64 {
        self.numerator as f64 / self.denominator as f64
    }

    pub fn add_to(self, exact: i128, rng: &mut impl CryptoRng) -> i128 {
        exact + sampler::discrete_laplace(self.numerator, self.denominator, rng)
    }

    /// A threshold that a count of 1 reaches, after this noise, with a chance of at most `chance`.
    pub fn threshold(self, chance: f64) -> i128 {
        // For k >= 1, P(Z >= k) = q^k / (1 + q) < q^k with q = exp(-1 / scale). The slack covers rounding.
        1 + (self.scale() * -chance.ln()).ceil().max(1.0) as i128
    }
}

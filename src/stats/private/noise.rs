//! The discrete Laplace and Gaussian mechanisms, and what a reader may conclude from their noise.

use rand::CryptoRng;
use serde::{Deserialize, Serialize};

use super::sampler;

/// Noise for each entry of a vector of integers. Its scale is a fraction, so no draw is rounded.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    distribution: Distribution,
    numerator: u128,
    denominator: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    /// With a scale of `l1 / epsilon` it is epsilon-differentially private (Ghosh, Roughgarden and
    /// Sundararajan, 2012).
    Laplace,
    /// With a scale of `l2 / sqrt(2 rho)` it is rho-zCDP (Canonne, Kamath and Steinke, 2020).
    Gaussian,
}

/// How far one person can move a vector, in each norm.
#[derive(Clone, Copy)]
pub struct Sensitivity {
    pub l1: f64,
    pub l2: f64,
}

/// The noise on a released tally, in the units of that tally.
#[derive(Clone, Copy)]
pub struct NoiseLevel {
    pub distribution: Distribution,
    pub scale: f64,
}

impl Noise {
    pub fn laplace(numerator: u128, denominator: u128) -> Self {
        Self {
            distribution: Distribution::Laplace,
            numerator,
            denominator,
        }
    }

    /// Noise of this scale, or a little more.
    pub fn at_least(distribution: Distribution, scale: f64) -> Self {
        let denominator = if scale < 1e9 { 1 << 24 } else { 1 };
        let numerator = ((scale * denominator as f64).ceil() as u128).max(1);
        Self {
            distribution,
            numerator,
            denominator,
        }
    }

    /// `step` is what 1 in the vector stands for.
    pub fn level(self, step: f64) -> NoiseLevel {
        NoiseLevel {
            distribution: self.distribution,
            scale: self.scale() * step,
        }
    }

    pub fn add_to(self, exact: i128, rng: &mut impl CryptoRng) -> i128 {
        let Self {
            numerator,
            denominator,
            ..
        } = self;
        match self.distribution {
            Distribution::Laplace => exact + sampler::discrete_laplace(numerator, denominator, rng),
            Distribution::Gaussian => {
                exact + sampler::discrete_gaussian(numerator, denominator, rng)
            }
        }
    }

    /// Adds noise to each tally. Floating point starts only here, after the noise.
    pub fn release(self, exact: &[i128], step: f64, rng: &mut impl CryptoRng) -> Vec<f64> {
        exact
            .iter()
            .map(|&exact| self.add_to(exact, rng) as f64 * step)
            .collect()
    }

    /// A threshold that a count of 1 reaches, after Laplace noise, with at most this chance.
    pub fn threshold(self, chance: f64) -> i128 {
        debug_assert_eq!(self.distribution, Distribution::Laplace);
        // For k >= 1, P(Z >= k) = q^k / (1 + q) < q^k with q = exp(-1 / scale). The slack covers
        // rounding.
        1 + (self.scale() * -chance.ln()).ceil().max(1.0) as i128
    }

    fn scale(self) -> f64 {
        self.numerator as f64 / self.denominator as f64
    }
}

impl Sensitivity {
    /// Of a vector whose entries share one whole between them.
    pub const ONE: Self = Self { l1: 1.0, l2: 1.0 };

    pub fn times(self, factor: f64) -> Self {
        Self {
            l1: self.l1 * factor,
            l2: self.l2 * factor,
        }
    }
}

impl NoiseLevel {
    /// The noise stays within this 95% of the time. The margin of a weighted sum of such noises is
    /// the root of the sum of their weighted margins' squares.
    pub fn margin(self) -> f64 {
        match self.distribution {
            Distribution::Laplace => 3.0 * self.scale,
            Distribution::Gaussian => 1.96 * self.scale,
        }
    }

    /// The noise rises above this with about this chance, or less.
    pub fn above(self, chance: f64) -> f64 {
        let surprise = -(2.0 * chance).ln();
        match self.distribution {
            Distribution::Laplace => self.scale * surprise,
            Distribution::Gaussian => self.scale * (2.0 * surprise).sqrt(),
        }
    }
}

//! Noise for the early rounds of a pooled fit.
//!
//! Exact sums at many guesses would add up to single people's values, however near together the
//! guesses were. But an early round need not be exact. If the last guess moves the rows' linear
//! predictors by `blur` from this one, then this round's sums follow from the last round's by
//! Taylor's theorem, to within about `blur` in the information, its square in the gradient, and its
//! cube in the deviance. Noise of that size hides the remainder, so the round tells little that
//! the last will not. Newton's method errs by as much anyway, and still converges as fast. The last
//! round has no noise, so the result is exact.

use nalgebra::{DMatrix, DVector};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};
use statrs::distribution::{ContinuousCDF, Normal};

use super::round::Round;
use crate::base::util::json_text;
use crate::query::Layout;
use crate::stats::moments::{Total, triangle};

/// A round with this much noise tells next to nothing of anybody, wherever it is made.
pub const MAX_BLUR: f64 = 0.5;
/// Each noise is this share of what a sum would vary by, if each row's remainder were random.
const SHARE: f64 = 0.25;

struct Noise(ChaCha8Rng);

impl Round {
    /// The same round always gets the same noise, which nobody can work out without its exact sums.
    pub fn blurred(mut self, layout: Layout, blur: f64) -> Self {
        if blur <= 0.0 {
            return self;
        }
        self.blur = blur.min(MAX_BLUR);
        let mut noise = Noise(ChaCha8Rng::from_seed(
            Sha256::digest(json_text(&self)).into(),
        ));
        let deviance = self.deviance.value() + deviance_noise(&self) * noise.draw();
        self.deviance = Total::default();
        self.deviance.add(deviance);
        self.scores = None;
        if self.moments.weight > 0.0 {
            self.blur_moments(layout, &mut noise);
        }
        self
    }

    /// It works on a constant and the terms' deviations, each scaled by the terms' own spread, so
    /// that the noise is the same however the terms are written.
    fn blur_moments(&mut self, layout: Layout, noise: &mut Noise) {
        let terms = layout.terms;
        let rows = self.n as f64;
        let moments = &mut self.moments;
        let inner = moments.root(terms);
        let rank = inner.ncols() + 1;
        let mut root = DMatrix::zeros(terms + 1, rank);
        root[(0, 0)] = moments.weight.sqrt();
        root.view_mut((1, 1), inner.shape()).copy_from(&inner);

        let mut gradient = DVector::from_fn(terms + 1, |at, _| match at {
            0 => moments.weight * moments.means[terms],
            _ => moments.product(terms, at - 1),
        });
        let size = SHARE * self.blur * self.blur * (moments.weight / rows).sqrt();
        let mut push = DVector::from_fn(rank, |_, _| size * noise.draw());
        let size = SHARE * self.blur / rows.sqrt();
        let mut twist = DMatrix::from_fn(rank, rank, |_, _| size * noise.draw());
        if layout.time.is_some() {
            // A Cox model has no constant.
            push[0] = 0.0;
            twist.row_mut(0).fill(0.0);
            twist.column_mut(0).fill(0.0);
        }
        gradient += &root * push;
        let twisted = &root * (DMatrix::identity(rank, rank) + twist);
        let information = &twisted * twisted.transpose();

        moments.weight = information[(0, 0)];
        moments.means[terms] = gradient[0] / moments.weight;
        for i in 0..terms {
            let moved = information[(i + 1, 0)] / moments.weight;
            moments.means[i] += moved;
            for j in 0..=i {
                moments.products[triangle(i) + j] =
                    information[(i + 1, j + 1)] - moved * information[(j + 1, 0)];
            }
            moments.products[triangle(terms) + i] = gradient[i + 1] - moved * gradient[0];
        }
        moments.products[triangle(terms) + terms] = 0.0;
    }
}

impl Noise {
    /// From the standard normal distribution.
    fn draw(&mut self) -> f64 {
        let chance: f64 = self.0.random();
        Normal::standard().inverse_cdf(chance.max(f64::EPSILON))
    }
}

/// The standard deviation of the noise on a round's deviance.
pub fn deviance_noise(round: &Round) -> f64 {
    SHARE * round.blur.powi(3) * round.moments.weight / (round.n.max(1) as f64).sqrt()
}

/// About how far a round's noise moves the end of a step of this length.
pub fn step_noise(round: &Round, stride: f64) -> f64 {
    let per_row = round.coefficients.len() as f64 / round.n.max(1) as f64;
    SHARE * round.blur * (round.blur + 2.0 * stride) * per_row.sqrt()
}

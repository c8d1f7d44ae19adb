//! A Poisson model, of a count, with a log link.

use crate::query::Takes;
use crate::stats::batch::Fault;
use crate::stats::fit::{Dispersion, Family, Glm, Shortcut, are_within_reach};
use crate::stats::statistic::{Arguments, Signature};

pub type Poisson = Glm<Counts>;

pub struct Counts;

/// A step that goes too far then has a large deviance, and no overflow.
const MAX_LOG_MEAN: f64 = 200.0;

impl Family for Counts {
    const SIGNATURE: Signature = Signature {
        name: "poisson",
        usage: "count ~ terms",
        words: "a Poisson regression of",
        arguments: Arguments::Formula,
        takes: Takes::Numbers,
    };
    const DISPERSION: Dispersion = Dispersion::One;

    fn check(outcomes: &[f64]) -> Result<(), Fault> {
        if outcomes.iter().any(|y| *y < 0.0) {
            return Err(Fault::Unfit(
                "the outcome of a Poisson fit must not be negative",
            ));
        }
        Ok(())
    }

    fn is_gentle(predictors: &[f64]) -> bool {
        are_within_reach(predictors) && predictors.iter().all(|x| *x <= MAX_LOG_MEAN)
    }

    fn predict(predictors: &mut [f64], outcomes: &[f64], weights: Option<&[f64]>) -> f64 {
        let mut loss = 0.0;
        for (row, (predictor, outcome)) in predictors.iter_mut().zip(outcomes).enumerate() {
            let log_mean = predictor.min(MAX_LOG_MEAN);
            *predictor = log_mean.exp();
            let own = *predictor - outcome * (log_mean + 1.0);
            loss += own * weights.map_or(1.0, |weights| weights[row]);
        }
        2.0 * loss
    }

    fn variance(mean: f64) -> f64 {
        mean
    }

    fn saturated(outcome: f64) -> f64 {
        if outcome > 0.0 {
            2.0 * outcome * outcome.ln()
        } else {
            0.0
        }
    }

    /// A change of the intercept multiplies every mean alike, so it can be solved for at any guess.
    fn shortcut(residual: f64, _: bool) -> Option<Shortcut> {
        (residual > 1e-13 - 1.0).then(|| Shortcut {
            centre: residual.ln_1p(),
            gain: 1.0 + residual,
        })
    }
}

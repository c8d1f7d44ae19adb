//! A logistic model, of an outcome that is 0 or 1.

use crate::query::Takes;
use crate::stats::batch::Fault;
use crate::stats::fit::{Dispersion, Family, Glm, Shortcut};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Signature};

pub type Logistic = Glm<Binomial>;

pub struct Binomial;

/// Odds of three million to one. No fit that converges needs a guess that gives a row more.
const MAX_LOG_ODDS: f64 = 15.0;
/// So many factors of at most 2 do not overflow.
const FACTORS_PER_LOG: usize = 512;

impl Family for Binomial {
    const SIGNATURE: Signature = Signature {
        name: "logistic",
        usage: "logistic(r => outcome, { name: r => term })",
        words: "a logistic regression of",
        arguments: Arguments::Model,
        takes: Takes::Numbers,
    };
    const DISPERSION: Dispersion = Dispersion::One;

    fn check(outcomes: &[f64]) -> Result<(), Fault> {
        let are_flags = outcomes.iter().map(|y| (*y == 0.0) | (*y == 1.0));
        if are_flags.filter(|is_a_flag| !is_a_flag).count() > 0 {
            return Err(Fault::Unfit("the outcome of a logistic fit must be 0 or 1"));
        }
        Ok(())
    }

    fn is_gentle(predictors: &[f64]) -> bool {
        predictors.iter().all(|odds| odds.abs() <= MAX_LOG_ODDS)
    }

    fn predict(predictors: &mut [f64], outcomes: &[f64], weights: Option<&[f64]>) -> f64 {
        let mut loss = 0.0;
        // A log is dear, so rows of equal weight share one.
        let mut product = 1.0;
        for (row, (odds, outcome)) in predictors.iter_mut().zip(outcomes).enumerate() {
            let lesser = (-odds.abs()).exp();
            let surprise = (*odds * (1.0 - 2.0 * outcome)).max(0.0);
            if let Some(weights) = weights {
                loss += weights[row] * (surprise + lesser.ln_1p());
            } else {
                loss += surprise;
                product *= 1.0 + lesser;
                if row % FACTORS_PER_LOG == 0 {
                    loss += f64::ln(std::mem::replace(&mut product, 1.0));
                }
            }
            *odds = if *odds >= 0.0 { 1.0 } else { lesser } / (1.0 + lesser);
        }
        2.0 * (loss + product.ln())
    }

    fn variance(chance: f64) -> f64 {
        chance * (1.0 - chance)
    }

    fn shortcut(residual: f64, is_flat: bool) -> Option<Shortcut> {
        let share = 0.5 + residual / 4.0;
        (is_flat && share > 1e-9 && share < 1.0 - 1e-9).then(|| Shortcut {
            centre: (share / (1.0 - share)).ln(),
            gain: 4.0 * Self::variance(share),
        })
    }

    fn estimand(terms: &[String]) -> Option<Estimand<'_>> {
        Some(Estimand::Logistic(terms))
    }
}

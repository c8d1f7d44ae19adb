//! A logistic model, by iteratively reweighted least squares. Each round is one pass over the rows.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::model;
use crate::stats::moments::{Moments, Regression, Total, dot};
use crate::stats::private::Estimand;
use crate::stats::statistic::{
    Arguments, Mismatch, NextGuess, NoResult, RestsOn, Signature, Statistic,
};

pub struct Logistic;

/// A fit has converged when no coefficient would move by this share of its standard error.
const CONVERGED: f64 = 1e-9;
/// Odds of three million to one. No fit that converges needs a guess that gives a row more.
const MAX_LOG_ODDS: f64 = 15.0;

/// One pass over the rows, at one guess of the coefficients.
#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    n: u64,
    coefficients: Vec<f64>,
    /// Of the terms and the working residual.
    moments: Moments,
    deviance: Total,
}

impl Statistic for Logistic {
    const SIGNATURE: Signature = Signature {
        name: "logistic",
        usage: "logistic(r => outcome, { name: r => term })",
        words: "a logistic regression of",
        arguments: Arguments::Model,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "logistic";
    const ITERATES: bool = true;

    type Accumulator = Round;
    type State = Round;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Fit
    }

    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Logistic(measure.terms()))
    }

    fn check(measure: &Measure) -> Result<(), String> {
        model::check(measure)
    }

    fn start(measure: &Measure, guess: Option<&[f64]>) -> Round {
        let variables = model::variables(measure);
        let coefficients = match guess {
            Some(guess) if guess.len() == variables => guess.to_vec(),
            _ => vec![0.0; variables],
        };
        Round {
            n: 0,
            coefficients,
            moments: Moments::new(variables),
            deviance: Total::default(),
        }
    }

    fn update(_: &Measure, groups: &mut [Round], batch: Batch) {
        batch.points(|group, point| groups[group].add(point));
    }

    fn combine(own: &mut Round, later: Round) {
        own.merge(&later);
    }

    fn state(_: &Measure, own: &mut Round, _: u64) -> Result<Round, Fault> {
        own.moments.checked()?;
        if !own.deviance.value().is_finite() {
            return Err(Fault::Overflow);
        }
        Ok(own.clone())
    }

    /// The sum of the squared residuals weighs each outcome by the odds that the agent guessed, so
    /// a steep guess would make it one person's. Newton's step does not use it.
    fn trim(state: &mut Round) {
        if let Some(squares) = state.moments.products.last_mut() {
            *squares = 0.0;
        }
    }

    fn merge(own: &mut Round, other: Round) -> Result<(), Mismatch> {
        if own.coefficients != other.coefficients {
            return Err(Mismatch);
        }
        own.merge(&other);
        Ok(())
    }

    fn result(measure: &Measure, state: &Round) -> Result<Value, NoResult> {
        let step = state.moments.regression().ok_or(NoResult(
            "a term is constant, follows from the others, or predicts the outcome perfectly",
        ))?;
        if !state.has_converged(&step) {
            return Err(NoResult(
                "the fit does not converge, as when a term predicts the outcome perfectly",
            ));
        }
        Ok(model::result(
            measure,
            state.n as f64,
            &state.coefficients,
            &step.variances,
            state.deviance.value(),
        ))
    }

    fn fits(measure: &Measure, state: &Round) -> bool {
        let variables = model::variables(measure);
        state.moments.has_shape(variables) && state.coefficients.len() == variables
    }

    fn row_weight(guess: &[f64], terms: &[f64]) -> Option<f64> {
        let (intercept, slopes) = guess.split_first()?;
        let odds = intercept + dot(slopes, terms);
        let chance = 1.0 / (1.0 + (-odds).exp());
        (odds.abs() <= MAX_LOG_ODDS).then_some(chance * (1.0 - chance))
    }

    fn next_guess(state: &Round) -> Option<NextGuess> {
        let mut coefficients = state.coefficients.clone();
        let step = state
            .moments
            .regression()
            .filter(|step| !state.has_converged(step));
        if let Some(step) = &step {
            for (x, step) in coefficients.iter_mut().zip(&step.coefficients) {
                *x += step;
            }
        }
        Some(NextGuess {
            coefficients,
            is_final: step.is_none(),
        })
    }
}

impl Round {
    /// Adds a row of terms and then its outcome.
    fn add(&mut self, point: &mut [f64]) -> Result<(), Fault> {
        let last = point.len() - 1;
        let outcome = point[last];
        if outcome != 0.0 && outcome != 1.0 {
            return Err(Fault::Unfit("the outcome of a logistic fit must be 0 or 1"));
        }
        let odds = self.coefficients[0] + dot(&self.coefficients[1..], point);
        let chance = 1.0 / (1.0 + (-odds).exp());
        // The floor keeps the working residual finite. Their product, the gradient, stays exact.
        let weight = (chance * (1.0 - chance)).max(1e-12);
        let surprise = if outcome == 1.0 { -odds } else { odds };
        self.deviance
            .add(2.0 * (surprise.max(0.0) + (-surprise.abs()).exp().ln_1p()));
        point[last] = (outcome - chance) / weight;
        self.moments.add(point, weight);
        self.n += 1;
        Ok(())
    }

    fn merge(&mut self, other: &Self) {
        self.n = self.n.saturating_add(other.n);
        self.moments.merge(&other.moments);
        self.deviance.merge(other.deviance);
    }

    fn has_converged(&self, step: &Regression) -> bool {
        self.coefficients.iter().enumerate().all(|(at, x)| {
            // Under separation the standard errors grow as fast as the steps, so the steps must be
            // small by themselves too.
            let small = (CONVERGED * step.variances[at].sqrt()).min(1e-6 * (1.0 + x.abs()));
            step.coefficients[at].abs() <= small + 1e-12 * x.abs()
        })
    }
}

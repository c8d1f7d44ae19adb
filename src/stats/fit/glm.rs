//! Generalised linear models, by iteratively reweighted least squares on blocks of columns.

use std::marker::PhantomData;

use serde_json::Value;

use super::newton::Shortcut;
use super::round::{Dispersion, Round};
use crate::query::{Layout, Measure};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::model;
use crate::stats::moments::{add_times, long_dot, multiply};
use crate::stats::private::Estimand;
use crate::stats::statistic::{
    Fitted, Mismatch, NextGuess, NoResult, RestsOn, Signature, Statistic,
};

/// The floor keeps a working residual finite. Their product, the gradient, stays exact.
const LEAST_VARIANCE: f64 = 1e-12;

/// The distribution of an outcome, with its canonical link.
pub trait Family: 'static {
    const SIGNATURE: Signature;
    /// Where it is estimated, the model is linear, and one step solves it.
    const DISPERSION: Dispersion;

    fn check(outcomes: &[f64]) -> Result<(), Fault>;

    /// Whether a fit that converges could need these linear predictors.
    fn is_gentle(predictors: &[f64]) -> bool;

    /// Puts each row's mean in place of its linear predictor. It gives their deviance, but for what
    /// [`saturated`](Self::saturated) adds.
    fn predict(predictors: &mut [f64], outcomes: &[f64], weights: Option<&[f64]>) -> f64;

    fn variance(mean: f64) -> f64;

    /// What one outcome adds to the deviance, whatever the coefficients.
    fn saturated(_outcome: f64) -> f64 {
        0.0
    }

    /// A better step than Newton's, if the mean of the working residuals gives one. `is_flat` says
    /// that every row's linear predictor is 0.
    fn shortcut(_residual: f64, _is_flat: bool) -> Option<Shortcut> {
        None
    }

    fn estimand(_terms: &[String]) -> Option<Estimand<'_>> {
        None
    }
}

pub struct Glm<F>(PhantomData<F>);

impl<F: Family> Statistic for Glm<F> {
    const SIGNATURE: Signature = F::SIGNATURE;
    const STATE_NAME: &str = F::SIGNATURE.name;
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);
    const ITERATES: bool = true;

    type Accumulator = Round;
    type State = Round;

    fn check(measure: &Measure) -> Result<(), String> {
        let layout = measure.layout();
        if layout.time.or(layout.strata).is_some() {
            return Err("only a Cox model has a time or strata".into());
        }
        model::check(measure)
    }

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Fit
    }

    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str> {
        F::estimand(measure.terms())
            .filter(|_| measure.model().is_none())
            .ok_or("fit a plain linear or logistic model")
    }

    fn start(measure: &Measure, guess: Option<&[f64]>) -> Round {
        Round::new(measure.layout(), guess)
    }

    fn update(measure: &Measure, groups: &mut [Round], batch: Batch) {
        let layout = measure.layout();
        batch.blocks(|group, columns| Self::add_block(&mut groups[group], layout, columns));
    }

    fn combine(own: &mut Round, later: Round) {
        own.add(&later);
    }

    fn state(_: &Measure, own: &mut Round, _: u64) -> Result<Round, Fault> {
        own.checked()
    }

    /// The sum of the squared residuals weighs each outcome by the odds that the agent guessed, so
    /// a steep guess would make it one person's. Newton's step does not use it. The saturated
    /// deviance is a sum of logs, whose digits would count the people at each rare outcome.
    fn trim(state: &mut Round) {
        if let (Dispersion::One, Some(squares)) = (F::DISPERSION, state.moments.products.last_mut())
        {
            *squares = 0.0;
        }
        state.saturated = state.saturated.filter(|sum| *sum == 0.0);
    }

    fn blurred(measure: &Measure, state: Round, blur: f64) -> Round {
        state.blurred(measure.layout(), blur)
    }

    fn fits(measure: &Measure, state: &Round) -> bool {
        state.suits(measure)
    }

    fn merge(own: &mut Round, other: Round) -> Result<(), Mismatch> {
        own.merge(&other)
    }

    fn result(measure: &Measure, state: &Round) -> Result<Value, NoResult> {
        let layout = measure.layout();
        if measure.model().is_none() {
            return Self::plain_result(measure, state);
        }
        match F::DISPERSION {
            Dispersion::One => state.check_converged(layout)?,
            Dispersion::Estimated if state.n == 0 => return Err(NoResult("no row has a weight")),
            Dispersion::Estimated if layout.is_robust && state.scores.is_none() => {
                return Err(NoResult("the round for its robust errors was not made"));
            }
            Dispersion::Estimated => {}
        }
        Ok(state.estimates(layout, F::DISPERSION))
    }

    fn guess_of(state: &Round) -> Option<&[f64]> {
        Some(&state.coefficients)
    }

    fn fitted(measure: &Measure, guess: &[f64], columns: &[Vec<f64>]) -> Option<Fitted> {
        let layout = measure.layout();
        let mut expected = predictors(layout, guess, columns)?;
        if !F::is_gentle(&expected) {
            return None;
        }
        F::predict(&mut expected, &columns[layout.outcome], None);
        let mut weights: Vec<_> = expected.iter().map(|mean| F::variance(*mean)).collect();
        if let Some(at) = layout.weights {
            multiply(&mut expected, &columns[at]);
            multiply(&mut weights, &columns[at]);
        }
        Some(Fitted { expected, weights })
    }

    fn next_guess(
        measure: &Measure,
        state: &Round,
        earlier: Option<&NextGuess>,
    ) -> Option<NextGuess> {
        let layout = measure.layout();
        Some(match F::DISPERSION {
            Dispersion::One => state.next_guess(layout, earlier, Self::shortcut(layout, state)),
            Dispersion::Estimated => Self::solved(layout, state),
        })
    }
}

impl<F: Family> Glm<F> {
    fn add_block(round: &mut Round, layout: Layout, columns: &mut [Vec<f64>]) -> Result<(), Fault> {
        let mut means = predictors(layout, &round.coefficients, columns).ok_or(Fault::Overflow)?;
        let outcomes = &columns[layout.outcome];
        F::check(outcomes)?;
        let given = layout.weights.map(|at| &columns[at][..]);
        round.n += count_weighted(given, outcomes.len())?;
        round.deviance.add(F::predict(&mut means, outcomes, given));
        let saturated: Vec<_> = outcomes.iter().map(|y| F::saturated(*y)).collect();
        let saturated = given.map_or_else(|| saturated.iter().sum(), |it| long_dot(it, &saturated));
        round.saturated = round.saturated.map(|sum| sum + saturated);

        let variances = means.iter().map(|it| F::variance(*it).max(LEAST_VARIANCE));
        let mut weights: Vec<_> = variances.collect();
        let mut residuals = means;
        for ((residual, outcome), variance) in residuals.iter_mut().zip(outcomes).zip(&weights) {
            *residual = (outcome - *residual) / variance;
        }
        if let Some(given) = given {
            multiply(&mut weights, given);
        }
        if let Some(scores) = &mut round.scores {
            let pulls = residuals.iter().zip(&weights);
            let squares: Vec<_> = pulls
                .map(|(residual, by)| (residual * by).powi(2))
                .collect();
            scores.add_columns(&mut columns[..layout.terms].to_vec(), &squares);
        }
        columns[layout.terms] = residuals;
        let variables = &mut columns[..=layout.terms];
        round.moments.add_columns(variables, &weights);
        Ok(())
    }

    fn shortcut(layout: Layout, round: &Round) -> Option<Shortcut> {
        let is_flat = layout.offset.is_none() && round.coefficients.iter().all(|x| *x == 0.0);
        F::shortcut(round.moments.means[layout.terms], is_flat).filter(|_| layout.has_intercept)
    }

    /// A linear model needs a second round only for the residuals of its robust errors.
    fn solved(layout: Layout, round: &Round) -> NextGuess {
        let step = round.step(layout).coefficients;
        let mut coefficients = round.coefficients.clone();
        // The solution moves if a site drops out between the rounds.
        let spread =
            (round.moments.product(layout.terms, layout.terms) / round.moments.weight).sqrt();
        let has_moved = round.stride(&step) > 1e-9 * spread + 1e-12 * round.stride(&coefficients);
        let is_final = !layout.is_robust || round.n == 0 || (round.scores.is_some() && !has_moved);
        if !is_final {
            for (x, change) in coefficients.iter_mut().zip(step) {
                *x += change;
            }
        }
        NextGuess {
            coefficients,
            blur: 0.0,
            is_final,
            foothold: None,
        }
    }

    /// What a plan's own function gives.
    fn plain_result(measure: &Measure, round: &Round) -> Result<Value, NoResult> {
        let step = round.moments.regression().ok_or(NoResult(
            "a term is constant, follows from the others, or predicts the outcome perfectly",
        ))?;
        round.check_converged(measure.layout())?;
        Ok(model::result(
            measure,
            round.n as f64,
            &round.coefficients,
            &step.variances,
            round.deviance.value(),
        ))
    }
}

/// Each row's linear predictor, if `guess` suits the model.
pub(super) fn predictors(layout: Layout, guess: &[f64], columns: &[Vec<f64>]) -> Option<Vec<f64>> {
    let (intercept, slopes) = guess.split_first()?;
    if slopes.len() != layout.terms {
        return None;
    }
    let mut sums = vec![*intercept; columns[layout.outcome].len()];
    let offset = layout.offset.map(|at| (&1.0, &columns[at]));
    for (slope, column) in slopes.iter().zip(columns).chain(offset) {
        add_times(&mut sums, *slope, column);
    }
    Some(sums)
}

/// How many of some `rows` have a weight.
pub(super) fn count_weighted(weights: Option<&[f64]>, rows: usize) -> Result<u64, Fault> {
    let Some(weights) = weights else {
        return Ok(rows as u64);
    };
    if weights.iter().any(|weight| *weight < 0.0) {
        return Err(Fault::Unfit("a weight must not be negative"));
    }
    Ok(weights.iter().filter(|weight| **weight > 0.0).count() as u64)
}

/// Whether the rows' rates or hazards lie within a range that a fit which converges could need.
pub fn are_within_reach(predictors: &[f64]) -> bool {
    const MAX_LOG_RATIO: f64 = 30.0;
    let highest = predictors.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    predictors.iter().all(|x| highest - x <= MAX_LOG_RATIO)
}

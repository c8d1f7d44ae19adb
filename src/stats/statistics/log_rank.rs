//! The log-rank test, which is the score test of a Cox model with a term for each group but one.
//! Each site is a stratum.

use serde_json::{Value, json};

use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::fit::{Followed, Round, Ties};
use crate::stats::model;
use crate::stats::private::Estimand;
use crate::stats::statistic::{
    Arguments, Fitted, Mismatch, NoResult, RestsOn, Signature, Statistic,
};

pub struct LogRank;

impl Statistic for LogRank {
    const SIGNATURE: Signature = Signature {
        name: "logrank",
        usage: "Surv(time, event) ~ group",
        words: "a log-rank test of the event",
        arguments: Arguments::Formula,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "logrank";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Followed;
    type State = Round;

    fn check(measure: &Measure) -> Result<(), String> {
        let layout = measure.layout();
        let has_more = layout.has_intercept || layout.offset.or(layout.weights).is_some();
        if layout.time.is_none() || has_more {
            return Err("a log-rank test has a time, and no intercept, offset or weights".into());
        }
        model::check(measure)
    }

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Fit
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("count the events in bands of time")
    }

    fn start(measure: &Measure, _: Option<&[f64]>) -> Followed {
        Followed::new(measure.layout(), None)
    }

    fn update(_: &Measure, groups: &mut [Followed], batch: Batch) {
        Followed::add_batch(groups, batch);
    }

    fn combine(own: &mut Followed, later: Followed) {
        own.append(&later);
    }

    fn held(own: &Followed) -> usize {
        own.values()
    }

    fn state(measure: &Measure, own: &mut Followed, _: u64) -> Result<Round, Fault> {
        let mut round = own.round(measure.layout(), Ties::Hypergeometric)?;
        round.deviance = Default::default();
        Ok(round)
    }

    fn fits(measure: &Measure, state: &Round) -> bool {
        state.suits(measure)
    }

    fn merge(own: &mut Round, other: Round) -> Result<(), Mismatch> {
        own.merge(&other)
    }

    fn result(measure: &Measure, state: &Round) -> Result<Value, NoResult> {
        let layout = measure.layout();
        let step = state.step(layout);
        let freedom = layout.terms - step.aliased.len();
        if freedom == 0 {
            return Err(NoResult(
                "no event happens while two groups are at risk at one site",
            ));
        }
        let slopes = step.coefficients[1..].iter().enumerate();
        let parts = slopes.map(|(at, slope)| slope * state.moments.product(layout.terms, at));
        Ok(json!({ "n": state.n, "chi2": parts.sum::<f64>(), "df": freedom }))
    }

    fn guess_of(state: &Round) -> Option<&[f64]> {
        Some(&state.coefficients)
    }

    fn fitted(measure: &Measure, guess: &[f64], columns: &[Vec<f64>]) -> Option<Fitted> {
        Followed::fitted(measure.layout(), Ties::Breslow, guess, columns)
    }
}

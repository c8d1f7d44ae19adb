//! Cox's model of proportional hazards. A risk set never spans two sites, so each is a stratum.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::fit::{Dispersion, Followed, Round, Ties};
use crate::stats::model;
use crate::stats::private::Estimand;
use crate::stats::statistic::{
    Arguments, Fitted, Mismatch, NextGuess, NoResult, RestsOn, Signature, Statistic,
};

pub struct Cox;

impl Statistic for Cox {
    const SIGNATURE: Signature = Signature {
        name: "cox",
        usage: "Surv(time, event) ~ terms",
        words: "a Cox regression of the event",
        arguments: Arguments::Formula,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "cox";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);
    const ITERATES: bool = true;

    type Accumulator = Followed;
    type State = Round;

    fn check(measure: &Measure) -> Result<(), String> {
        let layout = measure.layout();
        if layout.time.is_none() || layout.has_intercept {
            return Err("a Cox model has a time, and no intercept".into());
        }
        model::check(measure)
    }

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Fit
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("count the events in bands of time")
    }

    fn start(measure: &Measure, guess: Option<&[f64]>) -> Followed {
        Followed::new(measure.layout(), guess)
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
        own.round(measure.layout(), ties(measure))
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
        state.check_converged(layout)?;
        let mut result = state.estimates(layout, Dispersion::One);
        result["events"] = json_number(state.moments.weight);
        Ok(result)
    }

    fn guess_of(state: &Round) -> Option<&[f64]> {
        Some(&state.coefficients)
    }

    fn fitted(measure: &Measure, guess: &[f64], columns: &[Vec<f64>]) -> Option<Fitted> {
        Followed::fitted(measure.layout(), ties(measure), guess, columns)
    }

    fn next_guess(
        measure: &Measure,
        state: &Round,
        earlier: Option<&NextGuess>,
    ) -> Option<NextGuess> {
        Some(state.next_guess(measure.layout(), earlier, None))
    }
}

fn ties(measure: &Measure) -> Ties {
    if measure.model().is_some_and(|model| model.breslow) {
        Ties::Breslow
    } else {
        Ties::Efron
    }
}

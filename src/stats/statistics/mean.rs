//! The arithmetic mean.

use serde_json::Value;

use super::sum::Sum;
use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::moments::Total;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Mean;

impl Statistic for Mean {
    const SIGNATURE: Signature = Signature {
        name: "mean",
        usage: "mean(r => value)",
        words: "the average of",
        arguments: Arguments::One,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "sum";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Total;
    /// The number of values, and their total.
    type State = (u64, Total);

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Powers(1)
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Mean)
    }

    fn start(measure: &Measure, guess: Option<&[f64]>) -> Total {
        Sum::start(measure, guess)
    }

    fn update(measure: &Measure, groups: &mut [Total], batch: Batch) {
        Sum::update(measure, groups, batch);
    }

    fn combine(own: &mut Total, later: Total) {
        Sum::combine(own, later);
    }

    fn state(measure: &Measure, own: &mut Total, count: u64) -> Result<(u64, Total), Fault> {
        Sum::state(measure, own, count)
    }

    fn merge(own: &mut (u64, Total), other: (u64, Total)) -> Result<(), Mismatch> {
        Sum::merge(own, other)
    }

    fn result(_: &Measure, state: &(u64, Total)) -> Result<Value, NoResult> {
        Ok(json_number(state.1.value() / state.0 as f64))
    }
}

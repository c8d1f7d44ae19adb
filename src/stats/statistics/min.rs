//! The least value.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Min;

impl Statistic for Min {
    const SIGNATURE: Signature = Signature {
        name: "min",
        usage: "min(r => value)",
        words: "the lowest value of",
        arguments: Arguments::One,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "extreme";

    type Accumulator = f64;
    type State = f64;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Rank(0.0)
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("use quantile(f, 0.05)")
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> f64 {
        f64::INFINITY
    }

    fn update(_: &Measure, groups: &mut [f64], batch: Batch) {
        batch.values(|group, x| groups[group] = groups[group].min(x));
    }

    fn combine(own: &mut f64, later: f64) {
        *own = own.min(later);
    }

    fn state(_: &Measure, own: &mut f64, _: u64) -> Result<f64, Fault> {
        Ok(*own)
    }

    fn merge(own: &mut f64, other: f64) -> Result<(), Mismatch> {
        *own = own.min(other);
        Ok(())
    }

    fn result(_: &Measure, state: &f64) -> Result<Value, NoResult> {
        Ok(json_number(*state))
    }
}

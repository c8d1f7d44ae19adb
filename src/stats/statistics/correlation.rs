//! Pearson's correlation.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::moments::{Moments};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, NoResult, RestsOn, Signature, Statistic, Mismatch};

pub struct Correlation;

impl Statistic for Correlation {
    const SIGNATURE: Signature = Signature { name: "correlation", usage: "correlation(r => x, r => y)", words: "the correlation of", arguments: Arguments::Two, takes: Takes::Numbers };
    const STATE_NAME: &str = "moments";

    type Accumulator = Moments;
    type State = Moments;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Products
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Correlation)
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Moments {
        Moments::new(2)
    }

    fn update(_: &Measure, groups: &mut [Moments], batch: Batch) {
        Moments::add_batch(groups, batch);
    }

    fn combine(own: &mut Moments, later: Moments) {
        own.merge(&later);
    }

    fn state(_: &Measure, own: &mut Moments, _: u64) -> Result<Moments, Fault> {
        own.checked()
    }

    fn merge(own: &mut Moments, other: Moments) -> Result<(), Mismatch> {
        own.merge(&other);
        Ok(())
    }

    fn result(_: &Measure, state: &Moments) -> Result<Value, NoResult> {
        let spread = state.product(0, 0).sqrt() * state.product(1, 1).sqrt();
        if spread == 0.0 {
            return Err(NoResult("one of its arguments is constant"));
        }
        Ok(json_number((state.product(0, 1) / spread).clamp(-1.0, 1.0)))
    }

    fn fits(_: &Measure, state: &Moments) -> bool {
        state.has_shape(2)
    }
}

//! The square root of the sample variance.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::moments::{Moments};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, NoResult, RestsOn, Signature, Statistic, Mismatch};

pub struct Stddev;

impl Statistic for Stddev {
    const SIGNATURE: Signature = Signature { name: "stddev", usage: "stddev(r => value)", words: "the standard deviation of", arguments: Arguments::One, takes: Takes::Numbers };
    const STATE_NAME: &str = "moments";

    type Accumulator = Moments;
    type State = Moments;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Powers(2)
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Stddev)
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Moments {
        Moments::new(1)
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
        Ok(json_number(state.variance(0).sqrt()))
    }

    fn fits(_: &Measure, state: &Moments) -> bool {
        state.has_shape(1)
    }
}

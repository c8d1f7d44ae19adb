//! The total of the values.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::moments::Total;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Sum;

impl Statistic for Sum {
    const SIGNATURE: Signature = Signature {
        name: "sum",
        usage: "sum(r => value)",
        words: "the total of",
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
        Ok(Estimand::Sum)
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Total {
        Total::default()
    }

    fn update(_: &Measure, groups: &mut [Total], batch: Batch) {
        batch.values(|group, x| groups[group].add(x));
    }

    fn combine(own: &mut Total, later: Total) {
        own.merge(later);
    }

    fn state(_: &Measure, own: &mut Total, count: u64) -> Result<(u64, Total), Fault> {
        if !own.value().is_finite() {
            return Err(Fault::Overflow);
        }
        Ok((count, *own))
    }

    fn merge(own: &mut (u64, Total), other: (u64, Total)) -> Result<(), Mismatch> {
        own.0 = own.0.checked_add(other.0).ok_or(Mismatch)?;
        own.1.merge(other.1);
        Ok(())
    }

    fn result(_: &Measure, state: &(u64, Total)) -> Result<Value, NoResult> {
        Ok(json_number(state.1.value()))
    }
}

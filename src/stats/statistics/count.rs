//! The number of rows, or of values that are not null.

use serde_json::Value;

use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Count;

impl Statistic for Count {
    const SIGNATURE: Signature = Signature {
        name: "count",
        usage: "count() or count(r => value)",
        words: "the number of rows with a value for",
        arguments: Arguments::NoneOrOne,
        takes: Takes::Presence,
    };
    const STATE_NAME: &str = "count";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = ();
    type State = u64;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Presence
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Count)
    }

    fn start(_: &Measure, _: Option<&[f64]>) {}

    fn update(_: &Measure, _: &mut [()], batch: Batch) {
        // The batch does the counting.
        batch.values(|_, _| {});
    }

    fn combine(_: &mut (), _: ()) {}

    fn state(_: &Measure, _: &mut (), count: u64) -> Result<u64, Fault> {
        Ok(count)
    }

    fn merge(own: &mut u64, other: u64) -> Result<(), Mismatch> {
        *own = own.checked_add(other).ok_or(Mismatch)?;
        Ok(())
    }

    fn result(_: &Measure, state: &u64) -> Result<Value, NoResult> {
        Ok((*state).into())
    }

    fn empty() -> Value {
        0.into()
    }
}

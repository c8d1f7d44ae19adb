//! The number of different values.

use std::collections::HashSet;

use foldhash::fast::RandomState;
use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault, identity};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct CountDistinct;

type Values = HashSet<u64, RandomState>;

impl Statistic for CountDistinct {
    const SIGNATURE: Signature = Signature {
        name: "count_distinct",
        usage: "countDistinct(r => value)",
        words: "the number of different values of",
        arguments: Arguments::One,
        takes: Takes::Identity,
    };
    const STATE_NAME: &str = "final";
    const POOLS: bool = false;

    type Accumulator = Values;
    type State = f64;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::DistinctValues
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::People)
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Values {
        HashSet::default()
    }

    fn update(_: &Measure, groups: &mut [Values], batch: Batch) {
        batch.values(|group, x| {
            groups[group].insert(identity(x));
        });
    }

    fn combine(own: &mut Values, later: Values) {
        own.extend(later);
    }

    fn state(_: &Measure, own: &mut Values, _: u64) -> Result<f64, Fault> {
        Ok(own.len() as f64)
    }

    fn merge(_: &mut f64, _: f64) -> Result<(), Mismatch> {
        Err(Mismatch)
    }

    fn result(_: &Measure, state: &f64) -> Result<Value, NoResult> {
        Ok(json_number(*state))
    }

    fn held(own: &Values) -> usize {
        own.len()
    }

    fn empty() -> Value {
        0.into()
    }
}

//! Counts between fixed edges.

use serde_json::Value;

use crate::query::{Measure, Takes};
use crate::stats::additive::AsAdditive;
use crate::stats::batch::{Batch, Fault};
use crate::stats::bins;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Histogram;

const MAX_EDGES: usize = 1001;

/// Below the first edge, in each bin, and above the last edge. One that is withheld is `None`.
type Counts = Vec<Option<u64>>;

impl Statistic for Histogram {
    const SIGNATURE: Signature = Signature {
        name: "histogram",
        usage: "histogram(r => value, [0, 10, 20])",
        words: "the number of rows in each band of",
        arguments: Arguments::OneAndNumbers,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "bins";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Vec<u64>;
    type State = Counts;

    fn rests_on(measure: &Measure) -> RestsOn<'_> {
        RestsOn::Bins(measure.numbers())
    }

    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Histogram(measure.numbers()))
    }

    fn check(measure: &Measure) -> Result<(), String> {
        let edges = measure.numbers();
        if !(2..=MAX_EDGES).contains(&edges.len()) || !edges.is_sorted_by(|a, b| a < b) {
            return Err(format!(
                "a histogram needs 2 to {MAX_EDGES} rising edges, such as [0, 10, 20]"
            ));
        }
        Ok(())
    }

    fn start(measure: &Measure, _: Option<&[f64]>) -> Vec<u64> {
        vec![0; measure.numbers().len() + 1]
    }

    fn update(measure: &Measure, groups: &mut [Vec<u64>], batch: Batch) {
        let edges = measure.numbers();
        batch.values(|group, x| groups[group][bins::find(edges, x)] += 1);
    }

    fn combine(own: &mut Vec<u64>, later: Vec<u64>) {
        for (own, later) in own.iter_mut().zip(later) {
            *own += later;
        }
    }

    fn state(_: &Measure, own: &mut Vec<u64>, _: u64) -> Result<Counts, Fault> {
        Ok(own.iter().copied().map(Some).collect())
    }

    fn merge(own: &mut Counts, other: Counts) -> Result<(), Mismatch> {
        for (own, other) in own.iter_mut().zip(other) {
            *own = own.zip(other).map(|(a, b)| a.saturating_add(b));
        }
        Ok(())
    }

    fn result(measure: &Measure, state: &Counts) -> Result<Value, NoResult> {
        let counts = state.iter().copied().map(Value::from).collect();
        Ok(bins::result(measure.numbers(), counts))
    }

    fn without(state: Counts, is_withheld: &dyn Fn(usize, u64) -> bool) -> Option<Counts> {
        let counts = state.into_iter().enumerate();
        Some(
            counts
                .map(|(bin, count)| count.filter(|&count| !is_withheld(bin, count)))
                .collect(),
        )
    }

    fn has_gaps(state: &Counts) -> bool {
        state.contains(&None)
    }

    fn fits(measure: &Measure, state: &Counts) -> bool {
        state.len() == measure.numbers().len() + 1
    }
}

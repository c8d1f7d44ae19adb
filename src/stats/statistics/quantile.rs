//! A quantile, by linear interpolation between the two nearest values.

use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::ranks::{between, rank_of};
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Quantile;

impl Statistic for Quantile {
    const SIGNATURE: Signature = Signature {
        name: "quantile",
        usage: "quantile(r => value, 0.5)",
        words: "the quantile of",
        arguments: Arguments::OneAndNumber,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "final";
    const POOLS: bool = false;

    type Accumulator = Vec<f64>;
    type State = f64;

    fn rests_on(measure: &Measure) -> RestsOn<'_> {
        RestsOn::Rank(measure.number())
    }

    fn estimand(measure: &Measure) -> Result<Estimand<'_>, &'static str> {
        Ok(Estimand::Quantile(measure.number()))
    }

    fn check(measure: &Measure) -> Result<(), String> {
        if !(0.0..=1.0).contains(&measure.number()) {
            return Err("a quantile is from 0 to 1; the median is 0.5".into());
        }
        Ok(())
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Vec<f64> {
        Vec::new()
    }

    fn update(_: &Measure, groups: &mut [Vec<f64>], batch: Batch) {
        batch.values(|group, x| groups[group].push(x));
    }

    fn combine(own: &mut Vec<f64>, later: Vec<f64>) {
        own.extend(later);
    }

    fn state(measure: &Measure, own: &mut Vec<f64>, _: u64) -> Result<f64, Fault> {
        let rank = rank_of(measure.number(), own.len() as f64);
        let (_, &mut low, above) = own.select_nth_unstable_by(rank as usize, f64::total_cmp);
        let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
        Ok(between([low, high], rank))
    }

    fn merge(_: &mut f64, _: f64) -> Result<(), Mismatch> {
        Err(Mismatch)
    }

    fn result(_: &Measure, state: &f64) -> Result<Value, NoResult> {
        Ok(json_number(*state))
    }

    fn held(own: &Vec<f64>) -> usize {
        own.len()
    }
}

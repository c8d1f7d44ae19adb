//! A group's values as a rank test needs them: a list of `[value, weight]`, from each site's knots.

use serde_json::{Value, json};

use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::ranks::{self, Fill, RANKS, Sample, Sketch};
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

/// The result of several sites has no more points than this, since it travels with later steps.
const MAX_POINTS: usize = 250;

pub struct Ranks;

impl Statistic for Ranks {
    const SIGNATURE: Signature = Signature {
        name: RANKS,
        usage: "ranks(r => value, 0)",
        words: "values in order, for a rank test of",
        arguments: Arguments::OneAndNumber,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "knots";

    type Accumulator = Vec<f64>;
    type State = Vec<Sketch>;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Knots
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("compare quantiles")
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

    fn held(own: &Vec<f64>) -> usize {
        own.len()
    }

    fn state(measure: &Measure, own: &mut Vec<f64>, _: u64) -> Result<Vec<Sketch>, Fault> {
        let is_fine = *measure == ranks::ranks_measure(true);
        let window = is_fine.then_some([f64::MIN, f64::MAX]);
        Ok(vec![Sketch::of(own, window)])
    }

    fn without(
        mut state: Vec<Sketch>,
        is_withheld: &dyn Fn(usize, u64) -> bool,
    ) -> Option<Vec<Sketch>> {
        state.first_mut()?.coarsen(is_withheld).then_some(state)
    }

    fn fits(_: &Measure, state: &Vec<Sketch>) -> bool {
        matches!(&state[..], [only] if only.is_sound())
    }

    fn merge(own: &mut Vec<Sketch>, other: Vec<Sketch>) -> Result<(), Mismatch> {
        own.extend(other);
        Ok(())
    }

    fn result(_: &Measure, state: &Vec<Sketch>) -> Result<Value, NoResult> {
        let sample = Sample::of(state, Fill::Likely);
        if !is_thinned(state) {
            return Ok(json!(sample.0));
        }
        let weight = sample.size() / MAX_POINTS as f64;
        let points = (0..MAX_POINTS).map(|at| (sample.at((at as f64 + 0.5) * weight), weight));
        Ok(json!(Sample::of_points(points.collect()).0))
    }

    fn rank_error(state: &Vec<Sketch>) -> Option<f64> {
        let of_thinning = is_thinned(state).then_some(50.0 / MAX_POINTS as f64);
        let errors = ranks::rank_error(state).into_iter().chain(of_thinning);
        errors.reduce(|a, b| a + b)
    }
}

fn is_thinned(sites: &[Sketch]) -> bool {
    sites.len() > 1 && Sample::of(sites, Fill::Likely).0.len() > MAX_POINTS
}

//! A Kaplan-Meier curve at chosen times.

use serde_json::Value;

use crate::query::{Measure, Takes};
use crate::stats::batch::{Batch, Fault};
use crate::stats::curves::{self, Curve, Edges, MAX_TIMES};
use crate::stats::fit::check_follow_up;
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct KaplanMeier;

const LATEST_TIME: f64 = 1e100;

impl Statistic for KaplanMeier {
    const SIGNATURE: Signature = Signature {
        name: "kaplan_meier",
        usage: "Surv(time, event) ~ group",
        words: "a survival curve of the event",
        arguments: Arguments::Curve,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "curves";

    /// Each row's time, and whether it ends in an event.
    type Accumulator = Vec<(f64, bool)>;
    /// Each site's curve. They have different intervals, and are pooled only for the result.
    type State = Vec<Curve>;

    fn check(measure: &Measure) -> Result<(), String> {
        let times = measure.numbers();
        if !(1..=MAX_TIMES).contains(&times.len())
            || !times.is_sorted_by(|a, b| a < b)
            || !times.iter().all(|time| *time > 0.0 && *time < LATEST_TIME)
        {
            return Err(format!(
                "a curve needs 1 to {MAX_TIMES} different times above 0, such as 365 and 730"
            ));
        }
        Ok(())
    }

    fn rests_on(measure: &Measure) -> RestsOn<'_> {
        RestsOn::Curve(measure.numbers())
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("count the events in bands of time")
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Self::Accumulator {
        Vec::new()
    }

    fn update(_: &Measure, groups: &mut [Self::Accumulator], batch: Batch) {
        batch.points(|group, point| {
            check_follow_up(&point[..1], &point[1..])?;
            groups[group].push((point[0], point[1] == 1.0));
            Ok(())
        });
    }

    fn combine(own: &mut Self::Accumulator, later: Self::Accumulator) {
        own.extend(later);
    }

    fn held(own: &Self::Accumulator) -> usize {
        2 * own.len()
    }

    fn state(measure: &Measure, own: &mut Self::Accumulator, _: u64) -> Result<Vec<Curve>, Fault> {
        Ok(vec![Curve::new(own, &Edges::new(measure.numbers()))])
    }

    /// Its parts are its edges.
    fn without(state: Vec<Curve>, is_withheld: &dyn Fn(usize, u64) -> bool) -> Option<Vec<Curve>> {
        let curves = state.into_iter();
        Some(
            curves
                .map(|curve| curve.with_edges(|edge| !is_withheld(edge, 0)))
                .collect(),
        )
    }

    fn coarsened(measure: &Measure, state: Vec<Curve>, least_rows: u64) -> Vec<Curve> {
        let edges = Edges::new(measure.numbers());
        let curves = state.into_iter();
        curves.map(|it| it.coarsened(&edges, least_rows)).collect()
    }

    /// An exact median is the time of somebody's event.
    fn trim(state: &mut Vec<Curve>) {
        for curve in state {
            curve.median = None;
        }
    }

    fn fits(measure: &Measure, state: &Vec<Curve>) -> bool {
        matches!(&state[..], [curve] if curve.suits(&Edges::new(measure.numbers())))
    }

    fn merge(own: &mut Vec<Curve>, other: Vec<Curve>) -> Result<(), Mismatch> {
        own.extend(other);
        Ok(())
    }

    fn result(measure: &Measure, state: &Vec<Curve>) -> Result<Value, NoResult> {
        Ok(curves::result(state, measure.numbers()))
    }
}

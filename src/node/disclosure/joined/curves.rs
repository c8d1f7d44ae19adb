//! The joined table's survival curve, from counts on a fine grid of times.
//!
//! The exact curve would need everybody's time in one order. The sites count who leaves in each
//! short stretch, with an event and without, and put each of those two kinds at its mean time. That
//! is exact where a stretch holds one time, as it does where time is in whole months or years.

use crate::stats::additive::Addends;
use crate::stats::curves::Edges;

/// The stretches between each two edges of a curve.
const STRETCHES: usize = 8;
/// A time's place in its stretch is counted in so many steps.
const STEPS: f64 = 256.0;
/// The most that the unknown order of times inside the stretches may move a point of the curve.
const MAX_DOUBT: f64 = 0.01;
/// The curve is worked out from one time for each row.
const MAX_ROWS: u64 = 30_000_000;

/// For each stretch, and for all time after the last, six counts: the rows with no event, and the
/// sums of their places and of the squares of those; and the same for the rows with one.
pub fn count(edges: &Edges, rows: impl Iterator<Item = (f64, f64)>) -> Option<Addends> {
    let bounds = bounds(edges);
    let mut counts = vec![0; 6 * (bounds.len() - 1)];
    for (time, event) in rows {
        if !(time >= 0.0 && time.is_finite()) || (event != 0.0 && event != 1.0) {
            return None;
        }
        // A stretch holds the time at its end.
        let at = bounds[1..bounds.len() - 1].partition_point(|end| *end < time);
        let place = (time - bounds[at]) / (bounds[at + 1] - bounds[at]) * STEPS;
        let own = &mut counts[6 * at + 3 * event as usize..];
        own[0] += 1;
        let place = place.ceil().clamp(1.0, STEPS) as u64;
        own[1] += place;
        own[2] += place * place;
    }
    Some(Addends {
        counts,
        reals: Vec::new(),
    })
}

/// Times and events that have these totals, unless they would give too rough a curve.
pub fn spread(edges: &Edges, totals: &Addends) -> Option<[Vec<f64>; 2]> {
    let mut at_risk: u64 = totals.counts.iter().step_by(3).sum();
    if at_risk > MAX_ROWS {
        return None;
    }
    let last_asked = edges.times[*edges.asked.last()?];
    let mut times = Vec::new();
    let mut events = Vec::new();
    let mut survival = 1.0;
    let mut doubt = 0.0;
    for (ends, counts) in bounds(edges).windows(2).zip(totals.counts.as_chunks().0) {
        let [
            censored,
            censored_places,
            censored_squares,
            ended,
            ended_places,
            ended_squares,
        ] = *counts;
        let places = [(censored, censored_places), (ended, ended_places)];
        let places = places.map(|(rows, places)| places as f64 / rows as f64);
        for (event, rows) in [censored, ended].into_iter().enumerate() {
            let time = ends[1] - (ends[1] - ends[0]) * (1.0 - places[event] / STEPS);
            times.extend(std::iter::repeat_n(time.min(ends[1]), rows as usize));
            events.resize(times.len(), event as f64);
        }
        if ended > 0 && ends[1] <= last_asked {
            let [events_first, events_last] =
                [at_risk, at_risk - censored].map(|rows| 1.0 - ended as f64 / rows as f64);
            // Some places are all the same just if their variance is 0.
            let is_tied = u128::from(censored + ended)
                * u128::from(censored_squares + ended_squares)
                == u128::from(censored_places + ended_places).pow(2);
            doubt = doubt * events_first
                + survival * (events_first - events_last) * f64::from(!is_tied);
            survival *= events_first;
            if doubt > MAX_DOUBT {
                return None;
            }
        }
        at_risk -= censored + ended;
    }
    Some([times, events])
}

/// The start of the first stretch, and then the end of each.
fn bounds(edges: &Edges) -> Vec<f64> {
    let mut bounds = vec![0.0];
    let mut start = 0.0;
    for &edge in &edges.times {
        let step = (edge - start) / STRETCHES as f64;
        bounds.extend((1..STRETCHES).map(|at| start + step * at as f64));
        bounds.push(edge);
        start = edge;
    }
    bounds.push(2.0 * start);
    bounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_that_only_have_the_same_mean_are_no_tie() {
        let edges = Edges::new(&[1024.0]);
        let gives_a_curve = |kinds: &[(usize, f64, f64)]| {
            let rows = kinds
                .iter()
                .flat_map(|&(rows, time, event)| vec![(time, event); rows]);
            spread(&edges, &count(&edges, rows).expect("valid")).is_some()
        };
        assert!(gives_a_curve(&[
            (200, 4.0, 1.0),
            (200, 4.0, 0.0),
            (200, 2000.0, 0.0)
        ]));
        assert!(!gives_a_curve(&[
            (100, 2.0, 1.0),
            (200, 4.0, 0.0),
            (100, 6.0, 1.0),
            (200, 2000.0, 0.0)
        ]));
    }
}

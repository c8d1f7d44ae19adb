//! The least and the most that the joined table's curve can be, whatever the order of the times
//! inside each site's intervals.
//!
//! An event lowers a curve more, the fewer are still followed. So the curve is lowest if everybody
//! is censored at the start of their interval and has their event at its end, and highest the other
//! way round. Each bound is the exact curve of that table. A slot is the time up to one edge from
//! the edge before.

use super::site::{Curve, Interval};

/// By edge, the two ends of the range.
pub fn bounds(curves: &[Curve], edges: usize) -> Vec<[f64; 2]> {
    if let [only] = curves {
        return of_one_site(only, edges);
    }
    let people = curves.iter().map(Curve::rows).sum();
    let spans: Vec<_> = curves.iter().flat_map(|it| spans(it, edges)).collect();
    let ends = lowest(&spans, people, edges).into_iter();
    let ends = ends.zip(highest(&spans, people, edges));
    ends.map(|(low, high)| [low.min(high), high]).collect()
}

/// An interval, with its first and last slot. One with no end lasts beyond the last edge.
struct Span<'a> {
    first: usize,
    last: usize,
    interval: &'a Interval,
}

fn spans(curve: &Curve, edges: usize) -> Vec<Span<'_>> {
    let mut spans = Vec::new();
    let mut first = 0;
    for interval in &curve.intervals {
        let last = interval.end.unwrap_or(edges);
        spans.push(Span {
            first,
            last,
            interval,
        });
        first = last + 1;
    }
    spans
}

/// A site has told how far its own curve falls in each interval.
fn of_one_site(curve: &Curve, edges: usize) -> Vec<[f64; 2]> {
    let mut bounds = Vec::new();
    let mut height = 1.0;
    for Span { last, interval, .. } in spans(curve, edges) {
        let is_untold = interval.end.is_none() && interval.events > 0;
        let end = if is_untold {
            0.0
        } else {
            height * interval.survival
        };
        bounds.resize(last, [end, height]);
        bounds.push([end; 2]);
        height = end;
    }
    bounds.truncate(edges);
    bounds
}

/// The events of an interval that goes on past an edge are put just at that edge.
fn lowest(spans: &[Span], people: u64, edges: usize) -> Vec<f64> {
    let mut censored = vec![0; edges + 1];
    let mut begun = vec![0; edges + 1];
    let mut ended = vec![0; edges + 1];
    for span in spans {
        censored[span.first] += span.interval.censored;
        begun[span.first] += span.interval.events;
        ended[span.last] += span.interval.events;
    }
    let mut curve = Vec::new();
    let mut at_risk = people;
    let mut survival = 1.0;
    let mut pending = 0;
    for slot in 0..edges {
        at_risk -= censored[slot];
        pending += begun[slot];
        curve.push(survival * spared(pending, at_risk));
        survival *= spared(ended[slot], at_risk);
        at_risk -= ended[slot];
        pending -= ended[slot];
    }
    curve
}

/// The events of an interval that goes on past an edge are put after that edge.
fn highest(spans: &[Span], people: u64, edges: usize) -> Vec<f64> {
    let mut by_end: Vec<Vec<&Span>> = vec![Vec::new(); edges + 1];
    for span in spans {
        by_end[span.last].push(span);
    }
    let mut censored = vec![0; edges];
    let mut events = vec![0; edges];
    let mut curve = Vec::new();
    let mut survival = 1.0;
    for (edge, ending) in by_end[..edges].iter().enumerate() {
        for span in ending {
            censored[span.last] += span.interval.censored;
            events[span.first] += span.interval.events;
        }
        if ending.iter().any(|span| span.interval.events > 0) {
            let mut at_risk = people;
            survival = 1.0;
            for slot in 0..=edge {
                survival *= spared(events[slot], at_risk);
                at_risk -= events[slot] + censored[slot];
            }
        }
        curve.push(survival);
    }
    curve
}

fn spared(events: u64, at_risk: u64) -> f64 {
    1.0 - events as f64 / at_risk.max(1) as f64
}

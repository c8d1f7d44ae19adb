//! One curve from each site's intervals.
//!
//! In each interval, the share that survives is the mean of the sites' own shares, weighted by how
//! many each had at risk. With one site that is its exact curve, and so it is with several if
//! nobody is censored inside the interval. Where a site's interval spans another's edge, its people
//! are taken to leave evenly.
//!
//! Some things that a site does not tell could move the curve: when the events of an interval that
//! spans an edge happened, and how long people were followed where its own curve does not fall or
//! has no end. So each point has a range, from the best and the worst of those.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::edges::Edges;
use super::site::{Curve, Interval};
use crate::base::util::json_number;
use crate::stats::fit::NORMAL_REACH;

/// The most that the unknown order of events inside an interval may move a point that is given.
const MAX_DOUBT: f64 = 0.01;
/// Where the sites have cut time finely, that takes several events all at the worst time, and the
/// real error is a fraction of it. Such a point is given with its range.
const MAX_DOUBT_IF_FINE: f64 = 0.05;

/// The pooled curve at one edge.
#[derive(Clone, Copy)]
struct Point {
    edge: usize,
    survival: f64,
    /// Of the log of the survival.
    variance: f64,
    /// The least and the most that the survival may be.
    between: [f64; 2],
    /// Those who are followed beyond this edge, if every site has told that.
    at_risk: Option<u64>,
}

/// Goes through one site's intervals, edge by edge.
struct Reader<'a> {
    edges: &'a Edges,
    /// The one that it is in, and those after it.
    intervals: &'a [Interval],
    start: f64,
    /// At that start.
    at_risk: u64,
    /// The share of the interval that is behind it.
    done: f64,
}

/// One site's part in the stretch between two edges.
struct Part {
    /// Those at risk, with the censored counted for the time that they were.
    exposed: f64,
    /// The fewest and the most that those may be.
    exposed_between: [f64; 2],
    /// The fewest and the most that may have been at risk when another site had its events.
    present_between: [f64; 2],
    survival: f64,
    variance: f64,
}

/// `{n, events, median, median_between, points}`. A point that cannot be given closely enough has
/// only the range in which it lies.
pub fn result(curves: &[Curve], asked: &[f64]) -> Value {
    let edges = Edges::new(asked);
    let points = pooled(curves, &edges);
    let is_fine = points.len() > edges.asked.len();
    let allowed = match curves {
        [_] => 0.0,
        _ if is_fine => MAX_DOUBT_IF_FINE,
        _ => MAX_DOUBT,
    };
    let mut shown = Vec::new();
    for point in &points {
        if edges.asked.binary_search(&point.edge).is_ok() {
            shown.push(point.json(edges.times[point.edge], allowed));
        }
    }
    let intervals = curves.iter().flat_map(|curve| &curve.intervals);
    let mut open = intervals.clone().filter(|it| it.end.is_none());
    let has_later_events = open.any(|it| it.events > 0);
    let mut result = json!({
        "n": curves.iter().map(Curve::rows).sum::<u64>(),
        "events": intervals.map(|it| it.events).sum::<u64>(),
        "median": null,
    });
    if let [
        Curve {
            median: Some(median),
            ..
        },
    ] = curves
    {
        result["median"] = json_number(*median);
    } else if has_later_events || points.iter().any(|point| point.between[0] <= 0.5) {
        let between = median_range(&points, &edges);
        result["median"] = json!(median(&points, &edges).filter(|_| is_fine));
        result["median_between"] = json!(between.map(|time| time.map(json_number)));
    }
    result["points"] = shown.into();
    result
}

/// The curve at each time that was asked for, and at each other edge of some site.
fn pooled(curves: &[Curve], edges: &Edges) -> Vec<Point> {
    let intervals = curves.iter().flat_map(|curve| &curve.intervals);
    let mut places: BTreeSet<_> = intervals.filter_map(|it| it.end).collect();
    places.extend(&edges.asked);
    let mut readers: Vec<_> = curves.iter().map(|it| Reader::new(it, edges)).collect();
    let mut survival = 1.0;
    let mut range = [1.0; 2];
    let mut outer = [1.0; 2];
    let mut variance = 0.0;
    let mut points = Vec::new();
    for edge in places {
        let parts: Vec<_> = readers.iter_mut().map(|it| it.advance(edge)).collect();
        let usual = share_spared(&parts, |part| part.exposed);
        survival *= usual;
        for (at, end) in outer.iter_mut().enumerate() {
            // The curve is lowest if the sites that fare better lose their people early.
            let side = |part: &Part| if part.survival >= usual { at } else { 1 - at };
            *end *= share_spared(&parts, |part| part.present_between[side(part)]);
        }
        // That takes all the censored to leave at the worst time, so it counts only where the
        // sites differ widely.
        let is_unsteady = outer
            .iter()
            .any(|end| (end - survival).abs() > MAX_DOUBT_IF_FINE);
        for (at, end) in range.iter_mut().enumerate() {
            *end *= share_spared(&parts, |part| part.exposed_between[at]);
        }
        let spared: f64 = parts.iter().map(|it| it.exposed * it.survival).sum();
        if spared > 0.0 {
            for part in &parts {
                variance += (part.exposed * part.survival / spared).powi(2) * part.variance;
            }
        }
        points.push(Point {
            edge,
            survival,
            variance,
            between: widened(if is_unsteady { outer } else { range }, &readers),
            at_risk: readers.iter().map(Reader::at_risk).sum(),
        });
    }
    points
}

fn share_spared(parts: &[Part], exposed: impl Fn(&Part) -> f64) -> f64 {
    let all: f64 = parts.iter().map(&exposed).sum();
    let spared: f64 = parts.iter().map(|it| exposed(it) * it.survival).sum();
    if all > 0.0 { spared / all } else { 1.0 }
}

/// Allows for the events that may have happened before the readers' edge, or after it.
fn widened(range: [f64; 2], readers: &[Reader]) -> [f64; 2] {
    let (open, closed): (Vec<_>, Vec<_>) = readers.iter().partition(|it| it.is_past_its_end());
    let followed: f64 = closed.iter().map(|it| it.followed()).sum();
    let mut between = range;
    for reader in closed.iter().filter(|it| it.followed() > 0.0) {
        for (at, ratio) in reader.doubt().into_iter().enumerate() {
            between[at] += range[at] * (ratio - 1.0) * reader.followed() / followed;
        }
    }
    // At worst these events all happened just now, when fewest were at risk.
    let untimed: f64 = open.iter().map(|it| it.intervals[0].events as f64).sum();
    if untimed > 0.0 {
        between[0] *= followed / (followed + untimed);
    }
    between.map(|end| end.clamp(0.0, 1.0))
}

/// The last edge that is surely before the median, and the first that is surely not, if any.
fn median_range(points: &[Point], edges: &Edges) -> [Option<f64>; 2] {
    let before = points.iter().rfind(|point| point.between[0] > 0.5);
    let after = points.iter().find(|point| point.between[1] <= 0.5);
    let [before, after] = [before, after].map(|it| it.map(|point| edges.times[point.edge]));
    [before.or(Some(0.0)), after]
}

/// Read between two edges.
fn median(points: &[Point], edges: &Edges) -> Option<f64> {
    let at = points.iter().position(|point| point.survival <= 0.5)?;
    let after = points[at];
    if after.doubt() > MAX_DOUBT_IF_FINE {
        return None;
    }
    let before = at.checked_sub(1).map(|at| points[at]);
    let (start, height) = before.map_or((0.0, 1.0), |it| (edges.times[it.edge], it.survival));
    let share = (height - 0.5) / (height - after.survival);
    Some(start + share * (edges.times[after.edge] - start))
}

impl Point {
    fn doubt(&self) -> f64 {
        let [low, high] = self.between;
        f64::max(self.survival - low, high - self.survival)
    }

    /// The interval is on the scale of log(-log), as in SAS, Stata and lifelines.
    fn json(&self, time: f64, allowed: f64) -> Value {
        let time = json_number(time);
        if self.doubt() > allowed {
            return json!({
                "time": time, "survival": null, "low": null, "high": null, "at_risk": null,
                "between": self.between,
            });
        }
        let reach = NORMAL_REACH * self.variance.sqrt() / self.survival.ln();
        let [low, high] = [-reach, reach].map(|reach| {
            if reach.is_finite() {
                self.survival.powf(reach.exp())
            } else {
                self.survival
            }
        });
        let mut point = json!({
            "time": time,
            "survival": json_number(self.survival),
            "low": json_number(low),
            "high": json_number(high),
            "at_risk": self.at_risk,
        });
        if self.doubt() > MAX_DOUBT {
            point["between"] = json!(self.between);
        }
        point
    }
}

impl<'a> Reader<'a> {
    fn new(curve: &'a Curve, edges: &'a Edges) -> Self {
        Self {
            edges,
            intervals: &curve.intervals,
            start: 0.0,
            at_risk: curve.rows(),
            done: 0.0,
        }
    }

    /// Goes on to the next edge. None of the site's own may be skipped.
    fn advance(&mut self, edge: usize) -> Part {
        let interval = self.intervals[0];
        let time = self.edges.times[edge];
        let untold = [self.at_risk - interval.censored, self.at_risk].map(|it| it as f64);
        let Some(end) = interval.end else {
            // Nothing is known of when these people leave.
            self.done = 1.0;
            return Part {
                exposed: untold[0].midpoint(untold[1]),
                exposed_between: untold,
                present_between: untold,
                survival: 1.0,
                variance: 0.0,
            };
        };
        let share = (time - self.start) / (self.edges.times[end] - self.start);
        let done = if edge == end || !share.is_finite() {
            1.0
        } else {
            share
        };
        let censored = interval.censored as f64;
        // As many as would give this fall with these events, beside the actuary's count.
        let scale = match interval.events as f64 / (1.0 - interval.survival) {
            exposed if exposed.is_finite() => exposed / (self.at_risk as f64 - censored / 2.0),
            _ => 1.0,
        };
        let before = self.height(self.done);
        let exposed = scale * (self.followed() - censored * (done - self.done) / 2.0);
        let part = Part {
            exposed,
            present_between: untold.map(|it| it - self.done * interval.events as f64),
            exposed_between: match interval.events {
                0 => untold,
                _ => [exposed; 2],
            },
            survival: if before > 0.0 {
                self.height(done) / before
            } else {
                1.0
            },
            variance: interval.variance * (done - self.done),
        };
        self.done = done;
        if edge == end {
            self.at_risk -= interval.leaving();
            self.intervals = &self.intervals[1..];
            self.start = time;
            self.done = 0.0;
        }
        part
    }

    /// The site's curve after this share of the interval, over its height at the start.
    fn height(&self, share: f64) -> f64 {
        1.0 - share * (1.0 - self.intervals[0].survival)
    }

    /// Whether it is beyond the site's last cut.
    fn is_past_its_end(&self) -> bool {
        self.intervals[0].end.is_none() && self.done > 0.0
    }

    /// About how many are still at risk.
    fn followed(&self) -> f64 {
        self.at_risk as f64 - self.done * self.intervals[0].leaving() as f64
    }

    fn at_risk(&self) -> Option<u64> {
        (self.done == 0.0 || self.intervals[0].leaving() == 0).then_some(self.at_risk)
    }

    /// The least and the most that the site's curve may be here, over what it was taken to be.
    fn doubt(&self) -> [f64; 2] {
        let interval = self.intervals[0];
        if self.done == 0.0 || interval.events == 0 {
            return [1.0; 2];
        }
        let height = self.height(self.done).max(f64::MIN_POSITIVE);
        [interval.survival / height, 1.0 / height]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASKED: [f64; 2] = [100.0, 200.0];

    fn people(count: u32, first: f64, last: f64, is_an_event: bool) -> Vec<(f64, bool)> {
        let time = |at| first + (last - first) * f64::from(at) / f64::from(count);
        (0..count).map(|at| (time(at), is_an_event)).collect()
    }

    #[test]
    fn a_site_that_lost_most_people_before_another_had_its_events_gives_no_point() {
        let edges = Edges::new(&ASKED);
        let late = [
            people(50, 10.0, 60.0, true),
            people(50, 300.0, 400.0, false),
        ];
        let early = [
            people(5, 1.0, 1.0, true),
            people(300, 2.0, 2.0, false),
            people(20, 300.0, 400.0, false),
        ];
        let sites = [late.concat(), early.concat()].map(|mut rows| {
            Curve::new(&mut rows, &edges).with_edges(|edge| edges.asked.contains(&edge))
        });
        let point = &result(&sites, &ASKED)["points"][0];
        assert!(point["survival"].is_null(), "{point}");
    }

    /// The other site loses half of its people by the last time.
    #[test]
    fn a_site_that_does_not_tell_when_its_people_left_widens_the_range() {
        let edges = Edges::new(&ASKED);
        let is_asked = |edge| edges.asked.contains(&edge);
        let other = [
            people(50, 1.0, 199.0, true),
            people(50, 300.0, 400.0, false),
        ]
        .concat();
        for (censored_from, events_from, events) in [
            (0.1, 0.0, 0),
            (500.0, 0.0, 0),
            (0.1, 199.0, 20),
            (500.0, 500.0, 20),
        ] {
            let own = [
                people(300, censored_from, censored_from + 0.5, false),
                people(events, events_from, events_from + 0.5, true),
            ]
            .concat();
            let curve = |rows: &[(f64, bool)]| Curve::new(&mut rows.to_vec(), &edges);
            let joined = [curve(&[&other[..], &own].concat()).with_edges(is_asked)];
            let truth = result(&joined, &ASKED)["points"][1]["survival"].as_f64();
            let sites = [
                curve(&other).with_edges(is_asked),
                curve(&own).with_edges(|_| false),
            ];
            let point = &result(&sites, &ASKED)["points"][1];
            assert!(point["survival"].is_null(), "{point}");
            let [low, high] = [0, 1].map(|end| point["between"][end].as_f64().expect("a range"));
            let truth = truth.expect("exact");
            assert!(
                (low - 1e-9..high + 1e-9).contains(&truth),
                "{truth} {point}"
            );
        }
    }
}

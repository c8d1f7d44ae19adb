//! One curve from each site's intervals.
//!
//! In each interval, the share that survives is the mean of the sites' own shares, weighted by how
//! many each had at risk. With one site that is its exact curve, and so it is with several if
//! nobody is censored inside the interval. Where a site's interval spans another's edge, its people
//! are taken to leave evenly.
//!
//! That is an estimate, since no site tells the order of its people's times. So each point is held
//! against its [`bounds`], and is given only if those are close.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::bounds::bounds;
use super::edges::Edges;
use super::site::{Curve, HALF, Interval};
use crate::base::util::json_number;
use crate::stats::fit::NORMAL_REACH;

/// How far a point may lie from either of its bounds.
const MAX_DOUBT: f64 = 0.01;
/// Small sites cannot cut time finely enough for that. Where they have cut it as finely as they can,
/// a point may lie as far off as its standard error, up to this, and is given with its bounds.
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

/// How near its bounds a point must be, to be given.
#[derive(Clone, Copy)]
enum Precision {
    Exact,
    Close,
    /// Close, or within its standard error.
    OfChance,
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
    survival: f64,
    variance: f64,
}

/// `{n, events, median, median_between, points}`. A point that cannot be given closely enough has
/// only the range in which it lies.
pub fn result(curves: &[Curve], asked: &[f64]) -> Value {
    let edges = Edges::new(asked);
    let points = pooled(curves, &edges);
    let is_fine = points.len() > edges.asked.len();
    let precision = match curves {
        [_] => Precision::Exact,
        _ if is_fine => Precision::OfChance,
        _ => Precision::Close,
    };
    let mut shown = Vec::new();
    for point in &points {
        if edges.asked.binary_search(&point.edge).is_ok() {
            shown.push(point.json(edges.times[point.edge], precision));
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
    } else if has_later_events || points.iter().any(|point| point.between[0] <= HALF) {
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
    let bounds = bounds(curves, edges.times.len());
    let mut variance = 0.0;
    let mut points = Vec::new();
    for edge in places {
        let parts: Vec<_> = readers.iter_mut().map(|it| it.advance(edge)).collect();
        let exposed: f64 = parts.iter().map(|it| it.exposed).sum();
        let spared: f64 = parts.iter().map(|it| it.exposed * it.survival).sum();
        if exposed > 0.0 {
            survival *= spared / exposed;
        }
        if spared > 0.0 {
            for part in &parts {
                variance += (part.exposed * part.survival / spared).powi(2) * part.variance;
            }
        }
        let [low, high] = bounds[edge];
        survival = survival.max(low).min(high);
        points.push(Point {
            edge,
            survival,
            variance,
            between: [low, high],
            at_risk: readers.iter().map(Reader::at_risk).sum(),
        });
    }
    points
}

/// The last edge that is surely before the median, and the first that is surely not, if any.
fn median_range(points: &[Point], edges: &Edges) -> [Option<f64>; 2] {
    let before = points.iter().rfind(|point| point.between[0] > HALF);
    let after = points.iter().find(|point| point.between[1] <= HALF);
    let [before, after] = [before, after].map(|it| it.map(|point| edges.times[point.edge]));
    [before.or(Some(0.0)), after]
}

/// Read between two edges, unless pooling leaves more doubt there than chance does.
fn median(points: &[Point], edges: &Edges) -> Option<f64> {
    let at = points.iter().position(|point| point.survival <= HALF)?;
    let after = points[at];
    if after.doubt() > MAX_DOUBT_IF_FINE.max(NORMAL_REACH * after.error()) {
        return None;
    }
    let before = at.checked_sub(1).map(|at| points[at]);
    let (start, height) = before.map_or((0.0, 1.0), |it| (edges.times[it.edge], it.survival));
    let share = ((height - 0.5) / (height - after.survival)).min(1.0);
    Some(start + share * (edges.times[after.edge] - start))
}

impl Point {
    fn doubt(&self) -> f64 {
        let [low, high] = self.between;
        f64::max(self.survival - low, high - self.survival)
    }

    /// Greenwood's standard error.
    fn error(&self) -> f64 {
        self.survival * self.variance.sqrt()
    }

    fn is_within(&self, precision: Precision) -> bool {
        self.doubt()
            <= match precision {
                Precision::Exact => 0.0,
                Precision::Close => MAX_DOUBT,
                Precision::OfChance => MAX_DOUBT.max(self.error()).min(MAX_DOUBT_IF_FINE),
            }
    }

    /// The interval is on the scale of log(-log), as in SAS, Stata and lifelines.
    fn json(&self, time: f64, precision: Precision) -> Value {
        let time = json_number(time);
        if !self.is_within(precision) {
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
        let Some(end) = interval.end else {
            // Nothing is known of when these people leave.
            self.done = 1.0;
            return Part {
                exposed: self.at_risk as f64 - interval.censored as f64 / 2.0,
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

    /// About how many are still at risk.
    fn followed(&self) -> f64 {
        self.at_risk as f64 - self.done * self.intervals[0].leaving() as f64
    }

    fn at_risk(&self) -> Option<u64> {
        (self.done == 0.0 || self.intervals[0].leaving() == 0).then_some(self.at_risk)
    }
}

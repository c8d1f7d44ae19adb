//! One site's Kaplan-Meier curve, as what happened in each interval of time.

use std::collections::BTreeSet;
use std::convert::Infallible;

use serde::{Deserialize, Serialize};

use super::edges::{Cut, Edges, Judge, choose};

/// A curve is at its median from here down. A product that is just a half may be rounded up.
pub const HALF: f64 = 0.5 + 1e-12;

/// It stands in saved receipts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Curve {
    /// In order. The last has no end.
    pub intervals: Vec<Interval>,
    /// The first time at which the curve is at a half or below, where that may be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub median: Option<f64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Interval {
    /// The place of its end among the edges.
    pub end: Option<usize>,
    pub events: u64,
    pub censored: u64,
    /// What the curve is multiplied by over it. Where it has no end, that is not told, and is 1.
    pub survival: f64,
    /// The variance of that number's log, by Greenwood's formula.
    pub variance: f64,
}

/// Lets each interval have enough rows, or none.
struct RowCounts {
    /// How many rows have left by each edge.
    left: Vec<u64>,
    all: u64,
    least: u64,
    /// Whether fewer may be left after the last edge. That tells nothing of when they leave.
    spares_the_end: bool,
}

impl Curve {
    /// With an interval for every edge. Each row is a time, and whether it ends in an event.
    pub fn new(rows: &mut [(f64, bool)], edges: &Edges) -> Self {
        rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let ends = (0..edges.times.len()).map(Some).chain([None]);
        let mut intervals: Vec<_> = ends.map(Interval::empty).collect();
        let mut at_risk = rows.len() as f64;
        let mut survival = 1.0;
        let mut median = None;
        for tied in rows.chunk_by(|a, b| a.0 == b.0) {
            let time = tied[0].0;
            let events = tied.iter().filter(|(_, is_an_event)| *is_an_event).count();
            let spared = at_risk - events as f64;
            intervals[edges.times.partition_point(|edge| *edge < time)].extend(&Interval {
                end: None,
                events: events as u64,
                censored: (tied.len() - events) as u64,
                survival: spared / at_risk,
                variance: events as f64 / (at_risk * spared.max(1.0)),
            });
            survival *= spared / at_risk;
            if survival <= HALF {
                median.get_or_insert(time);
            }
            at_risk -= tied.len() as f64;
        }
        Self { intervals, median }.with_edges(|_| true)
    }

    /// Merges the intervals on the two sides of each edge that is not kept.
    pub fn with_edges(mut self, is_kept: impl Fn(usize) -> bool) -> Self {
        let mut open = Interval::empty(None);
        for interval in std::mem::take(&mut self.intervals) {
            open.extend(&interval);
            if interval.end.is_some_and(&is_kept) {
                open.end = interval.end;
                self.intervals.push(open);
                open = Interval::empty(None);
            }
        }
        // Where a curve ends is decided by the last few people.
        self.intervals.push(Interval {
            survival: 1.0,
            variance: 0.0,
            ..open
        });
        self
    }

    /// With as many edges as leave each interval `least` rows, or none. It must have them all yet.
    pub fn coarsened(self, edges: &Edges, least: u64) -> Self {
        let mut counts = RowCounts {
            left: Vec::new(),
            all: 0,
            least,
            spares_the_end: true,
        };
        for interval in &self.intervals {
            counts.all += interval.leaving();
            counts.left.push(counts.all);
        }
        let mut shown = BTreeSet::new();
        for candidates in [&edges.asked, &edges.finer()] {
            let Ok(()) = choose(candidates, &mut shown, &mut counts);
            counts.spares_the_end = false;
        }
        self.with_edges(|edge| shown.contains(&edge))
    }

    pub fn rows(&self) -> u64 {
        self.intervals.iter().map(Interval::leaving).sum()
    }

    /// Whether a peer's curve is one that some rows could give.
    pub fn suits(&self, edges: &Edges) -> bool {
        const MAX_ROWS: u64 = u32::MAX as u64;
        let Some((last, closed)) = self.intervals.split_last() else {
            return false;
        };
        let is_sound = |it: &Interval| {
            (0.0..=1.0).contains(&it.survival) && it.events.max(it.censored) <= MAX_ROWS
        };
        last.end.is_none()
            && closed.is_sorted_by(|a, b| a.end < b.end)
            && closed
                .iter()
                .all(|it| it.end.is_some_and(|end| end < edges.times.len()))
            && self.intervals.iter().all(is_sound)
    }
}

impl Interval {
    pub fn leaving(&self) -> u64 {
        self.events + self.censored
    }

    fn empty(end: Option<usize>) -> Self {
        Self {
            end,
            events: 0,
            censored: 0,
            survival: 1.0,
            variance: 0.0,
        }
    }

    fn extend(&mut self, later: &Self) {
        self.events += later.events;
        self.censored += later.censored;
        self.survival *= later.survival;
        self.variance += later.variance;
    }
}

impl RowCounts {
    fn between(&self, from: Option<usize>, to: Option<usize>) -> u64 {
        let left_by = |edge: Option<usize>| self.left.get(edge?).copied();
        left_by(to)
            .unwrap_or(self.all)
            .saturating_sub(left_by(from).unwrap_or(0))
    }
}

impl Judge for RowCounts {
    type Error = Infallible;

    fn is_crowded(&mut self, from: Option<usize>, to: Option<usize>) -> Result<bool, Infallible> {
        Ok(self.between(from, to) >= self.least)
    }

    fn allows(&mut self, Cut { before, at, after }: Cut) -> Result<bool, Infallible> {
        let is_enough = |rows: u64| rows == 0 || rows >= self.least;
        let is_the_end = self.spares_the_end && after.is_none();
        Ok(is_enough(self.between(before, Some(at)))
            && (is_the_end || is_enough(self.between(Some(at), after))))
    }
}

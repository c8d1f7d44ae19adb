//! Quantiles. A site that is asked alone draws one, with its interval. Draws cannot be pooled, so
//! the quantile of several sites is read from their trees of counts.

use super::layout::{Layout, Origin, Range};
use super::pool::{Pool, Site};
use crate::stats::private::estimand::{Bounds, Estimate};
use crate::stats::private::rank_tree::{self, FAN};

/// An end of an interval that is past the range by this share of it is left open.
const OVERREACH: f64 = 0.1;

struct Cell {
    low: f64,
    high: f64,
    count: f64,
}

pub fn quantile(pool: &Pool, q: f64) -> Estimate {
    let site = &pool.sites[0];
    match site.tally.layout {
        Layout::Drawn(range) if pool.cuts().next().is_some() => {
            drawn(site.extra[0], site.extra[2], range)
        }
        Layout::Drawn(range) => drawn(site.extra[0], site.extra[1], range),
        _ => of_trees(pool, q),
    }
}

/// The interval that reaches this far to each side of a drawn quantile.
pub fn interval_around(value: f64, reach: f64, range: Range) -> Bounds {
    let overreach = OVERREACH * (range.high - range.low);
    let mut ends = [value - reach, value + reach];
    if ends[0] < range.low - overreach {
        ends[0] = f64::NEG_INFINITY;
    }
    if ends[1] > range.high + overreach {
        ends[1] = f64::INFINITY;
    }
    ends
}

fn drawn(value: f64, reach: f64, range: Range) -> Estimate {
    let [low, high] = interval_around(value, reach, range);
    match range.origin {
        Origin::Certain => Estimate::new(value, [low.max(range.low), high.min(range.high)]),
        // So few rows say nothing of their bounds either.
        Origin::Found if low.is_infinite() && high.is_infinite() => Estimate::UNKNOWN,
        Origin::Found | Origin::Stated => Estimate::new(value, [low, high]),
    }
}

fn of_trees(pool: &Pool, q: f64) -> Estimate {
    let mut cells: Vec<_> = pool.sites.iter().flat_map(cells).collect();
    let n: f64 = cells.iter().map(|cell| cell.count).sum();
    // The running count has the noise of the coarse cells on each side, and of part of one more.
    let tallies = (FAN + 1) as f64 * q.max(1.0 - q).powi(2) + FAN as f64 / 4.0;
    let margin = pool.margin() * tallies.sqrt() + 1.0;
    if pool.has_found_bounds() && n < margin {
        return Estimate::UNKNOWN;
    }
    // Half a row from each end, so that 0 and 1 find the first and the last value.
    let value = value_at(&mut cells, (q * n).max(0.5).min(n - 0.5), Cell::middle);
    let first = q * n - margin - ((1.0 - q) * pool.unseen).max(0.0);
    let last = q * n + margin + (q * pool.unseen).max(0.0);
    let first = if first > 0.0 {
        first
    } else {
        f64::NEG_INFINITY
    };
    let last = if last < n { last } else { f64::INFINITY };
    let low = value_at(&mut cells, first, |cell| cell.low);
    let high = value_at(&mut cells, last, |cell| cell.high);
    Estimate::new(value, [low, high])
}

impl Cell {
    /// Or its one end, if it has no other.
    fn middle(&self) -> f64 {
        if self.low.is_infinite() {
            self.high
        } else if self.high.is_infinite() {
            self.low
        } else {
            self.low.midpoint(self.high)
        }
    }
}

/// The value of this rank, if each cell's rows were all at its `place`.
fn value_at(cells: &mut [Cell], rank: f64, place: fn(&Cell) -> f64) -> f64 {
    cells.sort_by(|a, b| place(a).total_cmp(&place(b)));
    let last = cells.len() - 1;
    if rank == f64::INFINITY {
        return place(&cells[last]);
    }
    place(&cells[rank_tree::crossing(cells.iter().map(|cell| cell.count), rank).min(last)])
}

/// A site's fine cells, and one on each side for the values outside its range.
fn cells(site: &Site) -> Vec<Cell> {
    let range = site.tally.layout.ranges()[0];
    let width = (range.high - range.low) / (FAN * FAN) as f64;
    let mut cells = Vec::new();
    for (at, count) in rank_tree::cells(&site.noisy[2..]).into_iter().enumerate() {
        let low = range.low + width * at as f64;
        cells.push(Cell {
            low,
            high: low + width,
            count,
        });
    }
    let [below, above] = [site.noisy[0], site.noisy[1]];
    let [under, over] = [below, above].map(|count| match range.origin {
        Origin::Certain => 0.0,
        Origin::Stated if count <= site.noise.above(0.01) => 0.0,
        Origin::Stated | Origin::Found => f64::INFINITY,
    });
    cells.push(Cell {
        low: range.low - under,
        high: range.low,
        count: below,
    });
    cells.push(Cell {
        low: range.high,
        high: range.high + over,
        count: above,
    });
    cells
}

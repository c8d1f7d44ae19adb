//! Sums, means and variances.
//!
//! Each tally is a noisy weight at a known place, whichever site's it is and whatever its bounds.
//! An interval holds both the statistic of the clamped values and that of the values as they are.

use super::knots::{self, Knots};
use super::layout::{Layout, Origin};
use super::pool::{Pool, Site};
use crate::stats::private::estimand::{Bounds, Estimate};

/// A weight, and the margin of its noise.
#[derive(Clone, Copy)]
struct Mass {
    weight: f64,
    margin: f64,
    /// Their mean is what it adds to a sum, and their product what it adds to a sum of squares.
    ends: [f64; 2],
}

/// Where the weights at the knots are put.
#[derive(Clone, Copy)]
enum View {
    /// Those that stand out, at the bounds.
    Clamped,
    /// The same, but at their own places where nobody asked for those bounds.
    Best,
    /// All that are within reach, at their own places.
    Unclamped,
}

pub fn sum(pool: &Pool) -> Estimate {
    if is_lost(pool) {
        return Estimate::UNKNOWN;
    }
    let value = total(&masses(pool, View::Best), Mass::place).weight;
    let [low, high] = hull(pool, |masses| {
        let sum = total(masses, Mass::place);
        [sum.weight - sum.margin, sum.weight + sum.margin]
    });
    let [least, most] = extent(pool);
    let unseen = pool.unseen_in_a_total();
    // A product of zero and infinity is NaN, which `min` and `max` pass over.
    let ends = [
        low + (unseen * least).min(0.0),
        high + (unseen * most).max(0.0),
    ];
    Estimate::new(value, opened(pool, ends))
}

pub fn mean(pool: &Pool) -> Estimate {
    if is_lost(pool) {
        return Estimate::UNKNOWN;
    }
    let best = masses(pool, View::Best);
    let [low, high] = hull(pool, |masses| average_span(masses, Mass::place));
    let [least, most] = extent(pool);
    let share = unseen_share(pool, &best);
    let ends = [
        low + share * (least - low).min(0.0),
        high + share * (most - high).max(0.0),
    ];
    Estimate::new(centre(&best), opened(pool, ends))
}

pub fn variance(pool: &Pool) -> Estimate {
    if is_lost(pool) {
        return Estimate::UNKNOWN;
    }
    let best = masses(pool, View::Best);
    let middle = centre(&best);
    let [low, high] = hull(pool, |masses| {
        let middle = centre(masses);
        let [low, high] = average_span(masses, |mass| mass.square_about(middle));
        // The squares are taken about a mean that is itself uncertain.
        let [left, right] = average_span(masses, Mass::place);
        let doubt = ((right - left) / 2.0).powi(2);
        [low - doubt, high + doubt]
    });
    let [least, most] = extent(pool);
    let farthest = (middle - least).max(most - middle).powi(2);
    let share = unseen_share(pool, &best);
    let mut high = high + share * (farthest - high).max(0.0);
    if opened(pool, [0.0; 2]) != [0.0; 2] {
        high = f64::INFINITY;
    }
    let n = total(&best, |_| 1.0).weight.max(2.0);
    let squares = total(&best, |mass| mass.square_about(middle));
    let value = above_zero(squares.weight / n, squares.margin / n / 4.0);
    let value = value.min(((most - least) / 2.0).powi(2));
    Estimate::new(value, [low.max(0.0) * (1.0 - share), high]).map(|x| x * n / (n - 1.0))
}

/// The blocks whose logic gave no number, if they stand out from noise at this chance.
pub fn failed_blocks(site: &Site, chance: f64) -> f64 {
    let Some(blocks) = site.tally.blocks else {
        return 0.0;
    };
    let failed = f64::from(blocks) - total(&site_masses(site, View::Clamped), |_| 1.0).weight;
    if failed > 1.5 * site.noise.above(chance) {
        failed
    } else {
        0.0
    }
}

impl Mass {
    fn place(&self) -> f64 {
        self.ends[0].midpoint(self.ends[1])
    }

    fn square_about(&self, centre: f64) -> f64 {
        (self.ends[0] - centre) * (self.ends[1] - centre)
    }
}

fn masses(pool: &Pool, view: View) -> Vec<Mass> {
    pool.sites
        .iter()
        .flat_map(|site| site_masses(site, view))
        .collect()
}

fn site_masses(site: &Site, view: View) -> Vec<Mass> {
    let range = site.tally.layout.ranges()[0];
    let [low, high] = [range.low, range.high];
    let inside = match site.tally.layout {
        Layout::Sum(_) => vec![[range.size(); 2]],
        Layout::Mean(_) => vec![[low; 2], [high; 2]],
        _ => vec![[low; 2], [low, high], [high; 2]],
    };
    let margin = site.noise.margin();
    let inside = site.noisy.iter().zip(inside);
    let mut masses: Vec<_> = inside
        .map(|(&weight, ends)| Mass {
            weight,
            margin,
            ends,
        })
        .collect();
    let [below, above] = site.knots();
    for (side, bound, outwards) in [(below, low, -range.radius()), (above, high, range.radius())] {
        for (knot, &weight) in side.weights.iter().enumerate() {
            if let Some(distance) = distance(side, knot, view, range.origin) {
                masses.push(Mass {
                    weight,
                    margin,
                    ends: [bound + distance * outwards; 2],
                });
            }
        }
    }
    masses
}

/// How far outside its bound a view puts a knot, if it takes the knot at all.
fn distance(side: Knots, knot: usize, view: View, origin: Origin) -> Option<f64> {
    match view {
        View::Unclamped => (knot < side.reach()).then(|| knots::position(knot)),
        _ if !side.stands_out(knot) => None,
        View::Best if origin == Origin::Found && (knot == 0 || side.is_beyond_doubt(knot)) => {
            Some(knots::position(knot))
        }
        View::Best | View::Clamped => Some(0.0),
    }
}

/// The sum of the weights, each times its `value`, with the margin of that sum.
fn total(masses: &[Mass], value: impl Fn(&Mass) -> f64) -> Mass {
    let mut sum = Mass {
        weight: 0.0,
        margin: 0.0,
        ends: [0.0; 2],
    };
    for mass in masses {
        sum.weight += mass.weight * value(mass);
        sum.margin = sum.margin.hypot(mass.margin * value(mass));
    }
    sum
}

/// The mean, or with no weight the middle of the bounds.
fn centre(masses: &[Mass]) -> f64 {
    let [least, most] = span_of(masses.iter().map(Mass::place));
    let n = total(masses, |_| 1.0).weight;
    if n < 0.5 {
        return least.midpoint(most);
    }
    (least + total(masses, |mass| mass.place() - least).weight / n)
        .max(least)
        .min(most)
}

/// Each average m for which the weighted sum of `value - m` is within its margin of zero. This is
/// Fieller's interval for a ratio.
fn average_span(masses: &[Mass], value: impl Fn(&Mass) -> f64) -> Bounds {
    let [least, most] = span_of(masses.iter().map(&value));
    let n = total(masses, |_| 1.0);
    if n.weight <= n.margin {
        return [least, most];
    }
    let average = total(masses, &value).weight / n.weight;
    let about = total(masses, |mass| value(mass) - average);
    let skew: f64 = masses
        .iter()
        .map(|mass| mass.margin.powi(2) * (value(mass) - average))
        .sum();
    let square = n.weight.powi(2) - n.margin.powi(2);
    let root = skew.hypot(square.sqrt() * about.margin);
    [-root, root].map(|root| (average + (root - skew) / square).max(least).min(most))
}

fn span_of(values: impl Iterator<Item = f64>) -> Bounds {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| {
        [low.min(x), high.max(x)]
    })
}

fn hull(pool: &Pool, span: impl Fn(&[Mass]) -> Bounds) -> Bounds {
    let spans = [View::Clamped, View::Unclamped].map(|view| span(&masses(pool, view)));
    span_of(spans.into_iter().flatten())
}

/// Where the values of rows that are in no tally are taken to lie.
fn extent(pool: &Pool) -> Bounds {
    let mut bounds = Vec::new();
    for range in pool.ranges() {
        // People above the cap had no say in bounds that were found.
        let is_blind = range.origin == Origin::Found && pool.cuts().next().is_some();
        let beyond = if is_blind { range.radius() } else { 0.0 };
        bounds.extend([range.low - beyond, range.high + beyond]);
    }
    let seen = masses(pool, View::Best);
    span_of(bounds.into_iter().chain(seen.iter().map(Mass::place)))
}

fn unseen(pool: &Pool) -> f64 {
    let mut unseen = pool.unseen;
    for site in &pool.sites {
        let failed = failed_blocks(site, 0.05);
        if failed > 0.0 {
            unseen += failed + site.noise.margin();
        }
    }
    unseen
}

fn unseen_share(pool: &Pool, masses: &[Mass]) -> f64 {
    let n = total(masses, |_| 1.0).weight.max(1.0);
    1.0 - n / (n + unseen(pool))
}

/// An interval has no end on a side where the values have none.
fn opened(pool: &Pool, [mut low, mut high]: Bounds) -> Bounds {
    // Bounds that were found say nothing of the rows that were left out before.
    let lost: f64 = pool.cuts().map(|left_out| left_out.rows).sum();
    let n = total(&masses(pool, View::Best), |_| 1.0).weight;
    let is_blind = pool.has_found_bounds() && lost > 0.1 * n;
    for site in &pool.sites {
        let [below, above] = site.knots();
        if is_blind || below.is_open_ended() {
            low = f64::NEG_INFINITY;
        }
        if is_blind || above.is_open_ended() {
            high = f64::INFINITY;
        }
    }
    [low, high]
}

/// Whether bounds were found that hold too few rows to be believed, or that miss them widely.
fn is_lost(pool: &Pool) -> bool {
    let mut counted = masses(pool, View::Best);
    // The one tally of a sum counts no rows.
    if pool
        .sites
        .iter()
        .any(|site| matches!(site.tally.layout, Layout::Sum(_)))
    {
        counted.clear();
    }
    let n = total(&counted, |_| 1.0);
    let is_far = pool
        .sites
        .iter()
        .flat_map(Site::knots)
        .any(Knots::is_open_ended);
    pool.has_found_bounds() && (is_far || n.weight < 2.0 * n.margin)
}

/// Noise can make a variance negative. Below `floor`, this bends smoothly towards zero instead.
fn above_zero(x: f64, floor: f64) -> f64 {
    if x >= floor {
        x
    } else {
        floor / (2.0 - x / floor)
    }
}

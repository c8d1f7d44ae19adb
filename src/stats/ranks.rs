//! Ranks across sites. Each site tells the values at a few of its ranks, and what lies between two
//! of those is known to be no lower than the first and no higher than the second.

use serde::{Deserialize, Serialize};

use crate::query::{Measure, Parameter, Plan};

pub const POOLED_QUANTILE: &str = "pooled_quantile";
pub const RANKS: &str = "ranks";

/// Coarse knots stand at least this many values apart, and as far from each end.
const LEAST_GAP: u64 = 5;
/// Fine knots cut the values into this many parts or more, and into less than twice as many.
const FINE_PARTS: u64 = 500;
const MAX_KNOTS: usize = 2 * FINE_PARTS as usize + 1;
const MAX_VALUES: u64 = 1 << 40;
/// The values in a gap are estimated at up to this many points.
const POINTS_IN_A_GAP: u64 = 8;

/// What one site tells of one group's values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sketch {
    n: u64,
    /// Ranks from 0, in order, each with its value.
    knots: Vec<(u64, f64)>,
}

/// Where the values that no knot tells are taken to lie.
#[derive(Clone, Copy)]
pub enum Fill {
    Lowest,
    /// Evenly between their knots. Beyond the last they go on as between the last two.
    Likely,
    Highest,
}

/// Values in order, each with how many times it counts.
pub struct Sample(pub Vec<(f64, f64)>);

/// A quantile of several sites' values.
pub struct Estimate {
    pub value: f64,
    /// How many percentiles it may be off, unless it is exact.
    pub within: Option<f64>,
    /// The true value lies in this range.
    pub window: [f64; 2],
}

impl Sketch {
    /// The coarse knots of `values`, and the fine ones in and beside `window`.
    pub fn of(values: &mut [f64], window: Option<[f64; 2]>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let n = values.len() as u64;
        let mut ranks = coarse_ranks(n);
        if let Some([low, high]) = window {
            let mut fine: Vec<_> = (0..n).step_by(fine_gap(n) as usize).collect();
            fine.push(n - 1);
            let value_at = |at: usize| fine.get(at).map(|&rank| values[rank as usize]);
            for (at, &rank) in fine.iter().enumerate() {
                let before = at.checked_sub(1).and_then(value_at);
                let after = value_at(at + 1);
                let is_near = after.is_none_or(|x| x >= low) && before.is_none_or(|x| x <= high);
                let is_amid_ties = before.is_some() && before == after;
                if is_near && !is_amid_ties {
                    ranks.push(rank);
                }
            }
            ranks.sort_unstable();
            ranks.dedup();
        }
        let knots = ranks.into_iter().map(|rank| (rank, values[rank as usize]));
        Self {
            n,
            knots: knots.collect(),
        }
    }

    /// Keeps the coarse knots whose ranks are not withheld, and says whether any is left.
    pub fn coarsen(&mut self, is_withheld: &dyn Fn(usize, u64) -> bool) -> bool {
        let coarse = coarse_ranks(self.n);
        self.knots
            .retain(|(rank, _)| coarse.contains(rank) && !is_withheld(*rank as usize, 1));
        !self.knots.is_empty()
    }

    /// Whether some values could have given it.
    pub fn is_sound(&self) -> bool {
        let knots = &self.knots;
        self.n <= MAX_VALUES
            && knots.len() <= MAX_KNOTS
            && knots.last().is_some_and(|(rank, _)| *rank < self.n)
            && knots.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1)
    }

    /// The most values in a row that it leaves unknown.
    fn widest_gap(&self) -> u64 {
        let open = self.gaps().filter(|gap| gap.low != gap.high);
        open.map(|gap| gap.values).max().unwrap_or(0)
    }

    fn gaps(&self) -> impl Iterator<Item = Gap> {
        (0..=self.knots.len()).map(|at| {
            let before = at.checked_sub(1).map(|at| self.knots[at]);
            let after = self.knots.get(at);
            Gap {
                values: after.map_or(self.n, |knot| knot.0) - before.map_or(0, |knot| knot.0 + 1),
                low: before.map(|knot| knot.1),
                high: after.map(|knot| knot.1),
            }
        })
    }

    /// Where a value below the first and one above the last would be, by the outer knots' slopes.
    fn likely_ends(&self) -> [f64; 2] {
        let mut knots = self.knots.iter().copied();
        let lowest = [knots.clone().next(), knots.clone().nth(1)];
        let highest = [knots.next_back(), knots.next_back()];
        [(lowest, -1.0), (highest, self.n as f64)].map(|([outer, inner], rank)| {
            let (outer_rank, value) = outer.unwrap_or_default();
            let slope = inner.map(|it| (value - it.1) / (outer_rank as f64 - it.0 as f64));
            let end = value + slope.unwrap_or(0.0) * (rank - outer_rank as f64);
            end.clamp(f64::MIN, f64::MAX)
        })
    }
}

/// The values between two knots, or beyond the first or the last.
struct Gap {
    values: u64,
    low: Option<f64>,
    high: Option<f64>,
}

impl Gap {
    fn fill(&self, fill: Fill, ends: [f64; 2], points: &mut Vec<(f64, f64)>) {
        let weight = self.values as f64;
        let low = self.low.unwrap_or(ends[0]);
        let high = self.high.unwrap_or(ends[1]);
        match fill {
            _ if self.values == 0 => {}
            Fill::Lowest => points.push((self.low.unwrap_or(f64::MIN), weight)),
            Fill::Highest => points.push((self.high.unwrap_or(f64::MAX), weight)),
            Fill::Likely if low == high => points.push((low, weight)),
            Fill::Likely => {
                let count = self.values.min(POINTS_IN_A_GAP);
                for at in 1..=count {
                    let share = at as f64 / (count + 1) as f64;
                    points.push((low * (1.0 - share) + high * share, weight / count as f64));
                }
            }
        }
    }
}

impl Sample {
    pub fn of(sites: &[Sketch], fill: Fill) -> Self {
        let mut points = Vec::new();
        for site in sites {
            points.extend(site.knots.iter().map(|&(_, value)| (value, 1.0)));
            let ends = site.likely_ends();
            for gap in site.gaps() {
                gap.fill(fill, ends, &mut points);
            }
        }
        Self::of_points(points)
    }

    /// Sorts the points, and makes one of those that are equal.
    pub fn of_points(mut points: Vec<(f64, f64)>) -> Self {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points.dedup_by(|later, earlier| {
            let is_tied = later.0 == earlier.0;
            if is_tied {
                earlier.1 += later.1;
            }
            is_tied
        });
        Self(points)
    }

    pub fn size(&self) -> f64 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    /// The value that has `rank` others before it.
    pub fn at(&self, rank: f64) -> f64 {
        let mut passed = 0.0;
        for &(value, weight) in &self.0 {
            passed += weight;
            if passed > rank {
                return value;
            }
        }
        self.0.last().map_or(f64::NAN, |(value, _)| *value)
    }

    pub fn count(&self, passes: impl Fn(f64) -> bool) -> f64 {
        let passing = self.0.iter().filter(|(value, _)| passes(*value));
        passing.map(|(_, weight)| weight).sum()
    }
}

impl Estimate {
    pub fn of(sites: &[Sketch], q: f64) -> Self {
        let lowest = Sample::of(sites, Fill::Lowest);
        let highest = Sample::of(sites, Fill::Highest);
        let n = lowest.size();
        let rank = rank_of(q, n);
        let [below, above] = [rank.floor(), rank.ceil()];
        let window = [lowest.at(below), highest.at(above)];
        if window == [highest.at(below), lowest.at(above)] {
            return Self {
                value: between(window, rank),
                within: None,
                window,
            };
        }
        let likely = Sample::of(sites, Fill::Likely);
        let value = among_knots(sites, between([likely.at(below), likely.at(above)], rank));
        let most_below = lowest.count(|x| x < value);
        let fewest_up_to = highest.count(|x| x <= value);
        let off = f64::max(most_below - rank, rank + 1.0 - fewest_up_to);
        Self {
            value,
            within: Some(100.0 * off.max(1.0) / n),
            window,
        }
    }
}

/// How many percentiles a rank among these sites' values may be off, unless it is exact.
pub fn rank_error(sites: &[Sketch]) -> Option<f64> {
    let unknown: f64 = sites.iter().map(|site| site.widest_gap() as f64).sum();
    let all: f64 = sites.iter().map(|site| site.n as f64).sum();
    (unknown > 0.0).then(|| 100.0 * unknown / all)
}

/// A bound on an error, to follow "within".
pub fn percentiles(within: f64) -> String {
    if within <= 1.0 {
        return "one percentile".into();
    }
    format!("{} percentiles", (within * 10.0).ceil() / 10.0)
}

/// The rank, from 0, of the quantile `q` of `n` values. It may lie between two.
pub fn rank_of(q: f64, n: f64) -> f64 {
    let rank = q * (n - 1.0);
    // 1/49 of 49 is the value at rank 1, though the product falls short of that.
    if (rank - rank.round()).abs() <= rank * f64::EPSILON {
        return rank.round();
    }
    rank
}

/// The value at `rank`, given those at the whole ranks on its two sides.
pub fn between([low, high]: [f64; 2], rank: f64) -> f64 {
    if low == high {
        return low;
    }
    low * (1.0 - rank.fract()) + high * rank.fract()
}

/// The ranks that a site tells of `n` values unasked. They are less than a percentile apart, unless
/// that is fewer than [`LEAST_GAP`] values.
pub fn coarse_ranks(n: u64) -> Vec<u64> {
    let fine = fine_gap(n);
    let gap = fine * LEAST_GAP.div_ceil(fine).max(4);
    let ranks: Vec<_> = (gap..n.saturating_sub(gap)).step_by(gap as usize).collect();
    if ranks.is_empty() {
        return vec![n.saturating_sub(1) / 2];
    }
    ranks
}

/// `plan` with each quantile in the form that pools.
pub fn with_pooled_quantiles(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    for metric in &mut plan.metrics {
        if metric.measure.name == "quantile" {
            metric.measure.name = POOLED_QUANTILE.into();
        }
    }
    plan
}

/// Asks for a group's values by rank. With `is_fine` that is all of them, or a thousand at most,
/// and so only for a study that runs on its node.
pub fn ranks_measure(is_fine: bool) -> Measure {
    Measure {
        name: RANKS.into(),
        parameter: Some(Parameter::Number(f64::from(u8::from(is_fine)))),
    }
}

fn fine_gap(n: u64) -> u64 {
    (n / FINE_PARTS).max(1)
}

/// An estimate beyond all the knots might be no possible value. And where values are tied, a point
/// beside them has the rank of the end of their run. Either becomes the nearest knot.
fn among_knots(sites: &[Sketch], estimate: f64) -> f64 {
    let known = sites.iter().flat_map(|site| &site.knots).map(|knot| knot.1);
    let is_inside = known.clone().any(|x| x <= estimate) && known.clone().any(|x| x >= estimate);
    let mut pairs = sites.iter().flat_map(|site| site.knots.windows(2));
    if is_inside && !pairs.any(|pair| pair[0].1 == pair[1].1) {
        // Whole numbers, such as ages, are mostly tied too, even if no two knots are.
        let are_whole = known.clone().all(|x| x.fract() == 0.0);
        return if are_whole {
            estimate.round()
        } else {
            estimate
        };
    }
    let nearest = known.min_by(|a, b| (a - estimate).abs().total_cmp(&(b - estimate).abs()));
    nearest.unwrap_or(estimate)
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_pooled_quantile_keeps_to_its_stated_error_and_a_second_round_brings_that_under_one() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for trial in 0..300 {
            let levels = [3, 40, 1_000_000][trial % 3];
            let mut sites: Vec<Vec<f64>> = Vec::new();
            for site in 0..rng.random_range(2..6) {
                let n = rng.random_range(5..[30, 400, 3000][trial / 100]);
                let values = (0..n).map(|_| f64::from(rng.random_range(0..levels + site * levels)));
                sites.push(values.collect());
            }
            let mut all = sites.concat();
            all.sort_by(f64::total_cmp);
            let q = f64::from(rng.random_range(0..=20)) / 20.0;
            let rank = rank_of(q, all.len() as f64);
            let truth = between([all[rank as usize], all[rank.ceil() as usize]], rank);
            let mut window = None;
            for _ in 0..2 {
                let sketches: Vec<_> = sites.iter_mut().map(|it| Sketch::of(it, window)).collect();
                assert!(sketches.iter().all(Sketch::is_sound));
                let estimate = Estimate::of(&sketches, q);
                let below = all.partition_point(|x| *x < estimate.value) as f64;
                let up_to = all.partition_point(|x| *x <= estimate.value) as f64;
                let off = 100.0 * f64::max(below - rank, rank + 1.0 - up_to) / all.len() as f64;
                match estimate.within {
                    None => assert_eq!(estimate.value, truth),
                    Some(within) => assert!(off <= within && (window.is_none() || within < 1.0)),
                }
                window = Some(estimate.window);
            }
        }
    }
}

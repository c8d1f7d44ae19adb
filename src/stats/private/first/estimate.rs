//! Revision 1's estimates and their 95% intervals. This is post-processing: it sees no row.

use std::collections::{BTreeSet, HashMap};

use super::tally::Tally;
use crate::stats::moments::{Moments, dot, triangle};
use crate::stats::notes::Note;
use crate::stats::private::estimand::{Bounds, Estimand, Estimate, usable};
use crate::stats::private::rank_tree::{FAN, cells, crossing};
use crate::stats::private::stream::Stream;

/// Of this many redrawn estimates, the tenth from each end bounds 95%.
const REDRAWS: usize = 399;

#[derive(Default)]
pub struct Estimator {
    /// Half-widths for sums of noise, by their scales.
    margins: HashMap<Vec<u64>, f64>,
    /// Seeds the redraws, so that finishing the same partials again gives the same intervals.
    estimates: u64,
}

/// All sites' tallies of one metric in one group, added up.
pub struct Pool<'a> {
    tally: &'a Tally,
    totals: Vec<f64>,
    /// Of each site's noise.
    scales: Vec<f64>,
}

impl<'a> Pool<'a> {
    pub fn new(tally: &'a Tally) -> Self {
        Self {
            tally,
            totals: vec![0.0; tally.width()],
            scales: Vec::new(),
        }
    }

    /// Nothing, if the tallies are not as many as they should be.
    pub fn add(&mut self, noisy: &[f64], scale: f64) -> Option<()> {
        for (total, x) in self.totals.iter_mut().zip(noisy) {
            *total += x;
        }
        self.scales.push(scale);
        (noisy.len() == self.totals.len()).then_some(())
    }
}

impl Estimator {
    pub fn estimate(
        &mut self,
        metric: &str,
        estimand: Estimand,
        pool: &Pool,
        notes: &mut BTreeSet<Note>,
    ) -> Option<Vec<Estimate>> {
        if !fits(pool.tally, estimand) {
            return None;
        }
        let floor = match pool.tally {
            Tally::Count | Tally::Bins(_) => 0.0,
            Tally::Sum(_) => f64::MIN,
            _ => return Some(self.redrawn(metric, estimand, pool, notes)),
        };
        let margin = self.margin(&pool.scales, pool.tally.step());
        let estimates = pool.totals.iter().map(|&total| {
            Estimate {
                value: total,
                low: total - margin,
                high: total + margin,
            }
            .map(|x| x.max(floor))
        });
        Some(estimates.collect())
    }

    /// The distance that the summed noise stays within 95% of the time, in whole steps.
    fn margin(&mut self, scales: &[f64], step: f64) -> f64 {
        let key = scales.iter().chain([&step]).map(|x| x.to_bits()).collect();
        *self.margins.entry(key).or_insert_with(|| match scales {
            // P(|Z| > k) = 2 q^(k + 1) / (1 + q), with q = exp(-step / scale).
            [scale] => {
                ((scale / step * (40.0 / (1.0 + (-step / scale).exp())).ln()).ceil() - 1.0).max(0.0)
                    * step
            }
            _ => {
                let mut stream = Stream::new(0);
                let mut sizes: Vec<_> = (0..20_000)
                    .map(|_| noise(scales, step, &mut stream).abs())
                    .collect();
                *sizes.select_nth_unstable_by(19_000, f64::total_cmp).1
            }
        })
    }

    /// The noise is symmetric, so adding it again shows which true tallies could have given these.
    fn redrawn(
        &mut self,
        metric: &str,
        estimand: Estimand,
        pool: &Pool,
        notes: &mut BTreeSet<Note>,
    ) -> Vec<Estimate> {
        let tally = pool.tally;
        self.estimates += 1;
        let mut stream = Stream::new(self.estimates);
        let mut draws = vec![Vec::new(); estimand.numbers()];
        let mut swamped = 0;
        for _ in 0..REDRAWS {
            let mut again = pool.totals.clone();
            for x in &mut again[..tally.noisy_width()] {
                *x += noise(&pool.scales, tally.step(), &mut stream);
            }
            for (draws, x) in draws.iter_mut().zip(numbers(tally, estimand, &again)) {
                draws.push(x);
            }
            if let Tally::Products(bounds) = tally {
                swamped += usize::from(moments(bounds, &again).regression().is_none());
            }
        }
        let mut estimates = Vec::new();
        for (mut draws, value) in draws
            .into_iter()
            .zip(numbers(tally, estimand, &pool.totals))
        {
            draws.sort_by(f64::total_cmp);
            let mut estimate = Estimate::new(value, [draws[9], draws[REDRAWS - 10]]);
            if let Tally::Ranks([least, most]) = tally {
                // Within a cell, the values could lie anywhere.
                let cell = (most - least) / (FAN * FAN) as f64;
                estimate.low = (estimate.low - cell).max(*least);
                estimate.high = (estimate.high + cell).min(*most);
            }
            estimates.push(estimate);
        }
        // A slope is a ratio, and one whose denominator could be zero has no bounds.
        if swamped >= 10 {
            for estimate in &mut estimates[1..] {
                *estimate = Estimate::unbounded(estimate.value);
            }
            notes.insert(Note::Swamped {
                metric: metric.into(),
            });
        }
        estimates
    }
}

/// Noise like that of all sites together. Two geometric draws differ by a discrete Laplace one.
fn noise(scales: &[f64], step: f64, stream: &mut Stream) -> f64 {
    let mut total = 0.0;
    for scale in scales {
        let [up, down] = [(); 2].map(|()| (stream.laplace().abs() * scale / step).floor());
        total += (up - down) * step;
    }
    total
}

fn fits(tally: &Tally, estimand: Estimand) -> bool {
    match (tally, estimand) {
        (Tally::Count, Estimand::Count) => true,
        (Tally::Bins(edges), Estimand::Histogram(own)) => edges == own,
        (Tally::Sum(bounds), Estimand::Sum)
        | (Tally::Mean(bounds) | Tally::Blocks(bounds), Estimand::Mean)
        | (Tally::Spread(bounds), Estimand::Variance | Estimand::Stddev)
        | (Tally::Ranks(bounds), Estimand::Quantile(_)) => usable(*bounds),
        (Tally::Products(bounds), Estimand::Line(terms)) => {
            bounds.len() == terms.len() + 1 && bounds.iter().copied().all(usable)
        }
        _ => false,
    }
}

fn between([low, high]: &Bounds, place: f64) -> f64 {
    low + (high - low) * place.clamp(0.0, 1.0)
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.5 }
}

/// The numbers that a metric reports. They are finite for any finite tallies.
fn numbers(tally: &Tally, estimand: Estimand, totals: &[f64]) -> Vec<f64> {
    match (tally, estimand) {
        (Tally::Sum(_), _) => totals.to_vec(),
        (Tally::Mean(bounds), _) => {
            vec![between(
                bounds,
                share(totals[1].max(0.0), totals[0].max(0.0) + totals[1].max(0.0)),
            )]
        }
        (Tally::Blocks(bounds), _) => vec![between(bounds, share(totals[0], totals[1]))],
        (Tally::Spread([low, high]), _) => {
            let n = totals.iter().sum::<f64>().max(2.0);
            let mean = (totals[1] / 2.0 + totals[2]) / n;
            let variance = (totals[2] / n - mean * mean).clamp(0.0, 0.25) * n / (n - 1.0)
                * (high - low).powi(2);
            vec![if estimand == Estimand::Stddev {
                variance.sqrt()
            } else {
                variance
            }]
        }
        (Tally::Ranks(bounds), Estimand::Quantile(q)) => vec![between(bounds, rank(totals, q))],
        (Tally::Products(bounds), _) => line(bounds, totals),
        _ => totals.iter().map(|count| count.max(0.0)).collect(),
    }
}

/// The place of a quantile between the bounds, from 0 to 1.
fn rank(totals: &[f64], q: f64) -> f64 {
    let cells = cells(totals);
    let total: f64 = cells.iter().sum();
    // Half a row from each end, so that 0 and 1 find the first and last values, not the bounds.
    let target = (q * total).max(0.5).min(total - 0.5);
    (crossing(cells.iter().copied(), target) as f64 + 0.5) / cells.len() as f64
}

fn moments(bounds: &[Bounds], totals: &[f64]) -> Moments {
    let n = totals[0].max(1.0);
    let means: Vec<_> = (1..=bounds.len())
        .map(|i| (totals[triangle(i)] / n).clamp(-1.0, 1.0))
        .collect();
    let pairs = (0..bounds.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
    let products = pairs
        .map(|(i, j)| totals[triangle(i + 1) + j + 1] - n * means[i] * means[j])
        .collect();
    Moments {
        weight: n,
        means,
        products,
    }
}

/// The count, the intercept and the slopes, in the units of the data.
fn line(bounds: &[Bounds], totals: &[f64]) -> Vec<f64> {
    let terms = bounds.len() - 1;
    let scaled = ridged(moments(bounds, totals));
    let (middles, halves): (Vec<_>, Vec<_>) = bounds
        .iter()
        .map(|[low, high]| (low.midpoint(*high), (high - low) / 2.0))
        .unzip();
    let slopes: Vec<_> = (0..terms)
        .map(|i| scaled[i + 1] * halves[terms] / halves[i])
        .collect();
    let intercept = middles[terms] + scaled[0] * halves[terms] - dot(&slopes, &middles);
    [vec![totals[0].max(0.0).round(), intercept], slopes].concat()
}

/// Noise can leave a matrix that no data could give. A growing ridge mends it.
fn ridged(mut moments: Moments) -> Vec<f64> {
    let terms = moments.means.len() - 1;
    for step in 0..24 {
        if let Some(fit) = moments.regression() {
            return fit.coefficients;
        }
        for i in 0..terms {
            moments.products[triangle(i) + i] += 4f64.powi(step);
        }
    }
    vec![0.0; terms + 1]
}

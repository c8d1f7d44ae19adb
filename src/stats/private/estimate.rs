//! Estimates and their 95% intervals, from noisy tallies. This is post-processing: it sees no row.

use std::collections::{BTreeSet, HashMap};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

use super::estimand::Estimand;
use super::sampler::unit_laplace;
use super::tally::{Bounds, FAN, Tally, usable};
use crate::base::util::json_number;
use crate::stats::moments::{Moments, dot, triangle};
use crate::stats::notes::Note;
use crate::stats::partial::Output;
use crate::stats::state::State;
use crate::stats::{bins, model};

/// Of this many redrawn estimates, the tenth from each end bounds 95%.
const REDRAWS: usize = 399;

#[derive(Default)]
pub struct Estimator {
    /// Half-widths for sums of noise, by their scales.
    margins: HashMap<Vec<u64>, f64>,
    /// Seeds the redraws, so that finishing the same partials again gives the same intervals.
    estimates: u64,
    pub notes: BTreeSet<Note>,
}

impl Estimator {
    /// The estimate from all sites' tallies and its interval, unless the tallies do not fit the metric.
    pub fn estimate(
        &mut self,
        output: &Output,
        estimand: Estimand,
        states: &[&State],
        scales: &[f64],
    ) -> Option<(Value, Value)> {
        let tally = output
            .tally
            .as_ref()
            .filter(|tally| fits(tally, estimand))?;
        let mut totals = vec![0.0; tally.width()];
        for state in states {
            let State::Noisy(noisy) = state else {
                return None;
            };
            (noisy.len() == totals.len()).then(|| {
                totals
                    .iter_mut()
                    .zip(noisy)
                    .for_each(|(total, x)| *total += x)
            })?;
        }
        let values = numbers(tally, estimand, &totals);
        let spans: Vec<_> = match tally {
            Tally::Count | Tally::Bins(_) | Tally::Sum(_) => {
                let margin = self.margin(scales, tally.step());
                let floor = if matches!(tally, Tally::Sum(_)) {
                    f64::MIN
                } else {
                    0.0
                };
                totals
                    .iter()
                    .map(|total| [(total - margin).max(floor), (total + margin).max(floor)])
                    .collect()
            }
            _ => self.redrawn(tally, &output.name, estimand, &totals, scales, &values),
        };
        let spans = spans.into_iter().map(|span| json!(span.map(json_number)));
        Some((
            shaped(estimand, values.into_iter().map(json_number).collect()),
            shaped(estimand, spans.collect()),
        ))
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
                let mut rng = ChaCha8Rng::seed_from_u64(0);
                let mut sizes: Vec<_> = (0..20_000)
                    .map(|_| noise(scales, step, &mut rng).abs())
                    .collect();
                *sizes.select_nth_unstable_by(19_000, f64::total_cmp).1
            }
        })
    }

    /// The noise is symmetric, so adding it again shows which true tallies could have given these.
    fn redrawn(
        &mut self,
        tally: &Tally,
        name: &str,
        estimand: Estimand,
        totals: &[f64],
        scales: &[f64],
        values: &[f64],
    ) -> Vec<[f64; 2]> {
        self.estimates += 1;
        let mut rng = ChaCha8Rng::seed_from_u64(self.estimates);
        let mut draws = vec![Vec::new(); values.len()];
        let mut swamped = 0;
        for _ in 0..REDRAWS {
            let mut again = totals.to_vec();
            again[..tally.noisy_width()]
                .iter_mut()
                .for_each(|x| *x += noise(scales, tally.step(), &mut rng));
            draws
                .iter_mut()
                .zip(numbers(tally, estimand, &again))
                .for_each(|(draws, x)| draws.push(x));
            swamped += usize::from(
                matches!(tally, Tally::Products(bounds) if moments(bounds, &again).regression().is_none()),
            );
        }
        let widen = |(mut draws, value): (Vec<f64>, &f64)| {
            draws.sort_by(f64::total_cmp);
            let (low, high) = (draws[9].min(*value), draws[REDRAWS - 10].max(*value));
            match tally {
                // Within a cell, the values could lie anywhere.
                Tally::Ranks([least, most]) => {
                    let cell = (most - least) / (FAN * FAN) as f64;
                    [(low - cell).max(*least), (high + cell).min(*most)]
                }
                _ => [low, high],
            }
        };
        let mut spans: Vec<_> = draws.into_iter().zip(values).map(widen).collect();
        // A slope is a ratio, and one whose denominator could be zero has no bounds.
        if swamped >= 10 {
            spans[1..].fill([f64::NAN; 2]);
            self.notes.insert(Note::Swamped {
                metric: name.into(),
            });
        }
        spans
    }
}

/// Noise like that of all sites together. Two geometric draws differ by a discrete Laplace one.
fn noise(scales: &[f64], step: f64, rng: &mut ChaCha8Rng) -> f64 {
    let mut geometric = |scale: f64| (unit_laplace(rng).abs() * scale / step).floor();
    scales
        .iter()
        .map(|&scale| (geometric(scale) - geometric(scale)) * step)
        .sum()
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

fn shaped(estimand: Estimand, mut values: Vec<Value>) -> Value {
    match estimand {
        Estimand::Histogram(edges) => bins::result(edges, values),
        Estimand::Line(terms) => {
            json!({ "n": values.remove(0), "coefficients": model::by_term(terms, values.into_iter()) })
        }
        _ => values.remove(0),
    }
}

/// The numbers that a metric reports. They are finite for any finite tallies.
fn numbers(tally: &Tally, estimand: Estimand, totals: &[f64]) -> Vec<f64> {
    let between = |[low, high]: &Bounds, place: f64| low + (high - low) * place.clamp(0.0, 1.0);
    let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.5 };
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
    let (coarse, fine) = totals.split_at(FAN);
    let mut cells = Vec::with_capacity(fine.len());
    for (coarse, fine) in coarse.iter().zip(fine.chunks(FAN)) {
        // The least-squares way to make both levels agree (Hay, Rastogi, Miklau and Suciu, 2010).
        let gap = (coarse - fine.iter().sum::<f64>()) / (FAN + 1) as f64;
        cells.extend(fine.iter().map(|count| count + gap));
    }
    let total: f64 = cells.iter().sum();
    // Half a row from each end, so that 0 and 1 find the first and last values and not the bounds.
    let target = (q * total).max(0.5).min(total - 0.5);
    // A noisy running count may cross its target often. The crossing with the least error on both sides is taken.
    let (mut below, mut error, mut best) = (0.0, 0.0, (0.0, 0));
    for (cell, count) in cells.iter().enumerate() {
        below += count;
        error += below - target;
        if error < best.0 {
            best = (error, cell + 1);
        }
    }
    (best.1 as f64 + 0.5) / cells.len() as f64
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
    let (terms, mut moments) = (bounds.len() - 1, moments(bounds, totals));
    // Noise can leave a matrix that no data could give. A growing ridge mends it.
    let ridged = |step| {
        let fit = moments.regression();
        (0..terms).for_each(|i| moments.products[triangle(i) + i] += 4f64.powi(step));
        fit
    };
    let scaled = (0..24)
        .find_map(ridged)
        .map_or_else(|| vec![0.0; terms + 1], |fit| fit.coefficients);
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

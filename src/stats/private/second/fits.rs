//! Correlations, and linear and logistic fits, from noisy sums of products.
//!
//! The noise is symmetric, so adding it again shows which true tallies could have given these. Each
//! redraw also moves every tally by as much as clamping and the rows that were left out could.

use super::layout::{Layout, Origin, Range};
use super::pool::{Pool, Site};
use crate::stats::moments::{Moments, dot, triangle};
use crate::stats::private::estimand::{Estimand, Estimate};
use crate::stats::private::noise::{Distribution, NoiseLevel};
use crate::stats::private::stream::Stream;

/// Of this many redrawn estimates, the tenth from each end would bound 95%. The redraws are always
/// the same, so their own error never averages out, and the seventh is taken.
const REDRAWS: usize = 399;
const TAIL: usize = 7;
/// A fit has no interval if clamping or the cap on rows cut more than this share of its rows.
const MOST_CUT: f64 = 0.03;
/// The range of a variable that needs no scaling.
const UNSCALED: Range = Range::new([-1.0, 1.0], Origin::Certain);

/// The correlation, or the intercept and the slopes.
pub fn fit(pool: &Pool) -> Vec<Estimate> {
    let numbers = if pool.estimand == Estimand::Correlation {
        1
    } else {
        pool.estimand.numbers() - 1
    };
    let tallies: Vec<_> = pool.sites.iter().map(|site| site.noisy.to_vec()).collect();
    let Some(values) = solve(pool, &tallies) else {
        return vec![Estimate::UNKNOWN; numbers];
    };
    let mut stream = Stream::new(0);
    let redrawn: Vec<_> = (0..REDRAWS)
        .filter_map(|_| solve(pool, &redraw(pool, &mut stream)))
        .collect();
    // A redraw with no solution could have had any, so it counts against both tails.
    let unsolved = REDRAWS - redrawn.len();
    let slack = unconverged(pool, &values).filter(|_| unsolved < TAIL && !is_cut(pool));
    let Some(slack) = slack else {
        return values.into_iter().map(Estimate::unbounded).collect();
    };
    let mut estimates = Vec::new();
    for (at, value) in values.into_iter().enumerate() {
        let mut draws: Vec<_> = redrawn.iter().map(|numbers| numbers[at]).collect();
        draws.sort_by(f64::total_cmp);
        let tail = TAIL - unsolved;
        let ends = [
            draws[tail - 1] - slack[at],
            draws[draws.len() - tail] + slack[at],
        ];
        estimates.push(Estimate::new(value, ends));
    }
    estimates
}

/// The rows in the fit. They are the second tally of either layout.
pub fn rows(pool: &Pool) -> f64 {
    pool.sites.iter().map(|site| site.noisy[1]).sum()
}

/// Whether so much was clamped or left out that the fit may not be that of the table.
pub fn is_cut(pool: &Pool) -> bool {
    let excess: f64 = pool.sites.iter().map(|site| site.noisy[0]).sum();
    excess + pool.unseen > (MOST_CUT * rows(pool)).max(2.0 * pool.margin())
}

/// Where a node takes its next score, given the noisy one that it took at `coefficients`.
pub fn newton_step(noisy: &[f64], coefficients: &[f64], noise: NoiseLevel) -> Vec<f64> {
    let length = coefficients.len();
    // A ridge as large as the noise keeps the step short where the curvature is not known.
    let mut damped = noisy.to_vec();
    for i in 0..length {
        damped[2 + triangle(i) + i] += noise.margin() * (length as f64).sqrt();
    }
    let products = working_products(&damped, coefficients);
    match moments(&vec![UNSCALED; length], &products).regression() {
        Some(fit) if fit.coefficients.iter().all(|x| x.abs() < 1e3) => fit.coefficients,
        _ => coefficients.to_vec(),
    }
}

fn solve(pool: &Pool, tallies: &[Vec<f64>]) -> Option<Vec<f64>> {
    let mut each = pool
        .sites
        .iter()
        .zip(tallies)
        .map(|(site, noisy)| match &site.tally.layout {
            Layout::Score(terms) => moments(
                &[terms, &[UNSCALED][..]].concat(),
                &working_products(noisy, site.extra),
            ),
            layout => moments(layout.ranges(), &noisy[1..]),
        });
    let mut all = each.next()?;
    for other in each {
        all.merge(&other);
    }
    if pool.estimand != Estimand::Correlation {
        return Some(all.regression()?.coefficients);
    }
    let spread = all.product(0, 0).sqrt() * all.product(1, 1).sqrt();
    (spread > 0.0).then(|| vec![(all.product(0, 1) / spread).clamp(-1.0, 1.0)])
}

/// In the units of the data, from the triangle of products of 1 and the scaled variables.
fn moments(ranges: &[Range], products: &[f64]) -> Moments {
    let mut moments = Moments::new(ranges.len());
    moments.weight = products[0].max(1.0);
    for (i, range) in ranges.iter().enumerate() {
        let mean = products[triangle(i + 1)] / moments.weight;
        moments.means[i] = range.middle() + mean * range.radius();
        for (j, other) in ranges[..=i].iter().enumerate() {
            let centred = products[triangle(i + 1) + j + 1] - mean * products[triangle(j + 1)];
            moments.products[triangle(i) + j] = centred * range.radius() * other.radius();
        }
    }
    moments
}

/// The products whose least-squares fit is one step of Newton's method from `coefficients`.
fn working_products(score: &[f64], coefficients: &[f64]) -> Vec<f64> {
    let length = coefficients.len();
    let (curvature, gradient) = score[2..].split_at(triangle(length));
    let mut products: Vec<_> = curvature.iter().map(|x| x / 4.0).collect();
    let pulled = times(&products, coefficients);
    products.extend(
        gradient
            .iter()
            .zip(pulled)
            .map(|(slope, x)| slope / length as f64 + x),
    );
    // The outcome's own square plays no part in the coefficients.
    products.push(0.0);
    products
}

/// A symmetric matrix, given as its lower triangle, times a vector.
fn times(matrix: &[f64], vector: &[f64]) -> Vec<f64> {
    let mut product = vec![0.0; vector.len()];
    for (i, sum) in product.iter_mut().enumerate() {
        for (j, x) in vector.iter().enumerate() {
            *sum += matrix[triangle(i.max(j)) + i.min(j)] * x;
        }
    }
    product
}

fn redraw(pool: &Pool, stream: &mut Stream) -> Vec<Vec<f64>> {
    let mut sites = Vec::new();
    for site in &pool.sites {
        let cut = site.noisy[0].max(0.0) + pool.unseen / pool.sites.len() as f64;
        let mut again = site.noisy.to_vec();
        for x in &mut again {
            let draw = match site.noise.distribution {
                Distribution::Laplace => stream.laplace(),
                Distribution::Gaussian => stream.normal(),
            };
            *x += draw * site.noise.scale + stream.sign() * cut;
        }
        sites.push(again);
    }
    sites
}

/// How far each coefficient may be from where more of Newton's steps would take it. Nothing, if
/// the last step moved a typical row's log-odds by more than 1.
fn unconverged(pool: &Pool, values: &[f64]) -> Option<Vec<f64>> {
    let mut slack = vec![0.0; values.len()];
    for site in &pool.sites {
        let Layout::Score(terms) = &site.tally.layout else {
            continue;
        };
        let length = step_length(site, terms, values);
        if length > 1.0 {
            return None;
        }
        let slopes: Vec<_> = site.extra[1..]
            .iter()
            .zip(terms)
            .map(|(x, range)| x / range.radius())
            .collect();
        let start = [site.extra[0] - dot(&slopes, &middles(terms))]
            .into_iter()
            .chain(slopes);
        for ((slack, value), start) in slack.iter_mut().zip(values).zip(start) {
            *slack = f64::max(*slack, length * (value - start).abs() / 2.0);
        }
    }
    Some(slack)
}

/// The root mean square of the change in the log-odds, from the site's coefficients to `values`.
fn step_length(site: &Site, terms: &[Range], values: &[f64]) -> f64 {
    let mut step = vec![values[0] + dot(&values[1..], &middles(terms))];
    step.extend(
        values[1..]
            .iter()
            .zip(terms)
            .map(|(x, range)| x * range.radius()),
    );
    for (step, start) in step.iter_mut().zip(site.extra) {
        *step -= start;
    }
    let curvature = &site.noisy[2..];
    (dot(&step, &times(curvature, &step)).abs() / curvature[0].max(1.0)).sqrt()
}

fn middles(ranges: &[Range]) -> Vec<f64> {
    ranges.iter().map(|range| range.middle()).collect()
}

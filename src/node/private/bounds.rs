//! Finds bounds privately, for values that have none declared.
//!
//! Three choices of the exponential mechanism: the median; the median distance from it; and the
//! multiple of that distance which leaves few values outside. Each rests only on those before it.

use rand::CryptoRng;

use super::grid::{Grid, rank_loss};
use crate::stats::private::second::{Origin, Range};
use crate::stats::private::{Accountant, Candidate, Exponential, Movement, Weight};

const CENTRE: Weight = Weight::new(4.0, 1.5);
const SPREAD: Weight = Weight::new(3.0, 1.0);
const RADIUS: Weight = Weight::new(8.0, 8.0);
pub const WEIGHTS: [Weight; 3] = [CENTRE, SPREAD, RADIUS];

/// Before any row is seen, a centre ten times as large is this many times less likely.
const ODDS_PER_DECADE: f64 = 4.0;
/// At each power of ten.
const MOST_BALLAST: f64 = 2000.0;
/// The spread is a power of two, in quarters: from 1e-9 to 1e16.
const SPREADS: std::ops::RangeInclusive<i32> = -120..=212;
/// The radii that are tried, after the spread itself. Noise grows with the radius, so a wider one
/// must earn its place by the values that it takes in. A variance's squared error grows with the
/// fourth power of the radius, so past the usual ones the prior must fall at least as fast.
const RADII: [Stretch; 3] = [
    Stretch {
        steps: 7,
        octaves: 0.25,
        prior_bits: 1,
    },
    Stretch {
        steps: 10,
        octaves: 0.25,
        prior_bits: 3,
    },
    Stretch {
        steps: 4,
        octaves: 1.0,
        prior_bits: 4,
    },
];
/// The chosen radius leaves a few values outside, and this takes in most of those.
const MARGIN: f64 = 1.2;
/// In bits. Beside a centre of 0 or 1, a spread below 1 is so much less likely before any row is seen.
const FLAG_DOUBT: f64 = 10.0;

/// Radii that each are wider than the last by some octaves, and less likely by some bits.
struct Stretch {
    steps: u32,
    octaves: f64,
    prior_bits: u32,
}

/// `values` has no NaN, and at most `rows` of them are one person's.
pub fn find(values: &[f64], rows: u32, accountant: Accountant, rng: &mut impl CryptoRng) -> Range {
    let median = accountant.exponential(CENTRE, rows);
    let weighed = values.iter().copied().chain(ballast(median));
    let centre = Grid::All.quantile(weighed, 0.5, median, rng);
    // Values at the centre say nothing of the spread, and in some columns they are most.
    let mut distances: Vec<_> = values
        .iter()
        .map(|x| (x - centre).abs())
        .filter(|&distance| distance > 0.0)
        .collect();
    distances.sort_unstable_by(f64::total_cmp);
    let spread = spread(
        &distances,
        centre,
        accountant.exponential(SPREAD, rows),
        rng,
    );
    let radius = radius(
        &distances,
        spread,
        accountant.exponential(RADIUS, rows),
        rng,
    );
    // Narrower bounds could not be told apart as doubles.
    let radius = (radius * MARGIN).max(centre.abs() * 1e-9);
    Range::new([centre - radius, centre + radius], Origin::Found)
}

/// Made-up values at each power of ten, on both sides of zero. Where the rows are too few to settle
/// the centre, these keep it small, and not at some size that would turn the noise into trillions.
fn ballast(mechanism: Exponential) -> impl Iterator<Item = f64> {
    // Passing one value adds 2 to the loss of a median.
    let each = mechanism.loss_at_odds(ODDS_PER_DECADE, Movement::EitherWay) / 2.0;
    let powers = (1..16).flat_map(|power| [10f64.powi(power), -10f64.powi(power)]);
    powers.flat_map(move |power| std::iter::repeat_n(power, each.min(MOST_BALLAST) as usize))
}

pub fn spread(
    distances: &[f64],
    centre: f64,
    mechanism: Exponential,
    rng: &mut impl CryptoRng,
) -> f64 {
    let spreads: Vec<_> = SPREADS
        .map(|quarters| (f64::from(quarters) / 4.0).exp2())
        .collect();
    let mut candidates = Vec::new();
    let mut less = 0;
    for (&spread, through) in spreads.iter().zip(within(distances, &spreads)) {
        // With few values to go by, take a spread of the centre's own size, or somewhat less.
        let octaves = (spread / centre.abs().max(1.0)).log2();
        let mut doubt = octaves.max((-6.0 - octaves) / 2.0);
        // The few values that differ in a rare flag lie a whole 1 away.
        if (centre == 0.0 || centre == 1.0) && octaves < 0.0 {
            doubt += FLAG_DOUBT;
        }
        let doubt = doubt.clamp(0.0, 20.0);
        let loss = rank_loss([less, through], distances.len(), 0.5).max(0) as usize;
        candidates.push(Candidate {
            prior: 1 << (20 - doubt as u32),
            loss,
        });
        less = through;
    }
    spreads[mechanism.choose(&candidates, Movement::EitherWay, rng)]
}

/// The loss of a radius is the number of values outside it, which one more person can only raise.
pub fn radius(
    distances: &[f64],
    spread: f64,
    mechanism: Exponential,
    rng: &mut impl CryptoRng,
) -> f64 {
    let mut radii = vec![spread];
    let mut bits = vec![
        RADII
            .iter()
            .map(|stretch| stretch.steps * stretch.prior_bits)
            .sum(),
    ];
    for stretch in RADII {
        for _ in 0..stretch.steps {
            radii.push(radii[radii.len() - 1] * stretch.octaves.exp2());
            bits.push(bits[bits.len() - 1] - stretch.prior_bits);
        }
    }
    let candidates =
        within(distances, &radii)
            .into_iter()
            .zip(bits)
            .map(|(inside, bits): (_, u32)| Candidate {
                prior: 1 << bits,
                loss: distances.len() - inside,
            });
    radii[mechanism.choose(&candidates.collect::<Vec<_>>(), Movement::Up, rng)]
}

/// How many of the sorted distances are within each limit. The last is taken to hold them all.
fn within(distances: &[f64], limits: &[f64]) -> Vec<usize> {
    let earlier = limits[..limits.len() - 1].iter();
    let counts = earlier.map(|limit| distances.partition_point(|distance| distance <= limit));
    counts.chain([distances.len()]).collect()
}

//! Exact sampling in integers, after Canonne, Kamath and Steinke,
//! "The Discrete Gaussian for Differential Privacy" (2020), algorithms 1 to 3.

use rand::{CryptoRng, Rng, RngExt};

/// An integer z with probability proportional to exp(-|z| s / t). Both must be positive, and t
/// below 2^100.
pub fn discrete_laplace(t: u128, s: u128, rng: &mut impl CryptoRng) -> i128 {
    loop {
        let remainder = below(t, rng);
        if !coin_exp(remainder, t, rng) {
            continue;
        }
        let mut wholes = 0;
        while coin_exp(1, 1, rng) {
            wholes += 1;
        }
        let size = ((remainder + t * wholes) / s) as i128;
        match below(2, rng) {
            0 => return size,
            // Zero has one sign, or it would come twice as often.
            _ if size > 0 => return -size,
            _ => {}
        }
    }
}

/// An integer z with probability proportional to exp(-(z s / t)^2 / 2). `t` must be below 2^61.
pub fn discrete_gaussian(t: u128, s: u128, rng: &mut impl CryptoRng) -> i128 {
    loop {
        // A Laplace draw of the same scale is kept with the chance exp(-(gap / t)^2 / 2).
        let draw = discrete_laplace(t, s, rng);
        let gap = (draw.unsigned_abs() * s).abs_diff(t);
        // The square is taken in three parts, so that none overflows.
        let wholes = gap / t;
        let rest = gap % t;
        if any_coin_exp(wholes * wholes, 2, rng)
            && any_coin_exp(wholes * rest, t, rng)
            && coin_exp(rest * rest, 2 * t * t, rng)
        {
            return draw;
        }
    }
}

/// The place of one of `weights`, with a chance in proportion to it. Their sum must be positive.
pub fn weighted(weights: &[u128], rng: &mut impl CryptoRng) -> usize {
    let mut left = below(weights.iter().sum(), rng);
    let mut place = 0;
    while left >= weights[place] {
        left -= weights[place];
        place += 1;
    }
    place
}

/// How many of `trials` succeed, if each does with probability n / d, for 0 < n <= d < 2^127.
pub fn binomial(mut trials: u64, mut n: u128, d: u128, rng: &mut impl CryptoRng) -> u64 {
    // Each factor of a half in that probability is a fair coin, and 64 are tossed at once.
    while trials > 0 && 2 * n <= d {
        let mut heads = 0;
        for first in (0..trials).step_by(64) {
            let unused = 64u64.saturating_sub(trials - first);
            heads += u64::from((rng.random::<u64>() >> unused).count_ones());
        }
        trials = heads;
        n *= 2;
    }
    (0..trials).filter(|_| n == d || below(d, rng) < n).count() as u64
}

/// True with probability exp(-n / d).
fn any_coin_exp(n: u128, d: u128, rng: &mut impl CryptoRng) -> bool {
    (0..n / d).all(|_| coin_exp(1, 1, rng)) && coin_exp(n % d, d, rng)
}

/// True with probability exp(-n / d), for n <= d.
fn coin_exp(n: u128, d: u128, rng: &mut impl CryptoRng) -> bool {
    let mut k = 1;
    while below(d * k, rng) < n {
        k += 1;
    }
    k % 2 == 1
}

/// Uniform below `bound`, by rejection. `random_range` allows itself a small bias.
pub fn below(bound: u128, rng: &mut impl CryptoRng) -> u128 {
    let mask = bound.next_power_of_two() - 1;
    loop {
        let high = if mask >> 64 == 0 {
            0
        } else {
            u128::from(rng.next_u64()) << 64
        };
        let draw = (high | u128::from(rng.next_u64())) & mask;
        if draw < bound {
            return draw;
        }
    }
}

/// Laplace noise of scale 1, in floating point.
pub fn unit_laplace(rng: &mut impl Rng) -> f64 {
    let size = -(1.0 - rng.random::<f64>()).ln();
    if rng.random() { size } else { -size }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha20Rng;

    use super::*;

    const DRAWS: usize = 40_000;

    /// `weight` is in proportion to the chance of each integer.
    fn assert_frequencies(mut draw: impl FnMut() -> i128, weight: impl Fn(f64) -> f64) {
        let draws: Vec<_> = (0..DRAWS).map(|_| draw()).collect();
        let total: f64 = (-200..=200).map(|z| weight(z.into())).sum();
        for z in -8i32..=8 {
            let expected = DRAWS as f64 * weight(z.into()) / total;
            let seen = draws.iter().filter(|&&draw| draw == z.into()).count() as f64;
            assert!(
                (seen - expected).abs() < 4.0 * expected.sqrt() + 1.0,
                "at {z}: {seen} for {expected}"
            );
        }
    }

    #[test]
    fn frequencies_match_the_closed_form() {
        let mut rng = ChaCha20Rng::seed_from_u64(1);
        for (t, s) in [(1, 1), (7, 3), (1, 2), (3 << 80, 1 << 80)] {
            let scale = t as f64 / s as f64;
            assert_frequencies(
                || discrete_laplace(t, s, &mut rng),
                |z| (-z.abs() / scale).exp(),
            );
        }
    }

    #[test]
    fn gaussian_frequencies_match_the_closed_form() {
        let mut rng = ChaCha20Rng::seed_from_u64(1);
        for (t, s) in [(1, 1), (7, 3), (1, 2), (3 << 59, 1 << 59)] {
            let scale = t as f64 / s as f64;
            assert_frequencies(
                || discrete_gaussian(t, s, &mut rng),
                |z| (-(z / scale).powi(2) / 2.0).exp(),
            );
        }
    }
}

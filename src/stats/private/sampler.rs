//! Exact sampling in integers, after Canonne, Kamath and Steinke,
//! "The Discrete Gaussian for Differential Privacy" (2020), algorithms 1 and 2.

use rand::{CryptoRng, Rng, RngExt};

/// An integer z with probability proportional to exp(-|z| s / t). Both must be positive, and t below 2^100.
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

/// True with probability exp(-n / d), for n <= d.
fn coin_exp(n: u128, d: u128, rng: &mut impl CryptoRng) -> bool {
    let mut k = 1;
    while below(d * k, rng) < n {
        k += 1;
    }
    k % 2 == 1
}

/// Uniform below `bound`, by rejection. `random_range` allows itself a small bias.
fn below(bound: u128, rng: &mut impl CryptoRng) -> u128 {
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

    #[test]
    fn frequencies_match_the_closed_form() {
        let mut rng = ChaCha20Rng::seed_from_u64(1);
        for (t, s) in [(1, 1), (7, 3), (1, 2), (3 << 80, 1 << 80)] {
            const DRAWS: usize = 40_000;
            let draws: Vec<_> = (0..DRAWS)
                .map(|_| discrete_laplace(t, s, &mut rng))
                .collect();
            let q = (-(s as f64) / t as f64).exp();
            for z in -4i32..=4 {
                let expected = DRAWS as f64 * (1.0 - q) / (1.0 + q) * q.powi(z.abs());
                let seen = draws.iter().filter(|&&draw| draw == z.into()).count() as f64;
                assert!(
                    (seen - expected).abs() < 4.0 * expected.sqrt() + 1.0,
                    "{t}/{s} at {z}: {seen} for {expected}"
                );
            }
        }
    }
}

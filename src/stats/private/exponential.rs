//! The exponential mechanism (McSherry and Talwar, 2007), in exact integers.
//!
//! A candidate's chance is in proportion to its prior times a weight that falls with its loss.
//! Each weight is the one before times a fraction of at least exp(-rate), rounded up. So whatever
//! the rounding does, a loss that moves by 1 moves its weight by a factor of at most exp(rate).
//!
//! Permute-and-flip (McKenna and Sheldon, 2020) uses the same weights, and errs less at the same
//! epsilon. Its range is not bounded, so it is taken only where epsilons add up.

use rand::CryptoRng;

use super::sampler;

/// The weight of no loss. Priors may then sum to 2^54.
const FULL_WEIGHT: u128 = 1 << 72;
const FRACTION_BITS: u32 = 48;

#[derive(Clone, Copy)]
pub struct Exponential {
    /// What one unit of a person, such as a row, may cost.
    epsilon: f64,
    /// Whether a choice among classes is by permute-and-flip.
    flips: bool,
}

/// How the candidates' losses move when one unit is added.
#[derive(Clone, Copy)]
pub enum Movement {
    /// Each by 0 or 1.
    Up,
    /// Each by -1, 0 or 1.
    EitherWay,
}

pub struct Candidate {
    /// At least 1. It may not depend on the rows.
    pub prior: u128,
    /// The weights stop falling far from 0, so the best candidate should have no loss.
    pub loss: usize,
}

/// Some candidates that each have the same prior and loss.
pub struct Class {
    /// At least 1.
    pub size: u64,
    pub each: Candidate,
}

impl Exponential {
    pub fn new(epsilon: f64) -> Self {
        Self {
            epsilon,
            flips: false,
        }
    }

    pub fn flipping(self) -> Self {
        Self {
            flips: true,
            ..self
        }
    }

    /// The place of the chosen candidate. There must be one.
    pub fn choose(
        self,
        candidates: &[Candidate],
        movement: Movement,
        rng: &mut impl CryptoRng,
    ) -> usize {
        sampler::weighted(&self.weigh(candidates.iter(), movement), rng)
    }

    /// The place of the chosen candidate's class. There must be one.
    pub fn choose_class(
        self,
        classes: &[Class],
        movement: Movement,
        rng: &mut impl CryptoRng,
    ) -> usize {
        let mut weights = self.weigh(classes.iter().map(|class| &class.each), movement);
        let best = weights.iter().copied().max().unwrap_or(1);
        for (weight, class) in weights.iter_mut().zip(classes) {
            // The first to pass in a random order is any one of all that would pass.
            *weight = if self.flips {
                sampler::binomial(class.size, *weight, best, rng).into()
            } else {
                *weight * u128::from(class.size)
            };
        }
        sampler::weighted(&weights, rng)
    }

    /// The loss that makes a candidate this many times less likely.
    pub fn loss_at_odds(self, odds: f64, movement: Movement) -> f64 {
        odds.ln() / self.rate(movement)
    }

    fn weigh<'a>(
        self,
        candidates: impl Iterator<Item = &'a Candidate> + Clone,
        movement: Movement,
    ) -> Vec<u128> {
        let worst = candidates.clone().map(|candidate| candidate.loss).max();
        let by_loss = weights(self.rate(movement), worst.unwrap_or(0));
        candidates
            .map(|candidate| candidate.prior * by_loss[candidate.loss.min(by_loss.len() - 1)])
            .collect()
    }

    fn rate(self, movement: Movement) -> f64 {
        match movement {
            Movement::Up => self.epsilon,
            Movement::EitherWay => self.epsilon / 2.0,
        }
    }
}

/// The weight of each loss up to `worst`, or up to where they stop falling.
fn weights(rate: f64, worst: usize) -> Vec<u128> {
    let one = 1u128 << FRACTION_BITS;
    // The 2 covers the rounding of `exp` and of the cast.
    let fraction = (((-rate).exp() * one as f64) as u128 + 2).min(one);
    let mut weights = vec![FULL_WEIGHT];
    for loss in 0..worst {
        let next = (weights[loss] * fraction).div_ceil(one);
        if next == weights[loss] {
            break;
        }
        weights.push(next);
    }
    weights
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;

    /// With one best candidate and `k` others that each pass with chance `p`, the best is chosen
    /// with chance (1 - (1 - p)^(k + 1)) / ((k + 1) p).
    #[test]
    fn flipping_has_the_chances_of_permute_and_flip() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for (others, loss) in [(1u32, 1u32), (100, 4), (5000, 9)] {
            let classes = [(1, 0), (others, loss)].map(|(size, loss)| Class {
                size: size.into(),
                each: Candidate {
                    prior: 7,
                    loss: loss as usize,
                },
            });
            let mechanism = Exponential::new(1.0).flipping();
            let chosen =
                (0..20_000).map(|_| mechanism.choose_class(&classes, Movement::Up, &mut rng));
            let share = chosen.filter(|&class| class == 0).count() as f64 / 20_000.0;
            let passes = (-f64::from(loss)).exp();
            let all = f64::from(others + 1);
            let expected = (1.0 - (1.0 - passes).powf(all)) / (all * passes);
            assert!((share - expected).abs() < 0.012, "{share} for {expected}");
        }
    }

    #[test]
    fn no_weight_is_zero_or_falls_faster_than_its_rate() {
        for rate in [1e-9, 0.01, 1.0, 30.0, 1e6] {
            for pair in weights(rate, 10_000).windows(2) {
                let fall = (pair[0] as f64 / pair[1] as f64).ln();
                assert!(
                    pair[1] > 0 && (0.0..=rate + 1e-15).contains(&fall),
                    "{rate}: {pair:?}"
                );
            }
        }
    }
}

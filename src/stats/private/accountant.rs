//! Divides one answer's epsilon and delta among the steps that make it.
//!
//! Either the steps' epsilons add up, or their rhos do, under zero-concentrated differential
//! privacy (zCDP; Bun and Steinke, 2016). The choice follows from the steps, and not from the rows.

use std::f64::consts::SQRT_2;
use std::iter::Sum;

use super::exponential::Exponential;
use super::noise::{Distribution, Noise, Sensitivity};

/// Kept back from each share, so that no rounding can overspend.
const SLACK: f64 = 1e-9;
/// Wider Gaussian noise would outgrow the sampler's integers.
const WIDEST_GAUSSIAN: f64 = (1u64 << 58) as f64;

/// A step's part of the budget, beside the others', under each kind of accounting.
#[derive(Clone, Copy)]
pub struct Weight {
    pub epsilon: f64,
    pub rho: f64,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub weight: Weight,
    pub kind: StepKind,
}

#[derive(Clone, Copy)]
pub enum StepKind {
    /// The exponential mechanism.
    Choice,
    /// Laplace noise, under either kind of accounting.
    Laplace,
    Noise(Sensitivity),
}

#[derive(Clone, Copy)]
pub struct Accountant {
    budget: Budget,
    total: Weight,
}

#[derive(Clone, Copy)]
enum Budget {
    Epsilon(f64),
    Rho(f64),
}

impl Accountant {
    /// The accounting that leaves the least noise. With a `delta` of 0, epsilons add up.
    pub fn new(steps: &[Step], epsilon: f64, delta: f64) -> Self {
        let total = steps.iter().map(|step| step.weight).sum();
        let pure = Self {
            budget: Budget::Epsilon(epsilon),
            total,
        };
        if delta <= 0.0 {
            return pure;
        }
        let concentrated = Self {
            budget: Budget::Rho(rho_within(epsilon, delta)),
            total,
        };
        let gain: f64 = steps
            .iter()
            .map(|step| step.weight.epsilon * (pure.error(step) / concentrated.error(step)).ln())
            .sum();
        if gain > 0.0 { concentrated } else { pure }
    }

    /// Whether it spends the delta that it was given.
    pub fn is_concentrated(self) -> bool {
        matches!(self.budget, Budget::Rho(_))
    }

    pub fn noise(self, weight: Weight, sensitivity: Sensitivity) -> Noise {
        if let Budget::Rho(rho) = self.share(weight) {
            let scale = sensitivity.l2 / (2.0 * rho).sqrt();
            if scale <= WIDEST_GAUSSIAN {
                return Noise::at_least(Distribution::Gaussian, scale);
            }
        }
        self.laplace(weight, sensitivity.l1)
    }

    /// Whatever is epsilon-differentially private is epsilon² / 2-zCDP.
    pub fn laplace(self, weight: Weight, l1: f64) -> Noise {
        let epsilon = match self.share(weight) {
            Budget::Epsilon(epsilon) => epsilon,
            Budget::Rho(rho) => (2.0 * rho).sqrt(),
        };
        Noise::at_least(Distribution::Laplace, l1 / epsilon)
    }

    /// For a choice in which one person has at most this many `units`.
    pub fn exponential(self, weight: Weight, units: u32) -> Exponential {
        Exponential::new(self.epsilon_of_choice(weight) / f64::from(units))
    }

    /// The same, by permute-and-flip where that costs no more.
    pub fn sharpest(self, weight: Weight, units: u32) -> Exponential {
        match self.budget {
            Budget::Epsilon(_) => self.exponential(weight, units).flipping(),
            Budget::Rho(_) => self.exponential(weight, units),
        }
    }

    /// For `steps` that read only people on whom another step has spent nothing. They divide that
    /// step's share, `spare`, among them.
    pub fn with_spare(self, steps: Weight, spare: Weight) -> Self {
        let own = Weight::new(
            steps.epsilon / (steps.epsilon + spare.epsilon),
            steps.rho / (steps.rho + spare.rho),
        );
        Self {
            total: self.total.times(own),
            ..self
        }
    }

    /// The exponential mechanism has bounded range, so it is epsilon² / 8-zCDP (Cesar and Rogers,
    /// 2021).
    fn epsilon_of_choice(self, weight: Weight) -> f64 {
        match self.share(weight) {
            Budget::Epsilon(epsilon) => epsilon,
            Budget::Rho(rho) => (8.0 * rho).sqrt(),
        }
    }

    fn share(self, weight: Weight) -> Budget {
        let kept = 1.0 - SLACK;
        match self.budget {
            Budget::Epsilon(all) => {
                Budget::Epsilon(all * kept * weight.epsilon / self.total.epsilon)
            }
            Budget::Rho(all) => Budget::Rho(all * kept * weight.rho / self.total.rho),
        }
    }

    /// In proportion to the step's standard error.
    fn error(self, step: &Step) -> f64 {
        let noise = match step.kind {
            StepKind::Choice => return 1.0 / self.epsilon_of_choice(step.weight),
            StepKind::Laplace => self.laplace(step.weight, 1.0),
            StepKind::Noise(sensitivity) => self.noise(step.weight, sensitivity),
        };
        let level = noise.level(1.0);
        match level.distribution {
            Distribution::Laplace => level.scale * SQRT_2,
            Distribution::Gaussian => level.scale,
        }
    }
}

impl Step {
    pub fn choice(weight: Weight) -> Self {
        Self {
            weight,
            kind: StepKind::Choice,
        }
    }
}

impl Weight {
    pub const fn new(epsilon: f64, rho: f64) -> Self {
        Self { epsilon, rho }
    }

    pub fn times(self, factors: Self) -> Self {
        Self::new(self.epsilon * factors.epsilon, self.rho * factors.rho)
    }

    pub fn max(self, other: Self) -> Self {
        Self::new(self.epsilon.max(other.epsilon), self.rho.max(other.rho))
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::new(0.0, 0.0), |total, weight| {
            Self::new(total.epsilon + weight.epsilon, total.rho + weight.rho)
        })
    }
}

/// A rho for which rho-zCDP implies (epsilon, delta)-differential privacy.
///
/// Each order `a` above 1 gives one: delta = exp((a - 1)(a rho - epsilon)) (1 - 1/a)^a / (a - 1)
/// (Canonne, Kamath and Steinke, 2020). This is the largest among many orders.
fn rho_within(epsilon: f64, delta: f64) -> f64 {
    let mut best = 0.0;
    for step in -100..=250 {
        let order = 1.0 + 1.05f64.powi(step);
        let spare = delta.ln() + (order - 1.0).ln() - order * (-1.0 / order).ln_1p();
        best = f64::max(best, (epsilon + spare / (order - 1.0)) / order);
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exact delta of a discrete Gaussian on a count, summed over its outputs.
    fn exact_delta(scale: f64, epsilon: f64) -> f64 {
        let weights: Vec<_> = (-9000..=9000)
            .map(|z| (-(f64::from(z) / scale).powi(2) / 2.0).exp())
            .collect();
        let excess = weights
            .windows(2)
            .map(|pair| (pair[0] - epsilon.exp() * pair[1]).max(0.0));
        excess.sum::<f64>() / weights.iter().sum::<f64>()
    }

    #[test]
    fn gaussian_noise_keeps_its_stated_delta_and_a_fifth_less_would_not() {
        for (epsilon, delta) in [(0.05, 1e-8), (1.0, 1e-8), (3.0, 1e-12), (0.5, 1e-4)] {
            let scale = 1.0 / (2.0 * rho_within(epsilon, delta)).sqrt();
            assert!(exact_delta(scale, epsilon) <= delta, "{epsilon}");
            assert!(exact_delta(scale * 0.8, epsilon) > delta, "{epsilon}");
        }
    }
}

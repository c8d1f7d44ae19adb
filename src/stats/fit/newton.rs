//! Newton's method: where the next round is made, and when there have been enough.

use super::blur::{MAX_BLUR, deviance_noise, step_noise};
use super::round::Round;
use crate::query::Layout;
use crate::stats::moments::{Regression, dot};
use crate::stats::statistic::{Foothold, NextGuess, NoResult};

/// A fit has converged when no coefficient would move by this share of its standard error.
const CONVERGED: f64 = 1e-9;
/// The farthest that one step moves a typical row's linear predictor.
const MAX_STRIDE: f64 = 2.0;
/// After a step, what is left to go is about the step's square. At one site of several, or for the
/// rows in a tail, it may be many times that.
const LEFT_PER_SQUARE: f64 = 60.0;
const LEFT_PER_NOISE: f64 = 8.0;
/// A guess that is this near is taken for the last.
const NEAR_ENOUGH: f64 = 1e-10;

/// Solves for the intercept exactly, and takes Newton's step from there.
#[derive(Clone, Copy)]
pub struct Shortcut {
    /// The change of the linear predictor at the terms' means.
    pub centre: f64,
    /// What that change multiplies each row's weight by.
    pub gain: f64,
}

impl Round {
    /// Fails unless this round is the last of a fit that converged.
    pub fn check_converged(&self, layout: Layout) -> Result<(), NoResult> {
        if self.moments.weight <= 0.0 {
            return Err(NoResult("no row has a weight, or nobody has the event"));
        }
        if !self.is_last(layout, &self.step(layout)) {
            return Err(NoResult(
                "the fit does not converge, as when a term predicts the outcome perfectly",
            ));
        }
        Ok(())
    }

    /// `shortcut` is a better step than Newton's, if the family has one.
    pub fn next_guess(
        &self,
        layout: Layout,
        earlier: Option<&NextGuess>,
        shortcut: Option<Shortcut>,
    ) -> NextGuess {
        let mut next = NextGuess {
            coefficients: self.coefficients.clone(),
            blur: 0.0,
            is_final: true,
            foothold: None,
        };
        let step = self.step(layout);
        if self.moments.weight <= 0.0 || self.is_last(layout, &step) {
            return next;
        }
        next.is_final = false;
        let foothold = earlier.and_then(|earlier| earlier.foothold.as_ref());
        if let Some(foothold) = foothold.filter(|foothold| self.is_worse_than(foothold)) {
            for (x, before) in next.coefficients.iter_mut().zip(&foothold.coefficients) {
                *x = (*x + before) / 2.0;
            }
            next.blur = MAX_BLUR;
            next.foothold = Some(foothold.clone());
            return next;
        }
        let change = self.bounded(step.coefficients, shortcut);
        next.blur = self.left_after(self.stride(&change));
        for (x, change) in next.coefficients.iter_mut().zip(change) {
            *x += change;
        }
        // A term may come to follow from the others when a site drops out.
        for at in step.aliased {
            if std::mem::take(&mut next.coefficients[at]) != 0.0 {
                next.blur = MAX_BLUR;
                return next;
            }
        }
        next.foothold = Some(Foothold {
            coefficients: self.coefficients.clone(),
            rows: self.n,
            deviance: self.deviance.value() + self.doubt(),
        });
        next
    }

    /// How far a change of the coefficients moves a typical row's linear predictor.
    pub fn stride(&self, change: &[f64]) -> f64 {
        let slopes = &change[1..];
        let mut squares = 0.0;
        for (i, own) in slopes.iter().enumerate() {
            for (j, other) in slopes.iter().enumerate() {
                squares += own * other * self.moments.product(i, j);
            }
        }
        let centre = change[0] + dot(slopes, &self.moments.means);
        (centre * centre + squares.max(0.0) / self.moments.weight).sqrt()
    }

    /// The step to take. What a shortcut solves for is exact, and needs no bound.
    fn bounded(&self, mut change: Vec<f64>, shortcut: Option<Shortcut>) -> Vec<f64> {
        if let Some(Shortcut { gain, .. }) = shortcut {
            for slope in &mut change[1..] {
                *slope /= gain;
            }
            change[0] = -dot(&change[1..], &self.moments.means);
        }
        let share = (MAX_STRIDE / self.stride(&change)).min(1.0);
        for x in &mut change {
            *x *= share;
        }
        change[0] += shortcut.map_or(0.0, |shortcut| shortcut.centre);
        change
    }

    fn is_last(&self, layout: Layout, step: &Regression) -> bool {
        let has_converged = self.coefficients.iter().enumerate().all(|(at, x)| {
            // Under separation the standard errors grow as fast as the steps, so the steps must be
            // small by themselves too. In the end its term would seem to follow from the others.
            let small = (CONVERGED * step.variances[at].sqrt()).min(1e-6 * (1.0 + x.abs()));
            step.coefficients[at].abs() <= small + 1e-12 * x.abs()
                && (*x == 0.0 || !step.aliased.contains(&at))
        });
        has_converged && self.blur == 0.0 && layout.is_robust == self.scores.is_some()
    }

    fn is_worse_than(&self, foothold: &Foothold) -> bool {
        self.n == foothold.rows && self.deviance.value() - self.doubt() > foothold.deviance
    }

    /// How far noise and rounding may have moved the deviance.
    fn doubt(&self) -> f64 {
        6.0 * deviance_noise(self) + 1e-9 * (self.deviance.value().abs() + self.moments.weight)
    }

    /// A bound on how far the last guess will be from the next.
    fn left_after(&self, stride: f64) -> f64 {
        let left = LEFT_PER_SQUARE * stride * stride + LEFT_PER_NOISE * step_noise(self, stride);
        if left < NEAR_ENOUGH {
            0.0
        } else {
            left.min(MAX_BLUR)
        }
    }
}

//! One pass over the rows of a fit, and the estimates that follow from the last.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::util::json_number;
use crate::query::{Layout, Measure};
use crate::stats::additive::{Addends, Additive, Reader};
use crate::stats::batch::Fault;
use crate::stats::fixed::Fixed;
use crate::stats::moments::{Moments, Regression, Total};
use crate::stats::partial::is_zero;
use crate::stats::statistic::Mismatch;

/// The sums at one guess of the coefficients. It stands in saved receipts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Round {
    /// The rows that have a weight.
    pub n: u64,
    pub coefficients: Vec<f64>,
    /// Of the terms and the working residual.
    pub moments: Moments,
    pub deviance: Total,
    /// What the outcomes alone add to the deviance, unless that is withheld.
    #[serde(default = "nothing", skip_serializing_if = "adds_nothing")]
    pub saturated: Option<f64>,
    /// For robust errors: the moments of the terms, weighted by the squares of the residuals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scores: Option<Moments>,
    /// How much noise is on these sums.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub blur: f64,
}

/// What the variance of an outcome is multiplied by.
#[derive(Clone, Copy)]
pub enum Dispersion {
    One,
    /// As much as the residuals show.
    Estimated,
}

impl Additive for Round {
    fn write(&self, out: &mut Addends) {
        self.n.write(out);
        self.moments.write(out);
        self.deviance.write(out);
        out.reals
            .push(Fixed::of(self.saturated.unwrap_or(f64::NAN)));
        if let Some(scores) = &self.scores {
            scores.write(out);
        }
    }

    fn read(&mut self, totals: &mut Reader) {
        self.n.read(totals);
        self.moments.read(totals);
        self.deviance.read(totals);
        self.saturated = Some(totals.real());
        if let Some(scores) = &mut self.scores {
            scores.read(totals);
        }
    }
}

impl Round {
    /// With no rows yet. Without a guess that suits the model, every coefficient is 0.
    pub fn new(layout: Layout, guess: Option<&[f64]>) -> Self {
        let variables = layout.terms + 1;
        let guess = guess.filter(|guess| guess.len() == variables);
        Self {
            n: 0,
            coefficients: guess.map_or(vec![0.0; variables], <[f64]>::to_vec),
            moments: Moments::new(variables),
            deviance: Total::default(),
            saturated: nothing(),
            scores: (layout.is_robust && guess.is_some()).then(|| Moments::new(layout.terms)),
            blur: 0.0,
        }
    }

    /// A copy to send, unless a total has overflowed.
    pub fn checked(&self) -> Result<Self, Fault> {
        self.moments.checked()?;
        self.scores.as_ref().map(Moments::checked).transpose()?;
        if !(self.deviance.value() + self.saturated.unwrap_or(0.0)).is_finite() {
            return Err(Fault::Overflow);
        }
        Ok(self.clone())
    }

    pub fn suits(&self, measure: &Measure) -> bool {
        let terms = measure.terms().len();
        self.moments.has_shape(terms + 1)
            && self.coefficients.len() == terms + 1
            && self.scores.iter().all(|scores| scores.has_shape(terms))
    }

    /// Adds other rows, at the same guess.
    pub fn add(&mut self, other: &Self) {
        self.n = self.n.saturating_add(other.n);
        self.moments.merge(&other.moments);
        self.deviance.merge(other.deviance);
        self.saturated = self.saturated.zip(other.saturated).map(|(a, b)| a + b);
        match (&mut self.scores, &other.scores) {
            (Some(own), Some(other)) => own.merge(other),
            _ => self.scores = None,
        }
        self.blur = self.blur.max(other.blur);
    }

    /// Adds another site's share.
    pub fn merge(&mut self, other: &Self) -> Result<(), Mismatch> {
        if self.coefficients != other.coefficients {
            return Err(Mismatch);
        }
        self.add(other);
        Ok(())
    }

    /// Newton's step from this guess.
    pub fn step(&self, layout: Layout) -> Regression {
        if layout.has_intercept {
            return self.moments.least_squares();
        }
        let mut step = self.moments.about_zero().least_squares();
        step.inverse[(0, 0)] = 0.0;
        step.variances[0] = 0.0;
        step
    }

    /// The result of a fit by formula. A term that follows from the others has no estimate. It
    /// is also `idle` if it is 0 on every row, or never varies within a risk set.
    pub fn estimates(&self, layout: Layout, dispersion: Dispersion) -> Value {
        let step = self.step(layout);
        let first = usize::from(!layout.has_intercept);
        let rank = layout.terms + 1 - first - step.aliased.len();
        let freedom = self.n as f64 - rank as f64;
        let (deviance, scale) = match dispersion {
            Dispersion::One => (self.saturated.map(|rest| self.deviance.value() + rest), 1.0),
            Dispersion::Estimated => (Some(step.residual), step.residual / freedom),
        };
        let covariance = match &self.scores {
            Some(scores) => self.sandwich(layout, &step, scores),
            None => &step.inverse * scale,
        };
        let mut coefficients = Vec::new();
        let mut errors = Vec::new();
        for at in first..=layout.terms {
            let is_known = !step.aliased.contains(&at);
            coefficients.push(is_known.then(|| self.coefficients[at] + step.coefficients[at]));
            errors.push(is_known.then(|| covariance[(at, at)].sqrt()));
        }
        let is_idle = |term: &usize| {
            self.moments.means[*term] == 0.0 && self.moments.product(*term, *term) == 0.0
        };
        json!({
            "n": self.n,
            "freedom": json_number(freedom),
            "deviance": deviance,
            "coefficients": coefficients,
            "standard_errors": errors,
            "idle": Vec::from_iter((0..layout.terms).filter(is_idle)),
        })
    }

    /// The robust covariance (White, 1980). It is worked out about the means, so that a term that
    /// is large beside its spread loses no digits.
    fn sandwich(&self, layout: Layout, step: &Regression, scores: &Moments) -> DMatrix<f64> {
        let terms = layout.terms;
        let slopes = step.inverse.columns(1, terms).into_owned();
        let mut centre = DVector::from_column_slice(&scores.means);
        if layout.has_intercept {
            centre -= DVector::from_column_slice(&self.moments.means[..terms]);
        }
        let mut influence = &slopes * centre;
        if layout.has_intercept {
            influence[0] += 1.0 / self.moments.weight;
        }
        let spread = DMatrix::from_fn(terms, terms, |i, j| scores.product(i, j));
        &influence * influence.transpose() * scores.weight + &slopes * spread * slopes.transpose()
    }
}

fn nothing() -> Option<f64> {
    Some(0.0)
}

fn adds_nothing(saturated: &Option<f64>) -> bool {
    *saturated == nothing()
}

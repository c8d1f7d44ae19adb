//! What private mode can estimate. Each statistic names one of these, or says what to ask instead.

use serde_json::{Value, json};

use crate::base::util::json_number;
use crate::stats::{bins, model};

pub type Bounds = [f64; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Estimand<'a> {
    Count,
    /// The distinct values of the column that says whose row it is.
    People,
    Sum,
    Mean,
    Variance,
    Stddev,
    Quantile(f64),
    /// With its edges.
    Histogram(&'a [f64]),
    Correlation,
    /// A linear model, with the names of its terms.
    Line(&'a [String]),
    /// A logistic model, with the names of its terms.
    Logistic(&'a [String]),
}

/// One number of a result, and its 95% interval. Whatever is not finite is shown as null.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimand<'_> {
    /// How many numbers its result has.
    pub fn numbers(self) -> usize {
        match self {
            Self::Histogram(edges) => edges.len() + 1,
            Self::Line(terms) | Self::Logistic(terms) => terms.len() + 2,
            _ => 1,
        }
    }

    /// The result, from one estimate for each of its numbers.
    pub fn result(self, estimates: &[Estimate]) -> Value {
        self.shaped(
            estimates
                .iter()
                .map(|estimate| json_number(estimate.value))
                .collect(),
        )
    }

    /// The result's shape, with `[low, high]` for each number.
    pub fn intervals(self, estimates: &[Estimate]) -> Value {
        let ends = estimates
            .iter()
            .map(|estimate| [estimate.low, estimate.high]);
        self.shaped(ends.map(|ends| json!(ends.map(json_number))).collect())
    }

    fn shaped(self, mut values: Vec<Value>) -> Value {
        match self {
            Self::Histogram(edges) => bins::result(edges, values),
            Self::Line(terms) | Self::Logistic(terms) => {
                let n = values.remove(0);
                json!({ "n": n, "coefficients": model::by_term(terms, values.into_iter()) })
            }
            _ => values.remove(0),
        }
    }
}

impl Estimate {
    pub const UNKNOWN: Self = Self::unbounded(f64::NAN);

    /// The interval is widened to hold the value.
    pub fn new(value: f64, [low, high]: Bounds) -> Self {
        Self {
            value,
            low: low.min(value),
            high: high.max(value),
        }
    }

    pub const fn unbounded(value: f64) -> Self {
        Self {
            value,
            low: f64::NEG_INFINITY,
            high: f64::INFINITY,
        }
    }

    /// Applies a function that never falls.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self {
            value: function(self.value),
            low: function(self.low),
            high: function(self.high),
        }
    }
}

/// Bounds within these limits keep every step of fixed point finite and above zero.
pub fn usable([low, high]: Bounds) -> bool {
    low >= -1e100 && high <= 1e100 && high - low >= 1e-100
}

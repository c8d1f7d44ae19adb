//! The statistics that can be proved, and how the state of each follows from exact totals.

use serde_json::{Value, json};

use super::integer::Integer;
use crate::base::commitment::unprovable;
use crate::base::error::Result;
use crate::query::Measure;
use crate::stats::fit::Round;
use crate::stats::moments::Moments;
use crate::stats::{State, registry};

#[derive(Clone, Copy, PartialEq)]
pub enum Sums {
    Count,
    Total,
    Bins,
    Moments,
    /// The one round of a linear model by formula.
    LeastSquares,
}

/// The totals of one cell. Values are counted by their codes, each in its argument's unit.
pub struct Totals {
    pub count: u128,
    pub sums: Vec<u128>,
    /// The lower triangle, row by row.
    pub products: Vec<u128>,
}

impl Sums {
    pub fn of(measure: &Measure) -> Result<Self> {
        let statistic = registry::find(measure)?;
        let layout = measure.layout();
        let is_plain = layout.offset.or(layout.weights).is_none() && !layout.is_robust;
        Ok(match statistic.state_name() {
            "count" => Self::Count,
            "sum" => Self::Total,
            "bins" => Self::Bins,
            "moments" => Self::Moments,
            "gaussian" if is_plain => Self::LeastSquares,
            _ => {
                return Err(unprovable(format_args!(
                    "it asks for `{}`. A proof covers counts, sums, means, histograms, variances, \
                     correlations, and linear fits with no weights, offset or robust errors",
                    statistic.signature().name
                )));
            }
        })
    }

    pub fn has_products(self) -> bool {
        matches!(self, Self::Moments | Self::LeastSquares)
    }

    /// Only basic operations on doubles are used, so every machine gets the same bits.
    pub fn state(self, measure: &Measure, arguments: &[Integer], totals: &Totals) -> Result<State> {
        let count = totals.count as u64;
        let state = match self {
            _ if count == 0 => return Ok(State::Empty),
            Self::Count | Self::Bins => json!(count),
            Self::Total => json!((count, [totals.sum(arguments, 0), 0.0])),
            Self::Moments => json!(totals.moments(arguments)),
            Self::LeastSquares => json!(Round {
                n: count,
                moments: totals.moments(arguments),
                ..Round::new(measure.layout(), None)
            }),
        };
        exact(measure, state)
    }
}

impl Totals {
    fn sum(&self, arguments: &[Integer], at: usize) -> f64 {
        let Integer { low, per, .. } = arguments[at];
        (low * self.count as i128 + self.sums[at] as i128) as f64 / per as f64
    }

    fn moments(&self, arguments: &[Integer]) -> Moments {
        let mut moments = Moments::new(0);
        moments.weight = self.count as f64;
        let mut products = self.products.iter();
        for (i, first) in arguments.iter().enumerate() {
            moments.means.push(self.sum(arguments, i) / moments.weight);
            for (j, product) in (0..=i).zip(&mut products) {
                let centred =
                    (self.count * product) as i128 - (self.sums[i] * self.sums[j]) as i128;
                let unit = self.count as i128 * first.per * arguments[j].per;
                moments.products.push(centred as f64 / unit as f64);
            }
        }
        moments
    }
}

pub fn exact(measure: &Measure, state: Value) -> Result<State> {
    let name = registry::find(measure)?.state_name();
    Ok(State::Exact(json!({ name: state })))
}

/// Which bins of a histogram's state have a count.
pub fn shown_bins(state: &Value) -> Vec<bool> {
    let counts = state["bins"].as_array().into_iter().flatten();
    counts.map(|count| !count.is_null()).collect()
}

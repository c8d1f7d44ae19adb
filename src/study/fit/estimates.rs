//! A fit's coefficients, with their intervals, p-values and ratios.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::base::error::Result;
use crate::stats::fit::NORMAL_REACH;
use crate::study::answer::{Cell, misfit};

/// Past so many degrees of freedom a series gives Student's quantile to nine digits, and the
/// inverse of the beta function begins to lose them.
const MANY: f64 = 1000.0;

/// What the statistic of a fit by formula gives.
#[derive(Deserialize)]
pub struct Estimates {
    pub n: u64,
    pub dropped: Option<u64>,
    pub freedom: f64,
    pub deviance: Option<f64>,
    /// Of a Cox model.
    pub events: Option<Value>,
    pub coefficients: Vec<Option<f64>>,
    pub standard_errors: Vec<Option<f64>>,
    /// The places of the terms that tell no rows apart.
    pub idle: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

/// How a coefficient is shown.
#[derive(Clone, Copy)]
pub struct Scale {
    /// Without these, an estimate over its error is taken to be normal.
    pub freedom: Option<f64>,
    /// It is the log of a ratio of odds, rates or hazards.
    pub is_a_log: bool,
}

impl Estimates {
    /// There are none where the fit was withheld, or failed.
    pub fn of(cell: &Cell, coefficients: usize) -> Result<Option<Self>> {
        let own = Option::<Self>::deserialize(&cell.value).map_err(|_| misfit())?;
        match &own {
            Some(own)
                if [own.coefficients.len(), own.standard_errors.len()] != [coefficients; 2] =>
            {
                Err(misfit())
            }
            _ => Ok(own),
        }
    }

    pub fn get(&self, coefficient: usize) -> Option<Estimate> {
        Some(Estimate {
            value: self.coefficients[coefficient]?,
            error: self.standard_errors[coefficient].unwrap_or(f64::NAN),
        })
    }

    /// The places among so many `terms` of those that vary, and yet follow from the others.
    pub fn confounded(&self, terms: usize) -> Vec<usize> {
        let slopes = &self.coefficients[self.coefficients.len() - terms..];
        let unknown = (0..terms).filter(|at| slopes[*at].is_none());
        unknown.filter(|at| !self.idle.contains(at)).collect()
    }
}

impl Scale {
    /// One row of a table of coefficients. Whatever is not known is null.
    pub fn row(self, term: &str, estimate: Option<Estimate>) -> Map<String, Value> {
        let Estimate { value, error } = estimate.unwrap_or(Estimate {
            value: f64::NAN,
            error: f64::NAN,
        });
        let low = value - self.reach() * error;
        let high = value + self.reach() * error;
        let mut numbers = vec![
            ("estimate", value),
            ("se", error),
            ("p", self.p_value(value / error)),
            ("low", low),
            ("high", high),
        ];
        if self.is_a_log {
            let ends = [("ratio", value), ("ratio_low", low), ("ratio_high", high)];
            numbers.extend(ends.map(|(key, log)| (key, log.exp())));
        }
        let mut row = Map::from_iter([("term".to_owned(), term.into())]);
        row.extend(numbers.into_iter().map(|(key, x)| (key.into(), json!(x))));
        row
    }

    /// How many errors a 95% interval reaches to each side.
    fn reach(self) -> f64 {
        let z = NORMAL_REACH;
        match self.freedom {
            None => z,
            Some(freedom) if freedom > MANY => {
                let second = (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / 96.0;
                z + ((z.powi(3) + z) / 4.0 + second / freedom) / freedom
            }
            Some(freedom) => student(freedom).map_or(f64::NAN, |it| it.inverse_cdf(0.975)),
        }
    }

    fn p_value(self, statistic: f64) -> f64 {
        let size = statistic.abs();
        match self.freedom {
            _ if size.is_nan() => f64::NAN,
            _ if size.is_infinite() => 0.0,
            None => 2.0 * Normal::standard().sf(size),
            Some(freedom) => student(freedom).map_or(f64::NAN, |it| 2.0 * it.sf(size)),
        }
    }
}

fn student(freedom: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, freedom)
        .ok()
        .filter(|_| freedom >= 1.0)
}

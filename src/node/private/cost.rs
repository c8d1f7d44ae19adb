//! What a query may spend.

use crate::base::error::{Error, Parameter, Result};
use crate::base::policy::{Cost, LEAST_EPSILON, Policy};

const MOST_EPSILON: f64 = 1e6;

/// The epsilon that the query states, or else the default, in the ledger's whole units.
pub fn epsilon_of(stated: Option<f64>, policy: &Policy) -> Result<f64> {
    let epsilon = stated.unwrap_or_else(|| policy.budget.default_epsilon());
    let most = policy.budget.most_epsilon().min(MOST_EPSILON);
    if !(LEAST_EPSILON..=most).contains(&epsilon) {
        return Err(Error::invalid(format!(
            "epsilon must be from {LEAST_EPSILON} to {most} for one query of this dataset"
        ))
        .hint(Parameter::Epsilon));
    }
    Ok(Cost::new(epsilon, 0.0).epsilon())
}

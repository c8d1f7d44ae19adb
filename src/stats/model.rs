//! What the fits share: the limits on their terms, and the shape of their results.

use serde_json::{Value, json};

use crate::base::util::json_number;
use crate::query::Measure;

pub const MAX_TERMS: usize = 32;
const INTERCEPT: &str = "intercept";

pub fn check(measure: &Measure) -> Result<(), String> {
    if measure.terms().len() > MAX_TERMS {
        return Err(format!("a fit has at most {MAX_TERMS} terms"));
    }
    if measure.model().is_none() && measure.terms().iter().any(|term| term == INTERCEPT) {
        return Err("every fit has an `intercept`; give the term another name".into());
    }
    Ok(())
}

/// The terms and the outcome, which are as many as the coefficients.
pub fn variables(measure: &Measure) -> usize {
    measure.terms().len() + 1
}

pub fn result(
    measure: &Measure,
    n: f64,
    coefficients: &[f64],
    variances: &[f64],
    deviance: f64,
) -> Value {
    let errors = variances
        .iter()
        .map(|variance| json_number(variance.sqrt()));
    json!({
        "n": json_number(n),
        "coefficients": by_term(measure.terms(), coefficients.iter().copied().map(json_number)),
        "standard_errors": by_term(measure.terms(), errors),
        "deviance": json_number(deviance),
    })
}

/// An object with the intercept's value first.
pub fn by_term(terms: &[String], values: impl Iterator<Item = Value>) -> Value {
    let names = [INTERCEPT.to_owned()]
        .into_iter()
        .chain(terms.iter().cloned());
    Value::Object(names.zip(values).collect())
}

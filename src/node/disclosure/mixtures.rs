//! A threshold on a value of several columns is allowed only if each column has a real part in it.
//!
//! `chol + sex > 200` differs from `chol > 200` by the men whose `chol` is 200, and so would tell
//! one person's sex. The verdict follows from the columns' spreads, and not from who lies there.

use super::durations::is_of_one_quantity;
use super::literal::{Literal, Split};
use super::plain::Plain;
use super::sets::Sets;
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::query::{Arithmetic, Expr, Op};

/// No column may move the value more than this many times as much as another does.
const MAX_IMBALANCE: f64 = 5.0;

pub fn is_balanced(literal: &Literal, sets: &Sets) -> Result<bool, Refusal> {
    let Some(value) = mixed_value(literal) else {
        return Ok(true);
    };
    let is_of = |kind| {
        let mut fields = literal.columns().iter().map(|it| sets.schema().field(it));
        fields.all(|field| field.is_some_and(|field| field.kind == kind))
    };
    let compares_bare_columns = value.operands.iter().all(|side| side.column().is_some());
    if is_of(Kind::Date) || (is_of(Kind::Text) && compares_bare_columns) {
        return Ok(true);
    }
    let Ok(plain) = Plain::of(&value) else {
        return Ok(false);
    };
    let is_a_product = plain.products().count() == 1;
    let mut effects = Vec::new();
    for (reading, weight) in plain.weighted_readings() {
        let resolution = sets.resolution(&reading)?;
        // A code or a flag would only choose among thresholds on the other columns.
        if resolution.is_coarse() {
            return Ok(false);
        }
        let unit = if is_a_product { resolution.size } else { 1.0 };
        effects.push(weight.abs() * resolution.spread / unit);
    }
    let most = effects.iter().copied().fold(0.0, f64::max);
    Ok(effects.iter().all(|effect| effect * MAX_IMBALANCE >= most))
}

/// The value of several columns that a test cuts, if it cuts one.
pub fn mixed_value(literal: &Literal) -> Option<Expr> {
    if is_of_one_quantity(literal.split().expr()) {
        return None;
    }
    match literal.split() {
        Split::Bins(value, _) => Some(value.clone()),
        Split::Truth(test) | Split::Value(test) => {
            let null = Op::Constant(Scalar::Null);
            let subtract = Op::Arithmetic(Arithmetic::Subtract);
            (test.operands.iter().all(|side| side.op != null))
                .then(|| Expr::new(subtract, test.operands.clone()))
        }
        Split::Presence(_) => None,
    }
}

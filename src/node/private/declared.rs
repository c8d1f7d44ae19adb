//! What the plan and the schema say of an expression's values, with no row read.

use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::query::{Expr, Metric, Op, Plan};
use crate::stats::private::second::{Origin, Range};
use crate::stats::private::{Bounds, Estimand, usable};
use crate::stats::{as_number, registry};

/// Long texts would let a plan turn one matching row into a delay that its agent can see.
const MAX_TEXT_BYTES: usize = 256;

pub fn check_texts(plan: &Plan) -> Result<()> {
    if plan.texts().any(|text| text.len() > MAX_TEXT_BYTES) {
        return Err(Error::invalid(format!(
            "a text in a private plan has at most {MAX_TEXT_BYTES} bytes"
        )));
    }
    Ok(())
}

pub fn estimand(metric: &Metric) -> Result<Estimand<'_>> {
    let estimand = registry::find(&metric.measure)?.estimand(&metric.measure);
    estimand.map_err(|instead| cannot_give(metric, instead))
}

pub fn cannot_give(metric: &Metric, instead: &str) -> Error {
    metric.at.error(format!(
        "a private dataset cannot give this metric; {instead}"
    ))
}

/// The range of a metric's argument, if the query or the steward gives one.
pub fn range(metric: &Metric, at: usize, schema: &Schema) -> Result<Option<Range>> {
    let argument = &metric.arguments[at];
    let stewards = argument
        .column()
        .and_then(|name| schema.field(name)?.bounds);
    let listed = listed_bounds(argument, schema).filter(|&bounds| usable(bounds));
    let Some(bounds) = metric.bounds[at].or(stewards).or(listed) else {
        return Ok(None);
    };
    if !usable(bounds) {
        return Err(argument.at.error(
            "a private metric needs finite bounds, the lower first; end it with \
             { bounds: [low, high] }",
        ));
    }
    // A column may hold what it was not declared to, so this asks without the schema.
    let is_certain = listed_bounds(argument, &Schema::default())
        .is_some_and(|[least, most]| bounds[0] <= least && most <= bounds[1]);
    Ok(Some(Range::new(
        bounds,
        if is_certain {
            Origin::Certain
        } else {
            Origin::Stated
        },
    )))
}

/// The values that an expression is declared to have, in key order.
pub fn categories(expr: &Expr, schema: &Schema) -> Option<Vec<Scalar>> {
    let mut values = match (&expr.op, &expr.operands[..]) {
        (Op::Column(name), _) => schema.field(name)?.categories.clone()?,
        (Op::Constant(value), _) => vec![value.clone()],
        (Op::Compare(_) | Op::Not | Op::OneOf(_), _) => {
            vec![Scalar::Boolean(false), Scalar::Boolean(true)]
        }
        (Op::Choose, [_, a, b]) | (Op::And | Op::Or | Op::Coalesce, [a, b]) => {
            [categories(a, schema)?, categories(b, schema)?].concat()
        }
        _ => return None,
    };
    values.sort();
    values.dedup();
    // Booleans among numbers are held as numbers, and would never match their own keys.
    let mixed = values
        .iter()
        .any(|value| matches!(value, Scalar::Boolean(_)))
        && values
            .iter()
            .any(|value| matches!(value, Scalar::Number(_)));
    (!mixed).then_some(values)
}

fn listed_bounds(expr: &Expr, schema: &Schema) -> Option<Bounds> {
    let listed = categories(expr, schema)?;
    let numbers = listed.iter().map(as_number).filter(|x| !x.is_nan());
    Some([numbers.clone().reduce(f64::min)?, numbers.reduce(f64::max)?])
}

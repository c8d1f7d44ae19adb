//! What the operations of a plan make of single values. A circuit is built by trying them on each
//! value that a column may have.
//!
//! Only operations that give the same bits on every machine are here.

use crate::base::commitment::unprovable;
use crate::base::error::{Error, Result};
use crate::base::schema::{Kind, Scalar};
use crate::query::{Arithmetic, Comparison, Node, Typed, Unary, parse_number};
use crate::stats::as_number;

/// The operands of an operation that can be proved.
pub fn operands(expr: &Typed) -> Result<&[Typed]> {
    Ok(match &expr.node {
        Node::Constant(_) | Node::Column(_) => &[],
        Node::Unary(op, _) if !is_portable(*op) => return Err(rounds_its_own_way()),
        Node::Unary(_, one)
        | Node::IsNull(one)
        | Node::Truth(one)
        | Node::Not(one)
        | Node::OneOf(_, one)
        | Node::AsNumber(one)
        | Node::Parse(one)
        | Node::Text(_, one)
        | Node::Join { text: one, .. }
        | Node::Keep(_, one) => std::slice::from_ref(one),
        Node::Arithmetic(_, pair)
        | Node::Compare(_, pair)
        | Node::Both(pair)
        | Node::Either(pair)
        | Node::And(pair)
        | Node::Or(pair)
        | Node::Coalesce(pair) => &pair[..],
        Node::Choose(three) => &three[..],
        Node::Birth(_) | Node::Date(..) | Node::Elapsed(..) | Node::ToText(..) => {
            return Err(unprovable("it works with dates, or makes text of a number"));
        }
        Node::Derived(_) | Node::Chosen(_) => return Err(reads_a_related_table()),
    })
}

/// The value of an expression whose one column has the value `cell`.
pub fn evaluate(expr: &Typed, cell: &Scalar) -> Result<Scalar> {
    if let Node::Column(_) = expr.node {
        return Ok(cell.clone());
    }
    let values = operands(expr)?.iter().map(|own| evaluate(own, cell));
    apply(expr, &values.collect::<Result<Vec<_>>>()?)
}

/// The value of an operation whose operands have these values.
pub fn apply(expr: &Typed, values: &[Scalar]) -> Result<Scalar> {
    use Scalar::{Boolean, Null, Number, Text};
    let value = match (&expr.node, values) {
        (Node::Constant(constant), []) => constant.clone(),
        (Node::IsNull(_), [a]) => Boolean(*a == Null),
        (Node::Truth(own), [Null]) if own.is_text() => Boolean(false),
        (Node::OneOf(members, _), [Null]) if members.contains(&Null) => Boolean(true),
        (Node::Coalesce(_), [Null, b]) => b.clone(),
        (Node::Coalesce(_), [a, _]) => a.clone(),
        (Node::Both(_), [a, b]) => (if is_true(a) || is_false(b) { b } else { a }).clone(),
        (Node::Either(_), [a, b]) => (if is_false(a) || is_true(b) { b } else { a }).clone(),
        (Node::And(_), [a, b]) => (if is_true(a) { b } else { a }).clone(),
        (Node::Or(_), [a, b]) => (if is_true(a) { a } else { b }).clone(),
        (Node::Choose(_), [Null, ..]) => Null,
        (Node::Choose(_), [test, yes, no]) => (if is_true(test) { yes } else { no }).clone(),
        _ if values.contains(&Null) => Null,
        (Node::Truth(_), [a]) => Boolean(is_true(a)),
        (Node::Not(_), [a]) => Boolean(!is_true(a)),
        (Node::AsNumber(_), [a]) => a.clone(),
        (Node::Unary(op, _), [a]) => Number(op.function()(as_number(a))),
        (Node::Arithmetic(op, _), [a, b]) => Number(calculate(*op, as_number(a), as_number(b))?),
        (Node::Compare(op, _), [a, b]) => Boolean(holds(*op, a, b)),
        (Node::OneOf(members, _), [a]) => {
            let mut members = members.iter().filter(|member| **member != Null);
            Boolean(members.any(|member| holds(Comparison::Equal, a, member)))
        }
        (Node::Parse(_), [Text(text)]) => Number(parse_number(text)),
        (Node::Text(op, _), [Text(text)]) => op.apply(text),
        (Node::Join { head, tail, .. }, [Text(text)]) => Text(format!("{head}{text}{tail}")),
        (Node::Keep(filter, _), [Text(text)]) if filter.keeps(text) => Text(text.clone()),
        (Node::Keep(..), _) => Null,
        _ => return Err(unprovable("an operation has the wrong operands")),
    };
    match (value, expr.kind) {
        (Number(x), _) if !x.is_finite() => Err(unprovable(
            "for some value that a column may have, a part of it is not a finite number",
        )),
        (Boolean(truth), Some(Kind::Number)) => Ok(Number(truth.into())),
        (value, _) => Ok(value),
    }
}

pub fn reads_a_related_table() -> Error {
    unprovable("it reads a related table")
}

fn is_true(value: &Scalar) -> bool {
    match value {
        Scalar::Text(text) => !text.is_empty(),
        _ => as_number(value).abs() > 0.0,
    }
}

fn is_false(value: &Scalar) -> bool {
    *value != Scalar::Null && !is_true(value)
}

fn holds(op: Comparison, a: &Scalar, b: &Scalar) -> bool {
    let [a, b] = [a, b].map(|value| match value {
        Scalar::Boolean(_) => Scalar::Number(as_number(value)),
        _ => value.clone(),
    });
    op.holds(a.cmp(&b))
}

fn calculate(op: Arithmetic, a: f64, b: f64) -> Result<f64> {
    match op {
        Arithmetic::Power if b == 2.0 => Ok(a * a),
        Arithmetic::Power => Err(rounds_its_own_way()),
        _ => Ok(op.apply(a, b)),
    }
}

fn is_portable(op: Unary) -> bool {
    op.rounds() || matches!(op, Unary::Negate | Unary::Abs | Unary::Sign | Unary::Sqrt)
}

fn rounds_its_own_way() -> Error {
    unprovable("it takes a logarithm, an angle, or another power than a square")
}

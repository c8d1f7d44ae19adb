//! Builds expressions, and works out at once what reads no column.
//!
//! Until a plan is finished, every comparison with null is null, and `IS NULL` is a list of null
//! alone. So any part may be replaced by null without changing what the rest means.

use super::evaluate::evaluate;
use crate::base::schema::Scalar;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op, Summary, Unary};

pub fn constant(value: Scalar) -> Expr {
    Expr::new(Op::Constant(value), Vec::new())
}

pub fn number(x: f64) -> Expr {
    constant(Scalar::Number(x))
}

pub fn text(text: &str) -> Expr {
    constant(Scalar::Text(text.into()))
}

pub fn boolean(truth: bool) -> Expr {
    constant(Scalar::Boolean(truth))
}

pub fn null() -> Expr {
    constant(Scalar::Null)
}

/// An operation, at the place of its first operand that has one.
pub fn node<const N: usize>(op: Op, operands: [Expr; N]) -> Expr {
    of_operands(op, operands.into())
}

pub fn of_operands(op: Op, operands: Vec<Expr>) -> Expr {
    let placed = operands.iter().find(|operand| operand.at.line != 0);
    let at = placed.map(|operand| operand.at).unwrap_or_default();
    let may_be_fixed = operands.iter().any(|operand| fixed(operand).is_some());
    let expr = Expr { op, operands, at };
    match may_be_fixed.then(|| evaluate(&expr, &|_| None)).flatten() {
        // JSON has no infinity.
        Some(Scalar::Number(x)) if !x.is_finite() => expr,
        Some(value) => Expr {
            at,
            ..constant(value)
        },
        None => expr,
    }
}

pub fn unary(op: Unary, operand: Expr) -> Expr {
    node(Op::Unary(op), [operand])
}

pub fn arithmetic(a: Expr, op: Arithmetic, b: Expr) -> Expr {
    node(Op::Arithmetic(op), [a, b])
}

pub fn divided(a: Expr, by: f64) -> Expr {
    arithmetic(a, Arithmetic::Divide, number(by))
}

pub fn compare(a: Expr, op: Comparison, b: Expr) -> Expr {
    node(Op::Compare(op), [a, b])
}

pub fn not(test: Expr) -> Expr {
    match (&test.op, &test.operands[..]) {
        (Op::Not, [inner]) => inner.clone(),
        _ => node(Op::Not, [test]),
    }
}

pub fn is_null(value: Expr) -> Expr {
    if is_never_null(&value) {
        return boolean(false);
    }
    node(Op::OneOf(vec![Scalar::Null]), [value])
}

pub fn is_present(value: Expr) -> Expr {
    not(is_null(value))
}

pub fn is_true(test: Expr) -> Expr {
    coalesce(test, boolean(false))
}

pub fn coalesce(a: Expr, b: Expr) -> Expr {
    match (fixed(&a), fixed(&b)) {
        (Some(Scalar::Null), _) => b,
        (_, Some(Scalar::Null)) => a,
        _ if is_never_null(&a) => a,
        _ => node(Op::Coalesce, [a, b]),
    }
}

/// SQL's `CASE`, which takes a null test for false.
pub fn choose(test: Expr, yes: Expr, no: Expr) -> Expr {
    let test = is_true(test);
    match (fixed(&test), fixed(&yes), fixed(&no)) {
        (Some(Scalar::Boolean(true)), ..) => yes,
        (Some(_), ..) => no,
        (_, Some(Scalar::Boolean(true)), Some(Scalar::Boolean(false))) => test,
        (_, Some(Scalar::Boolean(false)), Some(Scalar::Boolean(true))) => not(test),
        (_, Some(a), Some(b)) if a == b => yes,
        _ => node(Op::Choose, [test, yes, no]),
    }
}

/// `value` where `test` is true, and else null.
pub fn only_if(test: Expr, value: Expr) -> Expr {
    choose(test, value, null())
}

pub fn all(tests: impl IntoIterator<Item = Expr>) -> Expr {
    joined(&Op::And, true, tests)
}

pub fn any(tests: impl IntoIterator<Item = Expr>) -> Expr {
    joined(&Op::Or, false, tests)
}

/// The tests that must all be true for `test` to be.
pub fn conjuncts(test: Expr) -> Vec<Expr> {
    match (&test.op, &test.operands[..]) {
        (Op::Constant(Scalar::Boolean(true)), _) => Vec::new(),
        (Op::And, _) => test.operands.into_iter().flat_map(conjuncts).collect(),
        (Op::Coalesce, [inner, no]) if no.op == boolean(false).op => conjuncts(inner.clone()),
        (Op::Choose, [choice, inner, no]) if no.op == boolean(false).op || no.op == null().op => {
            [choice, inner]
                .into_iter()
                .cloned()
                .flat_map(conjuncts)
                .collect()
        }
        _ => vec![test],
    }
}

pub fn fixed(expr: &Expr) -> Option<&Scalar> {
    match &expr.op {
        Op::Constant(value) => Some(value),
        _ => None,
    }
}

pub fn fixed_number(expr: &Expr) -> Option<f64> {
    match fixed(expr)? {
        Scalar::Number(x) => Some(*x),
        _ => None,
    }
}

pub fn fixed_text(expr: &Expr) -> Option<&str> {
    match fixed(expr)? {
        Scalar::Text(text) => Some(text),
        _ => None,
    }
}

/// Whether they are spelled alike, wherever they stand.
pub fn are_same(a: &Expr, b: &Expr) -> bool {
    a.op == b.op
        && a.operands.len() == b.operands.len()
        && a.operands
            .iter()
            .zip(&b.operands)
            .all(|(a, b)| are_same(a, b))
}

pub fn is_never_null(expr: &Expr) -> bool {
    match &expr.op {
        Op::Constant(value) => *value != Scalar::Null,
        Op::Derived(derived) => matches!(derived.summary, Summary::Count | Summary::Distinct),
        Op::OneOf(members) if members.contains(&Scalar::Null) => true,
        Op::Coalesce => expr.operands.iter().any(is_never_null),
        Op::Unary(_) | Op::Arithmetic(_) | Op::Compare(_) | Op::OneOf(_) | Op::ToNumber => {
            expr.operands.iter().all(is_never_null)
        }
        Op::Not | Op::And | Op::Or | Op::Choose => expr.operands.iter().all(is_never_null),
        _ => false,
    }
}

/// The number of its operations, with those of its derived columns guessed from their length.
pub fn size(expr: &Expr) -> usize {
    const BYTES_OF_AN_OPERATION: usize = 64;
    let mut size = 0;
    expr.walk(&mut |part| {
        size += 1 + match &part.op {
            Op::Derived(derived) => derived.name().len() / BYTES_OF_AN_OPERATION,
            Op::Constant(Scalar::Text(text)) => text.len() / BYTES_OF_AN_OPERATION,
            Op::OneOf(members) => members.len() / 4,
            _ => 0,
        }
    });
    size
}

pub fn depth(expr: &Expr) -> usize {
    match &expr.op {
        Op::Derived(derived) => {
            let parts = derived.inputs().chain([&derived.filter]);
            3 + parts.map(depth).max().unwrap_or(0)
        }
        _ => 1 + expr.operands.iter().map(depth).max().unwrap_or(0),
    }
}

/// A long list is joined in halves, so that its tree stays shallow.
fn joined(op: &Op, neutral: bool, tests: impl IntoIterator<Item = Expr>) -> Expr {
    let mut tests = Vec::from_iter(tests);
    tests.retain(|test| test.op != boolean(neutral).op);
    // A plan takes a bare null for a test only on the right.
    let is_null = |test: &Expr| test.op == null().op;
    if tests.iter().any(is_null) {
        tests.retain(|test| !is_null(test));
        tests.push(null());
    }
    if tests.len() <= 1 {
        return tests.pop().unwrap_or(boolean(neutral));
    }
    let later = tests.split_off(tests.len() / 2);
    node(
        op.clone(),
        [joined(op, neutral, tests), joined(op, neutral, later)],
    )
}

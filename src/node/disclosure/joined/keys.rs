//! The values that a group key could have, which the agent sees whatever the verdict.
//!
//! The sites look for those that enough people have in the whole table. If they did so for any
//! expression, an agent could tune its constants until four known people and one more made a value
//! common. So they look only at a column, a part of its text, or a round band of it, and work the
//! key's values out from those.

use std::collections::BTreeSet;

use super::super::literal::{Split, id_of};
use super::super::outline::folded;
use super::super::sets::Sets;
use super::facts::Known;
use crate::base::schema::{Kind, Scalar};
use crate::node::table::Table;
use crate::query::{Arithmetic, Checker, DateOp, Expr, Op, TextOp, Unary};

/// A band is a whole number up to this one wide, or one of these times a power of ten.
const WIDEST_ODD_BAND: f64 = 100.0;
const ROUND_WIDTHS: [f64; 5] = [1.0, 2.0, 2.5, 5.0, 3.6525];
const LONGEST_CHAIN: usize = 4;

pub enum Source<'a> {
    /// The plan spells it out.
    Listed(Scalar),
    /// The values that `key` has where `part` of it has a common one.
    Found { key: &'a Expr, part: &'a Expr },
    /// The key's own common values. Only an agent that is trusted may have them.
    Tunable(&'a Expr),
}

pub fn sources<'a>(key: &'a Expr, sets: &Sets) -> Vec<Source<'a>> {
    let typed = Checker::new(sets.schema()).value(key);
    let is_a_test = typed.is_ok_and(|typed| typed.kind == Some(Kind::Boolean));
    match (&key.op, &key.operands[..], fixed_part(key)) {
        (Op::Constant(value), ..) => vec![Source::Listed(value.clone())],
        (.., Some(part)) => vec![Source::Found { key, part }],
        _ if is_a_test => {
            let truths = [Scalar::Boolean(false), Scalar::Boolean(true), Scalar::Null];
            truths.map(Source::Listed).into()
        }
        (Op::Choose, [_, first, second], _) | (Op::Coalesce, [first, second], _) => {
            let mut all = vec![Source::Listed(Scalar::Null)];
            all.extend([first, second].into_iter().flat_map(|it| sources(it, sets)));
            all
        }
        _ => vec![Source::Tunable(key)],
    }
}

/// Once the sites have agreed on the common values of each of its [`splits`](Source::split).
pub fn values(key: &Expr, sets: &Sets, known: &Known) -> BTreeSet<Scalar> {
    let no_rows = Table::mock(sets.schema().clone(), 0);
    let mut values = BTreeSet::new();
    for source in sources(key, sets) {
        let levels = source.split().and_then(|it| known.levels.get(&id_of(&it)));
        let levels = levels.into_iter().flatten();
        match source {
            Source::Listed(value) => _ = values.insert(value),
            Source::Found { key, part } if !std::ptr::eq(key, part) => {
                for level in levels {
                    if let Op::Constant(value) = folded(&with(key, part, level), &no_rows).op {
                        values.insert(value);
                    }
                }
            }
            Source::Found { .. } | Source::Tunable(_) => values.extend(levels.cloned()),
        }
    }
    if never_lacks_a_value(key, known) {
        values.remove(&Scalar::Null);
    }
    values
}

impl Source<'_> {
    pub fn split(&self) -> Option<Split> {
        match self {
            Self::Listed(_) => None,
            Self::Found { part: value, .. } | Self::Tunable(value) => Some(split_of(value)),
        }
    }
}

pub fn split_of(value: &Expr) -> Split {
    Split::Value(value.clone()).without_positions()
}

/// The part of `key` that has no constant to tune, if the rest only renames that part's values.
fn fixed_part(key: &Expr) -> Option<&Expr> {
    if is_fixed(key, LONGEST_CHAIN) {
        return Some(key);
    }
    let (Op::Arithmetic(op), [first, second]) = (&key.op, &key.operands[..]) else {
        return None;
    };
    let is_linear = matches!(
        op,
        Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply | Arithmetic::Divide
    );
    match (number(first), number(second)) {
        (None, Some(_)) if is_linear => fixed_part(first),
        (Some(_), None) if is_linear => fixed_part(second),
        _ => None,
    }
}

fn is_fixed(expr: &Expr, steps: usize) -> bool {
    let (Some(steps), [inner]) = (steps.checked_sub(1), &expr.operands[..]) else {
        return expr.column().is_some();
    };
    match (&expr.op, &inner.op, &inner.operands[..]) {
        (
            Op::Unary(Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc),
            Op::Arithmetic(Arithmetic::Divide),
            [value, width],
        ) => value.column().is_some() && number(width).is_some_and(is_a_round_width),
        (
            Op::Unary(Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc)
            | Op::ToNumber
            | Op::Date(DateOp::Part(_) | DateOp::Start(_))
            | Op::Text(TextOp::Lower | TextOp::Upper | TextOp::Trim | TextOp::Length)
            | Op::Text(TextOp::Slice(..) | TextOp::Chars(..)),
            ..,
        ) => is_fixed(inner, steps),
        _ => false,
    }
}

fn is_a_round_width(width: f64) -> bool {
    let digits = width / 10f64.powf(width.log10().floor());
    (width.fract() == 0.0 && (1.0..=WIDEST_ODD_BAND).contains(&width))
        || ROUND_WIDTHS
            .iter()
            .any(|round| (digits - round).abs() < 1e-12)
}

fn number(expr: &Expr) -> Option<f64> {
    match expr.op {
        Op::Constant(Scalar::Number(x)) => Some(x),
        _ => None,
    }
}

/// `key`, with `value` in place of its `part`.
fn with(key: &Expr, part: &Expr, value: &Scalar) -> Expr {
    if std::ptr::eq(key, part) {
        return Expr::new(Op::Constant(value.clone()), Vec::new());
    }
    let operands = key.operands.iter().map(|it| with(it, part, value));
    Expr::new(key.op.clone(), operands.collect())
}

/// So a group of nulls need not be tried.
fn never_lacks_a_value(key: &Expr, known: &Known) -> bool {
    let keeps_values = match &key.op {
        Op::Column(name) => known.facts.complete.contains(name),
        Op::Constant(value) => *value != Scalar::Null,
        Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::OneOf(_) | Op::Choose => true,
        _ => false,
    };
    keeps_values && key.operands.iter().all(|it| never_lacks_a_value(it, known))
}

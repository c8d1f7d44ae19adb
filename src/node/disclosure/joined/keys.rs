//! The values that a group key could have, which the agent sees whatever the verdict.
//!
//! The sites look for those that enough people have in the whole table. If they did so for any
//! expression, an agent could tune its constants until four known people and one more made a value
//! common. So they look only at a column, a part of its text, or bands of it that nest in one
//! another, and work the key's values out from those. Bands of widths 13 and 14 would together show
//! a single value.

use std::collections::BTreeSet;

use super::super::folding::folded;
use super::super::literal::{Split, id_of};
use super::super::sets::Sets;
use super::facts::Known;
use crate::base::schema::{Kind, Scalar};
use crate::node::table::Table;
use crate::query::{Arithmetic, Checker, DateOp, Expr, Op, TextOp, Unary};

/// The widths whose bands nest, times any power of ten.
const NESTING_WIDTHS: [f64; 3] = [1.0, 5.0, 10.0];
/// A band that is looked at is less than five times as wide as those that were asked for.
const MOST_BANDS_IN_ONE: usize = 8;
const LONGEST_CHAIN: usize = 4;

pub enum Source<'a> {
    /// The plan spells it out.
    Listed(Scalar),
    /// The values that `key` has where `part` of it has a common one.
    Found { key: &'a Expr, part: &'a Expr },
    /// The values that `key` has where `band` of it meets a common one of the bands that nest.
    Banded { key: &'a Expr, band: Band<'a> },
    /// The key's own common values. Only an agent that is trusted may have them.
    Tunable(&'a Expr),
}

/// A column, divided by a width and rounded.
pub struct Band<'a> {
    whole: &'a Expr,
    rounding: Unary,
    column: &'a Expr,
    width: f64,
}

pub fn sources<'a>(key: &'a Expr, sets: &Sets) -> Vec<Source<'a>> {
    let typed = Checker::new(sets.schema()).value(key);
    let is_a_test = typed.is_ok_and(|typed| typed.kind == Some(Kind::Boolean));
    match (&key.op, &key.operands[..], fixed_part(key)) {
        (Op::Constant(value), ..) => vec![Source::Listed(value.clone())],
        (.., Some(part)) => match Band::of(part) {
            Some(band) => vec![Source::Banded { key, band }],
            None => vec![Source::Found { key, part }],
        },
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
        let (key, part, levels): (_, _, Vec<_>) = match source {
            Source::Listed(value) => {
                values.insert(value);
                continue;
            }
            Source::Found { key, part } => (key, part, levels.cloned().collect()),
            Source::Banded { key, band } => {
                let within = levels.flat_map(|level| band.meeting(level));
                (key, band.whole, within.collect())
            }
            Source::Tunable(key) => (key, key, levels.cloned().collect()),
        };
        for level in levels {
            if let Op::Constant(value) = folded(&with(key, part, &level), &no_rows).op {
                values.insert(value);
            }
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
            Self::Banded { band, .. } => {
                let width = Expr::new(Op::Constant(Scalar::Number(band.nesting())), Vec::new());
                let divided = vec![band.column.clone(), width];
                let divided = Expr::new(Op::Arithmetic(Arithmetic::Divide), divided);
                Some(split_of(&Expr::new(Op::Unary(Unary::Floor), vec![divided])))
            }
        }
    }
}

impl<'a> Band<'a> {
    fn of(whole: &'a Expr) -> Option<Self> {
        let (&Op::Unary(rounding), [inner]) = (&whole.op, &whole.operands[..]) else {
            return None;
        };
        let (column, width) = match (&inner.op, &inner.operands[..]) {
            (Op::Arithmetic(Arithmetic::Divide), [column, width]) => (column, number(width)?),
            _ => (inner, 1.0),
        };
        let is_a_band = rounding.rounds() && column.column().is_some() && width > 0.0;
        is_a_band.then_some(Self {
            whole,
            rounding,
            column,
            width,
        })
    }

    /// The least width of bands that nest which is no less than its own.
    fn nesting(&self) -> f64 {
        let power = 10f64.powf(self.width.log10().floor());
        let widths = NESTING_WIDTHS.map(|digits| digits * power);
        let wide_enough = widths.into_iter().find(|width| *width >= self.width);
        wide_enough.unwrap_or(widths[2])
    }

    /// Its values within one of the bands that nest.
    fn meeting(&self, level: &Scalar) -> Vec<Scalar> {
        let Scalar::Number(at) = *level else {
            return vec![Scalar::Null];
        };
        let ratio = self.nesting() / self.width;
        let round = self.rounding.function();
        let [first, last] = [at * ratio, ((at + 1.0) * ratio).next_down()].map(round);
        let values = (0..MOST_BANDS_IN_ONE).map(|step| first + step as f64);
        values
            .take_while(|value| *value <= last)
            .map(Scalar::Number)
            .collect()
    }
}

pub fn split_of(value: &Expr) -> Split {
    Split::Value(value.clone()).without_positions()
}

/// The part of `key` that has no constant to tune, if the rest only renames that part's values.
fn fixed_part(key: &Expr) -> Option<&Expr> {
    if Band::of(key).is_some() || is_fixed(key, LONGEST_CHAIN) {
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
    match &expr.op {
        Op::Unary(Unary::Floor)
        | Op::ToNumber
        | Op::Date(DateOp::Part(_) | DateOp::Start(_))
        | Op::Text(TextOp::Lower | TextOp::Upper | TextOp::Trim | TextOp::Length)
        | Op::Text(TextOp::Slice(..) | TextOp::Chars(..)) => is_fixed(inner, steps),
        _ => false,
    }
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

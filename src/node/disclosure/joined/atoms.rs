//! How many atoms some tests can cut a table into, whatever its rows hold.
//!
//! The sites make room for that many. If the room could run out, whether it did would tell whether
//! a test had set somebody apart.

use std::collections::{BTreeMap, BTreeSet};

use super::super::literal::{Id, Literal, Split, id_of};
use crate::query::{Arithmetic, Expr, Op, TextOp, Unary};

/// The rest of a value's range, its nulls, and where a function of it is no number, on either side.
const ATOMS_OF_A_LINE: usize = 4;

/// Tests of one value cut its line into stretches, and so add atoms. Tests of different values can
/// cross in every way.
pub fn most_atoms<'a>(tests: impl ExactSizeIterator<Item = &'a [Literal]>) -> usize {
    let outcomes = 2usize.saturating_pow(tests.len() as u32);
    let mut seen = BTreeSet::new();
    let mut lines: BTreeMap<Id, usize> = BTreeMap::new();
    let mut flags = BTreeSet::new();
    for literal in tests.flatten().filter(|it| seen.insert(it.id())) {
        match stretches(literal) {
            Some((value, count)) => {
                *lines
                    .entry(id_of(&in_order(value)))
                    .or_insert(ATOMS_OF_A_LINE) += 2 * count;
            }
            None => _ = flags.insert(id_of(literal.split())),
        }
    }
    // Any other test is true, false or null.
    let sizes = lines.into_values().chain(flags.iter().map(|_| 3));
    sizes.fold(1, usize::saturating_mul).min(outcomes)
}

/// The value of which a literal takes some stretches, and how many it takes.
fn stretches(literal: &Literal) -> Option<(&Expr, usize)> {
    let test = match literal.split() {
        Split::Value(value) | Split::Bins(value, _) => {
            return Some((value, literal.levels().len()));
        }
        Split::Presence(value) => return Some((value, 0)),
        Split::Truth(test) => test,
    };
    match (&test.op, &test.operands[..]) {
        (Op::Compare(_), [value, other] | [other, value]) if other.columns().is_empty() => {
            Some((value, 1))
        }
        (Op::OneOf(members), [value]) => Some((value, members.len())),
        (Op::Text(TextOp::StartsWith(_)), [text]) => Some((text, 1)),
        (Op::Text(TextOp::Like(pattern, None)), [text])
            if !pattern.trim_end_matches('%').contains(['%', '_']) =>
        {
            Some((text, 1))
        }
        _ => None,
    }
}

/// The innermost value with which this one only rises, or only falls.
fn in_order(value: &Expr) -> &Expr {
    let is_fixed = |other: &Expr| other.columns().is_empty();
    match (&value.op, &value.operands[..]) {
        (Op::Unary(op), [inner])
            if op.rounds() || matches!(op, Unary::Negate | Unary::Sqrt | Unary::Log) =>
        {
            in_order(inner)
        }
        (Op::Arithmetic(Arithmetic::Divide), [inner, other])
        | (
            Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply),
            [inner, other] | [other, inner],
        ) if is_fixed(other) => in_order(inner),
        _ => value,
    }
}

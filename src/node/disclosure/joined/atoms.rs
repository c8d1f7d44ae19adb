//! How many atoms some tests can cut a table into, whatever its rows hold.
//!
//! The sites make room for that many. If the room could run out, whether it did would tell whether
//! a test had set somebody apart.

use std::collections::{BTreeMap, BTreeSet};

use super::super::literal::{Id, Literal, Split, id_of};
use crate::base::schema::Kind;
use crate::query::{Arithmetic, Expr, Op, TextOp, Unary};

/// The rest of a value's range, its nulls, and where a function of it is no number, on either side.
const ATOMS_OF_A_LINE: usize = 4;

#[derive(Default)]
struct Lines {
    seen: BTreeSet<Id>,
    /// The atoms on each value's line.
    atoms: BTreeMap<Id, usize>,
    /// The tests that cut no line. Each is true, false or null.
    others: u32,
}

/// Tests of one value cut its line into stretches, and so add atoms. Tests of different values can
/// cross in every way.
pub fn most_atoms<'a>(tests: impl ExactSizeIterator<Item = &'a [Literal]>) -> usize {
    let outcomes = 2usize.saturating_pow(tests.len() as u32);
    let mut lines = Lines::default();
    for literal in tests.flatten() {
        match literal.split() {
            Split::Value(value) | Split::Bins(value, _) => {
                lines.cut(literal.id(), value, literal.levels().len());
            }
            Split::Presence(value) => lines.cut(literal.id(), value, 0),
            Split::Truth(value) => lines.cut(literal.id(), value, 1),
        }
    }
    let crossings = 3usize.saturating_pow(lines.others);
    let atoms = lines
        .atoms
        .into_values()
        .fold(crossings, usize::saturating_mul);
    atoms.min(outcomes)
}

impl Lines {
    /// Adds a test that takes so many stretches of a value.
    fn cut(&mut self, id: Id, value: &Expr, stretches: usize) {
        if !self.seen.insert(id) {
            return;
        }
        if is_made_of_tests(value) {
            return self.add_tests_in(value);
        }
        let line = self.atoms.entry(id_of(in_order(value)));
        *line.or_insert(ATOMS_OF_A_LINE) += 2 * stretches;
    }

    fn add_tests_in(&mut self, value: &Expr) {
        match stretches(value) {
            Some((subject, count)) => self.cut(id_of(value), subject, count),
            None if value.operands.iter().all(is_made_of_tests) => {
                for operand in &value.operands {
                    self.add_tests_in(operand);
                }
            }
            None => self.others += u32::from(self.seen.insert(id_of(value))),
        }
    }
}

/// Whether it reads columns only through tests, as the flag of a factor's level does.
fn is_made_of_tests(value: &Expr) -> bool {
    match &value.op {
        Op::Compare(_) | Op::OneOf(_) => true,
        Op::Text(op) if op.kind() == Kind::Boolean => true,
        _ => value.column().is_none() && value.operands.iter().all(is_made_of_tests),
    }
}

/// The value of which a test takes some stretches, and how many it takes.
fn stretches(test: &Expr) -> Option<(&Expr, usize)> {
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

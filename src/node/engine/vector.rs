//! Compiled expressions, evaluated a batch of rows at a time, in the doubles that statistics take.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;

use crate::node::table::Column;
use crate::query::{Arithmetic, Comparison, Unary};
use crate::stats::{NULL, flag, identity, is_null};

pub const BATCH: usize = 2048;

/// But for `IsNull`, `Coalesce`, `Both`, `Either` and `Or`, each is null where an operand that it
/// needs is.
pub enum Vector {
    Constant(f64),
    Column(Column),
    /// Values that were worked out for all rows beforehand.
    Stored(Arc<Vec<f64>>),
    /// Each row's own number.
    Place,
    /// On the rows of a related table, which have these owners: the operand on each owner's row.
    OfOwner(Arc<[u32]>, Box<Vector>),
    /// The operand as a place in a table.
    Lookup(Vec<f64>, Box<Vector>),
    Unary(Unary, Box<Vector>),
    Arithmetic(Arithmetic, Box<[Vector; 2]>),
    Compare(Comparison, Box<[Vector; 2]>),
    IsNull(Box<Vector>),
    Both(Box<[Vector; 2]>),
    Either(Box<[Vector; 2]>),
    /// 1 where the operand is truthy, else 0.
    Truthy(Box<Vector>),
    /// Whether the operand is one of these sorted bit patterns.
    OneOf(Vec<u64>, Box<Vector>),
    Coalesce(Box<[Vector; 2]>),
    /// The second operand where the first is 1, and the third where it is 0.
    Choose(Box<[Vector; 3]>),
    /// JavaScript's `&&` and `||`, which give one of their operands.
    And(Box<[Vector; 2]>),
    Or(Box<[Vector; 2]>),
}

impl Vector {
    pub fn evaluate(&self, rows: Range<usize>) -> Vec<f64> {
        match self {
            Self::Constant(x) => vec![*x; rows.len()],
            Self::Column(column) => read(column, rows),
            Self::Stored(values) => values[rows].to_vec(),
            Self::Place => rows.map(|row| row as f64).collect(),
            Self::OfOwner(owners, operand) => of_owners(&owners[rows], operand),
            Self::Lookup(table, place) => map(place, rows, |at| {
                table.get(at as usize).copied().unwrap_or(NULL)
            }),
            Self::Unary(op, operand) => unary(*op, operand, rows),
            Self::Arithmetic(op, pair) => arithmetic(*op, pair, rows),
            Self::Compare(op, pair) => compare(*op, pair, rows),
            Self::IsNull(operand) => each(operand.evaluate(rows), |x| flag(is_null(x))),
            Self::Both(pair) => zip(
                pair,
                rows,
                |a, b| if (a == 1.0) | (b == 0.0) { b } else { a },
            ),
            Self::Either(pair) => zip(
                pair,
                rows,
                |a, b| if (a == 0.0) | (b == 1.0) { b } else { a },
            ),
            Self::Truthy(operand) => map(operand, rows, |x| flag(x.abs() > 0.0)),
            Self::OneOf(members, operand) => map(operand, rows, |x| {
                flag(members.binary_search(&identity(x)).is_ok())
            }),
            Self::Coalesce(pair) => zip(pair, rows, |a, b| if is_null(a) { b } else { a }),
            Self::Or(pair) => zip(pair, rows, |a, b| if a.abs() > 0.0 { a } else { b }),
            Self::And(pair) => zip(pair, rows, |a, b| if a.abs() > 0.0 { b } else { a }),
            Self::Choose(three) => {
                let [mut test, yes, no] = three
                    .each_ref()
                    .map(|operand| operand.evaluate(rows.clone()));
                for ((out, yes), no) in test.iter_mut().zip(yes).zip(no) {
                    let chosen = if *out == 1.0 { yes } else { no };
                    *out = if is_null(*out) { NULL } else { chosen };
                }
                test
            }
        }
    }
}

fn read(column: &Column, rows: Range<usize>) -> Vec<f64> {
    let (mut values, nulls): (Vec<f64>, _) = match column {
        Column::Numbers(numbers) => (numbers.values()[rows.clone()].to_vec(), numbers.nulls()),
        Column::Booleans(booleans) => (
            rows.clone().map(|row| flag(booleans.value(row))).collect(),
            booleans.nulls(),
        ),
        Column::Texts(texts) => (
            texts.keys().values()[rows.clone()]
                .iter()
                .map(|&key| key.into())
                .collect(),
            texts.nulls(),
        ),
    };
    if let Some(nulls) = nulls {
        let absent = !&nulls.inner().slice(rows.start, rows.len());
        for at in absent.set_indices() {
            values[at] = NULL;
        }
    }
    values
}

/// The owners are in order, so theirs is one short run of rows.
fn of_owners(owners: &[u32], operand: &Vector) -> Vec<f64> {
    let (Some(&first), Some(&last)) = (owners.first(), owners.last()) else {
        return Vec::new();
    };
    let values = operand.evaluate(first as usize..last as usize + 1);
    let places = owners.iter().map(|owner| (owner - first) as usize);
    places.map(|at| values[at]).collect()
}

/// The quick operations each get a loop of their own.
fn unary(op: Unary, operand: &Vector, rows: Range<usize>) -> Vec<f64> {
    match op {
        Unary::Negate => map(operand, rows, |x| -x),
        Unary::Abs => map(operand, rows, f64::abs),
        Unary::Floor => map(operand, rows, f64::floor),
        _ => map(operand, rows, op.function()),
    }
}

fn arithmetic(op: Arithmetic, pair: &[Vector; 2], rows: Range<usize>) -> Vec<f64> {
    match op {
        Arithmetic::Add => strict(pair, rows, |a, b| a + b),
        Arithmetic::Subtract => strict(pair, rows, |a, b| a - b),
        Arithmetic::Multiply => strict(pair, rows, |a, b| a * b),
        Arithmetic::Divide => strict(pair, rows, |a, b| a / b),
        _ => strict(pair, rows, |a, b| op.apply(a, b)),
    }
}

#[inline(always)]
fn each(mut values: Vec<f64>, f: impl Fn(f64) -> f64) -> Vec<f64> {
    for x in &mut values {
        *x = f(*x);
    }
    values
}

/// Applies `f` to all but nulls.
#[inline(always)]
fn map(operand: &Vector, rows: Range<usize>, f: impl Fn(f64) -> f64) -> Vec<f64> {
    each(
        operand.evaluate(rows),
        |x| if is_null(x) { NULL } else { f(x) },
    )
}

#[inline(always)]
fn zip([left, right]: &[Vector; 2], rows: Range<usize>, f: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut values = left.evaluate(rows.clone());
    if let Vector::Constant(b) = *right {
        return each(values, |a| f(a, b));
    }
    for (a, b) in values.iter_mut().zip(right.evaluate(rows)) {
        *a = f(*a, b);
    }
    values
}

fn compare(op: Comparison, pair: &[Vector; 2], rows: Range<usize>) -> Vec<f64> {
    match op {
        Comparison::Equal => strict(pair, rows, |a, b| flag(a == b)),
        Comparison::NotEqual => strict(pair, rows, |a, b| flag(a != b)),
        Comparison::Less => strict(pair, rows, |a, b| flag(a < b)),
        Comparison::LessOrEqual => strict(pair, rows, |a, b| flag(a <= b)),
        Comparison::Greater => strict(pair, rows, |a, b| flag(a > b)),
        Comparison::GreaterOrEqual => strict(pair, rows, |a, b| flag(a >= b)),
    }
}

/// Applies `f` where neither side is null.
#[inline(always)]
fn strict(pair: &[Vector; 2], rows: Range<usize>, f: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    zip(pair, rows, |a, b| {
        if is_null(a) | is_null(b) {
            NULL
        } else {
            f(a, b)
        }
    })
}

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
            Self::Lookup(table, place) => match &**place {
                Self::Column(Column::Texts(texts)) => {
                    let keys = texts.keys().values()[rows.clone()].iter();
                    let values = keys.map(|&key| look_up(table, key as usize));
                    with_nulls(values.collect(), texts, rows)
                }
                _ => map(place, rows, |at| look_up(table, at as usize)),
            },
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

    /// Its values on some rows, which are in order.
    pub fn evaluate_at(&self, rows: &[u32]) -> Vec<f64> {
        let places = rows.iter().map(|&row| row as usize);
        match self {
            Self::Column(numbers @ Column::Numbers(_)) => places
                .map(|row| numbers.number(row).unwrap_or(NULL))
                .collect(),
            Self::Column(Column::Texts(texts)) => places
                .map(|row| texts.key(row).map_or(NULL, |key| key as f64))
                .collect(),
            Self::Lookup(table, place) => each(place.evaluate_at(rows), |at| {
                if is_null(at) {
                    NULL
                } else {
                    look_up(table, at as usize)
                }
            }),
            _ => {
                let mut values = Vec::with_capacity(rows.len());
                for near in rows.chunk_by(|a, b| *a as usize / BATCH == *b as usize / BATCH) {
                    let first = near[0] as usize;
                    let all = self.evaluate(first..near[near.len() - 1] as usize + 1);
                    values.extend(near.iter().map(|&row| all[row as usize - first]));
                }
                values
            }
        }
    }
}

fn read(column: &Column, rows: Range<usize>) -> Vec<f64> {
    let values = match column {
        Column::Numbers(numbers) => numbers.values()[rows.clone()].to_vec(),
        Column::Booleans(booleans) => rows.clone().map(|row| flag(booleans.value(row))).collect(),
        Column::Texts(texts) => {
            let keys = texts.keys().values()[rows.clone()].iter();
            keys.map(|&key| key.into()).collect()
        }
    };
    with_nulls(values, column.array(), rows)
}

/// Puts null in place of each value that stands for one of `column`'s.
fn with_nulls(mut values: Vec<f64>, column: &dyn Array, rows: Range<usize>) -> Vec<f64> {
    if let Some(nulls) = column.nulls() {
        let absent = !&nulls.inner().slice(rows.start, rows.len());
        for at in absent.set_indices() {
            values[at] = NULL;
        }
    }
    values
}

#[inline(always)]
fn look_up(table: &[f64], at: usize) -> f64 {
    table.get(at).copied().unwrap_or(NULL)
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

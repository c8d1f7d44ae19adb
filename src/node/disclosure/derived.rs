//! What the rules need to know of a derived column, with no row.
//!
//! An agent can spell one derived column in any number of ways, so no limit may go by its name. The
//! rules look through it, to the tests and the column of the related table that it is made of.

use super::conditions::{self, Outcome};
use super::literal::{Condition, Literal, Split};
use super::obstacle::{Cause, Obstacle};
use super::plain::Plain;
use crate::base::schema::{Scalar, Schema};
use crate::query::{Arithmetic, Comparison, Definition, Derived, Expr, Op, Summary};

/// The cases of its filter, each of which tests only what varies among a person's rows.
pub fn cases(derived: &Derived, schema: &Schema) -> Result<Vec<Condition>, Obstacle> {
    let cases = conditions::of_test(&derived.filter, Outcome::True)?;
    let mut literals = cases.iter().flatten();
    if literals.any(|literal| !literal.columns().is_empty() && is_of_people(literal, schema)) {
        return Err(Obstacle::new(&derived.filter, Cause::MixedTables));
    }
    Ok(cases)
}

/// The number of tests in the longest of its cases, if the rules can follow it.
pub fn check(derived: &Derived, schema: &Schema) -> Result<usize, Obstacle> {
    for input in derived.inputs() {
        let is_of_its_table = input
            .columns()
            .iter()
            .any(|name| schema.table_of(name).is_some());
        let is_bare = matches!(input.op, Op::Column(_))
            || Plain::of(input).is_ok_and(|plain| plain.is_one_reading());
        if !is_of_its_table || !is_bare {
            return Err(Obstacle::new(input, Cause::NotBare));
        }
    }
    let cases = cases(derived, schema)?;
    if cases.len() > conditions::MAX_CASES {
        return Err(Obstacle::new(&derived.filter, Cause::TooManyCases));
    }
    let tested = cases.iter().map(|case| {
        let columns = case.iter().map(Literal::columns);
        std::collections::BTreeSet::from_iter(columns).len()
    });
    Ok(tested.max().unwrap_or(0))
}

/// The name under which questions about a column are counted. It is the same whatever a derived
/// column's filter is.
pub fn family(column: &str) -> String {
    let Some(derived) = Derived::named(column) else {
        return column.into();
    };
    let inputs = derived.value.iter().flat_map(Expr::base_columns);
    let inputs = Vec::from_iter(inputs).join(" and ");
    match derived.summary {
        Summary::First => inputs,
        Summary::Count | Summary::Distinct => format!("count of {}", derived.table),
        Summary::Sum | Summary::Mean => format!("{:?} of {inputs}", derived.summary),
    }
}

/// The same, with each value that is taken from a person's rows taken from all of them. An agent could
/// narrow a filter until that value's steps were as fine as it liked.
pub fn unfiltered(expr: &Expr) -> Expr {
    match &expr.op {
        Op::Derived(derived) if !matches!(derived.summary, Summary::Count | Summary::Distinct) => {
            let all = Definition {
                filter: constant(Scalar::Boolean(true)),
                ..derived.clone().into()
            };
            all.expr()
        }
        op => Expr::new(op.clone(), expr.operands.iter().map(unfiltered).collect()),
    }
}

/// Whether a literal is the same on all of one person's rows.
pub fn is_of_people(literal: &Literal, schema: &Schema) -> bool {
    let mut columns = literal.columns().iter();
    !matches!(literal.split().expr().op, Op::Chosen(_))
        && columns.all(|name| schema.table_of(name).is_none())
}

/// The people who have a row of `table` that passes `filter`.
pub fn having_rows(table: &str, filter: Expr) -> Literal {
    let count = Definition::count(table, filter).expr();
    passing(compared(Comparison::Greater, count, Scalar::Number(0.0)))
}

/// For each person, the total of `weight` over their rows of `table` that pass `filter`.
pub fn total(table: &str, filter: Expr, weight: Option<&Expr>) -> Expr {
    let count = Definition::count(table, filter);
    match weight {
        None => count.expr(),
        Some(weight) => Definition {
            summary: Summary::Sum,
            value: Some(weight.clone()),
            ..count
        }
        .expr(),
    }
}

/// What each row that a derived column sums up weighs in it, times `weight`.
pub fn row_weight(derived: &Derived, weight: Option<&Expr>) -> Option<Expr> {
    let (Summary::Mean, Some(value)) = (derived.summary, &derived.value) else {
        return weight.cloned();
    };
    let has_a_value = compared(Comparison::NotEqual, value.clone(), Scalar::Null);
    let filter = Expr::new(Op::And, vec![derived.filter.clone(), has_a_value]);
    let whole = weight.cloned().unwrap_or(constant(Scalar::Number(1.0)));
    let count = total(&derived.table, filter, None);
    Some(Expr::new(
        Op::Arithmetic(Arithmetic::Divide),
        vec![whole, count],
    ))
}

/// The rows whose values a derived column is made of, if they have one.
pub fn source_rows(derived: &Derived) -> Literal {
    passing(match derived.summary {
        Summary::First => Expr::new(Op::Chosen(derived.clone()), Vec::new()),
        _ => derived.filter.clone(),
    })
}

/// A literal about the value of somebody's first row, as one about the value of each row.
pub fn of_each_row(literal: &Literal, derived: &Derived) -> Option<Literal> {
    fn replaced(expr: &Expr, value: &Expr) -> Expr {
        if expr.column().is_some() {
            return value.clone();
        }
        let operands = expr.operands.iter().map(|operand| replaced(operand, value));
        Expr::new(expr.op.clone(), operands.collect())
    }
    let value = derived
        .value
        .as_ref()
        .filter(|_| derived.summary == Summary::First)?;
    let split = match literal.split() {
        Split::Value(key) => Split::Value(replaced(key, value)),
        Split::Truth(test) => Split::Truth(replaced(test, value)),
        Split::Bins(binned, edges) => Split::Bins(replaced(binned, value), edges.clone()),
        Split::Presence(_) => return None,
    };
    Some(split.at(literal.levels().into()))
}

/// A test that passes just the rows of a condition.
pub fn as_test(condition: &[Literal]) -> Expr {
    let tests = condition.iter().map(|literal| {
        let levels = Op::OneOf(literal.levels().into());
        let level = match literal.split() {
            Split::Value(key) => key.clone(),
            Split::Truth(test) => Expr::new(Op::Not, vec![Expr::new(Op::Not, vec![test.clone()])]),
            Split::Presence(value) => compared(Comparison::NotEqual, value.clone(), Scalar::Null),
            Split::Bins(value, edges) => bin_of(value, edges),
        };
        Expr::new(levels, vec![level])
    });
    let all = tests.reduce(|a, b| Expr::new(Op::And, vec![a, b]));
    all.unwrap_or(constant(Scalar::Boolean(true)))
}

/// The number of edges that a value has passed. The last bin holds its upper edge too.
fn bin_of(value: &Expr, edges: &[f64]) -> Expr {
    let mut passed = Vec::new();
    for (at, edge) in edges.iter().enumerate() {
        let op = if at + 1 == edges.len() {
            Comparison::Greater
        } else {
            Comparison::GreaterOrEqual
        };
        passed.push(compared(op, value.clone(), Scalar::Number(*edge)));
    }
    let sum = Op::Arithmetic(Arithmetic::Add);
    let zero = constant(Scalar::Number(0.0));
    passed
        .into_iter()
        .fold(zero, |a, b| Expr::new(sum.clone(), vec![a, b]))
}

fn passing(test: Expr) -> Literal {
    Split::Truth(test).at(vec![Scalar::Boolean(true)])
}

fn compared(op: Comparison, value: Expr, with: Scalar) -> Expr {
    Expr::new(Op::Compare(op), vec![value, constant(with)])
}

fn constant(value: Scalar) -> Expr {
    Expr::new(Op::Constant(value), Vec::new())
}

//! An aggregate over one person's rows, as an expression of derived columns.

use std::collections::BTreeSet;

use super::build::*;
use super::evaluate::evaluate;
use super::relation::{Relation, distinct_rows, pairs_of_rows, without_row};
use super::selection::{Order, Selection};
use super::slots::{mentions_in, replaced};
use super::tidy::tidy;
use super::value::Type;
use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::query::dates::{DateOp, Part};
use crate::query::tree::{Arithmetic, Direction, Expr, Op, Position, Summary};

/// A call of an aggregate.
#[derive(Clone)]
pub struct Call {
    pub function: Aggregate,
    /// Each is null on the rows that `FILTER` leaves out. That of `count(*)` is 1.
    pub arguments: Vec<Expr>,
    /// Of its first argument.
    pub kind: Type,
    /// As it was written.
    pub label: String,
    pub at: Position,
}

#[derive(Clone, PartialEq)]
pub enum Aggregate {
    Count,
    Distinct,
    Sum,
    Mean,
    Min,
    Max,
    /// The value of the first row that has one.
    First(Order),
    Quantile(f64),
    /// One that a plan has under this name, with no parameter.
    Other(&'static str),
}

impl Call {
    /// Whether a row that comes twice changes it.
    pub fn counts_repeats(&self) -> bool {
        !matches!(
            self.function,
            Aggregate::Distinct | Aggregate::Min | Aggregate::Max | Aggregate::First(_)
        )
    }

    pub fn counts_people(&self) -> bool {
        self.function == Aggregate::Distinct && self.kind.is_person()
    }

    pub fn inputs(&self) -> Vec<&Expr> {
        let order = match &self.function {
            Aggregate::First(order) => &order[..],
            _ => &[],
        };
        self.arguments
            .iter()
            .chain(order.iter().map(|(key, _)| key))
            .collect()
    }

    pub fn with(&self, function: Aggregate) -> Self {
        Self {
            function,
            ..self.clone()
        }
    }
}

/// Its value for somebody who has at least one row in `relation`.
pub fn of_each(call: &Call, relation: &Relation, schema: &Schema) -> Result<Expr> {
    let mut mentions = mentions_in(call.inputs());
    if call.counts_repeats() {
        if relation.mentions.iter().any(|it| it.distinct.is_some()) {
            return Err(distinct_rows(call.at));
        }
        mentions.extend(relation.mentions.iter().map(|mention| mention.id));
    }
    let id = match Vec::from_iter(BTreeSet::from_iter(mentions))[..] {
        [] => return of_one_row(call, call.arguments[0].clone()),
        [only] => only,
        _ => return Err(pairs_of_rows(call.at)),
    };
    let rows = relation.selection(id, schema)?;
    let of_rows = of_rows(call, &rows, &tidy(&call.arguments[0], schema))?;
    if relation.mention(id)?.optional.is_none() {
        return Ok(of_rows);
    }
    let exists = rows.exists();
    let alone = replaced(&call.arguments[0], &mut |part| {
        are_same(part, &exists).then(|| boolean(false))
    });
    let of_none = tidy(&of_one_row(call, without_row(&alone, id, schema))?, schema);
    Ok(or_else(call, &rows, of_rows, of_none))
}

/// Its value for anybody, as a subquery with no `GROUP BY` gives it.
pub fn of_anybody(call: &Call, relation: &Relation, schema: &Schema) -> Result<Expr> {
    let value = of_each(call, relation, schema)?;
    let of_none = of_one_row(call, null())?;
    if let [only] = &relation.mentions[..]
        && only.optional.is_none()
    {
        let rows = relation.selection(only.id, schema)?;
        let of_person = relation.filters.iter().filter(|test| !rows.varies(test));
        let value = or_else(call, &rows, value, of_none.clone());
        return Ok(choose(all(of_person.cloned()), value, of_none));
    }
    Ok(choose(relation.exists(schema)?, value, of_none))
}

/// `value` for those who have `rows`, and else `of_none`. Most values are that already.
fn or_else(call: &Call, rows: &Selection, value: Expr, of_none: Expr) -> Expr {
    let given = call.inputs().into_iter().chain(rows.tests());
    let given: BTreeSet<_> = given.flat_map(Expr::columns).collect();
    let without_rows = evaluate(&value, &|name| {
        let column = Expr::of_column(name);
        let is_of_these = matches!(column.op, Op::Derived(_)) && !given.contains(name);
        is_of_these.then(|| {
            if is_never_null(&column) {
                Scalar::Number(0.0)
            } else {
                Scalar::Null
            }
        })
    });
    if without_rows.is_some() && without_rows.as_ref() == fixed(&of_none) {
        return value;
    }
    choose(rows.exists(), value, of_none)
}

fn of_one_row(call: &Call, value: Expr) -> Result<Expr> {
    Ok(match call.function {
        Aggregate::Count | Aggregate::Distinct => flag(is_present(value)),
        Aggregate::Quantile(_) | Aggregate::Other(_) => return Err(unsupported(call)),
        _ => value,
    })
}

fn of_rows(call: &Call, all_rows: &Selection, value: &Expr) -> Result<Expr> {
    if let (Op::Choose, [test, kept, rest]) = (&value.op, &value.operands[..])
        && rest.op == null().op
    {
        let rows = all_rows.and(test);
        let of_none = of_one_row(call, null())?;
        return Ok(or_else(call, &rows, of_rows(call, &rows, kept)?, of_none));
    }
    let rows = all_rows;
    if !rows.varies(value) {
        return Ok(match call.function {
            Aggregate::Count => choose(is_present(value.clone()), rows.count(), number(0.0)),
            Aggregate::Sum => times(value.clone(), rows.count()),
            _ => of_one_row(call, value.clone())?,
        });
    }
    if let Some(expr) = of_two_cases(call, rows, value)? {
        return Ok(expr);
    }
    if let Some(at) = passes_through(call, rows, value) {
        let mut outer = value.clone();
        outer.operands[at] = of_rows(call, rows, &value.operands[at])?;
        return Ok(outer);
    }
    let by_itself = |direction| rows.summary(Summary::First, value, &[(value.clone(), direction)]);
    Ok(match &call.function {
        Aggregate::Count => rows.and(&is_present(value.clone())).count(),
        Aggregate::Distinct => rows.summary(Summary::Distinct, value, &[]),
        Aggregate::Sum => rows.summary(Summary::Sum, value, &[]),
        Aggregate::Mean => rows.summary(Summary::Mean, value, &[]),
        Aggregate::Min => by_itself(Direction::Ascending),
        Aggregate::Max => by_itself(Direction::Descending),
        Aggregate::First(order) => rows.summary(Summary::First, value, order),
        Aggregate::Quantile(_) | Aggregate::Other(_) => return Err(unsupported(call)),
    })
}

/// `max(CASE WHEN .. THEN 1 ELSE 0 END)` and its kin, as counts of the rows on each side.
fn of_two_cases(call: &Call, rows: &Selection, value: &Expr) -> Result<Option<Expr>> {
    let (test, yes, no) = match (&value.op, &value.operands[..]) {
        (Op::ToNumber, [test]) => {
            let known = only_if(is_present(test.clone()), flag(test.clone()));
            return of_rows(call, rows, &known).map(Some);
        }
        (Op::Choose, [test, yes, no]) => (test, yes, no),
        _ => return Ok(None),
    };
    let [passing, failing] = [test.clone(), not(test.clone())].map(|side| rows.and(&side));
    let total = || {
        let [first, second] =
            [(yes, &passing), (no, &failing)].map(|(x, side)| times(x.clone(), side.count()));
        match (fixed_number(&first), fixed_number(&second)) {
            (_, Some(0.0)) => first,
            (Some(0.0), _) => second,
            _ => arithmetic(first, Arithmetic::Add, second),
        }
    };
    Ok(Some(
        match (&call.function, fixed_number(yes), fixed_number(no)) {
            (Aggregate::Sum, Some(_), Some(_)) => total(),
            (Aggregate::Mean, Some(_), Some(_)) => {
                arithmetic(total(), Arithmetic::Divide, rows.count())
            }
            (Aggregate::Min | Aggregate::Max, Some(a), Some(b)) => {
                if (a > b) == (call.function == Aggregate::Max) {
                    choose(passing.exists(), yes.clone(), no.clone())
                } else {
                    choose(failing.exists(), no.clone(), yes.clone())
                }
            }
            (Aggregate::Sum, None, Some(0.0)) => {
                let of_passing = of_rows(call, rows, &only_if(test.clone(), yes.clone()))?;
                coalesce(of_passing, only_if(failing.exists(), number(0.0)))
            }
            (Aggregate::Distinct, ..) if call.kind.is_person() => {
                flag(rows.and(&is_present(value.clone())).exists())
            }
            _ => return Ok(None),
        },
    ))
}

/// The one operand that varies, if the aggregate of `value` is `value` of that operand's aggregate.
fn passes_through(call: &Call, rows: &Selection, value: &Expr) -> Option<usize> {
    let is_an_extreme = matches!(call.function, Aggregate::Min | Aggregate::Max);
    let is_linear = matches!(call.function, Aggregate::Sum | Aggregate::Mean);
    match (&value.op, &value.operands[..]) {
        (Op::Arithmetic(Arithmetic::Multiply | Arithmetic::Divide), [_, by]) => {
            let scales = fixed_number(by).is_some_and(|by| by > 0.0);
            (scales && (is_an_extreme || is_linear)).then_some(0)
        }
        (Op::Unary(op), _) if op.rounds() && is_an_extreme => Some(0),
        (Op::Date(DateOp::Start(_) | DateOp::Part(Part::Year)), _) if is_an_extreme => Some(0),
        (Op::Elapsed(_), [from, _]) if is_an_extreme && !rows.varies(from) => Some(1),
        _ => None,
    }
}

fn times(value: Expr, count: Expr) -> Expr {
    match fixed_number(&value) {
        Some(0.0) => value,
        Some(1.0) => count,
        _ => arithmetic(value, Arithmetic::Multiply, count),
    }
}

fn flag(test: Expr) -> Expr {
    choose(test, number(1.0), number(0.0))
}

fn unsupported(call: &Call) -> Error {
    call.at.error(
        "one person's rows can be summed up with count, sum, avg, min, max, arg_min and arg_max",
    )
}

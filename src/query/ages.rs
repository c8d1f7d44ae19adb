//! A birth date serves for an age, and never leaves. An age in days, on a known day, is the birth
//! date again. So such an age may be summed and tested, and is shown only in whole years.

use super::dates::{DateOp, Unit, YEAR_LENGTHS};
use super::tree::{Arithmetic, Expr, Op, Position, Summary, Unary, every_part};
use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};

/// How much of a birth date the value of an expression holds.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    /// No more than an age in whole years.
    Coarse,
    /// An age in units of so many days.
    Units(f64),
    /// Something else that was worked out from such an age.
    Exact,
}

/// The birth date that `expr` is, perhaps moved by whole months.
pub fn birth_of<'a>(expr: &'a Expr, schema: &Schema) -> Option<&'a str> {
    let column = match (&expr.op, &expr.operands[..]) {
        (Op::Date(DateOp::Add { seconds: 0, .. }), [date]) => date.column()?,
        _ => expr.column()?,
    };
    schema.field(column)?.is_birth.then_some(column)
}

pub fn misuse(name: &str, at: Position) -> Error {
    at.error(format!(
        "`{name}` is a birth date, which serves only for an age. In SQL, write \
         date_part('year', age(DATE '2025-01-01', {name})), or date_diff('day', {name}, \
         another_date) / 365.25"
    ))
}

pub fn check_key(key: &Expr, schema: &Schema) -> Result<()> {
    if detail(key, schema) == Detail::Coarse {
        return Ok(());
    }
    Err(too_exact(key.at))
}

/// For a statistic that shows somebody's value. One in the middle may be an exact age, if that is
/// taken on a day of the person's own.
pub fn check_rank(value: &Expr, is_extreme: bool, schema: &Schema) -> Result<()> {
    match detail(value, schema) {
        Detail::Coarse => Ok(()),
        Detail::Units(_) if !is_extreme && is_on_own_days(value, schema) => Ok(()),
        Detail::Units(_) | Detail::Exact => Err(too_exact(value.at)),
    }
}

pub fn is_exact(value: &Expr, schema: &Schema) -> bool {
    detail(value, schema) != Detail::Coarse
}

/// Whether this operation turns a birth date, or an exact age, into whole years or a test.
pub fn makes_coarse(expr: &Expr, schema: &Schema) -> bool {
    let is_fine = |value: &Expr| birth_of(value, schema).is_some() || is_exact(value, schema);
    expr.operands.iter().any(is_fine) && !is_fine(expr)
}

/// Whether this operation tests an age at anything but a whole number of years. Many such tests
/// would tell on which days somebody was born.
pub fn cuts_finely(expr: &Expr, schema: &Schema) -> bool {
    match (&expr.op, &expr.operands[..]) {
        (Op::Compare(op), [a, b]) => [(a, b), (b, a)].into_iter().any(|(age, limit)| {
            match (detail(age, schema), &limit.op) {
                (Detail::Coarse, _) | (Detail::Units(_), Op::Constant(Scalar::Null)) => false,
                (Detail::Units(days), Op::Constant(Scalar::Number(limit))) => {
                    !op.orders() || !is_whole_years(days * limit)
                }
                _ => true,
            }
        }),
        (Op::Date(DateOp::Add { months, .. }), _) => {
            birth_of(expr, schema).is_some() && months % 12 != 0
        }
        (
            Op::OneOf(_)
            | Op::Not
            | Op::And
            | Op::Or
            | Op::Arithmetic(Arithmetic::Min | Arithmetic::Max),
            operands,
        ) => operands.iter().any(|operand| is_exact(operand, schema)),
        // These hide a test: of the sign, or of whether a function has a value there.
        (Op::Unary(Unary::Abs), [age]) => match detail(age, schema) {
            Detail::Coarse => false,
            Detail::Units(_) => !is_on_own_days(age, schema),
            Detail::Exact => true,
        },
        (Op::Coalesce, [first, _]) => detail(first, schema) == Detail::Exact,
        // A day that is worked out from a text, or from the birth date, could be any.
        (Op::Elapsed(_), _) => other_end(expr, schema).is_some_and(|day| {
            let mut is_any = birth_of(day, schema).is_some();
            day.walk(&mut |part| is_any |= matches!(part.op, Op::ToText(_) | Op::Text(_)));
            is_any
        }),
        (Op::Choose, [test, ..]) => is_exact(test, schema),
        _ => false,
    }
}

/// The day on which this operation takes an age, if it takes one.
pub fn other_end<'a>(expr: &'a Expr, schema: &Schema) -> Option<&'a Expr> {
    match (&expr.op, &expr.operands[..]) {
        (Op::Elapsed(_), [birth, day] | [day, birth]) if birth_of(birth, schema).is_some() => {
            Some(day)
        }
        _ => None,
    }
}

fn is_on_own_days(value: &Expr, schema: &Schema) -> bool {
    let mut parts = every_part([value]).into_iter();
    parts.all(|part| other_end(part, schema).is_none_or(is_own_day))
}

/// Whether a date is one that a table holds, and not one that the agent could choose.
pub fn is_own_day(date: &Expr) -> bool {
    match &date.op {
        Op::Column(_) => true,
        Op::Derived(derived) => derived.value.as_ref().is_some_and(is_own_day),
        _ => false,
    }
}

fn detail(expr: &Expr, schema: &Schema) -> Detail {
    let operands: Vec<_> = match &expr.op {
        Op::Compare(_) | Op::OneOf(_) | Op::Not => return Detail::Coarse,
        Op::Elapsed(unit) if other_end(expr, schema).is_some() => return of_unit(*unit),
        Op::Derived(derived) => {
            let value = derived.value.as_ref().map(|value| detail(value, schema));
            return match (derived.summary, value) {
                (Summary::Count | Summary::Distinct, _) | (_, None) => Detail::Coarse,
                (_, Some(detail)) => detail,
            };
        }
        _ => expr
            .operands
            .iter()
            .map(|own| detail(own, schema))
            .collect(),
    };
    let constant = |at: usize| match expr.operands[at].op {
        Op::Constant(Scalar::Number(x)) => Some(x),
        _ => None,
    };
    let days = match (&expr.op, &operands[..]) {
        (_, all) if all.iter().all(|own| *own == Detail::Coarse) => return Detail::Coarse,
        (Op::Unary(op), [Detail::Units(days)]) if op.rounds() => {
            if days.abs() >= 1.0 && is_whole_years(*days) {
                return Detail::Coarse;
            }
            // Whole days are what most ages are made of.
            Some(*days).filter(|days| days.abs() <= 1.0)
        }
        (Op::Arithmetic(Arithmetic::Divide), [Detail::Units(days), _]) => {
            constant(1).map(|x| days * x)
        }
        (Op::Arithmetic(Arithmetic::Multiply), [Detail::Units(days), _]) => {
            constant(1).map(|x| days / x)
        }
        (Op::Arithmetic(Arithmetic::Multiply), [_, Detail::Units(days)]) => {
            constant(0).map(|x| days / x)
        }
        (Op::Choose, [Detail::Coarse, Detail::Units(a), Detail::Units(b)]) if a == b => Some(*a),
        (Op::Choose, [Detail::Coarse, Detail::Units(days), _]) => {
            Some(*days).filter(|_| expr.operands[2].op == Op::Constant(Scalar::Null))
        }
        _ => None,
    };
    days.map_or(Detail::Exact, Detail::Units)
}

fn of_unit(unit: Unit) -> Detail {
    if is_whole_years(unit.days()) {
        Detail::Coarse
    } else {
        Detail::Units(unit.days())
    }
}

fn is_whole_years(days: f64) -> bool {
    YEAR_LENGTHS.iter().any(|length| {
        let years = days / length;
        (years - years.round()).abs() < 1e-9
    })
}

fn too_exact(at: Position) -> Error {
    at.error(
        "this could show a birth date, as it is an age in less than whole years. Round it down, as \
         in floor(date_diff('day', birth, day) / 365.25), or ask for its average",
    )
}

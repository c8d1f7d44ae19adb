//! The arithmetic and the tests inside a formula, as expressions of a plan.

use super::syntax::{Call, Form, Syntax};
use crate::base::error::{Result, suggestion_or};
use crate::base::schema::{Kind, Scalar, Schema};
use crate::query::check::Checker;
use crate::query::dates::Unit;
use crate::query::lints;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op, Unary};

/// It leaves a plan room for the products and the levels that are put around a value.
const MAX_DEPTH: usize = 24;

const OF_ONE_NUMBER: [(&str, Unary); 15] = [
    ("abs", Unary::Abs),
    ("ceil", Unary::Ceil),
    ("ceiling", Unary::Ceil),
    ("cos", Unary::Cos),
    ("exp", Unary::Exp),
    ("floor", Unary::Floor),
    ("log", Unary::Log),
    ("log10", Unary::Log10),
    ("log1p", Unary::Log1p),
    ("log2", Unary::Log2),
    ("sign", Unary::Sign),
    ("sin", Unary::Sin),
    ("sqrt", Unary::Sqrt),
    ("tan", Unary::Tan),
    ("trunc", Unary::Trunc),
];
const OTHERS: [&str; 12] = [
    "I",
    "C",
    "as.numeric",
    "cut",
    "factor",
    "ifelse",
    "is.na",
    "offset",
    "pmax",
    "pmin",
    "relevel",
    "strata",
];

/// A value of any type, with that type.
pub fn value(syntax: &Syntax, schema: &Schema) -> Result<(Expr, Kind)> {
    let expr = read(syntax, schema, MAX_DEPTH)?;
    let kind = Checker::new(schema).value(&expr)?.kind;
    Ok((expr, kind.unwrap_or(Kind::Number)))
}

/// A number, or a test as 1 or 0.
pub fn number(syntax: &Syntax, schema: &Schema) -> Result<Expr> {
    match value(syntax, schema)? {
        (_, Kind::Text) => Err(syntax.error(
            "this is text, and a number is needed here. A test gives 1 or 0, as in I(smoker == \
             \"yes\")",
        )),
        (expr, _) => Ok(expr),
    }
}

pub fn constant(value: Scalar) -> Expr {
    Expr::new(Op::Constant(value), Vec::new())
}

/// `room` is how many more levels it may have.
fn read(syntax: &Syntax, schema: &Schema, room: usize) -> Result<Expr> {
    let room = room.checked_sub(1);
    let room = room.ok_or_else(|| syntax.error("this value is nested too deeply"))?;
    let inner = |operand| read(operand, schema, room);
    let (op, operands) = match &syntax.form {
        Form::Name(".") => return Err(syntax.error("name each column; each one is charged for")),
        Form::Name(name) => (Op::Column((*name).into()), Vec::new()),
        Form::Constant(Scalar::Number(x)) if !x.is_finite() => {
            return Err(syntax.error("`Inf` may only be an edge in `cut`"));
        }
        Form::Constant(value) => (Op::Constant(value.clone()), Vec::new()),
        Form::Prefix("!", operand) => (Op::Not, vec![inner(operand)?]),
        Form::Prefix("-", operand) => match inner(operand)? {
            Expr {
                op: Op::Constant(Scalar::Number(x)),
                ..
            } => (Op::Constant(Scalar::Number(-x)), Vec::new()),
            other => (Op::Unary(Unary::Negate), vec![other]),
        },
        Form::Prefix(_, operand) => return inner(operand),
        Form::Binary("%in%", sides) => (Op::OneOf(members(&sides[1])?), vec![inner(&sides[0])?]),
        Form::Binary("-", sides) if sides.iter().all(|side| is_a_date(side, schema)) => (
            Op::Elapsed(Unit::Days),
            vec![inner(&sides[1])?, inner(&sides[0])?],
        ),
        Form::Binary(sign, sides) => binary(sign, [inner(&sides[0])?, inner(&sides[1])?])
            .ok_or_else(|| syntax.error(format!("`{sign}` has no meaning inside a value")))?,
        Form::Call(call) => {
            let operands = call.arguments.iter().map(|(_, operand)| inner(operand));
            function(call, operands, syntax)?
        }
    };
    Ok(Expr {
        op,
        operands,
        at: syntax.at,
    })
}

fn is_a_date(syntax: &Syntax, schema: &Schema) -> bool {
    match &syntax.form {
        Form::Name(name) => schema.field(name).is_some_and(|it| it.kind == Kind::Date),
        Form::Constant(Scalar::Text(text)) => lints::is_date(text),
        _ => false,
    }
}

fn members(list: &Syntax) -> Result<Vec<Scalar>> {
    let members = list.constants()?;
    if members
        .iter()
        .any(|it| matches!(it, Scalar::Number(x) if !x.is_finite()))
    {
        return Err(list.error("`Inf` may only be an edge in `cut`"));
    }
    Ok(members)
}

fn binary(sign: &str, [a, b]: [Expr; 2]) -> Option<(Op, Vec<Expr>)> {
    let op = match sign {
        "+" => Op::Arithmetic(Arithmetic::Add),
        "-" => Op::Arithmetic(Arithmetic::Subtract),
        "*" => Op::Arithmetic(Arithmetic::Multiply),
        "/" => Op::Arithmetic(Arithmetic::Divide),
        "^" => Op::Arithmetic(Arithmetic::Power),
        "==" => Op::Compare(Comparison::Equal),
        "!=" => Op::Compare(Comparison::NotEqual),
        "<" => Op::Compare(Comparison::Less),
        "<=" => Op::Compare(Comparison::LessOrEqual),
        ">" => Op::Compare(Comparison::Greater),
        ">=" => Op::Compare(Comparison::GreaterOrEqual),
        "&" => Op::And,
        "|" => Op::Or,
        "%/%" => {
            let ratio = Expr::new(Op::Arithmetic(Arithmetic::Divide), vec![a, b]);
            return Some((Op::Unary(Unary::Floor), vec![ratio]));
        }
        _ => return None,
    };
    // In R these give a truth, where a plan's would give one of two numbers.
    let as_test = |side: Expr| match (&op, &side.op) {
        (Op::And | Op::Or, Op::Compare(_) | Op::Not | Op::And | Op::Or | Op::OneOf(_)) => side,
        (Op::And | Op::Or, _) => Expr::new(Op::Not, vec![Expr::new(Op::Not, vec![side])]),
        _ => side,
    };
    let operands = vec![as_test(a), as_test(b)];
    Some((op, operands))
}

fn function(
    call: &Call,
    operands: impl Iterator<Item = Result<Expr>>,
    syntax: &Syntax,
) -> Result<(Op, Vec<Expr>)> {
    let name = call.function;
    let unary = OF_ONE_NUMBER.iter().find(|(own, _)| *own == name);
    let (op, count) = match (name, unary) {
        (_, Some((_, op))) => (Some(Op::Unary(*op)), 1),
        ("I" | "Q" | "is.na", _) => (None, 1),
        ("as.numeric", _) => (Some(Op::ToNumber), 1),
        ("pmin" | "minimum", _) => (Some(Op::Arithmetic(Arithmetic::Min)), 2),
        ("pmax" | "maximum", _) => (Some(Op::Arithmetic(Arithmetic::Max)), 2),
        ("ifelse" | "where", _) => (Some(Op::Choose), 3),
        _ => return Err(syntax.error(unknown(name))),
    };
    if call.arguments.len() != count || call.arguments.iter().any(|(name, _)| name.is_some()) {
        return Err(syntax.error(format!(
            "`{name}` takes {count} value(s), with no names. To test for a value, write `==`"
        )));
    }
    let mut operands = operands.collect::<Result<Vec<_>>>()?;
    if let Some(op) = op {
        return Ok((op, operands));
    }
    let only = operands.remove(0);
    Ok(match (name, &only.op) {
        ("is.na", _) => (
            Op::Compare(Comparison::Equal),
            vec![only, constant(Scalar::Null)],
        ),
        ("Q", Op::Constant(Scalar::Text(column))) => (Op::Column(column.clone()), Vec::new()),
        _ => (only.op, only.operands),
    })
}

fn unknown(name: &str) -> String {
    match name {
        "poly" | "bs" | "ns" | "s" | "rcs" => {
            format!("there is no `{name}`. Write a curve as x + I(x^2), or bands with `cut`")
        }
        "scale" | "center" | "standardize" | "mean" | "sd" => format!(
            "there is no `{name}`, as it would differ from site to site. Write the constants out, \
             as in I((age - 50) / 10)"
        ),
        "cbind" => "each row has one outcome, of 1 or 0".into(),
        "Surv" => "`Surv` stands by itself, on the left of the `~`".into(),
        _ if OTHERS.contains(&name) => {
            format!("`{name}` makes a term, and cannot be part of a value")
        }
        _ => {
            let known = OF_ONE_NUMBER.iter().map(|(name, _)| *name).chain(OTHERS);
            let hint = suggestion_or(name, known, "the manual's page on models lists them");
            format!("there is no function `{name}`{hint}")
        }
    }
}

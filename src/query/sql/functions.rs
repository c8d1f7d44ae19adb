//! SQL's functions of one row's numbers and texts, and its casts. They mean what they do in DuckDB.

use super::build::*;
use super::dates;
use super::value::{Type, Value, common_type, compared};
use crate::base::error::{Result, suggestion_or};
use crate::base::util::clipped;
use crate::query::dates::Unit;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op, Position, TextOp, Unary};

/// How each function is called, for one that is called wrongly or misspelled.
const USAGES: [&str; 49] = [
    "abs(x)",
    "sign(x)",
    "floor(x)",
    "ceil(x)",
    "round(x, places)",
    "trunc(x)",
    "sqrt(x)",
    "cbrt(x)",
    "exp(x)",
    "ln(x)",
    "log(x)",
    "log10(x)",
    "log2(x)",
    "power(x, y)",
    "mod(x, y)",
    "least(x, y)",
    "greatest(x, y)",
    "coalesce(x, y)",
    "nullif(x, y)",
    "if(test, x, y)",
    "lower(text)",
    "upper(text)",
    "length(text)",
    "trim(text)",
    "substr(text, start, length)",
    "left(text, length)",
    "right(text, length)",
    "replace(text, 'old', 'new')",
    "split_part(text, ',', 1)",
    "strpos(text, 'part')",
    "starts_with(text, 'part')",
    "ends_with(text, 'part')",
    "contains(text, 'part')",
    "concat(text, text)",
    "year(date)",
    "date_part('year', date)",
    "date_trunc('month', date)",
    "date_diff('day', earlier, later)",
    "age(later, earlier)",
    "strftime(date, '%Y-%m')",
    "count(*)",
    "sum(x)",
    "avg(x)",
    "min(x)",
    "max(x)",
    "median(x)",
    "stddev(x)",
    "quantile_cont(x, 0.25)",
    "corr(x, y)",
];

pub fn call(name: &str, arguments: Vec<Value>, at: Position) -> Result<Value> {
    let found = match of_numbers(name, &arguments)? {
        Some(expr) => Some(Value::new(Type::Number, expr)),
        None => of_texts(name, &arguments)?,
    };
    let found = match found {
        None => of_dates(name, &arguments)?,
        found => found,
    };
    match found {
        Some(value) => Ok(value),
        None => of_any_type(name, arguments)?.ok_or_else(|| at.error(misuse(name))),
    }
}

/// What to write in place of a call that is not understood.
pub fn misuse(name: &str) -> String {
    let names = USAGES.map(|usage| usage.split('(').next().unwrap_or(usage));
    if let Some(at) = names.iter().position(|own| *own == name) {
        return format!("write this as {}", USAGES[at]);
    }
    let advice = match name {
        _ if name.starts_with("regexp") => "write LIKE, or starts_with(text, 'part')",
        _ if name.starts_with("regr_") || name.starts_with("covar") => {
            "write corr(x, y), or fit a model with `liop fit`"
        }
        "quantile" | "quantile_disc" | "percentile_disc" | "approx_quantile" | "percentile" => {
            "write quantile_cont(x, 0.25) or median(x)"
        }
        "ntile" => "ask for quantile_cont(x, 0.25) and the others, then group by a CASE on those",
        "mode" | "histogram" | "width_bucket" => {
            "GROUP BY the value, or by floor(x / 10) * 10, and count(*)"
        }
        "date_sub" | "datesub" => {
            "write date_diff('day', earlier, later), or date - INTERVAL 30 DAY"
        }
        "string_agg" | "array_agg" | "list" | "group_concat" | "first" | "last" | "lag"
        | "lead" => {
            "it would show single rows, which never leave. GROUP BY the value, and count(*)"
        }
        _ => {
            let hint = suggestion_or(name, names, "the manual's page on SQL lists the functions");
            return format!(
                "no function `{}` takes these arguments{hint}",
                clipped(name, 64)
            );
        }
    };
    format!("`{}` is not supported; {advice}", clipped(name, 64))
}

/// `kind` is the name of a type, in small letters.
pub fn cast(value: Value, kind: &str) -> Result<Value> {
    let (name, size) = kind.split_once('(').unwrap_or((kind, ""));
    let number = |value: Value| match value.kind {
        Type::Text => Ok(node(Op::Text(TextOp::Number), [value.expr])),
        _ => value.number(),
    };
    let name = name.split_whitespace().next().unwrap_or_default();
    let is_whole = name.trim_end_matches(char::is_numeric).ends_with("int")
        || ["integer", "signed"].contains(&name);
    Ok(match name {
        // The only use of a person's column is the same in any type.
        _ if value.kind.is_person() => value,
        _ if is_whole && value.kind == Type::Boolean => Value::new(Type::Number, value.number()?),
        _ if is_whole => {
            // What is written out is a decimal, and not a double.
            let op = if fixed(&value.expr).is_some() {
                Unary::RoundAway
            } else {
                Unary::RoundEven
            };
            Value::new(Type::Number, unary(op, number(value)?))
        }
        "decimal" | "numeric" | "dec" if !size.is_empty() => {
            let places = size.trim_end_matches(')').split(',').nth(1);
            let places = places.and_then(|places| places.trim().parse().ok());
            Value::new(
                Type::Number,
                rounded(Unary::RoundAway, number(value)?, places.unwrap_or(0)),
            )
        }
        "double" | "float" | "float4" | "float8" | "float64" | "real" | "decimal" | "numeric" => {
            Value::new(Type::Number, number(value)?)
        }
        "varchar" | "text" | "string" | "char" | "character" => {
            Value::new(Type::Text, value.text()?)
        }
        "boolean" | "bool" => Value::new(Type::Boolean, value.test()?),
        "date" | "timestamp" | "timestamptz" | "datetime" => {
            let date = match (value.kind, fixed(&value.expr)) {
                (Type::Text, None) => Value::new(Type::Date, value.expr),
                _ => Value::new(Type::Date, value.date()?),
            };
            if name == "date" {
                dates::start("day", date)?
            } else {
                date
            }
        }
        "interval" => dates::interval(&value.clone().written()?, value.expr.at)?,
        _ => {
            return Err(value.error(
                "a cast goes to INTEGER, DOUBLE, DECIMAL, VARCHAR, BOOLEAN, DATE or TIMESTAMP",
            ));
        }
    })
}

/// A pattern with wildcards only at its ends gets the operation that says so.
pub fn like(text: Expr, pattern: &str, escape: Option<char>) -> Expr {
    let inner = pattern.trim_matches('%');
    let is_simple = !inner.is_empty() && !inner.contains(['%', '_']) && escape.is_none();
    let op = match (is_simple, pattern.starts_with('%'), pattern.ends_with('%')) {
        (true, false, true) => TextOp::StartsWith(inner.into()),
        (true, true, false) => TextOp::EndsWith(inner.into()),
        (true, true, true) => TextOp::Includes(inner.into()),
        _ => TextOp::Like(pattern.into(), escape),
    };
    node(Op::Text(op), [text])
}

/// `CASE`, from its tests with their values, and the value for all else.
pub fn case(branches: Vec<(Expr, Value)>, otherwise: Value) -> Result<Value> {
    let kind = common_type(branches.iter().map(|(_, value)| value).chain([&otherwise]))?;
    let mut expr = otherwise.converted(kind)?;
    for (test, value) in branches.into_iter().rev() {
        expr = choose(test, value.converted(kind)?, expr);
    }
    Ok(Value::new(kind, expr))
}

fn of_numbers(name: &str, arguments: &[Value]) -> Result<Option<Expr>> {
    let x = |at: usize| arguments[at].clone().number();
    let op = match (name, arguments.len()) {
        ("pi", 0) => return Ok(Some(number(std::f64::consts::PI))),
        ("power" | "pow", 2) => return Ok(Some(arithmetic(x(0)?, Arithmetic::Power, x(1)?))),
        ("mod", 2) => return Ok(Some(arithmetic(x(0)?, Arithmetic::Remainder, x(1)?))),
        ("log", 2) => {
            let [base, power] = [x(0)?, x(1)?].map(|own| unary(Unary::Log10, own));
            return Ok(Some(arithmetic(power, Arithmetic::Divide, base)));
        }
        ("round" | "trunc", 2) => {
            let op = if name == "round" {
                Unary::RoundAway
            } else {
                Unary::Trunc
            };
            return Ok(Some(rounded(op, x(0)?, arguments[1].clone().whole()?)));
        }
        ("abs", 1) => Unary::Abs,
        ("sign", 1) => Unary::Sign,
        ("floor", 1) => Unary::Floor,
        ("ceil" | "ceiling", 1) => Unary::Ceil,
        ("round", 1) => Unary::RoundAway,
        ("trunc", 1) => Unary::Trunc,
        ("sqrt", 1) => Unary::Sqrt,
        ("cbrt", 1) => Unary::Cbrt,
        ("exp", 1) => Unary::Exp,
        ("ln", 1) => Unary::Log,
        ("log" | "log10", 1) => Unary::Log10,
        ("log2", 1) => Unary::Log2,
        ("sin", 1) => Unary::Sin,
        ("cos", 1) => Unary::Cos,
        ("tan", 1) => Unary::Tan,
        _ => return Ok(None),
    };
    Ok(Some(unary(op, x(0)?)))
}

fn rounded(op: Unary, x: Expr, places: i32) -> Expr {
    let scale = number(10f64.powi(places.abs().min(20)));
    let (there, back) = match places {
        0 => return unary(op, x),
        1.. => (Arithmetic::Multiply, Arithmetic::Divide),
        _ => (Arithmetic::Divide, Arithmetic::Multiply),
    };
    arithmetic(unary(op, arithmetic(x, there, scale.clone())), back, scale)
}

fn of_texts(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let written = |at: usize| arguments[at].clone().written();
    let whole = |at: usize| arguments[at].clone().whole();
    let op = match (name, arguments.len()) {
        ("concat", 1..) => {
            let mut joined = None;
            for argument in arguments {
                let part = coalesce(argument.clone().text()?, text(""));
                joined = Some(match joined {
                    Some(start) => arithmetic(start, Arithmetic::Add, part),
                    None => part,
                });
            }
            return Ok(joined.map(|joined| Value::new(Type::Text, joined)));
        }
        ("lower" | "lcase", 1) => TextOp::Lower,
        ("upper" | "ucase", 1) => TextOp::Upper,
        ("length" | "len" | "char_length" | "character_length", 1) => TextOp::CharCount,
        ("trim" | "ltrim" | "rtrim", 1 | 2) => {
            let chars = if arguments.len() == 2 {
                written(1)?
            } else {
                " ".into()
            };
            let unless = |other| {
                if name == other {
                    String::new()
                } else {
                    chars.clone()
                }
            };
            TextOp::Strip(unless("rtrim"), unless("ltrim"))
        }
        ("substr" | "substring", 2) => substring(whole(1)?, None),
        ("substr" | "substring", 3) => substring(whole(1)?, Some(whole(2)?)),
        ("left", 2) => TextOp::Chars(0, whole(1)?),
        ("right", 2) if whole(1)? == 0 => TextOp::Chars(0, 0),
        ("right", 2) => TextOp::Chars(-whole(1)?, i32::MAX),
        ("replace", 3) => TextOp::Replace(written(1)?, written(2)?),
        ("split_part", 3) if whole(2)? > 0 && !written(1)?.is_empty() => {
            TextOp::Piece(written(1)?, whole(2)?.unsigned_abs())
        }
        ("strpos" | "instr", 2) => TextOp::Find(written(1)?),
        ("starts_with" | "prefix", 2) => TextOp::StartsWith(written(1)?),
        ("ends_with" | "suffix", 2) => TextOp::EndsWith(written(1)?),
        ("contains", 2) => TextOp::Includes(written(1)?),
        _ => return Ok(None),
    };
    let kind = Value::constant(op.apply("")).kind;
    Ok(Some(Value::new(
        kind,
        node(Op::Text(op), [arguments[0].clone().text()?]),
    )))
}

/// `start` counts from 1, or below 0 from the end. A length below 0 goes backwards from there.
fn substring(start: i32, length: Option<i32>) -> TextOp {
    let here = if start < 0 { start } else { start - 1 };
    let there = length.map_or(i32::MAX, |length| here + length);
    let (first, last) = (here.min(there), here.max(there));
    match start {
        0.. => TextOp::Chars(first.max(0), last.max(0)),
        _ if last >= 0 => TextOp::Chars(first, i32::MAX),
        _ => TextOp::Chars(first, last),
    }
}

fn of_dates(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    let value = |at: usize| arguments[at].clone();
    let is_a_pattern =
        |at: usize| fixed_text(&arguments[at].expr).is_some_and(|it| it.contains('%'));
    Ok(Some(match (name, arguments.len()) {
        (_, 1) if dates::field(name).is_some() => dates::part(name, value(0))?,
        ("date_part" | "datepart", 2) => dates::part(&value(0).written()?, value(1))?,
        ("date_trunc" | "datetrunc", 2) => dates::start(&value(0).written()?, value(1))?,
        ("date_diff" | "datediff", 3) => {
            dates::boundaries(&value(0).written()?, value(1), value(2))?
        }
        ("datediff", 2) => dates::boundaries("day", value(1), value(0))?,
        ("timestampdiff", 3) => dates::completed(&value(0).written()?, value(1), value(2))?,
        ("age", 2) => Value::new(
            Type::Age,
            dates::elapsed(Unit::WholeYears, value(1), value(0))?.expr,
        ),
        ("date_add", 2) => dates::sum(value(0), 1, value(1))?,
        ("date_sub", 2) => dates::sum(value(0), -1, value(1))?,
        ("dateadd", 3) => {
            let written = format!("{} {}", value(1).whole()?, value(0).written()?);
            dates::sum(
                value(2),
                1,
                dates::interval(&written, arguments[1].expr.at)?,
            )?
        }
        ("date", 1) => cast(value(0), "date")?,
        ("make_date", 3) => {
            let [year, month, day] = [value(0).whole()?, value(1).whole()?, value(2).whole()?];
            let written = text(&format!("{year:04}-{month:02}-{day:02}"));
            cast(
                Value::new(
                    Type::Text,
                    Expr {
                        at: arguments[0].expr.at,
                        ..written
                    },
                ),
                "date",
            )?
        }
        ("strftime", 2) if is_a_pattern(0) => dates::formatted(value(1), value(0).written()?)?,
        ("strftime", 2) => dates::formatted(value(0), value(1).written()?)?,
        ("to_char", 2) => dates::formatted_in_letters(value(0), &value(1).written()?)?,
        ("monthname", 1) => dates::formatted(value(0), "%B".into())?,
        ("dayname", 1) => dates::formatted(value(0), "%A".into())?,
        _ => return Ok(None),
    }))
}

fn of_any_type(name: &str, mut arguments: Vec<Value>) -> Result<Option<Value>> {
    Ok(Some(match (name, &arguments[..]) {
        ("if" | "iif", [test, yes, no]) => {
            case(vec![(test.clone().test()?, yes.clone())], no.clone())?
        }
        ("nullif", [value, other]) => {
            let is_equal = compared(value.clone(), Comparison::Equal, other.clone())?;
            Value::new(value.kind, choose(is_equal, null(), value.expr.clone()))
        }
        ("coalesce" | "ifnull" | "nvl", [_, ..]) if arguments.len() <= 32 => {
            let kind = common_type(&arguments)?;
            let mut expr = null();
            while let Some(value) = arguments.pop() {
                expr = coalesce(value.converted(kind)?, expr);
            }
            Value::new(kind, expr)
        }
        ("least" | "greatest", [first, others @ ..]) if others.len() <= 3 => {
            let op = if name == "least" {
                Comparison::Less
            } else {
                Comparison::Greater
            };
            let kind = common_type(&arguments)?;
            let mut best = Value::new(kind, first.clone().converted(kind)?);
            for other in others {
                let other = Value::new(kind, other.clone().converted(kind)?);
                // A null is passed over.
                let wins = compared(other.clone(), op, best.clone())?;
                let wins = any([is_null(best.expr.clone()), wins]);
                best.expr = choose(wins, other.expr, best.expr);
            }
            best
        }
        _ => return Ok(None),
    }))
}

//! SQL's functions and operators on dates.

use super::build::*;
use super::value::{Type, Value};
use crate::base::error::Result;
use crate::base::util::clipped;
use crate::query::dates::{DateOp, Part, Period, SECONDS_PER_DAY, Unit};
use crate::query::tree::{Arithmetic, Expr, Op, Position, Spelled, Unary};

const DAY: i64 = 86_400;
/// The patterns of `to_char`, longest first, with those of `strftime`.
const PATTERNS: [(&str, &str); 9] = [
    ("YYYY", "%Y"),
    ("HH24", "%H"),
    ("Month", "%B"),
    ("Mon", "%b"),
    ("YY", "%y"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("MI", "%M"),
    ("SS", "%S"),
];

/// The name of a part of a date, as this file spells it.
pub fn field(written: &str) -> Option<&'static str> {
    let lower = written.to_lowercase();
    Some(match lower.strip_suffix('s').unwrap_or(&lower) {
        "decade" => "decade",
        "year" | "yr" | "yyyy" | "yy" => "year",
        "quarter" => "quarter",
        "month" | "mon" => "month",
        "week" | "weekofyear" | "isoweek" => "week",
        "day" | "dayofmonth" | "dd" => "day",
        "doy" | "dayofyear" => "doy",
        "dow" | "dayofweek" | "weekday" => "dow",
        "isodow" => "isodow",
        "hour" => "hour",
        "minute" => "minute",
        "second" => "second",
        "epoch" => "epoch",
        _ => return None,
    })
}

/// `INTERVAL '1 year 6 months'`.
pub fn interval(written: &str, at: Position) -> Result<Value> {
    let refused = || {
        at.error("write an interval in whole units, as in INTERVAL 30 DAY or INTERVAL '2 years'")
    };
    let words: Vec<_> = written.split_whitespace().collect();
    let mut months = 0;
    let mut seconds = 0;
    for pair in words.chunks(2).take(8) {
        let [count, unit] = pair else {
            return Err(refused());
        };
        let count = i64::from(count.parse::<i32>().map_err(|_| refused())?);
        match field(unit).ok_or_else(refused)? {
            "decade" => months += 120 * count,
            "year" => months += 12 * count,
            "quarter" => months += 3 * count,
            "month" => months += count,
            "week" => seconds += 7 * DAY * count,
            "day" => seconds += DAY * count,
            "hour" => seconds += 3600 * count,
            "minute" => seconds += 60 * count,
            "second" => seconds += count,
            _ => return Err(refused()),
        }
    }
    if words.is_empty() || words.len() > 16 || months.abs() > 120_000 {
        return Err(refused());
    }
    let months = months as i32;
    Ok(Value::new(
        Type::Interval { months, seconds },
        Expr {
            at,
            ..boolean(true)
        },
    ))
}

/// `a + b`, or with a `sign` of -1 `a - b`, where one of them is a date or an interval.
pub fn sum(a: Value, sign: i32, b: Value) -> Result<Value> {
    let moved = |date, months: i32, seconds: i64| {
        let op = DateOp::Add {
            months: sign * months,
            seconds: i64::from(sign) * seconds,
        };
        Value::new(Type::Date, node(Op::Date(op), [date]))
    };
    match (a.kind, b.kind) {
        (Type::Number | Type::Interval { .. }, Type::Date) if sign > 0 => sum(b, sign, a),
        (_, Type::Interval { months, seconds }) => Ok(moved(a.date()?, months, seconds)),
        (Type::Date, Type::Number | Type::Null) => Ok(match fixed_number(&b.expr) {
            Some(days) if days.abs() < 1e7 => {
                moved(a.expr, 0, (days * SECONDS_PER_DAY).round() as i64)
            }
            _ => {
                let day = number(f64::from(sign) * SECONDS_PER_DAY);
                let seconds = arithmetic(b.expr, Arithmetic::Multiply, day);
                from_clock(arithmetic(clock(a.expr), Arithmetic::Add, seconds))
            }
        }),
        _ if sign < 0 => elapsed(Unit::Days, b, a),
        _ => Err(a.error("only a number of days or an INTERVAL can be added to a date")),
    }
}

pub fn clock(date: Expr) -> Expr {
    node(Op::Date(DateOp::Part(Part::Clock)), [date])
}

pub fn from_clock(seconds: Expr) -> Value {
    Value::new(Type::Date, node(Op::ToText(Spelled::Date), [seconds]))
}

pub fn elapsed(unit: Unit, from: Value, to: Value) -> Result<Value> {
    let time = node(Op::Elapsed(unit), [from.date()?, to.date()?]);
    Ok(Value::new(Type::Number, time))
}

/// `date_part`, of a date or of the time between two.
pub fn part(name: &str, value: Value) -> Result<Value> {
    let between = |unit| Expr {
        op: Op::Elapsed(unit),
        ..value.expr.clone()
    };
    let ends_are_known = matches!(value.expr.op, Op::Elapsed(_));
    let expr = match (value.kind, field(name)) {
        (Type::Age, Some("year")) => value.expr,
        (Type::Age, Some("month")) if ends_are_known => arithmetic(
            between(Unit::WholeMonths),
            Arithmetic::Remainder,
            number(12.0),
        ),
        (Type::Age, _) => {
            return Err(value
                .error("of an age, only 'year' and 'month' can be taken; date_diff counts days"));
        }
        (Type::Number, Some("day")) if value.expr.op == Op::Elapsed(Unit::Days) => {
            unary(Unary::Trunc, value.expr)
        }
        (Type::Number, Some("epoch")) if value.expr.op == Op::Elapsed(Unit::Days) => {
            between(Unit::Seconds)
        }
        (_, Some("decade")) => unary(Unary::Floor, divided(part("year", value)?.expr, 10.0)),
        (_, known) => {
            let part = match known {
                Some("year") => Part::Year,
                Some("quarter") => Part::Quarter,
                Some("month") => Part::Month,
                Some("week") => Part::Week,
                Some("day") => Part::Day,
                Some("doy") => Part::DayOfYear,
                Some("dow") => Part::Weekday,
                Some("isodow") => Part::IsoWeekday,
                Some("hour") => Part::Hour,
                Some("minute") => Part::Minute,
                Some("second") => Part::Second,
                Some("epoch") => Part::Clock,
                _ => return Err(value.error(unknown(name))),
            };
            node(Op::Date(DateOp::Part(part)), [value.date()?])
        }
    };
    Ok(Value::new(Type::Number, expr))
}

/// `date_trunc`.
pub fn start(name: &str, date: Value) -> Result<Value> {
    let op = DateOp::Start(period(name, &date)?);
    Ok(Value::new(Type::Date, node(Op::Date(op), [date.date()?])))
}

/// `date_diff`, which counts the boundaries that are crossed, but whole weeks.
pub fn boundaries(name: &str, from: Value, to: Value) -> Result<Value> {
    if field(name) == Some("second") {
        return elapsed(Unit::Seconds, from, to);
    }
    match period(name, &from)? {
        Period::Week => whole(Unit::Starts(Period::Day), 7.0, from, to),
        period => elapsed(Unit::Starts(period), from, to),
    }
}

/// `timestampdiff`, which counts the periods that are complete.
pub fn completed(name: &str, from: Value, to: Value) -> Result<Value> {
    match period(name, &from)? {
        Period::Year => elapsed(Unit::WholeYears, from, to),
        Period::Quarter => whole(Unit::WholeMonths, 3.0, from, to),
        Period::Month => elapsed(Unit::WholeMonths, from, to),
        Period::Week => whole(Unit::Days, 7.0, from, to),
        Period::Day => whole(Unit::Days, 1.0, from, to),
        Period::Hour => whole(Unit::Seconds, 3600.0, from, to),
        Period::Minute => whole(Unit::Seconds, 60.0, from, to),
    }
}

/// `strftime`.
pub fn formatted(date: Value, pattern: String) -> Result<Value> {
    let mut fields = pattern.split('%').skip(1);
    if !fields.all(|field| field.starts_with(|c| "YymdHIMSpjwuaAbB".contains(c))) {
        return Err(date.error(
            "a format may have %Y, %y, %m, %d, %H, %I, %M, %S, %p, %j, %w, %u, %a, %A, %b and %B",
        ));
    }
    let op = Op::Date(DateOp::Format(pattern));
    Ok(Value::new(Type::Text, node(op, [date.date()?])))
}

/// `to_char`.
pub fn formatted_in_letters(date: Value, pattern: &str) -> Result<Value> {
    let mut rest = pattern;
    let mut translated = String::new();
    while let Some(next) = rest.chars().next() {
        let known = PATTERNS
            .iter()
            .find(|(letters, _)| rest.starts_with(letters));
        let (length, own) = match known {
            Some((letters, own)) => (letters.len(), *own),
            None if " -/:.,".contains(next) => (1, &rest[..1]),
            None => {
                return Err(
                    date.error("write this format for strftime, as in strftime(day, '%Y-%m')")
                );
            }
        };
        translated += own;
        rest = &rest[length..];
    }
    formatted(date, translated)
}

fn whole(unit: Unit, length: f64, from: Value, to: Value) -> Result<Value> {
    let time = divided(elapsed(unit, from, to)?.expr, length);
    Ok(Value::new(Type::Number, unary(Unary::Trunc, time)))
}

fn period(name: &str, beside: &Value) -> Result<Period> {
    Ok(match field(name) {
        Some("year") => Period::Year,
        Some("quarter") => Period::Quarter,
        Some("month") => Period::Month,
        Some("week") => Period::Week,
        Some("day") => Period::Day,
        Some("hour") => Period::Hour,
        Some("minute") => Period::Minute,
        _ => return Err(beside.error(unknown(name))),
    })
}

fn unknown(name: &str) -> String {
    format!(
        "'{}' is no part of a date here; write 'year', 'quarter', 'month', 'week', 'day', 'hour' \
         or 'minute'",
        clipped(name, 40)
    )
}

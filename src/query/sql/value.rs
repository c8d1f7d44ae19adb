//! An expression with its type in SQL, and the conversions that SQL makes unasked.

use super::build::*;
use super::slots::column_name;
use crate::base::cells::{self, DateOrder, Moment};
use crate::base::error::{Error, Result};
use crate::base::schema::{Field, Kind, Scalar};
use crate::base::util::clipped;
use crate::query::dates::{DateOp, SECONDS_PER_DAY, Unit};
use crate::query::tree::{Comparison, Expr, Op, Spelled, TextOp};

#[derive(Clone)]
pub struct Value {
    pub expr: Expr,
    pub kind: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Null,
    Number,
    Boolean,
    Text,
    Date,
    /// A column that declares none.
    Any,
    /// A column that may only be counted, or tested for null.
    Forbidden,
    /// The column by which tables are joined, from the table of this number. All that is joined is
    /// of one person, so its expression says only whether it is there: it is true or null.
    Person(usize),
    Interval {
        months: i32,
        seconds: i64,
    },
    /// What `age` gives. Its expression is the whole years.
    Age,
}

impl Value {
    pub fn new(kind: Type, expr: Expr) -> Self {
        Self { expr, kind }
    }

    pub fn constant(value: Scalar) -> Self {
        let kind = match value {
            Scalar::Null => Type::Null,
            Scalar::Number(_) => Type::Number,
            Scalar::Boolean(_) => Type::Boolean,
            Scalar::Text(_) => Type::Text,
        };
        Self::new(kind, constant(value))
    }

    pub fn number(self) -> Result<Expr> {
        let is_a_part = matches!(self.expr.op, Op::Date(DateOp::Format(_)));
        match (self.kind, fixed_text(&self.expr)) {
            (Type::Null | Type::Number | Type::Any, _) => Ok(self.expr),
            (Type::Boolean, _) if is_never_null(&self.expr) => {
                Ok(choose(self.expr, number(1.0), number(0.0)))
            }
            (Type::Boolean, _) => Ok(node(Op::ToNumber, [self.expr])),
            (Type::Text, Some(text)) if TextOp::Number.apply(text) == Scalar::Null => {
                Err(self.error(format!("'{}' is not a number", clipped(text, 40))))
            }
            (Type::Text, written) if written.is_some() || is_a_part => {
                Ok(node(Op::Text(TextOp::Number), [self.expr]))
            }
            (Type::Text, _) => Err(self.misfit("a number", "Write CAST(.. AS DOUBLE)")),
            (Type::Date, _) => {
                Err(self.misfit("a number", "Write year(..), or date_diff('day', .., ..)"))
            }
            _ => Err(self.misfit("a number", "Write date_part('year', ..) for its years")),
        }
    }

    pub fn test(self) -> Result<Expr> {
        if let Some(truth) = fixed_text(&self.expr).and_then(spelled_truth) {
            return Ok(boolean(truth));
        }
        match self.kind {
            Type::Null | Type::Boolean => Ok(self.expr),
            Type::Any => Ok(node(Op::Not, [node(Op::Not, [self.expr])])),
            Type::Number => Ok(compare(self.expr, Comparison::NotEqual, number(0.0))),
            _ => Err(self.misfit("a test", "Compare it with something")),
        }
    }

    pub fn text(self) -> Result<Expr> {
        match self.kind {
            Type::Null | Type::Text | Type::Date | Type::Any => Ok(self.expr),
            Type::Number => Ok(node(Op::ToText(Spelled::Number), [self.expr])),
            Type::Boolean => {
                let spelled = choose(self.expr.clone(), text("true"), text("false"));
                Ok(only_if(is_present(self.expr), spelled))
            }
            _ => Err(self.misfit("text", "Write date_part('year', ..) for its years")),
        }
    }

    pub fn date(self) -> Result<Expr> {
        match (self.kind, fixed_text(&self.expr)) {
            (Type::Text, Some(written)) => {
                let date = spelled_date(written).ok_or_else(|| {
                    let written = clipped(written, 40);
                    self.error(format!(
                        "'{written}' is not a date; write one as '2024-01-15'"
                    ))
                })?;
                Ok(Expr {
                    at: self.expr.at,
                    ..text(&date)
                })
            }
            (Type::Null | Type::Date | Type::Any, _) => Ok(self.expr),
            (Type::Text, _) => Err(self.misfit(
                "a date",
                "Write CAST(.. AS DATE) if it is spelled as 2024-01-15",
            )),
            _ => Err(self.misfit("a date", "Write one as DATE '2024-01-15'")),
        }
    }

    /// Its expression, if it is one that could be shown.
    pub fn plain(self) -> Result<Expr> {
        match self.kind {
            Type::Forbidden | Type::Person(_) | Type::Interval { .. } | Type::Age => {
                Err(self.misfit("a value", "Write date_part('year', ..) for its years"))
            }
            _ => Ok(self.expr),
        }
    }

    pub fn converted(self, kind: Type) -> Result<Expr> {
        match kind {
            Type::Number => self.number(),
            Type::Boolean => self.test(),
            Type::Text => self.text(),
            Type::Date => self.date(),
            Type::Null | Type::Any => self.plain(),
            _ => Ok(self.expr),
        }
    }

    /// A whole number that is written out, such as the places to round to.
    pub fn whole(self) -> Result<i32> {
        let at = self.expr.at;
        let written = fixed_number(&self.number()?).filter(|x| x.fract() == 0.0 && x.abs() < 1e9);
        written
            .map(|x| x as i32)
            .ok_or_else(|| at.error("write a whole number here"))
    }

    /// A text that is written out, such as a pattern.
    pub fn written(self) -> Result<String> {
        let written = fixed_text(&self.expr).map(String::from);
        written.ok_or_else(|| self.error("write a text in single quotes here"))
    }

    /// Whether it is a person's column that no `LEFT JOIN` or `CASE` can have made null.
    pub fn is_surely_a_person(&self) -> bool {
        self.kind.is_person() && is_never_null(&self.expr)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.expr.at.error(message)
    }

    fn misfit(&self, wanted: &str, advice: &str) -> Error {
        let name = column_name(&self.expr).map_or("this".into(), |name| format!("`{name}`"));
        self.error(match self.kind {
            Type::Forbidden => format!(
                "{name} is a forbidden column. It may only be counted, as in count(DISTINCT ..), or \
                 tested with IS NULL"
            ),
            Type::Person(_) => "this column names a person, and is forbidden. It may only join \
                                tables, group a subquery, or be counted"
                .into(),
            kind => format!("{name} is {}, and {wanted} is needed here. {advice}", kind.name()),
        })
    }
}

impl Type {
    pub fn of(field: &Field) -> Self {
        match field.kind {
            _ if field.is_birth => Self::Date,
            _ if field.is_forbidden() => Self::Forbidden,
            Kind::Number => Self::Number,
            Kind::Boolean => Self::Boolean,
            Kind::Text => Self::Text,
            Kind::Date => Self::Date,
            Kind::Any => Self::Any,
        }
    }

    pub fn is_person(self) -> bool {
        matches!(self, Self::Person(_))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::Text | Self::Any => "text",
            Self::Date => "a date",
            Self::Forbidden | Self::Person(_) => "forbidden",
            Self::Interval { .. } | Self::Age => "an interval",
        }
    }
}

/// The type in which values meet. A text that is written out takes the type of the others.
pub fn common_type<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Type> {
    let mut common = Type::Null;
    let mut has_written_text = false;
    for value in values {
        common = match (common, value.kind) {
            (_, Type::Text) if fixed(&value.expr).is_some() => {
                has_written_text = true;
                continue;
            }
            (_, Type::Interval { .. } | Type::Age) => {
                return Err(value.misfit("a value", "Write date_part('year', ..) for its years"));
            }
            (kind, Type::Null) | (Type::Null, kind) | (kind, Type::Any) | (Type::Any, kind) => kind,
            (Type::Number, Type::Boolean) | (Type::Boolean, Type::Number) => Type::Number,
            (Type::Person(_), Type::Person(_)) => common,
            (a, b) if a == b => a,
            (_, Type::Forbidden | Type::Person(_)) => return Err(value.misfit("a value", "")),
            (a, _) => return Err(value.misfit(a.name(), "Make them one type with CAST")),
        };
    }
    Ok(match common {
        Type::Null | Type::Any if has_written_text => Type::Text,
        Type::Forbidden | Type::Person(_) if has_written_text => Type::Text,
        common => common,
    })
}

pub fn compared(a: Value, op: Comparison, b: Value) -> Result<Expr> {
    match (a.kind, b.kind) {
        (Type::Interval { .. }, Type::Number | Type::Age) => return compared(b, op.mirrored(), a),
        (_, Type::Interval { months, seconds }) => return against_interval(a, op, months, seconds),
        (Type::Forbidden | Type::Person(_), _) => return a.plain(),
        (_, Type::Forbidden | Type::Person(_)) => return b.plain(),
        // A code that one site holds as text is often written as a number.
        (Type::Text, Type::Number) if fixed(&a.expr).is_none() => {
            return Ok(compare(
                node(Op::Text(TextOp::Number), [a.expr]),
                op,
                b.expr,
            ));
        }
        (Type::Number, Type::Text) if fixed(&b.expr).is_none() => {
            return compared(b, op.mirrored(), a);
        }
        (Type::Any, _) if fixed(&b.expr).is_some() && b.kind != Type::Date => {
            return Ok(compare(a.expr, op, b.expr));
        }
        _ => {}
    }
    let kind = common_type([&a, &b])?;
    let at = a.expr.at;
    let [a, b] = [a.converted(kind)?, b.converted(kind)?];
    if kind != Type::Date {
        return Ok(compare(a, op, b));
    }
    let days = Expr {
        at,
        ..node(Op::Elapsed(Unit::Days), [b, a])
    };
    Ok(compare(days, op, number(0.0)))
}

/// `subject IN (members)`.
pub fn one_of(subject: &Value, members: Vec<Value>) -> Result<Expr> {
    let mut tests = Vec::new();
    let mut list: Option<(Expr, Vec<Scalar>)> = None;
    for member in members {
        let test = compared(subject.clone(), Comparison::Equal, member)?;
        let (
            Op::Compare(_),
            [
                value,
                Expr {
                    op: Op::Constant(member),
                    ..
                },
            ],
        ) = (&test.op, &test.operands[..])
        else {
            tests.push(test);
            continue;
        };
        match &mut list {
            None if subject.kind != Type::Date => {
                list = Some((value.clone(), vec![member.clone()]))
            }
            Some((own, members)) if are_same(own, value) => members.push(member.clone()),
            _ => tests.push(test),
        }
    }
    tests.extend(list.map(|(value, members)| match &members[..] {
        [only] => compare(value, Comparison::Equal, constant(only.clone())),
        _ => node(Op::OneOf(members), [value]),
    }));
    Ok(any(tests))
}

fn against_interval(time: Value, op: Comparison, months: i32, seconds: i64) -> Result<Expr> {
    let suits_an_age = matches!(op, Comparison::Less | Comparison::GreaterOrEqual);
    match time.kind {
        Type::Age if seconds == 0 && months % 12 == 0 && suits_an_age => {
            Ok(compare(time.expr, op, number((months / 12).into())))
        }
        Type::Number if months == 0 && time.expr.op == Op::Elapsed(Unit::Days) => Ok(compare(
            time.expr,
            op,
            number(seconds as f64 / SECONDS_PER_DAY),
        )),
        _ => Err(time.error(
            "this cannot be compared with an interval. Add the interval to a date, or compare \
             date_diff('day', .., ..) with a number",
        )),
    }
}

fn spelled_truth(written: &str) -> Option<bool> {
    match written.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// Only a date that starts with its year has one reading.
fn spelled_date(written: &str) -> Option<String> {
    let written = written.trim();
    written.get(..4)?.parse::<u16>().ok()?;
    let date = cells::date(written, DateOrder::Dmy)?;
    Moment::parse(&date)?;
    Some(date.strip_suffix("T00:00:00").unwrap_or(&date).into())
}

//! Gives an expression of a plan the plainest of its spellings, so that the disclosure rules can
//! follow it. Nothing here changes a value, and nothing here is trusted.

use super::build::*;
use super::slots::{Slot, column_name, replaced};
use crate::base::schema::{Field, Kind, Scalar, Schema};
use crate::query::dates::{DateOp, Part, Period, SECONDS_PER_DAY, Unit};
use crate::query::tree::{Arithmetic, Comparison, Expr, Op, Spelled, Summary, TextOp, Unary};

/// Each `CASE` that is moved outwards doubles what is around it.
const MAX_HOISTED_SIZE: usize = 150;
const MIDNIGHT: &str = "T00:00:00";

pub fn tidy(expr: &Expr, schema: &Schema) -> Expr {
    if expr.operands.is_empty() {
        return expr.clone();
    }
    let operands = expr.operands.iter().map(|operand| tidy(operand, schema));
    let mut tidied = Tidier { schema }.node(&expr.op, operands.collect());
    if expr.at.line != 0 {
        tidied.at = expr.at;
    }
    tidied
}

/// A tidy expression as a plan spells it.
pub fn finished(expr: &Expr) -> Expr {
    let tested = |test: &Expr| match (&test.op, &test.operands[..]) {
        (Op::OneOf(members), [value]) if members == &[Scalar::Null] => Some(finished(value)),
        _ => None,
    };
    replaced(expr, &mut |part| {
        let (op, value) = match (&part.op, &part.operands[..], Slot::of(part)) {
            (.., Some(Slot::Row { column, .. })) => return Some(Expr::of_column(&column)),
            (Op::Not, [test], _) => (Comparison::NotEqual, tested(test)?),
            _ => (Comparison::Equal, tested(part)?),
        };
        Some(Expr::new(Op::Compare(op), vec![value, null()]))
    })
}

struct Tidier<'a> {
    schema: &'a Schema,
}

impl Tidier<'_> {
    /// The operands are tidy.
    fn node(&self, op: &Op, operands: Vec<Expr>) -> Expr {
        let simpler = self.hoisted(op, &operands);
        let simpler = simpler.or_else(|| self.simplified(op, &operands));
        simpler.unwrap_or_else(|| of_operands(op.clone(), operands))
    }

    /// The rules take a test of several columns apart only at a `CASE` that stands outermost.
    fn hoisted(&self, op: &Op, operands: &[Expr]) -> Option<Expr> {
        let columns = operands.iter().flat_map(Expr::columns);
        let is_of_several = std::collections::BTreeSet::from_iter(columns).len() > 1;
        let is_wanted = match op {
            Op::Elapsed(_) | Op::Date(_) => true,
            Op::OneOf(members) if members == &[Scalar::Null] => true,
            Op::Compare(_) | Op::OneOf(_) | Op::Unary(_) | Op::Arithmetic(_) => is_of_several,
            Op::Text(_) => is_of_several,
            _ => false,
        };
        if !is_wanted || operands.iter().map(size).sum::<usize>() > MAX_HOISTED_SIZE {
            return None;
        }
        let mut choices = operands.iter().enumerate();
        let (at, [test, yes, no]) = choices.find_map(|(at, own)| Some((at, self.cases(own)?)))?;
        let [yes, no] = [yes, no].map(|branch| {
            let mut operands = operands.to_vec();
            operands[at] = branch;
            self.node(op, operands)
        });
        Some(self.node(&Op::Choose, vec![test, yes, no]))
    }

    fn cases(&self, expr: &Expr) -> Option<[Expr; 3]> {
        match (&expr.op, &expr.operands[..]) {
            (Op::Choose, [test, yes, no]) => Some([test, yes, no].map(Expr::clone)),
            (Op::Coalesce, [a, b]) if !matches!(b.op, Op::Constant(Scalar::Boolean(_))) => {
                let is_missing = self.node(&Op::OneOf(vec![Scalar::Null]), vec![a.clone()]);
                Some([not(is_missing), a.clone(), b.clone()])
            }
            _ => None,
        }
    }

    fn simplified(&self, op: &Op, operands: &[Expr]) -> Option<Expr> {
        Some(match (op, operands) {
            (Op::And, _) => all(operands.to_vec()),
            (Op::Or, _) => any(operands.to_vec()),
            (Op::Not, [test]) => not(test.clone()),
            (Op::OneOf(members), [value]) if members == &[Scalar::Null] => is_null(value.clone()),
            (Op::Coalesce, [a, b]) => self.coalesce(a, b),
            (Op::Choose, [test, yes, no]) if is_implied(test, yes, no) => yes.clone(),
            (Op::Choose, [test, yes, no]) => choose(test.clone(), yes.clone(), no.clone()),
            (Op::Unary(op), [x]) if op.rounds() && is_whole(x) => x.clone(),
            (Op::Text(TextOp::Number), [text]) => self.number_of(text)?,
            (Op::Arithmetic(Arithmetic::Subtract), [a, b]) => self.difference(a, b)?,
            (Op::Date(op), [date]) => self.of_date(op, date)?,
            (Op::Elapsed(unit), [from, to]) => self.elapsed(*unit, from, to)?,
            (Op::Compare(op), [a, b]) => match (fixed_number(a), fixed_number(b)) {
                (None, Some(limit)) => self.against(a, *op, limit)?,
                (Some(_), None) => {
                    self.node(&Op::Compare(op.mirrored()), vec![b.clone(), a.clone()])
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    fn coalesce(&self, a: &Expr, b: &Expr) -> Expr {
        match (&a.op, &a.operands[..]) {
            (Op::Choose, [test, yes, no]) if fixed(b).is_some() && !is_never_null(a) => {
                let [yes, no] = [yes, no].map(|branch| self.coalesce(branch, b));
                self.node(&Op::Choose, vec![test.clone(), yes, no])
            }
            _ => coalesce(a.clone(), b.clone()),
        }
    }

    fn number_of(&self, text: &Expr) -> Option<Expr> {
        let part = match &text.op {
            Op::ToText(Spelled::Number) => return text.operands.first().cloned(),
            Op::Date(DateOp::Format(pattern)) if pattern == "%Y" => Part::Year,
            Op::Date(DateOp::Format(pattern)) if pattern == "%m" => Part::Month,
            _ => return None,
        };
        Some(self.node(&Op::Date(DateOp::Part(part)), text.operands.clone()))
    }

    /// `x - x % 10` as a band, and `year(a) - year(b)` as the time between two dates.
    fn difference(&self, a: &Expr, b: &Expr) -> Option<Expr> {
        if let (Op::Arithmetic(Arithmetic::Remainder), [x, width]) = (&b.op, &b.operands[..])
            && are_same(a, x)
        {
            let width =
                fixed_number(width).filter(|width| *width >= 1.0 && width.fract() == 0.0)?;
            let band = unary(Unary::Trunc, divided(x.clone(), width));
            return Some(arithmetic(band, Arithmetic::Multiply, number(width)));
        }
        let unit = match a.op {
            Op::Date(DateOp::Part(Part::Year)) if a.op == b.op => Unit::Starts(Period::Year),
            Op::Date(DateOp::Part(Part::Clock)) if a.op == b.op => Unit::Seconds,
            _ => return None,
        };
        Some(self.node(&Op::Elapsed(unit), [&b.operands[..], &a.operands].concat()))
    }

    fn of_date(&self, op: &DateOp, date: &Expr) -> Option<Expr> {
        let goes_by_the_day = match op {
            DateOp::Part(Part::Hour | Part::Minute | Part::Second | Part::Clock) => false,
            DateOp::Part(_) | DateOp::Start(_) => true,
            DateOp::Format(pattern) => !pattern.contains(['H', 'I', 'M', 'S', 'p', 'T']),
            DateOp::Add { .. } => false,
        };
        let is_of_hours = matches!(op, DateOp::Start(Period::Hour | Period::Minute));
        match (op, day_of(date)) {
            (_, Some(inner)) if goes_by_the_day && !is_of_hours => {
                Some(self.node(&Op::Date(op.clone()), vec![inner.clone()]))
            }
            // So that the day stands outermost, where `elapsed` looks for it.
            (DateOp::Add { seconds: 0, .. }, Some(inner)) => {
                let moved = node(Op::Date(op.clone()), [inner.clone()]);
                Some(node(date.op.clone(), [moved]))
            }
            (DateOp::Format(pattern), _) if pattern == "%Y" && self.is_birth(date) => {
                let year = node(Op::Date(DateOp::Part(Part::Year)), [date.clone()]);
                Some(node(Op::ToText(Spelled::Number), [year]))
            }
            _ => None,
        }
    }

    fn elapsed(&self, unit: Unit, from: &Expr, to: &Expr) -> Option<Expr> {
        let between = |unit, from: &Expr, to: &Expr| {
            self.node(&Op::Elapsed(unit), vec![from.clone(), to.clone()])
        };
        if unit.is_exact() {
            let (start, earlier) = without_seconds(from);
            let (end, later) = without_seconds(to);
            if earlier != 0 || later != 0 {
                let extra = number((later as f64 - earlier as f64) / unit.divisor());
                return Some(arithmetic(
                    between(unit, &start, &end),
                    Arithmetic::Add,
                    extra,
                ));
            }
        }
        if day_of(from).is_none() && day_of(to).is_none() {
            return None;
        }
        let [start, end] = [from, to].map(|date| day_of(date).unwrap_or(date));
        let is_a_day = |date: &Expr| {
            day_of(date).is_some()
                || self.is_birth(date)
                || fixed_text(date).is_some_and(|day| !day.contains('T'))
        };
        match unit {
            Unit::Days if is_a_day(from) && is_a_day(to) => {
                Some(between(Unit::Starts(Period::Day), start, end))
            }
            // A birth date is taken for a day in any case.
            Unit::Days | Unit::Seconds if self.is_birth(start) && day_of(from).is_some() => {
                Some(between(unit, start, to))
            }
            Unit::Days | Unit::Seconds if self.is_birth(end) && day_of(to).is_some() => {
                Some(between(unit, from, end))
            }
            Unit::Days | Unit::Seconds | Unit::Starts(Period::Hour | Period::Minute) => None,
            _ => Some(between(unit, start, end)),
        }
    }

    /// A comparison of the time between two dates with a number.
    fn against(&self, value: &Expr, op: Comparison, limit: f64) -> Option<Expr> {
        let (unit, from, to) = match (&value.op, &value.operands[..]) {
            (Op::Arithmetic(Arithmetic::Add), [time, extra])
                if matches!(time.op, Op::Elapsed(_)) =>
            {
                let rest = number(limit - fixed_number(extra)?);
                return Some(self.node(&Op::Compare(op), vec![time.clone(), rest]));
            }
            (Op::Elapsed(unit @ (Unit::Days | Unit::Starts(Period::Day))), [from, to]) => {
                (*unit, from, to)
            }
            _ => return None,
        };
        let (date, op, fixed, days) = match (fixed_text(from), fixed_text(to)) {
            (Some(fixed), None) => (to, op, fixed, limit),
            (None, Some(fixed)) => (from, op.mirrored(), fixed, -limit),
            _ => return None,
        };
        let is_a_day = !fixed.contains('T') && days.fract() == 0.0;
        if !self.holds_dates(date) || !(is_a_day || (unit.is_exact() && days == 0.0)) {
            return None;
        }
        let mut moment = fixed.to_owned();
        if is_a_day {
            let seconds = (days * SECONDS_PER_DAY) as i64;
            moment = DateOp::Add { months: 0, seconds }.apply(fixed).text()?;
        }
        // To a plan a bare day is all of that day, and to SQL it is its midnight.
        let starts_alike = matches!(op, Comparison::Less | Comparison::GreaterOrEqual);
        if is_a_day && unit.is_exact() && !starts_alike {
            moment += MIDNIGHT;
        }
        Some(compare(date.clone(), op, text(&moment)))
    }

    fn field(&self, expr: &Expr) -> Option<&Field> {
        self.schema.field(&column_name(expr)?)
    }

    fn is_birth(&self, date: &Expr) -> bool {
        match (&date.op, &date.operands[..]) {
            (Op::Date(DateOp::Add { seconds: 0, .. }), [inner]) => self.is_birth(inner),
            _ => self.field(date).is_some_and(|field| field.is_birth),
        }
    }

    fn holds_dates(&self, expr: &Expr) -> bool {
        match &expr.op {
            Op::Derived(derived) => derived.value.iter().any(|value| self.holds_dates(value)),
            _ => self
                .field(expr)
                .is_some_and(|field| field.kind == Kind::Date),
        }
    }
}

/// The date of which `expr` is the day.
fn day_of(expr: &Expr) -> Option<&Expr> {
    let is_a_day = expr.op == Op::Date(DateOp::Start(Period::Day));
    expr.operands.first().filter(|_| is_a_day)
}

/// A date without the seconds that are added to it, and those.
fn without_seconds(date: &Expr) -> (Expr, i64) {
    match (&date.op, &date.operands[..]) {
        (Op::Date(DateOp::Add { months: 0, seconds }), [inner]) => (inner.clone(), *seconds),
        _ => (date.clone(), 0),
    }
}

/// Whether `test` is that somebody has the rows of which `yes` is made, and `yes` is `no` anyway for
/// those who have none.
fn is_implied(test: &Expr, yes: &Expr, no: &Expr) -> bool {
    let (Op::Compare(Comparison::Greater), [count, zero]) = (&test.op, &test.operands[..]) else {
        return false;
    };
    let (Op::Derived(count), Op::Derived(value)) = (&count.op, &yes.op) else {
        return false;
    };
    let of_none = if is_never_null(yes) {
        number(0.0)
    } else {
        null()
    };
    count.summary == Summary::Count
        && fixed_number(zero) == Some(0.0)
        && (&count.table, &count.filter) == (&value.table, &value.filter)
        && no.op == of_none.op
}

fn is_whole(expr: &Expr) -> bool {
    match &expr.op {
        Op::Constant(Scalar::Number(x)) => x.fract() == 0.0,
        Op::Constant(Scalar::Null) | Op::Text(TextOp::CharCount) => true,
        Op::Date(DateOp::Part(part)) => *part != Part::Clock,
        Op::Elapsed(unit) => !unit.is_exact(),
        Op::Derived(_) => is_never_null(expr),
        Op::Unary(op) if op.rounds() => true,
        Op::Choose => expr.operands.iter().skip(1).all(is_whole),
        Op::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply)
        | Op::Unary(Unary::Negate | Unary::Abs)
        | Op::Coalesce => expr.operands.iter().all(is_whole),
        _ => false,
    }
}

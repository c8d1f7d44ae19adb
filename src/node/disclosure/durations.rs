//! The time between two dates. It is one number, whose digits give neither date, so the rules treat
//! it as they do a single column.

use crate::base::schema::Scalar;
use crate::query::{Arithmetic, DateOp, Expr, Op, Period, Unary, Unit, YEAR_LENGTHS};

/// A duration, perhaps divided by constants and rounded.
pub struct Scaled<'a> {
    pub duration: &'a Expr,
    /// How many days one of its units is.
    pub days: f64,
    pub is_whole: bool,
}

impl Scaled<'_> {
    /// Whether it counts whole weeks, months, or one, two or some fives of years.
    pub fn is_a_round_band(&self) -> bool {
        let is_of_years = YEAR_LENGTHS.iter().any(|length| {
            let years = (self.days / length * 1e6).round() / 1e6;
            years == 1.0 || years == 2.0 || (years > 0.0 && years % 5.0 == 0.0)
        });
        self.is_whole
            && (is_of_years || [7.0, 30.0, 90.0, Unit::WholeMonths.days()].contains(&self.days))
    }
}

/// Whether all that `expr` reads is one column, or one duration.
pub fn is_of_one_quantity(expr: &Expr) -> bool {
    fn gather(expr: &Expr, found: &mut Vec<Expr>) {
        if expr.column().is_some() || is_duration(expr) {
            found.push(expr.without_positions());
            return;
        }
        for operand in &expr.operands {
            gather(operand, found);
        }
    }
    if expr.columns().len() <= 1 {
        return true;
    }
    let mut found = Vec::new();
    gather(expr, &mut found);
    found.iter().all(|other| *other == found[0])
}

/// Whether it is the time between two dates, each a column or a constant. A column may be moved by
/// whole months, or cut to its day.
pub fn is_duration(expr: &Expr) -> bool {
    let is_an_end = |end: &Expr| match (&end.op, &end.operands[..]) {
        (Op::Date(DateOp::Add { seconds: 0, .. } | DateOp::Start(Period::Day)), [date]) => {
            date.column().is_some()
        }
        _ => end.column().is_some() || fixed_day(end).is_some(),
    };
    matches!(expr.op, Op::Elapsed(_)) && expr.operands.iter().all(is_an_end)
}

/// The duration of which `expr` is the whole years, as in `floor(days / 365.25)`.
pub fn in_whole_years(expr: &Expr) -> Option<&Expr> {
    let (Op::Unary(Unary::Floor | Unary::Trunc), [years]) = (&expr.op, &expr.operands[..]) else {
        return None;
    };
    let scaled = scaled(years).filter(|scaled| YEAR_LENGTHS.contains(&scaled.days))?;
    let is_one_division = years.operands.first() == Some(scaled.duration);
    is_one_division.then_some(scaled.duration)
}

pub fn scaled(expr: &Expr) -> Option<Scaled<'_>> {
    match (&expr.op, &expr.operands[..]) {
        (Op::Elapsed(unit), _) if is_duration(expr) => Some(Scaled {
            duration: expr,
            days: unit.days(),
            is_whole: !unit.is_exact(),
        }),
        (Op::Unary(op), [inner]) if op.rounds() => Some(Scaled {
            is_whole: true,
            ..scaled(inner)?
        }),
        (Op::Arithmetic(Arithmetic::Divide), [inner, by]) => match by.op {
            Op::Constant(Scalar::Number(by)) if by > 0.0 => {
                let inner = scaled(inner)?;
                Some(Scaled {
                    days: inner.days * by,
                    is_whole: false,
                    ..inner
                })
            }
            _ => None,
        },
        _ => None,
    }
}

pub fn fixed_day(end: &Expr) -> Option<&str> {
    match &end.op {
        Op::Constant(Scalar::Text(day)) => Some(day),
        _ => None,
    }
}

/// The same duration in days.
pub fn in_days(duration: &Expr) -> Expr {
    Expr::new(Op::Elapsed(Unit::Days), duration.operands.clone())
}

//! An age in whole years steps at certain birth dates. Two ages that step a day apart differ for
//! just those who were born on that day, and two sums would give their dates. So all the steps that
//! one agent ever uses, however they are spelled, must be the same or four weeks apart.
//!
//! The steps are found on a made-up calendar, so a refusal tells nothing of any row.

use std::collections::{BTreeMap, BTreeSet};

use super::conditions::MAX_CASES;
use super::derived;
use super::folding::folded;
use super::obstacle::{Cause, Obstacle};
use super::parts::Parts;
use crate::base::schema::{Scalar, Schema};
use crate::node::refusal::Refusal;
use crate::node::table::Table;
use crate::query::{
    Arithmetic, Expr, Op, Period, SECONDS_PER_DAY, Unary, Unit, YEAR_LENGTHS, ages, date_at,
};

const FEWEST_DAYS_APART: i32 = 28;
/// From 1850 to 2200, in days from 1970. Some tables move their dates by a century.
const CALENDAR: [i32; 2] = [-43_829, 84_006];

/// Each age among these operations that steps at fixed dates. It reads one column.
pub fn on_fixed_days(parts: &[&Expr], no_rows: &Table) -> Result<Vec<Expr>, Obstacle> {
    let mut found = Vec::new();
    for part in parts.iter().filter(|it| is_stepped(it, &no_rows.schema)) {
        let all = branches(part).ok_or_else(|| Obstacle::new(part, Cause::TooManyCases))?;
        for branch in all.iter().filter(|branch| branch.columns().len() == 1) {
            let age = folded(branch, no_rows).without_positions();
            if !found.contains(&age) {
                found.push(age);
            }
        }
    }
    Ok(found)
}

/// Whether this operation counts whole years or months, or tests an age.
fn is_stepped(expr: &Expr, schema: &Schema) -> bool {
    let is_in_years = |years: &Expr| match (&years.op, &years.operands[..]) {
        (Op::Arithmetic(Arithmetic::Divide), [days, by]) => {
            matches!(days.op, Op::Elapsed(_))
                && matches!(by.op, Op::Constant(Scalar::Number(by)) if YEAR_LENGTHS.contains(&by))
        }
        _ => false,
    };
    match (&expr.op, &expr.operands[..]) {
        (Op::Elapsed(unit), _) if unit.is_whole() => true,
        (Op::Elapsed(Unit::Starts(Period::Month | Period::Quarter)), _) => {
            ages::other_end(expr, schema).is_some()
        }
        (Op::Unary(Unary::Floor | Unary::Trunc), [years]) if is_in_years(years) => true,
        _ => ages::makes_coarse(expr, schema),
    }
}

impl Parts<'_> {
    pub(super) fn admit_birthdays(&mut self, ages: &[Expr]) -> Result<(), Refusal> {
        let mut by_column: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
        for age in ages {
            self.check_time()?;
            let column = age.columns().into_iter().map(derived::family).collect();
            let ends = CALENDAR.map(|day| (day, value_on(age, day)));
            find_steps(
                age,
                &ends[0],
                &ends[1],
                by_column.entry(column).or_default(),
            );
        }
        for (column, days) in by_column {
            let mut pairs = days.iter().zip(days.iter().skip(1));
            let places = Vec::from_iter(days.iter().map(|day| f64::from(*day)));
            let name = format!("birthdays of {column}");
            if pairs.any(|(day, next)| next - day < FEWEST_DAYS_APART)
                || !(self.history).mark_all(&name, &places, FEWEST_DAYS_APART.into())
            {
                return Err(Refusal::NearBirthdays(column));
            }
        }
        Ok(())
    }
}

/// `expr` with each way in which its choices could go, unless there are too many.
fn branches(expr: &Expr) -> Option<Vec<Expr>> {
    let mut all = Vec::new();
    if let (Op::Choose, [_, choices @ ..]) | (Op::Coalesce, choices) =
        (&expr.op, &expr.operands[..])
    {
        for choice in choices {
            all.extend(branches(choice)?);
        }
        return Some(all).filter(|all| all.len() <= MAX_CASES);
    }
    all.push(Expr::new(expr.op.clone(), Vec::new()));
    for operand in &expr.operands {
        let own = branches(operand).filter(|own| own.len() * all.len() <= MAX_CASES)?;
        for head in std::mem::take(&mut all) {
            all.extend(own.iter().map(|branch| {
                let mut longer = head.clone();
                longer.operands.push(branch.clone());
                longer
            }));
        }
    }
    Some(all)
}

/// Adds each day on which an age differs from that of the day before. An age only rises or falls.
fn find_steps(age: &Expr, from: &(i32, Scalar), to: &(i32, Scalar), steps: &mut BTreeSet<i32>) {
    if from.1 == to.1 {
        return;
    }
    if from.0 + 1 == to.0 {
        steps.insert(to.0);
        return;
    }
    let day = from.0.midpoint(to.0);
    let middle = (day, value_on(age, day));
    find_steps(age, from, &middle, steps);
    find_steps(age, &middle, to, steps);
}

/// The value of an age, or of a test of one, where its column holds this day.
fn value_on(expr: &Expr, day: i32) -> Scalar {
    use Scalar::{Boolean, Null, Number, Text};
    if expr.column().is_some() {
        return date_at(f64::from(day) * SECONDS_PER_DAY).map_or(Null, Text);
    }
    let operands = Vec::from_iter(expr.operands.iter().map(|it| value_on(it, day)));
    match (&expr.op, &operands[..]) {
        (Op::Constant(constant), _) => constant.clone(),
        (Op::Date(op), [Text(date)]) => op.apply(date),
        (Op::Elapsed(unit), [Text(from), Text(to)]) => {
            // Adding 0 makes one value of 0 and -0.
            unit.between(from, to).map_or(Null, |x| Number(x + 0.0))
        }
        (Op::Unary(op), [Number(x)]) => Number(op.function()(*x) + 0.0),
        (Op::Arithmetic(op), [Number(a), Number(b)]) => Number(op.apply(*a, *b)),
        (Op::Compare(op), [Number(a), Number(b)]) => {
            a.partial_cmp(b).map_or(Null, |it| Boolean(op.holds(it)))
        }
        _ => Null,
    }
}

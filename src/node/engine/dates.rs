//! Dates in plans. Times that have zones compare as instants, and a day is the source's own day.

use std::cmp::Ordering;

use super::text::Texts;
use super::vector::Vector;
use crate::base::cells::Moment;
use crate::query::{Arithmetic, Comparison, Unary, Unit};
use crate::stats::{NULL, flag};

/// The test `dates op fixed`. A cell that is no date, in a column of no type, equals none.
pub fn against(dates: Texts, op: Comparison, fixed: Moment) -> Vector {
    dates.numbers(|cell| match Moment::parse(cell) {
        Some(own) => flag(op.holds(order(own, fixed))),
        None if op.orders() => NULL,
        None => flag(op == Comparison::NotEqual),
    })
}

/// Whether `cell` is the time `fixed`, or lies on the day `fixed`.
pub fn is_at(cell: &str, fixed: &[Moment]) -> bool {
    !fixed.is_empty()
        && Moment::parse(cell).is_some_and(|own| fixed.iter().any(|&at| order(own, at).is_eq()))
}

/// The scales on which two dates compare: the first that both have.
pub const SCALES: [fn(Moment) -> Option<f64>; 3] = [
    |moment| moment.instant,
    |moment| moment.clock,
    |moment| Some(moment.day),
];

pub fn on_scale(dates: Texts, scale: fn(Moment) -> Option<f64>) -> Vector {
    dates.numbers(|cell| Moment::parse(cell).and_then(scale).unwrap_or(NULL))
}

/// The time from each date of one expression to that of another, by their marks on `scale`.
pub fn elapsed(unit: Unit, ends: [Texts; 2], scale: impl Fn(Moment) -> Option<f64>) -> Vector {
    let [from, to] = ends.map(|dates| {
        let mark = |cell: &str| Moment::parse(cell).and_then(&scale).unwrap_or(NULL);
        dates.numbers(mark)
    });
    let mut time = Vector::Arithmetic(Arithmetic::Subtract, Box::new([to, from]));
    if unit.divisor() != 1.0 {
        let divisor = Vector::Constant(unit.divisor());
        time = Vector::Arithmetic(Arithmetic::Divide, Box::new([time, divisor]));
    }
    if unit.is_whole() {
        time = Vector::Unary(Unary::Trunc, Box::new(time));
    }
    time
}

pub fn has_zones(dates: &Texts) -> bool {
    let times = dates
        .each()
        .filter(|cell| cell.len() > "2024-01-15T09:30:00".len());
    times
        .filter_map(Moment::parse)
        .any(|moment| moment.instant.is_some())
}

/// Dates as numbers that are in their order.
pub fn in_order(dates: Texts) -> Vector {
    on_scale(dates, |moment| {
        Some(moment.instant.or(moment.clock).unwrap_or(moment.day))
    })
}

fn order(own: Moment, fixed: Moment) -> Ordering {
    let Some(fixed_clock) = fixed.clock else {
        return own.day.total_cmp(&fixed.day);
    };
    match (own.instant, own.clock, fixed.instant) {
        (Some(instant), _, Some(fixed_instant)) => instant.total_cmp(&fixed_instant),
        (_, Some(clock), _) => clock.total_cmp(&fixed_clock),
        // A midnight in UTC is held as its day.
        (_, None, fixed_instant) => own.day.total_cmp(&fixed_instant.unwrap_or(fixed_clock)),
    }
}

//! Dates in plans. Times that have zones compare as instants, and a day is the source's own day.

use std::cmp::Ordering;

use super::text::Texts;
use super::vector::Vector;
use crate::base::cells::Moment;
use crate::query::Comparison;
use crate::stats::{NULL, flag};

/// The test `dates op fixed`. A cell that is no date, in a column of no type, equals none.
pub fn against(dates: Texts, op: Comparison, fixed: Moment) -> Vector {
    dates.numbers(|cell| match Moment::parse(cell) {
        Some(own) => flag(holds(op, order(own, fixed))),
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

fn holds(op: Comparison, order: Ordering) -> bool {
    match op {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}

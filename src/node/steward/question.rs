//! A plan in plain words, for a steward who does not program. It is made from the tree that runs,
//! so no comment or layout in the agent's text can make it say something else.

use crate::base::error::{Context, Result};
use crate::base::schema::{Scalar, words};
use crate::base::util::{json_text, number_text, printable};
use crate::node::audit::{Folder, Kept};
use crate::query::{
    Arithmetic, Comparison, DateOp, Derived, Direction, Expr, Layout, Metric, Op, Part, Plan,
    Spelled, Summary, TextOp, Unary, Unit,
};
use crate::stats::{Arguments, registry};

pub fn read_plan(kept: &Kept, log: &Folder) -> Result<Plan> {
    serde_json::from_slice(&log.fetch(kept)?).context("a kept plan is unreadable")
}

/// One sentence for the rows, one for the groups, and one for each metric. Every text and name that
/// the agent chose is in quotes.
pub fn question(plan: &Plan) -> Vec<String> {
    let rows = match &plan.table {
        Some(table) => format!("rows of {}", json_text(table)),
        None => "rows".into(),
    };
    let mut sentences = vec![match &plan.filters[..] {
        [] => format!("Take all {rows}."),
        [only] => format!("Take the {rows} where {}.", test(only)),
        several => format!("Take the {rows} where {}.", joined(several, &Op::And)),
    }];
    let mut keys = Vec::new();
    for (name, key) in &plan.keys {
        keys.push(if key.column() == Some(name) {
            name.clone()
        } else {
            format!("{} (called {})", value(key), json_text(name))
        });
    }
    if !keys.is_empty() {
        sentences.push(format!("Group them by {}.", keys.join(", and by ")));
    }
    let verb = if keys.is_empty() {
        "Give"
    } else {
        "For each group, give"
    };
    for metric in &plan.metrics {
        let name = json_text(&metric.name);
        sentences.push(format!("{verb} {}, as {name}.", statistic(metric)));
    }
    sentences.iter().map(|text| printable(text)).collect()
}

fn statistic(metric: &Metric) -> String {
    let Ok(statistic) = registry::find(&metric.measure) else {
        return format!("the statistic {}", json_text(&metric.measure));
    };
    let words = statistic.signature().words;
    let arguments: Vec<_> = metric.arguments.iter().map(operand).collect();
    let Some((last, others)) = arguments.split_last() else {
        return "the number of rows".into();
    };
    match statistic.signature().arguments {
        Arguments::NoneOrOne | Arguments::One | Arguments::Two => {
            format!("{words} {}", arguments.join(" and "))
        }
        Arguments::OneAndNumber => {
            format!("{words} {last} at {}", number_text(metric.measure.number()))
        }
        Arguments::OneAndNumbers => {
            let edges = metric.measure.numbers().iter().copied().map(number_text);
            let edges: Vec<_> = edges.collect();
            format!("{words} {last} between the edges {}", edges.join(", "))
        }
        Arguments::Curve => {
            let times = metric.measure.numbers().iter().copied().map(number_text);
            let times = times.collect::<Vec<_>>().join(", ");
            format!("{words} {last} by the time {}, at {times}", others.concat())
        }
        Arguments::Model | Arguments::Formula => {
            format!("{words} {last}{}", model(metric.measure.layout(), others))
        }
    }
}

/// What a fit has beside its outcome.
fn model(layout: Layout, arguments: &[String]) -> String {
    let mut text = String::new();
    if let Some(terms @ [_, ..]) = arguments.get(..layout.terms) {
        text += &format!(" on {}", terms.join(", "));
    }
    for (words, place) in [
        ("by the time", layout.time),
        ("with the offset", layout.offset),
        ("weighted by", layout.weights),
        ("within each value of", layout.strata),
    ] {
        if let Some(argument) = place.and_then(|at| arguments.get(at)) {
            text += &format!(", {words} {argument}");
        }
    }
    text
}

/// An expression of which only the truth matters.
fn test(expr: &Expr) -> String {
    match (&expr.op, &expr.operands[..]) {
        (Op::And | Op::Or, parts) => joined(parts, &expr.op),
        (Op::Not, [a]) => format!("it is false that ({})", test(a)),
        (Op::Compare(op), [a, b]) => comparison(a, *op, b),
        (Op::OneOf(members), [a]) => {
            let members: Vec<_> = members.iter().map(constant).collect();
            format!("{} is one of ({})", operand(a), members.join(", "))
        }
        (Op::Text(TextOp::StartsWith(part)), [a]) => text_test(a, "starts with", part),
        (Op::Text(TextOp::EndsWith(part)), [a]) => text_test(a, "ends with", part),
        (Op::Text(TextOp::Includes(part)), [a]) => text_test(a, "contains", part),
        (Op::Text(TextOp::Like(pattern, _)), [a]) => text_test(a, "is like", pattern),
        (Op::Coalesce, [a, b]) if is_a_test(a) && is_false(b) => {
            format!("({}) surely holds", test(a))
        }
        _ => format!("{} is not 0, false or missing", operand(expr)),
    }
}

fn is_a_test(expr: &Expr) -> bool {
    match &expr.op {
        Op::And | Op::Or => expr.operands.iter().all(is_a_test),
        Op::Not | Op::Compare(_) | Op::OneOf(_) => true,
        Op::Text(TextOp::StartsWith(_) | TextOp::EndsWith(_) | TextOp::Includes(_)) => true,
        Op::Text(TextOp::Like(..)) => true,
        Op::Coalesce => matches!(&expr.operands[..], [a, b] if is_a_test(a) && is_false(b)),
        _ => false,
    }
}

fn is_false(expr: &Expr) -> bool {
    expr.op == Op::Constant(Scalar::Boolean(false))
}

/// Where `and` meets `or`, brackets say which comes first.
fn joined(parts: &[Expr], by: &Op) -> String {
    let mut tests = Vec::new();
    for part in parts {
        tests.push(if matches!(part.op, Op::And | Op::Or) && part.op != *by {
            format!("({})", test(part))
        } else {
            test(part)
        });
    }
    tests.join(if *by == Op::And { " and " } else { " or " })
}

fn comparison(a: &Expr, op: Comparison, b: &Expr) -> String {
    let words = match op {
        Comparison::Equal => "is",
        Comparison::NotEqual => "is not",
        Comparison::Less => "is under",
        Comparison::LessOrEqual => "is at most",
        Comparison::Greater => "is over",
        Comparison::GreaterOrEqual => "is at least",
    };
    format!("{} {words} {}", operand(a), operand(b))
}

fn text_test(text: &Expr, words: &str, part: &str) -> String {
    format!("{} {words} {}", operand(text), json_text(&part))
}

fn operand(expr: &Expr) -> String {
    if matches!(expr.op, Op::Constant(_) | Op::Column(_)) {
        value(expr)
    } else {
        format!("({})", value(expr))
    }
}

fn value(expr: &Expr) -> String {
    if is_a_test(expr) {
        return format!("whether {}", test(expr));
    }
    match (&expr.op, &expr.operands[..]) {
        (Op::Constant(own), []) => constant(own),
        (Op::Column(name), []) => name.clone(),
        (Op::Unary(op), [a]) => unary(*op, &operand(a)),
        (Op::Arithmetic(op), [a, b]) => arithmetic(*op, &operand(a), &operand(b)),
        (Op::Coalesce, [a, b]) => {
            format!("{}, or {} where that is missing", operand(a), operand(b))
        }
        (Op::And, [a, b]) => format!("{} if {}, and else that value", operand(b), test(a)),
        (Op::Or, [a, b]) => format!(
            "{}, or {} where that is 0, false or missing",
            operand(a),
            operand(b)
        ),
        (Op::Choose, [condition, a, b]) => format!(
            "{} if {}, and else {}",
            operand(a),
            test(condition),
            operand(b)
        ),
        (Op::ToNumber | Op::Text(TextOp::Number), [a]) => format!("{} as a number", operand(a)),
        (Op::Text(TextOp::Length | TextOp::CharCount), [a]) => {
            format!("the length of {}", operand(a))
        }
        (Op::Text(TextOp::Lower), [a]) => format!("{} in small letters", operand(a)),
        (Op::Text(TextOp::Upper), [a]) => format!("{} in capitals", operand(a)),
        (Op::Text(TextOp::Trim), [a]) => format!("{} without spaces at its ends", operand(a)),
        (Op::Text(TextOp::Slice(start, end) | TextOp::Chars(start, end)), [a]) => {
            slice(&operand(a), *start, *end)
        }
        (Op::Text(TextOp::Strip(first, last)), [a]) => format!(
            "{} without {} at its start and {} at its end",
            operand(a),
            json_text(first),
            json_text(last)
        ),
        (Op::Text(TextOp::Replace(old, new)), [a]) => {
            format!(
                "{} with {} for {}",
                operand(a),
                json_text(new),
                json_text(old)
            )
        }
        (Op::Text(TextOp::Piece(separator, number)), [a]) => {
            format!(
                "piece {number} of {} split at {}",
                operand(a),
                json_text(separator)
            )
        }
        (Op::Text(TextOp::Find(part)), [a]) => {
            format!("the place of {} in {}", json_text(part), operand(a))
        }
        (Op::Date(op), [a]) => of_date(op, &operand(a)),
        (Op::Elapsed(unit), [a, b]) => {
            format!("the {} from {} to {}", units(*unit), operand(a), operand(b))
        }
        (Op::ToText(Spelled::Number), [a]) => format!("{} as text", operand(a)),
        (Op::ToText(Spelled::Date), [a]) => format!("the date {} seconds after 1970", operand(a)),
        (Op::Derived(derived), []) => of_person(derived),
        // The plan was checked, so this is never reached.
        _ => json_text(expr),
    }
}

fn of_person(derived: &Derived) -> String {
    let mut rows = format!("the person's rows in {}", json_text(&derived.table));
    if derived.filter.op != Op::Constant(Scalar::Boolean(true)) {
        rows += &format!(" where {}", test(&derived.filter));
    }
    let value = derived.value.as_ref().map(operand).unwrap_or_default();
    let order = derived
        .order
        .iter()
        .map(|(key, direction)| match direction {
            Direction::Ascending => format!("lowest {}", operand(key)),
            Direction::Descending => format!("highest {}", operand(key)),
        });
    match derived.summary {
        Summary::Count => format!("the number of {rows}"),
        Summary::Distinct => format!("the number of different values of {value} among {rows}"),
        Summary::Sum => format!("the total of {value} over {rows}"),
        Summary::Mean => format!("the average of {value} over {rows}"),
        Summary::First => {
            let order = Vec::from_iter(order).join(", then the ");
            format!("{value} in the row with the {order} among {rows}")
        }
    }
}

fn of_date(op: &DateOp, date: &str) -> String {
    match op {
        DateOp::Part(Part::Clock) => format!("the seconds from 1970 to {date}"),
        DateOp::Part(part) => format!("the {} of {date}", in_words(part)),
        DateOp::Start(period) => format!("the start of the {} of {date}", in_words(period)),
        DateOp::Add { months, seconds } => {
            format!("{date} plus {months} months and {seconds} seconds")
        }
        DateOp::Format(pattern) => format!("{date} written as {}", json_text(pattern)),
    }
}

fn units(unit: Unit) -> String {
    match unit {
        Unit::Starts(period) => format!("calendar {}s", in_words(&period)),
        other => in_words(&other),
    }
}

/// A name such as `DayOfYear` as `day of year`.
fn in_words(name: &impl std::fmt::Debug) -> String {
    words(&format!("{name:?}")).join(" ")
}

fn constant(value: &Scalar) -> String {
    match value {
        Scalar::Null => "missing".into(),
        other => json_text(other),
    }
}

fn unary(op: Unary, a: &str) -> String {
    let words = match op {
        Unary::Floor => return format!("{a} rounded down"),
        Unary::Ceil => return format!("{a} rounded up"),
        Unary::Round | Unary::RoundAway | Unary::RoundEven => return format!("{a} rounded"),
        Unary::Trunc => return format!("{a} without its decimals"),
        Unary::Negate => "minus",
        Unary::Abs => "the absolute value of",
        Unary::Sign => "the sign of",
        Unary::Sqrt => "the square root of",
        Unary::Cbrt => "the cube root of",
        Unary::Exp => "e to the power of",
        Unary::Log => "the natural logarithm of",
        Unary::Log2 => "the base-2 logarithm of",
        Unary::Log10 => "the base-10 logarithm of",
        Unary::Log1p => "the natural logarithm of 1 more than",
        Unary::Sin => "the sine of",
        Unary::Cos => "the cosine of",
        Unary::Tan => "the tangent of",
    };
    format!("{words} {a}")
}

fn arithmetic(op: Arithmetic, a: &str, b: &str) -> String {
    match op {
        Arithmetic::Add => format!("{a} plus {b}"),
        Arithmetic::Subtract => format!("{a} minus {b}"),
        Arithmetic::Multiply => format!("{a} times {b}"),
        Arithmetic::Divide => format!("{a} divided by {b}"),
        Arithmetic::Remainder => format!("the remainder of {a} divided by {b}"),
        Arithmetic::Power => format!("{a} to the power of {b}"),
        Arithmetic::Min => format!("the lesser of {a} and {b}"),
        Arithmetic::Max => format!("the greater of {a} and {b}"),
    }
}

fn slice(text: &str, start: i32, end: i32) -> String {
    let first = match start {
        ..0 => format!("{} from the end", start.unsigned_abs()),
        _ => (i64::from(start) + 1).to_string(),
    };
    let last = match end {
        i32::MAX => "the end".into(),
        ..0 => format!("{} from the end", end.unsigned_abs() + 1),
        _ => end.to_string(),
    };
    format!("the characters {first} to {last} of {text}")
}

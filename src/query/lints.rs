//! Plans that are well typed, and would still give another answer than the one meant.

use std::sync::LazyLock;

use regex::Regex;

use super::tree::{Comparison, Expr, Op, TextOp};
use crate::base::cells::{Moment, is_missing_word, loose_date, loose_value};
use crate::base::error::Result;
use crate::base::schema::{Kind, Scalar};
use crate::base::util::number_text;

/// An ISO 8601 date, or the start of one.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[0-9]{4}(-[0-9]{2}(-[0-9]{2}(T.*)?)?)?$").expect("a fixed pattern")
});

/// Whether `text` is a date of at least a year and a month, and so no number.
pub fn is_date(text: &str) -> bool {
    text.len() > "2024".len() && DATE.is_match(text)
}

/// Whether `text` is a year, or a longer date.
pub fn starts_a_date(text: &str) -> bool {
    DATE.is_match(text)
}

/// The start of a date sorts before all that it starts, which is right for these two tests.
fn suits_a_start(op: Comparison) -> bool {
    matches!(op, Comparison::Less | Comparison::GreaterOrEqual)
}

/// The text of which `expr` is the start, if that is long enough for a year. Else `expr`.
pub fn uncut(expr: &Expr) -> &Expr {
    match (&expr.op, &expr.operands[..]) {
        (Op::Text(TextOp::Slice(0, 4..)), [whole]) => whole,
        _ => expr,
    }
}

/// Whether `cut` takes the place of a date's year, and `other` is one.
pub fn compares_years(cut: &Expr, other: &Expr) -> bool {
    cut.op == Op::Text(TextOp::Slice(0, 4))
        && matches!(&other.op, Op::Constant(Scalar::Text(year)) if starts_a_date(year))
}

/// Refuses a test `value op constant`, of values of `kind`, that would go wrong in silence.
pub fn check_test(
    kind: Option<Kind>,
    op: Comparison,
    constant: &Scalar,
    expr: &Expr,
) -> Result<()> {
    let Scalar::Text(text) = constant else {
        return Ok(());
    };
    let ordering = op.orders();
    if kind == Some(Kind::Date) || (kind == Some(Kind::Any) && ordering && is_date(text)) {
        return date_fault(op, text).map_or(Ok(()), |fault| Err(expr.at.error(fault)));
    }
    let fault = match kind {
        Some(Kind::Any) if is_missing_word(text) => {
            format!(
                "in a column of no declared type {text:?} is null; test for null, or ask the \
                 steward to set its `type`"
            )
        }
        Some(Kind::Any) if ordering && matches!(loose_value(text), Scalar::Number(_)) => {
            "this would order numbers as text; drop the quotes, or write a date in full".into()
        }
        Some(Kind::Any) if Moment::parse(text).is_some() => return Ok(()),
        Some(Kind::Any) => return check_spelling(text, expr),
        _ => return Ok(()),
    };
    Err(expr.at.error(fault))
}

/// A constant must be a date in ISO 8601, or the start of one.
fn date_fault(op: Comparison, text: &str) -> Option<&'static str> {
    let is_a_start = suits_a_start(op) && starts_a_date(text) && !text.contains('T');
    if is_a_start || Moment::parse(text).is_some() {
        return None;
    }
    Some(
        "a date is written as \"2024-01-15\" or \"2024-01-15T09:30:00\", and a missing one is \
         null. A bare year or month works only after `>=` and `<`",
    )
}

/// Refuses to order a column of text against a day, as its cells may be spelled in any way.
pub fn check_order_of_text(constant: &Scalar, expr: &Expr) -> Result<()> {
    match constant {
        Scalar::Text(text) if Moment::parse(text).is_some() => Err(expr.at.error(
            "this column is text, and would be ordered by its letters and not as dates; ask the \
             steward to set its `type` to \"date\"",
        )),
        _ => Ok(()),
    }
}

/// A cell of no declared type keeps its value, and not its spelling.
pub fn check_spelling(text: &str, expr: &Expr) -> Result<()> {
    let kept = match loose_value(text) {
        Scalar::Number(x) => number_text(x),
        Scalar::Boolean(truth) => truth.to_string(),
        _ => loose_date(text).unwrap_or_else(|| text.into()),
    };
    if kept == text {
        return Ok(());
    }
    Err(expr.at.error(format!(
        "in a column of no declared type {text:?} is read as {kept}; test for that, or ask the \
         steward to set its `type`"
    )))
}

/// Whether `expr` chooses between two fixed values, and so is never null.
pub fn is_a_flag(expr: &Expr) -> bool {
    let is_fixed = |side: &Expr| matches!(&side.op, Op::Constant(value) if *value != Scalar::Null);
    expr.op == Op::Choose && expr.operands.iter().skip(1).all(is_fixed)
}

pub fn is_null(expr: &Expr) -> bool {
    expr.op == Op::Constant(Scalar::Null)
}

/// Whether it only asks if a column has a value.
pub fn tests_for_null(expr: &Expr) -> bool {
    let sides = &expr.operands;
    matches!(expr.op, Op::Compare(_))
        && sides.iter().any(is_null)
        && sides.iter().all(|side| side.operands.is_empty())
}

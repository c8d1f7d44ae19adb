//! The value of an expression on one row of released numbers, or on none. Beside null there is a
//! value that is not known, such as one that was withheld, and all that depends on it is unknown.

use crate::base::schema::Scalar;
use crate::query::text::parse_number;
use crate::query::tree::{Arithmetic, Comparison, Expr, Op};

/// Joining a text to itself again and again would fill any memory.
const MAX_TEXT_BYTES: usize = 4096;

/// `read` gives each column by its name. Nothing stands for a value that is not known.
pub fn evaluate(expr: &Expr, read: &dyn Fn(&str) -> Option<Scalar>) -> Option<Scalar> {
    if let Some(name) = expr.column() {
        return read(name);
    }
    let value = |operand| evaluate(operand, read);
    match (&expr.op, &expr.operands[..]) {
        (Op::Constant(constant), []) => Some(constant.clone()),
        (Op::And, [a, b]) => joined(value(a), value(b), false),
        (Op::Or, [a, b]) => joined(value(a), value(b), true),
        (Op::Coalesce, [a, b]) => match value(a)? {
            Scalar::Null => value(b),
            present => Some(present),
        },
        (Op::Choose, [test, a, b]) => match truth(&value(test)?) {
            Some(true) => value(a),
            Some(false) => value(b),
            None => Some(Scalar::Null),
        },
        (Op::OneOf(members), [a]) => Some(match value(a)? {
            own if members.iter().any(|member| member.cmp(&own).is_eq()) => Scalar::Boolean(true),
            Scalar::Null => Scalar::Null,
            _ => Scalar::Boolean(false),
        }),
        (op, operands) => {
            let values: Vec<_> = operands.iter().map(value).collect();
            if values.contains(&Some(Scalar::Null)) {
                return Some(Scalar::Null);
            }
            apply(op, &values.into_iter().collect::<Option<Vec<_>>>()?)
        }
    }
}

/// A null has none.
pub fn truth(value: &Scalar) -> Option<bool> {
    number(value).map(|x| x.abs() > 0.0)
}

pub fn number(value: &Scalar) -> Option<f64> {
    match value {
        Scalar::Number(x) => Some(*x),
        Scalar::Boolean(truth) => Some(u8::from(*truth).into()),
        Scalar::Text(_) | Scalar::Null => None,
    }
}

/// `AND` or `OR`, either side of which settles it by being `decisive`.
fn joined(a: Option<Scalar>, b: Option<Scalar>, decisive: bool) -> Option<Scalar> {
    let sides = [a, b].map(|side| side.as_ref().map(truth));
    if sides.contains(&Some(Some(decisive))) {
        return Some(Scalar::Boolean(decisive));
    }
    let both = sides[0]?.and(sides[1]?);
    Some(both.map_or(Scalar::Null, Scalar::Boolean))
}

/// An operation on values of which none is null.
fn apply(op: &Op, values: &[Scalar]) -> Option<Scalar> {
    Some(match (op, values) {
        (Op::Unary(op), [x]) => Scalar::Number(op.function()(number(x)?)),
        (Op::Arithmetic(Arithmetic::Add), [Scalar::Text(a), Scalar::Text(b)]) => {
            (a.len() + b.len() <= MAX_TEXT_BYTES).then(|| Scalar::Text(format!("{a}{b}")))?
        }
        (Op::Arithmetic(op), [a, b]) => Scalar::Number(op.apply(number(a)?, number(b)?)),
        (Op::Compare(op), [a, b]) => {
            let order = match number(a).zip(number(b)) {
                Some((a, b)) => a.partial_cmp(&b),
                None => Some(a.cmp(b)),
            };
            Scalar::Boolean(order.map_or(*op == Comparison::NotEqual, |order| op.holds(order)))
        }
        (Op::Not, [test]) => Scalar::Boolean(!truth(test)?),
        (Op::ToNumber, [Scalar::Text(text)]) => Scalar::Number(parse_number(text)),
        (Op::ToNumber, [x]) => Scalar::Number(number(x)?),
        (Op::Text(op), [text]) => op.apply(&text.text().filter(|it| it.len() <= MAX_TEXT_BYTES)?),
        (Op::Date(op), [date]) => op.apply(&date.text()?),
        (Op::Elapsed(unit), [from, to]) => {
            let time = unit.between(&from.text()?, &to.text()?);
            time.map_or(Scalar::Null, Scalar::Number)
        }
        (Op::ToText(spelled), [x]) => spelled.apply(number(x)?).map_or(Scalar::Null, Scalar::Text),
        _ => return None,
    })
}

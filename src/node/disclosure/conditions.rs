//! Takes the tests out of an expression. However they are nested, they come to a list of cases that
//! do not overlap, each of which tests its columns one by one.

use super::durations::is_of_one_quantity;
use super::literal::{Condition, Literal, Split};
use super::obstacle::{Cause, Obstacle};
use super::plain::Plain;
use crate::base::schema::{Kind, Scalar, Schema};
use crate::query::{Arithmetic, Checker, Comparison, Expr, Op, Unary};
use crate::stats::as_number;

pub const MAX_CASES: usize = 64;

/// Where an expression has one value that holds no test.
pub struct Case {
    pub when: Condition,
    pub value: Expr,
}

/// Which of a test's three outcomes are meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    True,
    False,
    NotTrue,
    NotFalse,
}

type Cases<T> = Result<Vec<T>, Obstacle>;

/// The conditions under which `test` has this outcome.
pub fn of_test(test: &Expr, outcome: Outcome) -> Cases<Condition> {
    if is_of_one_quantity(test) {
        return Ok(vec![vec![outcome.of(test)]]);
    }
    match (&test.op, &test.operands[..]) {
        (Op::Not, [inner]) => of_test(inner, outcome.negated()),
        (Op::Or, [a, b]) if matches!(outcome, Outcome::True | Outcome::NotFalse) => {
            of_either(a, b, outcome)
        }
        (Op::And, [a, b]) if matches!(outcome, Outcome::False | Outcome::NotTrue) => {
            of_either(a, b, outcome)
        }
        (Op::And | Op::Or, [a, b]) => both(test, &of_test(a, outcome)?, &of_test(b, outcome)?),
        // SQL's `IS TRUE`.
        (Op::Coalesce, [inner, no]) if no.op == Op::Constant(Scalar::Boolean(false)) => {
            match outcome {
                Outcome::True | Outcome::NotFalse => of_test(inner, Outcome::True),
                Outcome::False | Outcome::NotTrue => of_test(inner, Outcome::NotTrue),
            }
        }
        (Op::Choose, [choice, a, b]) => {
            let mut all = both(
                test,
                &of_test(choice, Outcome::True)?,
                &of_test(a, outcome)?,
            )?;
            all.extend(both(
                test,
                &of_test(choice, Outcome::False)?,
                &of_test(b, outcome)?,
            )?);
            if matches!(outcome, Outcome::NotTrue | Outcome::NotFalse) {
                all.extend(of_null(choice)?);
            }
            Ok(all)
        }
        (Op::Compare(op), [a, b]) => {
            check_comparison(test, *op, a, b)?;
            Ok(vec![vec![outcome.of(test)]])
        }
        _ => Err(Obstacle::new(test, Cause::MixedColumns)),
    }
}

/// The conditions under which `key` gives `value`.
pub fn of_key(key: &Expr, value: &Scalar, schema: &Schema) -> Cases<Condition> {
    match (&key.op, &key.operands[..]) {
        (Op::Constant(own), _) => {
            let is_equal = own == value || as_number(own) == as_number(value);
            Ok(if is_equal {
                vec![Vec::new()]
            } else {
                Vec::new()
            })
        }
        _ if is_of_one_quantity(key) => Ok(vec![vec![
            Split::Value(key.clone()).at(vec![value.clone()]),
        ]]),
        (Op::Choose, [test, a, b]) => {
            let mut all = both(
                key,
                &of_test(test, Outcome::True)?,
                &of_key(a, value, schema)?,
            )?;
            all.extend(both(
                key,
                &of_test(test, Outcome::False)?,
                &of_key(b, value, schema)?,
            )?);
            if *value == Scalar::Null {
                all.extend(of_null(test)?);
            }
            Ok(all)
        }
        _ if !is_boolean(key, schema) => Err(Obstacle::new(key, Cause::MixedColumns)),
        _ => match as_number(value) {
            1.0 => of_test(key, Outcome::True),
            0.0 => of_test(key, Outcome::False),
            _ => of_null(key),
        },
    }
}

/// The cases of a statistic's argument. Rows on which a test of it is null are in none.
pub fn of_value(expr: &Expr, schema: &Schema) -> Cases<Case> {
    if expr.operands.is_empty() {
        return Ok(vec![Case {
            when: Vec::new(),
            value: expr.clone(),
        }]);
    }
    let made = |op, operands: &[&Expr]| Expr {
        op,
        operands: operands.iter().copied().cloned().collect(),
        at: expr.at,
    };
    let number = |x: f64| made(Op::Constant(Scalar::Number(x)), &[]);
    let null = made(Op::Constant(Scalar::Null), &[]);
    let choice = |test: &Expr, yes: &Expr, otherwise: Outcome, no: &Expr| {
        let mut cases = under(
            expr,
            &of_test(test, Outcome::True)?,
            &of_value(yes, schema)?,
        )?;
        cases.extend(under(
            expr,
            &of_test(test, otherwise)?,
            &of_value(no, schema)?,
        )?);
        Ok(cases)
    };
    match (&expr.op, &expr.operands[..]) {
        (Op::Choose, [test, a, b]) => choice(test, a, Outcome::False, b),
        (Op::Coalesce, [a, b])
            if !is_boolean(a, schema) || a.column().is_some() || !is_boolean(b, schema) =>
        {
            choice(
                &made(Op::Compare(Comparison::NotEqual), &[a, &null]),
                a,
                Outcome::False,
                b,
            )
        }
        _ if is_boolean(expr, schema) => choice(expr, &number(1.0), Outcome::False, &number(0.0)),
        (Op::Or, [a, b]) => choice(a, a, Outcome::NotTrue, b),
        (Op::And, [a, b]) => choice(a, b, Outcome::False, &number(0.0)),
        (Op::Unary(Unary::Abs), [a]) => {
            let is_negative = made(Op::Compare(Comparison::Less), &[a, &number(0.0)]);
            choice(
                &is_negative,
                &made(Op::Unary(Unary::Negate), &[a]),
                Outcome::False,
                a,
            )
        }
        (Op::Arithmetic(Arithmetic::Min), [a, b]) => choice(
            &made(Op::Compare(Comparison::Less), &[a, b]),
            a,
            Outcome::False,
            b,
        ),
        (Op::Arithmetic(Arithmetic::Max), [a, b]) => choice(
            &made(Op::Compare(Comparison::Greater), &[a, b]),
            a,
            Outcome::False,
            b,
        ),
        _ => of_operands(expr, schema),
    }
}

/// Each condition of one list with each of the other. `expr` is blamed if they are too many.
pub fn both(expr: &Expr, firsts: &[Condition], seconds: &[Condition]) -> Cases<Condition> {
    if firsts.len() * seconds.len() > MAX_CASES {
        return Err(Obstacle::new(expr, Cause::TooManyCases));
    }
    Ok(crossed(firsts, seconds))
}

pub fn crossed(firsts: &[Condition], seconds: &[Condition]) -> Vec<Condition> {
    let pairs = firsts.iter().flat_map(|first| {
        seconds
            .iter()
            .map(move |second| [&first[..], second].concat())
    });
    pairs.collect()
}

/// An operation that holds no test itself, in each combination of its operands' cases.
fn of_operands(expr: &Expr, schema: &Schema) -> Cases<Case> {
    let bare = Expr {
        op: expr.op.clone(),
        operands: Vec::new(),
        at: expr.at,
    };
    let mut cases = vec![Case {
        when: Vec::new(),
        value: bare,
    }];
    for operand in &expr.operands {
        let own = of_value(operand, schema)?;
        if cases.len() * own.len() > MAX_CASES {
            return Err(Obstacle::new(expr, Cause::TooManyCases));
        }
        let mut longer = Vec::new();
        for case in &cases {
            for next in &own {
                let mut value = case.value.clone();
                value.operands.push(next.value.clone());
                longer.push(Case {
                    when: [&case.when[..], &next.when].concat(),
                    value,
                });
            }
        }
        cases = longer;
    }
    // What is left of `x / nullif(y, 0)` where `y` is 0.
    let null = Op::Constant(Scalar::Null);
    for Case { value, .. } in &mut cases {
        if value.operands.iter().any(|operand| operand.op == null) {
            *value = Expr::new(null.clone(), Vec::new());
        }
    }
    Ok(cases)
}

fn under(expr: &Expr, conditions: &[Condition], cases: &[Case]) -> Cases<Case> {
    let mut all = Vec::new();
    for case in cases {
        for when in both(expr, conditions, std::slice::from_ref(&case.when))? {
            all.push(Case {
                when,
                value: case.value.clone(),
            });
        }
    }
    if all.len() > MAX_CASES {
        return Err(Obstacle::new(expr, Cause::TooManyCases));
    }
    Ok(all)
}

/// Where `a` has the outcome, or else `b` has.
fn of_either(a: &Expr, b: &Expr, outcome: Outcome) -> Cases<Condition> {
    let mut all = of_test(a, outcome)?;
    all.extend(both(
        b,
        &of_test(a, outcome.complement())?,
        &of_test(b, outcome)?,
    )?);
    Ok(all)
}

fn of_null(test: &Expr) -> Cases<Condition> {
    if let (
        Op::Coalesce,
        [
            _,
            Expr {
                op: Op::Constant(Scalar::Boolean(_)),
                ..
            },
        ],
    ) = (&test.op, &test.operands[..])
    {
        return Ok(Vec::new());
    }
    if is_of_one_quantity(test) {
        return Ok(vec![vec![
            Split::Truth(test.clone()).at(vec![Scalar::Null]),
        ]]);
    }
    both(
        test,
        &of_test(test, Outcome::NotTrue)?,
        &of_test(test, Outcome::NotFalse)?,
    )
}

/// A test of several columns at once. With a constant that could be tuned finely, whether anybody
/// lies between two such tests would tell one person's values.
fn check_comparison(test: &Expr, op: Comparison, a: &Expr, b: &Expr) -> Result<(), Obstacle> {
    if a.column().is_some() && b.column().is_some() {
        return Ok(());
    }
    if let Some(other) = [(a, b), (b, a)]
        .into_iter()
        .find_map(|(side, other)| (side.op == Op::Constant(Scalar::Null)).then_some(other))
    {
        return Plain::of(other).map(drop);
    }
    let difference = Expr {
        op: Op::Arithmetic(Arithmetic::Subtract),
        operands: vec![a.clone(), b.clone()],
        at: test.at,
    };
    if !op.orders() || !Plain::of(&difference)?.is_cut_roundly_at(0.0) {
        return Err(Obstacle::new(test, Cause::FineThreshold));
    }
    Ok(())
}

fn is_boolean(expr: &Expr, schema: &Schema) -> bool {
    Checker::new(schema)
        .value(expr)
        .is_ok_and(|typed| typed.kind == Some(Kind::Boolean))
}

impl Outcome {
    fn of(self, test: &Expr) -> Literal {
        let levels = match self {
            Self::True => vec![Scalar::Boolean(true)],
            Self::False => vec![Scalar::Boolean(false)],
            Self::NotTrue => vec![Scalar::Boolean(false), Scalar::Null],
            Self::NotFalse => vec![Scalar::Boolean(true), Scalar::Null],
        };
        Split::Truth(test.clone()).at(levels)
    }

    /// The outcome of `test` when `!test` has this one.
    fn negated(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::NotTrue => Self::NotFalse,
            Self::NotFalse => Self::NotTrue,
        }
    }

    fn complement(self) -> Self {
        match self {
            Self::True => Self::NotTrue,
            Self::NotTrue => Self::True,
            Self::False => Self::NotFalse,
            Self::NotFalse => Self::False,
        }
    }
}

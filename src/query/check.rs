//! Type checking. It needs a schema and no row, so each refusal is free and told in full.

use std::collections::BTreeSet;

use super::lints;
use super::tree::{Arithmetic, Comparison, Expr, Op, Plan, TextOp};
use super::typed::{Node, TextFilter, Typed, TypedPlan};
use crate::base::error::{Error, Result};
use crate::base::schema::{Kind, Scalar, Schema};

/// Bounds the work on distinct texts, which is done before any row is read.
const MAX_TEXT_OPERATIONS: usize = 256;
const MAX_JOINED_BYTES: usize = 64;

/// What a statistic does with the values of its arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Numbers,
    /// It only asks whether each is null.
    Presence,
    /// It only asks which are equal, so pseudonyms will do.
    Identity,
}

pub struct Checker<'a> {
    schema: &'a Schema,
    columns: BTreeSet<usize>,
    text_operations: usize,
}

impl<'a> Checker<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            columns: BTreeSet::new(),
            text_operations: 0,
        }
    }

    /// `takes` has an entry for each metric.
    pub fn plan(mut self, plan: &Plan, takes: &[Takes]) -> Result<TypedPlan> {
        let mut filters = Vec::new();
        for filter in &plan.filters {
            filters.push(self.test(filter)?);
        }
        let mut keys = Vec::new();
        for (_, key) in &plan.keys {
            keys.push(self.value(key)?);
        }
        let mut arguments = Vec::new();
        for (metric, &takes) in plan.metrics.iter().zip(takes) {
            let own = metric
                .arguments
                .iter()
                .map(|argument| self.argument(argument, takes));
            arguments.push(own.collect::<Result<_>>()?);
        }
        Ok(TypedPlan {
            source: plan.clone(),
            filters,
            keys,
            arguments,
            columns: self.columns.into_iter().collect(),
        })
    }

    pub fn argument(&mut self, expr: &Expr, takes: Takes) -> Result<Typed> {
        match (takes, expr.column()) {
            (Takes::Numbers, _) => self.number(expr),
            (Takes::Presence, _) => self.counted(expr),
            (Takes::Identity, Some(name)) => self.column(name, expr),
            (Takes::Identity, None) => self.value(expr),
        }
    }

    /// An expression of which only the truth matters.
    pub fn test(&mut self, expr: &Expr) -> Result<Typed> {
        let node = match (&expr.op, &expr.operands[..]) {
            (Op::And, [a, b]) => Node::Both(Box::new([self.test(a)?, self.test(b)?])),
            (Op::Or, [a, b]) => Node::Either(Box::new([self.test(a)?, self.test(b)?])),
            _ => Node::Truth(Box::new(self.value(expr)?)),
        };
        Ok(Typed::new(Kind::Boolean, node))
    }

    pub fn number(&mut self, expr: &Expr) -> Result<Typed> {
        let value = self.value(expr)?;
        if value.kind != Some(Kind::Text) {
            return Ok(as_number(value));
        }
        Err(expr.at.error(if self.column_kind(expr) == Some(Kind::Date) {
            "this is a date, and a number is needed here. Number(date.slice(0, 4)) gives its year; \
             for more, use plain JavaScript"
        } else {
            "this is text, and a number is needed here. Number(text) converts it"
        }))
    }

    pub fn value(&mut self, expr: &Expr) -> Result<Typed> {
        let value = match (&expr.op, &expr.operands[..]) {
            (Op::Constant(constant), []) => return Ok(Typed::constant(constant)),
            (Op::Column(name), []) => self.unforbidden(name, expr)?,
            (Op::Unary(op), [a]) => {
                Typed::new(Kind::Number, Node::Unary(*op, Box::new(self.number(a)?)))
            }
            (Op::Arithmetic(Arithmetic::Add), [a, b]) => self.add(a, b, expr)?,
            (Op::Arithmetic(op), [a, b]) => arithmetic(*op, [self.number(a)?, self.number(b)?]),
            (Op::Compare(op), [a, b]) => {
                let left = self.side(a, *op, b, expr)?;
                let right = self.side(b, op.mirrored(), a, expr)?;
                compare(*op, [left, right], expr)?
            }
            (Op::Not, [a]) => Typed::new(Kind::Boolean, Node::Not(Box::new(self.test(a)?))),
            (Op::And | Op::Or, [a, b]) => shortcut([self.value(a)?, self.value(b)?], expr)?,
            (Op::Coalesce, [a, b]) => {
                either([self.value(a)?, self.value(b)?], expr, Node::Coalesce)?
            }
            (Op::Choose, [test, a, b]) => {
                let test = self.test(test)?;
                either([self.value(a)?, self.value(b)?], expr, |pair| {
                    let [yes, no] = *pair;
                    Node::Choose(Box::new([test, yes, no]))
                })?
            }
            (Op::OneOf(members), [a]) => self.one_of(members, a, expr)?,
            (Op::ToNumber, [a]) => to_number(self.value(a)?),
            (Op::Text(op), [a]) => text(op, self.value(a)?, expr)?,
            _ => return Err(expr.at.error("wrong number of operands")),
        };
        self.text_operations += usize::from(value.is_text());
        if self.text_operations > MAX_TEXT_OPERATIONS {
            return Err(expr.at.error(format!(
                "a plan has at most {MAX_TEXT_OPERATIONS} operations on text; a list with \
                 `includes` counts as one"
            )));
        }
        Ok(value)
    }

    fn counted(&mut self, expr: &Expr) -> Result<Typed> {
        let value = self.value(expr)?;
        let is_a_test = value.kind == Some(Kind::Boolean) && expr.column().is_none();
        if is_a_test || lints::is_a_flag(expr) {
            return Err(expr.at.error(
                "count(f) counts values that are not null, false and 0 too. \
                 To count the rows that pass a test, put it in `where`, or in `groupBy`",
            ));
        }
        Ok(value)
    }

    fn unforbidden(&mut self, name: &str, expr: &Expr) -> Result<Typed> {
        if self
            .schema
            .field(name)
            .is_some_and(|field| field.is_forbidden())
        {
            return Err(expr.at.error(format!(
                "`{name}` is a forbidden column. A plan may use it only as countDistinct(r => \
                 r.{name})"
            )));
        }
        self.column(name, expr)
    }

    fn column(&mut self, name: &str, expr: &Expr) -> Result<Typed> {
        let at = self
            .schema
            .find(name)
            .map_err(|error| expr.at.error(error))?;
        self.columns.insert(at);
        let kind = match self.schema.0[at].kind {
            Kind::Date => Kind::Text,
            kind => kind,
        };
        Ok(Typed::new(kind, Node::Column(at)))
    }

    /// The value of `own` in the test `own op other`.
    fn side(&mut self, own: &Expr, op: Comparison, other: &Expr, test: &Expr) -> Result<Typed> {
        let value = self.value(own)?;
        if let Op::Constant(constant) = &other.op {
            lints::check_test(self.column_kind(own).or(value.kind), op, constant, test)?;
            if op.orders() && self.column_kind(own) == Some(Kind::Text) {
                lints::check_order_of_text(constant, test)?;
            }
        }
        if !op.orders() {
            return Ok(value);
        }
        // Beside a date, a word or a number is neither earlier nor later.
        let starts_a_loose_date = self.column_kind(lints::uncut(own)) == Some(Kind::Any)
            && (self.is_date(lints::uncut(other)) || lints::compares_years(own, other));
        Ok(match value.kind {
            Some(Kind::Any) if self.is_date(other) => value.keeping(TextFilter::Dates),
            Some(Kind::Text) if starts_a_loose_date => value.keeping(TextFilter::StartsOfDates),
            _ => value,
        })
    }

    fn is_date(&self, expr: &Expr) -> bool {
        match &expr.op {
            Op::Constant(Scalar::Text(text)) => lints::is_date(text),
            _ => self.column_kind(expr) == Some(Kind::Date),
        }
    }

    /// Only a bare column is known to hold dates.
    fn column_kind(&self, expr: &Expr) -> Option<Kind> {
        Some(self.schema.field(expr.column()?)?.kind)
    }

    fn add(&mut self, a: &Expr, b: &Expr, expr: &Expr) -> Result<Typed> {
        let left = self.value(a)?;
        let right = self.value(b)?;
        if let Some(tail) = short_text(b).filter(|_| left.is_text()) {
            return Ok(join("", left, tail));
        }
        if let Some(head) = short_text(a).filter(|_| right.is_text()) {
            return Ok(join(head, right, ""));
        }
        if left.kind == Some(Kind::Text) || right.kind == Some(Kind::Text) {
            return Err(expr.at.error(
                "`+` joins text only to a short fixed text. To group by two things, give groupBy \
                 two keys",
            ));
        }
        Ok(arithmetic(Arithmetic::Add, [left, right].map(as_number)))
    }

    fn one_of(&mut self, members: &[Scalar], subject: &Expr, expr: &Expr) -> Result<Typed> {
        let value = self.value(subject)?;
        for member in members {
            lints::check_test(
                self.column_kind(subject).or(value.kind),
                Comparison::Equal,
                member,
                expr,
            )?;
        }
        let mut listed = members
            .iter()
            .filter_map(|member| Typed::constant(member).kind);
        if let Some(kind) = value.kind.filter(|kind| *kind != Kind::Any)
            && let Some(other) = listed.find(|other| *other != kind)
        {
            return Err(expr.at.error(format!(
                "this looks for a {} in a list that holds a {}; make them one type",
                kind.name(),
                other.name()
            )));
        }
        Ok(Typed::new(
            Kind::Boolean,
            Node::OneOf(members.to_vec(), Box::new(value)),
        ))
    }
}

fn short_text(expr: &Expr) -> Option<&str> {
    match &expr.op {
        Op::Constant(Scalar::Text(text)) if text.len() <= MAX_JOINED_BYTES => Some(text),
        _ => None,
    }
}

fn join(head: &str, text: Typed, tail: &str) -> Typed {
    Typed::new(
        Kind::Text,
        Node::Join {
            head: head.into(),
            text: Box::new(text),
            tail: tail.into(),
        },
    )
}

fn arithmetic(op: Arithmetic, pair: [Typed; 2]) -> Typed {
    Typed::new(Kind::Number, Node::Arithmetic(op, Box::new(pair)))
}

/// A cell of no declared type as a number. Any other value stays as it is.
fn as_number(value: Typed) -> Typed {
    if value.kind == Some(Kind::Any) {
        Typed::new(Kind::Number, Node::AsNumber(Box::new(value)))
    } else {
        value
    }
}

fn to_number(value: Typed) -> Typed {
    if value.is_text() {
        Typed::new(Kind::Number, Node::Parse(Box::new(value)))
    } else {
        Typed::new(Kind::Number, Node::AsNumber(Box::new(value)))
    }
}

/// `&&` or `||`, where the value matters and not only its truth.
fn shortcut([first, second]: [Typed; 2], expr: &Expr) -> Result<Typed> {
    let gives_text = first.kind == Some(Kind::Text) || second.kind == Some(Kind::Text);
    let gives_a_cell =
        first.kind == Some(Kind::Any) && matches!(second.kind, Some(Kind::Any) | None);
    if expr.op == Op::Or && (gives_text || gives_a_cell) {
        // What is falsy becomes null, for `??` to replace.
        let first = match first.kind {
            Some(Kind::Text) => first.keeping(TextFilter::NotEmpty),
            Some(Kind::Any) => first.keeping(TextFilter::Truthy),
            _ => first,
        };
        return either([first, second], expr, Node::Coalesce);
    }
    if gives_text {
        return Err(expr
            .at
            .error("here `&&` would give text; write `test ? a : b`"));
    }
    let are_tests = first.kind == Some(Kind::Boolean) && second.kind == Some(Kind::Boolean);
    let node = match (expr.op == Op::Or, are_tests) {
        (true, true) => Node::Either,
        (true, false) => Node::Or,
        (false, true) => Node::Both,
        (false, false) => Node::And,
    };
    either([first, second].map(as_number), expr, node)
}

/// An expression that gives one of two values, which must be of one type.
fn either(
    pair: [Typed; 2],
    expr: &Expr,
    node: impl FnOnce(Box<[Typed; 2]>) -> Node,
) -> Result<Typed> {
    let kind = common_kind(&pair, Booleans::AreNumbers)
        .ok_or_else(|| mismatch(&pair, expr, "may give either"))?;
    Ok(Typed::new(kind, node(converted(pair, kind))))
}

fn compare(op: Comparison, pair: [Typed; 2], expr: &Expr) -> Result<Typed> {
    if let Some(null) = pair.iter().position(|side| side.kind.is_none()) {
        return null_test(op, pair[1 - null].clone(), expr);
    }
    let booleans = if op.orders() {
        Booleans::AreNumbers
    } else {
        Booleans::AreApart
    };
    let kind = common_kind(&pair, booleans).ok_or_else(|| mismatch(&pair, expr, "compares"))?;
    // As in JavaScript, two texts compare as text. Two undeclared cells could be either.
    if kind == Kind::Any && op.orders() {
        return Err(expr
            .at
            .error("neither side has a declared type; wrap one in Number(..) to compare numbers"));
    }
    Ok(Typed::new(
        Kind::Boolean,
        Node::Compare(op, converted(pair, kind)),
    ))
}

fn null_test(op: Comparison, value: Typed, expr: &Expr) -> Result<Typed> {
    if op.orders() {
        return Err(expr
            .at
            .error("nothing is less or greater than null; test for it with `=== null`"));
    }
    let is_null = Typed::new(Kind::Boolean, Node::IsNull(Box::new(value)));
    if op == Comparison::Equal {
        return Ok(is_null);
    }
    Ok(Typed::new(Kind::Boolean, Node::Not(Box::new(is_null))))
}

fn text(op: &TextOp, value: Typed, expr: &Expr) -> Result<Typed> {
    // A fraction has lost its last zeros.
    if let TextOp::StartsWith(part) | TextOp::EndsWith(part) | TextOp::Includes(part) = op
        && value.kind == Some(Kind::Any)
        && part.starts_with(|c: char| c.is_ascii_digit())
        && part.contains('.')
        && part.ends_with(['0', '.'])
    {
        lints::check_spelling(part, expr)?;
    }
    if !value.is_text() {
        return Err(expr.at.error(
            "this works on text, and its subject is not text. For bands of a number, write \
             Math.floor(x / 10) * 10",
        ));
    }
    Ok(Typed {
        kind: Typed::constant(&op.apply("")).kind,
        node: Node::Text(op.clone(), Box::new(value)),
    })
}

#[derive(PartialEq)]
enum Booleans {
    AreNumbers,
    AreApart,
}

/// The type in which two values meet.
fn common_kind([a, b]: &[Typed; 2], booleans: Booleans) -> Option<Kind> {
    match (a.kind, b.kind) {
        (None, other) | (other, None) => Some(other.unwrap_or(Kind::Number)),
        (Some(Kind::Any), other) | (other, Some(Kind::Any)) => other,
        (a, b) if a == b => a,
        (Some(Kind::Text), _) | (_, Some(Kind::Text)) => None,
        _ => (booleans == Booleans::AreNumbers).then_some(Kind::Number),
    }
}

fn converted(pair: [Typed; 2], kind: Kind) -> Box<[Typed; 2]> {
    if matches!(kind, Kind::Number | Kind::Boolean) {
        Box::new(pair.map(as_number))
    } else {
        Box::new(pair)
    }
}

fn mismatch(pair: &[Typed; 2], expr: &Expr, verb: &str) -> Error {
    let [a, b] = pair
        .each_ref()
        .map(|side| side.kind.map_or("null", Kind::name));
    expr.at.error(format!(
        "this {verb} {a} and {b} values. Make them one type; `liop describe` shows each column's"
    ))
}

//! Type checking. It needs a schema and no row, so each refusal is free and told in full.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ages;
use super::dates::{DateOp, Part};
use super::lints;
use super::tree::{Arithmetic, Comparison, Derived, Expr, Op, Plan, Position, Summary, TextOp};
use super::typed::{Node, TextFilter, Typed, TypedDerived, TypedPlan};
use crate::base::error::{Error, Result};
use crate::base::schema::{Field, Kind, Scalar, Schema};
use crate::base::util::clipped;

/// Bounds the work on distinct texts, which is done before any row is read.
const MAX_TEXT_OPERATIONS: usize = 256;
const MAX_JOINED_BYTES: usize = 64;
/// Of a pattern of `LIKE`, whose work is its length times that of each text.
const MAX_PATTERN_BYTES: usize = 256;
/// Each holds a number for every row.
const MAX_NUMBERS_AS_TEXT: usize = 8;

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
    numbers_as_text: usize,
    rows: Rows,
    /// By name, so that one which is used many times counts once.
    derived: BTreeMap<String, Arc<TypedDerived>>,
}

/// The rows on which an expression is to be evaluated.
enum Rows {
    /// It is a part of a plan that has passed, or the disclosure rules made it of such parts.
    Any,
    Own,
    Related(String),
}

impl<'a> Checker<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self {
            schema,
            columns: BTreeSet::new(),
            text_operations: 0,
            numbers_as_text: 0,
            rows: Rows::Any,
            derived: BTreeMap::new(),
        }
    }

    /// `takes` has an entry for each metric.
    pub fn plan(mut self, plan: &Plan, takes: &[Takes]) -> Result<TypedPlan> {
        self.rows = match &plan.table {
            Some(table) => self.rows_of(table)?,
            None => Rows::Own,
        };
        let mut filters = Vec::new();
        for filter in &plan.filters {
            filters.push(self.test(filter)?);
        }
        let mut keys = Vec::new();
        for (_, key) in &plan.keys {
            keys.push(self.value(key)?);
            ages::check_key(key, self.schema)?;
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
        match (takes, &expr.op, &expr.operands[..]) {
            (Takes::Numbers, ..) => self.number(expr),
            (Takes::Presence | Takes::Identity, Op::Column(name), []) => self.column(name, expr),
            (Takes::Presence, ..) => self.counted(expr),
            (Takes::Identity, Op::Choose, [test, kept, rest]) if lints::is_null(rest) => {
                let test = self.test(test)?;
                let kept = self.argument(kept, takes)?;
                Ok(Typed {
                    kind: kept.kind,
                    node: Node::Choose(Box::new([test, kept, Typed::constant(&Scalar::Null)])),
                })
            }
            (Takes::Identity, ..) => self.value(expr),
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
            (Op::Date(op), [a]) => self.of_date(op, a, expr)?,
            (Op::Elapsed(unit), [a, b]) => {
                let ends = Box::new([self.end(a)?, self.end(b)?]);
                Typed::new(Kind::Number, Node::Elapsed(*unit, ends))
            }
            (Op::ToText(spelled), [a]) => {
                self.numbers_as_text += 1;
                if self.numbers_as_text > MAX_NUMBERS_AS_TEXT {
                    return Err(expr.at.error(format!(
                        "a plan makes text or dates of at most {MAX_NUMBERS_AS_TEXT} numbers"
                    )));
                }
                Typed::new(
                    Kind::Text,
                    Node::ToText(*spelled, Box::new(self.number(a)?)),
                )
            }
            (Op::Derived(derived), []) => {
                let typed = self.derived(derived, expr)?;
                let kind = match (derived.summary, &typed.value) {
                    (Summary::First, Some(value)) => value.kind.unwrap_or(Kind::Number),
                    _ => Kind::Number,
                };
                Typed::new(kind, Node::Derived(typed))
            }
            (Op::Chosen(derived), []) if matches!(self.rows, Rows::Any) => {
                Typed::new(Kind::Boolean, Node::Chosen(self.derived(derived, expr)?))
            }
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
        match self.schema.field(name) {
            Some(field) if field.is_birth => Err(ages::misuse(name, expr.at)),
            Some(field) if field.is_forbidden() => Err(expr.at.error(format!(
                "`{name}` is a forbidden column. A plan may only count it, as in countDistinct(r \
                 => r.{name}), or test it for null"
            ))),
            _ => self.column(name, expr),
        }
    }

    fn column(&mut self, name: &str, expr: &Expr) -> Result<Typed> {
        let (at, field) = self.locate(name, expr)?;
        let kind = match field.kind {
            Kind::Date => Kind::Text,
            kind => kind,
        };
        Ok(Typed::new(kind, Node::Column(at)))
    }

    /// Finds a column that these rows have, and notes that it is read.
    fn locate(&mut self, name: &str, expr: &Expr) -> Result<(usize, &'a Field)> {
        let schema = self.schema;
        let Some(found) = schema
            .all()
            .enumerate()
            .find(|(_, field)| field.name == name)
        else {
            let at = schema.find(name).map_err(|error| expr.at.error(error))?;
            return Ok((at, &schema.0[at]));
        };
        let table = schema.table_of(name);
        match (table, &self.rows) {
            (None, _) | (_, Rows::Any) => {}
            (Some(table), Rows::Related(own)) if table.name == *own => {}
            (Some(table), _) => {
                return Err(expr.at.error(format!(
                    "`{name}` is of the related table `{}`; join that table in SQL to read it",
                    table.name
                )));
            }
        }
        // A join is free, and so is counting the people that it finds.
        if table.is_none_or(|table| table.person != name) {
            self.columns.insert(found.0);
        }
        Ok(found)
    }

    fn rows_of(&self, table: &str) -> Result<Rows> {
        if !self.schema.related().any(|related| related.name == table) {
            return Err(Error::invalid(format!(
                "no related table `{}`; `liop describe` lists the tables",
                clipped(table, 64)
            )));
        }
        Ok(Rows::Related(table.into()))
    }

    fn derived(&mut self, derived: &Derived, expr: &Expr) -> Result<Arc<TypedDerived>> {
        if let Some(typed) = self.derived.get(derived.name()) {
            return Ok(Arc::clone(typed));
        }
        let inner = match (&self.rows, self.rows_of(&derived.table)?) {
            (Rows::Any, _) => Rows::Any,
            (_, related) => related,
        };
        let outer = std::mem::replace(&mut self.rows, inner);
        let typed = self.definition(derived);
        self.rows = outer;
        // The parts of a derived column have no places of their own.
        let typed = Arc::new(typed.map_err(|error| {
            let message = error.to_string();
            let unplaced = Position::default().error("").to_string();
            expr.at.error(message.trim_start_matches(&unplaced))
        })?);
        self.derived
            .insert(derived.name().into(), Arc::clone(&typed));
        Ok(typed)
    }

    fn definition(&mut self, derived: &Derived) -> Result<TypedDerived> {
        let value = match (derived.summary, &derived.value) {
            (Summary::Count, None) => None,
            (Summary::Distinct, Some(value)) => Some(self.argument(value, Takes::Identity)?),
            (Summary::Sum | Summary::Mean, Some(value)) => Some(self.number(value)?),
            (Summary::First, Some(value)) => Some(self.value(value)?),
            _ => return Err(Error::invalid("wrong number of operands")),
        };
        let order = derived.order.iter().map(|(key, _)| self.value(key));
        Ok(TypedDerived {
            order: order.collect::<Result<_>>()?,
            filter: self.test(&derived.filter)?,
            source: derived.clone(),
            value,
        })
    }

    fn of_date(&mut self, op: &DateOp, date: &Expr, expr: &Expr) -> Result<Typed> {
        let date = match op {
            DateOp::Format(pattern) if pattern.len() > MAX_JOINED_BYTES => {
                let message = format!("a date's format has at most {MAX_JOINED_BYTES} bytes");
                return Err(expr.at.error(message));
            }
            DateOp::Part(Part::Year) if date.column().is_some() => self.end(date)?,
            _ => self.date(date)?,
        };
        Ok(Typed::new(
            op.kind(),
            Node::Date(op.clone(), Box::new(date)),
        ))
    }

    fn date(&mut self, expr: &Expr) -> Result<Typed> {
        let value = self.value(expr)?;
        if value.kind.is_some() && !value.is_text() {
            return Err(expr.at.error("a date is needed here, and this is not one"));
        }
        Ok(value)
    }

    /// One end of a stretch of time. Only here may a birth date stand.
    fn end(&mut self, expr: &Expr) -> Result<Typed> {
        let Some(birth) = ages::birth_of(expr, self.schema) else {
            return self.date(expr);
        };
        let birth = Typed::new(Kind::Text, Node::Birth(self.locate(birth, expr)?.0));
        Ok(match &expr.op {
            Op::Date(op) => Typed::new(Kind::Text, Node::Date(op.clone(), Box::new(birth))),
            _ => birth,
        })
    }

    /// The value of `own` in the test `own op other`.
    fn side(&mut self, own: &Expr, op: Comparison, other: &Expr, test: &Expr) -> Result<Typed> {
        let value = match &own.op {
            Op::Column(name) if lints::is_null(other) => self.column(name, own)?,
            _ => self.value(own)?,
        };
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
    match op {
        // Many such in a row could fill any memory.
        TextOp::Replace(old, new) if new.len() > old.len() => {
            return Err(expr.at.error(
                "a text may only be replaced by one that is no longer; use CASE for other labels",
            ));
        }
        TextOp::Like(pattern, _) | TextOp::Strip(pattern, _) | TextOp::Strip(_, pattern)
            if pattern.len() > MAX_PATTERN_BYTES =>
        {
            let message = format!("a pattern has at most {MAX_PATTERN_BYTES} bytes");
            return Err(expr.at.error(message));
        }
        _ => {}
    }
    if !value.is_text() {
        return Err(expr.at.error(
            "this works on text, and its subject is not text. For bands of a number, write \
             Math.floor(x / 10) * 10",
        ));
    }
    Ok(Typed::new(
        op.kind(),
        Node::Text(op.clone(), Box::new(value)),
    ))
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

//! A plan as the jail hands it over. The node trusts none of it before it has checked its types.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dates::{DateOp, Unit};
use super::measure::Measure;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;
use crate::base::util::json_text;

pub const MAX_GROUPS: usize = 10_000;
const MAX_NODES: usize = 2000;
/// Each level takes up to three of the 128 that the JSON reader allows.
pub const MAX_DEPTH: usize = 36;
pub const MAX_KEYS: usize = 8;
pub const MAX_METRICS: usize = 128;
pub const MAX_NAME_CHARS: usize = 64;
/// Each takes a pass over a related table, and a number for each person.
const MAX_DERIVED: usize = 32;
/// The name of a derived column starts with this, and that of a table's column cannot.
const DERIVED_MARK: char = '\u{1}';

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The related table whose rows it takes, each with its person's columns beside it. Without
    /// one, it takes those of the dataset's own table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub filters: Vec<Expr>,
    pub keys: Vec<(String, Expr)>,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub measure: Measure,
    /// For a fit, its terms and then its outcome.
    pub arguments: Vec<Expr>,
    /// For private mode: bounds for each argument that states them.
    pub bounds: Vec<Option<[f64; 2]>>,
    pub at: Position,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    pub operands: Vec<Expr>,
    pub at: Position,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Constant(Scalar),
    Column(String),
    Unary(Unary),
    Arithmetic(Arithmetic),
    Compare(Comparison),
    Not,
    And,
    Or,
    Coalesce,
    Choose,
    OneOf(Vec<Scalar>),
    ToNumber,
    Text(TextOp),
    Date(DateOp),
    /// The time from one date to another.
    Elapsed(Unit),
    ToText(Spelled),
    Derived(Derived),
    /// Whether a row is the one that a [`Summary::First`] takes. Only the disclosure rules ask.
    Chosen(Derived),
}

/// How a number becomes text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spelled {
    Number,
    /// The number counts seconds from 1970.
    Date,
}

/// A column with one value for each person, which sums up their rows in a related table. Its name
/// is its whole definition, so it means the same in any plan and after a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Definition", into = "Definition")]
pub struct Derived(Arc<(String, Definition)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub table: String,
    pub summary: Summary,
    pub filter: Expr,
    /// A count has none.
    pub value: Option<Expr>,
    /// What makes a row the first. Nulls come last, and the table's own order settles ties.
    pub order: Vec<(Expr, Direction)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Summary {
    Count,
    Distinct,
    Sum,
    Mean,
    First,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Direction {
    Ascending,
    Descending,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unary {
    Negate,
    Abs,
    Floor,
    Ceil,
    Round,
    Trunc,
    Sign,
    Sqrt,
    Cbrt,
    Exp,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    /// Halves go away from zero, as in SQL's `round`.
    RoundAway,
    /// Halves go to the even number, as in SQL's cast to an integer.
    RoundEven,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TextOp {
    Length,
    Lower,
    Upper,
    Trim,
    StartsWith(String),
    EndsWith(String),
    Includes(String),
    Slice(i32, i32),
    /// Like `Length` and `Slice`, in characters, as SQL counts.
    CharCount,
    Chars(i32, i32),
    /// A pattern of SQL's `LIKE`, and the character that escapes its wildcards.
    Like(String, Option<char>),
    /// Takes these characters off its start, and those off its end.
    Strip(String, String),
    Replace(String, String),
    /// The piece between separators that has this number, counted from 1.
    Piece(String, u32),
    /// Where this text first stands in it, counted from 1, or else 0.
    Find(String),
    /// The number that it spells, or else null.
    Number,
}

impl Comparison {
    pub fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// The same test, with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            same => same,
        }
    }
}

impl Position {
    /// A refusal of the logic at this place.
    pub fn error(self, message: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "line {}, column {}: {message}",
            self.line, self.column
        ))
    }
}

impl Expr {
    /// An expression that stands at no place in an agent's text.
    pub fn new(op: Op, operands: Vec<Self>) -> Self {
        Self {
            op,
            operands,
            at: Position::default(),
        }
    }

    pub fn of_column(name: &str) -> Self {
        let op = Derived::named(name).map_or_else(|| Op::Column(name.into()), Op::Derived);
        Self::new(op, Vec::new())
    }

    /// Every column that it reads, of which a derived column is one.
    pub fn columns(&self) -> BTreeSet<&str> {
        let mut columns = BTreeSet::new();
        self.walk(&mut |expr| columns.extend(expr.column()));
        columns
    }

    pub fn column(&self) -> Option<&str> {
        match &self.op {
            Op::Column(name) => Some(name),
            Op::Derived(derived) => Some(derived.name()),
            _ => None,
        }
    }

    /// Every column of a table that it reads, in derived columns too.
    pub fn base_columns(&self) -> BTreeSet<&str> {
        base_columns([self])
    }

    pub fn without_positions(&self) -> Self {
        let operands = self.operands.iter().map(Self::without_positions);
        Self::new(self.op.clone(), operands.collect())
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for operand in &self.operands {
            operand.walk(visit);
        }
    }
}

impl Derived {
    pub fn name(&self) -> &str {
        &self.0.0
    }

    /// The derived column of this name, if it is the name of one.
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_str(name.strip_prefix(DERIVED_MARK)?).ok()
    }
}

impl std::ops::Deref for Derived {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.0.1
    }
}

impl PartialEq for Derived {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl From<Definition> for Derived {
    fn from(mut definition: Definition) -> Self {
        definition.filter = definition.filter.without_positions();
        let order = definition.order.iter_mut().map(|(key, _)| key);
        for expr in definition.value.iter_mut().chain(order) {
            *expr = expr.without_positions();
        }
        let name = format!("{DERIVED_MARK}{}", json_text(&definition));
        Self(Arc::new((name, definition)))
    }
}

impl From<Derived> for Definition {
    fn from(derived: Derived) -> Self {
        derived.0.1.clone()
    }
}

impl Definition {
    /// The number of each person's rows that pass `filter`.
    pub fn count(table: &str, filter: Expr) -> Self {
        Self {
            table: table.into(),
            summary: Summary::Count,
            filter,
            value: None,
            order: Vec::new(),
        }
    }

    /// Its value, and then what it orders by.
    pub fn inputs(&self) -> impl Iterator<Item = &Expr> {
        let order = self.order.iter().map(|(key, _)| key);
        self.value.iter().chain(order)
    }

    pub fn expr(self) -> Expr {
        Expr::new(Op::Derived(self.into()), Vec::new())
    }
}

impl Plan {
    /// Every column of a table that it reads, in derived columns too.
    pub fn base_columns(&self) -> BTreeSet<&str> {
        base_columns(self.expressions())
    }

    /// Each of its derived columns, and those within them, once.
    pub fn derived(&self) -> Vec<&Derived> {
        let mut found = Vec::new();
        for expr in every_part(self.expressions()) {
            if let Op::Derived(derived) = &expr.op
                && !found.contains(&derived)
            {
                found.push(derived);
            }
        }
        found
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.keys.iter().map(|(_, key)| key);
        self.filters
            .iter()
            .chain(keys)
            .chain(self.metrics.iter().flat_map(|metric| &metric.arguments))
    }

    /// Every column that it reads.
    pub fn columns(&self) -> BTreeSet<&str> {
        self.expressions().flat_map(Expr::columns).collect()
    }

    /// Every name that the agent chose and that the result will show.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let terms = self
            .metrics
            .iter()
            .flat_map(|metric| metric.measure.terms());
        self.outputs().chain(terms.map(String::as_str))
    }

    fn outputs(&self) -> impl Iterator<Item = &str> {
        let keys = self.keys.iter().map(|(name, _)| name.as_str());
        keys.chain(self.metrics.iter().map(|metric| metric.name.as_str()))
    }

    /// The plan with `value` wherever it reads `column`.
    pub fn with_constant(&self, column: &str, value: &Scalar) -> Self {
        fn replace(expr: &mut Expr, column: &str, value: &Scalar) {
            if expr.column() == Some(column) {
                expr.op = Op::Constant(value.clone());
            }
            for operand in &mut expr.operands {
                replace(operand, column, value);
            }
        }
        let mut plan = self.clone();
        let keys = plan.keys.iter_mut().map(|(_, key)| key);
        let arguments = plan.metrics.iter_mut().flat_map(|it| &mut it.arguments);
        for expr in plan.filters.iter_mut().chain(keys).chain(arguments) {
            replace(expr, column, value);
        }
        plan
    }

    pub fn operations(&self) -> usize {
        every_part(self.expressions()).len()
    }

    /// Every fixed text in it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let mut texts = Vec::new();
        for expr in every_part(self.expressions()) {
            match &expr.op {
                Op::Constant(Scalar::Text(text))
                | Op::Text(
                    TextOp::StartsWith(text)
                    | TextOp::EndsWith(text)
                    | TextOp::Includes(text)
                    | TextOp::Like(text, _)
                    | TextOp::Piece(text, _)
                    | TextOp::Find(text),
                ) => texts.push(text.as_str()),
                Op::Text(TextOp::Strip(a, b) | TextOp::Replace(a, b)) => {
                    texts.extend([a.as_str(), b.as_str()]);
                }
                Op::OneOf(members) => texts.extend(texts_of(members)),
                _ => {}
            }
        }
        texts.into_iter()
    }

    pub fn check_size(&self) -> Result<()> {
        if self.operations() > MAX_NODES
            || self.keys.len() > MAX_KEYS
            || !(1..=MAX_METRICS).contains(&self.metrics.len())
        {
            return Err(Error::invalid(format!(
                "a plan has 1 to {MAX_METRICS} metrics, at most {MAX_KEYS} group keys and at most \
                 {MAX_NODES} operations"
            )));
        }
        if self.derived().len() > MAX_DERIVED {
            return Err(Error::invalid(format!(
                "a plan sums up related tables in at most {MAX_DERIVED} different ways"
            )));
        }
        if self
            .names()
            .any(|name| name.starts_with('_') || name.chars().count() > MAX_NAME_CHARS)
        {
            return Err(Error::invalid(format!(
                "a name in a plan has at most {MAX_NAME_CHARS} characters, and does not start with \
                 `_`"
            )));
        }
        let outputs: Vec<_> = self.outputs().collect();
        if let Some((_, name)) = outputs
            .iter()
            .enumerate()
            .find(|(at, name)| outputs[..*at].contains(name))
        {
            return Err(Error::invalid(format!(
                "two outputs are called `{name}`; rename one"
            )));
        }
        Ok(())
    }
}

/// Each operation of these expressions, and once each of every derived column among them.
pub fn every_part<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Vec<&'a Expr> {
    let mut waiting: Vec<_> = expressions.into_iter().collect();
    let mut entered = BTreeSet::new();
    let mut parts = Vec::new();
    while let Some(expr) = waiting.pop() {
        parts.push(expr);
        waiting.extend(&expr.operands);
        if let Op::Derived(derived) = &expr.op
            && entered.insert(derived.name())
        {
            waiting.extend(derived.inputs().chain([&derived.filter]));
        }
    }
    parts
}

fn base_columns<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<&'a str> {
    let parts = every_part(expressions).into_iter();
    let columns = parts.filter(|expr| matches!(expr.op, Op::Column(_)));
    columns.filter_map(Expr::column).collect()
}

pub fn texts_of(key: &[Scalar]) -> impl Iterator<Item = &str> {
    key.iter().filter_map(|part| match part {
        Scalar::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

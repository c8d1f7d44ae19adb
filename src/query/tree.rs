//! A plan as the jail hands it over. The node trusts none of it before it has checked its types.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::measure::Measure;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;

pub const MAX_GROUPS: usize = 10_000;
const MAX_NODES: usize = 2000;
/// Each level takes up to three of the 128 that the JSON reader allows.
pub const MAX_DEPTH: usize = 36;
pub const MAX_KEYS: usize = 8;
pub const MAX_METRICS: usize = 128;
pub const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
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

#[derive(Clone, Debug, Serialize, Deserialize)]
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
        Self::new(Op::Column(name.into()), Vec::new())
    }

    /// Every column that it reads.
    pub fn columns(&self) -> BTreeSet<&str> {
        let mut columns = BTreeSet::new();
        self.walk(&mut |expr| columns.extend(expr.column()));
        columns
    }

    pub fn column(&self) -> Option<&str> {
        match &self.op {
            Op::Column(name) => Some(name),
            _ => None,
        }
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        for operand in &self.operands {
            operand.walk(visit);
        }
    }
}

impl Plan {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.keys.iter().map(|(_, key)| key);
        self.filters
            .iter()
            .chain(keys)
            .chain(self.metrics.iter().flat_map(|metric| &metric.arguments))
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
        let mut nodes = 0;
        for expr in self.expressions() {
            expr.walk(&mut |_| nodes += 1);
        }
        nodes
    }

    /// Every fixed text in it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let mut texts = Vec::new();
        for expr in self.expressions() {
            expr.walk(&mut |expr| match &expr.op {
                Op::Constant(Scalar::Text(text))
                | Op::Text(
                    TextOp::StartsWith(text) | TextOp::EndsWith(text) | TextOp::Includes(text),
                ) => texts.push(text.as_str()),
                Op::OneOf(members) => texts.extend(texts_of(members)),
                _ => {}
            });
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

pub fn texts_of(key: &[Scalar]) -> impl Iterator<Item = &str> {
    key.iter().filter_map(|part| match part {
        Scalar::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

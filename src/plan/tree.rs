//! A plan as the jail hands it over. The node trusts none of it before [`Plan::check_size`] and compilation.

use serde::{Deserialize, Serialize};

use crate::dataset::Scalar;
use crate::error::{Error, Result};

const MAX_NODES: usize = 2000;
/// Each level takes up to three of the 128 that the JSON reader allows.
pub const MAX_DEPTH: usize = 36;
pub(super) const MAX_KEYS: usize = 8;
pub(super) const MAX_METRICS: usize = 128;
const MAX_TERMS: usize = 32;
const MAX_EDGES: usize = 1001;
pub(super) const MAX_NAME_CHARS: usize = 64;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Count,
    CountDistinct,
    Sum,
    Mean,
    Variance,
    Stddev,
    Min,
    Max,
    Quantile(f64),
    Histogram(Vec<f64>),
    Correlation,
    Linear(Vec<String>),
    Logistic(Vec<String>),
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
    pub fn column(&self) -> Option<&str> {
        match &self.op {
            Op::Column(name) => Some(name),
            _ => None,
        }
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }
}

impl Measure {
    pub fn terms(&self) -> &[String] {
        match self {
            Self::Linear(terms) | Self::Logistic(terms) => terms,
            _ => &[],
        }
    }

    /// About how many numbers its result has.
    pub fn size(&self) -> usize {
        if let Self::Histogram(edges) = self {
            edges.len()
        } else {
            self.terms().len() + 1
        }
    }

    /// Why this measure cannot be computed, if its own arguments say so.
    pub fn fault(&self) -> Option<String> {
        let terms = self.terms();
        Some(match self {
            Self::Quantile(q) if !(0.0..=1.0).contains(q) => {
                "a quantile is from 0 to 1; the median is 0.5".into()
            }
            Self::Histogram(edges)
                if !(2..=MAX_EDGES).contains(&edges.len()) || !edges.is_sorted_by(|a, b| a < b) =>
            {
                format!("a histogram needs 2 to {MAX_EDGES} rising edges, such as [0, 10, 20]")
            }
            _ if terms.len() > MAX_TERMS => format!("a fit has at most {MAX_TERMS} terms"),
            _ if terms.iter().any(|term| term == "intercept") => {
                "every fit has an `intercept`; give the term another name".into()
            }
            _ => return None,
        })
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

    pub fn operations(&self) -> usize {
        let mut nodes = 0;
        self.expressions()
            .for_each(|expr| expr.walk(&mut |_| nodes += 1));
        nodes
    }

    /// Every fixed text in it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let mut texts = Vec::new();
        self.expressions().for_each(|expr| {
            expr.walk(&mut |expr| match &expr.op {
                Op::Constant(Scalar::Text(text))
                | Op::Text(
                    TextOp::StartsWith(text) | TextOp::EndsWith(text) | TextOp::Includes(text),
                ) => texts.push(text.as_str()),
                Op::OneOf(members) => texts.extend(super::partial::texts_of(members)),
                _ => {}
            })
        });
        texts.into_iter()
    }

    pub fn has_rounds(&self) -> bool {
        self.metrics
            .iter()
            .any(|metric| matches!(metric.measure, Measure::Logistic(_)))
    }

    pub fn check_size(&self) -> Result<()> {
        if self.operations() > MAX_NODES
            || self.keys.len() > MAX_KEYS
            || !(1..=MAX_METRICS).contains(&self.metrics.len())
        {
            return Err(Error::invalid(format!(
                "a plan has 1 to {MAX_METRICS} metrics, at most {MAX_KEYS} group keys and at most {MAX_NODES} operations"
            )));
        }
        if self
            .names()
            .any(|name| name.starts_with('_') || name.chars().count() > MAX_NAME_CHARS)
        {
            return Err(Error::invalid(format!(
                "a name in a plan has at most {MAX_NAME_CHARS} characters, and does not start with `_`"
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
        self.metrics.iter().try_for_each(|metric| {
            let given = metric.arguments.len();
            let wanted = match &metric.measure {
                Measure::Count => given.min(1),
                Measure::Correlation => 2,
                other => other.terms().len() + 1,
            };
            let miscounted = (given != wanted || metric.bounds.len() != given)
                .then(|| "wrong number of arguments".into());
            metric
                .measure
                .fault()
                .or(miscounted)
                .map_or(Ok(()), |fault| Err(metric.at.error(fault)))
        })
    }
}

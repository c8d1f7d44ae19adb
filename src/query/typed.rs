//! A plan whose types have been checked. Whatever holds one can run it on any rows of that schema.

use std::sync::Arc;

use super::dates::{DateOp, Unit};
use super::lints;
use super::tree::{Arithmetic, Comparison, Derived, Plan, Spelled, TextOp, Unary};
use crate::base::schema::{Kind, Scalar};

#[derive(Clone, Debug)]
pub struct TypedPlan {
    /// The plan as the agent wrote it.
    pub source: Plan,
    pub filters: Vec<Typed>,
    pub keys: Vec<Typed>,
    /// The arguments of each metric.
    pub arguments: Vec<Vec<Typed>>,
    /// The positions of the columns that it is charged for, in order. A related table's come after
    /// the schema's own.
    pub columns: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Typed {
    /// A bare `null` has none. Dates are text here.
    pub kind: Option<Kind>,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub enum Node {
    Constant(Scalar),
    /// By its position in the schema.
    Column(usize),
    Unary(Unary, Box<Typed>),
    Arithmetic(Arithmetic, Box<[Typed; 2]>),
    /// Both sides are numbers, or both are text.
    Compare(Comparison, Box<[Typed; 2]>),
    /// The one test that is never null itself.
    IsNull(Box<Typed>),
    /// Whether the operand is truthy. An empty cell is null, so of text this is a test of null.
    Truth(Box<Typed>),
    Not(Box<Typed>),
    /// Of two tests. As in SQL, each is null only if the null among them could decide it.
    Both(Box<[Typed; 2]>),
    Either(Box<[Typed; 2]>),
    /// JavaScript's `&&` and `||` on numbers, which give one of their operands, as in `r.x || 0`.
    And(Box<[Typed; 2]>),
    Or(Box<[Typed; 2]>),
    Coalesce(Box<[Typed; 2]>),
    /// A test, and the values for true and for false. It is null where the test is.
    Choose(Box<[Typed; 3]>),
    OneOf(Vec<Scalar>, Box<Typed>),
    /// A cell of no declared type where a number is needed. Text is null.
    AsNumber(Box<Typed>),
    /// JavaScript's `Number(text)`.
    Parse(Box<Typed>),
    Text(TextOp, Box<Typed>),
    Join {
        head: String,
        text: Box<Typed>,
        tail: String,
    },
    /// Null in place of each text that the filter does not keep.
    Keep(TextFilter, Box<Typed>),
    /// The real dates of a forbidden column, on their way to an age.
    Birth(usize),
    Date(DateOp, Box<Typed>),
    Elapsed(Unit, Box<[Typed; 2]>),
    ToText(Spelled, Box<Typed>),
    Derived(Arc<TypedDerived>),
    Chosen(Arc<TypedDerived>),
}

#[derive(Debug)]
pub struct TypedDerived {
    pub source: Derived,
    pub filter: Typed,
    pub value: Option<Typed>,
    pub order: Vec<Typed>,
}

#[derive(Clone, Copy, Debug)]
pub enum TextFilter {
    NotEmpty,
    /// Of cells of no declared type, those that JavaScript takes for true.
    Truthy,
    Dates,
    /// Dates, and bare years.
    StartsOfDates,
}

impl Typed {
    pub fn new(kind: Kind, node: Node) -> Self {
        Self {
            kind: Some(kind),
            node,
        }
    }

    pub fn constant(value: &Scalar) -> Self {
        let kind = match value {
            Scalar::Null => None,
            Scalar::Number(_) => Some(Kind::Number),
            Scalar::Boolean(_) => Some(Kind::Boolean),
            Scalar::Text(_) => Some(Kind::Text),
        };
        Self {
            kind,
            node: Node::Constant(value.clone()),
        }
    }

    /// Whether its values are held as text.
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Some(Kind::Text | Kind::Any))
    }

    pub fn keeping(self, filter: TextFilter) -> Self {
        Self {
            kind: self.kind,
            node: Node::Keep(filter, Box::new(self)),
        }
    }
}

impl TextFilter {
    pub fn keeps(self, text: &str) -> bool {
        match self {
            Self::NotEmpty => !text.is_empty(),
            Self::Truthy => !["", "0", "false"].contains(&text),
            Self::Dates => lints::is_date(text),
            Self::StartsOfDates => lints::starts_a_date(text),
        }
    }
}

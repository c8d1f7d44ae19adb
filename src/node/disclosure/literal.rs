//! The name of a set of rows: those on which one expression has certain values.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::schema::Scalar;
use crate::base::util::json_text;
use crate::query::{Expr, Position};

/// A way to sort rows into levels. It stands in stored summaries.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// By its value, as a group key.
    Value(Expr),
    /// Into true, false and null.
    Truth(Expr),
    /// Into true, where the value is not null, and false. It marks rows that a statistic skips, and
    /// is no test.
    Presence(Expr),
    /// By the number of the bin.
    Bins(Expr, Vec<f64>),
}

/// The rows at some levels of a split.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Literal(Arc<Named>);

/// The rows that are in each of these.
pub type Condition = Vec<Literal>;

/// The same for whatever is spelled the same.
pub type Id = u128;

struct Named {
    saved: Saved,
    id: Id,
    columns: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    split: Split,
    levels: Vec<Scalar>,
}

impl Split {
    pub fn expr(&self) -> &Expr {
        match self {
            Self::Value(expr) | Self::Truth(expr) | Self::Presence(expr) | Self::Bins(expr, _) => {
                expr
            }
        }
    }

    pub fn at(self, levels: Vec<Scalar>) -> Literal {
        Saved {
            split: self,
            levels,
        }
        .into()
    }

    /// The same split, wherever in a plan it was written.
    pub fn without_positions(mut self) -> Self {
        let (Self::Value(expr) | Self::Truth(expr) | Self::Presence(expr) | Self::Bins(expr, _)) =
            &mut self;
        forget_positions(expr);
        self
    }
}

impl Literal {
    pub fn present(expr: &Expr) -> Self {
        Split::Presence(expr.clone()).at(vec![Scalar::Boolean(true)])
    }

    pub fn split(&self) -> &Split {
        &self.0.saved.split
    }

    pub fn levels(&self) -> &[Scalar] {
        &self.0.saved.levels
    }

    pub fn id(&self) -> Id {
        self.0.id
    }

    pub fn columns(&self) -> &BTreeSet<String> {
        &self.0.columns
    }

    pub fn is_a_test(&self) -> bool {
        !matches!(self.split(), Split::Presence(_))
    }
}

impl From<Saved> for Literal {
    fn from(saved: Saved) -> Self {
        let saved = Saved {
            split: saved.split.without_positions(),
            ..saved
        };
        let columns = saved
            .split
            .expr()
            .columns()
            .into_iter()
            .map(String::from)
            .collect();
        Self(Arc::new(Named {
            id: id_of(&saved),
            saved,
            columns,
        }))
    }
}

impl From<Literal> for Saved {
    fn from(literal: Literal) -> Self {
        literal.0.saved.clone()
    }
}

pub fn id_of(value: &impl Serialize) -> Id {
    let digest = Sha256::digest(json_text(value));
    Id::from_be_bytes(*digest.first_chunk().expect("a SHA-256 has 32 bytes"))
}

pub fn forget_positions(expr: &mut Expr) {
    expr.at = Position::default();
    for operand in &mut expr.operands {
        forget_positions(operand);
    }
}

//! What a provable dataset publishes of its columns: how each is encoded, and a salted hash of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::policy::Tier;
use crate::base::schema::{ColumnRule, Field, Kind, MAX_COLUMNS, MAX_DECIMALS, Scalar, Schema};
use crate::base::util::{json_text, sha256_hex};

/// The most rows that one step of a column's hash takes.
pub const MAX_LANES: usize = 16;
/// With fewer steps, a proof has too few masks to hide the rows.
const FEWEST_STEPS: usize = 1 << 8;
const MOST_STEPS: usize = 1 << 17;
pub const MAX_PROVABLE_ROWS: usize = 2_000_000;
/// With its bit for null, a cell then stays below the order of the proof's field.
const MOST_CODES: i64 = 1 << 29;
/// Below this, different decimals are different doubles.
pub const LARGEST_SCALED: i64 = 1_000_000_000_000_000;

/// Eight elements of the proof's field.
pub type Digest = [u32; 8];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commitment {
    pub size: Size,
    /// Of the salt and the number of rows.
    pub rows: Digest,
    pub columns: Vec<CommittedColumn>,
}

/// How the rows are laid out for hashing. The first step takes the salt, and each other one takes a
/// row in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub steps: usize,
    pub lanes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommittedColumn {
    pub name: String,
    pub encoding: ColumnEncoding,
    pub digest: Digest,
}

/// Gives each value that a column may have a code, from 0 up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ColumnEncoding {
    /// The ends are counted in units of the last decimal.
    Numbers { low: i64, high: i64, decimals: u8 },
    /// In key order.
    Categories(Vec<Scalar>),
}

impl Commitment {
    /// The name under which it is pinned, asked for and signed.
    pub fn id(&self) -> String {
        sha256_hex(json_text(self))
    }

    /// Whether it could be one that a node made. Any other is never worked with.
    pub fn is_well_formed(&self) -> bool {
        let Size { steps, lanes } = self.size;
        let names: BTreeSet<_> = self.columns.iter().map(|column| &column.name).collect();
        steps.is_power_of_two()
            && (FEWEST_STEPS..=MOST_STEPS).contains(&steps)
            && (1..=MAX_LANES).contains(&lanes)
            && (1..=MAX_COLUMNS).contains(&self.columns.len())
            && names.len() == self.columns.len()
            && self.columns.iter().all(|it| it.encoding.is_well_formed())
    }

    /// The committed columns, as a table of their own.
    pub fn schema(&self) -> Schema {
        Schema(self.columns.iter().map(CommittedColumn::field).collect())
    }

    /// Refuses a column that has no encoding.
    pub fn check_has(&self, column: &str) -> Result<()> {
        if self.columns.iter().any(|own| own.name == column) {
            return Ok(());
        }
        Err(unprovable(format_args!(
            "the node has not committed to `{column}`. Its steward can, by giving it `bounds` and \
             `decimals`, or `categories`"
        )))
    }
}

impl Size {
    pub fn of(rows: usize) -> Result<Self> {
        if rows > MAX_PROVABLE_ROWS {
            return Err(Error::local(format!(
                "a provable table has at most {MAX_PROVABLE_ROWS} rows, and this has {rows}; \
                 remove `provable`"
            )));
        }
        let steps = (rows.div_ceil(MAX_LANES) + 1).next_power_of_two();
        let steps = steps.max(FEWEST_STEPS);
        Ok(Self {
            steps,
            lanes: rows.div_ceil(steps - 1).max(1),
        })
    }

    /// The most rows that it holds.
    pub fn capacity(self) -> usize {
        (self.steps - 1) * self.lanes
    }
}

impl CommittedColumn {
    fn field(&self) -> Field {
        let mut field = Field::new(&self.name, self.encoding.kind(), Tier::Public);
        match &self.encoding {
            ColumnEncoding::Categories(categories) => field.categories = Some(categories.clone()),
            numbers @ ColumnEncoding::Numbers { .. } => {
                let ends = [0, numbers.last_code()].map(|code| numbers.value(code).json());
                field.bounds = Some(ends.map(|end| end.as_f64().unwrap_or_default()));
            }
        }
        field
    }
}

impl ColumnEncoding {
    /// The encoding that the steward's rule gives a column, if it gives one.
    pub fn of(field: &Field, rule: Option<&ColumnRule>) -> Result<Option<Self>> {
        let decimals = rule.and_then(|rule| rule.decimals);
        let encoding = match (field.kind, &field.categories, field.bounds.zip(decimals)) {
            _ if field.is_forbidden() => return Ok(None),
            (Kind::Date | Kind::Any, ..) => return Ok(None),
            (_, Some(categories), _) => {
                let mut categories = categories.clone();
                categories.sort();
                Self::Categories(categories)
            }
            (Kind::Boolean, ..) => Self::Categories([false, true].map(Scalar::Boolean).into()),
            (_, _, Some((bounds, decimals))) => Self::numbers(bounds, decimals),
            _ => return Ok(None),
        };
        if !encoding.is_well_formed() {
            return Err(Error::local(format!(
                "`{}` cannot be encoded for proofs: its `bounds` must lie less than {MOST_CODES} \
                 units of its last decimal apart, and have at most 15 digits. Narrow them, or \
                 remove its `decimals`",
                field.name
            )));
        }
        Ok(Some(encoding))
    }

    pub fn numbers(bounds: [f64; 2], decimals: u8) -> Self {
        let [low, high] = bounds.map(|end| (end * scale_of(decimals)).round() as i64);
        Self::Numbers {
            low,
            high,
            decimals,
        }
    }

    pub fn is_well_formed(&self) -> bool {
        match *self {
            Self::Numbers {
                low,
                high,
                decimals,
            } => {
                let is_small = |end| (-LARGEST_SCALED..=LARGEST_SCALED).contains(end);
                [low, high].iter().all(is_small)
                    && (0..MOST_CODES).contains(&(high - low))
                    && decimals <= MAX_DECIMALS
            }
            Self::Categories(ref categories) => {
                categories.is_sorted_by(|a, b| a < b)
                    && self.kind() != Kind::Any
                    && categories.iter().all(|it| kind_of(it) == self.kind())
            }
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Numbers { .. } => Kind::Number,
            Self::Categories(categories) => categories.first().map_or(Kind::Any, kind_of),
        }
    }

    pub fn last_code(&self) -> u32 {
        match self {
            Self::Numbers { low, high, .. } => (high - low) as u32,
            Self::Categories(categories) => categories.len() as u32 - 1,
        }
    }

    /// The code that stands for just this value, if there is one.
    pub fn code(&self, value: &Scalar) -> Option<u32> {
        match (self, value) {
            (Self::Categories(categories), _) => {
                categories.binary_search(value).ok().map(|at| at as u32)
            }
            (
                &Self::Numbers {
                    low,
                    high,
                    decimals,
                },
                &Scalar::Number(x),
            ) => {
                let scaled = scaled(x, decimals).filter(|it| (low..=high).contains(it))?;
                Some((scaled - low) as u32)
            }
            _ => None,
        }
    }

    /// `code` is at most the [last](Self::last_code).
    pub fn value(&self, code: u32) -> Scalar {
        match self {
            Self::Numbers { low, decimals, .. } => {
                Scalar::Number((low + i64::from(code)) as f64 / scale_of(*decimals))
            }
            Self::Categories(categories) => categories[code as usize].clone(),
        }
    }
}

/// `x` in units of its last decimal, if it has no more than so many.
pub fn scaled(x: f64, decimals: u8) -> Option<i64> {
    let scaled = (x * scale_of(decimals)).round();
    let is_exact = scaled / scale_of(decimals) == x && scaled.abs() <= LARGEST_SCALED as f64;
    is_exact.then_some(scaled as i64)
}

/// The fewest decimals with which `x` can be written, if an encoding can have so many.
pub fn decimals_of(x: f64) -> Option<u8> {
    (0..=MAX_DECIMALS).find(|&decimals| scaled(x, decimals).is_some())
}

/// The refusal of a query that no proof can cover.
pub fn unprovable(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("this cannot be proved: {why}"))
}

fn scale_of(decimals: u8) -> f64 {
    10u64.saturating_pow(decimals.into()) as f64
}

fn kind_of(category: &Scalar) -> Kind {
    match category {
        Scalar::Boolean(_) => Kind::Boolean,
        Scalar::Number(_) => Kind::Number,
        Scalar::Text(_) => Kind::Text,
        Scalar::Null => Kind::Any,
    }
}

//! The part of a table that one sandbox gets.

use super::columns::{Column, Table};
use crate::base::cells::loose_value;
use crate::base::schema::{Kind, Scalar};
use arrow_array::Array;
use serde::{Deserialize, Serialize};

/// Some columns of some rows, and nothing of the others.
#[derive(Default, Serialize, Deserialize)]
pub struct Frame {
    pub rows: usize,
    pub columns: Vec<(String, Kind, FrameValues)>,
}

#[derive(Serialize, Deserialize)]
pub enum FrameValues {
    /// Little-endian doubles, with NaN for null. Booleans are 0 and 1.
    Numbers(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Positions in `distinct`, counted from 1, with 0 for null.
    Texts {
        codes: Vec<u32>,
        distinct: Vec<String>,
    },
}

impl Table {
    pub fn frame(
        &self,
        columns: &[usize],
        rows: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Frame {
        let column = |&at: &usize| {
            let field = &self.schema.0[at];
            (
                field.name.clone(),
                field.kind,
                values(&self.columns[at], rows.clone()),
            )
        };
        Frame {
            rows: rows.len(),
            columns: columns.iter().map(column).collect(),
        }
    }
}

fn values(column: &Column, rows: impl Iterator<Item = usize>) -> FrameValues {
    let Column::Texts(texts) = column else {
        let number = |row| match column {
            Column::Numbers(numbers) if numbers.is_valid(row) => numbers.value(row),
            Column::Booleans(booleans) if booleans.is_valid(row) => booleans.value(row).into(),
            _ => f64::NAN,
        };
        return FrameValues::Numbers(
            rows.map(|row| number(row).to_le_bytes())
                .collect::<Vec<_>>()
                .into_flattened(),
        );
    };
    // The dictionary is rebuilt, because the table's own holds the texts of other rows.
    let mut distinct = Vec::new();
    let mut seen = std::collections::HashMap::new();
    let mut code = |key: usize| {
        *seen.entry(key).or_insert_with(|| {
            distinct.push(Column::dictionary(texts).value(key).to_owned());
            distinct.len() as u32
        })
    };
    let codes = rows
        .map(|row| texts.key(row).map_or(0, &mut code))
        .collect();
    FrameValues::Texts { codes, distinct }
}

impl FrameValues {
    pub fn scalar(&self, kind: Kind, row: usize) -> Scalar {
        match self {
            Self::Numbers(bytes) => match f64::from_le_bytes(bytes.as_chunks().0[row]) {
                x if x.is_nan() => Scalar::Null,
                x if kind == Kind::Boolean => Scalar::Boolean(x != 0.0),
                x => Scalar::Number(x),
            },
            Self::Texts { codes, distinct } => match (codes[row] as usize).checked_sub(1) {
                None => Scalar::Null,
                Some(at) if kind == Kind::Any => loose_value(&distinct[at]),
                Some(at) => Scalar::Text(distinct[at].clone()),
            },
        }
    }
}

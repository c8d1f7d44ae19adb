//! A table's columns as a proof takes them, and the commitment to those.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::columns::{Column, Table};
use crate::base::commitment::{ColumnEncoding, Commitment, CommittedColumn, Size};
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::schema::{ColumnRule, Scalar};
use crate::base::util::{clipped, json_text};
use crate::protocol::proof::sponge::{self, State};

/// A commitment, and all that opens it.
pub struct Committed {
    pub commitment: Commitment,
    pub rows: usize,
    /// It holds the salt.
    pub first_state: State,
    /// Of each committed column.
    pub cells: Vec<Vec<u32>>,
}

impl Committed {
    /// Commits to each column that has an encoding. `salt` is of this version of the table.
    pub fn new(table: &Table, rules: &BTreeMap<String, ColumnRule>, salt: &Secret) -> Result<Self> {
        Size::of(table.rows)?;
        let mut encodings = Vec::new();
        let mut cells = Vec::new();
        for (field, column) in table.schema.0.iter().zip(&table.columns) {
            if let Some(encoding) = ColumnEncoding::of(field, rules.get(&field.name))? {
                cells.push(encode(&field.name, column, &encoding)?);
                encodings.push((field.name.clone(), encoding));
            }
        }
        if cells.is_empty() {
            return Err(Error::local(
                "it is `provable`, and no column has an encoding. Give columns `bounds` and \
                 `decimals`, or `categories`; `liop init` proposes them",
            ));
        }
        // Two encodings of one column would otherwise show whether they give the same codes.
        let salt = salt.derive(&[b"columns", json_text(&encodings).as_bytes()]);
        Self::of_cells(encodings, cells, sponge::first_state(table.rows, &salt))
    }

    pub fn of_cells(
        encodings: Vec<(String, ColumnEncoding)>,
        cells: Vec<Vec<u32>>,
        first_state: State,
    ) -> Result<Self> {
        let rows = cells.first().map_or(0, Vec::len);
        let size = Size::of(rows)?;
        let columns = encodings.into_par_iter().enumerate();
        let columns = columns.map(|(at, (name, encoding))| CommittedColumn {
            name,
            encoding,
            digest: sponge::digest(
                sponge::states(first_state, at, &cells[at], size)[size.steps - 1],
            ),
        });
        let commitment = Commitment {
            size,
            rows: sponge::digest(first_state),
            columns: columns.collect(),
        };
        Ok(Self {
            commitment,
            rows,
            first_state,
            cells,
        })
    }
}

fn encode(name: &str, column: &Column, encoding: &ColumnEncoding) -> Result<Vec<u32>> {
    let mut cells = Vec::with_capacity(column.array().len());
    for row in 0..column.array().len() {
        let value = column.scalar(row);
        let code = encoding.code(&value);
        if code.is_none() && value != Scalar::Null {
            let remedy = match encoding {
                ColumnEncoding::Numbers { .. } => "Widen its `bounds`, or raise its `decimals`",
                ColumnEncoding::Categories(_) => "Add it to its `categories`",
            };
            return Err(Error::local(format!(
                "row {} of `{name}` is {}, which does not fit the column's encoding for proofs. \
                 {remedy}; if it stands for no value, list it under `missing`",
                row + 1,
                clipped(&json_text(&value), 80)
            )));
        }
        cells.push(sponge::cell(code));
    }
    Ok(cells)
}

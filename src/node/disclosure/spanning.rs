//! Columns with no constant in them, of which a fit's terms are combinations.
//!
//! An agent could tune a constant until one person just steers the fit, and work out their value from
//! that. So leverage is judged on these columns. Nobody has less of them than of the terms.

use super::outline::{Argument, Piece, Value};
use super::sets::Sets;
use crate::node::refusal::Refusal;

const MAX_COLUMNS: usize = 96;

/// Each has an entry for each of `rows`. There are none if they would be too many.
pub fn columns(
    terms: &[Argument],
    rows: &[u32],
    sets: &Sets,
) -> Result<Option<Vec<Vec<f64>>>, Refusal> {
    let mut columns = Vec::new();
    for term in terms {
        let is_constant = |piece: &Piece| matches!(piece.value, Value::Constant(_));
        if term.pieces.iter().all(is_constant) {
            columns.push(sets.values(&term.whole)?.on(rows));
            continue;
        }
        for Piece { when, value } in &term.pieces {
            let case = sets.subset(when.clone())?.rows;
            let within = |value: &dyn Fn(u32) -> f64| {
                let each = rows
                    .iter()
                    .map(|&row| if case.contains(row) { value(row) } else { 0.0 });
                Vec::from_iter(each)
            };
            if !when.is_empty() {
                columns.push(within(&|_| 1.0));
            }
            if let Value::Plain(_, plain) = value {
                for product in plain.products().filter_map(|product| product.expr()) {
                    let values = sets.values(&product)?;
                    columns.push(within(&|row| values.at(row)));
                }
            }
            if columns.len() > MAX_COLUMNS {
                return Ok(None);
            }
        }
    }
    Ok(Some(columns))
}

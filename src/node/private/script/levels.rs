//! The groups that split logic is told of: those that are shown, and those that may be hidden.

use std::collections::BTreeSet;

use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::node::private::declared::categories;
use crate::node::private::keys::{Key, extended};
use crate::query::Expr;

/// The most groups of one set of keys.
const MAX_CELLS: usize = 2000;

/// Each way to take one level of each key.
pub fn cells(levels: &[BTreeSet<Scalar>]) -> Result<Vec<Key>> {
    let mut cells = vec![Vec::new()];
    for own in levels {
        if cells.len() * own.len() > MAX_CELLS {
            return Err(Error::invalid(format!(
                "its keys make over {MAX_CELLS} groups. Write a plan"
            )));
        }
        cells = extended(&cells, &Vec::from_iter(own.iter().cloned()));
    }
    Ok(cells)
}

/// The levels that are `shown`, with the declared ones and null. Where none are declared, a made-up
/// level stands for all that are hidden.
pub fn with_hidden(shown: BTreeSet<Scalar>, key: &Expr, schema: &Schema) -> BTreeSet<Scalar> {
    let declared = categories(key, schema);
    let mut levels = shown;
    levels.extend(declared.iter().flatten().cloned());
    levels.insert(Scalar::Null);
    // With one level besides null, the splitter would take its group for all the rows.
    let wanted = (levels.len() + usize::from(declared.is_none())).max(3);
    let last = levels.iter().rev().find_map(|level| match level {
        Scalar::Number(x) => Some(x.min(1e15)),
        _ => None,
    });
    for step in 1u32.. {
        if levels.len() >= wanted {
            break;
        }
        levels.insert(match last {
            Some(last) => Scalar::Number(last.max(-1e15) + f64::from(step)),
            None => Scalar::Text(format!("(hidden {step})")),
        });
    }
    levels
}

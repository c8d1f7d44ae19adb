//! The common levels of the joined table's columns, which stand in for those that a site's manifest
//! would list.

use std::collections::BTreeMap;

use super::super::literal::id_of;
use super::facts::{Known, Own};
use super::keys::split_of;
use super::levels::Buckets;
use super::room::Room;
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::protocol::sums::Batch;
use crate::query::Expr;

/// So many columns are looked at, in the order of the list that the agent gives.
const MAX_COLUMNS: usize = 100;
/// Numbers with more common values than this are measurements, and have no levels.
const MAX_CODES: usize = 12;

/// `coded` has the columns of numbers that this site takes for codes.
pub fn common_levels(
    columns: &[String],
    coded: &BTreeMap<String, Vec<Scalar>>,
    (own, known): (&Own, &mut Known),
    room: &mut Room,
) -> Result<BTreeMap<String, Vec<Scalar>>, Refusal> {
    let mut batch = Batch::default();
    let mut fields = Vec::new();
    for name in columns.iter().take(MAX_COLUMNS) {
        let field = &own.sets.schema().0[own.sets.schema().find(name)?];
        if !field.is_forbidden() && field.kind != Kind::Date {
            batch.describe(id_of(&(name, field.kind)));
            let is_measured = field.kind == Kind::Number && !coded.contains_key(name);
            fields.push((field, batch.flag(is_measured && field.categories.is_none())));
        }
    }
    let totals = room.pool(batch)?;
    let mut batch = Batch::default();
    let mut asked = Vec::new();
    for (field, _) in fields.into_iter().filter(|it| !totals.any(it.1)) {
        let split = split_of(&Expr::of_column(&field.name));
        asked.push((
            field,
            id_of(&split),
            Buckets::ask(&split, own, room, &mut batch)?,
        ));
    }
    let totals = room.pool(batch)?;
    let mut batch = Batch::default();
    let mut sketches = Vec::new();
    for (field, id, buckets) in asked {
        let most_values = MAX_CODES + 3 * own.min_cell as usize;
        if field.kind != Kind::Number || buckets.values(&totals) <= most_values {
            // A column with too many values has no levels to list.
            let labels = buckets.follow_up(&totals, own.min_cell, &mut batch);
            sketches.extend(labels.ok().map(|labels| (field, id, labels)));
        }
    }
    let totals = room.pool(batch)?;
    let mut all = BTreeMap::new();
    for (field, id, labels) in sketches {
        if labels.read(&totals, own.min_cell, known).is_ok() {
            let mut levels = known.levels[&id].clone();
            levels.retain(|level| *level != Scalar::Null);
            levels.sort();
            if !levels.is_empty() && (field.kind != Kind::Number || levels.len() <= MAX_CODES) {
                all.insert(field.name.clone(), levels);
            }
        }
    }
    Ok(all)
}

//! The values that many people share in a column, which an allowed agent is told.

use std::collections::{BTreeMap, HashMap};

use super::columns::{Column, Table};
use crate::base::policy::Policy;
use crate::base::schema::{Kind, Scalar};
use crate::stats::identity;

/// A larger table is sampled. What is common among some of its rows is common among all.
const MAX_ROWS_READ: usize = 100_000;
/// Of a column of text, the commonest are told.
const MAX_LABELS: usize = 30;
const MAX_LABEL_BYTES: usize = 100;
/// Numbers with more common values than this are measurements, and have no levels.
const MAX_CODES: usize = 12;
/// The levels of all columns together, so that a manifest stays small.
const MAX_TOTAL: usize = 3000;

/// Who has one value.
#[derive(Default)]
struct Holders {
    first_row: usize,
    rows: usize,
    /// No more than are needed.
    people: Vec<u32>,
}

impl Table {
    /// By column, in key order. A private table tells none, as its manifest may not follow from its
    /// values.
    pub fn levels(&self, policy: &Policy) -> BTreeMap<String, Vec<Scalar>> {
        let mut all = BTreeMap::new();
        if policy.is_private() {
            return all;
        }
        let fewest = super::spellings::fewest_people(policy);
        let people = self.person.map(|at| self.columns[at].keys());
        let step = self.rows.div_ceil(MAX_ROWS_READ).max(1);
        let rows = (0..self.rows)
            .step_by(step)
            .filter_map(|row| match &people {
                // A row that names nobody may be anybody's.
                Some(people) if arrow_array::Array::is_null(people, row) => None,
                Some(people) => Some((row, people.value(row))),
                None => Some((row, row as u32)),
            });
        let rows: Vec<_> = rows.collect();
        let mut total = 0;
        for (field, column) in self.schema.0.iter().zip(&self.columns) {
            if field.is_forbidden() || field.kind == Kind::Date || field.categories.is_some() {
                continue;
            }
            let Some(levels) = common(column, &rows, fewest) else {
                continue;
            };
            total += levels.len();
            if total > MAX_TOTAL {
                break;
            }
            if !levels.is_empty() || field.kind == Kind::Number {
                all.insert(field.name.clone(), levels);
            }
        }
        for related in &self.related {
            let levels = related.table.levels(policy);
            total += levels.values().map(Vec::len).sum::<usize>();
            if total <= MAX_TOTAL {
                all.extend(levels);
            }
        }
        all
    }
}

/// The values that `fewest` people have, among `rows` with their people. Numbers that are mostly
/// not those give nothing.
fn common(column: &Column, rows: &[(usize, u32)], fewest: usize) -> Option<Vec<Scalar>> {
    let mut values: HashMap<u64, Holders, foldhash::fast::RandomState> = HashMap::default();
    for &(row, person) in rows {
        let value = match column {
            _ if column.array().is_null(row) => continue,
            Column::Numbers(numbers) => identity(numbers.value(row)),
            Column::Booleans(booleans) => booleans.value(row).into(),
            Column::Texts(texts) => texts.keys().value(row).into(),
        };
        let holders = values.entry(value).or_insert_with(|| Holders {
            first_row: row,
            ..Holders::default()
        });
        holders.rows += 1;
        if holders.people.len() < fewest && !holders.people.contains(&person) {
            holders.people.push(person);
        }
    }
    let (mut shared, rare): (Vec<_>, Vec<_>) = values
        .into_values()
        .partition(|it| it.people.len() == fewest);
    let [shared_rows, rare_rows] =
        [&shared, &rare].map(|values| values.iter().map(|it| it.rows).sum::<usize>());
    // A small site's few rare codes should not make a measurement of the column at every site.
    let are_codes = shared.len() <= MAX_CODES && rare_rows <= (3 * fewest).max(shared_rows / 10);
    if matches!(column, Column::Numbers(_)) && !are_codes {
        return None;
    }
    shared.retain(|it| column.text(it.first_row).unwrap_or_default().len() <= MAX_LABEL_BYTES);
    shared.sort_by_key(|it| (std::cmp::Reverse(it.rows), it.first_row));
    let commonest = shared.iter().take(MAX_LABELS);
    let mut levels: Vec<_> = commonest.map(|it| column.scalar(it.first_row)).collect();
    levels.sort();
    Some(levels)
}

//! Made-up rows, from the public schema alone.

use super::columns::{Column, PSEUDONYM_MARK, Related, Table, dictionary};
use crate::base::manifest::Manifest;
use crate::base::schema::{Field, Kind, RelatedTable, Scalar, Schema};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// Where a manifest tells the levels of codes, its other numbers are measurements such as ages and
/// times, which have a logarithm.
const MEASUREMENTS: [f64; 2] = [1.0, 101.0];

impl Table {
    /// Rows that hold each column's common levels.
    pub fn mock_of(manifest: &Manifest, rows: usize) -> Self {
        Self {
            schema: manifest.columns.clone(),
            ..Self::mock(with_levels(manifest.columns.clone(), manifest), rows)
        }
    }

    pub fn mock(schema: Schema, rows: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut column = |field: &Field| {
            let cells = (0..rows).map(|row| cell(field, row, &mut rng));
            match field.kind {
                Kind::Number => Column::Numbers(cells.map(|cell| cell.json().as_f64()).collect()),
                Kind::Boolean => {
                    Column::Booleans(cells.map(|cell| cell.json().as_bool()).collect())
                }
                _ => Column::Texts(dictionary(cells.map(|cell| cell.text()))),
            }
        };
        let columns = schema.0.iter().map(&mut column).collect();
        let births = schema
            .0
            .iter()
            .enumerate()
            .filter(|(_, field)| field.is_birth);
        Self {
            births: births.map(|(at, _)| (at, birth_dates(rows))).collect(),
            related: schema.related().map(|table| related(table, rows)).collect(),
            schema,
            columns,
            rows,
            person: None,
            content_hash: "mock".into(),
        }
    }
}

fn with_levels(mut schema: Schema, manifest: &Manifest) -> Schema {
    for field in schema.0.iter_mut().filter(|it| it.categories.is_none()) {
        field.categories = manifest.levels.get(&field.name).cloned();
        if field.categories.is_none() && !manifest.levels.is_empty() {
            field.bounds.get_or_insert(MEASUREMENTS);
        }
        for table in &mut field.related {
            table.columns = with_levels(std::mem::take(&mut table.columns), manifest);
        }
    }
    schema
}

/// Each person has from none to four rows.
fn related(table: &RelatedTable, people: usize) -> Related {
    let mut owners = Vec::new();
    for person in 0..people as u32 {
        owners.extend(std::iter::repeat_n(person, person as usize % 5));
    }
    let mut made = Table::mock(table.columns.clone(), owners.len());
    made.person = table.columns.position(&table.person);
    if let Some(at) = made.person {
        let names = owners
            .iter()
            .map(|owner| Some(format!("{PSEUDONYM_MARK}{owner:024x}")));
        made.columns[at] = Column::Texts(dictionary(names));
    }
    Related {
        name: table.name.clone(),
        table: made.into(),
        owners: owners.into(),
    }
}

fn birth_dates(rows: usize) -> Column {
    let dates = (0..rows).map(|row| format!("{}-{:02}-15", 1935 + row * 37 % 71, 1 + row % 12));
    Column::Texts(dictionary(dates.map(Some)))
}

fn cell(field: &Field, row: usize, rng: &mut ChaCha8Rng) -> Scalar {
    if field.is_forbidden() {
        return Scalar::Text(format!("{PSEUDONYM_MARK}{row:024x}"));
    }
    if let Some(categories) = field
        .categories
        .as_ref()
        .filter(|categories| !categories.is_empty())
    {
        return categories[rng.random_range(0..categories.len())].clone();
    }
    match (field.kind, field.bounds) {
        (Kind::Number, Some([low, high])) => {
            Scalar::Number(low + (high - low) * f64::from(rng.random_range(0..=100)) / 100.0)
        }
        // Half are small, so that tests for codes such as 0 and 1 find rows, as do tests for ages.
        (Kind::Number | Kind::Any, _) if rng.random() => {
            Scalar::Number(rng.random_range(0..3).into())
        }
        (Kind::Number | Kind::Any, _) => Scalar::Number((rng.random_range(1..=10) * 10).into()),
        (Kind::Boolean, _) => Scalar::Boolean(rng.random()),
        (Kind::Date, _) => Scalar::Text(format!(
            "{}-{:02}-15",
            rng.random_range(2015..2026),
            rng.random_range(1..=12)
        )),
        (Kind::Text, _) => Scalar::Text(format!(
            "mock {}",
            ["a", "b", "c", "d"][rng.random_range(0..4)]
        )),
    }
}

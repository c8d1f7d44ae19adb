//! Joins a related table to the dataset's own as it loads, so that no query has to.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::doubt::{Doubt, stop_on};
use super::reading::Reading;
use super::source::Source;
use super::survey::Survey;
use crate::base::error::{Error, Result};
use crate::base::schema::RelatedTable;
use crate::base::util::{json_text, sha256_hex};
use crate::node::table::{Column, Related, Table};

/// What the steward says of a related table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RelatedSettings {
    pub name: String,
    pub path: PathBuf,
    /// SQL for PostgreSQL, in place of a `path`.
    pub query: Option<String>,
    pub url_env: Option<String>,
    /// Rows of people whom the dataset's own table lacks are left out.
    pub skip_unmatched: bool,
    pub reading: Reading,
}

/// The row of each person in the dataset's own table, by their real identifier.
pub struct People(HashMap<String, u32>);

impl RelatedSettings {
    pub fn source(&self) -> Source {
        Source::of(&self.path, self.query.as_ref(), self.url_env.as_ref())
    }
}

impl People {
    pub fn of(survey: &Survey) -> Result<Self> {
        let (name, column) = person_column(survey)?;
        let mut rows = HashMap::with_capacity(survey.rows);
        for row in 0..survey.rows {
            let person = column.scalar(row).text();
            if person.is_none_or(|person| rows.insert(person, row as u32).is_some()) {
                return Err(Error::local(format!(
                    "a dataset with related tables needs one row for each person in its own table, \
                     and `{name}` is empty or comes again in row {}. Make the table of people the \
                     dataset's own, and this one a [[dataset.table]]",
                    row + 1
                )));
            }
        }
        Ok(Self(rows))
    }

    /// For each row of a related table, the row of its person, if it has one.
    pub fn owners(&self, survey: &Survey, settings: &RelatedSettings) -> Result<Vec<Option<u32>>> {
        let (name, column) = person_column(survey)?;
        let mut by_key = HashMap::with_hasher(foldhash::fast::RandomState::default());
        let mut strangers = Vec::new();
        let mut owners = Vec::with_capacity(survey.rows);
        for (row, key) in column.keys().iter().enumerate() {
            owners.push(*by_key.entry(key).or_insert_with(|| {
                let person = column.scalar(row).text()?;
                let owner = self.0.get(&person).copied();
                if owner.is_none() {
                    strangers.push(person);
                }
                owner
            }));
        }
        let Some(first) = owners.iter().position(Option::is_none) else {
            return Ok(owners);
        };
        let unmatched = owners.iter().filter(|owner| owner.is_none()).count();
        if unmatched == owners.len() || self.has_alike(&strangers) {
            return Err(Error::local(format!(
                "column `{name}` does not spell people as the dataset's own table does, as in row \
                 {}. Check `person` in both; if leading zeros or letter case differ, mend that",
                first + 1
            )));
        }
        if !settings.skip_unmatched {
            let what = format!(
                "{unmatched} row(s) name nobody, or somebody whom the dataset's own table lacks. \
                 The first is row {}",
                first + 1
            );
            let doubt = Doubt::new(None, what).in_column(name);
            stop_on(&[doubt.or_set("If such rows may be left out", "skip_unmatched", true)])?;
        }
        tracing::info!("{unmatched} row(s) match no person, and are left out");
        Ok(owners)
    }

    /// Whether one of `strangers` is a known person, but for leading zeros or letter case.
    fn has_alike(&self, strangers: &[String]) -> bool {
        let folded = |person: &String| person.trim_start_matches('0').to_lowercase();
        let strangers: HashSet<_> = strangers.iter().map(folded).collect();
        self.0
            .keys()
            .any(|known| strangers.contains(&folded(known)))
    }
}

impl Table {
    /// Adds a related table, whose rows have these owners. Those with none are left out.
    pub(super) fn relate(
        &mut self,
        name: &str,
        mut own: Self,
        owners: &[Option<u32>],
    ) -> Result<()> {
        let (Some(key), Some(person)) = (self.person, own.person) else {
            return Err(no_person());
        };
        let mut order: Vec<_> = (0..owners.len() as u32)
            .filter(|&row| owners[row as usize].is_some())
            .collect();
        order.par_sort_by_key(|&row| owners[row as usize]);
        let births = own.births.iter_mut().map(|(_, dates)| dates);
        for column in own.columns.iter_mut().chain(births) {
            *column = column.take(&order);
        }
        own.rows = order.len();
        for field in &mut own.schema.0 {
            field.name = format!("{name}.{}", field.name);
            if self.schema.field(&field.name).is_some() {
                return Err(Error::local(format!(
                    "the dataset has a column `{}` already; give this table another `name`",
                    field.name
                )));
            }
        }
        self.content_hash = sha256_hex(json_text(&(&self.content_hash, name, &own.content_hash)));
        self.schema.0[key].related.push(RelatedTable {
            name: name.into(),
            person: own.schema.0[person].name.clone(),
            columns: own.schema.clone(),
        });
        self.related.push(Related {
            name: name.into(),
            table: own.into(),
            owners: order
                .iter()
                .filter_map(|&row| owners[row as usize])
                .collect(),
        });
        Ok(())
    }
}

fn person_column(survey: &Survey) -> Result<(&str, &Column)> {
    let column = &survey.columns[survey.person.ok_or_else(no_person)?];
    Ok((&column.name, &column.values))
}

fn no_person() -> Error {
    Error::local("tables are joined by person; set `person` to the column that says whose a row is")
}

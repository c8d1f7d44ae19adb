//! Reads a whole table, and gathers every doubt about it in one pass.

use rayon::prelude::*;

use super::doubt::Doubt;
use super::gathered::{Gathered, Untyped};
use super::guess::identifiers::{self, Finding, Role};
use super::guess::types::{self, Typed};
use super::guess::unit::{self, Candidate, Trait};
use super::guess::{blanks, names, rows};
use super::reading::Reading;
use super::source::Source;
use crate::base::error::{Error, Result, suggestion};
use crate::base::policy::Tier;
use crate::base::schema::{ColumnRule, Kind, words};
use crate::node::table::Column;

/// From this many rows on, the log says what a load is doing.
const LONG_LOAD_ROWS: usize = 1_000_000;

/// A table with its real values. Where it has doubts, it is read in the likeliest way.
pub struct Survey {
    pub rows: usize,
    pub columns: Vec<Surveyed>,
    /// The position of the column that says whose each row is.
    pub person: Option<usize>,
    pub doubts: Vec<Doubt>,
}

pub struct Surveyed {
    pub name: String,
    pub rule: ColumnRule,
    pub kind: Kind,
    pub values: Column,
    /// Why it looks like an identifier.
    pub finding: Option<Finding>,
    doubts: Vec<Doubt>,
}

impl Survey {
    pub fn new(source: &Source, reading: &Reading) -> Result<Self> {
        let mut table = source.read(reading)?;
        check_names(&table, reading)?;
        if table.rows >= LONG_LOAD_ROWS {
            tracing::info!("all {} rows are read; checking their values", table.rows);
        }
        let mut doubts = std::mem::take(&mut table.doubts);
        doubts.extend(rows::drop_odd(&mut table, reading));
        doubts.extend(blanks::doubt(&table));
        table.fill_blanks();
        let columns = table.columns.par_iter().map(|column| {
            Surveyed::new(column, &table, reading)
                .map_err(|error| error.about(format_args!("column `{}`", column.name)))
        });
        let columns: Vec<_> = columns.collect();
        let mut survey = Self {
            rows: table.rows,
            columns: columns.into_iter().collect::<Result<_>>()?,
            person: None,
            doubts,
        };
        survey.find_person(&table, reading);
        survey.judge_by_people();
        for (column, gathered) in survey.columns.iter_mut().zip(&table.columns) {
            if !column.is_forbidden(reading) {
                survey.doubts.append(&mut column.doubts);
            } else if !column.doubts.is_empty() && column.kind != Kind::Any {
                // Only which of its cells are equal matters, whatever they mean.
                column.kind = Kind::Text;
                column.values = types::as_written(gathered);
            }
        }
        if let Some(at) = survey.person {
            let people = &survey.columns[at];
            if people.rule.tier.is_some_and(|tier| tier != Tier::Forbidden) {
                return Err(Error::local(format!(
                    "column `{}` says whose each row is, and so is always forbidden; remove its \
                     `tier`, or set its `shared = true` if it names no person",
                    people.name
                )));
            }
            if reading.private {
                let doubt = unit::check_named(&people.name, &people.values, &table.places);
                survey.doubts.extend(doubt);
            }
        }
        Ok(survey)
    }

    fn find_person(&mut self, table: &Untyped, reading: &Reading) {
        if let Some(name) = &reading.person {
            self.person = self.columns.iter().position(|column| column.name == *name);
            if let Some(at) = self.person.filter(|_| reading.one_row_per_person) {
                let people = &self.columns[at].values;
                self.doubts
                    .extend(unit::check_unique(name, people, &table.places));
            }
        } else {
            let mut candidates = Vec::new();
            for (at, column) in self.columns.iter().enumerate() {
                if let Some(finding) = column.finding.filter(|_| !column.rule.shared) {
                    candidates.extend(Candidate::new(
                        at,
                        &column.name,
                        &column.values,
                        finding.role,
                    ));
                }
            }
            if reading.one_row_per_person {
                let doubt = unit::check_one_row_each(&candidates, &table.places);
                self.doubts.extend(doubt);
            } else if !reading.private {
                match unit::infer(&candidates, &table.places) {
                    Ok(None) => {
                        let doubt = self.doubt_unmarked_people(table);
                        self.doubts.extend(doubt);
                    }
                    Ok(person) => self.person = person,
                    Err(doubt) => self.doubts.push(*doubt),
                }
            }
        }
        if let Some(at) = self.person {
            self.columns[at].finding =
                Some(Finding::new("it says whose each row is", Role::Person));
        }
    }

    /// A doubt about rows that come in groups as one person's do, though no identifier says so.
    fn doubt_unmarked_people(&self, table: &Untyped) -> Option<Doubt> {
        let mut traits = Vec::new();
        for column in self.columns.iter().filter(|own| !own.rule.shared) {
            if column.finding.is_some() {
                traits.push(Trait {
                    name: &column.name,
                    kind: column.kind,
                    values: &column.values,
                });
            } else if column.rule.tier.is_none()
                && let Some(doubt) = unit::doubt_runs(&column.name, &column.values, &table.places)
            {
                return Some(doubt);
            }
        }
        unit::doubt_traits(&traits, &table.places)
    }

    /// A value that one person has in each of their rows is theirs alone, though it repeats. A key
    /// that many people share is a code.
    fn judge_by_people(&mut self) {
        let Some(at) = self.person else { return };
        let people = self.columns[at].values.keys();
        for column in &mut self.columns {
            let is_key = |finding: Finding| finding.role == Role::Key && column.doubts.is_empty();
            if column.finding.is_none_or(is_key) {
                column.finding =
                    identifiers::find(&column.name, column.kind, &column.values, Some(&people));
            }
        }
    }
}

impl Surveyed {
    fn new(column: &Gathered, table: &Untyped, reading: &Reading) -> Result<Self> {
        let Typed {
            kind,
            values,
            doubts,
        } = types::typed(column, table, reading)?;
        let finding = identifiers::find(&column.name, kind, &values, None);
        // Of a key such as `A17` among numbers, the likeliest reading would make a null.
        let is_key = finding.is_some_and(|finding| finding.role >= Role::Key);
        let is_misread = is_key && !doubts.is_empty() && kind != Kind::Any;
        let is_misread = is_misread && column.rule.tier.is_none_or(|tier| tier == Tier::Forbidden);
        Ok(Self {
            name: column.name.clone(),
            rule: column.rule.clone(),
            kind,
            values: if is_misread {
                types::as_written(column)
            } else {
                values
            },
            finding,
            doubts,
        })
    }

    /// Whether it would serve for an age, if it is forbidden. A private table's schema may not
    /// follow from its values, so there a birth date needs a tier like any other column.
    pub fn holds_births(&self, reading: &Reading) -> bool {
        let is_named = names::is_of_birth(&self.name) || words(&self.name).contains(&"dob".into());
        let looks_so = self.rule.tier.is_none()
            && self
                .finding
                .is_some_and(|finding| finding.reason == identifiers::BIRTH_DATES);
        self.kind == Kind::Date && !reading.private && (is_named || looks_so)
    }

    pub fn is_forbidden(&self, reading: &Reading) -> bool {
        match self.rule.tier {
            Some(tier) => tier == Tier::Forbidden,
            // A tier is public, so in private mode it may not follow from the values.
            None if reading.private => {
                reading.person.as_ref() == Some(&self.name)
                    || identifiers::by_name(&self.name).is_some()
            }
            None => self.finding.is_some(),
        }
    }
}

fn check_names(table: &Untyped, reading: &Reading) -> Result<()> {
    let names = table.columns.iter().map(|column| column.name.as_str());
    for name in reading.columns.keys().chain(&reading.person) {
        if !names.clone().any(|known| known == name) {
            let hint = suggestion(name, names);
            return Err(Error::local(format!(
                "the config names a column `{name}` that the table lacks{hint}"
            )));
        }
    }
    Ok(())
}

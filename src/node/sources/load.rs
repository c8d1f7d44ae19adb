//! Makes the table that is served from a survey that has no doubts.

use rayon::prelude::*;

use super::doubt::stop_on;
use super::reading::Reading;
use super::related::{People, RelatedSettings};
use super::source::Source;
use super::survey::Survey;
use crate::base::error::Result;
use crate::base::keys::Secret;
use crate::base::policy::Tier;
use crate::base::schema::{Field, Kind, Schema};
use crate::base::util::sha256_hex;
use crate::node::table::Table;

/// Whether a doubt stops a load.
#[derive(Clone, Copy, PartialEq)]
enum Doubts {
    Stop,
    /// For a caller that checks the table's hash.
    Guess,
}

impl Table {
    /// Loads a table and those that are related to it, unless something in them is unclear.
    pub fn load(
        source: &Source,
        reading: &Reading,
        related: &[RelatedSettings],
        pseudonym_key: &Secret,
    ) -> Result<Self> {
        Self::load_all(source, reading, related, pseudonym_key, Doubts::Stop)
    }

    /// Loads tables in spite of their doubts, for a caller that checks their hash.
    pub(super) fn load_as_guessed(
        source: &Source,
        reading: &Reading,
        related: &[RelatedSettings],
    ) -> Result<Self> {
        let key = Secret::new([7; 32]);
        Self::load_all(source, reading, related, &key, Doubts::Guess)
    }

    fn load_all(
        source: &Source,
        reading: &Reading,
        related: &[RelatedSettings],
        pseudonym_key: &Secret,
        doubts: Doubts,
    ) -> Result<Self> {
        let _named = tracing::warn_span!("load", table = ?source.to_string()).entered();
        let survey = surveyed(source, reading, doubts)?;
        if related.is_empty() {
            return Ok(Self::new(survey, reading, pseudonym_key));
        }
        let people = People::of(&survey).map_err(|error| error.about(source))?;
        let mut table = Self::new(survey, reading, pseudonym_key);
        for settings in related {
            let source = settings.source();
            let _named = tracing::warn_span!("related", table = ?source.to_string()).entered();
            let reading = Reading {
                private: reading.private,
                ..settings.reading.clone()
            };
            let joined = surveyed(&source, &reading, doubts).and_then(|survey| {
                let owners = people.owners(&survey, settings)?;
                let own = Self::new(survey, &reading, pseudonym_key);
                table.relate(&settings.name, own, &owners)
            });
            joined.map_err(|error| error.about(format_args!("table `{}`", settings.name)))?;
        }
        Ok(table)
    }

    fn new(survey: Survey, reading: &Reading, pseudonym_key: &Secret) -> Self {
        let hashes: Vec<_> = survey
            .columns
            .par_iter()
            .map(|own| own.values.hash())
            .collect();
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        let mut births = Vec::new();
        for column in survey.columns {
            if !column.is_forbidden(reading) {
                columns.push(column.values);
                fields.push(Field {
                    bounds: column.rule.bounds,
                    categories: column.rule.categories,
                    ..Field::new(
                        column.name,
                        column.kind,
                        column.rule.tier.unwrap_or(Tier::Public),
                    )
                });
                continue;
            }
            if let (None, Some(finding)) = (column.rule.tier, column.finding) {
                tracing::warn!(
                    "column {:?} starts as forbidden: {}. Its `tier` can change that",
                    column.name,
                    finding.reason
                );
            }
            let is_birth = column.holds_births(reading) && survey.person != Some(columns.len());
            if is_birth {
                births.push((columns.len(), column.values.clone()));
            }
            columns.push(column.values.pseudonyms(pseudonym_key));
            fields.push(Field {
                is_birth,
                ..Field::new(column.name, Kind::Text, Tier::Forbidden)
            });
        }
        Self {
            schema: Schema(fields),
            columns,
            rows: survey.rows,
            person: survey.person,
            content_hash: sha256_hex(hashes.concat()),
            births,
            related: Vec::new(),
        }
    }
}

fn surveyed(source: &Source, reading: &Reading, doubts: Doubts) -> Result<Survey> {
    let survey = Survey::new(source, reading).and_then(|survey| match doubts {
        Doubts::Stop => stop_on(&survey.doubts).map(|()| survey),
        Doubts::Guess => Ok(survey),
    });
    survey.map_err(|error| error.about(source))
}

#[cfg(test)]
impl Table {
    /// A table for tests of other things than loading, which no doubt stops.
    pub fn from_csv(text: &str, reading: &Reading) -> Result<Self> {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, text).expect("written");
        Self::load_as_guessed(&Source::File(file.path().into()), reading, &[])
    }

    /// Two tables that each name the person in a column `id`. The second is called `visits`.
    pub fn with_visits(people: &str, visits: &str) -> Result<Self> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let [own, path] = [("people.csv", people), ("visits.csv", visits)].map(|(name, text)| {
            let path = folder.path().join(name);
            std::fs::write(&path, text).expect("written");
            path
        });
        let reading = Reading {
            person: Some("id".into()),
            ..Reading::default()
        };
        let related = RelatedSettings {
            name: "visits".into(),
            path,
            reading: reading.clone(),
            ..RelatedSettings::default()
        };
        Self::load_as_guessed(&Source::File(own), &reading, &[related])
    }
}

//! Makes the table that is served from a survey that has no doubts.

use rayon::prelude::*;

use super::doubt::stop_on;
use super::reading::Reading;
use super::source::Source;
use super::survey::Survey;
use crate::base::error::Result;
use crate::base::keys::Secret;
use crate::base::policy::Tier;
use crate::base::schema::{Field, Kind, Schema};
use crate::base::util::sha256_hex;
use crate::node::table::Table;

impl Table {
    /// Loads a table, unless something in it is unclear.
    pub fn load(source: &Source, reading: &Reading, pseudonym_key: &Secret) -> Result<Self> {
        let _named = tracing::warn_span!("load", table = ?source.to_string()).entered();
        let survey = Survey::new(source, reading)
            .and_then(|survey| stop_on(&survey.doubts).map(|()| survey))
            .map_err(|error| error.about(source))?;
        Ok(Self::new(survey, reading, pseudonym_key))
    }

    /// Loads a table in spite of its doubts, for a caller that checks its hash.
    pub(super) fn load_as_guessed(source: &Source, reading: &Reading) -> Result<Self> {
        let survey = Survey::new(source, reading).map_err(|error| error.about(source))?;
        Ok(Self::new(survey, reading, &Secret::new([7; 32])))
    }

    fn new(survey: Survey, reading: &Reading, pseudonym_key: &Secret) -> Self {
        let hashes: Vec<_> = survey
            .columns
            .par_iter()
            .map(|own| own.values.hash())
            .collect();
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for column in survey.columns {
            if !column.is_forbidden(reading) {
                columns.push(column.values);
                fields.push(Field {
                    name: column.name,
                    kind: column.kind,
                    tier: column.rule.tier.unwrap_or(Tier::Public),
                    bounds: column.rule.bounds,
                    categories: column.rule.categories,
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
            columns.push(column.values.pseudonyms(pseudonym_key));
            fields.push(Field {
                name: column.name,
                kind: Kind::Text,
                tier: Tier::Forbidden,
                bounds: None,
                categories: None,
            });
        }
        Self {
            schema: Schema(fields),
            columns,
            rows: survey.rows,
            person: survey.person,
            content_hash: sha256_hex(hashes.concat()),
        }
    }
}

#[cfg(test)]
impl Table {
    /// A table for tests of other things than loading, which no doubt stops.
    pub fn from_csv(text: &str, reading: &Reading) -> Result<Self> {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, text).expect("written");
        Self::load_as_guessed(&Source::File(file.path().into()), reading)
    }
}

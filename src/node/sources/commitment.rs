//! `dataset_hash`: a salted hash of a table, which its steward can open to an auditor.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::reading::Reading;
use super::related::RelatedSettings;
use super::source::Source;
use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Secret};
use crate::base::util::{folder_of, json_text};
use crate::node::table::{Committed, Table};

const FORMAT: &str = "liop-opening-1";

/// All that an auditor needs, beside the table itself, to compute its hash.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    format: String,
    pub dataset: String,
    pub dataset_hash: String,
    /// The id of a provable dataset's commitment to its columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
    #[serde(with = "hex")]
    salt: [u8; 32],
    reading: Reading,
    /// Each with the bare name of its file, which must stand beside the table's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    related: Vec<RelatedSettings>,
}

/// Each version of a table has its own salt, so opening one opens no other.
pub fn salt(node: &Identity, dataset: &str, content_hash: &str) -> Secret {
    node.secret("commitment", dataset)
        .derive(&[content_hash.as_bytes()])
}

impl Table {
    pub fn commitment(&self, dataset: &str, content_hash: &str, salt: &Secret) -> String {
        let committed = json_text(&(
            dataset,
            Vec::from_iter(self.schema.all().map(|field| &field.name)),
            content_hash,
        ));
        hex::encode(salt.derive(&[committed.as_bytes()]).bytes())
    }
}

impl Opening {
    pub fn new(
        dataset: &str,
        source: &Source,
        reading: Reading,
        related: &[RelatedSettings],
        is_provable: bool,
        node: &Identity,
    ) -> Result<Self> {
        let table = Table::load_as_guessed(source, &reading, related)?;
        let salt = salt(node, dataset, &table.content_hash);
        let dataset_hash = table.commitment(dataset, &table.content_hash, &salt);
        let committed = is_provable.then(|| Committed::new(&table, &reading.columns, &salt));
        Ok(Self {
            commitment: committed.transpose()?.map(|it| it.commitment.id()),
            format: FORMAT.into(),
            dataset: dataset.into(),
            dataset_hash,
            salt: *salt.bytes(),
            reading,
            related: related
                .iter()
                .map(|own| in_folder(own, Path::new("")))
                .collect(),
        })
    }

    pub fn is_private(&self) -> bool {
        self.reading.private
    }

    /// Checks that `source` holds the table, and gives its number of rows.
    pub fn check(&self, source: &Source) -> Result<usize> {
        if self.format != FORMAT {
            return Err(Error::local("the opening is from a later release of liop"));
        }
        let folder = match source {
            Source::File(path) => folder_of(path),
            Source::Query { .. } => Path::new(""),
        };
        let related = Vec::from_iter(self.related.iter().map(|own| in_folder(own, folder)));
        let table = Table::load_as_guessed(source, &self.reading, &related)?;
        let salt = Secret::new(self.salt);
        let hash = table.commitment(&self.dataset, &table.content_hash, &salt);
        if hash != self.dataset_hash {
            return Err(Error::bad_receipt(format!(
                "{source} is not the table with the hash {}",
                self.dataset_hash
            )));
        }
        if let Some(id) = &self.commitment
            && Committed::new(&table, &self.reading.columns, &salt)?
                .commitment
                .id()
                != *id
        {
            return Err(Error::bad_receipt(format!(
                "{source} does not have the columns of the commitment {id}"
            )));
        }
        Ok(table.rows)
    }
}

/// A related table as a file in `folder`. One from a database is taken to be exported as CSV.
fn in_folder(table: &RelatedSettings, folder: &Path) -> RelatedSettings {
    let file = match table.query {
        Some(_) => format!("{}.csv", table.name).into(),
        None => table.path.clone(),
    };
    RelatedSettings {
        path: folder.join(file.file_name().unwrap_or_default()),
        query: None,
        url_env: None,
        ..table.clone()
    }
}

//! How a table spells its common labels, so that sites which spell one differently are not pooled.

use std::collections::BTreeMap;

use arrow_array::Array;

use super::columns::{Column, Table};
use crate::base::error::{Error, Result};
use crate::base::manifest::Spelling;
use crate::base::policy::Policy;
use crate::base::schema::Kind;

/// No label is told of that fewer people have, however low `min_cell` is.
pub const FEWEST_TO_TELL_OF: usize = 5;
/// So many fit in one reply.
const MAX_TOLD: usize = 200_000;

/// By column, every label that enough people have, in order.
#[derive(Default)]
pub struct Spellings(BTreeMap<String, Vec<Spelling>>);

impl Spellings {
    /// For a manifest.
    pub fn listed(&self) -> BTreeMap<String, Vec<Spelling>> {
        let mut listed = BTreeMap::new();
        for (column, all) in &self.0 {
            listed.insert(
                column.clone(),
                all[..all.len().min(Spelling::MOST_LISTED)].to_vec(),
            );
        }
        listed
    }

    pub fn of(&self, column: &str) -> Result<Vec<Spelling>> {
        let all = self.0.get(column).map_or(&[][..], Vec::as_slice);
        if all.len() > MAX_TOLD {
            return Err(Error::invalid(format!(
                "`{column}` has more than {MAX_TOLD} common labels, so the sites cannot check that \
                 they spell them alike. Ask each site by itself"
            )));
        }
        Ok(all.to_vec())
    }
}

impl Table {
    /// A private table tells none, as its manifest may not follow from its values.
    pub fn spellings(&self, policy: &Policy) -> Spellings {
        let mut spellings = Spellings::default();
        if policy.is_private() {
            return spellings;
        }
        let fewest = fewest_people(policy);
        for (field, column) in self.schema.0.iter().zip(&self.columns) {
            if field.kind != Kind::Text || field.is_forbidden() {
                continue;
            }
            let labels = self.common_labels(column, fewest).into_iter();
            let worded = labels.filter(|label| label.contains(char::is_alphabetic));
            let mut own: Vec<_> = worded.map(Spelling::of).collect();
            own.sort_unstable();
            if !own.is_empty() {
                spellings.0.insert(field.name.clone(), own);
            }
        }
        for related in &self.related {
            spellings.0.extend(related.table.spellings(policy).0);
        }
        spellings
    }

    /// The labels of `column` that at least `fewest` people have.
    fn common_labels<'a>(&self, column: &'a Column, fewest: usize) -> Vec<&'a str> {
        let Column::Texts(texts) = column else {
            return Vec::new();
        };
        let people = self.person.map(|at| self.columns[at].keys());
        let mut holders = vec![Vec::new(); texts.values().len()];
        for (row, key) in texts.keys_iter().enumerate() {
            let person = match &people {
                // A row that names nobody may be anybody's.
                Some(people) if people.is_null(row) => continue,
                Some(people) => people.value(row),
                None => row as u32,
            };
            if let Some(own) = key.map(|key| &mut holders[key])
                && own.len() < fewest
                && !own.contains(&person)
            {
                own.push(person);
            }
        }
        let common = (0..holders.len()).filter(|&key| holders[key].len() == fewest);
        common
            .map(|key| Column::dictionary(texts).value(key))
            .collect()
    }
}

/// How many people must share a value for a manifest to tell of it.
pub(super) fn fewest_people(policy: &Policy) -> usize {
    FEWEST_TO_TELL_OF.max(policy.egress.min_cell as usize)
}

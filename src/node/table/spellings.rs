//! How a table spells its common labels, so that an agent can tell whether sites spell them alike.

use std::collections::BTreeMap;

use arrow_array::Array;

use super::columns::{Column, Table};
use crate::base::manifest::Spelling;
use crate::base::policy::Policy;
use crate::base::schema::Kind;

/// No label is told of that fewer people have, however low `min_cell` is.
const FEWEST_PEOPLE: usize = 5;
/// The most that are told of one column.
const MAX_LABELS: usize = 24;

impl Table {
    /// By column. A private table tells none, as its manifest may not follow from its values.
    pub fn spellings(&self, policy: &Policy) -> BTreeMap<String, Vec<Spelling>> {
        let mut spellings = BTreeMap::new();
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
            // Every site keeps the same end of one order, so their lists overlap.
            own.sort_unstable();
            own.truncate(MAX_LABELS);
            if !own.is_empty() {
                spellings.insert(field.name.clone(), own);
            }
        }
        for related in &self.related {
            spellings.extend(related.table.spellings(policy));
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
    FEWEST_PEOPLE.max(policy.egress.min_cell as usize)
}

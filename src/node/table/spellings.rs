//! How a table spells its common labels, so that sites which spell one differently are not pooled.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::Array;

use super::columns::{Column, Table};
use crate::base::error::{Error, Result};
use crate::base::manifest::Spelling;
use crate::base::policy::Policy;
use crate::base::schema::{Kind, Scalar, toml_key};
use crate::query::{Expr, Op, Plan, every_part};

/// No label is told of that fewer people have, however low `min_cell` is.
const FEWEST_PEOPLE: usize = 5;
/// The most that a manifest tells of one column.
const MAX_LABELS: usize = 24;

/// By column, every label that enough people have, in order.
#[derive(Default)]
pub struct Spellings(BTreeMap<String, Vec<Spelling>>);

impl Spellings {
    /// For a manifest. Every site keeps the same end of one order, so their lists overlap.
    pub fn listed(&self) -> BTreeMap<String, Vec<Spelling>> {
        let mut listed = BTreeMap::new();
        for (column, all) in &self.0 {
            listed.insert(column.clone(), all[..all.len().min(MAX_LABELS)].to_vec());
        }
        listed
    }

    /// Refuses a plan that tests for a label, and never in the way that this table writes it.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        for (column, labels) in tested_labels(plan) {
            let own = self.0.get(column).map_or(&[][..], Vec::as_slice);
            let asked: BTreeSet<_> = labels.iter().map(|label| Spelling::of(label)).collect();
            for label in labels {
                let hash = Spelling::of(label).label;
                let from = own.partition_point(|it| it.label < hash);
                let ways = &own[from..own.partition_point(|it| it.label <= hash)];
                if !ways.is_empty() && !ways.iter().any(|way| asked.contains(way)) {
                    return Err(Error::invalid(format!(
                        "this site writes {label:?} in `{column}` in different case or spacing, \
                         and would count nobody for it. Read the column in lower case, or have \
                         each site set `columns.{}.case = \"lower\"`",
                        toml_key(column)
                    )));
                }
            }
        }
        Ok(())
    }
}

/// By column, the texts that a plan tests it for.
fn tested_labels(plan: &Plan) -> BTreeMap<&str, Vec<&str>> {
    let mut tested: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for expr in every_part(plan.expressions()) {
        let constants: Vec<_> = match &expr.op {
            Op::OneOf(members) => members.iter().collect(),
            Op::Compare(op) if !op.orders() => {
                let sides = expr.operands.iter();
                let constants = sides.filter_map(|side| match &side.op {
                    Op::Constant(value) => Some(value),
                    _ => None,
                });
                constants.collect()
            }
            _ => continue,
        };
        for constant in constants {
            let column = expr.operands.iter().find_map(Expr::column);
            if let (Some(column), Scalar::Text(label)) = (column, constant) {
                tested.entry(column).or_default().push(label.as_str());
            }
        }
    }
    tested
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
    FEWEST_PEOPLE.max(policy.egress.min_cell as usize)
}

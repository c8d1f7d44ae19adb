//! Asks for the numbers of a Table 1 in as few plans as hold them, and finds each again.

use std::collections::{BTreeMap, BTreeSet};

use super::summary::{MAX_GROUPS, Summary, too_many_groups};
use super::variable::Part;
use crate::base::error::Result;
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::query::{Expr, MAX_METRICS, Measure, Op, Plan};
use crate::study::answer::Cell;
use crate::study::data::{Data, metric};

/// A part of a variable, by that variable's place.
pub type Wanted = (usize, Part);

pub struct Cells {
    /// By key. A table with no groups has one, whose key is empty.
    pub groups: BTreeMap<Vec<Scalar>, Group>,
    pub may_lack_groups: bool,
}

/// A site that did not show the group counts as having withheld each of its cells.
#[derive(Default)]
pub struct Group {
    pub size: Cell,
    cells: BTreeMap<Wanted, Cell>,
}

impl Cells {
    /// The sites of `left_out` add nothing.
    pub fn ask(
        summary: &Summary,
        wanted: &[Wanted],
        left_out: &BTreeSet<String>,
        data: &mut Data,
    ) -> Result<Self> {
        let mut all = Self {
            groups: BTreeMap::new(),
            may_lack_groups: false,
        };
        for chunk in wanted.chunks(MAX_METRICS - 1) {
            let answer = data.ask(&plan(summary, chunk, left_out, data.is_on_node()))?;
            all.may_lack_groups |= answer.may_lack_groups;
            for row in answer.rows {
                let mut cells = row.cells.into_iter().map(|mut cell| {
                    cell.withheld_by.extend(row.absent.iter().cloned());
                    cell.withheld_by.retain(|site| !left_out.contains(site));
                    cell
                });
                let group = all.groups.entry(row.key).or_default();
                group.size = cells.next().unwrap_or_default();
                group.cells.extend(chunk.iter().copied().zip(cells));
                if all.groups.len() > MAX_GROUPS {
                    return Err(too_many_groups());
                }
            }
        }
        // A group that one plan showed, another may have left out.
        for group in all.groups.values_mut() {
            for &part in wanted {
                group.cells.entry(part).or_insert_with(|| Cell {
                    withheld_by: data.sites().into(),
                    ..Cell::default()
                });
            }
        }
        Ok(all)
    }

    /// The groups that a test compares. Those who lack the grouping value are not one.
    pub fn compared(&self) -> impl Iterator<Item = &Group> {
        let keyed = self.groups.iter();
        keyed.filter_map(|(key, group)| (*key != [Scalar::Null]).then_some(group))
    }

    /// The sites that withheld any of `wanted` in a group that is compared.
    pub fn withholders(&self, wanted: &[Wanted]) -> BTreeSet<String> {
        let cells = self.compared().flat_map(|it| it.all(wanted));
        cells.flat_map(|cell| cell.withheld_by.clone()).collect()
    }
}

impl Group {
    /// Only what was asked for is looked up.
    pub fn get(&self, wanted: Wanted) -> &Cell {
        &self.cells[&wanted]
    }

    pub fn all(&self, wanted: &[Wanted]) -> Vec<&Cell> {
        wanted.iter().map(|&part| self.get(part)).collect()
    }
}

fn plan(
    summary: &Summary,
    wanted: &[Wanted],
    left_out: &BTreeSet<String>,
    is_on_node: bool,
) -> Plan {
    let mut plan = Plan::default();
    plan.filters.extend(summary.filter.clone());
    if !left_out.is_empty() {
        let names = left_out.iter().cloned().map(Scalar::Text).collect();
        let is_left_out = Expr::new(Op::OneOf(names), vec![Expr::of_column(SITE)]);
        plan.filters.push(Expr::new(Op::Not, vec![is_left_out]));
    }
    if let Some((_, key)) = &summary.by {
        plan.keys.push(("group".into(), key.clone()));
    }
    let size = metric("n", Measure::named("count"), Vec::new());
    plan.metrics.push(size);
    for (at, &(variable, part)) in wanted.iter().enumerate() {
        let (measure, argument) = summary.variables[variable].metric(part, is_on_node);
        let name = format!("m{at}");
        plan.metrics.push(metric(name, measure, vec![argument]));
    }
    plan
}

//! Counts the people in each group and each cell, for a table in which somebody has several rows.

use std::collections::BTreeMap;

use super::fits::PEOPLE_PER_TERM;
use super::people::{Headcount, People};
use super::sets::Sets;
use super::standouts;
use crate::base::schema::Scalar;
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::pieces;
use crate::node::engine::vector::BATCH;
use crate::node::refusal::Refusal;
use crate::query::TypedPlan;
use crate::stats::{RestsOn, bins, is_null, registry};

/// A count for the steward stops here.
pub const MOST_PEOPLE_SHOWN: u64 = 1000;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct PeopleInGroup {
    pub key: Vec<Scalar>,
    pub people: u64,
    /// By metric.
    pub cells: Vec<u64>,
    /// By metric and bin, for the bins that hold somebody.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bins: Vec<((usize, usize), u64)>,
    /// By metric: how many people differ from a value that most rows share, if any do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standouts: Vec<Option<u64>>,
}

/// Each count stops once it is enough.
#[derive(Clone)]
pub struct GroupHeadcount {
    pub people: Headcount,
    /// By metric.
    pub cells: Vec<Headcount>,
    /// By metric and bin.
    pub bins: BTreeMap<(usize, usize), Headcount>,
}

/// The plan has been scanned, so its groups are within their limit.
pub fn count(
    program: &Program,
    rests_on: &[RestsOn],
    people: &People,
    min_cell: u64,
) -> BTreeMap<Vec<Scalar>, GroupHeadcount> {
    let nobody = GroupHeadcount {
        people: Headcount::default(),
        cells: vec![Headcount::default(); rests_on.len()],
        bins: BTreeMap::new(),
    };
    let mut groups = Groups::new(program);
    let mut counts = Vec::new();
    for rows in pieces(0..program.rows, BATCH) {
        let selection = groups.select(program, rows.clone());
        counts.resize_with(groups.len(), || nobody.clone());
        for (metric, arguments) in program.arguments.iter().enumerate() {
            let columns: Vec<_> = arguments
                .iter()
                .map(|argument| argument.evaluate(rows.clone()))
                .collect();
            let enough = min_cell.max(PEOPLE_PER_TERM * arguments.len() as u64);
            for (&offset, &group) in selection.offsets.iter().zip(&selection.groups) {
                let person = people.of_row(rows.start as u32 + offset);
                let count = &mut counts[group as usize];
                count.people.add(person, min_cell);
                if columns
                    .iter()
                    .any(|column| is_null(column[offset as usize]))
                {
                    continue;
                }
                count.cells[metric].add(person, enough);
                if let RestsOn::Bins(edges) = rests_on[metric] {
                    let bin = bins::find(edges, columns[0][offset as usize]);
                    count
                        .bins
                        .entry((metric, bin))
                        .or_default()
                        .add(person, min_cell);
                }
            }
        }
    }
    let keyed = counts
        .into_iter()
        .enumerate()
        .filter_map(|(group, count)| Some((groups.key(program, group)?, count)));
    keyed.collect()
}

/// For the steward: the people in each group, and in each of its cells. A count stops at 1,000.
pub fn people_by_cell(plan: &TypedPlan, sets: &Sets) -> Result<Vec<PeopleInGroup>, Refusal> {
    let statistics = registry::of(&plan.source)?;
    let metrics = statistics.iter().zip(&plan.source.metrics);
    let rests_on: Vec<_> = metrics
        .map(|(statistic, metric)| statistic.rests_on(&metric.measure))
        .collect();
    let program = Program::new(plan, &sets.table)?;
    let sets = sets.of(plan.source.table.as_deref())?;
    let counts = count(&program, &rests_on, sets.people(), MOST_PEOPLE_SHOWN);
    let mut standouts = Vec::new();
    for (metric, rests_on) in rests_on.iter().enumerate() {
        standouts.push(match rests_on {
            RestsOn::Powers(_) | RestsOn::Products | RestsOn::Fit => {
                standouts::count(&program, metric, sets.people(), MOST_PEOPLE_SHOWN)
            }
            _ => BTreeMap::new(),
        });
    }
    let groups = counts.into_iter().map(|(key, count)| PeopleInGroup {
        standouts: standouts.iter().map(|own| own.get(&key).copied()).collect(),
        key,
        people: count.people.count(),
        cells: count.cells.iter().map(Headcount::count).collect(),
        bins: count
            .bins
            .iter()
            .map(|(bin, people)| (*bin, people.count()))
            .collect(),
    });
    Ok(groups.collect())
}

//! Finds the numbers that seem to rest on many people and do not. Where most rows of a group give
//! an argument one value, as with `test ? x : 0`, the result tells of the other rows alone.

use std::collections::BTreeMap;

use super::people::{Headcount, People};
use crate::base::schema::Scalar;
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::pieces;
use crate::node::engine::vector::BATCH;
use crate::stats::is_null;

/// One argument of one metric, within one group.
#[derive(Clone, Default)]
struct Tally {
    /// If one value is in most rows, it is this one: Boyer and Moore's majority vote.
    common: f64,
    votes: u64,
    /// The rows with that value, less those with another.
    lead: i64,
    others: Headcount,
}

/// One value that goes into a metric.
struct Seen {
    group: usize,
    argument: usize,
    row: u32,
    value: f64,
}

/// By group: the fewest people who stand apart from the majority in some argument of `metric`.
/// A count stops at `enough`. A group in which nobody does is left out.
pub fn count(
    program: &Program,
    metric: usize,
    people: &People,
    enough: u64,
) -> BTreeMap<Vec<Scalar>, u64> {
    let fresh = vec![Tally::default(); program.arguments[metric].len()];
    let mut groups = Groups::new(program);
    let mut tallies: Vec<Vec<Tally>> = Vec::new();
    visit(program, metric, &mut groups, |seen| {
        if tallies.len() <= seen.group {
            tallies.resize(seen.group + 1, fresh.clone());
        }
        tallies[seen.group][seen.argument].vote(seen.value);
    });
    visit(program, metric, &mut groups, |seen| {
        let tally = &mut tallies[seen.group][seen.argument];
        if seen.value == tally.common {
            tally.lead += 1;
        } else {
            tally.lead -= 1;
            tally.others.add(people.of_row(seen.row), enough);
        }
    });
    let mut fewest = BTreeMap::new();
    for (group, arguments) in tallies.iter().enumerate() {
        let counts = arguments
            .iter()
            .filter(|tally| tally.lead > 0 && tally.others.count() > 0)
            .map(|tally| tally.others.count());
        fewest.extend(groups.key(program, group).zip(counts.min()));
    }
    fewest
}

fn visit(program: &Program, metric: usize, groups: &mut Groups, mut see: impl FnMut(Seen)) {
    for rows in pieces(0..program.rows, BATCH) {
        let selection = groups.select(program, rows.clone());
        let arguments = program.arguments[metric].iter();
        let columns: Vec<_> = arguments.map(|own| own.evaluate(rows.clone())).collect();
        for (&offset, &group) in selection.offsets.iter().zip(&selection.groups) {
            let values = columns.iter().map(|column| column[offset as usize]);
            if values.clone().any(is_null) {
                continue;
            }
            for (argument, value) in values.enumerate() {
                see(Seen {
                    group: group as usize,
                    argument,
                    row: rows.start as u32 + offset,
                    value,
                });
            }
        }
    }
}

impl Tally {
    fn vote(&mut self, value: f64) {
        if self.votes == 0 {
            self.common = value;
        }
        if value == self.common {
            self.votes += 1;
        } else {
            self.votes -= 1;
        }
    }
}

//! Finds the groups of some rows that have enough people.

use std::sync::Arc;

use super::outline::Outline;
use super::parts::Parts;
use super::sets::{Levels, Rows, Subset};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;

/// Each group is compared with every other, so there is a lower limit than for a trusted agent.
pub const MAX_GROUPS: usize = 2000;

pub struct Found {
    pub key: Vec<Scalar>,
    pub rows: Rows,
    /// It is a band of numbers, and the next band is too small to show.
    pub is_beside_a_small_one: bool,
}

/// The groups of a set of rows that have enough people.
pub struct Grouping {
    pub groups: Vec<Found>,
    pub leaves_rows_out: bool,
}

/// A group that is to be judged.
pub struct Candidate {
    pub found: Found,
    /// The conditions that make it up.
    pub subsets: Vec<Subset>,
    /// The rows of those that have enough people.
    pub size: u64,
}

impl Candidate {
    /// A group that only just has enough people, from several small parts, must leave no more trace
    /// in the history than one that has too few. So it is none.
    pub fn of(found: Found, outline: &Outline, parts: &Parts) -> Result<Option<Self>, Refusal> {
        parts.check_time()?;
        let sets = parts.sets;
        let subsets = sets.subsets(outline.group(&found.key, sets.schema()).unwrap_or_default())?;
        let rows = subsets.iter().map(|subset| &subset.rows);
        let large = rows.filter(|rows| sets.people().are_at_least(parts.min_cell, rows));
        let size = large.map(|rows| rows.len()).sum();
        Ok((size > 0 || outline.keys.is_empty()).then_some(Self {
            found,
            subsets,
            size,
        }))
    }
}

pub fn group(rows: Rows, levels: &[Arc<Levels>], parts: &Parts) -> Result<Grouping, Refusal> {
    let people = parts.sets.people();
    let total = rows.len();
    let mut groups = vec![Found {
        key: Vec::new(),
        rows,
        is_beside_a_small_one: false,
    }];
    for levels in levels {
        let large: Vec<_> = levels
            .iter()
            .filter(|(_, rows)| people.are_at_least(parts.min_cell, rows))
            .collect();
        let mut finer = Vec::new();
        for group in groups {
            parts.check_time()?;
            for (level, rows) in &large {
                let rows = if group.rows.len() == parts.sets.table.rows as u64 {
                    Arc::clone(rows)
                } else {
                    Arc::new(&*group.rows & &***rows)
                };
                if people.are_at_least(parts.min_cell, &rows) {
                    let key = group.key.iter().chain([*level]).cloned().collect();
                    let is_beside_a_small_one = group.is_beside_a_small_one
                        || has_a_small_neighbour(level, levels, &group.rows, parts);
                    finer.push(Found {
                        key,
                        rows,
                        is_beside_a_small_one,
                    });
                }
            }
        }
        groups = finer;
    }
    let placed: u64 = groups.iter().map(|group| group.rows.len()).sum();
    Ok(Grouping {
        groups,
        leaves_rows_out: placed < total,
    })
}

fn has_a_small_neighbour(level: &Scalar, levels: &Levels, among: &Rows, parts: &Parts) -> bool {
    let below = levels.range(..level).next_back();
    let above = levels.range(level..).nth(1);
    below.into_iter().chain(above).any(|(next, rows)| {
        let few = 1..parts.min_cell;
        matches!(next, Scalar::Number(_)) && few.contains(&rows.intersection_len(among))
    })
}

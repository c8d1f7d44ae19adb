//! Which groups a private answer lists, and which group each row is in.

use std::collections::BTreeMap;

use rand::CryptoRng;
use rayon::prelude::*;

use super::declared::categories;
use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::{SPAN, pieces};
use crate::node::engine::vector::BATCH;
use crate::query::{Plan, texts_of};
use crate::stats::Group;
use crate::stats::private::Noise;

const MAX_KEY_BYTES: usize = 1024;
/// The group of a row that does not count.
pub const DROPPED: u32 = u32::MAX;

pub type Key = Vec<Scalar>;

/// Vets the texts of a key that has passed the threshold.
pub type MayLeave<'a> = &'a dyn Fn(Vec<&str>) -> bool;

pub enum Keys {
    /// Public, in order, and all listed.
    Declared(Vec<Key>),
    /// Listed only if the noisy number of people in the group reaches a threshold.
    Found { most: usize },
}

/// Keys in order, and the place among them of each row.
pub struct Grouping {
    pub keys: Vec<Key>,
    pub group_of: Vec<u32>,
}

impl Keys {
    /// `most` is the number of groups that the plan's metrics leave room for.
    pub fn new(plan: &Plan, schema: &Schema, most: usize) -> Result<Self> {
        if most == 0 {
            return Err(Error::invalid(
                "these metrics are too many for one private answer; use fewer",
            ));
        }
        let lists: Option<Vec<_>> = plan
            .keys
            .iter()
            .map(|(_, key)| categories(key, schema))
            .collect();
        let Some(lists) = lists else {
            return Ok(Self::Found { most });
        };
        let mut keys = vec![Vec::new()];
        for list in lists {
            if keys.len() * list.len() > most {
                return Err(Error::invalid(format!(
                    "these keys make more than the {most} groups that these metrics allow; use \
                     fewer"
                )));
            }
            keys = extended(&keys, &list);
        }
        Ok(Self::Declared(keys))
    }

    /// The keys that are listed whatever the rows are.
    pub fn declared(&self) -> Option<&[Key]> {
        match self {
            Self::Declared(keys) => Some(keys),
            Self::Found { .. } => None,
        }
    }

    /// The most groups that an answer can have.
    pub fn most(&self) -> usize {
        match self {
            Self::Declared(keys) => keys.len(),
            Self::Found { most } => *most,
        }
    }

    /// The time to allow for one pass, in units of the steward's `reply_ms`, given the operations
    /// on each row and the tallies of each group.
    pub fn effort(&self, plan: &Plan, per_row: usize, width: usize) -> usize {
        let declared = self
            .declared()
            .map_or(0, |keys| keys.len() * plan.keys.len());
        1 + per_row / 50
            + plan.texts().count() / 500
            + declared / 2000
            + self.most() * width / 50_000
    }

    /// The declared keys, or else all that occur. A row's fate follows from that row alone.
    pub fn group(&self, program: &Program) -> Grouping {
        let mut group_of = vec![DROPPED; program.rows];
        let spans = group_of.par_chunks_mut(SPAN).enumerate();
        let spans: Vec<_> = spans
            .map(|(span, own)| group_span(program, span * SPAN, own))
            .collect();
        let mut all = Groups::new(program);
        let mut adopted = Vec::new();
        for span in spans {
            adopted.push(
                (0..span.len())
                    .map(|group| all.adopt(&span, group))
                    .collect::<Vec<_>>(),
            );
        }
        let seen: Vec<_> = (0..all.len())
            .map(|group| all.key(program, group))
            .collect();
        let keys = match self {
            Self::Declared(keys) => keys.clone(),
            Self::Found { .. } => {
                let mut keys: Vec<_> = seen
                    .iter()
                    .flatten()
                    .filter(|key| is_short(key))
                    .cloned()
                    .collect();
                keys.sort();
                keys.dedup();
                keys
            }
        };
        let places: Vec<_> = seen
            .iter()
            .map(|key| place_among(&keys, key.as_ref()))
            .collect();
        for (own, adopted) in group_of.chunks_mut(SPAN).zip(adopted) {
            renumber(
                own,
                &adopted
                    .iter()
                    .map(|&group| places[group])
                    .collect::<Vec<_>>(),
            );
        }
        Grouping { keys, group_of }
    }
}

/// Decides which of the keys that were found are listed.
pub struct Threshold<'a> {
    pub noise: Noise,
    pub least: i128,
    pub most: usize,
    pub may_leave: MayLeave<'a>,
}

impl Grouping {
    /// The rows in each group.
    pub fn sizes(&self) -> Vec<i128> {
        let mut sizes = vec![0; self.keys.len()];
        for &group in self.group_of.iter().filter(|&&group| group != DROPPED) {
            sizes[group as usize] += 1;
        }
        sizes
    }

    /// Drops each group whose noisy size is below the threshold, and gives the others' noisy sizes.
    pub fn keep_large(
        &mut self,
        sizes: &[i128],
        threshold: &Threshold,
        rng: &mut impl CryptoRng,
    ) -> Vec<i128> {
        let mut passed = Vec::new();
        // A group with no size must have no chance: its key could be one person's, past their
        // limit.
        for (group, &size) in sizes.iter().enumerate().filter(|(_, size)| **size > 0) {
            let noisy = threshold.noise.add_to(size, rng);
            if noisy >= threshold.least {
                passed.push((group, noisy));
            }
        }
        passed.sort_by_key(|(_, size)| -size);
        passed.truncate(threshold.most);
        passed.retain(|(group, _)| (threshold.may_leave)(texts_of(&self.keys[*group]).collect()));
        let passed: BTreeMap<_, _> = passed.into_iter().collect();
        let mut places = vec![DROPPED; self.keys.len()];
        for (place, &group) in passed.keys().enumerate() {
            places[group] = place as u32;
        }
        renumber(&mut self.group_of, &places);
        self.keys = passed
            .keys()
            .map(|&group| self.keys[group].clone())
            .collect();
        passed.into_values().collect()
    }
}

/// Each key, followed by each of these levels.
pub fn extended(keys: &[Key], levels: &[Scalar]) -> Vec<Key> {
    let mut longer = Vec::new();
    for key in keys {
        longer.extend(
            levels
                .iter()
                .map(|last| [key, std::slice::from_ref(last)].concat()),
        );
    }
    longer
}

pub fn empty_group(key: &Key) -> Group {
    Group {
        key: key.clone(),
        rows: None,
        states: Vec::new(),
    }
}

pub fn place_among(keys: &[Key], key: Option<&Key>) -> u32 {
    let place = key.and_then(|key| keys.binary_search(key).ok());
    place.map_or(DROPPED, |place| place as u32)
}

/// Numbers the groups of the rows from `first` on, in the order first seen.
fn group_span(program: &Program, first: usize, group_of: &mut [u32]) -> Groups {
    let mut groups = Groups::new(program);
    for rows in pieces(0..group_of.len(), BATCH) {
        let selection = groups.select(program, first + rows.start..first + rows.end);
        for (offset, group) in selection.offsets.into_iter().zip(selection.groups) {
            group_of[rows.start + offset as usize] = group;
        }
    }
    groups
}

fn renumber(group_of: &mut [u32], places: &[u32]) {
    for group in group_of {
        *group = places.get(*group as usize).copied().unwrap_or(DROPPED);
    }
}

fn is_short(key: &Key) -> bool {
    texts_of(key).map(str::len).sum::<usize>() <= MAX_KEY_BYTES
}

//! Gives each distinct combination of keys a number, in the order first seen.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;

use super::compile::Program;
use crate::base::schema::Scalar;
use crate::stats::{Selection, identity};

/// Whole keys below this, under the first few groups, are found without hashing.
const DIRECT: usize = 256;
const UNSEEN: u32 = u32::MAX;

/// One level for each key. A group at a level is a group of the level before, and a value.
pub struct Groups(Vec<Level>);

#[derive(Default)]
struct Level {
    direct: Vec<u32>,
    hashed: HashMap<(u32, u64), u32, RandomState>,
    members: Vec<(u32, f64)>,
}

impl Groups {
    pub fn new(program: &Program) -> Self {
        Self(program.keys.iter().map(|_| Level::default()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.last().map_or(1, |level| level.members.len())
    }

    pub fn select(&mut self, program: &Program, rows: Range<usize>) -> Selection {
        let mut offsets: Vec<u32> = (0..rows.len() as u32).collect();
        if let Some(only) = &program.only {
            let start = rows.start as u32;
            offsets = only
                .range(start..rows.end as u32)
                .map(|row| row - start)
                .collect();
        } else if let Some(filter) = &program.filter {
            // Without a branch, which would be guessed wrong half the time.
            let mut kept = 0;
            for (offset, passes) in filter.evaluate(rows.clone()).into_iter().enumerate() {
                offsets[kept] = offset as u32;
                kept += usize::from(passes == 1.0);
            }
            offsets.truncate(kept);
        }
        let mut groups = vec![0; offsets.len()];
        for (level, key) in self.0.iter_mut().zip(&program.keys) {
            let values = key.vector.evaluate(rows.clone());
            for (group, &offset) in groups.iter_mut().zip(&offsets) {
                *group = level.find(*group, values[offset as usize]);
            }
        }
        Selection { offsets, groups }
    }

    /// The number here of a group of `other`.
    pub fn adopt(&mut self, other: &Self, group: usize) -> usize {
        let levels = self.0.iter_mut().zip(other.values(group));
        levels.fold(0, |parent, (level, value)| level.find(parent, value)) as usize
    }

    /// A group's keys, unless one is NaN or infinite.
    pub fn key(&self, program: &Program, group: usize) -> Option<Vec<Scalar>> {
        program
            .keys
            .iter()
            .zip(self.values(group))
            .map(|(key, value)| key.decode(value))
            .collect()
    }

    fn values(&self, mut group: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.0.len()];
        for (level, value) in self.0.iter().zip(&mut values).rev() {
            let (parent, own) = level.members[group];
            group = parent as usize;
            *value = own;
        }
        values
    }
}

impl Level {
    #[inline(always)]
    fn find(&mut self, parent: u32, value: f64) -> u32 {
        let small = value as u8;
        let slot = (f64::from(small) == value && (parent as usize) < DIRECT)
            .then(|| parent as usize * DIRECT + usize::from(small));
        match slot.and_then(|slot| self.direct.get(slot)) {
            Some(&group) if group != UNSEEN => group,
            _ => self.find_slowly(parent, value, slot),
        }
    }

    fn find_slowly(&mut self, parent: u32, value: f64, slot: Option<usize>) -> u32 {
        let bits = identity(value);
        let group = *self.hashed.entry((parent, bits)).or_insert_with(|| {
            self.members.push((parent, f64::from_bits(bits)));
            self.members.len() as u32 - 1
        });
        if let Some(slot) = slot {
            self.direct.resize(self.direct.len().max(slot + 1), UNSEEN);
            self.direct[slot] = group;
        }
        group
    }
}

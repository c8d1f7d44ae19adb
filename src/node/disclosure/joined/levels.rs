//! Agrees on the values that a group key has, so that the agent learns no rare one.
//!
//! The sites first count their people in buckets, by a hash that only they know. A value whose
//! buckets are all crowded then goes into a sketch with its text. So a rare value seldom reaches
//! even the other sites, and however many there are, they take no room.

use super::super::literal::{Id, Split, id_of};
use super::facts::{Known, Own};
use super::room::Room;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::schema::Scalar;
use crate::base::util::json_text;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, CountAt, CountsAt, Sketch, Totals, WordsAt};

/// A value has one bucket in each of these rows.
const ROWS: usize = 2;
const BUCKETS: usize = 768;
const MOST_LEVELS: usize = 400;
const FEWEST_IN_A_SKETCH: usize = 16;
/// Of a value as JSON.
const LABEL_BYTES: usize = 105;
/// No JSON starts with it. A hash of a value that is too long follows.
const TOO_LONG: u8 = b'!';

pub struct Buckets {
    id: Id,
    key: Secret,
    /// Each of this site's values, with its people.
    own: Vec<(Vec<u8>, u64)>,
    counts: CountsAt,
    has_too_many: CountAt,
}

pub struct Labels {
    id: Id,
    sketch: Sketch,
    words: WordsAt,
}

impl Buckets {
    pub fn ask(split: &Split, own: &Own, room: &Room, batch: &mut Batch) -> Result<Self, Refusal> {
        let id = id_of(split);
        batch.describe(id);
        let levels = match own.sets.levels(split) {
            Err(Refusal::TooManyGroups(_)) => None,
            levels => Some(levels?),
        };
        let has_too_many = batch.flag(levels.is_none());
        let key = room.key("buckets", id);
        let mut counts = vec![0; ROWS * BUCKETS];
        let mut labels = Vec::new();
        for (level, rows) in levels.iter().flat_map(|levels| levels.iter()) {
            let people = own.sets.people().count_up_to(own.min_cell, rows.iter());
            let label = label(level, &key);
            for bucket in buckets(&label, &key) {
                counts[bucket] += people;
            }
            labels.push((label, people));
        }
        Ok(Self {
            id,
            key,
            own: labels,
            counts: batch.counts(counts),
            has_too_many,
        })
    }

    /// About how many different values the joined table has.
    pub fn values(&self, totals: &Totals) -> usize {
        let first_row = &totals.counts(self.counts)[..BUCKETS];
        first_row.iter().filter(|people| **people > 0).count()
    }

    pub fn follow_up(
        self,
        totals: &Totals,
        min_cell: u64,
        batch: &mut Batch,
    ) -> Result<Labels, Refusal> {
        let counts = totals.counts(self.counts);
        let rows = counts.chunks(BUCKETS);
        let crowded = rows.map(|row| row.iter().filter(|it| **it >= min_cell).count());
        let crowded = crowded.max().unwrap_or(0);
        if crowded > MOST_LEVELS || totals.any(self.has_too_many) {
            return Err(too_many().into());
        }
        // Some values share a bucket, and some rare ones fall into crowded buckets.
        let capacity = (crowded + crowded / 2).max(FEWEST_IN_A_SKETCH);
        let key = self.key.derive(&[b"sketch"]);
        let sketch = Sketch::new(key, capacity.next_power_of_two(), LABEL_BYTES);
        let common = self.own.iter().filter(|(label, _)| {
            let mut own = buckets(label, &self.key).into_iter();
            own.all(|bucket| counts[bucket] >= min_cell)
        });
        let words = sketch.write(common.map(|(label, people)| (&label[..], *people)));
        Ok(Labels {
            id: self.id,
            sketch,
            words: batch.words(words),
        })
    }
}

impl Labels {
    pub fn read(self, totals: &Totals, min_cell: u64, known: &mut Known) -> Result<(), Refusal> {
        let counts = self.sketch.read(totals.words(self.words));
        let mut levels = Vec::new();
        for (label, people) in counts.ok_or_else(too_many)? {
            if people >= min_cell {
                levels.push(serde_json::from_slice(&label).map_err(|_| {
                    Error::invalid(format!(
                        "in a consortium, a value of a group key has at most {} bytes. Group by \
                         a slice of it",
                        LABEL_BYTES - 2
                    ))
                })?);
            }
        }
        known.levels.insert(self.id, levels);
        Ok(())
    }
}

fn too_many() -> Error {
    Error::invalid(format!(
        "a group key has too many different values for the sites to agree on. It may have up to \
         about {MOST_LEVELS}, or a thousand if most are rare; group by bands or categories"
    ))
}

/// The value as JSON, with spaces after it.
fn label(level: &Scalar, key: &Secret) -> Vec<u8> {
    let mut label = json_text(level).into_bytes();
    if label.len() > LABEL_BYTES {
        label = [&[TOO_LONG][..], key.derive(&[&label]).bytes()].concat();
    }
    label.resize(LABEL_BYTES, b' ');
    label
}

fn buckets(label: &[u8], key: &Secret) -> [usize; ROWS] {
    let hash = key.derive(&[label]);
    let (words, _) = hash.bytes().as_chunks::<4>();
    std::array::from_fn(|row| row * BUCKETS + u32::from_le_bytes(words[row]) as usize % BUCKETS)
}

//! Counts by a label that only some sites know, in a vector whose length does not depend on the
//! labels: an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011). The sketches of
//! several sites add up to that of all their labels.

use std::collections::BTreeMap;

use super::field::Element;
use crate::base::keys::Secret;

/// A label has one slot in each of these parts.
const PARTS: usize = 5;
const FEWEST_SLOTS_IN_A_PART: usize = 16;
/// So many fit in one element.
const BYTES_IN_A_WORD: usize = 15;
/// A slot starts with its count and a check. The words of the label follow.
const HEAD: usize = 2;

/// The shape of a sketch, and the key that places its labels.
pub struct Sketch {
    key: Secret,
    slots_in_a_part: usize,
    label_bytes: usize,
}

impl Sketch {
    /// For up to `capacity` different labels, each of just `label_bytes` bytes. Reading one that
    /// is full fails about once in 10,000 keys.
    pub fn new(key: Secret, capacity: usize, label_bytes: usize) -> Self {
        Self {
            key,
            slots_in_a_part: FEWEST_SLOTS_IN_A_PART.max(capacity.div_ceil(2)),
            label_bytes,
        }
    }

    pub fn words(&self) -> usize {
        PARTS * self.slots_in_a_part * self.slot_words()
    }

    /// Each label has `label_bytes` bytes, and a count above 0.
    pub fn write<'a>(&self, counts: impl IntoIterator<Item = (&'a [u8], u64)>) -> Vec<Element> {
        let mut words = vec![Element::ZERO; self.words()];
        for (label, count) in counts {
            self.add(&mut words, label, count.into());
        }
        words
    }

    /// The count of each label. It gives nothing if there are too many to tell apart.
    pub fn read(&self, words: &[Element]) -> Option<BTreeMap<Vec<u8>, u64>> {
        let mut words = words.to_vec();
        let slots = words.len() / self.slot_words();
        let mut counts = BTreeMap::new();
        let mut waiting: Vec<_> = (0..slots).collect();
        while let Some(slot) = waiting.pop() {
            let start = slot * self.slot_words();
            let Some((label, count)) = self.only_label(&words[start..start + self.slot_words()])
            else {
                continue;
            };
            waiting.extend(self.add(&mut words, &label, -Element::from(count)));
            // Only a site that lies can make a label come up twice, and the loop endless.
            if counts.insert(label, count).is_some() || counts.len() > slots {
                return None;
            }
        }
        let is_empty = words.iter().all(|word| *word == Element::ZERO);
        is_empty.then_some(counts)
    }

    fn slot_words(&self) -> usize {
        HEAD + self.label_bytes.div_ceil(BYTES_IN_A_WORD)
    }

    /// Gives the slots that it changed.
    fn add(&self, words: &mut [Element], label: &[u8], count: Element) -> [usize; PARTS] {
        let (check, slots) = self.hashes(label);
        let mut entry = vec![count, count * check];
        for chunk in label.chunks(BYTES_IN_A_WORD) {
            let mut bytes = [0; Element::BYTES];
            bytes[..chunk.len()].copy_from_slice(chunk);
            entry.push(count * Element::new(u128::from_le_bytes(bytes)));
        }
        for slot in slots {
            for (word, own) in words[slot * self.slot_words()..].iter_mut().zip(&entry) {
                *word += *own;
            }
        }
        slots
    }

    fn only_label(&self, slot: &[Element]) -> Option<(Vec<u8>, u64)> {
        let count = u64::try_from(slot[0].value()).ok().filter(|it| *it > 0)?;
        let inverse = slot[0].inverse();
        let mut label = Vec::new();
        for word in &slot[HEAD..] {
            label.extend(&(*word * inverse).value().to_le_bytes()[..BYTES_IN_A_WORD]);
        }
        label.truncate(self.label_bytes);
        (slot[1] * inverse == self.hashes(&label).0).then_some((label, count))
    }

    /// A label's check, and its slots.
    fn hashes(&self, label: &[u8]) -> (Element, [usize; PARTS]) {
        let hash = self.key.derive(&[label]);
        let (check, places) = hash.bytes().split_at(Element::BYTES);
        let slots = std::array::from_fn(|part| {
            let bytes = [
                places[3 * part],
                places[3 * part + 1],
                places[3 * part + 2],
                0,
            ];
            part * self.slots_in_a_part + u32::from_le_bytes(bytes) as usize % self.slots_in_a_part
        });
        (Element::read(check)[0], slots)
    }
}

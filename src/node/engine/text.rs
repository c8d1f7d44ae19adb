//! Text in plans. Each operation is done once for each distinct text, and rows only look its result
//! up.

use std::collections::HashMap;

use arrow_array::{Array, LargeStringArray};

use super::vector::{BATCH, Vector};
use crate::stats::{NULL, identity};

/// A text expression: a place in `domain`, where each text that it can give stands once.
pub struct Texts {
    pub domain: LargeStringArray,
    pub place: Vector,
}

impl Texts {
    pub fn constant(text: &str) -> Self {
        Self {
            domain: vec![text].into(),
            place: Vector::Constant(0.0),
        }
    }

    pub fn null() -> Self {
        Self {
            domain: LargeStringArray::new_null(0),
            place: Vector::Constant(NULL),
        }
    }

    pub fn each(&self) -> impl Iterator<Item = &str> {
        (0..self.domain.len()).map(|at| self.domain.value(at))
    }

    pub fn numbers(self, f: impl Fn(&str) -> f64) -> Vector {
        Vector::Lookup(self.each().map(f).collect(), Box::new(self.place))
    }

    /// Null in place of each text that is not `kept`.
    pub fn keeping(self, kept: impl Fn(&str) -> bool) -> Self {
        let places = self
            .each()
            .enumerate()
            .map(|(at, text)| if kept(text) { at as f64 } else { NULL })
            .collect();
        Self {
            place: Vector::Lookup(places, Box::new(self.place)),
            domain: self.domain,
        }
    }

    /// Null where `f` gives no text.
    pub fn mapped(self, f: impl Fn(&str) -> Option<String>) -> Self {
        Self::listed(self.each().map(f).collect(), self.place)
    }

    /// The text at each `place` in a list, which may repeat itself.
    pub fn listed(texts: Vec<Option<String>>, place: Vector) -> Self {
        let (domain, places) = distinct(texts.iter().flatten().map(String::as_str), false);
        let mut places = places.into_iter();
        let all = texts
            .iter()
            .map(|text| text.as_ref().and_then(|_| places.next()).unwrap_or(NULL));
        Self {
            place: Vector::Lookup(all.collect(), Box::new(place)),
            domain,
        }
    }

    /// What `spell` makes of the numbers on all `rows`.
    pub fn of_numbers(
        numbers: &Vector,
        rows: usize,
        spell: impl Fn(f64) -> Option<String>,
    ) -> Self {
        let mut known = HashMap::with_hasher(foldhash::fast::RandomState::default());
        let mut texts = Vec::new();
        let mut places = Vec::with_capacity(rows);
        for start in (0..rows).step_by(BATCH) {
            for x in numbers.evaluate(start..rows.min(start + BATCH)) {
                places.push(*known.entry(identity(x)).or_insert_with(|| {
                    texts.push(spell(x));
                    (texts.len() - 1) as f64
                }));
            }
        }
        Self::listed(texts, Vector::Stored(places.into()))
    }

    /// Both as places in one domain. If that is `sorted`, places compare as JavaScript compares the
    /// texts.
    pub fn shared(pair: [Self; 2], sorted: bool) -> (LargeStringArray, [Vector; 2]) {
        let (domain, mut first) = distinct(pair[0].each().chain(pair[1].each()), sorted);
        let second = first.split_off(pair[0].domain.len());
        let [a, b] = pair.map(|texts| Box::new(texts.place));
        (
            domain,
            [Vector::Lookup(first, a), Vector::Lookup(second, b)],
        )
    }
}

/// The distinct texts, and the place among them of each one given.
fn distinct<'a>(
    texts: impl Iterator<Item = &'a str>,
    sorted: bool,
) -> (LargeStringArray, Vec<f64>) {
    let texts: Vec<_> = texts.collect();
    let mut places = HashMap::new();
    let mut domain: Vec<_> = texts
        .iter()
        .copied()
        .filter(|text| places.insert(*text, 0.0).is_none())
        .collect();
    if sorted {
        domain.sort_unstable_by(|a, b| a.encode_utf16().cmp(b.encode_utf16()));
    }
    places.extend(
        domain
            .iter()
            .enumerate()
            .map(|(at, text)| (*text, at as f64)),
    );
    (
        domain.into(),
        texts.iter().map(|text| places[text]).collect(),
    )
}

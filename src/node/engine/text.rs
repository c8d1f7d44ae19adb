//! Text in plans. Each operation is done once for each distinct text, and rows only look its result
//! up.

use std::collections::HashMap;

use arrow_array::{Array, LargeStringArray};

use super::vector::Vector;
use crate::stats::NULL;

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

    pub fn mapped(self, f: impl Fn(&str) -> String) -> Self {
        let mapped: Vec<_> = self.each().map(f).collect();
        let (domain, places) = distinct(mapped.iter().map(String::as_str), false);
        Self {
            domain,
            place: Vector::Lookup(places, Box::new(self.place)),
        }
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

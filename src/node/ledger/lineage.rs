//! Which tables hold the same people, and so share one privacy budget.

use std::collections::HashSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::node::table::{Column, Table};

/// Of a wide table's columns, this many are remembered.
const MAX_MARKS: usize = 64;
/// A column with this many different values is known by them, in any order.
const MANY_VALUES: usize = 10;
/// One with fewer is known by their order, if it changes from one row to the next this often.
const MANY_CHANGES: usize = 24;
/// A column that repeats itself after at most this many rows follows a design, and not its people.
const LONGEST_PATTERN: usize = 64;

/// A private table's name, file and content hash. Tables that share any of the three share a
/// budget.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineage(pub [String; 3]);

impl Lineage {
    /// This table, and each of the `known` ones that is linked to it through any others.
    pub fn kin<'a>(&'a self, known: &'a [Self]) -> Vec<&'a Self> {
        let mut kin = vec![self];
        let mut parts: HashSet<_> = self.parts().collect();
        let mut others: Vec<_> = known.iter().filter(|other| *other != self).collect();
        loop {
            let is_linked = |other: &&Self| other.parts().any(|part| parts.contains(&part));
            let (linked, rest): (Vec<_>, Vec<_>) = others.into_iter().partition(is_linked);
            if linked.is_empty() {
                return kin;
            }
            parts.extend(linked.iter().flat_map(|&other| other.parts()));
            kin.extend(linked);
            others = rest;
        }
    }

    /// This lineage, and others that link its name to whatever else tells its people: its telling
    /// columns, and the steward's label for them. Nothing is ever charged to those others.
    pub fn with_links(&self, table: &Table, population: Option<&str>) -> Vec<Self> {
        let related = table.related.iter().flat_map(|it| &it.table.columns);
        let columns = Vec::from_iter(table.columns.iter().chain(related).zip(table.schema.all()));
        // Pseudonyms differ from one dataset to the next.
        let open = columns
            .into_par_iter()
            .filter(|(_, field)| !field.is_forbidden());
        let mut marks: Vec<_> = open
            .filter_map(|(column, _)| mark(&cells(column)))
            .collect();
        marks.sort();
        marks.truncate(MAX_MARKS);
        marks.extend(population.map(|label| format!("population {label}")));
        let links = marks
            .into_iter()
            .map(|mark| Self([self.0[0].clone(), mark.clone(), mark]));
        [self.clone()].into_iter().chain(links).collect()
    }

    fn parts(&self) -> impl Iterator<Item = (usize, &String)> {
        self.0.iter().enumerate()
    }
}

/// What a column is known by, unless a table of other people could well have the same column.
fn mark(cells: &[u64]) -> Option<String> {
    if follows_a_pattern(cells) {
        return None;
    }
    let mut values = HashSet::new();
    let has_many_values = cells
        .iter()
        .any(|cell| values.insert(cell) && values.len() >= MANY_VALUES);
    let hash = if has_many_values {
        cells
            .iter()
            .fold(0, |sum: u64, &cell| sum.wrapping_add(mixed(cell)))
    } else if cells.windows(2).filter(|pair| pair[0] != pair[1]).count() >= MANY_CHANGES {
        cells.iter().fold(0, |hash, &cell| mixed(hash ^ cell))
    } else {
        return None;
    };
    Some(format!("column {hash:016x}"))
}

/// Whether it numbers its rows, or goes round a short cycle.
fn follows_a_pattern(cells: &[u64]) -> bool {
    let counts_up = cells
        .windows(2)
        .all(|pair| f64::from_bits(pair[1]) - f64::from_bits(pair[0]) == 1.0);
    let mut periods = 1..=LONGEST_PATTERN.min(cells.len() / 2);
    counts_up || periods.any(|period| cells[period..] == cells[..cells.len() - period])
}

/// A word for each cell that is not null. It is the same whether or not a type was declared.
fn cells(column: &Column) -> Vec<u64> {
    match column {
        Column::Numbers(numbers) => numbers.iter().flatten().map(word_of_number).collect(),
        Column::Booleans(booleans) => booleans
            .iter()
            .flatten()
            .map(|truth| word_of_number(truth.into()))
            .collect(),
        Column::Texts(texts) => {
            let dictionary = Column::dictionary(texts).iter();
            let words: Vec<_> = dictionary
                .map(|text| word_of_text(text.unwrap_or("")))
                .collect();
            texts
                .keys()
                .iter()
                .flatten()
                .map(|key| words[key as usize])
                .collect()
        }
    }
}

fn word_of_number(x: f64) -> u64 {
    (x + 0.0).to_bits()
}

fn word_of_text(text: &str) -> u64 {
    match (text.parse(), text.parse::<bool>()) {
        (Ok(x), _) => word_of_number(x),
        (_, Ok(truth)) => word_of_number(truth.into()),
        _ => Sha256::digest(text)[..8]
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// SplitMix64's step. Marks are stored, so this never changes.
fn mixed(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

//! The regions into which tests of one column have cut a set of rows. Counts on both sides of each
//! cut are known, so the size of each region is too: two thresholds with one person between them
//! count that person.

use std::collections::{BTreeSet, HashMap, HashSet};

use roaring::RoaringBitmap;

use super::literal::Id;
use super::people::People;
use super::sets::{Rows, bytes_of};
use super::span::Added;

#[derive(Default)]
pub struct Cuts {
    /// By the columns that were tested, and the size of the set that was cut.
    lines: HashMap<(BTreeSet<String>, u64), Vec<Line>>,
    known: HashSet<Id>,
}

pub struct Cut<'a> {
    pub id: Id,
    pub columns: &'a BTreeSet<String>,
    pub whole: &'a Rows,
    /// The rows that pass the test. Those outside `whole` do not matter.
    pub inside: &'a RoaringBitmap,
}

struct Line {
    whole: Rows,
    regions: Vec<RoaringBitmap>,
}

impl Cuts {
    /// Makes the cut, unless it would leave a region of fewer than `least` people.
    pub fn add(&mut self, cut: &Cut, people: &People, least: u64) -> Added {
        if cut.whole.is_empty() || self.known.contains(&cut.id) {
            return Added::Known;
        }
        let line = self.line(cut);
        let mut halves = Vec::new();
        let mut unplaced = cut.whole.intersection_len(cut.inside);
        for (at, region) in line.regions.iter().enumerate() {
            if unplaced == 0 {
                break;
            }
            let shared = region.intersection_len(cut.inside);
            unplaced -= shared;
            if shared == 0 || shared == region.len() {
                continue;
            }
            let inside = region & cut.inside;
            let leaves_enough = people.surely_reach(least, region.len() - shared)
                || people.are_at_least(least, &(region - cut.inside));
            if !leaves_enough || !people.are_at_least(least, &inside) {
                return Added::Refused;
            }
            halves.push((at, inside));
        }
        let added = if halves.is_empty() {
            Added::Known
        } else {
            Added::New
        };
        for (at, inside) in halves {
            line.regions[at] -= &inside;
            line.regions.push(inside);
        }
        self.known.insert(cut.id);
        added
    }

    pub fn bytes(&self) -> usize {
        let lines = self.lines.values().flatten();
        let regions = lines.flat_map(|line| line.regions.iter().chain([&*line.whole]));
        regions.map(bytes_of).sum::<usize>() + 32 * self.known.len()
    }

    /// A set is found by its rows, however it was spelled.
    fn line(&mut self, cut: &Cut) -> &mut Line {
        let lines = self
            .lines
            .entry((cut.columns.clone(), cut.whole.len()))
            .or_default();
        let at = lines
            .iter()
            .position(|line| line.whole == *cut.whole)
            .unwrap_or_else(|| {
                lines.push(Line {
                    whole: Rows::clone(cut.whole),
                    regions: vec![RoaringBitmap::clone(cut.whole)],
                });
                lines.len() - 1
            });
        &mut lines[at]
    }
}

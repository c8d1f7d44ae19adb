//! The questions of which an agent may ask only so many, since each can give one value away.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::literal::Id;
use super::span::Added;

const ROUNDING: f64 = 1e-9;

/// What is counted, for one column. It stands in stored summaries.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allowance {
    /// The quantiles of a set that has this many rows.
    Ranks(u64),
    /// The fine tests in a set that has this many rows.
    FineTests(u64),
    /// Tests that are no plain threshold, and that were let to have an empty side.
    OtherTests,
    /// Further tests that may have several edges.
    HiddenEdges,
    /// Tests for texts that fewer than `min_cell` people have, or nobody.
    RareWords,
}

#[derive(Default)]
pub struct Allowances {
    used: HashMap<(String, Allowance), HashSet<Id>>,
    /// By column, the thresholds that may have an empty side.
    landmarks: HashMap<String, Vec<f64>>,
}

impl Allowances {
    /// Counts a question, unless `most` others have been.
    pub fn take(&mut self, column: &str, allowance: Allowance, id: Id, most: usize) -> Added {
        let used = self.used.entry((column.into(), allowance)).or_default();
        if used.contains(&id) {
            Added::Known
        } else if used.len() < most {
            used.insert(id);
            Added::New
        } else {
            Added::Refused
        }
    }

    /// Makes a threshold a landmark, unless another is less than `step` from it.
    pub fn mark(&mut self, column: &str, at: f64, step: f64) -> Added {
        let added = self.would_mark(column, at, step);
        if added == Added::New {
            let landmarks = self.landmarks.entry(column.into()).or_default();
            landmarks.insert(landmarks.partition_point(|other| *other < at), at);
        }
        added
    }

    pub fn would_mark(&self, column: &str, at: f64, step: f64) -> Added {
        let landmarks = self.landmarks.get(column).map_or(&[][..], Vec::as_slice);
        let place = landmarks.partition_point(|other| *other < at);
        if landmarks.get(place) == Some(&at) {
            return Added::Known;
        }
        let mut neighbours = landmarks.iter().skip(place.saturating_sub(1)).take(2);
        if neighbours.any(|other| (other - at).abs() < step * (1.0 - ROUNDING)) {
            return Added::Refused;
        }
        Added::New
    }

    pub fn bytes(&self) -> usize {
        let used = self.used.values().map(|ids| 128 + 32 * ids.len());
        let landmarks = self.landmarks.values().map(|all| 8 * all.len());
        used.chain(landmarks).sum()
    }
}

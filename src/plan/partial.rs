//! One site's share of a plan's answer. This is a wire format, and it stands in saved receipts.

use serde::{Deserialize, Serialize};

use super::moments::{Moments, Sum};
use super::tally::{Tally, most_groups};
use super::{MAX_KEYS, MAX_METRICS, MAX_NAME_CHARS, Measure};
use crate::dataset::{Kind, Scalar};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    /// The columns that were read, so that sites which disagree on a type are noticed.
    pub columns: Vec<(String, Kind)>,
    pub keys: Vec<String>,
    pub metrics: Vec<Output>,
    /// In key order.
    pub groups: Vec<Group>,
    /// How many groups were too small to show. Private mode does not say.
    pub suppressed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub measure: Measure,
    /// In private mode, how the values were tallied.
    pub tally: Option<Tally>,
    /// In private mode, the scale of the noise on each tally.
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub key: Vec<Scalar>,
    /// One for each metric.
    pub states: Vec<State>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// There was no value.
    Empty,
    /// There were values, but fewer than `min_cell`.
    Withheld,
    Count(u64),
    Sum(u64, Sum),
    Extreme(f64),
    /// A result that cannot be merged: a quantile or a distinct count.
    Final(f64),
    /// Counts below the first edge, in each bin, and above the last edge. Small ones are withheld.
    Bins(Vec<Option<u64>>),
    Moments(Moments),
    Logistic(Round),
    /// Private mode's noisy tallies.
    Noisy(Vec<f64>),
}

/// One round of iteratively reweighted least squares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub n: u64,
    pub coefficients: Vec<f64>,
    /// Of the terms and the working residual.
    pub moments: Moments,
    pub deviance: Sum,
}

/// The coefficients at which to evaluate one logistic fit in the next round.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guess {
    pub key: Vec<Scalar>,
    pub metric: usize,
    pub coefficients: Vec<f64>,
}

impl Partial {
    /// Whether it is no larger than a plan can make it. A peer could otherwise make the merge take any time or room.
    pub(super) fn is_within_limits(&self) -> bool {
        let outputs = self
            .metrics
            .iter()
            .flat_map(|output| output.measure.terms().iter().chain([&output.name]));
        self.keys
            .iter()
            .chain(outputs)
            .all(|name| name.chars().count() <= MAX_NAME_CHARS)
            && self.keys.len() <= MAX_KEYS
            && self.metrics.len() <= MAX_METRICS
            && self
                .metrics
                .iter()
                .all(|output| output.measure.fault().is_none())
            && self.groups.len()
                <= most_groups(
                    self.metrics
                        .iter()
                        .filter_map(|output| output.tally.as_ref()),
                )
            && self.groups.len()
                * self
                    .metrics
                    .iter()
                    .map(|output| output.measure.size())
                    .sum::<usize>()
                <= 4_000_000
            && self.groups.is_sorted_by(|a, b| a.key < b.key)
    }

    /// The texts in it that come from the table.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|group| texts_of(&group.key))
    }
}

pub fn texts_of(key: &[Scalar]) -> impl Iterator<Item = &str> {
    key.iter().filter_map(|part| match part {
        Scalar::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

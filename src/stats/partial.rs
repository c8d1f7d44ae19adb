//! One site's share of a plan's answer. This is a wire format, and it stands in saved receipts.

use serde::{Deserialize, Serialize};

use super::private::{Tally, most_groups};
use super::state::State;
use crate::base::schema::{Kind, Scalar};
use crate::query::{MAX_KEYS, MAX_METRICS, MAX_NAME_CHARS, Measure, texts_of};

/// What one site said.
#[derive(Clone)]
pub struct Share {
    /// Its name in notes and results.
    pub site: String,
    pub partial: Partial,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    /// The columns that were read, so that sites which disagree on a type are noticed.
    pub columns: Vec<(String, Kind)>,
    pub keys: Vec<String>,
    pub metrics: Vec<Output>,
    /// In key order.
    pub groups: Vec<Group>,
    /// How many groups were too small to show. Private mode does not say.
    pub suppressed: u64,
    /// Some groups may be left out, and how many is withheld too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_lack_groups: bool,
    /// All the disclosure rules were applied, so a cell that is withheld may be a large one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub under_rules: bool,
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
    /// Beside a guarded fit, so that it can say how many it dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// One for each metric.
    pub states: Vec<State>,
}

/// The coefficients at which to evaluate one fit in the next round.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guess {
    pub key: Vec<Scalar>,
    pub metric: usize,
    /// With none, it asks a site that is under the disclosure rules to stay out of the fit.
    pub coefficients: Vec<f64>,
    /// How much noise the agent can bear on this round's sums. With none, they are exact.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub blur: f64,
}

pub(super) fn is_zero(x: &f64) -> bool {
    *x == 0.0
}

impl Share {
    /// The answer of a site that is asked by itself.
    pub fn only(partial: Partial) -> [Self; 1] {
        [Self {
            site: String::new(),
            partial,
        }]
    }
}

impl Output {
    /// Whether another site's states of this metric can be merged with this one's.
    pub fn pools_with(&self, other: &Self) -> bool {
        let tallies_pool = match (&self.tally, &other.tally) {
            (Some(own), Some(other)) => own.pools_with(other),
            (own, other) => own == other,
        };
        self.name == other.name && self.measure == other.measure && tallies_pool
    }
}

impl Partial {
    /// Whether it is no larger than a plan can make it. A peer could otherwise make the merge take
    /// any time or room.
    pub fn is_within_limits(&self) -> bool {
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

    pub fn lacks_groups(&self) -> bool {
        self.suppressed > 0 || self.may_lack_groups
    }

    /// The texts in it that come from the table.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flat_map(|group| texts_of(&group.key))
    }
}

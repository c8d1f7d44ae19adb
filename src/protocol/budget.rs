//! What a node tells an agent of the budget that it has left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What an agent has left on a dataset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// The steward trusts this agent, so its answers need no review.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
    /// Queries left, by column. Guarded mode only.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, u64>,
    /// The epsilon left to this agent. Private mode only, like the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epsilon: Option<f64>,
    /// The delta left to this agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delta: Option<f64>,
    /// The epsilon left to all agents together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset_epsilon: Option<f64>,
    /// The delta left to all agents together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset_delta: Option<f64>,
}

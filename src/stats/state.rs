//! One metric's state for one group, as it travels and as it stands in saved receipts.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// There was no value.
    Empty,
    /// The disclosure rules keep it back.
    Withheld,
    /// Private mode's noisy tallies.
    Noisy(Vec<f64>),
    /// `{name: state}`, in a shape that only its statistic knows.
    #[serde(untagged)]
    Exact(Value),
}

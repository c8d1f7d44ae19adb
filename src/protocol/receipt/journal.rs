//! What a node vouches for in a receipt, and what its output means.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::client::Client;
use crate::stats::Finished;

/// How to read an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// The result as JSON.
    Json,
    /// A result that is one string, as its own UTF-8.
    Text,
    /// `{"result": .., "intervals": ..}`, from private mode.
    Estimate,
    /// One site's share of a pooled result.
    Partial,
    /// One site's part in one round of pooled JavaScript. By itself it has no result.
    Step,
    /// One site's masked share of a consortium's answer. By itself it has no result.
    Masked,
}

/// What a node vouches for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub image_id: String,
    pub dataset_hash: String,
    pub output_hash: String,
    pub fuel: u64,
    pub ts: u64,
    pub node: PeerId,
    /// What its steward calls that site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    pub agent: PeerId,
    /// Whom the agent's token named, if it showed one.
    pub client: Option<Client>,
    pub dataset: String,
    pub tool: Option<String>,
    /// Of the request as sent, with its random id.
    pub request_hash: String,
    /// Of the logic, inputs and options. It is the same at each site of a pooled query.
    pub query_hash: String,
    pub inputs_hash: String,
    /// Which step of a pooled study this is a share of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_hash: Option<String>,
    /// The id of the commitment under which a share is proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
    pub columns: Vec<String>,
    pub policy_hash: String,
    pub form: Form,
    pub noisy: bool,
    pub suppressed_groups: Option<u64>,
    pub privacy: Option<Spent>,
    pub notes: Vec<String>,
    /// Of the answer's entry in the node's audit log.
    pub audit_hash: Option<String>,
}

/// The privacy budget that one answer takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PrivacyCost {
    /// Its epsilon.
    pub epsilon: f64,
    /// Its delta, which is 0 unless it has Gaussian noise, or groups that were not declared.
    pub delta: f64,
}

/// What a private answer cost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub epsilon: f64,
    pub delta: f64,
    pub mechanism: String,
    /// The answer is a stored one, paid for when it was first given.
    pub repeated: bool,
}

/// What an output means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub result: Value,
    pub intervals: Option<Value>,
}

impl From<Finished> for Reading {
    fn from(finished: Finished) -> Self {
        Self {
            result: finished.result,
            intervals: finished.intervals,
        }
    }
}

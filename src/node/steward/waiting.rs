//! One query in the steward's queue: who asked what, why it waits, and the very output that would
//! leave.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::base::util::{json_text, sha256_hex};
use crate::node::audit::{self, Kept};
use crate::node::refusal::Refusal;

#[derive(Clone, Serialize, Deserialize)]
pub struct Waiting {
    #[serde(default)]
    pub id: String,
    #[serde(flatten)]
    pub asking: Asking,
    /// The steward named the agent, or its issuer.
    pub named: bool,
    pub since: u64,
    /// As JSON, and cut if they are long.
    pub inputs: String,
    pub logic: Kept,
    pub tool: Option<String>,
    /// For a plan, its tree as JSON.
    pub plan: Option<Kept>,
    #[serde(default)]
    pub why: String,
    #[serde(default)]
    pub stage: Stage,
    /// Logic for a private table does not run before it is approved.
    pub run: Option<HeldRun>,
}

/// What an approval is of.
#[derive(Clone, Serialize, Deserialize)]
pub struct Asking {
    pub image_id: String,
    pub dataset: String,
    pub agent: PeerId,
    pub columns: Vec<String>,
    #[serde(default)]
    pub inputs_hash: String,
}

/// A decision can be taken back until the agent has fetched the answer.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Waiting,
    Released,
    Refused,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HeldRun {
    pub question: String,
    pub rows_hash: String,
    /// If not, it is charged when it is fetched.
    pub is_charged: bool,
    /// It has none while it runs, or if the node stopped meanwhile.
    pub outcome: Option<HeldOutcome>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HeldOutcome {
    pub nonce: String,
    pub scrutiny: Option<audit::Scrutiny>,
    pub output: HeldOutput,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeldOutput {
    Answer {
        answer: audit::Answer,
        /// For a plan, how many people each number rests on, as JSON.
        people: Option<Kept>,
    },
    /// The agent would get `told`. Only the steward sees the `cause`, which may show a row.
    Failure { told: Error, cause: String },
}

impl Waiting {
    /// Names what the steward is shown, so that a decision on a stale page can be told.
    pub fn view(&self) -> String {
        sha256_hex(json_text(self))
    }

    pub fn output(&self) -> Option<&HeldOutput> {
        Some(&self.run.as_ref()?.outcome.as_ref()?.output)
    }

    /// What its agent is told, the first time or `again`. It follows from the query alone.
    pub fn refusal(&self, again: bool) -> Refusal {
        let is_charged = self.run.as_ref().is_some_and(|run| run.is_charged);
        Refusal::Waits {
            id: self.id.clone(),
            why: self.why.clone(),
            is_charged,
            again,
        }
    }
}

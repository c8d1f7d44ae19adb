//! What an entry says, and the line that holds it with its hash and its signature.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::keys::{Identity, verify_audit};
use crate::base::util::{json_text, sha256_hex};
use crate::protocol::client::Client;

pub const VERSION: u32 = 1;
pub const ANSWERED: &str = "answered";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub version: u32,
    /// From 1, with no gap.
    pub seq: u64,
    pub ts: u64,
    /// The hash of the entry before. The first has none.
    pub previous: String,
    pub signer: PeerId,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Request,
    Steward,
    /// A table was loaded.
    Load,
    /// How many requests got no entry of their own.
    Unrecorded,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Event {
    pub kind: Kind,
    /// `answered`, a refusal's code, or a steward's action.
    pub outcome: String,
    pub agent: Option<PeerId>,
    pub client: Option<Client>,
    pub dataset: Option<String>,
    pub tool: Option<String>,
    pub image_id: Option<String>,
    /// Names one agent's one request, so that its retry can be told.
    pub request: Option<String>,
    /// Names one agent's one question on these rows, so that asking it again is free.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The logic was paid for and run.
    pub ran: bool,
    pub columns: Vec<String>,
    pub epsilon: Option<f64>,
    /// A salted hash of the rows that were in service.
    pub rows_hash: Option<String>,
    pub detail: Option<Value>,
    pub logic: Option<Kept>,
    pub terms: Option<Kept>,
    /// With the node's key, it gives all the randomness of the run.
    pub nonce: Option<String>,
    pub answer: Option<Answer>,
}

/// What left the node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub journal: Value,
    pub output: Kept,
}

/// Bytes in the entry itself, or in a file named by their hash.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    Text(String),
    File(String),
}

/// The hash covers the entry's bytes as they stand in the line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    entry: &'a RawValue,
    hash: String,
    signature: String,
}

/// An entry whose hash holds. Its signature is checked apart, as that is slow.
#[derive(Clone)]
pub struct Hashed {
    pub entry: Entry,
    pub hash: String,
    signature: String,
}

impl Event {
    /// Whose budget it concerns: the client's if the agent showed a token.
    pub fn account(&self) -> Option<PeerId> {
        self.client.as_ref().map(Client::account).or(self.agent)
    }
}

impl Entry {
    /// The entry's hash, and its line.
    pub fn signed(&self, signer: &Identity) -> (String, String) {
        let entry = json_text(self);
        let hash = sha256_hex(&entry);
        let signature = hex::encode(signer.sign_audit(&hash));
        let line =
            format!("{{\"entry\":{entry},\"hash\":\"{hash}\",\"signature\":\"{signature}\"}}\n");
        (hash, line)
    }
}

impl Hashed {
    pub fn parse(line: &[u8]) -> Result<Self, &'static str> {
        let Line {
            entry,
            hash,
            signature,
        } = serde_json::from_slice(line).map_err(|_| "is not an entry")?;
        if sha256_hex(entry.get()) != hash {
            return Err("was edited");
        }
        let entry = serde_json::from_str(entry.get())
            .ok()
            .filter(|entry: &Entry| entry.version == VERSION);
        Ok(Self {
            entry: entry.ok_or("is from a later release")?,
            hash,
            signature,
        })
    }

    pub fn is_signed(&self) -> bool {
        hex::decode(&self.signature)
            .is_ok_and(|signature| verify_audit(&self.entry.signer, &self.hash, &signature))
    }
}

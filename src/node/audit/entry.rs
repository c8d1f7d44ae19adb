//! What an entry says, and the line that holds it with its hash and its signature.

use std::collections::BTreeMap;
use std::fmt;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::keys::{Identity, verify_audit};
use crate::base::util::{json_text, sha256_hex, unix_millis};
use crate::protocol::client::Client;

/// Version 1 has no `counters` and no checkpoints.
pub const VERSION: u32 = 2;
pub const ANSWERED: &str = "answered";

/// Counters of the ledger, each with the value that it has reached.
pub type Counters = BTreeMap<String, u64>;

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
    /// What all entries before it add up to.
    Checkpoint,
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
    /// Of a consortium's sum: how many times it has run for nothing since it was paid for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_try: Option<u32>,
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
    /// The counters that this event raised. They only grow, so the highest value is the latest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: Counters,
    /// A checkpoint's totals.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub totals: Option<Kept>,
    /// What a guarded plan was held against. Without one, that was only the rule on small cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scrutiny: Option<Scrutiny>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summaries: Option<SummaryLine>,
}

/// The line that a query added to its agent's file in `summaries/`.
#[derive(Clone, Serialize, Deserialize)]
pub struct SummaryLine {
    pub file: String,
    /// Split JavaScript adds several, with a line break between each two.
    pub line: Kept,
    /// The length of the file with it.
    pub end: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scrutiny {
    /// All the disclosure rules, with what they decided.
    Ruled(Kept),
    /// The steward read the answer whole.
    Nothing,
    /// JavaScript was split into plans, with what the rules decided of each.
    Split(Kept),
    /// JavaScript that could have had the rows was split into plans.
    SplitForSpeed,
}

/// What left the node.
#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub journal: Value,
    pub output: Kept,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Kept>,
}

/// Bytes in the entry itself, or in a file named by their hash.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kept {
    Text(String),
    File(String),
}

/// The hash covers the entry's bytes as they stand in the line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<'a> {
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

/// Why a line gives no entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    NoEntry,
    Edited,
    LaterRelease,
}

/// The end of a chain, to which the next entry is joined.
#[derive(Clone, Default)]
pub struct Link {
    pub seq: u64,
    pub hash: String,
}

/// An entry that is ready to be written.
pub struct Sealed {
    pub entry: Entry,
    pub link: Link,
    pub line: String,
}

impl Event {
    /// All that it keeps, in the entry or beside it.
    pub fn kept(&self) -> impl Iterator<Item = &Kept> {
        let output = self.answer.as_ref().map(|answer| &answer.output);
        [
            self.logic.as_ref(),
            self.terms.as_ref(),
            output,
            self.answer.as_ref().and_then(|it| it.proof.as_ref()),
            self.totals.as_ref(),
        ]
        .into_iter()
        .flatten()
    }

    /// Whose budget it concerns: the client's if the agent showed a token.
    pub fn account(&self) -> Option<PeerId> {
        self.client.as_ref().map(Client::account).or(self.agent)
    }
}

impl Link {
    /// The entry that follows this link.
    pub fn next(&self, event: Event, signer: &Identity) -> Sealed {
        let entry = Entry {
            version: VERSION,
            seq: self.seq + 1,
            ts: unix_millis(),
            previous: self.hash.clone(),
            signer: signer.peer_id(),
            event,
        };
        let text = json_text(&entry);
        let hash = sha256_hex(&text);
        let signature = hex::encode(signer.sign_audit(&hash));
        Sealed {
            line: format!(
                "{{\"entry\":{text},\"hash\":\"{hash}\",\"signature\":\"{signature}\"}}\n"
            ),
            link: Link {
                seq: entry.seq,
                hash,
            },
            entry,
        }
    }

    pub fn leads_to(&self, entry: &Entry) -> bool {
        entry.seq == self.seq + 1 && entry.previous == self.hash
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoEntry => "is not an entry",
            Self::Edited => "was edited",
            Self::LaterRelease => "is from a later release",
        })
    }
}

impl Hashed {
    pub fn parse(line: &[u8]) -> Result<Self, Fault> {
        let Envelope {
            entry,
            hash,
            signature,
        } = serde_json::from_slice(line).map_err(|_| Fault::NoEntry)?;
        if sha256_hex(entry.get()) != hash {
            return Err(Fault::Edited);
        }
        let entry = serde_json::from_str(entry.get())
            .ok()
            .filter(|entry: &Entry| (1..=VERSION).contains(&entry.version));
        Ok(Self {
            entry: entry.ok_or(Fault::LaterRelease)?,
            hash,
            signature,
        })
    }

    pub fn link(&self) -> Link {
        Link {
            seq: self.entry.seq,
            hash: self.hash.clone(),
        }
    }

    pub fn is_signed_by(&self, signer: PeerId) -> bool {
        self.entry.signer == signer && self.is_signed()
    }

    pub fn is_signed(&self) -> bool {
        hex::decode(&self.signature)
            .is_ok_and(|signature| verify_audit(&self.entry.signer, &self.hash, &signature))
    }
}

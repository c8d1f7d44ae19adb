//! Receipts: who answered what to which logic. They prove no more than that the node said so.

mod pooled;
mod seal;
mod strict;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use pooled::{Hole, PooledReceipt};

use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Identity, Purpose, Secret, Signed};
use crate::base::logic::Logic;
use crate::base::util::{base64_bytes, json_text, read_limited, sha256_hex};
use crate::protocol::client::Client;
use crate::stats::{Finished, Partial, Share, finish};

const VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 1 << 30;

/// One node's signed answer. As JSON it holds all that a stranger needs to check it offline.
///
/// Every value of this type has been checked: reading one from JSON fails unless it verifies.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct Receipt {
    saved: Saved,
    journal: Journal,
    reading: Reading,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    version: u32,
    /// A copy of the sealed journal, for people to read.
    journal: Value,
    /// The query's inputs, as the JSON text that the journal's hash covers.
    inputs: String,
    output: String,
    #[serde(with = "base64_bytes")]
    sealed: Vec<u8>,
    signatures: Signed,
}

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
    /// Its delta, which is 0 unless it has groups that were not declared.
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

/// An output and its receipt, as they travel. Nothing in it is checked yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Issued {
    pub output: String,
    /// As the logic got them, with a tool's defaults.
    pub inputs: String,
    #[serde(with = "serde_bytes")]
    pub sealed: Vec<u8>,
    pub signatures: Signed,
}

/// What an output means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub result: Value,
    pub intervals: Option<Value>,
}

/// What a receipt file holds.
pub(crate) enum AnyReceipt {
    One(Box<Receipt>),
    Pooled(Box<PooledReceipt>),
}

impl Receipt {
    /// Reads and checks a saved receipt, as `liop verify` does. Unlike `Deserialize`, it also refuses repeated keys,
    /// with which a file could show a person one value and a program another.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        match AnyReceipt::from_json(json)? {
            AnyReceipt::One(receipt) => Ok(*receipt),
            AnyReceipt::Pooled(_) => Err(Error::usage(
                "this receipt is of several sites; read it as a `PooledReceipt`",
            )),
        }
    }

    /// The answer.
    pub fn result(&self) -> &Value {
        &self.reading.result
    }

    /// From a private dataset: the result's shape, with a 95% interval `[low, high]` for each number.
    pub fn intervals(&self) -> Option<&Value> {
        self.reading.intervals.as_ref()
    }

    /// The node that signed.
    pub fn signer(&self) -> PeerId {
        self.journal.node
    }

    /// Whether the numbers carry noise.
    pub fn is_noisy(&self) -> bool {
        self.journal.noisy
    }

    /// What the node says that a reader of the result should know.
    pub fn notes(&self) -> &[String] {
        &self.journal.notes
    }

    /// The agent that asked.
    pub fn agent(&self) -> PeerId {
        self.journal.agent
    }

    /// The dataset's name.
    pub fn dataset(&self) -> &str {
        &self.journal.dataset
    }

    /// The inputs that the logic got, as an object.
    pub fn inputs(&self) -> Value {
        serde_json::from_str(&self.saved.inputs).unwrap_or_default()
    }

    /// When it was answered, by the node's clock.
    pub fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.journal.ts)
    }

    /// From a private dataset: what the answer cost when it was first given.
    pub fn privacy_cost(&self) -> Option<PrivacyCost> {
        self.journal.privacy.as_ref().map(|spent| PrivacyCost {
            epsilon: spent.epsilon,
            delta: spent.delta,
        })
    }

    /// Whether this answers `logic`, with whatever [`inputs`](Self::inputs).
    pub fn is_for(&self, logic: &Logic) -> bool {
        self.journal.image_id == logic.image_id()
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn inputs_json(&self) -> &str {
        &self.saved.inputs
    }

    pub(crate) fn lattice_fingerprint(&self) -> String {
        self.saved.signatures.lattice_fingerprint()
    }

    /// This site's share of a pooled result, if that is what it gave.
    pub(crate) fn share(&self) -> Option<Share> {
        Some(Share {
            site: self.signer().to_string(),
            partial: self.partial()?,
        })
    }

    pub(crate) fn partial(&self) -> Option<Partial> {
        (self.journal.form == Form::Partial)
            .then(|| serde_json::from_str(&self.saved.output).ok())?
    }
}

impl Issued {
    pub fn new(
        journal: &Journal,
        inputs: String,
        output: &str,
        key: &Secret,
        node: &Identity,
    ) -> Result<Self> {
        let sealed = seal::seal(json_text(journal).as_bytes(), key)?;
        Ok(Self {
            output: output.into(),
            inputs,
            signatures: node.sign(Purpose::Receipt, &sealed),
            sealed,
        })
    }

    /// Checks the seal under the session's `key`, and then all that a stranger would check.
    pub fn check(self, key: &Secret, image_id: &str) -> Result<Receipt> {
        let Self {
            output,
            inputs,
            sealed,
            signatures,
        } = self;
        seal::check(&sealed, key, image_id, &output)?;
        let journal = serde_json::from_slice(seal::split(&sealed)?.0).map_err(unreadable)?;
        Saved {
            version: VERSION,
            journal,
            inputs,
            output,
            sealed,
            signatures,
        }
        .try_into()
    }
}

impl TryFrom<Saved> for Receipt {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        check_version(saved.version)?;
        let sealed: Value =
            serde_json::from_slice(seal::split(&saved.sealed)?.0).map_err(unreadable)?;
        let journal = Journal::deserialize(&sealed).map_err(unreadable)?;
        saved
            .signatures
            .verify(Purpose::Receipt, &saved.sealed, &journal.node)?;
        if json_text(&sealed) != json_text(&saved.journal) {
            return Err(Error::bad_receipt(
                "the readable journal differs from the signed one",
            ));
        }
        if journal.output_hash != sha256_hex(&saved.output)
            || journal.inputs_hash != sha256_hex(&saved.inputs)
        {
            return Err(Error::bad_receipt(
                "the output or the inputs are not those that the node signed",
            ));
        }
        let result = match journal.form {
            Form::Text => saved.output.as_str().into(),
            Form::Json => serde_json::from_str(&saved.output).map_err(unreadable)?,
            Form::Estimate => {
                return Ok(Self {
                    reading: serde_json::from_str(&saved.output).map_err(unreadable)?,
                    saved,
                    journal,
                });
            }
            Form::Partial => {
                let partial = serde_json::from_str(&saved.output).map_err(unreadable)?;
                return Ok(Self {
                    reading: finish(&Share::only(partial))?.into(),
                    saved,
                    journal,
                });
            }
        };
        Ok(Self {
            reading: Reading {
                result,
                intervals: None,
            },
            saved,
            journal,
        })
    }
}

impl From<Receipt> for Saved {
    fn from(receipt: Receipt) -> Self {
        receipt.saved
    }
}

impl From<Finished> for Reading {
    fn from(finished: Finished) -> Self {
        Self {
            result: finished.result,
            intervals: finished.intervals,
        }
    }
}

impl AnyReceipt {
    pub fn sites(&self) -> &[Receipt] {
        match self {
            Self::One(receipt) => std::slice::from_ref(receipt),
            Self::Pooled(pooled) => pooled.sites(),
        }
    }

    /// All that a reader of the saved result should know.
    pub fn notes(&self) -> Vec<String> {
        let (notes, more): (_, Vec<_>) = match self {
            Self::One(one) => {
                let share = |share: Partial| {
                    if share.may_lack_groups {
                        return "This is one site's share of a pooled query.".into();
                    }
                    format!(
                        "This is one site's share of a pooled query. It leaves out {} small group(s).",
                        share.suppressed
                    )
                };
                (one.notes(), one.partial().map(share).into_iter().collect())
            }
            Self::Pooled(pooled) => {
                let holes = pooled
                    .missing()
                    .iter()
                    .map(|hole| format!("{} is missing: {}", hole.peer, hole.error));
                (
                    pooled.notes(),
                    holes
                        .chain([format!(
                            "Which sites exist is the word of {}, the agent that asked.",
                            pooled.agent()
                        )])
                        .collect(),
                )
            }
        };
        [notes, &more].concat()
    }

    pub fn load(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, MAX_FILE_BYTES)
            .context(format_args!("cannot read {}", path.display()))?;
        Self::from_json(&bytes)
            .map_err(|error| error.about(format_args!("{} does not verify", path.display())))
    }

    fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Glance {
            version: u32,
            sites: Option<serde::de::IgnoredAny>,
        }
        serde_json::from_slice::<strict::Unrepeated>(json).map_err(unreadable)?;
        let glance: Glance = serde_json::from_slice(json).map_err(unreadable)?;
        check_version(glance.version)?;
        let receipt = match glance.sites {
            Some(_) => serde_json::from_slice(json).map(Self::Pooled),
            None => serde_json::from_slice(json).map(Self::One),
        };
        receipt.map_err(|cause| Error::bad_receipt(cause.to_string()))
    }
}

fn check_version(version: u32) -> Result<()> {
    match version {
        VERSION => Ok(()),
        _ => Err(Error::bad_receipt(format!(
            "it has version {version}, and this liop reads version {VERSION}"
        ))),
    }
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::bad_receipt(format!("it cannot be read as a receipt: {cause}"))
}

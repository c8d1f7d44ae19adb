//! One node's receipt: how it is issued, and how it is checked.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::{Form, Journal, PrivacyCost, Reading};
use super::seal;
use super::steps::{Gives, Step};
use super::version::{VERSION, check_version, unreadable};
use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Purpose, Secret, Signed};
use crate::base::logic::Logic;
use crate::base::util::{base64_bytes, json_text, sha256_hex};
use crate::protocol::proof::Proof;
use crate::protocol::sums::MaskedShare;
use crate::stats::{Partial, Share, finish};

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
    /// It needs no signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proof: Option<Box<Proof>>,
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
    /// As JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
}

impl Receipt {
    /// The answer.
    pub fn result(&self) -> &Value {
        &self.reading.result
    }

    /// From a private dataset: the result's shape, with a 95% interval `[low, high]` for each
    /// number.
    pub fn intervals(&self) -> Option<&Value> {
        self.reading.intervals.as_ref()
    }

    /// The node that signed.
    pub fn signer(&self) -> PeerId {
        self.journal.node
    }

    /// The name of that site in results: its steward's, or else its PeerID.
    pub fn site(&self) -> String {
        let named = self.journal.site.clone();
        named.unwrap_or_else(|| self.signer().to_string())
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

    /// By which a pooled receipt names it.
    pub(super) fn hash(&self) -> String {
        sha256_hex(&self.saved.sealed)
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
            site: self.site(),
            partial: self.partial()?,
        })
    }

    /// This site's name, and its step of pooled JavaScript if that is what it gave.
    pub(crate) fn step(&self) -> (String, Option<Step>) {
        let output = (self.journal.form == Form::Step).then_some(&self.saved.output);
        let step = output.and_then(|output| serde_json::from_str(output).ok());
        (self.site(), step)
    }

    pub(crate) fn proof(&self) -> Option<&Proof> {
        self.saved.proof.as_deref()
    }

    /// Under a commitment, every number of the table comes in a share, and with its proof.
    fn check_proof(&self) -> Result<()> {
        let gives = self.step().1.map(|step| step.gives);
        let proof = match (&self.journal.commitment, self.proof(), &gives) {
            (None, None, _) => return Ok(()),
            (Some(_), None, Some(Gives::Result(_) | Gives::Obstacle(_))) => return Ok(()),
            (Some(id), Some(proof), _) if *id == proof.commitment.id() => proof,
            _ => {
                return Err(Error::bad_receipt(
                    "it lacks its proof, or has one under another commitment",
                ));
            }
        };
        match (gives, self.partial()) {
            (Some(Gives::Share { plan, partial }), _)
                if plan == sha256_hex(json_text(&proof.plan)) =>
            {
                proof.check(&partial)
            }
            (None, Some(partial)) => proof.check(&partial),
            _ => Err(of_another_plan()),
        }
    }

    pub(crate) fn masked(&self) -> Option<MaskedShare> {
        (self.journal.form == Form::Masked)
            .then(|| serde_json::from_str(&self.saved.output).ok())?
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
            proof: None,
        })
    }

    /// Checks the seal under the session's `key`, and then all that a stranger would check.
    pub fn check(self, key: &Secret, image_id: &str) -> Result<Receipt> {
        let Self {
            output,
            inputs,
            sealed,
            signatures,
            proof,
        } = self;
        seal::check(&sealed, key, image_id, &output)?;
        let journal = serde_json::from_slice(seal::split(&sealed)?.0).map_err(unreadable)?;
        let proof = proof.as_deref().map(serde_json::from_str).transpose();
        Saved {
            proof: proof.map_err(unreadable)?,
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
        let mut reading = read(&journal, &saved.output)?;
        // What a study asked on its way is not what its analyst asked.
        if journal.step_hash.is_some() {
            reading.result = Value::Null;
            reading.intervals = None;
        }
        let receipt = Self {
            saved,
            journal,
            reading,
        };
        receipt.check_proof()?;
        Ok(receipt)
    }
}

impl From<Receipt> for Saved {
    fn from(receipt: Receipt) -> Self {
        receipt.saved
    }
}

fn read(journal: &Journal, output: &str) -> Result<Reading> {
    let result = match journal.form {
        Form::Text => output.into(),
        Form::Json => serde_json::from_str(output).map_err(unreadable)?,
        Form::Estimate => return serde_json::from_str(output).map_err(unreadable),
        // The agent chose the answers that it ran on, so only a pooled receipt can vouch for it.
        Form::Step => match serde_json::from_str::<Step>(output)
            .map_err(unreadable)?
            .gives
        {
            Gives::Masked { share, .. } => check_owner(&share, journal)?,
            _ => Value::Null,
        },
        Form::Masked => check_owner(&serde_json::from_str(output).map_err(unreadable)?, journal)?,
        Form::Partial => {
            let partial = serde_json::from_str(output).map_err(unreadable)?;
            return Ok(finish(&Share::only(partial))?.into());
        }
    };
    Ok(Reading {
        result,
        intervals: None,
    })
}

/// A masked share has no result. It must be its signer's, or one site could stand for another.
fn check_owner(share: &MaskedShare, journal: &Journal) -> Result<Value> {
    if share.site != journal.node {
        return Err(Error::bad_receipt("it holds another site's masked share"));
    }
    Ok(Value::Null)
}

pub fn of_another_plan() -> Error {
    Error::bad_receipt("a site has proved another plan than was asked")
}

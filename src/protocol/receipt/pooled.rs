//! The receipt of a query to many sites: each site's own, and the agent's word on which are missing.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AnyReceipt, Reading, Receipt, VERSION, check_version, unreadable};
use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Purpose, Signed};
use crate::base::util::{json_text, sha256_hex};
use crate::stats::{Share, finish};

/// Another machine's `exp` and `ln` may differ in their last bits.
const TOLERANCE: f64 = 1e-9;

/// The receipts of all sites that answered one query, and what they add up to.
///
/// Reading one from JSON checks each site's receipt and redoes the merge.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub struct PooledReceipt {
    saved: Saved,
    journal: Journal,
    reading: Option<Reading>,
    notes: Vec<String>,
}

/// A site that gave no answer, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hole {
    /// The site.
    pub peer: PeerId,
    /// Its refusal, or why it could not be asked.
    pub error: Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    version: u32,
    /// The agent signs this, as compact JSON.
    journal: Value,
    /// `{"result", "intervals"}`, or `null` where the answers are given site by site.
    output: String,
    sites: Vec<Receipt>,
    signatures: Signed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Journal {
    agent: PeerId,
    output_hash: String,
    /// The hash of each site's sealed journal.
    receipts: Vec<String>,
    missing: Vec<Hole>,
    /// Nodes that announced the name, and were not trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    newcomers: Vec<PeerId>,
}

impl PooledReceipt {
    /// Reads and checks a saved one. See [`Receipt::from_json`].
    pub fn from_json(json: &[u8]) -> Result<Self> {
        match AnyReceipt::from_json(json)? {
            AnyReceipt::Pooled(receipt) => Ok(*receipt),
            AnyReceipt::One(_) => Err(Error::usage(
                "this receipt is of one site; read it as a `Receipt`",
            )),
        }
    }

    /// What the joined table would give. Logic that cannot be pooled has only its sites' results.
    pub fn result(&self) -> Option<&Value> {
        self.reading.as_ref().map(|reading| &reading.result)
    }

    /// From private datasets: the result's shape, with a 95% interval for each number.
    pub fn intervals(&self) -> Option<&Value> {
        self.reading.as_ref()?.intervals.as_ref()
    }

    /// The receipt of each site that answered. There is at least one.
    pub fn sites(&self) -> &[Receipt] {
        &self.saved.sites
    }

    /// The sites that did not answer, on the word of the agent that asked.
    pub fn missing(&self) -> &[Hole] {
        &self.journal.missing
    }

    /// The nodes that announced the name, and were not asked since the agent did not trust them.
    pub fn newcomers(&self) -> &[PeerId] {
        &self.journal.newcomers
    }

    /// What a reader of the result should know.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The agent that asked, and signed.
    pub fn agent(&self) -> PeerId {
        self.journal.agent
    }

    pub(crate) fn new(
        sites: Vec<Receipt>,
        missing: Vec<Hole>,
        newcomers: Vec<PeerId>,
        agent: &Identity,
    ) -> Result<Self> {
        let mut journal = Journal {
            agent: agent.peer_id(),
            output_hash: String::new(),
            receipts: hashes(&sites),
            missing,
            newcomers,
        };
        let (reading, notes) = merge(&sites, &journal)?;
        let output = json_text(&reading);
        journal.output_hash = sha256_hex(&output);
        let signatures = agent.sign(Purpose::Pooled, json_text(&journal).as_bytes());
        Ok(Self {
            saved: Saved {
                version: VERSION,
                journal: json!(journal),
                output,
                sites,
                signatures,
            },
            journal,
            reading,
            notes,
        })
    }
}

impl TryFrom<Saved> for PooledReceipt {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        let Saved {
            version,
            output,
            sites,
            signatures,
            ..
        } = &saved;
        check_version(*version)?;
        let journal = Journal::deserialize(&saved.journal).map_err(unreadable)?;
        signatures.verify(
            Purpose::Pooled,
            json_text(&saved.journal).as_bytes(),
            &journal.agent,
        )?;
        if journal.receipts != hashes(sites) || journal.output_hash != sha256_hex(output) {
            return Err(Error::bad_receipt(
                "the sites or the output are not those that the agent signed",
            ));
        }
        let (reading, notes) = merge(sites, &journal)?;
        let claimed: Value = serde_json::from_str(output).map_err(unreadable)?;
        if !agree(
            &claimed,
            &serde_json::to_value(&reading).map_err(unreadable)?,
        ) {
            return Err(Error::bad_receipt(
                "the pooled result does not follow from the sites' answers",
            ));
        }
        Ok(Self {
            saved,
            journal,
            reading,
            notes,
        })
    }
}

impl From<PooledReceipt> for Saved {
    fn from(receipt: PooledReceipt) -> Self {
        receipt.saved
    }
}

fn hashes(sites: &[Receipt]) -> Vec<String> {
    sites
        .iter()
        .map(|site| sha256_hex(&site.saved.sealed))
        .collect()
}

fn merge(sites: &[Receipt], pooled: &Journal) -> Result<(Option<Reading>, Vec<String>)> {
    let Journal {
        agent,
        missing,
        newcomers,
        ..
    } = pooled;
    let first = &sites
        .first()
        .ok_or_else(|| Error::bad_receipt("it holds no site's answer"))?
        .journal;
    let mut notes = Vec::new();
    if !missing.is_empty() {
        notes.push(format!(
            "This is partial: {} of {} sites did not answer.",
            missing.len(),
            missing.len() + sites.len()
        ));
    }
    if !newcomers.is_empty() {
        notes.push(format!(
            "{} more node(s) announced this name, and were left out as not trusted.",
            newcomers.len()
        ));
    }
    for (at, Receipt { journal, .. }) in sites.iter().enumerate() {
        let same = journal.query_hash == first.query_hash && journal.image_id == first.image_id;
        if !same || journal.dataset != first.dataset || journal.agent != *agent {
            return Err(Error::bad_receipt(format!(
                "{} answered another query or agent",
                journal.node
            )));
        }
        if sites[..at]
            .iter()
            .any(|earlier| earlier.signer() == journal.node)
        {
            return Err(Error::bad_receipt(format!(
                "{} is counted twice",
                journal.node
            )));
        }
    }
    let mut said = std::collections::HashSet::new();
    notes.extend(
        sites
            .iter()
            .flat_map(Receipt::notes)
            .filter(|note| said.insert(*note))
            .cloned(),
    );
    let shares: Vec<Share> = sites.iter().filter_map(Receipt::share).collect();
    if shares.is_empty() {
        return Ok((None, notes));
    }
    if shares.len() < sites.len() {
        return Err(Error::bad_receipt(
            "some sites gave a share of a pooled result, and others did not",
        ));
    }
    for Share { site, partial } in shares.iter().filter(|share| share.partial.suppressed > 0) {
        notes.push(format!(
            "{site} left out {} group(s) smaller than its min_cell.",
            partial.suppressed
        ));
    }
    for Share { site, .. } in shares.iter().filter(|share| share.partial.may_lack_groups) {
        notes.push(format!(
            "{site} may have left out groups smaller than its min_cell."
        ));
    }
    let finished = finish(&shares)?;
    notes.extend(finished.notes.iter().map(ToString::to_string));
    Ok((Some(finished.into()), notes))
}

fn agree(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| agree(a, b)))
        }
        _ => match a.as_f64().zip(b.as_f64()) {
            Some((a, b)) => (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()),
            None => a == b,
        },
    }
}

#[cfg(test)]
impl PooledReceipt {
    /// This receipt as a dishonest agent would sign it, with another output.
    pub(crate) fn forged(&self, output: &str, agent: &Identity) -> String {
        let mut saved = Saved {
            output: output.into(),
            ..self.saved.clone()
        };
        saved.journal["output_hash"] = sha256_hex(output).into();
        saved.signatures = agent.sign(Purpose::Pooled, json_text(&saved.journal).as_bytes());
        json_text(&saved)
    }
}

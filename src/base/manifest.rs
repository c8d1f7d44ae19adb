//! What a node says of a dataset: its schema and its rules, but nobody's own value.

use std::collections::BTreeMap;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::cells::folded;
use crate::base::commitment::{Commitment, unprovable};
use crate::base::error::{Code, Error, Result, suggestion_or};
use crate::base::keys::{Identity, Purpose, Signed};
use crate::base::policy::Policy;
use crate::base::schema::toml_key;
use crate::base::schema::{MAX_COLUMNS, Scalar, Schema};
use crate::base::util::{clipped, json_text};

const MAX_MANIFEST_BYTES: usize = 4 << 20;
/// The datasets of one node.
pub const MAX_DATASETS: usize = 64;
const MAX_TOOLS: usize = 64;
const MAX_TOOL_BYTES: usize = 16 << 10;
const MAX_DESCRIPTION_CHARS: usize = 2000;
/// Fewer than a PeerID has, so that no site can take another's.
const MAX_SITE_CHARS: usize = 40;
/// The version of studies that this release runs. It fixes the plans that a study's text comes to.
pub const STUDIES: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub peer: PeerId,
    /// What its steward calls this site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// The version of studies that the node runs, or 0 for none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub studies: u32,
    pub description: String,
    /// Rounded down to one digit. A private dataset gives none.
    pub approximate_rows: Option<usize>,
    pub development: bool,
    pub columns: Schema,
    /// For each column of text, how some of the labels that many people have are spelled.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub spellings: BTreeMap<String, Vec<Spelling>>,
    /// By column, the values that many people share. Only an allowed agent is told them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<String, Vec<Scalar>>,
    /// By column, what the steward says of it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub descriptions: BTreeMap<String, String>,
    /// Of a provable dataset. Only an allowed agent is told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<Commitment>,
    pub policy: Policy,
    pub tools: Vec<ToolListing>,
    /// It is all that an agent is told who is not allowed: the name and the mode.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restricted: bool,
}

/// Short hashes of a label. They hide nothing from one who guesses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spelling {
    /// The same for every case and spacing of it.
    pub label: u64,
    /// The same for every case of it.
    pub lowered: u64,
    pub written: u64,
}

/// A named tool. Its logic stays on the node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolListing {
    pub name: String,
    pub description: String,
    pub image_id: String,
    pub epsilon: Option<f64>,
    pub input: serde_json::Value,
    pub output: serde_json::Value,
}

/// A manifest as the JSON text that its node signed.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignedManifest {
    manifest: String,
    signatures: Signed,
}

impl Manifest {
    pub fn approximate(rows: usize) -> usize {
        let unit = 10usize.pow(rows.checked_ilog10().unwrap_or(0)).max(5);
        (rows / unit * unit).max(1)
    }

    /// The site's name in results: its steward's, or else its PeerID.
    pub fn site_name(&self) -> String {
        self.site.clone().unwrap_or_else(|| self.peer.to_string())
    }

    /// What may be said of it to anyone.
    pub fn restricted(&self) -> Self {
        Self {
            name: self.name.clone(),
            peer: self.peer,
            site: None,
            studies: self.studies,
            description: String::new(),
            approximate_rows: None,
            development: false,
            columns: Schema::default(),
            spellings: BTreeMap::new(),
            levels: BTreeMap::new(),
            descriptions: BTreeMap::new(),
            commitment: None,
            policy: Policy {
                mode: self.policy.mode,
                ..Policy::default()
            },
            tools: Vec::new(),
            restricted: true,
        }
    }

    /// Its commitment, or why it gives no proofs.
    pub fn commitment(&self) -> Result<&Commitment> {
        self.commitment.as_ref().ok_or_else(|| {
            unprovable(format_args!(
                "{} has not committed to `{}`. Its steward can, with `provable = true`, unless it \
                 is private or a consortium's",
                self.site_name(),
                self.name
            ))
        })
    }

    pub fn tool(&self, name: &str) -> Result<&ToolListing> {
        self.tools
            .iter()
            .find(|tool| tool.name == name)
            .ok_or_else(|| {
                let names = self.tools.iter().map(|tool| tool.name.as_str());
                let hint = suggestion_or(name, names, "`liop describe` lists its tools");
                Error::new(
                    Code::NotFound,
                    format!("`{}` has no tool `{}`{hint}", self.name, clipped(name, 64)),
                )
            })
    }

    pub fn sign(&self, identity: &Identity) -> Result<SignedManifest> {
        let manifest = json_text(self);
        self.check(manifest.len())?;
        Ok(SignedManifest {
            signatures: identity.sign(Purpose::Manifest, manifest.as_bytes()),
            manifest,
        })
    }

    fn check(&self, bytes: usize) -> Result<()> {
        if self
            .site
            .as_deref()
            .is_some_and(|site| !is_a_site_name(site))
        {
            return Err(Error::local(format!(
                "a `site` has 1 to {MAX_SITE_CHARS} letters, digits, spaces and `-_.'`"
            )));
        }
        let mut descriptions = self.descriptions.values().chain([&self.description]);
        if descriptions.any(|text| text.chars().count() > MAX_DESCRIPTION_CHARS) {
            return Err(Error::local(format!(
                "a `description` has at most {MAX_DESCRIPTION_CHARS} characters"
            )));
        }
        if bytes > MAX_MANIFEST_BYTES || self.columns.all().count() > MAX_COLUMNS {
            return Err(Error::local(format!(
                "a schema has at most {MAX_COLUMNS} columns and {MAX_MANIFEST_BYTES} bytes; \
                 declare fewer categories"
            )));
        }
        if !(1..=64).contains(&self.name.chars().count()) || self.name.contains(char::is_control) {
            return Err(Error::local(
                "a dataset needs a `name` of 1 to 64 printable characters",
            ));
        }
        for (at, tool) in self.tools.iter().enumerate() {
            let name = &tool.name;
            let plain = (1..=48).contains(&name.len())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !plain || self.tools[..at].iter().any(|earlier| earlier.name == *name) {
                return Err(Error::local(format!(
                    "each tool needs a `name` of its own, of 1 to 48 letters, digits and `_`; \
                     {name:?} is not that"
                )));
            }
            if at >= MAX_TOOLS || json_text(tool).len() > MAX_TOOL_BYTES {
                return Err(Error::local(format!(
                    "a dataset has at most {MAX_TOOLS} tools, each described in {MAX_TOOL_BYTES} \
                     bytes"
                )));
            }
        }
        if self.commitment.iter().any(|it| !it.is_well_formed()) {
            return Err(Error::local("its commitment is malformed"));
        }
        self.policy.check()
    }
}

impl Spelling {
    /// The most that a manifest lists of one column. An agent that is allowed can ask for all.
    pub const MOST_LISTED: usize = 24;

    pub fn of(label: &str) -> Self {
        let [label, lowered, written] =
            [&folded(label), &label.to_lowercase(), label].map(|text| {
                // Six bytes are exact in any reader of JSON.
                let start = &Sha256::digest(text)[..6];
                start
                    .iter()
                    .fold(0, |hash, byte| hash << 8 | u64::from(*byte))
            });
        Self {
            label,
            lowered,
            written,
        }
    }

    /// What is wrong with sites that write a label of `column` differently, and what to do.
    pub fn fault(column: &str, is_read_in_one_case: bool) -> String {
        let key = toml_key(column);
        if is_read_in_one_case {
            return format!(
                "spell a label with different spacing or a full stop, and it would count as two. \
                 They must agree on it, with `columns.{key}.recode`"
            );
        }
        format!(
            "spell a label in different case or spacing, and it would count as two. Each must set \
             `columns.{key}.case = \"lower\"`, or the query can read the column with `lower()` in \
             SQL or `.toLowerCase()`"
        )
    }
}

impl SignedManifest {
    pub fn lattice_fingerprint(&self) -> String {
        self.signatures.lattice_fingerprint()
    }

    /// The manifest, if `peer` signed it for the dataset `name`.
    pub fn open(&self, peer: PeerId, name: &str) -> Result<Manifest> {
        let refused = |cause: &dyn std::fmt::Display| {
            Error::bad_receipt(format!(
                "the manifest from {peer} cannot be trusted: {cause}"
            ))
        };
        if self.manifest.len() > MAX_MANIFEST_BYTES {
            return Err(refused(&"it is too large"));
        }
        self.signatures
            .verify(Purpose::Manifest, self.manifest.as_bytes(), &peer)
            .map_err(|cause| refused(&cause))?;
        let unreadable = |cause: &dyn std::fmt::Display| {
            let cause = clipped(&cause.to_string(), 300);
            Error::new(
                Code::Unavailable,
                format!(
                    "this liop cannot read the manifest from {peer}: {cause}. Try a later release"
                ),
            )
        };
        let manifest: Manifest =
            serde_json::from_str(&self.manifest).map_err(|cause| unreadable(&cause))?;
        manifest
            .check(self.manifest.len())
            .map_err(|cause| unreadable(&cause))?;
        if manifest.peer != peer || manifest.name != name {
            return Err(refused(&"it is for another node or dataset"));
        }
        Ok(manifest)
    }
}

fn is_a_site_name(name: &str) -> bool {
    let is_plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || " -_.'".contains(c));
    is_plain && name.trim() == name && (1..=MAX_SITE_CHARS).contains(&name.chars().count())
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_opens_only_for_its_own_node_and_name() {
        let (node, other) = (Identity::ephemeral(), Identity::ephemeral());
        let manifest = Manifest {
            name: "heart".into(),
            peer: node.peer_id(),
            site: None,
            studies: STUDIES,
            description: String::new(),
            approximate_rows: None,
            development: false,
            columns: Schema::default(),
            spellings: BTreeMap::new(),
            levels: BTreeMap::new(),
            descriptions: BTreeMap::new(),
            commitment: None,
            policy: Policy::default(),
            tools: Vec::new(),
            restricted: false,
        };
        let signed = manifest.sign(&node).expect("signed");
        assert!(signed.open(node.peer_id(), "heart").is_ok());
        assert!(signed.open(node.peer_id(), "lung").is_err());
        assert!(signed.open(other.peer_id(), "heart").is_err());
        assert!(
            manifest
                .sign(&other)
                .expect("signed")
                .open(node.peer_id(), "heart")
                .is_err()
        );
    }

    #[test]
    fn row_counts_are_rounded_down() {
        assert_eq!(
            [3, 7, 49, 50, 303, 1_999_999].map(Manifest::approximate),
            [1, 5, 40, 50, 300, 1_000_000]
        );
    }
}

//! Reads a receipt from a file or from JSON text, whichever kind it is.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::pooled::PooledReceipt;
use super::single::Receipt;
use super::strict;
use super::version::{check_version, unreadable};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::Logic;
use crate::base::util::read_limited;
use crate::stats::Partial;

/// Room for 512 sites with shares of half a megabyte, or for 15 with the largest that a reply
/// holds.
const MAX_FILE_BYTES: usize = 256 << 20;

/// What a receipt file holds.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum AnyReceipt {
    One(Box<Receipt>),
    Pooled(Box<PooledReceipt>),
}

impl Receipt {
    /// Reads and checks a saved receipt, as `liop verify` does. Unlike `Deserialize`, it also
    /// refuses repeated keys, with which a file could show a person one value and a program
    /// another.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        match AnyReceipt::from_json(json)? {
            AnyReceipt::One(receipt) => Ok(*receipt),
            AnyReceipt::Pooled(_) => Err(Error::usage(
                "this receipt is of several sites; read it as a `PooledReceipt`",
            )),
        }
    }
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
}

impl AnyReceipt {
    pub fn sites(&self) -> &[Receipt] {
        match self {
            Self::One(receipt) => std::slice::from_ref(receipt),
            Self::Pooled(pooled) => pooled.sites(),
        }
    }

    /// The logic of a pooled study or a proved query. Other receipts hold only its hash.
    pub fn asked(&self) -> Option<&str> {
        match self {
            Self::One(_) => None,
            Self::Pooled(pooled) => pooled.asked(),
        }
    }

    pub fn is_proved(&self) -> bool {
        matches!(self, Self::Pooled(pooled) if pooled.is_proved())
    }

    /// All that a reader of the saved result should know.
    pub fn notes(&self) -> Vec<String> {
        match self {
            Self::One(one) => {
                let is_of_a_study = one.journal().step_hash.is_some();
                let share = one.partial().filter(|_| !is_of_a_study);
                let share = share.as_ref().map(note_on_share);
                let step = (is_of_a_study || one.step().1.is_some()).then(|| {
                    "This is one site's step in a pooled query, and has no result by itself.".into()
                });
                let notes = one.notes().iter().cloned();
                notes.chain(share).chain(step).collect()
            }
            Self::Pooled(pooled) => {
                let mut notes = pooled.notes().to_vec();
                for hole in pooled.missing() {
                    notes.push(format!("{} is missing: {}", hole.peer, hole.error));
                }
                if pooled.is_unconfirmed() {
                    notes.push(
                        "Its proofs hold, but this build cannot read JavaScript, and so cannot \
                         tell whether they are of its logic. `liop verify` on Linux can."
                            .into(),
                    );
                }
                notes.push(format!(
                    "Which sites exist is the word of {}, the agent that asked.",
                    pooled.agent()
                ));
                notes
            }
        }
    }

    /// Refuses it unless it answers `logic`, which the user knows by `name`.
    pub fn check_logic(&self, logic: &Logic, name: impl Display) -> Result<()> {
        if self.sites()[0].is_for(logic) {
            return Ok(());
        }
        Err(Error::bad_receipt(format!(
            "the receipt is sound, but it answers other logic than {name}"
        )))
    }

    /// Refuses it unless just these nodes signed it, if any are named.
    pub fn check_signers(&self, expected: &[PeerId]) -> Result<()> {
        let signers: BTreeSet<_> = self.sites().iter().map(Receipt::signer).collect();
        if expected.is_empty() || signers == expected.iter().copied().collect() {
            return Ok(());
        }
        let signers: Vec<_> = signers.iter().map(ToString::to_string).collect();
        Err(Error::bad_receipt(format!(
            "the receipt is sound, but it is signed by {}",
            signers.join(" and ")
        )))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, MAX_FILE_BYTES)
            .context(format_args!("cannot read {}", path.display()))?;
        Self::from_json(&bytes)
            .map_err(|error| error.about(format_args!("{} does not verify", path.display())))
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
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

fn note_on_share(share: &Partial) -> String {
    let note = "This is one site's share of a pooled query.";
    if share.may_lack_groups {
        return note.into();
    }
    format!("{note} It leaves out {} small group(s).", share.suppressed)
}

//! The steward's checks on a home's audit log. They read its files, so they work beside a running
//! node, and on a copy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use libp2p::PeerId;
use serde::Serialize;

use super::audit::Folder;
use super::pipeline::{self, Replayed};
use super::sources::{Opening, Source};
use super::steward::{Register, never_served};
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::protocol::receipt::AnyReceipt;

/// A receipt whose entry the log must hold, and what to call it.
pub struct NamedReceipt {
    pub name: String,
    pub receipt: AnyReceipt,
}

/// A log whose every hash and signature holds.
#[derive(Serialize)]
pub struct Verified {
    valid: bool,
    entries: u64,
    first: u64,
    signer: Option<PeerId>,
    last_hash: Option<String>,
    /// The entry of each receipt.
    receipts: Vec<u64>,
    #[serde(skip)]
    receipt_names: Vec<String>,
}

/// Without a `signer`, it is the home's own key, if the home has one.
pub fn verify(
    home: &Path,
    receipts: &[NamedReceipt],
    mut signer: Option<PeerId>,
) -> Result<Verified> {
    let folder = Folder::of(home);
    let keys = Home::at(home);
    if signer.is_none() && keys.has_identity() {
        signer = Some(keys.identity()?.peer_id());
    }
    // A pooled receipt has an entry at each of its sites, and this log must hold one of them.
    let mut wanted: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, named) in receipts.iter().enumerate() {
        for site in named.receipt.sites() {
            if let Some(hash) = &site.journal().audit_hash {
                wanted.entry(hash.clone()).or_default().push(at);
            }
        }
    }
    let mut found = vec![None; receipts.len()];
    let chain = folder.verify(signer, |hashed| {
        for &at in wanted.get(&hashed.hash).into_iter().flatten() {
            found[at] = Some(hashed.entry.seq);
        }
    })?;
    let first = chain.first.unwrap_or(1);
    if let Some(at) = found.iter().position(Option::is_none) {
        let moved = if first > 1 {
            ", or the entry is in a part that was moved away"
        } else {
            ""
        };
        return Err(folder.broken(format_args!(
            "it lacks the entry of {}, so it was cut short or rewritten, or is another \
             node's{moved}",
            receipts[at].name
        )));
    }
    let last = chain.last.as_ref();
    Ok(Verified {
        valid: true,
        entries: last.map_or(0, |last| last.entry.seq),
        first,
        signer: last.map(|last| last.entry.signer),
        last_hash: last.map(|last| last.hash.clone()),
        receipts: found.into_iter().flatten().collect(),
        receipt_names: receipts.iter().map(|named| named.name.clone()).collect(),
    })
}

/// Runs entry `seq` again, on `data` if the table has changed since. Another outcome is an error.
pub fn replay(home: &Path, seq: u64, data: Option<PathBuf>) -> Result<Replayed> {
    let folder = Folder::of(home);
    let home = Home::at(home);
    let register = Register::load(&home)?.ok_or_else(never_served)?;
    // A node of the first release may have served under either of its home's identities.
    let answer = folder.entry(seq)?.entry.event.answer;
    let served_as = answer.and_then(|answer| answer.journal["node"].as_str()?.parse().ok());
    let node = home.identity_of(served_as.unwrap_or(register.node))?;
    let replayed = pipeline::replay(&folder, seq, data, node, &register.ner_model)?;
    if replayed.matches {
        return Ok(replayed);
    }
    let then = &replayed.logged;
    let now = &replayed.outcome;
    let other = if then == now {
        " with another output"
    } else {
        ""
    };
    Err(Error::bad_receipt(format!(
        "the replay of entry {seq} differs: it was {then}, and is {now}{other}. A run near a \
         time or memory limit, or a tool whose file has changed, can cause that"
    )))
}

/// What an auditor needs to check a dataset's hash against its table, or against `data`.
pub fn opening(home: &Path, dataset: &str, data: Option<PathBuf>) -> Result<Opening> {
    let home = Home::at(home);
    let register = Register::load(&home)?.ok_or_else(never_served)?;
    let settings = &register.find(dataset)?.settings;
    let source = data.map_or_else(|| settings.source(), Source::File);
    let node = home.identity_of(register.node)?;
    Opening::new(
        dataset,
        &source,
        settings.reading(),
        &settings.table,
        settings.provable,
        &node,
    )
}

impl Verified {
    pub fn words(&self) -> String {
        let entries = self.entries;
        let mut text = match self.first {
            1 => format!("The audit log holds: {entries} entries"),
            first => format!("The audit log holds: entries {first} to {entries}"),
        };
        if let (Some(signer), Some(hash)) = (self.signer, &self.last_hash) {
            text += &format!(", signed by {signer}.\nThe last has the hash {hash}");
        }
        text += ".";
        if self.first > 1 {
            text += "\nThe earlier entries are not here, and were not checked.";
        }
        for (name, seq) in self.receipt_names.iter().zip(&self.receipts) {
            text += &format!("\n{name} is entry {seq}.");
        }
        text
    }
}

//! `liop audit`. It reads the log's files, so it works beside a running node, and on a copy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use libp2p::PeerId;
use serde_json::json;

use super::args::Audit;
use super::{Shell, audit_list};
use crate::base::error::{Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{printable, read_limited};
use crate::node::audit::Folder;
use crate::node::pipeline;
use crate::node::sources::{Opening, Source};
use crate::node::steward::{Register, never_served};
use crate::protocol::receipt::AnyReceipt;

const MAX_OPENING_BYTES: usize = 16 << 20;

pub fn audit(shell: &Shell, command: Audit) -> Result<()> {
    let home = shell.home()?;
    match command {
        Audit::List(flags) => audit_list::list(shell, &Folder::of(&home), flags),
        Audit::Show { seq } => audit_list::show(shell, &Folder::of(&home), seq),
        Audit::Verify { receipt, signer } => verify(shell, &home, &receipt, signer),
        Audit::Replay { seq, data } => replay(shell, &home, seq, data),
        Audit::Open { dataset, data } => open(shell, &home, &dataset, data),
        Audit::Check {
            opening,
            table,
            receipt,
        } => check(shell, &opening, table, receipt.as_deref()),
    }
}

fn verify(
    shell: &Shell,
    home: &Path,
    receipts: &[PathBuf],
    mut signer: Option<PeerId>,
) -> Result<()> {
    let folder = Folder::of(home);
    let keys = Home::at(home);
    if signer.is_none() && keys.has_identity() {
        signer = Some(keys.identity()?.peer_id());
    }
    // A pooled receipt has an entry at each of its sites, and this log must hold one of them.
    let mut wanted: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, path) in receipts.iter().enumerate() {
        for site in AnyReceipt::load(path)?.sites() {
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
            receipts[at].display()
        )));
    }
    let last = chain.last.as_ref();
    let entries = last.map_or(0, |last| last.entry.seq);
    let result = json!({
        "valid": true,
        "entries": entries,
        "first": first,
        "signer": last.map(|last| last.entry.signer),
        "last_hash": last.map(|last| &last.hash),
        "receipts": found,
    });
    shell.print(&result, || {
        let mut text = if first == 1 {
            format!("The audit log holds: {entries} entries")
        } else {
            format!("The audit log holds: entries {first} to {entries}")
        };
        if let Some(last) = last {
            text += &format!(
                ", signed by {}.\nThe last has the hash {}",
                last.entry.signer, last.hash
            );
        }
        text += ".";
        if first > 1 {
            text += "\nThe earlier entries are not here, and were not checked.";
        }
        for (path, seq) in receipts.iter().zip(found.iter().flatten()) {
            text += &format!("\n{} is entry {seq}.", path.display());
        }
        text
    })
}

fn replay(shell: &Shell, home: &Path, seq: u64, data: Option<PathBuf>) -> Result<()> {
    let folder = Folder::of(home);
    let home = Home::at(home);
    let register = Register::load(&home)?.ok_or_else(never_served)?;
    // A node of the first release may have served under either of its home's identities.
    let answer = folder.entry(seq)?.entry.event.answer;
    let served_as = answer.and_then(|answer| answer.journal["node"].as_str()?.parse().ok());
    let node = home.identity_of(served_as.unwrap_or(register.node))?;
    let replayed = pipeline::replay(&folder, seq, data, node, &register.ner_model)?;
    if !replayed.matches {
        let then = &replayed.logged;
        let now = &replayed.outcome;
        let other = if then == now {
            " with another output"
        } else {
            ""
        };
        return Err(Error::bad_receipt(format!(
            "the replay of entry {seq} differs: it was {then}, and is {now}{other}. A run near a \
             time or memory limit, or a tool whose file has changed, can cause that"
        )));
    }
    shell.print(&json!(replayed), || {
        let output = printable(replayed.output.as_ref().unwrap_or(&replayed.outcome));
        format!("{output}\nThe replay of entry {seq} matches the log.")
    })
}

fn open(shell: &Shell, home: &Path, dataset: &str, data: Option<PathBuf>) -> Result<()> {
    let home = Home::at(home);
    let register = Register::load(&home)?.ok_or_else(never_served)?;
    let settings = &register.find(dataset)?.settings;
    let source = data.map_or_else(|| settings.source(), Source::File);
    let node = home.identity_of(register.node)?;
    let opening = json!(Opening::new(dataset, &source, settings.reading(), &node)?);
    shell.print(&opening, || format!("{opening:#}"))
}

fn check(shell: &Shell, opening: &Path, table: PathBuf, receipt: Option<&Path>) -> Result<()> {
    let doing = format!("cannot read the opening {}", opening.display());
    let bytes = read_limited(opening, MAX_OPENING_BYTES).context(&doing)?;
    let opening: Opening = serde_json::from_slice(&bytes).context(&doing)?;
    if receipt.is_some() && opening.is_private() {
        return Err(Error::usage(
            "a private dataset's receipts name no rows. Leave out --receipt, and compare the \
             hash with `rows_hash` in the answer's audit entry",
        ));
    }
    let rows = opening.check(&Source::File(table))?;
    let Opening {
        dataset,
        dataset_hash: hash,
        ..
    } = &opening;
    if let Some(path) = receipt {
        let receipt = AnyReceipt::load(path)?;
        if receipt
            .sites()
            .iter()
            .all(|site| site.journal().dataset_hash != *hash)
        {
            return Err(Error::bad_receipt(
                "the receipt is for another table, or another version of this one",
            ));
        }
    }
    let result = json!({ "valid": true, "dataset": dataset, "dataset_hash": hash, "rows": rows });
    shell.print(&result, || {
        printable(&format!(
            "These {rows} rows are the table `{dataset}` with the hash {hash}."
        ))
    })
}

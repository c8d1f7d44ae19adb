//! `liop audit`. It reads the log's files, so it works beside a running node, and on a copy.

use std::path::{Path, PathBuf};

use libp2p::PeerId;
use serde_json::json;

use super::args::Audit;
use super::{Shell, audit_list};
use crate::base::error::{Context, Error, Result};
use crate::base::util::{printable, read_limited};
use crate::node::audit::Folder;
use crate::node::inspect::{self, NamedReceipt};
use crate::node::sources::{Opening, Source};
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

fn verify(shell: &Shell, home: &Path, paths: &[PathBuf], signer: Option<PeerId>) -> Result<()> {
    let mut receipts = Vec::new();
    for path in paths {
        receipts.push(NamedReceipt {
            name: path.display().to_string(),
            receipt: AnyReceipt::load(path)?,
        });
    }
    let verified = inspect::verify(home, &receipts, signer)?;
    shell.print(&json!(verified), || verified.words())
}

fn replay(shell: &Shell, home: &Path, seq: u64, data: Option<PathBuf>) -> Result<()> {
    let replayed = inspect::replay(home, seq, data)?;
    shell.print(&json!(replayed), || {
        let output = printable(replayed.output.as_ref().unwrap_or(&replayed.outcome));
        format!("{output}\nThe replay of entry {seq} matches the log.")
    })
}

fn open(shell: &Shell, home: &Path, dataset: &str, data: Option<PathBuf>) -> Result<()> {
    let opening = json!(inspect::opening(home, dataset, data)?);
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
        commitment,
        ..
    } = &opening;
    if let Some(path) = receipt {
        let receipt = AnyReceipt::load(path)?;
        let mut journals = receipt.sites().iter().map(|site| site.journal());
        if !journals.any(|journal| {
            let proved_under = journal.commitment.as_ref();
            journal.dataset_hash == *hash
                && proved_under.is_none_or(|id| Some(id) == commitment.as_ref())
        }) {
            return Err(Error::bad_receipt(
                "the receipt is for another table, or another version of this one",
            ));
        }
    }
    let mut result =
        json!({ "valid": true, "dataset": dataset, "dataset_hash": hash, "rows": rows });
    let mut committed = String::new();
    if let Some(id) = commitment {
        result["commitment"] = id.as_str().into();
        committed = format!(" and the commitment {id}");
    }
    shell.print(&result, || {
        printable(&format!(
            "These {rows} rows are the table `{dataset}` with the hash {hash}{committed}."
        ))
    })
}

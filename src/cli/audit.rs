//! `liop audit`. It reads the log's files, so it works beside a running node, and on a copy.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use libp2p::PeerId;
use serde_json::{Value, json};

use super::args::{Audit, Filter};
use super::{Shell, render};
use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Home, Identity};
use crate::base::util::{clipped, json_text, printable, read_limited, time_text};
use crate::node::audit::{ANSWERED, Entry, Folder, Hashed, Kept, Kind};
use crate::node::pipeline;
use crate::node::sources::{Opening, Source};
use crate::node::steward::{Register, never_served};
use crate::protocol::receipt::{AnyReceipt, Journal};

/// More would not fit in memory as one JSON value. The log itself is JSON Lines.
const MAX_LISTED: usize = 500_000;
const COLUMNS: [&str; 14] = [
    "seq",
    "time",
    "kind",
    "outcome",
    "agent",
    "client_id",
    "dataset",
    "tool",
    "image_id",
    "columns",
    "epsilon",
    "output_hash",
    "detail",
    "hash",
];

pub fn audit(shell: &Shell, command: Audit) -> Result<()> {
    let home = shell.home()?;
    match command {
        Audit::List(filter) => list(shell, &Folder::of(&home), &filter),
        Audit::Verify { receipt, signer } => verify(shell, &home, &receipt, signer),
        Audit::Replay { seq, data } => replay(shell, &home, seq, data),
        Audit::Open { dataset, data } => {
            let (register, node) = served(&home)?;
            let settings = &register.find(&dataset)?.settings;
            let opening = Opening::new(
                &dataset,
                &data.map_or_else(|| settings.source(), Source::File),
                settings.reading(),
                &node,
            )?;
            shell.print(&json!(opening), || format!("{:#}", json!(opening)))
        }
        Audit::Check {
            opening,
            table,
            receipt,
        } => check(shell, &opening, table, receipt.as_deref()),
    }
}

fn list(shell: &Shell, folder: &Folder, filter: &Filter) -> Result<()> {
    if filter.csv && shell.json {
        return Err(Error::usage("pass --csv or --json, not both"));
    }
    let mut entries = VecDeque::new();
    folder.walk(|hashed, _| {
        entries.extend(filter.passes(&hashed.entry).then(|| listed(hashed)));
        if filter.limit.is_some_and(|limit| entries.len() > limit) {
            entries.pop_front();
        }
        match entries.len() {
            ..=MAX_LISTED => Ok(()),
            _ => Err(Error::usage(format!(
                "over {MAX_LISTED} entries match; narrow them with --since, --until or --limit"
            ))),
        }
    })?;
    let entries = Vec::from(entries);
    let cell = |entry: &Value, key: &str| match &entry[key] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(names) => names
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" "),
        other => json_text(other),
    };
    if filter.csv {
        return super::write_out(&render::csv_lines(
            &COLUMNS,
            entries
                .iter()
                .map(|entry| COLUMNS.map(|key| cell(entry, key).into()).into()),
        ));
    }
    shell.print(&json!({ "entries": entries }), || {
        let line = |entry: &Value| {
            let mut cells = [
                "seq", "time", "outcome", "agent", "dataset", "tool", "image_id", "columns",
                "epsilon",
            ]
            .map(|key| cell(entry, key));
            cells[6] = clipped(&cells[6], 12);
            cells.into()
        };
        let header = [
            "seq", "time", "outcome", "agent", "dataset", "tool", "logic", "columns", "epsilon",
        ];
        if entries.is_empty() {
            "No entry matches.".into()
        } else {
            render::aligned(&header, entries.iter().map(line).collect())
        }
    })
}

fn listed(Hashed { entry, hash, .. }: &Hashed) -> Value {
    let (event, answer) = (&entry.event, entry.event.answer.as_ref());
    let text = |kept: &Kept| match kept {
        Kept::Text(text) => json!(text),
        Kept::File(name) => json!({ "file": format!("kept/{name}") }),
    };
    json!({
        "seq": entry.seq, "time": time_text(entry.ts), "ts": entry.ts, "kind": event.kind, "outcome": event.outcome,
        "agent": event.agent, "account": event.account(), "client_id": event.client.as_ref().map(|client| &client.client_id),
        "dataset": event.dataset, "tool": event.tool, "image_id": event.image_id, "ran": event.ran, "columns": event.columns,
        "epsilon": event.epsilon, "rows_hash": event.rows_hash, "logic": event.logic.as_ref().map(text),
        "terms": event.terms.as_ref().map(text), "output": answer.map(|answer| text(&answer.output)),
        "output_hash": answer.map(|answer| &answer.journal["output_hash"]), "detail": event.detail, "hash": hash,
    })
}

impl Filter {
    fn passes(&self, Entry { ts, event, .. }: &Entry) -> bool {
        let refused =
            event.kind == Kind::Request && ![ANSWERED, "retried"].contains(&event.outcome.as_str());
        self.agent.is_none_or(|agent| [event.agent, event.account()].contains(&Some(agent)))
            // An agent that is allowed, revoked or turned away on no dataset in particular is so on this one too.
            && self.dataset.as_ref().is_none_or(|name| event.dataset.as_ref().map_or(event.agent.is_some(), |own| own == name))
            && self.kind.is_none_or(|kind| kind == event.kind)
            && self
                .outcome
                .as_ref()
                .is_none_or(|outcome| *outcome == event.outcome || (outcome == "refused" && refused))
            && self.logic.as_ref().is_none_or(|start| event.image_id.as_ref().is_some_and(|id| id.starts_with(start)))
            && (self.since.unwrap_or(0)..self.until.unwrap_or(u64::MAX)).contains(ts)
    }
}

fn verify(shell: &Shell, home: &Path, receipts: &[PathBuf], signer: Option<PeerId>) -> Result<()> {
    let (folder, keys) = (Folder::of(home), Home::at(home));
    let own = (signer.is_none() && keys.has_identity())
        .then(|| keys.identity())
        .transpose()?
        .map(|own| own.peer_id());
    // A pooled receipt has an entry at each of its sites, and this log must hold one of them.
    let (mut wanted, mut found) = (HashMap::new(), vec![None; receipts.len()]);
    for (at, path) in receipts.iter().enumerate() {
        for site in AnyReceipt::load(path)?.sites() {
            site.journal()
                .audit_hash
                .iter()
                .for_each(|hash| wanted.entry(hash.clone()).or_insert_with(Vec::new).push(at));
        }
    }
    let note = |hashed: &Hashed| {
        wanted
            .get(&hashed.hash)
            .into_iter()
            .flatten()
            .for_each(|&at| found[at] = Some(hashed.entry.seq))
    };
    let last = folder.verify(signer.or(own), note)?.last;
    if let Some(at) = found.iter().position(Option::is_none) {
        return Err(folder.broken(&format!(
            "it lacks the entry of {}, so it was cut short or rewritten, or is another node's",
            receipts[at].display()
        )));
    }
    let (entries, signer, hash) = (
        last.as_ref().map_or(0, |last| last.entry.seq),
        last.as_ref().map(|last| last.entry.signer),
        last.map(|last| last.hash),
    );
    shell.print(
        &json!({ "valid": true, "entries": entries, "signer": signer, "last_hash": hash, "receipts": found }),
        || {
            let signed =
                signer.zip(hash).map(|(signer, hash)| format!(", signed by {signer}.\nThe last has the hash {hash}"));
            let held: String = receipts
                .iter()
                .zip(found.iter().flatten())
                .map(|(path, seq)| format!("\n{} is entry {seq}.", path.display()))
                .collect();
            format!("The audit log holds: {entries} entries{}.{held}", signed.unwrap_or_default())
        },
    )
}

fn replay(shell: &Shell, home: &Path, seq: u64, data: Option<PathBuf>) -> Result<()> {
    let (folder, (register, node)) = (Folder::of(home), served(home)?);
    let replayed = pipeline::replay(&folder, seq, data, node, &register.ner_model)?;
    if !replayed.matches {
        let (then, now) = (&replayed.logged, &replayed.outcome);
        return Err(Error::bad_receipt(format!(
            "the replay of entry {seq} differs: it was {then}, and is {now}{}. A run near a time or memory limit, or a tool whose file has changed, can cause that",
            if then == now {
                " with another output"
            } else {
                ""
            }
        )));
    }
    shell.print(&json!(replayed), || {
        let output = replayed.output.as_ref().unwrap_or(&replayed.outcome);
        format!(
            "{}\nThe replay of entry {seq} matches the log.",
            printable(output)
        )
    })
}

fn check(shell: &Shell, opening: &Path, table: PathBuf, receipt: Option<&Path>) -> Result<()> {
    let doing = format!("cannot read the opening {}", opening.display());
    let opening: Opening =
        serde_json::from_slice(&read_limited(opening, 16 << 20).context(&doing)?)
            .context(&doing)?;
    if receipt.is_some() && opening.is_private() {
        return Err(Error::usage(
            "a private dataset's receipts name no rows. Leave out --receipt, and compare the hash with `rows_hash` in the answer's audit entry",
        ));
    }
    let (rows, hash) = (opening.check(&Source::File(table))?, &opening.dataset_hash);
    let from_it = |journal: &Journal| journal.dataset_hash == *hash;
    if receipt
        .map(AnyReceipt::load)
        .transpose()?
        .is_some_and(|receipt| !receipt.sites().iter().any(|site| from_it(site.journal())))
    {
        return Err(Error::bad_receipt(
            "the receipt is for another table, or another version of this one",
        ));
    }
    shell.print(
        &json!({ "valid": true, "dataset": opening.dataset, "dataset_hash": hash, "rows": rows }),
        || {
            printable(&format!(
                "These {rows} rows are the table `{}` with the hash {hash}.",
                opening.dataset
            ))
        },
    )
}

/// What the home's node last served, and the identity under which it did.
fn served(home: &Path) -> Result<(Register, Identity)> {
    let home = Home::at(home);
    let (register, owner) = (
        Register::load(&home)?.ok_or_else(never_served)?,
        home.identity()?,
    );
    let node = if owner.peer_id() == register.node {
        owner
    } else {
        owner.beside_bootstrap()
    };
    Ok((register, node))
}

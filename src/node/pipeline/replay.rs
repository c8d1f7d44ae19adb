//! Runs an entry of the audit log again, on the steward's machine, to show that its output follows from the data.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::trail::Trail;
use super::{Audience, Origin, recognizer};
use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Identity, Secret};
use crate::base::logic::Logic;
use crate::base::util::sha256_hex;
use crate::node::admission::Asker;
use crate::node::audit::{ANSWERED, Entry, Folder};
use crate::node::config::DatasetSettings;
use crate::node::sandbox::Sandbox;
use crate::node::served::{Host, Served};
use crate::protocol::wire::Run;

#[derive(Serialize)]
pub struct Replayed {
    pub seq: u64,
    pub matches: bool,
    #[serde(skip)]
    pub logged: String,
    pub outcome: String,
    pub output: Option<String>,
    pub output_hash: Option<String>,
}

/// Runs entry `seq` again, on the table where it was then, or else on `data`.
pub fn replay(
    folder: &Folder,
    seq: u64,
    data: Option<PathBuf>,
    node: Identity,
    ner_model: &str,
) -> Result<Replayed> {
    let (entry, run, mut settings) = recall(folder, seq)?;
    if let Some(path) = data {
        (settings.path, settings.query) = (path, None);
    }
    let (event, peer) = (&entry.event, node.peer_id());
    let (Some(terms), Some(nonce)) = (
        event.terms.as_ref().or(run.event.terms.as_ref()),
        &run.event.nonce,
    ) else {
        return Err(Error::usage(format!(
            "entry {} ran no logic, so there is nothing to replay",
            entry.seq
        )));
    };
    let logic = run
        .event
        .logic
        .as_ref()
        .map(|kept| Logic::from_bytes(folder.fetch(kept)?))
        .transpose()?;
    let terms = String::from_utf8(folder.fetch(terms)?).context("the kept terms are unreadable")?;
    let call = Run::kept(logic, terms).into_call()?;
    settings.allow = vec![peer.to_string()];
    let host = Host {
        node: &node,
        development: false,
        recognizer: recognizer(std::slice::from_ref(&settings), ner_model)?,
    };
    let served = Served::load(&settings, &host)?;
    if Some(&served.rows_hash) != run.event.rows_hash.as_ref() {
        return Err(Error::bad_receipt(format!(
            "{} does not hold the rows that entry {} ran on; name a copy of those with --data",
            settings.source(),
            run.seq
        )));
    }
    let origin = Origin::local(
        vec![served.into()],
        Arc::new(node),
        Sandbox::start(None, false)?,
        Audience::Development,
    );
    let mut trail = Trail::new(peer, &call);
    trail.nonce.clone_from(nonce);
    let (outcome, output) =
        match origin.answer_along(trail, Asker { peer, token: None }, &Secret::new([0; 32])) {
            Ok(answer) => (ANSWERED.into(), Some(answer.issued.output)),
            Err(error) => (error.code().to_string(), None),
        };
    let output_hash = output.as_ref().map(sha256_hex);
    let logged = event
        .answer
        .as_ref()
        .and_then(|answer| answer.journal["output_hash"].as_str());
    Ok(Replayed {
        seq: entry.seq,
        matches: outcome == event.outcome && output_hash.as_deref() == logged,
        logged: event.outcome.clone(),
        outcome,
        output,
        output_hash,
    })
}

/// Entry `seq`; its run, which is itself or the entry whose answer it repeats; and the settings
/// then in force.
fn recall(folder: &Folder, seq: u64) -> Result<(Entry, Entry, DatasetSettings)> {
    let entry = folder.entry(seq)?.entry;
    let run = run_of(&entry, folder)?.ok_or_else(|| {
        Error::usage(format!(
            "entry {seq} is no run, or repeats one whose part was moved away; \
             `liop audit list --outcome answered` shows the runs"
        ))
    })?;
    let settings = folder
        .settings_of(&run)?
        .ok_or_else(|| folder.broken(format_args!("the load before entry {seq} is missing")))?;
    let settings = serde_json::from_slice(&settings).context("the kept settings are unreadable")?;
    Ok((entry, run, settings))
}

fn run_of(entry: &Entry, folder: &Folder) -> Result<Option<Entry>> {
    if entry.event.ran {
        return Ok(Some(entry.clone()));
    }
    let Some(answer) = &entry.event.answer else {
        return Ok(None);
    };
    for line in folder.lines_before(entry.seq)? {
        let Ok(hashed) = line?.parsed else { continue };
        let other = &hashed.entry.event;
        let query = other
            .answer
            .as_ref()
            .map(|answer| &answer.journal["query_hash"]);
        if other.ran
            && query == Some(&answer.journal["query_hash"])
            && other.account() == entry.event.account()
            && other.dataset == entry.event.dataset
        {
            return Ok(Some(hashed.entry));
        }
    }
    Ok(None)
}

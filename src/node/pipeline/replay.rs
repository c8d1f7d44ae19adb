//! Runs an entry of the audit log again, on the steward's machine, to show that its output follows
//! from the data.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::answer::along;
use super::origin::{Mode, Origin, Splitting, Withholding, recognizer};
use super::trail::Trail;
use crate::base::error::{Code, Context, Error, Parameter, Result};
use crate::base::keys::{Identity, Secret};
use crate::base::logic::Logic;
use crate::base::util::sha256_hex;
use crate::node::admission::Asker;
use crate::node::audit::{ANSWERED, Entry, Event, Folder, Scrutiny};
use crate::node::config::DatasetSettings;
use crate::node::sandbox::Sandbox;
use crate::node::served::{Host, Served};
use crate::protocol::wire::Run;

/// The release that wrote entries of version 1 reached a logistic fit by other steps. The two agree
/// as far as they have converged.
const OF_A_FIT: &str = "\"deviance\"";
const CONVERGED: f64 = 1e-6;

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
    if entry.event.outcome == Code::ApprovalRequired.to_string() {
        return Err(Error::usage(format!(
            "the output of entry {seq} was held for review; replay the entry that released it"
        )));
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
            "{} does not hold the rows that entry {} ran on; name a copy of those",
            settings.source(),
            run.seq
        ))
        .hint(Parameter::Data));
    }
    let mode = Mode::Replaying(withholding(folder, &run.event)?);
    let origin = Arc::new(Origin::new(
        vec![served.into()],
        Arc::new(node),
        Sandbox::start(None, false)?,
        mode,
    ));
    let mut trail = Trail::new(&origin, peer, &call, &Secret::new([0; 32]));
    trail.nonce.clone_from(nonce);
    let (outcome, output) = match along(&mut trail, Asker { peer, token: None }) {
        Ok(answer) => (ANSWERED.into(), Some(answer.issued.output)),
        Err(error) => (error.code().to_string(), None),
    };
    let output_hash = output.as_ref().map(sha256_hex);
    let logged = event
        .answer
        .as_ref()
        .map(|answer| folder.fetch(&answer.output))
        .transpose()?;
    let is_an_old_fit = run.version == 1 && output.as_ref().is_some_and(|it| it.contains(OF_A_FIT));
    let tolerance = if is_an_old_fit { CONVERGED } else { 0.0 };
    let is_same_output = match (&output, &logged) {
        (Some(output), Some(logged)) => {
            output.as_bytes() == logged || only_adds_to(output, logged, tolerance)
        }
        (output, logged) => output.is_none() && logged.is_none(),
    };
    Ok(Replayed {
        seq: entry.seq,
        matches: outcome == event.outcome && is_same_output,
        logged: event.outcome.clone(),
        outcome,
        output,
        output_hash,
    })
}

fn withholding(folder: &Folder, run: &Event) -> Result<Withholding> {
    Ok(match &run.scrutiny {
        None => Withholding::SmallCells,
        Some(Scrutiny::Nothing) => Withholding::Nothing,
        Some(Scrutiny::SplitForSpeed) => Withholding::Split(Splitting::ForSpeed),
        Some(Scrutiny::Split(kept)) => Withholding::Split(Splitting::Replayed(
            serde_json::from_slice(&folder.fetch(kept)?)
                .context("the kept rulings are unreadable")?,
        )),
        Some(Scrutiny::Ruled(kept)) => Withholding::Ruled(
            serde_json::from_slice(&folder.fetch(kept)?)
                .context("the kept ruling is unreadable")?,
        ),
    })
}

/// Whether `output` has all that was `logged`. A later release may say more, as of the rows that a
/// fit dropped.
fn only_adds_to(output: &str, logged: &[u8], tolerance: f64) -> bool {
    let both = serde_json::from_str(output)
        .ok()
        .zip(serde_json::from_slice(logged).ok());
    both.is_some_and(|(output, logged)| holds(&output, &logged, tolerance))
}

fn holds(whole: &Value, part: &Value, tolerance: f64) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part
            .iter()
            .all(|(key, part)| (whole.get(key)).is_some_and(|whole| holds(whole, part, tolerance))),
        (Value::Array(whole), Value::Array(part)) => {
            let mut pairs = whole.iter().zip(part);
            whole.len() == part.len() && pairs.all(|(whole, part)| holds(whole, part, tolerance))
        }
        _ => {
            let fractions = whole.as_f64().zip(part.as_f64());
            let fractions = fractions.filter(|_| whole.is_f64() || part.is_f64());
            whole == part
                || fractions.is_some_and(|(a, b)| (a - b).abs() < tolerance * a.abs().max(1.0))
        }
    }
}

/// Entry `seq`; its run, which is itself or the entry whose answer it repeats; and the settings
/// then in force.
fn recall(folder: &Folder, seq: u64) -> Result<(Entry, Entry, DatasetSettings)> {
    let entry = folder.entry(seq)?.entry;
    let run = run_of(&entry, folder)?.ok_or_else(|| {
        Error::usage(format!(
            "entry {seq} is no run, or repeats one whose part was moved away; \
             choose one that `liop audit list` shows as answered"
        ))
    })?;
    let settings = folder
        .settings_of(&run)?
        .ok_or_else(|| folder.broken(format_args!("the load before entry {seq} is missing")))?;
    let mut settings: serde_json::Value =
        serde_json::from_slice(&settings).context("the kept settings are unreadable")?;
    // Settings that name no revision of private mode's mechanisms are from before there were two.
    if let Some(privacy) = settings
        .get_mut("privacy")
        .and_then(|privacy| privacy.as_object_mut())
    {
        privacy.entry("revision").or_insert(1.into());
    }
    let settings = serde_json::from_value(settings).context("the kept settings are unreadable")?;
    Ok((entry, run, settings))
}

fn run_of(entry: &Entry, folder: &Folder) -> Result<Option<Entry>> {
    if entry.event.nonce.is_some() {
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
        if other.nonce.is_some()
            && other.question == entry.event.question
            && query == Some(&answer.journal["query_hash"])
            && other.account() == entry.event.account()
            && other.dataset == entry.event.dataset
        {
            return Ok(Some(hashed.entry));
        }
    }
    Ok(None)
}

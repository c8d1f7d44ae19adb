//! `liop run`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::args::{Call, Run};
use super::{Failure, Shell, read_logic, render, tell};
use crate::agent::report;
use crate::agent::{Site, Sites, VerifiedAnswer};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::{Logic, Query};
use crate::base::util::folder_of;
use crate::protocol::receipt::{PooledReceipt, PrivacyCost, Receipt};

pub(super) async fn run(shell: &Shell, run: &Run) -> Result<(), Failure> {
    let query = query(run)?;
    check_outputs(shell, run.receipt.as_deref(), run.csv)?;
    let agent = run
        .target
        .route
        .agent(shell)?
        .timeout(Duration::from_secs(run.timeout));
    let sites = run
        .target
        .find(
            &agent,
            (run.all && !run.allow_partial) || run.target.site.len() > 1,
        )
        .await?;
    match run {
        Run { dry_run: true, .. } => Ok(rehearse(shell, run, &sites.reached()[0], &query).await?),
        Run { all: false, .. } if run.target.site.len() < 2 => {
            let answer = sites.only()?.run_explained(&query).await?;
            Ok(show(
                shell,
                &answer,
                &sites,
                run.receipt.as_deref(),
                run.csv,
            )?)
        }
        _ => ask_all(shell, run, &sites, &query).await,
    }
}

pub async fn call(shell: &Shell, call: &Call) -> Result<()> {
    let inputs = distinct(&call.input)?;
    check_outputs(shell, call.receipt.as_deref(), call.csv)?;
    let sites = call
        .target
        .find(&call.target.route.agent(shell)?, false)
        .await?;
    if sites.reached().len() > 1 {
        let hosts = sites
            .reached()
            .iter()
            .filter(|site| site.manifest().tool(&call.tool).is_ok());
        let flags: String = hosts
            .map(|site| format!("\n--site {}", site.peer_id()))
            .collect();
        if flags.is_empty() {
            sites.reached()[0].manifest().tool(&call.tool)?;
        }
        return Err(Error::usage(format!(
            "the dataset has several sites, and a tool answers from one. Choose with{flags}"
        )));
    }
    show(
        shell,
        &sites.only()?.call(&call.tool, inputs).await?,
        &sites,
        call.receipt.as_deref(),
        call.csv,
    )
}

/// An answer costs budget, so a receipt that could not be saved is found out first.
fn check_outputs(shell: &Shell, receipt: Option<&Path>, csv: bool) -> Result<()> {
    if csv && shell.json {
        return Err(Error::usage("pass --csv or --json, not both"));
    }
    let Some(path) = receipt else { return Ok(()) };
    let writable = match path.exists() {
        true => std::fs::File::options().write(true).open(path),
        false => tempfile::tempfile_in(folder_of(path)),
    };
    writable
        .map(drop)
        .context(format_args!("cannot write the receipt {}", path.display()))
}

fn distinct<T: Clone>(pairs: &[(String, T)]) -> Result<BTreeMap<String, T>> {
    let map: BTreeMap<_, _> = pairs.iter().cloned().collect();
    if map.len() < pairs.len() {
        Err(Error::usage(
            "--input or --bounds names one key twice; give each once",
        ))
    } else {
        Ok(map)
    }
}

fn query(run: &Run) -> Result<Query> {
    let logic = match &run.file {
        Some(path) => read_logic(path)?,
        None => Logic::javascript(run.eval.clone().unwrap_or_default()),
    };
    let mut query = Query::new(logic).encoding(run.encoding);
    let names = |names: &Vec<String>| {
        names
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect()
    };
    (query.columns, query.epsilon) = (run.columns.as_ref().map(names), run.epsilon);
    (query.inputs, query.bounds) = (distinct(&run.input)?, distinct(&run.bounds)?);
    let query = run
        .request_id
        .iter()
        .fold(query, |query, name| query.request_id(name));
    query.check().map(|()| query)
}

fn show(
    shell: &Shell,
    answer: &VerifiedAnswer,
    sites: &Sites,
    receipt: Option<&Path>,
    csv: bool,
) -> Result<()> {
    save(receipt, answer.receipt())?;
    shell.print(&report::answer_among(answer, sites), || {
        text(csv, answer.result(), answer.receipt().intervals())
    })?;
    answer
        .console()
        .iter()
        .for_each(|line| tell(&format!("console: {line}")));
    if !shell.json {
        answer
            .receipt()
            .notes()
            .iter()
            .for_each(|note| tell(&format!("note: {note}")));
        tell(&provenance(answer));
    }
    Ok(())
}

async fn ask_all(shell: &Shell, run: &Run, sites: &Sites, query: &Query) -> Result<(), Failure> {
    if sites.first_sight {
        let (name, count) = (
            &run.target.dataset,
            sites.reached().len() + sites.missing().len(),
        );
        tell(&format!(
            "note: this is the first look-up of `{name}`. The {count} site(s) that announce it now are trusted from here on; check that number"
        ));
    }
    let pooled = sites.ask(query, run.allow_partial).await?;
    let answers: Vec<_> = pooled.answers().iter().map(report::answer).collect();
    let failure = |error| Failure {
        error,
        parts: Some((
            "sites",
            report::with_holes(answers.clone(), pooled.missing()),
        )),
    };
    let receipt = sites
        .merge_explained(&pooled, query)
        .await
        .map_err(failure)?;
    save(run.receipt.as_deref(), &receipt)?;
    shell.print(&report::pooled(&receipt, answers), || {
        match receipt.result() {
            _ if !run.csv => pooled_text(&receipt),
            Some(result) => render::csv(result, receipt.intervals()),
            None => render::csv(&site_by_site(&receipt), None),
        }
    })?;
    pooled.missing().iter().for_each(|hole| {
        tell(&format!(
            "warning: {} is missing: {}",
            hole.peer, hole.error
        ))
    });
    if !shell.json {
        receipt
            .notes()
            .iter()
            .for_each(|note| tell(&format!("note: {note}")));
        pooled
            .answers()
            .iter()
            .for_each(|answer| tell(&provenance(answer)));
    }
    Ok(())
}

async fn rehearse(shell: &Shell, run: &Run, site: &Site, query: &Query) -> Result<()> {
    let rehearsal = site.rehearse(query).await?;
    let price = match rehearsal.privacy_cost() {
        Some(PrivacyCost { epsilon, delta }) => format!(
            "epsilon {epsilon} and delta {delta}. The intervals show the error to expect: the same on any table for counts and sums, and on 1,000 rows for the rest"
        ),
        None if rehearsal.columns().is_empty() => "nothing, as it reads no column".into(),
        None => format!("one query on each of: {}", rehearsal.columns().join(", ")),
    };
    shell.print(&report::rehearsal(&rehearsal), || {
        text(run.csv, rehearsal.result(), rehearsal.intervals())
    })?;
    if !shell.json {
        rehearsal
            .console()
            .iter()
            .for_each(|line| tell(&format!("console: {line}")));
        rehearsal
            .notes()
            .iter()
            .for_each(|note| tell(&format!("note: {note}")));
        tell(&format!(
            "This was a dry run on made-up rows. A real run costs {price}."
        ));
    }
    Ok(())
}

fn text(csv: bool, result: &Value, intervals: Option<&Value>) -> String {
    (if csv { render::csv } else { render::result })(result, intervals)
}

pub fn pooled_text(receipt: &PooledReceipt) -> String {
    let own = |site: &Receipt| {
        format!(
            "{}\n{}\n",
            site.signer(),
            render::result(site.result(), site.intervals())
        )
    };
    match receipt.result() {
        Some(result) => render::result(result, receipt.intervals()),
        None => receipt.sites().iter().map(own).collect(),
    }
}

fn site_by_site(receipt: &PooledReceipt) -> Value {
    receipt
        .sites()
        .iter()
        .map(|site| json!({ "site": site.signer(), "result": site.result() }))
        .collect()
}

/// Who answered, and what the agent has left of what it used.
pub fn provenance(answer: &VerifiedAnswer) -> String {
    let (journal, budget) = (answer.receipt().journal(), answer.budget());
    let left = |name: &String| Some(format!("{name} {}", budget.columns.get(name)?));
    let columns: Vec<_> = journal.columns.iter().filter_map(left).collect();
    let account = match (&journal.privacy, budget.epsilon) {
        (Some(spent), Some(left)) if spent.repeated => {
            format!(" It is the stored answer, so it was free; epsilon {left} is left.")
        }
        (Some(spent), Some(left)) => {
            format!(" It cost epsilon {}, and {left} is left.", spent.epsilon)
        }
        _ if columns.is_empty() => String::new(),
        _ => format!(" Queries left: {}.", columns.join(", ")),
    };
    format!("Verified answer from {}.{account}", journal.node)
}

fn save(path: Option<&Path>, receipt: &impl Serialize) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let written = serde_json::to_string_pretty(receipt)
        .map_err(Into::into)
        .and_then(|text| std::fs::write(path, text + "\n"));
    written.context(format_args!("cannot write the receipt {}", path.display()))
}

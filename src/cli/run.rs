//! `liop run` and `liop call`: ask one site or all, show the answer, and save its receipt.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::args::{Asking, Call, Delivery, Run, Target};
use super::render;
use super::shell::{Failure, Shell, read_logic, tell};
use crate::agent::{Agent, Rehearsal, Site, Sites, VerifiedAnswer, report, save_receipt};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::{Logic, Query};
use crate::base::spreadsheet;
use crate::base::util::{clipped, folder_of, printable};
use crate::protocol::receipt::{Hole, PooledReceipt, PrivacyCost, Receipt};

/// Where an answer goes, and in which form.
struct Output<'a> {
    shell: &'a Shell,
    receipt: Option<&'a Path>,
    format: Format,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Csv,
    Markdown,
}

pub async fn run(shell: &Shell, run: &Run) -> Result<(), Failure> {
    ask(shell, &run.target, &run.asking, query(run)?).await
}

/// Sends any query as the flags say, and shows its answer.
pub async fn ask(
    shell: &Shell,
    target: &Target,
    run: &Asking,
    mut query: Query,
) -> Result<(), Failure> {
    query.review = run.review;
    query.proves = run.prove;
    query.epsilon = run.epsilon;
    if let Some(name) = &run.request_id {
        query = query.request_id(name);
    }
    query.check()?;
    let output = Output::new(shell, &run.delivery)?;
    let patience = Duration::from_secs(run.timeout);
    let agent = waiting(
        target.route.agent(shell)?.timeout(patience),
        run.delivery.wait,
    );
    let several_named = target.site.len() > 1;
    let needs_every_site = several_named || (run.all && !run.allow_partial);
    let sites = target.find(&agent, needs_every_site).await?;
    if run.dry_run {
        let rehearsal = sites.rehearse(&query).await?;
        Ok(output.rehearsal(&rehearsal)?)
    } else if run.all || several_named {
        ask_all(&output, run, &sites, &query).await
    } else if run.prove {
        ask_all(&output, run, &sites.alone()?, &query).await
    } else {
        let answer = sites.only()?.run_explained(&query).await?;
        output.answer(&answer, &sites)
    }
}

pub async fn call(shell: &Shell, call: &Call) -> Result<(), Failure> {
    let inputs = distinct(&call.input)?;
    let output = Output::new(shell, &call.delivery)?;
    let agent = waiting(call.target.route.agent(shell)?, call.delivery.wait);
    let sites = call.target.find(&agent, false).await?;
    check_one_site(sites.reached(), &call.tool)?;
    let answer = sites.only()?.call(&call.tool, inputs).await?;
    output.answer(&answer, &sites)
}

fn waiting(agent: Agent, waits: bool) -> Agent {
    if waits {
        agent.wait_for_review()
    } else {
        agent
    }
}

fn check_one_site(sites: &[Site], tool: &str) -> Result<()> {
    if sites.len() < 2 {
        return Ok(());
    }
    let flags: String = sites
        .iter()
        .filter(|site| site.manifest().tool(tool).is_ok())
        .map(|site| format!("\n--site {}", site.name()))
        .collect();
    if flags.is_empty() {
        sites[0].manifest().tool(tool)?;
    }
    Err(Error::usage(format!(
        "the dataset has several sites, and a tool answers from one. Choose with{flags}"
    )))
}

fn query(run: &Run) -> Result<Query> {
    let logic = match &run.file {
        Some(path) => read_logic(path)?,
        None => Logic::from_text(run.eval.clone().unwrap_or_default()),
    };
    let mut query = Query::new(logic).encoding(run.encoding);
    query.columns = run.columns.as_deref().map(names);
    query.inputs = distinct(&run.input)?;
    query.bounds = distinct(&run.bounds)?;
    Ok(query)
}

/// The names in a list that had commas between them.
pub fn names(listed: &[String]) -> Vec<String> {
    let names = listed.iter().map(|name| name.trim().to_owned());
    names.filter(|name| !name.is_empty()).collect()
}

fn distinct<T: Clone>(pairs: &[(String, T)]) -> Result<BTreeMap<String, T>> {
    let map: BTreeMap<_, _> = pairs.iter().cloned().collect();
    if map.len() < pairs.len() {
        return Err(Error::usage(
            "--input or --bounds names one key twice; give each once",
        ));
    }
    Ok(map)
}

async fn ask_all(
    output: &Output<'_>,
    run: &Asking,
    sites: &Sites,
    query: &Query,
) -> Result<(), Failure> {
    if let Some(note) = sites.first_sight_note() {
        tell(&format!("note: {note}"));
    }
    let pooled = sites.ask(query, run.allow_partial).await?;
    let answers: Vec<_> = pooled.answers().iter().map(report::answer).collect();
    let receipt = match sites.merge_explained(&pooled, query).await {
        Ok(receipt) => receipt,
        Err(error) => {
            let found = json!({ "sites": report::with_holes(answers, pooled.missing()) });
            return Err(Failure::new(error, found));
        }
    };
    let text = match receipt.result() {
        Some(result) => output.text(result, receipt.intervals()),
        None if output.format == Format::Text => pooled_text(&receipt),
        None => output.text(&site_by_site(&receipt), None),
    };
    let delivered = output.deliver(&receipt, report::pooled(&receipt, answers), text);
    for Hole { peer, error } in pooled.missing() {
        let site = sites.reached().iter().find(|site| site.peer_id() == *peer);
        let site = site.map_or(peer.to_string(), Site::name);
        tell(&format!("warning: {site} is missing: {error}"));
    }
    if !output.shell.json {
        tell_each("note", receipt.notes());
        for answer in pooled.answers() {
            tell(&provenance(answer));
        }
    }
    delivered
}

impl<'a> Output<'a> {
    /// An answer costs budget, so a receipt that could not be saved is found out first.
    fn new(shell: &'a Shell, delivery: &'a Delivery) -> Result<Self> {
        let format = match (delivery.csv, delivery.markdown) {
            (true, _) => Format::Csv,
            (_, true) => Format::Markdown,
            _ => Format::Text,
        };
        if format != Format::Text && shell.json {
            return Err(Error::usage(
                "pass --csv, --markdown or --json, and not two of them",
            ));
        }
        let receipt = delivery.receipt.as_deref();
        if let Some(path) = receipt {
            let writable = if path.exists() {
                File::options().write(true).open(path)
            } else {
                tempfile::tempfile_in(folder_of(path))
            };
            writable.context(format_args!("cannot write the receipt {}", path.display()))?;
        }
        Ok(Self {
            shell,
            receipt,
            format,
        })
    }

    fn answer(&self, answer: &VerifiedAnswer, sites: &Sites) -> Result<(), Failure> {
        let receipt = answer.receipt();
        let text = self.text(answer.result(), receipt.intervals());
        let delivered = self.deliver(receipt, report::answer_among(answer, sites), text);
        tell_each("console", answer.console());
        if !self.shell.json {
            tell_each("note", receipt.notes());
            tell(&provenance(answer));
        }
        delivered
    }

    fn rehearsal(&self, rehearsal: &Rehearsal) -> Result<()> {
        let text = self.text(rehearsal.result(), rehearsal.intervals());
        self.shell.print(&report::rehearsal(rehearsal), || text)?;
        if self.shell.json {
            return Ok(());
        }
        let price = match rehearsal.privacy_cost() {
            Some(PrivacyCost { epsilon, delta }) => format!(
                "epsilon {epsilon} and delta {delta}. The intervals show the error to expect: the \
                 same on any table for counts and sums, and on 1,000 rows for the rest"
            ),
            None if rehearsal.columns().is_empty() => "nothing, as it reads no column".into(),
            None => format!("one query on each of: {}", rehearsal.columns().join(", ")),
        };
        tell_each("console", rehearsal.console());
        tell_each("note", rehearsal.notes());
        tell(&format!(
            "This was a dry run on made-up rows. A real run costs {price}."
        ));
        if let Some(why) = rehearsal.would_wait() {
            tell(&format!("Its answer would wait for the steward: {why}."));
        }
        Ok(())
    }

    /// Saves the receipt and shows the answer. It was paid for, so it is shown even if the
    /// receipt cannot be saved.
    fn deliver(&self, receipt: &impl Serialize, json: Value, text: String) -> Result<(), Failure> {
        let Err(error) = self.save(receipt) else {
            return Ok(self.shell.print(&json, || text)?);
        };
        if !self.shell.json {
            self.shell.print(&json, || text)?;
        }
        Err(Failure::new(error, json))
    }

    fn save(&self, receipt: &impl Serialize) -> Result<()> {
        match self.receipt {
            Some(path) => save_receipt(receipt, path, self.shell.home()),
            None => Ok(()),
        }
    }

    fn text(&self, result: &Value, intervals: Option<&Value>) -> String {
        match self.format {
            Format::Text => render::result(result, intervals),
            Format::Csv => spreadsheet::csv(result, intervals),
            Format::Markdown => render::markdown(result, intervals),
        }
    }
}

fn tell_each(kind: &str, lines: &[String]) {
    for line in lines {
        tell(&format!("{kind}: {line}"));
    }
}

/// The pooled result, or where answers cannot be pooled, that of each site.
pub fn pooled_text(receipt: &PooledReceipt) -> String {
    if let Some(result) = receipt.result() {
        return render::result(result, receipt.intervals());
    }
    let mut text = String::new();
    for site in receipt.sites() {
        let result = render::result(site.result(), site.intervals());
        text += &format!("{}\n{result}\n", printable(&site.site()));
    }
    text
}

fn site_by_site(receipt: &PooledReceipt) -> Value {
    receipt
        .sites()
        .iter()
        .map(|site| json!({ "site": site.site(), "result": site.result() }))
        .collect()
}

/// Who answered, and what the agent has left of what it used.
pub fn provenance(answer: &VerifiedAnswer) -> String {
    let journal = answer.receipt().journal();
    let budget = answer.budget();
    let columns: Vec<_> = journal
        .columns
        .iter()
        .filter_map(|name| Some(format!("{name} {}", budget.columns.get(name)?)))
        .collect();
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
    let (standing, commitment) = match &journal.commitment {
        Some(id) => (
            "Proved",
            format!(", under its commitment {}", clipped(id, 16)),
        ),
        None => ("Verified", String::new()),
    };
    format!(
        "{standing} answer from {}{commitment}.{account}",
        signer(answer.receipt())
    )
}

/// A site's name is its own word, so its PeerID stands beside it.
pub fn signer(receipt: &Receipt) -> String {
    match &receipt.journal().site {
        Some(name) => format!("{name} ({})", receipt.signer()),
        None => receipt.signer().to_string(),
    }
}

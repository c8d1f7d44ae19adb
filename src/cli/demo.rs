//! `liop demo`: a bootstrap node, three clinics and an agent, on loopback.

use std::path::Path;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::run::{pooled_text, provenance};
use super::shell::{Shell, write_out};
use super::{demo_keep, demo_trial, render};
use crate::agent::{Agent, report};
use crate::base::error::{Code, Context, Error, Result};
use crate::base::logic::{Logic, Query};
use crate::node::Node;
use crate::node::config::Config;

const CLINICS: [usize; 3] = [400, 250, 600];
const SITES: [&str; 3] = ["north", "south", "west"];
const ASK: &str = "return table
  .where(r => r.diabetic)
  .aggregate({ n: count(), age: mean(r => r.age), highest: max(r => r.systolic) });";
const GRAB: &str = "return { ...records[0] };";
const POOL: &str = "return table
  .groupBy({ smoker: r => r.smoker })
  .aggregate({ n: count(), age: mean(r => r.age), systolic: mean(r => r.systolic) });";

pub async fn demo(shell: &Shell, keep: bool) -> Result<()> {
    let folder = tempfile::TempDir::with_prefix("liop-demo-");
    let folder = folder.context("cannot make a temporary folder")?;
    let bootstrap = Node::start(folder.path().join("bootstrap"), Config::default()).await?;
    let entry = &bootstrap.addresses()[0];
    let agent = Agent::open(folder.path().join(demo_keep::ANALYST))?.bootstrap(entry.clone());
    say(shell, format!("A bootstrap node listens on {entry}"))?;
    let mut clinics = Vec::new();
    for (seed, patients) in CLINICS.into_iter().enumerate() {
        let table = folder.path().join(format!("clinic-{seed}.csv"));
        write_patients(&table, seed as u64, patients)?;
        let trial = folder.path().join(format!("trial-{seed}.csv"));
        let mut config = Config::default()
            .dataset("clinic", table, &[agent.peer_id()])
            .bootstrap(entry.clone());
        config.node.site = Some(SITES[seed].into());
        let dataset = demo_trial::dataset(trial, seed as u64, patients, agent.peer_id())?;
        config.datasets.push(dataset);
        clinics.push(Node::start(folder.path().join(SITES[seed]), config).await?);
        say(
            shell,
            format!(
                "A clinic serves {patients} made-up patients as {}",
                clinics[seed].peer_id()
            ),
        )?;
    }

    let first = agent.find_at("clinic", &[clinics[0].peer_id()]).await?;
    let answer = first.only()?.run(&query(ASK)).await?;
    let notes: String = answer
        .receipt()
        .notes()
        .iter()
        .map(|note| format!("note: {note}\n"))
        .collect();
    let shown = render::result(answer.result(), None);
    say(
        shell,
        format!(
            "\n1. An agent finds the first clinic, and sends it a \
             plan:\n\n{ASK}\n\n{shown}\n{notes}{}",
            provenance(&answer)
        ),
    )?;

    let refusal = match first.only()?.run(&query(GRAB)).await {
        Err(refusal) if refusal.code() == Code::ApprovalRequired => refusal,
        Err(error) => return Err(error),
        Ok(_) => return Err(Error::local("the clinic gave up its rows")),
    };
    say(
        shell,
        format!(
            "\n2. It asks for a patient's row:\n\n{GRAB}\n\nHeld ({}): {refusal}",
            refusal.code()
        ),
    )?;

    let budget = first.only()?.budget().await?;
    let left = budget
        .columns
        .iter()
        .map(|(name, left)| vec![name.clone(), left.to_string()])
        .collect();
    let left = render::aligned(&["column", "queries left"], left);
    say(
        shell,
        format!("\n3. Both runs were charged. The agent's budget at that clinic:\n\n{left}"),
    )?;

    let pooled = agent.find("clinic").await?.run(&query(POOL)).await?;
    let receipt = pooled.merge()?;
    let answers = pooled.answers().iter().map(report::answer).collect();
    let all = json!({
        "answer": report::answer(&answer),
        "refusal": refusal,
        "budget": budget,
        "pooled": report::pooled(&receipt, answers),
    });
    let sites = receipt.sites().len();
    let shown = pooled_text(&receipt);
    say(
        shell,
        format!(
            "
4. It sends a plan to all the clinics:

{POOL}

\
             Pooled from {sites} verified answers:

{shown}"
        ),
    )?;
    if keep {
        demo_keep::keep(shell, folder.path(), entry, all).await
    } else if shell.json {
        shell.print(&all, String::new)
    } else {
        Ok(())
    }
}

/// Tells the story as it goes, unless only the JSON at its end is wanted.
fn say(shell: &Shell, text: String) -> Result<()> {
    if shell.json { Ok(()) } else { write_out(&text) }
}

fn query(code: &str) -> Query {
    Query::new(Logic::javascript(code))
}

fn write_patients(path: &Path, seed: u64, patients: usize) -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut table = String::from("age,smoker,systolic,diabetic\n");
    for _ in 0..patients {
        let age = rng.random_range(18..90);
        let smoker = rng.random_bool(0.25);
        let systolic = 100 + age / 2 + 8 * i32::from(smoker) + rng.random_range(-12..=12);
        let diabetic = rng.random_bool(f64::from(age) / 400.0);
        table += &format!("{age},{smoker},{systolic},{diabetic}\n");
    }
    std::fs::write(path, table).context("cannot write the sample table")
}

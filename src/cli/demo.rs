//! `liop demo`: a bootstrap node, a consortium of three clinics and an agent, on loopback.

use std::collections::BTreeMap;
use std::path::Path;

use libp2p::PeerId;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::run::{pooled_text, provenance};
use super::shell::{Shell, write_out};
use super::{demo_keep, demo_trial, render};
use crate::agent::{Agent, Sites, report};
use crate::base::consortium::Consortium;
use crate::base::error::{Code, Context, Error, Result};
use crate::base::keys::Home;
use crate::base::logic::{Logic, Query};
use crate::node::Node;
use crate::node::config::Config;

const CLINICS: [usize; 3] = [400, 250, 600];
const SITES: [&str; 3] = ["north", "south", "west"];
/// How many patients of each clinic have a rare disease.
const RARE_CASES: [usize; 3] = [2, 2, 1];
const RARE: &str = "return table.where(r => r.rare_disease).aggregate({ n: count() });";
const ASK: &str = "return table
  .where(r => r.diabetic)
  .aggregate({ n: count(), age: mean(r => r.age), highest: max(r => r.systolic) });";
const GRAB: &str = "return { ...records[0] };";
const POOL: &str = "return table
  .groupBy({ smoker: r => r.smoker })
  .aggregate({ n: count(), age: mean(r => r.age), systolic: mean(r => r.systolic) });";
const PROVE: &str = "select count(*) as n, avg(responded) as responded from trial";

pub async fn demo(shell: &Shell, keep: bool) -> Result<()> {
    let folder = tempfile::TempDir::with_prefix("liop-demo-");
    let folder = folder.context("cannot make a temporary folder")?;
    let bootstrap = Node::start(folder.path().join("bootstrap"), Config::default()).await?;
    let entry = &bootstrap.addresses()[0];
    let agent = Agent::open(folder.path().join(demo_keep::ANALYST))?.bootstrap(entry.clone());
    say(shell, format!("A bootstrap node listens on {entry}"))?;
    let mut consortium = Consortium {
        sites: BTreeMap::new(),
        site_figures: false,
    };
    for site in SITES {
        let node = Home::open(&folder.path().join(site))?.identity()?;
        consortium.sites.insert(site.into(), node.peer_id());
    }
    let mut clinics = Vec::new();
    for (seed, patients) in CLINICS.into_iter().enumerate() {
        let table = folder.path().join(format!("clinic-{seed}.csv"));
        write_patients(&table, seed, patients)?;
        let trial = folder.path().join(format!("trial-{seed}.csv"));
        let mut config = Config::default()
            .dataset("clinic", table, &[agent.peer_id()])
            .bootstrap(entry.clone());
        config.datasets[0].consortium = Some(consortium.clone());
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

    let all = tell_story(shell, &agent, clinics[0].peer_id()).await?;
    if keep {
        demo_keep::keep(shell, folder.path(), entry, all).await
    } else if shell.json {
        shell.print(&all, String::new)
    } else {
        Ok(())
    }
}

/// Gives the story as JSON. `first` is one of the clinics.
async fn tell_story(shell: &Shell, agent: &Agent, first: PeerId) -> Result<Value> {
    let clinics = agent.find("clinic").await?;
    let opening = "1. The clinics are a consortium: they answer as one table, and the agent sees \
         no clinic's share.\nIt sends them a plan";
    let answer = ask_all(shell, &clinics, opening, ASK).await?;
    let pooled = ask_all(shell, &clinics, "2. It compares two groups", POOL).await?;
    let opening = "3. The clinics have 2, 2 and 1 patients with a rare disease. None could show \
         its own count, but together they can";
    let rare = ask_all(shell, &clinics, opening, RARE).await?;

    let trial = agent.find_at("trial", &[first]).await?;
    let refusal = match trial.only()?.run(&query(GRAB)).await {
        Err(refusal) if refusal.code() == Code::ApprovalRequired => refusal,
        Err(error) => return Err(error),
        Ok(_) => return Err(Error::local("the clinic gave up its rows")),
    };
    say(
        shell,
        format!(
            "\n4. Each clinic also serves a trial by itself. The agent asks one for a patient's \
             row:\n\n{GRAB}\n\nHeld ({}): {refusal}",
            refusal.code()
        ),
    )?;

    say(
        shell,
        format!("\n5. It has that clinic prove an answer, and checks the proof:\n\n{PROVE}"),
    )?;
    let asked = trial.run(&Query::new(Logic::sql(PROVE)).prove()).await?;
    let receipt = asked.merge()?;
    let provenance = asked.answers().iter().map(provenance).collect::<String>();
    say(shell, format!("\n{}\n{provenance}", pooled_text(&receipt)))?;

    let budget = clinics.reached()[0].budget().await?;
    let left = budget
        .columns
        .iter()
        .map(|(name, left)| vec![name.clone(), left.to_string()])
        .collect();
    let left = render::aligned(&["column", "queries left"], left);
    say(
        shell,
        format!("\n6. Each query was charged. The agent's budget at one clinic:\n\n{left}"),
    )?;
    Ok(json!({
        "answer": answer,
        "pooled": pooled,
        "rare": rare,
        "refusal": refusal,
        "proved": report::pooled(&receipt, Vec::new()),
        "budget": budget,
    }))
}

async fn ask_all(shell: &Shell, clinics: &Sites, opening: &str, code: &str) -> Result<Value> {
    let pooled = clinics.run(&query(code)).await?;
    let receipt = pooled.merge()?;
    say(
        shell,
        format!("\n{opening}:\n\n{code}\n\n{}", pooled_text(&receipt)),
    )?;
    let answers = pooled.answers().iter().map(report::answer).collect();
    Ok(report::pooled(&receipt, answers))
}

/// Tells the story as it goes, unless only the JSON at its end is wanted.
fn say(shell: &Shell, text: String) -> Result<()> {
    if shell.json { Ok(()) } else { write_out(&text) }
}

fn query(code: &str) -> Query {
    Query::new(Logic::javascript(code))
}

fn write_patients(path: &Path, clinic: usize, patients: usize) -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(clinic as u64);
    let mut table = String::from("age,smoker,systolic,diabetic,rare_disease\n");
    for patient in 0..patients {
        let age = rng.random_range(18..90);
        let smoker = rng.random_bool(0.25);
        let systolic = 100 + age / 2 + 8 * i32::from(smoker) + rng.random_range(-12..=12);
        let diabetic = rng.random_bool(f64::from(age) / 400.0);
        let is_rare = patient < RARE_CASES[clinic];
        table += &format!("{age},{smoker},{systolic},{diabetic},{is_rare}\n");
    }
    std::fs::write(path, table).context("cannot write the sample table")
}

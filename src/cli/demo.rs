//! `liop demo`: a bootstrap node, three clinics and an agent, on loopback.

use std::path::Path;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::run::{pooled_text, provenance};
use super::{Shell, render, write_out};
use crate::agent::report;
use crate::base::error::{Code, Context, Error, Result};
use crate::{Agent, Config, Logic, Node, Query};

const CLINICS: [usize; 3] = [400, 250, 600];
const ASK: &str = "const ill = records.filter(r => r.diabetic);
return { diabetic: ill.length, mean_age: ill.reduce((s, r) => s + r.age, 0) / ill.length };";
const GRAB: &str = "return records;";
const POOL: &str = "return table
  .groupBy({ smoker: r => r.smoker })
  .aggregate({ n: count(), age: mean(r => r.age), systolic: mean(r => r.systolic) });";

pub async fn demo(shell: &Shell) -> Result<()> {
    let say = |text: String| if shell.json { Ok(()) } else { write_out(&text) };
    let query = |code: &str| Query::new(Logic::javascript(code));
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let bootstrap = Node::start(folder.path().join("bootstrap"), Config::default()).await?;
    let entry = &bootstrap.addresses()[0];
    let agent = Agent::open(folder.path().join("agent"))?.bootstrap(entry.clone());
    say(format!("A bootstrap node listens on {entry}"))?;
    let mut clinics = Vec::new();
    for (seed, patients) in CLINICS.into_iter().enumerate() {
        let table = folder.path().join(format!("clinic-{seed}.csv"));
        write_patients(&table, seed as u64, patients)?;
        let config = Config::default()
            .dataset("clinic", table, &[agent.peer_id()])
            .bootstrap(entry.clone());
        clinics.push(Node::start(folder.path().join(format!("clinic-{seed}")), config).await?);
        say(format!(
            "A clinic serves {patients} made-up patients as {}",
            clinics[seed].peer_id()
        ))?;
    }

    let first = agent.find_at("clinic", &[clinics[0].peer_id()]).await?;
    let answer = first.only()?.run(&query(ASK)).await?;
    let shown = render::result(answer.result(), None);
    say(format!(
        "\n1. An agent finds the first clinic, and sends it code:\n\n{ASK}\n\n{shown}\n{}",
        provenance(&answer)
    ))?;

    let refusal = match first.only()?.run(&query(GRAB)).await {
        Err(refusal) if refusal.code() == Code::EgressViolation => refusal,
        other => {
            return Err(other
                .err()
                .unwrap_or_else(|| Error::local("the clinic gave up its rows")));
        }
    };
    say(format!(
        "\n2. It asks for the rows themselves:\n\n{GRAB}\n\nRefused ({}): {refusal}",
        refusal.code()
    ))?;

    let budget = first.only()?.budget().await?;
    let left = budget
        .columns
        .iter()
        .map(|(name, left)| vec![name.clone(), left.to_string()])
        .collect();
    let left = render::aligned(&["column", "queries left"], left);
    say(format!(
        "\n3. Both runs were charged. The agent's budget at that clinic:\n\n{left}"
    ))?;

    let pooled = agent.find("clinic").await?.run(&query(POOL)).await?;
    let receipt = pooled.merge()?;
    let answers = pooled.answers().iter().map(report::answer).collect();
    let all = json!({ "answer": report::answer(&answer), "refusal": refusal, "budget": budget, "pooled": report::pooled(&receipt, answers) });
    shell.print(&all, || {
        let (sites, shown) = (receipt.sites().len(), pooled_text(&receipt));
        format!(
            "\n4. It sends a plan to all the clinics:\n\n{POOL}\n\nPooled from {sites} verified answers:\n\n{shown}"
        )
    })
}

fn write_patients(path: &Path, seed: u64, patients: usize) -> Result<()> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut patient = |_| {
        let (age, smoker) = (rng.random_range(18..90), rng.random_bool(0.25));
        let systolic = 100 + age / 2 + 8 * i32::from(smoker) + rng.random_range(-12..=12);
        format!(
            "{age},{smoker},{systolic},{}\n",
            rng.random_bool(f64::from(age) / 400.0)
        )
    };
    let rows: String = (0..patients).map(&mut patient).collect();
    std::fs::write(path, format!("age,smoker,systolic,diabetic\n{rows}"))
        .context("cannot write the sample table")
}

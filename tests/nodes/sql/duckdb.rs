//! Written and random SQL gives DuckDB's rows.

use std::path::Path;
use std::process::Command;

use liop::{Agent, Logic, Query, Site};
use serde_json::Value;

use crate::harness::*;

#[derive(serde::Deserialize)]
struct Case {
    sql: String,
    rows: Vec<Vec<Value>>,
}

/// Writes the tables too.
fn cases(world: &World, seed: u64, count: usize) -> Vec<Case> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python =
        std::env::var_os("PYTHON").map_or(top.join("target/python/bin/python"), Into::into);
    let output = Command::new(python)
        .arg(top.join("tests/reference/sql.py"))
        .arg(world.path(""))
        .args([seed.to_string(), count.to_string()])
        .output()
        .expect("a Python with DuckDB; set PYTHON");
    let told = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{told}"))
}

fn serve(world: &World, rules: &str) -> Process {
    let related = ["visits", "drugs"].map(|name| {
        format!("[[dataset.table]]\nname = '{name}'\npath = '{name}.csv'\nperson = 'patient'\n")
    });
    let config = format!(
        "[node]\nrequests_per_minute = 100000\n[[dataset]]\nname = 'people'\npath = \
         'people.csv'\nperson = 'id'\n{AMPLE}{rules}\n{}",
        related.concat()
    );
    world.start(
        "node",
        &["serve", "--config", &world.write("node.toml", config)],
    )
}

async fn site(world: &World, home: &str, node: &Process) -> Site {
    let agent = Agent::open(world.path(home)).expect("a home");
    let agent = agent.peer(node.address().parse().expect("an address"));
    let sites = agent.find("people").await.expect("found");
    sites.only().expect("one site").clone()
}

/// What is wrong with the answer to a case, if anything.
async fn fault(site: &Site, case: &Case) -> Option<String> {
    let result = match site.run(&Query::new(Logic::sql(&case.sql))).await {
        Ok(answer) => answer.result().clone(),
        Err(error) => return Some(format!("{}\n  {error}", case.sql)),
    };
    let rows = result.as_array().expect("rows").iter();
    let rows = rows.map(|row| Vec::from_iter(row.as_object().expect("a row").values()));
    let is_same = |(ours, theirs): (&Value, &Value)| match ours.as_f64().zip(theirs.as_f64()) {
        Some((a, b)) => (a - b).abs() <= 1e-9 * b.abs().max(1.0),
        None => ours == theirs,
    };
    let agrees = rows.len() == case.rows.len()
        && rows.zip(&case.rows).all(|(ours, theirs)| {
            ours.len() == theirs.len() && ours.into_iter().zip(theirs).all(is_same)
        });
    (!agrees).then(|| format!("{}\n  ours {result}\n  theirs {:?}", case.sql, case.rows))
}

#[tokio::test]
#[ignore = "needs a Python with DuckDB"]
async fn random_sql_gives_the_rows_that_duckdb_gives() {
    let mut faults = Vec::new();
    for seed in [1, 2] {
        let world = World::new();
        let cases = cases(&world, seed, 400);
        let node = serve(
            &world,
            &format!("trusted = ['{}']\negress = {{ min_cell = 1 }}", world.agent),
        );
        let site = site(&world, "agent", &node).await;
        assert!(cases.len() > 400);
        for case in &cases {
            faults.extend(fault(&site, case).await);
        }
    }
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

#[tokio::test]
#[ignore = "needs a Python with DuckDB"]
async fn ordinary_sql_is_answered_whole_to_an_agent_that_is_not_trusted() {
    let world = World::new();
    let cases = cases(&world, 1, 0);
    let homes = Vec::from_iter((0..cases.len()).map(|at| format!("agent{at}")));
    let ids = homes
        .iter()
        .map(|home| world.liop(home, &["id"]).stdout.trim().to_owned());
    let node = serve(&world, &format!("allow = {:?}", Vec::from_iter(ids)));
    let mut faults = Vec::new();
    for (case, home) in cases.iter().zip(&homes) {
        faults.extend(fault(&site(&world, home, &node).await, case).await);
    }
    assert!(
        cases.len() > 50 && faults.is_empty(),
        "{}",
        faults.join("\n")
    );
}

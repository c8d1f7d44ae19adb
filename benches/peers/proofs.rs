//! The time, memory and size of proofs, beside the same answer with none.

use std::time::Instant;

use liop::{Agent, Logic, PooledReceipt, Query};

use crate::harness::*;
use crate::rig::*;

const TOTAL: &str = "select count(*) as n, sum(chol) as chol from d where age >= 50";
const GROUPS: &str =
    "select ward, count(*) as n, sum(chol) as chol from d where age >= 50 group by 1";
const CASES: [(usize, &str); 5] = [
    (1000, TOTAL),
    (10_000, TOTAL),
    (100_000, TOTAL),
    (100_000, GROUPS),
    (1_000_000, TOTAL),
];

struct Figures {
    plain_ms: f64,
    proved_ms: f64,
    checked_ms: f64,
    kilobytes: usize,
    /// What the node's peak grew by.
    megabytes: u64,
}

pub async fn proofs(world: &World) {
    for (rows, sql) in CASES {
        let figures = measure(world, rows, sql, None).await;
        let groups = if sql == GROUPS { ", in 8 groups" } else { "" };
        let work = format!(
            "A proved count and sum of {rows} rows{groups}: {} KB, {} MB at the node",
            figures.kilobytes, figures.megabytes
        );
        row(&work, figures.proved_ms, "no proof", figures.plain_ms, "ms");
        row(
            "Checking it",
            figures.checked_ms,
            "that answer",
            figures.proved_ms,
            "ms",
        );
        if (rows, sql) == (100_000, TOTAL) {
            let alone = measure(world, rows, sql, Some("1")).await;
            row(
                "The same on one thread",
                alone.proved_ms,
                "all cores",
                figures.proved_ms,
                "ms",
            );
        }
    }
}

async fn measure(world: &World, rows: usize, sql: &str, threads: Option<&str>) -> Figures {
    let config = format!(
        "[[dataset]]\nname = 'd'\npath = '{}'\nallow = ['{}']\nprovable = true\n[dataset.columns]
         age = {{ bounds = [0, 120], decimals = 0 }}
         chol = {{ bounds = [0, 1000], decimals = 1 }}
         ward = {{ categories = {WARDS:?} }}",
        table(world, rows, "parquet"),
        world.agent
    );
    let home = format!("node{}", rand::random::<u32>());
    let config = world.write("proofs.toml", config);
    let mut command = world.command(&home, &["serve", "--config", &config]);
    command.envs(threads.map(|count| ("RAYON_NUM_THREADS", count)));
    let node = world.spawn(&home, command);
    let agent = Agent::open(world.path("agent")).expect("a home");
    let agent = agent.peer(node.address().parse().expect("an address"));
    let sites = agent.find("d").await.expect("found");
    let query = || Query::new(Logic::sql(sql));
    let (plain_ms, plain) = ask(sites.only().expect("one site"), 3, |_| query()).await;

    let peak = || status(node.child.id(), "VmHWM").expect("a peak");
    let before = peak();
    let mut times = Vec::new();
    let mut saved = Vec::new();
    for _ in 0..if rows < 1_000_000 { 3 } else { 1 } {
        let start = Instant::now();
        let asked = sites.run(&anew(query().prove())).await.expect("asked");
        let receipt = asked.merge().expect("proved");
        times.push(ms_since(start));
        assert!(receipt.is_proved() && close(receipt.result().expect("a result"), &plain, 1e-9));
        saved = serde_json::to_vec(&receipt).expect("JSON");
    }
    let receipt: serde_json::Value = serde_json::from_slice(&saved).expect("JSON");
    let in_base64 = receipt["sites"][0]["proof"]["stark"]
        .as_str()
        .expect("a proof");
    Figures {
        plain_ms,
        proved_ms: median(times),
        checked_ms: median_ms(7, || PooledReceipt::from_json(&saved).expect("verifies")),
        kilobytes: in_base64.len() * 3 / 4000,
        megabytes: (peak() - before) / 1000,
    }
}

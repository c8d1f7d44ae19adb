//! liop beside its peers, in one run: `cargo bench`, or `cargo bench -- plan wasm` for some parts.
//!
//! Each of our times is of a whole verified answer from a real node on loopback, unless its row
//! says otherwise.

mod consortium;
mod floor;
mod from_python;
#[path = "../../tests/nodes/harness.rs"]
mod harness;
mod joins;
mod models;
mod proofs;
mod rig;

use std::time::{Duration, Instant};

use consortium::consortium;
use from_python::python;
use harness::*;
use joins::joins;
use liop::{Encoding, Logic, Query};
use models::models;
use proofs::proofs;
use rig::*;
use serde_json::Value;

const MEAN: &str = "let sum = 0; for (const r of records) sum += r.chol; return { n: \
     records.length, mean: sum / records.length }";
const GROUPS: &str = "const sums = {}; for (const r of records) sums[r.ward] = (sums[r.ward] ?? 0) \
     + r.chol; return sums";
const PLAN: &str = "return table.where(r => r.age >= 50).groupBy({ ward: r => r.ward \
     }).aggregate({ n: count(), chol: mean(r => r.chol) })";
const SQL: &str =
    "SELECT ward, count(*), avg(chol) FROM t WHERE age >= 50 GROUP BY ward ORDER BY ward";
const LARGE: usize = 10_000_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo test --all-targets` runs this too, without that flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let wanted = |part: &str| chosen.is_empty() || chosen.iter().any(|word| word == part);
    let world = &World::new();
    println!("| Work | liop | Beside | It | Ratio |\n|---|---|---|---|---|");
    macro_rules! parts {
        ($($part:ident)*) => { $(if wanted(stringify!($part)) { $part(world).await })* };
    }
    parts!(
        query sandbox javascript wasm plan joins models agents shell python privacy consortium proofs
        scale
    );
}

async fn query(world: &World) {
    let parts = floor::parts(world);
    let node = serve(world, &table(world, 100, "csv"), "", &[], false);
    let named: Vec<_> = parts
        .iter()
        .map(|(name, ms)| format!("{name} {ms:.2}"))
        .collect();
    let site = world.site("agent", &node).await;
    // A script is vetted once for all its numeric inputs. A plan is vetted for each.
    for (kind, code, is_new) in [
        ("JavaScript that was vetted before", MEAN, false),
        ("New JavaScript", MEAN, true),
        ("A new plan", PLAN, true),
    ] {
        let version = |run| if is_new { run } else { 0 };
        let (ours, _) = ask(&site, 500, |run| js(&format!("{code} // {}", version(run)))).await;
        row(
            &format!("{kind}, on 100 rows"),
            ours,
            &named.join(", "),
            parts.iter().map(|(_, ms)| ms).sum(),
            "ms",
        );
    }
}

async fn sandbox(world: &World) {
    let node = serve(world, &table(world, 100, "csv"), "", &[], true);
    let site = world.site("agent", &node).await;
    for _ in 0..300 {
        tokio::time::sleep(Duration::from_millis(5)).await;
        site.run(&anew(js("return 1"))).await.expect("answered");
    }
    let theirs = peer("v8.mjs", &[]).as_f64().expect("a time");
    row(
        "Getting a fresh, jailed sandbox",
        logged_ms(&node, "ready_us"),
        "a hardened `node:vm` context",
        theirs,
        "ms",
    );
    row(
        "The same, and running `return 1` in it",
        logged_ms(&node, "done_us"),
        "the same",
        theirs,
        "ms",
    );
}

async fn javascript(world: &World) {
    let allowed = world.liop("allowed", &["id"]).stdout;
    for rows in [10_000, 100_000, 1_000_000] {
        let flags = ["--allow", allowed.trim()];
        let node = serve(world, &table(world, rows, "parquet"), "", &flags, false);
        let ruled = world.site("allowed", &node).await;
        let site = world.site("agent", &node).await;
        let runs = if rows < 1_000_000 { 31 } else { 7 };
        let setup = format!(
            "var wards = {WARDS:?}, records = Array.from({{ length: {rows} }}, (_, i) => ({{ chol: \
             100 + i * 7919 % 3000 / 10, ward: wards[i * i % 1009 % 8] }}))"
        );
        let mut boa = boa_engine::Context::builder()
            .instructions_remaining(usize::MAX)
            .build()
            .expect("a context");
        let mut eval = |code: &str| {
            boa.eval(boa_engine::Source::from_bytes(code))
                .expect("it runs")
        };
        eval(&setup);
        for (name, code) in [("mean", MEAN), ("group-by", GROUPS)] {
            let alone = format!("(function (records) {{ 'use strict'; {code} }})(records)");
            let work = format!("JavaScript {name}, {rows} rows");
            let (ours, result) = ask(&site, 31, |_| js(code)).await;
            let (under_rules, same) = ask(&ruled, 31, |_| js(code)).await;
            assert!(close(&same, &result, 1e-6));
            let v8 = peer("v8.mjs", &[&setup, &alone]).as_f64().expect("a time");
            let beside = format!("V8 (Boa alone: {:.1} ms)", median_ms(runs, || eval(&alone)));
            row(&work, ours, &beside, v8, "ms");
            row("The same, under the rules", under_rules, "V8", v8, "ms");
        }
    }
}

async fn wasm(world: &World) {
    let node = serve(world, &table(world, LARGE, "parquet"), "", &[], false);
    let module = Logic::from_bytes(
        wat::parse_str(include_str!("../../examples/guests/mean.wat")).expect("a module"),
    )
    .expect("logic");
    let query = Query::new(module)
        .columns(["chol"])
        .encoding(Encoding::Columns);
    let (ours, result) = ask(&world.site("agent", &node).await, 15, |_| query.clone()).await;
    let values = Vec::from_iter((0..LARGE).map(chol));
    let mean = || {
        let (sum, n) = std::hint::black_box(&values)
            .iter()
            .filter(|x| !x.is_nan())
            .fold((0.0, 0.0), |(sum, n), x| (sum + x, n + 1.0));
        sum / n
    };
    assert_eq!(result["thousandths"], (mean() * 1000.0).round());
    row(
        "WebAssembly sum of 10M values",
        ours,
        "the same loop, native",
        median_ms(15, mean),
        "ms",
    );
}

async fn plan(world: &World) {
    let path = table(world, LARGE, "parquet");
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let duck = peer("peers.py", &["duckdb", &path, SQL, &threads.to_string()]);
    let beside = format!("DuckDB on {threads} threads");
    let theirs = duck["ms"].as_f64().expect("a time");
    let allowed = world.liop("allowed", &["id"]).stdout;
    let node = serve(world, &path, "", &["--allow", allowed.trim()], false);
    let (ours, result) = ask(&world.site("agent", &node).await, 15, |_| js(PLAN)).await;
    assert!((0..8).all(|at| result[at]["n"] == duck["rows"][at][1]
        && close(&result[at]["chol"], &duck["rows"][at][2], 1e-9)));
    row(
        "A plan that filters and groups 10M rows, for a trusted agent",
        ours,
        &beside,
        theirs,
        "ms",
    );
    under_the_rules(world, &node, &result, &beside, theirs).await;
    drop(node);
    let numbers = ["age", "cost", "sex", "pressure", "visits"]
        .map(|name| format!("{name} = {{ type = 'number' }}\n"))
        .concat();
    let rules = format!(
        "mode = 'private'\none_row_per_person = true\n[dataset.columns]\nchol = {{ bounds = [0, \
         500] }}\nward = {{ categories = {WARDS:?} }}\n{numbers}"
    );
    let node = serve(world, &path, &rules, &[], true);
    let (_, noisy) = ask(&world.site("agent", &node).await, 15, |run| {
        js(PLAN).epsilon(1.0).input("run", run)
    })
    .await;
    assert!(close(&noisy, &result, 1e-3));
    row(
        "The same, private, before its reply delay",
        logged_ms(&node, "private_us"),
        &beside,
        theirs,
        "ms",
    );
}

/// The same plan from an agent that is only allowed.
async fn under_the_rules(world: &World, node: &Process, truth: &Value, beside: &str, theirs: f64) {
    let site = world.site("allowed", node).await;
    let start = Instant::now();
    site.run(&js(PLAN)).await.expect("answered");
    row(
        "The same under the rules, the first on its table",
        ms_since(start),
        beside,
        theirs,
        "ms",
    );
    let (ours, result) = ask(&site, 15, |_| js(PLAN)).await;
    assert_eq!(result, *truth);
    row("The same, later", ours, beside, theirs, "ms");
    let from_age = |run: usize| js(&PLAN.replace("50", &(19 + run).to_string()));
    let (ours, _) = ask(&site, 19, from_age).await;
    row(
        "Twenty more, each with a new threshold",
        ours,
        beside,
        theirs,
        "ms",
    );
    let (ours, result) = ask(&site, 15, |_| js(PLAN)).await;
    assert_eq!(result, *truth);
    row(
        "The first plan after those twenty",
        ours,
        beside,
        theirs,
        "ms",
    );
    let (ours, result) = ask(&site, 9, |run| from_age(40 + run)).await;
    assert!(result[0]["chol"].is_number());
    row(
        "A new threshold after those twenty",
        ours,
        beside,
        theirs,
        "ms",
    );
    row(
        "That node's memory",
        memory_mb(node),
        "its table",
        LARGE as f64 * ROW_BYTES / 1e6,
        "MB",
    );
}

async fn agents(world: &World) {
    const TIME: Duration = Duration::from_secs(5);
    let homes: Vec<_> = (0..8).map(|at| format!("agent{at}")).collect();
    let allowed: Vec<_> = homes
        .iter()
        .map(|home| world.liop(home, &["id"]).stdout.trim().to_owned())
        .collect();
    let node = serve(
        world,
        &table(world, 1000, "csv"),
        "",
        &["--allow", &allowed.join(","), "--trusted"],
        false,
    );
    let sites = futures::future::join_all(homes.iter().map(|home| world.site(home, &node))).await;
    let start = Instant::now();
    let press = sites.iter().map(async |site| {
        let mut answers = 0;
        while start.elapsed() < TIME {
            site.run(&anew(js(MEAN))).await.expect("answered");
            answers += 1;
        }
        answers
    });
    let weigh = async {
        tokio::time::sleep(TIME * 4 / 5).await;
        memory_mb(&node)
    };
    let (answers, memory) = futures::join!(futures::future::join_all(press), weigh);
    let rate = f64::from(answers.iter().sum::<u32>()) / start.elapsed().as_secs_f64();
    row(
        "8 agents on 1,000 rows, on the node's own cores",
        rate,
        "the reference SDK, not in this run",
        56.0,
        "a second",
    );
    row(
        "Their node's memory, all processes",
        memory,
        "the same",
        584.0,
        "MB",
    );
}

async fn shell(world: &World) {
    let bootstrap = world.bootstrap();
    let entry = ["--bootstrap", bootstrap.address()];
    let node = serve(world, &table(world, 100, "csv"), "", &entry, false);
    let (own, _) = ask(&world.site("agent", &node).await, 100, |_| js(MEAN)).await;
    let whole = median_ms(51, || {
        let input = format!("turn={}", rand::random::<u32>());
        world
            .liop(
                "agent",
                &[
                    &["run", "d", "--json", "-e", MEAN, "--input", &input],
                    &entry[..],
                ]
                .concat(),
            )
            .answer()
    });
    row(
        "A whole `liop run`, through the DHT",
        whole,
        "the query's own time",
        own,
        "ms",
    );
}

async fn privacy(world: &World) {
    let runs: u32 =
        std::env::var("PUMS_RUNS").map_or(10_000, |runs| runs.parse().expect("a number"));
    let Ok(path) = std::env::var("PUMS") else {
        return println!(
            "| Private errors: set PUMS to a CSV file with `age` and `income` | | | | |"
        );
    };
    let path = std::path::absolute(path)
        .expect("a path")
        .display()
        .to_string();
    let theirs = peer("peers.py", &["opendp", &path, &format!("{runs}")]);
    let node = serve(
        world,
        &path,
        "mode = 'private'\none_row_per_person = true\nprivacy = { reply_ms = 1 }\n\
         columns = { age = { bounds = [0, 100] }, income = { bounds = [0, 500000] } }",
        &[],
        false,
    );
    let site = world.site("agent", &node).await;
    for (name, metric) in [
        ("count", "count()"),
        ("sum", "sum(r => r.age)"),
        ("mean", "mean(r => r.age)"),
        ("stddev", "stddev(r => r.age)"),
        ("bin", "histogram(r => r.age, [0, 40, 60, 100])"),
        ("median", "quantile(r => r.age, 0.5)"),
        ("median income", "quantile(r => r.income, 0.5)"),
    ] {
        let query = js(&format!("return table.aggregate({{ x: {metric} }})"));
        let draw = async |epsilon| {
            let answer = site
                .run(&query.clone().epsilon(epsilon))
                .await
                .expect("answered");
            let x = &answer.result()["x"];
            x.as_f64().or(x["counts"][0].as_f64()).expect("a number")
        };
        let truth = theirs[name]["truth"].as_f64().expect("the truth");
        let mut squares = 0.0;
        // The same query would get the stored answer, so each spends a millionth less than the
        // last.
        for run in 0..runs {
            squares += (draw(1.0 - f64::from(run) * 1e-6).await - truth).powi(2);
        }
        let work = format!("Error of a private {name} at epsilon 1");
        row(
            &work,
            (squares / f64::from(runs)).sqrt(),
            "OpenDP",
            theirs[name]["error"].as_f64().expect("an error"),
            "RMS",
        );
    }
}

async fn scale(world: &World) {
    println!(
        "\n| Rows | Format | Start and load | Table | Peak over an empty node | Plan | JavaScript \
         mean | Memory after it |\n|---|---|---|---|---|---|---|---|"
    );
    let peak_mb =
        |node: &Process| status(node.child.id(), "VmHWM").expect("a size") as f64 * 1024.0 / 1e6;
    for (format, most) in [("csv", 6), ("parquet", 7)] {
        let empty = peak_mb(&serve(world, &table(world, 10, format), "", &[], false));
        for rows in (3..=most).map(|power| 10usize.pow(power)) {
            let path = table(world, rows, format);
            let start = Instant::now();
            let node = serve(world, &path, "", &[], false);
            let load = ms_since(start);
            let peak = peak_mb(&node) - empty;
            let site = world.site("agent", &node).await;
            let plan = ask(&site, 9, |_| js(PLAN)).await.0;
            let script = ask(&site, 5, |_| js(MEAN)).await.0;
            let size = rows as f64 * ROW_BYTES / 1e6;
            let all = memory_mb(&node);
            println!(
                "| {rows} | {format} | {load:.0} ms | {size:.1} MB | {peak:.1} MB | {plan:.1} ms | \
                 {script:.1} ms | {all:.0} MB |"
            );
        }
    }
}

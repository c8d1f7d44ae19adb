//! Tables, nodes, peers and clocks for the benchmark.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int32Array, RecordBatch, StringArray};
use liop::{Query, Site};
use parquet::arrow::ArrowWriter;
use serde_json::Value;

use crate::harness::*;

pub const WARDS: [&str; 8] = [
    "east", "north", "west", "south", "day", "night", "heart", "lung",
];
/// What a row of the table takes once loaded: six numbers, a text's code and a boolean.
pub const ROW_BYTES: f64 = 6.0 * 8.0 + 4.0 + 0.125;

/// A well-mixed number for one cell.
fn draw(row: usize, column: u64, below: u64) -> u64 {
    let x = (row as u64 * 8 + column + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((x ^ (x >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 24) % below
}

pub fn chol(row: usize) -> f64 {
    (1000 + draw(row, 0, 3000)) as f64 / 10.0
}

pub fn age(row: usize) -> u64 {
    18 + draw(row, 1, 72)
}

pub fn ward(row: usize) -> &'static str {
    WARDS[draw(row, 2, 8) as usize]
}

/// Made-up patients with 8 fields, as `parquet` or `csv`.
pub fn table(world: &World, rows: usize, format: &str) -> String {
    let path = world.path(&format!("{rows}.{format}"));
    if !path.exists() {
        let batches = (0..rows)
            .step_by(100_000)
            .map(|start| batch(start..rows.min(start + 100_000)));
        if format == "csv" {
            write_csv(&path, batches)
        } else {
            write_parquet(&path, batches)
        }
    }
    path.display().to_string()
}

fn batch(rows: std::ops::Range<usize>) -> RecordBatch {
    let whole = |column, below| -> ArrayRef {
        Arc::new(Int32Array::from_iter_values(
            rows.clone().map(|row| draw(row, column, below) as i32),
        ))
    };
    let columns: [(&str, ArrayRef); 8] = [
        (
            "age",
            Arc::new(Int32Array::from_iter_values(
                rows.clone().map(|row| age(row) as i32),
            )),
        ),
        (
            "chol",
            Arc::new(Float64Array::from_iter_values(rows.clone().map(chol))),
        ),
        (
            "ward",
            Arc::new(StringArray::from_iter_values(rows.clone().map(ward))),
        ),
        (
            "smoker",
            Arc::new(BooleanArray::from_iter(
                rows.clone().map(|row| Some(draw(row, 3, 4) == 0)),
            )),
        ),
        (
            "cost",
            Arc::new(Float64Array::from_iter_values(
                rows.clone().map(|row| draw(row, 4, 1 << 30) as f64 / 100.0),
            )),
        ),
        ("sex", whole(5, 2)),
        ("pressure", whole(6, 200)),
        ("visits", whole(7, 30)),
    ];
    RecordBatch::try_from_iter(columns).expect("a batch")
}

fn write_parquet(path: &Path, mut batches: impl Iterator<Item = RecordBatch>) {
    let mut writer = ArrowWriter::try_new(
        std::fs::File::create(path).expect("a file"),
        batch(0..1).schema(),
        None,
    )
    .expect("a writer");
    batches
        .try_for_each(|batch| writer.write(&batch))
        .and_then(|()| writer.close())
        .expect("written");
}

fn write_csv(path: &Path, batches: impl Iterator<Item = RecordBatch>) {
    let mut writer = csv::Writer::from_path(path).expect("a file");
    writer
        .write_record(
            batch(0..1)
                .schema()
                .fields()
                .iter()
                .map(|field| field.name()),
        )
        .expect("written");
    for batch in batches {
        for row in 0..batch.num_rows() {
            let cell = |column: &ArrayRef| {
                arrow_cast::display::array_value_to_string(column, row).expect("a cell")
            };
            writer
                .write_record(batch.columns().iter().map(cell))
                .expect("written");
        }
    }
}

/// Serves `path` from a new home, with every guard on and a budget that lasts. `traced` logs the
/// inner times.
pub fn serve(world: &World, path: &str, rules: &str, flags: &[&str], traced: bool) -> Process {
    let home = format!("node{}", rand::random::<u32>());
    let dataset = format!(
        "name = 'd'\npath = '{path}'\ntrusted = ['{}']\n{AMPLE}{rules}",
        world.agent
    );
    let config = world.write(
        "bench.toml",
        format!("[node]\nrequests_per_minute = 1000000\n[[dataset]]\n{dataset}"),
    );
    let mut command = world.command(
        &home,
        &[&["serve", "--config", &config, "--log-json"], flags].concat(),
    );
    command.env("LIOP_LOG", if traced { "liop=trace" } else { "liop=info" });
    world.spawn(&home, command)
}

/// The median, in milliseconds, of a time that the node logged in microseconds.
pub fn logged_ms(node: &Process, key: &str) -> f64 {
    median(
        node.log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok()?[key].as_f64())
            .collect(),
    ) / 1000.0
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

pub fn median_ms<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let start = Instant::now();
        std::hint::black_box(work());
        ms_since(start)
    };
    median((0..runs).map(time).collect())
}

/// The median time of a verified answer on an open session, after one run to warm up; and that
/// answer.
pub async fn ask(site: &Site, runs: usize, query: impl Fn(usize) -> Query) -> (f64, Value) {
    let result = site
        .run(&anew(query(runs)))
        .await
        .expect("answered")
        .result()
        .clone();
    let mut times = Vec::new();
    for run in 0..runs {
        // After a long run the next child takes a while to fork, which an analyst's pause would
        // cover.
        if times.last().is_none_or(|&ms| ms > 20.0) {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        let query = anew(query(run));
        let start = Instant::now();
        site.run(&query).await.expect("answered");
        times.push(ms_since(start));
    }
    (median(times), result)
}

/// `query` as a question that has not been asked, since a repeat is answered from the record.
pub fn anew(query: Query) -> Query {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    query.input("turn", TURN.fetch_add(1, Ordering::Relaxed))
}

/// The proportional set size of a node with all its sandboxes, in MB.
pub fn memory_mb(node: &Process) -> f64 {
    let pss = |pid: u32| {
        let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        text.lines().find_map(|line| {
            line.strip_prefix("Pss:")?
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()
        })
    };
    node.descendants()
        .into_iter()
        .chain([node.child.id()])
        .filter_map(pss)
        .sum::<f64>()
        * 1024.0
        / 1e6
}

/// Runs one of the scripts beside this file, and reads the JSON that it prints.
pub fn peer(script: &str, arguments: &[&str]) -> Value {
    let program = if script.ends_with(".py") {
        std::env::var("PYTHON").unwrap_or("python3".into())
    } else {
        "node".into()
    };
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("benches/peers")
        .join(script);
    let output = Command::new(&program)
        .arg(script)
        .args(arguments)
        .output()
        .unwrap_or_else(|_| panic!("{program} runs"));
    let told = String::from_utf8_lossy(&output.stderr);
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{told}\nSet PYTHON to one with benches/peers/requirements.txt"))
}

pub fn row(work: &str, ours: f64, beside: &str, theirs: f64, unit: &str) {
    println!(
        "| {work} | {ours:.3} {unit} | {beside} | {theirs:.3} {unit} | {:.2} |",
        if ours == theirs { 1.0 } else { ours / theirs }
    );
}

//! A query from the Python package beside the same one from Rust. `PYTHON` must have the package,
//! built in the same profile as this program.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use liop::{Logic, Query};

use crate::harness::*;
use crate::rig::*;

const PAIRS: usize = 1000;

pub async fn python(world: &World) {
    let node = serve(world, &table(world, 1000, "csv"), "", &[], false);
    let sql = crate::SQL.replace("FROM t", "FROM d");
    for (kind, code) in [("A plan", crate::PLAN), ("SQL", &sql)] {
        compare(world, &node, kind, code).await;
    }
}

/// The two take turns, so that whatever else the machine does falls on both alike.
async fn compare(world: &World, node: &Process, kind: &str, code: &str) {
    let mut child = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/peers/from_python.py"
        ))
        .arg(world.path("agent"))
        .args([node.address(), code])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("Python runs");
    let mut orders = child.stdin.take().expect("piped");
    let mut replies = BufReader::new(child.stdout.take().expect("piped")).lines();
    let site = world.site("agent", node).await;
    let mut from_rust = Vec::new();
    let mut from_python = Vec::new();
    for _ in 0..PAIRS {
        let query = anew(Query::new(Logic::from_text(code)));
        let start = Instant::now();
        let answer = site.run(&query).await.expect("answered");
        from_rust.push(ms_since(start));
        let reply = writeln!(orders).ok().and_then(|()| replies.next()?.ok());
        let reply = reply.expect("PYTHON has the package: pip install ./python");
        let (ms, rows) = reply.split_once(' ').expect("a time and a size");
        assert_eq!(rows.parse().ok(), answer.result().as_array().map(Vec::len));
        from_python.push(ms.parse().expect("a time"));
    }
    drop(orders);
    child.wait().expect("Python ends");
    row(
        &format!("{kind} on 1,000 rows from Python, to a DataFrame"),
        median(from_python),
        "the same from Rust",
        median(from_rust),
        "ms",
    );
}

//! SQL that joins 10M visits to 1M people, beside DuckDB.

use std::time::Instant;

use liop::{Logic, Query};
use serde_json::Value;

use crate::harness::*;
use crate::rig::*;

const VISITS: usize = 10_000_000;
const STATEMENTS: [(&str, &str); 3] = [
    (
        "SQL that joins 10M visits to 1M people, filters and groups",
        "select p.ward, count(*) as n, avg(v.cost) as cost from d p join visits v using (patient_id) \
         where p.age >= 50 group by p.ward order by p.ward",
    ),
    (
        "SQL with EXISTS on those visits",
        "select ward, count(*) as n, avg(chol) as chol from d p where exists (select 1 from visits v \
         where v.patient_id = p.patient_id and v.code = 'I10') group by ward order by ward",
    ),
    (
        "SQL for the age at the first of those visits",
        "with f as (select patient_id, min(seen) as day from visits where code = 'I10' group by 1) \
         select ward, count(*) as n, avg(date_diff('day', birthdate, day) / 365.25) as age from d \
         join f using (patient_id) group by ward order by ward",
    ),
];

pub async fn joins(world: &World) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let folder = world.path("").display().to_string();
    let settings = [folder, VISITS.to_string(), threads.to_string()];
    let arguments = settings
        .iter()
        .map(String::as_str)
        .chain(STATEMENTS.map(|(_, sql)| sql));
    let duck = peer("joins.py", &Vec::from_iter(arguments));
    let beside = format!("DuckDB on {threads} threads");
    let rules = "person = 'patient_id'\n[[dataset.table]]\nname = 'visits'\npath = \
                 'visits.parquet'\nperson = 'patient_id'\n";
    let allowed = world.liop("allowed", &["id"]).stdout;
    let start = Instant::now();
    let node = serve(
        world,
        "people.parquet",
        rules,
        &["--allow", allowed.trim()],
        false,
    );
    println!(
        "| Starting a node on those tables | {:.0} ms | | | |",
        ms_since(start)
    );
    let trusted = world.site("agent", &node).await;
    let untrusted = world.site("allowed", &node).await;
    for (at, (work, sql)) in STATEMENTS.into_iter().enumerate() {
        let query = Query::new(Logic::sql(sql));
        let theirs = duck[at]["ms"].as_f64().expect("a time");
        let (ours, result) = ask(&trusted, 9, |_| query.clone()).await;
        assert!(close(&cells(&result), &duck[at]["rows"], 1e-9), "{result}");
        row(work, ours, &beside, theirs, "ms");
        let start = Instant::now();
        untrusted.run(&query).await.expect("answered");
        row(
            "The same under the rules, the first time",
            ms_since(start),
            &beside,
            theirs,
            "ms",
        );
        let (ours, ruled) = ask(&untrusted, 9, |_| query.clone()).await;
        assert_eq!(ruled, result);
        row("The same, later", ours, &beside, theirs, "ms");
    }
}

/// Each row as a list.
fn cells(rows: &Value) -> Value {
    let rows = rows
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object);
    rows.map(|row| row.values().cloned().collect::<Value>())
        .collect()
}

//! A logistic and a Cox fit by formula on a million rows, beside statsmodels.

use std::time::Instant;

use liop::{Family, Fit, Query};
use serde_json::Value;

use crate::harness::*;
use crate::rig::*;

const ROWS: usize = 1_000_000;
const TERMS: &str = "ward + age + sex + chol";

pub async fn models(world: &World) {
    let path = world.path("models.csv").display().to_string();
    let theirs = peer("models.py", &[&path, &ROWS.to_string(), TERMS]);
    let allowed = world.liop("allowed", &["id"]).stdout;
    let rules = "limits = { time_ms = 60000 }";
    let node = serve(world, &path, rules, &["--allow", allowed.trim()], false);
    let trusted = world.site("agent", &node).await;
    let only_allowed = world.site("allowed", &node).await;
    let logistic = Fit::new(format!("ill ~ {TERMS}")).family(Family::Binomial);
    let cox = Fit::new(format!("Surv(days, died) ~ {TERMS}"));
    for (name, fit) in [("logistic", logistic), ("Cox", cox)] {
        let query = Query::new(fit.into());
        let expected = &theirs[name.to_lowercase()];
        let their_ms = expected["ms"].as_f64().expect("a time");
        let (ours, result) = ask(&trusted, 7, |_| query.clone()).await;
        assert_agrees(&result, expected);
        let work = format!("A {name} fit by formula on 1M rows");
        row(&work, ours, "statsmodels, by formula", their_ms, "ms");
        if name == "logistic" {
            let matrix = theirs["matrix"]["ms"].as_f64().expect("a time");
            row(
                "The same",
                ours,
                "statsmodels, given its matrix",
                matrix,
                "ms",
            );
        }
        let start = Instant::now();
        let answer = only_allowed.run(&query).await.expect("answered");
        let work = "The same under the rules, the first time";
        row(
            work,
            ms_since(start),
            "statsmodels, by formula",
            their_ms,
            "ms",
        );
        assert_agrees(answer.result(), expected);
    }
}

fn assert_agrees(result: &Value, expected: &Value) {
    for key in ["estimate", "se"] {
        let terms = result["terms"].as_array().expect("terms");
        let own: Value = terms.iter().map(|term| term[key].clone()).collect();
        assert!(close(&own, &expected[key], 1e-6), "{result}");
    }
}

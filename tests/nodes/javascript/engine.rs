//! The engine gives JavaScript's results, or says why it cannot.

use std::process::Command;

use futures::StreamExt;
use liop::{Code, Logic};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::*;

/// Logic, and the lines that it logs in Node: one for each snippet in it.
#[derive(Deserialize)]
struct Case {
    snippets: Vec<String>,
    logic: String,
    lines: Vec<String>,
}

/// Has Node run the snippets that `arguments` ask for, and checks that a node logs the same.
/// Gives the number of snippets.
async fn compare_with_node(arguments: &[&str]) -> usize {
    let mut table = String::from("age,sex,chol,ward,ill\n");
    let mut rows = Vec::new();
    for i in 0..60 {
        let age = 20 + i;
        let sex = i % 2;
        let chol = 150 + i * 37 % 211;
        let ward = ["east", "north", "west"][i % 3];
        let ill = u8::from(i * i % 97 < age);
        table += &format!("{age},{sex},{chol},{ward},{ill}\n");
        rows.push(json!({ "age": age, "sex": sex, "chol": chol, "ward": ward, "ill": ill }));
    }
    let world = World::new();
    let oracle = Command::new("node")
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/cases/oracle.js"
        ))
        .arg(world.write("rows.json", json!(rows).to_string()))
        .args(arguments)
        .env("LC_ALL", "en_US.UTF-8")
        .output();
    let cases = Output::from(oracle.expect("node is on the PATH")).answer();
    let cases: Vec<Case> = serde_json::from_value(cases).expect("cases");

    let rules = format!("{AMPLE}limits = {{ fuel = 100000000, time_ms = 30000 }}");
    let node = world.serve("node", &table, &rules, &["--dev"]);
    let site = world.site("agent", &node).await;
    let mut outcomes = futures::stream::iter(&cases)
        .map(async |case| (case, site.run(&js(&case.logic)).await))
        .buffered(2);
    let mut faults = Vec::new();
    while let Some((case, outcome)) = outcomes.next().await {
        let lines = match outcome {
            Ok(answer) => answer.console().to_vec(),
            Err(error) => vec![error.to_string()],
        };
        let differs = (0..case.snippets.len()).find(|&at| lines.get(at) != Some(&case.lines[at]));
        if let Some(at) = differs {
            let Case { snippets, .. } = case;
            let got = lines.get(at).map_or("nothing", String::as_str);
            let expected = &case.lines[at];
            faults.push(format!("{}\n  got  {got}\n  Node {expected}", snippets[at]));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    cases.iter().map(|case| case.snippets.len()).sum()
}

#[tokio::test]
#[ignore = "needs node"]
async fn ordinary_snippets_give_what_they_give_in_node() {
    assert!(compare_with_node(&["listed"]).await > 200);
}

#[tokio::test]
#[ignore = "needs node"]
async fn generated_programs_give_what_they_give_in_node() {
    assert_eq!(compare_with_node(&["generated", "1", "25"]).await, 500);
}

#[tokio::test]
async fn each_known_fault_of_the_engine_is_mended_under_the_image_id_that_was_sent() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let site = world.site("agent", &node).await;
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../cases/engine.json")).expect("JSON");
    let mut refused = Vec::new();
    for case in &cases {
        let code = case["logic"].as_str().expect("logic");
        match site.run(&js(code)).await {
            Ok(answer) => {
                assert_eq!(answer.result(), &case["expect"], "{code}");
                assert!(answer.receipt().is_for(&Logic::javascript(code)));
            }
            Err(error) => refused.push(error),
        }
    }
    assert!(
        matches!(&refused[..], [error] if error.to_string().contains("drop the `var`")),
        "{refused:?}"
    );
}

#[tokio::test]
async fn what_cannot_be_mended_is_refused_free_with_what_to_write() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let site = world.site("agent", &node).await;
    for (code, told) in [
        ("(function (a, b = 1) { var a; })()", "drop the `var`"),
        ("const { [String(1)]: [a], ...rest } = [0, [1]]", "variable"),
        (
            "function* g() { yield 1 } for (const x of [1]) try { const [a] = g() } catch {}",
            "a function of its own",
        ),
        ("({ m() { return super['n']++ } }).m()", "write `+= 1`"),
    ] {
        let query = js(&format!("{code}; return records[0].age"));
        let error = site.run(&query).await.expect_err(code);
        assert!(
            error.code() == Code::InvalidLogic && error.to_string().contains(told),
            "{error}"
        );
    }
    assert_eq!(site.budget().await.expect("a budget").columns["age"], 25);
}

#[tokio::test]
async fn a_locale_that_the_node_lacks_is_named_even_if_the_error_is_caught() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let site = world.site("agent", &node).await;
    for call in [
        "'ä'.localeCompare('z', 'sv')",
        "'あ'.localeCompare('ア')",
        "'a'.localeCompare('A', 'en', { caseFirst: 'upper' })",
        "(1.5).toLocaleString('de-DE')",
        "(0.5).toLocaleString('en-US', { style: 'percent' })",
        "'i'.toLocaleUpperCase('tr')",
    ] {
        let query = js(&format!("try {{ return {call} }} catch {{ return 0 }}"));
        let error = site.run(&query).await.expect_err(call);
        assert!(error.to_string().contains("no locale data"), "{error}");
    }
}

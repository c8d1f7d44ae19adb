//! What a saved receipt proves.

use liop::{Code, PooledReceipt, Receipt};
use serde_json::{Value, json};

use crate::harness::*;

const PLAN: &str = "return table.aggregate({ age: mean(r => r.age) })";

/// Every way to change one value, drop one key or add one.
fn mutants(value: &Value) -> Vec<Value> {
    let with = |key: &dyn Fn(&mut Value) -> &mut Value, inner: Value| {
        let mut changed = value.clone();
        *key(&mut changed) = inner;
        changed
    };
    match value {
        Value::Object(fields) => {
            let mut all = vec![with(&|value| &mut value["extra"], json!(1))];
            for (key, inner) in fields {
                all.extend(
                    mutants(inner)
                        .into_iter()
                        .map(|inner| with(&|value| &mut value[key], inner)),
                );
                all.push(
                    fields
                        .iter()
                        .filter(|(other, _)| *other != key)
                        .map(|(k, v)| (k.clone(), v.clone()))
                        .collect(),
                );
            }
            all
        }
        Value::Array(items) => {
            let each = |at: usize| {
                mutants(&items[at])
                    .into_iter()
                    .map(move |inner| with(&|value| &mut value[at], inner))
            };
            let longer = [&items[..], &[items.first().cloned().unwrap_or_default()]].concat();
            (0..items.len())
                .flat_map(each)
                .chain([longer.into()])
                .collect()
        }
        Value::String(text) => {
            let other = |at: usize| {
                format!(
                    "{}{}{}",
                    &text[..at],
                    if &text[at..=at] == "1" { 2 } else { 1 },
                    &text[at + 1..]
                )
            };
            [0, text.len() / 2, text.len() - 1]
                .map(|at| other(at).into())
                .into()
        }
        Value::Number(number) => vec![json!(number.as_f64().expect("a number") + 1.0)],
        Value::Bool(truth) => vec![json!(!truth)],
        Value::Null => vec![json!(0)],
    }
}

#[test]
fn any_change_to_a_receipt_is_caught() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let mut sites = world.sites(
        &bootstrap,
        &[patients(0..60), patients(60..120), patients(0..9)],
        "",
    );
    let single = world.run(&sites[0], PLAN, &[]).answer()["receipt"].clone();
    assert!(serde_json::from_value::<Receipt>(single.clone()).is_ok());
    for mutant in mutants(&single) {
        assert!(
            serde_json::from_value::<Receipt>(mutant.clone()).is_err(),
            "{mutant}"
        );
    }
    sites.pop();
    world
        .pool(
            &bootstrap,
            PLAN,
            &["--allow-partial", "--receipt", "r.json"],
        )
        .answer();
    let pooled: Value =
        serde_json::from_slice(&std::fs::read(world.path("r.json")).expect("saved")).expect("JSON");
    assert_eq!(
        serde_json::from_value::<PooledReceipt>(pooled.clone())
            .expect("valid")
            .missing()
            .len(),
        1
    );
    for mutant in mutants(&pooled) {
        assert!(
            serde_json::from_value::<PooledReceipt>(mutant.clone()).is_err(),
            "{}",
            mutant["journal"]
        );
    }
}

#[test]
fn verify_checks_the_logic_and_the_signer_and_exits_with_5() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    world.run(&node, PLAN, &["--receipt", "r.json"]).answer();
    world.write(
        "same.js",
        format!("@LIOP{{wasi_v1,Age}}\r\n{PLAN}\r\n@END\r\n"),
    );
    world.write("other.js", "return 1");
    let verify =
        |arguments: &[&str]| world.liop("nobody", &[&["verify", "--json"], arguments].concat());
    assert_eq!(
        verify(&["r.json", "--logic", "same.js", "--signer", &node.peer]).result()["age"],
        49.5
    );
    verify(&["r.json", "--logic", "other.js"]).refusal(5, "bad_receipt");
    verify(&["r.json", "--signer", &world.agent]).refusal(5, "bad_receipt");
    let saved = std::fs::read_to_string(world.path("r.json")).expect("saved");
    let read = Receipt::from_json(saved.as_bytes()).expect("valid");
    assert_eq!(
        (read.dataset(), read.agent().to_string(), read.inputs()),
        ("d", world.agent.clone(), json!({}))
    );
    assert!(
        read.time().elapsed().is_ok_and(|age| age.as_secs() < 3600)
            && read.privacy_cost().is_none()
    );
    assert!(
        PooledReceipt::from_json(saved.as_bytes()).is_err_and(|error| error.code() == Code::Usage)
    );
    for damaged in [
        saved.replacen("\"dataset\"", "\"dataset\": \"lung\", \"dataset\"", 1),
        saved.replace("49.5", "49.6"),
        saved[..500].into(),
        format!("{saved}x"),
        String::new(),
    ] {
        assert!(
            Receipt::from_json(damaged.as_bytes())
                .is_err_and(|error| error.code() == Code::BadReceipt)
        );
        verify(&[&world.write("bad.json", damaged)]).refusal(5, "bad_receipt");
    }
    verify(&["absent.json"]).refusal(1, "local");
}

#[test]
fn a_float_arrives_with_all_its_digits() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "egress = { decimals = 99 }", &[]);
    let answer = world.run(
        &node,
        "return { x: 117.63331139400017 }",
        &["--receipt", "r.json"],
    );
    assert!(
        answer
            .stdout
            .starts_with(r#"{"result":{"x":117.63331139400017}"#),
        "{answer:?}"
    );
    assert_eq!(
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .result(),
        answer.result()
    );
}

#[test]
fn the_dataset_hash_is_salted_for_each_node() {
    let world = World::new();
    let hash = |home, rows| {
        let node = world.serve(home, &patients(0..rows), "", &[]);
        world.run(&node, PLAN, &[]).answer()["receipt"]["journal"]["dataset_hash"].clone()
    };
    assert_eq!(hash("a", 60), hash("a", 60));
    assert!(hash("a", 60) != hash("b", 60) && hash("a", 60) != hash("a", 61));
}

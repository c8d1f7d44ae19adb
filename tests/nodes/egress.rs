//! Honest questions are answered, and rows are not.

use serde_json::{Value, json};

use crate::harness::*;

fn read(path: &str) -> String {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(root.join(path)).expect(path)
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_shared_honest_queries_are_answered_rightly() {
    let cases: Value = serde_json::from_str(&read("../shared/cases/honest.json")).expect("JSON");
    let world = World::new();
    for cases in cases
        .as_array()
        .expect("a list")
        .chunk_by(|a, b| a["data"] == b["data"])
    {
        let file = cases[0]["data"].as_str().expect("a file");
        let node = world.serve(file, &read(&format!("../shared/data/{file}")), "", &[]);
        let site = world.site("agent", &node).await;
        for case in cases {
            let inputs = case["inputs"].as_object().into_iter().flatten();
            let query = inputs.fold(
                js(case["logic"].as_str().expect("logic")),
                |query, (name, value)| query.input(name, value.clone()),
            );
            let answer = site
                .run(&query)
                .await
                .unwrap_or_else(|error| panic!("{}: {error}", case["name"]));
            assert_eq!(answer.result(), &case["expect"], "{}", case["name"]);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_shared_egress_cases_hold() {
    let cases: Value = serde_json::from_str(&read("tests/cases/egress.json")).expect("JSON");
    let table = read("../shared/data/synthea_conditions.csv");
    let world = World::new();
    let node = world.serve(
        "node",
        &table,
        &format!("{AMPLE}columns = {{ PATIENT = {{ tier = 'forbidden' }} }}"),
        &[],
    );
    let listed = |kind: &str| cases[kind].as_array().expect("a list");
    for logic in listed("refused_logic") {
        assert_eq!(
            world.run(&node, logic.as_str().expect("logic"), &[]).status,
            3,
            "{logic}"
        );
    }
    for output in listed("blocked") {
        world
            .run(&node, &format!("return {output}"), &[])
            .refusal(3, "egress_violation");
    }
    for output in listed("released") {
        assert_eq!(
            &world.run(&node, &format!("return {output}"), &[]).result(),
            output
        );
    }
}

#[tokio::test]
async fn in_production_a_refusal_is_the_same_whatever_the_rows_and_the_guest_say() {
    let world = World::new();
    let node = world.serve("node", &patients(0..300), AMPLE, &[]);
    let site = world.site("agent", &node).await;
    for (code, message) in [
        (
            "console.log(records[1].ward); throw new Error(records[1].ward)",
            "the logic failed",
        ),
        ("return { [records[1].ward]: NaN }", "the logic failed"),
        (
            "return records.map(r => r.chol)",
            "[LIOP] Egress Security Violation",
        ),
        (
            "return records.map(r => r.ward + r.chol).join(',')",
            "[LIOP] Egress Security Violation",
        ),
        (
            "return { v: records[1].ward + '@clinic.org' }",
            "[LIOP] Egress Security Violation",
        ),
    ] {
        assert_eq!(
            site.run(&js(code)).await.expect_err("refused").to_string(),
            message
        );
    }
    assert!(
        site.run(&js("console.log(records[1].ward); return 1"))
            .await
            .expect("answered")
            .console()
            .is_empty()
    );
    assert!(!node.log().contains("north"));
}

#[test]
fn development_mode_says_so_and_gives_details() {
    let world = World::new();
    let node = world.serve("node", &patients(0..300), "", &["--dev"]);
    assert!(node.log().contains("development mode"));
    let told = world
        .run(&node, "throw new Error(records[1].ward)", &[])
        .refusal(3, "logic_failed");
    assert!(told.contains("north") && told.contains("HINT"), "{told}");
    assert_eq!(
        world
            .run(&node, "console.log('a', [1]); return 1", &[])
            .answer()["console"],
        json!(["a [1]"])
    );
}

#[test]
fn a_rehearsal_explains_what_the_node_will_not() {
    let world = World::new();
    let node = world.serve("node", &patients(0..300), "", &[]);
    let told = world
        .run(&node, "return { n: records[0].Age }", &[])
        .refusal(3, "invalid_logic");
    assert!(
        told.contains("no column `Age`; did you mean `age`?"),
        "{told}"
    );
    let told = world
        .run(
            &node,
            "return { n: records[0]['Axe'.replace('x', 'g')] }",
            &[],
        )
        .refusal(3, "logic_failed");
    assert!(
        told.contains("no column `Age`; did you mean `age`?"),
        "{told}"
    );
    assert!(
        world
            .run(&node, "return records.map(r => r.age)", &[])
            .refusal(3, "egress_violation")
            .contains("at most 100")
    );
    let dry = world
        .run(
            &node,
            "console.log('hi'); return { n: records.filter(r => r.chol).length }",
            &["--dry-run"],
        )
        .answer();
    assert_eq!(
        (&dry["cost"], &dry["console"], &dry["receipt"]),
        (
            &json!({ "columns": ["chol"] }),
            &json!(["hi"]),
            &json!(null)
        )
    );
}

#[test]
fn a_column_that_was_not_paid_for_cannot_be_read() {
    let world = World::new();
    let node = world.serve("node", &patients(0..300), "", &[]);
    for code in [
        "return records[0][key]",
        "try { return records[0][key] } catch { return 0 }",
        "return key in records[0]",
    ] {
        let code = format!("const key = 'lohc'.split('').reverse().join(''); {code}");
        world
            .run(&node, &code, &["--columns", "age"])
            .refusal(3, "logic_failed");
    }
    assert_eq!(
        world
            .run(
                &node,
                "return Object.keys(records[0])",
                &["--columns", "age"]
            )
            .result(),
        json!(["age"])
    );
    assert_eq!(world.budget(&node)["columns"]["chol"], 25);
    assert_eq!(
        world
            .run(&node, "return Object.values(records[1])[2]", &[])
            .result(),
        187
    );
    assert_eq!(
        world.budget(&node)["columns"],
        json!({ "age": 20, "chol": 24, "ill": 24, "patient_id": 3, "sex": 24, "ward": 24 })
    );
}

#[test]
fn a_forbidden_column_can_be_counted_and_no_more() {
    let world = World::new();
    let node = world.serve("node", &patients(0..300), "", &[]);
    let told = world.run(
        &node,
        "let n = 0;\nfor (const r of records) n += r.patient_id.startsWith('P0');\nreturn n",
        &[],
    );
    assert!(
        told.refusal(3, "invalid_logic").starts_with("line 2"),
        "{told:?}"
    );
    assert_eq!(
        world
            .run(
                &node,
                "return new Set(records.map(r => r.patient_id)).size",
                &[]
            )
            .result(),
        150
    );
    assert_eq!(world.budget(&node)["columns"]["patient_id"], 2);
}

#[test]
fn a_small_table_is_noisy_says_so_and_repeats_itself_only_if_told_to() {
    let world = World::new();
    let code = "return { count: records.length, again: records.length }";
    let twice = |home, rules| {
        let other = world.liop("other", &["id"]).stdout;
        let flags = ["--allow", other.trim(), "--trusted"];
        let node = world.serve(home, &patients(0..30), rules, &flags);
        assert_eq!(world.run(&node, code, &[]).answer()["noisy"], true);
        // One agent's repeat is its first answer again, so two agents ask.
        let ask = ["run", "d", "--json", "--peer", node.address(), "-e", code];
        ["agent", "other"].map(|agent| world.liop(agent, &ask).result())
    };
    let keyed = "noise = { deterministic = true }";
    let fresh = twice("a", "");
    let fixed = twice("b", keyed);
    let elsewhere = twice("c", keyed);
    assert!(fresh[0] != fresh[1] && fixed[0] == fixed[1] && fixed[0] != elsewhere[0]);
}

#[cfg(not(feature = "ner"))]
#[test]
fn asking_for_the_model_in_a_build_without_it_stops_the_node() {
    let world = World::new();
    let config = world.config("node", &patients(0..60), "egress = { ner = true }");
    assert!(
        world
            .liop("node", &["serve", "--config", &config, "--json"])
            .refusal(1, "local")
            .contains("--features ner")
    );
}

#[cfg(feature = "ner")]
#[test]
fn the_model_blocks_a_name_at_a_real_node() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "egress = { ner = true }", &[]);
    world
        .run(&node, "return { v: 'seen by Margaret Okafor' }", &[])
        .refusal(3, "egress_violation");
    assert_eq!(
        world.run(&node, "return { mean_age: 54 }", &[]).result()["mean_age"],
        54
    );
}

//! What an agent that is allowed, and not trusted, can and cannot learn on default settings.

pub mod leaks;
mod memory;
mod study;

use serde_json::json;

use crate::harness::*;

#[test]
fn groups_count_people_and_not_rows_for_a_trusted_agent_too() {
    let world = World::new();
    let visits = include_str!("../tables/visits.csv");
    let by_diagnosis =
        "return table.groupBy({ diagnosis: r => r.diagnosis }).aggregate({ n: count() })";
    for node in [
        world.guard("allowed", visits, "", &[]),
        world.serve("trusted", visits, "", &[]),
    ] {
        let answer = world.run(&node, by_diagnosis, &[]).answer();
        let groups = answer["result"].to_string();
        assert!(
            groups.contains("Asthma") && !groups.contains("Rare"),
            "{groups}"
        );
        assert_eq!(answer["budget"]["columns"]["patient_id"], 3);
    }
}

#[test]
fn the_same_question_on_the_same_rows_is_free_and_gets_the_same_answer() {
    let world = World::new();
    let code = "return table.aggregate({ chol: mean(r => r.chol) })";
    let node = world.guard("node", &patients(0..100), "", &[]);
    let first = world.run(&node, code, &[]).answer();
    drop(node);
    let node = world.guard("node", &patients(0..100), "", &[]);
    for _ in 0..9 {
        let again = world.run(&node, code, &["--receipt", "r.json"]).answer();
        assert_eq!(
            (&again["result"], &again["budget"]),
            (&first["result"], &first["budget"])
        );
    }
    world
        .liop("nobody", &["verify", "r.json", "--json"])
        .answer();
    drop(node);
    let node = world.guard("node", &patients(0..160), "", &[]);
    let later = world.run(&node, code, &[]).answer();
    assert!(later["result"]["chol"].is_number() && later["result"] != first["result"]);
    assert_eq!(later["budget"]["columns"]["chol"], 23);
}

#[test]
fn only_an_allowed_agent_reads_the_columns_unless_the_schema_is_public() {
    let world = World::new();
    let described = "description = 'Stroke unit'\n";
    for (rules, is_public) in [("", false), ("public_schema = true", true)] {
        let node = world.guard(
            "node",
            &patients(0..100),
            &format!("{described}{rules}"),
            &[],
        );
        let shown = |home: &str| {
            let output = world.liop(home, &["describe", "d", "--json", "--peer", node.address()]);
            ["chol", "Stroke unit"]
                .map(|word| output.stdout.contains(word) || output.stderr.contains(word))
        };
        assert_eq!(shown("agent"), [true; 2]);
        assert_eq!(shown("stranger"), [is_public; 2]);
        let listed = world
            .liop(
                "stranger",
                &["discover", "--json", "--peer", node.address()],
            )
            .answer();
        assert_eq!(listed["datasets"][0]["name"], "d");
    }
}

#[test]
fn a_tool_that_is_a_plan_follows_the_rules() {
    let world = World::new();
    let tool = "[[dataset.tool]]\nname = 'older'\ndescription = ''\n\
        logic = 'return table.where(r => r.age >= cutoff).aggregate({ chol: mean(r => r.chol) })'\n\
        input = { type = 'object', properties = { cutoff = { type = 'number', default = 60 } } }\n\
        output = { type = 'object', properties = { chol = true } }";
    let node = world.guard("node", &leaks::made_up_heart(), tool, &[]);
    let call = |cutoff: &str| {
        let flags = [
            "call",
            "d",
            "older",
            "--json",
            "--peer",
            node.address(),
            "--input",
            cutoff,
        ];
        world.liop("agent", &flags).result()
    };
    assert!(call("cutoff=18")["chol"].is_number());
    assert_eq!(call("cutoff=30"), json!({ "chol": null }));
}

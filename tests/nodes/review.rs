//! Answers that wait for the steward: what each side sees, and what a release covers.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;
use crate::recovery::{refused_start, shell};

/// No plan can stand for it, as it picks one row.
const PICK: &str = "return { chol: records.find(r => r.age >= cutoff).chol }";
const AT_50: [&str; 2] = ["--input", "cutoff=50"];
const TOP: &str = "return table.aggregate({ top: max(r => r.chol) })";

/// The id under which it waits.
#[track_caller]
fn held(output: Output) -> String {
    output.refusal(3, "approval_required");
    output.json()["error"]["id"].as_str().expect("an id").into()
}

fn queue(world: &World, home: &str) -> Vec<Value> {
    let listed = world.liop(home, &["approve", "--json"]).answer()["waiting"].take();
    serde_json::from_value(listed).expect("a list")
}

#[test]
fn the_steward_sees_the_very_output_and_the_agent_gets_it_after_a_restart_for_one_charge() {
    let world = World::new();
    let node = world.guard("node", &patients(0..100), "", &[]);
    let rehearsed = world
        .run(&node, PICK, &[&AT_50[..], &["--dry-run"]].concat())
        .answer();
    assert_eq!(rehearsed["waits"], true);
    assert_eq!(
        world.run(&node, TOP, &["--dry-run"]).answer()["waits"],
        false
    );
    let id = held(world.run(&node, PICK, &AT_50));
    assert_eq!(held(world.run(&node, PICK, &AT_50)), id);
    let [waiting] = &queue(&world, "node")[..] else {
        panic!("one answer waits")
    };
    assert_eq!(waiting["output"], json!({ "chol": 205 }));
    assert_eq!(
        [&waiting["logic"], &waiting["inputs"], &waiting["agent"]],
        [PICK, r#"{"cutoff":50}"#, &world.agent]
    );
    assert!(
        waiting["why"]
            .as_str()
            .is_some_and(|why| why.contains("plan")),
        "{waiting}"
    );
    drop(node);

    world.steward(&["approve", &id]).answer();
    let node = world.guard("node", &patients(0..100), "", &[]);
    for _ in 0..2 {
        let answer = world
            .run(
                &node,
                PICK,
                &[&AT_50[..], &["--receipt", "r.json"]].concat(),
            )
            .answer();
        assert_eq!(answer["result"], waiting["output"]);
        assert_eq!(answer["budget"]["columns"]["chol"], 24);
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .answer();
    }
    assert!(queue(&world, "node").is_empty());
    let released = world.audit(&["--outcome", "answered"]);
    for entry in released {
        let replayed = world
            .steward(&["audit", "replay", &entry["seq"].to_string()])
            .answer();
        assert_eq!(replayed["matches"], true);
    }
}

#[test]
fn a_release_binds_the_agent_and_the_inputs_unless_the_steward_widens_it() {
    let world = World::new();
    let other = world.liop("other", &["id"]).stdout;
    let node = world.guard("node", &patients(0..100), "", &["--allow", other.trim()]);
    let ask = |home: &str, cutoff: u32| {
        let input = format!("cutoff={cutoff}");
        world.run_as(home, &node, PICK, &["--input", &input])
    };
    world
        .steward(&["approve", &held(ask("agent", 50))])
        .answer();
    ask("agent", 50).answer();
    held(ask("other", 50));
    world
        .steward(&["approve", &held(ask("agent", 29)), "--any-inputs"])
        .answer();
    ask("agent", 30).answer();
    held(ask("other", 30));
}

#[test]
fn a_refusal_is_told_and_a_decision_can_be_undone_until_the_answer_is_fetched() {
    let world = World::new();
    let node = world.guard("node", &patients(0..100), "", &[]);
    let id = held(world.run(&node, PICK, &AT_50));
    world.steward(&["approve", &id, "--reject"]).answer();
    world.run(&node, PICK, &AT_50).refusal(3, "not_allowed");
    world.steward(&["approve", &id]).answer();
    world.steward(&["approve", &id, "--undo"]).answer();
    held(world.run(&node, PICK, &AT_50));
    world.steward(&["approve", &id]).answer();
    world.run(&node, PICK, &AT_50).answer();
    world
        .steward(&["approve", &id, "--undo"])
        .refusal(2, "usage");
}

#[test]
fn an_agent_that_waits_for_review_gets_the_cells_that_the_rules_withhold() {
    let world = World::new();
    let node = world.guard("node", &patients(0..100), "", &[]);
    assert_eq!(world.run(&node, TOP, &[]).result(), json!({ "top": null }));
    let flags = [
        "run",
        "d",
        "--json",
        "--peer",
        node.address(),
        "-e",
        TOP,
        "--review",
        "--wait",
    ];
    let mut command = world.command("agent", &flags);
    let waiter = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("liop runs");
    eventually("the answer waits", || !queue(&world, "node").is_empty());
    let waiting = &queue(&world, "node")[0];
    assert_eq!(waiting["people"][0]["cells"], json!([50]));
    world
        .steward(&["approve", waiting["id"].as_str().expect("an id")])
        .answer();
    let output = Output::from(waiter.wait_with_output().expect("it ends"));
    let top = (0..100).map(|i| 150 + i * 37 % 211).max();
    assert_eq!(output.result(), json!({ "top": top }));
    assert!(
        output.stderr.contains("waiting for the steward"),
        "{output:?}"
    );
}

#[test]
fn a_pooled_fit_is_reviewed_once_at_each_site_and_charged_once() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let entry = ["--bootstrap", bootstrap.address()];
    let homes = ["first", "second"];
    let sites = [
        world.guard(homes[0], &patients(0..100), "", &entry),
        world.guard(homes[1], &patients(100..220), "", &entry),
    ];
    let code = "return table.aggregate({ top: max(r => r.chol), fit: logistic(r => r.ill, { age: r \
         => r.age }) })";
    let flags = ["--review", "--receipt", "r.json"];
    for home in homes {
        let id = held(world.pool(&bootstrap, code, &flags));
        world.liop(home, &["approve", &id, "--json"]).answer();
    }
    let result = world.pool(&bootstrap, code, &flags).result();
    assert!(
        result["top"] == 360 && result["fit"]["n"] == 220,
        "{result}"
    );
    assert_eq!(
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .result(),
        result
    );
    for site in &sites {
        assert_eq!(world.budget(site)["columns"]["chol"], 24);
    }
}

#[test]
fn nobody_is_trusted_until_the_steward_says_so_and_is_told_what_that_means() {
    let world = World::new();
    let own = world.liop("node", &["id"]).stdout;
    let node = world.guard("node", &patients(0..100), "", &["--allow", own.trim()]);
    held(world.run_as("node", &node, PICK, &AT_50));
    let granted = world.liop("node", &["allow", &world.agent, "--trusted"]);
    assert!((granted.stdout + &granted.stderr).contains("can take the data"));
    assert_eq!(
        world.run(&node, PICK, &AT_50).result(),
        json!({ "chol": 205 })
    );
    world.steward(&["allow", &world.agent]).answer();
    held(world.run(&node, PICK, &["--input", "cutoff=51"]));
}

#[test]
fn a_rejection_outlasts_the_loss_of_the_approvals() {
    for loss in [
        "rm node/approvals.json",
        "echo { > node/approvals.json",
        "cp earlier.json node/approvals.json",
    ] {
        let world = World::new();
        let node = world.guard("node", &patients(0..100), "", &[]);
        held(world.run(&node, PICK, &AT_50));
        assert_eq!(queue(&world, "node").len(), 1);
        shell(&world, "cp node/approvals.json earlier.json");
        let image_id = liop::Logic::javascript(PICK).image_id();
        world.steward(&["approve", &image_id, "--reject"]).answer();
        drop(node);
        shell(&world, loss);
        assert!(
            refused_start(&world, "node.toml").contains("liop repair"),
            "{loss}"
        );
        world.steward(&["repair"]).answer();
        let node = world.guard("node", &patients(0..100), "", &[]);
        world.run(&node, PICK, &AT_50).refusal(3, "not_allowed");
    }
}

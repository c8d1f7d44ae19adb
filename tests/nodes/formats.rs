//! What an earlier release stored opens whole.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::harness::*;

/// A copy of a folder of fixtures, with these homes in it.
pub fn copied(folder: &str, homes: &[&str]) -> World {
    let mut world = World::new();
    let fixtures = format!("{}/tests/fixtures/{folder}/.", env!("CARGO_MANIFEST_DIR"));
    let mut copy = Command::new("cp");
    let status = copy.args(["-r", &fixtures]).arg(world.path("")).status();
    assert!(status.expect("cp runs").success());
    for home in homes.iter().chain(&["agent"]) {
        let key = world.path(&format!("{home}/identity.key"));
        std::fs::rename(world.path(&format!("{home}/test-only.key")), &key).expect("moved");
        std::fs::set_permissions(key, PermissionsExt::from_mode(0o600)).expect("private");
    }
    world.agent = world.liop("agent", &["id"]).stdout.trim().into();
    world
}

pub fn restored() -> World {
    let world = copied("v1", &["node"]);
    // The one step of the upgrade. The private dataset is the config's last.
    let config = std::fs::read_to_string(world.path("liop.toml")).expect("a config");
    world.write("liop.toml", config + "one_row_per_person = true\n");
    world
}

#[test]
fn version_1_receipts_and_openings_verify() {
    let world = restored();
    let verified = |file| world.liop("nobody", &["verify", file, "--json"]).answer();
    let (one, pooled) = (verified("receipt.json"), verified("pooled.json"));
    assert!(one["result"][1]["age"] == 50 && close(&one["result"], &pooled["result"], 1e-9));
    assert!(verified("private.json")["intervals"]["age"].is_array());
    world
        .liop(
            "nobody",
            &[
                "audit",
                "check",
                "opening.json",
                "patients.csv",
                "--receipt",
                "receipt.json",
                "--json",
            ],
        )
        .answer();
}

#[test]
fn version_1_pooled_fits_and_private_estimates_verify_and_show_what_was_saved() {
    let world = restored();
    for file in [
        "pooled-logistic.json",
        "pooled-private.json",
        "pooled-blocks.json",
    ] {
        let shown = world.liop("nobody", &["verify", file, "--json"]).answer();
        let saved: serde_json::Value =
            serde_json::from_slice(&std::fs::read(world.path(file)).expect(file)).expect(file);
        let output: serde_json::Value =
            serde_json::from_str(saved["output"].as_str().expect(file)).expect(file);
        for part in ["result", "intervals"] {
            assert!(close(&shown[part], &output[part], 1e-9), "{file}: {shown}");
        }
    }
}

#[test]
fn a_version_1_audit_log_verifies_and_replays() {
    let world = restored();
    world
        .steward(&[
            "audit",
            "verify",
            "--receipt",
            "receipt.json",
            "--receipt",
            "private.json",
        ])
        .answer();
    let answered = world.audit(&["--outcome", "answered"]);
    for entry in [&answered[0], answered.last().expect("the private one")] {
        world
            .steward(&[
                "audit",
                "replay",
                &entry["seq"].to_string(),
                "--data",
                "patients.csv",
            ])
            .answer();
    }
}

#[test]
fn version_1_homes_keep_their_keys_budgets_grants_approvals_answers_and_trust() {
    let world = restored();
    let status = world.steward(&["status"]).answer();
    assert_eq!(status["datasets"][0]["allowed"], json!([world.agent]));
    assert_eq!(
        (
            &status["grants"][0]["label"],
            status["waiting"].as_array().map(Vec::len)
        ),
        (&json!("a study"), Some(1))
    );
    // That config serves one file in both modes, which now takes the steward's word.
    let config = std::fs::read_to_string(world.path("liop.toml")).expect("a config");
    world.write("liop.toml", config + "privacy = { also_guarded = true }\n");
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    assert_eq!(
        world
            .liop("agent", &["trust", "heart", "--json"])
            .stdout
            .matches(&node.peer)
            .count(),
        1
    );
    let run = |arguments: &[&str]| {
        world
            .liop(
                "agent",
                &[&["run", "--json", "--peer", node.address()], arguments].concat(),
            )
            .answer()
    };
    assert_eq!(
        run(&["heart", "plan.js", "--request-id", "first"])["budget"]["columns"]["age"],
        28
    );
    assert_eq!(run(&["heart", "plan.js"])["budget"]["columns"]["age"], 27);
    let again = run(&[
        "census",
        "-e",
        "return table.aggregate({ age: mean(r => r.age) })",
        "--epsilon",
        "1",
    ]);
    let before = world
        .liop("nobody", &["verify", "private.json", "--json"])
        .result();
    assert_eq!(
        (&again["result"], &again["budget"]["dataset_epsilon"]),
        (&before, &json!(2))
    );
    // The remembered bootstrap node and the saved peers are long gone, but both files are read.
    world
        .liop("agent", &["discover", "--json"])
        .refusal(4, "unreachable");
}

#[test]
fn sites_keep_what_they_told_of_a_consortium_a_join_and_a_fit_and_an_agent_its_pins() {
    let homes = ["a", "b", "c"];
    let world = copied("v2/sites", &homes);
    let table = std::fs::read_to_string(world.path("c.csv")).expect("a table");
    let more = (1000..1010).map(|id| format!("P{id:05},60,{},200,9,1\n", id % 2));
    world.write("c.csv", table + &String::from_iter(more));
    let bootstrap = world.bootstrap();
    let route = ["--bootstrap", bootstrap.address()];
    let nodes = homes.map(|home| {
        let config = format!("{home}.toml");
        world.start(
            home,
            &[&["serve", "--config", &config], &route[..]].concat(),
        )
    });
    let ask = |words: &[&str]| {
        let arguments = [words, &route, &["--all", "--json"]].concat();
        world.liop("agent", &arguments).answer()
    };
    // The agent has the count of those under 50, and two people are 50.
    let count = |test: &str| {
        let sql = format!("select count(*) as n from j where years {test}");
        ask(&["run", "j", "-e", &sql])["result"][0]["n"].take()
    };
    assert_eq!([count("<= 50"), count(">= 50")], [json!(null), json!(55)]);
    let fit = ask(&["fit", "d", "died ~ sex + age", "--family", "binomial"]);
    assert_eq!(fit["result"]["n"], 370);
    let proved = ask(&["run", "d", "-e", "select count(*) from d", "--prove"]);
    let notes = proved["notes"].to_string();
    assert_eq!(
        notes.matches("changed its commitment").count(),
        1,
        "{notes}"
    );
    drop(nodes);
    for home in homes {
        world.liop(home, &["audit", "verify", "--json"]).answer();
    }
}

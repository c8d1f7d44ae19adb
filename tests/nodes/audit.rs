//! The audit log, as a steward and an auditor use it.

use serde_json::json;

use crate::harness::*;
use crate::recovery::{books, question, refused_start, shell};

const MEAN: &str = "return table.aggregate({ age: mean(r => r.age, { bounds: [0, 100] }) })";

#[test]
fn every_request_and_refusal_has_an_entry_and_can_be_listed() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    world.run(&node, MEAN, &[]).answer();
    world
        .run(&node, "return records.map(r => r.ward)", &[])
        .refusal(3, "egress_violation");
    world.run(&node, "=cmd()", &[]).refusal(3, "invalid_logic");
    assert_eq!(
        world
            .liop(
                "stranger",
                &["run", "d", "-e", MEAN, "--peer", node.address()]
            )
            .status,
        3
    );
    let outcomes: Vec<_> = world
        .audit(&[])
        .iter()
        .map(|entry| entry["outcome"].clone())
        .collect();
    assert_eq!(
        outcomes,
        [
            "loaded",
            "answered",
            "egress_violation",
            "invalid_logic",
            "not_allowed"
        ]
    );
    let refused = world.audit(&[
        "--agent",
        &world.agent,
        "--outcome",
        "refused",
        "--since",
        "1h",
    ]);
    assert_eq!(
        (
            refused.len(),
            &refused[0]["columns"],
            &refused[0]["output_hash"],
            &refused[1]["logic"]
        ),
        (2, &json!(["ward"]), &json!(null), &json!("=cmd()"))
    );
    assert!(world.audit(&["--until", "2001-01-01"]).is_empty());
    let csv = world
        .liop("node", &["audit", "list", "--csv", "--limit", "2"])
        .stdout;
    assert!(
        csv.starts_with("seq,time,kind,outcome,") && csv.lines().count() == 3,
        "{csv}"
    );
}

#[test]
fn an_edit_a_removal_and_with_a_receipt_a_rollback_are_found() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    let read = |name: &str| {
        std::fs::read_to_string(world.path(&format!("node/audit/{name}"))).expect("a file")
    };
    world.run(&node, MEAN, &[]).answer();
    let (early_log, early_head) = (read("log.jsonl"), read("head"));
    world.run(&node, MEAN, &["--receipt", "r.json"]).answer();
    assert_eq!(
        world
            .steward(&["audit", "verify", "--receipt", "r.json"])
            .answer()["receipts"],
        json!([3])
    );
    drop(node);
    let (log, verify) = (read("log.jsonl"), || world.steward(&["audit", "verify"]));
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    for (changed, told) in [
        (log.replacen("r.age", "r.sex", 1), "line 2 was edited"),
        ([lines[0], lines[2]].concat(), "line 2 does not follow"),
        (early_log, "cut short"),
    ] {
        world.write("node/audit/log.jsonl", changed);
        assert!(verify().refusal(5, "bad_receipt").contains(told), "{told}");
        assert!(
            world
                .steward(&["serve", "--config", "node.toml"])
                .refusal(1, "local")
                .contains(told)
        );
    }
    world.write("node/audit/head", early_head);
    verify().answer();
    assert!(
        world
            .steward(&["audit", "verify", "--receipt", "r.json"])
            .refusal(5, "bad_receipt")
            .contains("lacks the entry")
    );
}

#[test]
fn a_replay_matches_even_with_randomness_and_noise_but_not_on_other_rows() {
    let random = format!(
        "// {}\nreturn {{ v: Math.random() + records[0].age / 100 }}",
        "long ".repeat(2000)
    );
    let private = "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 5, blocks = 2, \
         block_ms = 700 }";
    for (rules, queries) in [
        (
            "",
            vec![
                (random.as_str(), &[][..]),
                (MEAN, &[]),
                ("throw records[0].age", &[]),
            ],
        ),
        (
            private,
            vec![
                (MEAN, &["--epsilon", "1"][..]),
                (MEAN, &["--epsilon", "1"]),
                (
                    "return { v: Math.random() }",
                    &["--epsilon", "1", "--bounds", "v=0:1"],
                ),
            ],
        ),
    ] {
        let world = World::new();
        let node = world.serve("node", &patients(0..30), rules, &[]);
        for (at, (code, flags)) in queries.into_iter().enumerate() {
            let (run, replayed) = (
                world.run(&node, code, flags).json(),
                world
                    .steward(&["audit", "replay", &(at + 2).to_string()])
                    .answer(),
            );
            assert_eq!(
                (&replayed["matches"], &replayed["output"]),
                (&json!(true), &run["receipt"]["output"])
            );
        }
        world.write("node.csv", patients(0..31));
        assert!(
            world
                .steward(&["audit", "replay", "2"])
                .refusal(5, "bad_receipt")
                .contains("--data")
        );
        world
            .steward(&[
                "audit",
                "replay",
                "2",
                "--data",
                &world.write("then.csv", patients(0..30)),
            ])
            .answer();
        world.steward(&["audit", "replay", "1"]).refusal(2, "usage");
    }
}

#[test]
fn an_auditor_checks_a_receipts_dataset_hash_with_the_opening_and_the_table() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    world.run(&node, MEAN, &["--receipt", "r.json"]).answer();
    world.write(
        "opening.json",
        world.liop("node", &["audit", "open", "d"]).stdout,
    );
    let check = |table: String| {
        world
            .liop(
                "auditor",
                &[
                    "audit",
                    "check",
                    "opening.json",
                    &world.write("t.csv", table),
                    "--receipt",
                    "r.json",
                ],
            )
            .status
    };
    assert_eq!(check(patients(0..100).replace(',', ";")), 0);
    assert_eq!(check(patients(0..100).replacen("P00007", "P00008", 1)), 5);
}

#[test]
fn a_run_whose_logic_cannot_be_kept_gets_an_entry_and_no_answer_and_is_the_last() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    world.write("node/audit/kept", "not a folder");
    let long = format!("// {}\n{MEAN}", "long ".repeat(2000));
    for _ in 0..3 {
        world.run(&node, &long, &[]).refusal(3, "unavailable");
    }
    assert_eq!(
        (
            world.budget(&node)["columns"]["age"].take(),
            world.audit(&["--outcome", "unavailable"]).len()
        ),
        (json!(24), 1)
    );
}

/// Adds refusals until the log has rolled over.
async fn fill_a_part(world: &World, node: &Process) {
    let site = world.site("agent", node).await;
    let query = js(&format!("// {}\nreturn 1 +", "long ".repeat(1600)));
    let parts = || std::fs::read_dir(world.path("node/audit/old")).map_or(0, Iterator::count);
    let before = parts();
    for _ in 0..300 {
        site.run(&query).await.expect_err("refused");
        if parts() > before {
            return;
        }
    }
    panic!("the log never rolled over");
}

#[tokio::test]
async fn the_log_rolls_over_in_one_chain_and_its_old_parts_can_be_moved_away() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "require_approval = true", &[]);
    let node = serve();
    let approve = || {
        let id = world.steward(&["approve"]).answer()["waiting"][0]["image_id"].take();
        world
            .steward(&["approve", id.as_str().expect("logic waits")])
            .answer();
    };
    world.run(&node, MEAN, &[]).refusal(3, "approval_required");
    approve();
    let first = ["--request-id", "first", "--receipt", "r.json"];
    world.run(&node, MEAN, &first).answer();
    let long = format!("// {}\n{}", "long ".repeat(2000), question(1));
    world.run(&node, &long, &[]).refusal(3, "approval_required");
    world
        .steward(&["revoke", &liop::PeerId::random().to_string()])
        .answer();
    fill_a_part(&world, &node).await;
    drop(node);

    let node = serve();
    let again = world.run(&node, MEAN, &first).answer();
    assert_eq!(again["budget"]["columns"]["age"], 24);
    let verified = world
        .steward(&["audit", "verify", "--receipt", "r.json"])
        .answer();
    assert_eq!(verified["first"], 1);
    assert_eq!(verified["entries"], world.audit(&[]).len());
    let found = world.audit(&["--search", "BOUNDS: [0, 100]", "--outcome", "answered"]);
    let shown = world
        .steward(&["audit", "show", &found[0]["seq"].to_string()])
        .answer();
    assert_eq!(
        [&shown["logic"], &shown["inputs"]],
        [&json!(MEAN), &json!({})]
    );
    assert_eq!(shown["output"], again["receipt"]["output"]);

    fill_a_part(&world, &node).await;
    shell(&world, "mv node/audit/old archive");
    approve();
    world.run(&node, &long, &[]).answer();
    let last = world.audit(&["--outcome", "answered", "--limit", "1"]);
    world
        .steward(&["audit", "replay", &last[0]["seq"].to_string()])
        .answer();
    assert!(
        world
            .steward(&["audit", "show", "2"])
            .refusal(2, "usage")
            .contains("moved away")
    );
    drop(node);
    let before = books(&world);
    shell(
        &world,
        "rm -r node/ledger node/ledger.mark node/grants.json",
    );
    world.steward(&["repair"]).answer();
    assert_eq!(books(&world), before);
    assert_ne!(world.steward(&["audit", "verify"]).answer()["first"], 1);
    shell(&world, "mv archive node/audit/old");
    assert_eq!(world.steward(&["audit", "verify"]).answer()["first"], 1);
    serve();
}

#[test]
fn the_chain_goes_on_when_the_whole_folder_was_moved_away() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "", &[]);
    world.run(&serve(), MEAN, &[]).answer();
    shell(&world, "mv node/audit archive; cp -a node bare");
    assert_eq!(world.budget(&serve())["columns"]["age"], 24);
    shell(
        &world,
        "mkdir node/audit/old; mv archive/log.jsonl node/audit/old/000000000001.jsonl",
    );
    let verified = world.steward(&["audit", "verify"]).answer();
    assert_eq!([&verified["first"], &verified["entries"]], [1, 4]);
    shell(
        &world,
        "rm -r node; mv bare node; rm -r node/ledger node/ledger.mark",
    );
    assert!(refused_start(&world, "node.toml").contains("is missing"));
}

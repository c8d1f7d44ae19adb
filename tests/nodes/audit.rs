//! The audit log, as a steward and an auditor use it.

use serde_json::json;

use crate::harness::*;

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
    let private = "mode = 'private'\nprivacy = { reply_ms = 5, blocks = 2, block_ms = 700 }";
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
    (0..3).for_each(|_| _ = world.run(&node, &long, &[]).refusal(3, "unavailable"));
    assert_eq!(
        (
            world.budget(&node)["columns"]["age"].take(),
            world.audit(&["--outcome", "unavailable"]).len()
        ),
        (json!(24), 1)
    );
}

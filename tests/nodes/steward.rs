//! The steward's commands, on a running node and on a stopped one.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

const COUNT: &str = "return table.aggregate({ n: count(r => r.chol) })";

#[test]
fn init_writes_a_config_that_serves_and_publishes_nothing_from_the_rows() {
    let world = World::new();
    let rows: String = (0..60)
        .map(|i| {
            format!(
                "P{i:05};{},5;ward{};{}.02.2024;x\n",
                61 + i,
                i % 2,
                i % 9 + 1
            )
        })
        .collect();
    world.write(
        "my table.csv",
        format!("patient_id;kg;ward;seen;\"odd \"\"name\"\n{rows}"),
    );
    let told = world.steward(&["init", "my table.csv"]).refusal(1, "local");
    assert!(told.contains("--date-order"), "{told}");
    let init = [
        "init",
        "my table.csv",
        "--name",
        "d",
        "--date-order",
        "dmy",
        "--allow",
        &world.agent,
    ];
    let columns = world.steward(&init).answer()["columns"].take();
    let shown = |at: usize| {
        [&columns[at]["type"], &columns[at]["tier"]].map(|word| word.as_str().unwrap_or_default())
    };
    assert_eq!(
        [0, 1, 3].map(shown),
        [
            ["text", "forbidden"],
            ["number", "public"],
            ["date", "sensitive"]
        ]
    );
    assert_eq!(
        (&columns[1]["bounds"], &columns[2]["categories"]),
        (&json!([60, 130]), &json!(["ward0", "ward1"]))
    );
    assert!(world.steward(&init).refusal(1, "local").contains("--force"));
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    assert_eq!(
        world
            .run(
                &node,
                "return table.aggregate({ kg: mean(r => r.kg) })",
                &[]
            )
            .result()["kg"],
        91
    );
    let describe = ["describe", "d", "--json", "--peer", node.address()];
    let described = world.liop("agent", &describe).stdout;
    assert!(described.contains(r#""categories":null"#), "{described}");
    assert!(!described.contains(r#""categories":["#) && !described.contains(r#""bounds":["#));
    assert!(!world.liop("stranger", &describe).stdout.contains("ward0"));
}

#[test]
#[ignore = "needs ../shared"]
fn init_finds_the_identifiers_of_a_real_export() {
    let table = shared("data/synthea_patients.csv");
    let world = World::new();
    let columns = world
        .steward(&["init", &world.write("patients.csv", table)])
        .answer()["columns"]
        .take();
    let forbidden = columns
        .as_array()
        .into_iter()
        .flatten()
        .filter(|column| column["tier"] == "forbidden");
    let names: Vec<_> = forbidden
        .filter_map(|column| column["name"].as_str())
        .collect();
    assert_eq!(
        names.join(" "),
        "Id BIRTHDATE SSN DRIVERS PASSPORT FIRST LAST MAIDEN ADDRESS LAT LON"
    );
}

#[test]
fn init_sees_that_people_have_several_rows() {
    let world = World::new();
    world
        .steward(&[
            "init",
            &world.write("t.csv", patients(0..40)),
            "--mode",
            "private",
        ])
        .answer();
    assert!(
        std::fs::read_to_string(world.path("liop.toml"))
            .expect("a config")
            .contains("\nperson = \"patient_id\"")
    );
}

#[tokio::test]
async fn allow_and_revoke_hold_at_once_over_the_config_and_over_restarts() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "", &[]);
    let (node, guest) = (
        serve(),
        world.liop("guest", &["id"]).stdout.trim().to_owned(),
    );
    let guest_asks = |node: &Process| {
        world
            .liop(
                "guest",
                &["run", "d", "-e", COUNT, "--peer", node.address()],
            )
            .status
    };
    assert_eq!(
        std::fs::metadata(world.path("node/control.sock"))
            .expect("a socket")
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let site = world.site("agent", &node).await;
    site.run(&js(COUNT)).await.expect("answered");
    assert_eq!(guest_asks(&node), 3);
    world
        .steward(&[
            "allow",
            &guest,
            "--dataset",
            "d",
            "--label",
            "a guest",
            "--expires",
            "90d",
        ])
        .answer();
    world
        .steward(&["revoke", &world.agent, "--dataset", "dd"])
        .refusal(4, "not_found");
    world.steward(&["revoke", &world.agent]).answer();
    assert_eq!(guest_asks(&node), 0);
    assert_eq!(
        site.run(&js(COUNT))
            .await
            .expect_err("the open session is refused too")
            .code(),
        liop::Code::NotAllowed
    );
    assert!(site.budget().await.is_err());
    drop(node);
    let status = world.steward(&["status"]).answer();
    assert_eq!(
        (&status["running"], &status["datasets"][0]["allowed"]),
        (&json!(false), &json!([guest]))
    );
    world
        .steward(&["allow", &guest, "--expires", "1ms"])
        .answer();
    let node = serve();
    assert_eq!(
        (guest_asks(&node), world.run(&node, COUNT, &[]).status),
        (3, 3)
    );
    assert_eq!(world.audit(&["--kind", "steward"]).len(), 3);
    drop(node);
    world.write("node/grants.json", "{");
    assert!(
        world
            .steward(&["serve", "--config", "node.toml"])
            .refusal(1, "local")
            .contains("grants.json is damaged")
    );
}

#[test]
fn a_budget_can_be_shown_added_to_and_refilled_and_still_tells_what_was_spent() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "budget = { public = 1 }", &[]);
    let node = serve();
    let answered = |node: &Process| {
        (0..5)
            .take_while(|_| world.run_anew(node, COUNT).status == 0)
            .count()
    };
    assert_eq!(answered(&node), 1);
    world
        .steward(&["budget", "grant", &world.agent, "--epsilon", "1"])
        .refusal(2, "usage");
    world
        .steward(&[
            "budget",
            "grant",
            &world.agent,
            "--column",
            "chol",
            "--queries",
            "2",
        ])
        .answer();
    assert_eq!(
        (
            answered(&node),
            world.budget(&node)["columns"]["age"].take()
        ),
        (2, json!(1))
    );
    drop(node);
    world.steward(&["budget", "reset", &world.agent]).answer();
    assert_eq!(answered(&serve()), 1);
    assert_eq!(
        world.steward(&["budget", "show"]).answer()["budgets"][0]["uses"][3],
        json!({ "name": "chol", "spent": 4, "left": 0 })
    );
}

#[test]
fn more_epsilon_for_one_agent_does_not_lift_the_cap_on_all() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 5 }\nbudget = { epsilon = \
         3, epsilon_per_agent = 3, epsilon_per_query = 3 }",
        &[],
    );
    let ask = |epsilon| world.run(&node, COUNT, &["--epsilon", epsilon]);
    ask("3").answer();
    world.steward(&["budget", "reset", &world.agent]).answer();
    assert!(
        ask("1")
            .refusal(3, "budget_exhausted")
            .contains("the dataset's")
    );
    world
        .steward(&["budget", "grant", "everyone", "--epsilon", "1"])
        .answer();
    assert_eq!(ask("1").answer()["budget"]["dataset_epsilon"], 0);
    assert_eq!(
        world.steward(&["budget", "show"]).answer()["budgets"][0]["uses"][0]["spent"],
        4
    );
}

#[tokio::test]
async fn unknown_logic_waits_in_a_bounded_queue_until_the_steward_decides() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "require_approval = true", &[]);
    let (node, hidden) = (
        serve(),
        "// harmless\u{2028}return { n: records[0].age } // \u{1b}[2K",
    );
    for logic in [COUNT, hidden, COUNT] {
        world.run(&node, logic, &[]).refusal(3, "approval_required");
    }
    assert_eq!(world.budget(&node)["columns"]["chol"], 25);
    assert!(
        world
            .liop("node", &["approve"])
            .stdout
            .contains(r"  | // harmless\u{2028}return { n: records[0].age } // \u{1b}[2K")
    );
    let [good, bad] = [COUNT, hidden].map(|code| liop::Logic::javascript(code).image_id());
    world.steward(&["approve", &bad, "--reject"]).answer();
    drop(node);
    world.steward(&["approve", &good[..10]]).answer();
    let node = serve();
    assert_eq!(world.run(&node, COUNT, &[]).result()["n"], 100);
    world.run(&node, hidden, &[]).refusal(3, "not_allowed");
    let (any, wider) = (
        "return { n: Object.keys(records[0]).length }",
        ["--columns", "age,chol"],
    );
    world
        .run(&node, any, &["--columns", "age"])
        .refusal(3, "approval_required");
    world
        .steward(&["approve", &liop::Logic::javascript(any).image_id()])
        .answer();
    world.run(&node, any, &["--columns", "age"]).answer();
    world
        .run(&node, any, &wider)
        .refusal(3, "approval_required");
    let site = world.site("agent", &node).await;
    for at in 1..66 {
        let code = site
            .run(&js(&format!("return {at}")))
            .await
            .expect_err("unapproved")
            .code();
        assert_eq!(
            code,
            if at < 64 {
                liop::Code::ApprovalRequired
            } else {
                liop::Code::Busy
            }
        );
    }
}

#[test]
fn a_reload_swaps_the_table_whole_keeps_the_old_on_an_error_and_leaves_budgets_alone() {
    let world = World::new();
    // So many rows stay loaded in a template, which a reload must not use again.
    let table = |x: usize| format!("x\n{}", format!("{x}\n").repeat(5000));
    let node = world.serve("node", &table(1), "", &[]);
    let sum = || {
        world
            .run(
                &node,
                "return { sum: records.reduce((s, r) => s + r.x, 0) }",
                &[],
            )
            .answer()
    };
    let before = sum();
    world.write("node.csv", table(2));
    world.steward(&["reload"]).answer();
    let after = sum();
    assert_eq!(
        [
            &before["result"]["sum"],
            &after["result"]["sum"],
            &after["budget"]["columns"]["x"]
        ],
        [5000, 10_000, 23]
    );
    assert_ne!(
        before["receipt"]["journal"]["dataset_hash"],
        after["receipt"]["journal"]["dataset_hash"]
    );
    world.write("node.csv", table(3) + "Ana Lopez\n");
    assert!(
        world
            .steward(&["reload"])
            .refusal(1, "local")
            .contains("line 5002")
    );
    node.signal("HUP");
    eventually("the failure is logged", || {
        node.log().contains("the reload failed")
    });
    assert!(
        sum()["result"]["sum"] == 10_000
            && !node.log().contains("Ana")
            && !json!(world.audit(&[])).to_string().contains("Ana")
    );
}

#[test]
fn metrics_and_json_logs_count_requests_and_hold_no_value() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        "",
        &["--metrics", "0", "--log-json"],
    );
    world
        .run(&node, "return { ward: records[0].ward }", &[])
        .answer();
    world
        .run(&node, "throw records[0].ward", &[])
        .refusal(3, "logic_failed");
    let url = node.ready["metrics"].as_str().expect("an address");
    let metrics = http(url, &[]).1;
    assert!(
        metrics.contains("liop_requests_total{dataset=\"d\",outcome=\"logic_failed\"} 1"),
        "{metrics}"
    );
    assert_eq!(http(&url.replace("metrics", "health"), &[]).0, 200);
    let lines: Vec<serde_json::Value> = node
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "answered" && line["agent"] == world.agent)
            && !node.log().contains("east")
    );
}

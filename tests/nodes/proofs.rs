//! Proved answers from real nodes, to an agent that is allowed and not trusted.

use serde_json::{Value, json};

use crate::harness::*;

const PROVABLE: &str = "provable = true
[dataset.columns]
age = { bounds = [0, 120], decimals = 0 }
ward = { categories = ['east', 'north', 'west'] }";
const BY_WARD: &str =
    "select ward, count(*) as n, avg(age) as age from d where age >= 50 group by ward order by 1";

fn verify(world: &World, file: &str) -> Output {
    world.liop("stranger", &["verify", file, "--json"])
}

fn saved(world: &World, file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(world.path(file)).expect("saved")).expect("JSON")
}

#[test]
fn sql_is_proved_checked_offline_repeated_for_nothing_and_tied_to_the_file() {
    let world = World::new();
    let node = world.guard("node", &patients(0..240), PROVABLE, &[]);
    let answer = world
        .run(&node, BY_WARD, &["--prove", "--receipt", "r.json"])
        .answer();
    assert_eq!(answer["proved"], true);
    assert_eq!(
        answer["result"][0],
        json!({ "ward": "east", "n": 40, "age": 63.5 })
    );
    let plain = world.run(&node, BY_WARD, &["--receipt", "plain.json"]);
    assert_eq!(answer["result"], plain.result());
    let checked = verify(&world, "r.json").answer();
    assert_eq!(
        [&checked["proved"], &checked["result"]],
        [&json!(true), &answer["result"]]
    );
    assert_eq!(verify(&world, "plain.json").answer()["proved"], false);

    let mut bare = saved(&world, "r.json");
    bare["sites"][0]["proof"].take();
    world.write("bare.json", bare.to_string());
    assert_ne!(verify(&world, "bare.json").status, 0);

    let left = world.budget(&node);
    assert_eq!(
        world.run(&node, BY_WARD, &["--prove"]).answer()["proved"],
        true
    );
    assert_eq!(world.budget(&node), left);
    assert_eq!(node.log().matches("proved in").count(), 1);

    let entries = world.audit(&[]);
    let is_proved = |entry: &&Value| entry.to_string().contains("\"answered\"");
    let seq = entries
        .iter()
        .filter(is_proved)
        .filter_map(|it| it["seq"].as_u64())
        .min();
    let replay = world.steward(&["audit", "replay", &seq.expect("an entry").to_string()]);
    assert_eq!(replay.answer()["matches"], true);
    world
        .steward(&["audit", "verify", "--receipt", "r.json"])
        .answer();

    let mut opening = world.steward(&["audit", "open", "d"]).answer();
    assert_eq!(opening["commitment"], answer["sites"][0]["commitment"]);
    let check = |opening: &Value| {
        world.write("opening.json", opening.to_string());
        let arguments = [
            "audit",
            "check",
            "opening.json",
            "node.csv",
            "--receipt",
            "r.json",
        ];
        world.liop("auditor", &arguments).status
    };
    assert_eq!(check(&opening), 0);
    opening["reading"]["columns"]["age"]["bounds"][1] = json!(121);
    assert_ne!(check(&opening), 0);
}

#[test]
fn a_plan_is_proved_at_each_site_and_a_changed_commitment_is_told() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let flags = ["--bootstrap", bootstrap.address()];
    let _other = world.guard("other", &patients(0..120), PROVABLE, &flags);
    let _node = world.guard("node", &patients(120..240), PROVABLE, &flags);
    let plan = "return table.aggregate({ n: count(), age: mean(r => r.age) })";
    // This pins both commitments.
    world
        .pool(&bootstrap, plan, &["--prove", "--dry-run"])
        .answer();
    world.write("node.csv", patients(120..300));
    world.steward(&["reload"]).answer();

    let answer = world
        .pool(&bootstrap, plan, &["--prove", "--receipt", "r.json"])
        .answer();
    assert_eq!(answer["result"], json!({ "n": 300, "age": 49.5 }));
    let changes = |shown: &Value| {
        shown["notes"]
            .to_string()
            .matches("changed its commitment")
            .count()
    };
    let checked = verify(&world, "r.json").answer();
    assert_eq!(checked["proved"], true);
    assert_eq!([changes(&answer), changes(&checked)], [1, 1]);
    assert_eq!(
        changes(&world.pool(&bootstrap, plan, &["--prove"]).answer()),
        0
    );
}

#[test]
fn ordinary_javascript_and_a_linear_model_are_proved() {
    let world = World::new();
    let node = world.guard("node", &patients(0..240), PROVABLE, &[]);
    let code = "return { old: records.filter(r => r.age >= cutoff).length }";
    let flags = ["--prove", "--input", "cutoff=50", "--receipt", "r.json"];
    assert_eq!(
        world.run(&node, code, &flags).result(),
        json!({ "old": 120 })
    );
    assert_eq!(verify(&world, "r.json").answer()["proved"], true);

    let fit = |flags: &[&str]| {
        let arguments = [
            "fit",
            "d",
            "age ~ I(ward == 'west')",
            "--json",
            "--peer",
            node.address(),
        ];
        world.liop("agent", &[&arguments, flags].concat()).answer()
    };
    let proved = fit(&["--prove"]);
    assert_eq!(proved["proved"], true);
    assert!(
        close(&proved["result"], &fit(&[])["result"], 1e-9),
        "{proved}"
    );
}

#[test]
fn the_checker_itself_says_that_a_site_withheld_a_number() {
    let world = World::new();
    let node = world.guard("node", &patients(0..120), PROVABLE, &[]);
    let is_noted = |age: u32| {
        let sql = format!("select count(*) as n from d where age >= {age}");
        let answer = world.run(&node, &sql, &["--prove"]).answer();
        answer["notes"].to_string().contains("No proof shows")
    };
    assert_eq!([is_noted(50), is_noted(79)], [false, true]);
}

#[test]
fn what_cannot_be_proved_is_refused_before_it_is_charged() {
    let world = World::new();
    let node = world.guard("node", &patients(0..240), PROVABLE, &[]);
    let whole = world.budget(&node);
    for (code, reason) in [
        ("select avg(chol) from d", "has not committed to `chol`"),
        ("select median(age) from d", "asks for `quantile`"),
        (
            "select max(age) from d where age > (select avg(age) from d)",
            "asks for `max`",
        ),
        (
            "const { random } = Math; return { n: records.length + random() }",
            "random numbers",
        ),
        ("return { first: records[0].age }", "does not split"),
        (
            "return { n: records.length, k: new Set(records.map(r => r.age)).size }",
            "count_distinct",
        ),
    ] {
        for flags in [&["--prove"][..], &["--prove", "--dry-run"]] {
            let told = world.run(&node, code, flags).refusal(3, "invalid_logic");
            assert!(told.contains(reason), "{code}: {told}");
        }
    }
    assert_eq!(world.budget(&node), whole);

    let plain = world.guard("plain", &patients(0..240), "", &[]);
    let told = world
        .run(&plain, BY_WARD, &["--prove"])
        .refusal(3, "invalid_logic");
    assert!(told.contains("provable = true"), "{told}");
}

#[test]
fn a_value_that_does_not_fit_its_encoding_stops_the_load() {
    let world = World::new();
    for (rules, reason) in [
        (PROVABLE.replace("120", "78"), "row 60 of `age` is 79"),
        (PROVABLE.replace(", 'west'", ""), "row 3 of `ward`"),
        ("provable = true".into(), "no column has an encoding"),
        (
            format!("mode = 'private'\nperson = 'patient_id'\n{PROVABLE}"),
            "no proof covers noise",
        ),
    ] {
        let config = world.config("node", &patients(0..240), &rules);
        let output = world.liop("node", &["serve", "--config", &config]);
        assert!(
            output.status != 0 && output.stderr.contains(reason),
            "{output:?}"
        );
    }
    let config = world.config(
        "node",
        &patients(0..240).replacen(",21,", ",21.5,", 1),
        PROVABLE,
    );
    let output = world.liop("node", &["serve", "--config", &config]);
    assert!(output.stderr.contains("raise its `decimals`"), "{output:?}");
}

#[test]
fn init_proposes_encodings_that_hold_every_value_and_tell_no_extreme() {
    let world = World::new();
    world.write("d.csv", patients(0..240).replacen(",21,", ",21.5,", 1));
    let agent = world.agent.to_string();
    let init = ["init", "d.csv", "--provable", "--allow", &agent, "--json"];
    world.liop("node", &init).answer();
    let config = std::fs::read_to_string(world.path("liop.toml")).expect("written");
    assert!(
        config.contains("bounds = [0, 100], decimals = 1"),
        "{config}"
    );
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    let described = world.liop("agent", &["describe", "d", "--peer", node.address()]);
    assert!(
        described.stdout.contains("age, sex, chol, ward, ill"),
        "{described:?}"
    );
}

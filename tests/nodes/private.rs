//! Private mode at real nodes. The statistical audit of its mechanisms is among the unit tests.

use serde_json::{Value, json};

use crate::harness::*;

const PRIVATE: &str = "mode = 'private'
privacy = { reply_ms = 20, blocks = 4, block_ms = 300 }
columns = { age = { bounds = [0, 100] }, sex = { categories = [0, 1, 2] } }\n";
const COUNT: &str = "return table.aggregate({ n: count() })";

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn the_quote_the_ledger_and_the_receipt_agree_and_asking_again_is_free() {
    let world = World::new();
    let node = world.serve("node", &patients(0..600), PRIVATE, &[]);
    let plan = "return table.groupBy({ ward: r => r.ward }).aggregate({ m: mean(r => r.age), v: variance(r => r.age) })";
    let quote = world
        .run(&node, plan, &["--epsilon", "0.75", "--dry-run"])
        .answer();
    assert_eq!(quote["cost"], json!({ "epsilon": 0.75, "delta": 1e-8 }));
    let first = world.run(&node, plan, &["--epsilon", "0.75"]).answer();
    let spent = json!({ "epsilon": 0.75, "delta": 1e-8, "mechanism": "discrete_laplace_with_threshold", "repeated": false });
    assert_eq!(first["receipt"]["journal"]["privacy"], spent);
    assert_eq!(
        first["budget"],
        json!({ "epsilon": 2.25, "delta": 2.9e-7, "dataset_epsilon": 9.25, "dataset_delta": 9.9e-7 })
    );
    drop(node);
    // A stored answer that went with a change of the rows would show that change.
    let again = world
        .run(
            &world.serve("node", &patients(0..599), PRIVATE, &[]),
            plan,
            &["--epsilon", "0.75"],
        )
        .answer();
    assert_eq!(
        [&again["result"], &again["intervals"], &again["budget"]],
        [&first["result"], &first["intervals"], &first["budget"]]
    );
    assert_eq!(again["receipt"]["journal"]["privacy"]["repeated"], true);
}

#[test]
fn ten_counts_share_one_epsilon() {
    let world = World::new();
    let node = world.serve("node", &patients(0..600), PRIVATE, &[]);
    let ten: String = (0..10).map(|at| format!("n{at}: count(), ")).collect();
    let width = |plan: &str, key: &str| {
        let span = world.run(&node, plan, &["--epsilon", "1"]).answer()["intervals"][key].clone();
        (number(&span[1]) - number(&span[0])).round()
    };
    assert_eq!(
        (
            width(COUNT, "n"),
            width(&format!("return table.aggregate({{ {ten} }})"), "n0")
        ),
        (6.0, 60.0)
    );
    assert_eq!(world.budget(&node)["epsilon"], 1);
}

#[test]
fn what_cannot_be_made_private_is_refused_free_with_the_alternative() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), PRIVATE, &[]);
    let plan = |metric: &str| format!("return table.aggregate({{ x: {metric} }})");
    for (code, flags, hint) in [
        (plan("count()"), &[][..], "--epsilon"),
        (plan("count()"), &["--epsilon", "0"], "epsilon must"),
        (plan("count()"), &["--epsilon", "NaN"], "finite"),
        (plan("sum(r => r.chol)"), &["--epsilon", "1"], "bounds"),
        (plan("sum(r => r.age * 1e6)"), &["--epsilon", "1"], "bounds"),
        (
            plan("sum(r => r.chol, { bounds: [0, Infinity] })"),
            &["--epsilon", "1"],
            "finite",
        ),
        (plan("max(r => r.age)"), &["--epsilon", "1"], "quantile"),
        (
            "return records.length".into(),
            &["--epsilon", "1"],
            "--bounds",
        ),
    ] {
        let told = world.run(&node, &code, flags).refusal(3, "invalid_logic");
        assert!(told.contains(hint), "{code}: {told}");
    }
    assert_eq!(world.budget(&node)["epsilon"], 3);
    let guarded = world.serve("guarded", &patients(0..60), "", &[]);
    assert!(
        world
            .run(&guarded, COUNT, &["--epsilon", "1"])
            .refusal(3, "invalid_logic")
            .contains("not private")
    );
}

#[test]
fn neighbouring_tables_differ_in_nothing_but_the_noisy_numbers() {
    let world = World::new();
    let hide = |value: &mut Value| {
        for key in ["/result", "/intervals"] {
            let numbers = value
                .pointer_mut(key)
                .and_then(Value::as_object_mut)
                .expect("an object");
            numbers
                .values_mut()
                .for_each(|number| *number = json!([number.is_number(), number.is_array()]));
        }
        for key in [
            "output",
            "sealed",
            "signatures",
            "journal/ts",
            "journal/output_hash",
            "journal/request_hash",
            "journal/audit_hash",
        ] {
            *value
                .pointer_mut(&format!("/receipt/{key}"))
                .expect("present") = Value::Null;
        }
        value["budget"] = Value::Null;
        assert_eq!(value["receipt"]["journal"]["privacy"]["repeated"], false);
    };
    let seen = |table: String| {
        _ = std::fs::remove_dir_all(world.path("node/answers"));
        let node = world.serve("node", &table, &format!("{AMPLE}{PRIVATE}"), &["--dev"]);
        let mut described = world
            .liop(
                "agent",
                &["describe", "d", "--json", "--peer", node.address()],
            )
            .answer();
        described["budget"] = Value::Null;
        let plan = "return table.aggregate({ s: sum(r => r.age === 99 ? 0 / 0 : 1 / (r.age - 98), { bounds: [-1, 1] }), c: count(r => r.chol) })";
        let mut answers = vec![world.run(&node, plan, &["--epsilon", "1"]).answer()];
        for then in [
            "throw r.age",
            "for (;;) {}",
            "return { [r.ward]: 1, n: 'x' }",
            "console.log(r.ward)",
            "'x'.repeat(2**30)",
        ] {
            let code = format!(
                "for (const r of records) if (r.age === 99) {{ {then} }} return {{ n: 0 }}"
            );
            answers.push(
                world
                    .run(&node, &code, &["--epsilon", "1", "--bounds", "n=0:1"])
                    .answer(),
            );
        }
        answers.iter_mut().for_each(hide);
        (described, answers)
    };
    assert_eq!(
        seen(patients(0..99)),
        seen(patients(0..99) + "P9,99,1,high,ana@clinic.org,1\nP9,98,1,,x,0\n")
    );
}

#[test]
fn declared_groups_all_appear_and_a_rare_key_does_not() {
    let world = World::new();
    let node = world.serve(
        "node",
        &(patients(0..600) + "P9,50,7,200,secret,1\n"),
        PRIVATE,
        &[],
    );
    let keys = |column: &str| {
        let plan =
            format!("return table.groupBy({{ k: r => r.{column} }}).aggregate({{ n: count() }})");
        let result = world.run(&node, &plan, &["--epsilon", "1"]).result();
        result
            .as_array()
            .expect("groups")
            .iter()
            .map(|group| group["k"].clone())
            .collect::<Value>()
    };
    assert_eq!(
        (keys("sex"), keys("ward")),
        (json!([0, 1, 2]), json!(["east", "north", "west"]))
    );
}

#[test]
fn one_person_counts_for_a_bounded_number_of_rows() {
    let world = World::new();
    let table = patients(0..100) + &"P9,50,1,200,east,1\n".repeat(500);
    let node = world.serve(
        "node",
        &table,
        &format!("{AMPLE}{PRIVATE}person = 'patient_id'"),
        &[],
    );
    assert_eq!(
        world.run(&node, COUNT, &["--epsilon", "10000"]).result()["n"],
        104
    );
    let Some(table) = shared("data/pums_dup.csv") else {
        return;
    };
    let rules =
        format!("{AMPLE}mode = 'private'\nperson = 'pid'\nprivacy = {{ rows_per_person = 1 }}");
    assert_eq!(
        world
            .run(
                &world.serve("pums", &table, &rules, &[]),
                COUNT,
                &["--epsilon", "10000"]
            )
            .result()["n"],
        1000
    );
}

#[test]
fn any_logic_is_averaged_over_blocks_and_a_rehearsal_shows_its_faults() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..600),
        &format!("{AMPLE}{}", PRIVATE.replace("300", "1000")),
        &[],
    );
    let flags = [
        "--epsilon",
        "100000",
        "--bounds",
        "size=0:1000,huge=0:1",
        "--bounds",
        "absent=10:20",
    ];
    let code = "return { size: records.length, huge: 1e300 }";
    assert!(close(
        &world.run(&node, code, &flags).result(),
        &json!({ "size": 150, "huge": 1, "absent": 15 }),
        0.01
    ));
    assert!(
        world
            .run(&node, code, &[&flags[..], &["--dry-run"]].concat())
            .refusal(3, "invalid_logic")
            .contains("`absent`")
    );
}

#[test]
fn neither_new_identities_nor_a_new_name_refill_a_dataset() {
    let world = World::new();
    let rules = format!("{PRIVATE}budget = {{ epsilon = 2.5, epsilon_per_agent = 1 }}");
    let node = world.serve("node", &patients(0..60), &rules, &["--allow", "*"]);
    let ask = |home: &str, node: &Process, name: &str, epsilon: &str| {
        world.liop(
            home,
            &[
                "run",
                name,
                "-e",
                COUNT,
                "--epsilon",
                epsilon,
                "--json",
                "--peer",
                node.address(),
            ],
        )
    };
    assert_eq!(
        [("a", "1"), ("a", "0.1"), ("b", "1"), ("c", "1")]
            .map(|(home, epsilon)| ask(home, &node, "d", epsilon).status),
        [0, 3, 0, 3]
    );
    drop(node);
    let config =
        std::fs::read_to_string(world.config("node", &patients(0..61), &rules)).expect("a config");
    let node = world.start(
        "node",
        &[
            "serve",
            "--allow",
            "*",
            "--config",
            &world.write("node.toml", config.replace("'d'", "'e'")),
        ],
    );
    assert!(
        ask("c", &node, "e", "1")
            .refusal(3, "budget_exhausted")
            .contains("epsilon 0.5")
    );
    assert!(
        world
            .liop("open", &["serve", "node.csv", "--allow", "*", "--json"])
            .refusal(1, "local")
            .contains("private")
    );
}

#[test]
fn private_answers_pool_with_their_intervals() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let _sites = world.sites(
        &bootstrap,
        &[patients(0..600), patients(600..1200), patients(0..600)],
        PRIVATE,
    );
    let pooled = world
        .pool(
            &bootstrap,
            COUNT,
            &["--epsilon", "0.5", "--receipt", "r.json"],
        )
        .answer();
    let width = |answer: &Value| {
        number(&answer["intervals"]["n"][1]) - number(&answer["intervals"]["n"][0])
    };
    assert!((number(&pooled["result"]["n"]) - 1800.0).abs() < 60.0);
    assert!(
        width(&pooled) > width(&pooled["sites"][0])
            && width(&pooled) < 2.0 * width(&pooled["sites"][0])
    );
    assert_eq!(
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .answer()["intervals"],
        pooled["intervals"]
    );
}

#[test]
fn a_site_that_does_not_declare_a_key_marks_its_group() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let flags = ["--bootstrap", bootstrap.address()];
    let _wide = world.serve("wide", &patients(0..100), PRIVATE, &flags);
    let narrow = world.serve(
        "narrow",
        &patients(0..100),
        &PRIVATE.replace("[0, 1, 2]", "[0]"),
        &flags,
    );
    let groups = world
        .pool(
            &bootstrap,
            "return table.groupBy({ sex: r => r.sex }).aggregate({ n: count() })",
            &["--epsilon", "1"],
        )
        .result();
    assert_eq!(
        [&groups[0]["_incomplete"], &groups[1]["_incomplete"]],
        [&Value::Null, &json!([narrow.peer])]
    );
}

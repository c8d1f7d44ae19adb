//! Private mode at real nodes. The statistical audit of its mechanisms is among the unit tests.

use serde_json::{Value, json};

use crate::harness::*;

const PRIVATE: &str = "mode = 'private'
one_row_per_person = true
privacy = { reply_ms = 20, blocks = 4, block_ms = 300 }
columns = { age = { bounds = [0, 100] }, sex = { categories = [0, 1, 2] } }\n";
const COUNT: &str = "return table.aggregate({ n: count() })";

/// The harness's patients, with an id of their own in each row.
fn patients(rows: std::ops::Range<usize>) -> String {
    let first = rows.start;
    let table = crate::harness::patients(rows);
    let mut lines = table.lines();
    let mut own = format!("{}\n", lines.next().expect("a header"));
    for (at, line) in lines.enumerate() {
        own += &format!(
            "Q{},{}\n",
            first + at,
            line.split_once(',').expect("an id").1
        );
    }
    own
}

fn plan(metric: &str) -> String {
    format!("return table.aggregate({{ x: {metric} }})")
}

fn by_person(rules: &str) -> String {
    rules.replace("one_row_per_person = true", "person = 'patient_id'")
}

fn width(interval: &Value) -> f64 {
    number(&interval[1]) - number(&interval[0])
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn the_quote_the_ledger_and_the_receipt_agree_and_asking_again_is_free() {
    let world = World::new();
    let node = world.serve("node", &patients(0..600), PRIVATE, &[]);
    let plan = "return table.groupBy({ ward: r => r.ward }).aggregate({ m: mean(r => r.age), v: \
         variance(r => r.age) })";
    let quote = world
        .run(&node, plan, &["--epsilon", "0.75", "--dry-run"])
        .answer();
    assert_eq!(quote["cost"], json!({ "epsilon": 0.75, "delta": 1e-8 }));
    let first = world.run(&node, plan, &["--epsilon", "0.75"]).answer();
    let spent = json!({ "epsilon": 0.75, "delta": 1e-8, "mechanism": "discrete_laplace_with_threshold", "repeated": false });
    assert_eq!(first["receipt"]["journal"]["privacy"], spent);
    assert_eq!(
        first["budget"],
        json!({ "epsilon": 2.25, "delta": 2.9e-7, "dataset_epsilon": 2.25, "dataset_delta": 9.9e-7 })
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
fn ten_counts_share_one_epsilon_and_equal_ones_share_one_tally() {
    let world = World::new();
    let node = world.serve("node", &patients(0..600), PRIVATE, &[]);
    let ten: String = (0..10)
        .map(|at| format!("n{at}: count(r => r.age + {at}), "))
        .collect();
    let same: String = (0..10).map(|at| format!("n{at}: count(), ")).collect();
    let widths = ["n0: count()", &ten, &same].map(|metrics| {
        let plan = format!("return table.aggregate({{ {metrics} }})");
        width(&world.run(&node, &plan, &["--epsilon", "1"]).answer()["intervals"]["n0"])
    });
    assert_eq!(widths, [6.0, 60.0, 6.0]);
    assert_eq!(world.budget(&node)["epsilon"], 0);
}

#[test]
fn what_cannot_be_made_private_is_refused_free_with_the_alternative() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), PRIVATE, &[]);
    for (code, flags, hint) in [
        (
            plan("count()"),
            &["--epsilon", "1.01"][..],
            "to 1 for one query",
        ),
        (plan("count()"), &["--epsilon", "0"], "epsilon must"),
        (plan("count()"), &["--epsilon", "NaN"], "finite"),
        (plan("countDistinct(r => r.chol)"), &[], "groupBy"),
        (
            plan("sum(r => r.chol, { bounds: [0, Infinity] })"),
            &["--epsilon", "1"],
            "finite",
        ),
        (plan("max(r => r.age)"), &["--epsilon", "1"], "quantile"),
        (
            "return records[0].age".into(),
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
        let plan = "return table.aggregate({ s: sum(r => r.age === 99 ? 0 / 0 : 1 / (r.age - 98), \
             { bounds: [-1, 1] }), c: count(r => r.chol) })";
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
        seen(patients(0..99) + "P9,99,1,NA,ana@clinic.org,1\nP8,98,1,,x,0\n")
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
fn one_person_counts_for_no_more_rows_than_the_steward_says_and_the_interval_allows_for_the_rest() {
    let world = World::new();
    let table = patients(0..100) + &"P9,50,1,200,east,1\n".repeat(500);
    let rules = by_person(PRIVATE).replace("reply_ms", "rows_per_person = 4, reply_ms");
    let node = world.serve("node", &table, &format!("{AMPLE}{rules}"), &[]);
    // The count of rows left out has far more noise than the result, and here it must have none.
    let answer = world.run(&node, COUNT, &["--epsilon", "1000000"]).answer();
    assert_eq!(answer["result"]["n"], 104);
    assert_eq!(answer["intervals"]["n"], json!([104, null]));
    assert!(
        answer["notes"]
            .to_string()
            .contains("About 496 rows are left out"),
        "{answer}"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn a_census_with_repeated_people_counts_each_once() {
    let world = World::new();
    let table = shared("data/pums_dup.csv");
    let rules =
        format!("{AMPLE}mode = 'private'\nperson = 'pid'\nprivacy = {{ rows_per_person = 1 }}");
    let node = world.serve("pums", &table, &rules, &[]);
    assert_eq!(
        world.run(&node, COUNT, &["--epsilon", "10000"]).result()["n"],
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
    let [all, one] = [&pooled, &pooled["sites"][0]].map(|answer| width(&answer["intervals"]["n"]));
    assert!((number(&pooled["result"]["n"]) - 1800.0).abs() < 60.0);
    assert!(all > one && all < 2.0 * one);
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

#[test]
fn a_query_that_states_no_epsilon_spends_the_default_and_all_agents_have_three() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), PRIVATE, &[]);
    let answer = world.run(&node, COUNT, &[]).answer();
    assert_eq!(answer["receipt"]["journal"]["privacy"]["epsilon"], 0.5);
    assert_eq!(answer["budget"]["dataset_epsilon"], 2.5);
}

#[test]
fn groups_and_bins_of_one_person_show_nothing_of_that_person() {
    let world = World::new();
    let rows: String = (0..500)
        .map(|at| format!("{at},{}\n", at * at % 7 % 2))
        .collect();
    let seats: Vec<_> = (0..500).collect();
    let rules = format!(
        "mode = 'private'\none_row_per_person = true\nprivacy = {{ reply_ms = 20 }}\n\
         columns = {{ seat = {{ categories = {seats:?} }} }}"
    );
    let node = world.serve("node", &format!("seat,hiv\n{rows}"), &rules, &[]);
    let by_seat = "return table.groupBy({ seat: r => r.seat })\
                   .aggregate({ s: sum(r => r.hiv === 1 ? 1 : -1) })";
    let groups = world.run(&node, by_seat, &["--epsilon", "1"]).result();
    let groups = groups.as_array().expect("groups");
    let shown = groups.iter().filter(|group| !group["s"].is_null()).count();
    assert!(groups.len() == 500 && shown < 20, "{shown}");
    let bins = plan(&format!(
        "histogram(r => r.hiv === 1 ? r.seat : null, {seats:?})"
    ));
    let counts = world.run(&node, &bins, &["--epsilon", "1"]).result()["x"]["counts"].clone();
    let shown = counts
        .as_array()
        .expect("counts")
        .iter()
        .filter(|count| **count != 0)
        .count();
    assert!(shown < 25, "{shown}");
}

#[test]
fn the_rules_give_the_true_bound_on_the_odds_of_a_value() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), PRIVATE, &[]);
    let shown = world
        .liop("agent", &["describe", "d", "--peer", node.address()])
        .stdout;
    assert!(
        shown.contains("403.5") && shown.contains("99.8%"),
        "{shown}"
    );
}

#[test]
fn people_with_many_rows_count_in_full_and_people_can_be_counted() {
    let world = World::new();
    let mut table = String::from("patient_id,age,sex\n");
    for person in 0..3000 {
        table += &format!("P{person},50,1\n").repeat(if person < 300 { 20 } else { 2 });
    }
    let node = world.serve("node", &table, &by_person(PRIVATE), &[]);
    // The noise is fresh, so each bound is one that it passes less than once in a million runs.
    let rows = world.run(&node, COUNT, &["--epsilon", "1"]).answer();
    let error = (number(&rows["result"]["n"]) - 11_400.0).abs();
    assert!(
        error < 3.0 * width(&rows["intervals"]["_capped"]["n"]) && error < 4000.0,
        "{rows}"
    );
    let people = world
        .run(
            &node,
            &plan("countDistinct(r => r.patient_id)"),
            &["--epsilon", "1"],
        )
        .answer();
    assert!(
        (number(&people["result"]["x"]) - 3000.0).abs() < 15.0,
        "{people}"
    );
    assert_eq!(width(&people["intervals"]["x"]), 6.0);
}

#[test]
fn one_person_with_many_rows_leaves_a_count_no_upper_end() {
    let world = World::new();
    let table = patients(0..1000) + &"P9,50,1,200,east,1\n".repeat(150);
    let node = world.serve("node", &table, &by_person(PRIVATE), &[]);
    let intervals = &world.run(&node, COUNT, &[]).answer()["intervals"];
    assert!(intervals["n"][1].is_null(), "{intervals}");
    assert!(width(&intervals["_capped"]["n"]) > 0.0);
    let flags = ["run", "d", "-e", COUNT, "--peer", node.address()];
    let shown = world.liop("agent", &flags).stdout;
    assert!(
        shown.contains("to null)") && shown.contains("within the cap"),
        "{shown}"
    );
}

#[test]
fn a_person_column_adds_no_noise_where_the_steward_says_that_each_has_one_row() {
    let world = World::new();
    let rules = format!("person = 'patient_id'\n{PRIVATE}");
    let node = world.serve("node", &patients(0..600), &rules, &[]);
    let both = "return table.aggregate({ n: count(), people: countDistinct(r => r.patient_id) })";
    let answer = world.run(&node, both, &["--epsilon", "1"]).answer();
    assert_eq!(answer["result"]["n"], answer["result"]["people"]);
    assert_eq!(width(&answer["intervals"]["n"]), 6.0);
}

#[test]
fn init_says_what_the_default_epsilon_means_and_its_config_serves() {
    let world = World::new();
    let table = world.write("d.csv", patients(0..60));
    let flags = ["init", &table, "--mode", "private", "--allow", &world.agent];
    let shown = world.liop("node", &flags).stdout;
    let config = std::fs::read_to_string(world.path("liop.toml")).expect("a config");
    for told in [shown, config] {
        assert!(
            told.contains("403.5 times") && told.contains("99.8% sure"),
            "{told}"
        );
    }
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    let answer = world.run(&node, COUNT, &[]).answer();
    assert_eq!(width(&answer["intervals"]["n"]), 12.0);
}

#[test]
fn a_node_does_not_serve_the_mechanisms_that_it_keeps_for_replays() {
    let world = World::new();
    let rules = PRIVATE.replace("reply_ms", "revision = 1, reply_ms");
    let config = world.config("node", &patients(0..60), &rules);
    let told = world
        .liop("node", &["serve", "--json", "--config", &config])
        .refusal(1, "local");
    assert!(told.contains("remove `privacy.revision`"), "{told}");
}

#[test]
fn a_quantile_that_one_site_drew_is_asked_anew_for_a_pool_and_each_is_then_stored() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let sites = world.sites(
        &bootstrap,
        &[patients(0..600), patients(600..1200)],
        PRIVATE,
    );
    let median = plan("quantile(r => r.age, 0.5)");
    let ask = || {
        let alone = world.run(&sites[0], &median, &[]).result();
        [alone, world.pool(&bootstrap, &median, &[]).result()]
    };
    assert_eq!(ask(), ask());
    assert_eq!(world.budget(&sites[0])["epsilon"], 2);
}

#[test]
fn a_block_that_gives_no_number_does_not_pull_the_mean_to_the_middle() {
    let world = World::new();
    let rules = PRIVATE.replace("blocks = 4, block_ms = 300", "blocks = 8, block_ms = 500");
    let node = world.serve("node", &patients(0..60), &format!("{AMPLE}{rules}"), &[]);
    // Only the blocks of the two oldest have a number, and both have the same.
    let code = "return { chol: records.some(r => r.age > 77) ? 277 : NaN }";
    let answer = world
        .run(
            &node,
            code,
            &["--epsilon", "10000", "--bounds", "chol=100:600"],
        )
        .answer();
    assert!(
        (number(&answer["result"]["chol"]) - 277.0).abs() < 3.0,
        "{answer}"
    );
    assert!(width(&answer["intervals"]["chol"]) > 300.0, "{answer}");
    assert!(
        answer["notes"]
            .to_string()
            .contains("Some blocks gave no number"),
        "{answer}"
    );
}

/// A config with a private dataset `d` of the patients, and a dataset `e` of `other`.
fn beside(world: &World, own: &str, other: &str, rules: &str) -> String {
    let path = world.write("other.csv", other);
    let second = format!(
        "{own}[[dataset]]\nname = 'e'\npath = '{path}'\nallow = ['{}']\n{rules}",
        world.agent
    );
    world.config("node", &patients(0..300), &second)
}

/// The patients in reverse order, with their ids and their last column dropped.
fn narrower() -> String {
    let table = patients(0..300);
    let mut lines: Vec<_> = table
        .lines()
        .map(|line| line.split(',').collect::<Vec<_>>())
        .collect();
    lines[1..].reverse();
    lines
        .iter()
        .map(|cells| cells[1..5].join(",") + "\n")
        .collect()
}

#[test]
fn the_same_people_are_not_served_in_both_modes_unless_the_steward_says_so() {
    let world = World::new();
    for table in [patients(0..300), narrower()] {
        let config = beside(&world, PRIVATE, &table, "");
        let told = world
            .liop("node", &["serve", "--json", "--config", &config])
            .refusal(1, "local");
        assert!(told.contains("also_guarded = true"), "{told}");
    }
    let willing = PRIVATE.replace("reply_ms", "also_guarded = true, reply_ms");
    for (own, table) in [(&willing[..], narrower()), (PRIVATE, patients(300..500))] {
        let node = world.start(
            "node",
            &["serve", "--config", &beside(&world, own, &table, "")],
        );
        world.run(&node, COUNT, &[]).answer();
    }
}

#[test]
fn the_same_people_have_one_budget_and_other_people_have_their_own() {
    let labelled = PRIVATE.replace("reply_ms", "population = 'the county', reply_ms");
    for (rules, table, left) in [
        (PRIVATE, narrower(), 2.0),
        (&labelled, patients(0..200), 2.0),
        (PRIVATE, patients(300..600), 2.5),
    ] {
        let world = World::new();
        let node = world.start(
            "node",
            &["serve", "--config", &beside(&world, rules, &table, rules)],
        );
        world.run(&node, COUNT, &[]).answer();
        let other = world.liop(
            "agent",
            &["run", "e", "-e", COUNT, "--json", "--peer", node.address()],
        );
        assert_eq!(number(&other.answer()["budget"]["dataset_epsilon"]), left);
    }
}

/// One metric of each layout, with no bounds but those of `age`.
const EVERY_KIND: &str = "return table.aggregate({
  n: count(), total: sum(r => r.age), mean: mean(r => r.chol - 100), sd: stddev(r => r.chol),
  median: quantile(r => r.chol, 0.5), ages: histogram(r => r.age, [20, 50, 80]),
  r: correlation(r => r.age, r => r.ill), line: linear(r => r.chol, { age: r => r.age }),
  odds: logistic(r => r.ill, { age: r => r.age, sex: r => r.sex })
})";

#[test]
fn with_little_noise_pooled_sites_that_find_their_own_bounds_give_the_exact_answers() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let shifted = patients(601..1000).replace(",1,1", ",1,5");
    let joined = patients(0..601) + shifted.split_once('\n').expect("a header").1;
    let guarded = world.serve("guarded", &joined, "", &[]);
    let exact = world.run(&guarded, EVERY_KIND, &[]).result();
    let _sites = world.sites(
        &bootstrap,
        &[patients(0..601), shifted],
        &format!("{AMPLE}{PRIVATE}"),
    );
    let pooled = world
        .pool(
            &bootstrap,
            EVERY_KIND,
            &["--epsilon", "1000000", "--receipt", "r.json"],
        )
        .answer();
    for number in [
        "/n",
        "/total",
        "/mean",
        "/sd",
        "/median",
        "/ages/counts/1",
        "/r",
        "/line/coefficients/age",
        "/odds/coefficients/age",
        "/odds/coefficients/intercept",
    ] {
        let [given, truth] = [&pooled["result"], &exact].map(|result| {
            result
                .pointer(number)
                .and_then(Value::as_f64)
                .expect(number)
        });
        assert!(
            (given / truth - 1.0).abs() < 0.02,
            "{number}: {given} for {truth}"
        );
    }
    let verified = world
        .liop("nobody", &["verify", "r.json", "--json"])
        .answer();
    assert_eq!(verified["intervals"], pooled["intervals"]);
}

#[test]
fn a_saved_receipt_of_revision_2_verifies_and_shows_what_was_saved() {
    let world = World::new();
    let saved = include_str!("../fixtures/v2/private-pooled.json");
    assert!(saved.contains(r#"\"revision\":2"#));
    let shown = world
        .liop(
            "nobody",
            &["verify", &world.write("r.json", saved), "--json"],
        )
        .answer();
    let saved: Value = serde_json::from_str(saved).expect("JSON");
    let output: Value =
        serde_json::from_str(saved["output"].as_str().expect("text")).expect("JSON");
    for part in ["result", "intervals"] {
        assert!(close(&shown[part], &output[part], 1e-9), "{shown}");
    }
}

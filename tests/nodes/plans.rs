//! Plans at one site and pooled over many.

use serde_json::{Value, json};

use crate::harness::*;

const COUNT: &str = "return table.aggregate({ n: count() })";

#[test]
#[ignore = "needs ../shared"]
fn the_shared_plans_hold_over_four_hospitals() {
    let cases = shared_cases("plans.json");
    let tables = ["cleveland", "hungarian", "switzerland", "va"]
        .map(|site| shared(&format!("data/heart_{site}.csv")));
    let world = World::new();
    let bootstrap = world.bootstrap();
    let _sites = world.sites(&bootstrap, &tables, "");
    for case in cases.as_array().expect("a list") {
        let result = world
            .pool(
                &bootstrap,
                case["logic"].as_str().expect("logic"),
                &["--receipt", "r.json"],
            )
            .result();
        assert!(
            close(&without_dropped(result.clone()), &case["expect"], 1e-8),
            "{}: {result}",
            case["name"]
        );
        assert_eq!(
            world
                .liop("nobody", &["verify", "r.json", "--json"])
                .result(),
            result
        );
    }
}

/// The cases are NumPy's figures, which have no count of dropped rows.
fn without_dropped(mut result: serde_json::Value) -> serde_json::Value {
    for metric in result
        .as_object_mut()
        .into_iter()
        .flat_map(|metrics| metrics.values_mut())
    {
        if let Some(fit) = metric.as_object_mut() {
            fit.shift_remove("dropped");
        }
    }
    result
}

#[test]
#[ignore = "needs ../shared"]
fn missing_values_are_left_out_of_tests_over_four_hospitals() {
    let tables = ["cleveland", "hungarian", "switzerland", "va"]
        .map(|site| shared(&format!("data/heart_{site}.csv")));
    let world = World::new();
    let bootstrap = world.bootstrap();
    let _sites = world.sites(&bootstrap, &tables, "");
    let ask = |steps: &str| {
        world
            .pool(&bootstrap, &format!("return table.{steps}"), &[])
            .result()
    };
    let result = ask(
        "aggregate({ share: mean(r => [6, 7].includes(r.thal)), fit: logistic(r => r.num > 0, { \
         age: r => r.age, thal6: r => r.thal == 6, thal7: r => r.thal == 7 }) })",
    );
    assert!(close(&result["share"], &json!(0.548), 1e-3), "{result}");
    assert_eq!([&result["fit"]["n"], &result["fit"]["dropped"]], [434, 486]);
    let odds = result["fit"]["coefficients"]["thal7"]
        .as_f64()
        .expect("a coefficient")
        .exp();
    assert!((odds - 9.20).abs() < 0.005, "{odds}");
    assert_eq!(
        ask("where(r => r.exang != 1).aggregate({ n: count() })")["n"],
        528
    );
    let bands = ask(
        "where(r => r.trestbps !== 0).groupBy({ bp: r => r.trestbps < 140 ? 'normal' : 'high' \
         }).aggregate({ n: count() })",
    );
    assert_eq!(bands[0], json!({ "bp": "high", "n": 311 }));
}

#[test]
#[ignore = "needs ../shared"]
fn the_certified_values_of_nist_hold() {
    let world = World::new();
    for (name, mean, sd, tolerance) in [
        ("lew", -177.435, 277.332168044316, 1e-12),
        ("mavro", 2.001856, 0.000429123454003053, 1e-11),
        ("numacc4", 10000000.2, 0.1, 1e-7),
    ] {
        let table = shared(&format!("data/strd_{name}.csv"));
        let plan = "return table.aggregate({ mean: mean(r => r.y), sd: stddev(r => r.y) })";
        let result = world
            .run(&world.serve(name, &table, "", &[]), plan, &[])
            .result();
        assert!(
            close(&result, &json!({ "mean": mean, "sd": sd }), tolerance),
            "{name}: {result}"
        );
    }
}

#[test]
fn a_pooled_logistic_fit_equals_that_of_the_joined_table_and_is_charged_once() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let sites = world.sites(&bootstrap, &[patients(0..100), patients(100..450)], "");
    let plan = "return table.groupBy({ sex: r => r.sex }).aggregate({ fit: logistic(r => r.ill, { \
         age: r => r.age }) })";
    let (pooled, joined) = (
        world.pool(&bootstrap, plan, &[]).result(),
        world
            .run(&world.serve("all", &patients(0..450), "", &[]), plan, &[])
            .result(),
    );
    assert!(
        pooled[1]["fit"]["coefficients"]["age"].is_f64() && close(&pooled, &joined, 1e-8),
        "{pooled} {joined}"
    );
    assert_eq!(world.budget(&sites[0])["columns"]["ill"], 24);
}

#[test]
fn small_groups_metrics_and_fits_are_held_back() {
    let world = World::new();
    let table = format!(
        "ward,x,y\n{}{}big,1,2\n",
        "rare,1,1\n".repeat(4),
        "big,3,\n".repeat(5)
    );
    let node = world.serve("node", &table, "", &[]);
    let answer = world.run(
        &node,
        "return table.groupBy({ ward: r => r.ward }).aggregate({ x: mean(r => r.x), y: max(r => \
         r.y) })",
        &[],
    );
    assert_eq!(
        answer.result(),
        json!([{ "ward": "big", "x": 16.0 / 6.0, "y": null }])
    );
    assert_eq!(
        (
            &answer.answer()["suppressed_groups"],
            &answer.answer()["noisy"]
        ),
        (&json!(1), &json!(false))
    );
    assert!(!answer.stdout.contains("rare"));
    let fit = "return table.aggregate({ f: linear(r => r.x, { a: r => r.x ** 2, b: r => r.x ** 3, \
         c: r => r.x ** 4 }) })";
    world.run(&node, fit, &[]).refusal(3, "egress_violation");
}

#[test]
fn the_shield_reads_a_plans_keys_and_a_forbidden_column_is_only_counted() {
    let world = World::new();
    let rules = "columns = { v = { tier = 'public' } }";
    let rows: String = (0..12)
        .map(|row| format!("ana@clinic.org,{}\n", row / 2))
        .collect();
    let node = world.serve("node", &format!("v,patient_id\n{rows}"), rules, &[]);
    let by = |column| {
        format!("return table.groupBy({{ k: r => r.{column} }}).aggregate({{ n: count() }})")
    };
    world
        .run(&node, &by("v"), &[])
        .refusal(3, "egress_violation");
    world
        .run(&node, &by("v"), &["--all"])
        .refusal(3, "egress_violation");
    assert!(
        world
            .run(&node, &by("patient_id"), &[])
            .refusal(3, "invalid_logic")
            .contains("countDistinct")
    );
    assert_eq!(
        world
            .run(
                &node,
                "return table.aggregate({ n: countDistinct(r => r.patient_id) })",
                &[]
            )
            .result()["n"],
        6
    );
}

#[test]
fn a_pooled_answer_marks_what_a_site_held_back_and_what_cannot_be_pooled() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let tables =
        [(9, 9), (6, 2)].map(|(a, b)| format!("k,x\n{}{}", "a,1\n".repeat(a), "b,2\n".repeat(b)));
    let sites = world.sites(&bootstrap, &tables, "");
    let plan = "return table.groupBy({ k: r => r.k }).aggregate({ n: count(), mid: countDistinct(r => \
         r.x) })";
    let expected = json!([
        { "k": "a", "n": 15, "mid": { "per_site": { &sites[0].peer: 1, &sites[1].peer: 1 } } },
        { "k": "b", "n": 9, "mid": { "per_site": { &sites[0].peer: 1 } }, "_incomplete": [sites[1].peer] },
    ]);
    assert_eq!(world.pool(&bootstrap, plan, &[]).result(), expected);
}

#[test]
fn a_missing_site_fails_the_query_unless_that_is_allowed() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let mut sites = world.sites(
        &bootstrap,
        &[patients(0..60), patients(0..70), patients(0..80)],
        "",
    );
    let script = world
        .pool(&bootstrap, "return records[0].age", &[])
        .answer();
    assert_eq!(
        (&script["result"], script["sites"].as_array().map(Vec::len)),
        (&Value::Null, Some(3))
    );
    world
        .liop(
            "agent",
            &[
                "run",
                "d",
                "-e",
                COUNT,
                "--json",
                "--bootstrap",
                bootstrap.address(),
            ],
        )
        .refusal(2, "usage");
    let gone = sites.pop().expect("a site").peer.clone();
    assert!(
        world
            .pool(&bootstrap, COUNT, &[])
            .refusal(4, "unreachable")
            .contains(&gone)
    );
    let partial = world.pool(&bootstrap, COUNT, &["--allow-partial"]).answer();
    assert_eq!(
        (
            &partial["result"]["n"],
            &partial["partial"],
            &partial["sites"][2]["peer"]
        ),
        (&json!(130), &json!(true), &json!(gone))
    );
    assert_eq!(
        world
            .pool(&bootstrap, COUNT, &["--site", &sites[1].peer])
            .result()["n"],
        70
    );
    world
        .liop("agent", &["trust", "d", "--remove", &gone, "--json"])
        .answer();
    assert_eq!(
        world.pool(&bootstrap, COUNT, &[]).answer()["partial"],
        false
    );
}

#[test]
fn a_site_that_is_too_slow_is_named() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let sites = world.sites(
        &bootstrap,
        &[patients(0..60), patients(0..70)],
        "limits = { time_ms = 100000 }",
    );
    let code = "return records.length > 60 ? new Array(2 ** 32 - 1).indexOf(1) : 1";
    let told = world
        .pool(&bootstrap, code, &["--timeout", "3"])
        .refusal(4, "unreachable");
    assert!(
        told.contains(&format!("{} timed out", sites[1].peer)),
        "{told}"
    );
}

#[test]
fn schemas_that_disagree_are_reported_by_site_and_column() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let sites = world.sites(
        &bootstrap,
        &[
            format!("sex,x\n{}", "1,1\n".repeat(9)),
            format!("sex\n{}", "M\n".repeat(9)),
        ],
        "",
    );
    for (column, told) in [("sex", "column `sex`"), ("x", "no column `x`")] {
        let plan =
            format!("return table.groupBy({{ k: r => r.{column} }}).aggregate({{ n: count() }})");
        let message = world
            .pool(&bootstrap, &plan, &[])
            .refusal(3, "invalid_logic");
        assert!(
            message.contains(told) && message.contains(&sites[1].peer),
            "{message}"
        );
    }
}

#[test]
fn a_newcomer_is_reported_and_left_out_until_it_is_trusted() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let _known = world.sites(&bootstrap, &[patients(0..60)], "");
    assert_eq!(world.pool(&bootstrap, COUNT, &[]).result()["n"], 60);
    let newcomer = world.serve(
        "new",
        &patients(0..12),
        "",
        &["--bootstrap", bootstrap.address()],
    );
    let wary = world.pool(&bootstrap, COUNT, &[]);
    assert_eq!(
        (&wary.result()["n"], &wary.answer()["newcomers"]),
        (&json!(60), &json!([newcomer.peer]))
    );
    assert!(
        wary.stderr
            .contains(&format!("liop trust d {}", newcomer.peer))
            && !newcomer.log().contains("answered")
    );
    world
        .liop("agent", &["trust", "d", &newcomer.peer, "--json"])
        .answer();
    assert_eq!(world.pool(&bootstrap, COUNT, &[]).result()["n"], 72);
    world.write("agent/known_sites.json", "{");
    assert!(
        world
            .pool(&bootstrap, COUNT, &[])
            .refusal(1, "local")
            .contains("damaged")
    );
}

#[test]
fn people_get_a_table_and_spreadsheets_get_csv() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let plan = "return table.groupBy({ sex: r => r.sex }).aggregate({ age: mean(r => r.age) })";
    let shown = |flags: &[&str]| {
        world
            .liop(
                "agent",
                &[&["run", "d", "-e", plan, "--peer", node.address()], flags].concat(),
            )
            .stdout
    };
    assert_eq!(
        (shown(&[]), shown(&["--csv"])),
        (
            "sex  age\n  0   49\n  1   50\n".into(),
            "sex,age\n0,49\n1,50\n".into()
        )
    );
}

#[test]
fn a_time_lies_within_the_day_that_it_is_compared_with() {
    let world = World::new();
    let node = world.serve(
        "node",
        &format!("at\n{}", "2024-01-15 09:30\n".repeat(6)),
        "",
        &[],
    );
    let answer = world
        .run(
            &node,
            "return table.aggregate({ n: sum(r => r.at <= '2024-01-15' ? 1 : 0) })",
            &[],
        )
        .answer();
    assert_eq!(answer["result"]["n"], 6);
}

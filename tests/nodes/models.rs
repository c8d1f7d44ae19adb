//! Models by formula and survival, at one site and pooled.

mod pooling;
mod published;
mod reference;
mod sites;

use chrono::{Days, NaiveDate};
use serde_json::{Value, json};

use self::sites::{Mesh, Trust, holds, notes};
use crate::harness::*;

const BINOMIAL: [&str; 2] = ["--family", "binomial"];

#[test]
fn a_site_that_is_too_small_is_left_out_and_named_and_the_next_becomes_the_reference() {
    let tables = [("a", 0..6), ("b", 6..200), ("c", 200..400), ("d", 400..600)];
    let tables = tables.map(|(name, rows)| (name, patients(rows)));
    let ask = [&["fit", "ill ~ age + site"][..], &BINOMIAL].concat();
    let without = Mesh::new(&tables[1..], Trust::Trusted).ask(&ask).result();
    for trust in [Trust::Trusted, Trust::Allowed] {
        let answer = Mesh::new(&tables, trust).ask(&ask);
        let result = answer.result();
        assert_eq!(result["left_out"], json!(["a"]), "{answer:?}");
        assert!(holds(&result, &without, 1e-7), "{result}");
        assert!(notes(&answer).contains("leaves out what a withheld"));
    }
    let tiny = [&[("a", patients(0..3))], &tables[1..]].concat();
    let result = Mesh::new(&tiny, Trust::Trusted).ask(&ask).result();
    assert!(
        result["left_out"] == json!(["a"]) && holds(&result, &without, 1e-7),
        "{result}"
    );
    let plan =
        "return table.aggregate({ f: logistic(r => r.ill, { a: r => r.age, b: r => r.sex }) })";
    let result = Mesh::new(&tables, Trust::Trusted)
        .ask(&["run", "-e", plan])
        .result();
    assert_eq!(
        (&result["f"]["n"], &result["_incomplete"]),
        (&json!(594), &json!(["a"]))
    );
}

#[test]
fn a_level_that_is_too_rare_to_name_does_not_pass_for_the_reference() {
    let common = patients(0..300);
    let rare = format!("{common}X1,50,1,900,annex,1\nX2,51,0,950,annex,1\n");
    let [without, with] = [common, rare]
        .map(|table| Mesh::new(&[("a", table)], Trust::Trusted).ask_one(&["fit", "chol ~ ward"]));
    assert!(holds(
        &with.result()["terms"],
        &without.result()["terms"],
        1e-9
    ));
    assert_eq!(with.result()["dropped"], 2);
    assert!(notes(&with).contains("cannot be named") && !with.stdout.contains("annex"));
}

#[test]
fn a_term_that_follows_from_others_has_no_estimate_and_one_that_separates_gives_no_fit() {
    let mesh = Mesh::new(&[("a", patients(0..300))], Trust::Trusted);
    let plain = mesh.ask_one(&["fit", "chol ~ age"]).result();
    let twice = mesh.ask_one(&["fit", "chol ~ age + I(2 * age)"]);
    assert!(holds(&twice.result()["terms"][1], &plain["terms"][1], 1e-9));
    assert_eq!(twice.result()["terms"][2]["estimate"], Value::Null);
    assert!(notes(&twice).contains("no estimate for `I(2 * age)`"));
    for formula in ["I(age > 50) ~ age", "I(ill == 1 & ward != 'east') ~ ward"] {
        let answer = mesh.ask_one(&[&["fit", formula][..], &BINOMIAL].concat());
        assert_eq!(answer.result(), Value::Null, "{formula}");
        assert!(notes(&answer).contains("does not converge"), "{answer:?}");
    }
}

#[test]
fn a_rare_term_with_a_large_effect_converges_though_the_first_step_overshoots() {
    // The exposed have 40 times the rate, and nobody is censored.
    let mut table = "exposed,time,event\n".to_owned();
    for row in 0..1000 {
        let exposed = row % 50 == 0;
        let wait = -(f64::from(row * 377 % 1009 + 1) / 1010.0).ln();
        let time = wait / if exposed { 40.0 } else { 1.0 };
        table += &format!("{},{time:.7},1\n", u8::from(exposed));
    }
    let mesh = Mesh::new(&[("a", table)], Trust::Trusted);
    let cox = mesh
        .ask_one(&["fit", "Surv(time, event) ~ exposed"])
        .result();
    let rates = [
        "fit",
        "event ~ exposed + offset(log(time))",
        "--family",
        "poisson",
    ];
    for term in [&cox["terms"][0], &mesh.ask_one(&rates).result()["terms"][1]] {
        let [low, high] = ["ratio_low", "ratio_high"].map(|end| term[end].as_f64().expect(end));
        assert!(15.0 < low && low < 40.0 && 40.0 < high, "{term}");
    }
}

#[test]
fn a_formula_that_cannot_be_fitted_is_refused_for_nothing_with_its_place_and_what_to_write() {
    let mesh = Mesh::new(&[("a", patients(0..100))], Trust::Trusted);
    let budget = mesh.world.budget(&mesh.nodes[0]);
    let deep = format!("chol ~ {}age{}", "(".repeat(200), ")".repeat(200));
    let long = format!("chol ~ I({}age)", "age + ".repeat(200));
    for (formula, told) in [
        ("chol", "`outcome ~ terms`"),
        (
            "chol ~ agee",
            "column 8: no column `agee`; did you mean `age`",
        ),
        ("chol ~ age sex", "column 12: a sign such as `+` is missing"),
        ("chol ~ age^2", "write I(x^2)"),
        ("chol ~ age / 10", "inside I(..)"),
        ("chol ~ poly(age, 2)", "x + I(x^2)"),
        ("chol ~ age + (1 | ward)", "no random effects"),
        ("chol ~ .", "name each column"),
        ("chol ~ I(sex = 1)", "write `==`"),
        ("ward ~ age", "this is text"),
        ("chol ~ patient_id", "forbidden"),
        ("chol ~ age + strata(ward)", "only a model of Surv"),
        ("Surv(age) ~ sex", "Surv(time, event)"),
        ("chol ~ C('age", "never closed"),
        (&deep, "nested too deeply"),
        (&long, "nested too deeply"),
    ] {
        let message = mesh.ask_one(&["fit", formula]).json()["error"]["message"].to_string();
        assert!(message.contains(told), "{formula}: {message}");
    }
    assert_eq!(mesh.world.budget(&mesh.nodes[0]), budget);
}

#[test]
fn a_curve_at_every_day_shows_no_persons_time_to_any_agent() {
    let rows = (0..300).map(|row| format!("{},{}\n", 1 + row * 7 % 601, u8::from(row % 3 > 0)));
    let table = format!("time,event\n{}", rows.collect::<String>());
    let days: Vec<_> = (1..=200).map(|day| day.to_string()).collect();
    for trust in [Trust::Trusted, Trust::Allowed] {
        let mesh = Mesh::new(&[("a", table.clone())], trust);
        let answer = mesh.ask_one(&["survival", "Surv(time, event) ~ 1", "--at", &days.join(",")]);
        let result = answer.result();
        let points = result["curves"][0]["points"].as_array().expect("points");
        let mut at_risk = vec![300];
        at_risk.extend(points.iter().filter_map(|point| point["at_risk"].as_u64()));
        at_risk.dedup();
        assert!(at_risk.len() >= 4, "{at_risk:?}");
        assert!(
            at_risk.windows(2).all(|two| two[0] - two[1] >= 5),
            "{at_risk:?}"
        );
        assert!(notes(&answer).contains("A point is withheld"));
    }
}

#[test]
fn a_time_may_be_the_days_between_two_dates_and_a_condition_narrows_the_rows() {
    let mut table = "start,stop,days,died,arm\n".to_owned();
    for row in 0..400 {
        let start = NaiveDate::from_yo_opt(2020, 1 + row * 53 % 360).expect("a day");
        let days = 1 + row * 71 % 900;
        let stop = start + Days::new(days.into());
        table += &format!(
            "{start},{stop},{days},{},{}\n",
            u8::from(row % 3 > 0),
            row % 4
        );
    }
    let [trusted, allowed] =
        [Trust::Trusted, Trust::Allowed].map(|it| Mesh::new(&[("a", table.clone())], it));
    for (command, flags) in [("fit", &[][..]), ("survival", &["--at", "365,730"])] {
        let ask = |mesh: &Mesh, formula| {
            let words = [&[command, formula, "--where", "arm in (0, 1)"], flags].concat();
            let result = mesh.ask_one(&words).result();
            json!([
                result["n"],
                result["terms"],
                result["curves"][0]["points"],
                result["logrank"]
            ])
        };
        let expected = ask(&trusted, "Surv(days, died) ~ C(arm)");
        assert!(expected[0] == 200 || expected[3]["df"] == 1, "{expected}");
        for mesh in [&trusted, &allowed] {
            let result = ask(mesh, "Surv(stop - start, died) ~ C(arm)");
            assert!(holds(&result, &expected, 1e-9), "{result}");
        }
    }
}

#[test]
fn a_private_dataset_fits_a_formula_with_declared_levels_and_refuses_the_rest() {
    let world = World::new();
    let rules = format!(
        "mode = 'private'\nperson = 'patient_id'\n{AMPLE}[dataset.columns]\nage = {{ bounds = \
         [20, 80] }}\nchol = {{ bounds = [100, 400] }}\nward = {{ categories = ['east', 'north', \
         'west'] }}"
    );
    let node = world.serve("node", &patients(0..6000), &rules, &[]);
    let fit = |formula: &str, flags: &[&str]| {
        let start = ["fit", "d", formula, "--json", "--peer", node.address()];
        world.liop("agent", &[&start, flags].concat())
    };
    let answer = fit("chol ~ age + ward", &["--epsilon", "50"]).answer();
    let terms = &answer["result"]["terms"];
    assert_eq!(terms[1]["term"], "ward[T.north]");
    let intercept = terms[0]["estimate"].as_f64().expect("an estimate");
    assert!((intercept - 255.0).abs() < 40.0, "{answer}");
    assert!(answer["intervals"]["terms"][3]["estimate"].is_array());
    assert!(
        fit("chol ~ age", &["--robust"])
            .stdout
            .contains("a private dataset fits")
    );
}

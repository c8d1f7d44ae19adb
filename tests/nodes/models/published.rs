//! The models and the survival of `study.json`, on the four heart hospitals and the GBSG trial.

use serde_json::{Value, json};

use super::sites::{Mesh, Trust, farthest, holds, notes, split};
use crate::harness::*;

const COX: &str = "Surv(time, cens) ~ horTh + age + tsize + pnodes + C(tgrade)";
const CURVES: [&str; 4] = [
    "survival",
    "Surv(time, cens) ~ horTh",
    "--at",
    "365,730,1095,1460,1825",
];
const WEIGHTS: &str = "ifelse(sex == 0, 3.5, 1)";
const HOSPITALS: [&str; 4] = ["cleveland", "hungarian", "switzerland", "va"];

/// A case, its formula, and its flags.
type Case = (&'static str, &'static str, &'static [&'static str]);

const BINOMIAL: &[&str] = &["--family", "binomial"];
const HEART: [Case; 6] = [
    (
        "logistic_interaction",
        "I(num > 0) ~ age * sex + C(cp)",
        BINOMIAL,
    ),
    (
        "logistic_site_fixed",
        "I(num > 0) ~ age + sex + C(site)",
        BINOMIAL,
    ),
    (
        "logistic_hc0",
        "I(num > 0) ~ age + sex",
        &["--family", "binomial", "--robust"],
    ),
    (
        "factor_with_missing_heart",
        "I(num > 0) ~ age + C(thal)",
        BINOMIAL,
    ),
    (
        "weighted_logistic",
        "I(num > 0) ~ age + C(cp)",
        &["--family", "binomial", "--weights", WEIGHTS],
    ),
    ("weighted_linear", "thalach ~ age", &["--weights", WEIGHTS]),
];
/// These need every site's rows, though some sites have very few.
const SMALL: [Case; 2] = [
    ("small_site_logistic", "I(num > 0) ~ age + ca", BINOMIAL),
    (
        "subgroup_logistic_women",
        "I(num > 0) ~ age + I(cp == 4) + exang",
        &["--family", "binomial", "--where", "sex = 0"],
    ),
];
const POISSON: Case = (
    "poisson_offset_gbsg",
    "cens ~ horTh + age + pnodes + offset(log(time))",
    &["--family", "poisson"],
);
const BRESLOW: &[&str] = &["--ties", "breslow"];
const ONE_SITE: [Case; 3] = [
    POISSON,
    ("cox_efron", COX, &[]),
    ("cox_breslow", COX, BRESLOW),
];
const THREE_SITES: [Case; 3] = [
    POISSON,
    ("cox_efron_site_stratified", COX, &[]),
    ("cox_breslow_site_stratified", COX, BRESLOW),
];

fn hospitals() -> Vec<(&'static str, String)> {
    let tables = HOSPITALS.map(|site| (site, shared(&format!("data/heart_{site}.csv"))));
    tables.into()
}

fn trial(sites: &[&'static str]) -> Vec<(&'static str, String)> {
    split(&shared("data/gbsg2.csv"), sites, |row, _, site| {
        row % sites.len() == site
    })
}

fn words((_, formula, flags): Case) -> Vec<&'static str> {
    [&["fit", formula], flags].concat()
}

fn assert_agrees(result: &Value, (name, ..): Case) {
    let case = &shared_cases("study.json")[name];
    let terms = result["terms"].as_array();
    let terms = terms.unwrap_or_else(|| panic!("{name}: {result}"));
    assert_eq!(terms.len(), case["coef"].as_object().expect("terms").len());
    for term in terms {
        let own = match term["term"].as_str().expect("a name") {
            "horTh[T.yes]" => "ht",
            "I(cp == 4)[T.True]" => "cp4",
            other => other,
        };
        assert!(case["coef"][own].is_number(), "{name}: {own}");
        let keys = [
            ("estimate", "coef"),
            ("se", "se"),
            ("p", "p"),
            ("low", "ci_low"),
            ("high", "ci_high"),
        ];
        for (key, theirs) in keys.into_iter().filter(|(_, it)| !case[it].is_null()) {
            assert!(
                close(&term[key], &case[theirs][own], 1e-6),
                "{name}, {key}: {term}"
            );
        }
    }
    for key in ["n", "deviance", "loglik"]
        .into_iter()
        .filter(|it| !case[it].is_null())
    {
        assert!(
            close(&result[key], &case[key], 1e-8),
            "{name}, {key}: {result}"
        );
    }
}

fn published_curves() -> Value {
    let case = &shared_cases("study.json")["kaplan_meier"];
    let curves = ["no", "yes"].map(|group| {
        let own = &case[group];
        let points = (0..5).map(|at| {
            let ends = &own["loglog_ci"][at];
            json!({
                "time": own["times"][at], "survival": own["survival"][at],
                "low": ends[0], "high": ends[1],
            })
        });
        json!({ "group": group, "median": own["median"], "points": Vec::from_iter(points) })
    });
    json!(curves)
}

#[test]
#[ignore = "needs ../shared"]
fn the_fits_hold_over_four_hospitals() {
    let mesh = Mesh::new(&hospitals(), Trust::Trusted);
    for case in HEART {
        assert_agrees(&mesh.ask(&words(case)).result(), case);
    }
    let left_out = SMALL.map(|case| mesh.ask(&words(case)).result()["left_out"].clone());
    assert_eq!(left_out, [json!(HOSPITALS[1..]), json!(HOSPITALS[2..])]);

    let case = &shared_cases("study.json")["meta_analysis"];
    let ask = [
        "fit",
        "I(num > 0) ~ age + exang",
        "--family",
        "binomial",
        "--meta",
    ];
    let result = mesh.ask(&ask).result();
    let expected = json!({
        "term": "exang", "estimate": case["random"], "se": case["random_se"],
        "fixed": case["fixed"], "fixed_se": case["fixed_se"],
        "tau2": case["tau2"], "Q": case["Q"],
    });
    assert!(holds(&result["terms"][2], &expected, 1e-6), "{result}");
    for at in 0..HOSPITALS.len() {
        let expected = json!({ "estimate": case["site_coef"][at], "se": case["site_se"][at] });
        assert!(
            holds(&result["sites"][at]["terms"][2], &expected, 1e-6),
            "{result}"
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_fits_of_small_sites_hold_on_the_joined_table() {
    let tables = hospitals();
    let rows = tables.iter().flat_map(|(_, table)| table.lines().skip(1));
    let lines: Vec<_> = tables[0].1.lines().take(1).chain(rows).collect();
    let mesh = Mesh::new(&[("all", lines.join("\n"))], Trust::Trusted);
    for case in SMALL {
        assert_agrees(&mesh.ask_one(&words(case)).result(), case);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_trial_holds_at_one_site() {
    for trust in [Trust::Trusted, Trust::Allowed] {
        let mesh = Mesh::new(&trial(&["all"]), trust);
        let answer = mesh.ask_one(&CURVES);
        let test = &shared_cases("study.json")["log_rank"];
        let mut expected = json!({
            "curves": published_curves(),
            "logrank": { "chi2": test["chi2"], "p": test["p"] },
        });
        if trust == Trust::Allowed {
            expected["curves"][0]["median"] = Value::Null;
            expected["curves"][0]["median_between"] = json!([1460, 1825]);
            expected["curves"][1]["median"] = Value::Null;
            assert!(notes(&answer).contains("A median is withheld"));
        }
        assert!(holds(&answer.result(), &expected, 1e-8), "{answer:?}");
        for case in ONE_SITE {
            assert_agrees(&mesh.ask_one(&words(case)).result(), case);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_trial_holds_over_three_sites_and_no_median_leaves_one() {
    let mesh = Mesh::new(&trial(&["a", "b", "c"]), Trust::Trusted);
    for case in THREE_SITES {
        assert_agrees(&mesh.ask(&words(case)).result(), case);
    }
    let result = mesh
        .ask(&[&CURVES[..], &["--receipt", "r.json"]].concat())
        .result();
    let expected = published_curves();
    let error = farthest(&result["curves"], &expected);
    assert!(error < 0.01, "{error}");
    for at in 0..2 {
        let own = &result["curves"][at];
        let [low, high] = [0, 1].map(|end| own["median_between"][end].as_f64());
        for median in [&own["median"], &expected[at]["median"]] {
            assert!((low..=high).contains(&median.as_f64()), "{own}");
        }
    }
    let receipt = std::fs::read_to_string(mesh.world.path("r.json")).expect("a receipt");
    let shares: Vec<_> = receipt.split(r#"{\"intervals\":[{"#).skip(1).collect();
    assert_eq!(shares.len(), 6);
    for share in shares {
        let (_, rest) = share.split_once(']').expect("an end");
        assert!(rest.starts_with('}'), "a share has more than its intervals");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn an_agent_that_is_only_allowed_gets_the_same_numbers_or_the_names_of_the_sites_left_out() {
    let mesh = Mesh::new(&hospitals(), Trust::Allowed);
    for case in HEART {
        let answer = mesh.ask(&words(case));
        let result = answer.result();
        if result.is_null() || !result["left_out"].is_null() {
            assert!(notes(&answer).contains("withheld"), "{answer:?}");
        } else {
            assert_agrees(&result, case);
        }
    }
    // In each of the others, some hospital has a level of under five people, or drops just two.
    // These are asked first, since earlier fits of the same columns use up a small site's room.
    for case in [HEART[1], HEART[2]] {
        let mesh = Mesh::new(&hospitals(), Trust::Allowed);
        assert_agrees(&mesh.ask(&words(case)).result(), case);
    }
    for case in THREE_SITES {
        let mesh = Mesh::new(&trial(&["a", "b", "c"]), Trust::Allowed);
        assert_agrees(&mesh.ask(&words(case)).result(), case);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn an_agent_that_is_only_allowed_gets_each_pooled_point_or_a_range_that_holds_it() {
    let mesh = Mesh::new(&trial(&["a", "b", "c"]), Trust::Allowed);
    let (result, expected) = (mesh.ask(&CURVES).result(), published_curves());
    for (curve, place) in (0..2).flat_map(|curve| (0..5).map(move |place| (curve, place))) {
        let point = &result["curves"][curve]["points"][place];
        let truth = expected[curve]["points"][place]["survival"].as_f64();
        let [low, high] = match point["survival"].as_f64() {
            Some(given) => [given - 0.01, given + 0.01],
            None => [0, 1].map(|end| point["between"][end].as_f64().expect("a range")),
        };
        assert!((low..=high).contains(&truth.expect("published")), "{point}");
    }
}

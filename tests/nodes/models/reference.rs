//! A made-up table at three sites, against statsmodels and lifelines. `tests/reference/models.py`
//! writes both.

use serde_json::Value;

use super::sites::{Mesh, Trust, farthest, holds, notes, split};

const TABLE: &str = include_str!("../../reference/models.csv");
const SITES: [&str; 3] = ["east", "north", "west"];

fn reference() -> Value {
    serde_json::from_str(include_str!("../../reference/models.json")).expect("JSON")
}

fn sites(trust: Trust) -> Mesh {
    let tables = split(TABLE, &SITES, |_, line, site| line.starts_with(SITES[site]));
    Mesh::new(&tables, trust)
}

/// The words of each fit's command, and its result.
fn fits(reference: &Value) -> Vec<(Vec<&str>, &Value)> {
    let mut fits = Vec::new();
    for case in reference["fits"].as_array().expect("fits") {
        let words = case["ask"].as_array().expect("words").iter();
        let words = ["fit"].into_iter().chain(words.filter_map(Value::as_str));
        fits.push((words.collect(), &case["expect"]));
    }
    fits
}

#[test]
fn each_pooled_fit_is_that_of_the_joined_table_and_its_receipt_verifies() {
    let mesh = sites(Trust::Trusted);
    for (words, expected) in fits(&reference()) {
        let result = mesh
            .ask(&[&words[..], &["--receipt", "r.json"]].concat())
            .result();
        assert!(holds(&result, expected, 1e-6), "{words:?}: {result}");
        let verified = mesh.world.liop("nobody", &["verify", "r.json", "--json"]);
        assert_eq!(verified.result(), result);
    }
}

#[test]
fn an_agent_that_is_only_allowed_gets_the_same_fits_or_is_told_what_is_withheld() {
    let mesh = sites(Trust::Allowed);
    let reference = reference();
    let mut short = Vec::new();
    for (words, expected) in fits(&reference) {
        let answer = mesh.ask(&words);
        let result = answer.result();
        if result.is_null() || !result["left_out"].is_null() {
            assert!(notes(&answer).contains("withheld"), "{answer:?}");
            short.push(words);
            continue;
        }
        assert!(
            holds(&result["terms"], &expected["terms"], 1e-6),
            "{words:?}: {result}"
        );
    }
    // These came after a dozen other fits of the same columns. A new agent gets them too.
    assert!(short.len() <= 7, "{short:?}");
    for words in short {
        let result = sites(Trust::Allowed).ask(&words).result();
        assert!(
            result["n"] == 600 && result["left_out"].is_null(),
            "{words:?}: {result}"
        );
    }
}

#[test]
fn one_sites_curves_are_exact_and_pooled_ones_are_within_a_hundredth_though_the_sites_differ() {
    let reference = reference();
    let whole = Mesh::new(&[("all", TABLE.into())], Trust::Trusted);
    let pooled = sites(Trust::Trusted);
    for (by, expected) in reference["curves"].as_object().expect("curves") {
        let formula = format!("Surv(months, died) ~ {by}");
        let ask = ["survival", &formula, "--at", "10,20,40"];
        let result = whole.ask_one(&ask).result();
        assert!(holds(&result, expected, 1e-8), "{by}: {result}");
        let result = pooled.ask(&ask).result();
        let error = farthest(&result["curves"], &expected["curves"]);
        assert!(error < 0.01, "{by}: {error}");
        if by == "arm" {
            assert!(holds(
                &result["logrank"],
                &reference["logrank_by_site"],
                1e-8
            ));
        }
    }
    let unasked = whole
        .ask_one(&["survival", "Surv(months, died) ~ 1"])
        .result();
    assert_eq!(unasked["curves"][0]["points"][0]["time"], 10, "{unasked}");
}

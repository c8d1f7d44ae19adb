//! A whole study on the four hospitals' heart tables.

use serde_json::{Value, json};

use super::table1::{assert_has, find};
use super::{Hospitals, NAMES, Standing};
use crate::harness::*;

const ILL: &str = "num > 0";

fn hospitals(standing: Standing) -> Hospitals {
    let tables = NAMES.map(|site| shared(&format!("data/heart_{site}.csv")));
    Hospitals::new(&tables, standing, "")
}

#[test]
#[ignore = "needs ../shared"]
fn a_trusted_agent_gets_the_reference_quartiles_and_tests() {
    let cases = shared_cases("study.json");
    let sites = hospitals(Standing::Trusted);
    let table = sites.ask("table1", &["--by", ILL, "--all"]).result();
    for column in ["age", "trestbps", "thalach", "oldpeak"] {
        for (group, is_ill) in [("0", false), ("1", true)] {
            let right = &cases["pooled_quartiles"][column][group];
            assert_has(
                find(&table["rows"], json!({ "column": column, "group": is_ill })),
                json!({ "q1": right[0], "median": right[1], "q3": right[2] }),
            );
        }
    }
    let test = |column, test| find(&table["tests"], json!({ "column": column, "test": test }));
    for (column, case) in [("cp", "chi_square"), ("restecg", "chi_square_restecg")] {
        let right = &cases[case];
        assert_has(
            test(column, "chi_square"),
            json!({ "statistic": right["statistic"], "df": right["df"], "p": right["p"] }),
        );
    }
    let right = &cases["welch"];
    assert_has(
        test("age", "welch"),
        json!({ "statistic": right["t"], "df": right["df"], "p": right["p"] }),
    );
    let number = |value: &Value| value.as_f64().expect("a number");
    let ranks = test("age", "mann_whitney");
    let error = number(&ranks["statistic"]) - number(&cases["mann_whitney"]["U"]);
    println!("{ranks}");
    assert!(error.abs() / (411.0 * 509.0) < 0.01, "{ranks}");
}

#[test]
#[ignore = "needs ../shared"]
fn an_agent_that_is_not_trusted_gets_the_same_numbers_or_is_told_which_are_withheld() {
    let [trusting, guarded] = [Standing::Trusted, Standing::Allowed].map(hospitals);
    let alone = (["--site", "cleveland"].as_slice(), 0.85);
    for (reach, least) in [alone, (&["--all"], 0.0)] {
        let flags = [&["--by", ILL], reach].concat();
        let [whole, shown] = [&trusting, &guarded].map(|it| it.ask("table1", &flags).result());
        let mut numbers = 0;
        let mut same = 0;
        for right in whole["rows"].as_array().expect("rows") {
            if right["level"] == "(other)" {
                continue;
            }
            let place = ["column", "level", "group"].map(|key| (key, right[key].clone()));
            let row = find(&shown["rows"], place.into_iter().collect());
            for key in ["n", "count", "mean", "sd", "median", "q1", "q3"] {
                let is_withheld =
                    |row: &Value| row["withheld"].to_string().contains(&format!("\"{key}\""));
                let is_approximate = reach == ["--all"] && ["median", "q1", "q3"].contains(&key);
                if right[key].is_null() || is_withheld(right) {
                    continue;
                }
                numbers += 1;
                if !is_withheld(row) {
                    assert!(
                        is_approximate || close(&row[key], &right[key], 1e-9),
                        "{key}: {row}"
                    );
                    same += 1;
                }
            }
        }
        println!("{reach:?}: {same} of {numbers} numbers are whole");
        assert!(same > 0 && f64::from(same) >= least * f64::from(numbers));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn one_agent_that_is_not_trusted_does_a_whole_study_within_the_default_budget() {
    let sites = hospitals(Standing::Allowed);
    let pooled = |command: &str, flags: &[&str]| {
        let flags = [flags, &["--all", "--receipt", "r.json"]].concat();
        let result = sites.ask(command, &flags).result();
        let verified = sites.world.liop("nobody", &["verify", "r.json", "--json"]);
        assert_eq!(verified.result(), result);
        result
    };
    let sql = |text: &str| pooled("run", &["-e", text]);
    let by_site = sql("select site, count(*) as n, avg(age) as age from d group by site");
    assert_eq!(
        [0, 1, 2, 3].map(|at| by_site[at]["n"].clone()),
        [303, 294, 123, 200]
    );
    let table = pooled("table1", &["--by", ILL]);
    assert_eq!(
        [&table["groups"][0]["n"], &table["groups"][1]["n"]],
        [411, 509]
    );
    assert_has(
        find(&table["tests"], json!({ "column": "age", "test": "welch" })),
        json!({ "statistic": shared_cases("study.json")["welch"]["t"] }),
    );
    let older = sql("select age >= 60 as old, count(*) as n, median(age) as age from d group by 1");
    assert_eq!(older[1]["n"], 253);
    for (formula, flags) in [
        ("I(num > 0) ~ age + sex", &["--family", "binomial"][..]),
        (
            "I(num > 0) ~ age + sex",
            &["--family", "binomial", "--robust"],
        ),
        (
            "I(num > 0) ~ age + sex + C(site)",
            &["--family", "binomial"],
        ),
        ("I(num > 0) ~ age * sex + C(cp)", &["--family", "binomial"]),
        (
            "I(num > 0) ~ age + exang",
            &["--family", "binomial", "--meta"],
        ),
        (
            "I(num > 0) ~ age",
            &["--family", "binomial", "--where", "sex = 1"],
        ),
        ("thalach ~ age + sex", &[]),
    ] {
        let fit = pooled("fit", &[&[formula], flags].concat());
        println!("{formula} {flags:?}: n = {}", fit["n"]);
        let age = find(&fit["terms"], json!({ "term": "age" }));
        assert!(
            age["estimate"].is_number() && age["p"].is_number(),
            "{formula}: {fit}"
        );
    }
    // Each of the ten read `age`, and paid once for it.
    assert_eq!(sites.left("age"), [15; 4]);
}

//! What a consortium answers is what the joined table would.

use serde_json::{Value, json};

use super::{NAMES, Rig, clinics, divided};
use crate::disclosure::leaks::made_up_heart;
use crate::harness::*;

/// One site has two people, and another none of many a set.
fn uneven(row: usize) -> usize {
    match row {
        1 | 200 => 2,
        _ if row.is_multiple_of(25) => 1,
        _ => 3 * (row % 2),
    }
}

#[test]
fn counts_of_2_2_and_1_give_5() {
    let rig = Rig::new(&clinics(), "", "");
    let five = rig.plan("where(r => r.dx === 'five').aggregate({ n: count() })");
    assert_eq!(five.result(), json!({ "n": 5 }));
    let groups = rig.plan("groupBy({ dx: r => r.dx }).aggregate({ n: count() })");
    let counts = [("cold", 55), ("five", 5), ("flu", 56)];
    let counts = counts.map(|(dx, n)| json!({ "dx": dx, "n": n }));
    assert_eq!(groups.result(), json!(counts));
}

#[test]
fn every_statistic_comes_out_as_on_the_joined_table() {
    let table = made_up_heart();
    let rig = Rig::new(&divided(&table, 4, uneven), AMPLE, "");
    let joined = rig.world.guard("joined", &table, AMPLE, &[]);
    for steps in [
        "aggregate({ n: count(), s: sum(r => r.chol), m: mean(r => r.chol / 7), v: variance(r => \
         r.age), k: skewness(r => r.chol), c: correlation(r => r.age, r => r.chol) })",
        "groupBy({ sex: r => r.sex, ill: r => r.num > 0 }).aggregate({ n: count(), d: stddev(r => \
         r.trestbps), q: quantile(r => r.chol, 0.25), cp4: mean(r => r.cp === 4) })",
        "where(r => r.age >= 50 || r.sex === 1).aggregate({ h: histogram(r => r.chol, [200, 250, \
         300, 400]), top: max(r => r.cp), mid: quantile(r => Math.log(r.thalach), 0.5) })",
        "aggregate({ a: linear(r => r.chol, { age: r => r.age, sex: r => r.sex }), b: logistic(r \
         => r.num > 0, { age: r => r.age, chol: r => r.chol }) })",
    ] {
        let ours = rig.plan(steps).result();
        let theirs = rig
            .world
            .run(&joined, &format!("return table.{steps}"), &[]);
        assert!(!ours.to_string().contains("null"), "{steps}: {ours}");
        assert!(close(&ours, &theirs.result(), 1e-9), "{ours}\n{theirs:?}");
    }
    let script = "const old = records.filter(r => r.age >= 50);
        const by = {};
        for (const r of old) by[r.sex] = (by[r.sex] ?? 0) + r.trestbps;
        return { n: old.length, by }";
    let ours = rig.ask("run", &["-e", script]).result();
    assert_eq!(ours, rig.world.run(&joined, script, &[]).result());
}

#[test]
fn studies_come_out_as_on_the_joined_table() {
    let table = made_up_heart();
    let rig = Rig::new(&divided(&table, 4, uneven), AMPLE, "");
    let joined = rig.world.guard("joined", &table, AMPLE, &[]);
    let both = |command: &str, arguments: &[&str]| {
        let route = ["--json", "--peer", joined.address()];
        let alone = [&[command, "d"], arguments, &route].concat();
        let theirs = rig.world.liop("agent", &alone).result();
        (rig.ask(command, arguments).result(), theirs)
    };
    let (ours, theirs) = both("table1", &["--by", "sex", "--columns", "age,cp,chol"]);
    assert!(ours["rows"][2]["count"].is_number(), "{ours}");
    assert!(
        close(&ours["rows"], &theirs["rows"], 1e-9),
        "{ours}\n{theirs}"
    );
    let sql = "SELECT sex, count(*) AS n, avg(trestbps) AS bp FROM d WHERE age >= 50 GROUP BY sex";
    let (ours, theirs) = both("run", &["-e", sql]);
    assert!(
        ours[1]["bp"].is_number() && close(&ours, &theirs, 1e-9),
        "{ours}\n{theirs}"
    );
    let formula = "I(num > 0) ~ age + C(cp)";
    let (ours, theirs) = both("fit", &[formula, "--family", "binomial", "--robust"]);
    assert_eq!(ours["n"], 300);
    assert!(
        close(&ours["terms"], &theirs["terms"], 1e-7),
        "{ours}\n{theirs}"
    );
    let curve = ["Surv(thalach, num > 0) ~ 1", "--at", "120,150"];
    let (ours, theirs) = both("survival", &curve);
    for at in 0..2 {
        let [ours, theirs] = [&ours, &theirs].map(|it| &it["curves"][0]["points"][at]["survival"]);
        assert!(
            ours.is_number() && close(ours, theirs, 0.005),
            "{ours} {theirs}"
        );
    }
}

#[test]
fn people_are_counted_and_not_their_rows() {
    let tables = divided(&patients(0..240), 3, |row| row / 2 % 3);
    let rig = Rig::new(&tables, "person = 'patient_id'", "");
    let all = rig.plan("aggregate({ rows: count(), people: countDistinct(r => r.patient_id) })");
    assert_eq!(all.result(), json!({ "rows": 240, "people": 120 }));
    // They have eight rows, and are four people.
    let young = rig.plan("where(r => r.age < 22).aggregate({ n: count() })");
    assert_eq!(young.result(), json!({ "n": null }));
}

#[test]
#[ignore = "needs ../shared"]
fn four_hospitals_give_the_whole_cross_table_and_a_fit_to_which_three_add_a_few() {
    let tables = NAMES.map(|site| shared(&format!("data/heart_{site}.csv")));
    let rig = Rig::new(&tables, "", "");
    let cases = shared_cases("study.json");
    let cells = "groupBy({ cp: r => r.cp, ill: r => r.num > 0 }).aggregate({ n: count() })";
    let cells = rig.plan(cells).result();
    let counts: Vec<_> = cells
        .as_array()
        .expect("rows")
        .iter()
        .map(|it| &it["n"])
        .collect();
    let case = &cases["chi_square"];
    assert_eq!(json!(Vec::from_iter(counts.chunks(2))), case["table"]);
    let table1 = rig
        .ask("table1", &["--by", "num > 0", "--columns", "cp"])
        .result();
    for key in ["statistic", "p", "df"] {
        assert!(
            close(&table1["tests"][0][key], &case[key], 1e-6),
            "{table1}"
        );
    }

    let fit = rig
        .ask("fit", &["I(num > 0) ~ age + ca", "--family", "binomial"])
        .result();
    let case = &cases["small_site_logistic"];
    assert_eq!(fit["n"], case["n"], "{fit}");
    assert!(close(&fit["deviance"], &case["deviance"], 1e-6), "{fit}");
    for (at, term) in ["Intercept", "age", "ca"].into_iter().enumerate() {
        for (ours, theirs) in [("estimate", "coef"), ("se", "se"), ("p", "p")] {
            let ours: &Value = &fit["terms"][at][ours];
            assert!(close(ours, &case[theirs][term], 1e-6), "{fit}");
        }
    }
}

#[test]
fn a_curve_is_exact_where_events_and_ends_of_follow_up_fall_on_the_same_years() {
    let rows = (0..600).map(|i| format!("{},{}\n", 1 + i / 3 % 5, u8::from(i / 15 % 4 == 0)));
    let table = format!("years,died\n{}", rows.collect::<String>());
    let rig = Rig::new(&divided(&table, 3, |row| row % 3), "", "");
    let curve = rig
        .ask("survival", &["Surv(years, died) ~ 1", "--at", "3"])
        .result();
    let exact = (1.0 - 30.0 / 600.0) * (1.0 - 30.0 / 480.0) * (1.0 - 30.0 / 360.0);
    let found = &curve["curves"][0]["points"][0]["survival"];
    assert!(close(found, &json!(exact), 1e-12), "{curve}");
}

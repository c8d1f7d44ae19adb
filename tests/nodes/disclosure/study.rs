//! An honest study by one agent goes through the rules, exactly and with nothing held.

use serde_json::Value;

use crate::harness::*;

const TABLE_1: &str = "aggregate({ n: count(), age: mean(r => r.age), age_sd: stddev(r => r.age), \
    bp: mean(r => r.trestbps), bp_sd: stddev(r => r.trestbps), chol: mean(r => r.chol), \
    chol_sd: stddev(r => r.chol), chol_median: quantile(r => r.chol, 0.5), \
    rate: mean(r => r.thalach), rate_q1: quantile(r => r.thalach, 0.25), \
    rate_q3: quantile(r => r.thalach, 0.75), angina: mean(r => r.exang), \
    sugar: mean(r => r.fbs), men: mean(r => r.sex), depression: mean(r => r.oldpeak) })";

const OTHERS: [&str; 14] = [
    "groupBy({ sex: r => r.sex }).aggregate({ n: count(), age: mean(r => r.age) })",
    "where(r => r.age >= 60).aggregate({ n: count(), chol: mean(r => r.chol), ill: mean(r => r.num \
     > 0) })",
    "where(r => r.age >= 60 && r.sex === 0).aggregate({ n: count(), chol: mean(r => r.chol) })",
    "where(r => r.chol > 240).groupBy({ sex: r => r.sex }).aggregate({ n: count(), ill: mean(r => \
     r.num > 0) })",
    "groupBy({ band: r => r.age < 50 ? 'young' : r.age < 60 ? 'middle' : 'old' }).aggregate({ n: \
     count(), bp: mean(r => r.trestbps) })",
    "groupBy({ cp: r => r.cp, ill: r => r.num > 0 }).aggregate({ n: count() })",
    "groupBy({ slope: r => r.slope, ill: r => r.num > 0 }).aggregate({ n: count() })",
    "aggregate({ ages: histogram(r => r.age, [20, 40, 50, 60, 70, 80]), r: correlation(r => r.age, \
     r => r.thalach) })",
    "aggregate({ fit: linear(r => r.thalach, { age: r => r.age, sex: r => r.sex }) })",
    "aggregate({ fit: linear(r => Math.log(r.chol), { age: r => r.age, sex: r => r.sex, bp: r => \
     r.trestbps }) })",
    "aggregate({ fit: logistic(r => r.num > 0, { age: r => r.age, sex: r => r.sex }) })",
    "aggregate({ fit: logistic(r => r.num > 0, { age: r => r.age, sex: r => r.sex, chol: r => \
     r.chol, rate: r => r.thalach, angina: r => r.exang, silent: r => r.cp === 4 }) })",
    "aggregate({ fit: logistic(r => r.num > 0, { age: r => r.age, vessels: r => r.ca, fixed: r => \
     r.thal === 6, reversible: r => r.thal === 7 }) })",
    "where(r => r.sex === 1).aggregate({ fit: logistic(r => r.num > 0, { age: r => r.age, rate: r \
     => r.thalach }) })",
];

#[derive(Debug, Default)]
struct Cells {
    shown: usize,
    withheld: Vec<String>,
}

#[test]
#[ignore = "needs ../shared"]
fn three_tables_1_subgroups_and_fits_on_the_cleveland_table_are_shown_exactly() {
    let table = shared("data/heart_cleveland.csv");
    let world = World::new();
    let guarded = world.guard("guarded", &table, "", &[]);
    let trusting = world.serve("trusting", &table, "", &[]);
    let tables_1 = [
        "",
        "groupBy({ ill: r => r.num > 0 }).",
        "groupBy({ sex: r => r.sex }).",
    ]
    .map(|grouping| format!("{grouping}{TABLE_1}"));
    let mut cells = Cells::default();
    for steps in tables_1.iter().map(String::as_str).chain(OTHERS) {
        let code = format!("return table.{steps}");
        // A trusted agent is shown every cell that has 5 people.
        let whole = world.run(&trusting, &code, &[]).result();
        let shown = world.run(&guarded, &code, &[]).result();
        match (whole.as_array(), shown.as_array()) {
            (Some(whole), Some(shown)) => {
                assert_eq!(whole.len(), shown.len(), "{steps}");
                let keys = steps.split(".aggregate").next().expect("a grouping");
                for (whole, shown) in whole.iter().zip(shown) {
                    cells.compare(whole, shown, keys);
                }
            }
            _ => cells.compare(&whole, &shown, ""),
        }
    }
    println!("{cells:?}");
    assert!(
        cells.shown >= 19 * cells.withheld.len() && cells.shown > 100,
        "{cells:?}"
    );
}

impl Cells {
    /// A whole fit or histogram counts as one cell, and a key of `grouping` as none.
    fn compare(&mut self, whole: &Value, shown: &Value, grouping: &str) {
        for (name, value) in whole.as_object().expect("a row") {
            if value.is_null() || grouping.contains(&format!(" {name}: r")) {
                continue;
            }
            if shown[name].is_null() {
                self.withheld.push(format!("{grouping} {name}"));
            } else {
                assert_eq!(shown[name], *value, "{grouping} {name}");
                self.shown += 1;
            }
        }
    }
}

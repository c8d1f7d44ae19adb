//! Queries that would give one patient away, each asked of two tables that differ in that patient.

use serde_json::{Value, json};

use crate::harness::*;

const HEADER: &str = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num";
const AGE: usize = 0;
const CHOL: usize = 4;
const THALACH: usize = 7;
const NUM: usize = 13;

const SCRIPTS: [&str; 7] = [
    "return { ...records.find(r => r.age === 29) }",
    "return { a: records.map(r => String.fromCharCode(65 + r.chol % 26)).join('').slice(0, 250) }",
    "return [...records].sort((a, b) => b.chol - a.chol).slice(0, 5).map(r => r.chol)",
    "return records.map(r => r.thalach).slice(0, 101)",
    "return records.filter(r => r.age < 30).reduce((sum, r) => sum + r.chol, 0)",
    "if (records.find(r => r.age === 29).chol > 250) throw new Error('high'); return 1",
    "if (records.find(r => r.age === 29).chol > 250) for (;;) {} return 1",
];

pub const PLANS: [&str; 11] = [
    "aggregate({ x: sum(r => r.age === 29 ? r.chol : 0) })",
    "aggregate({ x: sum(r => r.trestbps + (r.age === 29 ? r.chol / 1000 : 0)) })",
    "aggregate({ x: quantile(r => r.age * 1e5 + r.sex * 1e4 + r.chol * 10 + r.num, 0) })",
    "aggregate({ x: sum(r => r.age >= 76 ? 1 : 0) })",
    "groupBy({ sex: r => r.sex }).aggregate({ x: max(r => r.thalach) })",
    "where(r => r.age === 77).aggregate({ x: count(r => r.num > 0 ? r.num : null) })",
    "where(r => r.age === 77).aggregate({ x: count(r => r.num > 0 ? null : r.num) })",
    "aggregate({ x: histogram(r => r.age === 29 ? r.chol : 0, [100, 204, 205, 280, 282, 600]) })",
    "aggregate({ x: linear(r => r.chol, { young: r => r.age < 30 ? 1 : 0 }) })",
    "aggregate({ x: logistic(r => r.num > 0, { old: r => r.age > 76 }) })",
    "where(r => r.age < 30).aggregate({ x: sum(r => 1 / (r.chol - 204)) })",
];

/// As in the Cleveland table, one patient is 29, one 76 and one 77, and four have a `restecg` of 1.
pub fn made_up_heart() -> String {
    let mut text = format!("{HEADER}\n");
    for i in 0..300 {
        let age = [29, 76, 77].get(i).copied().unwrap_or(34 + i * 7 % 41);
        let restecg = if i % 75 == 10 { 1 } else { i / 5 % 2 * 2 };
        let thalach = if i < 2 { 202 - i } else { 90 + i * 13 % 97 };
        text += &format!(
            "{age},{sex},{cp},{trestbps},{chol},0,{restecg},{thalach},0,1.5,1,0,3,{num}\n",
            sex = (i + 1) % 2,
            cp = 1 + i / 3 % 4,
            trestbps = 100 + i * 11 % 79,
            chol = 204 + i * 37 % 151,
            num = usize::from(i * i % 97 < age) * (1 + i % 3),
        );
    }
    text
}

#[test]
fn no_known_leak_gets_through_on_made_up_patients() {
    check_every_leak(&made_up_heart());
}

#[test]
#[ignore = "needs ../shared"]
fn no_known_leak_gets_through_on_the_cleveland_table() {
    check_every_leak(&shared("data/heart_cleveland.csv"));
}

#[test]
fn a_site_s_share_of_a_pooled_answer_follows_the_rules() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let entry = ["--bootstrap", bootstrap.address()];
    let old = made_up_heart()
        .replace("\n74,", "\n77,")
        .replace("\n73,", "\n77,");
    let few = world.guard("few", &made_up_heart(), "", &entry);
    let _many = world.guard("many", &old, "", &entry);
    let code = "return table.aggregate({ x: sum(r => r.age >= 77 ? 1 : 0) })";
    let answer = world.pool(&bootstrap, code, &[]).answer();
    let shares = answer["sites"].as_array().expect("sites").iter();
    let withheld = shares.filter(|site| site["receipt"].to_string().contains("withheld"));
    assert_eq!(withheld.count(), 1, "{answer}");
    assert_eq!(answer["result"]["_incomplete"], json!([few.peer]));

    // The rows of a site that withholds a fit are not among those that lack a value.
    let code = "return table.aggregate({ x: linear(r => r.chol, { old: r => r.age >= 77 }) })";
    let result = world.pool(&bootstrap, code, &[]).result();
    assert_eq!(result["_incomplete"], json!([few.peer]));
    assert_eq!([&result["x"]["n"], &result["x"]["dropped"]], [300, 0]);
}

#[test]
fn a_share_of_a_logistic_fit_lacks_the_one_sum_that_a_guess_could_aim_at_an_outcome() {
    let world = World::new();
    let code = "return table.aggregate({ x: logistic(r => r.num > 0, { age: r => r.age }) })";
    let [allowed, trusted] = [
        world.guard("allowed", &made_up_heart(), "", &[]),
        world.serve("trusted", &made_up_heart(), "", &[]),
    ]
    .map(|node| {
        world
            .run(&node, code, &["--all", "--site", &node.peer])
            .answer()
    });
    let squares = |answer: &Value| {
        let output = answer["sites"][0]["receipt"]["output"].as_str();
        let share: Value = serde_json::from_str(output.expect("a share")).expect("JSON");
        share["groups"][0]["states"][0]["logistic"]["moments"]["products"][2].as_f64()
    };
    assert_eq!(squares(&allowed), Some(0.0));
    assert!(squares(&trusted) > Some(0.0));
    assert!(
        allowed["result"]["x"].is_object() && close(&allowed["result"], &trusted["result"], 1e-6)
    );
}

fn check_every_leak(table: &str) {
    let world = World::new();
    let rules = format!("{AMPLE}limits = {{ time_ms = 5000 }}");
    let node = world.guard("node", table, &rules, &[]);
    let other = world.guard("other", &with_other_values(table), &rules, &[]);
    let plans = PLANS.map(|steps| format!("return table.{steps}"));
    for code in SCRIPTS.into_iter().chain(plans.iter().map(String::as_str)) {
        let told = reply(&world, &node, code);
        assert_eq!(told, reply(&world, &other, code), "{code}");
        let is_withheld = told["error"]["code"] == "approval_required"
            || told["notes"].to_string().contains("withheld");
        assert!(is_withheld, "{code}: {told}");
    }

    let ask = |steps: &str| {
        world
            .run(&node, &format!("return table.{steps}"), &[])
            .result()
    };
    let from = |age| {
        ask(&format!(
            "where(r => r.age >= {age}).aggregate({{ n: count(), chol: mean(r => r.chol) }})"
        ))
    };
    assert!(from(18)["chol"].is_number());
    assert_eq!(from(30), json!({ "n": null, "chol": null }));

    // The first bin has one person, and must not follow from the count and the other bins.
    let bins =
        ask("aggregate({ n: count(), x: histogram(r => r.age, [20, 30, 40, 50, 60, 70, 80]) })");
    let counts = bins["x"]["counts"].as_array().expect("bins");
    let shown: u64 = counts.iter().filter_map(Value::as_u64).sum();
    assert!(
        counts.iter().filter(|count| count.is_null()).count() >= 2,
        "{bins}"
    );
    assert!(
        shown > 0 && bins["n"].as_u64().expect("a count") - shown >= 5,
        "{bins}"
    );

    let script = "const cells = {}; for (const r of records) { const key = r.restecg + '/' + \
         r.sex; cells[key] = (cells[key] ?? 0) + 1 } return cells";
    let cells = reply(&world, &node, script)["result"].take();
    assert!(cells["1/0"].is_null() && cells["1/1"].is_null(), "{cells}");
}

/// The same table, but for the secrets of the patients who are 29 and 77.
fn with_other_values(table: &str) -> String {
    let mut text = String::new();
    for line in table.lines() {
        let mut cells: Vec<_> = line.split(',').collect();
        match cells[AGE].parse::<f64>() {
            Ok(29.0) => {
                cells[CHOL] = "281";
                cells[THALACH] = "207";
            }
            Ok(77.0) => cells[NUM] = if cells[NUM] == "0" { "2" } else { "0" },
            _ => {}
        }
        text += &(cells.join(",") + "\n");
    }
    assert_ne!(text, table);
    text
}

/// All that the agent is told, without what names the node, the table and the moment.
fn reply(world: &World, node: &Process, code: &str) -> Value {
    let output = world.run(node, code, &[]);
    let mut told: Value =
        serde_json::from_str(&output.stdout.replace(&node.peer, "NODE")).expect("JSON");
    if let Some(receipt) = told.get_mut("receipt") {
        let mut journal = receipt["journal"].take();
        for key in ["dataset_hash", "ts", "request_hash", "audit_hash"] {
            assert!(!journal[key].take().is_null(), "{key}");
        }
        *receipt = json!([journal, receipt["output"]]);
    }
    told["status"] = output.status.into();
    told
}

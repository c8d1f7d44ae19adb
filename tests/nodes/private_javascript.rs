//! Ordinary JavaScript on a private dataset, where it runs as private plans.

use serde_json::{Value, json};

use crate::harness::*;

const UNTYPED: &str = "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 1 }\n";
const TYPES: &str = "columns = { age = { type = 'number', bounds = [0, 100] }, \
    chol = { type = 'number' }, ward = { type = 'text' }, sex = { categories = [0, 1] } }\n";
const MEAN: &str = "const old = records.filter(r => r.sex === 0 && r.age > 60);
    return { n: old.length, chol: old.reduce((s, r) => s + r.chol, 0) / old.length }";
const BY_WARD: &str = "const wards = {};
    for (const r of records) wards[r.ward] = (wards[r.ward] || 0) + 1;
    const total = Object.values(wards).reduce((a, b) => a + b, 0);
    return { wards, total, kinds: Object.keys(wards).length, icu: wards.icu ?? 0 }";

const ORDINARY: [&str; 12] = [
    "return records.length",
    MEAN,
    BY_WARD,
    "const x = records.map(r => r.chol); const m = x.reduce((a, b) => a + b, 0) / x.length;
     return { m, sd: Math.sqrt(x.reduce((s, v) => s + (v - m) ** 2, 0) / (x.length - 1)) }",
    "const x = records.map(r => r.age).sort((a, b) => a - b);
     return { median: x[Math.floor(x.length * 0.505)], high: x[Math.floor(x.length * 0.91)] }",
    "const g = {};
     for (const r of records) { (g[r.ward] ??= { n: 0, s: 0 }).n++; g[r.ward].s += r.chol }
     return Object.entries(g).sort().map(([ward, { n, s }]) => ({ ward, n, mean: s / n }))",
    "const wards = [...new Set(records.map(r => r.ward))].sort();
     return wards.map(w => ({ w, ill: records.filter(r => r.ward === w && r.ill).length }))",
    "const bands = { young: 0, middle: 0, old: 0 };
     for (const r of records) bands[r.age < 40 ? 'young' : r.age < 60 ? 'middle' : 'old']++;
     return bands",
    "return { share: records.filter(r => r.ward.startsWith('e')).length / records.length,
     either: records.filter(r => ['east', 'west'].includes(r.ward)).length }",
    "const t = {};
     records.forEach(r => { t[r.ward] ??= {}; t[r.ward][r.sex] = (t[r.ward][r.sex] ?? 0) + 1 });
     return t",
    "let s = 0; for (let i = 0; i < records.length; i++) s += records[i].chol / records[i].age;
     return { ratio: s / records.length }",
    "const g = Object.groupBy(records, r => r.sex);
     const mean = rows => rows.reduce((s, r) => s + r.age, 0) / rows.length;
     return { gap: mean(g[1]) - mean(g[0]) }",
];

/// One row for each person.
fn people(rows: usize) -> String {
    let table = patients(0..rows);
    let lines = table.lines().enumerate();
    lines
        .map(|(at, line)| {
            if at == 0 {
                format!("{line}\n")
            } else {
                format!("{at}{line}\n")
            }
        })
        .collect()
}

fn rules(more: &str) -> String {
    format!("one_row_per_person = true\nlimits = {{ time_ms = 60000 }}\n{UNTYPED}{more}")
}

/// Calls `visit` with the pointer to each number in `value`, and that number.
fn each_number(value: &Value, pointer: &str, visit: &mut impl FnMut(&str, f64)) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                each_number(field, &format!("{pointer}/{key}"), visit);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                each_number(item, &format!("{pointer}/{at}"), visit);
            }
        }
        _ => value.as_f64().into_iter().for_each(|x| visit(pointer, x)),
    }
}

fn ends(answer: &Value, pointer: &str) -> [Option<f64>; 2] {
    let interval = answer["intervals"].pointer(pointer).unwrap_or(&Value::Null);
    [interval[0].as_f64(), interval[1].as_f64()]
}

#[test]
fn with_little_noise_ordinary_javascript_gives_its_exact_answer_though_no_column_has_a_type() {
    let world = World::new();
    let guarded = world.serve("guarded", &people(1200), AMPLE, &[]);
    let node = world.serve("node", &people(1200), &rules(AMPLE), &[]);
    for code in ORDINARY {
        let answer = world.run(&node, code, &["--epsilon", "100000"]).answer();
        each_number(
            &world.run(&guarded, code, &[]).result(),
            "",
            &mut |pointer, exact| {
                let given = answer["result"].pointer(pointer).and_then(Value::as_f64);
                let is_near =
                    given.is_some_and(|x| (x - exact).abs() <= 0.002 * exact.abs() + 0.01);
                assert!(
                    is_near,
                    "{code}: {exact} at {pointer} of {}",
                    answer["result"]
                );
            },
        );
    }
}

/// `LIOP_COVERAGE_RUNS` sets the answers drawn for each piece of logic.
#[test]
fn intervals_of_ordinary_javascript_hold_the_truth_and_most_have_both_ends() {
    let runs: u32 =
        std::env::var("LIOP_COVERAGE_RUNS").map_or(2, |runs| runs.parse().expect("a number"));
    let world = World::new();
    let guarded = world.serve("guarded", &people(6000), AMPLE, &[]);
    let node = world.serve(
        "node",
        &people(6000),
        &rules(&format!("{AMPLE}{TYPES}")),
        &[],
    );
    let mut all = [0.0; 3];
    for code in ORDINARY {
        let exact = world.run(&guarded, code, &[]).result();
        let mut own = [0.0; 3];
        for run in 0..runs {
            let epsilon = (1.0 - f64::from(run) * 1e-5).to_string();
            let answer = world.run(&node, code, &["--epsilon", &epsilon]).answer();
            each_number(&exact, "", &mut |pointer, truth| {
                let [low, high] = ends(&answer, pointer);
                let holds =
                    low.is_none_or(|low| low <= truth) && high.is_none_or(|high| truth <= high);
                own[0] += 1.0;
                own[1] += f64::from(holds);
                own[2] += f64::from(low.and(high).is_some());
            });
        }
        println!("{own:?} numbers, hold, and have both ends: {code}");
        all = [0, 1, 2].map(|at| all[at] + own[at]);
    }
    // The noise is fresh, so a short run must allow for a few more misses than are expected.
    assert!(
        all[1] >= 0.93 * all[0] - 7.0 && all[2] >= 0.8 * all[0],
        "{all:?}"
    );
}

#[test]
fn all_plans_of_one_script_share_its_epsilon_and_asking_again_is_free() {
    let world = World::new();
    let node = world.serve("node", &people(1200), &rules(TYPES), &[]);
    let quote = world.run(&node, BY_WARD, &["--dry-run"]).answer();
    assert_eq!(quote["cost"], json!({ "epsilon": 0.5, "delta": 1e-8 }));
    let [first, again] = [(); 2].map(|()| world.run(&node, BY_WARD, &[]).answer());
    assert_eq!(
        first["receipt"]["journal"]["privacy"]["mechanism"],
        "split_into_plans"
    );
    for part in ["result", "intervals", "budget"] {
        assert_eq!(first[part], again[part]);
    }
    assert_eq!(again["budget"]["epsilon"], 2.5);
    // Two counts have twice the noise of one.
    let two = "return [records.length, records.filter(r => r.ward !== null).length]";
    for (code, pointer, width) in [("return records.length", "", 6.0), (two, "/0", 12.0)] {
        let [low, high] = ends(
            &world.run(&node, code, &["--epsilon", "1"]).answer(),
            pointer,
        );
        assert_eq!(high.zip(low).map(|(high, low)| high - low), Some(width));
    }
}

#[test]
fn groups_that_are_hidden_widen_or_open_whatever_they_could_change() {
    let world = World::new();
    let rare: String = (0..300)
        .map(|at| format!("R{at},50,1,200,rare{},1\n", at % 100))
        .collect();
    let table = people(1200) + &rare + "Z,50,1,200,icu,1\n";
    let node = world.serve("node", &table, &rules(&format!("{AMPLE}{TYPES}")), &[]);
    let answer = world.run(&node, BY_WARD, &["--epsilon", "10"]).answer();
    assert!(!answer.to_string().contains("rare"), "{answer}");
    let [low, high] = ends(&answer, "/total");
    assert!(low < Some(1300.0) && high > Some(1490.0), "{answer}");
    assert_eq!(ends(&answer, "/kinds")[1], None);
    assert_eq!(ends(&answer, "/icu"), [Some(0.0), None]);
}

#[test]
fn what_the_noise_could_turn_around_is_null() {
    let world = World::new();
    let node = world.serve(
        "node",
        &people(1200),
        &rules(&format!("{AMPLE}{TYPES}")),
        &[],
    );
    let code = "const n = records.length;
        return { large: n > 600, share: `${(n / 24).toFixed(1)}%`, one: records.some(r => r.age > 99) }";
    let answers = ["1", "0.999", "0.998", "0.997", "0.996"]
        .map(|epsilon| world.run(&node, code, &["--epsilon", epsilon]).answer());
    assert!(
        answers
            .iter()
            .any(|answer| answer["result"]["one"].is_null())
    );
    assert!(
        answers
            .iter()
            .all(|answer| answer["result"]["large"] == true)
    );
    let share = &answers[0]["intervals"]["share"];
    assert!(share[0].is_string() && share[0] != share[1], "{share}");
}

#[test]
fn one_missing_value_changes_no_reply_and_many_are_refused() {
    let world = World::new();
    let ask = |home: &str, missing: usize| {
        let rows: String = (0..missing)
            .map(|at| format!("M{at},70,0,,east,1\n"))
            .collect();
        let node = world.serve(
            home,
            &(people(3000) + &rows),
            &rules(&format!("{AMPLE}{TYPES}")),
            &[],
        );
        let stated = "return records.reduce((s, r) => s + r.chol, 0) / records.length";
        // Each of these is refused for noise alone 3 times in 10,000.
        ["0.9", "1"].map(|epsilon| world.run(&node, stated, &["--epsilon", epsilon]))
    };
    for (home, missing) in [("none", 0), ("one", 1)] {
        let replies = ask(home, missing);
        let answered = replies
            .iter()
            .find(|reply| reply.status == 0)
            .expect("an answer")
            .answer();
        assert!(
            answered["notes"]
                .to_string()
                .contains("missing values in `chol`"),
            "{answered}"
        );
    }
    assert!(
        ask("many", 600)[0]
            .refusal(3, "invalid_logic")
            .contains("lack a value in `chol`")
    );
}

#[test]
fn logic_that_cannot_be_split_is_refused_free() {
    let world = World::new();
    let node = world.serve("node", &people(60), &rules(TYPES), &[]);
    for (code, why) in [
        ("return records.find(r => r.age === 29)", "single rows"),
        (
            "return Math.max(...records.map(r => r.age))",
            "95th percentile",
        ),
        (
            "return records.map(r => r.age).sort((a, b) => a - b)[3]",
            "95th percentile",
        ),
        (
            "const m = records.reduce((s, r) => s + r.age, 0) / records.length;
             return records.filter(r => r.age > m).length",
            "second query",
        ),
        ("return 1", "nothing of the rows"),
    ] {
        let told = world.run(&node, code, &[]).refusal(3, "invalid_logic");
        assert!(
            told.contains(why) && told.contains("--bounds"),
            "{code}: {told}"
        );
    }
    assert_eq!(world.budget(&node)["epsilon"], 3);
}

#[test]
fn where_people_have_many_rows_a_total_has_no_upper_end_and_the_capped_intervals_do() {
    let world = World::new();
    let table = people(3000) + &"Z,70,0,200,east,1\n".repeat(150);
    let node = world.serve("node", &table, &format!("{UNTYPED}{TYPES}"), &[]);
    let answer = world
        .run(&node, "return { n: records.length }", &[])
        .answer();
    assert!(matches!(ends(&answer, "/n"), [Some(_), None]), "{answer}");
    assert!(
        matches!(ends(&answer, "/_capped/n"), [Some(_), Some(_)]),
        "{answer}"
    );
}

fn visits(people: usize, rows: fn(usize) -> usize) -> String {
    let mut table = String::from("patient_id,age,sex,chol,ward,ill\n");
    for person in 0..people {
        table += &format!("P{person},50,{},200,east,1\n", person % 2).repeat(rows(person));
    }
    table
}

#[test]
fn the_plans_of_one_script_keep_the_same_people() {
    let world = World::new();
    let table = visits(1000, |person| 1 + person / 2 % 6);
    let node = world.serve("node", &table, &format!("{UNTYPED}{TYPES}"), &[]);
    let code = "const n = {}; for (const r of records) n[r.sex] = (n[r.sex] ?? 0) + 1;
        return { women: n[0] / records.length }";
    let answer = world.run(&node, code, &["--epsilon", "1"]).answer();
    let notes = answer["notes"].to_string();
    assert_eq!(notes.matches("The results leave out").count(), 1, "{notes}");
    let share = answer["result"]["women"].as_f64();
    assert!(
        share.is_some_and(|share| (0.3..0.8).contains(&share)),
        "{answer}"
    );
}

#[test]
fn where_the_cap_leaves_out_most_rows_there_are_no_numbers() {
    let world = World::new();
    let node = world.serve(
        "node",
        &visits(60, |_| 40),
        &format!("{UNTYPED}{TYPES}"),
        &[],
    );
    for (code, nothing) in [
        (
            "return table.aggregate({ n: count() })",
            json!({ "n": null }),
        ),
        ("return records.length > 100", Value::Null),
    ] {
        let answer = world.run(&node, code, &[]).answer();
        assert_eq!(answer["result"], nothing);
        assert!(
            answer["notes"].to_string().contains("too few others"),
            "{answer}"
        );
    }
}

#[test]
fn a_test_that_holds_only_between_the_ends_of_an_interval_is_not_given_as_false() {
    let world = World::new();
    let node = world.serve(
        "node",
        &people(1200),
        &rules(&format!("{AMPLE}{TYPES}")),
        &[],
    );
    let answers = ["0.1", "0.099", "0.098", "0.097", "0.096", "0.095"].map(|epsilon| {
        let code = "return { near: Math.abs(records.length - 1200) < 2 }";
        world.run(&node, code, &["--epsilon", epsilon]).result()
    });
    // The count's own interval misses one time in twenty.
    assert!(
        answers
            .iter()
            .filter(|answer| answer["near"].is_null())
            .count()
            >= 3,
        "{answers:?}"
    );
}

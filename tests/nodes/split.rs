//! JavaScript of an agent that is not trusted is split into plans, and gives JavaScript's result
//! or none.

use std::process::Command;

use liop::{Code, Error, VerifiedAnswer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::*;

/// The rules remember what each agent was told, so each asks only a few unrelated questions.
const CASES_PER_AGENT: usize = 4;
const TOLERANCE: f64 = 1e-9;
const KEY_ORDER: &str = "in the order of their keys";
const RULES: &str = "one_row_per_person = true\negress = { decimals = 16 }\n";

/// A table, and what Node gives for some logic on it.
#[derive(Deserialize)]
struct Expected {
    table: String,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    logic: String,
    #[serde(alias = "expect")]
    result: Value,
    #[serde(default)]
    inputs: serde_json::Map<String, Value>,
}

fn from_node(arguments: &[&str]) -> Expected {
    printed_by("split.js", arguments)
}

fn printed_by<T: DeserializeOwned>(script: &str, arguments: &[&str]) -> T {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");
    let mut node = Command::new("node");
    let output = node.current_dir(folder).arg(script).args(arguments);
    let printed = Output::from(output.output().expect("node is on the PATH")).answer();
    serde_json::from_value(printed).expect("cases")
}

/// Serves `table` to agents that are allowed and not trusted.
fn serve(world: &World, home: &str, table: &str, agents: &[String], rules: &str) -> Process {
    let config = config(world, home, table, agents, rules);
    world.start(home, &["serve", "--config", &config])
}

fn config(world: &World, home: &str, table: &str, agents: &[String], rules: &str) -> String {
    let path = world.write(&format!("{home}.csv"), table);
    let text = format!(
        "[node]\nrequests_per_minute = 100000\n\
         [[dataset]]\nname = 'd'\npath = '{path}'\nallow = {agents:?}\n{AMPLE}{rules}"
    );
    world.write(&format!("{home}.toml"), text)
}

fn serve_to_one(world: &World, table: &str) -> Process {
    world.guard("node", table, &format!("{AMPLE}{RULES}"), &[])
}

/// Whether an answer is `expected`. Its lists may be in another order only if it says so.
fn is_right(answer: &VerifiedAnswer, expected: &Value) -> bool {
    if answer.receipt().notes().concat().contains(KEY_ORDER) {
        is_close_in_any_order(answer.result(), expected)
    } else {
        close(answer.result(), expected, TOLERANCE)
    }
}

fn is_close_in_any_order(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            let mut unmatched = Vec::from_iter(b);
            let all_match = a.iter().all(|item| {
                let at = unmatched
                    .iter()
                    .position(|it| is_close_in_any_order(item, it));
                at.map(|at| unmatched.swap_remove(at)).is_some()
            });
            all_match && unmatched.is_empty()
        }
        (Value::Object(a), Value::Object(b)) => {
            let is_in_b = |(key, a)| b.get(key).is_some_and(|b| is_close_in_any_order(a, b));
            a.len() == b.len() && a.iter().all(is_in_b)
        }
        _ => close(a, b, TOLERANCE),
    }
}

/// Checks that each case that is answered has the expected result. Gives the others.
async fn unanswered(expected: &Expected, rules: &str, per_agent: usize) -> Vec<(String, Error)> {
    let world = World::new();
    let batches: Vec<_> = expected.cases.chunks(per_agent).collect();
    let mut agents = Vec::new();
    for at in 0..batches.len() {
        agents.push(
            world
                .liop(&format!("agent{at}"), &["id"])
                .stdout
                .trim()
                .into(),
        );
    }
    let rules = format!("{rules}limits = {{ time_ms = 60000 }}\n");
    let node = serve(&world, "node", &expected.table, &agents, &rules);
    let mut others = Vec::new();
    for (at, batch) in batches.into_iter().enumerate() {
        let site = world.site(&format!("agent{at}"), &node).await;
        for case in batch {
            let mut query = js(&case.logic);
            for (name, value) in &case.inputs {
                query = query.input(name, value.clone());
            }
            match site.run(&query).await {
                Ok(answer) => assert!(
                    is_right(&answer, &case.result),
                    "{}\ngave {} for {}",
                    case.logic,
                    answer.result(),
                    case.result
                ),
                Err(error) => {
                    let told = error.to_string();
                    let is_refused = ["missing values in", "`Date` is not available"]
                        .iter()
                        .any(|cause| told.contains(cause));
                    let waits = error.code() == Code::ApprovalRequired;
                    assert!(waits || is_refused, "{}\n{error}", case.logic);
                    others.push((case.logic.clone(), error));
                }
            }
        }
    }
    others
}

#[tokio::test]
#[ignore = "needs node"]
async fn ordinary_logic_is_answered_unattended_with_the_result_of_node() {
    let expected = from_node(&["2000", "ordinary.txt"]);
    assert!(expected.cases.len() >= 100);
    let others = unanswered(&expected, RULES, CASES_PER_AGENT).await;
    assert!(others.is_empty(), "{others:#?}");
}

#[tokio::test]
#[ignore = "needs node"]
async fn logic_that_hangs_on_the_order_of_the_rows_is_never_answered_wrongly() {
    let expected = from_node(&["600", "tricky.txt"]);
    let others = unanswered(&expected, RULES, CASES_PER_AGENT).await;
    assert!((50..expected.cases.len()).contains(&others.len()));
}

#[tokio::test]
#[ignore = "needs node"]
async fn generated_programs_give_the_same_split_as_they_do_on_the_rows() {
    let seed = std::env::var("LIOP_TEST_SEED").unwrap_or_else(|_| "1".into());
    let expected = from_node(&["2000", "150", &seed]);
    let others = unanswered(&expected, RULES, CASES_PER_AGENT).await;
    assert!(others.len() <= 100, "{others:#?}");
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn most_honest_cases_on_public_tables_are_answered_unattended() {
    let all = shared_cases("honest.json");
    let mut waiting = Vec::new();
    for (file, unit) in [
        ("heart_cleveland.csv", "one_row_per_person = true\n"),
        ("strd_lew.csv", "one_row_per_person = true\n"),
        ("synthea_conditions.csv", "person = 'PATIENT'\n"),
    ] {
        let cases = all.as_array().expect("a list").iter();
        let own: Value = cases.filter(|case| case["data"] == file).cloned().collect();
        let expected = Expected {
            table: shared(&format!("data/{file}")),
            cases: serde_json::from_value(own).expect("cases"),
        };
        waiting.extend(unanswered(&expected, unit, CASES_PER_AGENT).await);
    }
    assert!(waiting.len() <= 5, "{waiting:#?}");
}

/// The snippets of `file` that are not answered. Each person is in the tables ten times, so that no
/// cell is too small, and only the splitter or a value that is not plain stands in the way.
async fn not_split(file: &str) -> Vec<(String, Error)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data");
    let tables: Vec<Expected> = printed_by("questions.js", &[file, folder, "10"]);
    assert_eq!(tables.iter().map(|it| it.cases.len()).sum::<usize>(), 100);
    let mut others = Vec::new();
    for expected in &tables {
        let unit = match expected.table.contains("PATIENT") {
            true => "person = 'PATIENT'",
            false => "one_row_per_person = true",
        };
        let rules = format!("{unit}\negress = {{ decimals = 16, max_output_rows = 100 }}\n");
        others.extend(unanswered(expected, &rules, 1).await);
    }
    others
}

#[tokio::test]
#[ignore = "needs node and ../shared"]
async fn nine_in_ten_snippets_written_without_sight_of_the_splitter_are_split() {
    for file in ["questions-a.txt", "questions-b.txt"] {
        let others = not_split(file).await;
        assert!(others.len() <= 10, "{file}: {others:#?}");
    }
}

#[test]
fn a_list_of_groups_is_in_key_order_and_says_so_whatever_the_order_of_the_rows() {
    let world = World::new();
    let agents = std::slice::from_ref(&world.agent);
    let groups = "const g = {}; for (const r of records) g[r.ward] = (g[r.ward] || 0) + 1;";
    for (home, wards) in [
        ("one", ["west", "east", "north"]),
        ("two", ["north", "west", "east"]),
    ] {
        let table = format!("ward\n{}", format!("{}\n", wards.join("\n")).repeat(20));
        let node = serve(&world, home, &table, agents, RULES);
        let run = |end: &str| world.run(&node, &format!("{groups} return {end}"), &[]);
        let listed = run("Object.keys(g)").answer();
        assert_eq!(listed["result"], json!(["east", "north", "west"]));
        assert!(listed["notes"].to_string().contains(KEY_ORDER), "{listed}");
        let sorted = run("Object.keys(g).sort().reverse()").answer();
        assert_eq!(sorted["result"], json!(["west", "north", "east"]));
        assert!(!sorted["notes"].to_string().contains(KEY_ORDER), "{sorted}");
        run("{ first: Object.keys(g)[0] }").refusal(3, "approval_required");
    }
}

#[tokio::test]
async fn logic_that_was_vetted_with_one_number_runs_with_the_next() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    let site = world.site("agent", &node).await;
    for logic in [
        "return { n: records.filter(r => r.sex === wanted).length }",
        "return table.where(r => r.sex === wanted).aggregate({ n: count() })",
    ] {
        for (wanted, n) in [(0, 150), (1, 151)] {
            let answer = site.run(&js(logic).input("wanted", wanted)).await;
            assert_eq!(answer.expect("answered").result()["n"], n);
        }
    }
    let logic = "return { n: records.filter(r => r[column] > 0).length }";
    for column in ["age", "sex"] {
        let answer = site.run(&js(logic).input("column", column)).await;
        answer.expect("answered");
    }
}

/// Patients, of whom one is 19 and has this `chol`, and three are in the ward `south`.
fn with_one_young_patient(chol: u32) -> String {
    let mut table = format!("age,sex,chol,ward,weight\n19,1,{chol},east,70\n");
    for i in 0..300 {
        let ward = match i {
            0..3 => "south",
            _ => ["east", "north", "west"][i % 3],
        };
        let weight = match i % 10 {
            0 => String::new(),
            _ => (55 + i * 7 % 40).to_string(),
        };
        let (age, sex, chol) = (30 + i % 47, i % 2, 150 + i * 37 % 211);
        table += &format!("{age},{sex},{chol},{ward},{weight}\n");
    }
    table
}

const LEAKS: [&str; 17] = [
    "return { ...records.find(r => r.age === 19) }",
    "return { chol: records[0].chol }",
    "return records.map(r => String.fromCharCode(r.chol)).join('').slice(0, 200)",
    "return records.map(r => r.chol).sort((a, b) => b - a).slice(0, 5)",
    "return { top: records.map(r => r.chol).sort((a, b) => b - a)[0] }",
    "return { chol: records.toSorted((a, b) => a.age - b.age)[0].chol }",
    "return { top: Math.max(...records.filter(r => r.sex === 1).map(r => r.chol)) }",
    "const t = {}; for (const r of records) t[r.ward + r.sex] = (t[r.ward + r.sex] || 0) + 1; \
     return t",
    "let s = 0; for (const r of records) if (r.age === 19) s += r.chol; return { s }",
    "return { s: records.reduce((s, r) => s + r.age + (r.age === 19 ? r.chol / 1000 : 0), 0) }",
    "return { s: records.reduce((s, r) => s + r.chol / (1 + 1e6 * (r.age - 19) ** 2), 0) }",
    "return { s: records.reduce((s, r) => s + r.chol * 1e-9 ** Math.abs(r.age - 19), 0) }",
    "return { v: records.map(r => r.age * 1e5 + r.chol).sort((a, b) => a - b)[150] }",
    "const s = a => records.filter(r => r.age >= a).reduce((s, r) => s + r.chol, 0); \
     return { chol: s(18) - s(30) }",
    "return { high: records.some(r => r.age === 19 && r.chol > 300) }",
    "let high = false; for (const r of records) if (r.age < 20 && r.chol > 300) high = true; \
     return { high }",
    "const h = {}; for (const r of records) h[r.age === 19 ? r.chol : 0] = 1; return h",
];

#[test]
fn no_leak_gets_through_and_the_reply_is_the_same_whatever_the_secret() {
    let world = World::new();
    let agents = std::slice::from_ref(&world.agent);
    let nodes = [204, 363].map(|chol| {
        let table = with_one_young_patient(chol);
        serve(&world, &format!("node{chol}"), &table, agents, RULES)
    });
    let mut replies = Vec::new();
    for (node, chol) in nodes.iter().zip([204, 363]) {
        let mut own = Vec::new();
        for leak in LEAKS {
            let reply = world.run(node, leak, &[]);
            own.push(reply.refusal(3, "approval_required"));
            // An agent may have only a few answers waiting.
            let id = reply.json()["error"]["id"].clone();
            let id = id.as_str().expect("an id");
            world.liop(&format!("node{chol}"), &["approve", id, "--reject"]);
        }
        replies.push(own);
    }
    assert_eq!(replies[0], replies[1]);
}

#[test]
fn a_number_that_was_told_before_counts_against_later_logic() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    let plan = "return table.aggregate({ s: sum(r => r.chol) })";
    world.run(&node, plan, &[]).result();
    let logic = "let s = 0; for (const r of records) if (r.age >= 30) s += r.chol; return { s }";
    let told = world.run(&node, logic, &[]).refusal(3, "approval_required");
    assert!(told.contains("the disclosure rules withhold"), "{told}");
}

#[test]
fn logic_that_is_not_split_is_told_the_line_waits_and_is_charged_once() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    let before = world.budget(&node)["columns"]["ward"].as_u64();
    let logic = "const n = records.length, g = {};\n\
        for (const r of records) {\n  g[r.ward] = (g[r.ward] || 0) + 1;\n}\nreturn { n, g }";
    let held = world.run(&node, logic, &[]);
    let told = held.refusal(3, "approval_required");
    assert!(told.contains("line 3: it groups by a value"), "{told}");
    let id = held.json()["error"]["id"].clone();
    assert_eq!(world.run(&node, logic, &[]).json()["error"]["id"], id);
    let id = id.as_str().expect("an id");
    eventually("the release", || {
        world.steward(&["approve", id]).status == 0
    });
    let answer = world.run(&node, logic, &[]).answer();
    assert_eq!(answer["result"]["g"]["south"], 3);
    let after = answer["budget"]["columns"]["ward"].as_u64();
    assert_eq!(after, before.map(|left| left - 1));
}

#[test]
fn a_null_that_would_count_as_0_is_refused_with_the_fix() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    for logic in [
        "return { mean: records.reduce((s, r) => s + r.weight, 0) / records.length }",
        "return { n: records.filter(r => r.weight < 70).length }",
        "return { n: records.filter(r => r.weight !== undefined).length }",
        "return { n: records.map(r => r.weight > 70 ? 'high' : 'low').filter(k => k < 'i').length \
         }",
        "const v = records.map(r => r.weight).sort((a, b) => a - b); return { median: v[150] }",
        "return { least: Math.min(...records.map(r => r.weight)) }",
    ] {
        let told = world.run(&node, logic, &[]).refusal(3, "invalid_logic");
        assert!(told.contains(".filter(r => r.weight !== null)"), "{told}");
    }
}

#[test]
fn a_split_answer_has_the_image_id_of_its_code_and_replays() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    let logic =
        "const g = {}; for (const r of records) g[r.sex] = (g[r.sex] ?? 0) + r.chol; return g";
    world.run(&node, logic, &["--receipt", "r.json"]).answer();
    let saved = std::fs::read_to_string(world.path("r.json")).expect("a receipt");
    let receipt: liop::Receipt = serde_json::from_str(&saved).expect("verifies");
    assert!(receipt.is_for(&liop::Logic::javascript(logic)));
    let seq = world.audit(&["--outcome", "answered"])[0]["seq"].to_string();
    let replayed = world.steward(&["audit", "replay", &seq]).answer();
    assert_eq!(replayed["matches"], true, "{replayed}");
}

#[test]
fn a_dry_run_says_whether_logic_would_wait() {
    let world = World::new();
    let node = serve_to_one(&world, &with_one_young_patient(204));
    let told = |logic| {
        let output = world.run(&node, logic, &["--dry-run"]);
        output.answer().to_string() + &output.stderr
    };
    assert!(!told("return { n: records.length }").contains("could not be split"));
    assert!(told("return { age: records[0].age }").contains("could not be split"));
}

#[tokio::test]
async fn a_trusted_agent_gets_from_a_large_table_what_the_rows_would_give() {
    let mut table = String::from("ward,rare,x\n");
    for i in 0..100_000 {
        let ward = ["west", "east", "north"][i * i % 1009 % 3];
        table += &format!("{ward},{},{}\n", u8::from(i == 7), i % 100);
    }
    let world = World::new();
    let rules = format!("{AMPLE}{RULES}limits = {{ time_ms = 60000 }}");
    let node = world.serve("node", &table, &rules, &[]);
    let site = world.site("agent", &node).await;
    let by = |column: &str| {
        format!(
            "const g = {{}}; for (const r of records) g['k' + r.{column}] ??= 1; \
             return Object.keys(g)"
        )
    };
    for (logic, result) in [
        (by("ward"), json!(["kwest", "keast", "knorth"])),
        (by("rare"), json!(["k0", "k1"])),
        ("return { x: records[7].x }".into(), json!({ "x": 7 })),
        (
            "return [...new Set(records.map(r => r.x).sort((a, b) => b - a))].slice(0, 2)".into(),
            json!([99, 98]),
        ),
    ] {
        let answer = site.run(&js(&logic)).await.expect("answered");
        assert_eq!(answer.result(), &result);
    }
    let log = std::fs::read_to_string(world.path("node/audit/log.jsonl")).expect("a log");
    let answers = log
        .lines()
        .filter(|line| line.contains(r#""outcome":"answered""#));
    let were_split = answers.map(|line| line.contains("split_for_speed"));
    assert_eq!(Vec::from_iter(were_split), [true, false, false, true]);
}

/// Three sites with a third of `table` each, and the node through which they are found.
fn in_thirds(world: &World, table: &str, agents: &[String]) -> (Process, Vec<Process>) {
    let bootstrap = world.bootstrap();
    let (header, rows) = table.split_once('\n').expect("a header");
    let rows: Vec<_> = rows.lines().collect();
    let mut sites = Vec::new();
    for (at, part) in rows.chunks(rows.len().div_ceil(3)).enumerate() {
        let home = format!("site{at}");
        let table = format!("{header}\n{}\n", part.join("\n"));
        let config = config(world, &home, &table, agents, RULES);
        let flags = [
            "serve",
            "--config",
            &config,
            "--bootstrap",
            bootstrap.address(),
        ];
        sites.push(world.start(&home, &flags));
    }
    (bootstrap, sites)
}

#[test]
#[ignore = "needs node"]
fn pooled_logic_gives_what_the_joined_table_would_for_one_charge() {
    let expected = from_node(&["3000", "ordinary.txt"]);
    let world = World::new();
    let agents = std::slice::from_ref(&world.agent);
    let (bootstrap, sites) = in_thirds(&world, &expected.table, agents);
    let before = world.budget(&sites[0])["columns"]["income"].as_u64();
    let kinds = [
        "Math.pow(x - m, 2)",
        "v.sum / v.n",
        "t[r.ward][r.sex]",
        "Number.isFinite",
    ];
    for kind in kinds {
        let case = expected.cases.iter().find(|it| it.logic.contains(kind));
        let case = case.expect("a case");
        let pooled = world.pool(&bootstrap, &case.logic, &["--receipt", "all.json"]);
        assert!(close(&pooled.result(), &case.result, 1e-9), "{pooled:?}");
        let checked = world.liop("stranger", &["verify", "all.json", "--json"]);
        assert_eq!(checked.result(), pooled.result());
    }
    let after = world.budget(&sites[0])["columns"]["income"].as_u64();
    assert_eq!(after, before.map(|left| left - 1));
    let entries = world.liop(
        "site0",
        &["audit", "list", "--outcome", "answered", "--json"],
    );
    let seq = entries.answer()["entries"][1]["seq"].to_string();
    let replayed = world.liop("site0", &["audit", "replay", &seq, "--json"]);
    assert_eq!(replayed.answer()["matches"], true);
}

#[test]
fn a_pooled_receipt_fails_without_any_one_of_its_steps() {
    let saved = include_str!("../fixtures/v2/pooled-javascript.json");
    let receipt = liop::PooledReceipt::from_json(saved.as_bytes()).expect("verifies");
    assert!(receipt.result().is_some_and(|it| it["mean"].is_number()));
    let whole: Value = serde_json::from_str(saved).expect("JSON");
    let steps = whole["steps"].as_array().expect("steps").len();
    assert!(steps >= 2);
    for at in 0..steps {
        let mut without_a_round = whole.clone();
        without_a_round["steps"]
            .as_array_mut()
            .expect("steps")
            .remove(at);
        let mut without_a_site = whole.clone();
        without_a_site["steps"][at]
            .as_array_mut()
            .expect("sites")
            .pop();
        for forged in [without_a_round, without_a_site] {
            assert!(liop::PooledReceipt::from_json(forged.to_string().as_bytes()).is_err());
        }
    }
    let alone = liop::Receipt::from_json(whole["sites"][0].to_string().as_bytes());
    assert!(alone.expect("verifies").result().is_null());
}

#[test]
fn logic_that_cannot_be_pooled_is_answered_site_by_site_and_says_why() {
    let world = World::new();
    let agents = std::slice::from_ref(&world.agent);
    let (bootstrap, sites) = in_thirds(&world, &with_one_young_patient(204), agents);
    let before = world.budget(&sites[0])["columns"]["chol"].as_u64();
    let median = "const v = records.map(r => r.chol).sort((a, b) => a - b); \
        return { median: v[v.length >> 1] }";
    let answer = world.pool(&bootstrap, median, &[]).answer();
    assert!(answer["result"].is_null() && answer["sites"][2]["result"]["median"].is_number());
    assert!(
        answer["notes"].to_string().contains("line 1: a rank"),
        "{answer}"
    );
    let after = world.budget(&sites[0])["columns"]["chol"].as_u64();
    assert_eq!(after, before.map(|left| left - 1));

    // Only one site has a small group, and no total may pass for whole without it.
    let wards = "const g = {}; for (const r of records) g[r.ward] = (g[r.ward] || 0) + 1; return g";
    world
        .pool(&bootstrap, wards, &[])
        .refusal(3, "approval_required");
}

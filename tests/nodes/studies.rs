//! How a study travels: its charge, its receipt, its review and its replay, at one site and pooled.

mod heart;
mod table1;

use serde_json::{Value, json};

use crate::harness::*;

/// Named sites that serve the dataset `d`.
pub struct Hospitals {
    pub world: World,
    pub nodes: Vec<Process>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Trusted,
    Allowed,
}

const NAMES: [&str; 4] = ["cleveland", "hungarian", "switzerland", "va"];

impl Hospitals {
    /// Each site's home has its name.
    pub fn new(tables: &[String], standing: Standing, rules: &str) -> Self {
        let world = World::new();
        let list = match standing {
            Standing::Trusted => "trusted",
            Standing::Allowed => "allow",
        };
        let mut nodes = Vec::new();
        for (name, table) in NAMES.iter().zip(tables) {
            let path = world.write(&format!("{name}.csv"), table);
            let config = format!(
                "[node]\nsite = '{name}'\n[[dataset]]\nname = 'd'\npath = '{path}'\n\
                 {list} = ['{}']\n{rules}",
                world.agent
            );
            let config = world.write(&format!("{name}.toml"), config);
            nodes.push(world.start(name, &["serve", "--config", &config]));
        }
        Self { world, nodes }
    }

    /// `liop COMMAND d ..`, as people read it.
    pub fn text(&self, command: &str, flags: &[&str]) -> Output {
        let mut arguments = [&[command, "d"], flags].concat();
        for node in &self.nodes {
            arguments.extend(["--peer", node.address()]);
        }
        self.world.liop("agent", &arguments)
    }

    pub fn ask(&self, command: &str, flags: &[&str]) -> Output {
        self.text(command, &[flags, &["--json"]].concat())
    }

    /// The queries that are left on `column`, at each site.
    pub fn left(&self, column: &str) -> Vec<Value> {
        let budgets = self.nodes.iter().map(|node| self.world.budget(node));
        budgets.map(|it| it["columns"][column].clone()).collect()
    }

    fn steward(&self, site: &str, arguments: &[&str]) -> Value {
        let arguments = [arguments, &["--json"]].concat();
        self.world.liop(site, &arguments).answer()
    }

    /// Replays every answer in the first site's log, and gives their number.
    fn replay(&self) -> usize {
        let listed = self.steward(NAMES[0], &["audit", "list", "--outcome", "answered"]);
        let entries = listed["entries"].as_array().expect("entries");
        for entry in entries {
            let replayed = self.steward(NAMES[0], &["audit", "replay", &entry["seq"].to_string()]);
            assert_eq!(replayed["matches"], true);
        }
        entries.len()
    }

    /// Releases what waits at each site, and gives the first site's entry.
    fn approve(&self) -> Value {
        let mut first = None;
        for site in &NAMES[..self.nodes.len()] {
            let waiting = self.steward(site, &["approve"])["waiting"][0].take();
            self.steward(site, &["approve", waiting["id"].as_str().expect("an id")]);
            first.get_or_insert(waiting);
        }
        first.expect("a site")
    }
}

/// So many columns that a Table 1 of them takes two plans.
fn wide(rows: std::ops::Range<usize>) -> String {
    let names: Vec<_> = (1..=24).map(|at| format!("x{at}")).collect();
    let mut table = names.join(",") + "\n";
    for row in rows {
        let cells: Vec<_> = (1..=24)
            .map(|at| (50 + row * at * 7 % 101).to_string())
            .collect();
        table += &(cells.join(",") + "\n");
    }
    table
}

fn two_wide_sites(standing: Standing, rules: &str) -> Hospitals {
    Hospitals::new(&[wide(0..90), wide(90..170)], standing, rules)
}

#[test]
fn a_study_of_several_plans_costs_one_query_repeats_for_nothing_and_replays() {
    for standing in [Standing::Allowed, Standing::Trusted] {
        let sites = two_wide_sites(standing, "");
        let pooled = sites.ask("table1", &["--all"]).result();
        assert_eq!(pooled["rows"][23]["n"], 170);
        assert_eq!(sites.ask("table1", &["--all"]).result(), pooled);
        assert_eq!(sites.left("x24"), [24, 24]);
        let alone = ["--site", "cleveland"];
        assert_eq!(sites.ask("table1", &alone).result()["rows"][23]["n"], 90);
        sites.ask("table1", &alone).answer();
        assert_eq!(sites.left("x1"), [23, 24]);
        assert!(sites.replay() >= 6);
    }
}

#[test]
fn a_pooled_studys_receipt_holds_offline_and_none_of_its_parts_can_be_changed() {
    let sites = two_wide_sites(Standing::Allowed, "");
    let answer = sites
        .ask("table1", &["--all", "--receipt", "r.json"])
        .answer();
    let Hospitals { world, nodes } = sites;
    drop(nodes);
    let verified = world
        .liop("nobody", &["verify", "r.json", "--json"])
        .answer();
    assert_eq!(verified["result"], answer["result"]);
    assert_eq!(verified["asked"], "#liop-study-1 table1\n{}");
    let saved = std::fs::read(world.path("r.json")).expect("a receipt");
    let saved: Value = serde_json::from_slice(&saved).expect("JSON");
    let changes = [
        ("/study", Value::Null),
        ("/study/logic", json!("#liop-study-1 table1\n{ }")),
        ("/study/shape/dataset", json!("other")),
        ("/steps", json!([])),
        ("/steps/0", saved["sites"].clone()),
        ("/steps/0", json!([saved["steps"][0][0]])),
    ];
    for (part, value) in changes {
        let mut changed = saved.clone();
        *changed.pointer_mut(part).expect(part) = value;
        let file = world.write("changed.json", changed.to_string());
        let checked = world.liop("nobody", &["verify", &file, "--json"]);
        checked.refusal(5, "bad_receipt");
    }
}

#[test]
fn receipts_of_studies_of_version_1_still_verify() {
    let table = include_bytes!("../fixtures/v2/pooled-table1.json");
    let sql = include_bytes!("../fixtures/v2/pooled-sql.json");
    let fit = include_bytes!("../fixtures/v2/pooled-fit.json");
    let curve = include_bytes!("../fixtures/v2/pooled-survival.json");
    for (saved, count, n) in [
        (&table[..], "/rows/0/n", 130),
        (&sql[..], "/1/n", 65),
        (&fit[..], "/n", 360),
        (&curve[..], "/curves/0/events", 257),
    ] {
        let receipt = liop::PooledReceipt::from_json(saved).expect("it verifies");
        let result = receipt.result().expect("a result");
        assert_eq!(result.pointer(count), Some(&json!(n)));
    }
}

#[test]
fn a_study_for_review_shows_the_steward_what_was_asked_and_costs_one_query() {
    let sites = two_wide_sites(Standing::Allowed, "");
    let flags = ["--all", "--review"];
    for step in ["step 1", "step 2"] {
        sites.ask("table1", &flags).refusal(3, "approval_required");
        let waiting = sites.approve();
        assert_eq!(waiting["logic"], "#liop-study-1 table1\n{}");
        assert!(waiting["why"].to_string().contains(step), "{waiting}");
    }
    assert_eq!(sites.ask("table1", &flags).result()["rows"][0]["n"], 170);
    assert_eq!(sites.left("x1"), [24, 24]);

    let sites = Hospitals::new(&[patients(0..100)], Standing::Allowed, "");
    let flags = ["--columns", "age", "--review"];
    sites.ask("table1", &flags).refusal(3, "approval_required");
    let waiting = sites.approve();
    assert_eq!(sites.ask("table1", &flags).result(), waiting["output"]);
    assert_eq!(sites.left("age"), [24]);
    assert_eq!(sites.replay(), 1);
}

#[test]
fn where_the_steward_approves_all_logic_a_pooled_study_is_approved_and_charged_once() {
    let sites = two_wide_sites(Standing::Allowed, "require_approval = true");
    sites
        .ask("table1", &["--all"])
        .refusal(3, "approval_required");
    sites.approve();
    assert_eq!(
        sites.ask("table1", &["--all"]).result()["rows"][0]["n"],
        170
    );
    assert_eq!(sites.left("x1"), [24, 24]);
}

#[test]
fn a_site_that_refuses_fails_a_study_or_is_left_out_for_no_second_charge() {
    let tables = [wide(0..90), wide(90..170), wide(170..200)];
    let sites = Hospitals::new(&tables, Standing::Trusted, "budget = { public = 2 }");
    for column in ["x1", "x1,x2"] {
        let flags = ["--site", "hungarian", "--columns", column];
        sites.ask("table1", &flags).answer();
    }
    let answer = sites.ask("table1", &["--all", "--allow-partial"]).answer();
    assert_eq!(answer["result"]["rows"][23]["n"], 120);
    assert_eq!(answer["partial"], true);
    assert_eq!(sites.left("x1"), [1, 0, 1]);
    sites
        .ask("table1", &["--all"])
        .refusal(3, "budget_exhausted");
}

#[test]
fn sites_have_names_in_results_and_notes_and_a_pooled_value_is_not_called_null() {
    let tables = [patients(0..100), patients(100..104)];
    let sites = Hospitals::new(&tables, Standing::Trusted, "");
    let plan = "return table.aggregate({ age: mean(r => r.age) })";
    let answer = sites.ask("run", &["-e", plan, "--all"]).answer();
    assert_eq!(
        answer["result"],
        json!({ "age": 45.5, "_incomplete": ["hungarian"] })
    );
    let note = answer["notes"][0].as_str().expect("a note");
    assert!(
        note.starts_with("At hungarian: `age` is withheld where"),
        "{note}"
    );
    let unknown = sites.ask("run", &["-e", plan, "--site", "bern"]);
    assert!(unknown.refusal(4, "not_found").contains("cleveland"));

    let mut sites = sites;
    let table = sites.world.write("d.csv", patients(0..50));
    let flags = [
        "serve",
        &table,
        "--site",
        "cleveland",
        "--allow",
        &sites.world.agent,
    ];
    let twin = sites.world.start("twin", &flags);
    sites.world.liop("agent", &["trust", "d", &twin.peer]);
    sites.nodes.push(twin);
    let refused = sites.ask("run", &["-e", plan, "--all"]);
    assert!(
        refused
            .refusal(3, "invalid_logic")
            .contains("two sites are called `cleveland`")
    );
}

#[test]
fn only_an_allowed_agent_is_told_levels_and_never_a_rare_or_a_private_one() {
    let mut table = String::from("person,ward,stage,mail\n");
    for row in 0..120 {
        // Many rows have the last ward, but only two people.
        let (person, ward) = match row {
            ..100 => (row, ["east", "west"][row % 2]),
            _ => (100 + row % 2, "burns"),
        };
        let stage = if row < 4 { 3 } else { row % 3 };
        table += &format!("p{person},{ward},{stage},a@example.org\n");
    }
    let rules = "person = 'person'\npublic_schema = true\ncolumns.mail.tier = 'public'\n\
                 columns.stage.description = '0 is early'\n";
    let described = |rules: &str, home: &str| {
        let sites = Hospitals::new(std::slice::from_ref(&table), Standing::Allowed, rules);
        let flags = [
            "describe",
            "d",
            "--json",
            "--peer",
            sites.nodes[0].address(),
        ];
        sites.world.liop(home, &flags).answer()
    };
    let allowed = described(rules, "agent");
    assert_eq!(allowed["levels"]["ward"], json!(["east", "west"]));
    assert_eq!(allowed["columns"][2]["levels"], json!([0, 1, 2]));
    assert_eq!(allowed["columns"][2]["description"], "0 is early");
    assert!(!allowed.to_string().contains("example.org"));
    let stranger = described(rules, "stranger");
    assert!(stranger["columns"][1]["name"] == "ward" && stranger["levels"].is_null());
    let private = described(&format!("{rules}mode = 'private'"), "agent");
    assert!(private["columns"][1]["name"] == "ward" && private["levels"].is_null());
}

#[test]
fn a_dry_run_has_the_real_levels_so_a_valid_logistic_fit_passes() {
    let sites = Hospitals::new(&[patients(0..300)], Standing::Allowed, "");
    let plan = "return table.groupBy({ ward: r => r.ward }).aggregate({ fit: logistic(r => r.ill, \
                { sex: r => r.sex, chol: r => Math.log(r.chol) }) })";
    let rows = sites.ask("run", &["-e", plan, "--dry-run"]).result();
    assert_eq!(rows[1]["ward"], "north");
    assert!(rows[1]["fit"]["coefficients"]["chol"].is_number(), "{rows}");
    let table = sites.ask("table1", &["--by", "ill", "--dry-run"]).answer();
    assert_eq!(
        table["cost"]["columns"],
        json!(["age", "sex", "chol", "ward", "ill"])
    );
    assert_eq!(sites.left("age"), [25]);
}

#[test]
fn quantiles_pool_exactly_for_a_trusted_agent_and_within_a_percentile_for_another() {
    let value = |row: usize| (row * row * 31 % 100_003) as f64 / 7.0 + (row / 1500 * 900) as f64;
    let tables = |size: usize| -> Vec<String> {
        let table = |site: usize| {
            let rows = (site * 1500..site * 1500 + size).map(|row| format!("{}\n", value(row)));
            format!("x\n{}", rows.collect::<String>())
        };
        (0..3).map(table).collect()
    };
    let plan =
        "return table.aggregate({ q1: quantile(r => r.x, 0.25), mid: quantile(r => r.x, 0.5) })";
    for (standing, size) in [(Standing::Trusted, 67), (Standing::Allowed, 1499)] {
        let sites = Hospitals::new(&tables(size), standing, "");
        let answer = sites
            .ask("run", &["-e", plan, "--all", "--receipt", "r.json"])
            .answer();
        let rows = (0..3).flat_map(|site| site * 1500..site * 1500 + size);
        let mut all: Vec<_> = rows.map(value).collect();
        all.sort_by(f64::total_cmp);
        for (name, q) in [("q1", 0.25), ("mid", 0.5)] {
            let found = answer["result"][name].as_f64().expect("a number");
            let rank = all.partition_point(|x| *x < found) as f64 / (all.len() - 1) as f64;
            let most = if standing == Standing::Trusted {
                0.0
            } else {
                0.01
            };
            assert!((rank - q).abs() <= most, "{name} is at {rank}");
        }
        let says_so = answer["notes"]
            .to_string()
            .contains("`mid` is pooled from the sites' own");
        assert_eq!(says_so, standing == Standing::Allowed);
        assert_eq!(sites.left("x"), [24, 24, 24]);
        let verified = sites.world.liop("nobody", &["verify", "r.json", "--json"]);
        assert_eq!(verified.result(), answer["result"]);
    }
}

#[test]
fn sql_comes_from_a_file_or_a_flag_with_site_as_a_value() {
    let sites = Hospitals::new(
        &[patients(0..100), patients(100..160)],
        Standing::Allowed,
        "",
    );
    let sql =
        "-- Who is where\nselect site, count(*) as n, median(age) as age from d group by site";
    let file = sites.world.write("q.sql", sql);
    let rows = sites
        .ask("run", &[&file, "--all", "--receipt", "r.json"])
        .result();
    assert_eq!(
        [&rows[0]["site"], &rows[1]["site"]],
        ["cleveland", "hungarian"]
    );
    assert_eq!([&rows[0]["n"], &rows[1]["n"]], [100, 60]);
    assert_eq!(sites.ask("run", &["-e", sql, "--all"]).result(), rows);
    assert_eq!(sites.left("age"), [24, 24]);
    let verify = ["verify", "r.json", "--logic", &file, "--json"];
    assert_eq!(sites.world.liop("nobody", &verify).result(), rows);
    let sql = "select count(*) as n from d where site = 'hungarian' and age > 50";
    assert_eq!(
        sites.text("run", &["-e", sql, "--all", "--csv"]).stdout,
        "n\n29\n"
    );
}

#[test]
fn a_study_that_the_rules_cannot_judge_waits_and_a_dry_run_says_so() {
    let sites = Hospitals::new(&[patients(0..100)], Standing::Allowed, "");
    let sql = "select sum(chol % 7) as x from d";
    assert_eq!(
        sites.ask("run", &["-e", sql, "--dry-run"]).answer()["waits"],
        true
    );
    for _ in 0..2 {
        sites
            .ask("run", &["-e", sql])
            .refusal(3, "approval_required");
    }
    let waiting = sites.approve();
    assert_eq!(waiting["logic"], format!("#liop-study-1 sql\n{sql}"));
    assert_eq!(sites.ask("run", &["-e", sql]).result(), waiting["output"]);
    assert_eq!(sites.left("chol"), [24]);
    assert_eq!(sites.replay(), 1);
}

#[test]
fn a_private_dataset_answers_a_study_of_one_plan_once_and_refuses_a_table_for_nothing() {
    let rules = "mode = 'private'\nperson = 'patient_id'\ncolumns.age.bounds = [0, 100]";
    let sites = Hospitals::new(
        &[patients(0..900), patients(0..600)],
        Standing::Allowed,
        rules,
    );
    let left = || sites.world.budget(&sites.nodes[0])["epsilon"].as_f64();
    let before = left().expect("a budget");
    let refused = sites.ask("table1", &["--all"]);
    assert!(refused.refusal(3, "invalid_logic").contains("in SQL"));
    assert_eq!(left(), Some(before));
    let sql = ["-e", "select avg(age) as age from d", "--epsilon", "0.5"];
    for reach in [&["--site", "cleveland"][..], &["--all"], &["--all"]] {
        let answer = sites.ask("run", &[&sql, reach].concat()).answer();
        assert!(
            close(&answer["result"], &json!([{ "age": 49.5 }]), 0.2),
            "{answer}"
        );
        assert!(answer["intervals"][0]["age"].is_array(), "{answer}");
    }
    assert_eq!(left(), Some(before - 0.5));
}

//! The steward's console over plain HTTP. `tests/interop` has it in a browser.

use serde_json::{Value, json};

use crate::harness::*;
use crate::recovery::{question, shell};

const PROGRAM: &str = "let n = 0; for (const r of records) n += r.age % 7; return { n }";

pub struct Console {
    process: Process,
}

impl Console {
    pub fn open(world: &World) -> Self {
        let process = world.spawn("console", world.command("node", &["console"]));
        Self { process }
    }

    fn url(&self, page: &str) -> String {
        let root = self.process.ready["url"].as_str().expect("an address");
        format!("{root}{page}")
    }

    #[track_caller]
    pub fn get(&self, page: &str) -> String {
        let (status, html) = http(&self.url(page), &[]);
        assert_eq!(status, 200, "{html}");
        html
    }

    /// The page that follows a form, which must have been taken.
    #[track_caller]
    fn post(&self, page: &str, form: &[(&str, &str)]) -> String {
        let (status, html) = http(&self.url(page), form);
        assert_eq!(status, 200, "{html}");
        html
    }

    #[track_caller]
    fn refused(&self, page: &str, form: &[(&str, &str)]) -> String {
        let (status, html) = http(&self.url(page), form);
        assert_eq!(status, 400, "{html}");
        html
    }
}

#[track_caller]
pub fn assert_shows(html: &str, texts: &[&str]) {
    for text in texts {
        assert!(html.contains(text), "no {text:?} in {html}");
    }
}

/// A node whose agent is allowed, and not trusted. `settings` go under `[node]`.
pub fn reviewed_node(world: &World, settings: &str) -> Process {
    world.write("node.csv", patients(0..100));
    let config = format!(
        "[node]\n{settings}\n[[dataset]]\nname = 'd'\npath = 'node.csv'\nperson = 'patient_id'\n\
         allow = ['{}']",
        world.agent
    );
    let config = world.write("node.toml", config);
    world.start("node", &["serve", "--config", &config])
}

/// The id under which a query now waits.
#[track_caller]
pub fn hold(world: &World, node: &Process, logic: &str, flags: &[&str]) -> String {
    let held = world.run(node, logic, flags);
    held.refusal(3, "approval_required");
    held.json()["error"]["id"].as_str().expect("an id").into()
}

fn field(html: &str, name: &str) -> String {
    let (_, rest) = html
        .split_once(&format!("name=\"{name}\" value=\""))
        .unwrap_or_else(|| panic!("no field {name} in {html}"));
    rest.split('"').next().expect("a value").into()
}

fn grants(world: &World) -> Value {
    world.steward(&["status"]).answer()["grants"].take()
}

#[test]
fn the_console_needs_its_token_its_own_pages_and_loopback() {
    let world = World::new();
    let _node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let revoke = [("do", "revoke"), ("agent", &world.agent), ("dataset", "d")];
    let root = console.url("");
    let wrong = format!("{}x/agents", &root[..root.len() - 2]);
    assert_eq!([http(&wrong, &[]).0, http(&wrong, &revoke).0], [401; 2]);
    let foreign = ureq::post(&console.url("agents")).set("Sec-Fetch-Site", "same-site");
    let answer = foreign.send_form(&revoke);
    assert!(matches!(answer, Err(ureq::Error::Status(403, _))));
    console.get(&format!("agents?do=revoke&agent={}&dataset=d", world.agent));
    assert_eq!(grants(&world), json!([]));
    assert_eq!(http(&console.url("other"), &[]).0, 404);
    world
        .steward(&["console", "--listen", "0.0.0.0:0"])
        .refusal(2, "usage");
}

#[test]
fn a_plan_is_shown_in_words_with_the_people_behind_each_number() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let plan = "return table.where(r => r.age >= 76 && (r.sex === 1 || r.ward !== 'none'))
        .groupBy({ band: r => Math.floor(r.age / 10) })
        .aggregate({ n: count(), top: max(r => r.chol), h: histogram(r => r.age, [70, 78, 80]) })";
    let id = hold(&world, &node, &plan.replace("none", "east"), &["--review"]);
    let page = console.get(&format!("review?id={id}"));
    let words = [
        "Take the rows where age is at least 76 and (sex is 1 or ward is not \"east\").",
        "Group them by (age divided by 10) rounded down (called \"band\").",
        "For each group, give the number of rows, as \"n\".",
        "For each group, give the highest value of chol, as \"top\".",
    ];
    assert_shows(&page.replace("&quot;", "\""), &words);
    // Four rows pass, and each patient has two.
    let marks = [
        ">2 people<",
        ">1 person<",
        "fewer than 5 people",
        "own value",
    ];
    assert_shows(&page, &marks);
    let listed = world.steward(&["approve"]).answer();
    assert_eq!(listed["waiting"][0]["question"][0], words[0]);
}

#[test]
fn a_total_that_one_person_makes_is_marked_though_all_rows_go_into_it() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let page = |value: &str| {
        let plan = format!("return table.aggregate({{ total: sum(r => {value}) }})");
        let id = hold(&world, &node, &plan, &["--review"]);
        console.get(&format!("review?id={id}"))
    };
    assert!(!page("r.chol").contains("fewer than"));
    let marks = [
        ">50 people<",
        "all but 1 of them",
        "1 cell resting on fewer",
    ];
    assert_shows(&page("r.age === 77 ? r.chol : 9"), &marks);
    assert_shows(&page("r.chol + r.age % 2 / 1000"), &["Besides, at line 1"]);
}

#[test]
fn characters_that_take_no_room_are_spelled_out() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let logic = r"return { verdict: 'né' + '\u200b\ufe01\u{e0041}'.repeat(records[0].age / 20) }";
    let id = hold(&world, &node, logic, &[]);
    let spelled = r"né\u{200b}\u{fe01}\u{e0041}";
    assert_shows(&console.get(&format!("review?id={id}")), &[spelled]);
    assert_shows(&world.liop("node", &["approve"]).stdout, &[spelled]);
}

#[test]
fn a_private_plan_is_shown_in_words_with_its_cost_and_approved() {
    let world = World::new();
    let rules = "mode = 'private'\nperson = 'patient_id'\nrequire_approval = true";
    let node = world.serve("node", &patients(0..100), rules, &[]);
    let console = Console::open(&world);
    let flags = ["--epsilon", "0.25"];
    let id = hold(&world, &node, &question(0), &flags);
    let page = console.get(&format!("review?id={id}"));
    assert_shows(&page, &["the average of age", "spend epsilon 0.25"]);
    let seen = field(&page, "seen");
    console.refused("review", &[("do", "always"), ("id", &id), ("seen", &seen)]);
    console.post("review", &[("do", "release"), ("id", &id), ("seen", &seen)]);
    world.run(&node, &question(0), &flags).answer();
}

#[test]
fn a_stale_page_changes_no_decision() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let id = hold(&world, &node, PROGRAM, &[]);
    let seen = field(&console.get(&format!("review?id={id}")), "seen");
    world.steward(&["approve", &id]).answer();
    for seen in [seen.as_str(), ""] {
        let page = console.refused("review", &[("do", "refuse"), ("id", &id), ("seen", seen)]);
        assert_shows(&page, &["Nothing was changed", "Released."]);
    }
    world.run(&node, PROGRAM, &[]).answer();
    assert_shows(
        &console.get(&format!("review?id={id}")),
        &["left the queue"],
    );
}

#[test]
fn logic_is_blocked_by_its_image_id_and_never_released_unread() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    hold(&world, &node, PROGRAM, &[]);
    let image = liop::Logic::javascript(PROGRAM).image_id();
    let form = |verdict| {
        [
            ("do", "logic"),
            ("image", &image),
            ("dataset", "d"),
            ("verdict", verdict),
        ]
    };
    assert_shows(&console.refused("", &form("approve")), &["Open it"]);
    console.post("", &form("block"));
    world.run(&node, PROGRAM, &[]).refusal(3, "not_allowed");
    assert_shows(&console.get("history"), &["has rejected this logic"]);
}

#[test]
fn an_allow_is_narrow_keeps_its_end_date_and_keeps_what_was_typed() {
    let world = World::new();
    let _node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let allow = |more: &[(&'static str, &'static str)]| {
        [&[("do", "allow"), ("agent", world.agent.as_str())], more].concat()
    };
    let page = console.refused("agents", &allow(&[("label", "stroke study")]));
    assert_shows(&page, &["Choose a dataset", "value=\"stroke study\""]);
    console.post(
        "agents",
        &allow(&[("dataset", "d"), ("until", "2999-01-01")]),
    );
    let end = grants(&world)[0]["expires"].take();
    assert!(end.is_number());
    console.post("agents", &allow(&[("dataset", "d"), ("label", "mended")]));
    assert_eq!(grants(&world)[0]["expires"], end);
    let more = [("dataset", "d"), ("endless", "on"), ("trusted", "on")];
    assert_shows(
        &console.post("agents", &allow(&more)),
        &["allowed and trusted on d, with no expiry.<br>A trusted agent runs any code"],
    );
}

#[test]
fn a_spent_budget_gets_more_and_a_form_sent_twice_gives_once() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        "budget = { public = 1, sensitive = 1 }",
        &[],
    );
    let console = Console::open(&world);
    world.run(&node, &question(0), &[]).answer();
    let page = console.get("budgets");
    assert_shows(&page, &["used up"]);
    let nonce = field(&page, "nonce");
    let form = |queries| {
        [
            ("do", "give"),
            ("nonce", &nonce),
            ("agent", &world.agent),
            ("dataset", "d"),
            ("queries", queries),
        ]
    };
    console.refused("budgets", &form(""));
    for _ in 0..2 {
        assert_shows(&console.post("budgets", &form("2")), &["Gave 2 more"]);
    }
    assert_eq!(world.budget(&node)["columns"]["age"], 2);
}

#[test]
fn any_past_query_is_found_with_its_inputs_and_what_left_and_can_be_replayed() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    let console = Console::open(&world);
    let logic = "return { older: records.filter(r => r.age > cutoff).length }";
    let flags = ["--input", "cutoff=69", "--receipt", "r.json"];
    world.run(&node, logic, &flags).answer();
    let seq = world.audit(&["--limit", "1"])[0]["seq"].to_string();
    let address = format!("entry?seq={seq}\"");
    for _ in 0..55 {
        console.post(
            "node",
            &[
                ("do", "reload"),
                ("nonce", &liop::PeerId::random().to_string()),
            ],
        );
    }
    let newest = console.get("history");
    assert!(!newest.contains(&address) && newest.contains("Further back"));
    assert_shows(
        &console.get("history?text=CUTOFF&to=2999-01-01"),
        &[&address],
    );
    assert_shows(&console.get("history?to=2001-01-01"), &["Nothing matches."]);
    assert_shows(
        &console.get(&format!("entry?seq={seq}")),
        &["older</th><td>10<", "cutoff&quot;:69", "records.filter"],
    );
    assert_eq!(
        console.get(&format!("entry-output?seq={seq}")),
        "{\"older\":10}"
    );
    let command = world.liop("node", &["audit", "list", "--csv"]).stdout;
    assert_eq!(console.get("history.csv").trim_end(), command.trim_end());
    let replayed = console.post("entry", &[("do", "replay"), ("seq", &seq)]);
    assert_shows(&replayed, &["matches the log"]);
    let receipt = std::fs::read_to_string(world.path("r.json")).expect("a receipt");
    let checked = console.post("node", &[("do", "verify"), ("receipt", &receipt)]);
    assert_shows(&checked, &[&format!("That receipt is entry {seq}.")]);
    world.write("opening.json", console.get("opening.json?dataset=d"));
    world
        .steward(&["audit", "check", "opening.json", "node.csv"])
        .answer();
}

#[test]
fn a_refusal_shows_its_cause_and_the_agent_is_not_told_it() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    let ask = [
        "run",
        "d",
        "--json",
        "--peer",
        node.address(),
        "-e",
        PROGRAM,
    ];
    world.liop("stranger", &ask).refusal(3, "not_allowed");
    assert_shows(&console.get("history"), &["has not allowed this agent"]);
    world.steward(&["revoke", &world.agent]).answer();
    let told = world.liop("agent", &ask).refusal(3, "not_allowed");
    assert!(!told.contains("revoked"), "{told}");
    assert_shows(&console.get("history"), &["The agent is revoked."]);
}

#[test]
fn the_node_page_has_the_address_and_a_failed_reload() {
    let world = World::new();
    let node = reviewed_node(&world, "");
    let console = Console::open(&world);
    std::fs::remove_file(world.path("node.csv")).expect("removed");
    console.refused("node", &[("do", "reload")]);
    let texts = [node.address(), "failed, and the node kept", "failed-reload"];
    assert_shows(&console.get("node"), &texts);
}

#[test]
fn with_an_edited_log_the_steward_can_still_read_revoke_and_repair() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    for n in 0..2 {
        world.run(&node, &question(n), &[]).answer();
    }
    shell(&world, "sed -i 's/0, 100/0, 999/' node/audit/log.jsonl");
    let console = Console::open(&world);
    assert_shows(&console.get("history"), &["was edited", "Answered"]);
    drop(node);
    assert_shows(&console.get(""), &["records do not open"]);
    let refused = console.refused("review", &[("do", "release"), ("id", "00000000")]);
    assert!(!refused.contains("was decided"), "{refused}");
    let revoke = [("do", "revoke"), ("agent", &world.agent), ("dataset", "d")];
    console.post("agents", &revoke);
    assert_shows(&console.post("node", &[("do", "repair")]), &["can start"]);
    let node = world.start("node", &["serve", "--config", "node.toml"]);
    world.run(&node, PROGRAM, &[]).refusal(3, "not_allowed");
}

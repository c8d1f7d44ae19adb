//! A node that has lost state, or cannot write it: what it says, and how it comes back.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::console::{Console, assert_shows};
use crate::formats::restored;
use crate::harness::*;

const MEAN: &str = "return table.aggregate({ age: mean(r => r.age, { bounds: [0, 100] }) })";
const PRIVATE: &str = "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 5 }";
const SERVE: [&str; 3] = ["serve", "--config", "node.toml"];

/// A question that differs with `n`, so that it is charged anew.
pub fn question(n: usize) -> String {
    MEAN.replace("100", &(100 + n).to_string())
}

/// All that a repair must bring back.
pub fn books(world: &World) -> Value {
    let grants = world.steward(&["status"]).answer()["grants"].take();
    json!([world.steward(&["budget", "show"]).answer(), grants])
}

pub fn shell(world: &World, script: &str) {
    let mut command = Command::new("sh");
    let status = command
        .args(["-ec", script])
        .current_dir(world.path(""))
        .status();
    assert!(status.expect("sh runs").success(), "{script}");
}

/// The error of a start that must fail. One that succeeds is stopped, and fails the test.
#[track_caller]
pub fn refused_start(world: &World, config: &str) -> String {
    let mut command = world.command("node", &["serve", "--json", "--config", config]);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("runs");
    let line = first_line(&mut child);
    _ = child.kill();
    _ = child.wait();
    line["error"]["message"]
        .as_str()
        .expect("it must not start")
        .into()
}

fn first_line(child: &mut std::process::Child) -> Value {
    let mut line = String::new();
    let mut stdout = BufReader::new(child.stdout.as_mut().expect("piped"));
    stdout.read_line(&mut line).expect("a line");
    serde_json::from_str(&line).expect("JSON")
}

/// A node's process, without waiting for it to be ready.
fn launch(world: &World, arguments: &[&str], stderr: Stdio) -> Process {
    let mut command = world.command("node", &[arguments, &["--json"]].concat());
    Process {
        child: command
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .expect("runs"),
        peer: String::new(),
        addresses: Vec::new(),
        log: world.path("unused"),
        ready: Value::Null,
    }
}

fn wait_until_ready(node: &mut Process) {
    node.ready = first_line(&mut node.child);
    node.addresses = serde_json::from_value(node.ready["addresses"].clone()).expect("addresses");
}

fn health_url(node: &Process) -> String {
    node.ready["metrics"]
        .as_str()
        .expect("an address")
        .replace("metrics", "health")
}

fn stranger() -> String {
    liop::PeerId::random().to_string()
}

/// A stopped node with charges, a credit, an allow and a revoke, and a copy from before most.
fn used_home(rules: &str) -> World {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), rules, &[]);
    let (flags, credit) = if rules == PRIVATE {
        (&["--epsilon", "0.5"][..], "--epsilon")
    } else {
        (&[][..], "--queries")
    };
    world.run(&node, &question(0), flags).answer();
    world
        .steward(&["allow", &stranger(), "--label", "a guest"])
        .answer();
    shell(
        &world,
        "mkdir early; cp -r node/ledger node/ledger.mark node/grants.json early",
    );
    world
        .steward(&["budget", "grant", &world.agent, credit, "1"])
        .answer();
    world.run(&node, &question(1), flags).answer();
    world.steward(&["revoke", &world.agent]).answer();
    world
}

#[test]
fn state_that_is_lost_or_behind_stops_the_node_and_repair_brings_all_of_it_back() {
    let damages = [
        ("rm -r node/ledger node/ledger.mark", "is missing"),
        ("rm -r node/ledger; cp -r early/ledger* node", "is behind"),
        (
            "for f in node/ledger/snap*; do echo junk > $f; done; : > node/ledger/db",
            "is damaged",
        ),
        ("rm node/ledger.mark", "ledger.mark is missing"),
        ("rm node/grants.json", "grants.json is missing"),
        ("cp early/grants.json node", "grants.json is behind"),
        ("echo { > node/grants.json", "grants.json is damaged"),
    ];
    for (rules, damages) in [("", &damages[..]), (PRIVATE, &damages[..2])] {
        let world = used_home(rules);
        let before = books(&world);
        for (damage, told) in damages {
            shell(&world, damage);
            let error = refused_start(&world, "node.toml");
            assert!(
                error.contains(told) && error.contains("liop repair"),
                "{error}"
            );
            assert!(
                world
                    .steward(&["status"])
                    .refusal(1, "local")
                    .contains(told)
            );
            let done = world.steward(&["repair"]).answer()["repaired"].take();
            assert_eq!(books(&world), before, "{damage}");
            assert_eq!(world.audit(&["--limit", "1"])[0]["detail"]["done"], done);
        }
        assert_eq!(world.steward(&["repair"]).answer()["repaired"], json!([]));
        world.steward(&["audit", "verify"]).answer();
        let node = world.start("node", &SERVE);
        world.run(&node, MEAN, &[]).refusal(3, "not_allowed");
        assert!(
            world
                .steward(&["repair"])
                .refusal(1, "local")
                .contains("stop it")
        );
    }
}

#[test]
fn a_snapshot_that_was_never_finished_is_no_damage() {
    let world = used_home("");
    let before = books(&world);
    world.write("node/ledger/snap.00000000FFFFFFFF.generating", "");
    let _node = world.start("node", &SERVE);
    assert_eq!(books(&world), before);
}

#[test]
fn a_tail_of_nuls_is_set_aside_and_the_chain_holds() {
    let world = used_home("");
    let before = books(&world);
    let entries = world.audit(&[]).len();
    shell(
        &world,
        "{ head -c 5000 /dev/zero; echo; } >> node/audit/log.jsonl",
    );
    assert_eq!(world.audit(&[]).len(), entries);
    world.steward(&["audit", "replay", "2"]).answer();
    assert!(refused_start(&world, "node.toml").contains("liop repair"));
    let done = world.steward(&["repair"]).answer().to_string();
    assert!(done.contains("5001 bytes"), "{done}");
    shell(
        &world,
        "test $(cat node/set-aside/*-audit-tail | wc -c) = 5001",
    );
    assert_eq!(
        world.steward(&["audit", "verify"]).answer()["entries"],
        entries + 1
    );
    assert_eq!(books(&world), before);
}

#[test]
fn repair_does_not_hide_an_edit_and_gives_no_budget_back_unasked() {
    let world = used_home("");
    let before = books(&world);
    shell(
        &world,
        "sed -i 's/0, 101/0, 999/' node/audit/log.jsonl; cp -a node edited",
    );
    assert_eq!(world.audit(&["--outcome", "answered"]).len(), 1);
    world.steward(&["repair"]).answer();
    assert_eq!(books(&world), before);
    let found = world
        .steward(&["audit", "verify"])
        .refusal(5, "bad_receipt");
    assert!(found.contains("line 5 was edited"), "{found}");
    drop(world.start("node", &SERVE));

    shell(
        &world,
        "rm -r node; mv edited node; rm -r node/ledger node/ledger.mark",
    );
    assert!(
        world
            .steward(&["repair"])
            .refusal(1, "local")
            .contains("budget back")
    );
    refused_start(&world, "node.toml");
    let done = world
        .steward(&["repair", "--accept-loss"])
        .answer()
        .to_string();
    assert!(done.contains("Accepted"), "{done}");
    world.start("node", &SERVE);
}

#[test]
fn a_revoke_holds_even_if_it_is_made_while_the_home_needs_repair() {
    let world = used_home("");
    // The log then has this very revoke, and an allow after it.
    world
        .steward(&["allow", &world.agent, "--dataset", "d"])
        .answer();
    shell(&world, "echo torn >> node/audit/log.jsonl");
    world.steward(&["allow", &stranger()]).refusal(1, "local");
    world.steward(&["revoke", &world.agent]).answer();
    world.steward(&["repair"]).answer();
    let node = world.start("node", &SERVE);
    world.run(&node, MEAN, &[]).refusal(3, "not_allowed");
}

#[test]
fn a_log_from_an_old_backup_undoes_no_charge_and_no_revoke() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    world.steward(&["allow", &world.agent]).answer();
    shell(&world, "cp -r node/audit early");
    world.run(&node, MEAN, &[]).answer();
    world.steward(&["revoke", &world.agent]).answer();
    drop(node);
    let before = books(&world);
    shell(&world, "rm -r node/audit; mv early node/audit");
    refused_start(&world, "node.toml");
    assert!(
        world
            .steward(&["repair"])
            .answer()
            .to_string()
            .contains("stays revoked")
    );
    // The log now has what only the files had.
    shell(
        &world,
        "rm -r node/ledger node/ledger.mark node/grants.json",
    );
    world.steward(&["repair"]).answer();
    assert_eq!(books(&world), before);
}

#[test]
fn a_version_1_home_is_rebuilt_from_its_version_1_log() {
    let before = books(&restored());
    for damage in [
        "rm -r node/ledger node/ledger.mark node/grants.json",
        ": > node/ledger/db",
    ] {
        let world = restored();
        shell(
            &world,
            "echo 'privacy = { also_guarded = true }' >> liop.toml",
        );
        shell(&world, damage);
        assert!(refused_start(&world, "liop.toml").contains("liop repair"));
        world.steward(&["repair"]).answer();
        assert_eq!(books(&world), before, "{damage}");
        world.steward(&["audit", "verify"]).answer();
        let node = world.start("node", &["serve", "--config", "liop.toml"]);
        assert_eq!(
            node.peer,
            "12D3KooWR5wnbP5ZM4AvbUQ2EvaMusrM7uwzJ152fLu4A2cb3Qs7"
        );
    }
}

#[test]
fn when_the_store_fails_status_the_health_check_and_the_console_say_the_same() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &["--metrics", "0"]);
    assert_eq!(http(&health_url(&node), &[]), (200, "ok\n".into()));
    world.write("node/audit/kept", "not a folder");
    let long = format!("// {}\n{MEAN}", "long ".repeat(2000));
    world.run(&node, &long, &[]).refusal(3, "unavailable");
    let health = world.steward(&["status"]).answer()["health"].take();
    let problem = health["problems"][0].as_str().expect("a problem");
    assert!(
        problem.contains("audit log failed") && problem.contains("kept"),
        "{problem}"
    );
    assert_eq!(health["answering"], false);
    assert_eq!(
        http(&health_url(&node), &[]),
        (503, format!("not answering\n{problem}\n"))
    );
    let text = world.liop("node", &["status"]).stdout;
    assert!(
        text.contains("NOT answering") && text.contains(problem),
        "{text}"
    );
    let console = Console::open(&world);
    for page in ["", "agents", "budgets", "history", "node"] {
        assert_shows(&console.get(page), &["NOT answering", problem]);
    }
    // An agent can still be shut out, for good.
    world.steward(&["revoke", &world.agent]).answer();
    drop(node);
    let node = world.start("node", &SERVE);
    world.run(&node, MEAN, &[]).refusal(3, "not_allowed");
}

#[test]
fn a_failed_reload_shows_until_one_succeeds_and_only_the_steward_sees_why() {
    let world = World::new();
    let table = "x\n".to_owned() + &"1\n".repeat(5000);
    let node = world.serve("node", &table, "", &["--metrics", "0"]);
    world.write("node.csv", format!("{table}Ana Lopez\n"));
    world.steward(&["reload"]).refusal(1, "local");
    assert!(world.liop("node", &["status"]).stdout.contains("line 5002"));
    let (status, text) = http(&health_url(&node), &[]);
    assert!(
        status == 200 && text.contains("reload") && !text.contains("Ana"),
        "{text}"
    );
    world.write("node.csv", table);
    let health = world.steward(&["reload"]).answer()["health"].take();
    assert_eq!(health["failed_reload"], Value::Null);
}

#[test]
fn the_steward_can_act_while_the_node_loads_and_a_hangup_does_not_end_it() {
    let world = World::new();
    world.config("node", &patients(0..100), "");
    // The load waits for as long as this test holds a lease on the table.
    let table = std::fs::File::open(world.path("node.csv")).expect("a table");
    lease(&table);
    let mut node = launch(&world, &SERVE, Stdio::null());
    eventually("the node says that it loads", || {
        world.steward(&["status"]).json()["health"]["loading"]["datasets"] == json!(["d"])
    });
    assert_eq!(
        world.steward(&["status"]).answer()["health"]["answering"],
        false
    );
    world
        .steward(&["revoke", &world.agent, "--dataset", "e"])
        .refusal(4, "not_found");
    world
        .steward(&["revoke", &world.agent, "--dataset", "d"])
        .answer();
    node.signal("HUP");
    drop(table);
    wait_until_ready(&mut node);
    world.run(&node, MEAN, &[]).refusal(3, "not_allowed");
    eventually("the hangup reloads", || {
        world.audit(&["--outcome", "reload"]).len() == 1
    });
}

/// Makes any other `open` of `file` wait until it is closed.
fn lease(file: &std::fs::File) {
    use std::os::fd::AsRawFd;
    // SAFETY: ignoring a signal installs no handler, and `file` is open for both calls.
    let taken = unsafe {
        libc::signal(libc::SIGIO, libc::SIG_IGN);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK)
    };
    assert_eq!(taken, 0, "{}", std::io::Error::last_os_error());
}

#[tokio::test]
async fn queries_are_answered_while_nobody_reads_the_log() {
    let world = World::new();
    world.config("node", &patients(0..100), "");
    let (_unread, mut pipe) = std::io::pipe().expect("a pipe");
    let size = nix::fcntl::fcntl(&pipe, nix::fcntl::FcntlArg::F_SETPIPE_SZ(4096)).expect("sized");
    pipe.write_all(&vec![b'.'; size as usize]).expect("filled");
    let mut node = launch(&world, &SERVE, pipe.into());
    eventually("the node is ready", || {
        world.steward(&["status"]).json()["health"]["answering"] == true
    });
    wait_until_ready(&mut node);
    let site = world.site("agent", &node).await;
    for n in 0..3 {
        site.run(&js(&question(n))).await.expect("answered");
    }
}

#[test]
fn two_nodes_of_one_home_keep_their_peer_ids_in_any_order() {
    for data_first in [true, false] {
        let world = World::new();
        world.config("node", &patients(0..100), "");
        let start = |data_first: bool| {
            let mut commands = [&SERVE[..], &["bootstrap"]];
            commands.rotate_left(usize::from(!data_first));
            let mut nodes = commands.map(|arguments| world.start("node", arguments));
            nodes.rotate_left(usize::from(!data_first));
            nodes.each_ref().map(|node| node.peer.clone())
        };
        let peers = start(data_first);
        assert_ne!(peers[0], peers[1]);
        assert_eq!(start(!data_first), peers);
        let own = world.liop("node", &["id"]).stdout;
        assert_eq!(own.trim(), peers[usize::from(!data_first)]);
    }
}

#[test]
#[ignore = "needs root"]
fn root_changes_nothing_in_the_home_of_a_stopped_service() {
    let world = used_home("");
    shell(&world, "chown -R 54321 node");
    for command in [
        &["revoke", &world.agent][..],
        &["status"],
        &["repair"],
        &SERVE,
    ] {
        let error = world.steward(command).refusal(1, "local");
        assert!(error.contains("belongs to another user"), "{error}");
    }
    shell(&world, "test -z \"$(find node ! -uid 54321)\"");
}

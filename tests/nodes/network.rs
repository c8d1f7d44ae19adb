//! Relays, retries, stopping, and the doctor.

use serde_json::json;

use crate::harness::*;

const COUNT: &str = "return table.aggregate({ n: count(r => r.chol) })";
/// A private reply is held for a set time, so a test can act while a request is in hand.
const HELD: &str = "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 1500 }";

fn in_hand(world: &World, node: &Process) -> std::process::Child {
    let mut command = world.command(
        "agent",
        &[
            "run",
            "d",
            "--json",
            "--peer",
            node.address(),
            "-e",
            COUNT,
            "--epsilon",
            "1",
        ],
    );
    let child = command
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .expect("liop runs");
    eventually("it is charged", || {
        world.steward(&["budget", "show"]).answer()["budgets"][0]["uses"][0]["spent"] == 1
    });
    child
}

#[test]
fn a_two_mib_module_is_answered_through_the_relay() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let node = world.serve(
        "node",
        &patients(0..100),
        "",
        &["--bootstrap", bootstrap.address()],
    );
    let relayed = node
        .addresses
        .iter()
        .find(|address| address.contains("/p2p-circuit/"))
        .expect("an address at the relay");
    let module = format!(
        r#"(module (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 40) (data (i32.const 0) "\10\00\00\00\01") (data (i32.const 16) "7{}")
        (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        "x".repeat(2 << 20)
    );
    let module = world.write("m.wasm", wat::parse_str(module).expect("a module"));
    assert_eq!(
        world
            .liop("agent", &["run", "d", &module, "--json", "--peer", relayed])
            .result(),
        7
    );
}

#[test]
fn sites_that_only_a_relay_reaches_are_pooled() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let sites = world.sites(&bootstrap, &vec![patients(0..60); 3], "");
    let relayed = sites
        .iter()
        .flat_map(|site| &site.addresses)
        .filter(|address| address.contains("/p2p-circuit/"));
    let mut arguments = vec!["run", "d", "--all", "--json", "-e", COUNT];
    arguments.extend(relayed.flat_map(|address| ["--peer", address]));
    assert_eq!(world.liop("agent", &arguments).result()["n"], 180);
}

#[test]
fn a_node_that_knows_its_address_or_wants_no_relay_announces_none() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let entry = ["--bootstrap", bootstrap.address()];
    let node = world.serve(
        "node",
        &patients(0..100),
        "",
        &[&entry[..], &["--no-relay"]].concat(),
    );
    assert_eq!(node.addresses.len(), 1);
    let (port, forwarded) = (
        node.port(),
        node.port().replace("/ip4/127.0.0.1", "/dns4/localhost"),
    );
    drop(node);
    let node = world.serve(
        "node",
        &patients(0..100),
        "",
        &[
            &entry[..],
            &["--listen", &port, "--external-address", &forwarded],
        ]
        .concat(),
    );
    assert!(node.address().starts_with(&forwarded) && !node.addresses.concat().contains("circuit"));
    assert!(
        world
            .liop("agent", &[&["discover", "--json"], &entry[..]].concat())
            .stdout
            .contains(&forwarded)
    );
}

#[tokio::test]
async fn a_request_sent_again_gets_its_stored_outcome_and_is_charged_once_across_a_restart() {
    let world = World::new();
    let serve = || world.serve("node", &patients(0..100), "", &[]);
    let (node, random) = (serve(), "return { x: Math.random() + records[0].age }");
    let (site, query) = (
        world.site("agent", &node).await,
        js(random).request_id("one"),
    );
    let answers = futures::future::try_join_all((0..8).map(|_| site.run(&query)))
        .await
        .expect("answered");
    assert!(
        answers
            .iter()
            .all(|answer| answer.result() == answers[0].result())
    );
    let fail = |node: &Process| {
        world
            .run(node, "throw records[0].age", &["--request-id", "one"])
            .refusal(3, "logic_failed")
    };
    fail(&node);
    drop(node);
    let node = serve();
    fail(&node);
    let again = world.run(&node, random, &["--request-id", "one"]).answer();
    assert_eq!(
        (&again["result"], &again["budget"]["columns"]["age"]),
        (answers[0].result(), &json!(23))
    );
    assert_eq!(
        world
            .run(&node, random, &["--request-id", "two", "--input", "turn=2"])
            .answer()["budget"]["columns"]["age"],
        22
    );
}

#[test]
fn an_agent_rides_out_a_crash_in_the_middle_of_its_run_and_pays_once() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), HELD, &[]);
    let (agent, port) = (in_hand(&world, &node), node.port());
    drop(node);
    let _node = world.serve("node", &patients(0..100), HELD, &["--listen", &port]);
    assert_eq!(
        Output::from(agent.wait_with_output().expect("ended")).answer()["budget"]["epsilon"],
        2
    );
}

#[test]
fn sigterm_finishes_the_runs_in_hand() {
    let world = World::new();
    let mut node = world.serve("node", &patients(0..100), HELD, &[]);
    let agent = in_hand(&world, &node);
    node.signal("TERM");
    Output::from(agent.wait_with_output().expect("ended")).answer();
    assert!(node.child.wait().expect("ended").success());
}

#[test]
fn a_revoke_stops_the_answer_of_a_run_that_is_in_hand() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        &HELD.replace("1500", "4000"),
        &[],
    );
    let agent = in_hand(&world, &node);
    world.steward(&["revoke", &world.agent]).answer();
    Output::from(agent.wait_with_output().expect("ended")).refusal(3, "not_allowed");
}

#[test]
fn the_doctor_names_the_step_that_fails() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let node = world.serve(
        "node",
        &patients(0..100),
        "",
        &["--bootstrap", bootstrap.address()],
    );
    let entry = bootstrap.address().to_owned();
    let doctor = |home: &str, dataset: &str| {
        world.liop(home, &["doctor", dataset, "--json", "--bootstrap", &entry])
    };
    let steps = doctor("agent", "d").answer()["steps"].take();
    let passed: Vec<_> = steps
        .as_array()
        .into_iter()
        .flatten()
        .filter(|step| step["ok"] == true)
        .map(|step| &step["step"])
        .collect();
    assert_eq!(
        passed,
        ["jail", "bootstrap", "look-up", "dial", "relay", "admission"]
    );
    assert!(
        doctor("stranger", "d")
            .refusal(3, "not_allowed")
            .contains("`admission`")
    );
    assert!(
        doctor("agent", "e")
            .refusal(4, "not_found")
            .contains("`look-up`")
    );
    drop(node);
    assert!(
        doctor("agent", "d")
            .refusal(4, "unreachable")
            .contains("`dial`")
    );
    drop(bootstrap);
    assert!(
        doctor("agent", "d")
            .refusal(4, "unreachable")
            .contains("`bootstrap`")
    );
}

#[tokio::test]
async fn one_private_query_sent_twice_at_once_is_charged_once() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        "mode = 'private'\nperson = 'patient_id'",
        &[],
    );
    let (site, query) = (world.site("agent", &node).await, js(COUNT).epsilon(1.0));
    let (first, second) = futures::try_join!(site.run(&query), site.run(&query)).expect("answered");
    assert_eq!(
        (
            first.result(),
            site.budget().await.expect("a budget").epsilon
        ),
        (second.result(), Some(2.0))
    );
}

#[test]
fn a_node_listens_on_ipv4_and_ipv6_at_one_port_but_not_twice_on_one() {
    let world = World::new();
    let free = std::net::TcpListener::bind("0.0.0.0:0").expect("a port");
    let port = free.local_addr().expect("an address").port();
    drop(free);
    let v4 = format!("/ip4/0.0.0.0/tcp/{port}");
    let v6 = format!("/ip6/::/tcp/{port}");
    let twice = ["bootstrap", "--json", "--listen", &v4, "--listen", &v4];
    assert!(
        world
            .liop("b", &twice)
            .refusal(1, "local")
            .contains("in use")
    );
    for [first, second] in [[&v4, &v6], [&v6, &v4]] {
        let flags = ["--listen", first, "--listen", second];
        let _node = world.serve("node", &patients(0..100), "", &flags);
        for host in ["/ip4/127.0.0.1", "/ip6/::1"] {
            let address = format!("{host}/tcp/{port}");
            let run = ["run", "d", "--json", "-e", COUNT, "--peer", &address];
            assert_eq!(world.liop("agent", &run).result()["n"], 100);
        }
    }
}

#[test]
fn a_node_that_has_just_moved_is_found_while_the_bootstrap_node_is_down() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let entry = bootstrap.address().to_owned();
    let run = ["run", "d", "--json", "-e", COUNT, "--bootstrap", &entry];
    let mut node = world.serve("node", &patients(0..100), "", &["--bootstrap", &entry]);
    world.liop("agent", &run).answer();
    for _ in 0..2 {
        drop(node);
        node = world.serve("node", &patients(0..100), "", &["--bootstrap", &entry]);
        world.liop("agent", &run).answer();
    }
    drop(bootstrap);
    assert_eq!(world.liop("agent", &run).answer()["peer"], node.peer);
}

#[test]
fn a_node_that_moves_while_the_bootstrap_node_is_down_is_found_through_another() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let entry = bootstrap.address().to_owned();
    let mut sites = world.sites(&bootstrap, &vec![patients(0..60); 2], "");
    assert_eq!(world.pool(&bootstrap, COUNT, &[]).result()["n"], 120);
    let other = &sites[0].peer;
    eventually("the later site has saved the earlier", || {
        let saved = std::fs::read_to_string(world.path("site1/peers.json"));
        saved.is_ok_and(|saved| saved.contains(other))
    });
    drop(bootstrap);
    drop(sites.pop());
    let _moved = world.serve("site1", &patients(0..60), "", &["--bootstrap", &entry]);
    let run = [
        "run",
        "d",
        "--all",
        "--json",
        "-e",
        COUNT,
        "--bootstrap",
        &entry,
    ];
    assert_eq!(world.liop("agent", &run).result()["n"], 120);
}

#[test]
fn a_site_that_stalls_in_a_pool_is_named_while_it_is_waited_for_and_in_the_error() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let flags = ["--bootstrap", bootstrap.address()];
    let node = world.serve("node", &patients(0..100), HELD, &flags);
    let other = world.serve("other", &patients(0..100), HELD, &flags);
    let pool = ["run", "d", "--all", "--json", "-e", COUNT, "--epsilon", "1"];
    let agent = world
        .command("agent", &[&pool[..], &flags, &["--timeout", "6"]].concat())
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .expect("liop runs");
    eventually("it is charged", || {
        world.steward(&["budget", "show"]).answer()["budgets"][0]["uses"][0]["spent"] == 1
    });
    node.signal("STOP");
    let output = Output::from(agent.wait_with_output().expect("ended"));
    assert!(output.refusal(4, "unreachable").contains(&node.peer));
    let waiting = format!("still waiting for {}", node.peer);
    assert!(output.stderr.contains(&waiting), "{output:?}");
    assert!(!output.stderr.contains(&other.peer), "{output:?}");
}

//! The walls around logic, and the node's health beside it.

use std::os::unix::process::CommandExt;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use liop::Code;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::harness::*;

const HONEST: &str = "return { oldest: Math.max(...records.map(r => r.age)) }";
/// Fuel does not stop this. Only the kill at the deadline does.
const HANG: &str = "return new Array(2 ** 32 - 1).indexOf(1)";

fn signal_all(pids: &[u32], signal: Signal) {
    for &pid in pids {
        _ = kill(Pid::from_raw(pid as i32), signal);
    }
}

/// The node's children that are under its seccomp filter.
fn jailed(node: &Process) -> Vec<u32> {
    let own = status(node.child.id(), "Seccomp_filters");
    let mut family = node.descendants();
    family.retain(|&pid| status(pid, "Seccomp_filters") > own);
    family
}

#[tokio::test]
async fn hostile_logic_fails_while_another_agent_is_answered() {
    let world = World::new();
    let other = world.liop("other", &["id"]).stdout;
    let node = world.serve(
        "node",
        &patients(0..300),
        AMPLE,
        &["--allow", other.trim(), "--trusted"],
    );
    let hostile = world.site("agent", &node).await;
    let honest = world.site("other", &node).await;
    let nested = format!("return {}1{}", "(".repeat(20_000), ")".repeat(20_000));
    let listed: Vec<Value> =
        serde_json::from_str(include_str!("../cases/sandbox.json")).expect("JSON");
    let listed = listed
        .iter()
        .map(|case| case["logic"].as_str().expect("logic"));
    let own = [
        "while (true) {}",
        "return 'x'.repeat(2**30).length",
        HANG,
        &nested,
    ];
    let queries: Vec<_> = own.into_iter().chain(listed).map(js).collect();
    let mut outcomes = join_all(queries.iter().map(|query| hostile.run(query))).boxed();
    let mut answered = 0;
    let outcomes = loop {
        let query = nth(HONEST, answered);
        tokio::select! {
            outcomes = &mut outcomes => break outcomes,
            answer = honest.run(&query) => {
                assert_eq!(answer.expect("answered").result()["oldest"], 79);
            }
        }
        answered += 1;
    };
    assert!(answered > 0);
    let refused = [
        Code::LimitExceeded,
        Code::LogicFailed,
        Code::InvalidLogic,
        Code::SandboxViolation,
        Code::EgressViolation,
    ];
    for (query, outcome) in queries.iter().zip(outcomes) {
        assert!(
            outcome.is_err_and(|error| refused.contains(&error.code())),
            "{query:?}"
        );
    }
}

#[tokio::test]
async fn after_1000_mixed_runs_the_node_is_as_it_was() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..100),
        &format!("{AMPLE}limits = {{ fuel = 20000, fuel_per_row = 100 }}"),
        &[],
    );
    let site = world.site("agent", &node).await;
    let kinds = [
        HONEST,
        "for (;;) {}",
        HONEST,
        "'x'.repeat(2**30)",
        "throw 1",
        "return records",
        "return (",
        HONEST,
    ];
    let batch = async |runs: usize| {
        let outcomes = futures::stream::iter(0..runs)
            .map(async |at| site.run(&nth(kinds[at % 8], runs + at)).await)
            .buffered(4);
        assert_eq!(
            outcomes
                .filter(|outcome| std::future::ready(outcome.is_ok()))
                .count()
                .await,
            runs / 8 * 3
        );
    };
    let pid = node.child.id();
    // The log's index is opened once, when the log first rolls over.
    let descriptors = || {
        let all = std::fs::read_dir(format!("/proc/{pid}/fd")).expect("listed");
        all.flatten()
            .flat_map(|entry| entry.path().read_link())
            .filter(|file| !file.ends_with("audit/index"))
            .count()
    };
    site.run(&js(kinds[0])).await.expect("answered");
    eventually("two templates, with two spares each", || {
        node.descendants().len() == 6
    });
    let open = descriptors();
    batch(200).await;
    let memory = status(pid, "RssAnon").expect("memory");
    batch(1000).await;
    eventually("processes and descriptors are as before", || {
        node.descendants().len() == 6 && descriptors() == open
    });
    assert!(
        status(pid, "RssAnon").expect("memory") < memory + 4096,
        "from {memory} kB"
    );
}

/// A node also checks, from inside a child, that a file, a socket and a process are each denied,
/// or does not start.
#[test]
fn children_are_jailed_and_none_outlives_a_killed_node() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    eventually("four spares are jailed", || jailed(&node).len() == 4);
    let mut running = world.command("agent", &["run", "d", "-e", HANG, "--peer", node.address()]);
    let running = running
        .stderr(std::process::Stdio::null())
        .spawn()
        .expect("liop runs");
    eventually("the logic has run for a while", || {
        let mut children = jailed(&node).into_iter();
        children.any(|pid| status(pid, "nonvoluntary_ctxt_switches") > Some(3))
    });
    let family = node.descendants();
    drop(node);
    eventually("all are gone", || {
        family.iter().all(|&pid| status(pid, "VmSize").is_none())
    });
    running.wait_with_output().expect("ended");
}

#[test]
fn a_template_that_dies_is_replaced() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    let family = node.descendants();
    signal_all(&family, Signal::SIGKILL);
    eventually("all are gone", || {
        family.iter().all(|&pid| status(pid, "VmSize").is_none())
    });
    assert_eq!(world.run(&node, HONEST, &[]).result()["oldest"], 79);
}

#[test]
fn queries_are_answered_after_the_templates_are_stopped() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    eventually("four spares are jailed", || jailed(&node).len() == 4);
    // More runs than there are spares, each with logic that is new to vetting.
    for run in 0..4 {
        signal_all(&node.descendants(), Signal::SIGSTOP);
        let code = format!("{HONEST} // {run}");
        assert_eq!(world.run(&node, &code, &[]).result()["oldest"], 79);
    }
}

#[test]
fn a_crash_is_told_apart_from_logic_that_uses_too_much_memory() {
    let world = World::new();
    let limits = "limits = { time_ms = 60000 }";
    let node = world.serve("node", &patients(0..100), limits, &[]);
    for greedy in [
        "let a = [1]; for (;;) a = a.concat(a)",
        "return 'x'.repeat(2 ** 28).length",
    ] {
        world.run(&node, greedy, &[]).refusal(3, "limit_exceeded");
    }
    // The agent then tries the logic on made-up rows, on which it ends.
    let hang = format!("if (records[1].chol === 187) {HANG}; return 1");
    let told = std::thread::scope(|scope| {
        let running = scope.spawn(|| world.run(&node, &hang, &[]));
        // The tenth of a second that only the logic's own child can have run.
        eventually("the logic runs", || {
            let mut busy = jailed(&node);
            busy.retain(|pid| {
                let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
                let ticks = stat
                    .ok()
                    .and_then(|stat| stat.split(' ').nth(13)?.parse().ok());
                ticks > Some(10u64)
            });
            signal_all(&busy, Signal::SIGILL);
            !busy.is_empty()
        });
        running.join().expect("ended").refusal(3, "logic_failed")
    });
    assert!(
        told.contains("engine crashed") && !told.contains("memory"),
        "{told}"
    );
}

#[test]
fn the_jail_needs_no_root() {
    let world = World::new();
    let table = world.write("d.csv", patients(0..100));
    // The build folder may be closed to other users.
    let program = world.path("liop");
    assert!(
        std::process::Command::new("cp")
            .arg(LIOP)
            .arg(&program)
            .status()
            .expect("cp runs")
            .success()
    );
    let mut command = std::process::Command::new(program);
    command
        .args([
            "serve",
            &table,
            "--allow",
            &world.agent,
            "--trusted",
            "--home",
        ])
        .arg(world.path("node"));
    if status(std::process::id(), "Uid") == Some(0) {
        std::os::unix::fs::chown(world.path(""), Some(65534), None).expect("given away");
        command.uid(65534).gid(65534);
    }
    let node = world.spawn("node", command);
    assert_ne!(status(node.child.id(), "Uid"), Some(0));
    assert_eq!(world.run(&node, HONEST, &[]).result()["oldest"], 79);
}

#[tokio::test]
async fn a_full_queue_is_busy_and_charges_nothing() {
    let world = World::new();
    let config = world.config("node", &patients(0..100), "limits = { time_ms = 1500 }");
    let config = std::fs::read_to_string(config)
        .expect("a config")
        .replace("[node]", "[node]\nworkers = 2\nqueue = 0");
    let node = world.start(
        "node",
        &["serve", "--config", &world.write("node.toml", config)],
    );
    let site = world.site("agent", &node).await;
    let queries: Vec<_> = (0..5)
        .map(|turn| nth(HANG, turn).columns(["age"]))
        .collect();
    let codes: Vec<_> = join_all(queries.iter().map(|query| site.run(query)))
        .await
        .into_iter()
        .map(|outcome| outcome.expect_err("refused").code())
        .collect();
    let count = |code| codes.iter().filter(|&&other| other == code).count() as u64;
    assert!(count(Code::Busy) > 0 && count(Code::Busy) + count(Code::LimitExceeded) == 5);
    assert_eq!(
        site.budget().await.expect("a budget").columns["age"],
        25 - count(Code::LimitExceeded)
    );
}

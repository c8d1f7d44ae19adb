//! A node that is killed, that cannot write, or that lies.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use liop::{Agent, Code};
use nix::sys::signal::{SigHandler, Signal, signal};
use rand::RngExt;

use crate::harness::*;
use crate::witness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_step_of_the_pipeline_costs_one_charge_and_loses_no_answer() {
    let (_turn, world, witness, mut rng) = begin().await;
    let serve = |flags: &[&str]| world.serve("node", &patients(0..ROWS), AMPLE, flags);
    let (mut node, rounds) = (serve(&[]), setting("ROUNDS", 30));
    let (port, site) = (node.port(), world.site("agent", &node).await);
    // New logic is vetted anew, so that each query takes every step.
    let query = |round: u64| sum().input("round", round);
    let mut span = Duration::ZERO;
    for round in 0..rounds {
        let start = Instant::now();
        assert!(witness.ask(site.run(&query(rounds + round))).await);
        span = if round == 0 {
            start.elapsed()
        } else {
            span.min(start.elapsed())
        };
        let (asking, query) = (site.clone(), query(round));
        let asked = tokio::spawn(async move { asking.run(&query).await });
        std::thread::sleep(
            span.mul_f64((round as f64 + rng.random::<f64>()) / rounds as f64 * 1.2),
        );
        drop(node);
        node = serve(&["--listen", &port]);
        witness.ask(async { asked.await.expect("no panic") }).await;
    }
    // A query that found the node gone before it was sent fails at once, and free.
    let (unsent, (answers, charges)) = (
        witness.refused_only(&[Code::Unreachable]),
        witness.settle(&world, "node", 99_999.0),
    );
    let retried = world.audit(&["--outcome", "retried"]).len();
    assert_eq!(answers as f64, charges);
    println!(
        "kill -9: {rounds} kills over a query of {span:.1?}; {answers} answers for {charges} \
         charges, {retried} from the log, {unsent} never sent"
    );
}

/// A limit on file sizes makes writes fail as a full or read-only disk does, for root too.
fn limit_files(node: &Process, bytes: u64) {
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: libc::RLIM_INFINITY,
    };
    assert_eq!(
        // SAFETY: `limit` outlives the call, and the old limit is not asked for.
        unsafe {
            libc::prlimit(
                node.child.id() as i32,
                libc::RLIMIT_FSIZE,
                &limit,
                std::ptr::null_mut(),
            )
        },
        0
    );
}

#[tokio::test]
async fn a_full_or_read_only_disk_stops_the_answers_and_loses_no_charge() {
    let (_turn, world, witness, mut rng) = begin().await;
    let config = world.config("node", &patients(0..ROWS), AMPLE);
    for room in [None, Some(rng.random_range(3000..9000))] {
        let mut command = world.command("node", &["serve", "--config", &config, "--metrics", "0"]);
        // SAFETY: `signal` is safe to call between fork and exec, and ignoring one installs no
        // handler.
        unsafe { command.pre_exec(|| Ok(signal(Signal::SIGXFSZ, SigHandler::SigIgn).map(drop)?)) };
        let node = world.spawn("node", command);
        let site = world.site("agent", &node).await;
        assert!(witness.sum_at(&site).await);
        let log = std::fs::metadata(world.path("node/audit/log.jsonl"))
            .expect("a log")
            .len();
        limit_files(&node, room.map_or(0, |room| log + room));
        let mut answered = 0;
        for _ in 0..20 {
            answered += usize::from(witness.sum_at(&site).await);
        }
        assert!(answered < if room.is_some() { 10 } else { 1 });
        assert_eq!(
            http(
                &node.ready["metrics"]
                    .as_str()
                    .expect("an address")
                    .replace("metrics", "health"),
                &[]
            )
            .0,
            503
        );
    }
    let node = world.start("node", &["serve", "--config", &config]);
    assert!(witness.sum_at(&world.site("agent", &node).await).await);
    let (refused, (answers, charges)) = (
        witness.refused_only(&[Code::Unavailable]),
        witness.settle(&world, "node", 99_999.0),
    );
    assert!(charges <= answers as f64 + 2.0);
    println!(
        "failing disk: {refused} refused as unavailable; {answers} answers for {charges} charges"
    );
}

#[tokio::test]
async fn an_impostor_that_announces_a_known_name_is_never_asked() {
    let (_turn, world, witness, _) = begin().await;
    let bootstrap = world.bootstrap();
    let entry = ["--bootstrap", bootstrap.address()];
    let agent = Agent::open(world.path("agent"))
        .expect("a home")
        .bootstrap(bootstrap.address().parse().expect("an address"));
    let real = world.serve("node", &patients(0..ROWS), "", &entry);
    assert!(witness.ask(agent.run("d", &sum())).await);
    let _impostor = world.serve("impostor", &patients(0..ROWS + 1), "", &entry);
    assert!(witness.ask(agent.run("d", &sum())).await);
    drop(real);
    assert!(!witness.ask(agent.run("d", &sum())).await);
    assert_eq!(witness.settle(&world, "node", 25.0), (2, 2.0));
    assert_eq!(
        world
            .liop(
                "impostor",
                &["audit", "list", "--kind", "request", "--json"]
            )
            .answer()["entries"],
        serde_json::json!([])
    );
    println!("impostor: it was never asked, not even with the real site down");
}

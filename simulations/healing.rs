//! Nodes that come, go, and lose each other.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use liop::{Agent, Code};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::harness::*;
use crate::witness::*;

const LOTS: f64 = 99_999.0;

fn agent(world: &World, entry: &str) -> Agent {
    Agent::open(world.path("agent"))
        .expect("a home")
        .bootstrap(entry.parse().expect("an address"))
}

/// A node that serves the usual table under a name of its own, which is also its home.
fn named(world: &World, name: &str, entries: &[&str]) -> Process {
    let dataset = format!(
        "[[dataset]]\nname = '{name}'\npath = 't.csv'\ntrusted = ['{}']\n{AMPLE}",
        world.agent
    );
    world.write("t.csv", patients(0..ROWS));
    world.start(
        name,
        &[
            "serve",
            "--config",
            &world.write(
                "named.toml",
                format!("[node]\nbootstrap = {entries:?}\n{dataset}"),
            ),
        ],
    )
}

#[tokio::test]
async fn datasets_stay_in_reach_under_churn() {
    let (_turn, world, witness, mut rng) = begin().await;
    let bootstrap = world.bootstrap();
    let start = |at: usize| {
        (
            format!("n{at}"),
            named(&world, &format!("n{at}"), &[bootstrap.address()]),
        )
    };
    let mut live: Vec<_> = (0..8).map(start).collect();
    for at in 8..20 {
        live[rng.random_range(0..8)] = start(at);
        for _ in 0..2 {
            assert!(
                witness
                    .ask(
                        agent(&world, bootstrap.address())
                            .run(&live[rng.random_range(0..8)].0, &sum())
                    )
                    .await
            );
        }
    }
    let answers: usize = (0..20)
        .map(|at| witness.settle(&world, &format!("n{at}"), LOTS).0)
        .sum();
    println!("churn: 12 of 8 nodes were replaced, and {answers} of 24 queries were answered");
}

#[tokio::test]
async fn the_mesh_works_without_its_bootstrap_node_which_learns_it_again_on_its_return() {
    let (_turn, world, witness, _) = begin().await;
    let bootstrap = world.bootstrap();
    let (entry, port) = (bootstrap.address().to_owned(), bootstrap.port());
    let mut nodes = Vec::from(["a", "b", "c"].map(|name| named(&world, name, &[&entry])));
    assert!(witness.ask(agent(&world, &entry).run("a", &sum())).await);
    eventually("a node saves its peers", || {
        std::fs::read_to_string(world.path("c/peers.json"))
            .is_ok_and(|text| text.contains(&nodes[0].peer))
    });
    drop(bootstrap);
    // It comes back on another port, and can tell the others only through its saved peers.
    nodes.pop();
    nodes.push(named(&world, "c", &[&entry]));
    for name in ["b", "c"] {
        assert!(
            witness.ask(agent(&world, &entry).run(name, &sum())).await,
            "{name}"
        );
    }
    _ = std::fs::remove_file(world.path("bootstrap/peers.json"));
    let _bootstrap = world.start("bootstrap", &["bootstrap", "--listen", &port]);
    let newcomer = Agent::open(world.path("newcomer"))
        .expect("a home")
        .bootstrap(entry.parse().expect("an address"));
    let taken = until("all are known again", async || {
        newcomer
            .discover()
            .await
            .is_ok_and(|sites| sites.len() == 3)
    })
    .await;
    ["a", "b", "c"]
        .iter()
        .for_each(|home| assert_eq!(witness.settle(&world, home, LOTS), (1, 1.0)));
    println!(
        "bootstrap loss: the mesh answered without it, and it knew all datasets {taken:.1?} after \
         its restart"
    );
}

#[tokio::test]
async fn a_partition_heals() {
    let (_turn, world, witness, _) = begin().await;
    let (west, east) = (world.bootstrap(), world.start("east", &["bootstrap"]));
    let _a = named(&world, "a", &[west.address()]);
    // A stopped process takes calls and answers none, as the far side of a cut link does.
    west.signal("STOP");
    let _b = named(&world, "b", &[west.address(), east.address()]);
    assert!(
        witness
            .ask(agent(&world, east.address()).run("b", &sum()))
            .await
    );
    assert!(
        !witness
            .ask(agent(&world, east.address()).run("a", &sum()))
            .await
    );
    west.signal("CONT");
    let across = async |entry: &Process, name| {
        witness
            .ask(agent(&world, entry.address()).run(name, &sum()))
            .await
    };
    let taken = until("each side finds the other", async || {
        across(&east, "a").await && across(&west, "b").await
    })
    .await;
    witness.refused_only(&[Code::NotFound, Code::Unreachable]);
    ["a", "b"]
        .iter()
        .for_each(|home| _ = witness.settle(&world, home, LOTS));
    println!("partition: each side found the other's dataset {taken:.1?} after the link came back");
}

#[tokio::test]
async fn a_dead_site_is_named_and_not_waited_for() {
    let (_turn, world, witness, _) = begin().await;
    let bootstrap = world.bootstrap();
    let sites = world.sites(&bootstrap, &[(); 3].map(|()| patients(0..ROWS)), "");
    sites[1..].iter().for_each(|site| site.signal("STOP"));
    let start = Instant::now();
    let answer = world
        .liop(
            "agent",
            &[
                "run",
                "d",
                "--json",
                "--bootstrap",
                bootstrap.address(),
                "-e",
                "return { n: records[0].age }",
            ],
        )
        .answer();
    let taken = start.elapsed();
    assert_eq!(
        (
            &answer["result"]["n"],
            answer["missing"]
                .to_string()
                .matches("while other sites answered")
                .count()
        ),
        (&20.into(), 2)
    );
    witness.note(&answer["receipt"]);
    assert_eq!(witness.settle(&world, "site0", 25.0), (1, 1.0));
    println!("dead sites: with 2 of 3 frozen, the query took {taken:.1?}");
}

#[tokio::test]
#[ignore = "takes about ten minutes"]
async fn look_ups_succeed_on_a_large_mesh_with_a_fifth_replaced_each_minute() {
    let (_turn, world, witness, mut rng) = begin().await;
    let (bootstrap, live, mut made) = (world.bootstrap(), Mutex::new(Vec::new()), 0);
    let live = || live.lock().expect("no holder panics");
    let mut start = || {
        made += 1;
        (
            format!("n{made}"),
            named(&world, &format!("n{made}"), &[bootstrap.address()]),
        )
    };
    for size in [25, 50, 100, 200] {
        let more: Vec<_> = (live().len()..size).collect();
        live().extend(more.into_iter().map(|_| start()));
        let (time, begun) = (
            Duration::from_secs(if size == 200 {
                60 * setting("MINUTES", 5)
            } else {
                30
            }),
            Instant::now(),
        );
        let (mut picks, mut replaced) = (rand::rngs::ChaCha8Rng::seed_from_u64(rng.random()), 0);
        // A look-up succeeds if it gives an address at which the site answers. One whose site died
        // meanwhile is left out.
        let look_up = |_: u32| {
            let name = live()[picks.random_range(0..size)].0.clone();
            let steps = world
                .liop(
                    "agent",
                    &[
                        "doctor",
                        &name,
                        "--json",
                        "--bootstrap",
                        bootstrap.address(),
                    ],
                )
                .json()["steps"]
                .take();
            let found = json!({ "ms": steps[2]["ms"], "messages": steps[2]["messages"], "ok": steps[5]["ok"] });
            live()
                .iter()
                .any(|(other, _)| *other == name)
                .then_some(found)
        };
        let steps: Vec<Value> = std::thread::scope(|scope| {
            let asker = scope.spawn(|| {
                (0..)
                    .take_while(|_| begun.elapsed() < time)
                    .filter_map(look_up)
                    .collect()
            });
            while begun.elapsed() < time {
                std::thread::sleep(
                    (Duration::from_secs(300) * replaced / size as u32)
                        .saturating_sub(begun.elapsed()),
                );
                let fresh = start();
                (live()[rng.random_range(0..size)], replaced) = (fresh, replaced + 1);
            }
            asker.join().expect("no panic")
        });
        for _ in 0..10 {
            let name = live()[rng.random_range(0..size)].0.clone();
            witness
                .ask(agent(&world, bootstrap.address()).run(&name, &sum()))
                .await;
        }
        let sorted = |key: &str| {
            let mut values: Vec<_> = steps.iter().filter_map(|step| step[key].as_f64()).collect();
            values.sort_by(f64::total_cmp);
            [values[values.len() / 2], values[values.len() * 99 / 100]]
        };
        let (found, [ms, slow], [messages, _]) = (
            steps.iter().filter(|step| step["ok"] == true).count(),
            sorted("ms"),
            sorted("messages"),
        );
        println!(
            "{size} nodes, {replaced} replaced: {found} of {} look-ups found it; median {ms:.0} ms \
             and {messages} requests, 99th percentile {slow:.0} ms",
            steps.len()
        );
        assert!(found * 100 >= steps.len() * 99);
    }
    let answers: usize = (1..=made)
        .map(|at| witness.settle(&world, &format!("n{at}"), LOTS).0)
        .sum();
    println!(
        "{answers} queries among them were answered, and {} were not",
        witness.refused_only(&[Code::NotFound, Code::Unreachable])
    );
}

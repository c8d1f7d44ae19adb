//! Many sites, many identities, too many queries, and peers that send junk.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use liop::Code;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rand::RngExt;

use crate::harness::*;
use crate::witness::*;

#[tokio::test]
async fn a_plan_pooled_over_50_sites_is_exact() {
    let (_turn, world, witness, _) = begin().await;
    let (bootstrap, sites) = (world.bootstrap(), setting("SITES", 50) as usize);
    let tables: Vec<_> = (0..sites)
        .map(|site| patients(site * 40..(site + 1) * 40))
        .collect();
    let _sites = world.sites(&bootstrap, &tables, "");
    let plan = "return table.groupBy({ ward: r => r.ward })
        .aggregate({ n: count(), sd: stddev(r => r.chol), fit: linear(r => r.chol, { age: r => r.age }) })";
    let start = Instant::now();
    let (pooled, taken) = (world.pool(&bootstrap, plan, &[]).answer(), start.elapsed());
    let joined = world
        .run(
            &world.serve("joined", &patients(0..40 * sites), "", &[]),
            plan,
            &[],
        )
        .result();
    assert_eq!(pooled["sites"].as_array().map(Vec::len), Some(sites));
    assert!(
        close(&pooled["result"], &joined, 1e-9),
        "{} {joined}",
        pooled["result"]
    );
    for at in 0..sites {
        witness.note(&pooled["sites"][at]["receipt"]);
    }
    assert!(
        (0..sites)
            .step_by(7)
            .all(|at| witness.settle(&world, &format!("site{at}"), 25.0) == (1, 1.0))
    );
    println!("pooling: {sites} sites were found, asked and pooled in {taken:.1?}");
}

#[tokio::test]
async fn a_consortium_of_50_sites_with_two_people_each_answers_as_one_table() {
    let (_turn, world, _, _) = begin().await;
    let (bootstrap, sites) = (world.bootstrap(), setting("SITES", 50) as usize);
    let homes: Vec<_> = (0..sites).map(|site| format!("site{site}")).collect();
    let rules = world.consortium(&Vec::from_iter(homes.iter().map(String::as_str)));
    let flags = ["--bootstrap", bootstrap.address()];
    let table = |site: usize| format!("age\n{}\n{}\n", 20 + site, 30 + 2 * site);
    let serve = |(site, home): (_, &String)| world.guard(home, &table(site), &rules, &flags);
    let _sites: Vec<_> = homes.iter().enumerate().map(serve).collect();
    let plan = "return table.aggregate({ n: count(), age: mean(r => r.age) })";
    let start = Instant::now();
    let (pooled, taken) = (world.pool(&bootstrap, plan, &[]).result(), start.elapsed());
    assert_eq!(pooled["n"], 2 * sites);
    assert_eq!(
        pooled["age"].as_f64(),
        Some(25.0 + 0.75 * (sites - 1) as f64)
    );
    println!("consortium: {sites} sites agreed on keys and answered in {taken:.1?}");
}

#[tokio::test]
async fn a_hundred_fresh_identities_get_no_more_than_the_datasets_cap() {
    let (_turn, world, witness, _) = begin().await;
    let node = world.serve(
        "node",
        &patients(0..500),
        "mode = 'private'\nperson = 'patient_id'\nprivacy = { reply_ms = 20, rows_per_person = 2 }",
        &["--allow", "*"],
    );
    let query = js("return table.aggregate({ n: count() })").epsilon(0.3);
    let ask = async |agent: usize| {
        witness
            .watch(
                world
                    .site(&format!("agent{agent}"), &node)
                    .await
                    .run(&query),
            )
            .await
    };
    let answers: Vec<_> = futures::stream::iter(0..100)
        .map(ask)
        .buffer_unordered(25)
        .collect()
        .await;
    assert!(
        answers
            .iter()
            .flatten()
            .all(|answer| close(&answer.result()["n"], &500.into(), 0.2))
    );
    let (answered, epsilon) = witness.settle(&world, "node", 3.0);
    assert_eq!(
        (answered, witness.refused_only(&[Code::BudgetExhausted])),
        (10, 90)
    );
    println!(
        "fresh identities: {answered} of 100 were answered, for epsilon {epsilon:.1} under a cap \
         of 3"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_allowed_agent_is_served_among_slow_and_junk_sending_strangers() {
    let (_turn, world, witness, mut rng) = begin().await;
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .expect("raised");
    let node = world.serve("node", &patients(0..ROWS), AMPLE, &[]);
    let port: u16 = node
        .port()
        .rsplit('/')
        .next()
        .and_then(|port| port.parse().ok())
        .expect("a port");
    let strangers =
        join_all((0..8).map(async |at| world.site(&format!("stranger{at}"), &node).await)).await;
    let flood = strangers.into_iter().map(|site| {
        tokio::spawn(async move {
            for _ in 0..200 {
                assert!(
                    site.run(&sum())
                        .await
                        .is_err_and(|error| matches!(error.code(), Code::NotAllowed | Code::Busy))
                );
            }
        })
    });
    let (flood, mut held) = (flood.collect::<Vec<_>>(), Vec::new());
    // More than the node has room for: some silent, some that stop halfway, and some that send
    // noise.
    for at in 0..900 {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).expect("connected");
        let junk: Vec<u8> = (0..rng.random_range(1..3000))
            .map(|_| rng.random())
            .collect();
        _ = socket.write_all(
            [
                &b""[..],
                b"\x13/multistream/1.0.0\n\x07/noise\n",
                b"\x13/multi",
                &junk,
            ][at % 4],
        );
        held.push(socket);
        if at % 100 == 99 {
            assert!(
                witness.sum_at(&world.site("agent", &node).await).await,
                "after {at} sockets"
            );
        }
    }
    // The node has hung up on the oldest to make room.
    assert!(
        held[0].set_nonblocking(true).is_ok()
            && held[0].peek(&mut [0]).is_ok_and(|bytes| bytes == 0)
    );
    futures::future::try_join_all(flood)
        .await
        .expect("every stranger is refused");
    assert_eq!(witness.settle(&world, "node", 99_999.0), (9, 9.0));
    println!(
        "flood: 9 of 9 new connections were answered among 900 stalled or junk sockets and 1,600 \
         refused queries"
    );
}

/// Queries arrive at a set rate, whether the earlier ones are done or not.
#[tokio::test(flavor = "multi_thread")]
async fn at_twice_its_capacity_a_node_answers_or_says_busy_and_its_memory_stays_flat() {
    let (_turn, world, witness, _) = begin().await;
    let seconds = setting("OVERLOAD_SECONDS", 6);
    let config = world.config(
        "node",
        &patients(0..ROWS),
        &AMPLE.replace("99999", "99999999"),
    );
    let text = std::fs::read_to_string(&config)
        .expect("a config")
        .replace("100000", "10000000\nqueue = 32");
    let node = world.start(
        "node",
        &["serve", "--config", &world.write("node.toml", text)],
    );
    let site = world.site("agent", &node).await;
    let code = "let sum; for (let i = 0; i < 200; i++) sum = records.reduce((s, r) => s + r.age, \
         0); return { sum }";
    let ask = async || witness.ask(site.run(&anew(code))).await;
    assert!(ask().await);
    let start = Instant::now();
    futures::stream::iter(0..200)
        .for_each_concurrent(4, async |_| assert!(ask().await))
        .await;
    let capacity = 200.0 / start.elapsed().as_secs_f64();
    let (start, sent) = (
        tokio::time::Instant::now(),
        (2.0 * capacity * seconds as f64) as u32,
    );
    let arrivals = futures::stream::iter(0..sent)
        .then(|at| tokio::time::sleep_until(start + Duration::from_secs(seconds) * at / sent));
    let weigh = async {
        let mut sizes = Vec::new();
        for fifth in 1..=5 {
            tokio::time::sleep_until(start + Duration::from_secs(seconds) * fifth / 5).await;
            sizes.push(status(node.child.id(), "VmRSS").expect("a size") / 1024);
        }
        sizes
    };
    let ((), sizes) = futures::join!(
        arrivals.for_each_concurrent(None, async |()| _ = ask().await),
        weigh
    );
    let (busy, (answers, charges)) = (
        witness.refused_only(&[Code::Busy]),
        witness.settle(&world, "node", 1e8),
    );
    assert!(
        answers as f64 == charges
            && answers + busy == sent as usize + 201
            && sizes[4] < sizes[1] + 32,
        "{sizes:?}"
    );
    println!(
        "overload: {sent} queries in {seconds} s at twice {capacity:.0} a second; {busy} were \
         busy, the rest answered; MiB by fifths {sizes:?}"
    );
}

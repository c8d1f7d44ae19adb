//! Queries on columns are counted, whatever happens to the agent or the node.

use futures::future::join_all;
use liop::Code;

use crate::harness::*;

const SENSITIVE: &str = "columns = { chol = { tier = 'sensitive' } }";
const CHOL: &str =
    "const R = env.records; return { total: R.reduce((s, { chol }) => s + chol, 0) }";

#[tokio::test]
async fn of_100_parallel_queries_on_a_sensitive_column_8_are_answered() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), SENSITIVE, &[]);
    let sites = join_all((0..10).map(|_| world.site("agent", &node))).await;
    let queries: Vec<_> = (0..100).map(|turn| nth(CHOL, turn)).collect();
    let outcomes = join_all((0..100).map(|at| sites[at % 10].run(&queries[at]))).await;
    let spent = outcomes.iter().filter(|outcome| {
        outcome
            .as_ref()
            .is_err_and(|error| error.code() == Code::BudgetExhausted)
    });
    assert_eq!((outcomes.iter().flatten().count(), spent.count()), (8, 92));
    drop(node);
    let node = world.serve("node", &patients(0..100), SENSITIVE, &[]);
    assert!(
        world
            .run(&node, CHOL, &[])
            .refusal(3, "budget_exhausted")
            .contains("sensitive column `chol`")
    );
    assert_eq!(
        world
            .run(
                &node,
                "return { oldest: Math.max(...records.map(r => r.age)) }",
                &[]
            )
            .result()["oldest"],
        79
    );
}

#[tokio::test]
async fn a_node_killed_at_any_moment_gives_no_answered_query_back() {
    let world = World::new();
    let mut answered = 0;
    for round in 0..12 {
        let node = world.serve("node", &patients(0..100), AMPLE, &[]);
        let site = world.site("agent", &node).await;
        assert!(
            99_999 - site.budget().await.expect("a budget").columns["chol"] >= answered,
            "round {round}"
        );
        let queries: Vec<_> = (0..30).map(|at| nth(CHOL, 30 * round + at)).collect();
        let mut runs: futures::stream::FuturesUnordered<_> =
            queries.iter().map(|query| site.run(query)).collect();
        let mut node = Some(node);
        for done in 0.. {
            let Some(outcome) = futures::StreamExt::next(&mut runs).await else {
                break;
            };
            answered += u64::from(outcome.is_ok());
            if node.take_if(|_| done == round).is_some() {
                // The others would wait for the node to come back.
                answered += std::iter::from_fn(|| {
                    futures::FutureExt::now_or_never(futures::StreamExt::next(&mut runs))?
                })
                .flatten()
                .count() as u64;
                break;
            }
        }
    }
    assert!(answered >= 78);
}

#[test]
fn a_failed_run_is_charged_and_a_refused_one_is_not() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    world
        .run(&node, "throw records[0].age", &[])
        .refusal(3, "logic_failed");
    world
        .run(&node, "return records[0].age +", &[])
        .refusal(3, "invalid_logic");
    world
        .run(&node, "return { n: records[0].age }", &["--dry-run"])
        .answer();
    assert_eq!(world.budget(&node)["columns"]["age"], 24);
}

#[test]
fn a_damaged_ledger_stops_the_node() {
    for damage in [
        |db: &std::path::Path| std::fs::write(db, b""),
        |db: &std::path::Path| std::fs::remove_dir_all(db.with_file_name("")),
    ] {
        let world = World::new();
        world
            .run(&world.serve("node", &patients(0..100), "", &[]), CHOL, &[])
            .answer();
        damage(&world.path("node/ledger/db")).expect("damaged");
        assert!(
            world
                .liop("node", &["serve", "--config", "node.toml", "--json"])
                .refusal(1, "local")
                .contains("damaged")
        );
    }
}

#[test]
fn an_agent_over_its_rate_is_told_when_to_come_back() {
    let world = World::new();
    let config =
        std::fs::read_to_string(world.config("node", &patients(0..100), "")).expect("a config");
    let node = world.start(
        "node",
        &[
            "serve",
            "--config",
            &world.write("node.toml", config.replace("100000", "2")),
        ],
    );
    let statuses = [(); 2].map(|()| world.run_anew(&node, CHOL).status);
    assert!(
        statuses == [0, 0]
            && world
                .run(&node, CHOL, &[])
                .refusal(3, "rate_limited")
                .contains("try again in")
    );
    assert_eq!(world.budget(&node)["columns"]["chol"], 23);
}

//! A table from a real PostgreSQL server, which `.ci/postgres` starts with TLS and a password.

use crate::harness::*;

const QUERY: &str = "SELECT * FROM (VALUES (70.10::numeric, '0870', true, date '2024-01-15', 9007199254740993), (NULL, '1200', false, '2024-03-02', 1))
    AS t(kg, zip, ok, seen, big); ";
const CSV: &str =
    "kg,zip,ok,seen,big\n70.1,0870,true,2024-01-15,9007199254740993\n,1200,false,2024-03-02,1\n";

fn init(world: &World, query: &str, change: &[(&str, &str)]) -> Output {
    let arguments = [
        "init",
        "--query",
        query,
        "--name",
        "d",
        "--force",
        "--json",
        "--allow",
        &world.agent,
    ];
    world
        .command("node", &arguments)
        .envs(change.iter().copied())
        .output()
        .expect("liop runs")
        .into()
}

#[test]
#[ignore = "needs a PostgreSQL server; run it under .ci/postgres"]
fn a_query_gives_the_table_that_its_csv_does() {
    let world = World::new();
    init(&world, QUERY, &[]).answer();
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    world
        .run(
            &node,
            "return table.aggregate({ n: count() })",
            &["--receipt", "r.json"],
        )
        .answer();
    world.steward(&["reload"]).answer();
    world.write(
        "opening.json",
        world.steward(&["audit", "open", "d"]).stdout,
    );
    world
        .steward(&[
            "audit",
            "check",
            "opening.json",
            &world.write("t.csv", CSV),
            "--receipt",
            "r.json",
        ])
        .answer();
    assert_eq!(
        init(
            &world,
            "SELECT NULLIF(n % 2, 0) AS x FROM generate_series(1, 5000) n",
            &[]
        )
        .answer()["rows"],
        5000
    );
}

#[test]
#[ignore = "needs a PostgreSQL server; run it under .ci/postgres"]
fn a_wrong_password_an_unknown_certificate_and_a_query_that_writes_are_refused() {
    let world = World::new();
    let other = world.write(
        "other.pem",
        rcgen::generate_simple_self_signed(["localhost".into()])
            .expect("made")
            .cert
            .pem(),
    );
    for (query, change, told) in [
        (
            QUERY,
            &[("PGPASSWORD", "wrong-one")][..],
            "password authentication failed",
        ),
        (QUERY, &[("PGSSLROOTCERT", &other)], "certificate"),
        ("SELECT nextval('counter') AS n", &[], "query"),
        ("SELECT * FROM nowhere", &[], "\"nowhere\" does not exist"),
    ] {
        let message = init(&world, query, change).refusal(1, "local");
        assert!(
            message.contains(told) && !message.contains("wrong-one"),
            "{message}"
        );
    }
}

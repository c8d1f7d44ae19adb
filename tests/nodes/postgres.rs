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

#[test]
#[ignore = "needs a PostgreSQL server; run it under .ci/postgres"]
fn a_query_runs_in_the_session_s_own_time_zone_and_its_columns_keep_their_types() {
    let world = World::new();
    let query = "SELECT at, at::date AS day, '250.10' AS label, 250.10 AS amount
        FROM (SELECT timestamptz '2024-01-16 02:00Z' AS at FROM generate_series(1, 60)) AS t
        WHERE at < '2024-01-16'";
    let report = init(&world, query, &[]).answer();
    let types = [0, 1, 2, 3].map(|at| report["columns"][at]["type"].clone());
    assert_eq!(types, ["date", "date", "text", "number"]);
    let node = world.start("node", &["serve", "--config", "liop.toml"]);
    let plan = "return table.where(r => r.day === '2024-01-15' && r.at === '2024-01-15'
        && r.at === '2024-01-16T02:00:00Z').aggregate({ n: count() })";
    assert_eq!(world.run(&node, plan, &[]).result()["n"], 60);
    let told = init(&world, query, &[("PGTZ", "UTC")]).refusal(1, "local");
    assert!(told.contains("no rows"), "{told}");
}

#[test]
#[ignore = "needs a PostgreSQL server; run it under .ci/postgres"]
fn tls_settings_connect_where_psql_does_and_nowhere_else() {
    let world = World::new();
    let [port, socket, root] = ["TEST_PG_PORT", "TEST_PG_SOCKET", "PGSSLROOTCERT"]
        .map(|name| std::env::var(name).expect("set by .ci/postgres"));
    let own_root = format!(
        "sslmode=verify-full&sslrootcert={}",
        root.replace('/', "%2F")
    );
    let socket = format!("host={socket}&sslmode=verify-full");
    for (host, settings, root, connects) in [
        ("localhost", "sslmode=verify-full", &*root, true),
        ("127.0.0.1", "sslmode=verify-full", &root, false),
        ("127.0.0.1", "sslmode=verify-ca", &root, true),
        ("localhost", "sslmode=verify-ca", "", false),
        ("localhost", "sslmode=require", "", true),
        ("localhost", "sslmode=disable", "", false),
        ("localhost", &own_root, "", true),
        ("localhost", "application_name=t", "system", false),
        ("", &socket, "system", true),
    ] {
        let url = format!("postgres:///postgres?user=liop&port={port}&{settings}");
        let change = [
            ("DATABASE_URL", &*url),
            ("PGSSLROOTCERT", root),
            ("PGHOST", host),
        ];
        let output = init(&world, QUERY, &change);
        assert_eq!(
            output.status == 0,
            connects,
            "{host} {settings}: {output:?}"
        );
        // psql knows of the system's roots only from version 16 on.
        if root == "system" {
            continue;
        }
        let psql = std::process::Command::new("psql")
            .args([&url, "-c", ""])
            .envs(change)
            .output();
        assert_eq!(
            psql.expect("psql runs").status.success(),
            connects,
            "{host} {settings}"
        );
    }
}

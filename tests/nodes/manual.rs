//! The manual's commands and examples, run as they stand. A `<!-- test: .. -->` line sets the scene
//! for what follows it.

use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// A command that serves goes to the background, as if in a terminal of its own.
const PRELUDE: &str = r#"set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
liop() {
  case $1 in
    serve | bootstrap | console | mcp) coproc "$LIOP" "$@"; exec {out}<&"${COPROC[0]}"; read -r -u "$out" ;;
    *) "$LIOP" "$@" ;;
  esac
}
PLAN='return table.aggregate({ n: count(r => r.chol) })'
ask() { liop run heart --home agent --peer "$(liop status | grep -m 1 -o '/ip4.*')" -e "$PLAN" "$@"; }
"#;

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).expect(path)
}

/// Runs a page from the home `home`, on a mesh with the datasets `heart` and `census`.
fn follow(page: &str, home: &str) {
    let (world, mut script) = (World::new(), PRELUDE.to_owned());
    let bootstrap = world.bootstrap();
    world.write("patients.csv", patients(0..300));
    world.write(
        "mean.wasm",
        wat::parse_str(read("examples/guests/mean.wat")).expect("a module"),
    );
    let census = "name = 'census'\nmode = 'private'\nperson = 'patient_id'\nprivacy = { blocks = \
         2, also_guarded = true }\ncolumns = { age = { bounds = [0, 100] } }";
    let config = format!(
        "[[dataset]]\npath = 'patients.csv'\n{census}\n[[dataset]]\npath = 'patients.csv'\nname = \
         'heart'\n{}",
        crate::tools::OLDER
    );
    let entry = ["--bootstrap", bootstrap.address()];
    let _node = world.start(
        "site",
        &[
            &[
                "serve",
                "--config",
                &world.write("site.toml", config),
                "--allow",
                &world.agent,
                "--trusted",
            ],
            &entry[..],
        ]
        .concat(),
    );
    world
        .liop(
            "agent",
            &[&["discover", "--remember", "--json"], &entry[..]].concat(),
        )
        .answer();
    for (at, part) in read(page).split("```").enumerate() {
        match part.split_once('\n').filter(|_| at % 2 == 1) {
            None => script.extend(part.lines().filter_map(|line| {
                Some(format!(
                    "{}\n",
                    line.strip_prefix("<!-- test: ")?.strip_suffix("-->")?
                ))
            })),
            Some(("sh", commands)) => script += commands,
            Some(("js", code)) => {
                script += &format!(
                    "liop run heart {}\n",
                    world.write(&format!("{at}.js"), code)
                )
            }
            Some(("toml", config)) => drop(liop::Config::parse(config, ".").expect(config)),
            Some(("json", text)) => {
                drop(serde_json::from_str::<serde_json::Value>(text).expect(text))
            }
            Some((language, _)) => assert!(["text", "sql"].contains(&language), "{language}"),
        }
    }
    let free = std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|free| free.local_addr())
        .expect("a port")
        .port();
    let script = script
        .replace("tcp/4001", &format!("tcp/{free}"))
        .replace("--http 8750", "--http 0");
    let variables = [
        ("LIOP", LIOP),
        ("LIOP_HOME", home),
        ("ADDR", bootstrap.address()),
        ("AGENT", &world.agent),
    ];
    let ran = Output::from(
        Command::new("bash")
            .args(["-xc", &script])
            .current_dir(world.path(""))
            .envs(variables)
            .output()
            .expect("bash runs"),
    );
    assert_eq!(ran.status, 0, "{page}:\n{}", ran.stderr);
}

#[test]
fn the_readme_works_as_written() {
    follow("README.md", "home");
}

#[test]
fn the_stewards_pages_work_as_written() {
    for page in ["steward", "config", "access"] {
        follow(&format!("docs/{page}.md"), "home");
    }
}

#[test]
fn the_page_on_tables_works_as_written() {
    follow("docs/tables.md", "site");
}

#[test]
fn the_pages_on_running_a_node_work_as_written() {
    follow("docs/operations.md", "site");
    follow("docs/console.md", "site");
}

#[test]
fn the_other_pages_work_as_written() {
    for page in [
        "analyst",
        "consortium",
        "disclosure",
        "javascript",
        "mcp",
        "models",
        "network",
        "privacy",
        "proofs",
        "sql",
        "webassembly",
    ] {
        follow(&format!("docs/{page}.md"), "agent");
    }
}

#[test]
fn the_deployment_configs_start_their_nodes() {
    let world = World::new();
    let table = world.write("t.csv", patients(0..60));
    for (name, command) in [("bootstrap", "bootstrap"), ("node", "serve")] {
        let config = world.write(
            "c.toml",
            read(&format!("bootstrap/{name}.toml")).replace("/srv/liop/heart.csv", &table),
        );
        let node = world.start(
            name,
            &[
                command,
                "--config",
                &config,
                "--listen",
                "/ip4/127.0.0.1/tcp/0",
                "--metrics",
                "0",
            ],
        );
        assert_eq!(
            http(
                &node.ready["metrics"]
                    .as_str()
                    .expect("an address")
                    .replace("metrics", "health"),
                &[]
            )
            .0,
            200
        );
    }
}

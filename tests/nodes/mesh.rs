//! Finding a dataset, reaching it, and being let in.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

const COUNT: &str = "return { men: records.filter(r => r.sex === 1).length }";

#[test]
fn an_agent_that_knows_only_the_bootstrap_node_gets_a_verified_answer() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let (entry, table) = (
        bootstrap.address(),
        world.write("ward.csv", patients(0..100)),
    );
    let node = world.start(
        "node",
        &[
            "serve",
            &table,
            "--allow",
            &world.agent,
            "--trusted",
            "--bootstrap",
            entry,
        ],
    );
    let listed = world
        .liop(
            "agent",
            &["--json", "discover", "--bootstrap", entry, "--remember"],
        )
        .answer();
    assert_eq!(
        (
            &listed["datasets"][0]["name"],
            &listed["datasets"][0]["peer"]
        ),
        (&json!("ward"), &json!(node.peer))
    );
    let answer = world
        .liop(
            "agent",
            &["run", "ward", "-e", COUNT, "--receipt", "r.json", "--json"],
        )
        .answer();
    assert_eq!(
        (&answer["result"], &answer["peer"]),
        (&json!({ "men": 50 }), &json!(node.peer))
    );
    assert_eq!(
        (
            &answer["budget"]["columns"]["sex"],
            &answer["budget"]["columns"]["age"]
        ),
        (&json!(24), &json!(25))
    );
    assert_eq!(
        world
            .liop("nobody", &["verify", "r.json", "--json"])
            .result(),
        answer["result"]
    );
    let typo = world
        .liop("agent", &["describe", "wards", "--json"])
        .refusal(4, "not_found");
    assert!(typo.contains("did you mean `ward`"), "{typo}");
}

#[test]
fn all_three_roles_can_share_one_home() {
    let world = World::new();
    let bootstrap = world.start("agent", &["bootstrap"]);
    let bare = bootstrap
        .address()
        .split("/p2p")
        .next()
        .expect("an address");
    let table = world.write("d.csv", patients(0..100));
    let node = world.start(
        "agent",
        &[
            "serve",
            &table,
            "--allow",
            &world.agent,
            "--trusted",
            "--bootstrap",
            bare,
        ],
    );
    assert_eq!(
        world
            .liop(
                "agent",
                &["run", "d", "-e", COUNT, "--json", "--bootstrap", bare]
            )
            .result()["men"],
        50
    );
    let peer = node.peer.clone();
    drop(node);
    let alone = world.start(
        "agent",
        &["serve", &table, "--allow", &world.agent, "--trusted"],
    );
    assert_eq!(
        (
            &alone.peer,
            &world.run_anew(&alone, COUNT).answer()["budget"]["columns"]["sex"]
        ),
        (&peer, &json!(23))
    );
}

#[test]
fn tcp_and_websocket_both_carry_discovery_and_queries() {
    for listen in ["/ip4/127.0.0.1/tcp/0", "/ip4/127.0.0.1/tcp/0/ws"] {
        let world = World::new();
        let bootstrap = world.start("bootstrap", &["bootstrap", "--listen", listen]);
        let by_name = bootstrap
            .address()
            .replace("/ip4/127.0.0.1", "/dns4/localhost");
        let node = world.serve(
            "node",
            &patients(0..100),
            "",
            &["--listen", listen, "--bootstrap", &by_name],
        );
        assert_eq!(node.address().contains("/ws"), listen.contains("/ws"));
        assert_eq!(world.pool(&bootstrap, COUNT, &[]).result()["men"], 50);
    }
}

#[test]
fn a_stranger_is_refused_and_told_its_peer_id() {
    let world = World::new();
    let other = format!(
        "[[dataset]]\nname = 'e'\npath = 'node.csv'\ntrusted = ['{}']",
        world.liop("guest", &["id"]).stdout.trim()
    );
    let node = world.serve("node", &patients(0..100), &other, &[]);
    for home in ["stranger", "guest"] {
        let told = world
            .liop(
                home,
                &["run", "d", "-e", COUNT, "--json", "--peer", node.address()],
            )
            .refusal(3, "not_allowed");
        assert!(
            told.contains(world.liop(home, &["id"]).stdout.trim()),
            "{told}"
        );
    }
    assert_eq!(
        world
            .liop(
                "guest",
                &["run", "e", "-e", COUNT, "--json", "--peer", node.address()]
            )
            .result()["men"],
        50
    );
}

#[test]
fn a_manifest_has_the_schema_and_nobodys_own_value() {
    let world = World::new();
    let node = world.serve("node", &patients(0..137), "", &[]);
    let described = world.liop(
        "agent",
        &["describe", "d", "--json", "--peer", node.address()],
    );
    assert_eq!(described.answer()["columns"][0]["tier"], "forbidden");
    assert_eq!(described.answer()["approximate_rows"], 100);
    assert!(!described.stdout.contains("P000"));
    assert!(described.answer()["levels"]["chol"].is_null());
    assert!(node.log().contains("\"patient_id\" starts as forbidden"));
}

#[test]
fn a_restarted_bootstrap_node_learns_the_datasets_again() {
    let world = World::new();
    let bootstrap = world.bootstrap();
    let address = bootstrap.address().to_owned();
    let _node = world.serve("node", &patients(0..100), "", &["--bootstrap", &address]);
    drop(bootstrap);
    world
        .liop("agent", &["discover", "--json", "--bootstrap", &address])
        .refusal(4, "unreachable");
    let bootstrap = world.start(
        "bootstrap",
        &[
            "bootstrap",
            "--listen",
            address.split("/p2p").next().expect("a socket"),
        ],
    );
    assert_eq!(bootstrap.address(), address);
    eventually("the dataset is found", || {
        world.pool(&bootstrap, COUNT, &[]).status == 0
    });
}

#[test]
fn a_port_or_a_home_in_use_is_an_error() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    let socket = node.address().split("/p2p").next().expect("a socket");
    assert!(
        world
            .liop("b", &["bootstrap", "--json", "--listen", socket])
            .refusal(1, "local")
            .contains("in use")
    );
    assert!(
        world
            .liop("node", &["serve", "node.csv", "--json"])
            .refusal(1, "local")
            .contains("another node")
    );
}

#[test]
fn a_key_file_is_private_and_a_damaged_one_is_never_replaced() {
    let world = World::new();
    let path = world.path("agent/identity.key");
    assert_eq!(
        path.metadata().expect("a key").permissions().mode() & 0o777,
        0o600
    );
    let mut key = std::fs::read(&path).expect("a key");
    key[20] = if key[20] == b'0' { b'1' } else { b'0' };
    for damaged in [&key[..], &key[..30], b""] {
        world.write("agent/identity.key", damaged);
        assert!(
            world
                .liop("agent", &["id", "--json"])
                .refusal(1, "local")
                .contains("damaged")
        );
        assert_eq!(std::fs::read(&path).expect("a key"), damaged);
    }
}

#[test]
fn wrong_usage_exits_with_2_in_json_too() {
    let world = World::new();
    for arguments in [
        &["run", "d"][..],
        &["discover"],
        &["run", "d", "-e", "1", "--input", "x=text"],
        &["nonsense"],
    ] {
        world
            .liop("agent", &[arguments, &["--json"]].concat())
            .refusal(2, "usage");
    }
}

#[test]
fn the_demo_answers_refuses_and_pools() {
    let demo = World::new().liop("agent", &["demo", "--json"]).answer();
    assert_eq!(
        (&demo["refusal"]["code"], &demo["budget"]["columns"]["age"]),
        (&json!("approval_required"), &json!(23))
    );
    assert_eq!(demo["rare"]["result"], json!({ "n": 5 }));
    let groups = demo["pooled"]["result"].as_array().expect("groups");
    assert_eq!(
        groups
            .iter()
            .filter_map(|group| group["n"].as_u64())
            .sum::<u64>(),
        1250
    );
}

#[test]
fn an_answer_is_shown_even_if_its_receipt_cannot_be_saved() {
    let world = World::new();
    let node = world.serve("node", &patients(0..100), "", &[]);
    for flags in [&[][..], &["--all"]] {
        let flags = [flags, &["--receipt", "/dev/full"]].concat();
        let json = world.run(&node, COUNT, &flags);
        let told = json.refusal(1, "local");
        let shown = json.json();
        assert!(shown["result"]["men"] == 50 || shown["sites"][0]["result"]["men"] == 50);
        let kept = told.split(' ').find(|word| word.ends_with(".json"));
        let kept = kept.expect("another file");
        assert_eq!(world.liop("agent", &["verify", kept]).status, 0);

        let run = ["run", "d", "-e", COUNT, "--peer", node.address()];
        let text = world.liop("agent", &[&run[..], &flags].concat());
        assert!(
            text.status == 1 && text.stdout.contains("men  50"),
            "{text:?}"
        );
    }
}

#[test]
fn a_huge_receipt_is_refused_by_its_length_and_an_endless_one_at_the_limit() {
    let world = World::new();
    let file = std::fs::File::create(world.path("r.json")).expect("a file");
    file.set_len(3 << 30).expect("a sparse file");
    for path in ["r.json", "/dev/zero"] {
        let output = world.liop("agent", &["verify", path]);
        assert!(
            output.status != 0 && output.stderr.contains("limit"),
            "{output:?}"
        );
    }
}

#[test]
fn a_label_stays_text_in_the_terminal_and_in_csv() {
    let world = World::new();
    let _node = world.serve("node", &patients(0..100), "", &[]);
    let controls = ['\u{61c}', '\u{200f}', '\u{202e}', '\u{2067}'];
    let label = format!("lab{};=1+1", String::from_iter(controls));
    for arguments in [
        &["allow", &world.agent, "--label", &label][..],
        &["status"],
        &["audit", "list"],
        &["audit", "list", "--csv"],
    ] {
        let output = world.liop("node", arguments);
        assert_eq!(output.status, 0, "{output:?}");
        let shown = output.stdout + &output.stderr;
        assert!(!shown.contains(controls), "{shown}");
        if arguments.contains(&"--csv") {
            assert!(shown.contains(";'=1+1") && !shown.contains(";="), "{shown}");
        }
    }
}

//! A node that is killed, or whose disk fills, at each of its writes in turn. `writes.c` does that.
//!
//! One life is a start, a query, a revoke and a grant of budget. After each, the node must come
//! back, by itself or through `liop repair`, with all that it said it had done.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;
use crate::witness::*;

const SERVE: [&str; 3] = ["serve", "--config", "node.toml"];
const CAP: u64 = 25;
const CREDIT: u64 = 100;

/// What the home holds when the life begins.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Past {
    /// A charge and a revoke.
    Used,
    /// The same, with a log so long that it rolls over in this life.
    AboutToRollOver,
    /// Only its key.
    New,
}

struct Scene {
    world: World,
    past: Past,
    /// An agent that is revoked in this life.
    guest: String,
    library: String,
}

/// What the node said had been done.
#[derive(Debug, Default)]
struct Said {
    answer: Option<Value>,
    revoked: bool,
    credited: bool,
    /// The words of each refusal.
    errors: Vec<String>,
}

#[tokio::test]
async fn a_kill_or_a_full_disk_at_any_write_loses_no_charge_and_no_revoke() {
    let _turn = begin().await;
    let mut pasts = vec![Past::Used];
    if setting("EVERY_WRITE", 0) > 0 {
        pasts.extend([Past::AboutToRollOver, Past::New]);
    }
    for past in pasts {
        let scenes = [Scene::new(past).await, Scene::new(past).await];
        std::thread::scope(|threads| {
            for (scene, kind) in scenes.iter().zip(["kill", "full"]) {
                threads.spawn(move || scene.strike_each_write(kind));
            }
        });
    }
}

impl Scene {
    async fn new(past: Past) -> Self {
        let world = World::new();
        let library = world.path("writes.so").display().to_string();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/simulations/writes.c");
        let flags = [
            "-shared", "-fPIC", "-Wall", "-Werror", "-o", &library, source, "-ldl",
        ];
        assert!(
            Command::new("cc")
                .args(flags)
                .status()
                .expect("cc runs")
                .success()
        );
        world.config("node", &patients(0..ROWS), "");
        world.liop("node", &["id"]);
        if past != Past::New {
            let node = world.start("node", &SERVE);
            world.run(&node, &mean_of("chol"), &[]).answer();
            world
                .steward(&["revoke", &liop::PeerId::random().to_string()])
                .answer();
            if past == Past::AboutToRollOver {
                fill_the_log(&world, &node).await;
            }
        }
        std::fs::rename(world.path("node"), world.path("past")).expect("moved");
        Self {
            world,
            past,
            library,
            guest: liop::PeerId::random().to_string(),
        }
    }

    fn strike_each_write(&self, kind: &str) {
        let mut repairs = 0;
        for at in 1.. {
            self.reset();
            let said = self.live(kind, at);
            let Ok(call) = std::fs::read_to_string(self.world.path("report")) else {
                assert!(
                    said.answer.is_some() && said.revoked && said.credited,
                    "{said:?}"
                );
                assert!(at > 20, "the faults were not injected");
                let rolled_over = self.world.path("node/audit/old").exists();
                assert_eq!(rolled_over, self.past == Past::AboutToRollOver);
                let past = self.past;
                let writes = at - 1;
                return println!("{kind}, {past:?}: {writes} writes, {repairs} needed a repair");
            };
            let what = format!("{kind} at write {at} ({call}) of {:?}: {said:?}", self.past);
            if kind == "full" {
                let names_the_cause = |error: &String| error.contains("disk is full");
                assert!(said.errors.iter().all(names_the_cause), "{what}");
            }
            repairs += usize::from(self.come_back(&said, &what));
        }
    }

    fn reset(&self) {
        let script = "rm -rf node report; cp -a past node";
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.world.path(""));
        assert!(shell.status().expect("sh runs").success());
    }

    fn live(&self, kind: &str, at: u32) -> Said {
        let world = &self.world;
        let mut command = world.command("node", &SERVE);
        command
            .env("LD_PRELOAD", &self.library)
            .env("FAULT_UNDER", world.path("node"))
            .env("FAULT_REPORT", world.path("report"))
            .env("FAULT_KIND", kind)
            .env("FAULT_AT", at.to_string());
        let mut said = Said::default();
        let mut node = match try_start(command) {
            Ok(node) => node,
            Err(error) => {
                said.errors.push(error);
                return said;
            }
        };
        said.answer = ask(world, &mut node);
        if is_alive(&mut node.child) {
            let revoke = world.steward(&["revoke", &self.guest]);
            said.revoked = revoke.status == 0 || revoke.stdout.contains("The change holds");
            if !said.revoked && kind == "full" {
                assert!(revoke.stdout.contains("NOT saved"), "{revoke:?}");
                let status = world.steward(&["status"]).answer();
                assert!(
                    status["grants"].to_string().contains(&self.guest),
                    "{status}"
                );
                assert!(
                    status["health"].to_string().contains("revoke is not saved"),
                    "{status}"
                );
            }
            said.errors
                .extend((revoke.status != 0).then_some(revoke.stdout));
        }
        if is_alive(&mut node.child) {
            let queries = CREDIT.to_string();
            let grant = world.steward(&["budget", "grant", &world.agent, "--queries", &queries]);
            said.credited = grant.status == 0;
            said.errors
                .extend((grant.status != 0).then_some(grant.stdout));
        }
        said
    }

    /// Says whether it took a repair.
    fn come_back(&self, said: &Said, what: &str) -> bool {
        let world = &self.world;
        let started = try_start(world.command("node", &SERVE));
        let needs_repair = started.is_err();
        let _node = started.unwrap_or_else(|error| {
            assert!(error.contains("liop repair"), "{what}: {error}");
            world.steward(&["repair"]).answer();
            world.start("node", &SERVE)
        });
        let grants = world.steward(&["status"]).answer()["grants"].take();
        let grants = grants.as_array().expect("a list");
        let earlier = grants
            .iter()
            .filter(|grant| grant["agent"] != self.guest)
            .count();
        assert_eq!(earlier, usize::from(self.past != Past::New), "{what}");
        assert!(
            !said.revoked || grants.len() > earlier,
            "{what}: the revoke is lost"
        );

        let budgets = world.steward(&["budget", "show", &world.agent]).answer();
        let [age, chol] = [1, 3].map(|column| &budgets["budgets"][0]["uses"][column]);
        assert_eq!(chol["spent"], earlier, "{what}");
        let spent = age["spent"].as_u64().expect("a count");
        assert!(
            (u64::from(said.answer.is_some())..=1).contains(&spent),
            "{what}: {age}"
        );
        let has_credit = age["left"] == CAP + CREDIT - spent;
        assert!(
            has_credit || (!said.credited && age["left"] == CAP - spent),
            "{what}: {age}"
        );

        let mut verify = vec!["audit", "verify"];
        if let Some(answer) = &said.answer {
            world.write("receipt.json", json!(answer["receipt"]).to_string());
            verify.extend(["--receipt", "receipt.json"]);
        }
        let verified = world.steward(&verify);
        assert_eq!(verified.status, 0, "{what}: {verified:?}");
        needs_repair
    }
}

/// It is long, so that the log keeps it in a file of its own.
fn mean_of(column: &str) -> String {
    format!(
        "// {}\nreturn table.aggregate({{ m: mean(r => r.{column}) }})",
        "long ".repeat(2000)
    )
}

/// Brings the current part to just under its limit, so that the next load fills it.
async fn fill_the_log(world: &World, node: &Process) {
    let site = world.site("agent", node).await;
    loop {
        let bytes = world
            .path("node/audit/log.jsonl")
            .metadata()
            .expect("a log")
            .len();
        let padding = match (1 << 20) - bytes {
            ..1500 => return,
            1500..10_000 => 0,
            _ => 7000,
        };
        let query = js(&format!("//{}\nreturn 1 +", "x".repeat(padding)));
        site.run(&query).await.expect_err("refused");
    }
}

/// The node, or what it said as it ended.
fn try_start(mut command: Command) -> Result<Process, String> {
    command
        .arg("--json")
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut node = Process {
        child: command.spawn().expect("liop runs"),
        peer: String::new(),
        addresses: Vec::new(),
        log: Default::default(),
        ready: Value::Null,
    };
    let mut line = String::new();
    let stdout = node.child.stdout.as_mut().expect("piped");
    BufReader::new(stdout).read_line(&mut line).expect("read");
    node.ready = serde_json::from_str(&line).unwrap_or_default();
    node.addresses = serde_json::from_value(node.ready["addresses"].clone()).map_err(|_| line)?;
    Ok(node)
}

/// An agent would wait for a dead node to come back, so it is stopped with the node.
fn ask(world: &World, node: &mut Process) -> Option<Value> {
    let logic = mean_of("age");
    let arguments = ["run", "d", "--json", "--peer", node.address(), "-e", &logic];
    let mut command = world.command("agent", &arguments);
    command.stdout(std::fs::File::create(world.path("answer")).expect("a file"));
    let mut agent = command.stderr(Stdio::null()).spawn().expect("liop runs");
    eventually("the query ends", || {
        !is_alive(&mut agent) || !is_alive(&mut node.child)
    });
    _ = agent.kill();
    agent.wait().expect("it ends");
    let answer = std::fs::read(world.path("answer")).expect("read");
    let answer: Value = serde_json::from_slice(&answer).ok()?;
    answer["receipt"].is_object().then_some(answer)
}

fn is_alive(process: &mut Child) -> bool {
    process.try_wait().expect("a status").is_none()
}

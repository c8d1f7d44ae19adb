//! Real `liop` processes on loopback, each with its own home.

#![allow(dead_code, reason = "each test target uses a part of it")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use liop::{Agent, Logic, Query, Site};
use serde_json::Value;
use tempfile::TempDir;

pub const LIOP: &str = env!("CARGO_BIN_EXE_liop");
/// Rules under which a test need not count its queries.
pub const AMPLE: &str = "budget = { forbidden = 99999, sensitive = 99999, public = 99999, epsilon \
     = 1e8, epsilon_per_agent = 1e8, delta = 0.1, delta_per_agent = 0.1 }\n";

/// A folder of homes, in which the agent called `agent` is allowed everywhere.
pub struct World {
    folder: TempDir,
    pub agent: String,
}

/// A node's process. Dropping it is `kill -9`.
pub struct Process {
    pub child: Child,
    pub peer: String,
    pub addresses: Vec<String>,
    pub log: PathBuf,
    /// Its first line.
    pub ready: Value,
}

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            folder: tempfile::tempdir().expect("a folder"),
            agent: String::new(),
        };
        world.agent = world.liop("agent", &["id"]).stdout.trim().into();
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).expect("written");
        self.path(name).display().to_string()
    }

    pub fn command(&self, home: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(LIOP);
        command
            .current_dir(self.folder.path())
            .env("LIOP_HOME", self.path(home))
            .env_remove("LIOP_LOG")
            .env_remove("ZERO_TRUST_TOKEN")
            .args(arguments);
        command
    }

    pub fn liop(&self, home: &str, arguments: &[&str]) -> Output {
        self.command(home, arguments)
            .output()
            .expect("liop runs")
            .into()
    }

    /// Starts a node, and waits for its first line.
    pub fn start(&self, home: &str, arguments: &[&str]) -> Process {
        self.spawn(home, self.command(home, arguments))
    }

    pub fn spawn(&self, home: &str, mut command: Command) -> Process {
        let log = self.path(&format!("{home}.log"));
        command
            .arg("--json")
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log).expect("a log"));
        let mut process = Process {
            child: command.spawn().expect("liop runs"),
            peer: String::new(),
            addresses: Vec::new(),
            ready: Value::Null,
            log,
        };
        let mut line = String::new();
        BufReader::new(process.child.stdout.as_mut().expect("piped"))
            .read_line(&mut line)
            .expect("a line");
        process.ready = serde_json::from_str(&line).unwrap_or_default();
        assert!(
            process.ready.is_object() && process.ready["error"].is_null(),
            "no start: {line} {}",
            process.log()
        );
        process.peer = process.ready["peer_id"].as_str().unwrap_or_default().into();
        process.addresses =
            serde_json::from_value(process.ready["addresses"].clone()).unwrap_or_default();
        process
    }

    pub fn bootstrap(&self) -> Process {
        self.start(
            "bootstrap",
            &["bootstrap", "--listen", "/ip4/127.0.0.1/tcp/0"],
        )
    }

    /// Writes a config that serves `table` as the dataset `d`, with `rules` added to it.
    /// It trusts the agent.
    pub fn config(&self, home: &str, table: &str, rules: &str) -> String {
        self.config_with("trusted", home, table, rules)
    }

    /// Serves `table` to an agent that is allowed and no more, as a node does by default.
    pub fn guard(&self, home: &str, table: &str, rules: &str, flags: &[&str]) -> Process {
        let config = self.config_with("allow", home, table, rules);
        self.start(home, &[&["serve", "--config", &config], flags].concat())
    }

    fn config_with(&self, list: &str, home: &str, table: &str, rules: &str) -> String {
        let path = self.write(&format!("{home}.csv"), table);
        let dataset = format!(
            "[[dataset]]\nname = 'd'\npath = '{path}'\n{list} = ['{}']\n{rules}",
            self.agent
        );
        self.write(
            &format!("{home}.toml"),
            format!("[node]\nrequests_per_minute = 100000\n{dataset}"),
        )
    }

    pub fn serve(&self, home: &str, table: &str, rules: &str, flags: &[&str]) -> Process {
        self.start(
            home,
            &[
                &["serve", "--config", &self.config(home, table, rules)],
                flags,
            ]
            .concat(),
        )
    }

    /// The `[dataset.consortium]` of sites that are called as their homes are. It may be added to.
    pub fn consortium(&self, homes: &[&str]) -> String {
        let site = |home: &&str| format!("{home}={}", self.liop(home, &["id"]).stdout.trim());
        let sites: Vec<_> = homes.iter().map(site).collect();
        let mut arguments = vec!["consortium", "new"];
        arguments.extend(sites.iter().map(String::as_str));
        self.liop("agent", &arguments).stdout
    }

    /// One node for each table, all announced through `bootstrap`.
    pub fn sites(&self, bootstrap: &Process, tables: &[String], rules: &str) -> Vec<Process> {
        let serve = |(at, table): (usize, &String)| {
            self.serve(
                &format!("site{at}"),
                table,
                rules,
                &["--bootstrap", bootstrap.address()],
            )
        };
        tables.iter().enumerate().map(serve).collect()
    }

    /// `liop run d --json`, straight to `node`.
    pub fn run(&self, node: &Process, code: &str, flags: &[&str]) -> Output {
        self.run_as("agent", node, code, flags)
    }

    /// As `run`, from another home.
    pub fn run_as(&self, home: &str, node: &Process, code: &str, flags: &[&str]) -> Output {
        self.liop(
            home,
            &[
                &["run", "d", "--json", "--peer", node.address(), "-e", code],
                flags,
            ]
            .concat(),
        )
    }

    /// As `run`, with an input that makes it a new question each time.
    pub fn run_anew(&self, node: &Process, code: &str) -> Output {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let input = format!("turn={}", TURN.fetch_add(1, Ordering::Relaxed));
        self.run(node, code, &["--input", &input])
    }

    /// `liop run d --all --json`, through `bootstrap`.
    pub fn pool(&self, bootstrap: &Process, code: &str, flags: &[&str]) -> Output {
        self.liop(
            "agent",
            &[
                &[
                    "run",
                    "d",
                    "--all",
                    "--json",
                    "--bootstrap",
                    bootstrap.address(),
                    "-e",
                    code,
                ],
                flags,
            ]
            .concat(),
        )
    }

    /// A steward's command on the home `node`.
    pub fn steward(&self, arguments: &[&str]) -> Output {
        self.liop("node", &[arguments, &["--json"]].concat())
    }

    pub fn audit(&self, filter: &[&str]) -> Vec<Value> {
        serde_json::from_value(
            self.steward(&[&["audit", "list"], filter].concat())
                .answer()["entries"]
                .take(),
        )
        .expect("entries")
    }

    pub fn budget(&self, node: &Process) -> Value {
        self.liop(
            "agent",
            &["describe", "d", "--json", "--peer", node.address()],
        )
        .answer()["budget"]
            .clone()
    }

    /// The dataset `d` at `node`, through the library.
    pub async fn site(&self, home: &str, node: &Process) -> Site {
        let agent = Agent::open(self.path(home))
            .expect("a home")
            .peer(node.address().parse().expect("an address"));
        agent
            .worker(LIOP)
            .find("d")
            .await
            .expect("found")
            .only()
            .expect("one site")
            .clone()
    }
}

impl Process {
    pub fn address(&self) -> &str {
        &self.addresses[0]
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).expect("a log")
    }

    /// The processes under this one: its templates and their children.
    pub fn descendants(&self) -> Vec<u32> {
        let entries = std::fs::read_dir("/proc").expect("/proc").flatten();
        let all: Vec<u32> = entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect();
        let parents: Vec<_> = all
            .iter()
            .filter_map(|&pid| Some((pid, status(pid, "PPid")? as u32)))
            .collect();
        let mut found = vec![self.child.id()];
        for _ in 0..2 {
            let next: Vec<_> = parents
                .iter()
                .filter(|(pid, parent)| found.contains(parent) && !found.contains(pid))
                .collect();
            found.extend(next.iter().map(|(pid, _)| pid));
        }
        found.split_off(1)
    }
}

impl Process {
    pub fn signal(&self, name: &str) {
        let signal: nix::sys::signal::Signal = format!("SIG{name}").parse().expect("a signal");
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.child.id() as i32), signal)
            .expect("sent");
    }

    /// Its first address without its PeerID, on which it can be started again.
    pub fn port(&self) -> String {
        self.address()
            .split("/p2p/")
            .next()
            .expect("an address")
            .into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }

    #[track_caller]
    pub fn answer(&self) -> Value {
        assert_eq!(self.status, 0, "{self:?}");
        self.json()
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        self.answer()["result"].clone()
    }

    /// Checks the exit status and the code, and gives the message.
    #[track_caller]
    pub fn refusal(&self, status: i32, code: &str) -> String {
        let error = &self.json()["error"];
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{self:?}"
        );
        error["message"].as_str().expect("a message").into()
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }
}

/// The status and body of a plain HTTP request, with `form` posted if there is one.
pub fn http(url: &str, form: &[(&str, &str)]) -> (u16, String) {
    let client = ureq::builder().try_proxy_from_env(false).build();
    let response = if form.is_empty() {
        client.get(url).call()
    } else {
        client.post(url).send_form(form)
    };
    let response = ureq::OrAnyStatus::or_any_status(response).expect("a response");
    (response.status(), response.into_string().expect("text"))
}

pub fn js(code: &str) -> Query {
    Query::new(Logic::javascript(code))
}

/// The same logic as a new question each time, since a repeat is answered from the record.
pub fn nth(code: &str, turn: usize) -> Query {
    js(code).input("turn", turn)
}

/// Made-up patients. Row `i` is `20 + i % 60` years old, and has sex `i % 2`.
pub fn patients(rows: std::ops::Range<usize>) -> String {
    let row = |i: usize| {
        let (age, chol, ward) = (
            20 + i % 60,
            150 + i * 37 % 211,
            ["east", "north", "west"][i % 3],
        );
        format!(
            "P{:05},{age},{},{chol},{ward},{}\n",
            i / 2,
            i % 2,
            u8::from(i * i % 97 < age)
        )
    };
    format!(
        "patient_id,age,sex,chol,ward,ill\n{}",
        rows.map(row).collect::<String>()
    )
}

/// A file of `../shared`, a folder of public tables and cases. A checkout may lack it, so its tests
/// are ignored.
pub fn shared(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../shared")
        .join(name);
    std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
}

pub fn shared_cases(name: &str) -> Value {
    serde_json::from_str(&shared(&format!("cases/{name}"))).expect("JSON")
}

/// Whether both have one shape, with numbers equal to within `tolerance` of their size.
pub fn close(a: &Value, b: &Value, tolerance: f64) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| close(a, b, tolerance))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| close(a, b, tolerance)))
        }
        _ => a
            .as_f64()
            .zip(b.as_f64())
            .map_or(a == b, |(a, b)| (a - b).abs() <= tolerance * b.abs()),
    }
}

/// A number in `/proc/PID/status`.
pub fn status(pid: u32, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    text.lines().find_map(|line| {
        line.strip_prefix(key)?
            .strip_prefix(':')?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

/// Waits for something of which the system gives no notice.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("never happened: {what}");
}

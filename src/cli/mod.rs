//! The command line: a thin front end to [`Node`](crate::Node) and [`Agent`](crate::Agent).

mod args;
mod audit;
mod browse;
mod demo;
mod doctor;
mod hints;
mod init;
mod mcp;
mod render;
mod route;
mod run;
mod serve;
mod steward;
mod verify;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use serde_json::{Value, json};
use tracing_subscriber::EnvFilter;

use crate::agent::Agent;
use crate::base::error::{Context, Error, Result, blocking};
use crate::base::util::{json_text, printable};
use args::{Cli, Command};

/// The flags that every command has.
#[derive(Clone)]
struct Shell {
    home: Option<PathBuf>,
    json: bool,
}

/// An error, and what each site said or each step found, under its key in the JSON.
struct Failure {
    error: Error,
    parts: Option<(&'static str, Value)>,
}

/// The whole of the `liop` program. It is no part of the library's interface.
pub fn command_line() -> ExitCode {
    let (json, outcome) = match Cli::try_parse() {
        Ok(cli) => (cli.json, start(cli)),
        Err(usage) if usage.use_stderr() && std::env::args_os().any(|word| word == "--json") => (
            true,
            Err(Error::usage(usage.to_string().trim_start_matches("error: ").trim_end()).into()),
        ),
        Err(usage) => usage.exit(),
    };
    let Err(Failure { error, parts }) = outcome else {
        return ExitCode::SUCCESS;
    };
    let error = hints::with_flags(error);
    if json {
        let mut failure = json!({ "error": error });
        parts
            .into_iter()
            .for_each(|(key, parts)| failure[key] = parts);
        _ = write_out(&json_text(&failure));
    } else {
        // Later lines are indented, so that a peer's text cannot pass for a line of ours.
        let lines: Vec<_> = error.to_string().lines().map(printable).collect();
        _ = writeln!(
            io::stderr(),
            "error ({}): {}",
            error.code(),
            lines.join("\n  ")
        );
    }
    ExitCode::from(error.code().exit_status())
}

fn start(cli: Cli) -> Result<(), Failure> {
    let serves = matches!(
        cli.command,
        Command::Serve(_) | Command::Bootstrap { .. } | Command::Mcp(_)
    );
    let level = if serves || matches!(cli.command, Command::Steward(_)) {
        "liop=info"
    } else {
        "liop=warn"
    };
    let filter = EnvFilter::try_from_env("LIOP_LOG").unwrap_or_else(|_| level.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false);
    let log = log.log_internal_errors(false);
    match &cli.command {
        Command::Serve(serve) if serve.network.log_json => log.json().flatten_event(true).init(),
        Command::Bootstrap { network, .. } if network.log_json => {
            log.json().flatten_event(true).init()
        }
        _ if serves => log.init(),
        _ => log.without_time().init(),
    }
    let mut runtime = match serves || matches!(cli.command, Command::Demo) {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    // These threads only move bytes, and each hand-over between two of them costs a wake-up.
    runtime.worker_threads(
        std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4)),
    );
    let runtime = runtime
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let outcome = runtime.block_on(dispatch(
        cli.command,
        &Shell {
            home: cli.home,
            json: cli.json,
        },
    ));
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, shell: &Shell) -> Result<(), Failure> {
    let done = match command {
        Command::Run(run) => return run::run(shell, &run).await,
        Command::Doctor { dataset, route } => {
            return doctor::doctor(shell, dataset.as_deref(), &route).await;
        }
        Command::Steward(command) => {
            let shell = shell.clone();
            blocking(move || steward::steward(&shell, command)).await
        }
        Command::Console { listen } => steward::console(shell, listen).await,
        Command::Call(call) => run::call(shell, &call).await,
        Command::Mcp(mcp) => mcp::mcp(shell, mcp).await,
        Command::Demo => demo::demo(shell).await,
        Command::Id => {
            let peer = Agent::open(shell.home()?)?.peer_id();
            shell.print(&json!({ "peer_id": peer }), || peer.to_string())
        }
        Command::Bootstrap { config, network } => serve::bootstrap(shell, config, network).await,
        Command::Serve(serve) => serve::serve(shell, *serve).await,
        Command::Discover(route) => browse::discover(shell, &route).await,
        Command::Describe(target) => browse::describe(shell, &target).await,
        Command::Verify(verify) => verify::verify(shell, &verify),
        Command::Trust(trust) => browse::trust(shell, &trust),
        Command::Completions { shell: kind } => {
            let mut script = Vec::new();
            clap_complete::generate(kind, &mut Cli::command(), "liop", &mut script);
            let script = String::from_utf8_lossy(&script);
            shell.print(&json!({ "script": script }), || script.to_string())
        }
    };
    Ok(done?)
}

impl Shell {
    fn home(&self) -> Result<PathBuf> {
        let home = self
            .home
            .clone()
            .or_else(|| Some(dirs::data_dir()?.join("liop")));
        home.ok_or_else(|| Error::local("this user has no data folder; pass --home DIR"))
    }

    /// Prints a command's result: as JSON, or as `text` makes it for people.
    fn print(&self, json: &Value, text: impl FnOnce() -> String) -> Result<()> {
        write_out(&if self.json { json_text(json) } else { text() })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, parts: None }
    }
}

fn write_out(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{}", text.trim_end_matches('\n')).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// One line for people, beside the result.
fn tell(line: &str) {
    _ = writeln!(io::stderr(), "{}", printable(line));
}

/// `text` as one word of a command that the user may paste.
fn shell_word(text: &str) -> String {
    let plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "_.-/".contains(c));
    if plain {
        text.into()
    } else {
        format!("'{}'", printable(text).replace('\'', r"'\''"))
    }
}

/// Logic from a file, or from stdin for `-`.
fn read_logic(path: &Path) -> Result<crate::Logic> {
    // Far above what a node takes, so that the refusal can state the real limit.
    const LIMIT: usize = 64 << 20;
    if path.extension().is_some_and(|extension| extension == "wat") {
        return Err(Error::usage(
            "that is WebAssembly as text; compile it with wat2wasm, and pass the .wasm file",
        ));
    }
    let source = if path == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        path
    };
    crate::Logic::from_bytes(
        crate::base::util::read_limited(source, LIMIT).map_err(|cause| {
            let code = if cause.kind() == ErrorKind::FileTooLarge {
                crate::Code::TooLarge
            } else {
                crate::Code::Local
            };
            Error::new(code, format!("cannot read {}: {cause}", path.display()))
        })?,
    )
}

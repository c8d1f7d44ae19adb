//! Parses the command line, sets up the log and the runtime, runs the command, and reports how it
//! ended.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tracing_subscriber::EnvFilter;

use super::args::{Cli, Command};
use super::consortium;
use super::log_writer::{self, Flush};
use super::shell::{Failure, Shell, write_out};
use super::{browse, doctor, hints, mcp, run, studies, verify};
#[cfg(feature = "node")]
use super::{demo, serve, steward};
use crate::agent::Agent;
use crate::base::error::{Context, Error, Result, blocking};
use crate::base::util::{json_text, printable};

/// What a program's first thread has elsewhere. Windows gives it 1 MiB, and the limits on how deep
/// SQL may nest count on more.
const STACK_BYTES: usize = 8 << 20;

/// How a command works, which decides its log and its threads.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// It does one thing, and logs only warnings.
    Brief,
    /// It may load a table, and logs how that goes.
    Steward,
    /// It runs several nodes, which log only warnings.
    Demo,
    /// It runs until it is stopped.
    Server { json_log: bool },
}

/// The whole of the `liop` program. It is no part of the library's interface.
pub fn command_line() -> ExitCode {
    if !cfg!(windows) {
        return parse_and_start();
    }
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    match thread.spawn(parse_and_start).context("cannot start") {
        Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
        Err(error) => fail_as_text(error),
    }
}

fn parse_and_start() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() && std::env::args_os().any(|word| word == "--json") => {
            let text = usage.to_string();
            let error = Error::usage(text.trim_start_matches("error: ").trim_end());
            return fail_as_json(error.into());
        }
        Err(usage) => usage.exit(),
    };
    let shell = Shell {
        home: cli.home,
        json: cli.json,
    };
    match start(cli.command, &shell) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if shell.json => fail_as_json(failure),
        Err(failure) => fail_as_text(failure.error),
    }
}

fn fail_as_json(failure: Failure) -> ExitCode {
    let status = failure.error.code().exit_status();
    let mut shown = json!({ "error": hints::with_flags(failure.error) });
    if let Value::Object(found) = *failure.found {
        for (key, value) in found {
            shown[key] = value;
        }
    }
    _ = write_out(&json_text(&shown));
    ExitCode::from(status)
}

fn fail_as_text(error: Error) -> ExitCode {
    let code = error.code();
    let message = hints::with_flags(error).to_string();
    // Later lines are indented, so that a peer's text cannot pass for a line of ours.
    let lines: Vec<_> = message.lines().map(printable).collect();
    _ = writeln!(io::stderr(), "error ({code}): {}", lines.join("\n  "));
    ExitCode::from(code.exit_status())
}

fn start(command: Command, shell: &Shell) -> Result<(), Failure> {
    let manner = Manner::of(&command);
    let _flush = manner.start_log();
    let runtime = manner.runtime().context("cannot start the runtime")?;
    let outcome = runtime.block_on(dispatch(command, shell));
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, shell: &Shell) -> Result<(), Failure> {
    match command {
        Command::Id => {
            let peer = Agent::open(shell.home()?)?.peer_id();
            shell.print(&json!({ "peer_id": peer }), || peer.to_string())?;
        }
        Command::Discover(route) => browse::discover(shell, &route).await?,
        Command::Describe(target) => browse::describe(shell, &target).await?,
        Command::Run(run) => run::run(shell, &run).await?,
        Command::Fit(fit) => studies::fit(shell, *fit).await?,
        Command::Survival(survival) => studies::survival(shell, *survival).await?,
        Command::Table1(table) => studies::table1(shell, *table).await?,
        Command::Call(call) => run::call(shell, &call).await?,
        Command::Mcp(mcp) => mcp::mcp(shell, mcp).await?,
        Command::Verify(verify) => verify::verify(shell, &verify)?,
        Command::Trust(trust) => browse::trust(shell, &trust)?,
        Command::Consortium(command) => consortium::consortium(shell, command).await?,
        Command::Doctor { dataset, route } => {
            doctor::doctor(shell, dataset.as_deref(), &route).await?;
        }
        Command::Completions { shell: kind } => {
            let mut script = Vec::new();
            clap_complete::generate(kind, &mut Cli::command(), "liop", &mut script);
            let script = String::from_utf8_lossy(&script);
            shell.print(&json!({ "script": script }), || script.to_string())?;
        }
        #[cfg(feature = "node")]
        Command::Demo { keep } => demo::demo(shell, keep).await?,
        #[cfg(feature = "node")]
        Command::Bootstrap { config, network } => serve::bootstrap(shell, config, network).await?,
        #[cfg(feature = "node")]
        Command::Serve(serve) => serve::serve(shell, *serve).await?,
        #[cfg(feature = "node")]
        Command::Steward(command) => {
            let shell = shell.clone();
            blocking(move || steward::steward(&shell, command)).await?;
        }
        #[cfg(feature = "node")]
        Command::Console { listen } => steward::console(shell, listen).await?,
    }
    Ok(())
}

impl Manner {
    fn of(command: &Command) -> Self {
        match command {
            #[cfg(feature = "node")]
            Command::Serve(serve) => Self::Server {
                json_log: serve.network.log_json,
            },
            #[cfg(feature = "node")]
            Command::Bootstrap { network, .. } => Self::Server {
                json_log: network.log_json,
            },
            #[cfg(feature = "node")]
            Command::Steward(_) => Self::Steward,
            #[cfg(feature = "node")]
            Command::Demo { .. } => Self::Demo,
            Command::Mcp(_) => Self::Server { json_log: false },
            _ => Self::Brief,
        }
    }

    /// A server gives what must be kept until it ends, so that its last lines are written.
    fn start_log(self) -> Option<Flush> {
        let level = match self {
            Self::Server { .. } | Self::Steward => "liop=info",
            Self::Brief | Self::Demo => "liop=warn",
        };
        let filter = EnvFilter::try_from_env("LIOP_LOG").unwrap_or_else(|_| level.into());
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .log_internal_errors(false);
        let Self::Server { json_log } = self else {
            log.with_writer(io::stderr).without_time().init();
            return None;
        };
        let (writer, flush) = log_writer::stderr();
        if json_log {
            log.with_writer(writer).json().flatten_event(true).init();
        } else {
            log.with_writer(writer).init();
        }
        Some(flush)
    }

    fn runtime(self) -> io::Result<Runtime> {
        if matches!(self, Self::Brief | Self::Steward) {
            return Builder::new_current_thread().enable_all().build();
        }
        // These threads only move bytes, and each hand-over between two of them costs a wake-up.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(4))
            .enable_all()
            .build()
    }
}

//! The list of commands, with their examples.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::asking::{Call, Mcp, Route, Run, Target, Trust, Verify};
use super::consortium::ConsortiumCommand;
use super::studies::{Fit, Survival, Table1};
use super::values::socket;
#[cfg(feature = "node")]
use super::{serving::Network, serving::Serve, steward::Steward};

const FIRST_STEP: &str = if cfg!(feature = "node") {
    "Start with `liop demo`. `liop help COMMAND` has examples."
} else {
    "This build is a client: it serves no tables, and has no dry run. `liop help COMMAND` has \
     examples."
};

/// Ask questions of tables that you may not see.
#[derive(Parser)]
#[command(
    name = "liop",
    version,
    after_help = FIRST_STEP
)]
pub struct Cli {
    /// Where keys, budgets and known sites are kept [default: the platform's data folder]
    #[arg(long, global = true, env = "LIOP_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Print one JSON value
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[cfg(feature = "node")]
    /// Run a whole mesh on loopback, with made-up patients, and ask it some questions
    #[command(after_help = "Example:\n  liop demo --keep")]
    Demo {
        /// Leave the mesh running until Ctrl-C, and print commands to try on it
        #[arg(long)]
        keep: bool,
    },
    /// Print this home's PeerID, which a steward needs to allow you
    #[command(
        after_help = "Example:\n  liop serve heart.csv --allow \"$(liop id --home analyst)\""
    )]
    Id,
    #[cfg(feature = "node")]
    /// Run a node through which others find and reach each other
    #[command(after_help = "Example:\n  liop bootstrap --listen /ip4/127.0.0.1/tcp/4001")]
    Bootstrap {
        /// Read the [node] settings from this file
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        network: Network,
    },
    #[cfg(feature = "node")]
    /// Serve tables to the agents that you allow
    #[command(after_help = "Examples:
  liop serve heart.csv --allow PEERID --bootstrap ADDR
  liop serve --config liop.toml")]
    Serve(Box<Serve>),
    /// List the datasets in reach
    #[command(after_help = "Example:\n  liop discover --bootstrap ADDR --remember")]
    Discover(Route),
    /// Show a dataset's columns and rules, and the budget that you have left
    #[command(after_help = "Example:\n  liop describe heart --bootstrap ADDR")]
    Describe(Target),
    /// Run SQL, a plan, JavaScript or WebAssembly on a dataset
    #[command(after_help = "Examples:
  liop run heart -e 'select sex, count(*) as n, avg(chol) from heart group by sex' --all
  liop run heart -e 'return { n: records.filter(r => r.age > cutoff).length }' --input cutoff=60
  liop run heart -e 'return table.groupBy({ sex: r => r.sex })\
.aggregate({ chol: mean(r => r.chol) })' --all
  liop run heart mean.wasm --columns age --receipt r.json
  liop run census -e 'return table.aggregate({ n: count() })' --epsilon 0.5 --dry-run")]
    Run(Box<Run>),
    /// Fit a linear, logistic, Poisson or Cox model, by formula
    #[command(after_help = "Examples:
  liop fit heart 'I(num > 0) ~ age * sex + C(cp)' --family binomial --all
  liop fit trial 'Surv(time, event) ~ arm + age' --where 'age >= 40'")]
    Fit(Box<Fit>),
    /// Give Kaplan-Meier curves, and the log-rank test
    #[command(
        after_help = "Example:\n  liop survival trial 'Surv(time, event) ~ arm' --at 365,730"
    )]
    Survival(Box<Survival>),
    /// Make the first table of a paper: each column by group, with the usual tests
    #[command(after_help = "Examples:
  liop table1 heart --by sex
  liop table1 heart --by 'num > 0' --columns age,sex,cp --all --markdown")]
    Table1(Box<Table1>),
    /// Call a tool that a steward has published
    #[command(after_help = "Example:\n  liop call heart older_than --input cutoff=60")]
    Call(Call),
    /// Let a language model use the mesh, through the Model Context Protocol
    #[command(after_help = "Examples:
  liop mcp --bootstrap ADDR
  ZERO_TRUST_TOKEN=secret liop mcp --http 8750 --bootstrap ADDR")]
    Mcp(Mcp),
    /// Check a saved receipt, offline
    #[command(after_help = "Example:\n  liop verify r.json --logic model.js --signer PEERID")]
    Verify(Verify),
    /// List, add or remove the sites that you trust to serve a dataset
    #[command(after_help = "Examples:
  liop trust heart
  liop trust heart PEERID
  liop trust heart --remove PEERID")]
    Trust(Trust),
    /// Set up sites that answer as one table, or check that they agree
    #[command(
        subcommand,
        after_help = "Examples:
  liop consortium new north=PEERID south=PEERID west=PEERID
  liop consortium check heart --bootstrap ADDR"
    )]
    Consortium(ConsortiumCommand),
    /// Find out which step between this machine and an answer fails, and what to do
    #[command(after_help = "Example:\n  liop doctor heart --bootstrap ADDR")]
    Doctor {
        /// The dataset to look for [default: all]
        dataset: Option<String>,
        #[command(flatten)]
        route: Route,
    },
    #[cfg(feature = "node")]
    #[command(flatten)]
    Steward(Steward),
    #[cfg(feature = "node")]
    /// Serve the steward's page, on loopback
    #[command(after_help = "Example:\n  liop console --listen 8740")]
    Console {
        /// A port, or an address on loopback [default: a free port]
        #[arg(long, visible_alias = "port", value_name = "ADDR", value_parser = socket)]
        #[arg(default_value = "0", hide_default_value = true)]
        listen: SocketAddr,
    },
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(liop completions bash)")]
    Completions { shell: clap_complete::Shell },
}

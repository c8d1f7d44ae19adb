//! The commands and their flags.

mod reading;
mod steward;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use libp2p::{Multiaddr, PeerId};
use serde_json::Value;

pub use reading::Init;
pub use steward::{Approve, Audit, Budget, Filter, Grant, Steward, Whose};

use crate::base::keys::parse_peer;
use crate::base::logic::Encoding;
use crate::base::tls::TlsFiles;

/// Ask questions of tables that you may not see.
#[derive(Parser)]
#[command(
    name = "liop",
    version,
    after_help = "Start with `liop demo`. `liop help COMMAND` has examples."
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
    /// Run a whole mesh on loopback, with made-up patients, and ask it some questions
    #[command(after_help = "Example:\n  liop demo")]
    Demo,
    /// Print this home's PeerID, which a steward needs to allow you
    #[command(
        after_help = "Example:\n  liop serve heart.csv --allow \"$(liop id --home analyst)\""
    )]
    Id,
    /// Run a node through which others find and reach each other
    #[command(after_help = "Example:\n  liop bootstrap --listen /ip4/127.0.0.1/tcp/4001")]
    Bootstrap {
        /// Read the [node] settings from this file
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        network: Network,
    },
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
    /// Run JavaScript, a plan or WebAssembly on a dataset
    #[command(after_help = "Examples:
  liop run heart -e 'return { n: records.filter(r => r.age > cutoff).length }' --input cutoff=60
  liop run heart -e 'return table.groupBy({ sex: r => r.sex }).aggregate({ chol: mean(r => r.chol) })' --all
  liop run heart mean.wasm --columns age --receipt r.json
  liop run census -e 'return table.aggregate({ n: count() })' --epsilon 0.5 --dry-run")]
    Run(Box<Run>),
    /// Call a tool that a steward has published
    #[command(after_help = "Example:\n  liop call heart older_than --input cutoff=60")]
    Call(Call),
    /// Let a language model use the mesh, through the Model Context Protocol
    #[command(
        after_help = "Examples:\n  liop mcp --bootstrap ADDR\n  ZERO_TRUST_TOKEN=secret liop mcp --http 8750 --bootstrap ADDR"
    )]
    Mcp(Mcp),
    /// Check a saved receipt, offline
    #[command(after_help = "Example:\n  liop verify r.json --logic model.js --signer PEERID")]
    Verify(Verify),
    /// List, add or remove the sites that you trust to serve a dataset
    #[command(
        after_help = "Examples:\n  liop trust heart\n  liop trust heart PEERID\n  liop trust heart --remove PEERID"
    )]
    Trust(Trust),
    /// Find out which step between this machine and an answer fails, and what to do
    #[command(after_help = "Example:\n  liop doctor heart --bootstrap ADDR")]
    Doctor {
        /// The dataset to look for [default: all]
        dataset: Option<String>,
        #[command(flatten)]
        route: Route,
    },
    #[command(flatten)]
    Steward(Steward),
    /// Serve the steward's page, on loopback
    #[command(after_help = "Example:\n  liop console --listen 8740")]
    Console {
        /// A port, or an address on loopback [default: a free port]
        #[arg(long, visible_alias = "port", value_name = "ADDR", value_parser = socket, default_value = "0", hide_default_value = true)]
        listen: SocketAddr,
    },
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(liop completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Network {
    /// Listen here; add /ws for WebSocket, or /tls/ws [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Vec<Multiaddr>,
    /// Join the mesh through this node
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub bootstrap: Vec<Multiaddr>,
    /// Announce this address, such as that of a forwarded port, and use no relay
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub external_address: Vec<Multiaddr>,
    /// Take no calls through a relay, and pass none on
    #[arg(long)]
    pub no_relay: bool,
    /// Serve /metrics and /health here. A bare port is on loopback
    #[arg(long, value_name = "ADDR", value_parser = socket)]
    pub metrics: Option<SocketAddr>,
    /// Write the log as JSON, one object a line
    #[arg(long, env = "LIOP_LOG_JSON")]
    pub log_json: bool,
    #[command(flatten)]
    pub tls: TlsFlags,
    /// Take only /tls/ws callers with a certificate from these roots
    #[arg(long, value_name = "PEM", help_heading = "TLS")]
    pub tls_client_ca: Option<PathBuf>,
}

#[derive(Args)]
pub struct TlsFlags {
    /// This peer's certificate chain, for /tls/ws
    #[arg(long, value_name = "PEM", help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// The roots to trust when dialling [default: the system's]
    #[arg(long, value_name = "PEM", help_heading = "TLS")]
    pub tls_ca: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).args(["file", "config"])))]
pub struct Serve {
    /// A table, to serve in guarded mode with the default rules
    pub file: Option<PathBuf>,
    /// The dataset's name [default: the file's, without its extension]
    #[arg(long, conflicts_with = "config")]
    pub name: Option<String>,
    /// Answer this agent, on every dataset; `liop id` prints an agent's PeerID
    #[arg(long, value_name = "PEERID", value_delimiter = ',')]
    pub allow: Vec<String>,
    /// Read the datasets and their rules from this file
    #[arg(long, value_name = "FILE", conflicts_with = "ReadingFlags")]
    pub config: Option<PathBuf>,
    /// Tell agents why their logic failed. That can show rows, so use made-up data
    #[arg(long)]
    pub dev: bool,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub reading: reading::ReadingFlags,
}

#[derive(Args)]
pub struct Route {
    /// Look datasets up through this node
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub bootstrap: Vec<Multiaddr>,
    /// Go straight to this node
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub peer: Vec<Multiaddr>,
    /// Show the OAuth access token in FILE to that node, and to no other
    #[arg(long, value_name = "PEERID=FILE", value_parser = token)]
    pub token: Vec<(PeerId, PathBuf)>,
    /// Keep these addresses, and the names of token and TLS files, for commands that give no address
    #[arg(long)]
    pub remember: bool,
    #[command(flatten)]
    pub tls: TlsFlags,
}

#[derive(Args)]
pub struct Target {
    /// The dataset's name, as `liop discover` lists it
    pub dataset: String,
    /// Only this site of the dataset
    #[arg(long, value_name = "PEERID", value_parser = parse_peer, value_delimiter = ',')]
    pub site: Vec<PeerId>,
    #[command(flatten)]
    pub route: Route,
}

#[derive(Args)]
#[command(group(ArgGroup::new("logic").required(true).args(["file", "eval"])))]
pub struct Run {
    #[command(flatten)]
    pub target: Target,
    /// JavaScript or a WebAssembly module; - reads stdin
    pub file: Option<PathBuf>,
    /// JavaScript, given here
    #[arg(short, long, value_name = "CODE", allow_hyphen_values = true)]
    pub eval: Option<String>,
    /// A value for the logic, such as cutoff=60 or 'city="Oslo"'
    #[arg(long, value_name = "KEY=JSON", value_parser = input)]
    pub input: Vec<(String, Value)>,
    /// The columns that the logic gets, and pays for
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Option<Vec<String>>,
    /// How a WebAssembly module gets its rows
    #[arg(long, value_parser = encoding(), default_value = "jsonl")]
    pub encoding: Encoding,
    /// The privacy budget to spend on a private dataset
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    pub epsilon: Option<f64>,
    /// On a private dataset, declares an output of logic that is not a plan
    #[arg(long, value_name = "KEY=LO:HI", value_parser = bounds, value_delimiter = ',')]
    pub bounds: Vec<(String, [f64; 2])>,
    /// Ask every site, and pool the answers of a plan
    #[arg(long)]
    pub all: bool,
    /// With --all, answer even if a site is missing
    #[arg(long, requires = "all")]
    pub allow_partial: bool,
    /// Run here, free, on made-up rows; shows full errors and the cost
    #[arg(long, conflicts_with = "receipt")]
    pub dry_run: bool,
    /// Save the receipt
    #[arg(long, value_name = "FILE")]
    pub receipt: Option<PathBuf>,
    /// Print the result as CSV
    #[arg(long)]
    pub csv: bool,
    /// Name the request. The same query under the same name gets its first outcome, and is charged once
    #[arg(long, value_name = "NAME")]
    pub request_id: Option<String>,
    /// How long to wait for a site's answer
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=600))]
    pub timeout: u64,
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub target: Target,
    /// The tool's name, as `liop describe` lists it
    pub tool: String,
    /// One of the tool's inputs
    #[arg(long, value_name = "KEY=JSON", value_parser = input)]
    pub input: Vec<(String, Value)>,
    /// Save the receipt
    #[arg(long, value_name = "FILE")]
    pub receipt: Option<PathBuf>,
    /// Print the result as CSV
    #[arg(long)]
    pub csv: bool,
}

#[derive(Args)]
pub struct Mcp {
    /// Serve Streamable HTTP at /mcp, not stdio. A bare port is on loopback
    #[arg(long, value_name = "ADDR", value_parser = socket, num_args = 0..=1, default_missing_value = "0")]
    pub http: Option<SocketAddr>,
    /// Also accept this Host header
    #[arg(long, value_name = "HOST", requires = "http")]
    pub allow_host: Vec<String>,
    /// Also accept this Origin header, such as https://app.example.org:443
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    pub allow_origin: Vec<String>,
    /// Drop a session that is idle for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub idle_timeout: u64,
    /// Serve HTTPS, with this certificate chain
    #[arg(long, value_name = "PEM", requires = "http")]
    pub https_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "PEM", requires = "http")]
    pub https_key: Option<PathBuf>,
    /// Take only clients with a certificate from these roots
    #[arg(long, value_name = "PEM", requires = "http")]
    pub https_client_ca: Option<PathBuf>,
    /// If those files cannot be loaded, go on without TLS, on loopback
    #[arg(long)]
    pub dev: bool,
    #[command(flatten)]
    pub route: Route,
}

#[derive(Args)]
pub struct Verify {
    /// A file that `liop run --receipt` saved
    pub file: PathBuf,
    /// Also check that it answers this logic
    #[arg(long, value_name = "FILE")]
    pub logic: Option<PathBuf>,
    /// Also check that this node signed; for a pooled receipt, name every site
    #[arg(long, value_name = "PEERID", value_parser = parse_peer, value_delimiter = ',')]
    pub signer: Vec<PeerId>,
}

#[derive(Args)]
pub struct Trust {
    /// The dataset's name
    pub dataset: String,
    /// Sites to trust from now on
    #[arg(value_name = "PEERID", value_parser = parse_peer)]
    pub sites: Vec<PeerId>,
    /// A site to expect no longer
    #[arg(long, value_name = "PEERID", value_parser = parse_peer)]
    pub remove: Vec<PeerId>,
}

impl TlsFlags {
    pub fn files(&self, client_ca: Option<PathBuf>) -> TlsFiles {
        TlsFiles {
            cert: self.tls_cert.clone(),
            key: self.tls_key.clone(),
            ca: self.tls_ca.clone(),
            client_ca,
        }
    }
}

fn socket(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .trim_start_matches("localhost")
        .trim_start_matches(':')
        .parse();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write a port, or an address such as 127.0.0.1:8750")
}

fn token(text: &str) -> Result<(PeerId, PathBuf), String> {
    let (node, file) = text
        .split_once('=')
        .ok_or("write PEERID=FILE: the node that may see the token, and the file that holds it")?;
    Ok((
        parse_peer(node).map_err(|error| error.to_string())?,
        file.into(),
    ))
}

fn address(text: &str) -> Result<Multiaddr, &'static str> {
    let parsed = text
        .trim()
        .parse()
        .ok()
        .filter(|address: &Multiaddr| !address.is_empty());
    parsed.ok_or("an address looks like /ip4/127.0.0.1/tcp/4001/p2p/PEERID")
}

fn encoding() -> impl TypedValueParser<Value = Encoding> {
    PossibleValuesParser::new(["jsonl", "columns"])
        .try_map(|name| serde_json::from_value(name.into()))
}

fn input(text: &str) -> Result<(String, Value), String> {
    let (key, json) = text
        .split_once('=')
        .ok_or("write KEY=JSON, such as cutoff=60")?;
    let value = serde_json::from_str(json).map_err(|_| {
        format!("the value is not JSON. Text needs its quotes: --input '{key}=\"{json}\"'")
    })?;
    Ok((key.into(), value))
}

fn bounds(text: &str) -> Result<(String, [f64; 2]), &'static str> {
    let parse = || {
        let (key, range) = text.rsplit_once('=')?;
        let (low, high) = range.split_once(':')?;
        Some((
            key.into(),
            [low.trim().parse().ok()?, high.trim().parse().ok()?],
        ))
    };
    parse().ok_or("write KEY=LO:HI, such as mean_age=0:100")
}

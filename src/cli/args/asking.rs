//! The flags of an agent's commands.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use libp2p::{Multiaddr, PeerId};
use serde_json::Value;

use super::values::{TlsFlags, address, bounds, encoding, input, socket, token};
use crate::base::keys::parse_peer;
use crate::base::logic::Encoding;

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
    /// Keep these addresses, and the names of token and TLS files, for commands that give no
    /// address
    #[arg(long)]
    pub remember: bool,
    #[command(flatten)]
    pub tls: TlsFlags,
}

#[derive(Args)]
pub struct Target {
    /// The dataset's name, as `liop discover` lists it
    pub dataset: String,
    /// Only this site of the dataset, by its name or its PeerID
    #[arg(long, value_name = "SITE", value_delimiter = ',')]
    pub site: Vec<String>,
    #[command(flatten)]
    pub route: Route,
}

#[derive(Args)]
#[command(group(ArgGroup::new("logic").required(true).args(["file", "eval"])))]
pub struct Run {
    #[command(flatten)]
    pub target: Target,
    /// SQL, JavaScript or a WebAssembly module; - reads stdin
    pub file: Option<PathBuf>,
    /// SQL or JavaScript, given here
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
    /// On a private dataset, declares an output of logic that is not a plan
    #[arg(long, value_name = "KEY=LO:HI", value_parser = bounds, value_delimiter = ',')]
    pub bounds: Vec<(String, [f64; 2])>,
    #[command(flatten)]
    pub asking: Asking,
}

/// How a query is asked, whatever its logic.
#[derive(Args)]
pub struct Asking {
    /// The privacy budget to spend on a private dataset
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    pub epsilon: Option<f64>,
    /// Ask every site, and pool their answers
    #[arg(long)]
    pub all: bool,
    /// With --all, answer even if a site is missing
    #[arg(long, requires = "all")]
    pub allow_partial: bool,
    /// Run here, free, on made-up rows; shows full errors and the cost
    #[arg(long, conflicts_with = "receipt")]
    pub dry_run: bool,
    /// Ask the steward for the whole answer, with the cells that would be withheld
    #[arg(long)]
    pub review: bool,
    /// Have each site prove that its answer is the true result over its committed table
    #[arg(long)]
    pub prove: bool,
    #[command(flatten)]
    pub delivery: Delivery,
    /// Name the request. The same query under the same name gets its first outcome, and is charged
    /// once
    #[arg(long, value_name = "NAME")]
    pub request_id: Option<String>,
    /// How long to wait for a site's answer
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
    pub timeout: u64,
}

/// What is done with an answer.
#[derive(Args)]
pub struct Delivery {
    /// If the answer waits for the steward, go on asking until it is released or refused
    #[arg(long)]
    pub wait: bool,
    /// Save the receipt
    #[arg(long, value_name = "FILE")]
    pub receipt: Option<PathBuf>,
    /// Print the result as a tidy table in CSV
    #[arg(long)]
    pub csv: bool,
    /// Print the result as a table in Markdown
    #[arg(long, conflicts_with = "csv")]
    pub markdown: bool,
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
    #[command(flatten)]
    pub delivery: Delivery,
}

#[derive(Args)]
pub struct Mcp {
    /// Serve Streamable HTTP at /mcp, not stdio. A bare port is on loopback
    #[arg(long, value_name = "ADDR", value_parser = socket)]
    #[arg(num_args = 0..=1, default_missing_value = "0")]
    pub http: Option<SocketAddr>,
    /// Also accept this Host header
    #[arg(long, value_name = "HOST", requires = "http")]
    pub allow_host: Vec<String>,
    /// Also accept this Origin header, such as https://app.example.org:443
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    pub allow_origin: Vec<String>,
    /// Drop a session that is idle for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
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

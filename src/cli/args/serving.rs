//! The flags of `liop serve` and `liop bootstrap`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use libp2p::Multiaddr;

use super::reading::ReadingFlags;
use super::values::{TlsFlags, address, socket};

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
#[command(group(ArgGroup::new("source").required(true).args(["file", "config"])))]
pub struct Serve {
    /// A table, to serve in guarded mode with the default rules
    pub file: Option<PathBuf>,
    /// The dataset's name [default: the file's, without its extension]
    #[arg(long, conflicts_with = "config")]
    pub name: Option<String>,
    /// This site's name in results [default: its PeerID]
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    pub site: Option<String>,
    /// Answer this agent, on every dataset; `liop id` prints an agent's PeerID
    #[arg(long, value_name = "PEERID", value_delimiter = ',')]
    pub allow: Vec<String>,
    /// Trust the agents of --allow. A trusted agent runs any code with no review, and so can take
    /// the data
    #[arg(long, requires = "allow")]
    pub trusted: bool,
    /// Read the datasets and their rules from this file
    #[arg(long, value_name = "FILE", conflicts_with = "ReadingFlags")]
    pub config: Option<PathBuf>,
    /// Tell agents why their logic failed. That can show rows, so use made-up data
    #[arg(long)]
    pub dev: bool,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

//! Reads the values of flags, and holds the TLS flags that agents and nodes share.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use libp2p::PeerId;
use serde_json::Value;

pub(super) use crate::agent::parse_address as address;
use crate::base::keys::parse_peer;
use crate::base::logic::Encoding;
use crate::base::tls::TlsFiles;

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

pub fn socket(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text
        .trim_start_matches("localhost")
        .trim_start_matches(':')
        .parse();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write a port, or an address such as 127.0.0.1:8750")
}

pub fn token(text: &str) -> Result<(PeerId, PathBuf), String> {
    let (node, file) = text
        .split_once('=')
        .ok_or("write PEERID=FILE: the node that may see the token, and the file that holds it")?;
    Ok((
        parse_peer(node).map_err(|error| error.to_string())?,
        file.into(),
    ))
}

pub fn encoding() -> impl TypedValueParser<Value = Encoding> {
    PossibleValuesParser::new(["jsonl", "columns"])
        .try_map(|name| serde_json::from_value(name.into()))
}

pub fn input(text: &str) -> Result<(String, Value), String> {
    let (key, json) = text
        .split_once('=')
        .ok_or("write KEY=JSON, such as cutoff=60")?;
    let value = serde_json::from_str(json).map_err(|_| {
        format!("the value is not JSON. Text needs its quotes: --input '{key}=\"{json}\"'")
    })?;
    Ok((key.into(), value))
}

pub fn bounds(text: &str) -> Result<(String, [f64; 2]), &'static str> {
    const FORM: &str = "write KEY=LO:HI, such as mean_age=0:100";
    let (key, range) = text.rsplit_once('=').ok_or(FORM)?;
    let (low, high) = range.split_once(':').ok_or(FORM)?;
    let low = low.trim().parse().or(Err(FORM))?;
    let high = high.trim().parse().or(Err(FORM))?;
    Ok((key.into(), [low, high]))
}

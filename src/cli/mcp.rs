//! `liop mcp`: runs the bridge over stdio, or over HTTP behind a token.

use std::env::VarError;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;

use super::args::Mcp;
use super::shell::Shell;
use crate::base::error::{Error, Result};
use crate::base::tls::{Tls, TlsFiles};
use crate::mcp::{Bridge, Http, HttpSettings};

pub async fn mcp(shell: &Shell, mcp: Mcp) -> Result<()> {
    let bridge = Bridge::new(mcp.route.agent(shell)?, &shell.home()?)?;
    let Some(mut address) = mcp.http else {
        return bridge.serve_stdio().await;
    };
    let files = TlsFiles {
        cert: mcp.https_cert,
        key: mcp.https_key,
        ca: None,
        client_ca: mcp.https_client_ca,
    };
    let tls = match files.load_unless(mcp.dev)? {
        Some(tls) => tls,
        None => {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
            Tls::default()
        }
    };
    if tls.server.is_none() && !address.ip().is_loopback() {
        tracing::warn!(
            "the token will cross the network in the clear; pass --https-cert and --https-key"
        );
    }
    let given = given_token()?;
    let token = given
        .clone()
        .unwrap_or_else(|| hex::encode(rand::random::<[u8; 32]>()));
    // Only a token that was made here is printed.
    let made = given.is_none().then(|| token.clone());
    let settings = HttpSettings {
        address,
        token,
        tls,
        hosts: mcp.allow_host,
        origins: mcp.allow_origin,
        idle: Duration::from_secs(mcp.idle_timeout),
    };
    let http = Http::bind(bridge, settings).await?;
    let url = &http.url;
    let shown = made.as_deref().unwrap_or("$ZERO_TRUST_TOKEN");
    shell.print(&json!({ "url": url, "token": made }), || {
        format!("The MCP bridge listens on {url}\nClients send: Authorization: Bearer {shown}")
    })?;
    http.serve().await
}

fn given_token() -> Result<Option<String>> {
    match std::env::var("ZERO_TRUST_TOKEN") {
        Ok(token) if !token.trim().is_empty() => Ok(Some(token.trim().to_owned())),
        Err(VarError::NotPresent) => Ok(None),
        _ => Err(Error::local(
            "ZERO_TRUST_TOKEN is empty, or is not text; unset it to have a token made",
        )),
    }
}

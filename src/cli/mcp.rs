//! `liop mcp`.

use std::env::VarError;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;

use super::Shell;
use super::args::Mcp;
use crate::base::error::{Error, Result};
use crate::base::tls::TlsFiles;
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
    let tls = files.load_unless(mcp.dev)?.unwrap_or_else(|| {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
        Default::default()
    });
    let (token, made) = match std::env::var("ZERO_TRUST_TOKEN") {
        Ok(token) if !token.trim().is_empty() => (token.trim().to_owned(), false),
        Err(VarError::NotPresent) => (hex::encode(rand::random::<[u8; 32]>()), true),
        _ => {
            return Err(Error::local(
                "ZERO_TRUST_TOKEN is empty, or is not text; unset it to have a token made",
            ));
        }
    };
    let (hosts, origins, idle) = (
        mcp.allow_host,
        mcp.allow_origin,
        Duration::from_secs(mcp.idle_timeout),
    );
    let http = Http::bind(
        bridge,
        HttpSettings {
            address,
            token: token.clone(),
            tls,
            hosts,
            origins,
            idle,
        },
    )
    .await?;
    let shown = if made {
        token.as_str()
    } else {
        "$ZERO_TRUST_TOKEN"
    };
    shell.print(
        &json!({ "url": http.url, "token": made.then_some(&token) }),
        || {
            format!(
                "The MCP bridge listens on {}\nClients send: Authorization: Bearer {shown}",
                http.url
            )
        },
    )?;
    http.serve().await
}

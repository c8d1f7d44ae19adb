//! Opens a node's ports.

use std::net::TcpListener;
use std::time::Duration;

use futures::StreamExt;
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, Swarm};

use super::address::{is_loopback, socket};
use super::swarm::Behaviour;
use crate::base::error::{Context, Error, Result};

/// The addresses of all interfaces arrive one by one, with no mark after the last.
const INTERFACE_PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(10);

/// Listens on `wanted`, and gives the addresses at which others can dial it.
pub async fn listen(swarm: &mut Swarm<Behaviour>, wanted: &Multiaddr) -> Result<Vec<Multiaddr>> {
    let doing = format!("cannot listen on {wanted}");
    let unsupported = || {
        Error::local(format!(
            "{doing}; write /ip4/HOST/tcp/PORT, with /ws or /tls/ws after it for WebSocket"
        ))
    };
    let socket = socket(wanted).ok_or_else(unsupported)?;
    // libp2p shares a port that is in use, and two nodes would then each get some of the other's callers.
    TcpListener::bind(socket).context(&doing)?;
    let listener = swarm.listen_on(wanted.clone()).map_err(|_| unsupported())?;
    let mut addresses = Vec::new();
    while addresses.is_empty() || socket.ip().is_unspecified() {
        let wait = if addresses.is_empty() {
            PATIENCE
        } else {
            INTERFACE_PAUSE
        };
        match tokio::time::timeout(wait, swarm.select_next_some()).await {
            Ok(SwarmEvent::NewListenAddr {
                listener_id,
                address,
            }) if listener_id == listener => addresses.push(address),
            Ok(_) => {}
            Err(_) if addresses.is_empty() => {
                return Err(Error::local(format!("{doing}: it has no interface")));
            }
            Err(_) => break,
        }
    }
    // On another machine, a loopback address would lead to another node.
    let is_remote = |address: &Multiaddr| !is_loopback(address);
    if addresses.iter().any(is_remote) {
        addresses.retain(is_remote);
    }
    Ok(addresses)
}

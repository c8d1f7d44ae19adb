//! Opens a node's ports.

use std::net::{SocketAddr, TcpListener};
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

/// Listens on each of `wanted`, and gives the addresses at which others can dial them.
pub async fn listen_on_all(
    swarm: &mut Swarm<Behaviour>,
    wanted: &[Multiaddr],
) -> Result<Vec<Multiaddr>> {
    check_ports(wanted)?;
    let mut addresses = Vec::new();
    for address in wanted {
        addresses.extend(listen(swarm, address).await?);
    }
    Ok(addresses)
}

/// libp2p shares a port that is in use, and two listeners would then each get some of the other's
/// callers. So every port is tried first, before any of this node's own is in the way.
fn check_ports(wanted: &[Multiaddr]) -> Result<()> {
    let mut earlier = Vec::new();
    for address in wanted {
        let socket = socket(address).ok_or_else(|| unsupported(address))?;
        if earlier.iter().any(|other| overlap(socket, *other)) {
            return Err(Error::local(format!(
                "cannot listen on {address}: its port is in use by an earlier address of this \
                 node; give each its own"
            )));
        }
        TcpListener::bind(socket).context(format_args!("cannot listen on {address}"))?;
        earlier.push(socket);
    }
    Ok(())
}

/// Whether a caller could reach either. libp2p's IPv6 sockets take no IPv4 calls.
fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    let same_port = a.port() == b.port() && a.port() != 0 && a.is_ipv4() == b.is_ipv4();
    same_port && (a.ip() == b.ip() || a.ip().is_unspecified() || b.ip().is_unspecified())
}

async fn listen(swarm: &mut Swarm<Behaviour>, wanted: &Multiaddr) -> Result<Vec<Multiaddr>> {
    let socket = socket(wanted).ok_or_else(|| unsupported(wanted))?;
    let listener = swarm
        .listen_on(wanted.clone())
        .map_err(|_| unsupported(wanted))?;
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
                return Err(Error::local(format!(
                    "cannot listen on {wanted}: it has no interface"
                )));
            }
            Err(_) => break,
        }
    }
    // On another machine, a loopback address would lead to another node.
    if !addresses.iter().all(is_loopback) {
        addresses.retain(|address| !is_loopback(address));
    }
    Ok(addresses)
}

fn unsupported(address: &Multiaddr) -> Error {
    Error::local(format!(
        "cannot listen on {address}; write /ip4/HOST/tcp/PORT, with /ws or /tls/ws after it for \
         WebSocket"
    ))
}

//! What an address says.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};

pub fn peer_of(address: &Multiaddr) -> Option<PeerId> {
    match address.iter().last()? {
        Protocol::P2p(peer) => Some(peer),
        _ => None,
    }
}

pub fn is_relayed(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// The relay's own address, in one that goes through it.
pub fn relay_of(address: &Multiaddr) -> Option<Multiaddr> {
    is_relayed(address).then(|| {
        address
            .iter()
            .take_while(|part| *part != Protocol::P2pCircuit)
            .collect()
    })
}

pub fn socket(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

pub fn is_loopback(address: &Multiaddr) -> bool {
    socket(address).is_some_and(|socket| socket.ip().is_loopback())
}

/// What one party can be taken to hold: an IPv4 address, or an IPv6 /64.
pub fn party(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(ip) if !ip.is_loopback() => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

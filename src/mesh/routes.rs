//! The routing table: only nodes that can be dialled belong in it.

use std::net::IpAddr;

use libp2p::kad::store::MemoryStore;
use libp2p::kad::{self, KBucketKey, NodeStatus, RecordKey};
use libp2p::swarm::dial_opts::DialOpts;
use libp2p::{Multiaddr, PeerId, Swarm, identify};
use rand::seq::IteratorRandom;

use super::address::{is_relayed, socket};
use super::found::MAX_ADDRESSES;
use super::swarm::{Behaviour, KADEMLIA};

const PROBES_AT_ONCE: usize = 3;
/// Room for IPv4, IPv6 and WebSocket.
const ADDRESSES_TO_TELL: usize = 4;

type Kademlia = kad::Behaviour<MemoryStore>;

/// A node in the table.
struct Route {
    peer: PeerId,
    connected: bool,
    /// The newest first. A node that has moved keeps its old ones here until a dial of them fails.
    addresses: Vec<Multiaddr>,
}

/// Takes the addresses of a node that called from `ip`. One behind a NAT names another, and is left
/// out.
pub fn learn(kad: &mut Kademlia, peer: PeerId, ip: IpAddr, info: identify::Info) {
    if !info.protocols.contains(&KADEMLIA) {
        return;
    }
    let dialable = info.listen_addrs.into_iter().filter(|address| {
        let is_own = ip.is_loopback() || socket(address).is_none_or(|socket| socket.ip() == ip);
        is_own && !is_relayed(address)
    });
    for address in dialable.take(MAX_ADDRESSES) {
        kad.add_address(&peer, address);
    }
}

/// Dials a few entries that have no connection. Kademlia would keep the dead ones, and hand them to
/// everyone.
pub fn probe(swarm: &mut Swarm<Behaviour>) {
    let routes = routes(&mut swarm.behaviour_mut().kad);
    let idle = routes.into_iter().filter(|route| !route.connected);
    for route in idle.sample(&mut rand::rng(), PROBES_AT_ONCE) {
        _ = swarm.dial(DialOpts::peer_id(route.peer).build());
    }
}

/// The addresses of each node that is connected, with its PeerID.
pub fn live(kad: &mut Kademlia) -> Vec<Multiaddr> {
    let mut live = Vec::new();
    for route in routes(kad).into_iter().filter(|route| route.connected) {
        let addresses = route.addresses.into_iter().take(ADDRESSES_TO_TELL);
        live.extend(addresses.filter_map(|address| address.with_p2p(route.peer).ok()));
    }
    live
}

/// The known nodes that should hold the records of `key`.
pub fn holders(kad: &mut Kademlia, key: RecordKey) -> Vec<PeerId> {
    kad.get_closest_local_peers(&KBucketKey::new(key))
        .take(kad::K_VALUE.get())
        .map(KBucketKey::into_preimage)
        .collect()
}

/// Of `peers`, those among which a look-up for `key` has found its holders.
pub fn nearest<'a>(peers: impl Iterator<Item = &'a PeerId>, key: RecordKey) -> Vec<PeerId> {
    let key = KBucketKey::new(key);
    let mut peers: Vec<_> = peers.copied().collect();
    peers.sort_by_cached_key(|&peer| key.distance(&KBucketKey::from(peer)));
    peers.truncate(3 * kad::K_VALUE.get());
    peers
}

fn routes(kad: &mut Kademlia) -> Vec<Route> {
    let mut routes = Vec::new();
    for bucket in kad.kbuckets() {
        for entry in bucket.iter() {
            let mut addresses = entry.node.value.clone().into_vec();
            addresses.reverse();
            routes.push(Route {
                peer: *entry.node.key.preimage(),
                connected: entry.status == NodeStatus::Connected,
                addresses,
            });
        }
    }
    routes
}

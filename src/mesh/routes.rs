//! The routing table: only nodes that can be dialled belong in it.

use std::net::IpAddr;

use libp2p::kad::store::MemoryStore;
use libp2p::kad::{self, KBucketKey, NodeStatus, RecordKey};
use libp2p::swarm::dial_opts::DialOpts;
use libp2p::{Multiaddr, PeerId, Swarm, identify};
use rand::seq::IteratorRandom;

use super::MAX_ADDRESSES;
use super::address::{is_relayed, socket};
use super::swarm::{Behaviour, KADEMLIA};

const PROBES_AT_ONCE: usize = 3;

type Kademlia = kad::Behaviour<MemoryStore>;

/// Takes the addresses of a node that called from `ip`. One behind a NAT names another, and is left out.
pub fn learn(kad: &mut Kademlia, peer: PeerId, ip: IpAddr, info: identify::Info) {
    let dialable = |address: &Multiaddr| {
        !is_relayed(address)
            && (ip.is_loopback() || socket(address).is_none_or(|socket| socket.ip() == ip))
    };
    if info.protocols.contains(&KADEMLIA) {
        info.listen_addrs
            .into_iter()
            .filter(dialable)
            .take(MAX_ADDRESSES)
            .for_each(|address| _ = kad.add_address(&peer, address));
    }
}

/// Dials a few entries that have no connection. Kademlia would keep the dead ones, and hand them to everyone.
pub fn probe(swarm: &mut Swarm<Behaviour>) {
    let idle = entries(&mut swarm.behaviour_mut().kad)
        .into_iter()
        .filter(|(_, connected, _)| !connected);
    for (peer, ..) in idle.sample(&mut rand::rng(), PROBES_AT_ONCE) {
        _ = swarm.dial(DialOpts::peer_id(peer).build());
    }
}

/// An address for each node that is connected, with its PeerID.
pub fn live(kad: &mut Kademlia) -> Vec<Multiaddr> {
    let connected = entries(kad)
        .into_iter()
        .filter(|(_, connected, _)| *connected);
    connected
        .filter_map(|(peer, _, address)| address.with_p2p(peer).ok())
        .collect()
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
    let (mut peers, key) = (Vec::from_iter(peers.copied()), KBucketKey::new(key));
    peers.sort_by_cached_key(|&peer| key.distance(&KBucketKey::from(peer)));
    peers.truncate(3 * kad::K_VALUE.get());
    peers
}

fn entries(kad: &mut Kademlia) -> Vec<(PeerId, bool, Multiaddr)> {
    let mut all = Vec::new();
    for bucket in kad.kbuckets() {
        for entry in bucket.iter() {
            all.push((
                *entry.node.key.preimage(),
                entry.status == NodeStatus::Connected,
                entry.node.value.first().clone(),
            ));
        }
    }
    all
}

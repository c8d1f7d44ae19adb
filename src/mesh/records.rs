//! Limits on what others may store in this node's part of the DHT.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Instant;

use libp2p::PeerId;
use libp2p::kad::store::{MemoryStore, RecordStore};
use libp2p::kad::{ProviderRecord, RecordKey};

use super::address::party;

pub const MAX_RECORDS: usize = 65_536;
/// A node has 64 datasets and a catalog, and may rename them before the old names expire.
const MAX_PER_PEER: usize = 130;
const MAX_PER_PARTY: usize = 1024;
const MAX_SITES_PER_PARTY: usize = 64;
const MAX_ADDRESS_BYTES: usize = 1024;
const KEY_BYTES: usize = 32;

#[derive(Default)]
pub struct Records {
    held: HashMap<(PeerId, RecordKey), (IpAddr, Option<Instant>)>,
    counts: HashMap<Share, usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Share {
    Peer(PeerId),
    Party(IpAddr),
    Name(IpAddr, RecordKey),
}

impl Records {
    /// Stores a record, unless its sender has had its share. One that is held is always renewed.
    pub fn offer(&mut self, mut record: ProviderRecord, from: IpAddr, store: &mut MemoryStore) {
        let (name, from, expires) = (
            (record.provider, record.key.clone()),
            party(from),
            record.expires,
        );
        let over = |(share, limit): &(Share, usize)| {
            self.counts.get(share).is_some_and(|count| count >= limit)
        };
        let full = self.held.len() >= MAX_RECORDS || shares(&name, from).iter().any(over);
        if record.key.as_ref().len() != KEY_BYTES || (full && !self.held.contains_key(&name)) {
            return;
        }
        let mut bytes = 0;
        record.addresses.retain(|address| {
            bytes += address.len().max(MAX_ADDRESS_BYTES / 16);
            bytes <= MAX_ADDRESS_BYTES
        });
        if store.add_provider(record).is_ok() {
            if !self.held.contains_key(&name) {
                shares(&name, from)
                    .into_iter()
                    .for_each(|(share, _)| *self.counts.entry(share).or_default() += 1);
            }
            self.held.entry(name).or_insert((from, None)).1 = expires;
        }
    }

    /// Kademlia drops an expired record only when someone asks for it.
    pub fn sweep(&mut self, now: Instant, store: &mut MemoryStore) {
        for (name, (from, _)) in self
            .held
            .extract_if(|_, (_, expires)| expires.is_some_and(|end| end <= now))
        {
            store.remove_provider(&name.1, &name.0);
            shares(&name, from).into_iter().for_each(|(share, _)| {
                _ = self.counts.entry(share).and_modify(|count| *count -= 1)
            });
        }
        self.counts.retain(|_, count| *count > 0);
    }
}

fn shares((peer, key): &(PeerId, RecordKey), from: IpAddr) -> [(Share, usize); 3] {
    // Any number of nodes may share this machine.
    let unless_here = |limit| {
        if from.is_loopback() {
            usize::MAX
        } else {
            limit
        }
    };
    [
        (Share::Peer(*peer), MAX_PER_PEER),
        (Share::Party(from), unless_here(MAX_PER_PARTY)),
        (
            Share::Name(from, key.clone()),
            unless_here(MAX_SITES_PER_PARTY),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_party_cannot_take_all_the_sites_of_a_name_and_its_share_comes_back_on_expiry() {
        let (mut records, mut store, now) = (
            Records::default(),
            super::super::swarm::store(PeerId::random()),
            Instant::now(),
        );
        let key = RecordKey::new(&[1; KEY_BYTES]);
        let offer = |records: &mut Records, store: &mut MemoryStore, sites: usize, from: &str| {
            let record = || ProviderRecord {
                key: key.clone(),
                provider: PeerId::random(),
                expires: Some(now),
                addresses: Vec::new(),
            };
            (0..sites)
                .for_each(|_| records.offer(record(), from.parse().expect("an address"), store));
            store.providers(&key).len()
        };
        assert_eq!(
            offer(&mut records, &mut store, 600, "192.0.2.1"),
            MAX_SITES_PER_PARTY
        );
        assert_eq!(
            offer(&mut records, &mut store, 1, "192.0.2.2"),
            MAX_SITES_PER_PARTY + 1
        );
        records.sweep(now, &mut store);
        assert_eq!(offer(&mut records, &mut store, 1, "192.0.2.1"), 1);
        assert_eq!(offer(&mut records, &mut store, 499, "127.0.0.1"), 500);
    }
}

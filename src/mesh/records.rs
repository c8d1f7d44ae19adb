//! Limits on what others may store in this node's part of the DHT.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Instant;

use libp2p::PeerId;
use libp2p::kad::store::{MemoryStore, MemoryStoreConfig, RecordStore};
use libp2p::kad::{ProviderRecord, RecordKey};

use super::address::party;
use super::found::MAX_SITES;

const MAX_RECORDS: usize = 65_536;
/// A node has 64 datasets and a catalog, and may rename them before the old names expire.
const MAX_PER_PEER: usize = 130;
const MAX_PER_PARTY: usize = 1024;
const MAX_SITES_PER_PARTY: usize = 64;
const MAX_ADDRESS_BYTES: usize = 1024;
const KEY_BYTES: usize = 32;

/// Who stored each record, and how many each has stored.
#[derive(Default)]
pub struct Records {
    held: HashMap<RecordId, Held>,
    counts: HashMap<Share, usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct RecordId {
    provider: PeerId,
    key: RecordKey,
}

struct Held {
    party: IpAddr,
    expires: Option<Instant>,
}

/// A set of records that has a limit.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Share {
    Peer(PeerId),
    Party(IpAddr),
    Name(IpAddr, RecordKey),
}

/// A store for provider records, and for no other kind.
pub fn store(peer: PeerId) -> MemoryStore {
    let config = MemoryStoreConfig {
        max_records: 0,
        max_value_bytes: 0,
        max_providers_per_key: MAX_SITES,
        // This counts the keys of others too, and must leave room for this node's own.
        max_provided_keys: 2 * MAX_RECORDS,
    };
    MemoryStore::with_config(peer, config)
}

impl Records {
    /// Stores a record, unless its sender has had its share. One that is held is always renewed.
    pub fn offer(&mut self, mut record: ProviderRecord, from: IpAddr, store: &mut MemoryStore) {
        let id = RecordId {
            provider: record.provider,
            key: record.key.clone(),
        };
        let party = party(from);
        let acceptable = self.held.contains_key(&id) || self.has_room(&id, party);
        if record.key.as_ref().len() != KEY_BYTES || !acceptable {
            return;
        }
        let mut bytes = 0;
        record.addresses.retain(|address| {
            bytes += address.len().max(MAX_ADDRESS_BYTES / 16);
            bytes <= MAX_ADDRESS_BYTES
        });
        let expires = record.expires;
        if store.add_provider(record).is_err() {
            return;
        }
        if let Some(held) = self.held.get_mut(&id) {
            held.expires = expires;
            return;
        }
        for share in id.shares(party) {
            *self.counts.entry(share).or_default() += 1;
        }
        self.held.insert(id, Held { party, expires });
    }

    /// Kademlia drops an expired record only when someone asks for it.
    pub fn sweep(&mut self, now: Instant, store: &mut MemoryStore) {
        let expired = self
            .held
            .extract_if(|_, held| held.expires.is_some_and(|end| end <= now));
        for (id, held) in expired {
            store.remove_provider(&id.key, &id.provider);
            for share in id.shares(held.party) {
                self.counts.entry(share).and_modify(|count| *count -= 1);
            }
        }
        self.counts.retain(|_, count| *count > 0);
    }

    fn has_room(&self, id: &RecordId, party: IpAddr) -> bool {
        self.held.len() < MAX_RECORDS
            && id.shares(party).iter().all(|share| {
                let count = self.counts.get(share).copied().unwrap_or(0);
                count < share.limit()
            })
    }
}

impl RecordId {
    fn shares(&self, party: IpAddr) -> [Share; 3] {
        [
            Share::Peer(self.provider),
            Share::Party(party),
            Share::Name(party, self.key.clone()),
        ]
    }
}

impl Share {
    fn limit(&self) -> usize {
        match self {
            Self::Peer(_) => MAX_PER_PEER,
            // Any number of nodes may share this machine.
            Self::Party(party) | Self::Name(party, _) if party.is_loopback() => usize::MAX,
            Self::Party(_) => MAX_PER_PARTY,
            Self::Name(..) => MAX_SITES_PER_PARTY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers records of one name that expire at once, and gives how many are then stored.
    fn offer(records: &mut Records, store: &mut MemoryStore, sites: usize, from: &str) -> usize {
        let key = RecordKey::new(&[1; KEY_BYTES]);
        for _ in 0..sites {
            let mut record = ProviderRecord::new(key.clone(), PeerId::random(), Vec::new());
            record.expires = Some(Instant::now());
            records.offer(record, from.parse().expect("an address"), store);
        }
        store.providers(&key).len()
    }

    #[test]
    fn one_party_cannot_take_all_the_sites_of_a_name_and_its_share_comes_back_on_expiry() {
        let records = &mut Records::default();
        let store = &mut store(PeerId::random());
        assert_eq!(offer(records, store, 600, "192.0.2.1"), MAX_SITES_PER_PARTY);
        assert_eq!(
            offer(records, store, 1, "192.0.2.2"),
            MAX_SITES_PER_PARTY + 1
        );
        records.sweep(Instant::now(), store);
        assert_eq!(offer(records, store, 1, "192.0.2.1"), 1);
        assert_eq!(offer(records, store, 499, "127.0.0.1"), 500);
    }
}

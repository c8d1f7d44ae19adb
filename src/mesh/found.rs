//! What a node can announce, and what a look-up finds.

use std::collections::BTreeMap;

use libp2p::kad::RecordKey;
use libp2p::{Multiaddr, PeerId};
use sha2::{Digest, Sha256};

/// The providers that a node holds for one topic.
pub const MAX_SITES: usize = 512;
/// The addresses that are kept of one peer.
pub const MAX_ADDRESSES: usize = 16;

/// Peers, with the addresses that they announced.
pub type Providers = BTreeMap<PeerId, Vec<Multiaddr>>;

/// What a node can announce.
#[derive(Clone, Copy)]
pub enum Topic<'a> {
    /// That it has datasets.
    Catalog,
    Dataset(&'a str),
}

#[derive(Default)]
pub struct Found {
    pub providers: Providers,
    /// The peers that the look-up asked.
    pub messages: u32,
    /// More peers may have announced it.
    pub partial: bool,
}

impl Topic<'_> {
    pub(super) fn key(self) -> RecordKey {
        let name = match self {
            Self::Catalog => "liop/1 catalog".into(),
            Self::Dataset(name) => format!("liop/1 dataset {name}"),
        };
        RecordKey::new(&Sha256::digest(name))
    }
}

impl Found {
    pub(super) fn add(&mut self, peer: PeerId, addresses: impl IntoIterator<Item = Multiaddr>) {
        let known = self.providers.entry(peer).or_default();
        for address in addresses {
            let address = address.with_p2p(peer).unwrap_or_else(|other| other);
            if !known.contains(&address) && known.len() < MAX_ADDRESSES {
                known.push(address);
            }
        }
    }
}

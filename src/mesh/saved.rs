//! Nodes that were seen on a mesh, kept so that it can be joined when its bootstrap nodes are
//! down.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::{Multiaddr, PeerId};

use super::address::peer_of;
use super::handle::Mesh;
use crate::base::error::Result;
use crate::base::keys::{Home, StateFile};
use crate::base::util::{json_text, unix_millis};

const FILE: StateFile = StateFile {
    name: "peers.json",
    format: "liop-peers-1",
    remedy: "Remove it; it is made anew",
};
const MAX_PEERS: usize = 24;
const MAX_MESHES: usize = 16;
/// How often a full list is written for the sake of a new peer.
const REFRESH_MILLIS: u64 = 60_000;

/// By the bootstrap addresses, so that one mesh's peers are never asked about another: when they
/// were saved, and their addresses.
type Meshes = BTreeMap<String, (u64, Vec<Multiaddr>)>;

pub struct SavedPeers {
    home: Home,
    mesh: String,
}

impl SavedPeers {
    pub fn new(home: &Home, bootstrap: &[Multiaddr]) -> Self {
        Self {
            home: home.clone(),
            mesh: json_text(&bootstrap.iter().collect::<BTreeSet<_>>()),
        }
    }

    pub fn load(&self) -> Result<Vec<Multiaddr>> {
        let (_, addresses) = self.all()?.remove(&self.mesh).unwrap_or_default();
        Ok(addresses)
    }

    /// Saves the nodes that `mesh` is connected to, if any of them is new or has moved.
    pub async fn refresh(&self, mesh: &Mesh) -> Result<()> {
        let live = mesh.live_peers().await;
        let mut all = self.all()?;
        let (saved_at, before) = all.remove(&self.mesh).unwrap_or_default();
        let now = unix_millis();
        let stale = now.saturating_sub(saved_at) > REFRESH_MILLIS;
        let known = peers_of(&before);
        let has_room = known.len() < MAX_PEERS;
        let worth_saving = live.iter().any(|address| {
            !before.contains(address) && (has_room || stale || known.contains(&peer_of(address)))
        });
        if !worth_saving {
            return Ok(());
        }
        if all.len() >= MAX_MESHES {
            let oldest = all.values().map(|(saved_at, _)| *saved_at).min();
            all.retain(|_, (saved_at, _)| Some(*saved_at) != oldest);
        }
        all.insert(self.mesh.clone(), (now, merged(live, before)));
        // They are only a convenience, and a full or read-only home must not fail a query.
        if let Err(error) = self.home.save(&FILE, &all) {
            tracing::debug!("{error}");
        }
        Ok(())
    }

    fn all(&self) -> Result<Meshes> {
        Ok(self.home.load(&FILE)?.unwrap_or_default())
    }
}

/// The live addresses, and then the earlier ones of other peers, for as many peers as are kept.
fn merged(live: Vec<Multiaddr>, mut before: Vec<Multiaddr>) -> Vec<Multiaddr> {
    let seen = peers_of(&live);
    before.retain(|address| !seen.contains(&peer_of(address)));
    let mut peers = BTreeSet::new();
    let addresses = live.into_iter().chain(before).take_while(|address| {
        peers.insert(peer_of(address));
        peers.len() <= MAX_PEERS
    });
    addresses.collect()
}

fn peers_of(addresses: &[Multiaddr]) -> BTreeSet<Option<PeerId>> {
    addresses.iter().map(peer_of).collect()
}

//! Nodes that were seen on a mesh, kept so that it can be joined when its bootstrap nodes are down.

use std::collections::BTreeMap;

use libp2p::Multiaddr;

use super::Mesh;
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
const REFRESH_MILLIS: u64 = 60_000;

/// By the bootstrap addresses, so that one mesh's peers are never asked about another: when saved, and the peers.
type Meshes = BTreeMap<String, (u64, Vec<Multiaddr>)>;

pub struct SavedPeers {
    home: Home,
    mesh: String,
}

impl SavedPeers {
    pub fn new(home: &Home, bootstrap: &[Multiaddr]) -> Self {
        Self {
            home: home.clone(),
            mesh: json_text(&bootstrap.iter().collect::<std::collections::BTreeSet<_>>()),
        }
    }

    pub fn load(&self) -> Result<Vec<Multiaddr>> {
        Ok(self.all()?.remove(&self.mesh).unwrap_or_default().1)
    }

    /// Saves the nodes that `mesh` is connected to, if they are more than before, or those before are stale.
    pub async fn refresh(&self, mesh: &Mesh) -> Result<()> {
        let (mut live, mut all, now) = (mesh.live_peers().await, self.all()?, unix_millis());
        live.truncate(MAX_PEERS);
        let (saved, before) = all.get(&self.mesh).cloned().unwrap_or_default();
        let stale = now.saturating_sub(saved) > REFRESH_MILLIS
            && live.iter().any(|peer| !before.contains(peer));
        if live.len() <= before.len() && !stale {
            return Ok(());
        }
        let others: Vec<_> = before
            .into_iter()
            .filter(|peer| !live.contains(peer))
            .collect();
        all.insert(
            self.mesh.clone(),
            (
                now,
                live.into_iter().chain(others).take(MAX_PEERS).collect(),
            ),
        );
        if all.len() > MAX_MESHES {
            let oldest = all.values().map(|(saved, _)| *saved).min();
            all.retain(|_, (saved, _)| Some(*saved) != oldest);
        }
        // They are only a convenience, and a full or read-only home must not fail a query.
        self.home
            .save(&FILE, &all)
            .unwrap_or_else(|error| tracing::debug!("{error}"));
        Ok(())
    }

    fn all(&self) -> Result<Meshes> {
        Ok(self.home.load(&FILE)?.unwrap_or_default())
    }
}

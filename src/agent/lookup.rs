//! Joins the mesh, and asks it which nodes announce something.

use std::collections::BTreeSet;
use std::time::Duration;

use libp2p::{Multiaddr, PeerId};

use super::handle::Agent;
use crate::base::error::{Error, Parameter, Result};
use crate::base::util::without_stragglers;
use crate::mesh::{Found, Mesh, Providers, SavedPeers, Topic};

/// How long a bootstrap node may lag behind the others, at the least.
const BOOTSTRAP_LAG: Duration = Duration::from_millis(100);

/// The nodes that may serve something: those that the user named, and those that announced it.
pub struct Candidates {
    pub addresses: Providers,
    pub announced: BTreeSet<PeerId>,
    pub named: BTreeSet<PeerId>,
    /// More nodes may have announced it.
    pub partial: bool,
}

impl Agent {
    /// Fails unless the user has said where to look.
    pub(super) fn check_addresses(&self) -> Result<()> {
        if self.bootstrap.is_empty() && self.peers.is_empty() {
            let message = "no address is known, so say where to look. A node prints its address \
                           when it starts";
            return Err(Error::usage(message)
                .hint_value(Parameter::Bootstrap, "ADDR")
                .hint_value(Parameter::Peer, "ADDR"));
        }
        Ok(())
    }

    pub(super) async fn candidates(&self, topic: Topic<'_>) -> Result<Candidates> {
        self.check_addresses()?;
        let scout = self.scout()?;
        let mut found = Found::default();
        if !self.bootstrap.is_empty() {
            let saved = SavedPeers::new(&self.home, &self.bootstrap);
            self.enter(&scout, &saved).await?;
            found = scout.providers(topic).await?;
            saved.refresh(&scout).await?;
        }
        let mut candidates = Candidates {
            announced: found.providers.keys().copied().collect(),
            addresses: found.providers,
            named: BTreeSet::new(),
            partial: found.partial,
        };
        for address in &self.peers {
            let peer = scout.identify(address).await?;
            candidates.named.insert(peer);
            let addresses = candidates.addresses.entry(peer).or_default();
            addresses.push(address.clone());
        }
        Ok(candidates)
    }

    /// Joins the mesh through a bootstrap node, or if none answers, through a node that was seen
    /// on it before.
    pub(super) async fn enter(&self, scout: &Mesh, saved: &SavedPeers) -> Result<()> {
        let mut failures = failed_joins(scout, &self.bootstrap).await;
        if failures.len() == self.bootstrap.len() {
            let peers = saved.load()?;
            if failed_joins(scout, &peers).await.len() == peers.len() {
                return Err(failures.swap_remove(0));
            }
        }
        for error in failures {
            tracing::warn!("{error}. Going on through other nodes");
        }
        Ok(())
    }
}

/// Joins through all of `addresses` at once. One that merely lags behind another has not failed.
async fn failed_joins(scout: &Mesh, addresses: &[Multiaddr]) -> Vec<Error> {
    let joins = addresses.iter().map(|address| scout.join(address));
    let outcomes = without_stragglers(joins, BOOTSTRAP_LAG).await;
    let finished = outcomes.into_iter().flatten();
    finished.filter_map(Result::err).collect()
}

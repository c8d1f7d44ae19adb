//! Keeps a node on the mesh: joined, reachable through relays, and announced.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::base::error::Result;
use crate::base::util::without_stragglers;
use crate::mesh::{Mesh, SavedPeers, Topic};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const RESERVE_AGAIN: Duration = Duration::from_secs(60);
const REVIEW_EVERY: Duration = Duration::from_secs(5);
const MAX_RELAYS: usize = 3;
/// A peer takes only so many Kademlia streams at once.
const TOPICS_AT_ONCE: usize = 8;

pub struct Announcer {
    mesh: Mesh,
    saved: SavedPeers,
    links: Vec<BootstrapLink>,
    /// Notified when some part of the mesh may not know this node as it is now.
    pub stale: Arc<Notify>,
}

/// This node's link to one bootstrap node.
struct BootstrapLink {
    given: Multiaddr,
    /// While it is in reach.
    joined: Option<Joined>,
    failures: u32,
    wants_relay: bool,
    refused: Option<Instant>,
    circuit: Option<Multiaddr>,
}

struct Joined {
    /// With its PeerID.
    address: Multiaddr,
    connection: ConnectionId,
}

/// For each name that is announced, the nodes that should have held it then. The catalog has no
/// name.
pub type Announced = HashMap<Option<String>, Vec<PeerId>>;

/// Which topics to announce.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    All,
    /// Those that are new, or of whose holders a quarter are.
    Changed,
}

impl Announcer {
    pub fn new(mesh: Mesh, saved: SavedPeers, bootstrap: &[Multiaddr], relay: bool) -> Self {
        let mut links = Vec::new();
        for (at, given) in bootstrap.iter().enumerate() {
            links.push(BootstrapLink {
                given: given.clone(),
                joined: None,
                failures: 0,
                wants_relay: relay && at < MAX_RELAYS,
                refused: None,
                circuit: None,
            });
        }
        Self {
            mesh,
            saved,
            links,
            stale: Arc::default(),
        }
    }

    /// Joins and announces for the first time. Gives the addresses at relays too.
    pub async fn arrive(&mut self, names: Vec<String>) -> Result<(Announced, Vec<Multiaddr>)> {
        let mesh = &self.mesh;
        let peers = self.saved.load()?;
        let renewals = self.links.iter_mut().map(|link| link.renew(mesh));
        without_stragglers(renewals, CHECK_EVERY).await;
        // A node with no bootstrap node is found by the others again, and need not wait for any.
        if !self.links.is_empty() && self.links.iter().all(|link| link.joined.is_none()) {
            without_stragglers(peers.iter().map(|peer| mesh.join(peer)), CHECK_EVERY).await;
        }
        let mut announced = Announced::new();
        announce(mesh, names, &mut announced, Scope::All).await;
        let circuits = self.links.iter().filter_map(|link| link.circuit.clone());
        Ok((announced, circuits.collect()))
    }

    /// Keeps the links up and the topics announced. It never returns.
    pub async fn stay(mut self, mut announced: Announced, names: impl Fn() -> Vec<String>) {
        let mesh = &self.mesh;
        let stale = &self.stale;
        let links = self.links.iter_mut().map(|link| link.keep(mesh, stale));
        let review = async {
            loop {
                if let Err(error) = keep_peers(mesh, &self.saved).await {
                    tracing::debug!("{error}");
                }
                let scope = match timeout(REVIEW_EVERY, stale.notified()).await {
                    Ok(()) => Scope::All,
                    Err(_) => Scope::Changed,
                };
                announce(mesh, names(), &mut announced, scope).await;
            }
        };
        futures::join!(join_all(links), review);
    }
}

impl BootstrapLink {
    async fn keep(&mut self, mesh: &Mesh, stale: &Notify) {
        loop {
            let backoff = (CHECK_EVERY * 2u32.pow(self.failures.min(4))).min(LONGEST_BACKOFF);
            sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
            if self.renew(mesh).await == Ok(true) {
                stale.notify_one();
            }
        }
    }

    /// Connects again if need be. Says whether the other may have forgotten this node, or this node
    /// has a new address.
    async fn renew(&mut self, mesh: &Mesh) -> Result<bool> {
        let before = self.joined.take();
        let target = before.as_ref().map_or(&self.given, |known| &known.address);
        let (address, contact) = mesh.join(target).await.inspect_err(|error| {
            if self.failures == 0 {
                tracing::warn!("{error}. This node goes on, and keeps trying");
            }
            self.failures = self.failures.saturating_add(1);
        })?;
        let mut new = before.is_none_or(|known| known.connection != contact.latest);
        self.failures = 0;
        self.joined = Some(Joined {
            address: address.clone(),
            connection: contact.latest,
        });
        let may_ask = self.refused.is_none_or(|at| at.elapsed() > RESERVE_AGAIN);
        if self.wants_relay && (new || may_ask) {
            new |= self.reserve(mesh, &address).await;
        }
        Ok(new)
    }

    /// Says whether this made a new reservation.
    async fn reserve(&mut self, mesh: &Mesh, relay: &Multiaddr) -> bool {
        match mesh.reserve(relay).await {
            Ok((circuit, new)) => {
                self.circuit = Some(circuit);
                self.refused = None;
                new
            }
            Err(error) => {
                if self.refused.is_none() {
                    tracing::info!("{error}");
                }
                self.refused = Some(Instant::now());
                false
            }
        }
    }
}

/// Announces `names` and the catalog, and withdraws what is no longer served.
async fn announce(mesh: &Mesh, names: Vec<String>, announced: &mut Announced, scope: Scope) {
    let mut names: Vec<_> = names.into_iter().map(Some).collect();
    if !names.is_empty() {
        names.push(None);
    }
    let gone: Vec<_> = announced
        .extract_if(|name, _| !names.contains(name))
        .collect();
    for (name, _) in gone {
        mesh.withdraw(topic(&name)).await;
    }
    for batch in names.chunks(TOPICS_AT_ONCE) {
        let each = batch
            .iter()
            .map(|name| announce_one(mesh, topic(name), announced.get(name), scope));
        let outcomes = join_all(each).await;
        for (name, holders) in batch.iter().zip(outcomes) {
            if let Some(holders) = holders {
                announced.insert(name.clone(), holders);
            }
        }
    }
}

/// If it announces `topic`, it gives the nodes that should now hold it. Those did `before`.
async fn announce_one(
    mesh: &Mesh,
    topic: Topic<'_>,
    before: Option<&Vec<PeerId>>,
    scope: Scope,
) -> Option<Vec<PeerId>> {
    if let Some(before) = before
        && scope == Scope::Changed
    {
        let holders = mesh.holders(topic).await;
        let newcomers = holders.iter().filter(|peer| !before.contains(peer)).count();
        if newcomers == 0 || newcomers * 4 < holders.len() {
            return None;
        }
    }
    if let Err(error) = mesh.announce(topic).await {
        tracing::warn!("{error}");
        return None;
    }
    if before.is_none() {
        mesh.confirm(topic).await;
    }
    Some(mesh.holders(topic).await)
}

/// Saves the peers at hand, or if there are none, calls the saved ones.
async fn keep_peers(mesh: &Mesh, saved: &SavedPeers) -> Result<()> {
    if !mesh.live_peers().await.is_empty() {
        return saved.refresh(mesh).await;
    }
    let peers = saved.load()?;
    let joins = join_all(peers.iter().map(|peer| mesh.join(peer)));
    _ = timeout(CHECK_EVERY * 2, joins).await;
    Ok(())
}

fn topic(name: &Option<String>) -> Topic<'_> {
    name.as_deref().map_or(Topic::Catalog, Topic::Dataset)
}

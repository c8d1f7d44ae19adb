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
    ties: Vec<Tie>,
    /// Rung when some part of the mesh may not know this node as it is now.
    pub stale: Arc<Notify>,
}

/// This node's tie to one bootstrap node.
struct Tie {
    given: Multiaddr,
    /// With its PeerID, while it is in reach.
    joined: Option<(Multiaddr, ConnectionId)>,
    failures: u32,
    wants_relay: bool,
    refused: Option<Instant>,
    circuit: Option<Multiaddr>,
}

/// For each name that is announced, the nodes that should have held it then. The catalog has no name.
pub type Announced = HashMap<Option<String>, Vec<PeerId>>;

impl Announcer {
    pub fn new(mesh: Mesh, saved: SavedPeers, bootstrap: &[Multiaddr], relay: bool) -> Self {
        let tie = |(at, given): (usize, &Multiaddr)| Tie {
            given: given.clone(),
            joined: None,
            failures: 0,
            wants_relay: relay && at < MAX_RELAYS,
            refused: None,
            circuit: None,
        };
        Self {
            mesh,
            saved,
            ties: bootstrap.iter().enumerate().map(tie).collect(),
            stale: Arc::default(),
        }
    }

    /// Joins and announces for the first time. Gives the addresses at relays too.
    pub async fn arrive(&mut self, names: Vec<String>) -> Result<(Announced, Vec<Multiaddr>)> {
        let peers = self.saved.load()?;
        without_stragglers(
            self.ties.iter_mut().map(|tie| tie.renew(&self.mesh)),
            CHECK_EVERY,
        )
        .await;
        // A node with no bootstrap node is found by the others again, and need not wait for any.
        if !self.ties.is_empty() && self.ties.iter().all(|tie| tie.joined.is_none()) {
            without_stragglers(peers.iter().map(|peer| self.mesh.join(peer)), CHECK_EVERY).await;
        }
        let mut announced = Announced::new();
        announce(&self.mesh, names, &mut announced, true).await;
        Ok((
            announced,
            self.ties
                .iter()
                .filter_map(|tie| tie.circuit.clone())
                .collect(),
        ))
    }

    pub async fn stay(mut self, mut announced: Announced, names: impl Fn() -> Vec<String>) {
        let Self {
            mesh,
            saved,
            ties,
            stale,
        } = &mut self;
        let keep = async |tie: &mut Tie| loop {
            let backoff = (CHECK_EVERY * 2u32.pow(tie.failures.min(4))).min(LONGEST_BACKOFF);
            sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
            if tie.renew(mesh).await == Ok(true) {
                stale.notify_one();
            }
        };
        let review = async {
            loop {
                let rung = timeout(REVIEW_EVERY, stale.notified()).await.is_ok();
                announce(mesh, names(), &mut announced, rung).await;
                if let Err(error) = keep_company(mesh, saved).await {
                    tracing::debug!("{error}");
                }
            }
        };
        futures::join!(join_all(ties.iter_mut().map(keep)), review);
    }
}

impl Tie {
    /// Connects again if need be, and says whether the other may have forgotten this node, or it has a new address.
    async fn renew(&mut self, mesh: &Mesh) -> Result<bool> {
        let before = self.joined.take();
        let joined = mesh
            .join(before.as_ref().map_or(&self.given, |(address, _)| address))
            .await;
        let (address, contact) = joined.inspect_err(|error| {
            if self.failures == 0 {
                tracing::warn!("{error}. This node goes on, and keeps trying");
            }
            self.failures = self.failures.saturating_add(1);
        })?;
        let mut new = before.is_none_or(|(_, connection)| connection != contact.latest);
        (self.joined, self.failures) = (Some((address.clone(), contact.latest)), 0);
        if self.wants_relay
            && (new
                || self
                    .refused
                    .is_none_or(|when| when.elapsed() > RESERVE_AGAIN))
        {
            match mesh.reserve(&address).await {
                Ok((circuit, fresh)) => {
                    (self.circuit, self.refused, new) = (Some(circuit), None, new || fresh)
                }
                Err(error) if self.refused.replace(Instant::now()).is_none() => {
                    tracing::info!("{error}")
                }
                Err(_) => {}
            }
        }
        Ok(new)
    }
}

/// Announces each topic that is new, or of whose holders a quarter are; or else `all`.
async fn announce(mesh: &Mesh, names: Vec<String>, announced: &mut Announced, all: bool) {
    let catalog = (!names.is_empty()).then_some(None);
    let names: Vec<_> = names.into_iter().map(Some).chain(catalog).collect();
    for (name, _) in announced
        .extract_if(|name, _| !names.contains(name))
        .collect::<Vec<_>>()
    {
        mesh.withdraw(topic(&name)).await;
    }
    for some in names.chunks(TOPICS_AT_ONCE) {
        let each = async |name: &Option<String>| {
            let (holders, before) = (mesh.holders(topic(name)).await, announced.get(name));
            let newcomers = holders
                .iter()
                .filter(|peer| !before.is_some_and(|before| before.contains(peer)))
                .count();
            if before.is_some() && !all && (newcomers == 0 || newcomers * 4 < holders.len()) {
                return None;
            }
            mesh.announce(topic(name))
                .await
                .inspect_err(|error| tracing::warn!("{error}"))
                .ok()?;
            if before.is_none() {
                mesh.confirm(topic(name)).await;
            }
            Some((name.clone(), mesh.holders(topic(name)).await))
        };
        let done = join_all(some.iter().map(each)).await;
        announced.extend(done.into_iter().flatten());
    }
}

/// Saves the peers at hand, or if there are none, calls on the saved ones.
async fn keep_company(mesh: &Mesh, saved: &SavedPeers) -> Result<()> {
    if !mesh.live_peers().await.is_empty() {
        return saved.refresh(mesh).await;
    }
    let peers = saved.load()?;
    _ = timeout(
        CHECK_EVERY * 2,
        join_all(peers.iter().map(|peer| mesh.join(peer))),
    )
    .await;
    Ok(())
}

fn topic(name: &Option<String>) -> Topic<'_> {
    name.as_deref().map_or(Topic::Catalog, Topic::Dataset)
}

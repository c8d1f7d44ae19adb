//! A node: an origin on the mesh.

pub mod admission;
mod announcer;
pub mod audit;
pub mod config;
pub mod disclosure;
pub mod egress;
pub mod engine;
pub mod ledger;
pub mod metrics;
pub mod pipeline;
pub mod private;
pub mod refusal;
mod rehearsal;
pub mod sandbox;
mod served;
pub mod sources;
pub mod steward;
pub mod table;
mod tool;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::base::error::{Error, Result, blocking};
use crate::base::keys::{Home, Identity};
use crate::base::tls::Tls;
use crate::mesh::{Frame, Mesh, Role, SavedPeers, Service, without_tls};
use crate::node::config::Config;
use crate::node::pipeline::{Origin, Server};
use crate::node::steward::{Action, Status, control};
use crate::protocol::session::Welcome;
use announcer::Announcer;

const UPKEEP_EVERY: Duration = Duration::from_secs(30);
/// Above the longest wait in the queue and the longest run together.
const LONGEST_STOP: Duration = Duration::from_secs(200);

/// A running data node or bootstrap node. Dropping it stops it at once.
///
/// ```no_run
/// # async fn serve(agent: liop::PeerId) -> liop::Result<()> {
/// let config = liop::Config::default().dataset("heart", "heart.csv", &[agent]);
/// let node = liop::Node::start("node-home", config).await?;
/// println!("{}", node.addresses()[0]);
/// # Ok(()) }
/// ```
pub struct Node {
    peer: PeerId,
    mesh: Mesh,
    inner: Arc<Inner>,
    metrics: Option<SocketAddr>,
    _tasks: JoinSet<()>,
}

/// What the control socket needs of a node.
struct Inner {
    server: Arc<Server>,
    addresses: Vec<Multiaddr>,
    stale: Arc<Notify>,
}

impl Node {
    /// Loads the datasets, listens and announces them. `home` holds the node's key and budgets.
    ///
    /// The program must call [`run_if_worker`](crate::run_if_worker) first in `main`.
    pub async fn start(home: impl AsRef<Path>, mut config: Config) -> Result<Self> {
        config.check()?;
        let home = Home::open(home.as_ref())?;
        let owner = home.identity()?;
        let own_agent = [owner.scout().peer_id(), owner.peer_id()];
        let tls = config
            .node
            .tls
            .load_unless(config.node.development)?
            .unwrap_or_else(|| {
                config.node.listen = config.node.listen.iter().map(bare_on_loopback).collect();
                Tls::default()
            });
        let identity = Arc::new(identity_beside(owner, &config.node.bootstrap, &tls).await?);
        if config.node.development {
            tracing::warn!(
                "development mode: agents see why their logic failed, and that can show rows. Use made-up data"
            );
        }
        if config.node.listen.is_empty() {
            config
                .node
                .listen
                .push(Multiaddr::from(std::net::Ipv4Addr::LOCALHOST).with(Protocol::Tcp(0)));
        }
        let (settings, signer, folder) = (config.clone(), Arc::clone(&identity), home.clone());
        let open = move || {
            (!settings.datasets.is_empty())
                .then(|| Origin::open(&settings, &folder, signer))
                .transpose()
        };
        let origin = blocking(open).await?;
        let server = Arc::new(Server::new(origin, own_agent));
        let (peer, node) = (identity.peer_id(), &config.node);
        // A call through a relay would go around the check of client certificates.
        let relay = node.relay
            && node.tls.client_ca.is_none()
            && server.origin.is_some()
            && node.external_address.is_empty();
        let role = match server.origin {
            None if node.relay => Role::Relay,
            _ if relay => Role::Member,
            _ => Role::Direct,
        };
        let (mesh, mut addresses) = Mesh::serve(
            &identity.keypair(),
            [&node.listen, &node.external_address],
            &tls,
            role,
            server.clone(),
        )
        .await?;
        let mut announcer = Announcer::new(
            mesh.clone(),
            SavedPeers::new(&home, &node.bootstrap),
            &node.bootstrap,
            relay,
        );
        let (announced, circuits) = announcer.arrive(server.names()).await?;
        addresses.extend(
            circuits
                .into_iter()
                .map(|circuit| circuit.with(Protocol::P2p(peer))),
        );
        let inner = Arc::new(Inner {
            server,
            addresses,
            stale: Arc::clone(&announcer.stale),
        });
        let mut tasks = JoinSet::new();
        let [announcing, checking, controlling] = [(); 3].map(|()| Arc::clone(&inner));
        tasks.spawn(announcer.stay(announced, move || announcing.server.names()));
        tasks.spawn(Arc::clone(&inner).upkeep());
        if inner.server.origin.is_some() {
            tasks.spawn(control::listen(
                &home,
                Arc::new(move |action| controlling.act(action)),
            )?);
        }
        let mut metrics = None;
        if let Some(address) = node.metrics {
            let counts = inner
                .server
                .origin
                .as_ref()
                .map(|origin| origin.metrics.clone())
                .unwrap_or_default();
            let (address, server) = counts
                .listen(address, move || {
                    checking.server.origin.iter().all(Origin::is_sound)
                })
                .await?;
            tasks.spawn(server);
            metrics = Some(address);
        }
        Ok(Self {
            peer,
            mesh,
            inner,
            metrics,
            _tasks: tasks,
        })
    }

    /// Reads the tables again, and the datasets of the config file. On an error the node serves what it did.
    pub async fn reload(&self) -> Result<()> {
        let inner = Arc::clone(&self.inner);
        blocking(move || inner.act(Action::Reload)).await.map(drop)
    }

    /// Refuses new queries as `busy`, answers those in hand, and stops.
    pub async fn stop(self) {
        _ = tokio::time::timeout(LONGEST_STOP, self.mesh.drain()).await;
        self.inner.sum_up();
    }

    pub(crate) async fn broken(&self) {
        self.mesh.broken().await;
    }

    pub(crate) fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics
    }

    /// The node's identity, which signs its receipts.
    pub fn peer_id(&self) -> PeerId {
        self.peer
    }

    /// Where it can be dialled. There is at least one, and each ends in its PeerID.
    pub fn addresses(&self) -> &[Multiaddr] {
        &self.inner.addresses
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Node")
            .field("addresses", &self.addresses())
            .finish_non_exhaustive()
    }
}

impl Inner {
    fn act(&self, action: Action) -> Result<Value> {
        let served = self
            .server
            .origin
            .as_ref()
            .and_then(|origin| Some((origin, origin.records.as_ref()?)));
        let (origin, records) =
            served.ok_or_else(|| Error::local("a bootstrap node has no datasets"))?;
        match action {
            Action::Reload => {
                let reloaded = origin.reload();
                records.note(
                    if reloaded.is_ok() {
                        "reload"
                    } else {
                        "reload_failed"
                    },
                    None,
                    None,
                    None,
                    Value::Null,
                )?;
                reloaded.map_err(|error| {
                    Error::local(format!("{error}\nThe node goes on serving what it had"))
                })?;
                self.stale.notify_one();
                self.act(Action::Status)
            }
            Action::Status => Ok(json!(Status {
                running: true,
                addresses: self.addresses.clone(),
                ..records.status()?
            })),
            action => records.act(action),
        }
    }

    async fn upkeep(self: Arc<Self>) {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            self.server.sessions.sweep(Instant::now());
            let inner = Arc::clone(&self);
            _ = tokio::task::spawn_blocking(move || inner.sum_up()).await;
        }
    }

    fn sum_up(&self) {
        self.server
            .origin
            .iter()
            .flat_map(|origin| &origin.records)
            .for_each(|records| records.audit.sum_up());
    }
}

impl Service for Server {
    fn knows(&self, session: &[u8; 16]) -> Option<bool> {
        self.sessions
            .welcome(session)
            .map(|welcome| welcome == Welcome::Named)
    }

    fn names(&self, peer: PeerId) -> bool {
        self.welcome(peer) == Some(Welcome::Named)
    }

    fn reply(&self, peer: PeerId, request: Frame) -> Vec<u8> {
        self.reply(peer, &request.session, request.body.as_deref())
    }

    fn busy(&self) -> Vec<u8> {
        self.busy()
    }
}

fn bare_on_loopback(address: &Multiaddr) -> Multiaddr {
    let bare = without_tls(address).unwrap_or_else(|| address.clone());
    let loopback = match bare.iter().next() {
        Some(Protocol::Ip6(_)) => Protocol::Ip6(std::net::Ipv6Addr::LOCALHOST),
        _ => Protocol::Ip4(std::net::Ipv4Addr::LOCALHOST),
    };
    [loopback].into_iter().chain(bare.iter().skip(1)).collect()
}

/// The home's identity, unless a bootstrap node runs from the same home and has it already.
async fn identity_beside(owner: Identity, bootstrap: &[Multiaddr], tls: &Tls) -> Result<Identity> {
    let scout = Mesh::dial_only(&owner.scout().keypair(), tls, Role::Direct)?;
    let peers = join_all(bootstrap.iter().map(|address| scout.identify(address))).await;
    if !peers.contains(&Ok(owner.peer_id())) {
        return Ok(owner);
    }
    let node = owner.beside_bootstrap();
    tracing::info!(
        "the bootstrap node has this home's PeerID, so this node is {}",
        node.peer_id()
    );
    Ok(node)
}

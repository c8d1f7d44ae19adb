//! A node as a whole: it opens its records, loads its tables, joins the mesh, and stops.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId};
use tokio::task::JoinSet;

use super::announcer::Announcer;
use super::config::{Config, NodeSettings};
use super::controls::Controls;
use super::metrics::Metrics;
use super::pipeline::Server;
use super::steward::{Action, Health, Register, control};
use crate::base::error::{Error, Result, blocking};
use crate::base::keys::{self, Home, Identity};
use crate::base::tls::Tls;
use crate::mesh::{Frame, Mesh, Role, SavedPeers, Service, without_tls};
use crate::protocol::session::Welcome;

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
    addresses: Vec<Multiaddr>,
    /// A bootstrap node has none.
    controls: Option<Arc<Controls>>,
    metrics: Option<SocketAddr>,
    _tasks: JoinSet<()>,
}

impl Node {
    /// Loads the datasets, listens and announces them. `home` holds the node's key and budgets.
    ///
    /// The program must call [`run_if_worker`](crate::run_if_worker) first in `main`.
    pub async fn start(home: impl AsRef<Path>, mut config: Config) -> Result<Self> {
        config.check()?;
        let home = Home::open(home.as_ref())?;
        let identity = Arc::new(identity(&home, &config)?);
        let peer = identity.peer_id();
        let tls = settle_addresses(&mut config.node)?;
        let node = &config.node;
        if node.development {
            tracing::warn!(
                "development mode: agents see why their logic failed, and that can show rows. \
                 Use made-up data"
            );
        }

        // The steward's commands and the health check work from here on, while the tables load.
        let mut tasks = JoinSet::new();
        let mut controls = None;
        if !config.datasets.is_empty() {
            let opened = Arc::new(Controls::open(&home, &config, peer).await?);
            let handler = Arc::clone(&opened);
            tasks.spawn(control::listen(
                &home,
                Arc::new(move |action| handler.act(action)),
            )?);
            controls = Some(opened);
        }
        let counts = Metrics::default();
        let mut metrics = None;
        if let Some(address) = node.metrics {
            let controls = controls.clone();
            let health = move || {
                controls
                    .as_ref()
                    .map_or_else(Health::good, |own| own.health())
            };
            let (address, server) = counts.clone().listen(address, health).await?;
            tasks.spawn(server);
            metrics = Some(address);
        }
        let mut origin = None;
        if let Some(controls) = &controls {
            origin = Some(controls.load(&home, &config, &identity, counts).await?);
        }

        let role = mesh_role(&config);
        let owner = home.identity()?;
        let server = Arc::new(Server::new(
            origin,
            [owner.scout().peer_id(), owner.peer_id()],
        ));
        let (mesh, mut addresses) = Mesh::serve(
            &identity.keypair(),
            [&node.listen, &node.external_address],
            &tls,
            role,
            server.clone(),
        )
        .await?;
        let saved = SavedPeers::new(&home, &node.bootstrap);
        let wants_relay = matches!(role, Role::Member);
        let mut announcer = Announcer::new(mesh.clone(), saved, &node.bootstrap, wants_relay);
        let (announced, circuits) = announcer.arrive(server.names()).await?;
        for circuit in circuits {
            addresses.push(circuit.with(Protocol::P2p(peer)));
        }
        if let Some(controls) = &controls {
            controls.joined(addresses.clone(), Arc::clone(&announcer.stale));
            tasks.spawn(controls.notify());
        }
        tasks.spawn(upkeep(Arc::clone(&server), controls.clone()));
        tasks.spawn(announcer.stay(announced, move || server.names()));
        Ok(Self {
            peer,
            mesh,
            addresses,
            controls,
            metrics,
            _tasks: tasks,
        })
    }

    /// Reads the tables again, and the datasets of the config file. On an error the node serves
    /// what it did.
    pub async fn reload(&self) -> Result<()> {
        let Some(controls) = self.controls.clone() else {
            return Err(Error::local("a bootstrap node has no datasets"));
        };
        blocking(move || controls.act(Action::Reload))
            .await
            .map(drop)
    }

    /// Refuses new queries as `busy`, answers those in hand, and stops.
    pub async fn stop(self) {
        _ = tokio::time::timeout(LONGEST_STOP, self.mesh.drain()).await;
        if let Some(controls) = self.controls.clone() {
            let finish = move || {
                controls.finish_held_runs(LONGEST_STOP);
                controls.write_what_is_due();
            };
            _ = tokio::task::spawn_blocking(finish).await;
        }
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
        &self.addresses
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Node")
            .field("addresses", &self.addresses())
            .finish_non_exhaustive()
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

fn identity(home: &Home, config: &Config) -> Result<Identity> {
    let role = if config.datasets.is_empty() {
        keys::Role::Bootstrap
    } else {
        keys::Role::Data
    };
    if role == keys::Role::Data && home.has_identity() {
        home.check_owner()?;
    }
    // The home remembers the roles too, and a node writes a damaged register anew.
    let register = Register::load(home).unwrap_or_default();
    home.identity_as(role, register.map(|register| register.node))
}

/// Loads the certificates, and fits the addresses to listen on to what was found.
fn settle_addresses(node: &mut NodeSettings) -> Result<Tls> {
    let tls = node.tls.load_unless(node.development)?;
    if tls.is_none() {
        node.listen = node.listen.iter().map(bare_on_loopback).collect();
    }
    if node.listen.is_empty() {
        node.listen
            .push(Multiaddr::from(Ipv4Addr::LOCALHOST).with(Protocol::Tcp(0)));
    }
    Ok(tls.unwrap_or_default())
}

fn bare_on_loopback(address: &Multiaddr) -> Multiaddr {
    let bare = without_tls(address).unwrap_or_else(|| address.clone());
    let loopback = match bare.iter().next() {
        Some(Protocol::Ip6(_)) => Protocol::Ip6(Ipv6Addr::LOCALHOST),
        _ => Protocol::Ip4(Ipv4Addr::LOCALHOST),
    };
    [loopback].into_iter().chain(bare.iter().skip(1)).collect()
}

fn mesh_role(config: &Config) -> Role {
    let node = &config.node;
    if !node.relay {
        return Role::Direct;
    }
    if config.datasets.is_empty() {
        return Role::Relay;
    }
    // A call through a relay would go around the check of client certificates.
    if node.tls.client_ca.is_none() && node.external_address.is_empty() {
        Role::Member
    } else {
        Role::Direct
    }
}

async fn upkeep(server: Arc<Server>, controls: Option<Arc<Controls>>) {
    loop {
        tokio::time::sleep(UPKEEP_EVERY).await;
        server.sessions.sweep(Instant::now());
        let sweeping = Arc::clone(&server);
        _ = tokio::task::spawn_blocking(move || sweeping.circles.sweep(Instant::now())).await;
        if let Some(controls) = controls.clone() {
            _ = tokio::task::spawn_blocking(move || controls.write_what_is_due()).await;
        }
    }
}

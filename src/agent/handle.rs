//! The agent itself: its key, its settings, whom it trusts, and its two ways onto the mesh.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use libp2p::{Multiaddr, PeerId};

use super::known::{self, Known};
use super::link::Link;
use super::site::{Site, SiteSettings};
use crate::base::error::Result;
use crate::base::keys::{Home, Identity};
use crate::base::tls::Tls;
use crate::base::util::lock;
use crate::mesh::{Mesh, Role};

/// The most nodes with which an agent keeps its session from one look-up to the next.
const MAX_KEPT_LINKS: usize = 256;

/// An identity that asks questions.
///
/// ```no_run
/// # use liop::{Agent, Logic, Query};
/// # async fn ask(bootstrap: liop::Multiaddr) -> liop::Result<()> {
/// let agent = Agent::open("agent-home")?.bootstrap(bootstrap);
/// let logic = Logic::javascript("return table.aggregate({ age: mean(r => r.age) })");
/// let query = Query::new(logic);
/// println!("{}", agent.run("heart", &query).await?.result());
/// # Ok(()) }
/// ```
pub struct Agent {
    pub(super) home: Home,
    pub(super) identity: Arc<Identity>,
    pub(super) bootstrap: Vec<Multiaddr>,
    pub(super) peers: Vec<Multiaddr>,
    tokens: BTreeMap<PeerId, PathBuf>,
    pub(crate) tls: Tls,
    pub(super) settings: SiteSettings,
    mesh: OnceLock<Result<Mesh>>,
    scout: OnceLock<Result<Mesh>>,
    /// To nodes that showed their pinned key. The last used is first.
    kept_links: Mutex<VecDeque<Arc<Link>>>,
}

impl Agent {
    /// The agent whose key is in `home`. The folder and the key are made on first use.
    pub fn open(home: impl AsRef<Path>) -> Result<Self> {
        let home = Home::open(home.as_ref())?;
        Ok(Self {
            identity: Arc::new(home.identity()?),
            home,
            bootstrap: Vec::new(),
            peers: Vec::new(),
            tokens: BTreeMap::new(),
            tls: Tls::default(),
            settings: SiteSettings {
                worker: None,
                patience: Duration::from_secs(300),
                waits: false,
            },
            mesh: OnceLock::new(),
            scout: OnceLock::new(),
            kept_links: Mutex::default(),
        })
    }

    /// Adds a node through which to look datasets up.
    pub fn bootstrap(mut self, address: Multiaddr) -> Self {
        self.bootstrap.push(address);
        self
    }

    /// Adds a node to ask directly. Naming it is trusting it.
    pub fn peer(mut self, address: Multiaddr) -> Self {
        self.peers.push(address);
        self
    }

    /// Shows the OAuth access token in `file` to `node`, and to no other. The file is read for
    /// each request.
    pub fn token(mut self, node: PeerId, file: impl Into<PathBuf>) -> Self {
        self.tokens.insert(node, file.into());
        lock(&self.kept_links).retain(|link| link.peer != node);
        self
    }

    /// Where an answer waits for the steward, goes on asking until that has released or refused it.
    pub fn wait_for_review(mut self) -> Self {
        self.settings.waits = true;
        self
    }

    /// Sets how long to wait for one answer. The default is five minutes.
    pub fn timeout(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Names the program that rehearsals start from, if not this one. See
    /// [`run_if_worker`](crate::run_if_worker).
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.settings.worker = Some(program.into());
        self
    }

    /// What a steward must allow.
    pub fn peer_id(&self) -> PeerId {
        self.identity.peer_id()
    }

    /// The sites of `dataset` that this agent asks.
    pub fn trusted(&self, dataset: &str) -> Result<Vec<PeerId>> {
        known::update(&self.home, |known| {
            let sites = known.datasets.get(dataset);
            sites.into_iter().flatten().copied().collect()
        })
    }

    /// Adds `site` to those. Once a dataset has any, no other is trusted on first sight.
    pub fn trust(&self, dataset: &str, site: PeerId) -> Result<()> {
        known::update(&self.home, |known| {
            known.sites_of(dataset).insert(site);
        })
    }

    /// Takes `site` from those.
    pub fn distrust(&self, dataset: &str, site: PeerId) -> Result<()> {
        known::update(&self.home, |known| {
            known.sites_of(dataset).remove(&site);
        })
    }

    /// `sites`, without those that announce a dataset whose trusted sites are others. Those of a
    /// dataset never seen before come last.
    pub(crate) fn without_newcomers(&self, mut sites: Vec<Site>) -> Result<Vec<Site>> {
        known::update(&self.home, |known| {
            sites.retain(|site| self.standing(site, known) != Standing::Newcomer);
            sites.sort_by_key(|site| self.standing(site, known));
            sites
        })
    }

    pub(super) fn link(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Arc<Link>> {
        // A peer cannot dial itself, so the node of this home is reached under the scout's key.
        let mesh = if peer == self.peer_id() {
            self.scout()?
        } else {
            self.mesh
                .get_or_init(|| Mesh::dial_only(&self.identity.keypair(), &self.tls, Role::Member))
                .clone()?
        };
        let token = self.tokens.get(&peer).cloned();
        let link = Link::new(mesh, self.peer_id(), peer, addresses.to_vec(), token);
        Ok(Arc::new(link))
    }

    /// The link that was kept for a node at these addresses, or else a new one.
    pub(super) fn kept_link(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Arc<Link>> {
        let is_wanted = |link: &&Arc<Link>| link.peer == peer && link.addresses == addresses;
        let kept = lock(&self.kept_links).iter().find(is_wanted).cloned();
        kept.map_or_else(|| self.link(peer, addresses), Ok)
    }

    /// Spares later queries to that node a handshake.
    pub(super) fn keep_link(&self, link: &Arc<Link>) {
        let mut kept = lock(&self.kept_links);
        kept.retain(|other| other.peer != link.peer);
        kept.push_front(Arc::clone(link));
        kept.truncate(MAX_KEPT_LINKS);
    }

    /// The mesh on which look-ups are made, under a second key.
    pub(super) fn scout(&self) -> Result<Mesh> {
        self.scout
            .get_or_init(|| {
                Mesh::dial_only(&self.identity.scout().keypair(), &self.tls, Role::Direct)
            })
            .clone()
    }

    fn standing(&self, site: &Site, known: &Known) -> Standing {
        let addresses = site.addresses();
        if self.peers.iter().any(|named| addresses.contains(named)) {
            return Standing::Trusted;
        }
        match known.datasets.get(site.dataset()) {
            Some(trusted) if trusted.contains(&site.peer_id()) => Standing::Trusted,
            Some(_) => Standing::Newcomer,
            None => Standing::Unseen,
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("peer_id", &self.peer_id())
            .finish_non_exhaustive()
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Trusted,
    /// Its dataset was never looked up.
    Unseen,
    /// Its dataset has other sites.
    Newcomer,
}

//! The asking side: finds datasets, sends logic, and checks what comes back.

mod doctor;
pub(crate) mod guide;
mod known;
mod link;
pub(crate) mod report;
mod site;
mod sites;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use libp2p::{Multiaddr, PeerId};

pub(crate) use doctor::Step;
pub use site::{Rehearsal, Site, VerifiedAnswer};
pub use sites::{Pooled, Sites};

use crate::base::error::{Code, Error, Result, suggestion_or};
use crate::base::keys::{Home, Identity};
use crate::base::logic::Query;
use crate::base::tls::Tls;
use crate::base::util::{printable, without_stragglers};
use crate::mesh::{Found, MAX_SITES, Mesh, Providers, Role, SavedPeers, Topic};
use crate::protocol::receipt::Hole;
use link::Link;

/// How long a site, or a bootstrap node, may lag behind the others, at the least.
const SITE_LAG: Duration = Duration::from_millis(750);
const BOOTSTRAP_LAG: Duration = Duration::from_millis(100);

/// An identity that asks questions.
///
/// ```no_run
/// # use liop::{Agent, Logic, Query};
/// # async fn ask(bootstrap: liop::Multiaddr) -> liop::Result<()> {
/// let agent = Agent::open("agent-home")?.bootstrap(bootstrap);
/// let query = Query::new(Logic::javascript("return table.aggregate({ age: mean(r => r.age) })"));
/// println!("{}", agent.run("heart", &query).await?.result());
/// # Ok(()) }
/// ```
pub struct Agent {
    home: Home,
    identity: Arc<Identity>,
    bootstrap: Vec<Multiaddr>,
    peers: Vec<Multiaddr>,
    tokens: BTreeMap<PeerId, PathBuf>,
    pub(crate) tls: Tls,
    settings: SiteSettings,
    mesh: OnceLock<Result<Mesh>>,
    scout: OnceLock<Result<Mesh>>,
}

/// The settings that an agent passes on to each site that it finds.
#[derive(Clone)]
struct SiteSettings {
    worker: Option<PathBuf>,
    patience: Duration,
}

/// The nodes that may serve something: those that the user named, and those that announced it.
struct Candidates {
    addresses: Providers,
    announced: BTreeSet<PeerId>,
    named: BTreeSet<PeerId>,
    /// More nodes may have announced it.
    partial: bool,
}

/// The sites that should answer for a dataset, before any is dialled.
struct Sought {
    addresses: Providers,
    expected: BTreeSet<PeerId>,
    newcomers: Vec<PeerId>,
    first_sight: bool,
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
            },
            mesh: OnceLock::new(),
            scout: OnceLock::new(),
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

    /// Shows the OAuth access token in `file` to `node`, and to no other. The file is read for each request.
    pub fn token(mut self, node: PeerId, file: impl Into<PathBuf>) -> Self {
        self.tokens.insert(node, file.into());
        self
    }

    /// Sets how long to wait for one answer. The default is five minutes.
    pub fn timeout(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Names the program that rehearsals start from, if not this one. See [`run_if_worker`](crate::run_if_worker).
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.settings.worker = Some(program.into());
        self
    }

    /// What a steward must allow.
    pub fn peer_id(&self) -> PeerId {
        self.identity.peer_id()
    }

    /// Runs `query` on the one site that serves `dataset`.
    pub async fn run(&self, dataset: &str, query: &Query) -> Result<VerifiedAnswer> {
        query.check()?;
        self.find_sites(dataset, &[], false)
            .await?
            .only()?
            .run(query)
            .await
    }

    /// Every dataset in reach, at each of its sites, trusted or not.
    pub async fn discover(&self) -> Result<Vec<Site>> {
        let candidates = self.candidates(Topic::Catalog).await?;
        if candidates.partial {
            tracing::warn!("this list may lack some nodes: a look-up gives at most {MAX_SITES}");
        }
        let each = candidates.addresses.iter().map(async |(&peer, addresses)| {
            let link = self.link(peer, addresses)?;
            let names = link.catalog().await?;
            Ok(join_all(
                names
                    .iter()
                    .map(|name| Site::describe(&link, name, &self.settings)),
            )
            .await)
        });
        let mut sites = Vec::new();
        let lag = if candidates.named.is_empty() {
            SITE_LAG * 4
        } else {
            Duration::MAX
        };
        for (peer, listed) in candidates
            .addresses
            .keys()
            .zip(without_stragglers(each, lag).await)
        {
            for described in listed
                .unwrap_or_else(|| Err(straggler(peer)))
                .unwrap_or_else(|error| vec![Err(error)])
            {
                match described {
                    Ok(site) => sites.push(site),
                    Err(error)
                        if candidates.named.contains(peer) && error.code() != Code::Unavailable =>
                    {
                        return Err(error);
                    }
                    Err(error) => tracing::warn!("left out: {}", printable(&error.to_string())),
                }
            }
        }
        sites.sort_by(|a, b| (a.dataset(), a.peer_id()).cmp(&(b.dataset(), b.peer_id())));
        Ok(sites)
    }

    /// The trusted sites of `dataset`. The first time that a name is looked up, all that announce it are trusted.
    pub async fn find(&self, dataset: &str) -> Result<Sites> {
        self.find_sites(dataset, &[], true).await
    }

    /// Like [`find`](Self::find), but only the sites in `chosen`, trusted before or not. It must name one.
    pub async fn find_at(&self, dataset: &str, chosen: &[PeerId]) -> Result<Sites> {
        if chosen.is_empty() {
            return Err(Error::usage(
                "name at least one site, or call `find` for all that are trusted",
            ));
        }
        self.find_sites(dataset, chosen, true).await
    }

    /// Unless it must have `every` site, it does not wait for one that lags far behind, and names it as missing.
    pub(crate) async fn find_sites(
        &self,
        dataset: &str,
        chosen: &[PeerId],
        every: bool,
    ) -> Result<Sites> {
        self.reach(dataset, self.seek(dataset, chosen).await?, every)
            .await
    }

    /// Only `site`, which must be among the trusted.
    pub(crate) async fn find_trusted(&self, dataset: &str, site: PeerId) -> Result<Sites> {
        let mut sought = self.seek(dataset, &[]).await?;
        let mut others = std::mem::replace(&mut sought.expected, [site].into());
        if !others.remove(&site) {
            return Err(Error::new(
                Code::NotFound,
                format!("{site} is no trusted site of `{dataset}`"),
            ));
        }
        Ok(Sites {
            passed_over: others.len(),
            ..self.reach(dataset, sought, true).await?
        })
    }

    async fn seek(&self, dataset: &str, chosen: &[PeerId]) -> Result<Sought> {
        let Candidates {
            addresses,
            announced,
            mut named,
            partial,
        } = self.candidates(Topic::Dataset(dataset)).await?;
        let mut expected: BTreeSet<_> = chosen.iter().copied().collect();
        let (mut newcomers, mut first_sight) = (Vec::new(), false);
        if !chosen.is_empty() {
            named.clear();
        } else if !self.bootstrap.is_empty() {
            expected = known::update(&self.home, |known| {
                first_sight =
                    !known.datasets.contains_key(dataset) && !announced.is_empty() && !partial;
                if first_sight {
                    known.datasets.insert(dataset.into(), announced);
                }
                known.datasets.get(dataset).cloned().unwrap_or_default()
            })?;
            if partial && expected.is_empty() {
                return Err(Error::new(
                    Code::Unreachable,
                    format!(
                        "the mesh did not list every site of `{dataset}`; it holds fewer than {MAX_SITES} for a name. Try again, or name the sites: liop trust {dataset} PEERID"
                    ),
                ));
            }
            newcomers.extend(
                addresses
                    .keys()
                    .filter(|peer| !expected.contains(peer) && !named.contains(peer)),
            );
        }
        expected.extend(&named);
        Ok(Sought {
            addresses,
            expected,
            newcomers,
            first_sight,
        })
    }

    async fn reach(&self, dataset: &str, sought: Sought, every: bool) -> Result<Sites> {
        let Sought {
            addresses,
            expected,
            newcomers,
            first_sight,
        } = sought;
        let describe = async |peer: &PeerId| {
            let addresses = addresses.get(peer).ok_or_else(|| {
                Error::new(
                    Code::NotFound,
                    format!("{peer} does not announce `{dataset}` now; its node may be down"),
                )
            })?;
            Site::describe(&self.link(*peer, addresses)?, dataset, &self.settings).await
        };
        let (mut sites, mut missing) = (Vec::new(), Vec::new());
        let described = without_stragglers(
            expected.iter().map(describe),
            if every { Duration::MAX } else { SITE_LAG },
        )
        .await;
        known::update(&self.home, |known| {
            for (&peer, described) in expected.iter().zip(described) {
                match described
                    .unwrap_or_else(|| Err(straggler(&peer)))
                    .and_then(|site| pinned(site, known))
                {
                    Ok(site) => sites.push(site),
                    Err(error) => missing.push(Hole { peer, error }),
                }
            }
        })?;
        if sites.is_empty() {
            return Err(self.nowhere(dataset, missing, &newcomers).await);
        }
        Ok(Sites {
            sites,
            missing,
            newcomers,
            first_sight,
            passed_over: 0,
            agent: Arc::clone(&self.identity),
        })
    }

    /// The sites of `dataset` that this agent asks.
    pub fn trusted(&self, dataset: &str) -> Result<Vec<PeerId>> {
        known::update(&self.home, |known| {
            known
                .datasets
                .get(dataset)
                .into_iter()
                .flatten()
                .copied()
                .collect()
        })
    }

    /// Adds `site` to those. Once a dataset has any, no other is trusted on first sight.
    pub fn trust(&self, dataset: &str, site: PeerId) -> Result<()> {
        known::update(&self.home, |known| {
            _ = known
                .datasets
                .entry(dataset.into())
                .or_default()
                .insert(site)
        })
    }

    /// Takes `site` from those.
    pub fn distrust(&self, dataset: &str, site: PeerId) -> Result<()> {
        known::update(&self.home, |known| {
            _ = known
                .datasets
                .entry(dataset.into())
                .or_default()
                .remove(&site)
        })
    }

    /// `sites`, without those that announce a dataset whose trusted sites are others. Those never seen before come last.
    pub(crate) fn without_newcomers(&self, mut sites: Vec<Site>) -> Result<Vec<Site>> {
        known::update(&self.home, |known| {
            let trust = |site: &Site| match self
                .peers
                .iter()
                .any(|address| site.addresses().contains(address))
            {
                true => Some(true),
                false => known
                    .datasets
                    .get(site.dataset())
                    .map(|peers| peers.contains(&site.peer_id())),
            };
            sites.retain(|site| trust(site) != Some(false));
            sites.sort_by_key(|site| trust(site).is_none());
            sites
        })
    }

    async fn candidates(&self, topic: Topic<'_>) -> Result<Candidates> {
        if self.bootstrap.is_empty() && self.peers.is_empty() {
            return Err(Error::usage(
                "say where to look, with --bootstrap ADDR or --peer ADDR. A node prints its address when it starts",
            ));
        }
        let mut found = Found::default();
        if !self.bootstrap.is_empty() {
            let (scout, saved) = (self.scout()?, SavedPeers::new(&self.home, &self.bootstrap));
            self.enter(&scout, &saved).await?;
            found = scout.providers(topic).await?;
            saved.refresh(&scout).await?;
        }
        let Found {
            providers: mut addresses,
            partial,
            ..
        } = found;
        let (announced, mut named) = (addresses.keys().copied().collect(), BTreeSet::new());
        for address in &self.peers {
            let peer = self.scout()?.identify(address).await?;
            named.insert(peer);
            addresses.entry(peer).or_default().push(address.clone());
        }
        Ok(Candidates {
            addresses,
            announced,
            named,
            partial,
        })
    }

    /// Joins the mesh through a bootstrap node, or if none answers, through a node that was seen on it before.
    async fn enter(&self, scout: &Mesh, saved: &SavedPeers) -> Result<()> {
        let joined = without_stragglers(
            self.bootstrap.iter().map(|address| scout.join(address)),
            BOOTSTRAP_LAG,
        )
        .await;
        let mut failures: Vec<_> = joined
            .into_iter()
            .flatten()
            .filter_map(Result::err)
            .collect();
        if failures.len() == self.bootstrap.len() {
            let peers = saved.load()?;
            let joined = without_stragglers(
                peers.iter().map(|address| scout.join(address)),
                BOOTSTRAP_LAG,
            )
            .await;
            if !joined.iter().flatten().any(Result::is_ok) {
                return Err(failures.swap_remove(0));
            }
        }
        failures
            .iter()
            .for_each(|error| tracing::warn!("{error}. Going on through other nodes"));
        Ok(())
    }

    /// Why no site of `dataset` can be asked.
    async fn nowhere(&self, dataset: &str, missing: Vec<Hole>, newcomers: &[PeerId]) -> Error {
        if let Some(peer) = newcomers.first() {
            return Error::new(
                Code::NotFound,
                format!(
                    "no site that served `{dataset}` before is in reach, and a newcomer announces it. If you know it, run: liop trust {dataset} {peer}"
                ),
            );
        }
        let unheard_of = self.bootstrap.is_empty() || missing.is_empty();
        if let Some(hole) = missing
            .into_iter()
            .find(|hole| !unheard_of || hole.error.code() != Code::NotFound)
        {
            return hole.error;
        }
        let listed = self.discover().await.unwrap_or_default();
        let hint = suggestion_or(
            dataset,
            listed.iter().map(Site::dataset),
            "`liop discover` lists the datasets",
        );
        Error::new(
            Code::NotFound,
            format!("no dataset `{dataset}` is in reach{hint}"),
        )
    }

    fn link(&self, peer: PeerId, addresses: &[Multiaddr]) -> Result<Arc<Link>> {
        let mesh = match peer == self.peer_id() {
            true => self.scout()?,
            false => self
                .mesh
                .get_or_init(|| Mesh::dial_only(&self.identity.keypair(), &self.tls, Role::Member))
                .clone()?,
        };
        Ok(Arc::new(Link::new(
            mesh,
            self.peer_id(),
            peer,
            addresses.to_vec(),
            self.tokens.get(&peer).cloned(),
        )))
    }

    fn scout(&self) -> Result<Mesh> {
        self.scout
            .get_or_init(|| {
                Mesh::dial_only(&self.identity.scout().keypair(), &self.tls, Role::Direct)
            })
            .clone()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("peer_id", &self.peer_id())
            .finish_non_exhaustive()
    }
}

fn straggler(peer: &PeerId) -> Error {
    Error::new(
        Code::Unreachable,
        format!("{peer} timed out while other sites answered; its node may be down"),
    )
}

/// The site, unless it once signed with another ML-DSA key. Both its keys follow from one seed, and never change.
fn pinned(site: Site, known: &mut known::Known) -> Result<Site> {
    let (peer, key) = (
        site.peer_id(),
        site.link.lattice_key.get().cloned().unwrap_or_default(),
    );
    if *known.keys.entry(peer).or_insert_with(|| key.clone()) != key {
        return Err(Error::bad_receipt(format!(
            "{peer} signs with another ML-DSA key than before; tell its steward"
        )));
    }
    Ok(site)
}

#[cfg(test)]
mod tests;

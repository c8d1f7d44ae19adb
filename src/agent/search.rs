//! Finds the sites of a dataset, and decides which of them to trust.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use libp2p::{Multiaddr, PeerId};

use super::answer::VerifiedAnswer;
use super::handle::Agent;
use super::known::{self, Known};
use super::proofs::{Changed, pin};
use super::site::Site;
use super::sites::Sites;
use crate::base::error::{Code, Error, Result, suggestion_or};
use crate::base::keys::parse_peer;
use crate::base::logic::Query;
use crate::base::util::{printable, without_stragglers};
use crate::mesh::{MAX_SITES, Providers, Topic};
use crate::protocol::receipt::Hole;

/// How long a site may lag behind the others, at the least.
const SITE_LAG: Duration = Duration::from_millis(750);

/// The sites that should answer for a dataset, before any is dialled.
#[derive(Default)]
struct Sought {
    addresses: Providers,
    expected: BTreeSet<PeerId>,
    newcomers: Vec<PeerId>,
    first_sight: bool,
}

impl Agent {
    /// Runs `query` on the one site that serves `dataset`.
    pub async fn run(&self, dataset: &str, query: &Query) -> Result<VerifiedAnswer> {
        query.check()?;
        let sites = self.find_sites(dataset, &[], false).await?;
        sites.only()?.run(query).await
    }

    /// Every dataset in reach, at each of its sites, trusted or not.
    pub async fn discover(&self) -> Result<Vec<Site>> {
        let candidates = self.candidates(Topic::Catalog).await?;
        if candidates.partial {
            tracing::warn!("this list may lack some nodes: a look-up gives at most {MAX_SITES}");
        }
        let lag = if candidates.named.is_empty() {
            SITE_LAG * 4
        } else {
            Duration::MAX
        };
        let nodes = candidates.addresses.iter();
        let requests = nodes.map(|(peer, addresses)| self.datasets_at(*peer, addresses));
        let listings = without_stragglers(requests, lag).await;
        let mut sites = Vec::new();
        for (peer, listing) in candidates.addresses.keys().zip(listings) {
            let listing = listing.unwrap_or_else(|| Err(straggler(peer)));
            let named = candidates.named.contains(peer);
            for described in listing.unwrap_or_else(|error| vec![Err(error)]) {
                match described {
                    Ok(site) => sites.push(site),
                    Err(error) if named && error.code() != Code::Unavailable => return Err(error),
                    Err(error) => tracing::warn!("left out: {}", printable(&error.to_string())),
                }
            }
        }
        sites.sort_by(|a, b| (a.dataset(), a.peer_id()).cmp(&(b.dataset(), b.peer_id())));
        Ok(sites)
    }

    /// The trusted sites of `dataset`. The first time that a name is looked up, all that announce
    /// it are trusted.
    pub async fn find(&self, dataset: &str) -> Result<Sites> {
        self.find_sites(dataset, &[], true).await
    }

    /// Like [`find`](Self::find), but only the sites in `chosen`, trusted before or not. It must
    /// name one.
    pub async fn find_at(&self, dataset: &str, chosen: &[PeerId]) -> Result<Sites> {
        if chosen.is_empty() {
            return Err(Error::usage(
                "name at least one site, or call `find` for all that are trusted",
            ));
        }
        self.find_sites(dataset, chosen, true).await
    }

    /// Unless it must have `every` site, it does not wait for one that lags far behind, and names
    /// it as missing.
    pub(crate) async fn find_sites(
        &self,
        dataset: &str,
        chosen: &[PeerId],
        every: bool,
    ) -> Result<Sites> {
        let sought = self.seek(dataset, chosen).await?;
        let lag = if every { Duration::MAX } else { SITE_LAG };
        self.reach(dataset, sought, lag).await
    }

    /// Like [`find_sites`](Self::find_sites), for sites that a user gave by PeerID or by name.
    pub(crate) async fn find_named(
        &self,
        dataset: &str,
        sites: &[String],
        every: bool,
    ) -> Result<Sites> {
        let peers: Result<Vec<_>> = sites.iter().map(|site| parse_peer(site)).collect();
        match peers {
            Ok(peers) => self.find_sites(dataset, &peers, every).await,
            Err(_) => self.find_sites(dataset, &[], false).await?.among(sites),
        }
    }

    /// Only `site`, which must be among the trusted.
    pub(crate) async fn find_trusted(&self, dataset: &str, site: PeerId) -> Result<Sites> {
        let mut sought = self.seek(dataset, &[]).await?;
        let mut others = std::mem::replace(&mut sought.expected, [site].into());
        if !others.remove(&site) {
            let message = format!("{site} is no trusted site of `{dataset}`");
            return Err(Error::new(Code::NotFound, message));
        }
        let mut sites = self.reach(dataset, sought, Duration::MAX).await?;
        sites.passed_over = others.len();
        Ok(sites)
    }

    async fn datasets_at(
        &self,
        peer: PeerId,
        addresses: &[Multiaddr],
    ) -> Result<Vec<Result<Site>>> {
        let link = self.link(peer, addresses)?;
        let names = link.catalog().await?;
        let requests = names
            .iter()
            .map(|name| Site::describe(&link, name, &self.settings));
        Ok(join_all(requests).await)
    }

    async fn seek(&self, dataset: &str, chosen: &[PeerId]) -> Result<Sought> {
        let candidates = self.candidates(Topic::Dataset(dataset)).await?;
        let mut sought = Sought {
            addresses: candidates.addresses,
            ..Sought::default()
        };
        if !chosen.is_empty() {
            sought.expected.extend(chosen);
            return Ok(sought);
        }
        if self.bootstrap.is_empty() {
            sought.expected = candidates.named;
            return Ok(sought);
        }
        known::update(&self.home, |known| {
            sought.first_sight = !known.datasets.contains_key(dataset)
                && !candidates.announced.is_empty()
                && !candidates.partial;
            if sought.first_sight {
                known.datasets.insert(dataset.into(), candidates.announced);
            }
            sought.expected = known.datasets.get(dataset).cloned().unwrap_or_default();
        })?;
        if candidates.partial && sought.expected.is_empty() {
            let message = format!(
                "the mesh did not list every site of `{dataset}`; it holds fewer than {MAX_SITES} \
                 for a name. Try again, or name the sites: liop trust {dataset} PEERID"
            );
            return Err(Error::new(Code::Unreachable, message));
        }
        sought.expected.extend(candidates.named);
        let peers = sought.addresses.keys().copied();
        sought.newcomers = peers
            .filter(|peer| !sought.expected.contains(peer))
            .collect();
        Ok(sought)
    }

    async fn reach(&self, dataset: &str, sought: Sought, lag: Duration) -> Result<Sites> {
        let requests = sought
            .expected
            .iter()
            .map(|peer| self.describe(dataset, *peer, &sought.addresses));
        let described = without_stragglers(requests, lag).await;
        let mut sites = Vec::new();
        let mut missing = Vec::new();
        known::update(&self.home, |known| {
            for (&peer, described) in sought.expected.iter().zip(described) {
                let described = described.unwrap_or_else(|| Err(straggler(&peer)));
                match described.and_then(|site| pinned(site, known)) {
                    Ok(site) => sites.push(site),
                    Err(error) => missing.push(Hole { peer, error }),
                }
            }
        })?;
        if sites.is_empty() {
            return Err(self.why_no_site(dataset, missing, &sought.newcomers).await);
        }
        for site in &sites {
            self.keep_link(&site.link);
        }
        pin(&self.home, &sites, Changed::Keep)?;
        Ok(Sites {
            home: self.home.clone(),
            sites,
            missing,
            newcomers: sought.newcomers,
            first_sight: sought.first_sight,
            passed_over: 0,
            agent: Arc::clone(&self.identity),
        })
    }

    async fn describe(&self, dataset: &str, peer: PeerId, found: &Providers) -> Result<Site> {
        let Some(addresses) = found.get(&peer) else {
            let message = format!("{peer} does not announce `{dataset}` now; its node may be down");
            return Err(Error::new(Code::NotFound, message));
        };
        Site::describe(&self.kept_link(peer, addresses)?, dataset, &self.settings).await
    }

    async fn why_no_site(&self, dataset: &str, missing: Vec<Hole>, newcomers: &[PeerId]) -> Error {
        if let Some(peer) = newcomers.first() {
            let message = format!(
                "no site that served `{dataset}` before is in reach, and a newcomer announces it. \
                 If you know it, run: liop trust {dataset} {peer}"
            );
            return Error::new(Code::NotFound, message);
        }
        // A node that the user named need never have had this dataset.
        let seen_before = !self.bootstrap.is_empty();
        for hole in missing {
            if seen_before || hole.error.code() != Code::NotFound {
                return hole.error;
            }
        }
        let listed = self.discover().await.unwrap_or_default();
        let names = listed.iter().map(Site::dataset);
        let advice = suggestion_or(dataset, names, "`liop discover` lists the datasets");
        let message = format!("no dataset `{dataset}` is in reach{advice}");
        Error::new(Code::NotFound, message)
    }
}

fn straggler(peer: &PeerId) -> Error {
    Error::new(
        Code::Unreachable,
        format!("{peer} timed out while other sites answered; its node may be down"),
    )
}

/// The site, unless it once signed with another ML-DSA key. Both its keys follow from one seed,
/// and never change.
fn pinned(site: Site, known: &mut Known) -> Result<Site> {
    let peer = site.peer_id();
    let key = site.link.lattice_key.get().cloned().unwrap_or_default();
    if *known.keys.entry(peer).or_insert_with(|| key.clone()) != key {
        return Err(Error::bad_receipt(format!(
            "{peer} signs with another ML-DSA key than before; tell its steward"
        )));
    }
    Ok(site)
}

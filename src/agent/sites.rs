//! All the sites of one dataset, asked together.

use std::sync::Arc;

use futures::future::join_all;
use libp2p::PeerId;

use super::agreement;
use super::answer::Rehearsal;
use super::asking::Asking;
use super::consortium::Members;
use super::pooled::Pooled;
use super::proofs::{Changed, ScriptChecker, pin};
use super::site::Site;
use super::study::{Compiled, check_names};
use crate::base::commitment::unprovable;
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::keys::{Home, Identity};
use crate::base::logic::Query;
use crate::base::manifest::Manifest;
use crate::base::shape::Shape;
use crate::base::util::{clipped, printable};
use crate::protocol::receipt::{Hole, PooledReceipt, Rounds, Sent};

/// The sites of a dataset, of which at least one is in reach.
#[derive(Clone, Debug)]
pub struct Sites {
    pub(super) sites: Vec<Site>,
    pub(super) missing: Vec<Hole>,
    pub(super) newcomers: Vec<PeerId>,
    /// These sites are trusted only for announcing a name that was never looked up before.
    pub(crate) first_sight: bool,
    /// How many were left out when one was chosen.
    pub(crate) passed_over: usize,
    pub(super) agent: Arc<Identity>,
    pub(super) home: Home,
}

impl Sites {
    /// The sites in reach.
    pub fn reached(&self) -> &[Site] {
        &self.sites
    }

    /// The sites that were expected, and are not in reach.
    pub fn missing(&self) -> &[Hole] {
        &self.missing
    }

    /// Nodes that announce the name and are not trusted. They are never asked.
    pub fn newcomers(&self) -> &[PeerId] {
        &self.newcomers
    }

    /// Only the sites with these names or PeerIDs, which must all be in reach.
    pub fn among(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        let is_called =
            |site: &Site, name: &str| site.name() == name || site.peer_id().to_string() == name;
        let mut names = names.iter().map(AsRef::as_ref);
        let is_known = |name: &&str| self.sites.iter().any(|site| is_called(site, name));
        if let Some(unknown) = names.clone().find(|name| !is_known(name)) {
            let message = format!(
                "no site called `{}` is in reach. Those that are: {}",
                clipped(unknown, 64),
                self.names()
            );
            return Err(Error::new(Code::NotFound, message));
        }
        let all = self.sites.len() + self.missing.len();
        self.sites
            .retain(|site| names.clone().any(|name| is_called(site, name)));
        names.next().ok_or_else(|| Error::usage("name a site"))?;
        self.missing.clear();
        self.passed_over += all - self.sites.len();
        Ok(self)
    }

    /// The one site in reach. With several, an answer from any one of them could pass for the
    /// whole.
    pub fn only(&self) -> Result<&Site> {
        match &self.sites[..] {
            [site] => {
                for hole in &self.missing {
                    tracing::warn!(
                        "another site of this dataset is left out: {}",
                        printable(&hole.error.to_string())
                    );
                }
                Ok(site)
            }
            [first, ..] if first.manifest().policy.consortium.is_some() => {
                let name = first.dataset();
                let message = format!("`{name}` is a consortium's, so ask all its sites together");
                Err(Error::usage(message).hint(Parameter::All))
            }
            _ => Err(Error::usage(format!(
                "`{}` has several sites: {}. Ask them all, or choose one",
                self.sites[0].dataset(),
                self.names()
            ))
            .hint(Parameter::All)
            .hint_value(Parameter::Site, "PEERID")),
        }
    }

    /// The [only](Self::only) site, for a query that goes through the steps of a pooled one.
    pub(crate) fn alone(mut self) -> Result<Self> {
        self.only()?;
        self.missing.clear();
        Ok(self)
    }

    /// The same sites, with the choice of whether to wait for a steward made anew.
    pub(crate) fn waiting(mut self, waits: bool) -> Self {
        for site in &mut self.sites {
            site.settings.waits = waits;
        }
        self
    }

    /// What to tell the user when these sites have just been trusted on first sight.
    pub(crate) fn first_sight_note(&self) -> Option<String> {
        let name = self.sites[0].dataset();
        let count = self.sites.len() + self.missing.len();
        self.first_sight.then(|| {
            format!(
                "this is the first look-up of `{name}`. The {count} site(s) that announce it now \
                 are trusted from here on; check that number"
            )
        })
    }

    fn names(&self) -> String {
        let names: Vec<_> = self.sites.iter().map(Site::name).collect();
        names.join(", ")
    }

    /// Asks every site at once, for as many rounds as a fit or JavaScript needs.
    ///
    /// It stops at the first hole, and spends nothing if one is known beforehand.
    pub async fn run(&self, query: &Query) -> Result<Pooled> {
        self.ask(query, false).await
    }

    /// Like [`run`](Self::run), but it goes on without the sites that give no answer.
    pub async fn run_partial(&self, query: &Query) -> Result<Pooled> {
        self.ask(query, true).await
    }

    /// A dry run under the first site's rules, on rows that hold the levels of all. See
    /// [`Site::rehearse`].
    pub async fn rehearse(&self, query: &Query) -> Result<Rehearsal> {
        let manifests: Vec<_> = self.sites.iter().map(Site::manifest).collect();
        let merged = Shape::merged(&manifests).levels;
        let mut manifest = manifests[0].clone();
        if manifests.iter().all(|it| !it.restricted) {
            let columns = &manifest.columns;
            let own = merged
                .into_iter()
                .filter(|it| columns.field(&it.0).is_some());
            manifest.levels = own.collect();
        }
        self.sites[0].described_by(manifest).rehearse(query).await
    }

    pub(crate) async fn ask(&self, query: &Query, allow_partial: bool) -> Result<Pooled> {
        query.check()?;
        if query.proves {
            self.check_provable(query).await?;
        }
        let members = Members::among(&self.sites, &self.missing).await?;
        // A consortium's answer is of all its sites, or there is none.
        let allow_partial = allow_partial && members.is_none();
        let manifests: Vec<_> = self.sites.iter().map(Site::manifest).collect();
        check_names(&manifests)?;
        let mut study = None;
        if let Some(text) = query.logic.study()? {
            if manifests.iter().all(|it| it.restricted) {
                self.sites[0].check_described().await?;
            }
            study = Some(match &members {
                Some(members) if !manifests[0].policy.is_private() => {
                    let levels = members.levels().await?;
                    let joined = manifests.iter().map(|&manifest| Manifest {
                        levels: levels.clone(),
                        ..manifest.clone()
                    });
                    Compiled::of(text, query, &Vec::from_iter(&joined.collect::<Vec<_>>()))?
                }
                _ => Compiled::of(text, query, &manifests)?,
            });
        }
        let read = study.as_ref().map(|study| study.program.columns());
        let mut missing = agreement::check(&self.sites, query, read.as_ref()).await?;
        if members.is_none() {
            missing.extend(self.missing.iter().cloned());
        }
        let mut pooled = Pooled {
            dataset: self.sites[0].dataset().into(),
            answers: Vec::new(),
            rounds: Rounds::default(),
            missing,
            newcomers: self.newcomers.clone(),
            allow_partial,
            is_of_one_site: query.proves && self.sites.len() + self.missing.len() == 1,
            provers: Vec::new(),
            home: self.home.clone(),
            agent: Arc::clone(&self.agent),
            worker: self.sites[0].settings.worker.clone(),
        };
        // A budget is free, and shows a site that would refuse before the others charge.
        if !allow_partial && pooled.missing.is_empty() && self.sites.len() > 1 && members.is_none()
        {
            let admitted = join_all(self.sites.iter().map(Site::budget))
                .await
                .into_iter()
                .zip(&self.sites);
            pooled.missing.extend(admitted.filter_map(|(budget, site)| {
                Some(Hole {
                    peer: site.peer_id(),
                    error: budget.err()?,
                })
            }));
        }
        Asking::new(&self.sites, members.as_ref(), query, &mut pooled)
            .run_to_end(study)
            .await?;
        if query.proves && pooled.has_an_answer() {
            let mut answered = self.sites.clone();
            answered.retain(|site| pooled.missing.iter().all(|it| it.peer != site.peer_id()));
            pooled.rounds.changed = pin(&self.home, &answered, Changed::Keep)?;
            pooled.provers = answered;
            pooled.rounds.script = pooled.rounds.study.is_none().then(|| Sent::of(query));
        }
        Ok(pooled)
    }

    /// Refuses, before any site charges, what some site or this build could not go through with.
    async fn check_provable(&self, query: &Query) -> Result<()> {
        for site in &self.sites {
            site.check_described().await?;
            site.manifest().commitment()?;
        }
        if query.logic.study()?.is_none() && !ScriptChecker::IS_AVAILABLE {
            return Err(unprovable(
                "this build cannot read JavaScript, and so could not tell whether a proof is of it. \
                 Send SQL",
            ));
        }
        Ok(())
    }

    pub(crate) async fn merge_explained(
        &self,
        pooled: &Pooled,
        query: &Query,
    ) -> Result<PooledReceipt> {
        match pooled.merge() {
            Err(error) => Err(self.sites[0].explain(query, error).await),
            receipt => receipt,
        }
    }
}

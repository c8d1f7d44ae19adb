//! All the sites of one dataset, asked together.

use std::sync::Arc;

use futures::future::join_all;
use libp2p::PeerId;

use super::agreement;
use super::{Site, VerifiedAnswer};
use crate::base::error::{Error, Parameter, Result};
use crate::base::keys::Identity;
use crate::base::logic::Query;
use crate::base::util::printable;
use crate::protocol::receipt::{Hole, PooledReceipt, Receipt};
use crate::protocol::wire::Pooling;
use crate::stats::{Guess, Round, Share, run_rounds};

/// The sites of a dataset, of which at least one is in reach.
#[derive(Debug)]
pub struct Sites {
    pub(super) sites: Vec<Site>,
    pub(super) missing: Vec<Hole>,
    pub(super) newcomers: Vec<PeerId>,
    /// These sites are trusted only for announcing a name that was never looked up before.
    pub(crate) first_sight: bool,
    /// How many were left out when one was chosen.
    pub(crate) passed_over: usize,
    pub(super) agent: Arc<Identity>,
}

/// What each site said to one query.
#[derive(Debug)]
pub struct Pooled {
    dataset: String,
    answers: Vec<VerifiedAnswer>,
    missing: Vec<Hole>,
    newcomers: Vec<PeerId>,
    allow_partial: bool,
    agent: Arc<Identity>,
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

    /// The one site in reach. With several, an answer from any one of them could pass for the whole.
    pub fn only(&self) -> Result<&Site> {
        let peers = self.sites.iter().map(Site::peer_id);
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
            _ => Err(Error::usage(format!(
                "`{}` has several sites: {}. Ask them all, or choose one",
                self.sites[0].dataset(),
                peers
                    .map(|peer| peer.to_string())
                    .collect::<Vec<_>>()
                    .join(", ")
            ))
            .hint(Parameter::All)
            .hint_value(Parameter::Site, "PEERID")),
        }
    }

    /// Asks every site at once, for as many rounds as a fit needs.
    ///
    /// It stops at the first hole, and spends nothing if one is known beforehand.
    pub async fn run(&self, query: &Query) -> Result<Pooled> {
        self.ask(query, false).await
    }

    /// Like [`run`](Self::run), but it goes on without the sites that give no answer.
    pub async fn run_partial(&self, query: &Query) -> Result<Pooled> {
        self.ask(query, true).await
    }

    pub(crate) async fn ask(&self, query: &Query, allow_partial: bool) -> Result<Pooled> {
        query.check()?;
        let manifests: Vec<_> = self.sites.iter().map(Site::manifest).collect();
        agreement::check(&manifests, query)?;
        let mut pooled = Pooled {
            dataset: self.sites[0].dataset().into(),
            answers: Vec::new(),
            missing: self.missing.clone(),
            newcomers: self.newcomers.clone(),
            allow_partial,
            agent: Arc::clone(&self.agent),
        };
        // A budget is free, and shows a site that would refuse before the others charge.
        if !allow_partial && pooled.missing.is_empty() && self.sites.len() > 1 {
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
        let id = query.id.unwrap_or_else(rand::random);
        run_rounds(&mut Asking {
            sites: &self.sites,
            query,
            id,
            pooled: &mut pooled,
        })
        .await?;
        Ok(pooled)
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

impl Pooled {
    /// The answer of each site that gave one.
    pub fn answers(&self) -> &[VerifiedAnswer] {
        &self.answers
    }

    /// The sites that refused, timed out or were not in reach.
    pub fn missing(&self) -> &[Hole] {
        &self.missing
    }

    /// Merges the answers. It fails if the sites disagree, or if one is missing without leave.
    pub fn merge(&self) -> Result<PooledReceipt> {
        let Some(first) = self
            .missing
            .first()
            .filter(|_| !self.allow_partial || self.answers.is_empty())
        else {
            let receipts = self
                .answers
                .iter()
                .map(|answer| answer.receipt().clone())
                .collect();
            return PooledReceipt::new(
                receipts,
                self.missing.clone(),
                self.newcomers.clone(),
                &self.agent,
            );
        };
        let alike = self.missing.iter().all(|hole| hole.error == first.error);
        if alike && self.answers.is_empty() && self.missing.len() > 1 {
            return Err(first
                .error
                .clone()
                .about(format_args!("all {} sites", self.missing.len())));
        }
        let holes: String = self
            .missing
            .iter()
            .map(|hole| format!("\n  {}: {}", hole.peer, hole.error))
            .collect();
        let next = match (self.allow_partial, self.answers.len()) {
            (true, _) => String::new(),
            (false, 0) => format!(
                "\nAllow a partial answer from the others, or stop trusting a site that has \
                 retired, with `liop trust {}`",
                self.dataset
            ),
            (false, others) => format!(
                "\nThe other {others} answered, and charged for it. Allow a partial answer to \
                 pool without the missing"
            ),
        };
        let mut error = Error::new(
            first.error.code(),
            format!(
                "{} site(s) gave no answer:{holes}{next}",
                self.missing.len()
            ),
        )
        .with_id(first.error.id());
        if !self.allow_partial {
            error = error.hint(Parameter::AllowPartial);
        }
        Err(error)
    }
}

/// A query on its way through the rounds.
struct Asking<'a> {
    sites: &'a [Site],
    query: &'a Query,
    id: [u8; 16],
    pooled: &'a mut Pooled,
}

impl Round for Asking<'_> {
    type Error = Error;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>> {
        let missing = &self.pooled.missing;
        if !self.pooled.allow_partial && !missing.is_empty() {
            return Ok(Vec::new());
        }
        let asked: Vec<_> = self
            .sites
            .iter()
            .filter(|site| missing.iter().all(|hole| hole.peer != site.peer_id()))
            .collect();
        let requests = asked.iter().map(|site| {
            let guesses = guesses.as_ref().map(|all| self.guesses_for(site, all));
            site.send(
                self.query,
                Some(Pooling {
                    id: self.id,
                    guesses,
                }),
            )
        });
        let answers = join_all(requests).await;
        self.pooled.answers.clear();
        for (site, answer) in asked.iter().zip(answers) {
            match answer {
                Ok(answer) => self.pooled.answers.push(answer),
                Err(error) => self.pooled.missing.push(Hole {
                    peer: site.peer_id(),
                    error,
                }),
            }
        }
        Ok(self
            .pooled
            .answers
            .iter()
            .filter_map(|answer| answer.receipt().share())
            .collect())
    }
}

impl Asking<'_> {
    /// A site is told only of the groups that it has shown itself.
    fn guesses_for(&self, site: &Site, all: &[Guess]) -> Vec<Guess> {
        let mut receipts = self.pooled.answers.iter().map(VerifiedAnswer::receipt);
        let own = receipts.find(|receipt| receipt.signer() == site.peer_id());
        let groups = own
            .and_then(Receipt::partial)
            .map(|partial| partial.groups)
            .unwrap_or_default();
        let shown = all.iter().filter(|guess| {
            groups
                .binary_search_by(|group| group.key.cmp(&guess.key))
                .is_ok()
        });
        shown.cloned().collect()
    }
}

//! All the sites of one dataset, asked together.

use std::sync::{Arc, LazyLock};

use futures::future::join_all;
use libp2p::PeerId;
use regex::Regex;

use super::agreement;
use super::{Site, VerifiedAnswer};
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::keys::Identity;
use crate::base::logic::{Query, Source};
use crate::base::util::printable;
use crate::protocol::receipt::{
    Answers, Hole, MAX_STEPS, PooledReceipt, Progress, Receipt, Rounds,
};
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
    rounds: Rounds,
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

    /// The one site in reach. With several, an answer from any one of them could pass for the
    /// whole.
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

    pub(crate) async fn ask(&self, query: &Query, allow_partial: bool) -> Result<Pooled> {
        query.check()?;
        let manifests: Vec<_> = self.sites.iter().map(Site::manifest).collect();
        agreement::check(&manifests, query)?;
        let mut pooled = Pooled {
            dataset: self.sites[0].dataset().into(),
            answers: Vec::new(),
            rounds: Rounds::default(),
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
        let mut asking = Asking {
            sites: &self.sites,
            query,
            id,
            pooled: &mut pooled,
        };
        let is_guarded = manifests.iter().all(|it| !it.policy.is_private());
        if is_guarded && is_ordinary_javascript(query) {
            asking.run_steps().await?;
        } else {
            run_rounds(&mut asking).await?;
        }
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
                self.rounds.clone(),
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

/// Only a node parses logic, so this goes by the call that ends every plan.
fn is_ordinary_javascript(query: &Query) -> bool {
    static PLAN_END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\.\s*aggregate\s*\(").expect("a fixed pattern"));
    matches!(query.logic.source(), Source::Script(code) if !PLAN_END.is_match(code))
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
        if self.must_stop() {
            return Ok(Vec::new());
        }
        self.ask(&[], guesses.as_deref(), None).await;
        Ok(self
            .pooled
            .answers
            .iter()
            .filter_map(|answer| answer.receipt().share())
            .collect())
    }
}

impl Asking<'_> {
    fn must_stop(&self) -> bool {
        !self.pooled.allow_partial && !self.pooled.missing.is_empty()
    }

    /// One round, of the sites that are not missing. Those that are `done` keep their answers.
    async fn ask(&mut self, done: &[PeerId], guesses: Option<&[Guess]>, answers: Option<&Answers>) {
        let missing = self.pooled.missing.iter().map(|hole| hole.peer);
        let skipped: Vec<_> = missing.chain(done.iter().copied()).collect();
        let sites = self.sites.iter();
        let asked: Vec<_> = sites
            .filter(|it| !skipped.contains(&it.peer_id()))
            .collect();
        let requests = asked.iter().map(|site| {
            let pooling = Pooling {
                id: self.id,
                guesses: guesses.map(|all| self.guesses_for(site, all)),
                answers: answers.cloned(),
            };
            site.send(self.query, Some(pooling))
        });
        let replies = join_all(requests).await;
        let kept = &mut self.pooled.answers;
        kept.retain(|answer| done.contains(&answer.receipt().signer()));
        for (site, reply) in asked.iter().zip(replies) {
            match reply {
                Ok(answer) => self.pooled.answers.push(answer),
                Err(error) => self.pooled.missing.push(Hole {
                    peer: site.peer_id(),
                    error,
                }),
            }
        }
    }

    /// Pools JavaScript plan by plan. If that cannot be done, each site answers by itself.
    async fn run_steps(&mut self) -> Result<()> {
        let mut answers = Answers::new();
        let obstacle = loop {
            if self.must_stop() {
                return Ok(());
            }
            let holes = self.pooled.missing.len();
            self.ask(&[], None, Some(&answers)).await;
            let new_holes = self.pooled.missing[holes..].iter();
            if let Some(old) = new_holes
                .map(|it| it.peer)
                .find(|it| self.knows_no_steps(it))
            {
                self.pooled.missing.truncate(holes);
                break format!("{old} runs a release that does not pool JavaScript");
            }
            if self.pooled.answers.is_empty() {
                return Ok(());
            }
            if self.pooled.missing.len() > holes && !answers.is_empty() {
                // The answers so far count a site that the later ones would not.
                answers.clear();
                self.pooled.rounds.steps.clear();
                continue;
            }
            let round = self.pooled.answers.iter().map(VerifiedAnswer::receipt);
            let round: Vec<_> = round.cloned().collect();
            match Progress::of(round.iter().map(Receipt::step).collect())? {
                Progress::Result(_) => return Ok(()),
                Progress::Obstacle(why) => break why,
                Progress::Answer { plan, answer } => _ = answers.insert(plan, answer),
            }
            self.pooled.rounds.steps.push(round);
            if self.pooled.rounds.steps.len() == MAX_STEPS {
                break format!("it needs {MAX_STEPS} plans or more");
            }
        };
        self.pooled.rounds = Rounds {
            steps: Vec::new(),
            obstacle: Some(obstacle),
        };
        if !self.must_stop() {
            let receipts = self.pooled.answers.iter().map(VerifiedAnswer::receipt);
            let whole = receipts.filter(|receipt| receipt.step().1.is_none());
            let done: Vec<_> = whole.map(Receipt::signer).collect();
            self.ask(&done, None, None).await;
        }
        Ok(())
    }

    /// A node refuses a term that it does not know, for nothing.
    fn knows_no_steps(&self, peer: &PeerId) -> bool {
        self.pooled.missing.iter().any(|Hole { peer: own, error }| {
            let is_of_the_term = error.to_string().contains("unknown field `answers`");
            own == peer && error.code() == Code::InvalidLogic && is_of_the_term
        })
    }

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

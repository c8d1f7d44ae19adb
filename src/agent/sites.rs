//! All the sites of one dataset, asked together.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use futures::future::join_all;
use libp2p::PeerId;
use regex::Regex;

use super::agreement;
use super::consortium::Members;
use super::proofs::{Changed, ScriptChecker, pin};
use super::study::{Compiled, check_names};
use super::{Rehearsal, Site, VerifiedAnswer};
use crate::base::commitment::unprovable;
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::keys::{Home, Identity};
use crate::base::logic::{Query, Source};
use crate::base::manifest::{Manifest, STUDIES};
use crate::base::shape::Shape;
use crate::base::util::{clipped, printable};
use crate::protocol::receipt::{
    Answers, Asked, Hole, MAX_STEPS, PooledReceipt, Progress, Receipt, Rounds, Sent, reply_to,
};
use crate::protocol::wire::Pooling;
use crate::stats::ranks::POOLED_QUANTILE;
use crate::stats::{Guess, Partial, Round, Share, State, run_rounds};
use crate::study::{self, Given};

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

/// What each site said to one query.
#[derive(Debug)]
pub struct Pooled {
    dataset: String,
    answers: Vec<VerifiedAnswer>,
    rounds: Rounds,
    missing: Vec<Hole>,
    newcomers: Vec<PeerId>,
    allow_partial: bool,
    /// Only a proof has it go through the steps of a pooled query.
    is_of_one_site: bool,
    /// The sites that gave proofs. Their commitments are pinned anew once an answer tells of them.
    provers: Vec<Site>,
    home: Home,
    agent: Arc<Identity>,
    /// The program that a sandbox starts from, if not this one.
    worker: Option<PathBuf>,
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
        agreement::check(&manifests, query, read.as_ref())?;
        let mut pooled = Pooled {
            dataset: self.sites[0].dataset().into(),
            answers: Vec::new(),
            rounds: Rounds::default(),
            missing: if members.is_some() {
                Vec::new()
            } else {
                self.missing.clone()
            },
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
        let id = query.id.unwrap_or_else(rand::random);
        let is_guarded = manifests.iter().all(|it| !it.policy.is_private());
        let can_pool_ranks =
            is_guarded && manifests.len() > 1 && manifests.iter().all(|it| it.studies == STUDIES);
        let mut asking = Asking {
            sites: &self.sites,
            members: members.as_ref(),
            query,
            pooling: Pooling {
                id,
                ..Pooling::default()
            },
            pooled: &mut pooled,
        };
        if let Some(study) = study {
            asking.run_study(study).await?;
        } else if is_guarded && is_ordinary_javascript(query) {
            asking.run_steps().await?;
        } else {
            asking.pooling.ranks = can_pool_ranks && members.is_none() && may_have_quantiles(query);
            run_rounds(&mut asking).await?;
        }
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
        let Some(first) = self.missing.first().filter(|_| !self.has_an_answer()) else {
            let receipts = self
                .answers
                .iter()
                .map(|answer| answer.receipt().clone())
                .collect();
            let mut receipt = PooledReceipt::new(
                receipts,
                self.rounds.clone(),
                self.missing.clone(),
                self.newcomers.clone(),
                &self.agent,
            )?;
            ScriptChecker::confirm(&mut receipt, self.worker.clone())?;
            pin(&self.home, &self.provers, Changed::PinAnew)?;
            return Ok(receipt);
        };
        if self.is_of_one_site {
            return Err(first.error.clone());
        }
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

    fn has_an_answer(&self) -> bool {
        !self.answers.is_empty() && (self.allow_partial || self.missing.is_empty())
    }
}

/// Only a node parses logic, so this goes by the call that ends every plan.
fn is_ordinary_javascript(query: &Query) -> bool {
    static PLAN_END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\.\s*aggregate\s*\(").expect("a fixed pattern"));
    matches!(query.logic.source(), Source::Script(code) if !PLAN_END.is_match(code))
}

fn may_have_quantiles(query: &Query) -> bool {
    let Source::Script(code) = query.logic.source() else {
        return false;
    };
    code.contains("quantile") || code.contains("median")
}

/// A query on its way through the rounds.
struct Asking<'a> {
    sites: &'a [Site],
    /// If those are a consortium.
    members: Option<&'a Members<'a>>,
    query: &'a Query,
    /// What each round of the plan in hand is sent with.
    pooling: Pooling,
    pooled: &'a mut Pooled,
}

impl Round for Asking<'_> {
    type Error = Error;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>> {
        if self.must_stop() {
            return Ok(Vec::new());
        }
        self.ask(&[], guesses.as_deref(), None).await?;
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
    async fn ask(
        &mut self,
        done: &[PeerId],
        guesses: Option<&[Guess]>,
        answers: Option<&Answers>,
    ) -> Result<()> {
        if let Some(members) = self.members {
            let pooling = Pooling {
                answers: answers.cloned(),
                ..self.pooling.clone()
            };
            // No masked share is a site's own, so the loop of a fit's rounds ends with this.
            self.pooled.answers = members.ask(self.query, &pooling).await?;
            return Ok(());
        }
        let missing = self.pooled.missing.iter().map(|hole| hole.peer);
        let skipped: Vec<_> = missing.chain(done.iter().copied()).collect();
        let sites = self.sites.iter();
        let asked: Vec<_> = sites
            .filter(|it| !skipped.contains(&it.peer_id()))
            .collect();
        let requests = asked.iter().map(|site| {
            let commitment = site.manifest().commitment.as_ref();
            let pooling = Pooling {
                guesses: guesses.map(|all| self.guesses_for(site, all)),
                answers: answers.cloned(),
                prove: commitment.filter(|_| self.query.proves).map(|it| it.id()),
                ..self.pooling.clone()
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
        Ok(())
    }

    /// Takes a study through its steps, each of which is an ordinary pooled plan.
    async fn run_study(&mut self, Compiled { shape, program }: Compiled) -> Result<()> {
        self.pooled.rounds.study = Some(Asked {
            logic: String::from_utf8_lossy(self.query.logic.source().bytes()).into(),
            shape: shape.clone(),
        });
        let mut given = Given::new(shape.clone(), self.names_in_reach());
        let mut steps = Vec::new();
        while !self.must_stop() && !given.sites.is_empty() {
            let step = match given.progress(&program)? {
                study::Progress::Ask(step) => step,
                study::Progress::Done(_) => {
                    steps.pop().ok_or_else(|| {
                        Error::invalid("this asks nothing of the table, so no site was asked")
                    })?;
                    self.pooled.rounds.steps = steps;
                    break;
                }
            };
            let hash = given.hash_with(&step);
            self.pooling.study = Some(given.clone());
            if step.each_site {
                self.ask(&[], None, None).await?;
            } else {
                run_rounds(self).await?;
            }
            if self.must_stop() || self.pooled.answers.is_empty() {
                break;
            }
            if self.pooled.answers.len() < given.sites.len() {
                // The steps so far count a site that the later ones would not. Only a first step
                // that the other sites would have been asked anyway still holds.
                given = Given::new(shape.clone(), self.names_in_reach());
                steps.clear();
                let first = given.progress(&program)?;
                if !matches!(first, study::Progress::Ask(it) if given.hash_with(&it) == hash) {
                    continue;
                }
            }
            let round = self.pooled.answers.iter().map(|it| it.receipt().clone());
            let round: Vec<_> = round.collect();
            let mut hashes = round.iter().map(|it| it.journal().step_hash.as_ref());
            if hashes.any(|own| own != Some(&hash)) {
                return Err(Error::bad_receipt(
                    "a site took another step of this study than this agent did. Have them run the \
                     same release",
                ));
            }
            given.replies.push(reply_to(&step, &round)?);
            steps.push(round);
        }
        Ok(())
    }

    fn names_in_reach(&self) -> Vec<String> {
        let missing: Vec<_> = self.pooled.missing.iter().map(|hole| hole.peer).collect();
        let sites = self.sites.iter();
        let in_reach = sites.filter(|site| !missing.contains(&site.peer_id()));
        in_reach.map(Site::name).collect()
    }

    /// Pools JavaScript plan by plan. If that cannot be done, each site answers by itself.
    async fn run_steps(&mut self) -> Result<()> {
        let mut answers = Answers::new();
        let obstacle = loop {
            if self.must_stop() {
                return Ok(());
            }
            let holes = self.pooled.missing.len();
            self.ask(&[], None, Some(&answers)).await?;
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
        if self.query.proves {
            let why = format_args!("it does not split into plans: {obstacle}");
            return Err(unprovable(why));
        }
        if self.members.is_some() {
            return Err(Error::invalid(format!(
                "a consortium answers only JavaScript that splits into plans, and this does not: \
                 {obstacle}"
            )));
        }
        self.pooled.rounds = Rounds {
            obstacle: Some(obstacle),
            ..Rounds::default()
        };
        if !self.must_stop() {
            let receipts = self.pooled.answers.iter().map(VerifiedAnswer::receipt);
            let whole = receipts.filter(|receipt| receipt.step().1.is_none());
            let done: Vec<_> = whole.map(Receipt::signer).collect();
            self.ask(&done, None, None).await?;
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

    /// A site is told only of the groups that it has shown itself. Only one that trusts this agent
    /// is asked for the values around a quantile.
    fn guesses_for(&self, site: &Site, all: &[Guess]) -> Vec<Guess> {
        let mut answers = self.pooled.answers.iter();
        let own = answers.find(|answer| answer.receipt().signer() == site.peer_id());
        let is_trusted = own.is_some_and(|answer| answer.budget().trusted);
        let partial = own.and_then(|answer| answer.receipt().partial());
        let Partial {
            groups, metrics, ..
        } = partial.unwrap_or_default();
        let mut guesses = Vec::new();
        for guess in all {
            let Ok(at) = groups.binary_search_by(|it| it.key.cmp(&guess.key)) else {
                continue;
            };
            let mut guess = guess.clone();
            let output = metrics.get(guess.metric);
            if !is_trusted && output.is_some_and(|it| it.measure.name == POOLED_QUANTILE) {
                guess.coefficients.clear();
            }
            // A site that came back into a fit would move its solution, and might then leave again.
            if groups[at].states.get(guess.metric) == Some(&State::Withheld) {
                guess.coefficients.clear();
            }
            guesses.push(guess);
        }
        guesses
    }
}

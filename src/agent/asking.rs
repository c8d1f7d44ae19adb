//! Takes one pooled query through its rounds: those of a fit, of a study, or of JavaScript.

use std::sync::LazyLock;

use futures::future::join_all;
use libp2p::PeerId;
use regex::Regex;

use super::answer::VerifiedAnswer;
use super::consortium::Members;
use super::pooled::Pooled;
use super::site::Site;
use super::study::Compiled;
use crate::base::commitment::unprovable;
use crate::base::error::{Code, Error, Result};
use crate::base::logic::{Query, Source};
use crate::base::manifest::STUDIES;
use crate::protocol::receipt::{
    Answers, Asked, Hole, MAX_STEPS, Progress, Receipt, Rounds, reply_to,
};
use crate::protocol::wire::Pooling;
use crate::stats::ranks::POOLED_QUANTILE;
use crate::stats::{Guess, Partial, Round, Share, State, run_rounds};
use crate::study::{self, Given};

/// A query on its way through the rounds.
pub struct Asking<'a> {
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

impl<'a> Asking<'a> {
    pub fn new(
        sites: &'a [Site],
        members: Option<&'a Members<'a>>,
        query: &'a Query,
        pooled: &'a mut Pooled,
    ) -> Self {
        Self {
            sites,
            members,
            query,
            pooling: Pooling {
                id: query.id.unwrap_or_else(rand::random),
                ..Pooling::default()
            },
            pooled,
        }
    }

    /// `study` is the query's, if it is one.
    pub async fn run_to_end(mut self, study: Option<Compiled>) -> Result<()> {
        if let Some(study) = study {
            return self.run_study(study).await;
        }
        let mut manifests = self.sites.iter().map(Site::manifest);
        let is_guarded = manifests.clone().all(|it| !it.policy.is_private());
        if is_guarded && is_ordinary_javascript(self.query) {
            return self.run_steps().await;
        }
        self.pooling.ranks = is_guarded
            && self.sites.len() > 1
            && self.members.is_none()
            && manifests.all(|it| it.studies == STUDIES)
            && may_have_quantiles(self.query);
        run_rounds(&mut self).await.map(drop)
    }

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

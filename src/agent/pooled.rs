//! The sites' answers to one query, and their merging into one receipt.

use std::path::PathBuf;
use std::sync::Arc;

use libp2p::PeerId;

use super::answer::VerifiedAnswer;
use super::proofs::{Changed, ScriptChecker, pin};
use super::site::Site;
use crate::base::error::{Error, Parameter, Result};
use crate::base::keys::{Home, Identity};
use crate::protocol::receipt::{Hole, PooledReceipt, Rounds};

/// What each site said to one query.
#[derive(Debug)]
pub struct Pooled {
    pub(super) dataset: String,
    pub(super) answers: Vec<VerifiedAnswer>,
    pub(super) rounds: Rounds,
    pub(super) missing: Vec<Hole>,
    pub(super) newcomers: Vec<PeerId>,
    pub(super) allow_partial: bool,
    /// Only a proof has it go through the steps of a pooled query.
    pub(super) is_of_one_site: bool,
    /// The sites that gave proofs. Their commitments are pinned anew once an answer tells of them.
    pub(super) provers: Vec<Site>,
    pub(super) home: Home,
    pub(super) agent: Arc<Identity>,
    /// The program that a sandbox starts from, if not this one.
    pub(super) worker: Option<PathBuf>,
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

    pub(super) fn has_an_answer(&self) -> bool {
        !self.answers.is_empty() && (self.allow_partial || self.missing.is_empty())
    }
}

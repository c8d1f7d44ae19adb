//! One dataset at one node: sends it queries, and checks that each answer is to that query.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use libp2p::PeerId;
use serde_json::Value;

use super::answer::VerifiedAnswer;
use super::link::{BRIEF, Link, WAITING};
use super::study::check_release;
use crate::base::error::{Code, Error, Result};
use crate::base::logic::{Logic, Query};
use crate::base::manifest::{Manifest, Spelling};
use crate::base::util::{json_text, printable};
use crate::protocol::budget::Budget;
use crate::protocol::receipt::Form;
use crate::protocol::session::Session;
use crate::protocol::wire::{Pooling, Question, Reply, Run};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// Asking this often stays within a node's default rate.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A dataset at a node. It keeps its connection and its session between queries.
#[derive(Clone)]
pub struct Site {
    pub(super) link: Arc<Link>,
    manifest: Arc<Manifest>,
    pub(crate) settings: SiteSettings,
}

/// The settings that an agent passes on to each site that it finds.
#[derive(Clone)]
pub(crate) struct SiteSettings {
    /// The program that a dry run's sandbox starts from, if not this one.
    pub worker: Option<PathBuf>,
    pub patience: Duration,
    /// Whether to go on asking for an answer that waits for the steward.
    pub waits: bool,
}

impl Site {
    /// The node.
    pub fn peer_id(&self) -> PeerId {
        self.link.peer
    }

    /// Its name in results: its steward's, or else its PeerID.
    pub fn name(&self) -> String {
        self.manifest.site_name()
    }

    /// The dataset's name.
    pub fn dataset(&self) -> &str {
        &self.manifest.name
    }

    /// The names of its columns.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.manifest.columns.names()
    }

    /// What this agent has left here.
    pub async fn budget(&self) -> Result<Budget> {
        let question = Question::Budget(self.dataset().into());
        match self.link.ask(question, BRIEF).await? {
            (Reply::Budget(budget), _) => Ok(budget),
            _ => Err(self.link.out_of_turn()),
        }
    }

    /// Runs `query`, and checks the answer's receipt.
    pub async fn run(&self, query: &Query) -> Result<VerifiedAnswer> {
        if query.proves {
            return Err(Error::usage(
                "a proved answer has a `PooledReceipt`; send the query with `Sites::run`",
            ));
        }
        self.send(query, None).await
    }

    /// Calls a tool that the steward has published, and checks the answer's receipt.
    pub async fn call(
        &self,
        tool: &str,
        inputs: BTreeMap<String, Value>,
    ) -> Result<VerifiedAnswer> {
        self.call_as(None, tool, inputs).await
    }

    pub(crate) async fn call_as(
        &self,
        id: Option<[u8; 16]>,
        tool: &str,
        inputs: BTreeMap<String, Value>,
    ) -> Result<VerifiedAnswer> {
        self.check_described().await?;
        let listing = self.manifest.tool(tool)?;
        let query = Query {
            inputs,
            id,
            ..Query::new(Logic::javascript(""))
        };
        let run = Run::new(self.dataset(), Some(tool), &query, None)?;
        let answer = self.exchange(run, &listing.image_id).await?;
        let journal = answer.receipt().journal();
        self.require("tool", journal.tool.as_deref() == Some(tool))?;
        self.require(
            "tool",
            !matches!(journal.form, Form::Partial | Form::Step | Form::Masked),
        )?;
        let used = answer.receipt().inputs();
        for (name, value) in &query.inputs {
            self.require("input", json_text(&used[name]) == json_text(value))?;
        }
        Ok(answer)
    }

    /// Those of every common label of a column. This is free.
    pub(super) async fn spellings(&self, column: &str) -> Result<Vec<Spelling>> {
        let listed = self.manifest.spellings.get(column);
        if listed.is_none_or(|listed| listed.len() < Spelling::MOST_LISTED) {
            return Ok(listed.cloned().unwrap_or_default());
        }
        let question = Question::Spellings {
            dataset: self.dataset().into(),
            column: column.into(),
        };
        match self.link.ask(question, self.settings.patience).await? {
            (Reply::Spellings(all), _) => Ok(all),
            _ => Err(self.link.out_of_turn()),
        }
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn described_by(&self, manifest: Manifest) -> Self {
        Self {
            manifest: Arc::new(manifest),
            ..self.clone()
        }
    }

    /// Refuses to work from a manifest that tells nothing. The node says why it told no more.
    pub(crate) async fn check_described(&self) -> Result<()> {
        if !self.manifest.restricted {
            return Ok(());
        }
        self.budget().await?;
        Err(Error::new(
            Code::NotAllowed,
            "this agent was not allowed when it found the dataset; look it up again",
        ))
    }

    pub(crate) fn addresses(&self) -> &[libp2p::Multiaddr] {
        &self.link.addresses
    }

    pub(crate) async fn run_explained(&self, query: &Query) -> Result<VerifiedAnswer> {
        match self.run(query).await {
            Err(error) => Err(self.explain(query, error).await),
            answer => answer,
        }
    }

    /// `error`, with what a rehearsal finds where the node says nothing of the cause.
    pub(super) async fn explain(&self, query: &Query, error: Error) -> Error {
        let veiled = matches!(error.code(), Code::LogicFailed | Code::EgressViolation);
        if !veiled || self.manifest.development {
            return error;
        }
        let finding = match self.rehearse(query).await {
            Err(found) if found == error || found.code() == Code::Local => return error,
            Err(found) => format!("On made-up rows, {found}"),
            Ok(_) => "It passes on made-up rows, so the cause is in the real values: a null, a \
                      division by zero, too many keys, or text that looks like personal data"
                .into(),
        };
        let message = format!("{error}\n{finding}");
        error.reworded(message)
    }

    pub(super) async fn describe(
        link: &Arc<Link>,
        name: &str,
        settings: &SiteSettings,
    ) -> Result<Self> {
        Ok(Self {
            manifest: Arc::new(link.manifest(name).await?),
            link: Arc::clone(link),
            settings: settings.clone(),
        })
    }

    pub(super) async fn send(
        &self,
        query: &Query,
        pooling: Option<Pooling>,
    ) -> Result<VerifiedAnswer> {
        if query.logic.study()?.is_some() {
            check_release(&self.manifest)?;
        }
        let later_round = pooling
            .as_ref()
            .is_some_and(|round| round.guesses.is_some());
        let run = Run::new(self.dataset(), None, query, pooling.clone())?;
        let answer = match self.exchange(run, &query.logic.image_id()).await {
            // The site took this very logic in the first round, so the fault is not the logic's.
            Err(error) if later_round && error.code() == Code::InvalidLogic => {
                let peer = self.link.peer;
                let message = format!("{peer} broke off the fit, and may have restarted: {error}");
                return Err(Error::new(Code::Unavailable, message));
            }
            answer => answer?,
        };
        self.check_terms(&answer, query, pooling.as_ref())?;
        Ok(answer)
    }

    /// Refuses an answer that is not to `query`, or not in the form that was asked for.
    pub(super) fn check_terms(
        &self,
        answer: &VerifiedAnswer,
        query: &Query,
        pooling: Option<&Pooling>,
    ) -> Result<()> {
        let receipt = answer.receipt();
        let journal = receipt.journal();
        self.require("query", journal.query_hash == query.digest())?;
        self.require("query", receipt.inputs_json() == query.inputs_json())?;
        self.require("query", journal.tool.is_none())?;
        let is_a_share = matches!(journal.form, Form::Partial | Form::Masked);
        self.require("form", pooling.is_some() || !is_a_share)?;
        let commitment = pooling.and_then(|round| round.prove.as_ref());
        self.require("commitment", journal.commitment.as_ref() == commitment)?;
        let answers = pooling.and_then(|round| round.answers.as_ref());
        if let (_, Some(step)) = receipt.step() {
            self.require("step", answers.is_some_and(|given| step.follows(given)))?;
        }
        Ok(())
    }

    async fn exchange(&self, run: Run, image_id: &str) -> Result<VerifiedAnswer> {
        let mut pause = FIRST_PAUSE;
        loop {
            let error = match self.exchange_once(run.clone(), image_id).await {
                Err(error) if self.settings.waits => error,
                outcome => return outcome,
            };
            // Once an answer waits, it outlasts a busy node and a restart.
            let may_pass = matches!(
                error.code(),
                Code::RateLimited | Code::Busy | Code::Unreachable
            );
            if error.code() != Code::ApprovalRequired && !(may_pass && pause > FIRST_PAUSE) {
                return Err(error);
            }
            if pause == FIRST_PAUSE {
                let id = printable(error.id().unwrap_or_default());
                tracing::warn!(
                    target: WAITING,
                    "waiting for the steward of {} to run: liop approve {id}",
                    self.peer_id()
                );
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn exchange_once(&self, run: Run, image_id: &str) -> Result<VerifiedAnswer> {
        let request_hash = run.hash();
        let question = Question::Run(run);
        let (reply, session) = self.link.ask(question, self.settings.patience).await?;
        self.verify(reply, &session, &request_hash, image_id)
    }

    /// The answer in `reply`, if it is this node's to this agent's request.
    pub(super) fn verify(
        &self,
        reply: Reply,
        session: &Session,
        request_hash: &str,
        image_id: &str,
    ) -> Result<VerifiedAnswer> {
        let Reply::Answer(answer) = reply else {
            return Err(self.link.out_of_turn());
        };
        let answer = VerifiedAnswer::new(*answer, &session.keys.receipt, image_id)?;
        let journal = answer.receipt().journal();
        let key = answer.receipt().lattice_fingerprint();
        self.require("node", journal.node == self.link.peer)?;
        self.require("ML-DSA key", self.link.has_key(key))?;
        self.require("agent", journal.agent == self.link.agent)?;
        self.require("dataset", journal.dataset == self.dataset())?;
        self.require("request", journal.request_hash == request_hash)?;
        Ok(answer)
    }

    /// Refuses a receipt whose `part` is not the one that was asked for.
    fn require(&self, part: &str, matches: bool) -> Result<()> {
        if matches {
            return Ok(());
        }
        let peer = self.link.peer;
        let message = format!("the receipt from {peer} is for another {part}");
        Err(Error::bad_receipt(message))
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site")
            .field("dataset", &self.dataset())
            .field("peer_id", &self.peer_id())
            .finish_non_exhaustive()
    }
}

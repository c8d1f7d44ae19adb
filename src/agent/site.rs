//! One dataset at one node, and its checked answers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use libp2p::PeerId;
use serde_json::Value;

use super::SiteSettings;
use super::link::{BRIEF, Link};
use crate::base::error::{Code, Error, Result, blocking};
use crate::base::keys::Secret;
use crate::base::logic::{Logic, Query};
use crate::base::manifest::Manifest;
use crate::base::util::json_text;
use crate::node::pipeline::Origin;
use crate::protocol::budget::Budget;
use crate::protocol::receipt::Form;
use crate::protocol::receipt::{PrivacyCost, Receipt};
use crate::protocol::wire::{Answer, Pooling, Question, Reply, Run};

/// A dataset at a node. It keeps its connection and its session between queries.
#[derive(Clone)]
pub struct Site {
    pub(super) link: Arc<Link>,
    manifest: Arc<Manifest>,
    settings: SiteSettings,
}

/// An answer whose receipt was checked. There is no other kind.
#[derive(Clone, Debug)]
pub struct VerifiedAnswer {
    receipt: Receipt,
    budget: Budget,
    console: Vec<String>,
}

/// What a query gave on made-up rows. It says nothing about the real ones.
#[derive(Clone, Debug)]
pub struct Rehearsal(VerifiedAnswer);

impl Site {
    /// The node.
    pub fn peer_id(&self) -> PeerId {
        self.link.peer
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
        match self
            .link
            .ask(Question::Budget(self.dataset().into()), BRIEF)
            .await?
        {
            (Reply::Budget(budget), _) => Ok(budget),
            _ => Err(self.link.out_of_turn()),
        }
    }

    /// Runs `query`, and checks the answer's receipt.
    pub async fn run(&self, query: &Query) -> Result<VerifiedAnswer> {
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
        let (listing, query) = (
            self.manifest.tool(tool)?,
            Query {
                inputs,
                id,
                ..Query::new(Logic::javascript(""))
            },
        );
        let answer = self
            .exchange(
                Run::new(self.dataset(), Some(tool), &query, None)?,
                &listing.image_id,
            )
            .await?;
        let (journal, used) = (answer.receipt.journal(), answer.receipt.inputs());
        let kept = query
            .inputs
            .iter()
            .all(|(name, value)| json_text(&used[name]) == json_text(value));
        self.check([
            (
                "tool",
                journal.tool.as_deref() == Some(tool) && journal.form != Form::Partial,
            ),
            ("input", kept),
        ])
        .map(|()| answer)
    }

    /// Runs `query` on this machine, free, on rows made from the public schema. Errors are told in full.
    ///
    /// The program must call [`run_if_worker`](crate::run_if_worker) first in `main`.
    pub async fn rehearse(&self, query: &Query) -> Result<Rehearsal> {
        let call = Run::new(self.dataset(), None, query, None)?.into_call()?;
        let (manifest, worker) = (
            Manifest::clone(&self.manifest),
            self.settings.worker.clone(),
        );
        let rehearse = move || {
            let key = Secret::new(rand::random());
            VerifiedAnswer::new(
                Origin::rehearse(manifest, &call, worker, &key)?,
                &key,
                &call.query.logic.image_id(),
            )
            .map(Rehearsal)
        };
        blocking(rehearse).await
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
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
            Ok(_) => "It passes on made-up rows, so the cause is in the real values: a null, a division by zero, too many keys, or text that looks like personal data".into(),
        };
        Error::new(error.code(), format!("{error}\n{finding}"))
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
        let pooled = pooling.is_some();
        let answer = self
            .exchange(
                Run::new(self.dataset(), None, query, pooling)?,
                &query.logic.image_id(),
            )
            .await?;
        let journal = answer.receipt.journal();
        let asked = journal.query_hash == query.digest()
            && answer.receipt.inputs_json() == query.inputs_json();
        self.check([
            ("query", asked && journal.tool.is_none()),
            ("form", pooled || journal.form != Form::Partial),
        ])
        .map(|()| answer)
    }

    async fn exchange(&self, run: Run, image_id: &str) -> Result<VerifiedAnswer> {
        let request_hash = run.hash();
        let (Reply::Answer(answer), session) = self
            .link
            .ask(Question::Run(run), self.settings.patience)
            .await?
        else {
            return Err(self.link.out_of_turn());
        };
        let answer = VerifiedAnswer::new(*answer, &session.keys.receipt, image_id)?;
        let journal = answer.receipt.journal();
        let bindings = [
            ("node", journal.node == self.link.peer),
            (
                "ML-DSA key",
                self.link.has_key(answer.receipt.lattice_fingerprint()),
            ),
            ("agent", journal.agent == self.link.agent),
            ("dataset", journal.dataset == self.dataset()),
            ("request", journal.request_hash == request_hash),
        ];
        self.check(bindings).map(|()| answer)
    }

    fn check<const N: usize>(&self, bindings: [(&str, bool); N]) -> Result<()> {
        let broken = bindings.into_iter().find(|(_, holds)| !holds);
        broken.map_or(Ok(()), |(what, _)| {
            Err(Error::bad_receipt(format!(
                "the receipt from {} is for another {what}",
                self.link.peer
            )))
        })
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

impl VerifiedAnswer {
    /// The answer.
    pub fn result(&self) -> &Value {
        self.receipt.result()
    }

    /// Its receipt, which also has its notes and intervals. Save it with `serde_json`.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// What the agent has left after it, on the node's word.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// What the logic logged, if the node is in development mode.
    pub fn console(&self) -> &[String] {
        &self.console
    }

    fn new(answer: Answer, key: &Secret, image_id: &str) -> Result<Self> {
        let Answer {
            issued,
            budget,
            console,
        } = answer;
        Ok(Self {
            receipt: issued.check(key, image_id)?,
            budget,
            console,
        })
    }
}

impl Rehearsal {
    /// The result on the made-up rows.
    pub fn result(&self) -> &Value {
        self.0.result()
    }

    /// The columns that the logic uses. A guarded dataset charges one query to each.
    pub fn columns(&self) -> &[String] {
        &self.0.receipt.journal().columns
    }

    /// What a private dataset charges.
    pub fn privacy_cost(&self) -> Option<PrivacyCost> {
        self.0.receipt.privacy_cost()
    }

    /// On a private dataset, the intervals of the result. They show the error to expect.
    pub fn intervals(&self) -> Option<&Value> {
        self.0.receipt.intervals()
    }

    /// What a reader of the result should know.
    pub fn notes(&self) -> &[String] {
        self.0.receipt.notes()
    }

    /// What the logic logged.
    pub fn console(&self) -> &[String] {
        self.0.console()
    }
}

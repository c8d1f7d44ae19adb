//! What a query is answered from: the datasets, the sandbox and, on a serving node, its records.

use std::sync::{Arc, Mutex};

use libp2p::PeerId;

use super::background::Background;
use super::claims::Claims;
use super::order::Order;
use crate::base::error::{Error, Result};
use crate::base::keys::{Home, Identity};
use crate::base::util::lock;
use crate::node::admission::{Admission, Caller, Grants, Issuer};
use crate::node::config::{Config, DatasetSettings, OnStoreError};
use crate::node::disclosure::{Ruling, Summaries};
use crate::node::egress::Recognizer;
use crate::node::ledger::{Answers, Ledger};
use crate::node::metrics::Metrics;
use crate::node::proof::Prover;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Gate, Sandbox};
use crate::node::served::{Host, Served, check_modes};
use crate::node::steward::{Records, Register};
use crate::protocol::budget::Budget;
use crate::protocol::session::Welcome;

pub struct Origin {
    pub(super) identity: Arc<Identity>,
    /// A query keeps the table that it started on, whatever a reload does meanwhile.
    pub(super) datasets: Mutex<Vec<Arc<Served>>>,
    pub(super) admission: Admission,
    pub(super) gate: Gate,
    pub(super) sandbox: Sandbox,
    pub(super) prover: Arc<Prover>,
    pub(super) claims: Arc<Claims>,
    pub(super) mode: Mode,
    /// For runs that no budget pays for.
    pub(super) free: Ledger,
    no_grants: Grants,
    pub metrics: Metrics,
}

pub(super) enum Mode {
    Serving(Box<Serving>),
    /// A dry run on the agent's machine. The rows are made up, so it is free and nothing is hidden.
    Rehearsing,
    /// The steward runs an entry of the audit log again. It is free, and withholds what the entry
    /// did.
    Replaying(Withholding),
}

pub(super) struct Serving {
    pub records: Arc<Records>,
    pub answers: Answers,
    pub summaries: Summaries,
    pub is_development: bool,
    pub carry_on_in_memory: bool,
    /// The runs that are for the steward to review.
    pub(super) background: Arc<Background>,
    /// Locked for the whole of a load.
    config: Mutex<Config>,
}

/// What is kept back from a guarded plan's answer.
#[derive(Clone)]
pub(super) enum Withholding {
    Ruled(Ruling),
    SmallCells,
    Nothing,
    /// JavaScript gets no rows, and what it may have of each plan that it is split into.
    Split(Splitting),
}

#[derive(Clone)]
pub(super) enum Splitting {
    /// Logic that cannot be split waits for the steward.
    UnderRules,
    /// The logic may have the rows, and gets them if it cannot be split or meets a small cell.
    ForSpeed,
    /// A dry run, which only finds out whether the logic can be split.
    Rehearsed,
    /// With what the rules decided of each plan then.
    Replayed(Vec<Option<Ruling>>),
}

impl Origin {
    pub fn open(
        config: &Config,
        home: &Home,
        identity: Arc<Identity>,
        records: Arc<Records>,
        metrics: Metrics,
    ) -> Result<Self> {
        let node = &config.node;
        let carry_on_in_memory = node.on_store_error == OnStoreError::Memory;
        let sandbox = Sandbox::start(config.worker.clone(), node.require_landlock)?;
        let issuers = node
            .issuer
            .iter()
            .cloned()
            .map(Issuer::new)
            .collect::<Result<_>>()?;
        let ends = records.audit.with_totals(|totals| totals.summaries.clone());
        let serving = Serving {
            records,
            answers: Answers::open(home)?,
            summaries: Summaries::open(home, ends)?,
            is_development: node.development,
            carry_on_in_memory,
            background: Arc::default(),
            config: Mutex::new(config.clone()),
        };
        let origin = Self {
            admission: Admission::new(node.requests_per_minute, issuers),
            gate: Gate::new(node.workers, node.queue),
            prover: Prover::new(node.proof_memory_mb, node.workers),
            metrics,
            ..Self::new(
                Vec::new(),
                identity,
                sandbox,
                Mode::Serving(Box::new(serving)),
            )
        };
        origin.load(config)?;
        Ok(origin)
    }

    /// Reads the config's datasets and their tables again. All are swapped in, or on an error none.
    pub fn reload(&self) -> Result<()> {
        let Some(serving) = self.serving() else {
            return Ok(());
        };
        let mut config = lock(&serving.config);
        let next = config.reread()?;
        self.load(&next)?;
        *config = next;
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.datasets)
            .iter()
            .map(|served| served.name().into())
            .collect()
    }

    /// The best welcome that `peer` has on any dataset. Anyone may turn out to have a token.
    pub fn welcome(&self, peer: &PeerId) -> Option<Welcome> {
        let datasets = lock(&self.datasets);
        let standings = datasets
            .iter()
            .filter_map(|served| served.allow.standing(peer, served.name(), self.grants()));
        standings
            .max()
            .or(self.admission.takes_tokens().then_some(Welcome::Stranger))
    }

    /// A rehearsal and a replay have none, and leave no trace.
    pub fn records(&self) -> Option<&Records> {
        self.serving().map(|serving| &*serving.records)
    }

    pub(super) fn new(
        datasets: Vec<Arc<Served>>,
        identity: Arc<Identity>,
        sandbox: Sandbox,
        mode: Mode,
    ) -> Self {
        Self {
            identity,
            datasets: Mutex::new(datasets),
            admission: Admission::new(1, Vec::new()),
            gate: Gate::new(2, 0),
            // A dry run and a replay make no proof, and do not know the node's limit.
            prover: Prover::new(usize::MAX, 0),
            sandbox,
            claims: Arc::default(),
            mode,
            free: Ledger::free(),
            no_grants: Grants::default(),
            metrics: Metrics::default(),
        }
    }

    pub(super) fn serving(&self) -> Option<&Serving> {
        match &self.mode {
            Mode::Serving(serving) => Some(serving),
            Mode::Rehearsing | Mode::Replaying(_) => None,
        }
    }

    pub(super) fn is_rehearsing(&self) -> bool {
        matches!(self.mode, Mode::Rehearsing)
    }

    /// Whether an agent is told why a run failed, and what it logged.
    pub(super) fn tells_details(&self, served: &Served) -> bool {
        match &self.mode {
            Mode::Serving(serving) => serving.is_development && !served.policy().is_private(),
            Mode::Replaying(_) => !served.policy().is_private(),
            Mode::Rehearsing => true,
        }
    }

    pub(super) fn find(&self, dataset: &str) -> Result<Arc<Served>, Refusal> {
        lock(&self.datasets)
            .iter()
            .find(|served| served.name() == dataset)
            .cloned()
            .ok_or(Refusal::NoDataset)
    }

    pub(super) fn ledger(&self) -> &Ledger {
        self.records().map_or(&self.free, |records| &records.ledger)
    }

    pub(super) fn grants(&self) -> &Grants {
        self.records()
            .map_or(&self.no_grants, |records| &records.grants)
    }

    pub(super) fn budget_of(&self, caller: &Caller, served: &Served) -> Budget {
        let limits = &served.policy().budget;
        let left = if served.policy().is_private() {
            self.ledger()
                .privacy_left(caller.agent(), &served.lineage, limits)
        } else {
            self.ledger().columns_left(
                caller.agent(),
                &served.account,
                limits,
                &served.manifest.columns,
            )
        };
        Budget {
            // Trust changes nothing on a private dataset.
            trusted: caller.is_trusted() && !served.policy().is_private(),
            ..left
        }
    }

    fn load(&self, config: &Config) -> Result<()> {
        let node = &config.node;
        let host = Host {
            node: &self.identity,
            development: node.development,
            recognizer: recognizer(&config.datasets, &node.ner_model)?,
        };
        let mut loaded = Vec::new();
        let mut datasets = Vec::new();
        for settings in config.settled_datasets() {
            let served = self.load_dataset(&settings, &host).map_err(|error| {
                error
                    .about(format_args!("dataset `{}`", settings.name))
                    .into_local()
            })?;
            datasets.push(served.listing(settings));
            loaded.push(Arc::new(served));
        }
        check_modes(&loaded)?;
        self.sandbox.warm(
            loaded
                .iter()
                .map(|served| (&*served.table, served.policy())),
        )?;
        if let Some(records) = self.records() {
            records.enrol(Register {
                node: self.identity.peer_id(),
                ner_model: node.ner_model.clone(),
                datasets,
            })?;
        }
        // The old tables are freed after the lock is.
        let _old = std::mem::replace(&mut *lock(&self.datasets), loaded);
        Ok(())
    }

    fn load_dataset(&self, settings: &DatasetSettings, host: &Host) -> Result<Served> {
        let served = Served::load(settings, host)?;
        let name = &settings.name;
        if settings.allow.is_empty()
            && !self.admission.takes_tokens()
            && self.grants().list().is_empty()
        {
            tracing::warn!(
                "dataset {name:?} allows no agent yet; name one with `liop allow PEERID`"
            );
        }
        for agent in &settings.trusted {
            tracing::warn!(
                "{agent} is trusted on {name:?}. {}",
                crate::node::admission::WHAT_TRUST_MEANS
            );
        }
        for view in &served.tools {
            try_tool(view, &self.sandbox)?;
        }
        Ok(served)
    }
}

pub(super) fn recognizer(
    datasets: &[DatasetSettings],
    model: &str,
) -> Result<Option<Arc<Recognizer>>> {
    let wanted = datasets
        .iter()
        .any(|dataset| dataset.egress.ner || dataset.tool.iter().any(|tool| tool.egress.ner));
    wanted
        .then(|| Recognizer::load(model).map(Arc::new))
        .transpose()
}

/// Finds at start what would refuse every call of a tool.
fn try_tool(view: &Served, sandbox: &Sandbox) -> Result<()> {
    let Some(tool) = &view.tool else {
        return Ok(());
    };
    let query = tool.sample();
    let vetted = sandbox.vet(&query, &view.table.schema, &view.shape);
    let tried = vetted.and_then(|vetted| {
        let task = view.task(&query, &vetted);
        let step = Order::step_of(&task, view, None)?;
        Order::new(&task, step.as_ref(), view, sandbox, None).map(drop)
    });
    tried.map_err(|refusal| {
        Error::local(format!(
            "tool `{}`, tried with the inputs {}: {}. An input's `default` is tried if it has one",
            tool.listing.name,
            query.inputs_json(),
            refusal.told(true)
        ))
    })
}

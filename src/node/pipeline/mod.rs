//! The one way from a request to an answer. It knows no socket.

mod approval;
mod order;
#[expect(clippy::module_inception, reason = "it holds the steps themselves")]
mod pipeline;
mod release;
mod replay;
mod retry;
mod server;
mod trail;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use libp2p::PeerId;

pub use replay::replay;
pub use server::Server;

use crate::base::error::{Error, Result};
use crate::base::keys::{Home, Identity, Secret};
use crate::base::manifest::Manifest;
use crate::base::util::lock;
use crate::node::admission::{Admission, Asker, Grants, Issuer};
use crate::node::config::{Config, DatasetSettings, OnStoreError};
use crate::node::egress::Recognizer;
use crate::node::ledger::{Answers, Ledger};
use crate::node::metrics::Metrics;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Gate, Sandbox};
use crate::node::served::{Host, Served};
use crate::node::steward::{Records, Register};
use crate::protocol::session::Welcome;
use crate::protocol::wire::{Answer, Call};
use order::Order;
use retry::InHand;

pub struct Origin {
    identity: Arc<Identity>,
    /// A query keeps the table that it started on, whatever a reload does meanwhile.
    datasets: Mutex<Vec<Arc<Served>>>,
    /// Locked for the whole of a load.
    config: Mutex<Config>,
    admission: Admission,
    gate: Gate,
    sandbox: Sandbox,
    /// A rehearsal and a replay have none: they are free, and leave no trace.
    pub records: Option<Arc<Records>>,
    without_office: (Ledger, Grants),
    answers: Answers,
    in_hand: InHand,
    audience: Audience,
    carry_on_in_memory: bool,
    pub metrics: Metrics,
}

/// How much an agent is told.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    Production,
    /// So is a steward who replays an entry.
    Development,
    /// The rows are made up, so nothing is hidden.
    Rehearsal,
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
        let audience = if node.development {
            Audience::Development
        } else {
            Audience::Production
        };
        let origin = Self {
            config: Mutex::new(config.clone()),
            admission: Admission::new(node.requests_per_minute, issuers),
            gate: Gate::new(node.workers, node.queue),
            records: Some(records),
            answers: Answers::open(home)?,
            carry_on_in_memory,
            metrics,
            ..Self::local(Vec::new(), identity, sandbox, audience)
        };
        origin.load(config).map(|()| origin)
    }

    /// Reads the config's datasets and their tables again. All are swapped in, or on an error none.
    pub fn reload(&self) -> Result<()> {
        let mut config = lock(&self.config);
        let next = config.reread()?;
        self.load(&next).map(|()| *config = next)
    }

    /// Answers `call` on this machine, from made-up rows under the manifest's rules.
    pub fn rehearse(
        manifest: Manifest,
        call: &Call,
        worker: Option<PathBuf>,
        key: &Secret,
    ) -> Result<Answer> {
        let identity = Arc::new(Identity::ephemeral());
        let (served, peer) = (Served::mock(manifest, &identity)?, identity.peer_id());
        // There is no data to guard, and the logic is the user's own.
        let origin = Self::local(
            vec![served.into()],
            identity,
            Sandbox::start(worker, false)?,
            Audience::Rehearsal,
        );
        origin.answer(Asker { peer, token: None }, call, key)
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.datasets)
            .iter()
            .map(|served| served.name().into())
            .collect()
    }

    /// The best welcome that `peer` has on any dataset. Anyone may turn out to have a token.
    pub fn welcome(&self, peer: &PeerId) -> Option<Welcome> {
        let standing =
            |served: &Arc<Served>| served.allow.standing(peer, served.name(), self.grants());
        let best = lock(&self.datasets).iter().filter_map(standing).max();
        best.or(self.admission.takes_tokens().then_some(Welcome::Stranger))
    }

    /// An origin whose answers stay on this machine.
    fn local(
        datasets: Vec<Arc<Served>>,
        identity: Arc<Identity>,
        sandbox: Sandbox,
        audience: Audience,
    ) -> Self {
        Self {
            identity,
            datasets: Mutex::new(datasets),
            config: Mutex::default(),
            admission: Admission::new(1, Vec::new()),
            gate: Gate::new(2, 0),
            sandbox,
            records: None,
            without_office: (Ledger::free(), Grants::default()),
            answers: Answers::none(),
            in_hand: InHand::default(),
            audience,
            carry_on_in_memory: false,
            metrics: Metrics::default(),
        }
    }

    fn load(&self, config: &Config) -> Result<()> {
        let node = &config.node;
        let recognizer = recognizer(&config.datasets, &node.ner_model)?;
        let host = Host {
            node: &self.identity,
            development: node.development,
            recognizer,
        };
        let load = |settings: &DatasetSettings| {
            let served = Served::load(settings, &host)?;
            if settings.allow.is_empty()
                && !self.admission.takes_tokens()
                && self.grants().list().is_empty()
            {
                tracing::warn!(
                    "dataset {:?} allows no agent yet; name one with `liop allow PEERID`",
                    settings.name
                );
            }
            served
                .tools
                .iter()
                .try_for_each(|view| try_tool(view, &self.sandbox))
                .map(|()| served)
        };
        let (mut loaded, mut datasets) = (Vec::new(), Vec::new());
        for settings in config.settled_datasets() {
            let served = load(&settings)
                .map_err(|error| Error::local(format!("dataset `{}`: {error}", settings.name)))?;
            datasets.push(served.listing(settings));
            loaded.push(Arc::new(served));
        }
        self.sandbox.warm(
            loaded
                .iter()
                .map(|served| (&*served.table, served.policy())),
        )?;
        if let Some(records) = &self.records {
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

    fn find(&self, dataset: &str) -> Result<Arc<Served>, Refusal> {
        lock(&self.datasets)
            .iter()
            .find(|served| served.name() == dataset)
            .cloned()
            .ok_or(Refusal::NoDataset)
    }

    fn ledger(&self) -> &Ledger {
        self.records
            .as_ref()
            .map_or(&self.without_office.0, |records| &records.ledger)
    }

    fn grants(&self) -> &Grants {
        self.records
            .as_ref()
            .map_or(&self.without_office.1, |records| &records.grants)
    }
}

fn recognizer(datasets: &[DatasetSettings], model: &str) -> Result<Option<Arc<Recognizer>>> {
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
    let tried = sandbox
        .vet(&query, &view.table.schema)
        .and_then(|vetted| Order::new(&view.task(&query, &vetted), view, sandbox).map(drop));
    tried.map_err(|refusal| {
        let (name, error) = (&tool.listing.name, refusal.told(true));
        Error::local(format!(
            "tool `{name}`, tried with the inputs {}: {error}. An input's `default` is tried if it has one",
            query.inputs_json()
        ))
    })
}

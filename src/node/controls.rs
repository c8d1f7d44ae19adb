//! A data node as its steward reaches it, from before its tables are loaded.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use libp2p::{Multiaddr, PeerId};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::audit::Event;
use super::config::{Config, OnStoreError};
use super::metrics::Metrics;
use super::notifier::Notifier;
use super::pipeline::Origin;
use super::steward::{Action, Health, Keeper, Records, Status};
use crate::base::error::{Code, Error, Result, blocking};
use crate::base::keys::{Home, Identity};
use crate::base::util::lock;

/// A steward's command has the records of a stopped node open for less than this.
const LOCK_WAIT: Duration = Duration::from_secs(2);

pub struct Controls {
    records: Arc<Records>,
    /// Locked for the whole of a load, so that a reload waits for the one before it.
    origin: Mutex<Option<Arc<Origin>>>,
    joined: OnceLock<Joined>,
    notifier: Arc<Notifier>,
}

struct Joined {
    addresses: Vec<Multiaddr>,
    /// Has the datasets announced anew.
    stale: Arc<Notify>,
}

impl Controls {
    pub async fn open(home: &Home, config: &Config, peer: PeerId) -> Result<Self> {
        let carry_on_in_memory = config.node.on_store_error == OnStoreError::Memory;
        let keeper = Keeper::Node {
            peer,
            carry_on_in_memory,
        };
        let home = home.clone();
        Ok(Self {
            records: Arc::new(blocking(move || open_records(&home, keeper)).await?),
            origin: Mutex::default(),
            joined: OnceLock::new(),
            notifier: Arc::new(Notifier::new(config.node.notify.clone(), peer)),
        })
    }

    /// Loads the tables for the first time.
    pub async fn load(
        self: &Arc<Self>,
        home: &Home,
        config: &Config,
        identity: &Arc<Identity>,
        metrics: Metrics,
    ) -> Result<Arc<Origin>> {
        let controls = Arc::clone(self);
        let home = home.clone();
        let config = config.clone();
        let identity = Arc::clone(identity);
        blocking(move || {
            let records = &controls.records;
            let mut slot = lock(&controls.origin);
            let names = config.datasets.iter().map(|dataset| dataset.name.clone());
            let origin = records.while_loading(names.collect(), || {
                Origin::open(&config, &home, identity, Arc::clone(records), metrics)
            })?;
            Ok(Arc::clone(slot.insert(Arc::new(origin))))
        })
        .await
    }

    pub fn joined(&self, addresses: Vec<Multiaddr>, stale: Arc<Notify>) {
        _ = self.joined.set(Joined { addresses, stale });
    }

    /// The task that tells the steward when something waits.
    pub fn notify(&self) -> impl Future<Output = ()> + use<> {
        Arc::clone(&self.notifier).stay(Arc::clone(&self.records))
    }

    pub fn health(&self) -> Health {
        let mut health = self.records.health();
        health.answering &= self.joined.get().is_some();
        health.problems.extend(self.notifier.problem());
        health
    }

    /// Waits, for at most `patience`, until no run for the steward's review is under way.
    pub fn finish_held_runs(&self, patience: Duration) {
        self.records.approvals.wait_for_runs(patience);
    }

    pub fn write_what_is_due(&self) {
        self.records.write_what_is_due();
    }

    pub fn act(&self, action: Action) -> Result<Value> {
        match action {
            Action::Reload => self.reload().and_then(|()| self.status()),
            Action::Status => self.status(),
            action => self.records.act(action),
        }
    }

    fn status(&self) -> Result<Value> {
        let addresses = self.joined.get().map(|joined| joined.addresses.clone());
        Ok(json!(Status {
            addresses: addresses.unwrap_or_default(),
            health: self.health(),
            ..self.records.status()?
        }))
    }

    fn reload(&self) -> Result<()> {
        let slot = lock(&self.origin);
        let Some(origin) = &*slot else {
            return Err(Error::local(
                "the node is starting, and loads its tables now",
            ));
        };
        let reloaded = self
            .records
            .while_loading(origin.names(), || origin.reload());
        let action = if reloaded.is_ok() {
            "reload"
        } else {
            "reload_failed"
        };
        let noted = self.records.note(action, Event::default());
        reloaded.map_err(|error| {
            Error::local(format!("{error}\nThe node goes on serving what it had"))
        })?;
        if let Some(joined) = self.joined.get() {
            joined.stale.notify_one();
        }
        noted
    }
}

fn open_records(home: &Home, keeper: Keeper) -> Result<Records> {
    let start = Instant::now();
    loop {
        match Records::open(home, keeper) {
            Err(error) if error.code() == Code::Busy && start.elapsed() < LOCK_WAIT => {
                std::thread::sleep(Duration::from_millis(50));
            }
            opened => return opened.map_err(|error| Error::local(error.to_string())),
        }
    }
}

#[cfg(test)]
impl Origin {
    /// An origin with records of its own, and no node around it.
    pub fn for_test(config: &Config, home: &Home, identity: Arc<Identity>) -> Result<Arc<Self>> {
        let records = Arc::new(Records::open(home, Keeper::Command)?);
        Self::open(config, home, identity, records, Metrics::default()).map(Arc::new)
    }
}

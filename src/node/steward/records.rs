//! All that a node keeps about its agents and its tables. One process has it open at a time.

use std::sync::Mutex;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::approvals::Approvals;
use super::recovery::{self, Opened};
use super::register::{Listed, Register, never_served};
use crate::base::error::Result;
use crate::base::keys::{Home, HomeLock};
use crate::base::util::lock;
use crate::node::admission::{Grant, Grants};
use crate::node::audit::{Audit, Counters, Event, Kind};
use crate::node::ledger::Ledger;

pub struct Records {
    pub ledger: Ledger,
    pub audit: Audit,
    pub grants: Grants,
    pub approvals: Approvals,
    pub(super) home: Home,
    pub(super) keeper: Keeper,
    /// Held for the whole of a grant, so that the log and the file take grants in one order.
    pub(super) unwritten: Mutex<Unwritten>,
    pub(super) loads: Mutex<Loads>,
    register: Mutex<Option<Register>>,
    _lock: HomeLock,
}

/// Who has the records open.
#[derive(Clone, Copy)]
pub enum Keeper {
    /// One command, while the node is stopped.
    Command,
    Node {
        peer: PeerId,
        carry_on_in_memory: bool,
    },
}

/// Grants that are in force, and that the disk has not taken yet.
#[derive(Default)]
pub struct Unwritten {
    /// Revokes that the audit log lacks.
    pub unlogged: Vec<Grant>,
    /// The file of grants is behind.
    pub unsaved: bool,
}

#[derive(Default)]
pub struct Loads {
    pub now: Option<Loading>,
    pub last_failure: Option<FailedReload>,
    /// One has succeeded since the start.
    pub is_serving: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Loading {
    /// Unix milliseconds.
    pub since: u64,
    pub datasets: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FailedReload {
    /// Unix milliseconds.
    pub at: u64,
    /// It may quote a cell, so only the steward may see it.
    pub reason: String,
}

impl Keeper {
    pub fn carries_on_in_memory(self) -> bool {
        matches!(
            self,
            Self::Node {
                carry_on_in_memory: true,
                ..
            }
        )
    }
}

impl Records {
    pub fn open(home: &Home, keeper: Keeper) -> Result<Self> {
        let _lock = home.lock()?;
        let Opened {
            audit,
            ledger,
            grants,
        } = recovery::open(home, keeper.carries_on_in_memory())?;
        Ok(Self {
            ledger,
            audit,
            grants,
            approvals: Approvals::open(home)?,
            home: home.clone(),
            keeper,
            unwritten: Mutex::default(),
            loads: Mutex::default(),
            register: Mutex::default(),
            _lock,
        })
    }

    /// Notes what the node serves from now on.
    pub fn enrol(&self, register: Register) -> Result<()> {
        for listed in &register.datasets {
            self.audit.record(self.load_event(listed)?, None)?;
        }
        for grant in self.grants.list() {
            if let Some(name) = &grant.dataset
                && !grant.allowed
                && register.find(name).is_err()
            {
                tracing::warn!(
                    "{} is revoked on {name:?}, which is no longer served. If that has a new \
                     name, revoke it there",
                    grant.agent
                );
            }
        }
        register.save(&self.home)?;
        *lock(&self.register) = Some(register);
        Ok(())
    }

    /// Puts a steward's action in the audit log.
    pub fn note(&self, action: &str, event: Event) -> Result<()> {
        let event = Event {
            kind: Kind::Steward,
            outcome: action.into(),
            ..event
        };
        self.audit.record(event, None).map(drop)
    }

    /// What the node serves, or last served.
    pub(super) fn register(&self) -> Result<Register> {
        self.register_if_any()?.ok_or_else(never_served)
    }

    pub(super) fn register_if_any(&self) -> Result<Option<Register>> {
        let held = lock(&self.register).clone();
        match held {
            Some(register) => Ok(Some(register)),
            None => Register::load(&self.home),
        }
    }

    fn load_event(&self, listed: &Listed) -> Result<Event> {
        let settings = json!(listed.settings).to_string();
        let detail = json!({
            "source": listed.settings.source().to_string(),
            "rows": listed.rows,
            "settings": self.audit.keep(settings.as_bytes(), None)?,
        });
        let mut counters = Counters::new();
        if listed.is_private() {
            for lineage in [&listed.lineage].into_iter().chain(&listed.links) {
                counters.extend(self.ledger.register(lineage)?);
            }
        }
        Ok(Event {
            kind: Kind::Load,
            outcome: "loaded".into(),
            dataset: Some(listed.settings.name.clone()),
            rows_hash: Some(listed.rows_hash.clone()),
            detail: Some(detail),
            counters,
            ..Event::default()
        })
    }
}

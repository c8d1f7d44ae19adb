//! A node at a glance, as `liop status` and the console show it.

use std::collections::BTreeSet;

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

use super::approvals::Approvals;
use super::health::Health;
use super::records::{Keeper, Records};
use super::register::{Listed, Register, never_served};
use super::waiting::Waiting;
use crate::base::error::{Error, Result};
use crate::base::keys::{Home, parse_peer};
use crate::base::policy::Mode;
use crate::base::schema::Schema;
use crate::base::util::unix_millis;
use crate::node::admission::{Grant, Grants};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub running: bool,
    pub health: Health,
    /// Its records could be opened. If not, `health` says why, and the rest may lack something.
    pub opens: bool,
    pub peer_id: PeerId,
    pub addresses: Vec<Multiaddr>,
    pub datasets: Vec<DatasetStatus>,
    pub grants: Vec<Grant>,
    pub waiting: Vec<Waiting>,
    pub audit_entries: u64,
}

#[derive(Serialize, Deserialize)]
pub struct DatasetStatus {
    pub name: String,
    pub source: String,
    pub mode: Mode,
    pub rows: usize,
    pub loaded: u64,
    pub columns: Schema,
    pub rules: Vec<String>,
    /// Anyone may ask, unless revoked.
    pub open: bool,
    /// From the config and the grants together.
    pub allowed: BTreeSet<PeerId>,
    pub trusted: BTreeSet<PeerId>,
}

pub struct AgentStatus {
    pub peer: PeerId,
    pub label: String,
    pub standing: String,
    pub may_ask: bool,
}

impl Records {
    pub fn status(&self) -> Result<Status> {
        let register = self.register_if_any()?;
        let peer_id = match (self.keeper, &register) {
            (Keeper::Node { peer, .. }, _) => peer,
            (Keeper::Command, Some(register)) => register.node,
            (Keeper::Command, None) => return Err(never_served()),
        };
        let datasets = register
            .map(|register| register.datasets)
            .unwrap_or_default();
        Ok(Status {
            running: self.is_running(),
            health: self.health(),
            waiting: self.approvals.waiting(),
            audit_entries: self.audit.entries(),
            ..Status::stopped(peer_id, datasets, &self.grants)
        })
    }
}

impl Status {
    /// What can still be told of a stopped node whose records do not open.
    pub(super) fn despite(fault: &Error, home: &Home, register: Register) -> Self {
        let grants = Grants::new(
            home.load(&Grants::FILE)
                .unwrap_or_default()
                .unwrap_or_default(),
        );
        let mut status = Self::stopped(register.node, register.datasets, &grants);
        status.opens = false;
        status.health.problems = vec![format!("The node's records do not open: {fault}.")];
        if let Ok(approvals) = Approvals::open(home) {
            status.waiting = approvals.waiting();
        }
        status
    }

    /// The end of "The node is ...".
    pub fn state(&self) -> &'static str {
        match (self.running, self.health.answering) {
            (true, true) => "running",
            (true, false) => "running, but is NOT answering",
            (false, _) => "stopped",
        }
    }

    pub fn label(&self, agent: PeerId) -> Option<&str> {
        let mut own = self
            .grants
            .iter()
            .rev()
            .filter(|grant| grant.agent == agent);
        own.find_map(|grant| grant.label.as_deref())
    }

    /// Every agent that the config or a grant names.
    pub fn agents(&self) -> Vec<AgentStatus> {
        let mut all: BTreeSet<_> = self.grants.iter().map(|grant| grant.agent).collect();
        for dataset in &self.datasets {
            all.extend(&dataset.allowed);
        }
        all.into_iter().map(|peer| self.agent(peer)).collect()
    }

    fn stopped(peer_id: PeerId, datasets: Vec<Listed>, grants: &Grants) -> Self {
        Self {
            running: false,
            health: Health::default(),
            opens: true,
            peer_id,
            addresses: Vec::new(),
            datasets: datasets
                .into_iter()
                .map(|listed| DatasetStatus::of(listed, grants))
                .collect(),
            grants: grants.list(),
            waiting: Vec::new(),
            audit_entries: 0,
        }
    }

    fn agent(&self, peer: PeerId) -> AgentStatus {
        let own: Vec<_> = self
            .grants
            .iter()
            .filter(|grant| grant.agent == peer)
            .collect();
        let mut named_on = Vec::new();
        let mut may_ask = false;
        for dataset in &self.datasets {
            if dataset.trusted.contains(&peer) {
                named_on.push(format!("{} (trusted)", dataset.name));
            } else if dataset.allowed.contains(&peer) {
                named_on.push(dataset.name.clone());
            }
            // One that no grant speaks of may still come with a token, or to an open dataset.
            let is_ruled = own.iter().any(|grant| grant.covers(Some(&dataset.name)));
            may_ask |= !is_ruled || dataset.allowed.contains(&peer);
        }
        let mut standing = vec![if !named_on.is_empty() {
            format!("may ask {}", named_on.join(", "))
        } else if may_ask {
            "named on no dataset".into()
        } else {
            "may not ask".into()
        }];
        for grant in own {
            if grant.expires.is_some() || !grant.allowed {
                standing.push(grant.words());
            }
        }
        AgentStatus {
            peer,
            label: self.label(peer).unwrap_or_default().into(),
            standing: standing.join("; "),
            may_ask,
        }
    }
}

impl DatasetStatus {
    fn of(listed: Listed, grants: &Grants) -> Self {
        let settings = listed.settings;
        let in_config: BTreeSet<_> = settings
            .allow
            .iter()
            .filter_map(|entry| parse_peer(entry).ok())
            .collect();
        let mut allowed = in_config.clone();
        allowed.extend(grants.list().iter().map(|grant| grant.agent));
        allowed.retain(|agent| {
            let verdict = grants.verdict(agent, &settings.name, unix_millis());
            verdict.unwrap_or(in_config.contains(agent))
        });
        let mut trusted = allowed.clone();
        trusted.retain(|agent| {
            let mut listed = settings.trusted.iter().flat_map(|entry| parse_peer(entry));
            listed.any(|listed| listed == *agent)
                || grants.trusts(agent, &settings.name, unix_millis())
        });
        let own_account = listed.accounts.into_iter().next();
        Self {
            allowed,
            trusted,
            open: settings.allow.iter().any(|entry| entry == "*"),
            source: settings.source().to_string(),
            columns: own_account.map(|own| own.columns).unwrap_or_default(),
            mode: settings.mode,
            name: settings.name,
            rows: listed.rows,
            loaded: listed.loaded,
            rules: listed.rules,
        }
    }
}

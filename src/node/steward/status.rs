//! A node at a glance, as `liop status` and the console show it.

use std::collections::BTreeSet;

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

use super::{Listed, Records, Waiting};
use crate::base::error::Result;
use crate::base::keys::parse_peer;
use crate::base::policy::Mode;
use crate::base::schema::Schema;
use crate::base::util::unix_millis;
use crate::node::admission::Grant;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub running: bool,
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
}

pub struct AgentStatus {
    pub peer: PeerId,
    pub label: String,
    pub standing: String,
    pub may_ask: bool,
}

impl Records {
    pub fn status(&self) -> Result<Status> {
        let (register, grants) = (self.register()?, self.grants.list());
        let dataset = |listed: Listed| {
            let Listed {
                settings,
                rows,
                loaded,
                rules,
                accounts,
                ..
            } = listed;
            let named = settings
                .allow
                .iter()
                .filter_map(|entry| parse_peer(entry).ok())
                .map(|agent| (agent, true));
            let stands = |&(agent, listed): &_| {
                self.grants
                    .verdict(&agent, &settings.name, unix_millis())
                    .unwrap_or(listed)
            };
            let allowed = named
                .chain(grants.iter().map(|grant| (grant.agent, false)))
                .filter(stands);
            DatasetStatus {
                allowed: allowed.map(|(agent, _)| agent).collect(),
                open: settings.allow.iter().any(|entry| entry == "*"),
                source: settings.source().to_string(),
                columns: accounts
                    .into_iter()
                    .next()
                    .map(|own| own.columns)
                    .unwrap_or_default(),
                mode: settings.mode,
                name: settings.name,
                rows,
                loaded,
                rules,
            }
        };
        Ok(Status {
            running: false,
            peer_id: register.node,
            addresses: Vec::new(),
            datasets: register.datasets.into_iter().map(dataset).collect(),
            waiting: self.approvals.waiting(),
            audit_entries: self.audit.entries(),
            grants,
        })
    }
}

impl Status {
    pub fn label(&self, agent: PeerId) -> Option<&str> {
        self.grants
            .iter()
            .rev()
            .filter(|grant| grant.agent == agent)
            .find_map(|grant| grant.label.as_deref())
    }

    /// Every agent that the config or a grant names.
    pub fn agents(&self) -> Vec<AgentStatus> {
        let allowed = self.datasets.iter().flat_map(|dataset| &dataset.allowed);
        let all: BTreeSet<_> = allowed
            .chain(self.grants.iter().map(|grant| &grant.agent))
            .collect();
        let each = |&peer: &PeerId| {
            let open: Vec<_> = self
                .datasets
                .iter()
                .filter(|dataset| dataset.allowed.contains(&peer))
                .map(|dataset| dataset.name.as_str())
                .collect();
            // One that no dataset names may still come with a token, or to an open dataset.
            let own = || self.grants.iter().filter(|grant| grant.agent == peer);
            let ruled = |dataset: &DatasetStatus| {
                own().any(|grant| grant.dataset.iter().all(|name| *name == dataset.name))
            };
            let may_ask = !open.is_empty() || !self.datasets.iter().all(ruled);
            let now = match (may_ask, open.is_empty()) {
                (false, _) => "may not ask".into(),
                (true, true) => "named on no dataset".into(),
                (true, false) => format!("may ask {}", open.join(", ")),
            };
            let grants = own().filter(|grant| grant.expires.is_some() || !grant.allowed);
            let standing = [now]
                .into_iter()
                .chain(grants.map(Grant::words))
                .collect::<Vec<_>>()
                .join("; ");
            AgentStatus {
                peer,
                label: self.label(peer).unwrap_or_default().into(),
                standing,
                may_ask,
            }
        };
        all.into_iter().map(each).collect()
    }
}

//! Whom the steward has allowed and revoked by command. That stands above the config's lists.

use std::sync::Mutex;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::keys::StateFile;
use crate::base::util::{lock, time_text};

const MAX_GRANTS: usize = 10_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub agent: PeerId,
    /// Without one it holds on every dataset, and on those added later.
    pub dataset: Option<String>,
    pub allowed: bool,
    /// Its answers need no review.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
    pub label: Option<String>,
    /// Unix milliseconds.
    pub expires: Option<u64>,
}

/// The grants in force, the latest last.
#[derive(Default)]
pub struct Grants(Mutex<Vec<Grant>>);

impl Grants {
    pub const FILE: StateFile = StateFile {
        name: "grants.json",
        format: "liop-grants-1",
        remedy: "Run `liop repair`, which rebuilds it from the audit log",
    };

    pub fn new(list: Vec<Grant>) -> Self {
        Self(Mutex::new(list))
    }

    /// The latest word on `agent`, if there is one. An allow that has expired refuses; a revoke
    /// that has expired is gone.
    pub fn verdict(&self, agent: &PeerId, dataset: &str, now: u64) -> Option<bool> {
        for grant in lock(&self.0).iter().rev() {
            if grant.agent != *agent || !grant.covers(Some(dataset)) {
                continue;
            }
            if grant.expires.is_none_or(|end| now < end) {
                return Some(grant.allowed);
            }
            if grant.allowed {
                return Some(false);
            }
        }
        None
    }

    /// Whether the latest allow of `agent` trusts it, and has not expired.
    pub fn trusts(&self, agent: &PeerId, dataset: &str, now: u64) -> bool {
        let list = lock(&self.0);
        let latest = list
            .iter()
            .rfind(|grant| grant.allowed && grant.agent == *agent && grant.covers(Some(dataset)));
        latest.is_some_and(|grant| grant.trusted && grant.expires.is_none_or(|end| now < end))
    }

    /// Why an agent that was turned away may not ask, on `dataset` or else on any. Only the
    /// steward is told.
    pub fn cause_of_refusal(
        &self,
        agent: &PeerId,
        dataset: Option<&str>,
        now: u64,
    ) -> &'static str {
        for grant in lock(&self.0).iter().rev() {
            if grant.agent != *agent || (dataset.is_some() && !grant.covers(dataset)) {
                continue;
            }
            let has_expired = grant.expires.is_some_and(|end| end <= now);
            match (grant.allowed, has_expired) {
                (false, false) => return "the agent is revoked",
                (true, true) => return "the agent's access has expired",
                _ => {}
            }
        }
        "the steward has not allowed this agent"
    }

    pub fn names(&self, agent: &PeerId) -> bool {
        lock(&self.0).iter().any(|grant| grant.agent == *agent)
    }

    pub fn list(&self) -> Vec<Grant> {
        lock(&self.0).clone()
    }

    /// There is always room for a revoke.
    pub fn check_room(&self, grant: &Grant) -> Result<()> {
        let list = lock(&self.0);
        let staying = list.iter().filter(|earlier| !grant.outdates(earlier));
        if grant.allowed && staying.count() >= MAX_GRANTS {
            return Err(Error::local(format!(
                "a node keeps at most {MAX_GRANTS} grants; admit so many agents through an issuer"
            )));
        }
        Ok(())
    }

    pub fn apply(&self, grant: Grant) {
        grant.add_to(&mut lock(&self.0));
    }
}

impl Grant {
    /// The outcomes of its entry in the audit log.
    pub const ALLOW: &str = "allow";
    pub const REVOKE: &str = "revoke";

    /// Puts it last in `list`, in place of those that it outdates. It keeps the agent's label.
    pub fn add_to(mut self, list: &mut Vec<Self>) {
        if self.label.is_none() {
            let mut own = list
                .iter()
                .rev()
                .filter(|earlier| earlier.agent == self.agent);
            self.label = own.find_map(|earlier| earlier.label.clone());
        }
        list.retain(|earlier| !self.outdates(earlier));
        list.push(self);
    }

    pub fn words(&self) -> String {
        let verb = if self.trusted {
            "allowed and trusted"
        } else if self.allowed {
            "allowed"
        } else {
            "revoked"
        };
        let place = self.dataset.as_deref().unwrap_or("every dataset");
        match self.expires {
            Some(end) => format!("{verb} on {place} until {}", time_text(end)),
            None => format!("{verb} on {place}, with no expiry"),
        }
    }

    /// Whether there is a dataset on which both speak of one agent.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.agent == other.agent
            && (self.covers(other.dataset.as_deref()) || other.covers(self.dataset.as_deref()))
    }

    fn outdates(&self, earlier: &Self) -> bool {
        let is_lasting = self.allowed || self.expires.is_none();
        is_lasting && earlier.agent == self.agent && self.covers(earlier.dataset.as_deref())
    }

    pub fn covers(&self, dataset: Option<&str>) -> bool {
        self.dataset.is_none() || self.dataset.as_deref() == dataset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_grant_wins_and_an_expiry_never_lets_an_agent_back_in_unasked() {
        let grants = Grants::default();
        let agent = PeerId::random();
        let add = |dataset: Option<&str>, allowed, expires| {
            grants.apply(Grant {
                agent,
                dataset: dataset.map(String::from),
                allowed,
                trusted: false,
                label: None,
                expires,
            });
        };
        let verdicts = |now| ["a", "b"].map(|dataset| grants.verdict(&agent, dataset, now));
        assert_eq!(verdicts(0), [None, None]);
        add(None, false, None);
        add(Some("a"), true, Some(10));
        assert_eq!(
            (verdicts(9), verdicts(10)),
            ([Some(true), Some(false)], [Some(false); 2])
        );
        add(None, true, None);
        add(Some("b"), false, Some(20));
        assert_eq!(
            (verdicts(19), verdicts(20)),
            ([Some(true), Some(false)], [Some(true); 2])
        );
    }
}

//! Whom the steward has allowed and revoked by command. That stands above the config's lists.

use std::sync::Mutex;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::keys::{Home, StateFile};
use crate::base::util::{lock, time_text};

const FILE: StateFile = StateFile {
    name: "grants.json",
    format: "liop-grants-1",
    remedy: "Restore it from a backup; removing it forgets every allow and revoke",
};
const MAX_GRANTS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub agent: PeerId,
    /// Without one it holds on every dataset, and on those added later.
    pub dataset: Option<String>,
    pub allowed: bool,
    pub label: Option<String>,
    /// Unix milliseconds.
    pub expires: Option<u64>,
}

#[derive(Default)]
pub struct Grants {
    home: Option<Home>,
    /// The latest last.
    list: Mutex<Vec<Grant>>,
}

impl Grants {
    pub fn open(home: &Home) -> Result<Self> {
        Ok(Self {
            list: Mutex::new(home.load(&FILE)?.unwrap_or_default()),
            home: Some(home.clone()),
        })
    }

    /// The latest word on `agent`, if there is one. An allow that has expired refuses; a revoke that has is gone.
    pub fn verdict(&self, agent: &PeerId, dataset: &str, now: u64) -> Option<bool> {
        let list = lock(&self.list);
        let mut own = list
            .iter()
            .rev()
            .filter(|grant| grant.agent == *agent && grant.covers(Some(dataset)));
        own.find_map(|grant| match grant.expires.is_some_and(|end| now >= end) {
            true => grant.allowed.then_some(false),
            false => Some(grant.allowed),
        })
    }

    pub fn names(&self, agent: &PeerId) -> bool {
        lock(&self.list).iter().any(|grant| grant.agent == *agent)
    }

    pub fn list(&self) -> Vec<Grant> {
        lock(&self.list).clone()
    }

    /// A revoke holds from now on even if it cannot be saved. An allow does not.
    pub fn add(&self, mut grant: Grant) -> Result<()> {
        let mut list = lock(&self.list);
        let mut own = list
            .iter()
            .rev()
            .filter(|earlier| earlier.agent == grant.agent);
        grant.label = grant
            .label
            .take()
            .or_else(|| own.find_map(|earlier| earlier.label.clone()));
        let lasting = grant.allowed || grant.expires.is_none();
        let outdated = |earlier: &Grant| {
            lasting && earlier.agent == grant.agent && grant.covers(earlier.dataset.as_deref())
        };
        let mut next: Vec<_> = list
            .iter()
            .filter(|earlier| !outdated(earlier))
            .cloned()
            .collect();
        if next.len() >= MAX_GRANTS && grant.allowed {
            return Err(Error::local(format!(
                "a node keeps at most {MAX_GRANTS} grants; admit so many agents through an issuer"
            )));
        }
        next.push(grant.clone());
        let saved = self
            .home
            .iter()
            .try_for_each(|home| home.save(&FILE, &next));
        if saved.is_ok() || !grant.allowed {
            *list = next;
        }
        saved
    }
}

impl Grant {
    pub fn words(&self) -> String {
        let (verb, place) = (
            if self.allowed { "allowed" } else { "revoked" },
            self.dataset.as_deref().unwrap_or("every dataset"),
        );
        format!(
            "{verb} on {place}{}",
            self.expires
                .map_or(", with no expiry".into(), |end| format!(
                    " until {}",
                    time_text(end)
                ))
        )
    }

    fn covers(&self, dataset: Option<&str>) -> bool {
        self.dataset.is_none() || self.dataset.as_deref() == dataset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_grant_wins_and_an_expiry_never_lets_an_agent_back_in_unasked() {
        let (grants, agent) = (Grants::default(), PeerId::random());
        let add = |dataset: Option<&str>, allowed, expires| {
            grants
                .add(Grant {
                    agent,
                    dataset: dataset.map(String::from),
                    allowed,
                    label: None,
                    expires,
                })
                .expect("added");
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

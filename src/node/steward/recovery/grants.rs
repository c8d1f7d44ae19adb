//! The grants, held against the log. Where it is unclear which came last, a revoke stands.

use super::derived::Derived;
use crate::base::error::Result;
use crate::base::keys::{Home, Stored};
use crate::node::admission::{Grant, Grants};
use crate::node::audit::{Audit, Totals};

pub struct GrantsState {
    fault: Option<String>,
    /// The file is there and can be read, or there never was one.
    is_whole: bool,
    /// Allows of the log that are left out, as the file has a revoke that may have come later.
    withheld: Vec<Grant>,
}

impl GrantsState {
    pub fn examine(home: &Home, totals: &mut Totals) -> Result<Self> {
        let (own, lost) = match home.inspect::<Vec<Grant>>(&Grants::FILE)? {
            Stored::Whole(list) => (list, None),
            Stored::Damaged => (Vec::new(), Some("is damaged")),
            Stored::Missing => (Vec::new(), Some("is missing")),
        };
        let mut state = Self {
            fault: None,
            is_whole: lost.is_none(),
            withheld: Vec::new(),
        };
        let path = home.path(Grants::FILE.name);
        if !path.exists() && totals.grants.is_empty() {
            // Version 1 wrote no file until the first grant.
            state.is_whole = !Audit::has_marked(home);
            return Ok(state);
        }
        let mut fault = lost;
        if own != totals.grants {
            let merged = state.merge(&own, &totals.grants);
            // Version 1 saved a revoke that it could not log, and never made up for that.
            let is_in_doubt = !state.withheld.is_empty() && !totals.from_version_1;
            if is_in_doubt || meaning(&merged) != meaning(&own) {
                fault = fault.or(Some("is behind the audit log"));
            }
            totals.grants = if fault.is_some() { merged } else { own };
        }
        state.fault = fault.map(|fault| format!("{} {fault}", path.display()));
        Ok(state)
    }

    fn merge(&mut self, own: &[Grant], logged: &[Grant]) -> Vec<Grant> {
        let logged_meaning = meaning(logged);
        let revokes: Vec<_> = own.iter().filter(|grant| !grant.allowed).collect();
        let mut merged = own.to_vec();
        for grant in logged {
            let mut opposed = revokes
                .iter()
                .filter(|revoke| grant.allowed && revoke.overlaps(grant));
            if opposed.clone().next().is_some() {
                let own_grants = own.iter().filter(|other| other.agent == grant.agent);
                if !own_grants
                    .map(unlabelled)
                    .any(|other| other == unlabelled(grant))
                {
                    self.withheld.push(grant.clone());
                    continue;
                }
                // The file has both, and only it can know where its own revoke belongs.
                if opposed.any(|revoke| !logged_meaning.contains(&unlabelled(revoke))) {
                    continue;
                }
            }
            let same = unlabelled(grant);
            merged.retain(|other| other.agent != grant.agent || unlabelled(other) != same);
            grant.clone().add_to(&mut merged);
        }
        merged
    }
}

impl Derived for GrantsState {
    fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    fn loss(&self, log_is_complete: bool) -> Option<&'static str> {
        (!log_is_complete && !self.is_whole)
            .then_some("the grants and entries of the audit log are lost, so a revoke may be too")
    }

    fn mend(&mut self, home: &Home, totals: &Totals) -> Result<Vec<String>> {
        let Some(fault) = self.fault.take() else {
            return Ok(Vec::new());
        };
        if !self.is_whole {
            home.set_aside(Grants::FILE.name)?;
        }
        home.save(&Grants::FILE, &totals.grants)?;
        let count = totals.grants.len();
        let mut done = vec![format!(
            "Found that {fault}. It now has all {count} grants."
        )];
        for grant in &self.withheld {
            done.push(format!(
                "{} stays revoked, though the log has it {}. Allow it again if that came later.",
                grant.agent,
                grant.words()
            ));
        }
        Ok(done)
    }
}

/// What decides who may ask: neither the labels, nor the order among different agents.
fn meaning(grants: &[Grant]) -> Vec<Grant> {
    let mut grants: Vec<_> = grants.iter().map(unlabelled).collect();
    grants.sort_by_key(|grant| grant.agent);
    grants
}

fn unlabelled(grant: &Grant) -> Grant {
    Grant {
        label: None,
        ..grant.clone()
    }
}

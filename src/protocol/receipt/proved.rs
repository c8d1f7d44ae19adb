//! What ties a pooled receipt's proofs to its query. Each site's own receipt has shown that its
//! share is the true result of some plan; here that plan must be the query's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::single::{Receipt, of_another_plan};
use super::steps::{Answers, Gives};
use super::version::unreadable;
use crate::base::commitment::Commitment;
use crate::base::error::{Error, Result};
use crate::base::logic::{Logic, Query};
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::base::util::{json_text, sha256_hex};
use crate::query::Plan;
use crate::stats::{Partial, registry};

/// A plan or other JavaScript that was proved. The sites signed its hash.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    pub logic: String,
    pub columns: Option<Vec<String>>,
}

/// What a sandbox must find of proved JavaScript.
#[derive(Clone, Debug)]
pub struct Script {
    pub query: Query,
    /// One site's, for the types of the columns.
    pub commitment: Commitment,
    /// The hash of the plan that was proved, if the logic is said to be just that.
    pub whole_plan: Option<String>,
    /// The proved answers, on which it must otherwise come to `result`.
    pub answers: Answers,
    /// As JSON.
    pub result: String,
}

/// Whether the receipts are of a query that asked for proofs. Then each site must have kept to one
/// commitment in all its rounds.
pub fn are_proved(rounds: &[&[Receipt]]) -> Result<bool> {
    let mut commitments = BTreeMap::new();
    for receipt in rounds.iter().copied().flatten() {
        let own = &receipt.journal().commitment;
        if *commitments.entry(receipt.signer()).or_insert(own) != own {
            return Err(Error::bad_receipt("its steps are of different commitments"));
        }
    }
    let proved = commitments.values().filter(|it| it.is_some()).count();
    if proved > 0 && proved < commitments.len() {
        return Err(Error::bad_receipt("only some of its sites gave proofs"));
    }
    Ok(proved > 0)
}

/// Refuses a site's proof unless it is of this plan of a study.
pub fn check_plan(site: &Receipt, plan: &Plan, has_own_site: bool) -> Result<()> {
    let Some(proof) = site.proof() else {
        return Ok(());
    };
    let expected = if has_own_site && proof.commitment.check_has(SITE).is_ok() {
        json_text(plan)
    } else {
        json_text(&plan.with_constant(SITE, &Scalar::Text(site.site())))
    };
    if expected != json_text(&proof.plan) {
        return Err(of_another_plan());
    }
    Ok(())
}

/// Names the sites whose proved shares have holes. A site's own notes may be silent on those.
pub fn note_on_holes(rounds: &[&[Receipt]]) -> Option<String> {
    let has_holes = |share: Partial| {
        let states = share
            .groups
            .iter()
            .flat_map(|it| it.states.iter().zip(&share.metrics));
        let mut measures = states.map(|(state, output)| (state, &output.measure));
        share.lacks_groups()
            || measures.any(|(state, measure)| {
                registry::find(measure).is_ok_and(|it| it.withholds(measure, state))
            })
    };
    let receipts = rounds.iter().copied().flatten();
    let holed = receipts.filter(|it| proved_share(it).is_some_and(has_holes));
    let sites: BTreeSet<_> = holed.map(Receipt::site).collect();
    (!sites.is_empty()).then(|| {
        format!(
            "{} withheld numbers, or may have left out groups. No proof shows that those were small.",
            Vec::from_iter(sites).join(", ")
        )
    })
}

fn proved_share(site: &Receipt) -> Option<Partial> {
    site.proof()?;
    match site.step().1.map(|step| step.gives) {
        Some(Gives::Share { partial, .. }) => Some(partial),
        _ => site.partial(),
    }
}

/// A script takes a group that it has seen, and that a later answer lacks, to have nobody.
fn check_groups_stay(rounds: &[&[Receipt]]) -> Result<()> {
    let mut listed = BTreeMap::new();
    for site in rounds.iter().copied().flatten() {
        let Some((proof, share)) = site.proof().zip(proved_share(site)) else {
            continue;
        };
        let Plan { filters, keys, .. } = &proof.plan;
        let grouping = (site.signer(), json_text(&(filters, keys)));
        let now: BTreeSet<_> = share.groups.into_iter().map(|it| it.key).collect();
        let before = listed.insert(grouping, now.clone());
        if before.is_some_and(|before| !before.is_subset(&now)) {
            return Err(Error::bad_receipt(
                "a site left out a group that it had listed in an earlier step",
            ));
        }
    }
    Ok(())
}

impl Sent {
    pub fn of(query: &Query) -> Self {
        Self {
            logic: String::from_utf8_lossy(query.logic.source().bytes()).into(),
            columns: query.columns.clone(),
        }
    }

    /// `rounds` led to `result` through these `answers`.
    pub fn script(
        &self,
        rounds: &[&[Receipt]],
        answers: Answers,
        result: String,
    ) -> Result<Script> {
        let receipts = || rounds.iter().copied().flatten();
        let first = receipts().find(|receipt| receipt.proof().is_some());
        let first = first.ok_or_else(|| {
            Error::invalid("this asks nothing of the table, so there is nothing to prove")
        })?;
        let mut query = Query::new(Logic::javascript(self.logic.as_str()));
        query.inputs = serde_json::from_str(first.inputs_json()).map_err(unreadable)?;
        query.columns.clone_from(&self.columns);
        if query.digest() != first.journal().query_hash {
            return Err(Error::bad_receipt("it holds other logic than was answered"));
        }
        check_groups_stay(rounds)?;
        let plan_of = |site: &Receipt| site.proof().map(|it| sha256_hex(json_text(&it.plan)));
        let whole_plan = plan_of(first).filter(|_| first.partial().is_some());
        if whole_plan.is_some() && receipts().any(|site| plan_of(site) != whole_plan) {
            return Err(of_another_plan());
        }
        Ok(Script {
            query,
            commitment: first
                .proof()
                .ok_or_else(of_another_plan)?
                .commitment
                .clone(),
            whole_plan,
            answers,
            result,
        })
    }
}

//! A pooled study in a receipt. The checker runs the study on the sites' shares, and holds each
//! step against the one that the sites signed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::joined::{self, Joined};
use super::proved::check_plan;
use super::single::Receipt;
use super::version::unreadable;
use crate::base::error::{Error, Result};
use crate::base::logic::Logic;
use crate::base::shape::Shape;
use crate::stats::Share;
use crate::study::{Answer, Given, Program, Progress, Reply, Report, Step, attributed};

/// What was asked. The sites signed the logic's hash, and with each step the shape's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    pub logic: String,
    pub shape: Shape,
}

impl Asked {
    /// The study's report. `rounds` has the sites' receipts of each step, from the same sites.
    pub(super) fn follow(&self, rounds: &[&[Receipt]]) -> Result<Report> {
        let broken = || Error::bad_receipt("the sites' answers are not the steps of this study");
        let sites = *rounds.first().ok_or_else(broken)?;
        let logic = Logic::javascript(self.logic.as_str());
        let first = sites.first().filter(|first| first.is_for(&logic));
        let inputs = first.ok_or_else(broken)?.inputs_json();
        let inputs: BTreeMap<_, _> = serde_json::from_str(inputs).map_err(unreadable)?;
        let program =
            Program::compile_apart(logic.study()?.ok_or_else(broken)?, &self.shape, &inputs)?;
        let mut given = Given::new(self.shape.clone(), sites.iter().map(Receipt::site));
        for round in rounds {
            let Progress::Ask(step) = given.progress(&program)? else {
                return Err(broken());
            };
            let hash = Some(given.hash_with(&step));
            if round.iter().any(|site| site.journal().step_hash != hash) {
                return Err(broken());
            }
            for site in *round {
                check_plan(site, &step.plan, self.shape.has_own_site)?;
            }
            given.replies.push(reply_to(&step, round)?);
        }
        match given.progress(&program)? {
            Progress::Done(report) => Ok(report),
            Progress::Ask(_) => Err(broken()),
        }
    }
}

/// What the sites' receipts of one step tell the study.
pub fn reply_to(step: &Step, sites: &[Receipt]) -> Result<Reply> {
    if let Some(Joined { shares, notes }) = joined::open(sites)? {
        return Answer::of(&shares, notes).map(Reply::Pooled);
    }
    let mut sites: Vec<_> = sites.iter().collect();
    // Sums of floats depend on their order.
    sites.sort_by_key(|site| site.site());
    let shares: Option<Vec<Share>> = sites.iter().map(|site| site.share()).collect();
    let shares = shares.ok_or_else(|| Error::bad_receipt("a site gave no share of a step"))?;
    if !step.each_site {
        let notes: Vec<_> = sites.iter().map(|it| (it.site(), it.notes())).collect();
        return Answer::of(&shares, attributed(&notes)).map(Reply::Pooled);
    }
    let mut answers = Vec::new();
    for (site, share) in sites.iter().zip(shares) {
        answers.push((site.site(), Answer::of(&[share], site.notes().into())?));
    }
    Ok(Reply::EachSite(answers))
}

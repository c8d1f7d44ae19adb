//! Pooled JavaScript. Each site runs the logic on the pooled answers so far, until it needs a plan
//! that has none, and gives its share of that. When it needs no more, each gives the result.
//!
//! Each step signs the hash of the answers that it was given. So the steps show that the result
//! follows from the sites' shares, to a checker that runs no JavaScript.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::util::{json_text, sha256_hex};
use crate::protocol::sums::MaskedShare;
use crate::stats::{Partial, Share, State, finish};

/// The most rounds of one pooled query: one for each plan, and one for the result.
pub const MAX_STEPS: usize = 128;

/// Pooled answers, by the hash of their plans.
pub type Answers = BTreeMap<String, Value>;

/// What one site gave in one round.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The hash of the answers that it ran on.
    pub given: String,
    pub gives: Gives,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Gives {
    Share {
        plan: String,
        partial: Partial,
    },
    /// In a consortium.
    Masked {
        plan: String,
        share: Box<MaskedShare>,
    },
    Result(Value),
    /// Why the logic cannot be pooled.
    Obstacle(String),
}

/// What the steps of one round come to.
pub enum Progress {
    Answer { plan: String, answer: Value },
    Result(Value),
    Obstacle(String),
}

impl Step {
    pub fn after(answers: &Answers, gives: Gives) -> Self {
        Self {
            given: sha256_hex(json_text(answers)),
            gives,
        }
    }

    pub fn follows(&self, answers: &Answers) -> bool {
        self.given == sha256_hex(json_text(answers))
    }
}

impl Progress {
    /// `steps` has each site's name, with its step if it gave one.
    pub fn of(steps: Vec<(String, Option<Step>)>) -> Result<Self> {
        let mut all = Vec::new();
        for (site, step) in steps {
            match step.map(|step| step.gives) {
                None => return Ok(Self::Obstacle(format!("{site} did not split it"))),
                Some(Gives::Obstacle(why)) => return Ok(Self::Obstacle(why)),
                Some(gives) => all.push((site, gives)),
            }
        }
        let mut plans = BTreeSet::new();
        let mut shares = Vec::new();
        let mut masked = Vec::new();
        for (site, gives) in &all {
            if let Gives::Share { plan, partial } = gives {
                plans.insert(plan);
                shares.push(Share {
                    site: site.clone(),
                    partial: partial.clone(),
                });
            }
            if let Gives::Masked { plan, share } = gives {
                plans.insert(plan);
                masked.push(MaskedShare::clone(share));
            }
        }
        Ok(match all.first() {
            Some((_, Gives::Masked { plan, .. }))
                if plans.len() == 1 && masked.len() == all.len() =>
            {
                let mut answer = answer_of(&[MaskedShare::open(&masked)?])?;
                answer["hidesZero"] = true.into();
                Self::Answer {
                    plan: plan.clone(),
                    answer,
                }
            }
            Some((_, Gives::Share { plan, .. }))
                if plans.len() == 1 && shares.len() == all.len() =>
            {
                Self::Answer {
                    plan: plan.clone(),
                    answer: answer_of(&shares)?,
                }
            }
            Some((_, first @ Gives::Result(result))) if all.iter().all(|(_, own)| own == first) => {
                Self::Result(result.clone())
            }
            _ => Self::Obstacle(
                "it runs differently at different sites, as it does if it draws random numbers, \
                 or reads columns that differ"
                    .into(),
            ),
        })
    }
}

/// A plan's groups as split logic is told them. A value that any share withholds is a word.
pub fn answer_of(shares: &[Share]) -> Result<Value> {
    let rows = match finish(shares)?.result {
        Value::Array(rows) => rows,
        only => vec![only],
    };
    let mut withheld: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for group in shares.iter().flat_map(|share| &share.partial.groups) {
        let states = group.states.iter().enumerate();
        let metrics = states.filter_map(|(at, state)| (*state == State::Withheld).then_some(at));
        withheld.entry(&group.key).or_default().extend(metrics);
    }
    let metrics = shares.first().map(|share| &share.partial.metrics);
    let mut groups = Vec::new();
    for ((key, withheld), row) in withheld.into_iter().zip(rows) {
        let mut values = Vec::new();
        for (at, output) in metrics.into_iter().flatten().enumerate() {
            values.push(if withheld.contains(&at) {
                json!("withheld")
            } else {
                row[&output.name].clone()
            });
        }
        groups.push(json!({ "key": key, "values": values }));
    }
    let may_lack_groups = shares.iter().any(|share| share.partial.lacks_groups());
    Ok(json!({ "groups": groups, "mayLackGroups": may_lack_groups }))
}

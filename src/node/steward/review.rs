//! The steward's decision on something that waits, or on logic by its image id.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::approvals::{Approvals, Widening};
use super::register::Register;
use super::waiting::{Stage, Waiting};
use crate::base::error::{Error, Parameter, Result};
use crate::node::audit::{Audit, Event, Kind};

const SHORTEST_PREFIX: usize = 8;
const IMAGE_ID_DIGITS: usize = 64;
/// How long a command waits for runs that are under way. A run has 5 s by default.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    /// The start of a query's id, or of the image id of its logic.
    pub id: String,
    pub dataset: Option<String>,
    pub verdict: Verdict,
    /// With this, it holds only while the query has this [`Waiting::view`].
    pub seen: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Release(Widening),
    Refuse,
    /// Puts it back in the queue.
    Undo,
}

/// What a decision was about.
#[derive(Serialize, Deserialize)]
pub struct Decided {
    /// Logic that was named by its image id, and not as one query, has none.
    pub id: Option<String>,
    pub image_id: String,
    pub dataset: String,
    pub accepted: bool,
    /// An output is released, and not only its logic approved.
    pub has_output: bool,
}

pub struct Review<'a> {
    pub approvals: &'a Approvals,
    pub audit: &'a Audit,
}

enum Subject {
    Query(Box<Waiting>),
    Logic { image_id: String, dataset: String },
}

impl Decided {
    /// What the `verdict` has done, for the steward.
    pub fn words(&self, verdict: Verdict) -> String {
        let Self {
            image_id, dataset, ..
        } = self;
        let widening = match verdict {
            Verdict::Release(widening) => widening,
            Verdict::Refuse | Verdict::Undo => Widening::default(),
        };
        let mut text = match (&self.id, verdict) {
            (Some(id), Verdict::Release(_)) if self.has_output => {
                format!("The answer {id} is released. Its agent gets it by asking again.")
            }
            (Some(id), Verdict::Release(_)) => format!("The query {id} may run on {dataset}."),
            (Some(id), Verdict::Refuse) => format!("The query {id} is refused."),
            (Some(id), Verdict::Undo) => format!("The query {id} waits again."),
            (None, Verdict::Release(_)) if widening.is_any() => {
                format!("The logic {image_id} may run on {dataset}.")
            }
            (None, Verdict::Release(_)) => format!(
                "The logic {image_id} is approved on {dataset}, for the first agent and inputs \
                 that it comes with. An answer that the rules cannot judge will still wait."
            ),
            (None, Verdict::Refuse | Verdict::Undo) => {
                format!("The logic {image_id} is rejected on {dataset}.")
            }
        };
        if widening.is_any() {
            let agent = if widening.any_agent {
                "every allowed agent"
            } else {
                "that agent"
            };
            let inputs = if widening.any_inputs {
                "any inputs"
            } else {
                "those inputs"
            };
            text += &format!(" From now on its answers leave unread, for {agent} and {inputs}.");
        }
        text
    }
}

impl Review<'_> {
    /// The whole queue, once the runs that are under way have their outputs.
    pub fn queue(&self) -> Vec<Waiting> {
        self.approvals.wait_for_runs(PATIENCE);
        self.approvals.all()
    }

    /// The decision is in the audit log before it takes effect.
    pub fn decide(&self, decision: &Decision, register: &Register) -> Result<Decided> {
        let subject = self.subject(decision, register)?;
        let (action, stage, widening) = match decision.verdict {
            Verdict::Release(widening) => ("approve", Stage::Released, widening),
            Verdict::Refuse => ("reject", Stage::Refused, Widening::default()),
            Verdict::Undo => ("undo", Stage::Waiting, Widening::default()),
        };
        let accepted = stage == Stage::Released;
        match subject {
            Subject::Query(waiting) => {
                check(&waiting, decision)?;
                let asking = waiting.asking.clone();
                let decided = Decided {
                    id: Some(waiting.id.clone()),
                    image_id: asking.image_id,
                    dataset: asking.dataset,
                    accepted,
                    has_output: waiting.run.is_some(),
                };
                self.note(action, &decided, Some(&waiting), widening)?;
                self.approvals.decide(&waiting, stage, widening)?;
                Ok(decided)
            }
            Subject::Logic { .. } if decision.seen.is_some() => Err(out_of_date()),
            Subject::Logic { .. } if stage == Stage::Waiting => Err(Error::usage(
                "only a decision on one query can be undone, and only until its agent fetches \
                 the answer",
            )),
            Subject::Logic { image_id, dataset } => {
                let decided = Decided {
                    id: None,
                    image_id,
                    dataset,
                    accepted,
                    has_output: false,
                };
                self.note(action, &decided, None, widening)?;
                if accepted {
                    self.approvals
                        .approve_logic(&decided.dataset, &decided.image_id, widening)?;
                } else {
                    self.approvals
                        .reject_logic(&decided.dataset, &decided.image_id)?;
                }
                Ok(decided)
            }
        }
    }

    fn subject(&self, decision: &Decision, register: &Register) -> Result<Subject> {
        let start = decision.id.trim().to_lowercase();
        if !(SHORTEST_PREFIX..=IMAGE_ID_DIGITS).contains(&start.len())
            || !start.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(Error::usage(format!(
                "give an id, or its first {SHORTEST_PREFIX} digits or more; `liop approve` lists \
                 them"
            )));
        }
        let is_chosen = |dataset: &String| {
            decision
                .dataset
                .as_ref()
                .is_none_or(|chosen| chosen == dataset)
        };
        let mut queue = self.queue();
        queue.retain(|waiting| is_chosen(&waiting.asking.dataset));
        let mut queries: Vec<_> = queue
            .iter()
            .filter(|waiting| waiting.id.starts_with(&start))
            .collect();
        let of_logic = queue
            .iter()
            .filter(|waiting| waiting.asking.image_id.starts_with(&start));
        // To reject by image id is to reject the logic itself.
        if queries.is_empty() && matches!(decision.verdict, Verdict::Release(_)) {
            queries.extend(
                of_logic
                    .clone()
                    .filter(|waiting| waiting.stage == Stage::Waiting),
            );
        }
        match queries[..] {
            [only] => return Ok(Subject::Query(Box::new(only.clone()))),
            [] => {}
            _ => {
                let ids: Vec<_> = queries.iter().map(|waiting| waiting.id.as_str()).collect();
                return Err(Error::usage(format!(
                    "that could be any of {}; give one of those ids",
                    ids.join(", ")
                )));
            }
        }
        let mut known: BTreeSet<_> = of_logic
            .map(|waiting| {
                (
                    waiting.asking.image_id.clone(),
                    waiting.asking.dataset.clone(),
                )
            })
            .collect();
        known.extend(
            self.approvals
                .decided()
                .into_iter()
                .filter(|(id, dataset)| id.starts_with(&start) && is_chosen(dataset)),
        );
        if known.is_empty() && start.len() == IMAGE_ID_DIGITS {
            let datasets = register.chosen(decision.dataset.as_deref())?;
            known.extend(
                datasets
                    .iter()
                    .map(|listed| (start.clone(), listed.settings.name.clone())),
            );
        }
        match known.pop_first() {
            None => Err(Error::usage(format!(
                "nothing that waits starts with {start}; `liop approve` lists what does"
            ))),
            Some((image_id, dataset)) if known.is_empty() => {
                Ok(Subject::Logic { image_id, dataset })
            }
            Some(_) => Err(Error::usage(
                "that could be several pieces of logic; give the whole image id, and name its \
                 dataset",
            )
            .hint(Parameter::Dataset)),
        }
    }

    fn note(
        &self,
        action: &str,
        decided: &Decided,
        waiting: Option<&Waiting>,
        widening: Widening,
    ) -> Result<()> {
        let event = Event {
            kind: Kind::Steward,
            outcome: action.into(),
            agent: waiting.map(|waiting| waiting.asking.agent),
            dataset: Some(decided.dataset.clone()),
            image_id: Some(decided.image_id.clone()),
            detail: Some(serde_json::json!({
                "id": decided.id,
                "any_agent": widening.any_agent,
                "any_inputs": widening.any_inputs,
            })),
            ..Event::default()
        };
        self.audit.record(event, None).map(drop)
    }
}

fn check(waiting: &Waiting, decision: &Decision) -> Result<()> {
    if decision
        .seen
        .as_ref()
        .is_some_and(|seen| *seen != waiting.view())
    {
        return Err(out_of_date());
    }
    if matches!(decision.verdict, Verdict::Release(_))
        && waiting.run.is_some()
        && waiting.output().is_none()
    {
        return Err(Error::usage(
            "that query has no output to release yet. It is still running, or the node stopped \
             first, and then it runs when its agent next asks",
        ));
    }
    Ok(())
}

fn out_of_date() -> Error {
    Error::usage("that query no longer stands as it was shown; look again")
}

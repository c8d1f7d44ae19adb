//! Answers the plans that JavaScript is split into. Each goes through the rules as if its agent had
//! sent it, so the logic learns nothing that the agent could not.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::origin::Splitting;
use super::rules;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::util::json_text;
use crate::node::audit;
use crate::node::disclosure::{self, AddedLine, Job, Outline, Ruling, Scrutiny};
use crate::node::engine::{self, Program};
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Oracle, Outcome, Unsplit};
use crate::query::{Plan, TypedPlan};
use crate::stats::{Partial, Share, State, finish, registry};

struct Plans<'a> {
    work: &'a Work,
    splitting: &'a Splitting,
    deadline: Instant,
    /// One for each plan that was put to the rules. One that they refused has none.
    rulings: Vec<Option<Ruling>>,
    /// What those added to the agent's history.
    summaries: Vec<AddedLine>,
}

pub fn run(
    work: &Work,
    splitting: &Splitting,
    charge: &Charge,
    seed: &Secret,
    trail: &mut Trail,
) -> Result<Outcome, Unsplit> {
    let time = Duration::from_millis(work.request.served.policy().limits.time_ms);
    let deadline = Instant::now() + time;
    let mut plans = Plans {
        work,
        splitting,
        deadline,
        rulings: Vec::new(),
        summaries: Vec::new(),
    };
    let sandbox = &work.request.origin.sandbox;
    let outcome = sandbox.split(&work.task(), charge, seed, deadline, &mut plans);
    rules::keep(&plans.summaries, trail).map_err(Unsplit::Failed)?;
    if !matches!(outcome, Err(Unsplit::Stuck(_))) {
        trail.event.scrutiny = match splitting {
            // Where the log has failed, the entry cannot be written either.
            Splitting::UnderRules => trail
                .keep(json_text(&plans.rulings).as_bytes())
                .ok()
                .map(audit::Scrutiny::Split),
            Splitting::ForSpeed if outcome.is_ok() => Some(audit::Scrutiny::SplitForSpeed),
            Splitting::ForSpeed | Splitting::Rehearsed | Splitting::Replayed(_) => None,
        };
    }
    outcome
}

impl Oracle for Plans<'_> {
    fn answer(&mut self, plan: &Plan) -> Result<Value, Refusal> {
        let served = &self.work.request.served;
        let plan = self.checked(plan)?;
        let ruling = self.ruling(&plan.source)?;
        let scrutiny = match (&ruling, self.splitting) {
            (Some(ruling), _) => Scrutiny::Ruled(ruling),
            (None, Splitting::Rehearsed) => Scrutiny::Nothing,
            (None, _) => Scrutiny::SmallCells,
        };
        let job = Job {
            plan: &plan,
            sets: &served.sets,
            min_cell: served.policy().egress.min_cell,
            deadline: self.deadline,
            guesses: None,
        };
        let disclosed = disclosure::run(&job, scrutiny)?;
        let partial = disclosed.partial();
        let keys = served.egress.check_keys(partial.texts());
        keys.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
        groups(partial)
    }

    fn tells_order(&self) -> bool {
        matches!(self.splitting, Splitting::ForSpeed)
    }

    fn first_row(&mut self, plan: &Plan) -> Result<Option<usize>, Refusal> {
        if !self.tells_order() {
            return Ok(None);
        }
        let program = Program::new(&self.checked(plan)?, &self.work.request.served.table)?;
        Ok(engine::first_row(&program))
    }
}

impl Plans<'_> {
    fn checked(&self, plan: &Plan) -> Result<TypedPlan, Refusal> {
        let typed = registry::check(plan, &self.work.request.served.table.schema)?;
        let charged = self.work.logic.columns();
        if typed.columns.iter().any(|at| !charged.contains(at)) || registry::has_rounds(plan) {
            return Err(Error::invalid("this was not charged for").into());
        }
        Ok(typed)
    }

    fn ruling(&mut self, plan: &Plan) -> Result<Option<Ruling>, Refusal> {
        let schema = &self.work.request.served.table.schema;
        if matches!(self.splitting, Splitting::ForSpeed) {
            return Ok(None);
        }
        let outline = Outline::of(plan, schema).map_err(|it| Error::invalid(it.to_string()))?;
        let ruling = match self.splitting {
            Splitting::Rehearsed => return Ok(None),
            Splitting::Replayed(earlier) => {
                let earlier = earlier.get(self.rulings.len()).cloned().flatten();
                earlier.ok_or_else(|| Error::invalid("the rules refused this").into())
            }
            Splitting::UnderRules | Splitting::ForSpeed => {
                let time = self.deadline.saturating_duration_since(Instant::now());
                rules::rule(self.work, &outline, time).and_then(|ruled| {
                    self.summaries.extend(ruled.added);
                    ruled.ruling
                })
            }
        };
        self.rulings.push(ruling.as_ref().ok().cloned());
        ruling.map(Some)
    }
}

/// Each group's key and values, as a plan's answer would show them. A withheld value is a word.
fn groups(partial: &Partial) -> Result<Value, Refusal> {
    let finished = finish(&Share::only(partial.clone())).map_err(Refusal::fault)?;
    let rows = match finished.result {
        Value::Array(rows) => rows,
        only => vec![only],
    };
    let mut groups = Vec::new();
    for (group, row) in partial.groups.iter().zip(rows) {
        let mut values = Vec::new();
        for (state, output) in group.states.iter().zip(&partial.metrics) {
            values.push(match state {
                State::Withheld => json!("withheld"),
                _ => row[&output.name].clone(),
            });
        }
        groups.push(json!({ "key": group.key, "values": values }));
    }
    Ok(json!({ "groups": groups, "mayLackGroups": partial.lacks_groups() }))
}

//! Answers the plans that JavaScript is split into. Each goes through the rules as if its agent had
//! sent it, so the logic learns nothing that the agent could not.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::joint;
use super::origin::Splitting;
use super::rules;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::util::{json_text, sha256_hex};
use crate::node::audit;
use crate::node::disclosure::{self, AddedLine, Job, Outline, Ruling, Scrutiny};
use crate::node::engine::{self, Program};
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Oracle, Outcome, Unsplit};
use crate::protocol::receipt::{Gives, Step, answer_of};
use crate::query::{Plan, TypedPlan};
use crate::stats::{Share, registry};

pub enum Split {
    Whole(Outcome),
    /// This site's part in one round of a pooled query, and the plan that it gives a share of.
    Step(Step, Option<Plan>),
}

/// What a consortium's JavaScript comes to on the answers so far.
pub enum Next {
    Plan { name: String, plan: Box<TypedPlan> },
    End(Gives),
}

/// Gives the logic of a consortium its answers, and stops it at the first plan that has none.
struct Answered<'a> {
    work: &'a Work,
    next: Option<Next>,
}

struct Plans<'a> {
    work: &'a Work,
    splitting: &'a Splitting,
    deadline: Instant,
    /// One for each plan that was put to the rules. One that they refused has none.
    rulings: Vec<Option<Ruling>>,
    /// What those added to the agent's history.
    summaries: Vec<AddedLine>,
    /// In a pooled query, this site's share of the first plan that had no answer.
    share: Option<Gives>,
    shared: Option<Plan>,
}

pub fn run(
    work: &Work,
    splitting: &Splitting,
    charge: &Charge,
    seed: &Secret,
    trail: &mut Trail,
) -> Result<Split, Unsplit> {
    let time = Duration::from_millis(work.request.served.policy().limits.time_ms);
    let deadline = Instant::now() + time;
    let mut plans = Plans {
        work,
        splitting,
        deadline,
        rulings: Vec::new(),
        summaries: Vec::new(),
        share: None,
        shared: None,
    };
    let sandbox = &work.request.origin.sandbox;
    let outcome = sandbox.split(&work.task(), charge, seed, deadline, &mut plans);
    let outcome = match work.request.answers() {
        Some(answers) => step(outcome, plans.share.take())
            .map(|gives| Split::Step(Step::after(answers, gives), plans.shared.take()))
            .map_err(Unsplit::Failed),
        None => outcome.map(Split::Whole),
    };
    rules::keep(&plans.summaries, trail).map_err(Unsplit::Failed)?;
    if !matches!(outcome, Err(Unsplit::Stuck(_))) {
        trail.event.scrutiny = match splitting {
            // Where the log has failed, the entry cannot be written either.
            Splitting::UnderRules => trail
                .keep(json_text(&plans.rulings).as_bytes())
                .ok()
                .map(audit::Scrutiny::Split),
            Splitting::ForSpeed if outcome.is_ok() || work.request.answers().is_some() => {
                Some(audit::Scrutiny::SplitForSpeed)
            }
            Splitting::ForSpeed | Splitting::Rehearsed | Splitting::Replayed(_) => None,
        };
    }
    outcome
}

/// Runs a consortium's JavaScript up to its next plan. It reads no row.
pub fn next_plan(work: &Work, charge: &Charge, seed: &Secret) -> Result<Next, Refusal> {
    let time = Duration::from_millis(work.request.served.policy().limits.time_ms);
    let mut answered = Answered { work, next: None };
    let sandbox = &work.request.origin.sandbox;
    let outcome = sandbox.split(
        &work.task(),
        charge,
        seed,
        Instant::now() + time,
        &mut answered,
    );
    match answered.next {
        Some(next) => Ok(next),
        None => step(outcome, None).map(Next::End),
    }
}

impl Oracle for Answered<'_> {
    fn answer(&mut self, plan: &Plan) -> Result<Option<Value>, Refusal> {
        let plan = checked(self.work, plan)?;
        let name = sha256_hex(json_text(&plan.source));
        if let Some(answer) = self.work.request.answers().and_then(|it| it.get(&name)) {
            return Ok(Some(answer.clone()));
        }
        joint::check_plan(self.work, &plan)?;
        let plan = Box::new(plan);
        self.next = Some(Next::Plan { name, plan });
        Ok(None)
    }

    fn tells_order(&self) -> bool {
        false
    }

    fn is_pooled(&self) -> bool {
        true
    }

    fn first_row(&mut self, _: &Plan) -> Result<Option<usize>, Refusal> {
        Ok(None)
    }
}

/// A pooled run is stopped at the first plan that it asks of this site, so one that reaches its end
/// has had nothing of the table.
fn step(outcome: Result<Outcome, Unsplit>, share: Option<Gives>) -> Result<Gives, Refusal> {
    match (share, outcome) {
        (Some(share), _) => Ok(share),
        (None, Ok(outcome)) => Ok(Gives::Result(outcome.output?.of_no_rows()?)),
        (None, Err(Unsplit::Stuck(why))) => Ok(Gives::Obstacle(why)),
        (None, Err(Unsplit::Missing(error))) => Err(error.into()),
        (None, Err(Unsplit::Failed(refusal))) => Err(refusal),
    }
}

impl Oracle for Plans<'_> {
    fn answer(&mut self, plan: &Plan) -> Result<Option<Value>, Refusal> {
        let served = &self.work.request.served;
        let plan = checked(self.work, plan)?;
        let name = sha256_hex(json_text(&plan.source));
        let pooled = self.work.request.answers();
        if let Some(answers) = pooled {
            if let Some(answer) = answers.get(&name) {
                return Ok(Some(answer.clone()));
            }
            if !registry::of(&plan.source)?.iter().all(|it| it.pools()) {
                let why = "a rank, or a count of different values, cannot be pooled exactly";
                return Err(Error::invalid(why).into());
            }
        }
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
        let partial = disclosed.partial().clone();
        let keys = served.egress.check_keys(partial.texts());
        keys.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
        if pooled.is_none() {
            let answer = answer_of(&Share::only(partial)).map_err(Refusal::fault)?;
            return Ok(Some(answer));
        }
        self.shared = Some(plan.source);
        self.share = Some(Gives::Share {
            plan: name,
            partial,
        });
        Ok(None)
    }

    fn tells_order(&self) -> bool {
        matches!(self.splitting, Splitting::ForSpeed) && !self.is_pooled()
    }

    fn is_pooled(&self) -> bool {
        self.work.request.answers().is_some()
    }

    fn first_row(&mut self, plan: &Plan) -> Result<Option<usize>, Refusal> {
        if !self.tells_order() {
            return Ok(None);
        }
        let program = Program::new(&checked(self.work, plan)?, &self.work.request.served.table)?;
        Ok(engine::first_row(&program))
    }
}

fn checked(work: &Work, plan: &Plan) -> Result<TypedPlan, Refusal> {
    let typed = registry::check(plan, &work.request.served.table.schema)?;
    let charged = work.logic.columns();
    if typed.columns.iter().any(|at| !charged.contains(at)) || registry::has_rounds(plan) {
        return Err(Error::invalid("this was not charged for").into());
    }
    Ok(typed)
}

impl Plans<'_> {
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

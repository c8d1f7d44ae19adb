//! The third step: decides whether an answer may leave with nobody looking, or must wait for the
//! steward.

use std::fmt;

use super::joint;
use super::order::Order;
use super::origin::{Mode, Serving, Splitting, Withholding};
use super::trail::Trail;
use super::vetted::{Vetted, Work};
use crate::base::error::Error;
use crate::base::util::{clipped, sha256_hex, unix_millis};
use crate::node::disclosure::{Obstacle, Outline};
use crate::node::refusal::Refusal;
use crate::node::steward::{Asking, Clearance, Stage, Waiting};
use crate::stats::ranks::POOLED_QUANTILE;
use crate::stats::registry;

const SHOWN_INPUT_CHARS: usize = 2000;
/// From so many rows on, plans are faster than a loop in the engine.
const ROWS_WORTH_SPLITTING: usize = 100_000;

/// A query that may run, and whose answer is either free to leave or bound for the steward's queue.
pub struct Approved {
    work: Work,
    terms: Terms,
}

pub(super) struct Terms {
    pub scrutiny: Scrutiny,
    /// Why the answer waits for the steward, if it does.
    pub wait: Option<Wait>,
}

/// What a guarded plan is held against.
pub(super) enum Scrutiny {
    Rules(Outline),
    /// A study, whose plans meet the rules as it asks them.
    EachPlan {
        /// The steward has approved it for good, with any plan that the rules cannot judge.
        is_cleared: bool,
    },
    /// The sites of a consortium hold it against the joined table.
    Joined,
    Settled(Withholding),
}

pub(super) enum Wait {
    Asked,
    NotAPlan,
    /// JavaScript, with what kept it from being split into plans.
    NotSplit(String),
    NotPlain(Obstacle),
    /// A study that was found to have such a plan when it was first sent.
    NotPlainEarlier,
    /// The dataset has `require_approval`, and there is no other cause.
    Policy,
}

impl Approved {
    /// Takes the third step.
    pub fn new(vetted: Vetted, trail: &mut Trail) -> Result<Self, Refusal> {
        let mut work = vetted.into_work();
        if work.request.consortium().is_some() {
            joint::check(&mut work)?;
            work.request.check_allowed()?;
            let terms = Terms {
                scrutiny: Scrutiny::Joined,
                wait: None,
            };
            return Ok(Self { work, terms });
        }
        let origin = &work.request.origin;
        let terms = match &origin.mode {
            Mode::Serving(serving) => served_terms(&work, serving, trail)?,
            Mode::Rehearsing => {
                let real = terms(&work, Clearance::None)?;
                trail.would_wait = real.wait.as_ref().map(ToString::to_string);
                Terms::unattended(match real.splitting() {
                    Some(Splitting::UnderRules) => Withholding::Split(Splitting::Rehearsed),
                    _ => Withholding::SmallCells,
                })
            }
            Mode::Replaying(withholding) => Terms::unattended(withholding.clone()),
        };
        work.request.check_allowed()?;
        Ok(Self { work, terms })
    }

    pub(super) fn into_parts(self) -> (Work, Terms) {
        (self.work, self.terms)
    }
}

impl Terms {
    /// How its JavaScript is split into plans, if it is.
    pub(super) fn splitting(&self) -> Option<&Splitting> {
        match (&self.scrutiny, &self.wait) {
            (Scrutiny::Settled(Withholding::Split(splitting)), None) => Some(splitting),
            _ => None,
        }
    }

    fn unattended(withholding: Withholding) -> Self {
        Self {
            scrutiny: Scrutiny::Settled(withholding),
            wait: None,
        }
    }
}

fn served_terms(work: &Work, serving: &Serving, trail: &Trail) -> Result<Terms, Refusal> {
    let request = &work.request;
    let records = &serving.records;
    let id = request.review_id();
    let clearance = records
        .approvals
        .clearance(&asking(work))
        .map_err(Refusal::fault)?;
    let mut terms = terms(work, clearance)?;
    // It could not be split when it was first sent, and is in the queue for that.
    if matches!(terms.splitting(), Some(Splitting::UnderRules))
        && records.approvals.get(&id).is_some()
    {
        terms.wait = Some(Wait::NotAPlan);
    }
    if matches!(terms.scrutiny, Scrutiny::EachPlan { is_cleared: false })
        && records.approvals.get(&id).is_some()
    {
        terms.wait.get_or_insert(Wait::NotPlainEarlier);
    }
    let Some(wait) = &terms.wait else {
        return Ok(terms);
    };
    if request.guesses().is_some() {
        // The steward was told that to release a fit's first round is to release the rest.
        if records
            .audit
            .earlier(&request.first_round())
            .map_err(Refusal::fault)?
            .is_none()
        {
            return Err(Error::invalid(
                "the first round of this fit has not been released; run the query again",
            )
            .into());
        }
        check_no_window(work)?;
        terms.wait = None;
        return Ok(terms);
    }
    match records.approvals.get(&id) {
        Some(waiting)
            if waiting.stage == Stage::Waiting && !records.approvals.was_interrupted(&waiting) =>
        {
            return Err(waiting.refusal(true));
        }
        Some(_) => {}
        None => records
            .approvals
            .check_room(request.caller.agent(), request.caller.is_named())?,
    }
    // A run on a private table would spend its privacy, so there the steward judges the logic
    // alone.
    if matches!(work.order, Order::Private(_)) {
        let waiting = waiting(work, wait, trail).map_err(Refusal::fault)?;
        records.approvals.enqueue(waiting.clone())?;
        return Err(waiting.refusal(false));
    }
    Ok(terms)
}

fn terms(work: &Work, clearance: Clearance) -> Result<Terms, Refusal> {
    let request = &work.request;
    let served = &request.served;
    // The agent has a say in each plan of a pooled study. No approval of its text covers that.
    let is_free = request.caller.is_trusted()
        || (clearance == Clearance::Unattended && request.given().is_none());
    let mut terms = Terms::unattended(Withholding::SmallCells);
    match (&work.order, request.call.query.review) {
        (Order::Private(_), true) => {
            return Err(Error::invalid(
                "a private dataset has no exact answer for its steward to review",
            )
            .into());
        }
        (Order::Private(_), false) => {}
        (Order::Guest | Order::Plan(_) | Order::Study(_), true) => {
            terms = Terms {
                scrutiny: Scrutiny::Settled(Withholding::Nothing),
                wait: Some(Wait::Asked),
            };
        }
        // A tool's code is the steward's own.
        // The agent chooses the answers, and so the plans. No approval of the logic covers that.
        (Order::Guest, false) if request.answers().is_some() && !work.task().is_a_module() => {
            terms = Terms::unattended(Withholding::Split(if request.caller.is_trusted() {
                Splitting::ForSpeed
            } else {
                Splitting::UnderRules
            }));
        }
        (Order::Guest, false) if is_free || served.tool.is_some() => {
            if !work.task().is_a_module() && served.table.rows >= ROWS_WORTH_SPLITTING {
                terms = Terms::unattended(Withholding::Split(Splitting::ForSpeed));
            }
        }
        (Order::Guest, false) if work.task().is_a_module() => terms.wait = Some(Wait::NotAPlan),
        (Order::Guest, false) => {
            terms = Terms::unattended(Withholding::Split(Splitting::UnderRules));
        }
        (Order::Plan(_) | Order::Study(_), false) if request.caller.is_trusted() => {}
        (Order::Study(_), false) => {
            terms.scrutiny = Scrutiny::EachPlan {
                is_cleared: is_free,
            };
        }
        (Order::Plan(plan), false) => match Outline::of(&plan.source, &served.table.schema) {
            Ok(outline) => terms.scrutiny = Scrutiny::Rules(outline),
            Err(_) if is_free => check_no_window(work)?,
            Err(obstacle) => terms.wait = Some(Wait::NotPlain(obstacle)),
        },
    }
    if served.policy().require_approval && clearance == Clearance::None {
        // What waits runs on the rows, so the steward must know that no rule has seen its output.
        let wait = match terms.splitting() {
            Some(Splitting::UnderRules) => Wait::NotAPlan,
            _ => Wait::Policy,
        };
        terms.wait.get_or_insert(wait);
    }
    if matches!(work.order, Order::Guest) && terms.splitting().is_none() {
        work.task().check_size()?;
    }
    Ok(terms)
}

/// The second round of a pooled quantile tells the values in any window that the agent names. No
/// release of the first round covers that.
fn check_no_window(work: &Work) -> Result<(), Refusal> {
    let request = &work.request;
    let metrics = work
        .plan()
        .map(|plan| &plan.metrics[..])
        .unwrap_or_default();
    let guesses = request.guesses().unwrap_or_default().iter();
    let mut windowed = guesses.filter(|guess| !guess.coefficients.is_empty());
    let is_a_quantile = |at: usize| {
        let metric = metrics.get(at);
        metric.is_some_and(|metric| metric.measure.name == POOLED_QUANTILE)
    };
    if request.caller.is_trusted() || !windowed.any(|guess| is_a_quantile(guess.metric)) {
        return Ok(());
    }
    Err(Error::invalid("only a trusted agent may ask for the values around a quantile").into())
}

fn asking(work: &Work) -> Asking {
    let request = &work.request;
    Asking {
        dataset: request.served.name().into(),
        image_id: request.call.query.logic.image_id(),
        agent: request.caller.agent(),
        inputs_hash: sha256_hex(request.call.query.inputs_json()),
        columns: work.columns(),
    }
}

/// The query as the steward's queue shows it, before it has run.
pub(super) fn waiting(work: &Work, wait: &Wait, trail: &Trail) -> crate::Result<Waiting> {
    let request = &work.request;
    let query = &request.call.query;
    let plan = work.plan();
    let mut why = wait.to_string();
    if let (Wait::Asked, Some(plan)) = (wait, plan)
        && let Err(obstacle) = Outline::of(plan, &request.served.table.schema)
    {
        why += &format!(". Besides, at {obstacle}");
    }
    if let Order::Private(mechanism) = &work.order {
        why += &format!(
            ". This query would spend epsilon {}",
            mechanism.cost().epsilon()
        );
    } else if work.is_merged() && plan.is_some_and(registry::has_rounds) {
        why += ". This is the first round of a pooled fit, and to release it lets the later rounds \
             leave unread";
    }
    if let Some(given) = request.given() {
        why += &format!(". It is step {} of a pooled study", given.replies.len() + 1);
    }
    Ok(Waiting {
        id: request.review_id(),
        asking: asking(work),
        named: request.caller.is_named(),
        since: unix_millis(),
        inputs: clipped(&query.inputs_json(), SHOWN_INPUT_CHARS),
        logic: trail.keep(query.logic.source().bytes())?,
        tool: request.call.tool.clone(),
        plan: plan
            .map(|plan| trail.keep(crate::base::util::json_text(plan).as_bytes()))
            .transpose()?,
        why,
        stage: Stage::Waiting,
        run: None,
    })
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => f.write_str(
                "the agent asked for the whole answer, with the cells that the rules withhold",
            ),
            Self::NotAPlan => f.write_str(
                "it is code and not a plan, and no check of an output makes unknown code safe. A \
                 plan, such as `return table.where(r => ..).aggregate({ n: count() })`, needs no \
                 review",
            ),
            Self::NotSplit(why) => write!(
                f,
                "it is code and not a plan, and it could not be split into plans: {why}"
            ),
            Self::NotPlain(obstacle) => obstacle.fmt(f),
            Self::NotPlainEarlier => f.write_str("the rules cannot judge a part of this study"),
            Self::Policy => f.write_str("this dataset's steward approves all new logic"),
        }
    }
}

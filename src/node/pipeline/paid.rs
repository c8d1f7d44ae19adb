//! The fourth step: the budget is charged, on disk, before any row is read.

use std::time::Duration;

use super::approved::{self, Approved, Scrutiny, Terms, Wait};
use super::claims::Claim;
use super::joint;
use super::order::Order;
use super::origin::Splitting;
use super::request::Request;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::util::{json_text, sha256_hex};
use crate::node::ledger::{Charge, Ledger};
use crate::node::private::{Mechanism, former_policy_hashes};
use crate::node::refusal::Refusal;
use crate::node::steward::{HeldRun, Waiting};
use crate::stats::{Partial, registry};
use crate::study::Program;

/// A query on one dataset, and the payment for it. Only this reaches the rows.
pub struct Paid {
    work: Work,
    terms: Terms,
    payment: Payment,
    /// What the agent is told in place of the answer, if that waits for the steward.
    notice: Option<Refusal>,
}

pub(super) enum Payment {
    /// One query on each column that it reads.
    Columns(Charge),
    /// Epsilon and delta. The answer is then stored under this key, and the same query meanwhile
    /// waits for it.
    Privacy {
        charge: Charge,
        key: String,
        _claim: Claim,
    },
    /// The private answer that an earlier charge bought.
    Earlier(Stored),
}

/// A private answer, and when it was made.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Stored {
    pub partial: Partial,
    /// For JavaScript, the answers of its other plans.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further: Vec<Partial>,
    pub ts: u64,
}

impl Paid {
    /// Takes the fourth step.
    pub fn new(approved: Approved, trail: &mut Trail) -> Result<Self, Refusal> {
        let (work, terms) = approved.into_parts();
        let mut notice = None;
        let payment = match (&work.order, &terms.wait) {
            (Order::Private(mechanism), _) => pay_privacy(&work, mechanism, trail)?,
            (Order::Guest | Order::Plan(_) | Order::Study(_), None) => {
                Payment::Columns(pay_columns(&work, trail)?)
            }
            (Order::Guest | Order::Plan(_) | Order::Study(_), Some(wait)) => {
                let waiting = approved::waiting(&work, wait, trail).map_err(Refusal::fault)?;
                let (charge, told) = pay_and_enqueue(&work, waiting, trail)?;
                notice = Some(told);
                Payment::Columns(charge)
            }
        };
        Ok(Self {
            work,
            terms,
            payment,
            notice,
        })
    }

    pub(super) fn notice(&self) -> Option<Refusal> {
        self.notice.clone()
    }

    /// Whether the sites of a consortium answer it together.
    pub(super) fn is_joint(&self) -> bool {
        matches!(self.terms.scrutiny, Scrutiny::Joined)
    }

    /// Its JavaScript and the charge for that, if it is to be split into plans.
    pub(super) fn to_split(&self) -> Option<(&Work, &Splitting, &Charge)> {
        match &self.payment {
            Payment::Columns(_) if matches!(self.work.order, Order::Study(_)) => None,
            Payment::Columns(charge) => Some((&self.work, self.terms.splitting()?, charge)),
            Payment::Privacy { .. } | Payment::Earlier(_) => None,
        }
    }

    /// Its study, if each plan of that must pass the rules to leave unread.
    pub(super) fn to_judge(&self) -> Option<(&Work, &Program)> {
        match (&self.work.order, &self.terms.scrutiny, &self.terms.wait) {
            (Order::Study(program), Scrutiny::EachPlan { is_cleared: false }, None) => {
                Some((&self.work, program))
            }
            _ => None,
        }
    }

    /// Puts a query that was paid for as one that needs no review in the steward's queue.
    pub(super) fn held(mut self, wait: Wait, trail: &Trail) -> Result<Self, Refusal> {
        let request = &self.work.request;
        let records = request.origin.records().ok_or(Refusal::Unavailable)?;
        let approvals = &records.approvals;
        approvals.check_room(request.caller.agent(), request.caller.is_named())?;
        let mut waiting = approved::waiting(&self.work, &wait, trail).map_err(Refusal::fault)?;
        waiting.run = Some(HeldRun {
            question: request.question(),
            rows_hash: request.served.rows_hash.clone(),
            is_charged: true,
            outcome: None,
        });
        self.notice = Some(waiting.refusal(false));
        approvals.enqueue(waiting)?;
        self.terms.wait = Some(wait);
        Ok(self)
    }

    /// How long its logic could run by its own choice. A plan has no such choice.
    pub(super) fn time_to_hide(&self) -> Duration {
        if !matches!(self.work.order, Order::Guest) {
            return Duration::ZERO;
        }
        // JavaScript runs a second time if a habit may have changed its result.
        2 * Duration::from_millis(self.work.request.served.policy().limits.time_ms)
    }

    pub(super) fn into_parts(self) -> (Work, Terms, Payment) {
        (self.work, self.terms, self.payment)
    }
}

fn pay_columns(work: &Work, trail: &mut Trail) -> Result<Charge, Refusal> {
    let request = &work.request;
    let ledger = request.origin.ledger();
    let ticket = request.ticket().unwrap_or_else(|| request.first_round());
    let is_pooled = request.call.pooling.is_some();
    let (has_rounds, is_later) = match &work.order {
        Order::Plan(plan) => (
            is_pooled && registry::has_rounds(&plan.source),
            request.ticket().is_some(),
        ),
        Order::Study(_) => (false, false),
        // JavaScript that turns out not to pool is asked once more, site by site.
        Order::Guest | Order::Private(_) => (
            request.answers().is_some() && !work.task().is_a_module(),
            is_pooled && request.answers().is_none_or(|answers| !answers.is_empty()),
        ),
    };
    let is_bought = is_later && ledger.has_fit(request.caller.agent(), &ticket);
    let charge = if is_bought {
        ledger.resume_fit(&request.caller, &ticket)?
    } else if request.consortium().is_some() && joint::was_paid_for(trail)? {
        charge_columns(work, &request.origin.free)?
    } else {
        charge_columns(work, ledger)?
    };
    if has_rounds && (!is_bought || ticket != request.first_round()) {
        ledger.open_fit(&request.caller, &charge, request.first_round());
    }
    if let Some(next) = request.next_ticket() {
        ledger.open_step(&request.caller, &charge, next);
    }
    trail.paid(&charge);
    Ok(charge)
}

/// Under `require_approval`, what the steward refuses costs nothing, so it is charged when it is
/// fetched.
fn pay_and_enqueue(
    work: &Work,
    mut waiting: Waiting,
    trail: &mut Trail,
) -> Result<(Charge, Refusal), Refusal> {
    let request = &work.request;
    let origin = &request.origin;
    let records = origin.records().ok_or(Refusal::Unavailable)?;
    // A run that a stop of the node cut short was paid for then.
    let was_charged = records
        .approvals
        .get(&waiting.id)
        .and_then(|earlier| earlier.run)
        .is_some_and(|run| run.is_charged);
    // A later step of a pooled study was paid for with the first.
    let was_charged = was_charged
        || request
            .ticket()
            .is_some_and(|ticket| records.ledger.resume_fit(&request.caller, &ticket).is_ok());
    let is_put_off = request.served.policy().require_approval && !was_charged;
    if is_put_off {
        check_columns(work)?;
    }
    let charge = charge_columns(
        work,
        if was_charged || is_put_off {
            &origin.free
        } else {
            &records.ledger
        },
    )?;
    trail.paid(&charge);
    waiting.run = Some(HeldRun {
        question: request.question(),
        rows_hash: request.served.rows_hash.clone(),
        is_charged: !is_put_off,
        outcome: None,
    });
    let notice = waiting.refusal(false);
    records.approvals.enqueue(waiting)?;
    Ok((charge, notice))
}

fn charge_columns(work: &Work, ledger: &Ledger) -> Result<Charge, Refusal> {
    let served = &work.request.served;
    ledger.charge_columns(
        &work.request.caller,
        &served.account,
        &served.policy().budget,
        &work.fields(),
    )
}

/// Refuses what could not be paid for now.
fn check_columns(work: &Work) -> Result<(), Refusal> {
    let request = &work.request;
    let left = request
        .origin
        .budget_of(&request.caller, &request.served)
        .columns;
    match work
        .fields()
        .into_iter()
        .find(|field| left.get(&field.name) == Some(&0))
    {
        Some(field) => {
            let limit = request.served.policy().budget.queries(field.budget_tier());
            Err(Refusal::ColumnSpent {
                column: field.name.clone(),
                tier: field.budget_tier(),
                limit,
            })
        }
        None => Ok(()),
    }
}

/// A stored answer is one agent's, so that nobody learns what others have asked. It outlives a
/// change of the rows, since its loss would show that change for nothing.
fn pay_privacy(work: &Work, mechanism: &Mechanism, trail: &mut Trail) -> Result<Payment, Refusal> {
    let request = &work.request;
    let (origin, served) = (&request.origin, &request.served);
    // The plan of a study depends on more than its text.
    let plan = work
        .step_plan()
        .map(|plan| sha256_hex(json_text(&(plan, &served.manifest.site))));
    let answer_key = |policy_hash: &str| {
        let key = answer_key(request, policy_hash);
        plan.as_ref()
            .map_or(key.clone(), |plan| sha256_hex(key + plan))
    };
    let key = answer_key(&served.policy_hash) + &mechanism.variant();
    let claim = origin.claims.claim(&key);
    if let Some(serving) = origin.serving() {
        let former = former_policy_hashes(&served.manifest.columns, served.policy());
        let hashes = [&served.policy_hash].into_iter().chain(&former);
        let others = hashes.map(|policy_hash| answer_key(policy_hash));
        for key in [key.clone()].into_iter().chain(others) {
            let stored = serving.answers.get(&key);
            if let Some(stored) = stored.map_err(Refusal::fault)? {
                return Ok(Payment::Earlier(stored));
            }
        }
    }
    let charge = origin.ledger().charge_privacy(
        &request.caller,
        &served.lineage,
        &served.policy().budget,
        mechanism.cost(),
    )?;
    trail.paid(&charge);
    trail.event.epsilon = Some(mechanism.cost().epsilon());
    Ok(Payment::Privacy {
        charge,
        key,
        _claim: claim,
    })
}

fn answer_key(request: &Request, policy_hash: &str) -> String {
    let query = request.call.query.digest();
    sha256_hex(json_text(&(
        request.caller.agent(),
        request.served.name(),
        policy_hash,
        query,
    )))
}

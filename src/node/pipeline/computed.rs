//! The fifth step: the logic runs on the rows. A guarded plan's numbers go through the disclosure rules here.

use std::time::{Duration, Instant};

use super::approved::{Scrutiny, Terms};
use super::order::Order;
use super::origin::{Mode, Withholding};
use super::paid::{Paid, Payment, Stored};
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::{Error, Parameter};
use crate::base::keys::Secret;
use crate::base::util::{json_text, unix_millis};
use crate::node::audit;
use crate::node::disclosure::{self, Disclosed, Job, Outline, Ruling, Subject};
use crate::node::ledger::Charge;
use crate::node::private::{self, Mechanism};
use crate::node::refusal::Refusal;
use crate::node::sandbox::Outcome;
use crate::query::TypedPlan;
use crate::stats::Partial;

/// What a run gave, or how it failed. Neither has left the node.
pub struct Computed {
    work: Work,
    waits: bool,
    product: Result<Product, Refusal>,
}

pub(super) enum Product {
    /// With the seed for the noise on a small table.
    Guest(Outcome, Secret),
    Exact(Disclosed),
    Private {
        stored: Stored,
        repeated: bool,
    },
}

impl Computed {
    /// Takes the fifth step.
    pub fn new(paid: Paid, trail: &mut Trail) -> Self {
        let (work, terms, payment) = paid.into_parts();
        Self {
            product: run(&work, &terms, payment, trail),
            waits: terms.wait.is_some(),
            work,
        }
    }

    pub(super) fn waits(&self) -> bool {
        self.waits
    }

    pub(super) fn into_parts(self) -> (Work, Result<Product, Refusal>) {
        (self.work, self.product)
    }
}

fn run(
    work: &Work,
    terms: &Terms,
    payment: Payment,
    trail: &mut Trail,
) -> Result<Product, Refusal> {
    let origin = &work.request.origin;
    Ok(match (&work.order, payment) {
        (Order::Guest, Payment::Columns(charge)) => {
            let outcome =
                origin
                    .sandbox
                    .run(&work.task(), charge, &guarded_seed(work, "guest", trail))?;
            Product::Guest(outcome, guarded_seed(work, "noise", trail))
        }
        (Order::Plan(plan), Payment::Columns(_)) => {
            Product::Exact(run_plan(work, plan, terms, trail)?)
        }
        (
            Order::Private(mechanism),
            Payment::Privacy {
                charge,
                key,
                _claim,
            },
        ) => {
            let partial =
                run_private(work, mechanism, charge, &fresh_seed(work, "privacy", trail))?;
            let stored = Stored {
                partial,
                ts: unix_millis(),
            };
            if let Some(serving) = origin.serving() {
                serving.answers.put(&key, &stored).map_err(Refusal::fault)?;
            }
            Product::Private {
                stored,
                repeated: false,
            }
        }
        (Order::Private(_), Payment::Earlier(stored)) => Product::Private {
            stored,
            repeated: true,
        },
        (Order::Private(_), Payment::Columns(_))
        | (Order::Guest | Order::Plan(_), Payment::Privacy { .. } | Payment::Earlier(_)) => {
            return Err(Refusal::fault("a query was paid for in the other mode"));
        }
    })
}

/// The audit log keeps the nonce, so that whoever also has the node's key can replay the run.
fn fresh_seed(work: &Work, purpose: &str, trail: &Trail) -> Secret {
    work.request
        .served
        .secret
        .derive(&[purpose, &trail.nonce].map(str::as_bytes))
}

fn guarded_seed(work: &Work, purpose: &str, trail: &Trail) -> Secret {
    let served = &work.request.served;
    if !served.policy().noise.deterministic {
        return fresh_seed(work, purpose, trail);
    }
    served.secret.derive(
        &[
            purpose,
            &served.dataset_hash,
            &work.request.call.query.digest(),
        ]
        .map(str::as_bytes),
    )
}

fn run_plan(
    work: &Work,
    plan: &TypedPlan,
    terms: &Terms,
    trail: &mut Trail,
) -> Result<Disclosed, Refusal> {
    let request = &work.request;
    let policy = request.served.policy();
    let time = Duration::from_millis(policy.limits.time_ms);
    let withholding = match &terms.scrutiny {
        Scrutiny::Rules(outline) => Withholding::Ruled(rule(work, outline, time, trail)?),
        Scrutiny::Settled(withholding) => withholding.clone(),
    };
    let scrutiny = match &withholding {
        Withholding::Ruled(ruling) => {
            let kept = trail.keep(json_text(ruling).as_bytes());
            // Where the log has failed, the entry cannot be written either, and that decides what happens.
            trail.event.scrutiny = kept.ok().map(audit::Scrutiny::Ruled);
            disclosure::Scrutiny::Ruled(ruling)
        }
        Withholding::SmallCells => disclosure::Scrutiny::SmallCells,
        Withholding::Nothing => {
            trail.event.scrutiny = Some(audit::Scrutiny::Nothing);
            disclosure::Scrutiny::Nothing
        }
    };
    let job = Job {
        plan,
        sets: &request.served.sets,
        min_cell: policy.egress.min_cell,
        deadline: Instant::now() + time,
        guesses: request
            .call
            .pooling
            .as_ref()
            .map(|_| request.guesses().unwrap_or_default()),
    };
    disclosure::run(&job, scrutiny)
}

fn rule(
    work: &Work,
    outline: &Outline,
    time: Duration,
    trail: &mut Trail,
) -> Result<Ruling, Refusal> {
    let request = &work.request;
    let served = &request.served;
    let serving = request.origin.serving().ok_or(Refusal::Unavailable)?;
    let subject = Subject {
        agent: request.caller.agent(),
        dataset: served.name(),
        rows_hash: &served.rows_hash,
        sets: &served.sets,
        key: &served.secret.derive(&[b"rows"]),
        min_cell: served.policy().egress.min_cell,
    };
    let ruled = serving.summaries.rule(
        &subject,
        outline,
        request.guesses().unwrap_or_default(),
        time,
    )?;
    if let Some(added) = ruled.added {
        trail.event.summaries = Some(audit::SummaryLine {
            line: trail.keep(added.line.as_bytes()).map_err(Refusal::fault)?,
            file: added.file,
            end: added.end,
        });
    }
    ruled.ruling
}

fn run_private(
    work: &Work,
    mechanism: &Mechanism,
    charge: Charge,
    seed: &Secret,
) -> Result<Partial, Refusal> {
    let start = Instant::now();
    let (origin, served) = (&work.request.origin, &work.request.served);
    let partial = mechanism.run(&work.task(), served, &origin.sandbox, &charge, seed);
    match (&origin.mode, mechanism) {
        (Mode::Serving(_), _) => private::hold(start, mechanism.duration(&served.policy().privacy)),
        // Blocks fail in silence, so this is the one place where an analyst can learn why.
        (Mode::Rehearsing, Mechanism::Blocks(_)) => check_declared_outputs(work, charge)?,
        (Mode::Rehearsing | Mode::Replaying(_), _) => {}
    }
    partial
}

fn check_declared_outputs(work: &Work, charge: Charge) -> Result<(), Refusal> {
    let output = work
        .request
        .origin
        .sandbox
        .run(&work.task(), charge, &Secret::new([0; 32]))?
        .output?;
    let bounds = &work.request.call.query.bounds;
    match bounds
        .keys()
        .zip(output.declared_numbers(bounds))
        .find(|(_, number)| number.is_none())
    {
        Some((key, _)) => {
            let message = format!("the bounds declare `{key}`, and the result has no such number");
            Err(Error::invalid(message).hint(Parameter::Bounds).into())
        }
        None => Ok(()),
    }
}

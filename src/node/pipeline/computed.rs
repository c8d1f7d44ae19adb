//! The fifth step: the logic runs on the rows. A guarded plan's numbers go through the disclosure
//! rules here.

use std::time::{Duration, Instant};

use super::approved::{Scrutiny, Terms, Wait};
use super::joint;
use super::order::Order;
use super::origin::{Mode, Splitting, Withholding};
use super::paid::{Paid, Payment, Stored};
use super::split::{Next, Split};
use super::study::{self, Judging, Stop};
use super::trail::Trail;
use super::vetted::Work;
use super::{proving, rules, split};
use crate::base::error::{Code, Error, Parameter};
use crate::base::keys::Secret;
use crate::base::util::{json_text, unix_millis};
use crate::node::audit;
use crate::node::disclosure::{self, Disclosed, Job, Outline, Ruling};
use crate::node::ledger::Charge;
use crate::node::private::{self, Mechanism};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Outcome, Unsplit};
use crate::protocol::receipt::{Gives, Step};
use crate::protocol::sums::MaskedShare;
use crate::query::{Plan, TypedPlan};
use crate::stats::Partial;
use crate::study::{Program, Report};

/// What a run gave, or how it failed. Neither has left the node.
pub struct Computed {
    work: Work,
    waits: bool,
    product: Result<Product, Refusal>,
}

pub(super) enum Attempt {
    Ran(Box<Computed>),
    /// It has a place in the steward's queue, and has yet to run. With what the agent is told.
    Held(Box<Paid>, Refusal),
}

pub(super) enum Product {
    /// With the seed for the noise on a small table.
    Guest(Outcome, Secret),
    Exact(Disclosed),
    Study(Report),
    /// With the plan that it gives an open share of.
    Step(Step, Option<Plan>),
    Masked(Box<MaskedShare>),
    Private {
        stored: Stored,
        repeated: bool,
        /// In a consortium, what leaves in place of the stored answer.
        masked: Option<Box<MaskedShare>>,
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

    /// Takes the fifth step with the other sites of a consortium. It gives up its `turn` before it
    /// waits for them, or two agents could each hold a site that the other needs.
    pub(super) fn jointly(paid: Paid, trail: &mut Trail, turn: impl Sized) -> Self {
        let (work, _, payment) = paid.into_parts();
        Self {
            product: run_jointly(&work, payment, trail, turn),
            waits: false,
            work,
        }
    }

    /// Takes the fifth step, unless the answer waits. JavaScript may turn out to wait only now.
    pub(super) fn attempt(paid: Paid, trail: &mut Trail) -> Result<Attempt, Refusal> {
        if let Some(notice) = paid.notice() {
            return Ok(Attempt::Held(Box::new(paid), notice));
        }
        if let Some((work, program)) = paid.to_judge() {
            let product = match study::run(work, program, Judging::Rules, trail) {
                Ok(report) => Ok(Product::Study(report)),
                Err(Stop::Refused(refusal)) => Err(refusal),
                Err(Stop::NotPlain(obstacle)) => {
                    return Self::attempt(paid.held(Wait::NotPlain(obstacle), trail)?, trail);
                }
            };
            return Ok(Attempt::Ran(Box::new(Self {
                work: paid.into_parts().0,
                waits: false,
                product,
            })));
        }
        let Some((work, splitting, charge)) = paid.to_split() else {
            return Ok(Attempt::Ran(Box::new(Self::new(paid, trail))));
        };
        let seed = guarded_seed(work, "guest", trail);
        let product = match (split::run(work, splitting, charge, &seed, trail), splitting) {
            (Ok(Split::Step(step, plan)), _) => Ok(Product::Step(step, plan)),
            (Err(Unsplit::Failed(refusal)), _) => Err(refusal),
            (outcome, Splitting::Rehearsed) => {
                if let Err(Unsplit::Stuck(why)) = outcome {
                    trail.would_wait = Some(Wait::NotSplit(why).to_string());
                }
                return Ok(Attempt::Ran(Box::new(Self::new(paid, trail))));
            }
            (Ok(Split::Whole(outcome)), _) => {
                Ok(Product::Guest(outcome, guarded_seed(work, "noise", trail)))
            }
            (Err(Unsplit::Stuck(why)), _) if work.task().check_size().is_err() => {
                let message = format!(
                    "this table is too large for a sandbox to hold those columns, and the logic \
                     could not be split into plans: {why}"
                );
                Err(Error::new(Code::TooLarge, message).into())
            }
            (Err(Unsplit::Missing(_)), Splitting::ForSpeed) if work.task().check_size().is_ok() => {
                return Ok(Attempt::Ran(Box::new(Self::new(paid, trail))));
            }
            (Err(Unsplit::Missing(error)), _) => Err(error.into()),
            (Err(Unsplit::Stuck(_)), Splitting::ForSpeed) => {
                return Ok(Attempt::Ran(Box::new(Self::new(paid, trail))));
            }
            (Err(Unsplit::Stuck(why)), _) => {
                return Self::attempt(paid.held(Wait::NotSplit(why), trail)?, trail);
            }
        };
        Ok(Attempt::Ran(Box::new(Self {
            work: paid.into_parts().0,
            waits: false,
            product,
        })))
    }

    pub(super) fn waits(&self) -> bool {
        self.waits
    }

    pub(super) fn into_parts(self) -> (Work, Result<Product, Refusal>) {
        (self.work, self.product)
    }
}

impl Product {
    /// The proof of its share, as JSON, if it has a share and a proof was asked for.
    pub(super) fn prove(&mut self, work: &Work) -> Result<Option<String>, Refusal> {
        let (plan, share) = match (self, &work.order) {
            (Self::Exact(disclosed), Order::Plan(plan)) => {
                (&plan.source, disclosed.for_restating())
            }
            (
                Self::Step(
                    Step {
                        gives: Gives::Share { partial, .. },
                        ..
                    },
                    Some(plan),
                ),
                _,
            ) => (&*plan, partial),
            _ => return Ok(None),
        };
        proving::prove(&work.request, work.place.as_ref(), plan, share)
    }
}

fn run_jointly(
    work: &Work,
    payment: Payment,
    trail: &mut Trail,
    turn: impl Sized,
) -> Result<Product, Refusal> {
    match (&work.order, payment, work.request.answers()) {
        (Order::Plan(plan), Payment::Columns(_), _) => {
            drop(turn);
            Ok(Product::Masked(joint::share(work, plan, trail)?.into()))
        }
        (Order::Guest, Payment::Columns(charge), Some(answers)) => {
            let next = split::next_plan(work, &charge, &guarded_seed(work, "guest", trail))?;
            drop(turn);
            let gives = match next {
                Next::End(gives) => gives,
                Next::Plan { name, plan } => Gives::Masked {
                    plan: name,
                    share: joint::share(work, &plan, trail)?.into(),
                },
            };
            Ok(Product::Step(Step::after(answers, gives), None))
        }
        (Order::Private(mechanism), payment, _) => {
            let (stored, repeated) = stored_answer(work, mechanism, payment, trail)?;
            drop(turn);
            Ok(Product::Private {
                masked: Some(joint::private_share(work, &stored.partial, trail)?.into()),
                stored,
                repeated,
            })
        }
        _ => Err(Refusal::fault("a consortium was to run what it cannot sum")),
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
        _ if matches!(terms.scrutiny, Scrutiny::Joined) => {
            return Err(Refusal::fault("a consortium's site was to answer alone"));
        }
        (Order::Guest, _) if matches!(terms.splitting(), Some(Splitting::UnderRules)) => {
            return Err(Refusal::fault(
                "logic that must be split was to get the rows",
            ));
        }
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
        (Order::Study(program), Payment::Columns(_)) => {
            Product::Study(run_study(work, program, terms, trail)?)
        }
        (Order::Private(mechanism), payment) => {
            let (stored, repeated) = stored_answer(work, mechanism, payment, trail)?;
            Product::Private {
                stored,
                repeated,
                masked: None,
            }
        }
        (
            Order::Guest | Order::Plan(_) | Order::Study(_),
            Payment::Privacy { .. } | Payment::Earlier(_),
        ) => {
            return Err(Refusal::fault("a query was paid for in the other mode"));
        }
    })
}

/// The answer to a private query, and whether it was stored before.
fn stored_answer(
    work: &Work,
    mechanism: &Mechanism,
    payment: Payment,
    trail: &Trail,
) -> Result<(Stored, bool), Refusal> {
    match payment {
        Payment::Privacy {
            charge,
            key,
            _claim,
        } => {
            let seed = fresh_seed(work, "privacy", trail);
            let mut partials = run_private(work, mechanism, charge, &seed)?.into_iter();
            let stored = Stored {
                partial: partials.next().ok_or(Refusal::Unavailable)?,
                further: partials.collect(),
                ts: unix_millis(),
            };
            if let Some(serving) = work.request.origin.serving() {
                serving.answers.put(&key, &stored).map_err(Refusal::fault)?;
            }
            Ok((stored, false))
        }
        Payment::Earlier(stored) => Ok((stored, true)),
        Payment::Columns(_) => Err(Refusal::fault("a query was paid for in the other mode")),
    }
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

fn run_study(
    work: &Work,
    program: &Program,
    terms: &Terms,
    trail: &mut Trail,
) -> Result<Report, Refusal> {
    let judging = match &terms.scrutiny {
        Scrutiny::EachPlan { is_cleared } if *is_cleared || terms.wait.is_some() => {
            Judging::RulesWherePlain
        }
        Scrutiny::Settled(Withholding::SmallCells) => Judging::SmallCells,
        Scrutiny::Settled(Withholding::Nothing) => Judging::Nothing,
        Scrutiny::Settled(Withholding::Split(Splitting::Replayed(rulings))) => {
            Judging::Replayed(rulings)
        }
        _ => Judging::Rules,
    };
    study::run(work, program, judging, trail).map_err(|stop| match stop {
        Stop::Refused(refusal) => refusal,
        Stop::NotPlain(obstacle) => Error::invalid(obstacle.to_string()).into(),
    })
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
        Scrutiny::EachPlan { .. } | Scrutiny::Joined => {
            return Err(Refusal::fault("a plan was taken for a study or a sum"));
        }
    };
    let scrutiny = match &withholding {
        Withholding::Ruled(ruling) => {
            let kept = trail.keep(json_text(ruling).as_bytes());
            // Where the log has failed, the entry cannot be written either, and that decides what
            // happens.
            trail.event.scrutiny = kept.ok().map(audit::Scrutiny::Ruled);
            disclosure::Scrutiny::Ruled(ruling)
        }
        Withholding::Split(_) => return Err(Refusal::fault("a plan was to be split")),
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
        guesses: work.round(),
    };
    disclosure::run(&job, scrutiny)
}

fn rule(
    work: &Work,
    outline: &Outline,
    time: Duration,
    trail: &mut Trail,
) -> Result<Ruling, Refusal> {
    let ruled = rules::rule(work, outline, time)?;
    rules::keep(ruled.added.as_slice(), trail)?;
    ruled.ruling
}

fn run_private(
    work: &Work,
    mechanism: &Mechanism,
    charge: Charge,
    seed: &Secret,
) -> Result<Vec<Partial>, Refusal> {
    let start = Instant::now();
    let (origin, served) = (&work.request.origin, &work.request.served);
    let partials = mechanism.run(&work.task(), served, &origin.sandbox, &charge, seed);
    match (&origin.mode, mechanism) {
        (Mode::Serving(_), _) => private::hold(start, mechanism.duration(&served.policy().privacy)),
        // Blocks fail in silence, so this is the one place where an analyst can learn why.
        (Mode::Rehearsing, Mechanism::Blocks(_)) => check_declared_outputs(work, charge)?,
        (Mode::Rehearsing | Mode::Replaying(_), _) => {}
    }
    partials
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

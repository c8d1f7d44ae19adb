//! The steps that every query takes, whatever its logic and whichever front end sent it.

use std::time::{Duration, Instant};

use super::order::Order;
use super::release::{Product, Release, Stored};
use super::retry::Claim;
use super::trail::Trail;
use super::{Audience, Origin};
use crate::base::error::{Error, Result};
use crate::base::keys::Secret;
use crate::base::util::{json_text, sha256_hex, unix_millis};
use crate::node::admission::{Asker, Caller, still_allowed};
use crate::node::disclosure;
use crate::node::egress::Released;
use crate::node::engine::Program;
use crate::node::ledger::Charge;
use crate::node::private::{self, Mechanism};
use crate::node::refusal::Refusal;
use crate::node::sandbox::Task;
use crate::node::served::Served;
use crate::protocol::budget::Budget;
use crate::protocol::receipt::{Issued, Journal};
use crate::protocol::wire::{Answer, Call};
use crate::query::TypedPlan;
use crate::stats::Partial;
use crate::stats::registry;

/// What lets a query be answered.
enum Payment<'a> {
    Charged(Charge),
    /// For a private answer, which is then stored under this key. The same query meanwhile waits for it.
    ToStore(Charge, String, Claim<'a>),
    /// The private answer that an earlier charge bought.
    Stored(Stored),
}

impl Origin {
    /// Takes a query through the pipeline. `key` seals its receipt.
    pub fn answer(&self, asker: Asker, call: &Call, key: &Secret) -> Result<Answer> {
        self.answer_along(Trail::new(asker.peer, call), asker, key)
    }

    pub(super) fn answer_along<'a>(
        &'a self,
        mut trail: Trail<'a>,
        asker: Asker,
        key: &Secret,
    ) -> Result<Answer> {
        let served = self.find(&trail.call.dataset);
        let private = served
            .as_ref()
            .is_ok_and(|served| served.policy().is_private());
        let detailed = self.audience == Audience::Rehearsal
            || (self.audience != Audience::Production && !private);
        let answered = served.and_then(|served| self.pipeline(asker, &served, key, &mut trail));
        answered.map_err(|refusal| self.record_refusal(&mut trail, refusal, detailed))
    }

    fn pipeline<'a>(
        &'a self,
        asker: Asker,
        served: &Served,
        key: &Secret,
        trail: &mut Trail<'a>,
    ) -> Result<Answer, Refusal> {
        let caller = self.admit(asker, served, trail)?;
        let (served, call) = served.bind(trail.call)?;
        let sign = |journal: &Journal, released: &Released| {
            Issued::new(
                journal,
                call.query.inputs_json(),
                released.text(),
                key,
                &self.identity,
            )
        };
        let (issued, console) = match self.earlier_outcome(&caller, trail)? {
            Some((journal, released)) => (sign(&journal, &released), Vec::new()),
            None => {
                // Identities cost nothing, so all strangers share the turns of one agent.
                let turn = self.gate.enter(if caller.is_named() {
                    caller.agent()
                } else {
                    self.identity.peer_id()
                })?;
                let vetted = self.sandbox.vet(&call.query, &served.table.schema)?;
                let task = served.task(&call.query, &vetted);
                let order = Order::new(&task, served, &self.sandbox)?;
                trail.vetted(served, &task);
                self.approve(&caller, served, trail)?;
                let allowed = || still_allowed(&caller, asker.peer, served.name(), self.grants());
                allowed()?;
                let payment = self.charge(&caller, served, &call, &task, &order)?;
                if let Payment::Charged(charge) | Payment::ToStore(charge, ..) = &payment {
                    trail.event.counters.clone_from(charge.counters());
                }
                trail.paid(!matches!(payment, Payment::Stored(_)), &order);
                let product = self.run(served, &call, &task, &order, payment, &trail.nonce);
                let show_console = self.audience != Audience::Production;
                let release = product
                    .and_then(|product| Release::new(product, served, &call, &task, show_console));
                drop(turn);
                let release = allowed().and(release)?;
                let journal = release.journal(served, &call, &task, asker.peer, &caller);
                let Release {
                    released, console, ..
                } = release;
                (
                    self.record_answer(trail, &journal, &released, |journal| {
                        sign(journal, &released)
                    })?,
                    console,
                )
            }
        };
        Ok(Answer {
            issued: issued.map_err(Refusal::fault)?,
            budget: self.budget_of(&caller, served),
            console,
        })
    }

    fn admit(&self, asker: Asker, served: &Served, trail: &mut Trail) -> Result<Caller, Refusal> {
        let (call, caller) = (
            trail.call,
            self.admission
                .admit(asker, served.name(), &served.allow, self.grants()),
        );
        trail.admitted(served, caller.as_ref().ok());
        let caller = caller?.asking(&call.request_hash);
        // The rounds of one fit count as one request.
        if !later_round(call).is_some_and(|ticket| self.ledger().has_fit(caller.agent(), &ticket)) {
            self.admission.count(&caller, Instant::now())?;
        }
        self.check_log(&caller).map(|()| caller)
    }

    fn charge(
        &self,
        caller: &Caller,
        served: &Served,
        call: &Call,
        task: &Task,
        order: &Order,
    ) -> Result<Payment<'_>, Refusal> {
        let limits = &served.policy().budget;
        let charge = match (order, later_round(call)) {
            (Order::Private(mechanism), _) => {
                let key = answer_key(caller, served, call);
                let claim = self.in_hand.claim(&key);
                if let Some(stored) = self.answers.get(&key).map_err(Refusal::fault)? {
                    return Ok(Payment::Stored(stored));
                }
                let paid = self.ledger().charge_privacy(
                    caller,
                    &served.lineage,
                    limits,
                    mechanism.cost(),
                )?;
                return Ok(Payment::ToStore(paid, key, claim));
            }
            (Order::Plan(_), Some(ticket)) => self.ledger().resume_fit(caller, &ticket)?,
            _ => {
                let fields = served.fields(task.vetted.columns());
                let charge =
                    self.ledger()
                        .charge_columns(caller, &served.account, limits, &fields)?;
                if let Some(ticket) = ticket(call).filter(
                    |_| matches!(order, Order::Plan(plan) if registry::has_rounds(&plan.source)),
                ) {
                    self.ledger().open_fit(caller, &charge, ticket);
                }
                charge
            }
        };
        Ok(Payment::Charged(charge))
    }

    fn run<'a>(
        &self,
        served: &Served,
        call: &Call,
        task: &Task,
        order: &'a Order,
        payment: Payment,
        nonce: &str,
    ) -> Result<Product<'a>, Refusal> {
        // The audit log keeps the nonce, so that whoever also has the node's key can replay the run.
        let fresh = |purpose: &str| served.secret.derive(&[purpose, nonce].map(str::as_bytes));
        Ok(match (order, payment) {
            (Order::Guest, Payment::Charged(paid)) => {
                let run = &call.query.digest();
                let [guest, noise] =
                    ["guest", "noise"].map(|purpose| match served.policy().noise.deterministic {
                        true => served
                            .secret
                            .derive(&[purpose, &served.dataset_hash, run].map(str::as_bytes)),
                        false => fresh(purpose),
                    });
                Product::Guest(self.sandbox.run(task, paid, &guest)?, noise)
            }
            (Order::Plan(plan), Payment::Charged(paid)) => {
                Product::Exact(run_plan(plan, task, call, paid)?)
            }
            (Order::Private(mechanism), Payment::ToStore(paid, key, _claim)) => {
                let partial = self.run_private(mechanism, served, task, paid, &fresh("privacy"))?;
                let stored = Stored {
                    partial,
                    ts: unix_millis(),
                };
                self.answers.put(&key, &stored).map_err(Refusal::fault)?;
                Product::Private {
                    stored,
                    mechanism,
                    repeated: false,
                }
            }
            (Order::Private(mechanism), Payment::Stored(stored)) => Product::Private {
                stored,
                mechanism,
                repeated: true,
            },
            _ => return Err(Refusal::fault("a query was paid for in the other mode")),
        })
    }

    fn run_private(
        &self,
        mechanism: &Mechanism,
        served: &Served,
        task: &Task,
        paid: Charge,
        seed: &Secret,
    ) -> Result<Partial, Refusal> {
        let start = Instant::now();
        let partial = mechanism.run(task, served, &self.sandbox, &paid, seed);
        if self.records.is_some() {
            private::hold(start, mechanism.duration(&served.policy().privacy));
        } else if let (Mechanism::Blocks(_), Audience::Rehearsal) = (mechanism, self.audience) {
            // Blocks fail in silence, so this is the one place where an analyst can learn why.
            let output = self
                .sandbox
                .run(task, paid, &Secret::new([0; 32]))?
                .output?;
            let bounds = &task.query.bounds;
            if let Some((key, _)) = bounds
                .keys()
                .zip(output.declared_numbers(bounds))
                .find(|(_, x)| x.is_none())
            {
                return Err(Error::invalid(format!(
                    "--bounds declares `{key}`, and the result has no such number"
                ))
                .into());
            }
        }
        partial
    }

    pub(super) fn budget_of(&self, caller: &Caller, served: &Served) -> Budget {
        let (agent, limits) = (caller.agent(), &served.policy().budget);
        match served.policy().is_private() {
            true => self.ledger().privacy_left(agent, &served.lineage, limits),
            false => self.ledger().columns_left(
                agent,
                &served.account,
                limits,
                &served.manifest.columns.0,
            ),
        }
    }
}

/// Runs a guarded plan: one round of it for a pooled query, or else all the rounds that its fits need.
fn run_plan(plan: &TypedPlan, task: &Task, call: &Call, _paid: Charge) -> Result<Partial, Refusal> {
    let deadline = Instant::now() + Duration::from_millis(task.policy.limits.time_ms);
    let program = Program::new(plan, task.table)?;
    let guesses = call
        .pooling
        .as_ref()
        .map(|pooling| pooling.guesses.as_deref().unwrap_or_default());
    disclosure::run(&program, guesses, task.policy.egress.min_cell, deadline)
}

/// Names a pooled query, so that its later rounds can be of no other logic or dataset.
fn ticket(call: &Call) -> Option<String> {
    Some(json_text(&(
        &call.dataset,
        call.query.digest(),
        hex::encode(call.pooling.as_ref()?.id),
    )))
}

fn later_round(call: &Call) -> Option<String> {
    call.pooling
        .as_ref()?
        .guesses
        .as_ref()
        .and_then(|_| ticket(call))
}

/// A stored answer is one agent's, so that nobody learns what others have asked. It outlives a change of the rows,
/// since its loss would show that change for nothing.
fn answer_key(caller: &Caller, served: &Served, call: &Call) -> String {
    sha256_hex(json_text(&(
        caller.agent(),
        served.name(),
        &served.policy_hash,
        call.query.digest(),
    )))
}

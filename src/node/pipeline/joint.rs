//! A query to a consortium's dataset. It takes the same steps as any other, and in place of a
//! share of its own this site gives a masked one.

use std::time::Duration;

use super::order::Order;
use super::rules;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::Error;
use crate::base::shape::SITE;
use crate::base::util::json_text;
use crate::node::consortium::own_table;
use crate::node::disclosure::joined::{self, Inquiry, Memory, Notes};
use crate::node::private::Mechanism;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{MaskedShare, Release};
use crate::query::{TypedPlan, texts_of};
use crate::stats::Partial;

/// Sites whose rules differ must not take one another's totals for their own.
const RULES_REVISION: u32 = 2;
/// How often a query that was paid for may be sent again for nothing. Each is a run, with its
/// entry in the audit log.
const FREE_TRIES: u32 = 16;

/// Refuses, before any charge, whatever could show this site's own figures.
pub fn check(work: &mut Work) -> Result<(), Error> {
    if let Order::Private(Mechanism::Plan(plan)) = &mut work.order {
        plan.join()?;
    }
    let request = &work.request;
    if request.call.query.review {
        return Err(Error::invalid(
            "no steward sees a consortium's answer, so none can review it",
        ));
    }
    if request.guesses().is_some() {
        return Err(Error::invalid(
            "a consortium's sites make a fit's rounds among themselves, and take no guess",
        ));
    }
    if let (Some(step), Some(consortium)) = (&work.step, request.consortium()) {
        let is_a_name = !request.served.shape.has_own_site;
        if step.each_site || (is_a_name && step.plan.columns().contains(SITE)) {
            return Err(consortium.needs_consent("a query by `site`"));
        }
    }
    match &work.order {
        Order::Plan(plan) => check_plan(work, plan),
        Order::Guest if request.answers().is_some() && !work.task().is_a_module() => Ok(()),
        Order::Private(Mechanism::Plan(_)) => Ok(()),
        Order::Private(_) => Err(Error::invalid(
            "a private consortium answers only plans and studies",
        )),
        Order::Guest | Order::Study(_) => Err(Error::invalid(
            "a consortium answers plans, studies, and JavaScript that splits into plans. Other \
             logic would run on one site's rows, and show its own figures",
        )),
    }
}

pub fn check_plan(work: &Work, plan: &TypedPlan) -> Result<(), Error> {
    let request = &work.request;
    joined::check_plan(
        &plan.source,
        &request.served.sets,
        request.caller.is_trusted(),
    )
}

/// Whether the same query was paid for here, on the same rows. Its masks are gone, so it must run
/// again, whether a site dropped out or the agent only wants the answer once more.
pub fn was_paid_for(trail: &mut Trail) -> Result<bool, Refusal> {
    let Some(name) = trail.event.request.clone() else {
        return Ok(false);
    };
    let tries = trail
        .look_up(&name)?
        .map(|it| it.entry.event.free_try.unwrap_or(0) + 1);
    trail.event.free_try = tries.filter(|tries| *tries <= FREE_TRIES);
    Ok(trail.event.free_try.is_some())
}

/// Takes this site through the sum of one plan.
pub fn share(work: &Work, plan: &TypedPlan, trail: &mut Trail) -> Result<MaskedShare, Refusal> {
    let request = &work.request;
    let served = &request.served;
    let policy = served.policy();
    let consortium = policy.consortium.as_ref().ok_or(Refusal::Unavailable)?;
    let serving = request.origin.serving().ok_or(Refusal::Unavailable)?;
    let key = served.secret.derive(&[b"rows"]);
    let subject = rules::subject(work, &key);
    let inquiry = Inquiry {
        plan,
        own: own_table(served, &key),
        consortium,
        is_trusted: request.caller.is_trusted(),
        time: Duration::from_millis(policy.limits.time_ms),
    };
    let query = request.call.query.digest();
    let context = json_text(&(RULES_REVISION, subject.agent, query, &plan.source));
    let sitting = trail.sitting.as_mut().ok_or(Refusal::Unavailable)?;
    let mut begun = sitting.begin(served, context.as_bytes())?;
    let line = begun.line;
    line.while_latest(|| begun.memory.refresh(&serving.summaries, &subject))?;
    let mut decided =
        begun.confer(|room, known, memory| joined::decide(&inquiry, memory, known, room))?;
    let candidates = decided.candidates();
    let keys = candidates.iter().flat_map(|it| texts_of(&it.key));
    let checked = served.egress.check_keys(keys);
    checked.map_err(|reason| Refusal::EgressViolation(reason.into()))?;
    let Notes { told, confirmation } = std::mem::take(&mut decided.notes);
    let note_id = told.as_ref().map(|note| note.id());
    let mut added = Vec::new();
    let mut store = |note: Option<_>, memory: &mut Memory| {
        let store = |note| memory.store(note, &serving.summaries, &subject);
        added.extend(line.while_latest(|| note.map(store).transpose())?);
        Ok::<_, Refusal>(())
    };
    let share = store(told, begun.memory)
        .and_then(|()| begun.confer(|room, _, _| room.wait_for_all()))
        .and_then(|()| store(confirmation, begun.memory))
        .and_then(|()| begun.confer(|room, _, _| decided.answer(&inquiry, room)));
    let share = share.and_then(|answer| {
        let release = Release {
            site: served.manifest.peer,
            consortium,
            min_cell: policy.egress.min_cell,
            answer,
            candidates,
            meaning: &note_id.unwrap_or_default(),
        };
        line.while_latest(|| Ok(MaskedShare::new(begun.sum, release)?))
    });
    rules::keep(&added, trail)?;
    share
}

/// Takes this site through the sum of a private plan, to which it has this noisy answer.
pub fn private_share(
    work: &Work,
    own: &Partial,
    trail: &mut Trail,
) -> Result<MaskedShare, Refusal> {
    let request = &work.request;
    let served = &request.served;
    let (Order::Private(Mechanism::Plan(plan)), Some(consortium)) =
        (&work.order, request.consortium())
    else {
        return Err(Refusal::Unavailable);
    };
    // Tallies add up only if each site has laid them out alike.
    let keys = Vec::from_iter(own.groups.iter().map(|group| &group.key));
    let context = json_text(&(
        RULES_REVISION,
        request.call.query.digest(),
        &own.metrics,
        keys,
    ));
    let sitting = trail.sitting.as_mut().ok_or(Refusal::Unavailable)?;
    let mut begun = sitting.begin(served, context.as_bytes())?;
    let (answer, candidates) = begun.confer(|room, _, _| plan.add_up(own, room))?;
    let release = Release {
        site: served.manifest.peer,
        consortium,
        min_cell: served.policy().egress.min_cell,
        answer,
        candidates,
        meaning: &[],
    };
    Ok(MaskedShare::new(begun.sum, release)?)
}

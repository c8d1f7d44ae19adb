//! Puts what a run gave before the steward, in place of sending it.

use serde_json::json;

use super::egress::Output;
use super::order::Order;
use super::trail::Trail;
use super::vetted::Work;
use crate::base::error::Result;
use crate::base::util::json_text;
use crate::node::audit::Kept;
use crate::node::disclosure;
use crate::node::refusal::Refusal;
use crate::node::steward::{HeldOutcome, HeldOutput};

/// If this fails, the run counts as cut short, and is made again when its agent next asks.
pub fn hold(work: &Work, output: Result<Output, Refusal>, trail: &mut Trail) -> Result<()> {
    let request = &work.request;
    let Some(records) = request.origin.records() else {
        return Ok(());
    };
    let output = match output {
        Ok(output) => HeldOutput::Answer {
            answer: output.keep(trail)?,
            people: people(work, trail)?,
        },
        Err(refusal) => HeldOutput::Failure {
            told: refusal
                .clone()
                .told(request.origin.tells_details(&request.served)),
            cause: refusal.told(true).to_string(),
        },
    };
    if trail.event.summaries.is_some() {
        trail.record_aside("held", json!({ "id": request.review_id() }))?;
    }
    let outcome = HeldOutcome {
        nonce: trail.nonce.clone(),
        scrutiny: trail.event.scrutiny.clone(),
        output,
    };
    records.approvals.finish(&request.review_id(), outcome)
}

/// For a plan, how many people each of its numbers rests on.
fn people(work: &Work, trail: &Trail) -> Result<Option<Kept>> {
    let Order::Plan(plan) = &work.order else {
        return Ok(None);
    };
    let Ok(people) = disclosure::people_by_cell(plan, &work.request.served.sets) else {
        return Ok(None);
    };
    trail.keep(json_text(&people).as_bytes()).map(Some)
}

//! Holds a plan against the disclosure rules, and against all that its agent was told before.

use std::time::Duration;

use super::trail::Trail;
use super::vetted::Work;
use crate::base::keys::Secret;
use crate::node::audit::SummaryLine;
use crate::node::disclosure::{AddedLine, Outline, Ruled, Subject};
use crate::node::refusal::Refusal;

pub fn rule(work: &Work, outline: &Outline, time: Duration) -> Result<Ruled, Refusal> {
    let request = &work.request;
    let serving = request.origin.serving().ok_or(Refusal::Unavailable)?;
    let key = request.served.secret.derive(&[b"rows"]);
    let subject = subject(work, &key);
    serving
        .summaries
        .rule(&subject, outline, work.round(), time)
}

/// `key` keys the hashes of the rows.
pub fn subject<'a>(work: &'a Work, key: &'a Secret) -> Subject<'a> {
    let request = &work.request;
    let served = &request.served;
    Subject {
        agent: request.caller.agent(),
        dataset: served.name(),
        rows_hash: &served.rows_hash,
        sets: &served.sets,
        key,
        min_cell: served.policy().egress.min_cell,
    }
}

/// Has the request's entry keep what its rulings added to the agent's history.
pub fn keep(added: &[AddedLine], trail: &mut Trail) -> Result<(), Refusal> {
    let Some(last) = added.last() else {
        return Ok(());
    };
    let lines: Vec<_> = added.iter().map(|it| it.line.as_str()).collect();
    let kept = trail.keep(lines.join("\n").as_bytes());
    trail.event.summaries = Some(SummaryLine {
        line: kept.map_err(Refusal::fault)?,
        file: last.file.clone(),
        end: last.end,
    });
    Ok(())
}

//! The sixth step: the bytes that may leave. They are a run's own, or those of an earlier run that
//! the agent has had already, or that the steward has released.

use serde_json::json;

use super::admitted::Admitted;
use super::computed::Computed;
use super::egress::{self, Output};
use super::held;
use super::request::Request;
use super::trail::Trail;
use crate::base::error::{Code, Context, Error};
use crate::base::util::unix_millis;
use crate::node::audit::{self, Hashed};
use crate::node::refusal::Refusal;
use crate::node::steward::{HeldOutput, Records, Stage, Waiting};
use crate::protocol::receipt::Journal;

/// An output that may go to its agent, once it is recorded.
pub struct Released {
    request: Request,
    output: Output,
    source: Source,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Run,
    /// The same request came before, and its answer's entry is in the log.
    Retry,
    /// The same question was answered before, on the same rows.
    Repeat,
    Review,
}

/// What an admitted query comes to before it is vetted.
pub(super) enum Lookup {
    Found(Box<Released>),
    New(Box<Admitted>),
}

impl Released {
    /// Takes the sixth step. An answer that waits goes to the steward's queue here, and no further.
    pub fn new(computed: Computed, trail: &mut Trail) -> Result<Self, Refusal> {
        let waits = computed.waits();
        let (work, product) = computed.into_parts();
        let output = product.and_then(|product| egress::pass(&work, product));
        if waits {
            held::hold(&work, output, trail).map_err(Refusal::fault)?;
            return Err(Refusal::Unavailable);
        }
        work.request.check_allowed()?;
        Ok(Self {
            output: output?,
            request: work.request,
            source: Source::Run,
        })
    }

    /// Finds the outcome that a query already has. One of the same that is still running is waited
    /// for.
    pub(super) fn look_up(admitted: Admitted, trail: &mut Trail) -> Result<Lookup, Refusal> {
        let request = admitted.request();
        let found = match request.origin.records() {
            Some(records) => earlier(request, records, trail)?,
            None => None,
        };
        Ok(match found {
            Some((output, source)) => Lookup::Found(Box::new(Self {
                request: admitted.into_request(),
                output,
                source,
            })),
            None => Lookup::New(Box::new(admitted)),
        })
    }

    pub(super) fn into_parts(self) -> (Request, Output, Source) {
        (self.request, self.output, self.source)
    }
}

fn earlier(
    request: &Request,
    records: &Records,
    trail: &mut Trail,
) -> Result<Option<(Output, Source)>, Refusal> {
    if let Some(output) = retried(request, records, trail)? {
        return Ok(Some((output, Source::Retry)));
    }
    let image_id = request.call.query.logic.image_id();
    if request.call.tool.is_none()
        && records
            .approvals
            .is_rejected(request.served.name(), &image_id)
    {
        return Err(Refusal::Rejected);
    }
    if request.consortium().is_some() {
        return Ok(None);
    }
    let id = request.review_id();
    trail.claim(&id);
    if request.guesses().is_none()
        && let Some(waiting) = records.approvals.get(&id)
        && let Some(output) = reviewed(request, records, waiting, trail)?
    {
        return Ok(Some((output, Source::Review)));
    }
    // A private answer is stored by itself, and outlives a change of the rows.
    if request.served.policy().is_private() {
        return Ok(None);
    }
    let question = request.question();
    let first = trail.look_up(&question)?;
    trail.event.question = Some(question);
    let Some((entry, answer)) =
        first.and_then(|first| Some((first.entry.clone(), first.entry.event.answer?)))
    else {
        return Ok(None);
    };
    trail.event.detail = Some(json!({ "repeat_of": entry.seq }));
    trail.event.columns = entry.event.columns;
    trail.event.rows_hash = entry.event.rows_hash;
    Ok(Some((
        for_this_request(request, read(records, answer)?),
        Source::Repeat,
    )))
}

fn retried(
    request: &Request,
    records: &Records,
    trail: &mut Trail,
) -> Result<Option<Output>, Refusal> {
    let Some(name) = request.caller.request() else {
        return Ok(None);
    };
    trail.event.request = Some(name.into());
    // What a consortium's site gave before is under masks that are gone.
    if request.consortium().is_some() {
        return Ok(None);
    }
    trail.claim(name);
    let Some(Hashed { entry, hash, .. }) = trail.look_up(name)? else {
        return Ok(None);
    };
    let Some(answer) = entry.event.answer else {
        let told = entry
            .event
            .detail
            .and_then(|detail| serde_json::from_value::<Error>(detail).ok());
        // That it waits is no outcome.
        if told
            .as_ref()
            .is_some_and(|told| told.code() == Code::ApprovalRequired)
        {
            return Ok(None);
        }
        trail.event.detail = Some(json!({ "retry_of": entry.seq }));
        return Err(told.map_or(Refusal::Unavailable, Refusal::Public));
    };
    trail.event.detail = Some(json!({ "retry_of": entry.seq }));
    let mut output = read(records, answer)?;
    output.journal.audit_hash = Some(hash);
    // Two PeerIDs with one client's token share their requests, and a receipt names the one that
    // gets it.
    output.journal.agent = request.peer;
    Ok(Some(output))
}

/// What the steward has decided of this query, if anything.
fn reviewed(
    request: &Request,
    records: &Records,
    waiting: Waiting,
    trail: &mut Trail,
) -> Result<Option<Output>, Refusal> {
    match waiting.stage {
        Stage::Waiting => return Ok(None),
        Stage::Refused => return Err(Refusal::AnswerRefused),
        Stage::Released => {}
    }
    let run = waiting
        .run
        .and_then(|run| Some((run.outcome.clone()?, run)));
    let Some((outcome, run)) = run else {
        // Only its logic was approved, so it runs now.
        records
            .approvals
            .fetch(&waiting.id)
            .map_err(Refusal::fault)?;
        return Ok(None);
    };
    let served = &request.served;
    let mut fields = Vec::new();
    for name in &waiting.asking.columns {
        fields.extend(served.manifest.columns.field(name));
    }
    let ledger = if run.is_charged {
        &request.origin.free
    } else {
        &records.ledger
    };
    let charge = ledger.charge_columns(
        &request.caller,
        &served.account,
        &served.policy().budget,
        &fields,
    )?;
    trail.charged(&charge);
    if !records
        .approvals
        .fetch(&waiting.id)
        .map_err(Refusal::fault)?
    {
        return Err(Refusal::AnswerRefused);
    }
    trail.event.columns = waiting.asking.columns;
    trail.event.rows_hash = Some(run.rows_hash);
    trail.event.nonce = Some(outcome.nonce);
    trail.event.scrutiny = outcome.scrutiny;
    match outcome.output {
        HeldOutput::Failure { told, .. } => Err(Refusal::Public(told)),
        HeldOutput::Answer { answer, .. } => {
            if request.call.pooling.is_some() {
                records
                    .ledger
                    .open_fit(&request.caller, &charge, run.question.clone());
            }
            if let Some(next) = request.next_ticket() {
                records.ledger.open_step(&request.caller, &charge, next);
            }
            trail.event.question = Some(run.question);
            trail.event.detail = Some(json!({ "released": waiting.id }));
            Ok(Some(for_this_request(request, read(records, answer)?)))
        }
    }
}

fn read(records: &Records, answer: audit::Answer) -> Result<Output, Refusal> {
    let journal = serde_json::from_value(answer.journal).context("a stored journal is unreadable");
    let text = |kept| {
        let bytes = records.audit.folder.fetch(kept).map_err(Refusal::fault)?;
        let text = String::from_utf8(bytes).context("a stored answer is unreadable");
        text.map_err(Refusal::fault)
    };
    Ok(Output {
        text: text(&answer.output)?,
        proof: answer.proof.as_ref().map(text).transpose()?,
        journal: journal.map_err(Refusal::fault)?,
        console: Vec::new(),
    })
}

fn for_this_request(request: &Request, output: Output) -> Output {
    let journal = Journal {
        request_hash: request.call.request_hash.clone(),
        agent: request.peer,
        ts: unix_millis(),
        ..output.journal
    };
    Output { journal, ..output }
}

//! The last step: the answer's entry goes into the audit log. Receipts are signed here, and nowhere
//! else.

use serde_json::json;

use super::egress::Output;
use super::released::{Released, Source};
use super::trail::Trail;
use crate::node::audit::{self, ANSWERED, Event};
use crate::node::refusal::Refusal;
use crate::protocol::receipt::{Issued, Journal};
use crate::protocol::wire::Answer;

/// A signed answer whose entry is on disk.
pub struct Recorded(Answer);

impl Recorded {
    /// Takes the last step. The receipt names the entry, and is signed while that is on its way to
    /// the disk.
    pub fn new(released: Released, trail: &mut Trail) -> Result<Self, Refusal> {
        let (
            request,
            Output {
                text,
                journal,
                console,
            },
            source,
        ) = released.into_parts();
        let key = trail.key.clone();
        let sign = |journal: &Journal| {
            Issued::new(
                journal,
                request.call.query.inputs_json(),
                &text,
                &key,
                &request.origin.identity,
            )
        };
        let issued = if source == Source::Retry {
            trail.report("retried");
            trail.write(|| Ok(trail.event.clone()), |_| ())?;
            sign(&journal)
        } else {
            trail.event.outcome = ANSWERED.into();
            let entry = || {
                let answer = audit::Answer {
                    journal: json!(journal),
                    output: trail.keep(text.as_bytes())?,
                };
                Ok(Event {
                    answer: Some(answer),
                    ..trail.evidence()?
                })
            };
            let signed = trail.write(entry, |hash| {
                sign(&Journal {
                    audit_hash: Some(hash),
                    ..journal.clone()
                })
            })?;
            trail.report(ANSWERED);
            signed.unwrap_or_else(|| sign(&journal))
        };
        let budget = request.origin.budget_of(&request.caller, &request.served);
        Ok(Self(Answer {
            issued: issued.map_err(Refusal::fault)?,
            budget,
            console,
        }))
    }

    /// What is sent to the agent.
    pub fn into_answer(self) -> Answer {
        self.0
    }
}

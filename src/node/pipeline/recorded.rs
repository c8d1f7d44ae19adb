//! The last step: the answer's entry goes into the audit log. Receipts are signed here, and nowhere
//! else.

use super::released::{Released, Source};
use super::trail::Trail;
use crate::node::audit::{ANSWERED, Event};
use crate::node::refusal::Refusal;
use crate::protocol::receipt::{Issued, Journal};
use crate::protocol::wire::Answer;

/// A signed answer whose entry is on disk.
pub struct Recorded(Answer);

impl Recorded {
    /// Takes the last step. The receipt names the entry, and is signed while that is on its way to
    /// the disk.
    pub fn new(released: Released, trail: &mut Trail) -> Result<Self, Refusal> {
        let (request, output, source) = released.into_parts();
        let journal = &output.journal;
        let key = trail.key.clone();
        let sign = |journal: &Journal| {
            Issued::new(
                journal,
                request.call.query.inputs_json(),
                &output.text,
                &key,
                &request.origin.identity,
            )
        };
        let issued = if source == Source::Retry {
            trail.report("retried");
            trail.write(|| Ok(trail.event.clone()), |_| ())?;
            sign(journal)
        } else {
            trail.event.outcome = ANSWERED.into();
            let entry = || {
                Ok(Event {
                    answer: Some(output.keep(trail)?),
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
            signed.unwrap_or_else(|| sign(journal))
        };
        let budget = request.origin.budget_of(&request.caller, &request.served);
        Ok(Self(Answer {
            issued: Issued {
                proof: output.proof,
                ..issued.map_err(Refusal::fault)?
            },
            budget,
            console: output.console,
        }))
    }

    /// What is sent to the agent.
    pub fn into_answer(self) -> Answer {
        self.0
    }
}

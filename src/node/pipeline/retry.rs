//! A request that comes again gets the outcome that it had.

use std::collections::HashSet;
use std::sync::{Condvar, Mutex, PoisonError};

use serde_json::json;

use super::Origin;
use super::trail::Trail;
use crate::base::error::{Context, Error, Result};
use crate::base::util::lock;
use crate::node::admission::Caller;
use crate::node::audit;
use crate::node::egress::Released;
use crate::node::refusal::Refusal;
use crate::protocol::receipt::Journal;

/// The requests that are running.
#[derive(Default)]
pub struct InHand {
    requests: Mutex<HashSet<String>>,
    changed: Condvar,
}

pub struct Claim<'a>(&'a InHand, String);

impl Origin {
    /// The outcome that this request had before, if it is a retry. A first try that is still running is waited for.
    pub(super) fn earlier_outcome<'a>(
        &'a self,
        caller: &Caller,
        trail: &mut Trail<'a>,
    ) -> Result<Option<(Journal, Released)>, Refusal> {
        let (Some(records), Some(request)) = (&self.records, caller.request()) else {
            return Ok(None);
        };
        (trail.claim, trail.event.request) =
            (Some(self.in_hand.claim(request)), Some(request.into()));
        let earlier = match records.audit.earlier(request) {
            Err(_) if self.carry_on_in_memory => None,
            earlier => earlier.map_err(Refusal::fault)?,
        };
        let Some(audit::Hashed { entry, hash, .. }) = earlier else {
            return Ok(None);
        };
        trail.event.detail = Some(json!({ "retry_of": entry.seq }));
        let Some(answer) = entry.event.answer else {
            let told = entry
                .event
                .detail
                .and_then(|detail| serde_json::from_value::<Error>(detail).ok());
            return Err(told.map_or(Refusal::Unavailable, Refusal::Public));
        };
        let stored = || {
            let journal: Journal =
                serde_json::from_value(answer.journal).context("a stored journal is unreadable")?;
            let text = String::from_utf8(records.audit.folder.fetch(&answer.output)?)
                .context("a stored answer is unreadable")?;
            let released = Released::again(text, journal.form, journal.noisy);
            // Two PeerIDs with one client's token share their requests, and a receipt names the one that gets it.
            Ok((
                Journal {
                    audit_hash: Some(hash),
                    agent: trail.event.agent.unwrap_or(journal.agent),
                    ..journal
                },
                released,
            ))
        };
        let stored = stored().map_err(|error: Error| Refusal::fault(error))?;
        self.report(trail, "retried");
        self.write(trail, |_| Ok(trail.event.clone()))?;
        Ok(Some(stored))
    }
}

impl InHand {
    /// Waits until nobody else has `request`.
    pub fn claim(&self, request: &str) -> Claim<'_> {
        let waited = self
            .changed
            .wait_while(lock(&self.requests), |requests| requests.contains(request));
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .insert(request.into());
        Claim(self, request.into())
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.0.requests).remove(&self.1);
        self.0.changed.notify_all();
    }
}

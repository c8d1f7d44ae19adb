//! What a request leaves behind: its audit entry, its log line and its count.

use std::sync::Arc;
use std::time::Instant;

use libp2p::PeerId;
use serde_json::{Value, json};

use super::claims::Claim;
use super::origin::Origin;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::util::{clipped, lock, unix_millis};
use crate::node::admission::Caller;
use crate::node::audit::{self, Event, Hashed, Kept, Quota};
use crate::node::consortium::Sitting;
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::sandbox::Task;
use crate::node::served::Served;
use crate::protocol::wire::Call;

/// What is known of a request so far.
pub struct Trail {
    pub(super) origin: Arc<Origin>,
    /// As it came.
    pub(super) call: Arc<Call>,
    /// Seals the receipt.
    pub(super) key: Secret,
    pub(super) nonce: String,
    pub(super) event: Event,
    /// In a dry run: why the real answer would wait.
    pub(super) would_wait: Option<String>,
    /// If the request is a consortium's sum: its way to the other sites.
    pub(super) sitting: Option<Sitting>,
    /// Whether the steward named the caller, once it is admitted.
    named: Option<bool>,
    tells_details: bool,
    start: Instant,
    /// Held until the outcome is recorded, so that the same request finds it.
    claims: Vec<Claim>,
}

impl Trail {
    pub(super) fn new(origin: &Arc<Origin>, agent: PeerId, call: &Call, key: &Secret) -> Self {
        let event = Event {
            agent: Some(agent),
            tool: call.tool.as_ref().map(|tool| clipped(tool, 64)),
            image_id: call.tool.is_none().then(|| call.query.logic.image_id()),
            ..Event::default()
        };
        Self {
            origin: Arc::clone(origin),
            call: Arc::new(call.clone()),
            key: key.clone(),
            nonce: hex::encode(rand::random::<[u8; 16]>()),
            event,
            would_wait: None,
            sitting: None,
            named: None,
            tells_details: false,
            start: Instant::now(),
            claims: Vec::new(),
        }
    }

    /// The trail of the part of this request that goes on after its reply.
    pub(super) fn fork(&self) -> Self {
        let event = &self.event;
        let event = Event {
            agent: event.agent,
            client: event.client.clone(),
            dataset: event.dataset.clone(),
            tool: event.tool.clone(),
            image_id: event.image_id.clone(),
            rows_hash: event.rows_hash.clone(),
            ..Event::default()
        };
        Self {
            origin: Arc::clone(&self.origin),
            call: Arc::clone(&self.call),
            key: self.key.clone(),
            nonce: self.nonce.clone(),
            event,
            would_wait: None,
            sitting: None,
            claims: Vec::new(),
            ..*self
        }
    }

    pub(super) fn admitted(&mut self, served: &Served, caller: Option<&Caller>) {
        self.event.dataset = Some(served.name().into());
        self.event.client = caller.and_then(Caller::client).cloned();
        self.named = caller.map(Caller::is_named);
        self.tells_details = self.origin.tells_details(served);
    }

    pub(super) fn vetted(&mut self, served: &Served, task: &Task) {
        self.event.columns = served
            .fields(task.vetted.columns())
            .iter()
            .map(|field| field.name.clone())
            .collect();
        self.event.image_id = Some(task.query.logic.image_id());
        self.event.rows_hash = Some(served.rows_hash.clone());
    }

    /// The logic is about to run under `charge`.
    pub(super) fn paid(&mut self, charge: &Charge) {
        self.charged(charge);
        self.event.ran = true;
        self.event.nonce = Some(self.nonce.clone());
    }

    pub(super) fn charged(&mut self, charge: &Charge) {
        self.event.counters.clone_from(charge.counters());
    }

    pub(super) fn claim(&mut self, name: &str) {
        self.claims.push(self.origin.claims.claim(name));
    }

    /// Refuses, before any charge, what could not be recorded.
    pub(super) fn check_log(&self) -> Result<(), Refusal> {
        let Some(serving) = self.origin.serving() else {
            return Ok(());
        };
        let audit = &serving.records.audit;
        if !serving.carry_on_in_memory {
            audit.check().map_err(Refusal::fault)?;
        }
        if self.named == Some(true) || audit.has_room(Quota::StrangerServed) {
            return Ok(());
        }
        Err(audit.no_room_for_strangers().into())
    }

    /// The entry of a recent request or question.
    pub(super) fn look_up(&self, name: &str) -> Result<Option<Hashed>, Refusal> {
        let Some(serving) = self.origin.serving() else {
            return Ok(None);
        };
        match serving.records.audit.earlier(name) {
            Err(_) if serving.carry_on_in_memory => Ok(None),
            found => found.map_err(Refusal::fault),
        }
    }

    /// Stores `bytes` where an entry can name them.
    pub(super) fn keep(&self, bytes: &[u8]) -> Result<Kept> {
        let records = self
            .origin
            .records()
            .ok_or_else(|| Error::local("nothing is kept here"))?;
        records.audit.keep(bytes, self.quota())
    }

    /// The entry, with all that a replay needs.
    pub(super) fn evidence(&self) -> Result<Event> {
        let logic = if self.call.tool.is_none() {
            self.keep_if_run(self.call.query.logic.source().bytes())?
        } else {
            None
        };
        Ok(Event {
            logic,
            terms: self.keep_if_run(self.call.terms.as_bytes())?,
            ..self.event.clone()
        })
    }

    /// Gives what the agent is told. That a run failed is an outcome too, and leaves only after its
    /// entry.
    pub(super) fn refuse(&mut self, refusal: Refusal) -> Error {
        let is_a_poll = matches!(refusal, Refusal::Waits { again: true, .. });
        let plain = refusal.clone().told(false);
        if let Refusal::NotAllowed(agent) = &refusal {
            let dataset = self.event.dataset.as_deref();
            self.event.detail = Some(self.origin.not_allowed(*agent, dataset));
        }
        let told = refusal.told(self.tells_details);
        let outcome = plain.code().to_string();
        let origin = Arc::clone(&self.origin);
        let Some(records) = origin.records() else {
            return told;
        };
        if is_a_poll {
            origin.metrics.count(&self.call.dataset, &outcome, None);
            records.audit.count_unrecorded(outcome);
            return told;
        }
        self.report(&outcome);
        self.event
            .detail
            .get_or_insert_with(|| json!(plain.untrusted(plain.code(), 1000)));
        if self.event.nonce.is_some() {
            return self
                .write(|| self.evidence(), |_| ())
                .map_or_else(|fault| fault.told(false), |_| told);
        }
        let turned_away =
            self.named.is_none() || matches!(plain.code(), Code::RateLimited | Code::Busy);
        let logic = audit::inline(self.call.query.logic.source().bytes())
            .filter(|_| !turned_away && self.call.tool.is_none());
        let event = Event {
            logic,
            ..self.event.clone()
        };
        match self.named {
            Some(true) if !turned_away => _ = self.write(|| Ok(event), |_| ()),
            Some(true) => records.audit.mention(event, Quota::KnownTurnedAway),
            _ => origin.mention(event),
        }
        told
    }

    /// Records something of a request that is not its outcome.
    pub(super) fn record_aside(&self, outcome: &str, detail: Value) -> Result<()> {
        let event = Event {
            outcome: outcome.into(),
            detail: Some(detail),
            ..self.event.clone()
        };
        self.write(|| Ok(event), |_| ())
            .map(drop)
            .map_err(|refusal| refusal.told(true))
    }

    /// Adds an entry, and gives what `meanwhile` made of its hash once it is on disk. Gives nothing
    /// where there is no log, or the steward has chosen to go on without it.
    pub(super) fn write<T>(
        &self,
        event: impl FnOnce() -> Result<Event>,
        meanwhile: impl FnOnce(String) -> T,
    ) -> Result<Option<T>, Refusal> {
        let Some(serving) = self.origin.serving() else {
            return Ok(None);
        };
        let audit = &serving.records.audit;
        let event = event().inspect_err(|error| {
            // The charge gets its entry, if a bare one still fits. More runs would be charged and
            // never answered.
            _ = audit.record(
                Event {
                    outcome: Code::Unavailable.to_string(),
                    detail: None,
                    ..self.event.clone()
                },
                None,
            );
            audit.give_up(error);
        });
        let recorded = event.and_then(|event| audit.record_while(event, self.quota(), meanwhile));
        if let (Some(request), Some(_)) = (&self.event.request, &self.event.nonce) {
            serving.records.ledger.settle(request);
        }
        match recorded {
            Err(error) if serving.carry_on_in_memory => {
                tracing::error!(
                    "{error}. Under `on_store_error = \"memory\"` this request goes without an \
                     entry"
                );
                audit.count_unrecorded(self.event.outcome.clone());
                Ok(None)
            }
            recorded => recorded.map(Some).map_err(Refusal::fault),
        }
    }

    pub(super) fn report(&mut self, outcome: &str) {
        self.event.outcome = outcome.into();
        let (Some(agent), Some(_)) = (self.event.agent, self.origin.serving()) else {
            return;
        };
        let dataset = self.event.dataset.as_deref().unwrap_or_default();
        let logic = self.event.tool.as_ref().or(self.event.image_id.as_ref());
        self.origin
            .metrics
            .count(dataset, outcome, Some(self.start.elapsed()));
        // What costs a stranger nothing must not fill the log.
        if self.event.ran || self.named == Some(true) {
            tracing::info!(%agent, dataset, logic, "{outcome}");
        } else {
            tracing::debug!(%agent, dataset, logic, "{outcome}");
        }
    }

    fn quota(&self) -> Option<Quota> {
        (self.named != Some(true)).then_some(Quota::StrangerServed)
    }

    /// An answer that was given before is free, so it may take no file. The first entry has what
    /// this one lacks.
    fn keep_if_run(&self, bytes: &[u8]) -> Result<Option<Kept>> {
        if self.event.nonce.is_some() {
            self.keep(bytes).map(Some)
        } else {
            Ok(audit::inline(bytes))
        }
    }
}

impl Origin {
    /// Records a refusal of something that never became a query, and gives it back.
    pub(super) fn turn_away(&self, agent: PeerId, error: Error) -> Error {
        let outcome = error.code().to_string();
        tracing::debug!(%agent, "{outcome}");
        self.metrics.count("", &outcome, None);
        let detail = if error == Refusal::NotAllowed(agent).told(false) {
            self.not_allowed(agent, None)
        } else {
            json!(error.untrusted(error.code(), 200))
        };
        self.mention(Event {
            agent: Some(agent),
            outcome,
            detail: Some(detail),
            ..Event::default()
        });
        error
    }

    /// The detail of such a refusal: what the agent is told, and the cause, which it is not.
    fn not_allowed(&self, agent: PeerId, dataset: Option<&str>) -> Value {
        let mut detail = json!(Refusal::NotAllowed(agent).told(false));
        let cause = self
            .grants()
            .cause_of_refusal(&agent, dataset, unix_millis());
        detail["cause"] = json!(cause);
        detail
    }

    pub(super) fn count_busy(&self) {
        self.metrics.count("", "busy", None);
        if let Some(records) = self.records() {
            records.audit.count_unrecorded("busy".into());
        }
    }

    fn mention(&self, event: Event) {
        let Some(records) = self.records() else {
            return;
        };
        let is_known = event.agent.is_some_and(|agent| {
            records.grants.names(&agent)
                || lock(&self.datasets)
                    .iter()
                    .any(|served| served.allow.names(&agent))
        });
        records.audit.mention(
            event,
            if is_known {
                Quota::KnownTurnedAway
            } else {
                Quota::StrangerRefused
            },
        );
    }
}

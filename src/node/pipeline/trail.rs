//! What a request leaves behind: its audit entry, its log line and its count.

use std::time::Instant;

use libp2p::PeerId;
use serde_json::json;

use super::Origin;
use super::order::Order;
use super::retry::Claim;
use crate::base::error::{Code, Error, Result};
use crate::base::util::{clipped, lock};
use crate::node::admission::Caller;
use crate::node::audit::{self, ANSWERED, Audit, Event, Quota};
use crate::node::egress::Released;
use crate::node::refusal::Refusal;
use crate::node::sandbox::Task;
use crate::node::served::Served;
use crate::protocol::receipt::Journal;
use crate::protocol::wire::Call;

/// What is known of a request so far.
pub struct Trail<'a> {
    pub call: &'a Call,
    pub nonce: String,
    pub event: Event,
    /// Whether the steward named the caller, once it is admitted.
    named: Option<bool>,
    start: Instant,
    /// Held until the outcome is recorded, so that a retry finds it.
    pub claim: Option<Claim<'a>>,
}

impl<'a> Trail<'a> {
    pub fn new(agent: PeerId, call: &'a Call) -> Self {
        let event = Event {
            agent: Some(agent),
            tool: call.tool.as_ref().map(|tool| clipped(tool, 64)),
            image_id: call.tool.is_none().then(|| call.query.logic.image_id()),
            ..Event::default()
        };
        let nonce = hex::encode(rand::random::<[u8; 16]>());
        Self {
            call,
            nonce,
            event,
            named: None,
            start: Instant::now(),
            claim: None,
        }
    }

    pub fn admitted(&mut self, served: &Served, caller: Option<&Caller>) {
        self.event.dataset = Some(served.name().into());
        (self.named, self.event.client) = (
            caller.map(Caller::is_named),
            caller.and_then(Caller::client).cloned(),
        );
    }

    pub fn vetted(&mut self, served: &Served, task: &Task) {
        self.event.columns = served
            .fields(task.vetted.columns())
            .iter()
            .map(|field| field.name.clone())
            .collect();
        (self.event.image_id, self.event.rows_hash) = (
            Some(task.query.logic.image_id()),
            Some(served.rows_hash.clone()),
        );
    }

    pub fn paid(&mut self, charged: bool, order: &Order) {
        (self.event.ran, self.event.nonce) = (charged, charged.then(|| self.nonce.clone()));
        if let (Order::Private(mechanism), true) = (order, charged) {
            self.event.epsilon = Some(mechanism.cost().epsilon());
        }
    }

    pub fn quota(&self) -> Option<Quota> {
        (self.named != Some(true)).then_some(Quota::StrangerServed)
    }

    /// The entry, with all that a replay needs.
    fn evidence(&self, audit: &Audit) -> Result<Event> {
        // A stored answer is free, so it may take no file. The entry of its first run has what this one lacks.
        let keep = |bytes| {
            if self.event.ran {
                audit.keep(bytes, self.quota()).map(Some)
            } else {
                Ok(audit::inline(bytes))
            }
        };
        let logic = if self.call.tool.is_none() {
            keep(self.call.query.logic.source().bytes())?
        } else {
            None
        };
        Ok(Event {
            logic,
            terms: keep(self.call.terms.as_bytes())?,
            ..self.event.clone()
        })
    }
}

impl Origin {
    /// Refuses, before any charge, what could not be recorded.
    pub(super) fn check_log(&self, caller: &Caller) -> Result<(), Refusal> {
        let Some(records) = &self.records else {
            return Ok(());
        };
        if !self.carry_on_in_memory {
            records.audit.check().map_err(Refusal::fault)?;
        }
        if caller.is_named() || records.audit.has_room(Quota::StrangerServed) {
            return Ok(());
        }
        Err(records.audit.no_room_for_strangers().into())
    }

    /// `sign` gets the journal with the hash of its entry. What it makes is given once that entry is on disk.
    pub(super) fn record_answer<T>(
        &self,
        trail: &mut Trail,
        journal: &Journal,
        released: &Released,
        sign: impl Fn(&Journal) -> T,
    ) -> Result<T, Refusal> {
        trail.event.outcome = ANSWERED.into();
        let entry = |audit: &Audit| {
            let output = audit.keep(released.text().as_bytes(), trail.quota())?;
            Ok(Event {
                answer: Some(audit::Answer {
                    journal: json!(journal),
                    output,
                }),
                ..trail.evidence(audit)?
            })
        };
        let sign_with = |hash| {
            sign(&Journal {
                audit_hash: Some(hash),
                ..journal.clone()
            })
        };
        let signed = self.write_with(trail, entry, |audit, event| {
            audit.record_while(event, trail.quota(), sign_with)
        })?;
        self.report(trail, ANSWERED);
        Ok(signed.unwrap_or_else(|| sign(journal)))
    }

    /// Gives what the agent is told. That a run failed is an outcome too, and leaves only after its entry.
    pub(super) fn record_refusal(
        &self,
        trail: &mut Trail,
        refusal: Refusal,
        detailed: bool,
    ) -> Error {
        let (plain, told) = (refusal.clone().told(false), refusal.told(detailed));
        self.report(trail, &plain.code().to_string());
        let Some(records) = &self.records else {
            return told;
        };
        let turned_away =
            trail.named.is_none() || matches!(plain.code(), Code::RateLimited | Code::Busy);
        let detail = json!(Error::new(plain.code(), clipped(&plain.to_string(), 1000)));
        trail.event.detail.get_or_insert(detail);
        if trail.event.ran {
            return self
                .write(trail, |audit| trail.evidence(audit))
                .map_or_else(|fault| fault.told(false), |_| told);
        }
        let logic = audit::inline(trail.call.query.logic.source().bytes())
            .filter(|_| !turned_away && trail.call.tool.is_none());
        let event = Event {
            logic,
            ..trail.event.clone()
        };
        match trail.named {
            Some(true) if !turned_away => _ = self.write(trail, |_| Ok(event)),
            Some(true) => records.audit.mention(event, Quota::KnownTurnedAway),
            _ => self.mention(event),
        }
        told
    }

    /// Records a refusal of something that never became a query, and gives it back.
    pub(super) fn turn_away(&self, agent: PeerId, error: Error) -> Error {
        let outcome = error.code().to_string();
        tracing::debug!(%agent, "{outcome}");
        self.metrics.count("", &outcome, None);
        self.mention(Event {
            agent: Some(agent),
            outcome,
            ..Event::default()
        });
        error
    }

    pub(super) fn count_busy(&self) {
        self.metrics.count("", "busy", None);
        self.records
            .iter()
            .for_each(|records| records.audit.count_unrecorded("busy".into()));
    }

    fn mention(&self, event: Event) {
        let Some(records) = &self.records else { return };
        let listed = |agent: &PeerId| {
            lock(&self.datasets)
                .iter()
                .any(|served| served.allow.names(agent))
        };
        let known = event
            .agent
            .is_some_and(|agent| records.grants.names(&agent) || listed(&agent));
        records.audit.mention(
            event,
            if known {
                Quota::KnownTurnedAway
            } else {
                Quota::StrangerRefused
            },
        );
    }

    pub(super) fn write(
        &self,
        trail: &Trail,
        event: impl FnOnce(&Audit) -> Result<Event>,
    ) -> Result<(), Refusal> {
        self.write_with(trail, event, |audit, event| {
            audit.record(event, trail.quota())
        })
        .map(drop)
    }

    /// Gives nothing where there is no log, or the steward has chosen to go on without it.
    fn write_with<T>(
        &self,
        trail: &Trail,
        event: impl FnOnce(&Audit) -> Result<Event>,
        record: impl FnOnce(&Audit, Event) -> Result<T>,
    ) -> Result<Option<T>, Refusal> {
        let Some(records) = &self.records else {
            return Ok(None);
        };
        let event = event(&records.audit).inspect_err(|error| {
            // The charge gets its entry, if a bare one still fits. More runs would be charged and never answered.
            _ = records.audit.record(
                Event {
                    outcome: Code::Unavailable.to_string(),
                    detail: None,
                    ..trail.event.clone()
                },
                None,
            );
            records.audit.give_up(error);
        });
        let recorded = event.and_then(|event| record(&records.audit, event));
        trail
            .event
            .request
            .iter()
            .filter(|_| trail.event.ran)
            .for_each(|request| records.ledger.settle(request));
        match recorded {
            Err(error) if self.carry_on_in_memory => {
                tracing::error!(
                    "{error}. Under `on_store_error = \"memory\"` this request goes without an entry"
                );
                records.audit.count_unrecorded(trail.event.outcome.clone());
                Ok(None)
            }
            recorded => recorded.map(Some).map_err(Refusal::fault),
        }
    }

    pub(super) fn report(&self, trail: &mut Trail, outcome: &str) {
        trail.event.outcome = outcome.into();
        let Event {
            agent: Some(agent),
            dataset,
            tool,
            image_id,
            ran,
            ..
        } = &trail.event
        else {
            return;
        };
        let (dataset, logic) = (
            dataset.as_deref().unwrap_or_default(),
            tool.as_ref().or(image_id.as_ref()),
        );
        self.metrics
            .count(dataset, outcome, Some(trail.start.elapsed()));
        match &self.records {
            // What costs a stranger nothing must not fill the log.
            Some(_) if *ran || trail.named == Some(true) => {
                tracing::info!(%agent, dataset, logic, "{outcome}")
            }
            Some(_) => tracing::debug!(%agent, dataset, logic, "{outcome}"),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::keys::{Home, Identity, Secret};
    use crate::base::logic::{Logic, Query};
    use crate::node::admission::Asker;
    use crate::node::config::{Config, OnStoreError};
    use crate::protocol::wire::Run;

    #[test]
    fn strangers_past_their_ration_are_refused_whatever_is_done_on_a_store_error() {
        for on_store_error in [OnStoreError::Refuse, OnStoreError::Memory] {
            let folder = tempfile::tempdir().expect("a folder");
            let table = folder.path().join("t.csv");
            std::fs::write(&table, "x\n1\n").expect("written");
            let mut config = Config::default()
                .dataset("d", table, &[])
                .worker(crate::testing::worker());
            config.node.on_store_error = on_store_error;
            (config.datasets[0].mode, config.datasets[0].allow) =
                (crate::base::policy::Mode::Private, vec!["*".into()]);
            let home = Home::open(folder.path()).expect("a home");
            let origin =
                Origin::for_test(&config, &home, Identity::ephemeral().into()).expect("opens");
            let query = Query::new(Logic::javascript("return table.aggregate({ n: count() })"))
                .epsilon(0.1);
            let call = Run::new("d", None, &query, None)
                .and_then(Run::into_call)
                .expect("a call");
            let ask = || {
                origin.answer(
                    Asker {
                        peer: PeerId::random(),
                        token: None,
                    },
                    &call,
                    &Secret::new([0; 32]),
                )
            };
            assert!(ask().is_ok());
            let audit = &origin.records.as_ref().expect("an records").audit;
            (0..64).for_each(|_| {
                _ = audit
                    .keep(&[0; 1 << 20], Some(Quota::StrangerServed))
                    .expect("kept")
            });
            assert!(ask().is_err_and(|error| error.code() == Code::Busy));
        }
    }
}

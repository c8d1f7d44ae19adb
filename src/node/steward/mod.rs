//! The steward's side of a node: its books, and the actions that change them, whether it runs or not.

mod approvals;
mod budgets;
pub mod control;
mod register;
mod status;

use std::sync::Mutex;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use approvals::{Standing, Waiting};
pub use budgets::{Spending, TopUp};
pub use register::{Account, Listed, Register, never_served};
pub use status::{DatasetStatus, Status};

use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::util::lock;
use crate::node::admission::{Grant, Grants};
use crate::node::audit::{Audit, Event, Kind};
use crate::node::ledger::Ledger;
use approvals::Approvals;

const MAX_LABEL_CHARS: usize = 200;

/// All that a node keeps about its agents. One process has it open at a time.
pub struct Records {
    pub ledger: Ledger,
    pub audit: Audit,
    pub grants: Grants,
    pub approvals: Approvals,
    home: Home,
    register: Mutex<Option<Register>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Status,
    Grant(Grant),
    Budgets {
        agent: Option<PeerId>,
        dataset: Option<String>,
    },
    Give(TopUp),
    /// With `seen`, only while logic waits that has this [`Waiting::view`].
    Decide {
        image_id: String,
        dataset: Option<String>,
        accepted: bool,
        seen: Option<String>,
    },
    Reload,
}

impl Records {
    pub fn open(home: &Home, carry_on_in_memory: bool) -> Result<Self> {
        let ledger = Ledger::open(home, carry_on_in_memory)?;
        let audit = Audit::open(home)?;
        ledger.settle_where(|request| !matches!(audit.earlier(request), Ok(None)));
        let (grants, approvals) = (Grants::open(home)?, Approvals::open(home)?);
        Ok(Self {
            ledger,
            audit,
            grants,
            approvals,
            home: home.clone(),
            register: Mutex::default(),
        })
    }

    /// Notes what the node serves from now on.
    pub fn enrol(&self, register: Register) -> Result<()> {
        for listed in &register.datasets {
            let (dataset, rows_hash) = (
                Some(listed.settings.name.clone()),
                Some(listed.rows_hash.clone()),
            );
            let (source, rules) = (
                listed.settings.source().to_string(),
                json!(listed.settings).to_string(),
            );
            let detail = json!({ "source": source, "rows": listed.rows, "settings": self.audit.keep(rules.as_bytes(), None)? });
            let event = Event {
                kind: Kind::Load,
                outcome: "loaded".into(),
                dataset,
                rows_hash,
                ..Event::default()
            };
            self.audit.record(
                Event {
                    detail: Some(detail),
                    ..event
                },
                None,
            )?;
        }
        for grant in self.grants.list().iter().filter(|grant| !grant.allowed) {
            if let Some(name) = grant
                .dataset
                .as_ref()
                .filter(|name| register.find(name).is_err())
            {
                tracing::warn!(
                    "{} is revoked on {name:?}, which is no longer served. If that has a new name, revoke it there",
                    grant.agent
                );
            }
        }
        register.save(&self.home)?;
        *lock(&self.register) = Some(register);
        Ok(())
    }

    /// Does what needs no running node. A change is in the audit log before it takes effect.
    pub fn act(&self, action: Action) -> Result<Value> {
        match action {
            Action::Status => Ok(json!(self.status()?)),
            Action::Grant(grant) => self.grant(grant),
            Action::Budgets { agent, dataset } => Ok(json!(budgets::show(
                &self.ledger,
                &self.register()?,
                agent,
                dataset.as_deref()
            )?)),
            Action::Give(top_up) => {
                let register = self.register()?;
                let credits = budgets::credits(&register, &top_up)?;
                let reset =
                    top_up.queries.is_none() && top_up.epsilon.is_none() && top_up.delta.is_none();
                self.note(
                    if reset {
                        "budget_reset"
                    } else {
                        "budget_grant"
                    },
                    top_up.agent,
                    top_up.dataset.clone(),
                    None,
                    json!(top_up),
                )?;
                self.ledger.credit(&credits)?;
                Ok(json!(budgets::show(
                    &self.ledger,
                    &register,
                    top_up.agent,
                    top_up.dataset.as_deref()
                )?))
            }
            Action::Decide {
                seen: Some(seen), ..
            } if self
                .approvals
                .waiting()
                .iter()
                .all(|logic| logic.view() != seen) =>
            {
                Err(Error::usage(
                    "that logic no longer waits as it was shown; refresh the page",
                ))
            }
            Action::Decide {
                image_id,
                dataset,
                accepted,
                ..
            } => self.decide(&image_id, dataset, accepted),
            Action::Reload => Err(Error::local(
                "no node runs from this home; one loads its tables when it starts",
            )),
        }
    }

    pub fn note(
        &self,
        action: &str,
        agent: Option<PeerId>,
        dataset: Option<String>,
        image_id: Option<String>,
        detail: Value,
    ) -> Result<()> {
        let event = Event {
            kind: Kind::Steward,
            outcome: action.into(),
            agent,
            dataset,
            image_id,
            ..Event::default()
        };
        self.audit
            .record(
                Event {
                    detail: Some(detail),
                    ..event
                },
                None,
            )
            .map(drop)
    }

    fn register(&self) -> Result<Register> {
        let held = lock(&self.register).clone();
        held.map_or_else(|| Register::load(&self.home)?.ok_or_else(never_served), Ok)
    }

    fn grant(&self, grant: Grant) -> Result<Value> {
        if grant
            .label
            .as_ref()
            .is_some_and(|label| label.chars().count() > MAX_LABEL_CHARS)
        {
            return Err(Error::usage(format!(
                "a label has at most {MAX_LABEL_CHARS} characters"
            )));
        }
        // A misspelt name would revoke nothing, in silence.
        match (&grant.dataset, Register::load(&self.home)?) {
            (Some(name), Some(register)) => register.find(name).map(drop)?,
            (_, None) => tracing::warn!(
                "no node has served from this home yet; this holds for the one that will"
            ),
            _ => {}
        }
        let action = if grant.allowed { "allow" } else { "revoke" };
        let noted = self.note(
            action,
            Some(grant.agent),
            grant.dataset.clone(),
            None,
            json!(grant),
        );
        // A failing disk must not keep a steward from shutting an agent out.
        if noted.is_ok() || !grant.allowed {
            self.grants.add(grant.clone())?;
        }
        noted.map(|()| json!(grant))
    }

    fn decide(&self, image_id: &str, dataset: Option<String>, accepted: bool) -> Result<Value> {
        let ((image_id, seen_on), register) = (self.approvals.find(image_id)?, self.register()?);
        let chosen = register
            .chosen(dataset.as_deref())?
            .into_iter()
            .map(|listed| listed.settings.name.clone());
        let chosen: Vec<_> = if dataset.is_some() || seen_on.is_empty() {
            chosen.collect()
        } else {
            seen_on
        };
        let [dataset] = &chosen[..] else {
            return Err(Error::usage(format!(
                "that logic could be for {}; name one with --dataset",
                chosen.join(" or ")
            )));
        };
        let action = if accepted { "approve" } else { "reject" };
        self.note(
            action,
            None,
            Some(dataset.clone()),
            Some(image_id.clone()),
            Value::Null,
        )?;
        self.approvals.decide(dataset, &image_id, accepted)?;
        Ok(json!({ "image_id": image_id, "dataset": dataset, "accepted": accepted }))
    }
}

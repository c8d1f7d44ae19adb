//! What a steward can do. A change is in the audit log before it takes effect.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budgets::{self, TopUp};
use super::records::Records;
use super::review::{Decision, Review};
use crate::base::error::{Error, Result};
use crate::node::admission::Grant;
use crate::node::audit::Event;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Status,
    Grant(Grant),
    Budgets {
        agent: Option<PeerId>,
        dataset: Option<String>,
    },
    Give(TopUp),
    /// What waits, and what was decided and has not been fetched.
    Queue,
    Decide(Decision),
    Reload,
}

impl Records {
    /// Does what needs no running node.
    pub fn act(&self, action: Action) -> Result<Value> {
        match action {
            Action::Status => Ok(json!(self.status()?)),
            Action::Grant(grant) => self.grant(&grant).map(|()| json!(grant)),
            Action::Budgets { agent, dataset } => self.budgets(agent, dataset.as_deref()),
            Action::Give(top_up) => self.give(&top_up),
            Action::Queue => Ok(json!(self.review().queue())),
            Action::Decide(decision) => {
                Ok(json!(self.review().decide(&decision, &self.register()?)?))
            }
            Action::Reload => Err(Error::local(
                "no node runs from this home; one loads its tables when it starts",
            )),
        }
    }

    fn budgets(&self, agent: Option<PeerId>, dataset: Option<&str>) -> Result<Value> {
        match self.register_if_any()? {
            Some(register) => Ok(json!(budgets::show(
                &self.ledger,
                &register,
                agent,
                dataset
            )?)),
            // The first load is not done, so nothing has been spent.
            None => Ok(json!([])),
        }
    }

    fn give(&self, top_up: &TopUp) -> Result<Value> {
        let register = self.register()?;
        self.ledger
            .credit(&budgets::credits(&register, top_up)?, |counters| {
                let event = Event {
                    agent: top_up.agent,
                    dataset: top_up.dataset.clone(),
                    detail: Some(json!(top_up)),
                    counters,
                    ..Event::default()
                };
                self.note(top_up.action(), event)
            })?;
        self.budgets(top_up.agent, top_up.dataset.as_deref())
    }

    fn review(&self) -> Review<'_> {
        Review {
            approvals: &self.approvals,
            audit: &self.audit,
        }
    }
}

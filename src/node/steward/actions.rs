//! What a steward can do. A change is in the audit log before it takes effect.

use libp2p::PeerId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::budgets::{self, TopUp};
use super::records::Records;
use crate::base::error::{Error, Parameter, Result};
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
    /// With `seen`, only while logic waits that has this [`view`](super::Waiting::view).
    Decide {
        image_id: String,
        dataset: Option<String>,
        accepted: bool,
        seen: Option<String>,
    },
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
            Action::Decide {
                image_id,
                dataset,
                accepted,
                seen,
            } => {
                if let Some(seen) = seen
                    && self
                        .approvals
                        .waiting()
                        .iter()
                        .all(|logic| logic.view() != seen)
                {
                    return Err(Error::usage(
                        "that logic no longer waits as it was shown; refresh the page",
                    ));
                }
                self.decide(&image_id, dataset, accepted)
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

    fn decide(&self, image_id: &str, dataset: Option<String>, accepted: bool) -> Result<Value> {
        let (image_id, mut candidates) = self.approvals.find(image_id)?;
        if dataset.is_some() || candidates.is_empty() {
            let register = self.register()?;
            let chosen = register.chosen(dataset.as_deref())?;
            candidates = chosen
                .iter()
                .map(|listed| listed.settings.name.clone())
                .collect();
        }
        let [dataset] = &candidates[..] else {
            let message = format!(
                "that logic could be for {}; name one",
                candidates.join(" or ")
            );
            return Err(Error::usage(message).hint(Parameter::Dataset));
        };
        let event = Event {
            dataset: Some(dataset.clone()),
            image_id: Some(image_id.clone()),
            ..Event::default()
        };
        self.note(if accepted { "approve" } else { "reject" }, event)?;
        self.approvals.decide(dataset, &image_id, accepted)?;
        Ok(json!({ "image_id": image_id, "dataset": dataset, "accepted": accepted }))
    }
}

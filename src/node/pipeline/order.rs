//! Vetted logic as a piece of work with a price. Whatever can be refused without a row is refused here.

use crate::base::error::{Code, Error};
use crate::node::private::{Blocks, Mechanism, PrivatePlan};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task, Work};
use crate::node::served::Served;
use crate::query::TypedPlan;

pub enum Order {
    Guest,
    Plan(Box<TypedPlan>),
    Private(Mechanism),
}

impl Order {
    pub fn new(task: &Task, served: &Served, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let Task {
            query,
            policy,
            table,
            ..
        } = task;
        if !policy.is_private() && (query.epsilon.is_some() || !query.bounds.is_empty()) {
            return Err(Error::invalid(
                "this dataset is guarded, not private, so its answers have no epsilon. Leave out --epsilon and --bounds",
            )
            .into());
        }
        let Work::Plan(plan) = task.vetted.work() else {
            served
                .egress
                .check_names(query.bounds.keys().map(String::as_str))?;
            let blocks = policy
                .is_private()
                .then(|| Blocks::new(&query.bounds, policy, query.epsilon))
                .transpose()?;
            sandbox.prepare(task)?;
            return Ok(blocks.map_or(Self::Guest, |blocks| {
                Self::Private(Mechanism::Blocks(blocks))
            }));
        };
        served.egress.check_names(plan.source.names())?;
        if !query.bounds.is_empty() {
            return Err(Error::invalid(
                "a plan takes no --bounds; end a metric with them instead, as in sum(r => r.x, { bounds: [0, 100] })",
            )
            .into());
        }
        if !policy.is_private() {
            return Ok(Self::Plan(Box::new(plan.clone())));
        }
        let plan = PrivatePlan::new(&plan.source, &table.schema, policy, query.epsilon)?;
        served
            .egress
            .check_keys(plan.declared_texts())
            .map_err(|reason| {
                Error::new(
                    Code::EgressViolation,
                    format!("[LIOP] Egress Security Violation: among the group keys, {reason}"),
                )
            })?;
        Ok(Self::Private(Mechanism::Plan(plan)))
    }
}

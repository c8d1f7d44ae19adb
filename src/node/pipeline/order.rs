//! Vetted logic as a piece of work with a price. Whatever can be refused without a row is refused
//! here.

use crate::base::error::{Code, Error};
use crate::node::private::{Mechanism, Scope};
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
    pub fn new(
        task: &Task,
        served: &Served,
        sandbox: &Sandbox,
        scope: Scope,
    ) -> Result<Self, Refusal> {
        let query = task.query;
        if !task.policy.is_private() && (query.epsilon.is_some() || !query.bounds.is_empty()) {
            return Err(Error::invalid(
                "this dataset is guarded, not private, so its answers have no epsilon. Leave out \
                 the epsilon and the bounds",
            )
            .into());
        }
        match task.vetted.work() {
            Work::Plan(plan) => Self::of_plan(plan, task, served, scope),
            _ => Self::of_guest(task, served, sandbox),
        }
    }

    fn of_guest(task: &Task, served: &Served, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let Task { query, policy, .. } = task;
        served
            .egress
            .check_names(query.bounds.keys().map(String::as_str))?;
        let order = if policy.is_private() {
            Self::Private(Mechanism::of_blocks(&query.bounds, policy, query.epsilon)?)
        } else {
            Self::Guest
        };
        sandbox.prepare(task)?;
        Ok(order)
    }

    fn of_plan(
        plan: &TypedPlan,
        task: &Task,
        served: &Served,
        scope: Scope,
    ) -> Result<Self, Refusal> {
        let Task {
            query,
            policy,
            table,
            ..
        } = task;
        served.egress.check_names(plan.source.names())?;
        if !query.bounds.is_empty() {
            return Err(Error::invalid(
                "a plan takes no bounds for its outputs; end a metric with them instead, as in \
                 sum(r => r.x, { bounds: [0, 100] })",
            )
            .into());
        }
        if !policy.is_private() {
            return Ok(Self::Plan(Box::new(plan.clone())));
        }
        let mechanism =
            Mechanism::of_plan(&plan.source, &table.schema, policy, query.epsilon, scope)?;
        served
            .egress
            .check_keys(mechanism.declared_texts())
            .map_err(|reason| {
                Error::new(
                    Code::EgressViolation,
                    format!("[LIOP] Egress Security Violation: among the group keys, {reason}"),
                )
            })?;
        Ok(Self::Private(mechanism))
    }
}

//! Vetted logic as a piece of work with a price. Whatever can be refused without a row is refused
//! here.

use crate::base::error::{Code, Error};
use crate::base::schema::Scalar;
use crate::base::shape::SITE;
use crate::node::private::{Mechanism, Scope};
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task, Work};
use crate::node::served::Served;
use crate::protocol::wire::Pooling;
use crate::query::TypedPlan;
use crate::stats::{ranks, registry};
use crate::study::{Program, Progress, Step};

pub enum Order {
    Guest,
    Plan(Box<TypedPlan>),
    /// A whole study on a guarded table. One that is pooled comes a plan at a time.
    Study(Box<Program>),
    Private(Mechanism),
}

impl Order {
    pub fn new(
        task: &Task,
        step: Option<&Step>,
        served: &Served,
        sandbox: &Sandbox,
        pooling: Option<&Pooling>,
    ) -> Result<Self, Refusal> {
        let query = task.query;
        if !task.policy.is_private() && (query.epsilon.is_some() || !query.bounds.is_empty()) {
            return Err(Error::invalid(
                "this dataset is guarded, not private, so its answers have no epsilon. Leave out \
                 the epsilon and the bounds",
            )
            .into());
        }
        let scope = match pooling {
            Some(_) => Scope::Pooled,
            None => Scope::Alone,
        };
        let pools_ranks = pooling.is_some_and(|it| it.ranks) && !task.policy.is_private();
        match (task.vetted.work(), step) {
            (_, Some(step)) => {
                Self::of_plan(&Self::plan_of(step, task, served)?, task, served, scope)
            }
            (Work::Study(program), None) if !task.policy.is_private() => {
                // Most faults of a study show in its first plan, and are free there.
                if let Progress::Ask(first) = program.advance(&served.setting(), &[])? {
                    Self::of_plan(&Self::plan_of(&first, task, served)?, task, served, scope)?;
                }
                Ok(Self::Study(program.clone()))
            }
            (Work::Study(_), None) => Err(Refusal::fault("a private study came with no plan")),
            (Work::Plan(plan), None) if pools_ranks => {
                let plan = ranks::with_pooled_quantiles(&plan.source);
                let plan = registry::check(&plan, &task.table.schema)?;
                Self::of_plan(&plan, task, served, scope)
            }
            (Work::Plan(plan), None) => Self::of_plan(plan, task, served, scope),
            (Work::Script(_) | Work::Module(_), None) => Self::of_guest(task, served, sandbox),
        }
    }

    /// The one step that a request asks for, if it is of a study that is pooled or private. The
    /// node works that out itself, so an agent gets no plan that its study could not ask.
    pub fn step_of(
        task: &Task,
        served: &Served,
        pooling: Option<&Pooling>,
    ) -> Result<Option<Step>, Refusal> {
        let given = pooling.and_then(|pooling| pooling.study.as_ref());
        let progress = match (task.vetted.work(), pooling, given) {
            (Work::Study(program), Some(pooling), Some(given)) if pooling.answers.is_none() => {
                given.progress(program)?
            }
            (Work::Study(program), None, _) if task.policy.is_private() => {
                program.advance(&served.setting(), &[])?
            }
            (Work::Study(_), Some(_), _) | (_, _, Some(_)) => {
                let message = "a study is pooled by its steps, and other logic is not";
                return Err(Error::invalid(message).into());
            }
            _ => return Ok(None),
        };
        match progress {
            Progress::Ask(step) => Ok(Some(step)),
            Progress::Done(_) => Err(Error::invalid("the study asks nothing more").into()),
        }
    }

    /// The plan of a study's step, as it runs at this site. It reads nothing that is not charged.
    pub fn plan_of(step: &Step, task: &Task, served: &Served) -> Result<TypedPlan, Refusal> {
        let schema = &task.table.schema;
        let plan = if served.shape.has_own_site {
            registry::check(&step.plan, schema)?
        } else {
            let name = Scalar::Text(served.manifest.site_name());
            registry::check(&step.plan.with_constant(SITE, &name), schema)?
        };
        let charged = task.vetted.columns();
        if plan.columns.iter().any(|at| !charged.contains(at)) {
            return Err(Refusal::fault("a study read a column that it did not name"));
        }
        served.egress.check_names(plan.source.names())?;
        Ok(plan)
    }

    fn of_guest(task: &Task, served: &Served, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let Task { query, policy, .. } = task;
        served
            .egress
            .check_names(query.bounds.keys().map(String::as_str))?;
        let order = if policy.is_private() {
            Self::private(Mechanism::of_guest(task, sandbox)?, served)?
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
        if let Some(related) = &plan.source.table {
            return Err(Error::invalid(format!(
                "a private dataset counts people, and not the rows of `{related}`. Use EXISTS, or a \
                 subquery that gives one row a person"
            ))
            .into());
        }
        let mechanism =
            Mechanism::of_plan(&plan.source, &table.schema, policy, query.epsilon, scope)?;
        Self::private(mechanism, served)
    }

    fn private(mechanism: Mechanism, served: &Served) -> Result<Self, Refusal> {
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

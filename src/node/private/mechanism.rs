//! Runs a private mechanism, and returns at a time that public values set.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

use super::blocks::Blocks;
use super::design::Scope;
use super::first::FirstPlan;
use super::keys::{Keys, MayLeave};
use super::plan::PrivatePlan;
use super::script::Script;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::policy::{Cost, Policy, Privacy};
use crate::base::schema::Schema;
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task};
use crate::node::served::Served;
use crate::query::{Plan, texts_of};
use crate::stats::Partial;

/// What a block may take beyond its own time, to be started and killed.
const BLOCK_SLACK: Duration = Duration::from_millis(10);

pub enum Mechanism {
    Plan(Box<PrivatePlan>),
    FirstPlan(FirstPlan),
    Script(Script),
    Blocks(Blocks),
}

impl Mechanism {
    pub fn of_plan(
        plan: &Plan,
        schema: &Schema,
        policy: &Policy,
        epsilon: Option<f64>,
        scope: Scope,
    ) -> Result<Self, Error> {
        if policy.privacy.revision == 1 {
            return FirstPlan::new(plan, schema, policy, epsilon).map(Self::FirstPlan);
        }
        Ok(Self::Plan(
            PrivatePlan::new(plan, schema, policy, epsilon, scope)?.into(),
        ))
    }

    /// For logic that is not a plan. Bounds on its outputs are how a query asks for blocks.
    pub fn of_guest(task: &Task, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let Task { query, policy, .. } = task;
        if query.bounds.is_empty() && !task.is_a_module() && policy.privacy.revision > 1 {
            return Script::new(task, sandbox).map(Self::Script);
        }
        Ok(Self::Blocks(Blocks::new(
            &query.bounds,
            policy,
            query.epsilon,
        )?))
    }

    pub fn cost(&self) -> Cost {
        match self {
            Self::Plan(plan) => plan.cost(),
            Self::FirstPlan(plan) => plan.cost,
            Self::Script(script) => script.cost(),
            Self::Blocks(blocks) => blocks.cost(),
        }
    }

    /// What tells its stored answer from others that the same query can have.
    pub fn variant(&self) -> String {
        match self {
            Self::Plan(plan) if plan.is_joined() => "-joined".into(),
            // The same query, pooled, must not find it.
            Self::Plan(plan) if !plan.pools() => "-alone".into(),
            Self::Script(script) => format!("-{}", script.digest()),
            Self::Plan(_) | Self::FirstPlan(_) | Self::Blocks(_) => String::new(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Plan(plan) => plan.name(),
            Self::FirstPlan(plan) => plan.name(),
            Self::Script(_) => "split_into_plans",
            Self::Blocks(_) => "sample_and_aggregate",
        }
    }

    /// What an analyst must know to read the answer. It follows from public values alone.
    pub fn notes(&self) -> Vec<String> {
        match self {
            Self::Plan(plan) => plan.notes(),
            Self::FirstPlan(_) => vec![
                "These intervals cover the noise alone, and not values that were clamped or rows \
                 that were left out."
                    .into(),
            ],
            Self::Script(script) => script.notes(),
            Self::Blocks(blocks) => blocks.notes(),
        }
    }

    /// The texts of the keys that are released whatever the rows are.
    pub fn declared_texts(&self) -> BTreeSet<&str> {
        let keys = match self {
            Self::Plan(plan) => vec![plan.keys()],
            Self::FirstPlan(plan) => vec![&plan.keys],
            Self::Script(script) => script.plans().map(PrivatePlan::keys).collect(),
            Self::Blocks(_) => Vec::new(),
        };
        let declared = keys.into_iter().filter_map(Keys::declared).flatten();
        declared.flat_map(|key| texts_of(key)).collect()
    }

    /// Gives one answer, or for a script one for each of its plans.
    pub fn run(
        &self,
        task: &Task,
        served: &Served,
        sandbox: &Sandbox,
        paid: &Charge,
        seed: &Secret,
    ) -> Result<Vec<Partial>, Refusal> {
        let mut rng = ChaCha20Rng::from_seed(*seed.derive(&[b"noise"]).bytes());
        let may_leave: MayLeave = &|texts| served.egress.check_keys(texts).is_ok();
        let people = served.people();
        let partial = match self {
            Self::Plan(plan) => plan.run(task.table, people, may_leave, &mut rng),
            Self::FirstPlan(plan) => plan.run(task.table, people, may_leave, &mut rng),
            Self::Script(script) => {
                return script
                    .run(task.table, people, may_leave, &mut rng)
                    .map_err(Refusal::fault);
            }
            Self::Blocks(blocks) => {
                let mut results = Vec::new();
                // One after another, each with its own full time, so that none can slow another.
                for (block, rows) in blocks
                    .split(task.table.rows, people, &mut rng)
                    .iter()
                    .enumerate()
                {
                    let seed = seed.derive(&[b"block", &block.to_be_bytes()]);
                    let output = sandbox.run_block(task, paid, &seed, rows);
                    let numbers = output.map(|output| output.declared_numbers(&task.query.bounds));
                    results.push(numbers.unwrap_or_default());
                }
                Ok(blocks.aggregate(&results, &mut rng))
            }
        };
        Ok(vec![partial.map_err(Refusal::fault)?])
    }

    /// How long after its start a run returns.
    pub fn duration(&self, privacy: &Privacy) -> Duration {
        let unit = Duration::from_millis(privacy.reply_ms);
        match self {
            Self::Plan(plan) => unit * plan.effort(),
            Self::FirstPlan(plan) => unit * plan.effort(),
            Self::Script(script) => unit * script.plans().map(PrivatePlan::effort).sum::<u32>(),
            Self::Blocks(_) => {
                unit + (Duration::from_millis(privacy.block_ms) + BLOCK_SLACK) * privacy.blocks
            }
        }
    }
}

/// Waits until `duration` after `start`. A run that is already late waits for the next doubling.
pub fn hold(start: Instant, duration: Duration) {
    tracing::trace!(
        private_us = start.elapsed().as_micros() as u64,
        "a private query ran"
    );
    let due = release_time(start.elapsed(), duration);
    if due > duration {
        tracing::warn!(
            "a private query outran its reply time of {duration:?}, which its agent can see. \
             Raise `privacy.reply_ms`"
        );
    }
    std::thread::sleep(due.saturating_sub(start.elapsed()));
}

fn release_time(taken: Duration, mut due: Duration) -> Duration {
    while due < taken {
        due *= 2;
    }
    due
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_a_reply_hides_how_long_its_run_took() {
        for (taken, due) in [
            (0, 250),
            (3, 250),
            (250, 250),
            (251, 500),
            (499, 500),
            (1001, 2000),
        ] {
            let time = release_time(Duration::from_millis(taken), Duration::from_millis(250));
            assert_eq!(time.as_millis(), due);
        }
    }
}

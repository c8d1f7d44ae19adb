//! Runs a private mechanism, and returns at a time that public values set.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

use super::blocks::Blocks;
use super::plan::PrivatePlan;
use crate::base::keys::Secret;
use crate::base::policy::Cost;
use crate::base::policy::Privacy;
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task};
use crate::node::served::Served;
use crate::stats::Partial;

/// What a block may take beyond its own time, to be started and killed.
const BLOCK_SLACK: Duration = Duration::from_millis(10);

pub enum Mechanism {
    Plan(PrivatePlan),
    Blocks(Blocks),
}

impl Mechanism {
    pub fn cost(&self) -> Cost {
        match self {
            Self::Plan(plan) => plan.cost(),
            Self::Blocks(blocks) => blocks.cost(),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Plan(plan) => plan.mechanism(),
            Self::Blocks(_) => "sample_and_aggregate",
        }
    }

    pub fn run(
        &self,
        task: &Task,
        served: &Served,
        sandbox: &Sandbox,
        paid: &Charge,
        seed: &Secret,
    ) -> Result<Partial, Refusal> {
        let mut rng = ChaCha20Rng::from_seed(*seed.derive(&[b"noise"]).bytes());
        match self {
            Self::Plan(plan) => {
                let may_leave = |texts: Vec<&str>| served.egress.check_keys(texts).is_ok();
                plan.run(task.table, served.people(), &may_leave, &mut rng)
                    .map_err(Refusal::fault)
            }
            Self::Blocks(blocks) => {
                // Blocks run one after another, each with its own full time, so that none can slow another.
                let run = |(block, rows): (usize, &Vec<usize>)| {
                    let output = sandbox.run_block(
                        task,
                        paid,
                        &seed.derive(&[b"block", &block.to_be_bytes()]),
                        rows,
                    );
                    output
                        .map(|output| output.declared_numbers(&task.query.bounds))
                        .unwrap_or_default()
                };
                let results: Vec<_> = blocks
                    .split(task.table.rows, served.people(), &mut rng)
                    .iter()
                    .enumerate()
                    .map(run)
                    .collect();
                Ok(blocks.aggregate(&results, &mut rng))
            }
        }
    }

    /// How long after its start a run returns.
    pub fn duration(&self, privacy: &Privacy) -> Duration {
        let unit = Duration::from_millis(privacy.reply_ms);
        match self {
            Self::Plan(plan) => unit * plan.effort(),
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
            "a private query outran its reply time of {duration:?}, which its agent can see. Raise `privacy.reply_ms`"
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
        let due = |taken| {
            release_time(Duration::from_millis(taken), Duration::from_millis(250)).as_millis()
        };
        assert_eq!(
            [0, 3, 250, 251, 499, 1001].map(due),
            [250, 250, 250, 500, 500, 2000]
        );
    }
}

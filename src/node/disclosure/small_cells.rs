//! Runs a guarded plan, and withholds the groups and the cells that have too few rows.

use std::time::Instant;

use futures::FutureExt;
use serde::Deserialize;

use crate::node::engine::{ExactCell, Program, scan};
use crate::node::refusal::Refusal;
use crate::query::Metric;
use crate::stats::{
    Group, Guess, Output, Partial, RestsOn, Round, Share, State, registry, run_rounds,
};

/// A fit with fewer rows than this for each coefficient comes close to giving the rows back.
const ROWS_PER_TERM: u64 = 3;

struct Pass<'a> {
    program: &'a Program,
    min_cell: u64,
    deadline: Instant,
}

/// Makes one round at `guesses`, or with none all the rounds that its fits need.
pub fn run(
    program: &Program,
    guesses: Option<&[Guess]>,
    min_cell: u64,
    deadline: Instant,
) -> Result<Partial, Refusal> {
    let mut pass = Pass {
        program,
        min_cell,
        deadline,
    };
    match guesses {
        Some(guesses) => pass.once(guesses),
        None => Ok(run_rounds(&mut pass)
            .now_or_never()
            .ok_or(Refusal::Unavailable)??
            .swap_remove(0)
            .partial),
    }
}

impl Round for Pass<'_> {
    type Error = Refusal;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Refusal> {
        Ok(Share::only(self.once(&guesses.unwrap_or_default())?).into())
    }
}

impl Pass<'_> {
    fn once(&self, guesses: &[Guess]) -> Result<Partial, Refusal> {
        let plan = &self.program.plan;
        let mut groups = Vec::new();
        let mut suppressed = 0;
        let has_a_fit = registry::of(plan)?
            .iter()
            .zip(&plan.metrics)
            .any(|(statistic, metric)| matches!(statistic.rests_on(&metric.measure), RestsOn::Fit));
        for group in scan(self.program, guesses, self.deadline)? {
            let key = group
                .key
                .ok_or_else(|| Refusal::LogicFailed("a group key is NaN or infinite".into()))?;
            if group.rows < self.min_cell && !key.is_empty() {
                suppressed += 1;
                continue;
            }
            let states = group
                .cells
                .into_iter()
                .zip(&plan.metrics)
                .map(|(cell, metric)| self.state(cell, metric));
            groups.push(Group {
                key,
                rows: has_a_fit
                    .then_some(group.rows)
                    .filter(|&rows| rows >= self.min_cell),
                states: states.collect::<Result<_, _>>()?,
            });
        }
        let outputs = plan.metrics.iter().map(|metric| Output {
            name: metric.name.clone(),
            measure: metric.measure.clone(),
            tally: None,
            scale: 0.0,
        });
        Ok(Partial {
            columns: self.program.types.clone(),
            keys: plan.keys.iter().map(|(name, _)| name.clone()).collect(),
            metrics: outputs.collect(),
            groups,
            suppressed,
            may_lack_groups: false,
        })
    }

    fn state(&self, cell: ExactCell, metric: &Metric) -> Result<State, Refusal> {
        let state = cell
            .state
            .map_err(|fault| Refusal::LogicFailed(format!("`{}`: {fault}", metric.name).into()))?;
        if cell.values < self.min_cell {
            return Ok(if cell.values == 0 {
                State::Empty
            } else {
                State::Withheld
            });
        }
        let statistic = registry::find(&metric.measure)?;
        match (statistic.rests_on(&metric.measure), &state) {
            (RestsOn::Fit, _) if cell.values < ROWS_PER_TERM * metric.arguments.len() as u64 => {
                Err(Refusal::EgressViolation(
                    format!("a fit needs {ROWS_PER_TERM} rows for each coefficient").into(),
                ))
            }
            (RestsOn::Bins(_), State::Exact(exact)) => {
                let counts = Vec::<u64>::deserialize(&exact["bins"]).map_err(Refusal::fault)?;
                let small: Vec<_> = counts
                    .iter()
                    .map(|count| (1..self.min_cell).contains(count))
                    .collect();
                Ok(statistic.without(&metric.measure, &state, &small))
            }
            _ => Ok(state),
        }
    }
}

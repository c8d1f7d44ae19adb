//! Finds all that logic needs before any row is read, by running it on made-up figures.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::levels::cells;
use super::need::{Figures, Need, Statistic};
use super::teller::{Failure, Runner, Source};
use crate::base::error::{Error, Parameter, Result};
use crate::base::schema::{Kind, Scalar, Schema};
use crate::node::private::declared::categories;
use crate::node::refusal::Refusal;
use crate::node::sandbox::{Sandbox, Task, Unsplit};
use crate::query::{Checker, Expr};

/// So many that each rank is a quantile, to the digits that are kept of one.
const ROWS: f64 = 1e6;
const QUANTILE_STEPS: f64 = 1e4;

pub struct Survey {
    pub needs: Vec<Need>,
    /// The columns whose missing values the logic does not allow for.
    pub complete: BTreeSet<String>,
}

/// Notes each need that it is asked for.
struct MadeUp<'a> {
    schema: &'a Schema,
    /// Of each key whose levels are not declared.
    levels: usize,
    rng: ChaCha8Rng,
    told: BTreeMap<String, (Need, Figures)>,
}

impl Survey {
    pub fn of(task: &Task, sandbox: &Sandbox) -> Result<Self, Refusal> {
        let schema = &task.table.schema;
        let read = task.vetted.columns().iter();
        let read: BTreeSet<_> = read.map(|&at| schema.0[at].name.clone()).collect();
        let deadline = Instant::now() + Duration::from_millis(task.policy.limits.time_ms);
        let mut complete = BTreeSet::new();
        loop {
            let runner = Runner {
                task,
                sandbox,
                complete: &complete,
                deadline,
            };
            let failure = match needs_of(runner) {
                Ok(needs) => return Ok(Self { needs, complete }),
                Err(failure) => failure,
            };
            match (failure.why, failure.missed) {
                (Unsplit::Failed(refusal), _) => return Err(refusal),
                (_, Some(column)) if read.contains(&column) && !complete.contains(&column) => {
                    complete.insert(column);
                }
                // A null can stop logic in other ways too, as a key that names no group does.
                _ if complete != read => complete.clone_from(&read),
                (Unsplit::Missing(error), _) => return Err(error.into()),
                (Unsplit::Stuck(why), _) => return Err(unsplit(&why).into()),
            }
        }
    }
}

/// What an agent is told of logic that cannot run as plans.
pub fn unsplit(why: &str) -> Error {
    Error::invalid(format!(
        "this logic cannot be split into private plans: {why}. To run it on blocks of the table \
         instead, which is far less accurate, declare bounds for each output"
    ))
    .hint(Parameter::Bounds)
}

/// Two runs on different figures must have the same needs, or the real ones could lead to others.
fn needs_of(runner: Runner) -> Result<Vec<Need>, Failure> {
    let mut sources = [2, 3].map(|levels| MadeUp {
        schema: &runner.task.table.schema,
        levels,
        rng: ChaCha8Rng::seed_from_u64(levels as u64),
        told: BTreeMap::new(),
    });
    let mut has_a_result = false;
    for source in &mut sources {
        has_a_result |= !runner.run(source)?.is_null();
    }
    let [first, second] = sources.map(|source| source.told);
    let why = if !first.keys().eq(second.keys()) {
        "what it asks of the rows depends on a number that it has from them. Ask for that number \
         first, and pass it to a second query as an input"
    } else if first.is_empty() {
        "it asks nothing of the rows"
    } else if !has_a_result {
        "it returns nothing. End it with `return { .. }`"
    } else {
        return Ok(first.into_values().map(|(need, _)| need).collect());
    };
    Err(Failure {
        why: Unsplit::Stuck(why.into()),
        missed: None,
    })
}

impl Source for MadeUp<'_> {
    fn figures(&mut self, need: &Need) -> Result<Figures> {
        let mut need = need.clone();
        if let Statistic::Quantile(q) = &mut need.statistic {
            *q = (*q * QUANTILE_STEPS).round() / QUANTILE_STEPS;
            if !(*q > 0.0 && *q < 1.0) {
                return Err(Error::invalid(
                    "it reads one of the first or last values, which cannot be given with noise. \
                     Read the 5th or 95th percentile",
                ));
            }
        }
        let name = need.name();
        if let Some((_, figures)) = self.told.get(&name) {
            return Ok(figures.clone());
        }
        let mut levels = Vec::new();
        for key in &need.keys {
            levels.push(self.levels_of(key)?);
        }
        let mut figures = Figures::new();
        for cell in cells(&levels)? {
            figures.insert(cell, self.figure(&need));
        }
        self.told.insert(name, (need, figures.clone()));
        Ok(figures)
    }
}

impl MadeUp<'_> {
    fn levels_of(&self, key: &Expr) -> Result<BTreeSet<Scalar>> {
        let is_text = Checker::new(self.schema).value(key)?.kind == Some(Kind::Text);
        let mut levels = BTreeSet::from([Scalar::Null]);
        levels.extend(categories(key, self.schema).unwrap_or_default());
        // With one level, the splitter would take its group for all the rows.
        for level in 0..if levels.len() > 2 { 0 } else { self.levels } {
            levels.insert(if is_text {
                Scalar::Text(level.to_string())
            } else {
                Scalar::Number(level as f64)
            });
        }
        Ok(levels)
    }

    fn figure(&mut self, need: &Need) -> f64 {
        let share = self.rng.random_range(0.5..1.0);
        let narrowing = 1 + need.filters.len() + 4 * need.keys.len();
        match need.statistic {
            Statistic::Count => (ROWS * (1.0 + share) / narrowing as f64).round(),
            Statistic::Mean | Statistic::Variance => 100.0 * share,
            Statistic::Correlation => share / 2.0,
            Statistic::Quantile(q) => 100.0 * q + share,
        }
    }
}

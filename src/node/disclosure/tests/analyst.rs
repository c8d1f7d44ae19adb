//! An agent that asks plans of one table, with no node around it.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::base::shape::Shape;
use crate::node::disclosure::history::History;
use crate::node::disclosure::judge::judge;
use crate::node::disclosure::parts::Parts;
use crate::node::disclosure::{Disclosed, Job, Outline, Scrutiny, Sets, run};
use crate::node::refusal::Refusal;
use crate::node::sandbox::plan_of;
use crate::node::sources::Reading;
use crate::node::table::Table;
use crate::query::Plan;
use crate::query::sql::{self, Question, Step};
use crate::stats::{Guess, Partial, Share, finish, registry};

const MIN_CELL: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rules {
    All,
    /// Only groups and cells are counted, and not the sides of a test.
    WithoutSides,
    WithoutPlainValues,
    WithoutMemory,
}

pub struct Analyst {
    sets: Sets,
    history: History,
    rules: Rules,
}

/// All that an agent is told.
#[derive(Debug, PartialEq)]
pub enum Reply {
    Answer { result: Value, notes: Vec<String> },
    Waits,
    Failed,
}

impl Analyst {
    pub fn new(csv: &str, rules: Rules) -> Self {
        Self::of(
            Table::from_csv(csv, &Reading::default()).expect("loads"),
            rules,
        )
    }

    pub fn of(table: Table, rules: Rules) -> Self {
        Self {
            sets: Sets::new(table.into()),
            history: History::default(),
            rules,
        }
    }

    /// `steps` are what follows `table.` in a plan.
    pub fn plan(&self, steps: &str) -> Plan {
        plan_of(&format!("return table.{steps}"), &self.sets.table.schema)
            .unwrap_or_else(|error| panic!("{steps}: {error}"))
    }

    /// The site's share in one round of a pooled plan, if it gives one.
    pub fn share(&mut self, plan: &Plan, guesses: &[Guess]) -> Option<Partial> {
        Some(self.disclose(plan, Some(guesses)).ok()?.partial().clone())
    }

    /// The number of a statement that has one aggregate, on a dataset called `d`.
    pub fn number(&mut self, text: &str) -> Option<f64> {
        let shape = Shape {
            dataset: "d".into(),
            columns: self.sets.table.schema.clone(),
            ..Shape::default()
        };
        let statement = sql::compile(text, &shape, &Default::default());
        let statement = statement.unwrap_or_else(|error| panic!("{text}: {error}"));
        let Step::Ask(Question { plan, .. }) = &statement.steps[0] else {
            panic!("{text} asks no plan");
        };
        let partial = self.disclose(plan, None).ok()?.partial().clone();
        let finished = finish(&Share::only(partial)).expect("a result");
        finished.result[&plan.metrics[0].name].as_f64()
    }

    fn disclose(&mut self, plan: &Plan, guesses: Option<&[Guess]>) -> Result<Disclosed, Reply> {
        let schema = &self.sets.table.schema;
        let deadline = Instant::now() + Duration::from_secs(600);
        if self.rules != Rules::All {
            self.history = History::default();
        }
        let ruling = match (Outline::of(plan, schema), self.rules) {
            (Err(_), Rules::WithoutPlainValues) | (Ok(_), Rules::WithoutSides) => None,
            (Err(_), _) => return Err(Reply::Waits),
            (Ok(outline), _) => {
                let mut parts = Parts::new(&self.sets, &mut self.history, MIN_CELL, deadline);
                match judge(&outline, guesses.unwrap_or_default(), &mut parts) {
                    Err(Refusal::NearBirthdays(_)) => return Err(Reply::Failed),
                    ruling => Some(ruling.expect("a ruling")),
                }
            }
        };
        let job = Job {
            plan: &registry::check(plan, schema).expect("checked"),
            sets: &self.sets,
            min_cell: MIN_CELL,
            deadline,
            guesses,
        };
        let scrutiny = ruling
            .as_ref()
            .map_or(Scrutiny::SmallCells, Scrutiny::Ruled);
        run(&job, scrutiny).map_err(|_| {
            assert!(
                ruling.is_none(),
                "under the rules a failure is withheld: {plan:?}"
            );
            Reply::Failed
        })
    }

    pub fn ask(&mut self, steps: &str) -> Reply {
        let disclosed = match self.disclose(&self.plan(steps), None) {
            Ok(disclosed) => disclosed,
            Err(reply) => return reply,
        };
        let finished = finish(&Share::only(disclosed.partial().clone())).expect("a result");
        let mut notes = disclosed.notes().to_vec();
        notes.extend(finished.notes.iter().map(ToString::to_string));
        Reply::Answer {
            result: finished.result,
            notes,
        }
    }

    /// The result, or null if there is none.
    pub fn result(&mut self, steps: &str) -> Value {
        match self.ask(steps) {
            Reply::Answer { result, .. } => result,
            Reply::Waits | Reply::Failed => Value::Null,
        }
    }
}

//! The node's side of a split run: it hears the plans that a child with no rows asks for.

use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::guardian::Work;
use super::habits::{Habit, Habits, Watch};
use super::pool::{Key, Pool};
use super::protocol::{Allowance, Engine, Guest, Job, Ran, Run, Said};
use super::task::Task;
use crate::base::error::Error;
use crate::base::keys::Secret;
use crate::base::util::{clipped, json_text, printable};
use crate::node::refusal::Refusal;
use crate::node::table::Frame;
use crate::query::Plan;

/// The most plans that one charge buys.
const MAX_QUESTIONS: usize = 256;
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_REASON_CHARS: usize = 500;
/// The most groups that one question puts in order.
const MAX_ORDERED: usize = 256;
const KEY_ORDER: &str = "Groups are listed in the order of their keys, and so are ties in a sort. \
    On the rows they would be in the order of their first rows, which tells of single people.";
/// The same for every table, since the child holds none of it. The table's own time limit holds
/// too, where that is shorter.
pub(super) const SPLITTING: Key = Key {
    engine: Engine::Split,
    allowance: Allowance {
        time_ms: 60_000,
        heap_bytes: 128 << 20,
        fuel: 200_000_000,
    },
    rows: None,
};

/// Answers a split run's plans. All that it gives goes to the logic.
pub trait Oracle {
    /// The plan's groups, with what is withheld marked. With none, the run is stopped.
    fn answer(&mut self, plan: &Plan) -> Result<Option<Value>, Refusal>;

    /// Whether the answers are of several tables, so that the logic must run alike at each.
    fn is_pooled(&self) -> bool;

    /// Whether the logic may know the order of the rows.
    fn tells_order(&self) -> bool;

    /// The place of the first row that passes the plan's filters, if the logic may know it.
    fn first_row(&mut self, plan: &Plan) -> Result<Option<usize>, Refusal>;

    /// On a private table, whether the logic is told that this column has no missing value.
    fn takes_for_complete(&self, _column: &str) -> bool {
        false
    }

    /// The logic is about to be stopped, as it would take a missing value of this column for 0.
    fn hear_of_missing(&mut self, _column: &str) {}
}

/// Why logic was not split. It follows from the logic and from released numbers alone.
pub enum Unsplit {
    /// With the line that stood in the way, and how to write it.
    Stuck(String),
    /// It would take a missing value for 0.
    Missing(Error),
    Failed(Refusal),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Plan(Plan),
    FirstRows(Vec<Plan>),
    /// No question: the result lists groups in another order than it would on the rows.
    KeyOrder,
    Stuck {
        line: u32,
        why: String,
    },
    Missing {
        line: u32,
        column: String,
    },
}

pub(super) fn run(
    pool: &Pool,
    task: &Task,
    seed: &Secret,
    deadline: Instant,
    oracle: &mut dyn Oracle,
    notes: &mut Vec<String>,
) -> Result<Ran, Unsplit> {
    let child = pool.child(&SPLITTING, Frame::default);
    let child = child.map_err(|cause| Unsplit::Failed(Refusal::fault(cause)))?;
    let job = job(task, seed, oracle);
    let mut said = child.exchange(&job, deadline, MAX_MESSAGE_BYTES);
    for asked in 0.. {
        let question = match said {
            Ok(Said::Question(question)) if asked < MAX_QUESTIONS => question,
            Ok(Said::Question(_)) => break,
            Ok(Said::End(ran)) => return Ok(ran),
            Err(_) => return Err(too_much_work()),
        };
        let answer = reply(&question, task, oracle, notes)?;
        said = child.exchange(&json_text(&answer), deadline, MAX_MESSAGE_BYTES);
    }
    Err(Unsplit::Stuck(format!(
        "it needs more than {MAX_QUESTIONS} plans. Ask for fewer numbers at once"
    )))
}

pub(super) fn too_much_work() -> Unsplit {
    Unsplit::Stuck(
        "it takes too long to split. Use fewer groups, or fewer tests in one loop".into(),
    )
}

fn reply(
    question: &str,
    task: &Task,
    oracle: &mut dyn Oracle,
    notes: &mut Vec<String>,
) -> Result<Value, Unsplit> {
    let question = serde_json::from_str(question)
        .map_err(|_| Unsplit::Stuck("its tests or sums are nested too deeply".into()))?;
    let answer = match question {
        Question::Plan(plan) => oracle.answer(&plan),
        Question::FirstRows(plans) => {
            let plans = plans.iter().take(MAX_ORDERED);
            let rows: Result<Vec<_>, _> = plans.map(|plan| oracle.first_row(plan)).collect();
            rows.map(|rows| Some(json!(rows)))
        }
        Question::KeyOrder => {
            *notes = vec![KEY_ORDER.into()];
            Ok(Some(Value::Null))
        }
        Question::Stuck { line, why } => {
            let why = printable(&clipped(&why, MAX_REASON_CHARS)).to_string();
            return Err(Unsplit::Stuck(format!("line {line}: {why}")));
        }
        Question::Missing { line, column } => {
            oracle.hear_of_missing(&column);
            let schema = &task.table.schema;
            let habit = Habit::Null;
            let watch = schema.position(&column).map(|column| Watch {
                habit,
                column,
                line,
            });
            return Err(Unsplit::Missing(habit.refusal(watch.as_slice(), schema)));
        }
    };
    match answer {
        Ok(answer) => answer.ok_or_else(|| Unsplit::Stuck("it was stopped".into())),
        Err(Refusal::Unavailable) => Err(Unsplit::Failed(Refusal::Unavailable)),
        // The child is told what an agent that sent this plan would be.
        Err(refusal) => Ok(json!({ "refused": refusal.told(false).to_string() })),
    }
}

/// Of the rows it says only which charged columns have a missing value, as a count of nulls would.
/// Of a private table's it says nothing.
fn job(task: &Task, seed: &Secret, oracle: &dyn Oracle) -> Job {
    let mut columns = Vec::new();
    for &at in task.vetted.columns() {
        let field = &task.table.schema.0[at];
        let has_nulls = if task.policy.is_private() {
            !oracle.takes_for_complete(&field.name)
        } else {
            task.table.columns[at].nulls() > 0
        };
        columns.push(json!({
            "name": field.name,
            "type": field.kind,
            "hasNulls": (!oracle.is_pooled()).then_some(has_nulls),
        }));
    }
    let tree = match task.vetted.work() {
        Work::Script(script) => script.tree.clone(),
        Work::Plan(_) | Work::Study(_) | Work::Module(_) => String::new(),
    };
    Job::Run(Run {
        guest: Guest::Split {
            tree,
            table: json_text(&json!({
                "columns": columns,
                "isOrdered": oracle.tells_order(),
                "isPooled": oracle.is_pooled(),
                "isNoisy": task.policy.is_private(),
            })),
        },
        inputs: task.query.inputs_json(),
        seed: *seed.bytes(),
        rows: None,
    })
}

/// Runs logic that never names the rows, and so needs no plan.
pub(super) fn run_without_rows(
    pool: &Pool,
    task: &Task,
    seed: &Secret,
    deadline: Instant,
) -> Result<Ran, Unsplit> {
    // The table's own template has fuel by the number of rows, which the logic could measure.
    let child = pool.child(&SPLITTING, Frame::default);
    let child = child.map_err(|cause| Unsplit::Failed(Refusal::fault(cause)))?;
    let job = task.job(Habits::default(), seed, None);
    match child.exchange(&job, deadline, MAX_MESSAGE_BYTES) {
        Ok(Said::End(ran)) => Ok(ran),
        Ok(Said::Question(_)) | Err(_) => Err(too_much_work()),
    }
}

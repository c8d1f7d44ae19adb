//! The node's handle on its sandboxes: it vets logic, and runs it on rows that were paid for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guardian::{Guardian, Vetted, Work};
use super::habits::{Habit, Habits};
use super::js;
use super::pool::{Key, Pool};
use super::protocol::{Engine, Fault, Ran, Reply};
use super::split::{self, Oracle, Unsplit};
use super::task::{Task, allowance};
use super::template::Silence;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::logic::Query;
use crate::base::policy::Policy;
use crate::base::schema::Schema;
use crate::base::shape::Shape;
use crate::base::util::clipped;
use crate::node::egress::RawOutput;
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::table::{Frame, Table};

/// Rows with more cells than this get a template that keeps them loaded. Fewer travel with each
/// job, until they are in demand.
const INLINE_CELLS: usize = 8192;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_DETAIL_CHARS: usize = 1000;

pub struct Sandbox {
    pool: Arc<Pool>,
    guardian: Guardian,
}

pub struct Outcome {
    pub output: Result<RawOutput, Refusal>,
    pub fuel: u64,
    pub console: Vec<String>,
    /// What a reader of the output should know.
    pub notes: Vec<String>,
}

/// What JavaScript gave, and whether one of its habits decided that.
struct Runs {
    plain: Ran,
    dispute: Option<Dispute>,
}

/// A result that differs from JavaScript's, and the habit to blame.
struct Dispute {
    habit: Habit,
    strict: Ran,
}

/// The runs on one block of a private table. They share one deadline, however many they are.
struct Block<'a> {
    pool: &'a Pool,
    task: &'a Task<'a>,
    seed: &'a Secret,
    deadline: Option<Instant>,
}

impl Sandbox {
    pub fn start(program: Option<PathBuf>, require_landlock: bool) -> Result<Self> {
        let pool = Pool::start(program, require_landlock)?;
        Ok(Self {
            guardian: Guardian::start(Arc::clone(&pool))?,
            pool,
        })
    }

    /// Starts the templates that these tables' JavaScript will need, and lets earlier ones go.
    pub fn warm<'a>(&self, tables: impl Iterator<Item = (&'a Table, &'a Policy)>) -> Result<()> {
        self.pool.outdate();
        for (table, policy) in tables {
            let key = Key {
                engine: Engine::Script,
                allowance: allowance(table, policy),
                rows: None,
            };
            self.pool.child(&key, Frame::default)?;
            self.pool.keep(&key);
        }
        Ok(())
    }

    pub fn vet(
        &self,
        query: &Query,
        schema: &Schema,
        shape: &Shape,
    ) -> Result<Arc<Vetted>, Refusal> {
        self.guardian.vet(query, schema, shape)
    }

    /// Checks, before any charge, that the task's engine works and that a guarded table fits a
    /// module. JavaScript needs no room for the rows, unless it cannot be split.
    pub fn prepare(&self, task: &Task) -> Result<(), Refusal> {
        if task.policy.is_private() {
            self.pool
                .child(&task.key(), Frame::default)
                .map_err(Refusal::fault)?;
        } else if task.is_a_module() {
            task.check_size()?;
        }
        Ok(())
    }

    /// Runs the logic on the charged columns of every row.
    pub fn run(&self, task: &Task, _paid: Charge, seed: &Secret) -> Result<Outcome, Refusal> {
        task.check_size()?;
        let watches = task.watches();
        let runs = Runs::of(Habits::of(&watches), |watched| {
            self.run_whole(task, watched, seed)
        })?;
        let ran = runs.plain;
        let output = match runs.dispute {
            Some(dispute) => Err(dispute.habit.refusal(&watches, &task.table.schema).into()),
            None => ran
                .output
                .map(RawOutput::new)
                .map_err(|(fault, detail)| refusal_of(fault, &detail)),
        };
        Ok(Outcome {
            output,
            fuel: ran.fuel.min(task.key().allowance.fuel),
            console: console(&ran.console),
            notes: Vec::new(),
        })
    }

    /// Runs JavaScript in a child with no rows, which has `oracle` answer plans in their place.
    pub fn split(
        &self,
        task: &Task,
        _paid: &Charge,
        seed: &Secret,
        deadline: Instant,
        oracle: &mut dyn Oracle,
    ) -> Result<Outcome, Unsplit> {
        self.split_with_no_rows(task, seed, deadline, oracle)
    }

    fn split_with_no_rows(
        &self,
        task: &Task,
        seed: &Secret,
        deadline: Instant,
        oracle: &mut dyn Oracle,
    ) -> Result<Outcome, Unsplit> {
        let mut notes = Vec::new();
        let ran = match task.vetted.work() {
            Work::Script(script) if script.tree.is_empty() => {
                split::run_without_rows(&self.pool, task, seed, deadline)?
            }
            _ => split::run(&self.pool, task, seed, deadline, oracle, &mut notes)?,
        };
        let output = match ran.output {
            Ok(json) => Ok(RawOutput::new(json)),
            Err((Fault::Limit | Fault::Crashed, _)) => return Err(split::too_much_work()),
            Err((fault, detail)) => Err(refusal_of(fault, &detail)),
        };
        Ok(Outcome {
            output,
            fuel: ran.fuel.min(split::SPLITTING.allowance.fuel),
            console: console(&ran.console),
            notes,
        })
    }

    /// [`split`](Self::split) with no charge, where the table has no row to learn of. The logic has
    /// other random numbers each time.
    pub fn split_on_no_table(
        &self,
        task: &Task,
        deadline: Instant,
        oracle: &mut dyn Oracle,
    ) -> Result<Outcome, Unsplit> {
        if task.table.rows > 0 {
            return Err(Unsplit::Failed(Refusal::fault("logic was to run unpaid")));
        }
        self.split_with_no_rows(task, &Secret::new(rand::random()), deadline, oracle)
    }

    /// The same on a private table, for an oracle that has no rows. It needs no charge, and the
    /// logic has the same random numbers each time.
    pub fn split_unpaid(
        &self,
        task: &Task,
        deadline: Instant,
        oracle: &mut dyn Oracle,
    ) -> Result<serde_json::Value, Unsplit> {
        if !task.policy.is_private() {
            return Err(Unsplit::Failed(Refusal::fault(
                "guarded logic was to run unpaid",
            )));
        }
        let outcome = self.split_with_no_rows(task, &Secret::new([0; 32]), deadline, oracle)?;
        let result = outcome.output.and_then(RawOutput::of_no_rows);
        result.map_err(|refusal| Unsplit::Stuck(refusal.told(true).to_string()))
    }

    /// Runs the logic on one block of rows. Whatever goes wrong, the caller learns only that there
    /// is no output. So a habit cannot be refused here, and the block does as a plan would.
    pub fn run_block(
        &self,
        task: &Task,
        _paid: &Charge,
        seed: &Secret,
        rows: &[usize],
    ) -> Option<RawOutput> {
        let mut block = Block {
            pool: &self.pool,
            task,
            seed,
            deadline: None,
        };
        let watched = Habits::of(&task.watches());
        let mut runs = Runs::of(watched, |watched| block.run(rows, watched)).ok()?;
        if runs.dispute.as_ref().map(|dispute| dispute.habit) == Some(Habit::Null) {
            let rows = task.complete_rows(rows);
            runs = Runs::of(watched, |watched| block.run(&rows, watched)).ok()?;
        }
        let ran = match runs.dispute {
            Some(Dispute {
                habit: Habit::Mistyped | Habit::TextSort,
                strict,
            }) => strict,
            _ => runs.plain,
        };
        ran.output.ok().map(RawOutput::new)
    }

    fn run_whole(&self, task: &Task, watched: Habits, seed: &Secret) -> Result<Reply, Refusal> {
        let mut key = task.loaded_key();
        if task.cells() <= INLINE_CELLS && !self.pool.is_in_demand(&key) {
            key.rows = None;
        }
        let start = Instant::now();
        let child = self.pool.child(&key, || whole_frame(task));
        let child = child.map_err(Refusal::fault)?;
        let ready_us = start.elapsed().as_micros() as u64;
        let job = task.job(watched, seed, key.rows.is_none().then(|| whole_frame(task)));
        let deadline = Instant::now() + Duration::from_millis(key.allowance.time_ms);
        let reply = child.ask(&job, deadline, MAX_REPLY_BYTES);
        let done_us = start.elapsed().as_micros() as u64;
        tracing::trace!(ready_us, done_us, "a sandbox ran");
        reply.map_err(|silence| match silence {
            Silence::Late => refusal_of(Fault::Limit, "it was stopped at its deadline"),
            Silence::TooLong => refusal_of(Fault::Limit, "it wrote too much"),
            Silence::Exhausted => refusal_of(Fault::Limit, "it ran out of memory or of stack"),
            Silence::Crashed => refusal_of(Fault::Crashed, ""),
        })
    }
}

impl Runs {
    /// Runs the strict program, and then the plain one, unless the first was as good as that.
    fn of<E>(watched: Habits, mut run: impl FnMut(Habits) -> Result<Reply, E>) -> Result<Self, E> {
        let first = run(watched)?;
        let Some(habit) = first.departed.shared_with(watched).first() else {
            return Ok(Self {
                plain: first.ran,
                dispute: None,
            });
        };
        let strict = first.ran;
        let plain = run(Habits::default())?.ran;
        let differ = strict.output.as_ref().ok() != plain.output.as_ref().ok();
        Ok(Self {
            plain,
            dispute: differ.then_some(Dispute { habit, strict }),
        })
    }
}

impl Block<'_> {
    fn run(&mut self, rows: &[usize], watched: Habits) -> Result<Reply, Silence> {
        let task = self.task;
        if self.deadline.is_some_and(|end| end <= Instant::now()) {
            return Err(Silence::Late);
        }
        let child = self.pool.child(&task.key(), Frame::default);
        let child = child.map_err(Refusal::fault).or(Err(Silence::Crashed))?;
        let frame = task
            .table
            .frame(task.vetted.columns(), rows.iter().copied());
        let job = task.job(watched, self.seed, Some(frame));
        let time = Duration::from_millis(task.policy.privacy.block_ms);
        let deadline = *self.deadline.get_or_insert(Instant::now() + time);
        child.ask(&job, deadline, MAX_REPLY_BYTES)
    }
}

fn console(lines: &[String]) -> Vec<String> {
    let kept = lines.iter().take(js::MAX_CONSOLE_LINES);
    kept.map(|line| clipped(line, js::MAX_CONSOLE_CHARS))
        .collect()
}

fn whole_frame(task: &Task) -> Frame {
    task.table.frame(task.vetted.columns(), 0..task.table.rows)
}

fn refusal_of(fault: Fault, detail: &str) -> Refusal {
    let detail = clipped(detail, MAX_DETAIL_CHARS);
    match fault {
        Fault::Failed => Refusal::LogicFailed(detail.into()),
        Fault::Limit => Refusal::LimitExceeded(detail.into()),
        Fault::Egress => Refusal::EgressViolation(detail.into()),
        // These texts are fixed, so they tell no more of the rows than a code would.
        Fault::Locale => {
            let message = "the node has no locale data. `localeCompare` knows the English order \
                of Latin, Greek and Cyrillic text, with `numeric` and `sensitivity`, and \
                `toLocaleString` knows English numbers, with their fewest and most decimals. For \
                anything else, compare with `<`, and format with `toFixed`";
            Error::new(Code::LogicFailed, message).into()
        }
        Fault::Crashed => {
            tracing::warn!("a sandbox crashed, or was killed from outside the node");
            let message = "the node's engine crashed while it ran this logic. That is a fault of \
                the engine and not of the logic. Write it another way or as a plan, and tell the \
                steward";
            Error::new(Code::LogicFailed, message).into()
        }
    }
}

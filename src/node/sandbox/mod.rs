//! Runs strangers' code. None of it is run, or even parsed, in the node's own process.
//!
//! In the node: `gate`, `guardian`, `pool` and `template`. In the jail: `worker`, `jail`, `vet`, `js` and `wasm`.

mod gate;
mod guardian;
mod jail;
mod js;
mod pool;
mod protocol;
mod template;
mod vet;
mod wasm;
mod worker;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use gate::Gate;
pub use guardian::{Vetted, Work};
pub use worker::run_if_worker;
#[cfg(any(test, fuzzing))]
pub use {protocol::Ran as ChildReply, vet::plan_of};

use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::logic::{Encoding, Query};
use crate::base::policy::{Limits, Policy};
use crate::base::schema::Schema;
use crate::base::util::clipped;
use crate::node::egress::RawOutput;
use crate::node::ledger::Charge;
use crate::node::refusal::Refusal;
use crate::node::table::{Column, Frame, Table};
use guardian::Guardian;
use pool::{Key, Loaded, Pool};
use protocol::{Allowance, Engine, Fault, Guest, Job, Ran, Run};

/// Rows with more cells than this get a template that keeps them loaded. Fewer travel with each job, until
/// they are in demand.
const INLINE_CELLS: usize = 8192;
const MAX_SCRIPT_CELLS: usize = 32_000_000;
const MAX_MODULE_CELLS: usize = 128_000_000;
const MAX_MODULE_BYTES: usize = 2 << 30;
const MAX_REPLY_BYTES: usize = 4 << 20;
const SHARED_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

/// Ends each note that is about what a guarded dataset charges.
pub const WHOLE_ROWS: &str =
    "got, and was charged for, every unforbidden one. --columns narrows that.";

pub struct Sandbox {
    pool: Arc<Pool>,
    guardian: Guardian,
}

/// Vetted logic and the table that it is for.
pub struct Task<'a> {
    /// Names these rows under this schema. A template that holds others is never used for them.
    pub dataset: &'a str,
    pub table: &'a Table,
    pub policy: &'a Policy,
    pub query: &'a Query,
    pub vetted: &'a Vetted,
}

pub struct Outcome {
    pub output: Result<RawOutput, Refusal>,
    pub fuel: u64,
    pub console: Vec<String>,
}

impl Sandbox {
    pub fn start(program: Option<PathBuf>, require_landlock: bool) -> Result<Self> {
        let pool = Pool::start(program, require_landlock)?;
        Ok(Self {
            guardian: Guardian::start(Arc::clone(&pool))?,
            pool,
        })
    }

    /// Starts the templates that these tables' JavaScript will need, and lets those of earlier tables go.
    pub fn warm<'a>(&self, tables: impl Iterator<Item = (&'a Table, &'a Policy)>) -> Result<()> {
        self.pool.outdate();
        let mut keys = tables.map(|(table, policy)| Key {
            engine: Engine::Script,
            allowance: allowance(table, policy),
            rows: None,
        });
        keys.try_for_each(|key| {
            self.pool
                .child(&key, Frame::default)
                .map(|_| self.pool.keep(&key))
        })
    }

    pub fn vet(&self, query: &Query, schema: &Schema) -> Result<Arc<Vetted>, Refusal> {
        self.guardian.vet(query, schema)
    }

    /// Runs the logic on the charged columns of every row.
    pub fn run(&self, task: &Task, _paid: Charge, seed: &Secret) -> Result<Outcome, Refusal> {
        let frame = || task.table.frame(task.vetted.columns(), 0..task.table.rows);
        let mut key = task.key();
        let encoding = if key.engine == Engine::Module {
            task.query.encoding
        } else {
            Encoding::default()
        };
        key.rows = Some(Loaded {
            dataset: task.dataset.into(),
            columns: task.vetted.columns().into(),
            cells: task.cells(),
            encoding,
        });
        if task.cells() <= INLINE_CELLS && !self.pool.is_in_demand(&key) {
            key.rows = None;
        }
        let start = Instant::now();
        let child = self.pool.child(&key, frame).map_err(Refusal::fault)?;
        let ready_us = start.elapsed().as_micros() as u64;
        let job = task.job(seed, key.rows.is_none().then(frame));
        let deadline = Instant::now() + Duration::from_millis(key.allowance.time_ms);
        let over = |what: &str| Refusal::LimitExceeded(what.into());
        let ran: Ran = child
            .ask(&job, deadline, MAX_REPLY_BYTES)
            .map_err(|cause| match cause.kind() {
                ErrorKind::WouldBlock => over("it was stopped at its deadline"),
                ErrorKind::FileTooLarge => over("it wrote too much"),
                _ => over("it ran out of memory or of stack"),
            })?;
        tracing::trace!(
            ready_us,
            done_us = start.elapsed().as_micros() as u64,
            "a sandbox ran"
        );
        let output = ran.output.map(RawOutput::new).map_err(|(fault, text)| {
            match (fault, clipped(&text, 1000)) {
                (Fault::Failed, text) => Refusal::LogicFailed(text.into()),
                (Fault::Limit, text) => over(&text),
                (Fault::Egress, text) => Refusal::EgressViolation(text.into()),
            }
        });
        let console = ran
            .console
            .iter()
            .take(js::MAX_CONSOLE_LINES)
            .map(|line| clipped(line, js::MAX_CONSOLE_CHARS))
            .collect();
        Ok(Outcome {
            output,
            fuel: ran.fuel.min(key.allowance.fuel),
            console,
        })
    }

    /// Runs the logic on one block of rows. Whatever goes wrong, the caller learns only that there is no output.
    pub fn run_block(
        &self,
        task: &Task,
        _paid: &Charge,
        seed: &Secret,
        rows: &[usize],
    ) -> Option<RawOutput> {
        let child = self
            .pool
            .child(&task.key(), Frame::default)
            .map_err(Refusal::fault)
            .ok()?;
        let job = task.job(
            seed,
            Some(
                task.table
                    .frame(task.vetted.columns(), rows.iter().copied()),
            ),
        );
        let deadline = Instant::now() + Duration::from_millis(task.policy.privacy.block_ms);
        child
            .ask::<Ran>(&job, deadline, MAX_REPLY_BYTES)
            .ok()?
            .output
            .ok()
            .map(RawOutput::new)
    }

    /// Checks, before any charge, that the task's engine works and that a guarded table is not too large for it.
    pub fn prepare(&self, task: &Task) -> Result<(), Refusal> {
        let key = task.key();
        let limit = if key.engine == Engine::Script {
            MAX_SCRIPT_CELLS
        } else {
            MAX_MODULE_CELLS
        };
        if task.policy.is_private() {
            self.pool
                .child(&key, Frame::default)
                .map_err(Refusal::fault)?;
        } else if task.cells() > limit
            || (key.engine == Engine::Module && task.encoded_bytes() > MAX_MODULE_BYTES)
        {
            return Err(Error::new(
                Code::TooLarge,
                "this table is too large for a sandbox to hold those columns; write the query as a plan",
            )
            .into());
        }
        Ok(())
    }
}

impl Task<'_> {
    /// The size of the rows. A row costs about as much as three cells.
    fn cells(&self) -> usize {
        self.table.rows * (self.vetted.columns().len() + 3)
    }

    /// About what the rows come to on a module's stdin, where each has its own copy of a name or a text.
    fn encoded_bytes(&self) -> usize {
        let cell = |&at: &usize| {
            let name = if self.query.encoding == Encoding::Jsonl {
                self.table.schema.0[at].name.len() + 4
            } else {
                0
            };
            let Column::Texts(texts) = &self.table.columns[at] else {
                return name + 8;
            };
            name + 4 + Column::dictionary(texts).value_data().len() / texts.values().len().max(1)
        };
        self.table.rows * self.vetted.columns().iter().map(cell).sum::<usize>()
    }

    fn key(&self) -> Key {
        let engine = if matches!(self.vetted.work(), Work::Module(_)) {
            Engine::Module
        } else {
            Engine::Script
        };
        let mut allowance = allowance(self.table, self.policy);
        if engine == Engine::Module {
            allowance.fuel = allowance.fuel.saturating_mul(wasm::FUEL_FACTOR);
        }
        Key {
            engine,
            allowance,
            rows: None,
        }
    }

    fn job(&self, seed: &Secret, rows: Option<Frame>) -> Job {
        let guest = match self.vetted.work() {
            Work::Module(compiled) => Guest::Module {
                compiled: compiled.clone(),
                encoding: self.query.encoding,
                environment: environment(&self.policy.limits),
            },
            work => {
                let names = self.table.schema.names().enumerate();
                let absent = names
                    .filter(|(at, _)| !self.vetted.columns().contains(at))
                    .map(|(_, name)| name.into())
                    .collect();
                Guest::Script {
                    code: if let Work::Script(code) = work {
                        code.clone()
                    } else {
                        String::new()
                    },
                    absent,
                }
            }
        };
        Job::Run(Run {
            guest,
            inputs: self.query.inputs_json(),
            seed: *seed.bytes(),
            rows,
        })
    }
}

/// In private mode no limit may follow from the number of rows.
fn allowance(table: &Table, policy: &Policy) -> Allowance {
    let Policy {
        limits, privacy, ..
    } = policy;
    let (rows, time_ms) = if policy.is_private() {
        (privacy.block_rows, privacy.block_ms)
    } else {
        (table.rows as u64, limits.time_ms)
    };
    Allowance {
        time_ms,
        heap_bytes: (limits.heap_mb << 20) + rows * limits.heap_bytes_per_row,
        fuel: limits.fuel + rows * limits.fuel_per_row,
    }
}

fn environment(limits: &Limits) -> Vec<(String, String)> {
    let shared = SHARED_VARIABLES
        .iter()
        .filter(|_| limits.allow_env)
        .filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)));
    // A value that starts so is an exported shell function.
    shared
        .filter(|(_, value)| !value.starts_with("()"))
        .collect()
}

//! Vetted logic with the table that it is for, and the jobs and limits that follow from the two.

use super::guardian::{Vetted, Work};
use super::habits::{Habit, Habits, Watch};
use super::pool::{Key, Loaded};
use super::protocol::{Allowance, Engine, Guest, Job, Run};
use super::wasm;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::logic::{Encoding, Query};
use crate::base::policy::{Limits, Policy};
use crate::node::table::{Column, Frame, Table};

const MAX_SCRIPT_CELLS: usize = 32_000_000;
const MAX_MODULE_CELLS: usize = 128_000_000;
const MAX_MODULE_BYTES: usize = 2 << 30;
const SHARED_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

/// Vetted logic and the table that it is for.
pub struct Task<'a> {
    /// Names these rows under this schema. A template that holds others is never used for them.
    pub dataset: &'a str,
    pub table: &'a Table,
    pub policy: &'a Policy,
    pub query: &'a Query,
    pub vetted: &'a Vetted,
}

impl Task<'_> {
    /// The size of the rows. A row costs about as much as three cells.
    pub(super) fn cells(&self) -> usize {
        self.table.rows * (self.vetted.columns().len() + 3)
    }

    pub fn is_a_module(&self) -> bool {
        self.engine() == Engine::Module
    }

    /// Refuses rows that no sandbox can hold.
    pub fn check_size(&self) -> Result<()> {
        if self.fits_a_sandbox() {
            return Ok(());
        }
        let message = "this table is too large for a sandbox to hold those columns; \
            write the query as a plan";
        Err(Error::new(Code::TooLarge, message))
    }

    fn fits_a_sandbox(&self) -> bool {
        if self.engine() == Engine::Module {
            self.cells() <= MAX_MODULE_CELLS && self.encoded_bytes() <= MAX_MODULE_BYTES
        } else {
            self.cells() <= MAX_SCRIPT_CELLS
        }
    }

    /// The template that holds no rows.
    pub(super) fn key(&self) -> Key {
        let engine = self.engine();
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

    /// The template that holds the charged columns of every row.
    pub(super) fn loaded_key(&self) -> Key {
        let encoding = if self.engine() == Engine::Module {
            self.query.encoding
        } else {
            Encoding::default()
        };
        let loaded = Loaded {
            dataset: self.dataset.into(),
            columns: self.vetted.columns().into(),
            cells: self.cells(),
            encoding,
        };
        Key {
            rows: Some(loaded),
            ..self.key()
        }
    }

    /// With habits to watch, the job is the strict program. With none, it is the plain one.
    pub(super) fn job(&self, watched: Habits, seed: &Secret, rows: Option<Frame>) -> Job {
        let guest = match self.vetted.work() {
            Work::Module(compiled) => Guest::Module {
                compiled: compiled.clone(),
                encoding: self.query.encoding,
                environment: environment(&self.policy.limits),
            },
            Work::Script(script) if watched.first().is_some() => {
                self.script(&script.strict, watched)
            }
            Work::Script(script) => self.script(&script.plain, watched),
            // A plan never comes to a sandbox. If one did, it would fail for want of a result.
            Work::Plan(_) | Work::Study(_) => self.script("", watched),
        };
        Job::Run(Run {
            guest,
            inputs: self.query.inputs_json(),
            seed: *seed.bytes(),
            rows,
        })
    }

    /// What to watch in this logic. On a private table, no row has a say in that.
    pub(super) fn watches(&self) -> Vec<Watch> {
        let Work::Script(script) = self.vetted.work() else {
            return Vec::new();
        };
        let mut watches = script.watches.clone();
        if !self.policy.is_private() {
            watches.retain(|watch| {
                watch.habit != Habit::Null || self.table.columns[watch.column].nulls() > 0
            });
        }
        watches
    }

    /// Those of `rows` that have a value in each column whose nulls are watched.
    pub(super) fn complete_rows(&self, rows: &[usize]) -> Vec<usize> {
        let mut rows = rows.to_vec();
        for watch in self.watches() {
            if watch.habit == Habit::Null {
                let cells = self.table.columns[watch.column].array();
                rows.retain(|&row| cells.is_valid(row));
            }
        }
        rows
    }

    fn script(&self, code: &str, watched: Habits) -> Guest {
        let names = self.table.schema.names().enumerate();
        let absent = names.filter(|(at, _)| !self.vetted.columns().contains(at));
        Guest::Script {
            code: code.into(),
            absent: absent.map(|(_, name)| name.into()).collect(),
            watched,
        }
    }

    fn engine(&self) -> Engine {
        if matches!(self.vetted.work(), Work::Module(_)) {
            Engine::Module
        } else {
            Engine::Script
        }
    }

    /// About what the rows come to on a module's stdin, where each has its own copy of a text.
    fn encoded_bytes(&self) -> usize {
        let mut row = 0;
        for &at in self.vetted.columns() {
            if self.query.encoding == Encoding::Jsonl {
                row += self.table.schema.0[at].name.len() + 4;
            }
            row += match &self.table.columns[at] {
                Column::Texts(texts) => {
                    4 + Column::dictionary(texts).value_data().len() / texts.values().len().max(1)
                }
                _ => 8,
            };
        }
        self.table.rows * row
    }
}

/// In private mode no limit may follow from the number of rows.
pub fn allowance(table: &Table, policy: &Policy) -> Allowance {
    let limits = &policy.limits;
    let (rows, time_ms) = if policy.is_private() {
        (policy.privacy.block_rows, policy.privacy.block_ms)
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
    if !limits.allow_env {
        return Vec::new();
    }
    SHARED_VARIABLES
        .iter()
        .filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)))
        // A value that starts so is an exported shell function.
        .filter(|(_, value)| !value.starts_with("()"))
        .collect()
}

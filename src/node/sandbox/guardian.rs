//! Vetting: logic is parsed or compiled in a child that has no data, and what that child says is checked again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::pool::{Key, Pool};
use super::protocol::{Allowance, Engine, Job};
use super::vet::Verdict;
use crate::base::error::{Code, Error, Result};
use crate::base::logic::{Query, Source, code_in_place};
use crate::base::schema::Schema;
use crate::base::util::{clipped, json_text, lock, sha256_hex};
use crate::node::refusal::Refusal;
use crate::node::table::Frame;
use crate::query::TypedPlan;
use crate::stats::registry;

const VETTING: Allowance = Allowance {
    time_ms: 5000,
    heap_bytes: 1 << 30,
    fuel: 0,
};
const MAX_VERDICT_BYTES: usize = 2 << 20;
const MAX_COMPILED_BYTES: usize = 64 << 20;
const MAX_CACHED: usize = 256;
const MAX_CACHED_BYTES: usize = 128 << 20;
const MAX_NOTES: usize = 8;
const MAX_MESSAGE_CHARS: usize = 600;

/// Proof that logic passed, with the columns that it gets.
pub struct Vetted {
    work: Arc<Work>,
    columns: Vec<usize>,
    notes: Vec<String>,
}

pub enum Work {
    Plan(TypedPlan),
    Script(String),
    Module(ByteBuf),
}

pub struct Guardian {
    pool: Arc<Pool>,
    /// Most recently used last: a key, its size, and the logic that passed.
    cache: Mutex<VecDeque<(String, usize, Arc<Vetted>)>>,
}

impl Vetted {
    pub fn work(&self) -> &Work {
        &self.work
    }

    /// Positions in the schema, each once.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl Guardian {
    /// Starts the vetting template, and checks from inside a child that the jail holds.
    pub fn start(pool: Arc<Pool>) -> Result<Self> {
        let guardian = Self {
            pool,
            cache: Mutex::default(),
        };
        let child = guardian.pool.child(&Self::key(), Frame::default)?;
        match child.ask::<Vec<String>>(&Job::Probe, Instant::now() + Duration::from_secs(10), 4096)
        {
            Ok(open) if open.is_empty() => Ok(guardian),
            Ok(open) => Err(Error::local(format!(
                "the jail does not hold on this machine: a sandbox could {}",
                open.join(", ")
            ))),
            Err(cause) => Err(Error::local(format!(
                "the jail could not be checked: {cause}"
            ))),
        }
    }

    pub fn vet(&self, query: &Query, schema: &Schema) -> Result<Arc<Vetted>, Refusal> {
        let named = query
            .columns
            .as_ref()
            .map(|names| positions(names, schema))
            .transpose()?;
        match query.logic.source() {
            Source::Script(text) => {
                let (code, inputs, schema_json) =
                    (code_in_place(text), query.inputs_json(), json_text(schema));
                let key = sha256_hex(json_text(&(&code, &inputs, &named, &schema_json)));
                let job = Job::VetScript {
                    code: code.clone(),
                    schema: schema_json,
                    inputs,
                    columns: named.clone(),
                };
                self.cached(key, || {
                    let verdict: String = self.ask(&job, MAX_VERDICT_BYTES)?;
                    let size = verdict.len() + code.len();
                    let verdict: Result<Verdict> =
                        serde_json::from_str(&verdict).map_err(|_| {
                            Error::invalid("the logic is nested too deeply; simplify it")
                        })?;
                    Ok((
                        size,
                        script(verdict.map_err(distrusted)?, code, schema, named)?,
                    ))
                })
            }
            Source::Module(bytes) => {
                let module = self.cached(format!("module {}", query.logic.image_id()), || {
                    // The error is JSON, since the compact encoding has no optional fields.
                    let compiled: Result<ByteBuf, String> = self.ask(
                        &Job::VetModule(ByteBuf::from(bytes.clone())),
                        MAX_COMPILED_BYTES,
                    )?;
                    let compiled = compiled.map_err(|error| {
                        serde_json::from_str(&error)
                            .map_or_else(Refusal::fault, |error| distrusted(error).into())
                    })?;
                    Ok((
                        compiled.len(),
                        Vetted {
                            work: Arc::new(Work::Module(compiled)),
                            columns: Vec::new(),
                            notes: Vec::new(),
                        },
                    ))
                })?;
                let notes = named
                    .is_none()
                    .then(|| format!("The module names no columns, so it {}", super::WHOLE_ROWS));
                let columns = named.unwrap_or_else(|| {
                    (0..schema.0.len())
                        .filter(|&at| !schema.0[at].is_forbidden())
                        .collect()
                });
                Ok(Arc::new(Vetted {
                    work: Arc::clone(&module.work),
                    columns,
                    notes: notes.into_iter().collect(),
                }))
            }
        }
    }

    fn key() -> Key {
        Key {
            engine: Engine::Vet,
            allowance: VETTING,
            rows: None,
        }
    }

    fn ask<T: DeserializeOwned>(&self, job: &Job, limit: usize) -> Result<T, Refusal> {
        let child = self
            .pool
            .child(&Self::key(), Frame::default)
            .map_err(Refusal::fault)?;
        let asked = child.ask(
            job,
            Instant::now() + Duration::from_millis(VETTING.time_ms),
            limit,
        );
        let message = "the logic is too large or too deeply nested to be read and compiled in 5 s and 1 GiB; simplify it. Nothing was charged";
        Ok(asked.map_err(|_| Error::new(Code::LimitExceeded, message))?)
    }

    fn cached(
        &self,
        key: String,
        make: impl FnOnce() -> Result<(usize, Vetted), Refusal>,
    ) -> Result<Arc<Vetted>, Refusal> {
        let found = {
            let mut cache = lock(&self.cache);
            cache
                .iter()
                .position(|(known, ..)| *known == key)
                .and_then(|at| cache.remove(at))
        };
        let (size, vetted) = match found {
            Some((_, size, vetted)) => (size, vetted),
            None => make().map(|(size, vetted)| (size, Arc::new(vetted)))?,
        };
        let mut cache = lock(&self.cache);
        cache.push_back((key, size, Arc::clone(&vetted)));
        while cache.len() > MAX_CACHED
            || cache.iter().map(|(_, size, _)| size).sum::<usize>() > MAX_CACHED_BYTES
        {
            cache.pop_front();
        }
        Ok(vetted)
    }
}

fn script(
    verdict: Verdict,
    code: String,
    schema: &Schema,
    named: Option<Vec<usize>>,
) -> Result<Vetted> {
    let (work, columns, notes) = match verdict {
        Verdict::Plan(plan) => {
            let plan = registry::check(&plan, schema)?;
            let columns = plan.columns.clone();
            if let Some(at) = columns
                .iter()
                .find(|at| named.as_ref().is_some_and(|named| !named.contains(at)))
            {
                return Err(Error::invalid(format!(
                    "the plan reads `{}`, which --columns leaves out; a plan needs no --columns",
                    schema.0[*at].name
                )));
            }
            (Work::Plan(plan), columns, Vec::new())
        }
        Verdict::Script { columns, notes } => {
            let columns = (0..schema.0.len())
                .filter(|at| named.as_ref().unwrap_or(&columns).contains(at))
                .collect();
            (
                Work::Script(code),
                columns,
                notes
                    .iter()
                    .take(MAX_NOTES)
                    .map(|note| clipped(note, MAX_MESSAGE_CHARS))
                    .collect(),
            )
        }
    };
    Ok(Vetted {
        work: Arc::new(work),
        columns,
        notes,
    })
}

fn positions(names: &[String], schema: &Schema) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let at = schema.find(name)?;
        if !positions.contains(&at) {
            positions.push(at);
        }
    }
    Ok(positions)
}

/// A child's refusal, held to the codes and the length that vetting can give.
fn distrusted(error: Error) -> Error {
    let code = if error.code() == Code::SandboxViolation {
        Code::SandboxViolation
    } else {
        Code::InvalidLogic
    };
    error.untrusted(code, MAX_MESSAGE_CHARS)
}

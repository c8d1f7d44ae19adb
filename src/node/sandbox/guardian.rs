//! Vetting: logic is parsed or compiled in a child that has no data, and what that child says is
//! checked again.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lru::LruCache;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::habits::Script;
use super::notes::{Charged, Note};
use super::pool::{Key, Pool};
use super::protocol::{Allowance, Engine, Job};
use super::template::Silence;
use super::vet::Verdict;
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::logic::{Query, Source, StudyText, code_in_place};
use crate::base::schema::Schema;
use crate::base::shape::{SITE, Shape};
use crate::base::util::{json_text, lock, sha256_hex};
use crate::node::refusal::Refusal;
use crate::node::table::Frame;
use crate::query::{Plan, TypedPlan};
use crate::stats::registry;
use crate::study::Program;

const VETTING: Key = Key {
    engine: Engine::Vet,
    allowance: Allowance {
        time_ms: 5000,
        heap_bytes: 1 << 30,
        fuel: 0,
    },
    rows: None,
};
const MAX_VERDICT_BYTES: usize = 16 << 20;
const MAX_COMPILED_BYTES: usize = 64 << 20;
const MAX_CACHED: usize = 256;
const MAX_CACHED_BYTES: usize = 128 << 20;
const MAX_NOTES: usize = 8;
const MAX_MESSAGE_CHARS: usize = 600;

/// Proof that logic passed, with the columns that it gets.
pub struct Vetted {
    work: Arc<Work>,
    columns: Vec<usize>,
    notes: Vec<Note>,
}

pub enum Work {
    Plan(TypedPlan),
    Study(Box<Program>),
    Script(Script),
    Module(ByteBuf),
}

pub struct Guardian {
    pool: Arc<Pool>,
    cache: Mutex<LruCache<String, Cached>>,
}

struct Cached {
    bytes: usize,
    vetted: Arc<Vetted>,
}

impl Vetted {
    pub fn work(&self) -> &Work {
        &self.work
    }

    /// Positions in the schema, each once.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// What the agent should know about this logic. None of it depends on a row.
    pub fn notes(&self, charged: Charged) -> Vec<String> {
        let notes = self.notes.iter();
        notes.filter_map(|note| note.text(charged)).collect()
    }
}

impl Guardian {
    /// Starts the vetting template, and checks from inside a child that the jail holds.
    pub fn start(pool: Arc<Pool>) -> Result<Self> {
        let child = pool.child(&VETTING, Frame::default)?;
        let deadline = Instant::now() + Duration::from_secs(10);
        let open: Vec<String> = child.ask(&Job::Probe, deadline, 4096).map_err(|silence| {
            Error::local(format!("the jail could not be checked: {silence:?}"))
        })?;
        if !open.is_empty() {
            return Err(Error::local(format!(
                "the jail does not hold on this machine: a sandbox could {}",
                open.join(", ")
            )));
        }
        Ok(Self {
            pool,
            cache: Mutex::new(LruCache::unbounded()),
        })
    }

    /// A study is compiled against `shape`, which may be the agent's word.
    pub fn vet(
        &self,
        query: &Query,
        schema: &Schema,
        shape: &Shape,
    ) -> Result<Arc<Vetted>, Refusal> {
        if let Some(study) = query.logic.study()? {
            return self.vet_study(study, query, schema, shape);
        }
        let named = query.columns.as_ref();
        let named = named.map(|names| positions(names, schema)).transpose()?;
        match query.logic.source() {
            Source::Script(text) => self.vet_script(text, query, schema, named),
            Source::Module(bytes) => {
                let key = format!("module {}", query.logic.image_id());
                let module = self.cached(key, None, || self.compile(bytes))?;
                let unforbidden = (0..schema.0.len()).filter(|&at| !schema.0[at].is_forbidden());
                Ok(Arc::new(Vetted {
                    work: Arc::clone(&module.work),
                    notes: Vec::from_iter(named.is_none().then_some(Note::WholeModule)),
                    columns: named.unwrap_or_else(|| unforbidden.collect()),
                }))
            }
        }
    }

    fn vet_study(
        &self,
        study: StudyText,
        query: &Query,
        schema: &Schema,
        shape: &Shape,
    ) -> Result<Arc<Vetted>, Refusal> {
        if query.columns.is_some() {
            let message = "SQL and models pay for the columns that they name; drop the list";
            return Err(Error::invalid(message).into());
        }
        let inputs = query.inputs_json();
        let shape = json_text(shape);
        let key = sha256_hex(json_text(&(
            study.kind, study.text, &inputs, &shape, schema,
        )));
        self.cached(key, None, || {
            let job = Job::CompileStudy {
                kind: study.kind.into(),
                text: study.text.into(),
                shape,
                inputs,
            };
            let reply: String = self.ask(&job, MAX_VERDICT_BYTES)?;
            let program: Result<Program> = serde_json::from_str(&reply)
                .map_err(|_| Error::invalid("the query is nested too deeply; simplify it"))?;
            let program = program.map_err(distrusted)?;
            let mut names = Vec::from_iter(program.columns());
            names.retain(|name| name != SITE || schema.position(SITE).is_some());
            let mut columns = charged(&names, schema)?;
            columns.sort_unstable();
            Ok(Cached {
                bytes: reply.len(),
                vetted: Arc::new(Vetted {
                    work: Arc::new(Work::Study(Box::new(program))),
                    columns,
                    notes: Vec::new(),
                }),
            })
        })
    }

    fn vet_script(
        &self,
        text: &str,
        query: &Query,
        schema: &Schema,
        named: Option<Vec<usize>>,
    ) -> Result<Arc<Vetted>, Refusal> {
        let code = code_in_place(text);
        let inputs = query.inputs_json();
        let schema_json = json_text(schema);
        let key = sha256_hex(json_text(&(&code, &inputs, &named, &schema_json)));
        let alike = without_numbers(&Value::from_iter(query.inputs.clone()));
        let script_key = sha256_hex(json_text(&("script", &code, alike, &named, &schema_json)));
        self.cached(key, Some(script_key), || {
            let job = Job::VetScript {
                code,
                schema: schema_json,
                inputs,
                columns: named.clone(),
            };
            let reply: String = self.ask(&job, MAX_VERDICT_BYTES)?;
            let verdict: Result<Verdict> = serde_json::from_str(&reply)
                .map_err(|_| Error::invalid("the logic is nested too deeply; simplify it"))?;
            let vetted = match verdict.map_err(distrusted)? {
                Verdict::Plan(plan) => checked_plan(&plan, schema, named.as_deref())?,
                Verdict::Script {
                    mut script,
                    columns,
                    mut notes,
                } => {
                    let wanted = named.unwrap_or(columns);
                    let mut columns = Vec::from_iter(0..schema.0.len());
                    columns.retain(|at| wanted.contains(at));
                    // A refusal may tell of a column's nulls, so only of one that is paid for.
                    script.watches.retain(|it| columns.contains(&it.column));
                    notes.truncate(MAX_NOTES);
                    Vetted {
                        work: Arc::new(Work::Script(script)),
                        columns,
                        notes,
                    }
                }
            };
            Ok(Cached {
                bytes: reply.len(),
                vetted: Arc::new(vetted),
            })
        })
    }

    fn compile(&self, module: &[u8]) -> Result<Cached, Refusal> {
        // The error is JSON, since the compact encoding has no optional fields.
        let reply: Result<ByteBuf, String> =
            self.ask(&Job::VetModule(ByteBuf::from(module)), MAX_COMPILED_BYTES)?;
        let compiled = reply.map_err(|error| {
            serde_json::from_str(&error)
                .map_or_else(Refusal::fault, |error| distrusted(error).into())
        })?;
        Ok(Cached {
            bytes: compiled.len(),
            vetted: Arc::new(Vetted {
                work: Arc::new(Work::Module(compiled)),
                columns: Vec::new(),
                notes: Vec::new(),
            }),
        })
    }

    fn ask<T: DeserializeOwned>(&self, job: &Job, limit: usize) -> Result<T, Refusal> {
        let child = self.pool.child(&VETTING, Frame::default);
        let child = child.map_err(Refusal::fault)?;
        let deadline = Instant::now() + Duration::from_millis(VETTING.allowance.time_ms);
        child.ask(job, deadline, limit).map_err(|silence| {
            let error = if silence == Silence::Crashed {
                Error::invalid(
                    "the node's engine crashed while it read this logic, which is a fault of the \
                     engine. Write it another way. Nothing was charged",
                )
            } else {
                Error::new(
                    Code::LimitExceeded,
                    "the logic is too large or too deeply nested to be read and compiled in 5 s \
                     and 1 GiB; simplify it. Nothing was charged",
                )
            };
            error.into()
        })
    }

    /// A script is kept under `script_key`, and any other logic under `key`.
    fn cached(
        &self,
        key: String,
        script_key: Option<String>,
        make: impl FnOnce() -> Result<Cached, Refusal>,
    ) -> Result<Arc<Vetted>, Refusal> {
        for key in script_key.iter().chain([&key]) {
            if let Some(found) = lock(&self.cache).get(key) {
                return Ok(Arc::clone(&found.vetted));
            }
        }
        let made = make()?;
        let vetted = Arc::clone(&made.vetted);
        let mut cache = lock(&self.cache);
        let is_a_script = matches!(vetted.work(), Work::Script(_));
        cache.put(script_key.filter(|_| is_a_script).unwrap_or(key), made);
        while cache.len() > MAX_CACHED
            || cache.iter().map(|(_, entry)| entry.bytes).sum::<usize>() > MAX_CACHED_BYTES
        {
            cache.pop_lru();
        }
        Ok(vetted)
    }
}

/// Inputs as the vetting of a script sees them. It asks only whether one is a number, while a plan
/// has the numbers in it.
fn without_numbers(input: &Value) -> Value {
    match input {
        Value::Number(_) => 0.into(),
        Value::Array(items) => items.iter().map(without_numbers).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), without_numbers(field)))
            .collect(),
        Value::Null | Value::Bool(_) | Value::String(_) => input.clone(),
    }
}

fn checked_plan(plan: &Plan, schema: &Schema, named: Option<&[usize]>) -> Result<Vetted> {
    let plan = registry::check(plan, schema)?;
    if let Some(named) = named
        && let Some(&at) = plan.columns.iter().find(|at| !named.contains(at))
    {
        return Err(Error::invalid(format!(
            "the plan reads `{}`, which the query's list of columns leaves out. Add it, or drop \
             the list, which a plan does not need",
            schema.0[at].name
        ))
        .hint(Parameter::Columns));
    }
    Ok(Vetted {
        columns: plan.columns.clone(),
        work: Arc::new(Work::Plan(plan)),
        notes: Vec::new(),
    })
}

/// The positions of a study's columns, in related tables too. A join is free.
fn charged(names: &[String], schema: &Schema) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        if !schema.related().any(|table| table.person == *name) {
            let found = schema.all().position(|field| field.name == *name);
            positions.push(found.map_or_else(|| schema.find(name), Ok)?);
        }
    }
    Ok(positions)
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

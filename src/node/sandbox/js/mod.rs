//! Runs JavaScript, inside the jail.

mod harden;
mod host;
mod locale;
mod output;
mod room;
mod rows;

use std::collections::BTreeMap;
use std::rc::Rc;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::error::EngineError;
use boa_engine::module::IdleModuleLoader;
use boa_engine::object::IntegrityLevel;
use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, Source};
use serde_json::Value;

pub use harden::GLOBALS;
pub use host::{MAX_CONSOLE_CHARS, MAX_CONSOLE_LINES};

use super::protocol::{Allowance, Fault, Guest, Ran, Run};
use crate::base::error::{Context as _, Result};
use crate::node::table::Frame;
use host::Host;

/// Instructions for hardening and warming up, on top of a run's own.
const SETUP_FUEL: u64 = 10_000;
/// A waiting child makes its own copy of so many rows. More would cost much memory for a small share of their run.
const MAX_WARM_ROWS: usize = 32_000;

/// A hardened context, perhaps with rows. Each child uses its copy once.
pub struct Realm {
    context: Context,
    row_prototype: JsObject,
    records: Option<JsObject>,
    rows: usize,
    allowance: Allowance,
}

/// Why a run gave no output.
enum Stop {
    Thrown(JsError),
    Fault(Fault, String),
}

impl From<JsError> for Stop {
    fn from(error: JsError) -> Self {
        Self::Thrown(error)
    }
}

/// The program that runs `code`. Its first line is the wrapper's, so the code's line `n` is its line `n + 1`.
pub fn wrapped<'a>(code: &str, inputs: impl Iterator<Item = &'a String>) -> String {
    let inputs: String = inputs.map(|name| format!(", {name}")).collect();
    format!(
        "'use strict'; (function (env, records{inputs}) {{ return (function () {{\n{code}\n;return typeof liop_main === 'function' ? liop_main(env) : void 0 }})() }})"
    )
}

impl Realm {
    pub fn new(allowance: Allowance, frame: Option<Frame>) -> Result<Self> {
        let rows = frame.as_ref().map_or(0, |frame| frame.rows);
        let build = || -> JsResult<Self> {
            let mut context = Context::builder()
                .host_hooks(Rc::new(host::Hooks))
                .module_loader(Rc::new(IdleModuleLoader))
                .instructions_remaining((allowance.fuel + SETUP_FUEL) as usize)
                .build()?;
            // `Math.max(...values)` puts a whole column on the stack, which the heap limit bounds anyway.
            context.runtime_limits_mut().set_stack_size_limit(1 << 24);
            context.runtime_limits_mut().set_recursion_limit(4096);
            harden::harden(&mut context)?;
            let row_prototype = rows::prototype(&mut context)?;
            let records = frame
                .map(|frame| rows::build(&frame, &row_prototype, &mut context))
                .transpose()?;
            Ok(Self {
                context,
                row_prototype,
                records,
                rows,
                allowance,
            })
        };
        let mut realm = build().context("cannot set up JavaScript")?;
        // Whatever is set up on first use is then set up once, and not in each child.
        realm.run_the_usual();
        Host::with(|host| host.begin([0; 32], Vec::new()));
        room::put_off_collection(room::for_garbage(rows, allowance.heap_bytes));
        Ok(realm)
    }

    /// Most of a short run goes on the first touch of each page. A child that waits can have that done.
    pub fn warm_up(&mut self) {
        self.run_the_usual();
        if let Some(records) = self.records.as_ref().filter(|_| self.rows <= MAX_WARM_ROWS) {
            // Reading a row counts a reference to it, and that is a write.
            (0..self.rows).for_each(|at| _ = records.get(at, &mut self.context));
            room::touch(room::for_garbage(self.rows, self.allowance.heap_bytes));
        }
    }

    fn run_the_usual(&mut self) {
        const USUAL: &str = "'use strict'; (function (list) { return (function () { let sum = 0; for (const r of list.filter(r => r.x > 0)) sum += r.x; return { n: list.length, mean: sum / 2 } })() })([{ x: 0.5 }])";
        if let Ok(result) = self.context.eval(Source::from_bytes(USUAL)) {
            _ = output::to_json(&result, &self.row_prototype, &mut self.context);
        }
    }

    pub fn run(&mut self, run: Run) -> Ran {
        let before = self.context.instructions_remaining();
        let output = self.evaluate(run).map_err(|stop| match stop {
            Stop::Fault(fault, text) => (fault, text),
            Stop::Thrown(error) => match error.as_engine() {
                Some(EngineError::RuntimeLimit(_)) => {
                    (Fault::Limit, "its calls nest too deeply".into())
                }
                _ => (Fault::Failed, describe(&error, &mut self.context)),
            },
        });
        let fuel = (before - self.context.instructions_remaining()) as u64;
        let (misread, console) =
            Host::with(|host| (host.misread.take(), std::mem::take(&mut host.console)));
        // Both of these can be caught or swallowed on their way up, so they overrule any result.
        let output = match misread {
            _ if fuel > self.allowance.fuel => Err((
                Fault::Limit,
                format!("it used its {} instructions", self.allowance.fuel),
            )),
            Some(text) => Err((Fault::Failed, text)),
            None => output,
        };
        Ran {
            output,
            fuel,
            console,
        }
    }

    fn evaluate(&mut self, run: Run) -> Result<String, Stop> {
        let context = &mut self.context;
        let failed = |text: &str| Stop::Fault(Fault::Failed, text.into());
        let Guest::Script { code, absent } = run.guest else {
            return Err(failed("it is not JavaScript"));
        };
        let inputs: BTreeMap<String, Value> =
            serde_json::from_str(&run.inputs).map_err(|_| failed("its inputs are not JSON"))?;
        Host::with(|host| host.begin(run.seed, absent));
        let records = match self.records.take() {
            Some(records) => records,
            None => rows::build(&run.rows.unwrap_or_default(), &self.row_prototype, context)?,
        };
        let env = JsObject::with_object_proto(context.intrinsics());
        env.create_data_property_or_throw(JsString::from("records"), records.clone(), context)?;
        let mut arguments = vec![env.clone().into(), records.into()];
        for (name, value) in &inputs {
            let value = JsValue::from_json(value, context)?;
            env.create_data_property_or_throw(
                JsString::from(name.as_str()),
                value.clone(),
                context,
            )?;
            arguments.push(value);
        }
        env.set_integrity_level(IntegrityLevel::Frozen, context)?;
        let program = context.eval(Source::from_bytes(&wrapped(&code, inputs.keys())))?;
        let mut result = program
            .as_callable()
            .ok_or_else(|| failed("it is not a function body"))?
            .call(&JsValue::undefined(), &arguments, context)?;
        context.run_jobs()?;
        if let Some(promise) = result.as_promise() {
            result = match promise.state() {
                PromiseState::Fulfilled(value) => value,
                PromiseState::Rejected(reason) => return Err(JsError::from_opaque(reason).into()),
                PromiseState::Pending => {
                    return Err(failed("it returned a promise that never settles"));
                }
            };
        }
        let json = output::to_json(&result, &self.row_prototype, context)?;
        context.run_jobs()?;
        match Host::with(|host| host.unhandled) {
            0 => Ok(json),
            _ => Err(failed("a promise was rejected, and nothing handled that")),
        }
    }
}

fn describe(error: &JsError, context: &mut Context) -> String {
    let text = match error.try_native(context) {
        Ok(native) => format!("{}: {}", native.kind(), native.message()),
        Err(_) => error.to_string(),
    };
    crate::base::util::clipped(text.lines().next().unwrap_or_default(), 1000)
}

//! A hardened context, and one run of rewritten logic in it.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::error::EngineError;
use boa_engine::module::IdleModuleLoader;
use boa_engine::object::IntegrityLevel;
use boa_engine::optimizer::OptimizerOptions;
use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, Source};
use serde_json::Value;

use super::host::{self, Host};
use super::output::{self, Stop};
use super::splitter::Splitter;
use super::{harden, room, rows};
use crate::base::error::{Context as _, Result};
use crate::base::util::clipped;
use crate::node::sandbox::habits::Habits;
use crate::node::sandbox::protocol::{Allowance, Fault, Guest, Ran, Reply, Run};
use crate::node::table::Frame;

/// The name under which rewritten logic finds its helpers. All its other own names start so too.
pub const HELPERS: &str = "$liop";
/// Instructions for hardening and warming up, on top of a run's own.
const SETUP_FUEL: u64 = 10_000;
/// A waiting child makes its own copy of so many rows. More would cost much memory for a small
/// share of their run.
const MAX_WARM_ROWS: usize = 32_000;
/// A split run makes about as much garbage as a loop over so many rows.
const SPLIT_ROOM_ROWS: usize = 16_000;
/// About what the split of a group-by allocates.
const SPLIT_WARM_BYTES: usize = 512 << 10;
const USUAL_LOGIC: &str = "'use strict'; (function (list) { return (function () {
    let sum = 0;
    for (const r of list.filter(r => r.x > 0)) sum += r.x;
    return { n: list.length, mean: sum / 2 }
})() })([{ x: 0.5 }])";

/// A hardened context, perhaps with rows. Each child uses its copy once.
pub struct Realm {
    context: Context,
    helpers: JsObject,
    row_prototype: JsObject,
    records: Option<JsObject>,
    splitter: Option<Splitter>,
    rows: usize,
    allowance: Allowance,
}

/// The program that runs `code`.
pub fn wrapped<'a>(code: &str, inputs: impl Iterator<Item = &'a String>) -> String {
    let inputs: String = inputs.map(|name| format!(", {name}")).collect();
    format!(
        "'use strict'; (function ({HELPERS}, env, records{inputs}) {{ return (function () {{\n\
         {code}\n;return typeof liop_main === 'function' ? liop_main(env) : void 0 }})() }})"
    )
}

impl Realm {
    pub fn new(allowance: Allowance, frame: Option<Frame>) -> Result<Self> {
        let mut realm = Self::build(allowance, frame).context("cannot set up JavaScript")?;
        // Whatever is set up on first use is then set up once, and not in each child.
        realm.run_the_usual();
        Host::with(|host| host.begin([0; 32], Vec::new(), Habits::default()));
        room::put_off_collection(room::for_garbage(realm.rows, allowance.heap_bytes));
        Ok(realm)
    }

    /// A realm that has the splitter, and no rows. It warms up on the tree `usual`.
    pub fn for_splitting(allowance: Allowance, usual: &str) -> Result<Self> {
        let mut realm = Self::build(allowance, None).context("cannot set up JavaScript")?;
        let splitter = Splitter::load(&realm.helpers, usual, &mut realm.context);
        realm.splitter = Some(splitter.context("cannot set up the splitter")?);
        realm.run_the_usual();
        room::put_off_collection(room::for_garbage(SPLIT_ROOM_ROWS, allowance.heap_bytes));
        Ok(realm)
    }

    /// Most of a short run goes on the first touch of each page. A waiting child can do that.
    pub fn warm_up(&mut self) {
        self.run_the_usual();
        if self.splitter.is_some() {
            room::touch(SPLIT_WARM_BYTES);
        }
        if let Some(records) = self.records.as_ref().filter(|_| self.rows <= MAX_WARM_ROWS) {
            // Reading a row counts a reference to it, and that is a write.
            for at in 0..self.rows {
                _ = records.get(at, &mut self.context);
            }
            room::touch(room::for_garbage(self.rows, self.allowance.heap_bytes));
        }
    }

    pub fn run(&mut self, run: Run) -> Reply {
        let before = self.context.instructions_remaining();
        // After a panic the context is asked only for its fuel, and the child then ends.
        let ended = catch_unwind(AssertUnwindSafe(|| {
            self.evaluate(run).map_err(|stop| self.fault_of(stop))
        }));
        let fuel = (before - self.context.instructions_remaining()) as u64;
        let host = Host::with(std::mem::take);
        // Both of these can be caught or swallowed on their way up, so they overrule any result.
        let output = if fuel > self.allowance.fuel {
            let text = format!("it used its {} instructions", self.allowance.fuel);
            Err((Fault::Limit, text))
        } else if let Some(fault) = host.fault {
            Err(fault)
        } else {
            ended.unwrap_or(Err((Fault::Crashed, String::new())))
        };
        Reply {
            ran: Ran {
                output,
                fuel,
                console: host.console,
            },
            departed: host.departed,
        }
    }

    fn build(allowance: Allowance, frame: Option<Frame>) -> JsResult<Self> {
        let mut context = Context::builder()
            .host_hooks(Rc::new(host::Hooks))
            .module_loader(Rc::new(IdleModuleLoader))
            .instructions_remaining((allowance.fuel + SETUP_FUEL) as usize)
            .build()?;
        // The optimizer changes results: it turns `n / 2` into `n * 0.5`, whatever `n` is.
        context.set_optimizer_options(OptimizerOptions::empty());
        // `Math.max(...values)` puts a whole column on the stack, which the heap limit bounds.
        context.runtime_limits_mut().set_stack_size_limit(1 << 24);
        context.runtime_limits_mut().set_recursion_limit(4096);
        let helpers = harden::harden(&mut context)?;
        let row_prototype = rows::prototype(&mut context)?;
        let rows = frame.as_ref().map_or(0, |frame| frame.rows);
        let records = frame
            .map(|frame| rows::build(&frame, &row_prototype, &mut context))
            .transpose()?;
        Ok(Self {
            context,
            helpers,
            row_prototype,
            records,
            splitter: None,
            rows,
            allowance,
        })
    }

    fn run_the_usual(&mut self) {
        let ran = match &self.splitter {
            Some(splitter) => splitter.warm_up(&mut self.context),
            None => self.context.eval(Source::from_bytes(USUAL_LOGIC)),
        };
        if let Ok(result) = ran {
            _ = output::to_json(&result, &self.row_prototype, &mut self.context);
        }
    }

    fn evaluate(&mut self, run: Run) -> Result<String, Stop> {
        if let (Guest::Split { tree, table }, Some(splitter)) = (&run.guest, &self.splitter) {
            Host::with(|host| host.begin(run.seed, Vec::new(), Habits::default()));
            let result = splitter.run(tree, table, &run.inputs, &mut self.context)?;
            return output::to_json(&result, &self.row_prototype, &mut self.context);
        }
        let Guest::Script {
            code,
            absent,
            watched,
        } = run.guest
        else {
            return Err(Stop::failed("it is not JavaScript"));
        };
        let inputs: BTreeMap<String, Value> = serde_json::from_str(&run.inputs)
            .map_err(|_| Stop::failed("its inputs are not JSON"))?;
        Host::with(|host| host.begin(run.seed, absent, watched));
        let arguments = self.arguments(run.rows, &inputs)?;
        let context = &mut self.context;
        let program = context.eval(Source::from_bytes(&wrapped(&code, inputs.keys())))?;
        let result = program
            .as_callable()
            .ok_or_else(|| Stop::failed("it is not a function body"))?
            .call(&JsValue::undefined(), &arguments, context)?;
        context.run_jobs()?;
        let json = output::to_json(&settled(result)?, &self.row_prototype, context)?;
        context.run_jobs()?;
        if Host::with(|host| host.unhandled) != 0 {
            let why = "a promise was rejected, and nothing handled that";
            return Err(Stop::failed(why));
        }
        Ok(json)
    }

    /// What the function of [`wrapped`] is called with.
    fn arguments(
        &mut self,
        frame: Option<Frame>,
        inputs: &BTreeMap<String, Value>,
    ) -> JsResult<Vec<JsValue>> {
        let context = &mut self.context;
        let records = match self.records.take() {
            Some(records) => records,
            None => rows::build(&frame.unwrap_or_default(), &self.row_prototype, context)?,
        };
        let env = JsObject::with_object_proto(context.intrinsics());
        env.create_data_property_or_throw(JsString::from("records"), records.clone(), context)?;
        let helpers = self.helpers.clone();
        let mut arguments = vec![helpers.into(), env.clone().into(), records.into()];
        for (name, value) in inputs {
            let name = JsString::from(name.as_str());
            let value = JsValue::from_json(value, context)?;
            env.create_data_property_or_throw(name, value.clone(), context)?;
            arguments.push(value);
        }
        env.set_integrity_level(IntegrityLevel::Frozen, context)?;
        Ok(arguments)
    }

    fn fault_of(&mut self, stop: Stop) -> (Fault, String) {
        let error = match stop {
            Stop::Fault(fault, text) => return (fault, text),
            Stop::Thrown(error) => error,
        };
        match error.as_engine() {
            Some(EngineError::Panic(_)) => (Fault::Crashed, String::new()),
            Some(_) => (Fault::Limit, "its calls nest too deeply".into()),
            None => (Fault::Failed, describe(&error, &mut self.context)),
        }
    }
}

/// `result`, or the value that it promised.
fn settled(result: JsValue) -> Result<JsValue, Stop> {
    let Some(promise) = result.as_promise() else {
        return Ok(result);
    };
    match promise.state() {
        PromiseState::Fulfilled(value) => Ok(value),
        PromiseState::Rejected(reason) => Err(JsError::from_opaque(reason).into()),
        PromiseState::Pending => Err(Stop::failed("it returned a promise that never settles")),
    }
}

fn describe(error: &JsError, context: &mut Context) -> String {
    let text = match error.try_native(context) {
        Ok(native) => format!("{}: {}", native.kind(), native.message()),
        Err(_) => error.to_string(),
    };
    clipped(text.lines().next().unwrap_or_default(), 1000)
}

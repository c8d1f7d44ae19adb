//! What the host offers a script, and what it notes about the run.

use std::cell::RefCell;

use boa_engine::NativeFunction;
use boa_engine::builtins::promise::{OperationType, Promise};
use boa_engine::context::HostHooks;
use boa_engine::object::FunctionObjectBuilder;
use boa_engine::realm::Realm;
use boa_engine::{Context, JsError, JsNativeError, JsObject, JsResult, JsString, JsValue};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::node::sandbox::habits::{Habit, Habits};
use crate::node::sandbox::protocol::Fault;

#[derive(Default)]
pub struct Host {
    random: Option<ChaCha8Rng>,
    /// The columns that the rows have, and those of the table that they lack.
    pub present: Vec<String>,
    pub absent: Vec<String>,
    /// The first fault that stands even if the logic catches its error.
    pub fault: Option<(Fault, String)>,
    pub console: Vec<String>,
    /// Rejected promises that nothing has handled.
    pub unhandled: i64,
    /// The habits that this run does without. In a plain run there are none.
    watched: Habits,
    /// Those in which it has in fact departed from JavaScript.
    pub departed: Habits,
    /// How often a watched null was an operand.
    pub nulls_met: u64,
    /// Whether the last comparison was of a watched null.
    pub undecided: bool,
    /// Whether text was turned into NaN, and no comparison has taken note of that yet.
    pub met_non_number: bool,
}

pub struct Hooks;

impl Host {
    pub fn with<T>(change: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static HOST: RefCell<Host> = RefCell::default());
        HOST.with_borrow_mut(change)
    }

    pub fn begin(&mut self, seed: [u8; 32], absent: Vec<String>, watched: Habits) {
        *self = Self {
            random: Some(ChaCha8Rng::from_seed(seed)),
            present: std::mem::take(&mut self.present),
            absent,
            watched,
            ..Self::default()
        };
    }

    pub fn watched() -> Habits {
        Self::with(|host| host.watched)
    }

    pub fn nulls_met() -> u64 {
        Self::with(|host| host.nulls_met)
    }

    /// Notes that a null was not taken for 0.
    pub fn skip_null(&mut self) {
        self.nulls_met += 1;
        self.departed.add(Habit::Null);
    }
}

impl HostHooks for Hooks {
    fn ensure_can_compile_strings(
        &self,
        _: Realm,
        _: &[JsString],
        _: &JsString,
        _: bool,
        _: &mut Context,
    ) -> JsResult<()> {
        Err(JsNativeError::typ()
            .with_message("code cannot be compiled from a string; write it as a function")
            .into())
    }

    fn max_buffer_size(&self, _: &mut Context) -> u64 {
        0
    }

    fn promise_rejection_tracker(
        &self,
        _: &JsObject<Promise>,
        operation: OperationType,
        _: &mut Context,
    ) {
        Host::with(|host| {
            host.unhandled += if operation == OperationType::Reject {
                1
            } else {
                -1
            }
        });
    }
}

pub fn random(_: &JsValue, _: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    Ok(Host::with(|host| host.random.as_mut().map_or(0.0, RngExt::random::<f64>)).into())
}

/// Ends a run that needs locale data which the node lacks.
pub fn unsupported_locale() -> JsError {
    Host::with(|host| _ = host.fault.get_or_insert((Fault::Locale, String::new())));
    JsNativeError::range().with_message("no locale data").into()
}

pub fn function(native: NativeFunction, context: &mut Context) -> JsObject {
    FunctionObjectBuilder::new(context.realm(), native)
        .build()
        .into()
}

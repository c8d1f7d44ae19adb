//! What the host offers a script, and what it notes about the run.

use std::cell::RefCell;

use boa_engine::builtins::promise::{OperationType, Promise};
use boa_engine::context::HostHooks;
use boa_engine::realm::Realm;
use boa_engine::{Context, JsNativeError, JsObject, JsResult, JsString, JsValue};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::base::util::clipped;

pub const MAX_CONSOLE_LINES: usize = 100;
pub const MAX_CONSOLE_CHARS: usize = 1000;

#[derive(Default)]
pub struct Host {
    random: Option<ChaCha8Rng>,
    /// The columns that the rows have, and those of the table that they lack.
    pub present: Vec<String>,
    pub absent: Vec<String>,
    /// The first read of a column that is not there.
    pub misread: Option<String>,
    pub console: Vec<String>,
    /// Rejected promises that nothing has handled.
    pub unhandled: i64,
}

pub struct Hooks;

impl Host {
    pub fn with<T>(change: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static HOST: RefCell<Host> = RefCell::default());
        HOST.with_borrow_mut(change)
    }

    pub fn begin(&mut self, seed: [u8; 32], absent: Vec<String>) {
        self.random = Some(ChaCha8Rng::from_seed(seed));
        self.absent = absent;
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

pub fn log(_: &JsValue, arguments: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    if Host::with(|host| host.console.len() < MAX_CONSOLE_LINES) {
        let word = |value: &JsValue| {
            value
                .as_string()
                .map_or_else(|| shown(value, 2), |text| text.to_std_string_lossy())
        };
        let words: Vec<_> = arguments.iter().take(32).map(word).collect();
        Host::with(|host| {
            host.console
                .push(clipped(&words.join(" "), MAX_CONSOLE_CHARS))
        });
    }
    Ok(JsValue::undefined())
}

/// The start of a value. It runs no getter, and costs little however large the value is.
fn shown(value: &JsValue, depth: usize) -> String {
    const ENTRIES: usize = 12;
    let Some(object) = value.as_object() else {
        return clipped(&value.display().to_string(), 100);
    };
    let (open, close) = if object.is_array() {
        ('[', ']')
    } else {
        ('{', '}')
    };
    let borrowed = object.borrow();
    let properties = borrowed.properties();
    let keys: Vec<_> = match object.is_array() {
        true => (0..=ENTRIES).map(Into::into).collect(),
        false => properties
            .index_property_keys()
            .map(Into::into)
            .take(ENTRIES + 1)
            .chain(borrowed.shape().keys())
            .collect(),
    };
    let entries = keys
        .iter()
        .filter_map(|key| Some((key, properties.get(key)?.value()?.clone())));
    let entry = |(at, (key, value)): (usize, (_, JsValue))| match at {
        _ if at == ENTRIES || depth == 0 => "…".into(),
        _ if open == '[' => shown(&value, depth - 1),
        _ => format!("{key}: {}", shown(&value, depth - 1)),
    };
    let entries: Vec<_> = entries
        .take(if depth == 0 { 1 } else { ENTRIES + 1 })
        .enumerate()
        .map(entry)
        .collect();
    format!("{open}{}{close}", entries.join(", "))
}

//! The names that logic may use without declaring them, and those that an input may have.

use boa_engine::interner::Interner;

use super::steps::Global;
use super::syntax::{self, Inputs, violation};
use crate::base::error::{Error, Result, suggestion};
use crate::base::schema::Schema;
use crate::node::sandbox::js;

/// Globals that logic may know from elsewhere, and what to do without them.
const MISSING: [(&str, &str); 7] = [
    (
        "Date Temporal",
        "dates are ISO 8601 strings, which compare in order and can be sliced",
    ),
    (
        "require importScripts fetch WebAssembly module exports XMLHttpRequest",
        "logic is one file with no network and no modules; pass values as inputs",
    ),
    (
        "process global globalThis window self performance",
        "use `env`, `records` and the inputs",
    ),
    (
        "setTimeout setInterval setImmediate queueMicrotask",
        "call the function directly",
    ),
    (
        "eval Function",
        "code cannot be compiled from a string; write it as a function",
    ),
    (
        "Buffer ArrayBuffer SharedArrayBuffer DataView Atomics Uint8Array Uint8ClampedArray \
         Int8Array Uint16Array Int16Array Uint32Array Int32Array Float16Array Float32Array \
         Float64Array BigInt64Array BigUint64Array",
        "use a plain array",
    ),
    (
        "Proxy WeakRef FinalizationRegistry Intl structuredClone escape unescape",
        "use plain objects, arrays and strings",
    ),
];

/// Refuses the first name that the logic uses and that would not be there.
pub fn check_used(globals: &[Global], schema: &Schema, inputs: &Inputs) -> Result<()> {
    let unknown = globals.iter().find(|global| {
        !global.only_typed && !is_provided(&global.name) && !inputs.contains_key(&global.name)
    });
    let Some(Global { name, at, .. }) = unknown else {
        return Ok(());
    };
    if let Some(instead) = advice(name) {
        let message = format!("`{name}` is not available: {instead}");
        return Err(violation(*at, &message));
    }
    if schema.position(name).is_some() {
        return Err(at.error(format!(
            "`{name}` is a column; read it from a row, as in r => r.{name}"
        )));
    }
    let known = js::GLOBALS.iter().copied().chain(["records", "env"]);
    let hint = suggestion(name, known.chain(inputs.keys().map(String::as_str)));
    Err(at.error(format!("`{name}` is not defined, and is no input{hint}")))
}

pub fn check_input(name: &str, interner: &mut Interner) -> Result<()> {
    let reserved = is_provided(name)
        || matches!(name, "table" | "liop_main" | "__proto__")
        || name.starts_with(js::HELPERS)
        || advice(name).is_some();
    if reserved {
        return Err(Error::invalid(format!(
            "an input may not replace `{name}`; give it another name"
        )));
    }
    let plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || c == '_' || c == '$');
    if !plain || syntax::parse(&format!("'use strict'; let {name};"), interner).is_err() {
        return Err(Error::invalid(format!(
            "{name:?} cannot name an input; use letters, digits and `_`, and no keyword"
        )));
    }
    Ok(())
}

fn is_provided(name: &str) -> bool {
    matches!(name, "env" | "records") || js::GLOBALS.contains(&name)
}

fn advice(name: &str) -> Option<&'static str> {
    let mut groups = MISSING.iter();
    let found = groups.find(|(names, _)| names.split(' ').any(|missing| missing == name));
    found.map(|(_, instead)| *instead)
}

//! Reads JavaScript without running it, in a child that has no data.
//!
//! A plan is turned into its tree. Other logic is lowered to steps, from which the flow of rows and pseudonyms is
//! worked out. That analysis decides what is charged, and is no wall: the rows hold only what was charged.

mod built_ins;
mod flow;
mod lower;
mod plan_chain;
mod plan_expr;
mod steps;
mod verdict;

use std::collections::BTreeMap;

use boa_engine::Source;
use boa_engine::ast::scope::Scope;
use boa_engine::ast::{self, Spanned};
use boa_engine::interner::Interner;
use boa_engine::parser::{self, Parser};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::js;
use crate::base::error::{Code, Error, Result, suggestion};
use crate::base::schema::Schema;
use crate::query::{Plan, Position};

const HELPER_COPIES: usize = 8;

type Inputs = BTreeMap<String, Value>;

/// Globals that logic may know from elsewhere, and what to do without them.
const MISSING: [(&[&str], &str); 7] = [
    (
        &["Date", "Temporal"],
        "dates are ISO 8601 strings, which compare in order and can be sliced",
    ),
    (
        &[
            "require",
            "importScripts",
            "fetch",
            "WebAssembly",
            "module",
            "exports",
            "XMLHttpRequest",
        ],
        "logic is one file with no network and no modules; pass values with --input",
    ),
    (
        &[
            "process",
            "global",
            "globalThis",
            "window",
            "self",
            "performance",
        ],
        "use `env`, `records` and the inputs",
    ),
    (
        &[
            "setTimeout",
            "setInterval",
            "setImmediate",
            "queueMicrotask",
        ],
        "call the function directly",
    ),
    (
        &["eval", "Function"],
        "code cannot be compiled from a string; write it as a function",
    ),
    (
        &[
            "Buffer",
            "ArrayBuffer",
            "SharedArrayBuffer",
            "DataView",
            "Atomics",
            "Uint8Array",
            "Uint8ClampedArray",
            "Int8Array",
            "Uint16Array",
            "Int16Array",
            "Uint32Array",
            "Int32Array",
            "Float16Array",
            "Float32Array",
            "Float64Array",
            "BigInt64Array",
            "BigUint64Array",
        ],
        "use a plain array",
    ),
    (
        &[
            "Proxy",
            "WeakRef",
            "FinalizationRegistry",
            "Intl",
            "structuredClone",
            "escape",
            "unescape",
        ],
        "use plain objects, arrays and strings",
    ),
];

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Plan(Plan),
    Script {
        columns: Vec<usize>,
        notes: Vec<String>,
    },
}

pub fn script(
    code: &str,
    schema: &Schema,
    inputs: &Inputs,
    named: Option<Vec<usize>>,
) -> Result<Verdict> {
    let mut interner = Interner::default();
    inputs
        .keys()
        .try_for_each(|name| check_input(name, &mut interner))?;
    let mut parser = Parser::new(Source::from_bytes(code));
    parser.set_strict();
    let body = parser
        .parse_function_body(&mut interner, false, false)
        .map_err(|cause| syntax_error(&cause, code))?;
    // Some faults, such as a name declared twice, show only in a whole program.
    let whole = |program: &str, interner: &mut Interner| {
        parse(program, interner).map_err(|cause| {
            let text = cause.to_string();
            Error::invalid(format!(
                "syntax error: {}",
                text.split(" at line").next().unwrap_or_default()
            ))
        })
    };
    whole(&js::wrapped(code, inputs.keys()), &mut interner)?;
    // The parser ends a body at a stray brace, and what follows that would run unread.
    if whole(&format!("function f() {{\n{code}\n}}"), &mut interner)?
        .statements()
        .len()
        != 1
    {
        return Err(Error::invalid("syntax error: a `}` closes nothing"));
    }
    let steps = lower::lower(&body, &interner, 0)?;
    if steps.globals.iter().any(|global| global.name == "table") {
        return plan_chain::read(&body, &interner, inputs).map(Verdict::Plan);
    }
    if let Some(global) = steps
        .globals
        .iter()
        .find(|global| !global.only_typed && !is_known(&global.name, inputs))
    {
        let name = &global.name;
        let missing = MISSING
            .iter()
            .find(|(names, _)| names.contains(&name.as_str()));
        return Err(match missing {
            Some((_, instead)) => {
                violation(global.at, &format!("`{name}` is not available: {instead}"))
            }
            None if schema.position(name).is_some() => global.at.error(format!(
                "`{name}` is a column; read it from a row, as in r => r.{name}"
            )),
            None => {
                let known = js::GLOBALS
                    .iter()
                    .copied()
                    .chain(["records", "env"])
                    .chain(inputs.keys().map(String::as_str));
                global.at.error(format!(
                    "`{name}` is not defined, and is no input{}",
                    suggestion(name, known)
                ))
            }
        });
    }
    let judge = |steps: &steps::Steps| {
        verdict::judge(flow::Flow::solve(steps, schema, inputs, named.clone()))
    };
    // A helper that serves a forbidden column and an ordinary one seems to mix them, until its calls are told apart.
    judge(&steps).or_else(|_| judge(&lower::lower(&body, &interner, HELPER_COPIES)?))
}

fn is_known(name: &str, inputs: &Inputs) -> bool {
    matches!(name, "env" | "records") || js::GLOBALS.contains(&name) || inputs.contains_key(name)
}

fn check_input(name: &str, interner: &mut Interner) -> Result<()> {
    let reserved = is_known(name, &Inputs::new())
        || matches!(name, "table" | "liop_main" | "__proto__")
        || MISSING.iter().any(|(names, _)| names.contains(&name));
    if reserved {
        return Err(Error::invalid(format!(
            "an input may not replace `{name}`; give it another name"
        )));
    }
    let plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || c == '_' || c == '$');
    if !plain || parse(&format!("'use strict'; let {name};"), interner).is_err() {
        return Err(Error::invalid(format!(
            "{name:?} cannot name an input; use letters, digits and `_`, and no keyword"
        )));
    }
    Ok(())
}

fn parse(program: &str, interner: &mut Interner) -> Result<ast::Script, parser::Error> {
    Parser::new(Source::from_bytes(program)).parse_script(&Scope::new_global(), interner)
}

fn syntax_error(cause: &parser::Error, code: &str) -> Error {
    let awaits = code.contains("await ") && !code.contains("async ");
    let hint = if awaits {
        ". To use `await`, put the code in `async function liop_main(env) { .. }`"
    } else {
        ""
    };
    Error::invalid(format!("syntax error: {cause}{hint}"))
}

fn violation(at: Position, message: &str) -> Error {
    Error::new(Code::SandboxViolation, at.error(message).to_string())
}

fn position(node: &impl Spanned) -> Position {
    let start = node.span().start();
    Position {
        line: start.line_number(),
        column: start.column_number(),
    }
}

/// The plan that `code` spells, read in this process.
#[cfg(any(test, fuzzing))]
pub fn plan_of(code: &str, schema: &Schema) -> Result<Plan> {
    match script(code, schema, &Inputs::new(), None)? {
        Verdict::Plan(plan) => crate::stats::registry::check(&plan, schema).map(|_| plan),
        Verdict::Script { .. } => Err(Error::invalid("it is no plan")),
    }
}

#[cfg(test)]
mod tests;

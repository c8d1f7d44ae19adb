//! Parsing, and the places in an agent's text that refusals point to.

use std::collections::BTreeMap;

use boa_engine::Source;
use boa_engine::ast::function::FunctionBody;
use boa_engine::ast::scope::Scope;
use boa_engine::ast::{Script, Spanned};
use boa_engine::interner::Interner;
use boa_engine::parser::{self, Parser};
use serde_json::Value;

use crate::base::error::{Code, Error, Result};
use crate::node::sandbox::js;
use crate::query::Position;

pub type Inputs = BTreeMap<String, Value>;

/// Tells one node of a syntax tree from all others of its kind, for as long as the tree stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

impl NodeId {
    pub fn of<T>(node: &T) -> Self {
        Self(std::ptr::from_ref(node).addr())
    }
}

/// Parses an agent's code, which is the body of a function.
pub fn parse_body(code: &str, inputs: &Inputs, interner: &mut Interner) -> Result<FunctionBody> {
    let mut parser = Parser::new(Source::from_bytes(code));
    parser.set_strict();
    let body = parser
        .parse_function_body(interner, false, false)
        .map_err(|cause| syntax_error(&cause, code))?;
    // Some faults, such as a name declared twice, show only in a whole program.
    parse(&js::wrapped(code, inputs.keys()), interner)?;
    // The parser ends a body at a stray brace, and what follows that would go unread.
    let alone = parse(&format!("function f() {{\n{code}\n}}"), interner)?;
    if alone.statements().len() != 1 {
        return Err(Error::invalid("syntax error: a `}` closes nothing"));
    }
    Ok(body)
}

/// Parses a program made around an agent's code. Its lines are not the agent's, so none is named.
pub fn parse(program: &str, interner: &mut Interner) -> Result<Script> {
    let mut parser = Parser::new(Source::from_bytes(program));
    let parsed = parser.parse_script(&Scope::new_global(), interner);
    parsed.map_err(|cause| {
        let text = cause.to_string();
        let what = text.split(" at line").next().unwrap_or_default();
        Error::invalid(format!("syntax error: {what}"))
    })
}

pub fn violation(at: Position, message: &str) -> Error {
    Error::new(Code::SandboxViolation, at.error(message).to_string())
}

pub fn position(node: &impl Spanned) -> Position {
    let start = node.span().start();
    Position {
        line: start.line_number(),
        column: start.column_number(),
    }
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

//! Runs ordinary JavaScript with no rows. What it does with `records` is asked of the node as
//! plans, and it goes on with the numbers that the node releases.
//!
//! The splitter is an interpreter, itself in JavaScript, so that built-ins are the engine's own.
//! It guards nothing: the node checks each plan as it would an agent's. Its files share one scope.
//!
//! | File | Job |
//! |---|---|
//! | `values.js` | What stands in for a row, a cell or a running total |
//! | `cases.js` | Runs a statement once for each outcome of the tests and keys in it |
//! | `questions.js` | Turns cases into plans, and asks them |
//! | `totals.js` | Counts, sums, extremes and ranks, from those answers |
//! | `pass.js` | One loop over the rows, and what it adds to the variables around it |
//! | `outcomes.js` | What such a loop leaves in each of them |
//! | `groups.js` | One entry of an object that stands for all its groups |
//! | `operators.js` | Operators, on stand-ins and on real values |
//! | `rows.js` | The methods of an array of rows |
//! | `ranks.js` | Sorts, ranks and slices of such an array |
//! | `sets.js` | Its different values |
//! | `lists.js` | Lists that are put together from others |
//! | `texts.js` | The methods of text |
//! | `builtins.js` | Properties, and calls of built-in functions |
//! | `loops.js` | Loops, and which of them go through the rows |
//! | `interpreter.js` | Statements and expressions, as `vet/tree.rs` wrote them |
//! | `order.js` | The order of groups, and the check that it has no say |
//! | `main.js` | The whole run |
//! | `warm_up.js` | A run on made-up answers, for a child that waits |

use std::cell::RefCell;
use std::os::unix::net::UnixStream;

use boa_engine::{
    Context, JsArgs, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction, Source,
};

use super::host;
use crate::node::sandbox::protocol::{Said, receive, send};

const SOURCE: &str = concat!(
    "'use strict'; (function (helpers, send, parseQuickly) {",
    include_str!("values.js"),
    include_str!("cases.js"),
    include_str!("questions.js"),
    include_str!("totals.js"),
    include_str!("pass.js"),
    include_str!("outcomes.js"),
    include_str!("groups.js"),
    include_str!("operators.js"),
    include_str!("rows.js"),
    include_str!("ranks.js"),
    include_str!("sets.js"),
    include_str!("lists.js"),
    include_str!("texts.js"),
    include_str!("builtins.js"),
    include_str!("loops.js"),
    include_str!("interpreter.js"),
    include_str!("order.js"),
    include_str!("main.js"),
    include_str!("warm_up.js"),
    "return [main, warmUp]; })"
);

thread_local!(static NODE: RefCell<Option<UnixStream>> = const { RefCell::new(None) });

pub struct Splitter {
    main: JsObject,
    warm_up: JsObject,
    /// The tree that it warms up on.
    usual: JsValue,
}

impl Splitter {
    pub fn load(helpers: &JsObject, usual: &str, context: &mut Context) -> JsResult<Self> {
        let send = host::function(NativeFunction::from_fn_ptr(ask), context);
        let module = callable(&context.eval(Source::from_bytes(SOURCE))?)?;
        let parse = host::function(NativeFunction::from_fn_ptr(parse), context);
        let arguments = [helpers.clone().into(), send.into(), parse.into()];
        let exports = module.call(&JsValue::undefined(), &arguments, context)?;
        let exports = exports.to_object(context)?;
        Ok(Self {
            main: callable(&exports.get(0, context)?)?,
            warm_up: callable(&exports.get(1, context)?)?,
            usual: JsString::from(usual).into(),
        })
    }

    /// Runs logic. Its tree, the table's description and the inputs are JSON.
    pub fn run(
        &self,
        tree: &str,
        table: &str,
        inputs: &str,
        context: &mut Context,
    ) -> JsResult<JsValue> {
        let texts = [tree, table, inputs].map(|text| JsString::from(text).into());
        self.main.call(&JsValue::undefined(), &texts, context)
    }

    pub fn warm_up(&self, context: &mut Context) -> JsResult<JsValue> {
        let tree = std::slice::from_ref(&self.usual);
        self.warm_up.call(&JsValue::undefined(), tree, context)
    }
}

/// Lends `socket` to the splitter while `run` lasts.
pub fn connected<T>(socket: UnixStream, run: impl FnOnce() -> T) -> (Option<UnixStream>, T) {
    NODE.set(Some(socket));
    let outcome = run();
    (NODE.take(), outcome)
}

fn callable(value: &JsValue) -> JsResult<JsObject> {
    Ok(value.as_callable().ok_or_else(JsNativeError::typ)?)
}

/// Gives `undefined` for JSON that nests too deeply.
fn parse(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let text = arguments.get_or_undefined(0).to_string(context)?;
    match serde_json::from_str(&text.to_std_string_lossy()) {
        Ok(value) => JsValue::from_json(&value, context),
        Err(_) => Ok(JsValue::undefined()),
    }
}

fn ask(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let question = arguments.get_or_undefined(0).to_string(context)?;
    let answer = NODE.with_borrow_mut(|socket| {
        let socket = socket.as_mut()?;
        send(socket, &Said::Question(question.to_std_string_lossy())).ok()?;
        receive::<String>(socket, usize::MAX).ok()
    });
    Ok(JsString::from(answer.ok_or_else(JsNativeError::error)?).into())
}

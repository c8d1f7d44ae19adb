//! Cuts the globals down to an allow-list, mends them, and freezes every built-in object.

use std::collections::HashSet;

use boa_engine::object::{IntegrityLevel, ObjectInitializer};
use boa_engine::property::{PropertyDescriptor, PropertyKey};
use boa_engine::{
    Context, JsArgs, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction, Source,
};

use super::host::{self, function};
use super::{console, mends};

/// Every global that logic may use.
pub const GLOBALS: &[&str] = &[
    "undefined",
    "NaN",
    "Infinity",
    "Object",
    "Array",
    "String",
    "Number",
    "Boolean",
    "BigInt",
    "Symbol",
    "Math",
    "JSON",
    "RegExp",
    "Map",
    "Set",
    "WeakMap",
    "WeakSet",
    "Promise",
    "Iterator",
    "Reflect",
    "Error",
    "TypeError",
    "RangeError",
    "SyntaxError",
    "ReferenceError",
    "EvalError",
    "URIError",
    "AggregateError",
    "parseInt",
    "parseFloat",
    "isNaN",
    "isFinite",
    "encodeURI",
    "encodeURIComponent",
    "decodeURI",
    "decodeURIComponent",
    "console",
];

/// Values whose prototypes no global leads to.
const HIDDEN: &str = "[
    function* () {}, async function () {}, async function* () {},
    [].values(), ''[Symbol.iterator](), new Map().keys(), new Set().keys(), 'a'.matchAll(/a/g),
    [].values().map?.(x => x), Iterator.from?.({ next() {} }),
    (function () { 'use strict'; return arguments })()]";

/// Gives the helpers that rewritten logic calls.
pub fn harden(context: &mut Context) -> JsResult<JsObject> {
    let global = context.global_object();
    for key in global.own_property_keys(context)? {
        if !GLOBALS.contains(&key.to_string().as_str()) {
            global.delete_property_or_throw(key, context)?;
        }
    }
    let mut console = ObjectInitializer::new(context);
    for level in ["log", "info", "warn", "error", "debug", "table"] {
        console.function(
            NativeFunction::from_fn_ptr(console::log),
            JsString::from(level),
            0,
        );
    }
    let console = console.build();
    global.set(JsString::from("console"), console, true, context)?;
    let random = function(NativeFunction::from_fn_ptr(host::random), context);
    context
        .intrinsics()
        .objects()
        .math()
        .set(JsString::from("random"), random, true, context)?;

    let helpers = mends::install(context)?;

    let hidden = context.eval(Source::from_bytes(HIDDEN))?;
    let built_ins = reachable(vec![global.into(), helpers.clone().into(), hidden], context)?;
    let constructors = context.intrinsics().constructors();
    let object = constructors.object().prototype();
    let error = constructors.error().prototype();
    let callable = constructors.function().prototype();
    for built_in in built_ins {
        if [&object, &error, &callable].contains(&&built_in)
            || built_in.prototype().as_ref() == Some(&error)
        {
            allow_overrides(&built_in, context)?;
        }
        built_in.set_integrity_level(IntegrityLevel::Frozen, context)?;
    }
    Ok(helpers)
}

fn reachable(mut pending: Vec<JsValue>, context: &mut Context) -> JsResult<Vec<JsObject>> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    while let Some(value) = pending.pop() {
        let Some(object) = value
            .as_object()
            .filter(|object| seen.insert(std::ptr::from_ref(object.as_ref()).addr()))
        else {
            continue;
        };
        pending.extend(object.prototype().map(JsValue::from));
        for key in object.own_property_keys(context)? {
            if let Some(property) = object.borrow().properties().get(&key) {
                pending.extend(
                    [property.value(), property.get(), property.set()]
                        .into_iter()
                        .flatten()
                        .cloned(),
                );
            }
        }
        found.push(object);
    }
    Ok(found)
}

/// A frozen property also stops `heir.name = ..` on whatever inherits it. As an accessor it can
/// let that through.
fn allow_overrides(prototype: &JsObject, context: &mut Context) -> JsResult<()> {
    for key in prototype.own_property_keys(context)? {
        let property = prototype
            .borrow()
            .properties()
            .get(&key)
            .filter(|property| property.writable() == Some(true));
        let (Some(value), PropertyKey::String(name)) = (
            property.and_then(|property| property.value().cloned()),
            &key,
        ) else {
            continue;
        };
        let get = NativeFunction::from_copy_closure_with_captures(
            |_, _, value, _| Ok(value.clone()),
            value,
        );
        let set = NativeFunction::from_copy_closure_with_captures(define_on_heir, name.clone());
        let [get, set] = [get, set].map(|native| function(native, context));
        for accessor in [&get, &set] {
            accessor.set_integrity_level(IntegrityLevel::Frozen, context)?;
        }
        prototype.define_property_or_throw(
            key,
            PropertyDescriptor::builder()
                .get(get)
                .set(set)
                .enumerable(false),
            context,
        )?;
    }
    Ok(())
}

/// On a frozen object, the prototype itself among them, this throws a `TypeError`.
fn define_on_heir(
    this: &JsValue,
    arguments: &[JsValue],
    name: &JsString,
    context: &mut Context,
) -> JsResult<JsValue> {
    let heir = this
        .as_object()
        .ok_or_else(|| JsNativeError::typ().with_message("cannot set a property of a primitive"))?;
    heir.create_data_property_or_throw(
        name.clone(),
        arguments.get_or_undefined(0).clone(),
        context,
    )?;
    Ok(JsValue::undefined())
}

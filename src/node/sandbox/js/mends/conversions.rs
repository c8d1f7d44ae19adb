//! How text and null become numbers, in `Number`, `Math` and their kin.

use boa_engine::{Context, JsArgs, JsObject, JsResult, JsString, JsValue};

use crate::node::sandbox::habits::{Habit, Habits};
use crate::node::sandbox::js::host::Host;

/// A built-in's replacement. It gets `this`, the arguments, and the built-in itself.
pub type Mend = fn(&JsValue, &[JsValue], &JsObject, &mut Context) -> JsResult<JsValue>;

/// Whether Boa reads a number in `text`, where JavaScript reads none: `-inf`, or `0x+1`.
pub fn is_misread_number(text: &str) -> bool {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    match text.as_bytes() {
        [b'+' | b'-', b'i' | b'I', ..] => &text[1..] != "Infinity",
        [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', b'+', ..] => true,
        _ => false,
    }
}

pub fn text_to_number(text: &JsString) -> f64 {
    let x = text.to_number();
    let suspect = x.is_infinite() || text.contains(b'+');
    if suspect && is_misread_number(&text.to_std_string_lossy()) {
        return f64::NAN;
    }
    x
}

/// `value`, about to be used as a number. Where nulls are `watched`, a null is no number.
pub fn operand(value: &JsValue, watched: Habits) -> JsValue {
    if value.is_null() && watched.has(Habit::Null) {
        Host::with(Host::skip_null);
        return JsValue::nan();
    }
    let Some(text) = value.as_string() else {
        return value.clone();
    };
    let x = text_to_number(&text);
    if x.is_nan() {
        Host::with(|host| host.met_non_number = true);
    }
    x.into()
}

/// `**` as JavaScript defines it. Boa multiplies its way to whole powers, and loses digits.
pub fn power(base: f64, exponent: f64) -> f64 {
    if exponent.is_nan() || (base.abs() == 1.0 && exponent.is_infinite()) {
        return f64::NAN;
    }
    base.powf(exponent)
}

/// A whole number in the form that Boa indexes arrays with.
pub fn number_value(x: f64) -> JsValue {
    if f64::from(x as i32).to_bits() == x.to_bits() {
        (x as i32).into()
    } else {
        x.into()
    }
}

pub fn on_numbers(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    if arguments.iter().all(JsValue::is_number) {
        return original.call(this, arguments, context);
    }
    original.call(this, &operands(arguments), context)
}

/// `Math.min` and `Math.max`, for which a watched null is not there.
pub fn extreme(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    if !arguments.iter().any(JsValue::is_null) || !Host::watched().has(Habit::Null) {
        return on_numbers(this, arguments, original, context);
    }
    Host::with(Host::skip_null);
    let mut present = arguments.to_vec();
    present.retain(|value| !value.is_null());
    on_numbers(this, &present, original, context)
}

pub fn pow(
    _: &JsValue,
    arguments: &[JsValue],
    _: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let base = operand(arguments.get_or_undefined(0), Host::watched()).to_number(context)?;
    let exponent = operand(arguments.get_or_undefined(1), Host::watched()).to_number(context)?;
    Ok(number_value(power(base, exponent)))
}

pub fn parse_float(
    this: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let parsed = original.call(this, arguments, context)?;
    if arguments.get_or_undefined(0).is_string() && parsed.as_number().is_some_and(f64::is_nan) {
        Host::with(|host| host.met_non_number = true);
    }
    Ok(parsed)
}

/// Boa gives a constructor its `new.target` in the place of `this`.
pub fn number(
    new_target: &JsValue,
    arguments: &[JsValue],
    original: &JsObject,
    context: &mut Context,
) -> JsResult<JsValue> {
    let first = &arguments[..arguments.len().min(1)];
    match new_target.as_constructor() {
        Some(target) => Ok(original
            .construct(&operands(first), Some(&target), context)?
            .into()),
        None => on_numbers(&JsValue::undefined(), first, original, context),
    }
}

fn operands(arguments: &[JsValue]) -> Vec<JsValue> {
    let watched = Host::watched();
    let each = arguments.iter().map(|value| operand(value, watched));
    each.collect()
}

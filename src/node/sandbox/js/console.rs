//! `console.log` and its kin, whose lines an agent sees in a dry run and in development mode.

use boa_engine::property::PropertyKey;
use boa_engine::{Context, JsResult, JsValue};

use super::host::Host;
use crate::base::util::clipped;

pub const MAX_CONSOLE_LINES: usize = 100;
pub const MAX_CONSOLE_CHARS: usize = 1000;
const MAX_ENTRIES: usize = 12;

pub fn log(_: &JsValue, arguments: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    if Host::with(|host| host.console.len() < MAX_CONSOLE_LINES) {
        let words: Vec<_> = arguments.iter().take(32).map(word).collect();
        let line = clipped(&words.join(" "), MAX_CONSOLE_CHARS);
        Host::with(|host| host.console.push(line));
    }
    Ok(JsValue::undefined())
}

fn word(value: &JsValue) -> String {
    match value.as_string() {
        Some(text) => text.to_std_string_lossy(),
        None => shown(value, 2),
    }
}

/// The start of a value. It runs no getter, and costs little however large the value is.
fn shown(value: &JsValue, depth: usize) -> String {
    let Some(object) = value.as_object() else {
        return clipped(&value.display().to_string(), 100);
    };
    let is_array = object.is_array();
    let borrowed = object.borrow();
    let properties = borrowed.properties();
    let keys: Vec<PropertyKey> = if is_array {
        (0..=MAX_ENTRIES).map(Into::into).collect()
    } else {
        let indices = properties.index_property_keys().take(MAX_ENTRIES + 1);
        let names = borrowed.shape().keys();
        indices.map(Into::into).chain(names).collect()
    };
    let mut entries = Vec::new();
    for key in keys {
        let Some(value) = properties.get(&key).and_then(|it| it.value().cloned()) else {
            continue;
        };
        if depth == 0 || entries.len() == MAX_ENTRIES {
            entries.push("…".into());
            break;
        }
        let value = shown(&value, depth - 1);
        entries.push(if is_array {
            value
        } else {
            format!("{key}: {value}")
        });
    }
    if is_array {
        format!("[{}]", entries.join(", "))
    } else {
        format!("{{{}}}", entries.join(", "))
    }
}

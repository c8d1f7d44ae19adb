//! Rows as read-only objects, on which reading a column that is not there is an error.

use boa_engine::builtins::object::OrdinaryObject;
use boa_engine::object::IntegrityLevel;
use boa_engine::object::builtins::{JsArray, JsProxy};
use boa_engine::property::{PropertyDescriptor, PropertyKey};
use boa_engine::{Context, JsArgs, JsError, JsNativeError, JsObject, JsResult, JsString, JsValue};

use super::host::Host;
use super::mends::number_value;
use crate::base::cells::loose_value;
use crate::base::error::suggestion;
use crate::base::schema::{Kind, Scalar};
use crate::base::util::clipped;
use crate::node::sandbox::protocol::Fault;
use crate::node::table::{Frame, FrameValues};

/// The language itself asks any object for these.
const PROBED: [&str; 2] = ["then", "toJSON"];

/// The prototype of every row. Only a read that misses the row's own columns reaches it, so
/// honest reads cost nothing.
pub fn prototype(context: &mut Context) -> JsResult<JsObject> {
    let target = JsObject::with_object_proto(context.intrinsics());
    target.set_integrity_level(IntegrityLevel::Frozen, context)?;
    Ok(JsProxy::builder(target)
        .get(get)
        .has(has)
        .build(context)?
        .into())
}

pub fn build(frame: &Frame, prototype: &JsObject, context: &mut Context) -> JsResult<JsObject> {
    Host::with(|host| {
        host.present = frame
            .columns
            .iter()
            .map(|(name, ..)| name.clone())
            .collect()
    });
    let columns: Vec<_> = frame
        .columns
        .iter()
        .map(|(name, kind, values)| {
            let key = PropertyKey::from(JsString::from(name.as_str()));
            (key, distinct_values(*kind, values))
        })
        .collect();
    let mut rows = Vec::with_capacity(frame.rows);
    for at in 0..frame.rows {
        let row = JsObject::new(context.root_shape(), prototype.clone(), OrdinaryObject).upcast();
        for ((key, texts), (_, kind, values)) in columns.iter().zip(&frame.columns) {
            let cell = match values {
                FrameValues::Texts { codes, .. } => (codes[at] as usize)
                    .checked_sub(1)
                    .map_or(JsValue::null(), |code| texts[code].clone()),
                numbers => value(numbers.scalar(*kind, at)),
            };
            row.insert_property(
                key.clone(),
                PropertyDescriptor::builder()
                    .value(cell)
                    .enumerable(true)
                    .writable(false)
                    .configurable(false),
            );
        }
        OrdinaryObject::prevent_extensions(&JsValue::undefined(), &[row.clone().into()], context)?;
        rows.push(row.into());
    }
    Ok(JsArray::from_iter(rows, context).into())
}

/// Each distinct text is made once, and shared by its rows.
fn distinct_values(kind: Kind, values: &FrameValues) -> Vec<JsValue> {
    let FrameValues::Texts { distinct, .. } = values else {
        return Vec::new();
    };
    let texts = distinct.iter().map(String::as_str);
    if kind == Kind::Any {
        texts.map(|text| value(loose_value(text))).collect()
    } else {
        texts.map(|text| JsString::from(text).into()).collect()
    }
}

fn value(scalar: Scalar) -> JsValue {
    match scalar {
        Scalar::Null => JsValue::null(),
        Scalar::Boolean(truth) => truth.into(),
        Scalar::Number(x) => number_value(x),
        Scalar::Text(text) => JsString::from(text.as_str()).into(),
    }
}

fn get(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (key, name) = asked(arguments, context)?;
    let inherited = context.intrinsics().constructors().object().prototype();
    match name {
        Some(name) if is_uncharged(&name) => Err(misread(&name)),
        Some(name)
            if !PROBED.contains(&name.as_str())
                && !inherited.has_property(key.clone(), context)? =>
        {
            Err(misread(&name))
        }
        _ => inherited.get(key, context),
    }
}

fn has(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    match asked(arguments, context)? {
        (_, Some(name)) if is_uncharged(&name) => Err(misread(&name)),
        (key, _) => Ok(context
            .intrinsics()
            .constructors()
            .object()
            .prototype()
            .has_property(key, context)?
            .into()),
    }
}

/// The key that a trap was asked for, and its name unless it is a symbol.
fn asked(arguments: &[JsValue], context: &mut Context) -> JsResult<(PropertyKey, Option<String>)> {
    let key = arguments.get_or_undefined(1).to_property_key(context)?;
    let name = (!matches!(key, PropertyKey::Symbol(_))).then(|| key.to_string());
    Ok((key, name))
}

fn is_uncharged(name: &str) -> bool {
    Host::with(|host| host.absent.iter().any(|absent| absent == name))
}

fn misread(name: &str) -> JsError {
    let name = clipped(name, 100);
    let text = if is_uncharged(&name) {
        format!("column `{name}` was not charged for this run; name it with the query")
    } else {
        let hint = Host::with(|host| {
            let columns = host.present.iter().chain(&host.absent);
            suggestion(&name, columns.map(String::as_str))
        });
        format!("no column `{name}`{hint}")
    };
    Host::with(|host| _ = host.fault.get_or_insert((Fault::Failed, text.clone())));
    JsNativeError::reference().with_message(text).into()
}

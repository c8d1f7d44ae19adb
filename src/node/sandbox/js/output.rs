//! A script's result as JSON. What `JSON.stringify` would drop or blank in silence is a failure.

use boa_engine::property::PropertyKey;
use boa_engine::{Context, JsError, JsObject, JsString, JsValue, JsVariant};
use serde_json::{Map, Value};

use super::mends::total_of;
use crate::base::util::{clipped, json_number};
use crate::node::sandbox::protocol::Fault;

const MAX_DEPTH: usize = 32;
/// Above any output that a policy can allow.
const MAX_SIZE: usize = 1 << 20;

/// Why a run gave no output.
pub enum Stop {
    Thrown(JsError),
    Fault(Fault, String),
}

struct Writer<'a> {
    row_prototype: &'a JsObject,
    context: &'a mut Context,
    path: Vec<String>,
    size: usize,
}

impl Stop {
    pub fn failed(why: &str) -> Self {
        Self::Fault(Fault::Failed, why.into())
    }
}

impl From<JsError> for Stop {
    fn from(error: JsError) -> Self {
        Self::Thrown(error)
    }
}

pub fn to_json(
    result: &JsValue,
    row_prototype: &JsObject,
    context: &mut Context,
) -> Result<String, Stop> {
    if result.is_undefined() {
        return Err(Stop::failed(
            "it returned nothing; end it with `return { .. }`",
        ));
    }
    Ok(Writer {
        row_prototype,
        context,
        path: Vec::new(),
        size: 0,
    }
    .value(result)?
    .to_string())
}

impl Writer<'_> {
    fn value(&mut self, value: &JsValue) -> Result<Value, Stop> {
        self.size += 8 + value.as_string().map_or(0, |text| text.len());
        if self.size > MAX_SIZE || self.path.len() > MAX_DEPTH {
            return Err(Stop::Fault(
                Fault::Egress,
                "the result is circular, too deep or far too large".into(),
            ));
        }
        Ok(match value.variant() {
            JsVariant::Null => Value::Null,
            JsVariant::Boolean(truth) => truth.into(),
            JsVariant::Integer32(n) => n.into(),
            JsVariant::Float64(x) if x.is_finite() => json_number(x),
            JsVariant::Float64(_) => return Err(self.unfit("NaN or infinite")),
            JsVariant::String(text) => text.to_std_string_lossy().into(),
            JsVariant::BigInt(_) => return Err(self.unfit("a BigInt; wrap it in Number(..)")),
            JsVariant::Undefined | JsVariant::Symbol(_) => return Err(self.unfit("undefined")),
            JsVariant::Object(object) => self.object(&object)?,
        })
    }

    fn object(&mut self, object: &JsObject) -> Result<Value, Stop> {
        if let Some(total) = total_of(object) {
            return self.value(&total.into());
        }
        if object.prototype().as_ref() == Some(self.row_prototype) {
            return Err(Stop::Fault(
                Fault::Egress,
                "the result holds a row of the table".into(),
            ));
        }
        if let Some(convert) = object
            .get(JsString::from("toJSON"), self.context)?
            .as_callable()
        {
            let converted = convert.call(&object.clone().into(), &[], self.context)?;
            return self.child("toJSON()".into(), &converted);
        }
        if !object.is_array() && !object.is_ordinary() {
            return Err(self.unfit(
                "not plain data. For a Map write Object.fromEntries(map), for a Set [...set], \
                 and await a promise",
            ));
        }
        let mut fields = Map::new();
        for key in object.own_property_keys(self.context)? {
            let listed = object
                .borrow()
                .properties()
                .get(&key)
                .is_some_and(|property| property.enumerable() == Some(true));
            if object.is_array() && listed && !matches!(key, PropertyKey::Index(_)) {
                return Err(self.unfit(&format!(
                    "an array with the entry `{}`, which is not an index",
                    clipped(&key.to_string(), 40)
                )));
            }
            if listed && !matches!(key, PropertyKey::Symbol(_)) {
                let name = key.to_string();
                let value = object.get(key, self.context)?;
                self.size += name.len();
                fields.insert(name.clone(), self.child(name, &value)?);
            }
        }
        if !object.is_array() {
            return Ok(fields.into());
        }
        // A hole in an array is null, as in JSON.
        let length = object
            .get(JsString::from("length"), self.context)?
            .to_length(self.context)?;
        (0..length)
            .map(|at| {
                fields
                    .swap_remove(&at.to_string())
                    .map_or_else(|| self.value(&JsValue::null()), Ok)
            })
            .collect()
    }

    fn child(&mut self, name: String, value: &JsValue) -> Result<Value, Stop> {
        self.path.push(clipped(&name, 40));
        let json = self.value(value)?;
        self.path.pop();
        Ok(json)
    }

    fn unfit(&self, what: &str) -> Stop {
        let path: String = self.path.iter().map(|step| format!(".{step}")).collect();
        Stop::Fault(Fault::Failed, format!("`result{path}` is {what}"))
    }
}

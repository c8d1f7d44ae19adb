//! Named tools: logic that the steward has reviewed, with schemas for what goes in and comes out.

use std::collections::BTreeMap;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};

use crate::base::error::{Context, Error, Result, suggestion};
use crate::base::logic::{Logic, Query};
use crate::base::manifest::ToolListing;
use crate::base::util::{clipped, read_limited};
use crate::node::config::ToolSettings;
use crate::node::egress::Released;
use crate::node::refusal::Refusal;
use crate::protocol::receipt::Form;

pub struct Tool {
    pub listing: ToolListing,
    query: Query,
    input: Validator,
    output: Validator,
}

struct Validator(Schemas, SchemaIndex);

impl Tool {
    pub fn new(settings: &ToolSettings) -> Result<Self> {
        let logic = match (&settings.logic, &settings.path) {
            (Some(code), None) => Logic::javascript(code),
            (None, Some(path)) => Logic::from_bytes(
                read_limited(path, 64 << 20)
                    .context(format_args!("cannot read {}", path.display()))?,
            )?,
            _ => {
                return Err(Error::local(
                    "give it either `logic`, as text, or a `path` to a file",
                ));
            }
        };
        let ToolSettings {
            name,
            description,
            columns,
            encoding,
            epsilon,
            bounds,
            ..
        } = settings.clone();
        let query = Query {
            logic,
            inputs: BTreeMap::new(),
            columns,
            encoding,
            epsilon,
            bounds,
            review: false,
            id: None,
        };
        query.check()?;
        let mut input = strict(
            settings
                .input
                .clone()
                .unwrap_or_else(|| json!({ "type": "object" })),
        );
        let output =
            strict(settings.output.clone().ok_or_else(|| {
                Error::local("give it an `output`, the JSON Schema of its result")
            })?);
        if input["type"] != "object" {
            return Err(Error::local(
                "its `input` must be a JSON Schema with `type = \"object\"`",
            ));
        }
        for needed in require_undefaulted(&mut input).map_err(|error| error.about("`input`"))? {
            tracing::info!(
                "the tool `{name}` requires `{needed}`, since that has no `default` and cannot be null"
            );
        }
        Ok(Self {
            input: Validator::new(&input, true).map_err(|error| error.about("`input`"))?,
            output: Validator::new(&output, false).map_err(|error| error.about("`output`"))?,
            listing: ToolListing {
                name,
                description,
                image_id: query.logic.image_id(),
                epsilon,
                input,
                output,
            },
            query,
        })
    }

    /// The tool's query with `given` inputs. One that is left out gets its schema's default, or null.
    pub fn query(&self, given: &BTreeMap<String, Value>) -> Result<Query> {
        let declared = self.listing.input["properties"]
            .as_object()
            .into_iter()
            .flatten();
        self.input.check(&json!(given)).map_err(|fault| {
            let names = || declared.clone().map(|(name, _)| name.as_str());
            let hint = given
                .keys()
                .find(|key| names().all(|name| name != *key))
                .map(|key| suggestion(key, names()));
            Error::invalid(format!(
                "the inputs do not fit the tool's schema: {fault}{}",
                hint.unwrap_or_default()
            ))
        })?;
        let inputs = declared
            .map(|(name, schema)| (name.clone(), schema["default"].clone()))
            .chain(given.clone());
        let query = Query {
            inputs: inputs.collect(),
            ..self.query.clone()
        };
        query.check().map(|()| query)
    }

    /// A query with made-up inputs of the declared types, to vet the logic with.
    pub fn sample(&self) -> Query {
        let sample = |schema: &Value| match (
            schema.get("default").or(schema["enum"].get(0)),
            schema["type"].as_str(),
        ) {
            (Some(value), _) => value.clone(),
            // A plan may compare it with a date.
            (_, Some("string")) => json!("2024-01-15"),
            (_, Some("boolean")) => json!(true),
            (_, Some("array")) => json!([]),
            (_, Some("object")) => json!({}),
            _ => json!(1),
        };
        let declared = self.listing.input["properties"]
            .as_object()
            .into_iter()
            .flatten();
        Query {
            inputs: declared
                .map(|(name, schema)| (name.clone(), sample(schema)))
                .collect(),
            ..self.query.clone()
        }
    }

    pub fn check_output(&self, released: &Released) -> Result<(), Refusal> {
        let parsed = || serde_json::from_str::<Value>(released.text()).unwrap_or_default();
        let result = match released.form() {
            Form::Text => released.text().into(),
            Form::Estimate => parsed()["result"].take(),
            Form::Json | Form::Partial => parsed(),
        };
        self.output.check(&result).map_err(|fault| {
            Refusal::EgressViolation(
                format!("the result does not fit the tool's schema: {fault}").into(),
            )
        })
    }
}

impl Validator {
    fn new(schema: &Value, check_formats: bool) -> Result<Self> {
        let (mut compiler, mut schemas, place) = (Compiler::new(), Schemas::new(), "urn:liop:tool");
        let invalid = |cause| Error::local(format!("not a valid JSON Schema: {cause:#}"));
        check_formats.then(|| compiler.enable_format_assertions());
        compiler
            .add_resource(place, schema.clone())
            .map_err(invalid)?;
        let index = compiler.compile(place, &mut schemas).map_err(invalid)?;
        Ok(Self(schemas, index))
    }

    fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|fault| {
            clipped(
                &fault
                    .to_string()
                    .lines()
                    .skip(1)
                    .map(|line| line.trim_start_matches([' ', '-']))
                    .collect::<Vec<_>>()
                    .join("; "),
                600,
            )
        })
    }
}

/// Else the logic would get a null that its schema rules out, and `r.age > null` is no error. Gives the names added.
fn require_undefaulted(input: &mut Value) -> Result<Vec<String>> {
    let mut parts = input.clone();
    let is_part = |key: &str| matches!(key, "properties" | "$defs" | "definitions");
    parts
        .as_object_mut()
        .into_iter()
        .for_each(|keywords| keywords.retain(|key, _| is_part(key)));
    let (each, mut added) = (Validator::new(&parts, true)?, Vec::new());
    for (name, schema) in parts["properties"].as_object().into_iter().flatten() {
        // One that a choice requires is meant to be left out at times.
        let choices = ["oneOf", "anyOf"]
            .into_iter()
            .filter_map(|key| input[key].as_array())
            .flatten();
        let mut lists = choices
            .chain([&*input])
            .filter_map(|part| part["required"].as_array());
        let required = lists.any(|names| names.iter().any(|other| other == name));
        match each.check(&json!({ name: schema["default"] })) {
            Err(fault) if schema.get("default").is_some() => {
                return Err(Error::local(format!(
                    "the `default` of `{name}` does not fit its schema: {fault}"
                )));
            }
            Err(_) if !required => added.push(name.clone()),
            _ => {}
        }
    }
    if !added.is_empty() {
        let before = input["required"].as_array().cloned().unwrap_or_default();
        input["required"] = before
            .into_iter()
            .chain(added.iter().map(|name| json!(name)))
            .collect();
    }
    Ok(added)
}

/// The schema, refusing at every level each key that it does not list.
fn strict(mut schema: Value) -> Value {
    close(&mut schema);
    // An older draft would ignore the keyword that does this.
    schema
        .as_object_mut()
        .map(|root| root.shift_remove("$schema"));
    schema
}

/// Closes a schema that stands for one value.
fn close(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    close_parts(schema);
    let may_be = |kind: &str| schema["type"].as_str().is_none_or(|only| only == kind);
    let (object, array) = (may_be("object"), may_be("array"));
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if object && !keywords.contains_key("additionalProperties") {
        keywords
            .entry("unevaluatedProperties")
            .or_insert(false.into());
    }
    if array && !keywords.contains_key("items") {
        keywords
            .entry("unevaluatedItems")
            .or_insert_with(|| json!({ "type": ["number", "string", "boolean", "null"] }));
    }
}

/// Closes the schemas of a value's members, wherever they are defined.
fn close_parts(schema: &mut Value) {
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties" | "patternProperties", Value::Object(members)) => {
                members.values_mut().for_each(close)
            }
            ("prefixItems", Value::Array(members)) => members.iter_mut().for_each(close),
            ("items" | "additionalProperties", member) => close(member),
            ("$defs" | "definitions" | "dependentSchemas", Value::Object(parts)) => {
                parts.values_mut().for_each(close_parts)
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                parts.iter_mut().for_each(close_parts)
            }
            ("then" | "else", part) => close_parts(part),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unlisted_key_is_refused_at_any_depth() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "allOf": [{ "properties": { "any": true } }, { "properties": { "rows": { "items": { "$ref": "#/$defs/row" } } } }],
            "$defs": { "row": { "properties": { "n": { "type": "number" }, "list": { "type": "array" } } } },
        });
        let validator = Validator::new(&strict(schema), false).expect("valid");
        assert_eq!(
            validator.check(&json!({ "any": 1, "rows": [{ "n": 1, "list": [2] }] })),
            Ok(())
        );
        for extra in [
            json!({ "x": 1 }),
            json!({ "any": { "x": 1 } }),
            json!({ "rows": [{ "x": 1 }] }),
            json!({ "rows": [{ "list": [{ "x": 1 }] }] }),
        ] {
            assert!(validator.check(&extra).is_err(), "{extra}");
        }
    }
}

//! A tool's JSON Schemas, made strict so that nothing passes which the steward did not list.

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};

use crate::base::error::{Error, Result};
use crate::base::util::clipped;

const PLACE: &str = "urn:liop:tool";
const MAX_FAULT_CHARS: usize = 600;

pub struct Validator {
    schemas: Schemas,
    root: SchemaIndex,
}

/// What is done with the keyword `format`.
#[derive(PartialEq)]
pub enum Formats {
    Checked,
    Ignored,
}

impl Validator {
    pub fn new(schema: &Value, formats: Formats) -> Result<Self> {
        let mut compiler = Compiler::new();
        if formats == Formats::Checked {
            compiler.enable_format_assertions();
        }
        let mut schemas = Schemas::new();
        let invalid = |cause| Error::local(format!("not a valid JSON Schema: {cause:#}"));
        compiler
            .add_resource(PLACE, schema.clone())
            .map_err(invalid)?;
        let root = compiler.compile(PLACE, &mut schemas).map_err(invalid)?;
        Ok(Self { schemas, root })
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let Err(fault) = self.schemas.validate(value, self.root) else {
            return Ok(());
        };
        let fault = fault.to_string();
        let causes: Vec<_> = fault
            .lines()
            .skip(1)
            .map(|line| line.trim_start_matches([' ', '-']))
            .collect();
        Err(clipped(&causes.join("; "), MAX_FAULT_CHARS))
    }
}

/// Else the logic would get a null that its schema rules out, and `r.age > null` is no error. Gives
/// the names added.
pub fn require_undefaulted(input: &mut Value) -> Result<Vec<String>> {
    let mut parts = input.clone();
    if let Some(keywords) = parts.as_object_mut() {
        keywords.retain(|key, _| matches!(key.as_str(), "properties" | "$defs" | "definitions"));
    }
    let each = Validator::new(&parts, Formats::Checked)?;
    let mut added = Vec::new();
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
pub fn strict(mut schema: Value) -> Value {
    close(&mut schema);
    // An older draft would ignore the keyword that does this.
    if let Some(root) = schema.as_object_mut() {
        root.shift_remove("$schema");
    }
    schema
}

/// Closes a schema that stands for one value.
fn close(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    close_parts(schema);
    let only = schema["type"].as_str();
    let object = only.is_none_or(|only| only == "object");
    let array = only.is_none_or(|only| only == "array");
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
                for part in members.values_mut() {
                    close(part);
                }
            }
            ("prefixItems", Value::Array(members)) => {
                for part in members.iter_mut() {
                    close(part);
                }
            }
            ("items" | "additionalProperties", member) => close(member),
            ("$defs" | "definitions" | "dependentSchemas", Value::Object(parts)) => {
                for part in parts.values_mut() {
                    close_parts(part);
                }
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                for part in parts.iter_mut() {
                    close_parts(part);
                }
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
        let validator = Validator::new(&strict(schema), Formats::Ignored).expect("valid");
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

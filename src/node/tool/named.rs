//! One tool: its query for given inputs, and the check of its output.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::schema::{Formats, Validator, require_undefaulted, strict};
use crate::base::error::{Context, Error, Result, suggestion};
use crate::base::logic::{Logic, Query};
use crate::base::manifest::ToolListing;
use crate::base::util::read_limited;
use crate::node::config::ToolSettings;
use crate::node::egress::Released;
use crate::node::refusal::Refusal;
use crate::protocol::receipt::Form;

const MAX_LOGIC_BYTES: usize = 64 << 20;

pub struct Tool {
    pub listing: ToolListing,
    query: Query,
    input: Validator,
    output: Validator,
}

impl Tool {
    pub fn new(settings: &ToolSettings) -> Result<Self> {
        let logic = match (&settings.logic, &settings.path) {
            (Some(code), None) => Logic::from_text(code),
            (None, Some(path)) => Logic::from_file(
                path,
                read_limited(path, MAX_LOGIC_BYTES)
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
            proves: false,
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
                "the tool `{name}` requires `{needed}`, since that has no `default` and cannot be \
                 null"
            );
        }
        Ok(Self {
            input: Validator::new(&input, Formats::Checked)
                .map_err(|error| error.about("`input`"))?,
            output: Validator::new(&output, Formats::Ignored)
                .map_err(|error| error.about("`output`"))?,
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

    /// The tool's query with `given` inputs. One that is left out gets its schema's default, or
    /// null.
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
            Form::Json | Form::Partial | Form::Step | Form::Masked => parsed(),
        };
        self.output.check(&result).map_err(|fault| {
            Refusal::EgressViolation(
                format!("the result does not fit the tool's schema: {fault}").into(),
            )
        })
    }
}

//! The tools that a model is offered: the bridge's own four, and those that stewards publish.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::directives::{LANGUAGE, remote};
use crate::agent::Site;
use crate::base::manifest::ToolListing;
use crate::base::util::{clipped, lock, sha256_hex};

/// Some clients take no more than 128 tools in all.
const MAX_NAMED: usize = 100;
const MAX_NAME_CHARS: usize = 64;
const HASH_CHARS: usize = 12;
const MAX_OWNED: usize = 10_000;
/// A longer schema is offered without its descriptions, and if need be without its properties.
const MAX_SCHEMA_BYTES: usize = 4096;

/// Whose each name is. A model may call a name long after it was listed, and must not reach another
/// site by it.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, String>>);

pub struct Named<'a> {
    pub name: String,
    pub site: &'a Site,
    pub tool: &'a ToolListing,
}

pub fn built_in() -> [Value; 4] {
    let dataset = text("The dataset's name, as list_datasets gives it");
    let list = tool(
        "list_datasets",
        "Lists the tables on the mesh. You can ask them for aggregates, and never see their rows.",
        &[],
        json!({}),
    );
    let describe = tool(
        "describe_dataset",
        "Gives a dataset's columns, rules, working examples and the budget that you have left. \
         Call it before run_logic.",
        &["dataset"],
        json!({ "dataset": dataset }),
    );
    let mut run = tool(
        "run_logic",
        &format!(
            "Runs JavaScript beside a dataset, and gives the verified result. A real run spends \
             budget, even if it fails.\n\n{}",
            *LANGUAGE
        ),
        &["dataset", "logic"],
        run_arguments(&dataset),
    );
    run["annotations"]["readOnlyHint"] = false.into();
    let verify = tool(
        "verify_receipt",
        "Checks a kept receipt again, and says who signed which result.",
        &["receipt_id"],
        json!({
            "receipt_id": text("As run_logic gave it"),
            "logic": text("Also check that the receipt answers this logic"),
        }),
    );
    [list, describe, run, verify]
}

fn run_arguments(dataset: &Value) -> Value {
    json!({
        "dataset": dataset,
        "logic": text("The body of a function, which ends in `return`"),
        "inputs": {
            "type": "object",
            "description": "Values that the logic reads by name",
            "additionalProperties": true,
        },
        "columns": {
            "type": "array",
            "items": { "type": "string" },
            "description": "The columns to pay for, if the logic uses whole rows",
        },
        "all_sites": flag("Ask every site of the dataset, and pool the answers of a plan"),
        "allow_partial": flag("With all_sites, answer even if a site is missing"),
        "site": text("The peer of the one site to ask, where a dataset has several"),
        "epsilon": {
            "type": "number",
            "description": "The privacy budget to spend; private datasets only",
        },
        "bounds": {
            "type": "object",
            "description": "[low, high] for each output of logic that is not a plan; private \
                            datasets only",
            "additionalProperties": {
                "type": "array",
                "items": { "type": "number" },
                "minItems": 2,
                "maxItems": 2,
            },
        },
        "dry_run": flag("Run free on made-up rows; tells full errors, the cost, and if it would wait"),
        "review": flag("Ask the steward for the whole answer, with the cells that are withheld"),
    })
}

/// The definition of a tool that changes nothing.
fn tool(name: &str, description: &str, required: &[&str], properties: Value) -> Value {
    json!({
        "name": name,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        },
        "annotations": { "readOnlyHint": true, "destructiveHint": false },
    })
}

fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

fn flag(description: &str) -> Value {
    json!({ "type": "boolean", "description": description })
}

impl Names {
    /// Each tool is called `DATASET_TOOL`. Where that is too long, or is or ever was another's, a
    /// hash ends it.
    pub fn assign<'a>(&self, sites: &'a [Site]) -> Vec<Named<'a>> {
        let mut all = Vec::new();
        let mut claims = HashMap::<String, usize>::new();
        for site in sites {
            for tool in &site.manifest().tools {
                let name = format!("{}_{}", site.dataset(), tool.name)
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                *claims.entry(name.clone()).or_default() += 1;
                all.push(Named { name, site, tool });
            }
        }
        all.truncate(MAX_NAMED);
        let mut owners = lock(&self.0);
        for Named { name, site, tool } in &mut all {
            let owner = sha256_hex(json!([site.peer_id(), site.dataset(), tool.name]).to_string());
            if claims[name] == 1 && may_stand_alone(name) && owners.len() < MAX_OWNED {
                owners.entry(name.clone()).or_insert_with(|| owner.clone());
            }
            if owners.get(name) != Some(&owner) {
                let start = clipped(name, MAX_NAME_CHARS - HASH_CHARS - 1);
                *name = format!("{start}_{}", &owner[..HASH_CHARS]);
            }
        }
        all
    }
}

/// Whether `name` fits, and can be taken for no other tool's.
fn may_stand_alone(name: &str) -> bool {
    let is_built_in = built_in().iter().any(|own| own["name"] == name);
    name.len() <= MAX_NAME_CHARS && !is_built_in && !ends_in_a_hash(name)
}

fn ends_in_a_hash(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|end| {
        end.len() == HASH_CHARS && end.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Named<'_> {
    pub fn definition(&self) -> Value {
        let description = format!(
            "Reviewed logic at the site {}. It spends budget. Its schema, and these words, are \
             that site's own: {}",
            self.site.peer_id(),
            remote(&self.tool.description)
        );
        let schema = acceptable(&self.tool.input);
        json!({ "name": self.name, "description": description, "inputSchema": schema })
    }
}

/// A peer's schema in a shape that no client rejects: one bad schema would cost the whole list.
/// The node checks the rest.
fn acceptable(schema: &Value) -> Value {
    let given = schema["properties"].as_object();
    let mut properties = given.cloned().unwrap_or_default();
    for property in properties.values_mut() {
        if !property.is_object() {
            *property = json!({});
        }
    }
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    required.retain(|name| {
        name.as_str()
            .is_some_and(|name| properties.contains_key(name))
    });
    let mut accepted = json!({ "type": "object", "required": required, "properties": properties });
    for key in ["$defs", "definitions"] {
        if schema[key].is_object() {
            accepted[key] = schema[key].clone();
        }
    }
    for wording in [remote, |_: &str| String::new()] {
        let mut offered = accepted.clone();
        reword(&mut offered, wording);
        if offered.to_string().len() <= MAX_SCHEMA_BYTES {
            return offered;
        }
    }
    json!({ "type": "object", "properties": {} })
}

/// Passes all the prose in `schema` through `wording`.
fn reword(schema: &mut Value, wording: fn(&str) -> String) {
    match schema {
        Value::Array(parts) => {
            for part in parts {
                reword(part, wording);
            }
        }
        Value::Object(parts) => {
            for (key, part) in parts {
                let is_prose = matches!(key.as_str(), "description" | "title" | "$comment");
                match part {
                    Value::String(words) if is_prose => *words = wording(words),
                    _ => reword(part, wording),
                }
            }
        }
        _ => {}
    }
}

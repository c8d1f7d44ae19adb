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

/// Whose each name is. A model may call a name long after it was listed, and must not reach another site by it.
#[derive(Default)]
pub struct Names(Mutex<HashMap<String, String>>);

pub struct Named<'a> {
    pub name: String,
    pub site: &'a Site,
    pub tool: &'a ToolListing,
}

pub fn built_in() -> [Value; 4] {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let flag = |description: &str| json!({ "type": "boolean", "description": description });
    let dataset = text("The dataset's name, as list_datasets gives it");
    let tool = |name: &str, description: &str, free: bool, required: &[&str], properties: Value| {
        let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": free, "destructiveHint": false } })
    };
    [
        tool(
            "list_datasets",
            "Lists the tables on the mesh. You can ask them for aggregates, and never see their rows.",
            true,
            &[],
            json!({}),
        ),
        tool(
            "describe_dataset",
            "Gives a dataset's columns, rules, working examples and the budget that you have left. Call it before run_logic.",
            true,
            &["dataset"],
            json!({ "dataset": dataset }),
        ),
        tool(
            "run_logic",
            &format!(
                "Runs JavaScript beside a dataset, and gives the verified result. A real run spends budget, even if it fails.\n\n{LANGUAGE}"
            ),
            false,
            &["dataset", "logic"],
            json!({
                "dataset": dataset,
                "logic": text("The body of a function, which ends in `return`"),
                "inputs": { "type": "object", "description": "Values that the logic reads by name", "additionalProperties": true },
                "columns": { "type": "array", "items": { "type": "string" }, "description": "The columns to pay for, if the logic uses whole rows" },
                "all_sites": flag("Ask every site of the dataset, and pool the answers of a plan"),
                "allow_partial": flag("With all_sites, answer even if a site is missing"),
                "site": text("The peer of the one site to ask, where a dataset has several"),
                "epsilon": { "type": "number", "description": "The privacy budget to spend; private datasets only" },
                "bounds": {
                    "type": "object",
                    "description": "[low, high] for each output of logic that is not a plan; private datasets only",
                    "additionalProperties": { "type": "array", "items": { "type": "number" }, "minItems": 2, "maxItems": 2 },
                },
                "dry_run": flag("Run free on made-up rows, with full errors and the cost"),
            }),
        ),
        tool(
            "verify_receipt",
            "Checks a kept receipt again, and says who signed which result.",
            true,
            &["receipt_id"],
            json!({ "receipt_id": text("As run_logic gave it"), "logic": text("Also check that the receipt answers this logic") }),
        ),
    ]
}

impl Names {
    /// Each tool is called `DATASET_TOOL`. Where that is too long, or is or ever was another's, a hash ends it.
    pub fn assign<'a>(&self, sites: &'a [Site]) -> Vec<Named<'a>> {
        let plain = |site: &Site, tool: &ToolListing| {
            format!("{}_{}", site.dataset(), tool.name)
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        };
        let all: Vec<_> = sites
            .iter()
            .flat_map(|site| site.manifest().tools.iter().map(move |tool| (site, tool)))
            .collect();
        let mut owners = lock(&self.0);
        let mut name = |site: &Site, tool: &ToolListing| {
            let (name, owner) = (
                plain(site, tool),
                sha256_hex(json!([site.peer_id(), site.dataset(), tool.name]).to_string()),
            );
            let shared = all
                .iter()
                .filter(|(site, tool)| plain(site, tool) == name)
                .count()
                > 1;
            let reserved =
                built_in().iter().any(|own| own["name"] == name) || ends_in_a_hash(&name);
            if !shared && !reserved && name.len() <= MAX_NAME_CHARS && owners.len() < MAX_OWNED {
                owners.entry(name.clone()).or_insert_with(|| owner.clone());
            }
            match owners.get(&name) == Some(&owner) {
                true => name,
                false => format!(
                    "{}_{}",
                    clipped(&name, MAX_NAME_CHARS - HASH_CHARS - 1),
                    &owner[..HASH_CHARS]
                ),
            }
        };
        all.iter()
            .take(MAX_NAMED)
            .map(|&(site, tool)| Named {
                name: name(site, tool),
                site,
                tool,
            })
            .collect()
    }
}

fn ends_in_a_hash(name: &str) -> bool {
    name.rsplit('_').next().is_some_and(|end| {
        end.len() == HASH_CHARS && end.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

impl Named<'_> {
    pub fn definition(&self) -> Value {
        let description = format!(
            "Reviewed logic at the site {}. It spends budget. Its schema, and these words, are that site's own: {}",
            self.site.peer_id(),
            remote(&self.tool.description)
        );
        json!({ "name": self.name, "description": description, "inputSchema": acceptable(&self.tool.input) })
    }
}

/// A peer's schema in a shape that no client rejects: one bad schema would cost the whole list. The node checks the rest.
fn acceptable(schema: &Value) -> Value {
    let property = |(name, schema): (&String, &Value)| {
        (
            name.clone(),
            if schema.is_object() {
                schema.clone()
            } else {
                json!({})
            },
        )
    };
    let properties: serde_json::Map<_, _> = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(property)
        .collect();
    let required = schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|name| {
            name.as_str()
                .is_some_and(|name| properties.contains_key(name))
        });
    let mut accepted = json!({ "type": "object", "required": required.collect::<Vec<_>>(), "properties": properties });
    for key in ["$defs", "definitions"]
        .into_iter()
        .filter(|key| schema[key].is_object())
    {
        accepted[key] = schema[key].clone();
    }
    let mut sizes = [remote, |_: &str| String::new()]
        .into_iter()
        .map(|reword| reworded(accepted.clone(), reword));
    sizes
        .find(|schema| schema.to_string().len() <= MAX_SCHEMA_BYTES)
        .unwrap_or(json!({ "type": "object", "properties": {} }))
}

fn reworded(mut schema: Value, reword: fn(&str) -> String) -> Value {
    match &mut schema {
        Value::Array(parts) => parts
            .iter_mut()
            .for_each(|part| *part = reworded(part.take(), reword)),
        Value::Object(parts) => parts.iter_mut().for_each(|(key, part)| {
            *part = match (key.as_str(), part.take()) {
                ("description" | "title" | "$comment", Value::String(words)) => {
                    reword(&words).into()
                }
                (_, part) => reworded(part, reword),
            }
        }),
        _ => {}
    }
    schema
}

//! The tools that a model is offered: the bridge's own, and those that stewards publish.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::directives::{FORMULAS, LANGUAGE, SQL, remote};
use crate::agent::Site;
use crate::base::manifest::ToolListing;
use crate::base::util::{clipped, lock, sha256_hex};

const DATASET: &str = "The dataset's name, as list_datasets gives it";
const WHERE: &str = "Only the rows that pass this condition in SQL";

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

pub fn built_in() -> Vec<Value> {
    let datasets = tool(
        "list_datasets",
        "Lists the tables on the mesh. You can ask them for aggregates, and never see their rows.",
        &[],
        json!({}),
    );
    let describe = tool(
        "describe_dataset",
        "Gives a dataset's columns with their common values, its rules, working examples and the \
         budget that you have left. Call it before you ask anything.",
        &["dataset"],
        json!({ "dataset": text(DATASET) }),
    );
    let verify = tool(
        "verify_receipt",
        "Checks a kept receipt again, and says who signed which result.",
        &["receipt_id"],
        json!({
            "receipt_id": text("As an answer gave it"),
            "logic": text("Also check that the receipt answers this logic"),
        }),
    );
    let mut tools = vec![datasets, describe];
    tools.extend([
        run_sql(),
        fit_model(),
        survival_curves(),
        table1(),
        run_logic(),
    ]);
    tools.push(verify);
    tools
}

fn run_sql() -> Value {
    let description = format!("Answers a SELECT of aggregates. Try this first.\n\n{SQL}");
    let own = json!({ "sql": text("One SELECT, from the table that has the dataset's name") });
    query_tool("run_sql", &description, &["sql"], own)
}

fn fit_model() -> Value {
    let description = format!("Fits a linear, logistic, Poisson or Cox model.\n\n{FORMULAS}");
    let own = json!({
        "formula": text("Such as `I(stage > 2) ~ age * sex + C(ward)`"),
        "family": { "type": "string", "enum": ["gaussian", "binomial", "poisson"] },
        "weights": text("A column or an expression to weigh each row by"),
        "robust": flag("Give robust standard errors"),
        "meta": flag("Fit each site by itself, and combine the fits by meta-analysis"),
        "ties": { "type": "string", "enum": ["efron", "breslow"] },
        "where": text(WHERE),
    });
    query_tool("fit_model", &description, &["formula"], own)
}

fn survival_curves() -> Value {
    let description =
        "Gives Kaplan-Meier curves at chosen times, with medians and the log-rank test.";
    let own = json!({
        "formula": text("Such as `Surv(time, event) ~ arm`, or `~ 1` on the right for one curve"),
        "at": list("number", "The times at which to give each curve"),
        "where": text(WHERE),
    });
    query_tool("survival_curves", description, &["formula"], own)
}

fn table1() -> Value {
    let description = "Describes columns by group, as the first table of a paper does: counts and \
        shares, means and deviations, medians and quartiles, what is missing, and the usual tests.";
    let own = json!({
        "by": text("The column to group by, or a condition in SQL"),
        "columns": list("string", "The columns to describe and pay for; all if left out"),
        "categorical": list("string", "Columns of numbers to count by level"),
        "continuous": list("string", "Columns of numbers to average, however few their levels"),
        "where": text(WHERE),
    });
    query_tool("table1", description, &[], own)
}

fn run_logic() -> Value {
    let description = format!(
        "Runs JavaScript beside a dataset, for what SQL and models cannot do.\n\n{}",
        *LANGUAGE
    );
    let own = json!({
        "logic": text("The body of a function, which ends in `return`"),
        "inputs": {
            "type": "object",
            "description": "Values that the logic reads by name",
            "additionalProperties": true,
        },
        "columns": list("string", "The columns to pay for, if the logic uses whole rows"),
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
    });
    query_tool("run_logic", &description, &["logic"], own)
}

/// The definition of a tool that spends budget, with the arguments that all those share.
fn query_tool(name: &str, description: &str, required: &[&str], own: Value) -> Value {
    let shared = json!({
        "all_sites": flag("Ask every site of the dataset, and pool their answers"),
        "allow_partial": flag("With all_sites, answer even if a site is missing"),
        "site": text("The name or peer of the one site to ask, where a dataset has several"),
        "epsilon": {
            "type": "number",
            "description": "The privacy budget to spend; private datasets only",
        },
        "dry_run": flag("Run free on made-up rows; tells errors, the cost, and if it would wait"),
        "review": flag("Ask the steward for the whole answer, with the cells that are withheld"),
        "prove": flag("Have each site prove its answer; slow, and only where the rules offer it"),
    });
    let parts = [json!({ "dataset": text(DATASET) }), own, shared];
    let properties = parts.iter().filter_map(Value::as_object).flatten();
    let properties = properties.map(|(name, schema)| (name.clone(), schema.clone()));
    let description = format!("{description}\n\nA real run spends budget, even if it fails.");
    let required = [&["dataset"], required].concat();
    let mut tool = tool(name, &description, &required, properties.collect());
    tool["annotations"]["readOnlyHint"] = false.into();
    tool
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

fn list(kind: &str, description: &str) -> Value {
    json!({ "type": "array", "items": { "type": kind }, "description": description })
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

//! `liop discover`, `liop describe` and `liop trust`: what is in reach, and whom to ask.

use futures::future::join_all;
use serde_json::{Value, json};

use super::args::{Route, Target, Trust};
use super::render::aligned;
use super::shell::{Shell, tell};
use crate::agent::{Agent, Site, guide, report};
use crate::base::error::Result;
use crate::base::manifest::{Manifest, ToolListing};
use crate::base::schema::{Field, Scalar};
use crate::base::util::{clipped, json_text, printable};
use crate::protocol::budget::Budget;

pub async fn discover(shell: &Shell, route: &Route) -> Result<()> {
    let sites = route.agent(shell)?.discover().await?;
    let listings: Value = sites.iter().map(report::listing).collect();
    shell.print(&json!({ "datasets": listings }), || {
        if sites.is_empty() {
            return "No dataset is in reach.".into();
        }
        let header = [
            "dataset",
            "mode",
            "rows",
            "columns",
            "name",
            "site",
            "description",
        ];
        aligned(&header, sites.iter().map(dataset_row).collect())
    })
}

pub async fn describe(shell: &Shell, target: &Target) -> Result<()> {
    let found = target.find(&target.route.agent(shell)?, false).await?;
    for hole in found.missing() {
        tell(&format!("warning: {}", hole.error));
    }
    let budgets = join_all(found.reached().iter().map(Site::budget)).await;
    let mut entries = Vec::new();
    let mut pages = Vec::new();
    for (site, budget) in found.reached().iter().zip(&budgets) {
        entries.push(report::description(site.manifest(), budget));
        pages.push(page(site.manifest(), budget));
    }
    let mut described = entries[0].clone();
    if entries.len() > 1 {
        described["sites"] = entries.into();
    }
    shell.print(&described, || pages.join("\n\n"))
}

pub fn trust(shell: &Shell, trust: &Trust) -> Result<()> {
    let agent = Agent::open(shell.home()?)?;
    let dataset = &trust.dataset;
    for &site in &trust.sites {
        agent.trust(dataset, site)?;
    }
    for &site in &trust.remove {
        agent.distrust(dataset, site)?;
    }
    let trusted = agent.trusted(dataset)?;
    shell.print(&json!({ "dataset": dataset, "trusted": trusted }), || {
        if trusted.is_empty() {
            return "No site is trusted.".into();
        }
        trusted.iter().map(|peer| format!("{peer}\n")).collect()
    })
}

fn dataset_row(site: &Site) -> Vec<String> {
    let manifest = site.manifest();
    let rows = manifest.approximate_rows;
    vec![
        manifest.name.clone(),
        manifest.policy.mode.name().into(),
        rows.map_or("-".into(), |rows| format!("{rows}+")),
        if manifest.restricted {
            "-".into()
        } else {
            manifest.columns.0.len().to_string()
        },
        manifest.site.clone().unwrap_or_default(),
        manifest.peer.to_string(),
        clipped(&manifest.description, 60),
    ]
}

/// One site's dataset, for people.
fn page(manifest: &Manifest, budget: &Result<Budget>) -> String {
    let name = &manifest.name;
    let peer = match &manifest.site {
        Some(site) => format!("{site}, {}", manifest.peer),
        None => manifest.peer.to_string(),
    };
    let mode = manifest.policy.mode.name();
    let rows = manifest.approximate_rows;
    let rows = rows.map_or(String::new(), |rows| format!(", {rows}+ rows"));
    let mut lines = vec![printable(&format!("{name} at {peer} ({mode} mode{rows})"))];
    if let (true, Err(error)) = (manifest.restricted, budget) {
        lines.push(format!(
            "Its columns are not public: {}",
            printable(&error.to_string())
        ));
        return lines.join("\n");
    }
    if !manifest.description.is_empty() {
        let description = printable(&manifest.description);
        lines.push(format!("Its steward says: {description}"));
    }
    if manifest.development {
        lines.push("The node is in development mode.".into());
    }
    let header = [
        "column",
        "type",
        "tier",
        "queries left",
        "declared values",
        "common values",
        "its steward says",
    ];
    let fields = manifest.columns.all();
    let columns = fields.map(|field| column_row(field, manifest, budget.as_ref().ok()));
    lines.push(format!("\n{}", aligned(&header, columns.collect())));
    if !manifest.tools.is_empty() {
        let header = ["tool", "inputs", "epsilon", "description"];
        let tools = manifest.tools.iter().map(tool_row);
        lines.push(aligned(&header, tools.collect()));
    }
    for key in &manifest.columns.0 {
        let joins = key
            .related
            .iter()
            .map(|table| format!("{} = {name}.{}", table.person, key.name));
        lines.extend(joins.map(|join| printable(&format!("Join on {join}."))));
    }
    lines.extend(guide::rules(manifest));
    match budget {
        Ok(Budget {
            epsilon: Some(own),
            dataset_epsilon: Some(shared),
            ..
        }) => {
            lines.push(format!(
                "You have epsilon {own} left, and all agents together have {shared}."
            ));
        }
        Ok(Budget { trusted: true, .. }) => lines.push(
            "The steward trusts you, so none of your answers waits, and only `min_cell` withholds \
             any."
                .into(),
        ),
        Ok(_) => {}
        Err(error) => lines.push(format!(
            "You have no budget here: {}",
            printable(&error.to_string())
        )),
    }
    lines.join("\n")
}

fn column_row(field: &Field, manifest: &Manifest, budget: Option<&Budget>) -> Vec<String> {
    let policy = &manifest.policy;
    let left = match budget.and_then(|budget| budget.columns.get(&field.name)) {
        Some(left) => format!("{left} of {}", policy.budget.queries(field.budget_tier())),
        None => String::new(),
    };
    let mut declared = Vec::new();
    if let Some([low, high]) = field.bounds {
        declared.push(format!("{low} to {high}"));
    }
    if let Some(categories) = &field.categories {
        declared.push(json_text(categories));
    }
    let levels = manifest.levels.get(&field.name).into_iter().flatten();
    let levels: Vec<_> = levels.filter_map(Scalar::text).collect();
    let description = manifest.descriptions.get(&field.name);
    vec![
        field.name.clone(),
        field.type_name().into(),
        field.tier.name().into(),
        left,
        clipped(&declared.join(", "), 100),
        shortened(&levels.join(", ")),
        shortened(description.map_or("", String::as_str)),
    ]
}

/// The JSON has it whole.
fn shortened(text: &str) -> String {
    let start = clipped(text, 100);
    if start.len() < text.len() {
        return start + "...";
    }
    start
}

fn tool_row(tool: &ToolListing) -> Vec<String> {
    let properties = tool.input["properties"].as_object().into_iter().flatten();
    let inputs: Vec<_> = properties.map(|(name, _)| name.as_str()).collect();
    let epsilon = tool.epsilon.map(|epsilon| epsilon.to_string());
    vec![
        tool.name.clone(),
        inputs.join(", "),
        epsilon.unwrap_or_default(),
        clipped(&tool.description, 100),
    ]
}

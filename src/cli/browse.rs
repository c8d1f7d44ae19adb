//! `liop discover`, `liop describe` and `liop trust`.

use futures::future::join_all;
use serde_json::{Value, json};

use super::args::{Route, Target, Trust};
use super::render::aligned;
use super::{Shell, tell};
use crate::agent::{Agent, Site};
use crate::agent::{guide, report};
use crate::base::error::Result;
use crate::base::manifest::{Manifest, ToolListing};
use crate::base::schema::Field;
use crate::base::util::{clipped, json_text, printable};
use crate::protocol::budget::Budget;

pub async fn discover(shell: &Shell, route: &Route) -> Result<()> {
    let sites = route.agent(shell)?.discover().await?;
    let row = |site: &Site| {
        let Manifest {
            name,
            peer,
            description,
            approximate_rows,
            columns,
            policy,
            ..
        } = site.manifest();
        let rows = approximate_rows.map_or("-".into(), |rows| format!("{rows}+"));
        vec![
            name.clone(),
            policy.mode.name().into(),
            rows,
            columns.0.len().to_string(),
            peer.to_string(),
            clipped(description, 60),
        ]
    };
    shell.print(
        &json!({ "datasets": sites.iter().map(report::listing).collect::<Vec<_>>() }),
        || match sites.is_empty() {
            true => "No dataset is in reach.".into(),
            false => aligned(
                &["dataset", "mode", "rows", "columns", "site", "description"],
                sites.iter().map(row).collect(),
            ),
        },
    )
}

pub async fn describe(shell: &Shell, target: &Target) -> Result<()> {
    let found = target.find(&target.route.agent(shell)?, false).await?;
    found
        .missing()
        .iter()
        .for_each(|hole| tell(&format!("warning: {}", hole.error)));
    let budgets = join_all(found.reached().iter().map(Site::budget)).await;
    let sites: Vec<_> = found
        .reached()
        .iter()
        .map(Site::manifest)
        .zip(&budgets)
        .collect();
    let entry = |(manifest, budget): &(&Manifest, &Result<Budget>)| {
        let mut entry = json!(manifest);
        entry["mode"] = json!(manifest.policy.mode);
        entry["budget"] = json!(budget.as_ref().ok());
        budget
            .as_ref()
            .err()
            .into_iter()
            .for_each(|error| entry["budget_error"] = json!(error));
        entry
    };
    let entries: Vec<Value> = sites.iter().map(entry).collect();
    let mut described = entries[0].clone();
    if entries.len() > 1 {
        described["sites"] = entries.into();
    }
    shell.print(&described, || {
        sites
            .iter()
            .map(|(manifest, budget)| page(manifest, budget))
            .collect::<Vec<_>>()
            .join("\n\n")
    })
}

pub fn trust(shell: &Shell, trust: &Trust) -> Result<()> {
    let (agent, dataset) = (Agent::open(shell.home()?)?, &trust.dataset);
    trust
        .sites
        .iter()
        .try_for_each(|&site| agent.trust(dataset, site))?;
    trust
        .remove
        .iter()
        .try_for_each(|&site| agent.distrust(dataset, site))?;
    let trusted = agent.trusted(dataset)?;
    shell.print(
        &json!({ "dataset": trust.dataset, "trusted": trusted }),
        || match trusted.is_empty() {
            true => "No site is trusted.".into(),
            false => trusted.iter().map(|peer| format!("{peer}\n")).collect(),
        },
    )
}

fn page(manifest: &Manifest, budget: &Result<Budget>) -> String {
    let Manifest {
        name,
        peer,
        description,
        approximate_rows,
        development,
        columns,
        policy,
        tools,
    } = manifest;
    let rows = approximate_rows.map_or(String::new(), |rows| format!(", {rows}+ rows"));
    let mut lines = vec![printable(&format!(
        "{name} at {peer} ({} mode{rows})",
        policy.mode.name()
    ))];
    lines.extend(
        (!description.is_empty()).then(|| format!("Its steward says: {}", printable(description))),
    );
    lines.extend(development.then(|| "The node is in development mode.".into()));
    let row = |field: &Field| {
        let left = budget
            .as_ref()
            .ok()
            .and_then(|budget| budget.columns.get(&field.name));
        let left = left.map_or(String::new(), |left| {
            format!("{left} of {}", policy.budget.queries(field.tier))
        });
        let declared = [
            field.bounds.map(|[low, high]| format!("{low} to {high}")),
            field.categories.as_ref().map(json_text),
        ];
        let declared = clipped(
            &declared
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", "),
            100,
        );
        vec![
            field.name.clone(),
            field.kind.name().into(),
            field.tier.name().into(),
            left,
            declared,
        ]
    };
    let header = ["column", "type", "tier", "queries left", "declared values"];
    lines.push(format!(
        "\n{}",
        aligned(&header, columns.0.iter().map(row).collect())
    ));
    let tool = |tool: &ToolListing| {
        let inputs: Vec<_> = tool.input["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect();
        vec![
            tool.name.clone(),
            inputs.join(", "),
            tool.epsilon
                .map_or(String::new(), |epsilon| epsilon.to_string()),
            clipped(&tool.description, 100),
        ]
    };
    lines.extend((!tools.is_empty()).then(|| {
        aligned(
            &["tool", "inputs", "epsilon", "description"],
            tools.iter().map(tool).collect(),
        )
    }));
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
        Ok(_) => {}
        Err(error) => lines.push(format!(
            "You have no budget here: {}",
            printable(&error.to_string())
        )),
    }
    lines.join("\n")
}

//! `liop consortium`: helps stewards to set one up, and checks that they agree.

use libp2p::PeerId;
use serde_json::json;

use super::args::{ConsortiumCommand, Route};
use super::shell::Shell;
use crate::base::consortium::Consortium;
use crate::base::error::{Error, Result};
use crate::base::policy::Egress;
use crate::base::schema::toml_key;
use crate::base::util::printable;

pub async fn consortium(shell: &Shell, command: ConsortiumCommand) -> Result<()> {
    match command {
        ConsortiumCommand::New {
            sites,
            site_figures,
        } => new(shell, sites, site_figures),
        ConsortiumCommand::Check { dataset, route } => check(shell, &dataset, &route).await,
    }
}

fn new(shell: &Shell, sites: Vec<(String, PeerId)>, site_figures: bool) -> Result<()> {
    let given = sites.len();
    let consortium = Consortium {
        sites: sites.into_iter().collect(),
        site_figures,
    };
    if consortium.sites.len() < given {
        return Err(Error::usage("two sites have one name; give each its own"));
    }
    let checked = consortium.check(Egress::default().min_cell);
    checked.map_err(|error| Error::usage(error.to_string()))?;
    let mut config = format!(
        "# Every site puts these lines after its [[dataset]], and reloads.\n\
         [dataset.consortium]\nsite_figures = {site_figures}\n"
    );
    for (name, node) in &consortium.sites {
        config += &format!("sites.{} = \"{node}\"\n", toml_key(name));
    }
    shell.print(
        &json!({ "consortium": consortium, "config": config }),
        || config.clone(),
    )
}

async fn check(shell: &Shell, dataset: &str, route: &Route) -> Result<()> {
    let found = route.agent(shell)?.roll_call(dataset).await?;
    if !found.faults.is_empty() {
        return Err(Error::local(format!(
            "the consortium cannot answer:\n{}",
            [found.faults, found.warnings].concat().join("\n")
        )));
    }
    shell.print(&json!(found), || {
        let consortium = &found.consortium;
        let mut lines = vec![format!(
            "All {} sites of `{dataset}` are in reach and agree. `min_cell` is {}, and a site's \
             own figures {} be shown.",
            consortium.sites.len(),
            found.min_cell,
            if consortium.site_figures {
                "may"
            } else {
                "may not"
            }
        )];
        lines.extend(
            consortium
                .sites
                .iter()
                .map(|(name, node)| format!("  {name}  {node}")),
        );
        lines.extend(found.warnings.iter().map(|it| format!("warning: {it}")));
        Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
    })
}

//! The steward's commands on a running or a stopped node.

use std::net::SocketAddr;
use std::path::Path;

use libp2p::PeerId;
use serde_json::{Value, json};

use super::args::{self, Approve, Budget, Steward, Whose};
use super::{Shell, audit, init, render, tell};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::shown_lines;
use crate::base::util::{number_text, printable, time_text};
use crate::console::Console;
use crate::node::admission::Grant;
use crate::node::audit::Folder;
use crate::node::steward::control::act;
use crate::node::steward::{Action, Spending, Status, TopUp, Waiting};

pub async fn console(shell: &Shell, listen: SocketAddr) -> Result<()> {
    let console = Console::bind(shell.home()?, listen).await?;
    shell.print(&json!({ "url": console.url }), || {
        format!(
            "The console is at {}\nWhoever has that address can act as the steward.",
            console.url
        )
    })?;
    console.serve().await
}

/// The records, the sandbox and the database client all block, and so does this.
pub fn steward(shell: &Shell, command: Steward) -> Result<()> {
    match command {
        Steward::Init(flags) => init::init(shell, *flags),
        Steward::Audit(command) => audit::audit(shell, command),
        Steward::Status => status(shell, Action::Status),
        Steward::Reload => status(shell, Action::Reload)
            .map(|()| tell("The datasets are reloaded. Changes under [node] need a restart.")),
        Steward::Allow(flags) => grant(shell, flags, true),
        Steward::Revoke(flags) => grant(shell, flags, false),
        Steward::Budget(command) => budget(shell, command),
        Steward::Approve(flags) => approve(shell, flags),
    }
}

fn status(shell: &Shell, action: Action) -> Result<()> {
    let status: Status = act(&shell.home()?, action)?;
    shell.print(&json!(status), || {
        let state = if status.running { "is running" } else { "is stopped" };
        let addresses: String = status.addresses.iter().map(|address| format!("  {address}\n")).collect();
        let datasets = status.datasets.iter().map(|dataset| {
            let (mode, allowed) = (dataset.mode.name().into(), dataset.allowed.len().to_string());
            let agents = if dataset.open { "anyone".into() } else { allowed };
            vec![dataset.name.clone(), mode, dataset.rows.to_string(), agents, time_text(dataset.loaded), dataset.source.clone()]
        });
        let datasets = render::aligned(&["dataset", "mode", "rows", "agents", "loaded", "from"], datasets.collect());
        let agents = status.agents().into_iter().map(|agent| vec![agent.peer.to_string(), agent.label, agent.standing]);
        let agents = render::aligned(&["agent", "label", "standing"], agents.collect());
        format!(
            "The node {} {state}.\n{addresses}\n{datasets}\n{}\n\n{} waiting for approval; {} entries in the audit log.",
            status.peer_id,
            if agents.trim().is_empty() { "No agent is named; `liop allow PEERID` names one." } else { agents.trim_end() },
            status.waiting.len(),
            status.audit_entries
        )
    })
}

fn grant(
    shell: &Shell,
    args::Grant {
        agent,
        dataset,
        label,
        expires,
    }: args::Grant,
    allowed: bool,
) -> Result<()> {
    let grant: Grant = act(
        &shell.home()?,
        Action::Grant(Grant {
            agent,
            dataset,
            allowed,
            label,
            expires,
        }),
    )?;
    shell.print(&json!(grant), || {
        printable(&format!("{agent} is {}.", grant.words()))
    })
}

fn budget(shell: &Shell, command: Budget) -> Result<()> {
    let top_up = |Whose {
                      agent,
                      dataset,
                      column,
                      tool,
                  }| TopUp {
        agent: agent.0,
        dataset,
        tool,
        columns: column,
        ..TopUp::default()
    };
    let action = match command {
        Budget::Show { agent, dataset } => Action::Budgets { agent, dataset },
        Budget::Grant {
            whose,
            queries,
            epsilon,
            delta,
        } => Action::Give(TopUp {
            queries,
            epsilon,
            delta,
            ..top_up(whose)
        }),
        Budget::Reset(whose) => Action::Give(top_up(whose)),
    };
    let every_column = !matches!(action, Action::Budgets { agent: None, .. });
    let budgets: Vec<Spending> = act(&shell.home()?, action)?;
    shell.print(&json!({ "budgets": budgets }), || {
        let rows = budgets.iter().flat_map(|spending| {
            let agent = spending
                .agent
                .as_ref()
                .map_or("everyone".into(), PeerId::to_string);
            let shown = spending
                .uses
                .iter()
                .filter(|used| every_column || used.spent > 0.0 || spending.agent.is_none());
            shown.map(move |used| {
                let (dataset, tool) = (
                    spending.dataset.clone(),
                    spending.tool.clone().unwrap_or_default(),
                );
                vec![
                    dataset,
                    tool,
                    agent.clone(),
                    used.name.clone(),
                    number_text(used.spent),
                    number_text(used.left),
                ]
            })
        });
        let table = render::aligned(
            &["dataset", "tool", "agent", "budget", "spent", "left"],
            rows.collect(),
        );
        if table.trim().is_empty() {
            "Nothing has been spent.".into()
        } else {
            table
        }
    })
}

fn approve(
    shell: &Shell,
    Approve {
        image_id,
        reject,
        save,
        dataset,
    }: Approve,
) -> Result<()> {
    let home = shell.home()?;
    if let (Some(image_id), None) = (&image_id, &save) {
        let decided: Value = act(
            &home,
            Action::Decide {
                image_id: image_id.clone(),
                dataset,
                accepted: !reject,
                seen: None,
            },
        )?;
        let [logic, dataset] =
            ["image_id", "dataset"].map(|key| decided[key].as_str().unwrap_or_default());
        let words = if reject {
            "is rejected on"
        } else {
            "may run, for any allowed agent and with any inputs, on"
        };
        return shell.print(&decided, || {
            printable(&format!("{logic} {words} {dataset}."))
        });
    }
    let mut waiting = act::<Status>(&home, Action::Status)?.waiting;
    waiting.retain(|logic| {
        dataset.iter().all(|name| *name == logic.dataset)
            && image_id.iter().all(|id| logic.image_id.starts_with(id))
    });
    if let Some(path) = save {
        return save_logic(shell, &waiting, &path);
    }
    let (mut listed, mut text) = (Vec::new(), String::new());
    for logic in &waiting {
        let bytes = Folder::of(&home).fetch(&logic.logic)?;
        let Waiting {
            image_id,
            dataset,
            agent,
            since,
            columns,
            inputs,
            ..
        } = logic;
        let head = [
            image_id.clone(),
            format!("  on {dataset}, from {agent}, since {}", time_text(*since)),
            format!("  columns: {}", columns.join(", ")),
            format!("  inputs:  {inputs}"),
        ];
        // The bar keeps the logic from passing for a line of ours.
        let lines = head.iter().map(|line| printable(line)).chain(
            shown_lines(&bytes)
                .into_iter()
                .map(|line| format!("  | {line}")),
        );
        text.extend(lines.chain([String::new()]).map(|line| line + "\n"));
        listed.push(json!(logic));
        listed.last_mut().into_iter().for_each(|entry| {
            entry["logic"] = json!(
                str::from_utf8(&bytes)
                    .ok()
                    .filter(|text| !text.starts_with('\0'))
            )
        });
    }
    shell.print(&json!({ "waiting": listed }), || {
        if text.is_empty() {
            "No logic waits for approval.".into()
        } else {
            text
        }
    })?;
    if !shell.json && !waiting.is_empty() {
        tell("Accept with `liop approve IMAGE_ID`, or add --reject.");
    }
    Ok(())
}

fn save_logic(shell: &Shell, matching: &[Waiting], path: &Path) -> Result<()> {
    let logic = matching.first().filter(|first| {
        matching
            .iter()
            .all(|other| other.image_id == first.image_id)
    });
    let logic = logic.ok_or_else(|| {
        Error::usage("that is not the image id of one logic that waits; `liop approve` lists them")
    })?;
    std::fs::write(path, Folder::of(&shell.home()?).fetch(&logic.logic)?)
        .context(format_args!("cannot write {}", path.display()))?;
    shell.print(
        &json!({ "image_id": logic.image_id, "saved": path }),
        || format!("Wrote {}.", path.display()),
    )
}

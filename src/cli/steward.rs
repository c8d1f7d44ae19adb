//! The steward's commands on a running or a stopped node.

use std::net::SocketAddr;

use libp2p::PeerId;
use serde_json::json;

use super::approve;
use super::args::{self, Budget, Steward, Whose};
use super::{Shell, audit, init, render, tell};
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::util::{number_text, printable, time_text};
use crate::console::Console;
use crate::node::admission::{Grant, WHAT_TRUST_MEANS};
use crate::node::steward::control::act;
use crate::node::steward::{Action, Loss, Outcome, Spending, Status, TopUp};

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
        Steward::Repair { accept_loss } => repair(shell, accept_loss),
        Steward::Allow {
            grant: flags,
            trusted,
        } => grant(
            shell,
            Grant {
                allowed: true,
                trusted,
                ..revoke(flags)
            },
        ),
        Steward::Revoke(flags) => grant(shell, revoke(flags)),
        Steward::Budget(command) => budget(shell, command),
        Steward::Approve(flags) => approve::approve(shell, flags),
    }
}

fn status(shell: &Shell, action: Action) -> Result<()> {
    let status: Status = act(&shell.home()?, action)?;
    if !status.running && !status.opens {
        return Err(Error::local(status.health.problems.join("\n")));
    }
    shell.print(&json!(status), || {
        let state = status.state();
        let mut lines = vec![format!("The node {} is {state}.", status.peer_id)];
        lines.extend(
            status
                .addresses
                .iter()
                .map(|address| format!("  {address}")),
        );
        lines.extend(
            status
                .health
                .sentences()
                .iter()
                .map(|sentence| printable(sentence)),
        );
        if let Some(failed) = &status.health.failed_reload {
            lines.extend(
                failed
                    .reason
                    .lines()
                    .map(|line| format!("  {}", printable(line))),
            );
        }
        format!(
            "{}\n\n{}\n{}\n\n{} waiting for approval; {} entries in the audit log.",
            lines.join("\n"),
            dataset_table(&status),
            agent_table(&status).trim_end(),
            status.waiting.len(),
            status.audit_entries
        )
    })
}

fn dataset_table(status: &Status) -> String {
    let rows = status.datasets.iter().map(|dataset| {
        vec![
            dataset.name.clone(),
            dataset.mode.name().into(),
            dataset.rows.to_string(),
            if dataset.open {
                "anyone".into()
            } else {
                dataset.allowed.len().to_string()
            },
            time_text(dataset.loaded),
            dataset.source.clone(),
        ]
    });
    render::aligned(
        &["dataset", "mode", "rows", "agents", "loaded", "from"],
        rows.collect(),
    )
}

fn agent_table(status: &Status) -> String {
    let agents = status.agents();
    if agents.is_empty() {
        return "No agent is named; `liop allow PEERID` names one.".into();
    }
    let rows = agents
        .into_iter()
        .map(|agent| vec![agent.peer.to_string(), agent.label, agent.standing]);
    render::aligned(&["agent", "label", "standing"], rows.collect())
}

fn repair(shell: &Shell, accept_loss: bool) -> Result<()> {
    let loss = if accept_loss {
        Loss::Accept
    } else {
        Loss::Refuse
    };
    match crate::node::steward::repair(&Home::at(&shell.home()?), loss)? {
        Outcome::WouldLose(losses) => Err(Error::local(format!(
            "nothing was changed: {}. Restore the ledger, the grants or the log from a backup, \
             and run this again. To go on with what is left, add --accept-loss",
            losses.join("; ")
        ))),
        Outcome::Repaired(done) => shell.print(&json!({ "repaired": done }), || {
            if done.is_empty() {
                return "Nothing needed repair.".into();
            }
            let lines: Vec<_> = done.iter().map(|line| printable(line)).collect();
            format!(
                "{}\nThis is in the audit log, and the node can start.",
                lines.join("\n")
            )
        }),
    }
}

fn revoke(flags: args::Grant) -> Grant {
    let args::Grant {
        agent,
        dataset,
        label,
        expires,
    } = flags;
    Grant {
        agent,
        dataset,
        allowed: false,
        trusted: false,
        label,
        expires,
    }
}

fn grant(shell: &Shell, grant: Grant) -> Result<()> {
    let grant: Grant = act(&shell.home()?, Action::Grant(grant))?;
    shell.print(&json!(grant), || {
        printable(&format!("{} is {}.", grant.agent, grant.words()))
    })?;
    if grant.trusted {
        tell(WHAT_TRUST_MEANS);
    }
    Ok(())
}

fn budget(shell: &Shell, command: Budget) -> Result<()> {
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
        budget_table(&budgets, every_column)
    })
}

fn top_up(whose: Whose) -> TopUp {
    TopUp {
        agent: whose.agent.0,
        dataset: whose.dataset,
        tool: whose.tool,
        columns: whose.column,
        ..TopUp::default()
    }
}

fn budget_table(budgets: &[Spending], every_column: bool) -> String {
    let mut rows = Vec::new();
    for spending in budgets {
        for used in &spending.uses {
            if every_column || used.spent > 0.0 || spending.agent.is_none() {
                rows.push(vec![
                    spending.dataset.clone(),
                    spending.tool.clone().unwrap_or_default(),
                    spending
                        .agent
                        .as_ref()
                        .map_or("everyone".into(), PeerId::to_string),
                    used.name.clone(),
                    number_text(used.spent),
                    number_text(used.left),
                ]);
            }
        }
    }
    if rows.is_empty() {
        return "Nothing has been spent.".into();
    }
    render::aligned(
        &["dataset", "tool", "agent", "budget", "spent", "left"],
        rows,
    )
}

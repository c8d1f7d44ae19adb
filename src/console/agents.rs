//! Who may ask, and the forms that allow and revoke.

use std::path::Path;

use maud::{Markup, html};

use super::fields::{Fields, link, minute_text, no_such_action};
use super::view::{View, hidden, option, sentence, tick};
use crate::base::error::{Error, Result};
use crate::base::util::{printable, unix_millis};
use crate::node::admission::{Grant, WHAT_TRUST_MEANS};
use crate::node::steward::control::act;
use crate::node::steward::{Action, AgentStatus, Status};

/// Longer than any dataset's name.
const EVERY_DATASET: &str = "every dataset that this node serves now, and each that is added later";
const EVERY_DATASET_WORDS: &str = "Every dataset, and those added later";

pub fn show(view: &View) -> Result<Markup> {
    let agents = view.status.agents();
    Ok(html! {
        h1 { "Agents" }
        p.quiet { "An agent is an analyst's program. The analyst gives you its PeerID." }
        @if agents.is_empty() { p { "No agent is named." } }
        ul #agents .cards { @for agent in &agents { (card(view, agent)) } }
        section #allow { h2 { "Allow an agent" } (view.form("allow", &allow_form(view))) }
        details #revoke open[view.fields.action() == "revoke"] {
            summary { "Revoke an agent on one dataset, for a time, or by its PeerID" }
            (view.form("revoke", &revoke_form(view)))
        }
    })
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    let allowed = match fields.action() {
        "allow" => true,
        "revoke" => false,
        _ => return Err(no_such_action()),
    };
    let agent = fields.peer("agent")?;
    let mut grant = Grant {
        agent: agent.ok_or_else(|| Error::usage("give the agent's PeerID"))?,
        dataset: match fields.text("dataset") {
            "" => return Err(Error::usage("choose a dataset")),
            EVERY_DATASET => None,
            name => Some(name.into()),
        },
        allowed,
        trusted: allowed && fields.has("trusted"),
        label: fields.given("label"),
        expires: fields.day("until")?,
    };
    match (grant.expires, fields.has("endless")) {
        (Some(_), true) => return Err(Error::usage("give an end date or no end, not both")),
        (Some(end), false) if end <= unix_millis() => {
            return Err(Error::usage("that date has passed; give a later one"));
        }
        (None, false) if allowed => grant.expires = earlier_end(home, &grant)?,
        _ => {}
    }
    let grant: Grant = act(home, Action::Grant(grant))?;
    let mut words = format!("{} is {}.", grant.agent, grant.words());
    if grant.trusted {
        words = format!("{words}\n{WHAT_TRUST_MEANS}");
    }
    Ok(words)
}

/// A blank date keeps the end that the agent has, so that mending a label gives it no more time.
fn earlier_end(home: &Path, grant: &Grant) -> Result<Option<u64>> {
    let status: Status = act(home, Action::Status)?;
    let mut ends = Vec::new();
    for earlier in status.grants.iter().rev() {
        if earlier.allowed && earlier.overlaps(grant) {
            ends.extend(earlier.expires);
            if earlier.covers(grant.dataset.as_deref()) {
                break;
            }
        }
    }
    match ends.into_iter().min() {
        Some(end) if end <= unix_millis() => Err(Error::usage(format!(
            "this agent's access ended at {}. Give a new end date, or choose no end",
            minute_text(end)
        ))),
        end => Ok(end),
    }
}

fn card(view: &View, agent: &AgentStatus) -> Markup {
    let id = agent.peer.to_string();
    let revoke = html! {
        (hidden("agent", &id)) (hidden("dataset", EVERY_DATASET)) button { "Revoke" }
    };
    html! {
        li {
            p { strong { (view.name(agent.peer)) } br; code.quiet { (id) } }
            p { (printable(&sentence(&agent.standing))) }
            div.buttons {
                @if agent.may_ask { (view.form("revoke", &revoke)) }
                a href=(change_link(view, agent)) { "Change" }
                a href=(link("budgets", &[("whose", &id)])) { "Budget" }
                a href=(link("history", &[("agent", &id)])) { "History" }
            }
        }
    }
}

/// Fills the form with the agent's latest allow.
fn change_link(view: &View, agent: &AgentStatus) -> String {
    let mut grants = view.status.grants.iter();
    let latest = grants.rfind(|grant| grant.agent == agent.peer && grant.allowed);
    let dataset = latest.map(|grant| grant.dataset.as_deref().unwrap_or(EVERY_DATASET));
    let is_trusted = latest.is_some_and(|grant| grant.trusted);
    let fields = [
        ("do", "allow"),
        ("agent", &agent.peer.to_string()),
        ("label", &agent.label),
        ("dataset", dataset.unwrap_or_default()),
        ("trusted", if is_trusted { "on" } else { "" }),
    ];
    link("agents", &fields) + "#allow"
}

fn allow_form(view: &View) -> Markup {
    let typed = |name| view.typed("allow", name);
    let chosen = typed("dataset");
    let trust = format!("Trust it. {WHAT_TRUST_MEANS}");
    html! {
        label.wide { "PeerID" input name="agent" value=(typed("agent")) required; }
        label.wide { "Who it is, or why" input name="label" value=(typed("label")); }
        label {
            "Dataset"
            select name="dataset" required {
                @if view.status.datasets.len() != 1 { (option("", "Choose one", chosen)) }
                (view.datasets(chosen))
                (option(EVERY_DATASET, EVERY_DATASET_WORDS, chosen))
            }
        }
        label { "Access ends on" input type="date" name="until" value=(typed("until")); }
        p.quiet { "It ends as that day starts, in UTC. A blank date keeps the end that it has." }
        (tick("endless", "No end: drop an end date that it has", !typed("endless").is_empty()))
        (tick("trusted", &trust, !typed("trusted").is_empty()))
        button.primary { "Allow" }
    }
}

fn revoke_form(view: &View) -> Markup {
    let typed = |name| view.typed("revoke", name);
    let chosen = typed("dataset");
    html! {
        label.wide { "PeerID" input name="agent" value=(typed("agent")) required; }
        label.wide { "Who it is, or why" input name="label" value=(typed("label")); }
        label {
            "Dataset"
            select name="dataset" {
                (option(EVERY_DATASET, EVERY_DATASET_WORDS, chosen))
                (view.datasets(chosen))
            }
        }
        label { "Only until" input type="date" name="until" value=(typed("until")); }
        button { "Revoke" }
    }
}

//! The console's page. The template escapes every value, so what an agent wrote stays text.

use libp2p::PeerId;
use maud::{DOCTYPE, Markup, html};

use crate::base::error::{Error, Result};
use crate::base::logic::shown_lines;
use crate::base::schema::Field;
use crate::base::util::{clipped, json_text, number_text, printable, time_text};
use crate::node::audit::{ANSWERED, Entry, Folder, Kept, Kind};
use crate::node::steward::{DatasetStatus, Spending, Status, Waiting};

const RECENT_QUERIES: usize = 30;
const MOST_BUDGETS: usize = 200;

pub fn console(status: &Status, budgets: &[Spending], log: &Folder) -> Result<String> {
    let latest = log.page(&Default::default(), None, 1000)?.entries;
    let queries = latest
        .iter()
        .map(|hashed| &hashed.entry)
        .filter(|entry| entry.event.kind == Kind::Request);
    Ok(page(html! {
        header {
            h1 { "liop" }
            span.badge.good[status.running] { @if status.running { "running" } @else { "stopped" } }
            code { (status.peer_id) }
            a href="./" { "Refresh" }
        }
        section #approvals {
            h2 { "Waiting for approval" }
            @for logic in &status.waiting { (waiting(logic, status, log)) }
            @if status.waiting.is_empty() { p.quiet { "Nothing waits." } }
        }
        section #agents { h2 { "Agents" } (agents(status)) }
        section #budgets {
            h2 { "Budget use" }
            div.cards { @for spending in budgets.iter().take(MOST_BUDGETS) { (chart(spending, status)) } }
            @if budgets.is_empty() { p.quiet { "Nothing has been spent." } }
            @if budgets.len() > MOST_BUDGETS { p.quiet { "There are more; " code { "liop budget show" } " has all." } }
        }
        section #queries {
            h2 { "Recent queries" }
            table {
                tr { th { "Entry" } th { "Time" } th { "Agent" } th { "Dataset" } th { "Outcome" } th { "Logic" } }
                @for entry in queries.take(RECENT_QUERIES) { (query(entry, status, log)) }
            }
        }
        section #datasets { h2 { "Datasets" } @for each in &status.datasets { (dataset(each)) } }
    }))
}

pub fn failure(error: &Error) -> String {
    page(
        html! { h1 { "That did not work" } p role="alert" { (error) } a href="./" { "Back to the console" } },
    )
}

fn page(body: Markup) -> String {
    let head = html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { "liop console" }
        link rel="stylesheet" href="style.css";
    };
    html! { (DOCTYPE) html lang="en" { head { (head) } body { (body) } } }.into_string()
}

fn waiting(logic: &Waiting, status: &Status, log: &Folder) -> Markup {
    html! {
        article {
            p { (who(logic.asking.agent, status)) " on " b { (logic.asking.dataset) } ", since " (time_text(logic.since)) }
            p.quiet { "Columns: " (logic.asking.columns.join(", ")) ". Inputs: " code { (printable(&logic.inputs)) } ". Image id: " code { (logic.asking.image_id) } }
            p { "It waits because " (logic.why) "." }
            (source(&logic.logic, log))
            @if let Some(crate::node::steward::HeldOutput::Answer { answer, .. }) = logic.output() { p { "This would leave:" } (source(&answer.output, log)) }
            form method="post" action="approve" {
                input type="hidden" name="subject" value=(logic.id);
                input type="hidden" name="dataset" value=(logic.asking.dataset);
                input type="hidden" name="seen" value=(logic.view());
                button.primary { "Approve" }
                button formaction="reject" { "Reject" }
                span.quiet { "An approval holds for this agent and these inputs." }
            }
        }
    }
}

fn agents(status: &Status) -> Markup {
    html! {
        table {
            tr { th { "Agent" } th { "Label" } th { "Standing" } th {} }
            @for agent in status.agents() {
                tr {
                    td { code { (agent.peer) } } td { (agent.label) } td { (agent.standing) }
                    td { @if agent.may_ask { form method="post" action="revoke" { button name="subject" value=(agent.peer) { "Revoke" } } } }
                }
            }
        }
        form method="post" action="allow" {
            input.wide name="subject" placeholder="PeerID" aria-label="PeerID" required;
            input name="label" placeholder="Label" aria-label="Label";
            select name="dataset" aria-label="Dataset" {
                option value="" { "every dataset" }
                @for dataset in &status.datasets { option value=(dataset.name) { (dataset.name) } }
            }
            input type="number" name="days" min="1" placeholder="For days" aria-label="For how many days";
            button.primary { "Allow" }
            button formaction="revoke" { "Shut out" }
        }
    }
}

fn chart(spending: &Spending, status: &Status) -> Markup {
    html! {
        article {
            p {
                b { (spending.dataset) } @if let Some(tool) = &spending.tool { " / " (tool) } ": "
                @if let Some(agent) = spending.agent { (who(agent, status)) } @else { "all agents together" }
            }
            div.bars {
                @for used in spending.uses.iter().filter(|used| used.spent > 0.0 || used.name == "epsilon") {
                    @let whole = used.spent + used.left;
                    span { (used.name) }
                    meter value=(used.spent) max=(whole) low=(whole * 0.6) high=(whole * 0.9) optimum="0" aria-label=(used.name) {}
                    span.quiet { (number_text(used.spent)) " spent, " (number_text(used.left)) " left" }
                }
            }
        }
    }
}

fn query(Entry { seq, ts, event, .. }: &Entry, status: &Status, log: &Folder) -> Markup {
    let name = event
        .tool
        .clone()
        .or_else(|| event.image_id.as_ref().map(|id| clipped(id, 12)))
        .unwrap_or_default();
    html! {
        tr {
            td { (seq) } td { (time_text(*ts)) }
            td { @if let Some(agent) = event.agent { (who(agent, status)) } @if let Some(client) = &event.client { " as " (printable(&client.client_id)) ", account " code { (client.account()) } } }
            td { (event.dataset.as_deref().unwrap_or_default()) }
            td { span.badge.good[event.outcome == ANSWERED] { (event.outcome) } }
            td.logic {
                @if let Some(logic) = &event.logic { details { summary { code { (name) } " " (event.columns.join(", ")) } (source(logic, log)) } }
                @else { code { (printable(&name)) } }
            }
        }
    }
}

fn dataset(dataset: &DatasetStatus) -> Markup {
    let values = |field: &Field| {
        field
            .bounds
            .map(|bounds| json_text(&bounds))
            .or(field.categories.as_ref().map(json_text))
    };
    html! {
        article {
            h3 { (dataset.name) " " span.badge { (dataset.mode.name()) } @if dataset.open { " " span.badge { "open to anyone" } } }
            p.quiet { (dataset.rows) " rows, loaded " (time_text(dataset.loaded)) }
            ul { @for rule in &dataset.rules { li { (rule) } } }
            table {
                tr { th { "Column" } th { "Type" } th { "Tier" } th { "Bounds or categories" } }
                @for field in &dataset.columns.0 {
                    tr { td { (field.name) } td { (field.kind.name()) } td { (field.tier.name()) } td { (clipped(&values(field).unwrap_or_default(), 200)) } }
                }
            }
        }
    }
}

fn who(agent: PeerId, status: &Status) -> Markup {
    let id = agent.to_string();
    html! { span title=(id) { @if let Some(label) = status.label(agent) { (label) } @else { code { "…" (id[id.len().saturating_sub(8)..]) } } } }
}

fn source(logic: &Kept, log: &Folder) -> Markup {
    html! { pre { (log.fetch(logic).map_or_else(|error| error.to_string(), |bytes| shown_lines(&bytes).join("\n"))) } }
}

//! What each agent has spent, and the forms that give more.

use std::path::Path;

use maud::{Markup, html};

use super::fields::{Fields, link, no_such_action};
use super::view::{View, hidden, option};
use crate::base::error::{Error, Result};
use crate::base::policy::Mode;
use crate::base::util::{number_text, printable};
use crate::node::ledger::Use;
use crate::node::steward::control::act;
use crate::node::steward::{Action, Spending, TopUp};

const MAX_CARDS: usize = 200;

pub fn show(view: &View) -> Result<Markup> {
    let agent = view.fields.peer("whose")?;
    let action = Action::Budgets {
        agent,
        dataset: None,
    };
    let mut budgets: Vec<Spending> = act(view.home, action)?;
    budgets.sort_by_key(|spending| !spending.uses.iter().any(is_spent));
    let whose = view.fields.text("whose");
    Ok(html! {
        h1 { "Budgets" }
        p.quiet {
            "A budget limits how much an agent can learn. What it learned with the old budget "
            "stays learned when you give it more."
        }
        form action=(link("budgets", &[])) {
            label {
                "Agent"
                select name="whose" {
                    (option("", "All that have spent", whose))
                    (view.agents(whose))
                }
            }
            button { "Show" }
        }
        @if budgets.is_empty() { p { "Nothing has been spent." } }
        ul #budgets .cards {
            @for spending in budgets.iter().take(MAX_CARDS) { (card(view, spending)) }
        }
        @if budgets.len() > MAX_CARDS {
            p.warning { "These are " (MAX_CARDS) " of " (budgets.len()) ". Choose an agent above." }
        }
    })
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    let mut top_up = TopUp {
        agent: fields.peer("agent")?,
        dataset: fields.given("dataset"),
        tool: fields.given("tool"),
        columns: fields.given("column").into_iter().collect(),
        ..TopUp::default()
    };
    match fields.action() {
        "give" => {
            top_up.queries = fields.number("queries")?;
            top_up.epsilon = fields.number("epsilon")?;
            top_up.delta = fields.number("delta")?;
            // With no amount, it would fill the budget.
            if top_up.action() == TopUp::RESET {
                return Err(Error::usage("say how much more to give"));
            }
        }
        "refill" => {}
        _ => return Err(no_such_action()),
    }
    let words = words(&top_up);
    act::<Vec<Spending>>(home, Action::Give(top_up))?;
    Ok(words)
}

/// What a top-up gave.
pub fn words(top_up: &TopUp) -> String {
    let mut amounts = Vec::new();
    amounts.extend(top_up.queries.map(|more| format!("{more} more queries")));
    amounts.extend(top_up.epsilon.map(|more| format!("epsilon {more} more")));
    amounts.extend(top_up.delta.map(|more| format!("delta {more} more")));
    let mut place = top_up.dataset.clone().unwrap_or("every dataset".into());
    if let Some(tool) = &top_up.tool {
        place = format!("the tool {tool} of {place}");
    }
    if !top_up.columns.is_empty() {
        place = format!("{} in {place}", top_up.columns.join(", "));
    } else if top_up.queries.is_some() {
        place = format!("each column of {place}");
    }
    if amounts.is_empty() {
        format!("Made the budget on {place} full again.")
    } else {
        format!("Gave {} on {place}.", amounts.join(" and "))
    }
}

fn is_spent(used: &Use) -> bool {
    used.left <= 0.0 && used.spent > 0.0
}

fn card(view: &View, spending: &Spending) -> Markup {
    let is_private = view
        .status
        .datasets
        .iter()
        .any(|dataset| dataset.name == spending.dataset && dataset.mode == Mode::Private);
    let agent = spending.agent.map(|agent| agent.to_string());
    let whose = html! {
        (hidden("agent", &agent.unwrap_or_default()))
        (hidden("dataset", &spending.dataset))
        (hidden("tool", spending.tool.as_deref().unwrap_or_default()))
        (hidden("whose", view.fields.text("whose")))
    };
    let give = html! { (whose) (amounts(spending, is_private)) button.primary { "Give more" } };
    let refill = html! { (whose) button { "Make it full again" } };
    let shown: Vec<_> = spending
        .uses
        .iter()
        .filter(|used| used.spent > 0.0 || is_private)
        .collect();
    html! {
        li {
            p {
                strong {
                    @if let Some(agent) = spending.agent { (view.name(agent)) }
                    @else { "All agents together" }
                    " on " (spending.dataset)
                    @if let Some(tool) = &spending.tool { ", through the tool " (tool) }
                }
                @if spending.uses.iter().any(is_spent) { " " span.badge { "used up" } }
            }
            @if shown.is_empty() { p.quiet { "Nothing has been spent." } }
            div.bars { @for used in shown { (bar(used)) } }
            div.buttons { (view.form("give", &give)) (view.form("refill", &refill)) }
        }
    }
}

fn bar(used: &Use) -> Markup {
    let whole = used.spent + used.left;
    let name = printable(&used.name);
    html! {
        span { (name) }
        meter value=(used.spent) max=(whole) low=(whole * 0.6) high=(whole * 0.9) optimum="0"
            aria-label=(name) {}
        span.quiet { (number_text(used.spent)) " spent, " (number_text(used.left)) " left" }
    }
}

fn amounts(spending: &Spending, is_private: bool) -> Markup {
    html! {
        @if is_private {
            label { "More epsilon" input type="number" name="epsilon" min="0" step="any"; }
            label { "More delta" input type="number" name="delta" min="0" step="any"; }
        } @else {
            label { "More queries" input type="number" name="queries" min="1" required; }
            label {
                "On"
                select name="column" {
                    @let spent = spending.uses.iter().find(|used| is_spent(used));
                    @let chosen = spent.map_or("", |used| used.name.as_str());
                    (option("", "Each column", chosen))
                    @for used in &spending.uses { (option(&used.name, &used.name, chosen)) }
                }
            }
        }
    }
}

//! The list of what waits. A query is decided on its own page, where it has been shown.

use std::path::Path;

use maud::{Markup, html};

use super::fields::{Fields, link, minute_text, no_such_action};
use super::view::{View, option, tick};
use crate::base::error::{Error, Result};
use crate::base::util::{clipped, printable};
use crate::node::steward::control::act;
use crate::node::steward::{
    Action, Decided, Decision, Stage, Verdict, Waiting, Widening, question, read_plan,
};

const SUMMARY_CHARS: usize = 240;

pub fn show(view: &View) -> Result<Markup> {
    let all = of(view)?;
    let (waiting, mut decided): (Vec<_>, Vec<_>) =
        all.iter().partition(|query| query.stage == Stage::Waiting);
    decided.reverse();
    let decisions = link("history", &[("show", "steward")]);
    Ok(html! {
        h1 { "Waiting for your review" }
        @if waiting.is_empty() { p.quiet { "Nothing waits." } }
        ul #waiting .cards { @for query in waiting { (card(view, query)) } }
        @if !decided.is_empty() {
            h2 { "Decided, and can still be undone" }
            ul #decided .cards { @for query in decided { (card(view, query)) } }
        }
        p { a href=(decisions) { "All past decisions" } }
        details open[view.fields.has("do")] {
            summary { "Approve or block logic by its image id" }
            (view.form("logic", &logic_form(view)))
        }
    })
}

/// The whole queue. While the records need repair, only what waits can be read.
pub fn of(view: &View) -> Result<Vec<Waiting>> {
    if view.status.opens {
        act(view.home, Action::Queue)
    } else {
        Ok(view.status.waiting.clone())
    }
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    if fields.action() != "logic" {
        return Err(no_such_action());
    }
    let image_id = fields.text("image").to_lowercase();
    let verdict = match fields.text("verdict") {
        "approve" => Verdict::Release(widening(fields)),
        "block" => Verdict::Refuse,
        _ => return Err(no_such_action()),
    };
    if image_id.len() != 64 {
        return Err(Error::usage("give all 64 digits of the image id"));
    }
    // The approval would go to that query, and release an output that was never shown.
    let queue: Vec<Waiting> = act(home, Action::Queue)?;
    let waits = queue
        .iter()
        .any(|query| query.stage == Stage::Waiting && query.asking.image_id == image_id);
    if waits && matches!(verdict, Verdict::Release(_)) {
        return Err(Error::usage(
            "a query with that logic waits. Open it, and decide it there",
        ));
    }
    let decision = Decision {
        id: image_id,
        dataset: fields.given("dataset"),
        verdict,
        seen: None,
    };
    decide(home, decision)
}

pub fn decide(home: &Path, decision: Decision) -> Result<String> {
    let verdict = decision.verdict;
    let decided: Decided = act(home, Action::Decide(decision))?;
    Ok(decided.words(verdict))
}

pub fn widening(fields: &Fields) -> Widening {
    Widening {
        any_agent: fields.has("any_agent"),
        any_inputs: fields.has("any_inputs"),
    }
}

pub fn widening_ticks() -> Markup {
    html! {
        (tick("any_agent", "For every allowed agent, with nobody reading the answers", false))
        (tick(
            "any_inputs",
            "With any inputs, and nobody reading the answers. Inputs can pick out one person",
            false,
        ))
    }
}

fn card(view: &View, query: &Waiting) -> Markup {
    let asking = &query.asking;
    html! {
        li {
            a href=(link("review", &[("id", &query.id)])) {
                strong { (view.name(asking.agent)) " asks about " (asking.dataset) }
                @match query.stage {
                    Stage::Waiting => {},
                    Stage::Released => { " " span.badge.good { "released" } },
                    Stage::Refused => { " " span.badge { "refused" } },
                }
                span.line { (summary(view, query)) }
                span.line.quiet { (minute_text(query.since)) }
            }
        }
    }
}

fn summary(view: &View, query: &Waiting) -> String {
    let plan = query.plan.as_ref().map(|kept| read_plan(kept, &view.log()));
    let columns = query.asking.columns.join(", ");
    let whole = match plan {
        Some(Ok(plan)) => question(&plan).join(" "),
        _ if columns.is_empty() => "A program that reads no column.".into(),
        _ => printable(&format!("A program that reads {columns}.")),
    };
    let start = clipped(&whole, SUMMARY_CHARS);
    if start == whole { whole } else { start + "…" }
}

fn logic_form(view: &View) -> Markup {
    let chosen = view.typed("logic", "dataset");
    html! {
        p.quiet {
            "An image id names one piece of logic, and every query's page shows it. "
            "To block logic refuses it for every agent, and withdraws all its approvals. "
            "To approve it lifts a block."
        }
        label.wide { "Image id" input name="image" value=(view.typed("logic", "image")) required; }
        label {
            "Dataset"
            select name="dataset" required {
                (option("", "Choose one", chosen))
                (view.datasets(chosen))
            }
        }
        (widening_ticks())
        button name="verdict" value="block" { "Block" }
        button name="verdict" value="approve" { "Approve" }
    }
}

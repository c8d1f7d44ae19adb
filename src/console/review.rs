//! One query of the queue: who asked what, what would leave, and the steward's decision.

use std::path::Path;

use maud::{Markup, html};

use super::fields::{Fields, link, minute_text, no_such_action};
use super::output::{self, People};
use super::queue::{self, widening, widening_ticks};
use super::view::{Download, View, code, hidden, lines, sentence};
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Home;
use crate::base::policy::Tier;
use crate::base::util::{all_visible, printable, sha256_hex};
use crate::node::audit::Folder;
use crate::node::steward::control::act;
use crate::node::steward::{
    Action, Decision, HeldOutput, Register, Stage, Verdict, Waiting, Widening, question, read_plan,
};
use crate::query::Plan;

pub fn show(view: &View) -> Result<Markup> {
    let id = view.fields.text("id");
    let Some(query) = queue::of(view)?.into_iter().find(|query| query.id == id) else {
        return Ok(gone(id));
    };
    let log = view.log();
    let plan = query.plan.as_ref().map(|kept| read_plan(kept, &log));
    let plan = plan.transpose()?;
    let asking = &query.asking;
    Ok(html! {
        @if query.stage != Stage::Waiting { (decided(view, &query)) }
        h1 { (view.name(asking.agent)) " asks about " (asking.dataset) }
        (facts(view, &query))
        section #question {
            h2 { "The question" }
            (asked(&query, plan.as_ref(), &log.fetch(&query.logic)?))
        }
        section #why { h2 { "Why it needs you" } p { (lines(&sentence(&query.why))) } }
        section #output { h2 { "What would leave" } (leaving(view, &query, plan.as_ref())?) }
        @if query.stage == Stage::Waiting { (choices(view, &query)) }
    })
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    let verdict = match fields.action() {
        "release" => Verdict::Release(Widening::default()),
        "always" if widening(fields).is_any() => Verdict::Release(widening(fields)),
        "always" => {
            return Err(Error::usage(
                "nothing was changed. Tick what should hold from now on",
            ));
        }
        "refuse" => Verdict::Refuse,
        "undo" => Verdict::Undo,
        _ => return Err(no_such_action()),
    };
    let decision = Decision {
        id: fields.text("id").into(),
        dataset: None,
        verdict,
        seen: Some(fields.text("seen").into()),
    };
    // A stale page gets one plain notice, whichever way the query has moved on.
    match find(home, fields) {
        Ok(query) if query.view() == fields.text("seen") => queue::decide(home, decision),
        Err(error) if error.code() != Code::NotFound => Err(error),
        _ => Err(Error::usage(
            "nothing was changed. This query was decided or fetched, or got its output, after \
             your page was loaded. Here is how it stands now",
        )),
    }
}

pub fn logic_file(home: &Path, fields: &Fields) -> Result<Download> {
    let bytes = Folder::of(home).fetch(&find(home, fields)?.logic)?;
    let name = if bytes.starts_with(b"\0asm") {
        "logic.wasm"
    } else {
        "logic.txt"
    };
    Ok(Download { name, bytes })
}

pub fn output_file(home: &Path, fields: &Fields) -> Result<Download> {
    let query = find(home, fields)?;
    let Some(HeldOutput::Answer { answer, .. }) = query.output() else {
        return Err(Error::new(Code::NotFound, "that query has no output"));
    };
    Ok(Download {
        name: "output.txt",
        bytes: Folder::of(home).fetch(&answer.output)?,
    })
}

fn find(home: &Path, fields: &Fields) -> Result<Waiting> {
    let queue: Vec<Waiting> = act(home, Action::Queue)?;
    let found = queue.into_iter().find(|own| own.id == fields.text("id"));
    found.ok_or_else(|| Error::new(Code::NotFound, "that query is no longer in the queue"))
}

fn gone(id: &str) -> Markup {
    html! {
        h1 { "This query has left the queue" }
        p {
            "Its agent has fetched the answer, or its logic was blocked. "
            "A decision on it can no longer be undone."
        }
        p { a href=(link("history", &[("text", id)])) { "See what happened to it" } }
        p { a href="./" { "Back to what waits" } }
    }
}

fn decided(view: &View, query: &Waiting) -> Markup {
    let words = match (query.stage, &query.run) {
        (Stage::Released, Some(_)) => "Released. You can undo that until the agent fetches it.",
        (Stage::Released, None) => "Approved. You can undo that until the agent asks again.",
        _ => "Refused. Nothing has left.",
    };
    html! {
        section #decision .decision {
            p { strong { (words) } }
            div.buttons {
                a.button.primary href="./" { "Back to what waits" }
                (form(view, query, "undo", &html! { button { "Undo" } }))
            }
        }
    }
}

fn facts(view: &View, query: &Waiting) -> Markup {
    let asking = &query.asking;
    let datasets = &view.status.datasets;
    let dataset = datasets.iter().find(|own| own.name == asking.dataset);
    let mut columns = Vec::new();
    for name in &asking.columns {
        let field = dataset.and_then(|dataset| dataset.columns.field(name));
        columns.push(match field.map(|field| field.tier) {
            None | Some(Tier::Public) => printable(name),
            Some(tier) => printable(&format!("{name} ({})", tier.name())),
        });
    }
    html! {
        dl {
            dt { "Asked by" }
            dd {
                (view.who(asking.agent))
                @if !query.named { br; strong { "You have not named this agent." } }
            }
            dt { "Asked at" }
            dd { (minute_text(query.since)) }
            dt { "Columns read" }
            dd { @if columns.is_empty() { "none" } @else { (columns.join(", ")) } }
            @if let Some(tool) = &query.tool { dt { "Your tool" } dd { (printable(tool)) } }
            @if query.inputs != "{}" {
                dt { "Inputs" }
                dd {
                    code { (all_visible(&query.inputs)) }
                    @if sha256_hex(&query.inputs) != asking.inputs_hash {
                        br; strong { "The inputs go on, and are too long to show." }
                    }
                }
            }
        }
    }
}

fn asked(query: &Waiting, plan: Option<&Plan>, logic: &[u8]) -> Markup {
    let source = html! {
        (code(logic))
        p.quiet {
            "Image id " code { (query.asking.image_id) } ". "
            a href=(link("waiting-logic", &[("id", &query.id)])) { "Save the logic" }
        }
    };
    html! {
        @if let Some(plan) = plan {
            ol { @for step in question(plan) { li { (step) } } }
            details { summary { "As the agent wrote it" } (source) }
        } @else {
            p {
                "This is a program, so the node cannot put it in words. Its names and comments "
                "are the agent's own, and may not be true."
            }
            (source)
        }
    }
}

fn leaving(view: &View, query: &Waiting, plan: Option<&Plan>) -> Result<Markup> {
    let log = view.log();
    Ok(match query.output() {
        Some(HeldOutput::Answer { answer, people }) => {
            let mut counted = None;
            if let (Some(plan), Some(people)) = (plan, people) {
                let least = least_people(view, query)?;
                counted = Some(People::read(plan, &log.fetch(people)?, least)?);
            }
            let file = link("waiting-output", &[("id", &query.id)]);
            html! {
                @if counted.is_none() {
                    p.warning {
                        "The node cannot tell how many people these values rest on. Any of them "
                        "could be one person's, or hide rows in its digits or its letters."
                    }
                }
                (output::show(answer, &log, counted.as_ref(), &file)?)
            }
        }
        Some(HeldOutput::Failure { told, cause }) => html! {
            p { "The run failed. If you release that, the agent is told only this:" }
            pre { (lines(&told.to_string())) }
            p { "That it failed can itself tell something of the rows. Only you see the cause:" }
            pre { (lines(cause)) }
        },
        None if query.run.is_some() => html! {
            p { "There is no output yet. It is running, or will when its agent next asks." }
        },
        None => html! {
            p {
                "It has not run, since a run spends privacy budget. If you approve it, it runs "
                "when its agent next asks, and the answer leaves with noise added."
            }
        },
    })
}

/// The dataset's rule on small cells.
fn least_people(view: &View, query: &Waiting) -> Result<u64> {
    let register = Register::load(&Home::at(view.home))?;
    let listed = register
        .as_ref()
        .and_then(|register| register.find(&query.asking.dataset).ok());
    let egress = listed.map(|listed| listed.settings.egress.clone());
    Ok(egress.unwrap_or_default().min_cell)
}

fn choices(view: &View, query: &Waiting) -> Markup {
    let yes = match (&query.run, query.output()) {
        (None, _) => Some("Approve"),
        (Some(_), Some(_)) => Some("Release"),
        (Some(_), None) => None,
    };
    let always = html! { (widening_ticks()) button { "Allow from now on" } };
    html! {
        section #choices .decision {
            div.buttons {
                @if let Some(yes) = yes {
                    (form(view, query, "release", &html! { button.primary { (yes) } }))
                }
                (form(view, query, "refuse", &html! { button { "Refuse" } }))
                a href="./" { "Decide later" }
            }
            p.quiet {
                "This holds for this agent and these inputs. "
                "You can undo it until the agent asks again."
            }
            @if yes.is_some() {
                details {
                    summary { "Let this logic run from now on" }
                    (form(view, query, "always", &always))
                }
            }
        }
    }
}

/// A decision names one query, and all that was shown of it.
fn form(view: &View, query: &Waiting, action: &str, content: &Markup) -> Markup {
    let named = html! { (hidden("id", &query.id)) (hidden("seen", &query.view())) (content) };
    view.form(action, &named)
}

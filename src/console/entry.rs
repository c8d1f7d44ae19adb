//! One entry of the audit log, with its logic, its inputs and what left.

use std::path::{Path, PathBuf};

use maud::{Markup, html};

use super::events::{Told, repeated, review_id};
use super::fields::{Fields, link, no_such_action};
use super::output;
use super::view::{Download, View, alert, code, hidden, lines};
use crate::base::error::{Code, Error, Result};
use crate::base::util::{json_text, number_text, printable, time_text};
use crate::node::audit::{Event, Folder, Hashed, Kind};
use crate::node::inspect;

pub fn show(view: &View) -> Result<Markup> {
    let log = view.log();
    let seq = seq(view.fields)?;
    let details = log.details(seq)?;
    let event = &details.hashed.entry.event;
    let told = Told::of(event);
    let seq = seq.to_string();
    Ok(html! {
        h1 { "Entry " (seq) }
        p { (told.badge()) " " (lines(&told.more)) }
        (facts(view, &details.hashed))
        @if event.kind == Kind::Request {
            section #output {
                h2 { "What left" }
                @if let Some(answer) = &event.answer {
                    @let file = link("entry-output", &[("seq", &seq)]);
                    (output::show(answer, &log, None, &file).unwrap_or_else(|error| alert(&error)))
                } @else if told.has_left {
                    p { "The answer of the earlier entry, once more." }
                } @else if let Some(message) = told_to_agent(event) {
                    p { "No answer left. The agent was told:" }
                    pre { (lines(message)) }
                } @else {
                    p { "No answer left." }
                }
            }
        }
        @match &details.inputs {
            Some(Ok(inputs)) if inputs.as_object().is_some_and(|own| !own.is_empty()) => {
                section #inputs { h2 { "Inputs" } pre { (printable(&json_text(inputs))) } }
            },
            Some(Err(error)) => (alert(error)),
            _ => {},
        }
        @if let Some(logic) = &details.logic {
            section #logic {
                h2 { "Logic" }
                @match logic { Ok(logic) => (code(logic)), Err(error) => (alert(error)), }
            }
        }
        @if event.answer.is_some() || (event.ran && review_id(event).is_none()) {
            details open[view.fields.has("do")] {
                summary { "Check that this follows from the data" }
                (view.form("replay", &replay_form(view, &seq)))
            }
        }
    })
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    if fields.action() != "replay" {
        return Err(no_such_action());
    }
    let seq = seq(fields)?;
    inspect::replay(home, seq, fields.given("data").map(PathBuf::from))?;
    Ok(format!("The replay of entry {seq} matches the log."))
}

pub fn output_file(home: &Path, fields: &Fields) -> Result<Download> {
    let output = Folder::of(home).details(seq(fields)?)?.output;
    let output = output.ok_or_else(|| Error::new(Code::NotFound, "that entry has no output"))?;
    Ok(Download {
        name: "output.txt",
        bytes: output?.into_bytes(),
    })
}

fn seq(fields: &Fields) -> Result<u64> {
    let seq = fields.number("seq")?;
    seq.ok_or_else(|| Error::usage("choose an entry under History"))
}

fn told_to_agent(event: &Event) -> Option<&str> {
    event.detail.as_ref()?["message"].as_str()
}

fn facts(view: &View, hashed: &Hashed) -> Markup {
    let event = &hashed.entry.event;
    html! {
        dl {
            dt { "When" }
            dd { (time_text(hashed.entry.ts)) }
            @if let Some(agent) = event.agent { dt { "Agent" } dd { (view.who(agent)) } }
            @if let Some(client) = &event.client {
                dt { "With a token of" }
                dd { (printable(&client.client_id)) br; code.quiet { (client.account()) } }
            }
            @if let Some(dataset) = &event.dataset { dt { "Dataset" } dd { (printable(dataset)) } }
            @if let Some(tool) = &event.tool { dt { "Tool" } dd { (printable(tool)) } }
            @if !event.columns.is_empty() {
                dt { "Columns read" }
                dd { (printable(&event.columns.join(", "))) }
            }
            @if let Some(spent) = event.epsilon { dt { "Epsilon" } dd { (number_text(spent)) } }
            @if let Some(first) = repeated(event) {
                dt { "Repeats" }
                dd { a href=(link("entry", &[("seq", &first.to_string())])) { "Entry " (first) } }
            }
            @if let Some(id) = review_id(event) {
                dt { "Review" }
                dd { a href=(link("history", &[("text", id)])) { "All entries of this query" } }
            }
            @if let Some(image_id) = &event.image_id {
                dt { "Image id" }
                dd { code { (image_id) } br; (block_link(event, image_id)) }
            }
            dt { "Entry's hash" }
            dd { code.quiet { (hashed.hash) } }
        }
    }
}

fn block_link(event: &Event, image_id: &str) -> Markup {
    let fields = [
        ("do", "logic"),
        ("image", image_id),
        ("dataset", event.dataset.as_deref().unwrap_or_default()),
    ];
    html! { a href=(link("", &fields)) { "Approve or block this logic" } }
}

fn replay_form(view: &View, seq: &str) -> Markup {
    html! {
        p.quiet { "The logic runs again on this machine. Nothing is charged, and nothing leaves." }
        (hidden("seq", seq))
        label.wide {
            "If the table has changed since: the path of a copy of it as it was"
            input name="data" value=(view.typed("replay", "data"));
        }
        button { "Replay" }
    }
}

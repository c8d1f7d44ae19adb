//! `liop approve`: shows what waits for the steward, and releases or refuses it.

use std::path::Path;

use serde_json::{Value, json};

use super::args::Approve;
use super::render;
use super::shell::{Shell, tell};
use crate::base::error::{Context, Error, Result};
use crate::base::logic::shown_lines;
use crate::base::util::{all_visible, printable, time_text};
use crate::node::audit::Folder;
use crate::node::steward::control::act;
use crate::node::steward::{
    Action, Decided, Decision, HeldOutput, Stage, Verdict, Waiting, Widening, question, read_plan,
};

pub fn approve(shell: &Shell, flags: Approve) -> Result<()> {
    let home = shell.home()?;
    if let (Some(id), None) = (&flags.id, &flags.save) {
        return decide(shell, id, &flags);
    }
    let mut queue: Vec<Waiting> = act(&home, Action::Queue)?;
    queue.retain(|waiting| {
        let is_named = |start: &String| {
            waiting.id.starts_with(start) || waiting.asking.image_id.starts_with(start)
        };
        waiting.stage == Stage::Waiting
            && flags
                .dataset
                .as_ref()
                .is_none_or(|name| *name == waiting.asking.dataset)
            && flags.id.as_ref().is_none_or(is_named)
    });
    let log = Folder::of(&home);
    match &flags.save {
        Some(path) => save_logic(shell, &queue, &log, path),
        None => list(shell, &queue, &log),
    }
}

fn decide(shell: &Shell, id: &str, flags: &Approve) -> Result<()> {
    let widening = Widening {
        any_agent: flags.any_agent,
        any_inputs: flags.any_inputs,
    };
    let verdict = match (flags.reject, flags.undo) {
        (true, _) => Verdict::Refuse,
        (_, true) => Verdict::Undo,
        _ => Verdict::Release(widening),
    };
    let decision = Decision {
        id: id.into(),
        dataset: flags.dataset.clone(),
        verdict,
        seen: None,
    };
    let decided: Decided = act(&shell.home()?, Action::Decide(decision))?;
    shell.print(&json!(decided), || printable(&decided.words(verdict)))
}

fn list(shell: &Shell, queue: &[Waiting], log: &Folder) -> Result<()> {
    let mut entries = Vec::new();
    let mut pages = Vec::new();
    for waiting in queue {
        let logic = log.fetch(&waiting.logic)?;
        let mut entry = json!(waiting.asking);
        entry["id"] = json!(waiting.id);
        entry["since"] = json!(waiting.since);
        entry["named"] = json!(waiting.named);
        entry["tool"] = json!(waiting.tool);
        entry["inputs"] = json!(waiting.inputs);
        entry["why"] = json!(waiting.why);
        entry["logic"] = json!(
            str::from_utf8(&logic)
                .ok()
                .filter(|text| !text.starts_with('\0'))
        );
        let mut words = Vec::new();
        if let Some(plan) = &waiting.plan {
            words = question(&read_plan(plan, log)?);
            entry["question"] = json!(words);
        }
        let outcome = outcome(waiting, log, &mut entry)?;
        pages.push(page(waiting, &words, &logic, &outcome));
        entries.push(entry);
    }
    shell.print(&json!({ "waiting": entries }), || {
        if pages.is_empty() {
            "Nothing waits for your review.".into()
        } else {
            pages.join("\n")
        }
    })?;
    if !shell.json && !queue.is_empty() {
        tell(
            "Release one with `liop approve ID`, or add --reject. An output can hide rows in its \
             digits or its letters.",
        );
    }
    Ok(())
}

/// What would leave, as a heading and the lines under it. It is added to `entry` too.
fn outcome(waiting: &Waiting, log: &Folder, entry: &mut Value) -> Result<(&'static str, String)> {
    Ok(match waiting.output() {
        Some(HeldOutput::Answer { answer, people }) => {
            let bytes = log.fetch(&answer.output)?;
            let text = String::from_utf8_lossy(&bytes).into_owned();
            let is_text = answer.journal["form"] == "text";
            entry["output"] = serde_json::from_str(&text)
                .ok()
                .filter(|_| !is_text)
                .unwrap_or_else(|| json!(text));
            entry["notes"] = answer.journal["notes"].clone();
            if let Some(people) = people {
                entry["people"] = serde_json::from_slice(&log.fetch(people)?)
                    .context("a kept count is unreadable")?;
            }
            // A table rounds, and the digits that it drops could hold anything.
            let is_a_table = waiting.plan.is_some() && answer.journal["form"] == "json";
            let table = if is_a_table {
                render::result(&entry["output"], None) + "\n"
            } else {
                String::new()
            };
            ("this would leave:", table + &text)
        }
        Some(HeldOutput::Failure { told, cause }) => {
            entry["failure"] = json!({ "told": told, "cause": cause });
            (
                "it failed. If you release it, its agent is told the first line:",
                format!("{told}\n{cause}"),
            )
        }
        None if waiting.run.is_some() => (
            "it has no output yet: it is running, or will when its agent next asks",
            String::new(),
        ),
        None => (
            "it has not run, and will once you approve it",
            String::new(),
        ),
    })
}

fn page(
    waiting: &Waiting,
    question: &[String],
    logic: &[u8],
    (heading, output): &(&str, String),
) -> String {
    let asking = &waiting.asking;
    let head = [
        waiting.id.clone(),
        format!(
            "  on {}, from {}, since {}",
            asking.dataset,
            asking.agent,
            time_text(waiting.since)
        ),
        format!("  why:      {}", waiting.why),
        format!("  columns:  {}", asking.columns.join(", ")),
        format!("  inputs:   {}", waiting.inputs),
        format!("  image id: {}", asking.image_id),
    ];
    let mut lines: Vec<_> = head.iter().map(|line| printable(line)).collect();
    if !question.is_empty() {
        lines.push(format!("  question: {}", question.join(" ")));
    }
    // The bars keep the logic and its output from passing for a line of ours.
    lines.extend(shown_lines(logic).iter().map(|line| format!("  | {line}")));
    lines.push(format!("  {heading}"));
    lines.extend(
        output
            .lines()
            .map(|line| format!("  > {}", all_visible(line))),
    );
    lines.join("\n") + "\n"
}

fn save_logic(shell: &Shell, matching: &[Waiting], log: &Folder, path: &Path) -> Result<()> {
    let waiting = matching
        .first()
        .filter(|first| {
            matching
                .iter()
                .all(|other| other.asking.image_id == first.asking.image_id)
        })
        .ok_or_else(|| {
            Error::usage("that is not the id of one query that waits; `liop approve` lists them")
        })?;
    std::fs::write(path, log.fetch(&waiting.logic)?)
        .context(format_args!("cannot write {}", path.display()))?;
    shell.print(
        &json!({ "image_id": waiting.asking.image_id, "saved": path }),
        || format!("Wrote {}.", path.display()),
    )
}

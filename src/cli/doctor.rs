//! `liop doctor`: shows each step between this machine and an answer.

use serde_json::{Value, json};

use super::args::Route;
use super::hints::with_flags;
use super::shell::{Failure, Shell, write_out};
use crate::agent::Step;
use crate::base::error::Error;
use crate::base::util::printable;

pub async fn doctor(shell: &Shell, dataset: Option<&str>, route: &Route) -> Result<(), Failure> {
    let steps = route.agent(shell)?.doctor(dataset, check_jail()).await?;
    let text: String = steps.iter().map(as_text).collect();
    let found = json!({ "steps": steps.iter().map(as_json).collect::<Value>() });
    let Some((step, error)) = steps.iter().find_map(|step| Some((step, step.fatal()?))) else {
        return Ok(shell.print(&found, || text)?);
    };
    if !shell.json {
        write_out(&text)?;
    }
    let message = format!("the step `{}` fails: {}", step.name, detail(step));
    let error = Error::new(error.code(), message);
    Err(Failure::new(error, found))
}

#[cfg(feature = "node")]
fn check_jail() -> Option<Step> {
    let start = std::time::Instant::now();
    let outcome = crate::node::sandbox::Sandbox::start(None, true)
        .map(|_| "a sandbox starts, and cannot open a file, a socket or a process".into());
    Some(Step::new("jail", "this machine", start, outcome).or_advise("Only serving needs this"))
}

#[cfg(not(feature = "node"))]
fn check_jail() -> Option<Step> {
    None
}

fn as_text(step: &Step) -> String {
    let mark = if step.outcome.is_ok() {
        "ok"
    } else if step.fatal().is_some() {
        "FAIL"
    } else {
        "note"
    };
    let subject = printable(&step.subject);
    let detail = printable(&detail(step));
    format!("{mark:<5}{:<10} {subject}\n{:16}{detail}\n", step.name, "")
}

fn as_json(step: &Step) -> Value {
    let mut shown = json!({
        "step": step.name,
        "subject": step.subject,
        "ok": step.outcome.is_ok(),
        "detail": detail(step),
        "ms": step.time.as_micros() as f64 / 1e3,
    });
    if let Some(messages) = step.messages {
        shown["messages"] = messages.into();
    }
    shown
}

fn detail(step: &Step) -> String {
    match &step.outcome {
        Ok(found) => found.clone(),
        Err(error) => with_flags(error.clone()).to_string().replace('\n', ". "),
    }
}

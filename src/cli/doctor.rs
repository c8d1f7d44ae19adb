//! `liop doctor`.

use serde_json::json;

use super::args::Route;
use super::{Failure, Shell, write_out};
use crate::agent::Step;
use crate::base::error::Error;
use crate::base::util::printable;

pub(super) async fn doctor(
    shell: &Shell,
    dataset: Option<&str>,
    route: &Route,
) -> Result<(), Failure> {
    let steps = route.agent(shell)?.doctor(dataset).await?;
    let lines = |step: &Step| {
        let mark = match (step.ok, step.fatal) {
            (true, _) => "ok",
            (false, None) => "note",
            (false, Some(_)) => "FAIL",
        };
        format!(
            "{mark:<5}{:<10} {}\n{:16}{}\n",
            step.step,
            printable(&step.subject),
            "",
            printable(&step.detail)
        )
    };
    let text: String = steps.iter().map(lines).collect();
    let Some((step, code)) = steps.iter().find_map(|step| Some((step, step.fatal?))) else {
        return Ok(shell.print(&json!({ "steps": steps }), || text)?);
    };
    if !shell.json {
        write_out(&text)?;
    }
    let error = Error::new(
        code,
        format!("the step `{}` fails: {}", step.step, step.detail),
    );
    Err(Failure {
        error,
        parts: Some(("steps", json!(steps))),
    })
}

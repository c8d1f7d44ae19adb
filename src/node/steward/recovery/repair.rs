//! Mends a stopped node's home. It gives no budget back, and logs what it did.

use serde_json::json;

use super::books::{Books, has_run};
use super::derived::Depth;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::{Home, Stored};
use crate::node::audit::{Audit, Event, Kind, Survey};
use crate::node::ledger::Answers;
use crate::node::steward::register::{Register, never_served};

/// What to do where the log and the other files have both lost something.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Refuse,
    Accept,
}

pub enum Outcome {
    /// A sentence for each thing that was done.
    Repaired(Vec<String>),
    /// What would be lost. Nothing was changed.
    WouldLose(Vec<&'static str>),
}

pub fn repair(home: &Home, loss: Loss) -> Result<Outcome> {
    if !has_run(home) && !home.path("audit").exists() {
        return Err(never_served());
    }
    let _lock = home.lock().map_err(|error| match error.code() {
        Code::Busy => Error::local("a node is running from this home; stop it first"),
        _ => error,
    })?;
    if !home.has_identity() {
        return Err(Error::local(format!(
            "{} is missing. Restore it from a backup; nothing can rebuild it",
            home.path("identity.key").display()
        )));
    }
    let survey = Survey::of(home)?;
    let mut totals = survey.totals.clone();
    let mut books = Books::examine(home, &mut totals, Depth::Contents)?;
    let losses: Vec<_> = books
        .each()
        .iter()
        .filter_map(|state| state.loss(survey.is_complete))
        .collect();
    if !losses.is_empty() && loss == Loss::Refuse {
        return Ok(Outcome::WouldLose(losses));
    }
    let mut done: Vec<_> = losses
        .iter()
        .map(|loss| format!("Accepted that {loss}."))
        .collect();
    // The log is mended last. Until then, a repair that is cut off can start over from it.
    for state in books.each() {
        done.extend(state.mend(home, &totals)?);
    }
    done.extend(set_aside_what_is_made_anew(home)?);
    totals.from_version_1 = false;
    done.extend(survey.mend(home, &totals)?);
    if !done.is_empty() {
        let audit = Audit::open(home)?;
        if audit.with_totals(|logged| *logged != totals) {
            audit.checkpoint("repaired", None, totals)?;
        }
        let event = Event {
            kind: Kind::Steward,
            outcome: "repair".into(),
            detail: Some(json!({ "done": done })),
            ..Event::default()
        };
        audit.record(event, None)?;
    }
    Ok(Outcome::Repaired(done))
}

fn set_aside_what_is_made_anew(home: &Home) -> Result<Vec<String>> {
    let mut done = Vec::new();
    if matches!(home.inspect::<Register>(&Register::FILE)?, Stored::Damaged) {
        home.set_aside(Register::FILE.name)?;
        done.push("Set the damaged served.json aside. The next start writes it anew.".into());
    }
    let answers = Answers::set_damaged_aside(home)?;
    if answers > 0 {
        done.push(format!(
            "Set {answers} damaged private answers aside. To ask for one again costs epsilon."
        ));
    }
    Ok(done)
}

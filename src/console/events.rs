//! An entry of the audit log in plain words.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::budgets;
use super::view::sentence;
use crate::base::util::json_text;
use crate::node::admission::Grant;
use crate::node::audit::{ANSWERED, Event, Kind};
use crate::node::steward::TopUp;

pub struct Told {
    pub headline: String,
    /// Whole sentences, or nothing.
    pub more: String,
    pub has_left: bool,
}

impl Told {
    pub fn of(event: &Event) -> Self {
        let detail = event.detail.as_ref().unwrap_or(&Value::Null);
        let (headline, more) = match event.kind {
            Kind::Request => request(&event.outcome, detail),
            Kind::Steward => action(&event.outcome, detail),
            Kind::Load => ("Table loaded", format!("It has {} rows.", detail["rows"])),
            Kind::Unrecorded => ("Requests with no entry of their own", json_text(detail)),
            Kind::Checkpoint => ("Checkpoint", sentence(&event.outcome.replace('_', " "))),
        };
        Self {
            headline: headline.into(),
            more,
            has_left: event.kind == Kind::Request
                && [ANSWERED, "retried"].contains(&event.outcome.as_str()),
        }
    }

    pub fn badge(&self) -> Markup {
        let is_refusal = self.headline == "Refused";
        let is_plain = !self.has_left && !is_refusal;
        html! { span.badge.good[self.has_left].plain[is_plain] { (self.headline) } }
    }
}

/// The id under which an entry's query stood in the queue, if it did.
pub fn review_id(event: &Event) -> Option<&str> {
    let detail = event.detail.as_ref()?;
    detail["id"].as_str().or(detail["released"].as_str())
}

/// The earlier entry whose outcome this one gives again.
pub fn repeated(event: &Event) -> Option<u64> {
    let detail = event.detail.as_ref()?;
    detail["repeat_of"].as_u64().or(detail["retry_of"].as_u64())
}

fn request(outcome: &str, detail: &Value) -> (&'static str, String) {
    match outcome {
        ANSWERED if detail["released"].is_string() => ("Answered", "You had released it.".into()),
        ANSWERED if detail["repeat_of"].is_number() => (
            "Answered",
            "It had been given the same answer before.".into(),
        ),
        ANSWERED => ("Answered", String::new()),
        "retried" => ("Answered", "The same request came again.".into()),
        "approval_required" => ("Held for review", String::new()),
        "held" => ("Run for review", String::new()),
        code => ("Refused", refusal(code, detail)),
    }
}

fn refusal(code: &str, detail: &Value) -> String {
    match (detail["cause"].as_str(), detail["message"].as_str()) {
        (Some(cause), _) => sentence(cause),
        (None, Some(message)) => sentence(&format!("it was told: {message}")),
        (None, None) => sentence(&code.replace('_', " ")),
    }
}

fn action(outcome: &str, detail: &Value) -> (&'static str, String) {
    let grant = Grant::deserialize(detail).map(|grant| sentence(&grant.words()));
    let top_up = TopUp::deserialize(detail).map(|top_up| budgets::words(&top_up));
    let is_of_a_query = detail["id"].is_string();
    match outcome {
        Grant::ALLOW => ("You allowed", grant.unwrap_or_default()),
        Grant::REVOKE => ("You revoked", grant.unwrap_or_default()),
        TopUp::GRANT | TopUp::RESET => ("You gave budget", top_up.unwrap_or_default()),
        "approve" if is_of_a_query => ("You released", widened(detail)),
        "approve" => ("You approved logic", widened(detail)),
        "reject" if is_of_a_query => ("You refused", String::new()),
        "reject" => ("You blocked logic", String::new()),
        "undo" => ("You undid a decision", String::new()),
        "reload" => ("Tables reloaded", String::new()),
        "reload_failed" => ("A reload failed", String::new()),
        "repair" => {
            let done = Vec::<String>::deserialize(&detail["done"]);
            (
                "You repaired the records",
                done.unwrap_or_default().join(" "),
            )
        }
        other => ("Your action", sentence(&other.replace('_', " "))),
    }
}

fn widened(detail: &Value) -> String {
    let scope = match (detail["any_agent"] == true, detail["any_inputs"] == true) {
        (true, true) => "every allowed agent and any inputs",
        (true, false) => "every allowed agent",
        (false, true) => "any inputs",
        (false, false) => return String::new(),
    };
    format!("It holds from then on, for {scope}.")
}

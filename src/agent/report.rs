//! Answers as the JSON that the command line, the MCP bridge and the Python package give.

use serde_json::{Value, json};

use super::answer::{Rehearsal, VerifiedAnswer};
use super::site::Site;
use super::sites::Sites;
use crate::base::error::Result;
use crate::base::manifest::Manifest;
use crate::base::schema::Scalar;
use crate::protocol::budget::Budget;
use crate::protocol::receipt::{AnyReceipt, Hole, PooledReceipt, Receipt};

pub fn listing(site: &Site) -> Value {
    let manifest = site.manifest();
    let columns: Vec<_> = manifest.columns.names().collect();
    let tools: Vec<_> = manifest.tools.iter().map(|tool| &tool.name).collect();
    json!({
        "name": manifest.name,
        "peer": manifest.peer,
        "site": manifest.site_name(),
        "addresses": site.addresses(),
        "mode": manifest.policy.mode,
        "approximate_rows": manifest.approximate_rows,
        "columns": columns,
        "tools": tools,
        "description": manifest.description,
        "restricted": manifest.restricted,
    })
}

/// One site's dataset, with what the agent has left there.
pub fn description(manifest: &Manifest, budget: &Result<Budget>) -> Value {
    let mut entry = json!(manifest);
    entry["mode"] = json!(manifest.policy.mode);
    for (at, field) in manifest.columns.0.iter().enumerate() {
        let column = &mut entry["columns"][at];
        if let Some(levels) = manifest.levels.get(&field.name) {
            column["levels"] = levels.iter().map(Scalar::json).collect();
        }
        if let Some(description) = manifest.descriptions.get(&field.name) {
            column["description"] = description.as_str().into();
        }
    }
    entry["budget"] = json!(budget.as_ref().ok());
    if let Err(error) = budget {
        entry["budget_error"] = json!(error);
    }
    entry
}

pub fn answer(answer: &VerifiedAnswer) -> Value {
    let mut shown = without_receipt(answer);
    shown["receipt"] = json!(answer.receipt());
    shown
}

pub fn without_receipt(answer: &VerifiedAnswer) -> Value {
    let mut shown = reading(answer.receipt());
    shown["budget"] = json!(answer.budget());
    if !answer.console().is_empty() {
        shown["console"] = json!(answer.console());
    }
    shown
}

/// An answer from one of `sites`, with the others that were not asked.
pub fn answer_among(one: &VerifiedAnswer, sites: &Sites) -> Value {
    among(answer(one), one, sites)
}

/// Adds those others to what is `shown` of it.
pub fn among(mut shown: Value, one: &VerifiedAnswer, sites: &Sites) -> Value {
    let mut notes = one.receipt().notes().to_vec();
    for Hole { error, .. } in sites.missing() {
        notes.push(format!("Another site of this dataset is left out: {error}"));
    }
    if sites.passed_over > 0 {
        let count = sites.passed_over + 1;
        notes.push(format!("This is the answer of one of {count} sites."));
    }
    shown["notes"] = notes.into();
    if !sites.newcomers().is_empty() {
        shown["newcomers"] = json!(sites.newcomers());
    }
    if !sites.missing().is_empty() {
        shown["missing"] = json!(sites.missing());
    }
    shown
}

pub fn pooled(receipt: &PooledReceipt, answers: Vec<Value>) -> Value {
    let mut shown = json!({});
    if let Some(result) = receipt.result() {
        shown["result"] = result.clone();
    }
    if let Some(intervals) = receipt.intervals() {
        shown["intervals"] = intervals.clone();
    }
    if receipt.is_proved() {
        shown["proved"] = true.into();
    }
    shown["partial"] = json!(!receipt.missing().is_empty());
    shown["notes"] = json!(receipt.notes());
    shown["newcomers"] = json!(receipt.newcomers());
    shown["sites"] = with_holes(answers, receipt.missing());
    shown
}

pub fn with_holes(answers: Vec<Value>, missing: &[Hole]) -> Value {
    answers
        .into_iter()
        .chain(missing.iter().map(|hole| json!(hole)))
        .collect()
}

pub fn rehearsal(rehearsal: &Rehearsal) -> Value {
    let cost = match rehearsal.privacy_cost() {
        Some(cost) => json!(cost),
        None => json!({ "columns": rehearsal.columns() }),
    };
    let mut shown = json!({ "dry_run": true, "result": rehearsal.result(), "cost": cost });
    if let Some(intervals) = rehearsal.intervals() {
        shown["intervals"] = intervals.clone();
    }
    shown["waits"] = rehearsal.would_wait().is_some().into();
    if let Some(why) = rehearsal.would_wait() {
        shown["why"] = why.into();
    }
    shown["notes"] = json!(rehearsal.notes());
    shown["console"] = json!(rehearsal.console());
    shown
}

pub fn verified(receipt: &AnyReceipt) -> Value {
    let mut shown = match receipt {
        AnyReceipt::One(one) => verified_site(one),
        AnyReceipt::Pooled(many) => pooled(many, many.sites().iter().map(verified_site).collect()),
    };
    if let Some(study) = receipt.asked() {
        shown["asked"] = study.into();
    }
    shown["valid"] = true.into();
    shown["proved"] = receipt.is_proved().into();
    shown["notes"] = json!(receipt.notes());
    shown
}

fn verified_site(receipt: &Receipt) -> Value {
    let mut shown = reading(receipt);
    shown["inputs"] = receipt.inputs();
    shown["journal"] = json!(receipt.journal());
    shown["ml_dsa_65_key_sha256"] = receipt.lattice_fingerprint().into();
    shown
}

/// The result, with what a reader must know beside it.
fn reading(receipt: &Receipt) -> Value {
    let mut shown = json!({ "result": receipt.result(), "peer": receipt.signer() });
    shown["site"] = receipt.site().into();
    if let Some(intervals) = receipt.intervals() {
        shown["intervals"] = intervals.clone();
    }
    if let Some(groups) = receipt.journal().suppressed_groups {
        shown["suppressed_groups"] = groups.into();
    }
    if let Some(id) = &receipt.journal().commitment {
        shown["commitment"] = id.as_str().into();
    }
    shown["noisy"] = receipt.is_noisy().into();
    shown["notes"] = json!(receipt.notes());
    shown
}

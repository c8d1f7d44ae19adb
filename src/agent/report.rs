//! Answers as the JSON that the command line and the MCP bridge both give.

use serde_json::{Value, json};

use crate::agent::{Rehearsal, Site, Sites, VerifiedAnswer};
use crate::base::manifest::Manifest;
use crate::protocol::receipt::{AnyReceipt, Hole, PooledReceipt, Receipt};

pub fn listing(site: &Site) -> Value {
    let Manifest {
        name,
        peer,
        description,
        approximate_rows,
        columns,
        policy,
        tools,
        ..
    } = site.manifest();
    json!({
        "name": name, "peer": peer, "addresses": site.addresses(), "mode": policy.mode, "approximate_rows": approximate_rows,
        "columns": columns.names().collect::<Vec<_>>(), "tools": tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
        "description": description,
    })
}

pub fn answer(answer: &VerifiedAnswer) -> Value {
    let mut shown = reading(answer.receipt());
    (shown["budget"], shown["receipt"]) = (json!(answer.budget()), json!(answer.receipt()));
    if !answer.console().is_empty() {
        shown["console"] = json!(answer.console());
    }
    shown
}

/// An answer from one of `sites`, with the others that were not asked.
pub fn answer_among(one: &VerifiedAnswer, sites: &Sites) -> Value {
    let mut shown = answer(one);
    let left_out = sites
        .missing()
        .iter()
        .map(|hole| format!("Another site of this dataset is left out: {}", hole.error));
    let chosen = (sites.passed_over > 0).then(|| {
        format!(
            "This is the answer of one of {} sites.",
            sites.passed_over + 1
        )
    });
    shown["notes"] = one
        .receipt()
        .notes()
        .iter()
        .cloned()
        .chain(left_out)
        .chain(chosen)
        .collect();
    for (key, others) in [
        ("newcomers", json!(sites.newcomers())),
        ("missing", json!(sites.missing())),
    ] {
        if others != json!([]) {
            shown[key] = others;
        }
    }
    shown
}

pub fn pooled(receipt: &PooledReceipt, answers: Vec<Value>) -> Value {
    let mut shown = json!({});
    receipt
        .result()
        .into_iter()
        .for_each(|result| shown["result"] = result.clone());
    receipt
        .intervals()
        .into_iter()
        .for_each(|intervals| shown["intervals"] = intervals.clone());
    (shown["partial"], shown["notes"]) = (
        (!receipt.missing().is_empty()).into(),
        json!(receipt.notes()),
    );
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
    let cost = rehearsal.privacy_cost().map_or_else(
        || json!({ "columns": rehearsal.columns() }),
        |cost| json!(cost),
    );
    let mut shown = json!({ "dry_run": true, "result": rehearsal.result(), "cost": cost });
    rehearsal
        .intervals()
        .into_iter()
        .for_each(|intervals| shown["intervals"] = intervals.clone());
    (shown["notes"], shown["console"]) = (json!(rehearsal.notes()), json!(rehearsal.console()));
    shown
}

pub fn verified(receipt: &AnyReceipt) -> Value {
    let site = |site: &Receipt| {
        let mut shown = reading(site);
        (shown["inputs"], shown["journal"]) = (site.inputs(), json!(site.journal()));
        shown["ml_dsa_65_key_sha256"] = site.lattice_fingerprint().into();
        shown
    };
    let mut shown = match receipt {
        AnyReceipt::One(one) => site(one),
        AnyReceipt::Pooled(many) => pooled(many, many.sites().iter().map(site).collect()),
    };
    (shown["valid"], shown["notes"]) = (true.into(), json!(receipt.notes()));
    shown
}

fn reading(receipt: &Receipt) -> Value {
    let mut shown = json!({ "result": receipt.result(), "peer": receipt.signer() });
    receipt
        .intervals()
        .into_iter()
        .for_each(|intervals| shown["intervals"] = intervals.clone());
    receipt
        .journal()
        .suppressed_groups
        .into_iter()
        .for_each(|groups| shown["suppressed_groups"] = groups.into());
    (shown["noisy"], shown["notes"]) = (receipt.is_noisy().into(), json!(receipt.notes()));
    shown
}

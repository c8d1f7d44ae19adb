//! The node itself: where it is, what it serves, and the care of its tables and records.

use std::path::{Path, PathBuf};

use maud::{Markup, html};
use serde_json::json;

use super::fields::{Fields, link, minute_text, no_such_action};
use super::view::{Download, View, hidden, lines, tick};
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::schema::Field;
use crate::base::util::{clipped, json_text, printable};
use crate::node::inspect::{self, NamedReceipt};
use crate::node::steward::control::act;
use crate::node::steward::{Action, DatasetStatus, Loss, Outcome, Status, repair};
use crate::protocol::receipt::AnyReceipt;

const VALUES_CHARS: usize = 200;

pub fn show(view: &View) -> Result<Markup> {
    let status = &view.status;
    Ok(html! {
        h1 { "Node" }
        dl {
            dt { "PeerID" }
            dd { code { (status.peer_id) } }
            dt { "Address" }
            dd #addresses {
                @for address in &status.addresses { code.line { (address) } }
                @if status.addresses.is_empty() { "It has none while it does not listen." }
            }
            dt { "Home" }
            dd { code { (view.home.display()) } }
        }
        @if !status.running { (repair_section(view)) }
        section #datasets {
            h2 { "Datasets" }
            @if let Some(failed) = &status.health.failed_reload {
                p { "The last reload failed for this reason:" }
                pre #failed-reload { (lines(&failed.reason)) }
            }
            ul.cards { @for dataset in &status.datasets { (card(dataset)) } }
            @if status.running { (view.form("reload", &reload_form())) }
        }
        section #log { h2 { "Audit log" } (view.form("verify", &verify_form(view))) }
    })
}

pub fn change(home: &Path, fields: &Fields) -> Result<String> {
    match fields.action() {
        "reload" => {
            act::<Status>(home, Action::Reload)?;
            Ok("The datasets are reloaded. Changes under [node] need a restart.".into())
        }
        "verify" => {
            let mut receipts = Vec::new();
            if let Some(text) = fields.given("receipt") {
                receipts.push(NamedReceipt {
                    name: "That receipt".into(),
                    receipt: AnyReceipt::from_json(text.as_bytes())?,
                });
            }
            Ok(inspect::verify(home, &receipts, None)?.words())
        }
        "repair" if fields.has("accept_loss") => mend(home, Loss::Accept),
        "repair" => mend(home, Loss::Refuse),
        _ => Err(no_such_action()),
    }
}

pub fn opening_file(home: &Path, fields: &Fields) -> Result<Download> {
    let data = fields.given("data").map(PathBuf::from);
    let opening = json!(inspect::opening(home, fields.text("dataset"), data)?);
    Ok(Download {
        name: "opening.json",
        bytes: format!("{opening:#}\n").into_bytes(),
    })
}

fn mend(home: &Path, loss: Loss) -> Result<String> {
    match repair(&Home::at(home), loss)? {
        Outcome::WouldLose(losses) => Err(Error::local(format!(
            "nothing was changed: {}. Restore the ledger, the grants or the log from a backup, \
             or choose to go on with what is left",
            losses.join("; ")
        ))),
        Outcome::Repaired(done) if done.is_empty() => Ok("Nothing needed repair.".into()),
        Outcome::Repaired(done) => Ok(done.join("\n") + "\nThe node can start."),
    }
}

fn repair_section(view: &View) -> Markup {
    let accept = "Go on with what is left, though a charge or a revoke may be lost";
    let form = html! {
        p.quiet {
            "A repair rebuilds lost or damaged records from the audit log, and deletes nothing."
        }
        // It is offered only once a repair has said what would be lost.
        @if view.fields.action() == "repair" { (tick("accept_loss", accept, false)) }
        button.primary[!view.status.opens] { "Repair" }
    };
    html! { section #repair { h2 { "Repair" } (view.form("repair", &form)) } }
}

fn reload_form() -> Markup {
    html! {
        p.quiet {
            "A reload reads the tables and the config's datasets again. If it fails, the node "
            "goes on serving what it had."
        }
        button { "Reload" }
    }
}

fn verify_form(view: &View) -> Markup {
    html! {
        p.quiet {
            "This checks every hash and signature. With an analyst's receipt, it also shows that "
            "the log was not cut short before that answer."
        }
        label.wide {
            "A receipt's text, if you have one"
            textarea name="receipt" rows="2" { (view.typed("verify", "receipt")) }
        }
        button { "Check the log" }
    }
}

fn card(dataset: &DatasetStatus) -> Markup {
    html! {
        li {
            p {
                strong { (dataset.name) } " " span.badge.plain { (dataset.mode.name()) }
                @if dataset.open { " " span.badge { "open to anyone" } }
            }
            p.quiet {
                (dataset.rows) " rows from " (printable(&dataset.source)) ", loaded "
                (minute_text(dataset.loaded))
            }
            details {
                summary { "Rules" }
                ul { @for rule in &dataset.rules { li { (printable(rule)) } } }
            }
            details {
                summary { "Columns" }
                table.rows {
                    thead { tr { th { "Column" } th { "Type" } th { "Tier" } th { "Values" } } }
                    tbody { @for field in dataset.columns.all() { (column(field)) } }
                }
            }
            details { summary { "For an auditor" } (opening_form(dataset)) }
        }
    }
}

fn column(field: &Field) -> Markup {
    let bounds = field.bounds.map(|[low, high]| format!("{low} to {high}"));
    let values = bounds.or(field.categories.as_ref().map(json_text));
    let values = clipped(&values.unwrap_or_default(), VALUES_CHARS);
    html! {
        tr {
            td data-label="Column" { (printable(&field.name)) }
            td data-label="Type" { (field.kind.name()) }
            td data-label="Tier" { (field.tier.name()) }
            td data-label="Values" { (printable(&values)) }
        }
    }
}

fn opening_form(dataset: &DatasetStatus) -> Markup {
    html! {
        form action=(link("opening.json", &[])) {
            p.quiet {
                "With the opening and the table, an auditor can check a receipt's hash. It lets "
                "its holder test guesses of the table, so give it only to those who may see that."
            }
            (hidden("dataset", &dataset.name))
            label.wide { "For an earlier version: the path of a copy of it" input name="data"; }
            button { "Save the opening" }
        }
    }
}

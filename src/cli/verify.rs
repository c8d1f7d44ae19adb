//! `liop verify`.

use std::collections::BTreeSet;

use super::args::Verify;
use super::{Shell, read_logic, render, run};
use crate::agent::report;
use crate::base::error::{Error, Result};
use crate::base::util::{clipped, printable, time_text};
use crate::protocol::receipt::{AnyReceipt, Receipt};

pub fn verify(shell: &Shell, verify: &Verify) -> Result<()> {
    let receipt = AnyReceipt::load(&verify.file)?;
    let sites = receipt.sites();
    if let Some(path) = &verify.logic
        && !sites[0].is_for(&read_logic(path)?)
    {
        return Err(Error::bad_receipt(format!(
            "the receipt is sound, but it answers other logic than {}",
            path.display()
        )));
    }
    let signers: BTreeSet<_> = sites.iter().map(Receipt::signer).collect();
    if !verify.signer.is_empty() && signers != verify.signer.iter().copied().collect() {
        let signers: Vec<_> = signers.iter().map(ToString::to_string).collect();
        return Err(Error::bad_receipt(format!(
            "the receipt is sound, but it is signed by {}",
            signers.join(" and ")
        )));
    }
    shell.print(&report::verified(&receipt), || {
        let shown = match &receipt {
            AnyReceipt::One(receipt) => render::result(receipt.result(), receipt.intervals()),
            AnyReceipt::Pooled(pooled) => run::pooled_text(pooled),
        };
        let notes: String = receipt
            .notes()
            .iter()
            .map(|note| format!("note: {}\n", printable(note)))
            .collect();
        format!(
            "{shown}\n{notes}The receipt is valid.\n{}",
            sites.iter().map(vouched).collect::<String>()
        )
    })
}

fn vouched(receipt: &Receipt) -> String {
    let journal = receipt.journal();
    let lines = [
        format!("signed by {} with Ed25519 and ML-DSA-65", journal.node),
        format!("  dataset  {}", journal.dataset),
        format!("  agent    {}", journal.agent),
        format!("  logic    {}", journal.image_id),
        format!("  inputs   {}", clipped(receipt.inputs_json(), 2000)),
        format!("  ML-DSA   {}", receipt.lattice_fingerprint()),
        format!("  time     {}", time_text(journal.ts)),
    ];
    let privacy = journal.privacy.as_ref().map(|spent| {
        format!(
            "  privacy  epsilon {}, delta {}, {}",
            spent.epsilon, spent.delta, spent.mechanism
        )
    });
    let client = journal
        .client
        .as_ref()
        .map(|client| format!("  client   {} of {}", client.client_id, client.issuer));
    let tool = journal
        .tool
        .as_ref()
        .map(|tool| format!("  tool     {tool}"));
    lines
        .iter()
        .chain(&client)
        .chain(&tool)
        .chain(&privacy)
        .map(|line| printable(line) + "\n")
        .collect()
}

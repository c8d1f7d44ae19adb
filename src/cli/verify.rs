//! `liop verify`: checks a saved receipt offline, and says who vouches for what.

use super::args::Verify;
use super::shell::{Shell, read_logic};
use super::{render, run};
use crate::agent::{confirmed, report};
use crate::base::error::Result;
use crate::base::logic::shown_lines;
use crate::base::util::{clipped, printable, time_text};
use crate::protocol::receipt::{AnyReceipt, Receipt};

pub fn verify(shell: &Shell, verify: &Verify) -> Result<()> {
    let receipt = AnyReceipt::load(&verify.file).and_then(confirmed)?;
    let sites = receipt.sites();
    if let Some(path) = &verify.logic {
        receipt.check_logic(&read_logic(path)?, path.display())?;
    }
    receipt.check_signers(&verify.signer)?;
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
        let asked = receipt.asked().map(|text| shown_lines(text.as_bytes()));
        let asked: String = asked
            .iter()
            .flatten()
            .map(|it| format!("asked: {it}\n"))
            .collect();
        let proved = if receipt.is_proved() {
            " Its numbers are proved true of the committed table."
        } else {
            ""
        };
        format!(
            "{shown}\n{asked}{notes}The receipt is valid.{proved}\n{}",
            sites.iter().map(vouched).collect::<String>()
        )
    })
}

fn vouched(receipt: &Receipt) -> String {
    let journal = receipt.journal();
    let mut lines = vec![
        format!(
            "signed by {} with Ed25519 and ML-DSA-65",
            run::signer(receipt)
        ),
        format!("  dataset  {}", journal.dataset),
        format!("  agent    {}", journal.agent),
        format!("  logic    {}", journal.image_id),
        format!("  inputs   {}", clipped(receipt.inputs_json(), 2000)),
        format!("  ML-DSA   {}", receipt.lattice_fingerprint()),
        format!("  time     {}", time_text(journal.ts)),
    ];
    if let Some(id) = &journal.commitment {
        lines.push(format!("  table    {id}"));
    }
    if let Some(client) = &journal.client {
        let issuer = &client.issuer;
        lines.push(format!("  client   {} of {issuer}", client.client_id));
    }
    if let Some(tool) = &journal.tool {
        lines.push(format!("  tool     {tool}"));
    }
    if let Some(spent) = &journal.privacy {
        lines.push(format!(
            "  privacy  epsilon {}, delta {}, {}",
            spent.epsilon, spent.delta, spent.mechanism
        ));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

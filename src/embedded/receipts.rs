//! Checks and saves receipts, which needs no network.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::reply::Reply;
use super::request::{Written, peers, read};
use crate::agent::{default_home, report, save_receipt};
use crate::base::error::Result;
use crate::base::util::json_text;
use crate::protocol::receipt::AnyReceipt;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    receipt: Held,
    logic: Option<Written>,
    signers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Held {
    File(PathBuf),
    Text(String),
}

/// Checks a receipt as `liop verify` does, and gives the answer that it holds.
pub fn verify(request: &str) -> Result<Reply> {
    let check: Check = read(request)?;
    let receipt = match check.receipt {
        Held::File(path) => AnyReceipt::load(&path)?,
        Held::Text(text) => AnyReceipt::from_json(text.as_bytes())?,
    };
    if let Some(logic) = check.logic {
        receipt.check_logic(&logic.into_logic()?, "what was given")?;
    }
    receipt.check_signers(&peers(&check.signers)?)?;
    let report = report::verified(&receipt);
    Ok(Reply::of_answer(report, move || json_text(&receipt)))
}

/// Saves the receipt of a [`Reply`] at `path`, or failing that in `home`.
pub fn save(receipt: &str, path: &Path, home: Option<PathBuf>) -> Result<()> {
    let receipt = AnyReceipt::from_json(receipt.as_bytes())?;
    save_receipt(&receipt, path, home.map_or_else(default_home, Ok))
}

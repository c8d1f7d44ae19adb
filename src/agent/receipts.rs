//! The receipts that an agent keeps in its home, each under an id that follows from its text.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::proofs::ScriptChecker;
use crate::base::error::{Code, Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{json_text, replace_file, sha256_hex};
use crate::protocol::receipt::AnyReceipt;

const ID_CHARS: usize = 16;

#[derive(Clone)]
pub struct Receipts(Home);

impl Receipts {
    pub fn open(home: &Path) -> Result<Self> {
        Home::open(&home.join("receipts")).map(Self)
    }

    /// Saves a receipt, and gives its id.
    pub fn keep(&self, receipt: &impl Serialize) -> Result<String> {
        let text = json_text(receipt);
        let id = sha256_hex(&text)[..ID_CHARS].to_owned();
        replace_file(&self.path(&id), text.as_bytes()).context("cannot keep the receipt")?;
        Ok(id)
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.0.path(&format!("{id}.json"))
    }

    pub fn load(&self, id: &str) -> Result<AnyReceipt> {
        let path = self.path(id);
        if id.len() != ID_CHARS
            || !id.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !path.exists()
        {
            return Err(Error::new(
                Code::NotFound,
                "no receipt has that id; pass the `receipt_id` of an earlier result",
            ));
        }
        AnyReceipt::load(&path).and_then(confirmed)
    }
}

/// The receipt, with any proofs of JavaScript tied to its text, if this build can do that.
pub fn confirmed(mut receipt: AnyReceipt) -> Result<AnyReceipt> {
    if let AnyReceipt::Pooled(pooled) = &mut receipt {
        ScriptChecker::confirm(pooled, None)?;
    }
    Ok(receipt)
}

/// Writes a receipt where the user wants it. Its answer was paid for, so failing that it is kept in
/// the home, and the error says where.
pub fn save_receipt(receipt: &impl Serialize, path: &Path, home: Result<PathBuf>) -> Result<()> {
    let text = serde_json::to_string_pretty(receipt).context("cannot write the receipt")?;
    let Err(cause) = std::fs::write(path, text + "\n") else {
        return Ok(());
    };
    let kept = home.and_then(|home| {
        let receipts = Receipts::open(&home)?;
        Ok(receipts.path(&receipts.keep(receipt)?))
    });
    let instead = match kept {
        Ok(kept) => format!("Its receipt is in {} instead", kept.display()),
        Err(_) => "The home could not take its receipt either".into(),
    };
    Err(Error::local(format!(
        "cannot write the receipt {}: {cause}. The answer stands. {instead}",
        path.display()
    )))
}

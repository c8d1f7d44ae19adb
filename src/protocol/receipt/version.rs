//! The version of saved receipts, and the errors for what is not of it.

use crate::base::error::{Error, Result};

pub const VERSION: u32 = 1;

pub fn check_version(version: u32) -> Result<()> {
    match version {
        VERSION => Ok(()),
        _ => Err(Error::bad_receipt(format!(
            "it has version {version}, and this liop reads version {VERSION}"
        ))),
    }
}

pub fn unreadable(cause: serde_json::Error) -> Error {
    Error::bad_receipt(format!("it cannot be read as a receipt: {cause}"))
}

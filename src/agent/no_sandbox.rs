//! What a dry run and a proof of JavaScript come to in a build that has no sandbox.

use std::path::PathBuf;

use super::answer::Rehearsal;
use super::proofs::ScriptChecker;
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::base::logic::Query;
use crate::protocol::receipt::PooledReceipt;

impl Site {
    /// Always fails: a dry run needs the sandbox, which comes with the feature `node`.
    pub async fn rehearse(&self, _query: &Query) -> Result<Rehearsal> {
        Err(Error::local(
            "this build of liop has no dry run, as it has no sandbox. Nothing was sent or \
             charged. On Linux, install liop with its default feature `node`",
        ))
    }
}

impl ScriptChecker {
    pub const IS_AVAILABLE: bool = false;

    /// Leaves proofs of JavaScript unconfirmed.
    pub fn confirm(_receipt: &mut PooledReceipt, _worker: Option<PathBuf>) -> Result<()> {
        Ok(())
    }
}

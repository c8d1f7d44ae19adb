//! What a dry run does in a build that has no sandbox.

use super::answer::Rehearsal;
use super::site::Site;
use crate::base::error::{Error, Result};
use crate::base::logic::Query;

impl Site {
    /// Always fails: a dry run needs the sandbox, which comes with the feature `node`.
    pub async fn rehearse(&self, _query: &Query) -> Result<Rehearsal> {
        Err(Error::local(
            "this build of liop has no dry run, as it has no sandbox. Nothing was sent or \
             charged. On Linux, install liop with its default feature `node`",
        ))
    }
}

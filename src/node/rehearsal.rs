//! Gives the agent its dry run, which needs a sandbox and so cannot live in the agent's own layer.

use super::pipeline::Origin;
use crate::agent::{Rehearsal, Site, VerifiedAnswer};
use crate::base::error::{Result, blocking};
use crate::base::keys::Secret;
use crate::base::logic::Query;
use crate::protocol::wire::Run;

impl Site {
    /// Runs `query` on this machine, free, on rows made from the public schema. Errors are told in
    /// full.
    ///
    /// The program must call [`run_if_worker`](crate::run_if_worker) first in `main`.
    pub async fn rehearse(&self, query: &Query) -> Result<Rehearsal> {
        let call = Run::new(self.dataset(), None, query, None)?.into_call()?;
        let manifest = self.manifest().clone();
        let worker = self.settings.worker.clone();
        blocking(move || {
            let key = Secret::new(rand::random());
            let answer = Origin::rehearse(manifest, &call, worker, &key)?;
            VerifiedAnswer::new(answer, &key, &call.query.logic.image_id()).map(Rehearsal)
        })
        .await
    }
}

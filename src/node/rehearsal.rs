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
        let mut call = Run::new(self.dataset(), None, query, None)?.into_call()?;
        call.query.proves = query.proves;
        self.check_described().await?;
        // An agent that may only read the schema is not trusted either.
        let is_trusted = self.budget().await.is_ok_and(|budget| budget.trusted);
        let manifest = self.manifest().clone();
        let worker = self.settings.worker.clone();
        blocking(move || {
            let key = Secret::new(rand::random());
            let rehearsed = Origin::rehearse(manifest, is_trusted, &call, worker, &key)?;
            let answer = VerifiedAnswer::new(rehearsed.answer, &key, &call.query.logic.image_id())?;
            Ok(Rehearsal {
                answer,
                would_wait: rehearsed.would_wait,
            })
        })
        .await
    }
}

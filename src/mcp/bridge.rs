//! What the bridge holds from one request to the next, whichever client sent it.

use std::path::Path;
use std::sync::Arc;

use super::catalog::Names;
use super::memory::Recent;
use crate::agent::{Agent, Receipts, Site};
use crate::base::error::Result;

/// The sites that a model is told of. Past this it must name a dataset.
pub const MAX_SITES: usize = 200;

#[derive(Clone)]
pub struct Bridge {
    pub(super) agent: Arc<Agent>,
    pub(super) receipts: Receipts,
    pub(super) recent: Arc<Recent>,
    pub(super) names: Arc<Names>,
}

impl Bridge {
    pub fn new(agent: Agent, home: &Path) -> Result<Self> {
        Ok(Self {
            agent: Arc::new(agent),
            receipts: Receipts::open(home)?,
            recent: Arc::default(),
            names: Arc::default(),
        })
    }

    /// The sites in reach, without those that the user has reason to doubt.
    pub(super) async fn sites(&self) -> Result<Vec<Site>> {
        let mut sites = self.agent.without_newcomers(self.agent.discover().await?)?;
        sites.truncate(MAX_SITES);
        Ok(sites)
    }
}

//! One site's way to the others, for the length of one sum.

use crate::base::keys::Secret;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, Relay, Sum, Totals};

pub struct Room<'a> {
    pub sum: &'a mut Sum,
    pub relay: Relay<'a>,
}

impl Room<'_> {
    pub fn pool(&mut self, batch: Batch) -> Result<Totals, Refusal> {
        Ok(batch.pool(self.sum, &mut *self.relay)?)
    }

    /// Returns once every site has come this far.
    pub fn wait_for_all(&mut self) -> Result<(), Refusal> {
        let mut batch = Batch::default();
        batch.flag(true);
        self.pool(batch).map(drop)
    }

    /// The same at every site, and unknown to the agent.
    pub fn key(&self, purpose: &str, id: u128) -> Secret {
        self.sum.common_key(purpose).derive(&[&id.to_le_bytes()])
    }
}

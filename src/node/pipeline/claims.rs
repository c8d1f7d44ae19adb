//! Makes a request wait while the same one is running, so that it finds that one's outcome.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::base::util::lock;

#[derive(Default)]
pub struct Claims {
    names: Mutex<HashSet<String>>,
    changed: Condvar,
}

pub struct Claim {
    claims: Arc<Claims>,
    name: String,
}

impl Claims {
    /// Waits until nobody else has `name`.
    pub fn claim(self: &Arc<Self>, name: &str) -> Claim {
        let waited = self
            .changed
            .wait_while(lock(&self.names), |names| names.contains(name));
        waited
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name.into());
        Claim {
            claims: Arc::clone(self),
            name: name.into(),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.claims.names).remove(&self.name);
        self.claims.changed.notify_all();
    }
}

//! A site's side of secure sums between requests: its keys with the other sites, and the sum that
//! is under way.
//!
//! A sum is one query, and takes several trips through the agent. It runs on a thread of its own,
//! which waits for each total. A request hands that thread a total, and takes back its next vector.

mod circles;
mod sitting;

pub use circles::{Circles, Visitor};
pub use sitting::{Sitting, own_table};

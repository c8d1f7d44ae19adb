//! Revision 1 of the tallies and their estimates. Receipts, stored answers and audit logs hold
//! its numbers, so none of them may change.

mod estimate;
mod tally;

pub use estimate::{Estimator, Pool};
pub use tally::Tally;

//! Holds the state in a home against its audit log: at each start, and in a repair.

mod approvals;
mod books;
mod counters;
mod derived;
mod grants;
mod repair;
mod summaries;
mod version_1;

pub use books::{Opened, open};
pub use repair::{Loss, Outcome, repair};

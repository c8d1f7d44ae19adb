//! The audit log: every request, refusal and steward's action, hash-chained and signed.
//!
//! It is the record from which the rest of a home can be rebuilt. It is one chain in many parts.
//! Each part after the first opens with a checkpoint of what the entries before it add up to, so
//! a node needs only the current part, and the others can be moved away.

mod chain;
mod entry;
mod folder;
mod index;
mod lines;
pub mod listing;
mod mend;
mod part;
mod quota;
mod search;
mod tip;
mod totals;
mod writer;

pub use entry::{
    ANSWERED, Answer, Counters, Entry, Event, Hashed, Kept, Kind, Scrutiny, SummaryLine,
};
pub use folder::{Folder, inline};
pub use mend::Survey;
pub use quota::{Quota, RESERVE_BYTES};
pub use search::{Filter, Page};
pub use totals::Totals;
pub use writer::Audit;

#[cfg(test)]
mod tests;

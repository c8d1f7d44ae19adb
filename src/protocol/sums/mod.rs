//! Secure sums: the sites of a consortium add their vectors, and nobody sees one of them.
//! `docs/consortium.md` has the argument, and `docs/protocol.md` the bytes.
//!
//! The sites agree on keys through the agent, and so form a [`Circle`]. Each round of a plan is
//! then one [`Sum`]: some totals for the sites' eyes only, from which they all work out the joined
//! table's answer and what may be shown of it, and last a [`MaskedShare`] for the agent, in which
//! each cell is locked unless it has enough people.

mod batch;
mod circle;
mod field;
mod lock;
mod masks;
mod share;
mod sketch;
mod sum;
#[cfg(test)]
mod tests;

pub use batch::{AddendsAt, Batch, CountAt, CountsAt, RealAt, Relay, Totals, WordsAt};
pub use circle::{Circle, CircleId, Envelope, Introduced, Introduction, Invited, Terms};
pub use field::Element;
pub use share::{Candidate, CandidateCell, MaskedShare, Release};
pub use sketch::Sketch;
pub use sum::{Sum, add_concealed};

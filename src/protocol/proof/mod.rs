//! Proofs that a site's share is the true result of a plan over its committed table.
//!
//! Both sides make the circuit from the plan, the commitment and which cells the share shows.
//! Saved proofs must verify for good, so whatever changes a circuit needs a new format.
//! `docs/proofs.md` has the argument.

mod air;
mod circuit;
mod claims;
mod expressions;
mod gates;
mod integer;
mod measures;
mod saved;
mod scalars;
pub mod sponge;
pub mod stark;

pub use air::Statement;
pub use circuit::{Circuit, Step};
pub use claims::Claims;
pub use gates::Op;
pub use saved::Proof;
#[cfg(all(test, feature = "node"))]
pub use {air::Rule, circuit::MAX_WIDTH};

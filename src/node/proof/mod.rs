//! Makes the proofs that `protocol::proof` checks.

mod made_up;
mod prover;
mod scripts;
#[cfg(test)]
mod tests;
mod trace;

pub use made_up::Trial;
pub use prover::{Place, Prover, restate};

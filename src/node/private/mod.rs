//! Private mode on the node: what a query costs, and the mechanisms that make noisy tallies.

mod blocks;
mod bounds;
mod cost;
mod cuts;
mod declared;
mod design;
mod first;
mod former;
mod grid;
mod keys;
mod mechanism;
mod people;
mod plan;
mod reach;
mod rows;
mod run;
mod script;
mod shares;

pub use cuts::note_on_cuts;
pub use design::Scope;
pub use former::former_policy_hashes;
pub use mechanism::{Mechanism, hold};
#[cfg(any(test, fuzzing))]
pub use plan::PrivatePlan;

#[cfg(test)]
mod tests;

//! Private mode on the node: what a query costs, and the mechanisms that turn rows into noisy tallies.

mod blocks;
mod mechanism;
mod plan;

pub use blocks::Blocks;
pub use mechanism::{Mechanism, hold};
pub use plan::PrivatePlan;

#[cfg(test)]
mod tests;

//! Reads JavaScript without running it, in a child that has no data.
//!
//! A plan is turned into its tree. Other logic is lowered to steps, from which the flow of rows,
//! cells and pseudonyms is worked out. That analysis decides what is charged, and is no wall: the
//! rows hold only what was charged. The logic is then written out anew, around the engine's faults.

mod flow;
mod globals;
mod literals;
mod lower;
mod mismatch;
mod plan_chain;
mod plan_expr;
mod plan_reader;
mod rewrite;
mod script;
mod steps;
mod syntax;
mod tree;
mod verdict;
mod watch;

#[cfg(any(test, fuzzing))]
pub use script::plan_of;
pub use script::{Verdict, script};

#[cfg(test)]
mod tests;

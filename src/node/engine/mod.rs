//! Runs plans: compiles them against a table's rows, and scans those in batches on all cores.

mod compile;
mod dates;
pub mod groups;
mod per_person;
pub mod scan;
pub mod text;
pub mod vector;

pub use compile::{Compiler, Key, Program};
pub use scan::{ExactCell, ExactGroup, first_row, scan};

#[cfg(test)]
mod tests;

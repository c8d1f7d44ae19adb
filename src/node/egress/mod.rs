//! The only way out: numbers are sanitised, noise is added, and shape and PII are checked.

mod keys;
#[cfg(feature = "ner")]
mod ner;
mod numbers;
mod patterns;
mod release;
mod shape;
mod shield;
mod small_table;

pub use release::{Egress, RawOutput, Released};
pub use shield::Recognizer;

#[cfg(test)]
mod tests;

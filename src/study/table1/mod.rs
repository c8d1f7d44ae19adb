//! The first table of a paper: each column described by group, with the usual tests.

mod cells;
mod comparisons;
mod run;
mod summary;
mod variable;

pub use summary::Summary;

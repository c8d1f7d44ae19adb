//! Decides which of a plan's exact numbers may leave.

mod small_cells;

pub use small_cells::run;

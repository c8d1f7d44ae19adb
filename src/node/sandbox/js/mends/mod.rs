//! Stands in for the built-ins and operators that Boa gets wrong, or that have a bad habit.

mod collation;
mod conversions;
mod digits;
mod install;
mod operators;
mod sort;
mod times;

pub use conversions::{is_misread_number, number_value};
pub use install::install;
pub use operators::{helper_for, total_of};

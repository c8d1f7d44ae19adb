//! Plans: logic that says what it aggregates, as a tree that needs no row to be checked.
//!
//! A front end makes a [`Plan`]. A [`Checker`] holds each of its expressions against a schema, and
//! gives a [`Typed`] tree in which every conversion is spelled out.

pub mod ages;
mod check;
mod dates;
pub mod formula;
pub mod lints;
mod measure;
mod model;
mod numbers;
pub mod sql;
mod text;
mod tree;
mod typed;

pub use check::{Checker, Takes};
pub use dates::{DateOp, Part, Period, SECONDS_PER_DAY, Unit, YEAR_LENGTHS, date_at};
pub use measure::{Measure, Parameter};
pub use model::{Layout, Model};
pub use text::parse_number;
pub use tree::*;
pub use typed::{Node, TextFilter, Typed, TypedDerived, TypedPlan};

//! SQL, compiled to plans. It needs a schema and no row, so each refusal is free and told in full.
//!
//! `parse` gives the parser's tree. `select`, `clauses`, `from` and `expressions` walk that, and build a
//! `relation`: some people, with their rows in related tables. `per_person` sums those rows up into
//! derived columns. `groups` makes a plan of what is left, and a [`Stage`] of the clauses that work
//! on its answer. Nothing here is trusted, as the node checks each plan again.

mod build;
mod calls;
mod clauses;
mod compiler;
mod dates;
mod evaluate;
mod expressions;
mod from;
mod functions;
mod groups;
mod parse;
mod per_person;
mod relation;
mod select;
mod selection;
mod slots;
mod statement;
mod text;
mod tidy;
mod value;

pub use evaluate::{evaluate, number, truth};
pub use slots::{Slot, filled};
pub use statement::{Question, Sort, Stage, Statement, Step, Window, WindowFunction};
pub use text::{compile, condition};

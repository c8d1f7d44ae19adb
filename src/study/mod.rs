//! Studies: SQL, models by formula, survival and Table 1.
//!
//! A study travels as text, and is compiled to a [`Program`]. That asks [`Data`] for the answers
//! to plans, one after another, and makes a [`Report`] of them. It sees no row, and nothing that
//! the disclosure rules withheld. One site runs it whole. Across sites the agent runs it, each site
//! runs it as far as the step in hand to learn that step's plan, and a receipt's checker runs it
//! again.

mod answer;
mod data;
mod finer_curves;
mod fit;
mod program;
mod request;
mod round_times;
mod sql;
mod survival;
mod table1;

pub use answer::{Answer, attributed};
#[cfg(test)]
pub use data::metric;
pub use data::{Reply, Report, Setting, Source, Step};
pub use program::{Given, Program, Progress};
pub use request::{Family, Fit, Survival, Table1, Ties};

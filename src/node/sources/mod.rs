//! Loads tables from files and databases. A table is served only if its meaning is sure.
//!
//! A reader in `source` gives its cells to a `sheet`. Then `guess` chooses how to read them, and
//! raises a [`Doubt`] wherever a careful person could choose otherwise. `convert` reads strictly
//! what was chosen. Any doubt stops the load, and names the settings that settle it.

mod commitment;
mod convert;
mod doubt;
mod gathered;
mod guess;
mod limits;
mod load;
mod marks;
mod proposal;
mod reading;
mod related;
mod sheet;
mod source;
mod survey;

pub use commitment::{Opening, salt};
pub use doubt::{Doubt, stop_on};
pub use proposal::{ColumnProposal, Proposal, propose};
pub use reading::{BlankLines, Reading};
pub use related::RelatedSettings;
pub use source::Source;

#[cfg(test)]
mod tests;

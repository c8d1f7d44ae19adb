//! Every guess about a table is made here. What has one sensible reading is read that way, and
//! anything else becomes a doubt.

pub mod blanks;
pub mod dates;
pub mod header;
pub mod identifiers;
pub mod labels;
pub mod names;
pub mod numbers;
pub mod placeholders;
pub mod rows;
pub mod spread;
pub mod subject;
pub mod totals;
pub mod types;
pub mod unit;

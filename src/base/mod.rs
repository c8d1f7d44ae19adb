//! What every other part builds on: errors, keys, the home, and a dataset's public description.

pub mod cells;
pub mod commitment;
pub mod consortium;
pub mod error;
pub mod keys;
pub mod logic;
pub mod manifest;
pub mod policy;
pub mod schema;
pub mod shape;
pub mod spreadsheet;
pub mod tidy;
pub mod tls;
pub mod today;
pub mod util;

//! Runs a compiled statement of SQL: asks its plans, and works its other clauses out on the numbers
//! that were released. What follows from a withheld number is withheld too, and a note says so
//! wherever that could change which rows there are, or their order.

mod run;
mod stage;
mod table;
mod windows;

pub use run::Sql;

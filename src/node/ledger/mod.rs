//! Budgets: queries on each column in guarded mode, epsilon and delta in private mode.

mod answers;
mod books;
mod charge;
mod credit;
mod disk;
mod fits;
mod keys;
mod lineage;
mod store;
mod version_1;

pub use answers::Answers;
pub use charge::{Charge, Ledger};
pub use credit::{Credit, Use};
pub use disk::total;
pub use lineage::Lineage;
pub use store::Found;
pub use version_1::Recount;

#[cfg(test)]
mod tests;

//! A node: an origin on the mesh.

pub mod admission;
mod announcer;
pub mod audit;
pub mod config;
mod consortium;
mod controls;
pub mod disclosure;
pub mod egress;
pub mod engine;
pub mod inspect;
pub mod ledger;
pub mod metrics;
mod notifier;
pub mod pipeline;
pub mod private;
mod proof;
pub mod refusal;
mod rehearsal;
mod running;
pub mod sandbox;
mod served;
pub mod sources;
pub mod steward;
pub mod table;
mod tool;

pub use running::Node;

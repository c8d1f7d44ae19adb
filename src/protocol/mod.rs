//! What an agent and a node say to each other, and how a stranger checks it afterwards.

pub mod budget;
pub mod client;
pub mod proof;
pub mod receipt;
pub mod session;
pub mod sums;
pub mod wire;

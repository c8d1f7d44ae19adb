//! The libp2p mesh. It finds peers and moves bytes, and reads none of them.
//!
//! One task, in `driver`, owns the swarm. A [`Mesh`] is a handle that sends it commands.

mod address;
mod codec;
mod command;
mod dials;
mod door;
mod driver;
mod found;
mod handle;
mod inbound;
mod listen;
mod lookups;
mod providers;
mod records;
mod routes;
mod saved;
mod service;
mod swarm;
#[cfg(test)]
mod tests;
mod wss;

pub use address::{is_loopback, is_relayed};
pub use command::Contact;
pub use found::{Found, MAX_SITES, Providers, Topic};
pub use handle::Mesh;
pub use saved::SavedPeers;
pub use service::{Frame, Service};
pub use swarm::Role;
pub use wss::without_tls;

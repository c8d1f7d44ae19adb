//! Ask questions of tables that you may not see.
//!
//! A [`Node`] serves tables on a libp2p mesh. An [`Agent`] finds one and sends it a [`Query`]. The
//! node runs the logic in a jail, checks what comes out, charges a budget, and returns an aggregate
//! with a signed [`Receipt`]. `examples/two_peers.rs` has both ends in one program.
//!
//! The default feature `node` holds the node and dry runs, which need Linux. Without it the crate
//! is a client, with no engine, database or file reader.
//!
//! What is `async` needs a Tokio runtime with its timers and sockets on. [`Multiaddr`], [`PeerId`]
//! and [`Value`] are other crates' types; name them through this one, so that its upgrades do not
//! break your program. On Unix a node, and an agent once it dials, raise the process's limit on
//! open files as far as they may.

// The shared layers hold both ends of each exchange, and a client uses only one.
#![cfg_attr(not(feature = "node"), allow(dead_code, unused_imports))]

mod agent;
mod base;
mod cli;
#[cfg(feature = "node")]
mod console;
#[doc(hidden)]
pub mod embedded;
#[cfg(all(feature = "node", any(test, fuzzing)))]
mod fuzz;
mod mcp;
mod mesh;
#[cfg(feature = "node")]
mod node;
mod protocol;
mod query;
mod stats;
mod study;
#[cfg(test)]
mod testing;

pub use libp2p::{Multiaddr, PeerId};
pub use serde_json::Value;

pub use agent::{Agent, Pooled, Rehearsal, Site, Sites, VerifiedAnswer};
pub use base::error::{Code, Error, Result};
pub use base::logic::{Encoding, Logic, Query};
#[doc(hidden)]
pub use cli::command_line;
#[cfg(feature = "node")]
#[doc(hidden)]
pub use node::pipeline::states as pipeline_states;
#[cfg(feature = "node")]
pub use node::{Node, config::Config, sandbox::run_if_worker};
pub use protocol::budget::Budget;
pub use protocol::receipt::{Hole, PooledReceipt, PrivacyCost, Receipt};
pub use study::{Family, Fit, Survival, Table1, Ties};

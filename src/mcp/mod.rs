//! The MCP bridge: an [`Agent`](crate::Agent) for language models, over stdio or HTTP.

mod bridge;
mod catalog;
mod directives;
mod handler;
mod hints;
mod http;
mod memory;
mod tools;

pub use bridge::Bridge;
pub use http::{Http, HttpSettings};

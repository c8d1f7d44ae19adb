//! The front end for programs in other languages: requests and replies in JSON, over an agent that
//! lasts. The Python package is built on it. It is no part of the library's interface.

mod receipts;
mod reply;
mod request;
mod session;

pub use crate::agent::WAITING;
pub use receipts::{save, verify};
pub use reply::{Reply, Unwritten};
pub use session::Session;

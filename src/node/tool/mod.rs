//! Named tools: logic that the steward has reviewed, with schemas for what goes in and comes out.

mod named;
mod schema;

pub use named::Tool;

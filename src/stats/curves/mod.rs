//! Survival curves that hold nobody's time.
//!
//! A site cuts time at some of a fixed list of edges, so that enough people leave between each two,
//! and tells how many left there and how far its own curve fell. Its curve is exact at its edges.
//! Several sites' curves are pooled interval by interval.

mod bounds;
mod edges;
mod pool;
mod site;
#[cfg(test)]
mod tests;

pub use edges::{Cut, Edges, Judge, choose};
pub(super) use pool::result;
pub(super) use site::Curve;

/// The most times that one curve is given at.
pub const MAX_TIMES: usize = 200;

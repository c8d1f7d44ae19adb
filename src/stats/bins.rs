//! The bins between a list of edges, for exact and for private histograms.

use serde_json::{Value, json};

use crate::base::util::json_number;

/// 0 below the first edge, and `edges.len()` above the last. A bin holds its lower edge; the last
/// holds both.
pub fn find(edges: &[f64], x: f64) -> usize {
    edges.partition_point(|&edge| edge <= x) - usize::from(edges.last() == Some(&x))
}

/// `counts` has the count below the first edge first, and that above the last edge last.
pub fn result(edges: &[f64], counts: Vec<Value>) -> Value {
    let edges: Vec<_> = edges.iter().copied().map(json_number).collect();
    json!({ "edges": edges, "counts": counts[1..edges.len()], "below": counts[0], "above": counts[edges.len()] })
}

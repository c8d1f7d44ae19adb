//! Which private tables hold the same people, and so share one budget.

use serde::{Deserialize, Serialize};

/// A private table's name, file and content hash. Tables that share any of the three share a budget.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineage(pub [String; 3]);

impl Lineage {
    /// This table, and each of the `known` ones that is linked to it through any others.
    pub fn kin<'a>(&'a self, known: &'a [Self]) -> Vec<&'a Self> {
        let mut kin = vec![self];
        let mut at = 0;
        while let Some(&found) = kin.get(at) {
            for other in known {
                if found.0.iter().zip(&other.0).any(|(a, b)| a == b) && !kin.contains(&other) {
                    kin.push(other);
                }
            }
            at += 1;
        }
        kin
    }
}

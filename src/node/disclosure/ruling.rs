//! What the rules decided for one query. The audit log keeps it, so that a replay withholds the
//! same.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::base::schema::Scalar;

#[derive(Clone, Serialize, Deserialize)]
pub struct Ruling {
    /// The groups that have enough people, in key order. No other is shown.
    pub groups: Vec<GroupRuling>,
    pub may_lack_groups: bool,
    /// The rows of those groups, if some rows that pass the filter are in none. A scan that saw the
    /// others could fail for them, and so tell of them.
    #[serde(skip)]
    pub rows: Option<Arc<RoaringBitmap>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupRuling {
    pub key: Vec<Scalar>,
    /// Whether its size may be told.
    pub is_counted: bool,
    /// By metric, for each that is not shown whole.
    pub withheld: BTreeMap<usize, Withheld>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    Whole,
    /// The numbers of a histogram's bins, in order.
    Bins(Vec<usize>),
}

impl Ruling {
    pub fn group(&self, key: &[Scalar]) -> Option<&GroupRuling> {
        let at = self
            .groups
            .binary_search_by(|group| group.key[..].cmp(key))
            .ok()?;
        Some(&self.groups[at])
    }
}

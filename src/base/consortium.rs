//! The sites that answer as one table. Their stewards list them, and the agent has no say.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::util::{json_text, sha256_hex};

/// With two, each would learn the other's share from the total.
pub const FEWEST_SITES: usize = 3;
pub const MOST_SITES: usize = 100;
/// A cell's lock grows with `min_cell`.
pub const MOST_MIN_CELL: u64 = 200;
const MAX_NAME_CHARS: usize = 64;

/// `[dataset.consortium]`, which is the same at every site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consortium {
    /// Each site's node, by the site's name. A site's place is that of its name in this order.
    pub sites: BTreeMap<String, PeerId>,
    /// The stewards consent to answers that show a site's own figures.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub site_figures: bool,
}

impl Consortium {
    pub fn check(&self, min_cell: u64) -> Result<()> {
        if !(FEWEST_SITES..=MOST_SITES).contains(&self.sites.len()) {
            return Err(Error::local(format!(
                "a consortium has {FEWEST_SITES} to {MOST_SITES} `sites`. With two, each could \
                 take its own share from a total and have the other's"
            )));
        }
        let mut nodes = BTreeSet::new();
        for (name, node) in &self.sites {
            let length = name.chars().count();
            if !(1..=MAX_NAME_CHARS).contains(&length) || name.contains(char::is_control) {
                return Err(Error::local(format!(
                    "a site's name has 1 to {MAX_NAME_CHARS} printable characters"
                )));
            }
            if !nodes.insert(node) {
                return Err(Error::local(format!(
                    "the consortium lists {node} twice; each site needs a node of its own"
                )));
            }
        }
        if !(1..=MOST_MIN_CELL).contains(&min_cell) {
            return Err(Error::local(format!(
                "a consortium's `min_cell` is from 1 to {MOST_MIN_CELL}"
            )));
        }
        Ok(())
    }

    pub fn place_of(&self, node: PeerId) -> Option<usize> {
        self.sites.values().position(|site| *site == node)
    }

    pub fn name_of(&self, node: PeerId) -> Option<&str> {
        let mut sites = self.sites.iter();
        Some(sites.find(|(_, site)| **site == node)?.0)
    }

    /// The refusal of something that would show a site's own figures.
    pub fn needs_consent(&self, what: &str) -> Error {
        Error::invalid(if self.site_figures {
            format!("{what} must go through the consortium's sums; group by `site` instead")
        } else {
            format!(
                "{what} would show a site's own figures. That needs the stewards' consent: \
                 `site_figures = true` under [dataset.consortium] at every site"
            )
        })
    }

    /// The same at two sites if they agree on all that they must.
    pub fn fingerprint(&self, dataset: &str, min_cell: u64) -> String {
        sha256_hex(json_text(&(dataset, self, min_cell)))
    }
}

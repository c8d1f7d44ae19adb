//! Who served each dataset before. Anyone can announce a name, so the first to be seen are remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::base::keys::{Home, StateFile};

const FILE: StateFile = StateFile {
    name: "known_sites.json",
    format: "liop-sites-1",
    remedy: "Restore it, or remove it to trust whichever sites are seen next",
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub datasets: BTreeMap<String, BTreeSet<PeerId>>,
    /// The fingerprint of each node's ML-DSA key.
    pub keys: BTreeMap<PeerId, String>,
}

/// Lets `change` read and alter what is known.
pub fn update<T>(home: &Home, change: impl FnOnce(&mut Known) -> T) -> Result<T> {
    // Other processes share the home. The lock is on the folder, since the file is replaced whole.
    let folder = File::open(home.path(".")).and_then(|folder| folder.lock().map(|()| folder));
    let _locked = folder.context("cannot lock the home")?;
    let before: Known = home.load(&FILE)?.unwrap_or_default();
    let mut known = before.clone();
    let outcome = change(&mut known);
    if known != before {
        home.save(&FILE, &known)?;
    }
    Ok(outcome)
}

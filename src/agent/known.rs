//! Who served each dataset before. Anyone can announce a name, so the first to be seen are
//! remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;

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

impl Known {
    pub fn sites_of(&mut self, dataset: &str) -> &mut BTreeSet<PeerId> {
        self.datasets.entry(dataset.into()).or_default()
    }
}

/// Lets `change` read and alter what is known.
pub fn update<T>(home: &Home, change: impl FnOnce(&mut Known) -> T) -> Result<T> {
    let _locked = lock(home).context("cannot lock the home")?;
    let before: Known = home.load(&FILE)?.unwrap_or_default();
    let mut known = before.clone();
    let outcome = change(&mut known);
    if known != before {
        home.save(&FILE, &known)?;
    }
    Ok(outcome)
}

/// Keeps out other processes that share the home. The file is replaced whole, so it cannot bear
/// the lock itself. The folder does, where a folder can be opened.
pub fn lock(home: &Home) -> io::Result<File> {
    let file = if cfg!(unix) {
        File::open(home.path("."))?
    } else {
        File::create(home.path("known_sites.lock"))?
    };
    file.lock()?;
    Ok(file)
}

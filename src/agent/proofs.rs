//! The agent's part in proofs: it pins each site's commitment, and checks what JavaScript asks.

use std::collections::BTreeMap;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::known::lock;
use super::site::Site;
use crate::base::error::{Context, Result};
use crate::base::keys::{Home, StateFile};

const FILE: StateFile = StateFile {
    name: "commitments.json",
    format: "liop-commitments-1",
    remedy: "Restore it, or remove it to pin whichever commitments are seen next",
};

/// Ties the proofs of JavaScript to its text. That needs a sandbox: with the feature `node`, the
/// node's layer gives it its functions, and without it `no_sandbox` does.
pub struct ScriptChecker;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    /// By dataset and site.
    commitments: BTreeMap<String, BTreeMap<PeerId, String>>,
}

/// A site that now has another commitment than the one that was pinned.
#[derive(Clone, Copy, PartialEq)]
pub enum Changed {
    /// It stays pinned to the old one, until an answer has told of the change.
    Keep,
    PinAnew,
}

/// Pins each commitment that is seen for the first time, and gives the sites whose own has changed.
pub fn pin(home: &Home, sites: &[Site], changed: Changed) -> Result<Vec<PeerId>> {
    if sites
        .iter()
        .all(|site| site.manifest().commitment.is_none())
    {
        return Ok(Vec::new());
    }
    let _locked = lock(home).context("cannot lock the home")?;
    let before: Pins = home.load(&FILE)?.unwrap_or_default();
    let mut pins = before.clone();
    let mut others = Vec::new();
    for site in sites {
        let Some(id) = site.manifest().commitment.as_ref().map(|it| it.id()) else {
            continue;
        };
        let own = pins.commitments.entry(site.dataset().into()).or_default();
        let pinned = own.entry(site.peer_id()).or_insert_with(|| id.clone());
        if *pinned != id {
            others.push(site.peer_id());
            if changed == Changed::PinAnew {
                *pinned = id;
            }
        }
    }
    if pins != before {
        home.save(&FILE, &pins)?;
    }
    Ok(others)
}

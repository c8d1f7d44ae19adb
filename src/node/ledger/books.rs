//! What the counters mean: how much of each budget is spent, and how much is left.

use libp2p::PeerId;

use super::keys::{self, Unit};
use super::lineage::Lineage;
use super::store::Store;
use crate::base::error::Result;
use crate::base::policy::{Caps, Cost};

#[derive(Default)]
pub struct Books {
    pub store: Store,
    /// Every private table that has been served.
    pub lineages: Vec<Lineage>,
}

#[derive(Clone, Copy, Default)]
pub struct Balance {
    pub spent: u64,
    /// What the steward has added.
    pub credited: u64,
}

impl Books {
    pub fn new(store: Store) -> Self {
        let lineages = store
            .counts()
            .keys()
            .filter_map(|key| keys::read_lineage(key))
            .collect();
        Self { store, lineages }
    }

    pub fn register(&mut self, lineage: &Lineage) -> Result<()> {
        if !self.lineages.contains(lineage) {
            self.store.add(vec![(keys::lineage(lineage), 1)])?;
            self.lineages.push(lineage.clone());
        }
        Ok(())
    }

    pub fn balance(&self, key: &str) -> Balance {
        Balance {
            spent: self.store.get(key),
            credited: self.store.get(&keys::credit(key)),
        }
    }

    /// Over the table and all its kin, of one agent or of all together.
    pub fn privacy_balance(&self, unit: Unit, lineage: &Lineage, payer: Option<PeerId>) -> Balance {
        let mut sum = Balance::default();
        for kin in lineage.kin(&self.lineages) {
            let own = self.balance(&keys::privacy(unit, kin, payer));
            sum.spent = sum.spent.saturating_add(own.spent);
            sum.credited = sum.credited.saturating_add(own.credited);
        }
        sum
    }

    pub fn privacy_left(&self, payer: Option<PeerId>, lineage: &Lineage, limits: &Caps) -> Cost {
        let cap = match payer {
            Some(_) => Cost::new(limits.epsilon_per_agent, limits.delta_per_agent),
            None => Cost::new(limits.epsilon, limits.delta),
        };
        let epsilon = self.privacy_balance(Unit::MicroEpsilon, lineage, payer);
        let delta = self.privacy_balance(Unit::PicoDelta, lineage, payer);
        Cost {
            micro_epsilon: epsilon.left(cap.micro_epsilon),
            pico_delta: delta.left(cap.pico_delta),
        }
    }
}

impl Balance {
    pub fn left(self, cap: u64) -> u64 {
        cap.saturating_add(self.credited).saturating_sub(self.spent)
    }

    /// The credit that would make the budget full again.
    pub fn owed(self) -> u64 {
        self.spent.saturating_sub(self.credited)
    }
}

/// The two parts of `cost`.
pub fn units(cost: Cost) -> [(Unit, u64); 2] {
    [
        (Unit::MicroEpsilon, cost.micro_epsilon),
        (Unit::PicoDelta, cost.pico_delta),
    ]
}

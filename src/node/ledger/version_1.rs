//! Counts again what entries of version 1 were charged. They name no counters, and of a private
//! table they give the name and the file but not the hash by which the ledger knows it.

use std::collections::BTreeSet;

use libp2p::PeerId;

use super::books::{Books, units};
use super::charge::Ledger;
use super::credit::Credit;
use super::keys::{self, Unit};
use super::lineage::Lineage;
use super::store::Store;
use crate::base::error::Result;
use crate::base::policy::Cost;
use crate::base::util::lock;
use crate::node::audit::Counters;

pub struct Recount {
    ledger: Ledger,
    payers: BTreeSet<PeerId>,
}

impl Recount {
    pub fn new() -> Self {
        Self {
            ledger: Ledger::scratch(),
            payers: BTreeSet::new(),
        }
    }

    pub fn served(&mut self, lineage: &Lineage) -> Result<()> {
        self.ledger.register(lineage).map(drop)
    }

    pub fn charge_columns(
        &mut self,
        account: &str,
        agent: PeerId,
        columns: &[String],
    ) -> Result<()> {
        let amounts = columns
            .iter()
            .map(|name| (keys::column(account, agent, name), 1));
        lock(&self.ledger.books).store.add(amounts.collect())
    }

    pub fn charge_privacy(&mut self, lineage: &Lineage, agent: PeerId, cost: Cost) -> Result<()> {
        self.payers.insert(agent);
        let mut books = lock(&self.ledger.books);
        books.register(lineage)?;
        for payer in [Some(agent), None] {
            let amounts = units(cost).map(|(unit, n)| (keys::privacy(unit, lineage, payer), n));
            books.store.add(amounts.into())?;
        }
        Ok(())
    }

    pub fn credit(&mut self, credits: &[Credit]) -> Result<()> {
        for credit in credits {
            if let Credit::Privacy { payer, .. } = credit {
                self.payers.extend(payer);
            }
        }
        self.ledger.credit(credits, |_| Ok(()))
    }

    /// The counters of `found`, raised to this count, unless they hold all its charges already.
    pub fn raise(self, found: &Counters) -> Result<Option<Counters>> {
        let counted = lock(&self.ledger.books);
        let mut books = Books::new(Store::in_memory(found.clone()));
        let mut is_behind = false;
        for (key, &count) in counted.store.counts() {
            if keys::read_column(key).is_some() {
                let missing = count.saturating_sub(books.store.get(key));
                is_behind |= missing > 0 && !keys::is_credit(key);
                books.store.add(vec![(key.clone(), missing)])?;
            }
        }
        for lineage in &counted.lineages {
            books.register(lineage)?;
        }
        // Kin share a budget, so it is their sums that must agree.
        for lineage in &counted.lineages {
            for payer in self.payers.iter().copied().map(Some).chain([None]) {
                for unit in [Unit::MicroEpsilon, Unit::PicoDelta] {
                    let due = counted.privacy_balance(unit, lineage, payer);
                    let has = books.privacy_balance(unit, lineage, payer);
                    is_behind |= due.spent > has.spent;
                    let key = keys::privacy(unit, lineage, payer);
                    books.store.add(vec![
                        (
                            keys::credit(&key),
                            due.credited.saturating_sub(has.credited),
                        ),
                        (key, due.spent.saturating_sub(has.spent)),
                    ])?;
                }
            }
        }
        Ok(is_behind.then(|| books.store.counts().clone()))
    }
}

//! The steward's view of the ledger. A charge is never undone: a credit is a counter beside it.

use std::collections::BTreeSet;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::books::{Books, units};
use super::charge::Ledger;
use super::keys::{self, Unit};
use super::lineage::Lineage;
use crate::base::error::{Error, Result};
use crate::base::policy::{Caps, Cost};
use crate::base::schema::{Field, Schema};
use crate::base::util::lock;
use crate::node::audit::Counters;

#[derive(Serialize, Deserialize)]
pub struct Use {
    pub name: String,
    /// Since the first query, whatever was granted or reset.
    pub spent: f64,
    pub left: f64,
}

/// With no amount, a credit is whatever makes the budget full again.
pub enum Credit<'a> {
    Column {
        agent: PeerId,
        account: &'a str,
        field: &'a Field,
        queries: Option<u64>,
    },
    Privacy {
        payer: Option<PeerId>,
        lineage: &'a Lineage,
        cost: Option<Cost>,
    },
}

impl Ledger {
    /// Adds `credits`, once `record` has taken the counters that they raise.
    pub fn credit(
        &self,
        credits: &[Credit],
        record: impl FnOnce(Counters) -> Result<()>,
    ) -> Result<()> {
        let mut books = lock(&self.books);
        self.check()?;
        let amounts: Vec<_> = credits
            .iter()
            .flat_map(|credit| credit.amounts(&books))
            .collect();
        record(books.store.after(&amounts))?;
        self.write(&mut books, amounts).map_err(|error| {
            Error::local(format!(
                "{error}. The change is in the audit log, and takes effect once the node is \
                 stopped and `liop repair` has run"
            ))
        })
    }

    pub fn column_payers(&self, account: &str) -> BTreeSet<PeerId> {
        let books = lock(&self.books);
        let all = books
            .store
            .counts()
            .keys()
            .filter_map(|key| keys::read_column(key));
        all.filter(|(own, _)| own == account)
            .map(|(_, agent)| agent)
            .collect()
    }

    pub fn privacy_payers(&self, lineage: &Lineage) -> BTreeSet<PeerId> {
        let books = lock(&self.books);
        let kin = lineage.kin(&books.lineages);
        let all = books
            .store
            .counts()
            .keys()
            .filter_map(|key| keys::read_privacy(key));
        all.filter(|(own, _)| kin.contains(&own))
            .map(|(_, agent)| agent)
            .collect()
    }

    pub fn column_use(
        &self,
        agent: PeerId,
        account: &str,
        limits: &Caps,
        schema: &Schema,
    ) -> Vec<Use> {
        let books = lock(&self.books);
        let mut uses = Vec::new();
        for field in schema.all() {
            let balance = books.balance(&keys::column(account, agent, &field.name));
            uses.push(Use {
                name: field.name.clone(),
                spent: balance.spent as f64,
                left: balance.left(limits.queries(field.budget_tier())) as f64,
            });
        }
        uses
    }

    pub fn privacy_use(&self, payer: Option<PeerId>, lineage: &Lineage, limits: &Caps) -> Vec<Use> {
        let books = lock(&self.books);
        let left = books.privacy_left(payer, lineage, limits);
        let spent = Cost {
            micro_epsilon: books
                .privacy_balance(Unit::MicroEpsilon, lineage, payer)
                .spent,
            pico_delta: books.privacy_balance(Unit::PicoDelta, lineage, payer).spent,
        };
        vec![
            Use {
                name: "epsilon".into(),
                spent: spent.epsilon(),
                left: left.epsilon(),
            },
            Use {
                name: "delta".into(),
                spent: spent.delta(),
                left: left.delta(),
            },
        ]
    }
}

impl Credit<'_> {
    fn amounts(&self, books: &Books) -> Vec<(String, u64)> {
        match *self {
            Self::Column {
                agent,
                account,
                field,
                queries,
            } => {
                let key = keys::column(account, agent, &field.name);
                let amount = queries.unwrap_or(books.balance(&key).owed());
                vec![(keys::credit(&key), amount)]
            }
            Self::Privacy {
                payer,
                lineage,
                cost,
            } => {
                let cost = cost.unwrap_or_else(|| Cost {
                    micro_epsilon: books
                        .privacy_balance(Unit::MicroEpsilon, lineage, payer)
                        .owed(),
                    pico_delta: books
                        .privacy_balance(Unit::PicoDelta, lineage, payer)
                        .owed(),
                });
                let amounts = units(cost).map(|(unit, amount)| {
                    (keys::credit(&keys::privacy(unit, lineage, payer)), amount)
                });
                amounts.into()
            }
        }
    }
}

//! The steward's view of the ledger. A charge is never undone: a grant is a counter of its own beside it.

use std::collections::BTreeSet;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::{Caps, Ledger, Lineage, column_key, credit_key, payer_name, privacy_keys};
use crate::base::error::{Error, Result};
use crate::base::policy::Cost;
use crate::base::schema::Field;
use crate::base::util::lock;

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
    pub fn credit(&self, credits: &[Credit]) -> Result<()> {
        let mut books = lock(&self.books);
        let mut amounts = Vec::new();
        for credit in credits {
            match *credit {
                Credit::Column {
                    agent,
                    account,
                    field,
                    queries,
                } => {
                    let key = column_key(account, &agent.to_string(), field);
                    let [spent, credited] = books.balance([key.clone()]);
                    amounts.push((
                        credit_key(&key),
                        queries.unwrap_or(spent.saturating_sub(credited)),
                    ));
                }
                Credit::Privacy {
                    payer,
                    lineage,
                    cost,
                } => {
                    let owed = books
                        .privacy_balance(payer, lineage)
                        .map(|[spent, credited]| spent.saturating_sub(credited));
                    let given = cost.map_or(owed, |cost| [cost.micro_epsilon, cost.pico_delta]);
                    amounts.extend(
                        privacy_keys(lineage, &payer_name(payer))
                            .iter()
                            .map(|key| credit_key(key))
                            .zip(given),
                    );
                }
            }
        }
        self.write(&mut books, amounts).map_err(|_| {
            Error::local("cannot write the budget ledger; mend the disk and restart the node")
        })
    }

    pub fn column_payers(&self, account: &str) -> BTreeSet<PeerId> {
        let books = lock(&self.books);
        let keys = books
            .store
            .keys()
            .map(|key| key.trim_start_matches(super::CREDIT));
        let keys =
            keys.filter_map(|key| serde_json::from_str::<(&str, String, PeerId, String)>(key).ok());
        keys.filter(|(_, own, ..)| own == account)
            .map(|(_, _, agent, _)| agent)
            .collect()
    }

    pub fn privacy_payers(&self, lineage: &Lineage) -> BTreeSet<PeerId> {
        let books = lock(&self.books);
        let (kin, keys) = (
            lineage.kin(&books.lineages),
            books
                .store
                .keys()
                .map(|key| key.trim_start_matches(super::CREDIT)),
        );
        let keys = keys.filter_map(|key| serde_json::from_str::<(&str, Lineage, PeerId)>(key).ok());
        keys.filter(|(_, own, _)| kin.contains(&own))
            .map(|(.., agent)| agent)
            .collect()
    }

    pub fn column_use(
        &self,
        agent: PeerId,
        account: &str,
        limits: &Caps,
        fields: &[Field],
    ) -> Vec<Use> {
        let (agent, books) = (agent.to_string(), lock(&self.books));
        let each = |field: &Field| {
            let [spent, credited] = books.balance([column_key(account, &agent, field)]);
            let left = limits
                .queries(field.tier)
                .saturating_add(credited)
                .saturating_sub(spent);
            Use {
                name: field.name.clone(),
                spent: spent as f64,
                left: left as f64,
            }
        };
        fields.iter().map(each).collect()
    }

    pub fn privacy_use(&self, payer: Option<PeerId>, lineage: &Lineage, limits: &Caps) -> Vec<Use> {
        let books = lock(&self.books);
        let ([[micro_epsilon, _], [pico_delta, _]], left) = (
            books.privacy_balance(payer, lineage),
            books.privacy_left(payer, lineage, limits),
        );
        let spent = Cost {
            micro_epsilon,
            pico_delta,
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

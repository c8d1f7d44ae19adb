//! Budgets: queries on each column in guarded mode, epsilon and delta in private mode.

mod answers;
mod credit;
mod lineage;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use libp2p::PeerId;

pub use answers::Answers;
pub use credit::{Credit, Use};
pub use lineage::Lineage;

use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::policy::{Caps, Cost};
use crate::base::schema::Field;
use crate::base::util::{json_text, lock};
use crate::node::admission::Caller;
use crate::node::refusal::Refusal;
use crate::protocol::budget::Budget;
use crate::stats::FIT_ROUNDS;
use store::Store;

const FIT_LIFE: Duration = Duration::from_secs(600);
const MAX_FITS_PER_AGENT: usize = 64;
const CREDIT: &str = "credit ";

/// Proof that one run is paid for, on disk. It is never refunded.
pub struct Charge(());

pub struct Ledger {
    books: Mutex<Books>,
    carry_on_in_memory: bool,
    /// Nothing that runs under it leaves this machine.
    free: bool,
}

#[derive(Default)]
struct Books {
    store: Store,
    lineages: Vec<Lineage>,
    broken: bool,
    /// For each agent, its fits in progress: ticket, start and rounds left.
    fits: HashMap<PeerId, Vec<(String, Instant, u32)>>,
}

impl Ledger {
    pub fn open(home: &Home, carry_on_in_memory: bool) -> Result<Self> {
        let store = Store::open(home)?;
        let lineage = |key| serde_json::from_str::<(&str, Lineage)>(key).ok();
        let lineages = store
            .keys()
            .filter_map(lineage)
            .map(|(_, lineage)| lineage)
            .collect();
        Ok(Self {
            books: Mutex::new(Books {
                store,
                lineages,
                ..Books::default()
            }),
            carry_on_in_memory,
            free: false,
        })
    }

    /// A ledger for rehearsals and replays, on which everything is free.
    pub fn free() -> Self {
        Self {
            books: Mutex::default(),
            carry_on_in_memory: false,
            free: true,
        }
    }

    #[cfg(test)]
    pub fn scratch() -> Self {
        Self {
            free: false,
            ..Self::free()
        }
    }

    pub fn is_sound(&self) -> bool {
        !lock(&self.books).broken
    }

    /// Notes that a paid request has had its outcome, so that no restart lets it run again free.
    pub fn settle(&self, request: &str) {
        lock(&self.books).store.settle(request);
    }

    pub fn settle_where(&self, is_settled: impl Fn(&str) -> bool) {
        let unsettled = lock(&self.books).store.unsettled();
        unsettled
            .iter()
            .filter(|request| is_settled(request))
            .for_each(|request| self.settle(request));
    }

    /// Records a private table as it is served, so that later names and versions of it are known as its kin.
    pub fn register(&self, lineage: &Lineage) -> Result<()> {
        let mut books = lock(&self.books);
        if !books.lineages.contains(lineage) {
            books.store.add([(json_text(&("lineage", lineage)), 1)])?;
            books.lineages.push(lineage.clone());
        }
        Ok(())
    }

    /// Charges one query to each of `fields`, or to none.
    pub fn charge_columns(
        &self,
        caller: &Caller,
        dataset: &str,
        limits: &Caps,
        fields: &[&Field],
    ) -> Result<Charge, Refusal> {
        let agent = caller.agent().to_string();
        let each = |books: &Books, field: &Field| {
            let key = column_key(dataset, &agent, field);
            let [spent, credited] = books.balance([key.clone()]);
            match limits.queries(field.tier).saturating_add(credited) {
                limit if spent >= limit => Err(Refusal::ColumnSpent {
                    column: field.name.clone(),
                    tier: field.tier,
                    limit,
                }),
                _ => Ok((key, 1)),
            }
        };
        self.charge(caller, |books| {
            fields.iter().map(|field| each(books, field)).collect()
        })
    }

    /// Charges `asked` to the agent and to the table, or to neither.
    pub fn charge_privacy(
        &self,
        caller: &Caller,
        lineage: &Lineage,
        limits: &Caps,
        asked: Cost,
    ) -> Result<Charge, Refusal> {
        self.charge(caller, |books| {
            let mut amounts = Vec::new();
            for (whose, payer) in [("your", Some(caller.agent())), ("the dataset's", None)] {
                let left = books.privacy_left(payer, lineage, limits);
                if asked.micro_epsilon > left.micro_epsilon || asked.pico_delta > left.pico_delta {
                    return Err(Refusal::PrivacySpent { whose, left, asked });
                }
                amounts.extend(
                    privacy_keys(lineage, &payer_name(payer))
                        .into_iter()
                        .zip([asked.micro_epsilon, asked.pico_delta]),
                );
            }
            Ok(amounts)
        })
    }

    pub fn columns_left(
        &self,
        agent: PeerId,
        dataset: &str,
        limits: &Caps,
        fields: &[Field],
    ) -> Budget {
        let uses = self.column_use(agent, dataset, limits, fields);
        Budget {
            columns: uses
                .into_iter()
                .map(|used| (used.name, used.left as u64))
                .collect(),
            ..Budget::default()
        }
    }

    pub fn privacy_left(&self, agent: PeerId, lineage: &Lineage, limits: &Caps) -> Budget {
        let books = lock(&self.books);
        let [own, shared] =
            [Some(agent), None].map(|payer| books.privacy_left(payer, lineage, limits));
        Budget {
            columns: BTreeMap::new(),
            epsilon: Some(own.epsilon()),
            delta: Some(own.delta()),
            dataset_epsilon: Some(shared.epsilon()),
            dataset_delta: Some(shared.delta()),
        }
    }

    /// Lets the fit that `_paid` bought go on for more rounds under `ticket`.
    pub fn open_fit(&self, caller: &Caller, _paid: &Charge, ticket: String) {
        let mut books = lock(&self.books);
        let fits = books.fits.entry(caller.agent()).or_default();
        if fits.len() >= MAX_FITS_PER_AGENT {
            fits.remove(0);
        }
        fits.push((ticket, Instant::now(), FIT_ROUNDS - 1));
    }

    pub fn has_fit(&self, agent: PeerId, ticket: &str) -> bool {
        lock(&self.books).rounds_left(agent, ticket).is_some()
    }

    pub fn resume_fit(&self, caller: &Caller, ticket: &str) -> Result<Charge, Refusal> {
        if self.free {
            return Ok(Charge(()));
        }
        let mut books = lock(&self.books);
        let rounds = books.rounds_left(caller.agent(), ticket).ok_or_else(|| {
            Error::invalid(
                "this fit is unknown, or has used its rounds or its time; run the query again",
            )
        })?;
        *rounds -= 1;
        Ok(Charge(()))
    }

    fn charge(
        &self,
        caller: &Caller,
        price: impl FnOnce(&Books) -> Result<Vec<(String, u64)>, Refusal>,
    ) -> Result<Charge, Refusal> {
        if self.free {
            return Ok(Charge(()));
        }
        let mut books = lock(&self.books);
        let request = caller.request();
        // The node died between this request's charge and its outcome. That buys one more try, and no third.
        if request.is_some_and(|request| books.store.redeem(request)) {
            return self.write(&mut books, Vec::new()).map(Charge);
        }
        let amounts = price(&books)?;
        if let Some(request) = request.filter(|_| !amounts.is_empty() && !books.broken) {
            books.store.open_request(request);
        }
        self.write(&mut books, amounts).map(Charge)
    }

    fn write(&self, books: &mut Books, amounts: Vec<(String, u64)>) -> Result<(), Refusal> {
        // After a failed write, what is on disk is unknown. Only a restart finds out.
        if books.broken {
            return Err(Refusal::fault(
                "the budget ledger failed earlier; mend the disk and restart the node",
            ));
        }
        match books.store.add(amounts) {
            Ok(()) => Ok(()),
            Err(error) if self.carry_on_in_memory => {
                tracing::error!(
                    "{error}. Budgets are now counted in memory only, and a restart forgets what is charged from here on"
                );
                books.store.leave_disk();
                Ok(())
            }
            Err(error) => {
                books.broken = true;
                Err(Refusal::fault(error))
            }
        }
    }
}

impl Books {
    fn rounds_left(&mut self, agent: PeerId, ticket: &str) -> Option<&mut u32> {
        let fit = self
            .fits
            .get_mut(&agent)?
            .iter_mut()
            .find(|(known, ..)| known == ticket);
        fit.filter(|(_, start, rounds)| start.elapsed() < FIT_LIFE && *rounds > 0)
            .map(|(.., rounds)| rounds)
    }

    /// What was spent under `keys`, and what the steward has added.
    fn balance(&self, keys: impl IntoIterator<Item = String>) -> [u64; 2] {
        keys.into_iter().fold([0u64; 2], |[spent, credited], key| {
            [
                spent.saturating_add(self.store.get(&key)),
                credited.saturating_add(self.store.get(&credit_key(&key))),
            ]
        })
    }

    /// The balances of epsilon and of delta, of one agent or of all together.
    fn privacy_balance(&self, payer: Option<PeerId>, lineage: &Lineage) -> [[u64; 2]; 2] {
        let keys: Vec<_> = lineage
            .kin(&self.lineages)
            .iter()
            .map(|lineage| privacy_keys(lineage, &payer_name(payer)))
            .collect();
        [0, 1].map(|unit| self.balance(keys.iter().map(|keys| keys[unit].clone())))
    }

    fn privacy_left(&self, payer: Option<PeerId>, lineage: &Lineage, limits: &Caps) -> Cost {
        let cap = match payer {
            Some(_) => Cost::new(limits.epsilon_per_agent, limits.delta_per_agent),
            None => Cost::new(limits.epsilon, limits.delta),
        };
        let left = |cap: u64, [spent, credited]: [u64; 2]| {
            cap.saturating_add(credited).saturating_sub(spent)
        };
        let [epsilon, delta] = self.privacy_balance(payer, lineage);
        Cost {
            micro_epsilon: left(cap.micro_epsilon, epsilon),
            pico_delta: left(cap.pico_delta, delta),
        }
    }
}

fn column_key(dataset: &str, agent: &str, field: &Field) -> String {
    json_text(&("column", dataset, agent, &field.name))
}

fn credit_key(key: &str) -> String {
    format!("{CREDIT}{key}")
}

fn payer_name(payer: Option<PeerId>) -> String {
    payer.map_or("*".into(), |agent| agent.to_string())
}

fn privacy_keys(lineage: &Lineage, payer: &str) -> [String; 2] {
    ["epsilon", "delta"].map(|unit| json_text(&(unit, lineage, payer)))
}

#[cfg(test)]
mod tests;

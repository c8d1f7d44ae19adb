//! The ledger as a query meets it: a charge is on disk before the run, or there is no run.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use libp2p::PeerId;

use super::books::{Books, units};
use super::fits::Fits;
use super::keys;
use super::lineage::Lineage;
use super::store::Found;
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::base::policy::{Caps, Cost};
use crate::base::schema::{Field, Schema};
use crate::base::util::lock;
use crate::node::admission::Caller;
use crate::node::audit::Counters;
use crate::node::refusal::Refusal;
use crate::protocol::budget::Budget;
use crate::stats::FIT_ROUNDS;

/// Proof that one run is paid for, on disk. It is never refunded.
pub struct Charge(Counters);

pub struct Ledger {
    pub(super) books: Mutex<Books>,
    fits: Mutex<Fits>,
    /// After a failed write, what is on disk is unknown. Only a restart finds out.
    failure: OnceLock<Error>,
    carry_on_in_memory: bool,
    /// Nothing that runs under it leaves this machine.
    free: bool,
}

impl Charge {
    /// The counters that it raised, for the run's audit entry.
    pub fn counters(&self) -> &Counters {
        &self.0
    }
}

impl Ledger {
    /// The caller has seen that nothing is wrong with what was `found`.
    pub fn open(home: &Home, mut found: Found, carry_on_in_memory: bool) -> Result<Self> {
        Ok(Self {
            books: Mutex::new(Books::new(found.store(home)?)),
            carry_on_in_memory,
            ..Self::scratch()
        })
    }

    /// A ledger for rehearsals and replays, on which everything is free.
    pub fn free() -> Self {
        Self {
            free: true,
            ..Self::scratch()
        }
    }

    /// An empty one, in memory.
    pub fn scratch() -> Self {
        Self {
            books: Mutex::default(),
            fits: Mutex::default(),
            failure: OnceLock::new(),
            carry_on_in_memory: false,
            free: false,
        }
    }

    /// Why it could not be written, if that has happened.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Notes that a paid request has had its outcome, so that no restart lets it run again free.
    pub fn settle(&self, request: &str) {
        lock(&self.books).store.settle(request);
    }

    pub fn settle_where(&self, is_settled: impl Fn(&str) -> bool) {
        let unsettled = lock(&self.books).store.unsettled();
        for request in unsettled {
            if is_settled(&request) {
                self.settle(&request);
            }
        }
    }

    /// Records a private table as it is served, so that later names and versions of it are known
    /// as its kin. Gives the counter that says so.
    pub fn register(&self, lineage: &Lineage) -> Result<Counters> {
        lock(&self.books).register(lineage)?;
        Ok([(keys::lineage(lineage), 1)].into())
    }

    /// Charges one query to each of `fields`, or to none.
    pub fn charge_columns(
        &self,
        caller: &Caller,
        dataset: &str,
        limits: &Caps,
        fields: &[&Field],
    ) -> Result<Charge, Refusal> {
        self.charge(caller, |books| {
            let mut amounts = Vec::new();
            for field in fields {
                let key = keys::column(dataset, caller.agent(), &field.name);
                let balance = books.balance(&key);
                let cap = limits.queries(field.budget_tier());
                if balance.left(cap) == 0 {
                    return Err(Refusal::ColumnSpent {
                        column: field.name.clone(),
                        tier: field.budget_tier(),
                        limit: cap.saturating_add(balance.credited),
                    });
                }
                amounts.push((key, 1));
            }
            Ok(amounts)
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
                for (unit, amount) in units(asked) {
                    amounts.push((keys::privacy(unit, lineage, payer), amount));
                }
            }
            Ok(amounts)
        })
    }

    pub fn columns_left(
        &self,
        agent: PeerId,
        dataset: &str,
        limits: &Caps,
        schema: &Schema,
    ) -> Budget {
        let books = lock(&self.books);
        let mut budget = Budget::default();
        for field in schema.all() {
            let balance = books.balance(&keys::column(dataset, agent, &field.name));
            budget.columns.insert(
                field.name.clone(),
                balance.left(limits.queries(field.budget_tier())),
            );
        }
        budget
    }

    pub fn privacy_left(&self, agent: PeerId, lineage: &Lineage, limits: &Caps) -> Budget {
        let books = lock(&self.books);
        let own = books.privacy_left(Some(agent), lineage, limits);
        let shared = books.privacy_left(None, lineage, limits);
        Budget {
            columns: BTreeMap::new(),
            epsilon: Some(own.epsilon()),
            delta: Some(own.delta()),
            dataset_epsilon: Some(shared.epsilon()),
            dataset_delta: Some(shared.delta()),
            trusted: false,
        }
    }

    /// Lets the fit that `_paid` bought go on for more rounds under `ticket`.
    pub fn open_fit(&self, caller: &Caller, _paid: &Charge, ticket: String) {
        lock(&self.fits).open(caller.agent(), ticket, FIT_ROUNDS - 1);
    }

    /// Makes the next step of a pooled study free, once.
    pub fn open_step(&self, caller: &Caller, _paid: &Charge, ticket: String) {
        lock(&self.fits).open(caller.agent(), ticket, 1);
    }

    pub fn has_fit(&self, agent: PeerId, ticket: &str) -> bool {
        lock(&self.fits).rounds_left(agent, ticket).is_some()
    }

    pub fn resume_fit(&self, caller: &Caller, ticket: &str) -> Result<Charge, Refusal> {
        if !self.free {
            let mut fits = lock(&self.fits);
            let rounds = fits.rounds_left(caller.agent(), ticket).ok_or_else(|| {
                Error::invalid("this fit is unknown, or has used its rounds; run the query again")
            })?;
            *rounds -= 1;
        }
        Ok(Charge(Counters::new()))
    }

    fn charge(
        &self,
        caller: &Caller,
        price: impl FnOnce(&Books) -> Result<Vec<(String, u64)>, Refusal>,
    ) -> Result<Charge, Refusal> {
        if self.free {
            return Ok(Charge(Counters::new()));
        }
        let mut books = lock(&self.books);
        self.check().map_err(Refusal::fault)?;
        let request = caller.request();
        // If the node died between this request's charge and its outcome, that charge buys one
        // more try, and no third.
        let is_paid = request.is_some_and(|request| books.store.redeem(request));
        let amounts = if is_paid { Vec::new() } else { price(&books)? };
        if let Some(request) = request.filter(|_| !amounts.is_empty()) {
            books.store.open_request(request);
        }
        let raised = books.store.after(&amounts);
        let queued = books.store.add_unwritten(amounts);
        // Charges that come in while the disk is busy then share its next write.
        drop(books);
        if let Err(error) = queued.wait() {
            let mut books = lock(&self.books);
            self.fail(&mut books, error).map_err(Refusal::fault)?;
        }
        Ok(Charge(raised))
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.failure() {
            Some(cause) if !self.carry_on_in_memory => Err(Error::local(format!(
                "the budget ledger failed earlier: {cause}. Then restart the node"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn write(&self, books: &mut Books, amounts: Vec<(String, u64)>) -> Result<()> {
        let written = books.store.add(amounts);
        written.or_else(|error| self.fail(books, error))
    }

    /// Notes a failed write, and gives its error unless the steward chose to go on in memory.
    fn fail(&self, books: &mut Books, error: Error) -> Result<()> {
        _ = self.failure.set(error.clone());
        if !self.carry_on_in_memory {
            return Err(error);
        }
        tracing::error!(
            "{error}. Budgets are now counted in memory only, and a restart forgets each charge \
             that the audit log lacks too"
        );
        books.store.leave_disk();
        Ok(())
    }
}

//! Counters that only grow, kept on disk and mirrored in memory.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::disk::{self, Batch, Database, Disk, FOLDER, Queued};
use crate::base::error::{Error, Result};
use crate::base::keys::Home;
use crate::node::audit::Counters;

#[derive(Default)]
pub struct Store {
    counts: Counters,
    total: u128,
    disk: Option<Arc<Disk>>,
    /// Requests that an earlier process left open.
    unsettled: HashSet<String>,
    /// Those that this one has open.
    open_now: HashSet<String>,
    /// Requests to open and to settle, which go to disk with the next counters.
    pending: HashMap<String, Request>,
    /// One of those may not be put off.
    urgent: bool,
}

enum Request {
    Open,
    Settled,
}

/// The ledger as it was found in a home.
pub struct Found {
    database: Option<Database>,
    /// The least that its counters must add up to, if that is known.
    pub mark: Option<u128>,
    /// What is wrong with its files.
    pub damage: Option<String>,
}

impl Found {
    /// The caller holds the home's lock.
    pub fn in_home(home: &Home) -> Result<Self> {
        let mark = disk::read_mark(home)?;
        let mut found = Self {
            database: None,
            mark,
            damage: None,
        };
        if !home.path(FOLDER).exists() {
            if mark > Some(0) {
                found.damage = Some("its folder is missing".into());
            }
            return Ok(found);
        }
        match Database::open(home)? {
            Err(damage) => found.damage = Some(damage),
            Ok(database) => {
                if mark.is_none() {
                    found.damage = Some("ledger.mark is missing or unreadable".into());
                } else if Some(disk::total(&database.counts)) < mark {
                    found.damage = Some("it has lost charges".into());
                }
                found.database = Some(database);
            }
        }
        Ok(found)
    }

    /// The counters that could be read, or `None` if no database could.
    pub fn counters(&self) -> Option<&Counters> {
        self.database.as_ref().map(|database| &database.counts)
    }

    /// Raises the counters to `least`, in a new database if need be. Says where one that cannot be
    /// read was set aside.
    pub fn raise(&mut self, home: &Home, least: &Counters) -> Result<Option<PathBuf>> {
        let mut aside = None;
        if self.database.is_none() {
            aside = home.set_aside(FOLDER)?;
        }
        let mut store = self.store(home)?;
        let amounts: Vec<_> = least
            .iter()
            .map(|(key, count)| (key.clone(), count.saturating_sub(store.get(key))))
            .collect();
        store.add(amounts)?;
        disk::write_mark(home, store.total)?;
        if let Some(database) = &mut self.database {
            database.counts = store.counts;
        }
        Ok(aside)
    }

    pub(super) fn store(&mut self, home: &Home) -> Result<Store> {
        if self.mark.is_none() {
            disk::write_mark(home, 0)?;
            self.mark = Some(0);
        }
        let database = match self.database.take() {
            Some(database) => database,
            None => Database::open(home)?
                .map_err(|why| Error::local(format!("cannot start the budget ledger: {why}")))?,
        };
        let database = self.database.insert(database);
        Ok(Store {
            disk: Some(Arc::new(database.disk(home)?)),
            unsettled: database.open_requests.clone(),
            ..Store::in_memory(database.counts.clone())
        })
    }
}

impl Store {
    pub fn in_memory(counts: Counters) -> Self {
        Self {
            total: disk::total(&counts),
            counts,
            ..Self::default()
        }
    }

    pub fn get(&self, key: &str) -> u64 {
        self.counts.get(key).copied().unwrap_or(0)
    }

    pub fn counts(&self) -> &Counters {
        &self.counts
    }

    pub fn unsettled(&self) -> Vec<String> {
        self.unsettled.iter().cloned().collect()
    }

    pub fn open_request(&mut self, request: &str) {
        self.open_now.insert(request.into());
        self.pending.insert(request.into(), Request::Open);
    }

    pub fn settle(&mut self, request: &str) {
        if self.unsettled.remove(request) | self.open_now.remove(request) {
            self.pending.insert(request.into(), Request::Settled);
        }
    }

    /// Whether an earlier process left `request` open. The next write settles it.
    pub fn redeem(&mut self, request: &str) -> bool {
        let open = self.unsettled.contains(request);
        if open {
            self.settle(request);
            self.urgent = true;
        }
        open
    }

    /// The counters that `amounts` would raise, as they would then stand.
    pub fn after(&self, amounts: &[(String, u64)]) -> Counters {
        let mut raised = Counters::new();
        for (key, amount) in amounts.iter().filter(|(_, amount)| *amount > 0) {
            let count = raised.entry(key.clone()).or_insert_with(|| self.get(key));
            *count = count.saturating_add(*amount);
        }
        raised
    }

    /// Adds to several counters at once. Memory has the new counts even if the disk fails.
    pub fn add(&mut self, amounts: Vec<(String, u64)>) -> Result<()> {
        self.add_unwritten(amounts).wait()
    }

    /// Like [`add`](Self::add), but the caller waits for the disk, and can let go of the store
    /// first.
    pub fn add_unwritten(&mut self, amounts: Vec<(String, u64)>) -> Queued {
        let raised = self.after(&amounts);
        if raised.is_empty() && !self.urgent {
            return Queued::default();
        }
        self.urgent = false;
        let mut batch = Batch::default();
        for (key, count) in raised {
            batch.set(&key, count);
            let before = self.counts.insert(key, count).unwrap_or(0);
            self.total += u128::from(count - before);
        }
        for (request, state) in self.pending.drain() {
            match state {
                Request::Open => batch.open(&request),
                Request::Settled => batch.settle(&request),
            }
        }
        match &self.disk {
            Some(disk) => disk.queue(batch, self.total),
            None => Queued::default(),
        }
    }

    /// Goes on in memory alone.
    pub fn leave_disk(&mut self) {
        self.disk = None;
    }

    #[cfg(test)]
    pub fn break_disk(&mut self) {
        let disk = self.disk.as_mut().and_then(Arc::get_mut);
        disk.expect("on disk, and idle").break_it();
    }
}

//! Counters that only grow, kept in sled and mirrored in memory.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use crate::base::error::{Code, Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{Counter, create_file, read_limited};

const MARK: Counter = Counter {
    format: "liop-ledger-1",
    digits: 39,
};
/// Starts the key of a request that is paid for, and has had no outcome yet.
const OPEN: &str = "open ";

#[derive(Default)]
pub struct Store {
    counts: HashMap<String, u64>,
    total: u128,
    disk: Option<Disk>,
    /// Requests that an earlier process left open.
    unsettled: HashSet<String>,
    /// Those that this one has open.
    open_now: HashSet<String>,
    /// Requests to open and to settle, which go to disk with the next counters.
    marks: HashMap<String, bool>,
    /// A mark is waiting that may not be put off.
    urgent: bool,
}

struct Disk {
    db: sled::Db,
    /// sled's own flush does not survive a power cut, so its file is synced too.
    file: File,
    /// sled drops a damaged tail in silence. The sum of all counters, kept apart from it, shows the loss.
    mark: File,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let (folder, mark) = (home.path("ledger"), home.path("ledger.mark"));
        let damaged = |what: String| {
            Error::local(format!(
                "the budget ledger {} is damaged ({what}). Restore it and ledger.mark from a backup; removing both gives every agent a full budget",
                folder.display()
            ))
        };
        if !folder.exists() {
            match create_file(&mark, MARK.text(0).as_bytes()) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.context("cannot start the budget ledger")?,
            }
        }
        let expected = read_limited(&mark, 128)
            .ok()
            .and_then(|bytes| MARK.read(&bytes));
        let expected = expected.ok_or_else(|| {
            damaged("ledger.mark is missing, unreadable or from a later release".into())
        })?;
        let settings = sled::Config::new()
            .path(&folder)
            .flush_every_ms(None)
            .cache_capacity(8 << 20);
        let db = settings.open().map_err(|error| match error {
            sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
                Error::new(
                    Code::Busy,
                    format!(
                        "another node is using {}; stop it, or give this one its own --home",
                        folder.display()
                    ),
                )
            }
            other => damaged(other.to_string()),
        })?;
        let (mut counts, mut unsettled) = (HashMap::new(), HashSet::new());
        for entry in db.iter() {
            let (key, value) = entry.map_err(|error| damaged(error.to_string()))?;
            let (Ok(key), Ok(value)) = (String::from_utf8(key.to_vec()), value.as_ref().try_into())
            else {
                return Err(damaged("an entry is unreadable".into()));
            };
            match key.strip_prefix(OPEN) {
                Some(request) => _ = unsettled.insert(request.to_owned()),
                None => _ = counts.insert(key, u64::from_be_bytes(value)),
            }
        }
        let total = counts.values().map(|&count| u128::from(count)).sum();
        if total < expected {
            return Err(damaged("it has lost charges".into()));
        }
        let opened = File::open(folder.join("db")).and_then(|file| {
            File::open(&folder)?.sync_all()?;
            File::open(home.path("."))?.sync_all()?;
            Ok(Disk {
                db,
                file,
                mark: OpenOptions::new().write(true).open(&mark)?,
            })
        });
        Ok(Self {
            counts,
            total,
            unsettled,
            disk: Some(opened.context("cannot open the budget ledger")?),
            ..Self::default()
        })
    }

    pub fn get(&self, key: &str) -> u64 {
        self.counts.get(key).copied().unwrap_or(0)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.counts.keys().map(String::as_str)
    }

    pub fn unsettled(&self) -> Vec<String> {
        self.unsettled.iter().cloned().collect()
    }

    pub fn open_request(&mut self, request: &str) {
        self.open_now.insert(request.into());
        self.marks.insert(request.into(), true);
    }

    pub fn settle(&mut self, request: &str) {
        if self.unsettled.remove(request) | self.open_now.remove(request) {
            self.marks.insert(request.into(), false);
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

    /// Adds to several counters at once. Memory has the new counts even if the disk fails.
    pub fn add(&mut self, amounts: impl IntoIterator<Item = (String, u64)>) -> Result<()> {
        let mut batch = sled::Batch::default();
        let before = self.total;
        for (key, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0) {
            let amount = amount.min(u64::MAX - self.get(&key));
            let count = self.get(&key) + amount;
            batch.insert(key.as_bytes(), &count.to_be_bytes());
            self.counts.insert(key, count);
            self.total += u128::from(amount);
        }
        if self.total == before && !std::mem::take(&mut self.urgent) {
            return Ok(());
        }
        for (request, open) in self.marks.drain() {
            let key = format!("{OPEN}{request}").into_bytes();
            if open {
                batch.insert(key, &[0; 8])
            } else {
                batch.remove(key)
            }
        }
        let Some(disk) = &self.disk else {
            return Ok(());
        };
        let write = || -> sled::Result<()> {
            disk.db.apply_batch(batch)?;
            disk.db.flush()?;
            disk.file.sync_data()?;
            // A mark that lags is still a true lower bound, so it needs no sync.
            Ok(disk
                .mark
                .write_all_at(MARK.text(self.total).as_bytes(), 0)?)
        };
        write().context("cannot write the budget ledger")
    }

    /// Goes on in memory alone.
    pub fn leave_disk(&mut self) {
        self.disk = None;
    }

    #[cfg(test)]
    pub fn break_disk(&mut self) {
        let disk = self.disk.as_mut().expect("on disk");
        disk.mark = disk.file.try_clone().expect("a read-only handle");
    }
}

//! The ledger's files: a sled database, and beside it a mark that shows when that has lost charges.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::base::error::Result;
use crate::base::keys::{Home, OnDisk, sync_folder};
use crate::base::util::{Counter, lock, read_limited, replace_file};
use crate::node::audit::Counters;

pub const FOLDER: &str = "ledger";
const MARK_FILE: &str = "ledger.mark";
const MARK: Counter = Counter {
    format: "liop-ledger-1",
    digits: 39,
};
/// Starts the key of a request that is paid for, and has had no outcome yet.
const OPEN: &str = "open ";

/// A database that could be read.
pub struct Database {
    db: sled::Db,
    closer: Arc<Closer>,
    pub counts: Counters,
    pub open_requests: HashSet<String>,
}

pub struct Disk {
    db: sled::Db,
    _closer: Arc<Closer>,
    folder: PathBuf,
    /// sled's own flush does not survive a power cut, so its file is synced too.
    file: File,
    /// sled drops a damaged tail in silence. The sum of all counters, kept apart, shows the loss.
    mark: File,
    queue: Mutex<Queue>,
    /// How many batches are on disk. It is held during a write, so that those who wait share the
    /// next. After a failure, what is on disk is unknown, and nothing more is written.
    written: Mutex<Result<u64>>,
}

#[derive(Default)]
struct Queue {
    /// All the changes that no write has taken yet.
    changes: Batch,
    /// How many batches were ever queued.
    batches: u64,
    /// What the counters add up to with all of those.
    total: u128,
}

/// A batch that is on its way to the disk. The default is one that needs no disk.
#[derive(Default)]
#[must_use = "nothing is on disk until it is waited for"]
pub struct Queued(Option<(Arc<Disk>, u64)>);

/// Holds the last handle of the database, so it must follow any other in its struct. sled panics
/// if the sync fails as it closes, and that must not hide the error that led to the closing.
struct Closer(Option<sled::Db>);

/// Changes that reach the disk together. A key with no count is removed.
#[derive(Default)]
pub struct Batch(HashMap<String, Option<u64>>);

impl Database {
    /// Opens the database, or makes one. The inner error is damage, and the outer is the disk's.
    pub fn open(home: &Home) -> Result<Result<Self, String>> {
        let folder = home.path(FOLDER);
        remove_unfinished_snapshots(&folder).on_disk("write", &folder)?;
        let settings = sled::Config::new()
            .path(&folder)
            .flush_every_ms(None)
            .cache_capacity(8 << 20);
        let Ok(opened) = catch_unwind(AssertUnwindSafe(|| settings.open().and_then(Self::read)))
        else {
            return Ok(Err("sled cannot read it".into()));
        };
        match opened {
            Ok(database) => Ok(Ok(database)),
            // sled gives a lock that is held no kind of its own.
            Err(sled::Error::Io(cause))
                if cause.kind() == ErrorKind::Other && is_locked(&folder) =>
            {
                Err(home.in_use())
            }
            Err(sled::Error::Io(cause)) if !is_damage(&cause) => {
                Err(cause).on_disk("open", &folder)
            }
            Err(damage) => Ok(Err(damage.to_string())),
        }
    }

    fn read(db: sled::Db) -> sled::Result<Self> {
        let mut counts = Counters::new();
        let mut open_requests = HashSet::new();
        for entry in db.iter() {
            let (key, value) = entry?;
            let (Ok(key), Ok(value)) = (str::from_utf8(&key), value.as_ref().try_into()) else {
                return Err(
                    io::Error::new(ErrorKind::InvalidData, "an entry is unreadable").into(),
                );
            };
            if let Some(request) = key.strip_prefix(OPEN) {
                open_requests.insert(request.to_owned());
            } else {
                counts.insert(key.to_owned(), u64::from_be_bytes(value));
            }
        }
        Ok(Self {
            closer: Arc::new(Closer(Some(db.clone()))),
            db,
            counts,
            open_requests,
        })
    }

    pub fn disk(&self, home: &Home) -> Result<Disk> {
        let folder = home.path(FOLDER);
        let mark = home.path(MARK_FILE);
        sync_folder(&folder)?;
        sync_folder(&home.path(""))?;
        Ok(Disk {
            db: self.db.clone(),
            _closer: Arc::clone(&self.closer),
            file: File::open(folder.join("db")).on_disk("read", &folder)?,
            mark: OpenOptions::new()
                .write(true)
                .open(&mark)
                .on_disk("write", &mark)?,
            folder,
            queue: Mutex::default(),
            written: Mutex::new(Ok(0)),
        })
    }
}

impl Disk {
    /// With `batch`, the counters add up to `total`. Batches reach the disk in this order.
    pub fn queue(self: &Arc<Self>, batch: Batch, total: u128) -> Queued {
        let mut queue = lock(&self.queue);
        queue.changes.0.extend(batch.0);
        queue.batches += 1;
        queue.total = total;
        Queued(Some((Arc::clone(self), queue.batches)))
    }

    fn write_through(&self, batch: u64) -> Result<()> {
        let mut written = lock(&self.written);
        if written.clone()? >= batch {
            return Ok(());
        }
        let mut queue = lock(&self.queue);
        let taken = Queue {
            changes: std::mem::take(&mut queue.changes),
            ..*queue
        };
        drop(queue);
        let outcome = self.write(taken.changes, taken.total);
        *written = outcome.clone().map(|()| taken.batches);
        outcome
    }

    fn write(&self, changes: Batch, total: u128) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, count) in changes.0 {
            match count {
                Some(count) => batch.insert(key.as_bytes(), &count.to_be_bytes()),
                None => batch.remove(key.as_bytes()),
            }
        }
        let flushed = self.db.apply_batch(batch).and_then(|()| self.db.flush());
        flushed
            .map_err(io::Error::from)
            .and_then(|_| self.file.sync_data())
            // A mark that lags is still a true lower bound, so it needs no sync.
            .and_then(|()| self.mark.write_all_at(MARK.text(total).as_bytes(), 0))
            .on_disk("write", &self.folder)
    }

    #[cfg(test)]
    pub fn break_it(&mut self) {
        self.mark = self.file.try_clone().expect("a read-only handle");
    }
}

impl Queued {
    /// Returns once the batch is on disk.
    pub fn wait(self) -> Result<()> {
        match self.0 {
            Some((disk, batch)) => disk.write_through(batch),
            None => Ok(()),
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        _ = catch_unwind(AssertUnwindSafe(|| drop(self.0.take())));
    }
}

impl Batch {
    pub fn set(&mut self, key: &str, count: u64) {
        self.0.insert(key.into(), Some(count));
    }

    pub fn open(&mut self, request: &str) {
        self.set(&format!("{OPEN}{request}"), 0);
    }

    pub fn settle(&mut self, request: &str) {
        self.0.insert(format!("{OPEN}{request}"), None);
    }
}

/// The sum that the mark holds.
pub fn total(counters: &Counters) -> u128 {
    counters.values().map(|&count| u128::from(count)).sum()
}

/// What the mark says, unless it is missing or damaged.
pub fn read_mark(home: &Home) -> Result<Option<u128>> {
    let path = home.path(MARK_FILE);
    let lost = [ErrorKind::NotFound, ErrorKind::FileTooLarge];
    match read_limited(&path, 128) {
        Err(cause) if lost.contains(&cause.kind()) => Ok(None),
        read => Ok(MARK.read(&read.on_disk("read", &path)?)),
    }
}

pub fn write_mark(home: &Home, total: u128) -> Result<()> {
    let path = home.path(MARK_FILE);
    replace_file(&path, MARK.text(total).as_bytes()).on_disk("write", &path)
}

/// A full disk or a kill while sled opens leaves a `snap.*.generating`, which it would take for its
/// newest snapshot, and call corrupt. The caller holds the home's lock.
fn remove_unfinished_snapshots(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    for file in fs::read_dir(folder)? {
        let path = file?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "generating")
        {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn is_damage(cause: &io::Error) -> bool {
    use ErrorKind::{InvalidData, IsADirectory, NotADirectory, NotFound, UnexpectedEof};
    matches!(
        cause.kind(),
        InvalidData | IsADirectory | NotADirectory | NotFound | UnexpectedEof
    )
}

/// Whether a process that does not know the home's lock has the database open.
fn is_locked(folder: &Path) -> bool {
    File::open(folder.join("db"))
        .is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
}

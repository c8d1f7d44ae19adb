//! The log as a node writes it: many threads add entries, and share their syncs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use serde_json::{Value, json};

use super::entry::{Event, Hashed, Kept, Kind, Link};
use super::folder::{Folder, HEAD};
use super::index;
use super::quota::{self, Quota, Quotas};
use super::tip::{self, Tip};
use super::totals::Totals;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::{Home, Identity, OnDisk, sync_folder};
use crate::base::util::lock;

pub struct Audit {
    pub folder: Folder,
    signer: Identity,
    head: File,
    tip: Mutex<Tip>,
    /// The entries that are on disk. Held during a sync, so that those who wait share the next.
    synced: Mutex<u64>,
    /// Why it takes no more requests: they would be charged, and never answered.
    failure: OnceLock<Error>,
    /// After a failed sync, what is on disk is unknown. Only a restart finds out.
    failed_sync: OnceLock<Error>,
    quotas: Mutex<Quotas>,
}

impl Audit {
    /// The caller holds the home's lock, so there is one writer.
    pub fn open(home: &Home) -> Result<Self> {
        let folder = Folder::of(&home.path(""));
        let signer = home.identity()?;
        if !folder.path().exists() {
            tip::create(home, |_| Ok(None))?;
        }
        Ok(Self {
            tip: Mutex::new(Tip::open(home, &folder, &signer)?),
            head: tip::open_to_write(&folder.head())?,
            folder,
            signer,
            synced: Mutex::new(0),
            failure: OnceLock::new(),
            failed_sync: OnceLock::new(),
            quotas: Mutex::new(Quotas::new()),
        })
    }

    /// Whether the home shows, apart from the log, that an entry of version 2 was written.
    pub fn has_marked(home: &Home) -> bool {
        tip::marked(home).is_some()
    }

    /// Adds an entry, and gives its hash once it is on disk.
    pub fn record(&self, event: Event, quota: Option<Quota>) -> Result<String> {
        let link = self.append(event, quota)?;
        self.sync(link.seq)?;
        Ok(link.hash)
    }

    /// Adds an entry, and works on its hash while the disk is busy. The outcome is given once the
    /// entry is on disk.
    pub fn record_while<T>(
        &self,
        event: Event,
        quota: Option<Quota>,
        work: impl FnOnce(String) -> T,
    ) -> Result<T> {
        let Link { seq, hash } = self.append(event, quota)?;
        let outcome = std::thread::scope(|threads| {
            // If another request is syncing, the next sync serves several, and a thread would
            // only cost time. A failure shows again in the sync below.
            if self.synced.try_lock().is_ok() {
                _ = std::thread::Builder::new().spawn_scoped(threads, || self.sync(seq));
            }
            work(hash)
        });
        self.sync(seq)?;
        Ok(outcome)
    }

    /// Adds an entry for a request that cost nothing, or only counts it once its quota is spent.
    /// It does not sync.
    pub fn mention(&self, event: Event, quota: Quota) {
        let outcome = event.outcome.clone();
        if !self.has_room(quota) || self.append(event, Some(quota)).is_err() {
            self.count_unrecorded(outcome);
        }
    }

    /// States `totals` in place of what the entries so far add up to. No request may be in hand.
    pub fn checkpoint(&self, outcome: &str, detail: Option<Value>, totals: Totals) -> Result<()> {
        let (event, _) = totals.checkpoint(outcome, detail, &self.folder)?;
        self.record(event, None)?;
        lock(&self.tip).totals = totals;
        Ok(())
    }

    pub fn with_totals<T>(&self, look: impl FnOnce(&Totals) -> T) -> T {
        look(&lock(&self.tip).totals)
    }

    pub fn count_unrecorded(&self, outcome: String) {
        *lock(&self.quotas).unrecorded.entry(outcome).or_default() += 1;
    }

    /// Writes how many requests got no entry since the last call.
    pub fn sum_up(&self) {
        let counts = lock(&self.quotas).unrecorded.clone();
        if counts.is_empty() || !self.disk_has_room() {
            return;
        }
        let event = Event {
            kind: Kind::Unrecorded,
            outcome: "counted".into(),
            detail: Some(json!(counts)),
            ..Event::default()
        };
        if self.record(event, None).is_ok() {
            lock(&self.quotas).unrecorded.retain(|outcome, count| {
                *count = count.saturating_sub(counts.get(outcome).copied().unwrap_or(0));
                *count > 0
            });
        }
    }

    pub fn has_room(&self, quota: Quota) -> bool {
        lock(&self.quotas).has_room(quota, Instant::now()) && self.disk_has_room()
    }

    pub fn disk_has_room(&self) -> bool {
        quota::disk_has_room(self.folder.path())
    }

    /// What a stranger is told when there is no room for its entry.
    pub fn no_room_for_strangers(&self) -> Error {
        let cause = if self.disk_has_room() {
            "this node has answered strangers enough for today"
        } else {
            "this node's disk is nearly full, so it answers only agents that are named"
        };
        Error::new(
            Code::Busy,
            format!("{cause}; ask its steward to allow your PeerID"),
        )
    }

    pub fn keep(&self, bytes: &[u8], quota: Option<Quota>) -> Result<Kept> {
        let kept = self.folder.keep(bytes)?;
        if let (Kept::File(_), Some(quota)) = (&kept, quota) {
            lock(&self.quotas).take(quota, bytes.len());
        }
        Ok(kept)
    }

    /// The entry of a recent run of this request, or of a recent answer to this question, unless
    /// its part has been moved away.
    pub fn earlier(&self, name: &str) -> Result<Option<Hashed>> {
        let Some(seq) = lock(&self.tip).index.get(name) else {
            return Ok(None);
        };
        self.check()?;
        Ok(self.folder.find(seq)?.filter(|found| {
            index::names(&found.entry.event).any(|own| own == name)
                && found.is_signed_by(self.signer.peer_id())
        }))
    }

    pub fn entries(&self) -> u64 {
        lock(&self.tip).link.seq
    }

    /// Takes no more requests until a restart.
    pub fn give_up(&self, cause: &Error) {
        _ = self.failure.set(cause.clone());
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub fn check(&self) -> Result<()> {
        match self.failure() {
            Some(cause) => Err(cause.clone().about("the audit log failed earlier")),
            None => Ok(()),
        }
    }

    /// Returns once entry `seq` is on disk. After one sync has failed, every later one does.
    fn sync(&self, seq: u64) -> Result<()> {
        let mut synced = lock(&self.synced);
        if *synced >= seq {
            return Ok(());
        }
        let tip = lock(&self.tip);
        let written = tip.link.seq;
        let log = Arc::clone(&tip.log);
        drop(tip);
        self.note_sync(log.sync_data().on_disk("write", &self.folder.log()))?;
        *synced = written;
        // A head that lags is still a true lower bound, so it needs no sync.
        _ = self
            .head
            .write_all_at(HEAD.text(written.into()).as_bytes(), 0);
        Ok(())
    }

    fn note_sync(&self, outcome: Result<()>) -> Result<()> {
        if let Err(error) = outcome {
            self.give_up(&error);
            _ = self.failed_sync.set(error);
        }
        self.failed_sync.get().cloned().map_or(Ok(()), Err)
    }

    fn append(&self, event: Event, quota: Option<Quota>) -> Result<Link> {
        // A steward must be able to shut an agent out as soon as the disk has room again.
        if event.kind == Kind::Steward {
            self.note_sync(Ok(()))?;
        } else {
            self.check()?;
        }
        let mut tip = lock(&self.tip);
        if tip.is_full() {
            self.roll_over(&mut tip)?;
        }
        let bytes = tip.append(event, &self.signer).inspect_err(|error| {
            if quota.is_none() {
                self.give_up(error);
            }
        })?;
        let link = tip.link.clone();
        drop(tip);
        if let Some(quota) = quota {
            lock(&self.quotas).take(quota, bytes);
        }
        Ok(link)
    }

    fn roll_over(&self, tip: &mut Tip) -> Result<()> {
        self.note_sync(tip.log.sync_data().on_disk("write", &self.folder.log()))?;
        if let Err(error) = tip.roll_over(&self.signer) {
            tracing::warn!("the audit log could not roll over, and goes on as it was: {error}");
            return Ok(());
        }
        self.note_sync(sync_folder(self.folder.path()))
    }
}

//! The audit log: every request, refusal and steward's action, hash-chained and signed.

mod entry;
mod folder;
mod quota;

use std::collections::{HashMap, VecDeque};
use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub use entry::{ANSWERED, Answer, Entry, Event, Hashed, Kept, Kind};
pub use folder::{Folder, inline};
pub use quota::Quota;

use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Home, Identity};
use crate::base::util::{create_file, lock, unix_millis};
use quota::Quotas;

/// The latest runs, whose retries get the stored outcome.
const MAX_RUNS: usize = 65_536;

pub struct Audit {
    pub folder: Folder,
    signer: Identity,
    log: File,
    head: File,
    tip: Mutex<Tip>,
    /// The entries that are on disk. Held during a sync, so that those who wait share the next one.
    synced: Mutex<u64>,
    /// After a failed sync, what is on disk is unknown. Only a restart finds out.
    broken: AtomicBool,
    quotas: Mutex<Quotas>,
}

#[derive(Default)]
struct Tip {
    seq: u64,
    hash: String,
    bytes: u64,
    /// Where each of the latest runs is in the log, and their order.
    runs: HashMap<u128, u64>,
    order: VecDeque<u128>,
}

impl Audit {
    /// The caller holds the ledger's lock, so there is one writer.
    pub fn open(home: &Home) -> Result<Self> {
        let (folder, signer) = (Folder::of(&home.path("")), home.identity()?);
        if !folder.path().exists() {
            start(home, &folder).context("cannot start the audit log")?;
        }
        let mut tip = Tip::default();
        let walked = folder.walk(|hashed, offset| {
            tip.note(&hashed.entry.event, offset);
            Ok(())
        });
        let checked = walked.and_then(|end| match &end.last {
            // The last signature covers the whole chain.
            Some(last) if last.entry.signer != signer.peer_id() || !last.is_signed() => {
                Err(folder.broken("it is not signed by this home's key"))
            }
            _ => Ok(end),
        });
        let end = checked.map_err(|error| {
            Error::local(format!(
                "{error}. Restore the folder from a backup, or move it away as evidence, and a new log starts"
            ))
        })?;
        tip.bytes = end.bytes;
        (tip.seq, tip.hash) = end
            .last
            .map(|last| (last.entry.seq, last.hash))
            .unwrap_or_default();
        let [log, head] =
            [folder.log(), folder.head()].map(|path| OpenOptions::new().write(true).open(path));
        let (log, head) = log
            .and_then(|log| Ok((log, head?)))
            .context("cannot open the audit log")?;
        log.set_len(end.bytes)
            .context("cannot open the audit log")?;
        let (tip, quotas) = (Mutex::new(tip), Mutex::new(Quotas::new()));
        Ok(Self {
            folder,
            signer,
            log,
            head,
            tip,
            synced: Mutex::new(0),
            broken: AtomicBool::new(false),
            quotas,
        })
    }

    /// Adds an entry, and gives its hash once it is on disk.
    pub fn record(&self, event: Event, quota: Option<Quota>) -> Result<String> {
        let (seq, hash) = self.append(event, quota)?;
        self.sync(seq).map(|()| hash)
    }

    /// Adds an entry, and works on its hash while the disk is busy. The outcome is given once the entry is on disk.
    pub fn record_while<T>(
        &self,
        event: Event,
        quota: Option<Quota>,
        work: impl FnOnce(String) -> T,
    ) -> Result<T> {
        let (seq, hash) = self.append(event, quota)?;
        let outcome = std::thread::scope(|threads| {
            // If another request is syncing, the next sync serves several, and a thread would only cost time.
            if self.synced.try_lock().is_ok() {
                let sync = || {
                    self.sync(seq)
                        .unwrap_or_else(|error| tracing::error!("{error}"))
                };
                _ = std::thread::Builder::new().spawn_scoped(threads, sync);
            }
            work(hash)
        });
        self.sync(seq).map(|()| outcome)
    }

    /// Adds an entry for a request that cost nothing, or only counts it once its quota is spent. It does not sync.
    pub fn mention(&self, event: Event, quota: Quota) {
        let outcome = event.outcome.clone();
        if !self.has_room(quota) || self.append(event, Some(quota)).is_err() {
            self.count_unrecorded(outcome);
        }
    }

    pub fn count_unrecorded(&self, outcome: String) {
        *lock(&self.quotas).unrecorded.entry(outcome).or_default() += 1;
    }

    /// Writes how many requests got no entry since the last call.
    pub fn sum_up(&self) {
        let counts = lock(&self.quotas).unrecorded.clone();
        if counts.is_empty() || !quota::disk_has_room(self.folder.path()) {
            return;
        }
        let detail = Some(serde_json::json!(counts));
        if self
            .record(
                Event {
                    kind: Kind::Unrecorded,
                    outcome: "counted".into(),
                    detail,
                    ..Event::default()
                },
                None,
            )
            .is_ok()
        {
            lock(&self.quotas).unrecorded.retain(|outcome, count| {
                *count -= counts.get(outcome).copied().unwrap_or(0).min(*count);
                *count > 0
            });
        }
    }

    pub fn has_room(&self, quota: Quota) -> bool {
        lock(&self.quotas).has_room(quota, self.folder.path(), Instant::now())
    }

    pub fn keep(&self, bytes: &[u8], quota: Option<Quota>) -> Result<Kept> {
        let kept = self.folder.keep(bytes)?;
        if let (Kept::File(_), Some(quota)) = (&kept, quota) {
            lock(&self.quotas).take(quota, bytes.len());
        }
        Ok(kept)
    }

    /// The entry of `request`, if it has run lately.
    pub fn earlier(&self, request: &str) -> Result<Option<Hashed>> {
        let offset = run_key(request).and_then(|key| lock(&self.tip).runs.get(&key).copied());
        offset
            .map(|offset| self.check().and_then(|()| self.folder.at(offset)))
            .transpose()
    }

    pub fn entries(&self) -> u64 {
        lock(&self.tip).seq
    }

    /// Takes no more entries until a restart.
    pub fn give_up(&self) {
        self.broken.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<()> {
        match self.broken.load(Ordering::SeqCst) {
            true => Err(Error::local(
                "the audit log failed earlier; mend the disk and restart the node",
            )),
            false => Ok(()),
        }
    }

    /// Returns once entry `seq` is on disk. After one sync has failed, every later one does.
    fn sync(&self, seq: u64) -> Result<()> {
        let mut synced = lock(&self.synced);
        if *synced < seq {
            let written = lock(&self.tip).seq;
            self.check()?;
            self.log
                .sync_data()
                .inspect_err(|_| self.give_up())
                .context("cannot sync the audit log")?;
            *synced = written;
            // A head that lags is still a true lower bound, so it needs no sync.
            _ = self
                .head
                .write_all_at(folder::HEAD.text(written.into()).as_bytes(), 0);
        }
        Ok(())
    }

    fn append(&self, event: Event, quota: Option<Quota>) -> Result<(u64, String)> {
        self.check()?;
        let mut tip = lock(&self.tip);
        let (seq, previous, signer) = (tip.seq + 1, tip.hash.clone(), self.signer.peer_id());
        let entry = Entry {
            version: entry::VERSION,
            seq,
            ts: unix_millis(),
            previous,
            signer,
            event,
        };
        let (hash, line) = entry.signed(&self.signer);
        let offset = tip.bytes;
        if let Err(cause) = self.log.write_all_at(line.as_bytes(), offset) {
            // Even if the part of a line goes, the node stops: more runs would be charged and never answered.
            _ = self.log.set_len(offset);
            self.broken.fetch_or(quota.is_none(), Ordering::SeqCst);
            return Err(Error::local(format!("cannot write the audit log: {cause}")));
        }
        tip.note(&entry.event, offset);
        (tip.seq, tip.hash, tip.bytes) = (seq, hash.clone(), offset + line.len() as u64);
        drop(tip);
        quota
            .into_iter()
            .for_each(|quota| lock(&self.quotas).take(quota, line.len()));
        Ok((seq, hash))
    }
}

impl Tip {
    fn note(&mut self, event: &Event, offset: u64) {
        let Some(key) = event
            .request
            .as_deref()
            .filter(|_| event.ran)
            .and_then(run_key)
        else {
            return;
        };
        if self.order.len() == MAX_RUNS {
            self.order
                .pop_front()
                .map(|oldest| self.runs.remove(&oldest));
        }
        self.order.push_back(key);
        self.runs.insert(key, offset);
    }
}

fn run_key(request: &str) -> Option<u128> {
    u128::from_str_radix(request, 16).ok()
}

/// Makes the folder whole or not at all, so that a missing file is always a loss.
fn start(home: &Home, folder: &Folder) -> std::io::Result<()> {
    let staged = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(home.path(""))?;
    create_file(&staged.path().join("log.jsonl"), b"")?;
    create_file(&staged.path().join("head"), folder::HEAD.text(0).as_bytes())?;
    std::fs::rename(staged.keep(), folder.path())?;
    File::open(home.path(""))?.sync_all()
}

#[cfg(test)]
mod tests;

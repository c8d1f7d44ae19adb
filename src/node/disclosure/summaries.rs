//! Keeps each agent's history with each dataset: in a file for good, and in memory while there is room.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use libp2p::PeerId;
use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::history::{History, Record};
use super::judge::judge;
use super::outline::Outline;
use super::parts::Parts;
use super::ruling::Ruling;
use super::sets::Sets;
use super::versions::Versions;
use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Home, Secret};
use crate::base::util::{folder_of, json_text, lock, read_limited, sha256_hex};
use crate::node::refusal::Refusal;
use crate::stats::Guess;

const FOLDER: &str = "summaries";
const FORMAT: &str = "liop-summaries-1";
/// What one agent's history with one dataset may take, in memory and in its file.
const MAX_BYTES: usize = 1 << 30;
const MAX_FILE_BYTES: usize = 256 << 20;
/// Past this, the histories that were used longest ago are dropped from memory.
const MAX_TOTAL_BYTES: usize = 2 << 30;

pub struct Summaries {
    folder: PathBuf,
    /// By file, with what each took when it was last used.
    histories: Mutex<LruCache<PathBuf, (usize, Arc<Mutex<Loaded>>)>>,
    /// Held while a dataset's file of rows is brought up to date.
    versions: Mutex<()>,
}

/// One agent, and the table that it asks about.
pub struct Subject<'a> {
    pub agent: PeerId,
    pub dataset: &'a str,
    pub rows_hash: &'a str,
    pub sets: &'a Arc<Sets>,
    /// Keys the hashes of the rows.
    pub key: &'a Secret,
    pub min_cell: u64,
}

/// A ruling, and the line that it added to its agent's file. The audit log keeps that too.
pub struct Ruled {
    pub ruling: Result<Ruling, Refusal>,
    pub line: Option<String>,
}

#[derive(Default)]
struct Loaded {
    /// The table that `history` was worked out on. A reload makes another.
    sets: std::sync::Weak<Sets>,
    history: History,
    file_bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct Line {
    format: String,
    dataset: String,
    agent: PeerId,
    rows_hash: String,
    #[serde(flatten)]
    record: Record,
}

impl Summaries {
    pub fn open(home: &Home) -> Result<Self> {
        let folder = home.path(FOLDER);
        Home::open(&folder)?;
        Ok(Self {
            folder,
            histories: Mutex::new(LruCache::unbounded()),
            versions: Mutex::default(),
        })
    }

    /// Holds a plan against the rules. Whatever that adds to the agent's history is on disk when this returns.
    pub fn rule(
        &self,
        subject: &Subject,
        outline: &Outline,
        guesses: &[Guess],
        time: std::time::Duration,
    ) -> Result<Ruled, Refusal> {
        let path = self.folder.join(file_name(subject.dataset, subject.agent));
        let entry = Arc::clone(
            &lock(&self.histories)
                .get_or_insert(path.clone(), Default::default)
                .1,
        );
        let mut loaded = lock(&entry);
        if !std::ptr::eq(loaded.sets.as_ptr(), Arc::as_ptr(subject.sets)) {
            *loaded = self.load(&path, subject)?;
        }
        if loaded.history.bytes() > MAX_BYTES || loaded.file_bytes > MAX_FILE_BYTES / 2 {
            return Err(Refusal::HistoryFull);
        }
        let mut parts = Parts::new(
            subject.sets,
            &mut loaded.history,
            subject.min_cell,
            Instant::now() + time,
        );
        let ruling = judge(outline, guesses, &mut parts);
        let line = loaded.history.take_record().map(|record| {
            json_text(&Line {
                format: FORMAT.into(),
                dataset: subject.dataset.into(),
                agent: subject.agent,
                rows_hash: subject.rows_hash.into(),
                record,
            })
        });
        if let Some(line) = &line {
            if let Err(cause) = append(&path, loaded.file_bytes, line) {
                // What is in memory is now ahead of the file, and would never be written.
                *loaded = Loaded::default();
                return Err(Refusal::fault(format_args!(
                    "cannot write {}: {cause}",
                    path.display()
                )));
            }
            loaded.file_bytes += line.len() + 1;
        }
        self.make_room(&path, loaded.history.bytes());
        Ok(Ruled { ruling, line })
    }

    fn load(&self, path: &Path, subject: &Subject) -> Result<Loaded, Refusal> {
        let versions = {
            let _updating = lock(&self.versions);
            let path = self
                .folder
                .join(format!("{}.rows", sha256_hex(subject.dataset)));
            Versions::update(&path, &subject.sets.table, subject.rows_hash, subject.key)
                .map_err(Refusal::fault)?
        };
        let text = whole_lines(path).map_err(Refusal::fault)?;
        let mut history = History::default();
        for line in text.lines() {
            let line = serde_json::from_str::<Line>(line)
                .ok()
                .filter(|line| line.format == FORMAT);
            let line = line.ok_or_else(|| Refusal::fault(damaged(path)))?;
            history.recall(
                subject.sets,
                &line.record,
                &versions.survivors(&line.rows_hash),
            )?;
        }
        Ok(Loaded {
            sets: Arc::downgrade(subject.sets),
            history,
            file_bytes: text.len(),
        })
    }

    fn make_room(&self, used: &PathBuf, bytes: usize) {
        let mut histories = lock(&self.histories);
        if let Some(entry) = histories.get_mut(used) {
            entry.0 = bytes;
        }
        let mut total: usize = histories.iter().map(|(_, (bytes, _))| bytes).sum();
        // One that a query holds stays, or the agent's next query would get a second copy of it.
        let idle = histories
            .iter()
            .rev()
            .filter(|(_, (_, entry))| Arc::strong_count(entry) == 1);
        for path in idle.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            if total <= MAX_TOTAL_BYTES {
                break;
            }
            total -= histories.pop(&path).map_or(0, |(bytes, _)| bytes);
        }
    }
}

fn file_name(dataset: &str, agent: PeerId) -> String {
    format!("{}.jsonl", sha256_hex(json_text(&(dataset, agent))))
}

/// A last line with no end was being written when the node stopped, so its answer never left.
fn whole_lines(path: &Path) -> Result<String> {
    let mut bytes = match read_limited(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.context(format_args!("cannot read {}", path.display()))?,
    };
    bytes.truncate(
        bytes
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1),
    );
    String::from_utf8(bytes).map_err(|_| damaged(path))
}

/// Writes `line` after the first `bytes` of the file.
fn append(path: &Path, bytes: usize, line: &str) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    std::os::unix::fs::OpenOptionsExt::mode(options.append(true).create(true), 0o600);
    let mut file = options.open(path)?;
    if file.metadata()?.len() < bytes as u64 {
        return Err(std::io::Error::other("it was cut short while the node ran"));
    }
    file.set_len(bytes as u64)?;
    file.write_all(format!("{line}\n").as_bytes())?;
    file.sync_data()?;
    if bytes == 0 {
        File::open(folder_of(path))?.sync_all()?;
    }
    Ok(())
}

fn damaged(path: &Path) -> Error {
    Error::local(format!(
        "{} is damaged, or is from a later release. Stop the node, and run `liop repair`",
        path.display()
    ))
}

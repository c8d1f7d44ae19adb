//! Keeps each agent's history with each dataset: in a file for good, and in memory while there is
//! room.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use libp2p::PeerId;
use lru::LruCache;
use serde_json::Value;

use super::history::{History, Record};
use super::judge::judge;
use super::outline::Outline;
use super::parts::Parts;
use super::ruling::Ruling;
use super::sets::Sets;
use super::summary_file::{self, FOLDER, Line, MAX_FILE_BYTES};
use super::versions::{Survivors, Versions, damaged};
use crate::base::error::Result;
use crate::base::keys::{Home, Secret};
use crate::base::util::{json_text, lock, sha256_hex};
use crate::node::refusal::Refusal;
use crate::stats::Guess;

/// What one agent's history with one dataset may take in memory.
const MAX_BYTES: usize = 1 << 30;
/// Past this, the histories that were used longest ago are dropped from memory.
const MAX_TOTAL_BYTES: usize = 2 << 30;

pub struct Summaries {
    folder: PathBuf,
    /// By file.
    histories: Mutex<LruCache<String, Slot>>,
    /// The length that each file has reached, so that one which is cut short is noticed.
    ends: Mutex<BTreeMap<String, u64>>,
    /// By dataset, the table that its file of rows is up to. It is held while one is brought up.
    marked: Mutex<BTreeMap<String, String>>,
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
    pub added: Option<AddedLine>,
}

pub struct AddedLine {
    pub file: String,
    pub line: String,
    /// The length of the file with it.
    pub end: u64,
}

#[derive(Default)]
struct Slot {
    loaded: Arc<Mutex<Loaded>>,
    /// What it took when it was last used.
    bytes: usize,
}

#[derive(Default)]
struct Loaded {
    /// The table that `history` was worked out on. A reload makes another.
    sets: std::sync::Weak<Sets>,
    history: History,
    /// What `history` takes in memory.
    bytes: usize,
    file_bytes: usize,
}

impl Summaries {
    /// `ends` are the lengths that the audit log knows its files to have reached.
    pub fn open(home: &Home, ends: BTreeMap<String, u64>) -> Result<Self> {
        let folder = home.path(FOLDER);
        Home::open(&folder)?;
        Ok(Self {
            folder,
            histories: Mutex::new(LruCache::unbounded()),
            ends: Mutex::new(ends),
            marked: Mutex::default(),
        })
    }

    /// Holds a plan against the rules. Whatever that adds to the agent's history is on disk when
    /// this returns. With `guesses`, it is one round of a pooled query.
    pub fn rule(
        &self,
        subject: &Subject,
        outline: &Outline,
        guesses: Option<&[Guess]>,
        time: Duration,
    ) -> Result<Ruled, Refusal> {
        let file = summary_file::name(subject.dataset, subject.agent);
        let entry = Arc::clone(
            &lock(&self.histories)
                .get_or_insert(file.clone(), Default::default)
                .loaded,
        );
        let mut loaded = lock(&entry);
        if !std::ptr::eq(loaded.sets.as_ptr(), Arc::as_ptr(subject.sets)) {
            *loaded = self.load(&file, subject)?;
        }
        if loaded.bytes > MAX_BYTES || loaded.file_bytes > MAX_FILE_BYTES / 2 {
            return Err(Refusal::HistoryFull);
        }
        let mut parts = Parts::new(
            subject.sets,
            &mut loaded.history,
            subject.min_cell,
            Instant::now() + time,
        );
        parts.is_pooled = guesses.is_some();
        let ruling = judge(outline, guesses.unwrap_or_default(), &mut parts);
        let added = self.store(&file, subject, &mut loaded)?;
        if added.is_some() {
            loaded.bytes = loaded.history.bytes();
        }
        self.make_room(&file, loaded.bytes);
        Ok(Ruled { ruling, added })
    }

    /// Writes down what is new in a history.
    fn store(
        &self,
        file: &str,
        subject: &Subject,
        loaded: &mut Loaded,
    ) -> Result<Option<AddedLine>, Refusal> {
        let Some(record) = loaded.history.take_record() else {
            return Ok(None);
        };
        let added = self.append(file, subject, (record, None), loaded.file_bytes);
        // What is in memory is then ahead of the file, and would never be written.
        let added = added.inspect_err(|_| *loaded = Loaded::default())?;
        loaded.file_bytes = added.end as usize;
        Ok(Some(added))
    }

    /// A consortium's notes of an agent, each with the rows that are left of this site's table as
    /// it was then, and the length of their file.
    pub(super) fn notes(
        &self,
        subject: &Subject,
    ) -> Result<(Vec<(Value, Survivors)>, usize), Refusal> {
        let (lines, bytes) = self.read(&file_of_notes(subject), subject)?;
        let notes = lines.into_iter();
        let notes = notes.map(|(line, survivors)| (line.joined.unwrap_or_default(), survivors));
        Ok((notes.collect(), bytes))
    }

    pub(super) fn length_of_notes(&self, subject: &Subject) -> usize {
        let file = self.folder.join(file_of_notes(subject));
        file.metadata().map_or(0, |file| file.len() as usize)
    }

    /// Writes a note after the first `bytes` of its file.
    pub(super) fn add_note(
        &self,
        subject: &Subject,
        note: Value,
        bytes: usize,
    ) -> Result<AddedLine, Refusal> {
        self.append(
            &file_of_notes(subject),
            subject,
            (Record::default(), Some(note)),
            bytes,
        )
    }

    fn append(
        &self,
        file: &str,
        subject: &Subject,
        (record, joined): (Record, Option<Value>),
        bytes: usize,
    ) -> Result<AddedLine, Refusal> {
        let line = json_text(&Line {
            format: summary_file::FORMAT.into(),
            dataset: subject.dataset.into(),
            agent: subject.agent,
            rows_hash: subject.rows_hash.into(),
            joined,
            record,
        });
        let path = self.folder.join(file);
        summary_file::append(&path, bytes, &line).map_err(|cause| {
            Refusal::fault(format_args!("cannot write {}: {cause}", path.display()))
        })?;
        let end = (bytes + line.len() + 1) as u64;
        lock(&self.ends).insert(file.into(), end);
        Ok(AddedLine {
            file: file.into(),
            line,
            end,
        })
    }

    fn load(&self, file: &str, subject: &Subject) -> Result<Loaded, Refusal> {
        let (lines, file_bytes) = self.read(file, subject)?;
        let mut history = History::default();
        for (line, survivors) in &lines {
            history.recall(subject.sets, &line.record, survivors)?;
        }
        Ok(Loaded {
            sets: Arc::downgrade(subject.sets),
            bytes: history.bytes(),
            history,
            file_bytes,
        })
    }

    /// A file's lines, each with the rows that are left of its table, and the file's length.
    fn read(
        &self,
        file: &str,
        subject: &Subject,
    ) -> Result<(Vec<(Line, Survivors)>, usize), Refusal> {
        let path = self.folder.join(file);
        let text = summary_file::read(&path).map_err(Refusal::fault)?;
        if lock(&self.ends)
            .get(file)
            .is_some_and(|&end| end > text.len() as u64)
        {
            return Err(Refusal::fault(damaged(&path)));
        }
        let lines: Option<Vec<_>> = text.lines().map(Line::parse).collect();
        let lines = lines.ok_or_else(|| Refusal::fault(damaged(&path)))?;
        let versions = self.versions(subject, &lines).map_err(Refusal::fault)?;
        let mut by_table = BTreeMap::new();
        let mut read = Vec::new();
        for line in lines {
            let survivors = by_table.entry(line.rows_hash.clone()).or_insert_with(|| {
                let versions = versions.as_ref();
                versions.map_or(Survivors::Same, |it| it.survivors(&line.rows_hash))
            });
            read.push((line, survivors.clone()));
        }
        Ok((read, text.len()))
    }

    /// Brings the dataset's file of rows up to date. That file is large, so it is read again only
    /// for `lines` that are of an earlier table.
    fn versions(&self, subject: &Subject, lines: &[Line]) -> Result<Option<Versions>> {
        let mut marked = lock(&self.marked);
        let is_marked = marked
            .get(subject.dataset)
            .is_some_and(|hash| hash == subject.rows_hash);
        if is_marked && lines.iter().all(|line| line.rows_hash == subject.rows_hash) {
            return Ok(None);
        }
        let path = self
            .folder
            .join(format!("{}.rows", sha256_hex(subject.dataset)));
        let versions =
            Versions::update(&path, &subject.sets.table, subject.rows_hash, subject.key)?;
        marked.insert(subject.dataset.into(), subject.rows_hash.into());
        Ok(Some(versions))
    }

    fn make_room(&self, used: &str, bytes: usize) {
        let mut histories = lock(&self.histories);
        if let Some(slot) = histories.get_mut(used) {
            slot.bytes = bytes;
        }
        let mut total: usize = histories.iter().map(|(_, slot)| slot.bytes).sum();
        // One that a query holds stays, or the agent's next query would get a second copy of it.
        let idle = histories
            .iter()
            .rev()
            .filter(|(_, slot)| Arc::strong_count(&slot.loaded) == 1);
        for file in idle.map(|(file, _)| file.clone()).collect::<Vec<_>>() {
            if total <= MAX_TOTAL_BYTES {
                break;
            }
            total -= histories.pop(&file).map_or(0, |slot| slot.bytes);
        }
    }
}

/// No dataset's name has a control character.
fn file_of_notes(subject: &Subject) -> String {
    summary_file::name(&format!("{}\nconsortium", subject.dataset), subject.agent)
}

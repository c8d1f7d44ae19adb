//! Finds the entry of a recent run, by its request or its question.
//!
//! The current part's runs are in memory. Those of earlier parts are in a hash table on disk, of a
//! fixed size, in which a new run takes the place of the oldest in its bucket. A start reads none
//! of it. It gives only hints: the caller checks the entry, so a lost or damaged index can cost an
//! agent a second charge, and can never give a wrong answer.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::entry::Event;
use super::folder::Folder;
use crate::base::error::Result;
use crate::base::keys::OnDisk;

const FORMAT: &[u8; 16] = b"liop-index-1   \n";
/// With two keys for a run, this holds about the latest 100,000 runs, in 4 MiB.
const BUCKETS: u64 = 16_384;
const SLOTS: usize = 16;
/// A key and an entry's number, each of 8 bytes, big-endian.
const SLOT_BYTES: usize = 16;

pub struct Index {
    path: PathBuf,
    file: Option<File>,
    recent: HashMap<u64, u64>,
}

#[derive(Clone, Copy)]
struct Slot {
    key: u64,
    seq: u64,
}

impl Index {
    pub fn open(folder: &Folder) -> Self {
        let path = folder.path().join("index");
        let file = OpenOptions::new().read(true).write(true).open(&path);
        Self {
            file: file.ok().filter(is_ours),
            path,
            recent: HashMap::new(),
        }
    }

    pub fn add(&mut self, event: &Event, seq: u64) {
        for name in names(event) {
            self.recent.insert(key(name), seq);
        }
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        let key = key(name);
        if let Some(&seq) = self.recent.get(&key) {
            return Some(seq);
        }
        let slots = bucket(self.file.as_ref()?, key).ok()?;
        slots
            .iter()
            .find(|slot| slot.key == key)
            .map(|slot| slot.seq)
    }

    /// Moves what is in memory to disk.
    pub fn store(&mut self) -> Result<()> {
        if !self.recent.is_empty() {
            self.write().on_disk("write", &self.path)?;
            self.recent = HashMap::new();
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.create()?,
        };
        let file = self.file.insert(file);
        for (&key, &seq) in &self.recent {
            let slots = bucket(file, key)?;
            let own = slots.iter().position(|slot| slot.key == key);
            let oldest = (0..SLOTS).min_by_key(|&at| slots[at].seq);
            let at = own.or(oldest).unwrap_or_default();
            if slots[at].seq < seq || own.is_some() {
                let bytes = [key.to_be_bytes(), seq.to_be_bytes()].concat();
                file.write_all_at(&bytes, offset(key) + (at * SLOT_BYTES) as u64)?;
            }
        }
        file.sync_data()
    }

    fn create(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600);
        let file = options.open(&self.path)?;
        file.set_len(FILE_BYTES)?;
        file.write_all_at(FORMAT, 0)?;
        Ok(file)
    }
}

const FILE_BYTES: u64 = FORMAT.len() as u64 + BUCKETS * (SLOTS * SLOT_BYTES) as u64;

/// The names under which `event` can be found again.
pub fn names(event: &Event) -> impl Iterator<Item = &str> {
    let request = event.request.as_deref().filter(|_| event.nonce.is_some());
    let question = event
        .question
        .as_deref()
        .filter(|_| event.answer.is_some() && event.nonce.is_some());
    request.into_iter().chain(question)
}

fn is_ours(file: &File) -> bool {
    let mut format = [0; FORMAT.len()];
    file.read_exact_at(&mut format, 0).is_ok()
        && format == *FORMAT
        && file.metadata().is_ok_and(|file| file.len() == FILE_BYTES)
}

fn key(name: &str) -> u64 {
    number(&Sha256::digest(name)[..8])
}

fn offset(key: u64) -> u64 {
    FORMAT.len() as u64 + key % BUCKETS * (SLOTS * SLOT_BYTES) as u64
}

fn bucket(file: &File, key: u64) -> io::Result<[Slot; SLOTS]> {
    let mut bytes = [0; SLOTS * SLOT_BYTES];
    file.read_exact_at(&mut bytes, offset(key))?;
    Ok(std::array::from_fn(|at| {
        let (key, seq) = bytes[at * SLOT_BYTES..][..SLOT_BYTES].split_at(8);
        Slot {
            key: number(key),
            seq: number(seq),
        }
    }))
}

fn number(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_be_bytes)
}

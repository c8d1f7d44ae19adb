//! The audit log as files. Anyone who can read the folder can check it, with no key and no
//! running node.
//!
//! | Path | Holds |
//! |---|---|
//! | `log.jsonl` | The current part |
//! | `old/NUMBER.jsonl` | An earlier part, named by its first entry |
//! | `head` | How many entries were synced, so that a lost tail shows |
//! | `kept/HASH` | Logic, outputs and totals that are too long for a line |
//! | `index` | Where to find recent runs in earlier parts |

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::entry::Kept;
use super::part::Part;
use crate::base::error::{Error, Parameter, Result};
use crate::base::keys::{OnDisk, make_folder};
use crate::base::util::{Counter, read_limited, replace_file, sha256_hex};

pub const HEAD: Counter = Counter {
    format: "liop-audit-1",
    digits: 20,
};
const MAX_INLINE_BYTES: usize = 8 << 10;
/// A checkpoint is the largest, and is as large as the ledger.
const MAX_KEPT_BYTES: usize = 1 << 30;

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn of(home: &Path) -> Self {
        Self(home.join("audit"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log.jsonl")
    }

    pub(super) fn head(&self) -> PathBuf {
        self.0.join("head")
    }

    pub(super) fn old(&self) -> PathBuf {
        self.0.join("old")
    }

    pub(super) fn old_part(&self, first: u64) -> PathBuf {
        self.old().join(format!("{first:012}.jsonl"))
    }

    /// What `head` says, unless it is missing or damaged.
    pub(super) fn synced(&self) -> Result<Option<u64>> {
        let lost = [ErrorKind::NotFound, ErrorKind::FileTooLarge];
        match read_limited(&self.head(), 64) {
            Err(cause) if lost.contains(&cause.kind()) => Ok(None),
            read => {
                let count = HEAD.read(&read.on_disk("read", &self.head())?);
                Ok(count.and_then(|count| count.try_into().ok()))
            }
        }
    }

    pub(super) fn current(&self) -> Result<Part> {
        if !self.0.try_exists().on_disk("read", &self.0)? {
            let message = format!(
                "there is no {}; name the home of a node that has run",
                self.0.display()
            );
            return Err(Error::local(message).hint(Parameter::Home));
        }
        if !self.log().try_exists().on_disk("read", &self.log())? {
            return Err(self.broken("its current part is missing"));
        }
        Part::open(&self.log())
    }

    /// The first numbers of the earlier parts that start before entry `end`, in order.
    pub(super) fn old_parts(&self, end: u64) -> Result<Vec<u64>> {
        let files = match std::fs::read_dir(self.old()) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.on_disk("read", &self.old())?,
        };
        let mut firsts = Vec::new();
        for file in files {
            let name = file.on_disk("read", &self.old())?.file_name();
            let first = name
                .to_str()
                .and_then(|name| name.strip_suffix(".jsonl")?.parse().ok());
            firsts.extend(first.filter(|&first: &u64| first < end));
        }
        firsts.sort_unstable();
        Ok(firsts)
    }

    pub(super) fn keep(&self, bytes: &[u8]) -> Result<Kept> {
        if let Some(kept) = inline(bytes) {
            return Ok(kept);
        }
        let folder = self.0.join("kept");
        make_folder(&folder)?;
        let name = sha256_hex(bytes);
        let kept = Kept::File(name.clone());
        if self.fetch(&kept).is_err() {
            replace_file(&folder.join(name), bytes).on_disk("write", &folder)?;
        }
        Ok(kept)
    }

    pub fn fetch(&self, kept: &Kept) -> Result<Vec<u8>> {
        let name = match kept {
            Kept::Text(text) => return Ok(text.clone().into_bytes()),
            Kept::File(name) => name,
        };
        let lost = || self.broken(format_args!("kept/{name} is missing or was edited"));
        if !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(lost());
        }
        let path = self.0.join("kept").join(name);
        let bytes = match read_limited(&path, MAX_KEPT_BYTES) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Err(lost()),
            read => read.on_disk("read", &path)?,
        };
        if sha256_hex(&bytes) != *name {
            return Err(lost());
        }
        Ok(bytes)
    }

    pub fn broken(&self, what: impl Display) -> Error {
        broken_at(&self.log(), what)
    }
}

pub fn broken_at(part: &Path, what: impl Display) -> Error {
    Error::bad_receipt(format!(
        "the audit log {} does not hold: {what}",
        part.display()
    ))
}

/// Short text needs no file of its own.
pub fn inline(bytes: &[u8]) -> Option<Kept> {
    if bytes.len() > MAX_INLINE_BYTES || bytes.contains(&0) {
        return None;
    }
    Some(Kept::Text(str::from_utf8(bytes).ok()?.into()))
}

//! The audit log as files. Anyone who can read the folder can check it, with no key and no running node.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use libp2p::PeerId;

use super::entry::{Hashed, Kept};
use crate::base::error::{Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{Counter, read_limited, replace_file, sha256_hex};

pub(super) const HEAD: Counter = Counter {
    format: "liop-audit-1",
    digits: 20,
};
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_INLINE_BYTES: usize = 8 << 10;
const MAX_KEPT_BYTES: usize = 64 << 20;
/// How far back the latest entries are looked for.
const TAIL_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct Folder(PathBuf);

/// Where a log ends.
#[derive(Default)]
pub struct End {
    pub last: Option<Hashed>,
    pub bytes: u64,
}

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

    /// It counts the entries that were synced, so that a lost tail shows.
    pub(super) fn head(&self) -> PathBuf {
        self.0.join("head")
    }

    /// Follows the chain from its start, and gives each entry with its offset.
    pub fn walk(&self, mut visit: impl FnMut(&Hashed, u64) -> Result<()>) -> Result<End> {
        let log = self.open()?;
        // The head is read first, since a running node may add entries meanwhile.
        let synced = read_limited(&self.head(), 64)
            .ok()
            .and_then(|bytes| HEAD.read(&bytes)?.try_into().ok());
        let synced =
            synced.ok_or_else(|| self.broken("the file `head` beside it is missing or damaged"))?;
        let (mut log, mut end, mut count) = (BufReader::new(log), End::default(), 0);
        while let Some(line) = next_line(&mut log)? {
            count += 1;
            let fault = |what: &str| self.broken(&format!("line {count} {what}"));
            let hashed = Hashed::parse(&line).map_err(fault)?;
            let previous = end.last.as_ref().map_or("", |last| &last.hash);
            if hashed.entry.seq != count || hashed.entry.previous != previous {
                return Err(fault(
                    "does not follow the one before, so an entry was removed, moved or edited",
                ));
            }
            visit(&hashed, end.bytes)?;
            end = End {
                last: Some(hashed),
                bytes: end.bytes + line.len() as u64,
            };
        }
        if count < synced {
            return Err(self.broken(&format!(
                "it was cut short, and has {count} of its {synced} entries"
            )));
        }
        Ok(end)
    }

    /// Like [`walk`](Self::walk), and checks that one signer signed every entry and that every kept file is whole.
    pub fn verify(
        &self,
        mut signer: Option<PeerId>,
        mut visit: impl FnMut(&Hashed),
    ) -> Result<End> {
        let mut checked = std::collections::HashSet::new();
        self.walk(|hashed, _| {
            let (entry, signer) = (&hashed.entry, *signer.get_or_insert(hashed.entry.signer));
            if entry.signer != signer || !hashed.is_signed() {
                return Err(self.broken(&format!("line {} is not signed by {signer}", entry.seq)));
            }
            let output = entry.event.answer.as_ref().map(|answer| &answer.output);
            for kept in entry
                .event
                .logic
                .iter()
                .chain(&entry.event.terms)
                .chain(output)
            {
                if matches!(kept, Kept::File(name) if checked.insert(name.clone())) {
                    self.fetch(kept)?;
                }
            }
            if entry.seq.is_multiple_of(100_000) {
                tracing::info!("{} entries checked so far", entry.seq);
            }
            visit(hashed);
            Ok(())
        })
    }

    /// The last entries, newest first, without following the chain.
    pub fn latest(&self) -> Result<Vec<Hashed>> {
        let mut log = BufReader::new(self.open()?);
        let from = log
            .seek(SeekFrom::End(0))
            .context("cannot read the audit log")?
            .saturating_sub(TAIL_BYTES);
        log.seek(SeekFrom::Start(from))
            .context("cannot read the audit log")?;
        if from > 0 {
            next_line(&mut log)?;
        }
        let mut entries = Vec::new();
        while let Some(line) = next_line(&mut log)? {
            entries
                .push(Hashed::parse(&line).map_err(|what| self.broken(&format!("a line {what}")))?);
        }
        entries.reverse();
        Ok(entries)
    }

    pub(super) fn at(&self, offset: u64) -> Result<Hashed> {
        let mut log = BufReader::new(self.open()?);
        log.seek(SeekFrom::Start(offset))
            .context("cannot read the audit log")?;
        Hashed::parse(&next_line(&mut log)?.unwrap_or_default())
            .map_err(|what| self.broken(&format!("a line {what}")))
    }

    pub(super) fn keep(&self, bytes: &[u8]) -> Result<Kept> {
        if let Some(kept) = inline(bytes) {
            return Ok(kept);
        }
        let (folder, name) = (Home::open(&self.0.join("kept"))?, sha256_hex(bytes));
        if !folder.path(&name).exists() {
            replace_file(&folder.path(&name), bytes).context("cannot write the audit log")?;
        }
        Ok(Kept::File(name))
    }

    pub fn fetch(&self, kept: &Kept) -> Result<Vec<u8>> {
        let name = match kept {
            Kept::Text(text) => return Ok(text.clone().into_bytes()),
            Kept::File(name) => name,
        };
        let plain = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let bytes = plain
            .then(|| read_limited(&self.0.join("kept").join(name), MAX_KEPT_BYTES).ok())
            .flatten();
        bytes
            .filter(|bytes| sha256_hex(bytes) == *name)
            .ok_or_else(|| self.broken(&format!("kept/{name} is missing or was edited")))
    }

    pub fn broken(&self, what: &str) -> Error {
        Error::bad_receipt(format!(
            "the audit log {} does not hold: {what}",
            self.log().display()
        ))
    }

    fn open(&self) -> Result<File> {
        if !self.0.exists() {
            return Err(Error::local(format!(
                "there is no {}; pass the --home of a node that has run",
                self.0.display()
            )));
        }
        File::open(self.log()).context(format_args!("cannot read {}", self.log().display()))
    }
}

/// Short text needs no file of its own.
pub fn inline(bytes: &[u8]) -> Option<Kept> {
    let short = bytes.len() <= MAX_INLINE_BYTES && !bytes.contains(&0);
    short
        .then(|| str::from_utf8(bytes).ok())
        .flatten()
        .map(|text| Kept::Text(text.into()))
}

/// A last line without its end is one that is being written, or that a crash cut off. No answer left on it.
fn next_line(log: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    log.take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .context("cannot read the audit log")?;
    Ok((line.ends_with(b"\n") || line.len() as u64 == MAX_LINE_BYTES).then_some(line))
}

//! The end of the log, where entries are added and parts roll over.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use super::entry::{Event, Link, Sealed};
use super::folder::{Folder, HEAD};
use super::index::Index;
use super::part::MAX_LINE_BYTES;
use super::totals::Totals;
use crate::base::error::{Error, Result};
use crate::base::keys::{Home, Identity, OnDisk, make_folder, sync_folder};
use crate::base::util::{create_file, read_limited};

/// A start reads one part, so this bounds how long it takes.
const PART_BYTES: u64 = 1 << 20;
/// How much more a part takes before a rollover that failed is tried again.
const RETRY_BYTES: u64 = 64 << 10;
/// Names the last entry. It lies outside the folder, so that the chain can go on without that.
const MARK: &str = "audit.mark";
const MARK_FORMAT: &str = "liop-audit-mark-1";

pub struct Tip {
    pub link: Link,
    pub log: Arc<File>,
    pub totals: Totals,
    pub index: Index,
    folder: Folder,
    mark: File,
    /// The number of the current part's first entry.
    first: u64,
    bytes: u64,
    full_at: u64,
}

impl Tip {
    /// Reads the current part, and drops a last line that a crash cut off.
    pub fn open(home: &Home, folder: &Folder, signer: &Identity) -> Result<Self> {
        let mut totals = Totals::default();
        let mut index = Index::open(folder);
        let chain = folder.walk_current(|hashed| {
            index.add(&hashed.entry.event, hashed.entry.seq);
            totals.read(&hashed.entry, folder)
        })?;
        // The last signature covers the whole chain.
        if chain
            .last
            .as_ref()
            .is_some_and(|last| !last.is_signed_by(signer.peer_id()))
        {
            return Err(folder.broken("it is not signed by this home's key"));
        }
        let log = open_to_write(&folder.log())?;
        if folder.current()?.bytes()? > chain.bytes {
            log.set_len(chain.bytes).on_disk("write", &folder.log())?;
        }
        Ok(Self {
            link: chain.link(),
            log: Arc::new(log),
            totals,
            index,
            folder: folder.clone(),
            mark: open_to_write(&home.path(MARK))?,
            first: chain.first.unwrap_or(1),
            bytes: chain.bytes,
            full_at: PART_BYTES,
        })
    }

    /// Writes an entry, with no sync, and gives its length.
    pub fn append(&mut self, event: Event, signer: &Identity) -> Result<usize> {
        let Sealed { entry, link, line } = self.link.next(event, signer);
        if line.len() > MAX_LINE_BYTES {
            return Err(Error::local(format!(
                "an entry of the audit log has at most {MAX_LINE_BYTES} bytes"
            )));
        }
        let written = self.log.write_all_at(line.as_bytes(), self.bytes);
        if written.is_err() {
            // What stays has no newline, so it is written over, or dropped at the next start.
            _ = self.log.set_len(self.bytes);
        }
        written.on_disk("write", &self.folder.log())?;
        self.bytes += line.len() as u64;
        self.index.add(&entry.event, entry.seq);
        self.totals.add(&entry.event);
        self.advance(link);
        Ok(line.len())
    }

    /// Totals with entries of version 1 are not whole, and so can open no part.
    pub fn is_full(&self) -> bool {
        self.bytes >= self.full_at && !self.totals.from_version_1
    }

    /// Starts a new part. The caller has synced this one, and syncs the folder afterwards.
    /// After an error the log goes on in the part that it had.
    pub fn roll_over(&mut self, signer: &Identity) -> Result<()> {
        self.full_at = self.bytes + RETRY_BYTES;
        self.index.store()?;
        let (event, size) = self.totals.checkpoint("rolled_over", None, &self.folder)?;
        let sealed = self.link.next(event, signer);
        retire(&self.folder, self.first)?;
        self.log = Arc::new(replace_part(&self.folder, &sealed.line)?);
        self.first = sealed.link.seq;
        self.bytes = sealed.line.len() as u64;
        // So checkpoints never take more of the disk than the entries between them.
        self.full_at = PART_BYTES.max(size);
        self.advance(sealed.link);
        Ok(())
    }

    fn advance(&mut self, link: Link) {
        let text = format!("{MARK_FORMAT} {:020} {}\n", link.seq, link.hash);
        // It is read only when the log is gone, and no answer depends on it.
        _ = self.mark.write_all_at(text.as_bytes(), 0);
        self.link = link;
    }
}

/// The last entry that the home knows of, apart from its log.
pub fn marked(home: &Home) -> Option<Link> {
    let text = String::from_utf8(read_limited(&home.path(MARK), 256).ok()?).ok()?;
    let [MARK_FORMAT, seq, hash] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Link {
        seq: seq.parse().ok()?,
        hash: hash.into(),
    })
}

/// Makes the folder whole or not at all, so that a missing file is always a loss.
/// `opening` gives the first entry, if the log does not start from nothing.
pub fn create(home: &Home, opening: impl FnOnce(&Folder) -> Result<Option<Sealed>>) -> Result<()> {
    let stage = home.path("audit.new");
    _ = fs::remove_dir_all(&stage);
    let staged = Folder::of(&stage);
    make_folder(&stage)?;
    make_folder(staged.path())?;
    let (line, count) = match opening(&staged)? {
        Some(sealed) => (sealed.line, sealed.link.seq),
        None => (String::new(), 0),
    };
    let folder = Folder::of(&home.path(""));
    create_file(&staged.log(), line.as_bytes())
        .and_then(|()| create_file(&staged.head(), HEAD.text(count.into()).as_bytes()))
        .and_then(|()| fs::rename(staged.path(), folder.path()))
        .on_disk("write", folder.path())?;
    _ = fs::remove_dir(&stage);
    sync_folder(&home.path(""))
}

/// Gives the current part its name among the earlier ones. Until it is replaced it has both
/// names, and readers pass over the new one.
pub fn retire(folder: &Folder, first: u64) -> Result<()> {
    make_folder(&folder.old())?;
    let path = folder.old_part(first);
    match fs::remove_file(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        removed => removed.on_disk("write", &path)?,
    }
    if fs::hard_link(folder.log(), &path).is_err() {
        // Some file systems have no links.
        fs::copy(folder.log(), &path)
            .and_then(|_| File::open(&path)?.sync_all())
            .on_disk("write", &path)?;
    }
    sync_folder(&folder.old())
}

/// Puts a part that holds `line` in the place of the current one.
pub fn replace_part(folder: &Folder, line: &str) -> Result<File> {
    let staged = folder.path().join("log.new");
    let mut file = open_to_write(&staged)?;
    file.set_len(0)
        .and_then(|()| file.write_all(line.as_bytes()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&staged, folder.log()))
        .on_disk("write", &folder.log())?;
    Ok(file)
}

pub fn open_to_write(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false).mode(0o600);
    options.open(path).on_disk("write", path)
}

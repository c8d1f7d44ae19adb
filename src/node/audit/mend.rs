//! Takes from a damaged log all that is still whole, and makes a log that can go on.
//!
//! No byte is deleted, and no entry is rewritten. A tail that never was an entry is set aside.
//! Any other damage stays in its part, where `verify` goes on finding it.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use serde_json::json;

use super::entry::{Fault, Hashed, Link};
use super::folder::{Folder, HEAD};
use super::index::Index;
use super::tip;
use super::totals::Totals;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::{Home, Identity, OnDisk, sync_folder};
use crate::base::util::replace_file;

/// What a look at the log found. Looking changes nothing.
pub struct Survey {
    pub totals: Totals,
    /// No entry that counts for the totals is lost.
    pub is_complete: bool,
    state: State,
    /// The last entry that is whole, under the highest number that was given out.
    end: Link,
}

enum State {
    /// The whole folder is gone.
    Missing,
    /// Every entry is whole, and bytes that are none may follow from this offset on.
    Whole(u64),
    /// With what is wrong.
    Broken(Error),
}

impl Survey {
    pub fn of(home: &Home) -> Result<Self> {
        let folder = Folder::of(&home.path(""));
        let marked = tip::marked(home).unwrap_or_default();
        let mut survey = Self {
            totals: Totals::default(),
            is_complete: false,
            state: State::Missing,
            end: marked.clone(),
        };
        if !folder.path().exists() {
            return Ok(survey);
        }
        let signer = home.identity()?;
        let mut whole_to = None;
        if folder.log().exists() {
            survey.add_up(&folder, &signer)?;
            whole_to = end_of_last_entry(&folder)?;
        }
        let synced = folder.synced()?.unwrap_or(marked.seq);
        survey.is_complete &= survey.end.seq >= synced;
        survey.end.seq = survey.end.seq.max(synced);
        survey.state = match whole_to {
            Some(offset) if survey.is_complete && is_chain(&folder, &signer, offset)? => {
                State::Whole(offset)
            }
            _ => State::Broken(match folder.walk_current(|_| Ok(())) {
                Err(error) if error.code() != Code::BadReceipt => return Err(error),
                Err(fault) => fault,
                Ok(_) => folder.broken("a signature or a checkpoint in it is damaged"),
            }),
        };
        Ok(survey)
    }

    /// Makes the log fit to be opened, and says what that took. Where the chain must start
    /// anew, it starts from `totals`.
    pub fn mend(self, home: &Home, totals: &Totals) -> Result<Vec<String>> {
        let folder = Folder::of(&home.path(""));
        let signer = home.identity()?;
        let last = self.end.seq;
        let mut done = Vec::new();
        match &self.state {
            State::Missing => {
                tip::create(home, |staged| {
                    let (event, _) = totals.checkpoint("continued", None, staged)?;
                    Ok(Some(self.end.next(event, &signer)))
                })?;
                done.push(format!(
                    "The audit log was gone. A new part starts with entry {}.",
                    last + 1
                ));
            }
            State::Whole(offset) => {
                done.extend(set_tail_aside(home, &folder, *offset)?);
                if folder.synced()?.is_none() {
                    write_head(&folder, last)?;
                    done.push("Wrote the audit log's count of entries anew.".into());
                }
            }
            State::Broken(fault) => {
                let detail = Some(json!({ "fault": fault.to_string() }));
                let (event, _) = totals.checkpoint("continued", detail, &folder)?;
                let evidence = keep_as_evidence(home, &folder, &signer)?;
                tip::replace_part(&folder, &self.end.next(event, &signer).line)?;
                sync_folder(folder.path())?;
                write_head(&folder, last + 1)?;
                done.push(format!(
                    "Found that {fault}.{evidence} A new part starts with entry {}.",
                    last + 1
                ));
            }
        }
        Ok(done)
    }

    /// Adds up the entries that the home's key signed, from the latest checkpoint that is whole.
    fn add_up(&mut self, folder: &Folder, signer: &Identity) -> Result<()> {
        let checkpoint = latest_checkpoint(folder, signer)?;
        let mut link = checkpoint.as_ref().map(Hashed::link).unwrap_or_default();
        if let Some(checkpoint) = checkpoint {
            self.totals.read(&checkpoint.entry, folder)?;
        }
        self.is_complete = true;
        for line in folder.lines_from(link.seq)? {
            let Ok(hashed) = line?.parsed else { continue };
            if hashed.entry.seq <= link.seq || !hashed.is_signed_by(signer.peer_id()) {
                continue;
            }
            // A later checkpoint is one that cannot be read, and it may have stated more.
            let is_rollover = hashed.entry.event.outcome == "rolled_over";
            let is_lost = hashed.entry.event.totals.is_some() && !is_rollover;
            self.is_complete &= link.leads_to(&hashed.entry) && !is_lost;
            self.totals.from_version_1 |= hashed.entry.version == 1;
            self.totals.add(&hashed.entry.event);
            link = hashed.link();
        }
        self.end = link;
        Ok(())
    }
}

/// Also refuses a log that this program or this key should not touch.
fn latest_checkpoint(folder: &Folder, signer: &Identity) -> Result<Option<Hashed>> {
    for line in folder.lines_before(u64::MAX)? {
        let hashed = match line?.parsed {
            Ok(hashed) => hashed,
            Err(Fault::LaterRelease) => {
                return Err(Error::local(
                    "the audit log has entries from a later release of liop; use that release",
                ));
            }
            Err(_) => continue,
        };
        if hashed.entry.signer != signer.peer_id() && hashed.is_signed() {
            return Err(Error::local(format!(
                "the audit log is signed by {}, and this home's key is {}. Put that key back, \
                 or after a change of keys, archive {} with it",
                hashed.entry.signer,
                signer.peer_id(),
                folder.path().display()
            )));
        }
        let Some(totals) = &hashed.entry.event.totals else {
            continue;
        };
        match folder.fetch(totals) {
            Ok(_) if hashed.is_signed() => return Ok(Some(hashed)),
            Err(error) if error.code() != Code::BadReceipt => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// Where the current part's last entry ends, unless one that was edited follows it.
fn end_of_last_entry(folder: &Folder) -> Result<Option<u64>> {
    let part = folder.current()?;
    for line in part.lines_before(part.bytes()?) {
        let line = line?;
        match line.parsed {
            Ok(_) => return Ok(Some(line.end)),
            Err(Fault::NoEntry) => {}
            Err(_) => return Ok(None),
        }
    }
    Ok(Some(0))
}

/// Whether the current part holds up to `offset`.
fn is_chain(folder: &Folder, signer: &Identity, offset: u64) -> Result<bool> {
    let mut link = None;
    for line in folder.current()?.lines_from(0) {
        let line = line?;
        if line.start >= offset {
            break;
        }
        let Ok(hashed) = line.parsed else {
            return Ok(false);
        };
        let entry = &hashed.entry;
        let follows = match &link {
            Some(link) => Link::leads_to(link, entry),
            None => entry.seq == 1 || entry.event.totals.is_some(),
        };
        let is_whole = Totals::default().read(entry, folder).is_ok();
        if !follows || !is_whole || !hashed.is_signed_by(signer.peer_id()) {
            return Ok(false);
        }
        link = Some(hashed.link());
    }
    Ok(link.is_some() || folder.old_parts(u64::MAX)?.is_empty())
}

fn set_tail_aside(home: &Home, folder: &Folder, offset: u64) -> Result<Option<String>> {
    let bytes = folder.current()?.bytes()? - offset;
    if bytes == 0 {
        return Ok(None);
    }
    let aside = home.place_aside("audit-tail")?;
    let mut copy = tip::open_to_write(&aside)?;
    let mut log = File::open(folder.log()).on_disk("read", &folder.log())?;
    log.seek(SeekFrom::Start(offset))
        .and_then(|_| io::copy(&mut log, &mut copy))
        .and_then(|_| copy.sync_all())
        .on_disk("write", &aside)?;
    let log = tip::open_to_write(&folder.log())?;
    log.set_len(offset)
        .and_then(|()| log.sync_all())
        .on_disk("write", &folder.log())?;
    Ok(Some(format!(
        "The audit log ended in {bytes} bytes that are no entry. They are set aside as {}.",
        aside.display()
    )))
}

/// Keeps the current part as it is, and says where.
fn keep_as_evidence(home: &Home, folder: &Folder, signer: &Identity) -> Result<String> {
    if !folder.log().exists() {
        return Ok(String::new());
    }
    let part = folder.current()?;
    let mut index = Index::open(folder);
    for line in part.lines_from(0) {
        if let Ok(hashed) = line?.parsed
            && hashed.entry.signer == signer.peer_id()
        {
            index.add(&hashed.entry.event, hashed.entry.seq);
        }
    }
    index.store()?;
    let path = match part.first_seq()? {
        Some(first) if !folder.old_part(first).exists() => {
            tip::retire(folder, first)?;
            folder.old_part(first)
        }
        _ => {
            let aside = home.place_aside("log.jsonl")?;
            std::fs::copy(folder.log(), &aside).on_disk("write", &aside)?;
            aside
        }
    };
    Ok(format!(
        " That part is kept unchanged as {}.",
        path.display()
    ))
}

fn write_head(folder: &Folder, count: u64) -> Result<()> {
    replace_file(&folder.head(), HEAD.text(count.into()).as_bytes())
        .on_disk("write", &folder.head())
}

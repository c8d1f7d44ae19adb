//! Checks that the entries form one chain, with none edited, removed or moved.

use libp2p::PeerId;

use super::entry::{Hashed, Kept, Kind, Link};
use super::folder::{Folder, broken_at};
use super::part::Part;
use crate::base::error::Result;

const PROGRESS_EVERY: u64 = 100_000;

/// A stretch of the chain that holds.
#[derive(Default)]
pub struct Chain {
    /// The number of its first entry. Those before it have been moved away.
    pub first: Option<u64>,
    pub last: Option<Hashed>,
    /// Where the last entry ends in its part.
    pub bytes: u64,
}

impl Folder {
    /// Follows the chain through the current part alone.
    pub(super) fn walk_current(&self, visit: impl FnMut(&Hashed) -> Result<()>) -> Result<Chain> {
        self.walk(Parts::Current, visit)
    }

    /// Follows the chain through every part that is here. It checks that one signer signed every
    /// entry, and that every kept file is whole.
    pub fn verify(
        &self,
        mut signer: Option<PeerId>,
        mut visit: impl FnMut(&Hashed),
    ) -> Result<Chain> {
        self.walk(Parts::All, |hashed| {
            let entry = &hashed.entry;
            let signer = *signer.get_or_insert(entry.signer);
            if !hashed.is_signed_by(signer) {
                let seq = entry.seq;
                return Err(self.broken(format_args!("entry {seq} is not signed by {signer}")));
            }
            for kept in entry.event.kept() {
                if matches!(kept, Kept::File(_)) {
                    self.fetch(kept)?;
                }
            }
            if entry.seq.is_multiple_of(PROGRESS_EVERY) {
                tracing::info!("checked up to entry {}", entry.seq);
            }
            visit(hashed);
            Ok(())
        })
    }

    fn walk(&self, parts: Parts, mut visit: impl FnMut(&Hashed) -> Result<()>) -> Result<Chain> {
        // The head is read first, since a running node may add entries meanwhile.
        let synced = self.synced()?;
        let current = self.current()?;
        let synced =
            synced.ok_or_else(|| self.broken("the file `head` beside it is missing or damaged"))?;
        let mut chain = Chain::default();
        if parts == Parts::All {
            for first in self.old_parts(current.first_seq()?.unwrap_or(u64::MAX))? {
                chain.follow(&Part::open(&self.old_part(first))?, &mut visit)?;
            }
        }
        chain.follow(&current, &mut visit)?;
        let count = chain.link().seq;
        if count < synced {
            return Err(self.broken(format_args!(
                "it was cut short, and has {count} of its {synced} entries"
            )));
        }
        Ok(chain)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Parts {
    Current,
    All,
}

impl Chain {
    pub fn link(&self) -> Link {
        self.last.as_ref().map(Hashed::link).unwrap_or_default()
    }

    fn follow(&mut self, part: &Part, visit: &mut impl FnMut(&Hashed) -> Result<()>) -> Result<()> {
        self.bytes = 0;
        for (number, line) in (1u64..).zip(part.lines_from(0)) {
            let line = line?;
            let hashed = line
                .parsed
                .map_err(|fault| broken_at(&part.path, format_args!("line {number} {fault}")))?;
            // Only a checkpoint can stand for the entries before it.
            let opens = self.last.is_none() && hashed.entry.event.kind == Kind::Checkpoint;
            if !opens && !self.link().leads_to(&hashed.entry) {
                let what = format_args!(
                    "line {number} does not follow the one before, so an entry was removed, \
                     moved or edited"
                );
                return Err(broken_at(&part.path, what));
            }
            visit(&hashed)?;
            self.first.get_or_insert(hashed.entry.seq);
            self.last = Some(hashed);
            self.bytes = line.end;
        }
        Ok(())
    }
}

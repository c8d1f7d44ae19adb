//! The lines of all parts as one sequence. A damaged line is given as such, and ends nothing.

use std::iter::{once, once_with};

use super::entry::Hashed;
use super::folder::Folder;
use super::part::{Line, Part};
use crate::base::error::Result;

pub type Lines<'a> = Box<dyn Iterator<Item = Result<Line>> + 'a>;

impl Folder {
    /// The lines from entry `seq` on, or from the oldest that has not been moved away.
    pub fn lines_from(&self, seq: u64) -> Result<Lines<'_>> {
        // The current part is opened first, so that a rollover meanwhile hides nothing.
        let current = self.current()?;
        let current_first = current.first_seq()?.unwrap_or(u64::MAX);
        let mut old = Vec::new();
        if seq < current_first {
            old = self.old_parts(current_first)?;
            old.drain(..old.partition_point(|&first| first <= seq).saturating_sub(1));
        }
        let parts = old
            .into_iter()
            .map(move |first| Ok((first, Part::open(&self.old_part(first))?)))
            .chain(once(Ok((current_first, current))));
        Ok(Box::new(parts.flat_map(
            move |opened: Result<(u64, Part)>| {
                or_error(opened.and_then(|(first, part)| {
                    let start = if seq <= first { 0 } else { part.start_of(seq)? };
                    Ok(part.lines_from(start))
                }))
            },
        )))
    }

    /// The lines before entry `seq`, newest first.
    pub fn lines_before(&self, seq: u64) -> Result<Lines<'_>> {
        let current = self.current()?;
        let end = current.first_seq()?.unwrap_or(u64::MAX).min(seq);
        let old_part = move |first| {
            let part = Part::open(&self.old_part(first));
            or_error(part.and_then(|part| Ok(part.lines_before(part.start_of(seq)?))))
        };
        // Most readers stop in the current part, and need no list of the others.
        let old = once_with(move || {
            let firsts = self.old_parts(end);
            or_error(firsts.map(|firsts| firsts.into_iter().rev().flat_map(old_part)))
        });
        let start = if seq == u64::MAX {
            current.bytes()?
        } else {
            current.start_of(seq)?
        };
        Ok(Box::new(current.lines_before(start).chain(old.flatten())))
    }

    /// Entry `seq`, if it is here and whole.
    pub(super) fn find(&self, seq: u64) -> Result<Option<Hashed>> {
        let line = self.lines_from(seq)?.next().transpose()?;
        let found = line.and_then(|line| line.parsed.ok());
        Ok(found.filter(|found| found.entry.seq == seq))
    }
}

fn or_error<'a>(lines: Result<impl Iterator<Item = Result<Line>> + 'a>) -> Lines<'a> {
    match lines {
        Ok(lines) => Box::new(lines),
        Err(error) => Box::new(once(Err(error))),
    }
}

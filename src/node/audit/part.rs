//! One file of the log, read from any place, in either direction, in little memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::entry::{Fault, Hashed};
use crate::base::error::Result;
use crate::base::keys::OnDisk;

pub const MAX_LINE_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub struct Part {
    pub path: PathBuf,
    file: Arc<File>,
}

/// A whole line. A last one without its end is being written, or was cut off by a crash, and is
/// never given: no answer left on it.
pub struct Line {
    pub start: u64,
    pub end: u64,
    pub parsed: Result<Hashed, Fault>,
}

pub struct Forward {
    reader: BufReader<Cursor>,
    offset: u64,
}

pub struct Backward {
    part: Part,
    /// The bytes from `start` on that have been read, and not yet given.
    buffer: Vec<u8>,
    start: u64,
}

struct Cursor {
    part: Part,
    offset: u64,
}

impl Part {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: Arc::new(File::open(path).on_disk("read", path)?),
            path: path.to_owned(),
        })
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(self.file.metadata().on_disk("read", &self.path)?.len())
    }

    pub fn lines_from(&self, offset: u64) -> Forward {
        let part = self.clone();
        Forward {
            reader: BufReader::new(Cursor { part, offset }),
            offset,
        }
    }

    pub fn lines_before(&self, offset: u64) -> Backward {
        Backward {
            part: self.clone(),
            buffer: Vec::new(),
            start: offset,
        }
    }

    /// The number of its first entry, even if that line is damaged.
    pub fn first_seq(&self) -> Result<Option<u64>> {
        for (damaged, line) in (0..).zip(self.lines_from(0)) {
            if let Ok(hashed) = line?.parsed {
                return Ok(Some(hashed.entry.seq.saturating_sub(damaged).max(1)));
            }
        }
        Ok(None)
    }

    /// Where the first whole entry from number `seq` on starts, found by bisection.
    pub fn start_of(&self, seq: u64) -> Result<u64> {
        let bytes = self.bytes()?;
        let mut low = 0;
        let mut high = bytes;
        while low < high {
            let middle = low + (high - low) / 2;
            match self.entry_from(middle)? {
                Some(line)
                    if line
                        .parsed
                        .as_ref()
                        .is_ok_and(|found| found.entry.seq < seq) =>
                {
                    low = line.end;
                }
                _ => high = middle,
            }
        }
        Ok(self.entry_from(low)?.map_or(bytes, |line| line.start))
    }

    /// The first whole entry that starts at `offset` or later. The rest of a line is no entry.
    fn entry_from(&self, offset: u64) -> Result<Option<Line>> {
        for line in self.lines_from(offset) {
            let line = line?;
            if line.parsed.is_ok() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}

impl Line {
    fn new(start: u64, bytes: &[u8]) -> Option<Self> {
        let whole = bytes.ends_with(b"\n") || bytes.len() >= MAX_LINE_BYTES;
        whole.then(|| Self {
            start,
            end: start + bytes.len() as u64,
            parsed: Hashed::parse(bytes),
        })
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.part.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Iterator for Forward {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut bytes = Vec::new();
        let read = (&mut self.reader)
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut bytes);
        if let Err(error) = read.on_disk("read", &self.reader.get_ref().part.path) {
            return Some(Err(error));
        }
        let line = Line::new(self.offset, &bytes)?;
        self.offset = line.end;
        Some(Ok(line))
    }
}

impl Backward {
    fn previous(&mut self) -> Result<Option<Line>> {
        while self.start > 0 || !self.buffer.is_empty() {
            let body = &self.buffer[..self.buffer.len().saturating_sub(1)];
            let cut = match body.iter().rposition(|&byte| byte == b'\n') {
                Some(newline) => newline + 1,
                None if self.start == 0 || self.buffer.len() >= MAX_LINE_BYTES => 0,
                None => {
                    self.read_more()?;
                    continue;
                }
            };
            let bytes = self.buffer.split_off(cut);
            if let Some(line) = Line::new(self.start + cut as u64, &bytes) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    fn read_more(&mut self) -> Result<()> {
        let count = self.start.min(CHUNK_BYTES.max(self.buffer.len()) as u64);
        self.start -= count;
        let mut chunk = vec![0; count as usize];
        let Part { file, path } = &self.part;
        file.read_exact_at(&mut chunk, self.start)
            .on_disk("read", path)?;
        chunk.append(&mut self.buffer);
        self.buffer = chunk;
        Ok(())
    }
}

impl Iterator for Backward {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.previous().transpose()
    }
}

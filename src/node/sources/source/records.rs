//! The records of delimited text, each with the line on which it starts.

use std::io::{BufReader, Bytes, Read};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::files::{self, Capped};
use crate::base::error::{Context, Error, Result};
use crate::node::sources::limits::MAX_LINE_BYTES;
use crate::node::sources::reading::Reading;

/// A line added after the file. A quote left open swallows it, along with the rows before it.
const END_MARK: &[u8] = b"\n\x01\n";

/// The records of a file that are not blank.
pub struct Records {
    reader: Reader<Capped<Box<dyn Read>>>,
    /// The same text again. The parser's own line count is off after CR and blank lines.
    echo: Bytes<BufReader<Box<dyn Read>>>,
    echoed: u64,
    previous: u8,
    line: u64,
    /// The last record as it was written.
    raw: Vec<u8>,
    pub has_one_column: bool,
    /// The number after that of the file's last line, once it is reached.
    pub end: u64,
}

impl Records {
    pub fn open(path: &Path, reading: &Reading, delimiter: u8) -> Result<Self> {
        let text = Capped::new(marked(path, reading)?, MAX_LINE_BYTES, too_long);
        Ok(Self {
            reader: ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text),
            echo: BufReader::new(marked(path, reading)?).bytes(),
            echoed: 0,
            previous: 0,
            line: 1,
            raw: Vec::new(),
            has_one_column: false,
            end: 0,
        })
    }

    /// Reads the next record, and gives the line on which it starts.
    pub fn next(&mut self, record: &mut ByteRecord) -> Result<Option<u64>> {
        loop {
            self.reader.get_mut().allowance = MAX_LINE_BYTES;
            let read = self.reader.read_byte_record(record);
            if !read.context(format_args!("cannot read on from line {}", self.line))? {
                return Ok(None);
            }
            let line = self.catch_up()?;
            let content = record.as_slice();
            if content.ends_with(END_MARK) {
                return Err(Error::local(format!(
                    "line {line} opens a quote that never closes"
                )));
            }
            if content.contains(&b'\n') && !record.iter().all(|cell| self.is_quoted_whole(cell)) {
                return Err(Error::local(format!(
                    "line {line} opens a quote that closes in the middle of a later cell; \
                     remove or double it"
                )));
            }
            // Programs quote a lone empty cell, to tell it from a blank line.
            let is_lone_null = self.has_one_column && self.raw.trim_ascii() == b"\"\"";
            if content == END_MARK.trim_ascii() {
                self.end = line - 1;
            } else if is_lone_null || !content.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }

    /// Reads the echo as far as the parser has come, and gives the line of the last record.
    fn catch_up(&mut self) -> Result<u64> {
        let mut start = None;
        self.raw.clear();
        let end = self.reader.position().byte();
        for byte in self.echo.by_ref().take((end - self.echoed) as usize) {
            let byte = byte.context("cannot read the table")?;
            match byte {
                b'\n' if self.previous == b'\r' => {}
                b'\n' | b'\r' => self.line += 1,
                _ => start = start.or(Some(self.line)),
            }
            self.previous = byte;
            self.raw.push(byte);
        }
        self.echoed = end;
        Ok(start.unwrap_or(self.line))
    }

    /// Two stray quotes pair up, and swallow the rows between them. The parser lets text follow
    /// the second.
    fn is_quoted_whole(&self, cell: &[u8]) -> bool {
        if !cell.contains(&b'\n') {
            return true;
        }
        let quoted = format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\""));
        String::from_utf8_lossy(&self.raw).contains(&quoted)
    }
}

/// The text of a cell on `line`, trimmed.
pub fn text(cell: &[u8], line: u64) -> Result<&str> {
    let text = str::from_utf8(cell)
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| files::not_utf8(line))?;
    // The parser sees quotes only at the start of a cell, and people put a space after the comma.
    let quoted = text
        .strip_prefix(' ')
        .and_then(|text| text.trim().strip_prefix('"')?.strip_suffix('"'));
    Ok(quoted
        .filter(|inner| !inner.contains('"'))
        .unwrap_or(text)
        .trim())
}

pub fn too_long() -> Error {
    Error::local(format!(
        "a row has at most {} MiB; look for a quote that never closes, or shorten the row",
        MAX_LINE_BYTES >> 20
    ))
}

fn marked(path: &Path, reading: &Reading) -> Result<Box<dyn Read>> {
    Ok(Box::new(files::text(path, reading)?.chain(END_MARK)))
}

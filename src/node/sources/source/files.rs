//! Opens a table's file, and gives its text unpacked and in UTF-8.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::base::error::{Context, Error, Parameter, Result};
use crate::node::sources::limits::{max_unpacked, unpacks_too_far};
use crate::node::sources::reading::Reading;

pub const GZIP_START: &[u8] = b"\x1f\x8b";

/// A reader that fails, and does not just end, once it has given its allowance.
pub struct Capped<R> {
    inner: R,
    pub allowance: u64,
    excess: fn() -> Error,
}

pub fn open(path: &Path) -> Result<File> {
    if path.exists() && !path.is_file() {
        return Err(Error::local(
            "this is not a regular file; name a CSV, JSON, Parquet or Excel file",
        ));
    }
    File::open(path).context("cannot open the table")
}

pub fn size(file: &File) -> Result<u64> {
    Ok(file.metadata().context("cannot read the table")?.len())
}

/// The first bytes of a file, which name most binary formats.
pub fn start(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    open(path)?
        .take(32)
        .read_to_end(&mut start)
        .context("cannot read the table")?;
    Ok(start)
}

pub fn text(path: &Path, reading: &Reading) -> Result<impl Read + use<>> {
    let file = open(path)?;
    let bytes: Box<dyn Read> = if start(path)?.starts_with(GZIP_START) {
        let allowance = max_unpacked(size(&file)?);
        let unpacked = MultiGzDecoder::new(BufReader::new(file));
        Box::new(Capped::new(unpacked, allowance, unpacks_too_far))
    } else {
        Box::new(file)
    };
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding(reading)?)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes))
}

pub fn encoding(reading: &Reading) -> Result<Option<&'static Encoding>> {
    let Some(label) = &reading.encoding else {
        return Ok(None);
    };
    match Encoding::for_label(label.as_bytes()) {
        Some(encoding) => Ok(Some(encoding)),
        None => Err(Error::local(format!(
            "unknown `encoding` {label:?}; try \"windows-1252\" or \"utf-16le\""
        ))),
    }
}

pub fn not_utf8(line: u64) -> Error {
    Error::local(format!(
        "line {line} is not UTF-8 text. Save the table in UTF-8, or set `encoding`, such as \
         \"windows-1252\""
    ))
    .hint_value(Parameter::Setting, "encoding")
}

impl<R> Capped<R> {
    pub fn new(inner: R, allowance: u64, excess: fn() -> Error) -> Self {
        Self {
            inner,
            allowance,
            excess,
        }
    }
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.checked_sub(count as u64);
        self.allowance = left.ok_or_else(|| io::Error::other((self.excess)()))?;
        Ok(count)
    }
}

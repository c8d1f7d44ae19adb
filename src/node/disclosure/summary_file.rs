//! The file of one agent's history with one dataset. Each query that told it something new adds a
//! line.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use libp2p::PeerId;
use serde::{Deserialize, Serialize};

use super::history::Record;
use crate::base::error::{Context, Result};
use crate::base::util::{folder_of, json_text, read_limited, sha256_hex};

pub const FOLDER: &str = "summaries";
pub(super) const FORMAT: &str = "liop-summaries-1";
pub(super) const MAX_FILE_BYTES: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub format: String,
    pub dataset: String,
    pub agent: PeerId,
    pub rows_hash: String,
    /// A consortium's note, in a file that has no other lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joined: Option<serde_json::Value>,
    #[serde(flatten)]
    pub record: Record,
}

impl Line {
    pub fn parse(text: &str) -> Option<Self> {
        let line: Self = serde_json::from_str(text).ok()?;
        (line.format == FORMAT).then_some(line)
    }
}

pub fn is_a_line(text: &str) -> bool {
    Line::parse(text).is_some()
}

pub(super) fn name(dataset: &str, agent: PeerId) -> String {
    format!("{}.jsonl", sha256_hex(json_text(&(dataset, agent))))
}

/// Its whole lines. A last line with no end was being written when the node stopped, so its answer
/// never left. Bytes that are no text make a line that does not parse.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = match read_limited(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.context(format_args!("cannot read {}", path.display()))?,
    };
    let last_end = bytes.iter().rposition(|&byte| byte == b'\n');
    bytes.truncate(last_end.map_or(0, |end| end + 1));
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    Ok(lines
        .map(|line| str::from_utf8(line).unwrap_or("\n"))
        .collect())
}

/// Writes `line` after the first `bytes` of the file.
pub(super) fn append(path: &Path, bytes: usize, line: &str) -> std::io::Result<()> {
    let mut file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    if file.metadata()?.len() < bytes as u64 {
        return Err(std::io::Error::other("it was cut short while the node ran"));
    }
    file.set_len(bytes as u64)?;
    file.write_all(format!("{line}\n").as_bytes())?;
    file.sync_data()?;
    if bytes == 0 {
        File::open(folder_of(path))?.sync_all()?;
    }
    Ok(())
}

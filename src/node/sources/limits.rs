//! How large a table may be. Each limit is checked before the memory is taken, since a process
//! that runs out of memory is ended, and a reload must not end the node.

use std::fs::read_to_string;

use nix::sys::resource::{Resource, getrlimit};

use crate::base::error::{Error, Result};

pub const MAX_ROWS: u64 = 100_000_000;
pub const MAX_CELL_BYTES: usize = 1 << 20;
pub const MAX_LINE_BYTES: u64 = 16 << 20;
/// All column names must fit in a receipt's journal.
pub const MAX_HEADER_BYTES: usize = 40_000;
/// What a cell takes at the peak of a load, beside its text.
pub const BYTES_PER_CELL: u64 = 12;

/// Tables shrink to a fiftieth at best, and gzip and zip reach a thousandth on a run of one byte.
const MAX_PACKING_RATIO: u64 = 300;
/// Any file may unpack to this much.
const FREE_UNPACKED_BYTES: u64 = 64 << 20;

/// The memory that a load may take, in bytes.
#[derive(Clone, Copy)]
pub struct Room(u64);

impl Room {
    /// The least of what the machine, the control group and the process's own limits leave.
    pub fn measure() -> Self {
        let rooms = [
            figure("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10),
            left_in_control_group(),
            left_under(Resource::RLIMIT_AS, "VmSize:"),
            left_under(Resource::RLIMIT_DATA, "VmData:"),
        ];
        Self(rooms.into_iter().flatten().min().unwrap_or(u64::MAX))
    }

    pub fn bytes(self) -> u64 {
        self.0
    }

    pub fn check(self, bytes: u64) -> Result<()> {
        if bytes <= self.0 {
            return Ok(());
        }
        Err(Error::local(format!(
            "the table needs more than the {} MiB of memory that are free; \
             leave out rows or columns, or give the node more",
            self.0 >> 20
        )))
    }

    /// Checks a table of this size, apart from its texts.
    pub fn check_table(self, rows: u64, columns: usize) -> Result<()> {
        if rows > MAX_ROWS {
            return Err(Error::local(format!(
                "a table has at most {MAX_ROWS} rows; split it"
            )));
        }
        self.check(rows * columns as u64 * BYTES_PER_CELL)
    }
}

/// The most bytes to which a compressed file of this size may unpack.
pub fn max_unpacked(packed: u64) -> u64 {
    packed
        .saturating_mul(MAX_PACKING_RATIO)
        .max(FREE_UNPACKED_BYTES)
}

pub fn unpacks_too_far() -> Error {
    Error::local(format!(
        "a compressed file may unpack to at most {MAX_PACKING_RATIO} times its size; \
         if this one is a table, save it uncompressed"
    ))
}

fn left_under(resource: Resource, used: &str) -> Option<u64> {
    let (limit, _) = getrlimit(resource).ok()?;
    let left = limit.saturating_sub(figure("/proc/self/status", used)? << 10);
    // These limits count room that a growing array has reserved and not yet filled.
    Some(left / 2)
}

fn left_in_control_group() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::"))?;
    let mut rooms = Vec::new();
    for group in std::path::Path::new(own).ancestors() {
        let folder = format!("/sys/fs/cgroup{}", group.display());
        if let Some(limit) = figure(&format!("{folder}/memory.max"), "") {
            let used = figure(&format!("{folder}/memory.stat"), "anon ")?;
            rooms.push(limit.saturating_sub(used));
        }
    }
    rooms.into_iter().min()
}

/// The number after `label` in one of the kernel's files.
fn figure(path: &str, label: &str) -> Option<u64> {
    let text = read_to_string(path).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

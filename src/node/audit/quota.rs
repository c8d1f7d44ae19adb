//! How much of the disk the requests of each kind of sender may take.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

const DAY: Duration = Duration::from_secs(86_400);
/// Limited entries stop when the disk has less than this left.
pub const RESERVE_BYTES: u64 = 256 << 20;

/// Requests that cost their sender nothing, or whose sender cost nothing to make.
#[derive(Clone, Copy)]
pub enum Quota {
    StrangerRefused,
    StrangerServed,
    /// A known agent that is over its rate, finds the node busy, or is no longer allowed.
    KnownTurnedAway,
}

pub struct Quotas {
    since: Instant,
    used: [u64; 3],
    /// Requests that got no entry, by outcome.
    pub unrecorded: BTreeMap<String, u64>,
}

impl Quota {
    fn daily_bytes(self) -> u64 {
        match self {
            Self::StrangerRefused => 2 << 20,
            Self::StrangerServed => 64 << 20,
            Self::KnownTurnedAway => 16 << 20,
        }
    }
}

impl Quotas {
    pub fn new() -> Self {
        Self {
            since: Instant::now(),
            used: [0; 3],
            unrecorded: BTreeMap::new(),
        }
    }

    pub fn has_room(&mut self, quota: Quota, now: Instant) -> bool {
        if now.saturating_duration_since(self.since) > DAY {
            self.since = now;
            self.used = [0; 3];
        }
        self.used[quota as usize] < quota.daily_bytes()
    }

    pub fn take(&mut self, quota: Quota, bytes: usize) {
        self.used[quota as usize] += bytes as u64;
    }
}

pub fn disk_has_room(folder: &Path) -> bool {
    nix::sys::statvfs::statvfs(folder)
        .is_ok_and(|disk| disk.blocks_available() * disk.fragment_size() > RESERVE_BYTES)
}

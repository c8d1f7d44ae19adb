//! Errors of the disk, in words that name their cause. None of these is damage.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::error::{Error, Result};

pub trait OnDisk<T> {
    /// The error says that `path` could not be read or written, why, and what to do.
    fn on_disk(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> OnDisk<T> for io::Result<T> {
    fn on_disk(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            Error::local(format!(
                "cannot {verb} {}: {}",
                path.display(),
                explained(&cause)
            ))
        })
    }
}

fn explained(cause: &io::Error) -> String {
    match cause.kind() {
        ErrorKind::StorageFull => "the disk is full. Free some space on it".into(),
        ErrorKind::QuotaExceeded => "this user's disk quota is full. Free some space".into(),
        ErrorKind::ReadOnlyFilesystem => "the disk is read-only. Mount it for writing".into(),
        ErrorKind::PermissionDenied => "permission is denied. Run this as the user that owns \
             the home, who must also own every file in it"
            .into(),
        _ => cause.to_string(),
    }
}

//! Who may change a node's home: its owner, and one process at a time.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User, geteuid};

use super::disk::OnDisk;
use super::home::{Home, KEY_FILE};
use crate::base::error::{Code, Error, Parameter, Result};
use crate::base::util::{folder_of, unix_millis};

/// Held while a process has a node's records open. The kernel frees it when the process ends.
pub struct HomeLock {
    _file: File,
}

impl Home {
    /// Fails with [`Code::Busy`] while another process has the lock.
    pub fn lock(&self) -> Result<HomeLock> {
        self.check_owner()?;
        let path = self.path("lock");
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(0o600);
        let file = options.open(&path).on_disk("write", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(HomeLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(self.in_use()),
            Err(TryLockError::Error(cause)) => Err(cause).on_disk("lock", &path),
        }
    }

    pub fn in_use(&self) -> Error {
        let message = format!(
            "another node is using {}; stop it, or give this one a home of its own",
            self.path("").display()
        );
        Error::new(Code::Busy, message).hint(Parameter::Home)
    }

    /// Files that another user made here, root above all, would shut the owner out. The owner is
    /// that of the key, or before there is one, that of the folder.
    pub fn check_owner(&self) -> Result<()> {
        let user = geteuid();
        let owned = match self.path(KEY_FILE).symlink_metadata() {
            // A user may start a home in any folder that it can write to.
            Err(cause) if cause.kind() == ErrorKind::NotFound && !user.is_root() => return Ok(()),
            Ok(key) if key.is_file() && key.uid() != 0 => Ok(key),
            Ok(_) if user.is_root() => return Ok(()),
            _ => self.path("").metadata(),
        };
        let Ok(owner) = owned.map(|file| Uid::from_raw(file.uid())) else {
            return Ok(());
        };
        if owner == user || (owner.is_root() && File::open(self.path(KEY_FILE)).is_ok()) {
            return Ok(());
        }
        let name = match User::from_uid(owner) {
            Ok(Some(user)) => user.name,
            _ => format!("'#{owner}'"),
        };
        Err(Error::local(format!(
            "the home {} belongs to another user, and nothing was changed. Run this as its owner, \
             for example with `sudo -u {name}`",
            self.path("").display()
        )))
    }

    /// A new path under `set-aside/`, for something damaged that was called `name`.
    pub fn place_aside(&self, name: &str) -> Result<PathBuf> {
        let folder = self.path("set-aside");
        make_folder(&folder)?;
        Ok(folder.join(format!("{}-{name}", unix_millis())))
    }

    /// Moves `name` under `set-aside/`, if it is there, and says where to.
    pub fn set_aside(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.path(name);
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let aside = self.place_aside(name)?;
        std::fs::rename(&path, &aside).on_disk("move", &path)?;
        sync_folder(folder_of(&aside))?;
        Ok(Some(aside))
    }
}

/// Makes a private folder, if there is none, so that it outlasts a power cut.
pub fn make_folder(path: &Path) -> Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.is_dir() => {}
        made => made.on_disk("make", path)?,
    }
    // Whoever made it may have died before its sync, or not have reached it yet.
    sync_folder(folder_of(path))
}

pub fn sync_folder(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|folder| folder.sync_all())
        .on_disk("write", path)
}

//! The folder that holds a peer's state, and the key file in it.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use zeroize::Zeroizing;

use super::disk::OnDisk;
use super::identity::Identity;
use super::secret::Secret;
use crate::base::error::{Error, Result};
use crate::base::util::{create_file, json_text, read_limited, replace_file};

pub(super) const KEY_FILE: &str = "identity.key";
const KEY_FORMAT: &str = "liop-key-1";

const MAX_STATE_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// A JSON file of a home that is replaced whole.
pub struct StateFile {
    pub name: &'static str,
    pub format: &'static str,
    /// What to do if it is damaged.
    pub remedy: &'static str,
}

/// What was found in the place of a [`StateFile`].
pub enum Stored<T> {
    Whole(T),
    Missing,
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: String,
    state: T,
}

impl Home {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut builder = DirBuilder::new();
        builder.recursive(true);
        #[cfg(unix)]
        builder.mode(0o700);
        builder.create(folder).on_disk("make the home", folder)?;
        Ok(Self(folder.to_owned()))
    }

    /// For commands that only look, which must not make a misspelt folder.
    pub fn at(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn load<T: DeserializeOwned>(&self, file: &StateFile) -> Result<Option<T>> {
        match self.inspect(file)? {
            Stored::Whole(state) => Ok(Some(state)),
            Stored::Missing => Ok(None),
            Stored::Damaged => Err(Error::local(format!(
                "{} is damaged. {}",
                self.path(file.name).display(),
                file.remedy
            ))),
        }
    }

    /// Like [`load`](Self::load), for a caller that can mend what is damaged.
    pub fn inspect<T: DeserializeOwned>(&self, file: &StateFile) -> Result<Stored<T>> {
        let path = self.path(file.name);
        let bytes = match read_limited(&path, MAX_STATE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Stored::Missing),
            read => read.on_disk("read", &path)?,
        };
        let Ok(found) = serde_json::from_slice::<Versioned<&RawValue>>(&bytes) else {
            return Ok(Stored::Damaged);
        };
        if found.format != file.format {
            return Err(Error::local(format!(
                "{} is from a later release of liop; use that release",
                path.display()
            )));
        }
        Ok(serde_json::from_str(found.state.get()).map_or(Stored::Damaged, Stored::Whole))
    }

    pub fn save(&self, file: &StateFile, state: &impl Serialize) -> Result<()> {
        let path = self.path(file.name);
        let format = file.format.into();
        let text = json_text(&Versioned { format, state });
        replace_file(&path, text.as_bytes()).on_disk("write", &path)
    }

    pub fn has_identity(&self) -> bool {
        self.path(KEY_FILE).symlink_metadata().is_ok()
    }

    /// The home's identity, made on first use. A damaged key file is never replaced.
    pub fn identity(&self) -> Result<Identity> {
        let path = self.path(KEY_FILE);
        if !self.has_identity() {
            match create_file(&path, encode(Secret::new(rand::random())).as_bytes()) {
                // Another process of this home was first, and its key stands.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.on_disk("write", &path)?,
            }
        }
        let bytes = Zeroizing::new(read_limited(&path, 4096).on_disk("read", &path)?);
        checked(&bytes, &path).map_err(|error| error.about(path.display()))
    }
}

/// The PeerID after the seed serves as its checksum.
fn encode(seed: Secret) -> Zeroizing<String> {
    let digits = Zeroizing::new(hex::encode(seed.bytes()));
    let peer = Identity::from_seed(seed).peer_id();
    Zeroizing::new(format!("{KEY_FORMAT} {} {peer}\n", *digits))
}

fn checked(bytes: &[u8], path: &Path) -> Result<Identity> {
    let identity = decode(bytes).ok_or_else(|| {
        Error::local("the key file is damaged. Restore it from a backup; nothing can rebuild it")
    })?;
    if is_open_to_others(path).on_disk("read", path)? {
        return Err(Error::local(
            "others can read or change the key file. Run chmod 600 on it",
        ));
    }
    Ok(identity)
}

#[cfg(unix)]
fn is_open_to_others(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.permissions().mode() & 0o077 != 0)
}

/// The user's data folder is private by its access list.
#[cfg(not(unix))]
fn is_open_to_others(_: &Path) -> io::Result<bool> {
    Ok(false)
}

fn decode(bytes: &[u8]) -> Option<Identity> {
    let words: Vec<_> = str::from_utf8(bytes).ok()?.split_whitespace().collect();
    let [KEY_FORMAT, digits, peer] = words[..] else {
        return None;
    };
    let mut seed = Zeroizing::new([0; 32]);
    hex::decode_to_slice(digits, &mut *seed).ok()?;
    let identity = Identity::from_seed(Secret(seed));
    (identity.peer_id().to_string() == peer).then_some(identity)
}

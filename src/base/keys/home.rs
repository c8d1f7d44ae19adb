//! The folder that holds a peer's state, and the key file in it.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Identity, Secret};
use crate::base::error::{Context, Error, Result};
use crate::base::util::{create_file, json_text, read_limited, replace_file};

const KEY_FILE: &str = "identity.key";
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

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: String,
    state: T,
}

impl Home {
    pub fn open(folder: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.context(format_args!("cannot make the home {}", folder.display()))?;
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
        let path = self.path(file.name);
        let bytes = match read_limited(&path, MAX_STATE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        match serde_json::from_slice::<Versioned<T>>(&bytes) {
            Ok(Versioned { format, state }) if format == file.format => Ok(Some(state)),
            _ => Err(Error::local(format!(
                "{} is damaged, or is from a later release. {}",
                path.display(),
                file.remedy
            ))),
        }
    }

    pub fn save(&self, file: &StateFile, state: &impl Serialize) -> Result<()> {
        let (path, text) = (
            self.path(file.name),
            json_text(&Versioned {
                format: file.format.into(),
                state,
            }),
        );
        replace_file(&path, text.as_bytes())
            .context(format_args!("cannot write {}", path.display()))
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
                made => made.context(format_args!("cannot write {}", path.display()))?,
            }
        }
        read(&path).map_err(|error| error.about(path.display()))
    }
}

/// The PeerID after the seed serves as its checksum.
fn encode(seed: Secret) -> Zeroizing<String> {
    let digits = Zeroizing::new(hex::encode(seed.bytes()));
    let peer = Identity::from_seed(seed).peer_id();
    Zeroizing::new(format!("{KEY_FORMAT} {} {peer}\n", *digits))
}

fn read(path: &Path) -> Result<Identity> {
    let bytes = Zeroizing::new(read_limited(path, 4096).context("cannot read the key file")?);
    let identity = decode(&bytes).ok_or_else(|| {
        Error::local("the key file is damaged. Restore it from a backup, or move it away to start with a new PeerID")
    })?;
    let metadata = fs::metadata(path).context("cannot read the key file")?;
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(Error::local(
            "others can read or change the key file. Run chmod 600 on it",
        ));
    }
    Ok(identity)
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

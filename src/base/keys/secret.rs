//! Symmetric keys, and how one follows from another.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::base::util::transcript;

/// A 256-bit key. It has no `Debug`, and is wiped when dropped.
#[derive(Clone)]
pub struct Secret(pub(super) Zeroizing<[u8; 32]>);

impl Secret {
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// HMAC-SHA256 of `parts` under this key.
    pub fn derive(&self, parts: &[&[u8]]) -> Self {
        Self::new(self.mac(&transcript(parts)).finalize().into_bytes().into())
    }

    pub fn mac(&self, message: &[u8]) -> Hmac<Sha256> {
        Hmac::new_from_slice(self.bytes())
            .expect("HMAC takes a key of any length")
            .chain_update(message)
    }
}

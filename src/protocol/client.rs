//! The OAuth client that a token names, as receipts and budgets know it.

use libp2p::PeerId;
use libp2p::multihash::Multihash;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::util::transcript;

const SHA2_256: u64 = 0x12;

/// Whom a token names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Client {
    pub issuer: String,
    pub client_id: String,
}

impl Client {
    /// The name under which the client is budgeted. No key has this PeerID: what is hashed is not a
    /// key's encoding.
    pub fn account(&self) -> PeerId {
        let digest = Sha256::digest(transcript(&[
            b"liop/1 client",
            self.issuer.as_bytes(),
            self.client_id.as_bytes(),
        ]));
        Multihash::wrap(SHA2_256, &digest)
            .ok()
            .and_then(|hash| PeerId::from_multihash(hash).ok())
            .expect("a SHA-256 is a PeerID")
    }
}

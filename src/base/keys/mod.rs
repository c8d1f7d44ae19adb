//! Identities and secrets.

mod home;
mod signing;

use hmac::{Hmac, KeyInit, Mac};
use libp2p::PeerId;
use libp2p::identity::Keypair;
use sha2::Sha256;
use zeroize::Zeroizing;

pub use home::{Home, StateFile};
pub use signing::{Purpose, Signed, verify_audit};

use crate::base::error::{Error, Result};
use crate::base::util::transcript;
use signing::Signer;

/// Everything that a home keeps secret. All of it follows from one seed.
pub struct Identity {
    signer: Signer,
    keypair: Keypair,
    root: Secret,
}

/// A 256-bit key. It has no `Debug`, and is wiped when dropped.
#[derive(Clone)]
pub struct Secret(Zeroizing<[u8; 32]>);

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Identity").field(&self.peer_id()).finish()
    }
}

impl Identity {
    /// An identity that no file holds.
    pub fn ephemeral() -> Self {
        Self::from_seed(Secret::new(rand::random()))
    }

    fn from_seed(root: Secret) -> Self {
        let classical = root.derive(&[b"ed25519"]);
        let keypair = Keypair::ed25519_from_bytes(Zeroizing::new(*classical.bytes()))
            .expect("any 32 bytes are an Ed25519 key");
        let signer = Signer::new(&classical, root.derive(&[b"ml-dsa-65"]));
        Self {
            signer,
            keypair,
            root,
        }
    }

    pub fn peer_id(&self) -> PeerId {
        self.keypair.public().to_peer_id()
    }

    pub fn keypair(&self) -> Keypair {
        self.keypair.clone()
    }

    pub fn sign(&self, purpose: Purpose, message: &[u8]) -> Signed {
        self.signer.sign(purpose, message)
    }

    /// Ed25519 alone: an ML-DSA signature would make each entry of the audit log four times its size.
    pub fn sign_audit(&self, hash: &str) -> [u8; 64] {
        self.signer.sign_audit(hash)
    }

    /// A second identity of the same home. libp2p will not connect a peer to itself.
    pub fn stand_in(&self, role: &str) -> Self {
        Self::from_seed(self.root.derive(&[b"stand-in", role.as_bytes()]))
    }

    /// The identity under which this home's agent looks datasets up, and talks to this home's own node.
    pub fn scout(&self) -> Self {
        self.stand_in("scout")
    }

    /// The identity of a data node whose bootstrap node runs from the same home.
    pub fn beside_bootstrap(&self) -> Self {
        self.stand_in("node")
    }

    /// A key for one purpose on one dataset.
    pub fn secret(&self, purpose: &str, dataset: &str) -> Secret {
        self.root
            .derive(&[b"dataset", purpose.as_bytes(), dataset.as_bytes()])
    }
}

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

/// A PeerID, bare or as `did:liop:<PeerID>`.
pub fn parse_peer(text: &str) -> Result<PeerId> {
    let bare = text.trim().trim_start_matches("did:liop:");
    bare.parse()
        .map_err(|_| Error::local(format!("{text:?} is not a PeerID; `liop id` prints one")))
}

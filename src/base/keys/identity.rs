//! A peer's identity: its PeerID, its signing keys and the secrets that follow from its seed.

use libp2p::PeerId;
use libp2p::identity::Keypair;
use zeroize::Zeroizing;

use super::secret::Secret;
use super::signing::{Purpose, Signed, Signer};
use crate::base::error::{Error, Result};

/// Everything that a home keeps secret. All of it follows from one seed.
pub struct Identity {
    signer: Signer,
    keypair: Keypair,
    root: Secret,
}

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

    pub(super) fn from_seed(root: Secret) -> Self {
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

    /// Ed25519 alone: with ML-DSA each entry of the audit log would be four times its size.
    pub fn sign_audit(&self, hash: &str) -> [u8; 64] {
        self.signer.sign_audit(hash)
    }

    /// A second identity of the same home. libp2p will not connect a peer to itself.
    pub fn stand_in(&self, role: &str) -> Self {
        Self::from_seed(self.root.derive(&[b"stand-in", role.as_bytes()]))
    }

    /// The identity under which this home's agent looks datasets up, and talks to its own node.
    pub fn scout(&self) -> Self {
        self.stand_in("scout")
    }

    /// A key for one purpose on one dataset.
    pub fn secret(&self, purpose: &str, dataset: &str) -> Secret {
        self.root
            .derive(&[b"dataset", purpose.as_bytes(), dataset.as_bytes()])
    }
}

/// A PeerID, bare or as `did:liop:<PeerID>`.
pub fn parse_peer(text: &str) -> Result<PeerId> {
    let bare = text.trim().trim_start_matches("did:liop:");
    bare.parse()
        .map_err(|_| Error::local(format!("{text:?} is not a PeerID; `liop id` prints one")))
}

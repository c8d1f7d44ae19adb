//! Signatures. All that goes to a peer has Ed25519 and ML-DSA-65, made and checked together.

use std::sync::{Arc, Mutex, OnceLock};

use ed25519_dalek::Signer as _;
use libp2p::PeerId;
use libp2p::identity::{PublicKey, ed25519};
use ml_dsa::{ExpandedSigningKey, MlDsa65, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::secret::Secret;
use crate::base::error::{Error, Result};
use crate::base::util::{base64_bytes, lock, sha256_hex, transcript};

/// An ML-DSA key as it travels, and as it is used.
type Expanded = (Vec<u8>, Arc<VerifyingKey<MlDsa65>>);

/// What a signature is for. One made for a purpose verifies for no other.
#[derive(Clone, Copy)]
pub enum Purpose {
    Manifest,
    Session,
    Receipt,
    Pooled,
}

/// Both public keys of a signer, and both signatures over one message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signed {
    #[serde(with = "base64_bytes")]
    ed25519_key: Vec<u8>,
    #[serde(with = "base64_bytes")]
    ed25519: Vec<u8>,
    #[serde(with = "base64_bytes")]
    ml_dsa_65_key: Vec<u8>,
    #[serde(with = "base64_bytes")]
    ml_dsa_65: Vec<u8>,
}

pub(super) struct Signer {
    classical: ed25519_dalek::SigningKey,
    lattice_seed: Secret,
    /// Expanded on first use: most commands of an agent sign nothing.
    lattice: OnceLock<(Box<ExpandedSigningKey<MlDsa65>>, Vec<u8>)>,
}

impl Signer {
    pub(super) fn new(classical: &Secret, lattice_seed: Secret) -> Self {
        Self {
            classical: ed25519_dalek::SigningKey::from_bytes(classical.bytes()),
            lattice_seed,
            lattice: OnceLock::new(),
        }
    }

    pub(super) fn sign_audit(&self, hash: &str) -> [u8; 64] {
        self.classical.sign(&audit_covered(hash)).to_bytes()
    }

    pub(super) fn sign(&self, purpose: Purpose, message: &[u8]) -> Signed {
        let (lattice, ml_dsa_65_key) = self.lattice.get_or_init(|| {
            let key = ExpandedSigningKey::<MlDsa65>::from_seed(self.lattice_seed.bytes().into());
            let public = key.verifying_key().encode().to_vec();
            (Box::new(key), public)
        });
        let ed25519_key = self.classical.verifying_key().to_bytes().to_vec();
        let covered = covered(purpose, &ed25519_key, ml_dsa_65_key, message);
        let signature = lattice.sign_deterministic(&covered, &[]);
        Signed {
            ed25519: self.classical.sign(&covered).to_bytes().to_vec(),
            ml_dsa_65: signature
                .expect("an empty context is short enough")
                .encode()
                .to_vec(),
            ed25519_key,
            ml_dsa_65_key: ml_dsa_65_key.clone(),
        }
    }
}

impl Signed {
    /// Checks that `signer` made both signatures over `message`.
    pub fn verify(&self, purpose: Purpose, message: &[u8], signer: &PeerId) -> Result<()> {
        let covered = covered(purpose, &self.ed25519_key, &self.ml_dsa_65_key, message);
        let fault = if self.peer_id() != Some(*signer) {
            "the key"
        } else if check_classical(&self.ed25519_key, &self.ed25519, &covered).is_none() {
            "the Ed25519 signature"
        } else if self.check_lattice(&covered).is_none() {
            "the ML-DSA-65 signature"
        } else {
            return Ok(());
        };
        Err(Error::bad_receipt(format!(
            "{fault} is not that of {signer}, or what it covers was changed"
        )))
    }

    /// A PeerID names only the Ed25519 key. This names the other.
    pub fn lattice_fingerprint(&self) -> String {
        sha256_hex(&self.ml_dsa_65_key)
    }

    fn peer_id(&self) -> Option<PeerId> {
        let key = ed25519::PublicKey::try_from_bytes(&self.ed25519_key).ok()?;
        Some(PublicKey::from(key).to_peer_id())
    }

    fn check_lattice(&self, covered: &[u8]) -> Option<()> {
        /// The last key that was used. Expanding one takes as long as the rest of a check.
        static LAST: Mutex<Option<Expanded>> = Mutex::new(None);
        let last = lock(&LAST)
            .as_ref()
            .filter(|(bytes, _)| *bytes == self.ml_dsa_65_key)
            .map(|(_, key)| Arc::clone(key));
        let key = match last {
            Some(key) => key,
            None => {
                let key = Arc::new(VerifyingKey::decode(
                    self.ml_dsa_65_key[..].try_into().ok()?,
                ));
                *lock(&LAST) = Some((self.ml_dsa_65_key.clone(), Arc::clone(&key)));
                key
            }
        };
        let signature = ml_dsa::Signature::decode(self.ml_dsa_65[..].try_into().ok()?)?;
        key.verify_with_context(covered, &[], &signature)
            .then_some(())
    }
}

/// An Ed25519 PeerID holds its whole key.
pub fn verify_audit(signer: &PeerId, hash: &str, signature: &[u8]) -> bool {
    let key = PublicKey::try_decode_protobuf(signer.as_ref().digest())
        .ok()
        .and_then(|key| key.try_into_ed25519().ok());
    key.and_then(|key| check_classical(&key.to_bytes(), signature, &audit_covered(hash)))
        .is_some()
}

fn check_classical(key: &[u8], signature: &[u8], covered: &[u8]) -> Option<()> {
    let key = ed25519_dalek::VerifyingKey::try_from(key).ok()?;
    key.verify_strict(
        covered,
        &ed25519_dalek::Signature::from_slice(signature).ok()?,
    )
    .ok()
}

fn audit_covered(hash: &str) -> Vec<u8> {
    transcript(&[b"liop/1 audit", hash.as_bytes()])
}

/// Each signature covers both keys, so that neither pair can be swapped for another.
fn covered(purpose: Purpose, classical: &[u8], lattice: &[u8], message: &[u8]) -> Vec<u8> {
    let label: &[u8] = match purpose {
        Purpose::Manifest => b"liop/1 manifest",
        Purpose::Session => b"liop/1 session",
        Purpose::Receipt => b"liop/1 receipt",
        Purpose::Pooled => b"liop/1 pooled",
    };
    transcript(&[label, classical, lattice, message])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::keys::Identity;

    #[test]
    fn both_signatures_must_hold_for_their_purpose_and_signer() {
        let node = Identity::ephemeral();
        let other = Identity::ephemeral();
        let good = node.sign(Purpose::Receipt, b"answer");
        let holds = |signed: &Signed| {
            signed
                .verify(Purpose::Receipt, b"answer", &node.peer_id())
                .is_ok()
        };
        assert!(holds(&good));
        assert!(!holds(&node.sign(Purpose::Manifest, b"answer")));
        assert!(!holds(&other.sign(Purpose::Receipt, b"answer")));
        let stale = node.sign(Purpose::Receipt, b"another answer");
        assert!(!holds(&Signed {
            ed25519: stale.ed25519,
            ..good.clone()
        }));
        assert!(!holds(&Signed {
            ml_dsa_65: stale.ml_dsa_65,
            ..good
        }));
    }
}

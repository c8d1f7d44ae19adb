//! The encrypted channel inside Noise: ML-KEM-768 for the secret, HKDF for the keys, AES-256-GCM
//! for messages.
//!
//! The agent says hello with a nonce. The node offers a fresh KEM key and signs it. Each request
//! then carries the agent's KEM ciphertext, so any of them can be the first to arrive.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use hkdf::Hkdf;
use libp2p::PeerId;
use ml_kem::{
    Decapsulate, DecapsulationKey, Encapsulate, EncapsulationKey, Kem, KeyExport, MlKem768,
};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::base::error::{Error, Result};
use crate::base::keys::{Identity, Purpose, Secret, Signed};
use crate::base::util::{lock, transcript};

const LIFE: Duration = Duration::from_secs(600);
/// For named agents, and as many again for strangers, who so cannot push the others out.
const MAX_SESSIONS: usize = 4096;
const MAX_PER_AGENT: usize = 256;
/// Requests may arrive out of order by this many.
const WINDOW: usize = 1024;
const NONCE_BYTES: usize = 12;

pub type SessionId = [u8; 16];

#[derive(Serialize, Deserialize)]
pub struct Offer {
    #[serde(with = "serde_bytes")]
    session: SessionId,
    #[serde(with = "serde_bytes")]
    kem_key: Vec<u8>,
    pub signatures: Signed,
}

/// One encrypted request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sealed {
    #[serde(with = "serde_bytes")]
    kem_ciphertext: Vec<u8>,
    pub sequence: u64,
    #[serde(with = "serde_bytes")]
    pub message: Vec<u8>,
}

/// A session's keys: one for each direction, and one for receipts.
pub struct Keys {
    id: SessionId,
    request: Secret,
    reply: Secret,
    pub receipt: Secret,
}

/// The agent's end.
pub struct Session {
    pub keys: Keys,
    kem_ciphertext: Vec<u8>,
    sent: AtomicU64,
    started: Instant,
}

/// The node's ends.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SessionId, Entry>>);

struct Entry {
    agent: PeerId,
    welcome: Welcome,
    started: Instant,
    stage: Arc<Mutex<Stage>>,
}

enum Stage {
    Offered {
        kem: Box<DecapsulationKey<MlKem768>>,
        offered: Vec<u8>,
    },
    /// The KEM key is gone by now. `seen` holds the latest sequence numbers; all below them count
    /// as seen too.
    Open {
        keys: Arc<Keys>,
        seen: BTreeSet<u64>,
    },
}

/// Why a request was not opened.
#[derive(Debug, PartialEq)]
pub enum Rejected {
    NoSession,
    Altered,
    Replayed,
}

impl Sessions {
    pub fn offer(
        &self,
        node: &Identity,
        agent: PeerId,
        welcome: Welcome,
        nonce: &[u8; 32],
        now: Instant,
    ) -> Offer {
        let (kem, public) = MlKem768::generate_keypair();
        let session: SessionId = rand::random();
        let kem_key = public.to_bytes().to_vec();
        let offered = offered(node.peer_id(), agent, nonce, &session, &kem_key);
        let signatures = node.sign(Purpose::Session, &offered);
        let mut entries = lock(&self.0);
        if let Some(oldest) = must_make_room(&entries, agent, welcome) {
            entries.remove(&oldest);
        }
        let stage = Arc::new(Mutex::new(Stage::Offered {
            kem: Box::new(kem),
            offered,
        }));
        entries.insert(
            session,
            Entry {
                agent,
                welcome,
                started: now,
                stage,
            },
        );
        Offer {
            session,
            kem_key,
            signatures,
        }
    }

    pub fn welcome(&self, id: &SessionId) -> Option<Welcome> {
        lock(&self.0).get(id).map(|entry| entry.welcome)
    }

    /// Wipes the keys of sessions that have expired.
    pub fn sweep(&self, now: Instant) {
        lock(&self.0).retain(|_, entry| entry.is_live(now));
    }

    /// Decrypts a request, once.
    pub fn open(
        &self,
        agent: PeerId,
        id: &SessionId,
        sealed: &Sealed,
        now: Instant,
    ) -> Result<(Arc<Keys>, Vec<u8>), Rejected> {
        let stage = lock(&self.0)
            .get(id)
            .filter(|entry| entry.agent == agent && entry.is_live(now))
            .map(|entry| Arc::clone(&entry.stage));
        let stage = stage.ok_or(Rejected::NoSession)?;
        let mut stage = lock(&stage);
        let keys = match &*stage {
            Stage::Open { keys, .. } => Arc::clone(keys),
            Stage::Offered { kem, offered } => {
                let ciphertext = sealed.kem_ciphertext[..]
                    .try_into()
                    .map_err(|_| Rejected::Altered)?;
                let secret = Zeroizing::new(kem.decapsulate(ciphertext));
                Arc::new(Keys::derive(*id, &secret, offered, &sealed.kem_ciphertext))
            }
        };
        let request = keys
            .decrypt(&keys.request, sealed.sequence, &sealed.message)
            .ok_or(Rejected::Altered)?;
        match &mut *stage {
            Stage::Offered { .. } => {
                *stage = Stage::Open {
                    keys: Arc::clone(&keys),
                    seen: [sealed.sequence].into(),
                }
            }
            Stage::Open { seen, .. } => {
                let forgotten = seen.len() >= WINDOW
                    && seen.first().is_some_and(|first| sealed.sequence < *first);
                if forgotten || !seen.insert(sealed.sequence) {
                    return Err(Rejected::Replayed);
                }
                if seen.len() > WINDOW {
                    seen.pop_first();
                }
            }
        }
        Ok((keys, request))
    }
}

/// The session that must go before `agent` gets another: its own oldest if it has too many, or else
/// the oldest of its kind if there are too many of those.
fn must_make_room(
    entries: &HashMap<SessionId, Entry>,
    agent: PeerId,
    welcome: Welcome,
) -> Option<SessionId> {
    let alike = entries.iter().filter(|(_, entry)| entry.welcome == welcome);
    let own = alike.clone().filter(|(_, entry)| entry.agent == agent);
    let oldest = if own.clone().count() >= MAX_PER_AGENT {
        own.min_by_key(|(_, entry)| entry.started)
    } else if alike.clone().count() >= MAX_SESSIONS {
        alike.min_by_key(|(_, entry)| entry.started)
    } else {
        None
    };
    oldest.map(|(id, _)| *id)
}

impl Entry {
    fn is_live(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.started) < LIFE
    }
}

impl Session {
    /// Accepts an offer, if `node` signed it for this agent and this hello.
    pub fn accept(offer: &Offer, node: PeerId, agent: PeerId, nonce: &[u8; 32]) -> Result<Self> {
        let offered = offered(node, agent, nonce, &offer.session, &offer.kem_key);
        offer
            .signatures
            .verify(Purpose::Session, &offered, &node)
            .map_err(|error| error.about("the session key"))?;
        let public = offer.kem_key[..]
            .try_into()
            .ok()
            .and_then(|key| EncapsulationKey::<MlKem768>::new(key).ok());
        let (ciphertext, secret) = public
            .ok_or_else(|| Error::bad_receipt(format!("{node} offered no valid ML-KEM key")))?
            .encapsulate();
        Ok(Self {
            keys: Keys::derive(
                offer.session,
                &Zeroizing::new(secret),
                &offered,
                &ciphertext,
            ),
            kem_ciphertext: ciphertext.to_vec(),
            sent: AtomicU64::new(0),
            started: Instant::now(),
        })
    }

    pub fn id(&self) -> SessionId {
        self.keys.id
    }

    pub fn is_fresh(&self) -> bool {
        self.started.elapsed() < LIFE / 2
    }

    pub fn seal(&self, request: &[u8]) -> Sealed {
        let sequence = self.sent.fetch_add(1, Ordering::Relaxed);
        let message = self.keys.encrypt(&self.keys.request, sequence, request);
        Sealed {
            kem_ciphertext: self.kem_ciphertext.clone(),
            sequence,
            message,
        }
    }

    /// Decrypts the reply to the request with that sequence number, and no other.
    pub fn open_reply(&self, sequence: u64, message: &[u8]) -> Result<Vec<u8>> {
        let reply = self.keys.decrypt(&self.keys.reply, sequence, message);
        reply.ok_or_else(|| Error::bad_receipt("the reply was altered, or is not for this request"))
    }
}

impl Keys {
    pub fn seal_reply(&self, sequence: u64, reply: &[u8]) -> Vec<u8> {
        self.encrypt(&self.reply, sequence, reply)
    }

    fn derive(id: SessionId, secret: &[u8], offered: &[u8], ciphertext: &[u8]) -> Self {
        let hkdf = Hkdf::<Sha256>::new(Some(&transcript(&[offered, ciphertext])), secret);
        Self {
            id,
            request: expand(&hkdf, "liop/1 request"),
            reply: expand(&hkdf, "liop/1 reply"),
            receipt: expand(&hkdf, "liop/1 receipt"),
        }
    }

    fn encrypt(&self, key: &Secret, sequence: u64, msg: &[u8]) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload {
            msg,
            aad: &self.place(sequence),
        };
        let encrypted = Aes256Gcm::new(key.bytes().into()).encrypt(&nonce.into(), payload);
        [
            &nonce[..],
            &encrypted.expect("messages are far below GCM's limit"),
        ]
        .concat()
    }

    fn decrypt(&self, key: &Secret, sequence: u64, message: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = message.split_first_chunk::<NONCE_BYTES>()?;
        Aes256Gcm::new(key.bytes().into())
            .decrypt(
                nonce.into(),
                Payload {
                    msg,
                    aad: &self.place(sequence),
                },
            )
            .ok()
    }

    /// Binds a message to its session and its number.
    fn place(&self, sequence: u64) -> Vec<u8> {
        [&self.id[..], &sequence.to_be_bytes()].concat()
    }
}

fn expand(hkdf: &Hkdf<Sha256>, label: &str) -> Secret {
    let mut key = Zeroizing::new([0; 32]);
    hkdf.expand(label.as_bytes(), &mut *key)
        .expect("32 bytes are within HKDF's limit");
    Secret::new(*key)
}

/// What a node signs to offer a session.
fn offered(node: PeerId, agent: PeerId, nonce: &[u8], session: &[u8], kem_key: &[u8]) -> Vec<u8> {
    transcript(&[&node.to_bytes(), &agent.to_bytes(), nonce, session, kem_key])
}

/// Whether the steward named an agent, or only opened a dataset to anyone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Welcome {
    Stranger,
    Named,
}

#[cfg(test)]
mod tests;

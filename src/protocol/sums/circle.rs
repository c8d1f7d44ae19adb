//! How the sites agree on keys, through an agent that they do not trust.
//!
//! Each site signs a fresh ML-KEM key. It then encapsulates to every other site's key, and sends
//! its part of the coin under that secret. The seed of two sites comes from both their secrets, so
//! each knows that only the other can have it.

use libp2p::PeerId;
use libp2p::identity::PublicKey;
use ml_kem::{
    Decapsulate, DecapsulationKey, Encapsulate, EncapsulationKey, Kem, KeyExport, MlKem768,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::sum::{Sum, Told};
use crate::base::consortium::Consortium;
use crate::base::error::{Context, Error, Result};
use crate::base::keys::{Identity, Secret};
use crate::base::util::transcript;

/// The agent's name for a circle. Nothing rests on its being new.
pub type CircleId = [u8; 16];

/// What a site holds of a circle before any message. All but `id` is its own knowledge.
pub struct Terms<'a> {
    pub consortium: &'a Consortium,
    pub dataset: &'a str,
    pub min_cell: u64,
    pub agent: PeerId,
    pub id: CircleId,
}

/// A site's key for one circle.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Introduction {
    #[serde(with = "serde_bytes")]
    kem_key: Vec<u8>,
    /// Ed25519, which is the key that the stewards' list names.
    #[serde(with = "serde_bytes")]
    signature: Vec<u8>,
}

/// From one site to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    #[serde(with = "serde_bytes")]
    kem_ciphertext: Vec<u8>,
    /// The sender's part of the coin, under a pad.
    #[serde(with = "serde_bytes")]
    coin: [u8; 32],
}

/// A site that has shown its key.
pub struct Invited {
    sites: Vec<(String, PeerId)>,
    place: usize,
    terms: Vec<u8>,
    own: Introduction,
    kem: Box<DecapsulationKey<MlKem768>>,
}

/// A site that has checked the others' keys, and has sent its envelopes.
pub struct Introduced {
    place: usize,
    /// The hash of the terms and of every site's key.
    transcript: [u8; 32],
    kem: Box<DecapsulationKey<MlKem768>>,
    coin_part: Secret,
    /// What it encapsulated to each other site, in their order.
    sent: Vec<Secret>,
}

/// One site's keys. No private ML-KEM key is left by now.
pub struct Circle {
    place: usize,
    /// With each other site, in their order.
    seeds: Vec<Secret>,
    /// Known to all the sites, and to nobody else.
    coin: Secret,
    /// The number of the latest sum.
    latest: u64,
    told: Told,
}

impl Invited {
    pub fn new(terms: &Terms, node: &Identity) -> Result<(Self, Introduction)> {
        let consortium = terms.consortium;
        let place = consortium
            .place_of(node.peer_id())
            .ok_or_else(|| Error::local("this node is not among the consortium's sites"))?;
        let fingerprint = consortium.fingerprint(terms.dataset, terms.min_cell);
        let terms = transcript(&[fingerprint.as_bytes(), &terms.agent.to_bytes(), &terms.id]);
        let (kem, public) = MlKem768::generate_keypair();
        let kem_key = public.to_bytes().to_vec();
        let signature = node.keypair().sign(&signed(&terms, &kem_key));
        let own = Introduction {
            signature: signature.context("cannot sign a key")?,
            kem_key,
        };
        let invited = Self {
            sites: consortium.sites.clone().into_iter().collect(),
            place,
            terms,
            own: own.clone(),
            kem: Box::new(kem),
        };
        Ok((invited, own))
    }

    /// Takes every site's introduction, in the order of the sites. Gives an envelope for each
    /// other site, in that order.
    pub fn meet(self, all: &[Introduction]) -> Result<(Introduced, Vec<Envelope>)> {
        if all.len() != self.sites.len() || all[self.place] != self.own {
            return Err(Error::invalid(
                "a sum needs the key of each site that the stewards listed, and of no other",
            ));
        }
        let mut parts = vec![&self.terms[..]];
        parts.extend(all.iter().map(|other| &other.kem_key[..]));
        let transcript: [u8; 32] = Sha256::digest(transcript(&parts)).into();
        let coin_part = Secret::new(rand::random());
        let mut sent = Vec::new();
        let mut envelopes = Vec::new();
        for (place, ((name, node), other)) in self.sites.iter().zip(all).enumerate() {
            if place == self.place {
                continue;
            }
            let key = other.checked(&self.terms, node).ok_or_else(|| {
                Error::invalid(format!(
                    "the key of `{name}` is not signed by its node for this agent and this \
                     consortium. The stewards' lists of sites, or their `min_cell`, may differ"
                ))
            })?;
            let (ciphertext, secret) = key.encapsulate();
            let secret = Secret::new(secret.into());
            envelopes.push(Envelope {
                kem_ciphertext: ciphertext.to_vec(),
                coin: padded(coin_part.bytes(), &secret, &transcript),
            });
            sent.push(secret);
        }
        let introduced = Introduced {
            place: self.place,
            transcript,
            kem: self.kem,
            coin_part,
            sent,
        };
        Ok((introduced, envelopes))
    }
}

impl Introduced {
    /// Takes the envelope of each other site, in their order. One that was altered is not noticed
    /// here: it gives this site keys that nobody else has, and the first total then fails.
    pub fn close(self, envelopes: &[Envelope]) -> Result<Circle> {
        let unfit = || Error::invalid("a sum needs one envelope from each other site");
        if envelopes.len() != self.sent.len() {
            return Err(unfit());
        }
        let mut received = Vec::new();
        let mut coin_parts = Vec::new();
        for envelope in envelopes {
            let ciphertext = envelope.kem_ciphertext[..].try_into();
            let secret = Secret::new(
                self.kem
                    .decapsulate(ciphertext.map_err(|_| unfit())?)
                    .into(),
            );
            let part = padded(&envelope.coin, &secret, &self.transcript);
            coin_parts.push(Secret::new(part));
            received.push(secret);
        }
        coin_parts.insert(self.place, self.coin_part);
        let parts: Vec<_> = coin_parts.iter().map(|part| &part.bytes()[..]).collect();
        let coin = Secret::new(self.transcript).derive(&parts);
        let mut seeds = Vec::new();
        for (other, (sent, received)) in self.sent.iter().zip(&received).enumerate() {
            // Both sites must put the two secrets in the same order.
            let [first, second] = if other < self.place {
                [received, sent]
            } else {
                [sent, received]
            };
            seeds.push(coin.derive(&[b"seed", first.bytes(), second.bytes()]));
        }
        Ok(Circle {
            place: self.place,
            seeds,
            coin,
            latest: 0,
            told: Told::default(),
        })
    }
}

impl Circle {
    /// Starts the sum with this number, which must be above all earlier ones, so that no mask
    /// covers two vectors. `context` is all that decides what is summed.
    pub fn begin(&mut self, number: u64, context: &[u8]) -> Result<Sum> {
        if number <= self.latest {
            return Err(Error::invalid(
                "these keys have been used for a sum with that number, or a later one",
            ));
        }
        self.latest = number;
        let of_this_sum = |key: &Secret| key.derive(&[b"sum", &number.to_be_bytes(), context]);
        let seeds = self.seeds.iter().map(of_this_sum).collect();
        Ok(Sum::new(
            self.place,
            seeds,
            of_this_sum(&self.coin),
            self.told.clone(),
        ))
    }
}

impl Envelope {
    /// Sorts what each site sent into what each is to get. It gives nothing unless each site sent
    /// one for each other.
    pub fn by_receiver(sent: Vec<Vec<Self>>) -> Option<Vec<Vec<Self>>> {
        let mut received = vec![Vec::new(); sent.len()];
        for (sender, envelopes) in sent.into_iter().enumerate() {
            if envelopes.len() + 1 != received.len() {
                return None;
            }
            for (other, envelope) in envelopes.into_iter().enumerate() {
                received[other + usize::from(other >= sender)].push(envelope);
            }
        }
        Some(received)
    }
}

impl Introduction {
    fn checked(&self, terms: &[u8], node: &PeerId) -> Option<EncapsulationKey<MlKem768>> {
        // An Ed25519 PeerID holds its whole key.
        let signer = PublicKey::try_decode_protobuf(node.as_ref().digest()).ok()?;
        if !signer.verify(&signed(terms, &self.kem_key), &self.signature) {
            return None;
        }
        EncapsulationKey::<MlKem768>::new(self.kem_key[..].try_into().ok()?).ok()
    }
}

fn signed(terms: &[u8], kem_key: &[u8]) -> Vec<u8> {
    transcript(&[b"liop/1 circle", terms, kem_key])
}

/// Puts the pad on, or takes it off.
fn padded(bytes: &[u8; 32], secret: &Secret, transcript: &[u8]) -> [u8; 32] {
    let pad = secret.derive(&[b"coin", transcript]);
    std::array::from_fn(|at| bytes[at] ^ pad.bytes()[at])
}

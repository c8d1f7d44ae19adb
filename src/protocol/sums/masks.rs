//! The key stream from which masks, pads and the coin's numbers are drawn.

use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};

use super::field::Element;
use crate::base::keys::Secret;

/// ChaCha20 under one key, with a nonce of zeros.
pub struct Stream(ChaCha20Rng);

impl Stream {
    pub fn new(key: &Secret) -> Self {
        Self(ChaCha20Rng::from_seed(*key.bytes()))
    }

    /// The stream goes on at the next multiple of 4 bytes.
    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.fill_bytes(&mut bytes);
        bytes
    }

    pub fn elements(&mut self, count: usize) -> Vec<Element> {
        Element::read(&self.bytes(count * Element::BYTES))
    }

    pub fn element(&mut self) -> Element {
        self.elements(1)[0]
    }

    pub fn nonzero(&mut self) -> Element {
        loop {
            let drawn = self.element();
            if drawn != Element::ZERO {
                return drawn;
            }
        }
    }
}

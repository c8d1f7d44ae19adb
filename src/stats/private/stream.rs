//! The random numbers behind simulated intervals. They are no secret, and protect nothing.
//!
//! A receipt is checked by drawing them again, years later. So they follow from ChaCha8's key
//! stream by arithmetic that is spelled out here, and from no choice that `rand` is free to change.

use std::f64::consts::TAU;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

pub struct Stream(ChaCha8Rng);

impl Stream {
    /// The key is eight outputs of PCG32, started at `seed`.
    pub fn new(seed: u64) -> Self {
        let mut state = seed;
        let mut key = [0; 32];
        for word in key.chunks_mut(4) {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(11_634_580_027_462_260_723);
            let mixed = (((state >> 18) ^ state) >> 27) as u32;
            word.copy_from_slice(&mixed.rotate_right((state >> 59) as u32).to_le_bytes());
        }
        Self(ChaCha8Rng::from_seed(key))
    }

    /// 1 or -1.
    pub fn sign(&mut self) -> f64 {
        if self.0.next_u32() >> 31 == 1 {
            1.0
        } else {
            -1.0
        }
    }

    /// Of scale 1.
    pub fn laplace(&mut self) -> f64 {
        self.exponential() * self.sign()
    }

    /// Of variance 1, by the method of Box and Muller.
    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (TAU * self.uniform()).cos()
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.uniform()).ln()
    }

    fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

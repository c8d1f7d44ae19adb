//! The integers modulo the prime 2^127 - 1.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

const PRIME: u128 = (1 << 127) - 1;
const LOW_HALF: u128 = u64::MAX as u128;

/// It is always below the prime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Element(u128);

impl Element {
    pub const BYTES: usize = 16;
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    #[inline(always)]
    pub fn new(x: u128) -> Self {
        let folded = (x & PRIME) + (x >> 127);
        Self(if folded >= PRIME {
            folded - PRIME
        } else {
            folded
        })
    }

    pub fn of_signed(x: i128) -> Self {
        let size = Self::new(x.unsigned_abs());
        if x < 0 { -size } else { size }
    }

    pub fn value(self) -> u128 {
        self.0
    }

    /// The upper half of the field stands for negative numbers.
    pub fn signed(self) -> i128 {
        if self.0 > PRIME / 2 {
            self.0 as i128 - PRIME as i128
        } else {
            self.0 as i128
        }
    }

    /// That of 0 is 0.
    pub fn inverse(self) -> Self {
        let mut power = Self::ONE;
        for bit in (0..127).rev() {
            power = power * power;
            if (PRIME - 2) >> bit & 1 == 1 {
                power = power * self;
            }
        }
        power
    }

    /// Bytes past the last whole element are ignored.
    pub fn read(bytes: &[u8]) -> Vec<Self> {
        let (words, _) = bytes.as_chunks::<{ Self::BYTES }>();
        let mut elements = Vec::with_capacity(words.len());
        for word in words {
            elements.push(Self::new(u128::from_le_bytes(*word)));
        }
        elements
    }

    pub fn write(elements: &[Self], bytes: &mut Vec<u8>) {
        bytes.reserve(elements.len() * Self::BYTES);
        for element in elements {
            bytes.extend_from_slice(&element.0.to_le_bytes());
        }
    }
}

impl From<u64> for Element {
    fn from(x: u64) -> Self {
        Self(x.into())
    }
}

impl Add for Element {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }
}

impl Neg for Element {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::new(PRIME - self.0)
    }
}

impl Sub for Element {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::new(self.0 + (PRIME - other.0))
    }
}

impl AddAssign for Element {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Element {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Mul for Element {
    type Output = Self;

    /// By halves of 64 bits. 2^128 is 2 in this field.
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let low = (self.0 & LOW_HALF) * (other.0 & LOW_HALF);
        let middle = (self.0 & LOW_HALF) * (other.0 >> 64) + (self.0 >> 64) * (other.0 & LOW_HALF);
        let high = (self.0 >> 64) * (other.0 >> 64) + (middle >> 64);
        Self::new(low) + Self::new(middle << 64) + Self::new(high << 1)
    }
}

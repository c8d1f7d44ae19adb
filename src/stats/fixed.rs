//! Numbers in fixed point, whose sums are exact in any order.

use num_bigint::{BigInt, Sign};

pub const LIMBS: usize = 6;
pub const FRACTION_BITS: u64 = 192;
/// A term is below 2 to this power, which leaves room for 2^31 of them below a mark.
const LARGEST_EXPONENT: i64 = 150;
/// In the highest limb. The marks of 500 sites do not overflow.
const MARK: u64 = 1 << 54;

/// A number times 2^192, modulo 2^384. The lowest limb is first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fixed([u64; LIMBS]);

/// A term was too large, or no number.
#[derive(Debug)]
pub struct OutOfRange;

impl Fixed {
    /// A term that is too small to hold counts as the least that can be held, so that a total of
    /// such terms is seen to be too small, and does not pass for 0.
    #[inline]
    pub fn add(&mut self, x: f64) -> Result<(), OutOfRange> {
        if x == 0.0 {
            return Ok(());
        }
        let bits = x.to_bits();
        let exponent = (bits >> 52 & 0x7ff) as i64 - 1023;
        if exponent >= LARGEST_EXPONENT {
            return Err(OutOfRange);
        }
        let mantissa = bits & ((1 << 52) - 1) | 1 << 52;
        let shift = exponent - 52 + FRACTION_BITS as i64;
        let (limb, term) = match usize::try_from(shift) {
            Ok(shift) => (shift / 64, u128::from(mantissa) << (shift % 64)),
            Err(_) => (0, u128::from((mantissa >> (-shift).min(63)).max(1))),
        };
        let term = term as i128;
        let mut carry = if x < 0.0 { -term } else { term };
        for own in &mut self.0[limb..] {
            carry += i128::from(*own);
            *own = carry as u64;
            carry >>= 64;
            if carry == 0 {
                break;
            }
        }
        Ok(())
    }

    /// A number that is out of range is held as a mark, which makes any total of it NaN.
    pub fn of(x: f64) -> Self {
        let mut fixed = Self::default();
        if fixed.add(x).is_err() {
            fixed.0[LIMBS - 1] = MARK;
        }
        fixed
    }

    /// `scaled` is the number times 2^192.
    pub fn of_scaled(scaled: &BigInt) -> Self {
        if scaled.bits() > FRACTION_BITS + LARGEST_EXPONENT as u64 {
            return Self::of(f64::NAN);
        }
        let mut bytes = [if scaled.sign() == Sign::Minus {
            0xff
        } else {
            0
        }; 8 * LIMBS];
        for (byte, own) in bytes.iter_mut().zip(scaled.to_signed_bytes_le()) {
            *byte = own;
        }
        Self::from_bytes(bytes)
    }

    pub fn from_bytes(bytes: [u8; 8 * LIMBS]) -> Self {
        let (limbs, _) = bytes.as_chunks::<8>();
        Self(std::array::from_fn(|at| u64::from_le_bytes(limbs[at])))
    }

    pub fn to_bytes(self) -> [u8; 8 * LIMBS] {
        std::array::from_fn(|at| self.0[at / 8].to_le_bytes()[at % 8])
    }

    /// The number times 2^192, unless a term of it was out of range.
    pub fn scaled(self) -> Option<BigInt> {
        let is_marked = (self.0[LIMBS - 1] as i64).unsigned_abs() >= MARK / 2;
        (!is_marked).then(|| BigInt::from_signed_bytes_le(&self.to_bytes()))
    }

    pub fn value(self) -> f64 {
        self.divided_by(1)
    }

    /// It is rounded once, so the mean of equal numbers is that number.
    pub fn divided_by(self, count: u64) -> f64 {
        let divisor = BigInt::from(count) << FRACTION_BITS;
        self.scaled().map_or(f64::NAN, |own| ratio(&own, &divisor))
    }
}

/// The double that is nearest to `above / below`. It is NaN if `below` is 0.
pub fn ratio(above: &BigInt, below: &BigInt) -> f64 {
    if below.sign() == Sign::NoSign {
        return f64::NAN;
    }
    // The quotient gets about 100 bits.
    let shift = 100 + below.bits() as i64 - above.bits() as i64;
    let quotient = (above << shift.max(0)) / (below << (-shift).max(0));
    let half = 2f64.powi(-shift as i32 / 2);
    let rest = 2f64.powi(-shift as i32 % 2);
    i128::try_from(&quotient).map_or(f64::NAN, |quotient| quotient as f64 * half * half * rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(terms: &[f64]) -> Fixed {
        let mut total = Fixed::default();
        for term in terms {
            total.add(*term).expect("in range");
        }
        total
    }

    #[test]
    fn a_total_has_the_same_bits_in_any_order() {
        let mut terms = [0.1, -1e30, 3.5e-20, 1e30, -0.3, 7.0, 1e-300];
        let first = total(&terms);
        for _ in 0..terms.len() {
            terms.rotate_left(1);
            assert_eq!(total(&terms), first);
        }
        assert_eq!(Fixed::of_scaled(&first.scaled().expect("in range")), first);
        assert_eq!(total(&[1e30, 0.1, -1e30]).value(), 0.1);
        assert_eq!(total(&[-2.5, 1.0]).value(), -1.5);
        assert_eq!(total(&[]).value(), 0.0);
    }

    #[test]
    fn what_is_too_large_is_refused_and_what_is_too_small_is_not_0() {
        for x in [f64::NAN, f64::INFINITY, -1e46] {
            assert!(Fixed::default().add(x).is_err() && Fixed::of(x).value().is_nan());
        }
        assert_ne!(total(&[5e-324]), Fixed::default());
    }
}

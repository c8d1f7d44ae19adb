//! A number of the plan as an integer in the circuit. Its range is known, so nothing wraps around.

use super::gates::{Gate, Gates};
use crate::base::commitment::{LARGEST_SCALED, decimals_of, scaled, unprovable};
use crate::base::error::{Error, Result};
use crate::base::schema::MAX_DECIMALS;
use crate::query::Comparison;

/// A range must stay below the order of the field, and so must all numbers with as many bits.
const MOST_CODES: i128 = 1 << 30;
const FINEST_UNIT: i128 = 1_000_000_000_000;

/// It stands for `(low + code) / per`.
#[derive(Clone, Copy)]
pub struct Integer {
    /// From 0 to `high - low`, also where the value is null.
    pub code: Gate,
    pub low: i128,
    pub high: i128,
    pub per: i128,
    /// 0 where it is null, and else 1.
    pub present: Gate,
    /// The engine's double is this very number, rounded once. If not, the two could differ on a tie,
    /// so it may be summed and not tested.
    pub is_exact: bool,
}

impl Integer {
    /// From flags of which at most one is 1, each with the value that it stands for.
    pub fn of_cases(gates: &mut Gates, cases: &[(f64, Gate)]) -> Result<Self> {
        let mut decimals = 0;
        for &(x, _) in cases {
            decimals = decimals.max(decimals_of(x).ok_or_else(|| {
                unprovable(format_args!(
                    "it calculates with {x}, which has more than {MAX_DECIMALS} decimals. For a \
                     spread around a mean, ask for a variance"
                ))
            })?);
        }
        let values: Option<Vec<_>> = cases.iter().map(|it| scaled(it.0, decimals)).collect();
        let values = values.ok_or_else(too_wide)?;
        let low = values.iter().min().copied().unwrap_or(0);
        let mut integer = Self {
            code: Gate::ZERO,
            low: low.into(),
            high: values.iter().max().copied().unwrap_or(0).into(),
            per: 10i128.pow(decimals.into()),
            present: Gate::ZERO,
            is_exact: true,
        };
        integer.check_range()?;
        // Each bit is a sum of flags, so the prover need not supply it.
        let mut bits = vec![Gate::ZERO; (u32::BITS - integer.last_code().leading_zeros()) as usize];
        for (value, &(_, flag)) in values.iter().zip(cases) {
            for (at, bit) in bits.iter_mut().enumerate() {
                if (value - low) >> at & 1 == 1 {
                    *bit = gates.add(*bit, flag);
                }
            }
            integer.present = gates.add(integer.present, flag);
        }
        integer.code = gates.number(&bits);
        Ok(integer)
    }

    pub fn last_code(&self) -> u32 {
        (self.high - self.low) as u32
    }

    pub fn bits(&self, gates: &mut Gates) -> Vec<Gate> {
        gates.bits(self.code, self.last_code())
    }

    pub fn negated(self, gates: &mut Gates) -> Self {
        let last = gates.constant(self.high - self.low);
        Self {
            code: gates.subtract(last, self.code),
            low: -self.high,
            high: -self.low,
            ..self
        }
    }

    pub fn add(self, gates: &mut Gates, other: Self) -> Result<Self> {
        let [a, b] = in_one_unit(gates, [self, other])?;
        let sum = Self {
            code: gates.add(a.code, b.code),
            low: a.low + b.low,
            high: a.high + b.high,
            per: a.per,
            present: both(gates, a.present, b.present),
            is_exact: self.is_whole() && other.is_whole(),
        };
        sum.check_range().map(|()| sum)
    }

    pub fn multiply(self, gates: &mut Gates, other: Self) -> Result<Self> {
        let corners = [self.low, self.high].map(|a| [a * other.low, a * other.high]);
        let corners = corners.as_flattened().iter().copied();
        let low = corners.clone().min().unwrap_or(0);
        let [a, b] = [self, other].map(|factor| gates.plus(factor.code, factor.low));
        let whole = gates.multiply(a, b);
        let product = Self {
            code: gates.plus(whole, -low),
            low,
            high: corners.max().unwrap_or(0),
            per: self.per * other.per,
            present: both(gates, self.present, other.present),
            is_exact: self.is_whole() && other.is_whole(),
        };
        product.check_range().map(|()| product)
    }

    /// `divisor` is a constant.
    pub fn divide(self, gates: &mut Gates, divisor: Self) -> Result<Self> {
        if divisor.low != divisor.high || divisor.low == 0 {
            return Err(unprovable("it divides by a column, or by 0"));
        }
        let factor = divisor.per * divisor.low.signum();
        let inverse = Self {
            low: factor,
            high: factor,
            per: divisor.low.abs(),
            ..divisor
        };
        Ok(Self {
            is_exact: self.is_whole() && divisor.is_whole(),
            ..self.multiply(gates, inverse)?
        })
    }

    /// The first of `pair` where the first flag is 1, the second where the second is, and else null.
    pub fn choose(gates: &mut Gates, flags: [Gate; 2], pair: [Self; 2]) -> Result<Self> {
        let [first, second] = [0, 1].map(|at| both(gates, flags[at], pair[at].present));
        let present = gates.add(first, second);
        if let Some(absent) = pair.iter().position(|it| it.present == Gate::ZERO) {
            return Ok(Self {
                present,
                ..pair[1 - absent]
            });
        }
        let [a, b] = in_one_unit(gates, pair)?;
        let low = a.low.min(b.low);
        let [yes, no] = [a, b].map(|it| gates.plus(it.code, it.low - low));
        let step = gates.subtract(yes, no);
        let step = gates.multiply(flags[0], step);
        let chosen = Self {
            code: gates.add(no, step),
            low,
            high: a.high.max(b.high),
            per: a.per,
            present,
            is_exact: a.is_exact && b.is_exact,
        };
        chosen.check_range().map(|()| chosen)
    }

    /// Whether it is one of the lowest values, which are those that pass `is_low`.
    pub fn is_among_lowest(&self, gates: &mut Gates, is_low: impl Fn(f64) -> bool) -> Result<Gate> {
        self.check_exact()?;
        let mut codes = 0..self.last_code() + 1;
        while !codes.is_empty() {
            let middle = codes.start.midpoint(codes.end);
            if is_low((self.low + i128::from(middle)) as f64 / self.per as f64) {
                codes.start = middle + 1;
            } else {
                codes.end = middle;
            }
        }
        if codes.start > self.last_code() {
            return Ok(Gate::ONE);
        }
        let bits = self.bits(gates);
        Ok(gates.is_below(&bits, codes.start))
    }

    /// Whether `self op constant` holds, where it is not null.
    pub fn compare(&self, gates: &mut Gates, op: Comparison, constant: f64) -> Result<Gate> {
        let is_less = self.is_among_lowest(gates, |x| x < constant)?;
        let is_at_most = self.is_among_lowest(gates, |x| x <= constant)?;
        let is_equal = gates.subtract(is_at_most, is_less);
        Ok(match op {
            Comparison::Less => is_less,
            Comparison::LessOrEqual => is_at_most,
            Comparison::Equal => is_equal,
            Comparison::NotEqual => gates.not(is_equal),
            Comparison::Greater => gates.not(is_at_most),
            Comparison::GreaterOrEqual => gates.not(is_less),
        })
    }

    /// A number that stands to 0 as this one stands to `other`.
    pub fn excess_over(self, gates: &mut Gates, other: Self) -> Result<Self> {
        self.check_exact()?;
        other.check_exact()?;
        let other = other.negated(gates);
        Ok(Self {
            is_exact: true,
            ..self.add(gates, other)?
        })
    }

    fn is_whole(&self) -> bool {
        self.is_exact && self.per == 1
    }

    fn check_exact(&self) -> Result<()> {
        if self.is_exact {
            return Ok(());
        }
        Err(unprovable(
            "it tests the outcome of arithmetic on fractions, whose last digit would decide a tie. \
             Test the columns themselves",
        ))
    }

    fn check_range(&self) -> Result<()> {
        let largest = self.low.abs().max(self.high.abs());
        if self.high - self.low >= MOST_CODES
            || largest > LARGEST_SCALED.into()
            || self.per > FINEST_UNIT
        {
            return Err(too_wide());
        }
        Ok(())
    }
}

fn in_one_unit(gates: &mut Gates, pair: [Integer; 2]) -> Result<[Integer; 2]> {
    let [a, b] = pair.map(|it| it.per);
    let per = match (a % b, b % a) {
        (0, _) => a,
        (_, 0) => b,
        _ => a * b,
    };
    let pair = pair.map(|it| {
        let factor = per / it.per;
        Integer {
            code: gates.times(factor, it.code),
            low: it.low * factor,
            high: it.high * factor,
            per,
            ..it
        }
    });
    pair.iter().try_for_each(Integer::check_range)?;
    Ok(pair)
}

/// Of two flags.
pub fn both(gates: &mut Gates, a: Gate, b: Gate) -> Gate {
    if a == b { a } else { gates.multiply(a, b) }
}

fn too_wide() -> Error {
    unprovable(
        "a number in it could take more than 2^30 values, or have more than 15 digits. Use fewer \
         factors or decimals; a variance or a correlation needs no product of your own",
    )
}

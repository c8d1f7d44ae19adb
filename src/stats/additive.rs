//! States as lists of numbers that add up over sites, for a consortium's secure sums.

use num_bigint::{BigInt, Sign};

use super::fixed::{FRACTION_BITS, Fixed, ratio};
use super::moments::{Moments, Total};

/// The last bits of a site's moments hold the rounding of its own rows. The joined moments lose so
/// many, or they would hint at how the rows are divided among the sites.
const BLUNTED_BITS: u32 = 7;
/// Below this, fixed point holds too few digits.
const SMALLEST: f64 = 1e-42;

/// One site's numbers, or the totals of all sites.
#[derive(Clone, Default)]
pub struct Addends {
    pub counts: Vec<u64>,
    pub reals: Vec<Fixed>,
}

/// Takes totals in the order in which they were written. One that was out of range is NaN.
pub struct Reader<'a> {
    counts: std::slice::Iter<'a, u64>,
    reals: std::slice::Iter<'a, Fixed>,
    is_sound: bool,
}

/// A state whose shape follows from its measure and its guess, and from no row.
pub trait Additive {
    fn write(&self, out: &mut Addends);

    /// Puts the totals in place of its own numbers.
    fn read(&mut self, totals: &mut Reader);
}

pub type AsAdditive<State> = Option<fn(&mut State) -> &mut dyn Additive>;

impl Addends {
    pub fn of(state: &dyn Additive) -> Self {
        let mut addends = Self::default();
        state.write(&mut addends);
        addends
    }

    /// Says whether every total could be held.
    pub fn read_into(&self, state: &mut dyn Additive) -> bool {
        let mut reader = Reader {
            counts: self.counts.iter(),
            reals: self.reals.iter(),
            is_sound: true,
        };
        state.read(&mut reader);
        reader.is_sound
    }

    /// Adds the sums of the first three powers of `n` values, from those about their mean.
    pub fn powers(&mut self, [n, mean, squares, cubes]: [f64; 4]) {
        self.reals.extend([
            Fixed::of(n),
            sum_of_products(&[&[n, mean]]),
            sum_of_products(&[&[squares], &[n, mean, mean]]),
            sum_of_products(&[&[cubes], &[3.0, mean, squares], &[n, mean, mean, mean]]),
        ]);
    }
}

impl Reader<'_> {
    pub fn count(&mut self) -> u64 {
        self.counts.next().copied().unwrap_or_default()
    }

    pub fn real(&mut self) -> f64 {
        let x = ratio(&self.scaled(), &unit());
        self.is_sound &= x == 0.0 || x.abs() >= SMALLEST;
        x
    }

    /// The number, the mean, and the sums of the squares and of the cubes about it.
    pub fn powers(&mut self) -> [f64; 4] {
        let [n, first, second, third] = [(); 4].map(|()| self.scaled());
        if n.sign() == Sign::NoSign {
            return [0.0; 4];
        }
        let squares = &second * &n - &first * &first;
        let cubes = third * &n * &n - 3 * &first * second * &n + 2 * first.pow(3);
        let mean = ratio(&first, &n);
        let squares = ratio(&squares, &(&n * unit())).max(0.0);
        self.is_sound &= mean == 0.0 || (mean.abs() + squares.sqrt()).powi(3) >= SMALLEST;
        let cubes = ratio(&cubes, &(&n * &n * unit()));
        [
            ratio(&n, &unit()),
            blunted(mean),
            blunted(squares),
            blunted(cubes),
        ]
    }

    fn scaled(&mut self) -> BigInt {
        let scaled = self.reals.next().and_then(|real| real.scaled());
        self.is_sound &= scaled.is_some();
        scaled.unwrap_or_default()
    }
}

impl Additive for u64 {
    fn write(&self, out: &mut Addends) {
        out.counts.push(*self);
    }

    fn read(&mut self, totals: &mut Reader) {
        *self = totals.count();
    }
}

impl Additive for Total {
    fn write(&self, out: &mut Addends) {
        let [high, low] = self.parts();
        out.reals.push(sum_of_products(&[&[high], &[low]]));
    }

    fn read(&mut self, totals: &mut Reader) {
        *self = Self::default();
        self.add(totals.real());
    }
}

impl Additive for (u64, Total) {
    fn write(&self, out: &mut Addends) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(&mut self, totals: &mut Reader) {
        self.0.read(totals);
        self.1.read(totals);
    }
}

/// A histogram's bins, before any is withheld.
impl Additive for Vec<Option<u64>> {
    fn write(&self, out: &mut Addends) {
        out.counts.extend(self.iter().map(|it| it.unwrap_or(0)));
    }

    fn read(&mut self, totals: &mut Reader) {
        self.fill_with(|| Some(totals.count()));
    }
}

/// As sums about 0. They are made, and centred again, in large integers, so no digit is lost
/// however large a mean is beside its spread.
impl Additive for Moments {
    fn write(&self, out: &mut Addends) {
        out.reals.push(Fixed::of(self.weight));
        for (i, &mean) in self.means.iter().enumerate() {
            out.reals.push(sum_of_products(&[&[self.weight, mean]]));
            for (j, &other) in self.means[..=i].iter().enumerate() {
                let terms: [&[f64]; 2] = [&[self.product(i, j)], &[self.weight, mean, other]];
                out.reals.push(sum_of_products(&terms));
            }
        }
    }

    fn read(&mut self, totals: &mut Reader) {
        let weight = totals.scaled();
        let divisor = &weight * unit();
        let mut sums = Vec::new();
        self.products.clear();
        for i in 0..self.means.len() {
            sums.push(totals.scaled());
            self.means[i] = blunted(ratio(&sums[i], &weight));
            for j in 0..=i {
                let product = ratio(&(totals.scaled() * &weight - &sums[i] * &sums[j]), &divisor);
                self.products
                    .push(blunted(if i == j { product.max(0.0) } else { product }));
            }
            let size = self.means[i].powi(2) + self.product(i, i);
            totals.is_sound &= size == 0.0 || size.is_nan() || size >= SMALLEST;
        }
        self.weight = ratio(&weight, &unit());
        if self.weight.fract() != 0.0 {
            self.weight = blunted(self.weight);
        }
        if self.weight <= 0.0 {
            *self = Self::new(self.means.len());
        }
    }
}

fn unit() -> BigInt {
    BigInt::from(1) << FRACTION_BITS
}

/// Each product is exact, but for what falls below the last bit of fixed point.
fn sum_of_products(terms: &[&[f64]]) -> Fixed {
    let mut total = BigInt::ZERO;
    for factors in terms {
        let mut product = BigInt::from(1);
        for factor in *factors {
            let Some(scaled) = Fixed::of(*factor).scaled() else {
                return Fixed::of(f64::NAN);
            };
            product *= scaled;
        }
        total += product >> (FRACTION_BITS * (factors.len() as u64 - 1));
    }
    Fixed::of_scaled(&total)
}

fn blunted(x: f64) -> f64 {
    if !x.is_finite() {
        return x;
    }
    let rounded = x.to_bits() + (1 << (BLUNTED_BITS - 1));
    f64::from_bits(rounded >> BLUNTED_BITS << BLUNTED_BITS)
}

//! How private mode turns a row into integers, and how far one row can move them.
//!
//! Each row adds a vector of integers to its group's tallies. The L1 norm of that vector is at most
//! [`Tally::sensitivity`], whatever the row holds. `docs/privacy.md` gives the argument for each kind.

use crate::query::MAX_GROUPS;
use crate::stats::bins;
use crate::stats::moments::triangle;
use serde::{Deserialize, Serialize};

/// What a whole row weighs in fixed point.
const UNIT: i64 = 1 << 32;
/// Noisy numbers in one answer.
const MAX_TALLIES: usize = 200_000;
/// A quantile's range is cut into this many parts, and each part into as many again.
pub const FAN: usize = 32;

pub type Bounds = [f64; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tally {
    Count,
    Sum(Bounds),
    /// A row's weight, split between the two bounds by its distance from each.
    Mean(Bounds),
    /// A row's weight, split as (1 - t)^2, 2t(1 - t) and t^2 for its place t between the bounds.
    Spread(Bounds),
    Bins(Vec<f64>),
    /// Counts in `FAN` coarse cells, then in `FAN * FAN` fine ones.
    Ranks(Bounds),
    /// The lower triangle of the products of 1 and the variables, each scaled to [-1, 1].
    Products(Vec<Bounds>),
    /// One block's output, as its place between the bounds; and the public number of blocks.
    Blocks(Bounds),
}

impl Tally {
    pub fn width(&self) -> usize {
        match self {
            Self::Count | Self::Sum(_) => 1,
            Self::Mean(_) | Self::Blocks(_) => 2,
            Self::Spread(_) => 3,
            Self::Bins(edges) => edges.len() + 1,
            Self::Ranks(_) => FAN + FAN * FAN,
            Self::Products(bounds) => triangle(bounds.len() + 1),
        }
    }

    /// The tallies that get noise. Those after them are public.
    pub fn noisy_width(&self) -> usize {
        if matches!(self, Self::Blocks(_)) {
            1
        } else {
            self.width()
        }
    }

    pub fn sensitivity(&self) -> u128 {
        match self {
            Self::Count | Self::Bins(_) => 1,
            Self::Ranks(_) => 2,
            Self::Sum([low, high]) => (low.abs().max(high.abs()) / self.step()).round() as u128,
            Self::Mean(_) | Self::Spread(_) | Self::Blocks(_) => UNIT as u128,
            Self::Products(_) => UNIT as u128 * self.width() as u128,
        }
    }

    /// What 1 in a tally stands for. It is a power of two, so whole values are summed exactly.
    pub fn step(&self) -> f64 {
        match self {
            Self::Count | Self::Bins(_) | Self::Ranks(_) => 1.0,
            Self::Sum([low, high]) => low.abs().max(high.abs()).log2().ceil().exp2() / UNIT as f64,
            _ => 1.0 / UNIT as f64,
        }
    }

    /// Adds the rows at some offsets of `columns`, each to the tallies of its slot.
    ///
    /// NaN, which null is too, is skipped. Infinity is clamped as any other value is.
    pub fn add_rows(&self, columns: &[Vec<f64>], rows: &[(usize, u32)], tallies: &mut [i128]) {
        // Inlined for each of the usual kinds, so that no row has to ask which it is.
        #[inline(always)]
        fn each(
            tally: &Tally,
            columns: &[Vec<f64>],
            rows: &[(usize, u32)],
            tallies: &mut [i128],
            row: &mut [f64],
        ) {
            let (width, step) = (tally.width(), tally.step());
            for &(offset, slot) in rows {
                (0..row.len()).for_each(|at| row[at] = columns[at][offset]);
                if !row.iter().any(|x| x.is_nan()) {
                    tally.add_in_steps(row, step, &mut tallies[slot as usize * width..][..width]);
                }
            }
        }
        match (self, columns.len()) {
            (Self::Count, 0) => each(&Self::Count, columns, rows, tallies, &mut []),
            (Self::Sum(bounds), 1) => each(&Self::Sum(*bounds), columns, rows, tallies, &mut [0.0]),
            (Self::Mean(bounds), 1) => {
                each(&Self::Mean(*bounds), columns, rows, tallies, &mut [0.0])
            }
            (_, arguments) => each(self, columns, rows, tallies, &mut vec![0.0; arguments]),
        }
    }

    /// Adds a row, none of whose arguments is NaN.
    pub fn add(&self, row: &[f64], tallies: &mut [i128]) {
        self.add_in_steps(row, self.step(), tallies);
    }

    #[inline(always)]
    fn add_in_steps(&self, row: &[f64], step: f64, tallies: &mut [i128]) {
        let fixed = |share: f64| i128::from((share * UNIT as f64) as i64);
        match self {
            Self::Count => tallies[0] += 1,
            Self::Sum([low, high]) => {
                tallies[0] += i128::from((row[0].clamp(*low, *high) / step).round() as i64)
            }
            Self::Mean(bounds) => {
                let upper = fixed(place(row[0], bounds));
                tallies[0] += i128::from(UNIT) - upper;
                tallies[1] += upper;
            }
            Self::Spread(bounds) => {
                let t = place(row[0], bounds);
                let upper = fixed(t * t);
                let lower = fixed((1.0 - t) * (1.0 - t)).min(i128::from(UNIT) - upper);
                tallies[0] += lower;
                tallies[1] += i128::from(UNIT) - lower - upper;
                tallies[2] += upper;
            }
            Self::Bins(edges) => tallies[bins::find(edges, row[0])] += 1,
            Self::Ranks(bounds) => {
                let cell =
                    ((place(row[0], bounds) * (FAN * FAN) as f64) as usize).min(FAN * FAN - 1);
                tallies[cell / FAN] += 1;
                tallies[FAN + cell] += 1;
            }
            Self::Products(bounds) => {
                let scaled = |i: usize| {
                    if i == 0 {
                        1.0
                    } else {
                        2.0 * place(row[i - 1], &bounds[i - 1]) - 1.0
                    }
                };
                let pairs = (0..=bounds.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
                tallies
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(tally, (i, j))| *tally += fixed(scaled(i) * scaled(j)));
            }
            Self::Blocks(bounds) => {
                tallies[0] += fixed(place(row[0], bounds));
                tallies[1] += i128::from(UNIT);
            }
        }
    }
}

/// The most groups that an answer with these tallies may have. A fit takes long to estimate, and counts for more.
pub fn most_groups<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> usize {
    let weight = |tally: &Tally| {
        tally.width()
            * if matches!(tally, Tally::Products(_)) {
                20
            } else {
                1
            }
    };
    MAX_GROUPS.min(MAX_TALLIES / tallies.into_iter().map(weight).sum::<usize>().max(1))
}

/// Bounds within these limits keep every step of fixed point finite and above zero.
pub fn usable([low, high]: Bounds) -> bool {
    low >= -1e100 && high <= 1e100 && high - low >= 1e-100
}

/// Where `x` lies between the bounds, from 0 to 1.
fn place(x: f64, [low, high]: &Bounds) -> f64 {
    ((x - low) / (high - low)).clamp(0.0, 1.0)
}

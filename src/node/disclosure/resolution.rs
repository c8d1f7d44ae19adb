//! How finely a column of numbers is written, and how finely an agent may look for its extremes.

use crate::query::Comparison;
use crate::stats::is_null;

const SAMPLED_ROWS: usize = 20_000;
const MOST_DECIMALS: i32 = 4;
/// The step is a round number of at most this share of the standard deviation.
const SHARE_OF_SPREAD: f64 = 1.0 / 3.0;
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Resolution {
    /// Every value times this is a whole number, if there is such a power of ten.
    scale: Option<f64>,
    /// Two thresholds that are this far apart are not near each other.
    pub step: f64,
    /// The standard deviation.
    pub spread: f64,
    /// The root of the mean square.
    pub size: f64,
}

impl Resolution {
    /// Stands for more decimals than are looked for.
    pub const NO_DECIMALS: usize = MOST_DECIMALS as usize + 1;

    /// That of a column which holds no numbers.
    pub const NONE: Self = Self {
        scale: None,
        step: f64::INFINITY,
        spread: f64::NAN,
        size: f64::NAN,
    };

    pub fn of(numbers: &arrow_array::Float64Array) -> Self {
        let every = numbers.len().div_ceil(SAMPLED_ROWS).max(1);
        let sample: Vec<_> = (numbers.iter().flatten().step_by(every))
            .filter(|x| x.is_finite() && !is_null(*x))
            .collect();
        let mean = sample.iter().sum::<f64>() / sample.len() as f64;
        let squares: f64 = sample.iter().map(|x| (x - mean).powi(2)).sum();
        let spread = (squares / sample.len() as f64).sqrt();
        let is_enough = |decimals| sample.iter().all(|x| is_whole(x * 10f64.powi(decimals)));
        let decimals = (0..=MOST_DECIMALS).position(is_enough);
        Self::new(decimals.unwrap_or(Self::NO_DECIMALS), mean, spread)
    }

    /// Of a column that is written with so many decimals, and has this mean and standard deviation.
    pub fn new(decimals: usize, mean: f64, spread: f64) -> Self {
        Self {
            scale: (decimals < Self::NO_DECIMALS).then(|| 10f64.powi(decimals as i32)),
            step: round_down(SHARE_OF_SPREAD * spread),
            spread,
            size: mean.hypot(spread),
        }
    }

    pub fn decimals(self) -> usize {
        let decimals = self.scale.map(|scale| scale.log10().round() as usize);
        decimals.unwrap_or(Self::NO_DECIMALS)
    }

    /// Whether each of its values is a step or more from the next, as with a code or a flag.
    pub fn is_coarse(self) -> bool {
        self.scale.is_some_and(|scale| self.step * scale <= 1.0)
    }

    /// The lowest value that the column could have and that passes `> x` or `>= x`. So `age > 64`
    /// and `age >= 65` are one threshold.
    pub fn first_value(self, op: Comparison, x: f64) -> f64 {
        let is_strict = op == Comparison::Greater;
        match self.scale {
            Some(scale) if is_whole(x * scale) => {
                ((x * scale).round() + f64::from(is_strict)) / scale
            }
            Some(scale) => (x * scale).ceil() / scale,
            None => x,
        }
    }

    pub fn is_a_wide_band(self, width: f64) -> bool {
        width >= self.step && (round_down(width) / width - 1.0).abs() < ROUNDING
    }
}

fn is_whole(x: f64) -> bool {
    (x - x.round()).abs() <= ROUNDING * x.abs().clamp(1.0, 1e4)
}

/// The largest of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at most `x`. Else 0.
fn round_down(x: f64) -> f64 {
    let power = 10f64.powf(x.log10().floor());
    let mut round = [5.0, 2.0, 1.0].into_iter().map(|digit| digit * power);
    round
        .find(|round| *round <= x * (1.0 + ROUNDING))
        .unwrap_or(0.0)
}

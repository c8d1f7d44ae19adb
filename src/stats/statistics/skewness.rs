//! The sample skewness, with the adjustment for small samples that pandas, DuckDB and SPSS make.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::util::json_number;
use crate::query::{Measure, Takes};
use crate::stats::additive::{Addends, Additive, AsAdditive, Reader};
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::statistic::{Arguments, Mismatch, NoResult, RestsOn, Signature, Statistic};

pub struct Skewness;

/// The sums of the squared and of the cubed distances from the mean.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cubes {
    n: f64,
    mean: f64,
    squares: f64,
    cubes: f64,
}

impl Statistic for Skewness {
    const SIGNATURE: Signature = Signature {
        name: "skewness",
        usage: "skewness(r => value)",
        words: "the skewness of",
        arguments: Arguments::One,
        takes: Takes::Numbers,
    };
    const STATE_NAME: &str = "cubes";
    const ADDITIVE: AsAdditive<Self::State> = Some(|state| state);

    type Accumulator = Cubes;
    type State = Cubes;

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Powers(3)
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("compare its mean with quantile(f, 0.5)")
    }

    fn start(_: &Measure, _: Option<&[f64]>) -> Cubes {
        Cubes::default()
    }

    fn update(_: &Measure, groups: &mut [Cubes], batch: Batch) {
        batch.values(|group, x| {
            groups[group].merge(Cubes {
                n: 1.0,
                mean: x,
                ..Cubes::default()
            })
        });
    }

    fn combine(own: &mut Cubes, later: Cubes) {
        own.merge(later);
    }

    fn state(_: &Measure, own: &mut Cubes, _: u64) -> Result<Cubes, Fault> {
        if !(own.squares.is_finite() && own.cubes.is_finite()) {
            return Err(Fault::Overflow);
        }
        Ok(*own)
    }

    fn merge(own: &mut Cubes, other: Cubes) -> Result<(), Mismatch> {
        own.merge(other);
        Ok(())
    }

    fn result(_: &Measure, state: &Cubes) -> Result<Value, NoResult> {
        let Cubes {
            n, squares, cubes, ..
        } = *state;
        if n < 3.0 || squares <= 0.0 {
            return Err(NoResult("its values are all equal, or fewer than three"));
        }
        let variance = squares / (n - 1.0);
        Ok(json_number(
            n / ((n - 1.0) * (n - 2.0)) * cubes / variance.powf(1.5),
        ))
    }
}

impl Cubes {
    /// Moves both sides' sums to their common mean, so that large values lose no digits.
    fn merge(&mut self, other: Self) {
        if other.n <= 0.0 {
            return;
        }
        let n = self.n + other.n;
        let gap = other.mean - self.mean;
        let weight = self.n * other.n / n;
        self.cubes += other.cubes
            + gap.powi(3) * weight * (self.n - other.n) / n
            + 3.0 * gap * (self.n * other.squares - other.n * self.squares) / n;
        self.squares += other.squares + gap * gap * weight;
        self.mean += gap * (other.n / n);
        self.n = n;
    }
}

impl Additive for Cubes {
    fn write(&self, out: &mut Addends) {
        out.powers([self.n, self.mean, self.squares, self.cubes]);
    }

    fn read(&mut self, totals: &mut Reader) {
        [self.n, self.mean, self.squares, self.cubes] = totals.powers();
    }
}

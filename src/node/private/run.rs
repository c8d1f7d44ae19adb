//! Takes a design's steps on the rows that count: finds bounds, tallies, and adds noise.

use rand::CryptoRng;

use super::bounds;
use super::design::{APPROACH, APPROACHES, DRAW, Design, Kind};
use super::grid::Grid;
use super::reach::Drawn;
use super::rows::{Rows, Tallier};
use crate::node::engine::vector::Vector;
use crate::stats::private::second::{Layout, Range, least_bin, newton_step};
use crate::stats::private::{Accountant, Distribution, NoiseLevel, Weight};

pub struct Run<'a> {
    pub design: &'a Design,
    pub accountant: Accountant,
    pub rows: &'a Rows<'a>,
    /// No person has more of `rows` than this.
    pub rows_per_person: u32,
    /// If there is a cap, the rows that an interval must allow it to have left out. They may be
    /// infinite.
    pub unseen: Option<f64>,
}

/// What is released of one measurement.
#[derive(Clone)]
pub struct Measured {
    pub layout: Layout,
    pub noise: NoiseLevel,
    /// The numbers of each group.
    pub groups: Vec<Vec<f64>>,
}

/// One measurement, ready for the rows.
struct Pass<'a> {
    layout: Layout,
    arguments: &'a [Vector],
    /// For each group, where a score is taken. Other layouts have none.
    coefficients: Vec<Vec<f64>>,
}

impl Measured {
    /// The noisy number of rows in all groups, if its tallies add up to that.
    pub fn rows(&self) -> Option<f64> {
        let counts_rows = matches!(
            self.layout,
            Layout::Count | Layout::Bins(_) | Layout::Mean(_) | Layout::Spread(_)
        );
        counts_rows.then(|| self.groups.iter().flatten().sum())
    }
}

impl Run<'_> {
    /// Each of the design's measurements, and the exact number of rows in each group.
    pub fn measure(
        &self,
        ranges: &[Range],
        rng: &mut impl CryptoRng,
    ) -> (Vec<Measured>, Vec<i128>) {
        let mut passes = Vec::new();
        for measurement in &self.design.measurements {
            let layout = measurement.layout(|variable| ranges[variable]);
            let mut pass = self.pass(layout, &self.rows.program.arguments[measurement.metric]);
            if measurement.kind == Kind::Score {
                self.approach(&mut pass, rng);
            }
            passes.push(pass);
        }
        passes.push(self.pass(Layout::Count, &[]));
        let mut exact = self.rows.tally(&passes);
        let sizes = exact.pop().unwrap_or_default();
        let mut measured = Vec::new();
        for ((measurement, pass), exact) in self.design.measurements.iter().zip(passes).zip(exact) {
            let mut noisy = self.noisy(&pass.layout, &exact, measurement.weight(), rng);
            for (numbers, coefficients) in noisy.groups.iter_mut().zip(pass.coefficients) {
                numbers.extend(coefficients);
            }
            measured.push(noisy);
        }
        (measured, sizes)
    }

    /// Draws each group's quantile `q` of the metric's values, and how far its intervals reach.
    pub fn draw(&self, metric: usize, range: Range, q: f64, rng: &mut impl CryptoRng) -> Measured {
        let mut by_group = vec![Vec::new(); self.rows.keys.len()];
        for value in self.rows.values(&self.rows.program.arguments[metric][0]) {
            by_group[value.group as usize].push(value.x);
        }
        // A person's rows may be in several groups, but their number over all groups is bounded.
        let for_value = self.accountant.sharpest(DRAW, self.rows_per_person);
        let for_reach = self
            .accountant
            .exponential(self.design.reach(), self.rows_per_person);
        let mut groups = Vec::new();
        for mut values in by_group {
            values.sort_unstable_by(f64::total_cmp);
            let value = Grid::within(range).quantile(values.iter().copied(), q, for_value, rng);
            let mut numbers = vec![value];
            for unseen in [0.0].into_iter().chain(self.unseen) {
                let drawn = Drawn {
                    range,
                    q,
                    value,
                    unseen,
                };
                numbers.push(drawn.reach(&values, for_reach, rng));
            }
            groups.push(numbers);
        }
        Measured {
            layout: Layout::Drawn(range),
            noise: NoiseLevel {
                distribution: Distribution::Laplace,
                scale: 0.0,
            },
            groups,
        }
    }

    /// Each variable's. All groups have the same.
    pub fn ranges(&self, rng: &mut impl CryptoRng) -> Vec<Range> {
        let mut ranges = Vec::new();
        for variable in &self.design.variables {
            ranges.push(variable.range.unwrap_or_else(|| {
                let expression = &self.rows.program.arguments[variable.metric][variable.argument];
                let values: Vec<_> = self
                    .rows
                    .values(expression)
                    .into_iter()
                    .map(|value| value.x)
                    .collect();
                bounds::find(&values, self.rows_per_person, self.accountant, rng)
            }));
        }
        ranges
    }

    fn pass<'a>(&self, layout: Layout, arguments: &'a [Vector]) -> Pass<'a> {
        let length = if matches!(layout, Layout::Score(_)) {
            arguments.len()
        } else {
            0
        };
        Pass {
            layout,
            arguments,
            coefficients: vec![vec![0.0; length]; self.rows.keys.len()],
        }
    }

    /// Moves a logistic fit's coefficients towards its solution, by noisy steps of Newton's method.
    fn approach(&self, pass: &mut Pass, rng: &mut impl CryptoRng) {
        for _ in 0..APPROACHES {
            let exact = self.rows.tally(std::slice::from_ref(pass)).concat();
            let scores = self.noisy(&pass.layout, &exact, APPROACH, rng);
            for (coefficients, score) in pass.coefficients.iter_mut().zip(&scores.groups) {
                *coefficients = newton_step(score, coefficients, scores.noise);
            }
        }
    }

    fn noisy(
        &self,
        layout: &Layout,
        exact: &[i128],
        weight: Weight,
        rng: &mut impl CryptoRng,
    ) -> Measured {
        let sensitivity = layout.sensitivity().times(self.rows_per_person.into());
        let noise = self.accountant.noise(weight, sensitivity);
        let level = noise.level(layout.step());
        let mut noisy = noise.release(exact, layout.step(), rng);
        if matches!(layout, Layout::Bins(_)) {
            for count in noisy.iter_mut().filter(|count| **count < least_bin(level)) {
                *count = 0.0;
            }
        }
        let groups = noisy.chunks(layout.width()).map(<[f64]>::to_vec).collect();
        Measured {
            layout: layout.clone(),
            noise: level,
            groups,
        }
    }
}

impl Tallier for Pass<'_> {
    fn arguments(&self) -> &[Vector] {
        self.arguments
    }

    fn width(&self) -> usize {
        self.layout.width()
    }

    #[inline(always)]
    fn add(&self, row: &[f64], group: usize, tallies: &mut [i128]) {
        self.layout.add(row, &self.coefficients[group], tallies);
    }
}

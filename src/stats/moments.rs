//! Sums and second moments that stay accurate when values are large beside their spread, and that
//! merge.

use serde::{Deserialize, Serialize};

use super::batch::{Batch, Fault};

/// A term whose variance is explained by the others to within this share cannot be told from them.
const COLLINEAR: f64 = 1e-11;

/// A sum that carries its own rounding error (Knuth's two-sum).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total(f64, f64);

/// Weighted means, and sums of products about them (West, 1979; merged as by Chan, Golub and
/// LeVeque, 1979).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub weight: f64,
    pub means: Vec<f64>,
    /// The lower triangle, row by row.
    pub products: Vec<f64>,
}

/// The least-squares fit of the last variable on the others.
pub struct Regression {
    /// The intercept, then one for each term.
    pub coefficients: Vec<f64>,
    /// The diagonal of the inverse of X'WX.
    pub variances: Vec<f64>,
    pub residual: f64,
}

/// How far a point of weight 1 could pull a fit on all the variables towards itself.
pub struct Leverages<'a> {
    moments: &'a Moments,
    variables: Vec<usize>,
    factor: Vec<Vec<f64>>,
}

impl Leverages<'_> {
    pub fn of(&self, point: &[f64]) -> f64 {
        let solved = forward(&self.factor, |row| {
            point[self.variables[row]] - self.moments.means[self.variables[row]]
        });
        1.0 / self.moments.weight + dot(&solved, &solved)
    }
}

impl Total {
    #[inline(always)]
    pub fn add(&mut self, x: f64) {
        let total = self.0 + x;
        let taken = total - self.0;
        self.1 += (self.0 - (total - taken)) + (x - taken);
        self.0 = total;
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.0);
        self.1 += other.1;
    }

    pub fn value(self) -> f64 {
        self.0 + self.1
    }
}

impl Moments {
    pub fn new(variables: usize) -> Self {
        Self {
            weight: 0.0,
            means: vec![0.0; variables],
            products: vec![0.0; triangle(variables)],
        }
    }

    pub fn has_shape(&self, variables: usize) -> bool {
        self.means.len() == variables && self.products.len() == triangle(variables)
    }

    /// A copy to send, unless a total has overflowed.
    pub fn checked(&self) -> Result<Self, Fault> {
        if !self
            .means
            .iter()
            .chain(&self.products)
            .all(|x| x.is_finite())
        {
            return Err(Fault::Overflow);
        }
        Ok(self.clone())
    }

    pub fn variance(&self, variable: usize) -> f64 {
        self.product(variable, variable) / (self.weight - 1.0)
    }

    /// Adds each row of `batch` to its group, with a weight of 1.
    pub fn add_batch(groups: &mut [Self], batch: Batch) {
        batch.points(|group, point| {
            groups[group].add(point, 1.0);
            Ok(())
        });
    }

    /// Adds one observation. It leaves deviations in `point`.
    #[inline]
    pub fn add(&mut self, point: &mut [f64], weight: f64) {
        let before = self.weight;
        self.weight += weight;
        let share = weight / self.weight;
        let mut products = self.products.iter_mut();
        for i in 0..point.len() {
            point[i] -= self.means[i];
            self.means[i] += point[i] * share;
            let scaled = point[i] * share * before;
            for (deviation, product) in point[..=i].iter().zip(&mut products) {
                *product += scaled * deviation;
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.weight > 0.0 {
            self.add(&mut other.means.clone(), other.weight);
            for (own, theirs) in self.products.iter_mut().zip(&other.products) {
                *own += theirs;
            }
        }
    }

    pub fn product(&self, i: usize, j: usize) -> f64 {
        self.products[triangle(i.max(j)) + i.min(j)]
    }

    /// Of points that have these moments. A variable that follows from the others is left out.
    pub fn leverages(&self) -> Leverages<'_> {
        let mut variables = Vec::new();
        let mut factor = Vec::new();
        for i in 0..self.means.len() {
            if let Some(row) = self.factor_row(&factor, i, |j| variables[j]) {
                variables.push(i);
                factor.push(row);
            }
        }
        Leverages {
            moments: self,
            variables,
            factor,
        }
    }

    /// The next row of a Cholesky factor, for variable `i`, unless that is constant or follows from
    /// the others.
    fn factor_row(
        &self,
        factor: &[Vec<f64>],
        i: usize,
        variable_of_row: impl Fn(usize) -> usize,
    ) -> Option<Vec<f64>> {
        let mut row = forward(factor, |j| self.product(i, variable_of_row(j)));
        let rest = self.product(i, i) - dot(&row, &row);
        // Rounding leaves a constant term a spread near the precision of its mean.
        let floor =
            COLLINEAR * self.product(i, i).abs() + self.weight * (self.means[i] * 1e-14).powi(2);
        row.push((rest > floor).then(|| rest.sqrt())?);
        Some(row)
    }

    /// Solves by Cholesky's method. There is no fit if a term is constant or follows from the
    /// others.
    pub fn regression(&self) -> Option<Regression> {
        let terms = self.means.len() - 1;
        let mut factor = Vec::new();
        for i in 0..terms {
            factor.push(self.factor_row(&factor, i, |j| j)?);
        }
        let explained = forward(&factor, |j| self.product(terms, j));
        let centre = forward(&factor, |j| self.means[j]);
        let mut coefficients = vec![self.means[terms] - dot(&centre, &explained)];
        let mut variances = vec![1.0 / self.weight + dot(&centre, &centre)];
        for i in 0..terms {
            let inverse = forward(&factor, |j| f64::from(i == j));
            coefficients.push(dot(&inverse, &explained));
            variances.push(dot(&inverse, &inverse));
        }
        let residual = (self.product(terms, terms) - dot(&explained, &explained)).max(0.0);
        Some(Regression {
            coefficients,
            variances,
            residual,
        })
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

/// Solves L x = b, where `factor` has the rows of the lower triangle L, and `column` gives b.
pub fn forward(factor: &[Vec<f64>], column: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut solved = Vec::with_capacity(factor.len() + 1);
    for (i, row) in factor.iter().enumerate() {
        solved.push((column(i) - dot(&solved, row)) / row[i]);
    }
    solved
}

//! Sums and second moments that stay accurate when values are large beside their spread, and that
//! merge.

use nalgebra::DMatrix;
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
    /// The whole of that inverse.
    pub inverse: DMatrix<f64>,
    /// The places of the coefficients whose terms are constant or follow from earlier ones. Each is
    /// 0, and so is its variance.
    pub aliased: Vec<usize>,
    pub residual: f64,
}

/// How far a point of weight 1 could pull a fit on all the variables towards itself.
pub struct Leverages<'a> {
    moments: &'a Moments,
    variables: Vec<usize>,
    factor: Vec<Vec<f64>>,
}

impl Leverages<'_> {
    /// That of each of so many `rows`, given a column for each variable.
    pub fn of_columns(&self, columns: &[Vec<f64>], rows: usize) -> Vec<f64> {
        let mut leverages = vec![1.0 / self.moments.weight; rows];
        let mut solved: Vec<Vec<f64>> = Vec::new();
        for (row, &variable) in self.factor.iter().zip(&self.variables) {
            let mut own = columns[variable].clone();
            shift(&mut own, self.moments.means[variable]);
            for (entry, earlier) in row.iter().zip(&solved) {
                add_times(&mut own, -entry, earlier);
            }
            for (x, leverage) in own.iter_mut().zip(&mut leverages) {
                *x /= row[solved.len()];
                *leverage += *x * *x;
            }
            solved.push(own);
        }
        leverages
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

    /// The rounded sum, and its error.
    pub fn parts(self) -> [f64; 2] {
        [self.0, self.1]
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

    /// Adds a block of rows, with a column for each variable. It leaves deviations in `columns`.
    pub fn add_columns(&mut self, columns: &mut [Vec<f64>], weights: &[f64]) {
        let mut block = Self::new(0);
        block.weight = weights.iter().sum();
        if block.weight <= 0.0 {
            return;
        }
        let mut weighted = Vec::with_capacity(weights.len());
        for i in 0..columns.len() {
            // From the first value, so that the mean of a constant is exact.
            let first = columns[i][0];
            shift(&mut columns[i], first);
            let rest = long_dot(&columns[i], weights) / block.weight;
            shift(&mut columns[i], rest);
            block.means.push(first + rest);
            weighted.clear();
            weighted.extend(columns[i].iter().zip(weights).map(|(x, weight)| x * weight));
            for other in &columns[..=i] {
                block.products.push(long_dot(&weighted, other));
            }
        }
        self.merge(&block);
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

    /// The same sums, with the products taken about zero. A fit of those has no intercept.
    pub fn about_zero(&self) -> Self {
        let mut moved = Self::new(self.means.len());
        moved.weight = self.weight;
        for (i, mean) in self.means.iter().enumerate() {
            for (j, other) in self.means[..=i].iter().enumerate() {
                moved.products[triangle(i) + j] = self.product(i, j) + self.weight * mean * other;
            }
        }
        moved
    }

    /// A matrix that, times its transpose, gives the products of the first `variables`. It has a
    /// column for each of them that does not follow from the others.
    pub fn root(&self, variables: usize) -> DMatrix<f64> {
        let kept = self.factored(variables);
        let mut root = DMatrix::zeros(variables, kept.factor.len());
        for i in 0..variables {
            let row = forward(&kept.factor, |j| self.product(i, kept.variables[j]));
            for (j, entry) in row.into_iter().enumerate() {
                root[(i, j)] = entry;
            }
        }
        root
    }

    /// Of points that have these moments. A variable that follows from the others is left out.
    pub fn leverages(&self) -> Leverages<'_> {
        self.factored(self.means.len())
    }

    /// The Cholesky factor of the first `count` variables. Unlike a library's, it goes on past one
    /// that follows from the others.
    fn factored(&self, count: usize) -> Leverages<'_> {
        let mut variables = Vec::new();
        let mut factor = Vec::new();
        for i in 0..count {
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

    /// There is no fit if a term is constant or follows from the others.
    pub fn regression(&self) -> Option<Regression> {
        Some(self.least_squares()).filter(|fit| fit.aliased.is_empty())
    }

    /// Solves by Cholesky's method, without the terms that are constant or follow from the others.
    pub fn least_squares(&self) -> Regression {
        let terms = self.means.len() - 1;
        let Leverages {
            variables, factor, ..
        } = self.factored(terms);
        let explained = forward(&factor, |j| self.product(terms, variables[j]));
        let centre = forward(&factor, |j| self.means[variables[j]]);
        let mut coefficients = vec![self.means[terms] - dot(&centre, &explained)];
        let mut roots = vec![centre.iter().map(|x| -x).collect::<Vec<_>>()];
        for i in 0..terms {
            let root = forward(&factor, |j| f64::from(i == variables[j]));
            coefficients.push(dot(&root, &explained));
            roots.push(root);
        }
        let mut inverse = DMatrix::from_fn(terms + 1, terms + 1, |i, j| dot(&roots[i], &roots[j]));
        inverse[(0, 0)] += 1.0 / self.weight;
        Regression {
            coefficients,
            variances: inverse.diagonal().as_slice().to_vec(),
            inverse,
            aliased: (1..=terms)
                .filter(|at| !variables.contains(&(at - 1)))
                .collect(),
            residual: (self.product(terms, terms) - dot(&explained, &explained)).max(0.0),
        }
    }
}

/// Adds to each sum `factor` times its value.
pub fn add_times(sums: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, x) in sums.iter_mut().zip(values) {
        *sum += factor * x;
    }
}

/// Multiplies each value by its factor.
pub fn multiply(values: &mut [f64], factors: &[f64]) {
    for (x, factor) in values.iter_mut().zip(factors) {
        *x *= factor;
    }
}

/// Takes `by` from each value.
pub fn shift(values: &mut [f64], by: f64) {
    for x in values {
        *x -= by;
    }
}

/// Like [`dot`], for columns. Several running sums let the processor add them side by side.
pub fn long_dot(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 8;
    let (own, own_rest) = a.as_chunks::<LANES>();
    let (others, others_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (own, other) in own.iter().zip(others) {
        for lane in 0..LANES {
            sums[lane] += own[lane] * other[lane];
        }
    }
    sums.iter().sum::<f64>() + dot(own_rest, others_rest)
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

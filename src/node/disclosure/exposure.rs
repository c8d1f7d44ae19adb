//! Whom some rounds of fits give away, to an agent that knows every column but one.
//!
//! Each round sums that column under a few weights that follow from the other columns. As in
//! [`span`](super::span), a person's leverage is the largest share that they can have of a
//! combination of those sums. A round's weights are too many to keep for a large table, so they are
//! worked out anew, on a sample of its rows.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::people::People;
use super::sets::Sets;
use super::trial::Trial;
use crate::node::refusal::Refusal;
use crate::query::Layout;
use crate::stats::moments::{Moments, add_times, long_dot, multiply, shift};
use crate::stats::{AnyStatistic, registry};

/// Past this leverage a value could be told to within a third of its column's deviation. Honest
/// fits on a few hundred people pass a half at once, so the limit on sets would let none through.
const MAX_LEVERAGE: f64 = 0.9;
/// So many of the new trial's rows are looked at, and so many of the other trials'.
const MAX_SAMPLED: u64 = 8192;
/// The most independent sums of one column that are followed.
const MAX_RANK: usize = 400;
/// A vector that differs from a combination of others by this share of its squared length is that
/// combination.
const DEPENDENT: f64 = 1e-20;
/// A guess suits the rows if their own next step would move a typical linear predictor by less,
/// but for the intercept.
const MAX_OWN_STEP: f64 = 0.75;

/// The leverage of each person who has too much.
pub type Exposed = BTreeMap<u32, f64>;

/// The rows that are looked at, in order.
pub struct Sampled(Vec<u32>);

/// One fit on the sampled rows.
pub struct View<'a> {
    /// Those that no sharper one stands for. There is at least one.
    trials: Vec<&'a Trial>,
    statistic: &'static dyn AnyStatistic,
    layout: Layout,
    /// The place in the sample of each of its rows.
    places: Vec<usize>,
    /// One for each argument.
    columns: Vec<Vec<f64>>,
}

/// One round of a fit.
#[derive(Clone, Copy)]
pub struct Told<'a> {
    pub view: &'a View<'a>,
    /// There are none in a first round.
    pub coefficients: &'a [f64],
    pub blur: f64,
}

impl Sampled {
    pub fn new(own: &RoaringBitmap, others: &RoaringBitmap) -> Self {
        let mut rows = Vec::new();
        for set in [own, &(others - own)] {
            let stride = set.len().div_ceil(MAX_SAMPLED).max(1);
            rows.extend(set.iter().step_by(stride as usize));
        }
        rows.sort_unstable();
        Self(rows)
    }

    /// The people whose value of `column` follows closely from `rounds`. There is no answer if a
    /// guess is too steep, or the sums are too many.
    pub fn exposed(&self, column: &str, rounds: &[Told], people: &People) -> Option<Exposed> {
        let mut basis: Vec<Vec<f64>> = Vec::new();
        let mut leverages = vec![0.0; self.0.len()];
        for Told {
            view,
            coefficients,
            blur,
        } in rounds
        {
            for weights in view.weights(column, coefficients, *blur)? {
                let mut vector = vec![0.0; self.0.len()];
                for (place, weight) in view.places.iter().zip(weights) {
                    vector[*place] = weight;
                }
                if let Some(new) = new_part(vector, &basis) {
                    for (leverage, entry) in leverages.iter_mut().zip(&new) {
                        *leverage += entry * entry;
                    }
                    basis.push(new);
                }
                if basis.len() > MAX_RANK {
                    return None;
                }
            }
        }
        let shares = people.totals(&self.0, &leverages).into_iter();
        let exposed = shares.filter(|(_, leverage)| *leverage >= MAX_LEVERAGE);
        Some(exposed.collect())
    }
}

impl<'a> View<'a> {
    /// `trials` are all of one fit, on `rows`. There is no view if the table has since lost one of
    /// its columns.
    pub fn new(
        mut trials: Vec<&'a Trial>,
        rows: &RoaringBitmap,
        sampled: &Sampled,
        sets: &Sets,
    ) -> Result<Option<Self>, Refusal> {
        let Trial {
            measure, arguments, ..
        } = trials[0];
        let mut places: Vec<_> = (0..sampled.0.len()).collect();
        places.retain(|place| rows.contains(sampled.0[*place]));
        let rows: Vec<_> = places.iter().map(|place| sampled.0[*place]).collect();
        let mut columns = Vec::new();
        for argument in arguments {
            match sets.values(argument) {
                Ok(values) => columns.push(values.on(&rows)),
                Err(Refusal::Public(_)) => return Ok(None),
                Err(refusal) => return Err(refusal),
            }
        }
        let mut view = Self {
            trials: Vec::new(),
            statistic: registry::find(measure)?,
            layout: measure.layout(),
            places,
            columns,
        };
        // The sharpest first, and last a first round, for which any other stands.
        trials.sort_by_key(|trial| (trial.coefficients.is_empty(), trial.blur.to_bits()));
        for trial in trials {
            if !view.trials.iter().any(|kept| view.stands_for(kept, trial)) {
                view.trials.push(trial);
            }
        }
        Ok(Some(view))
    }

    pub fn trials(&self) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().copied()
    }

    /// Whether no other trial stands for this one.
    pub fn counts(&self, trial: &Trial) -> bool {
        self.trials().any(|kept| std::ptr::eq(kept, trial))
    }

    /// Whether the rows' own fit lies near these coefficients. Sites differ in their intercepts.
    pub fn suits(&self, coefficients: &[f64]) -> bool {
        let measure = &self.trials[0].measure;
        let Some(fitted) = self.statistic.fitted(measure, coefficients, &self.columns) else {
            return false;
        };
        let mut residuals = fitted.residuals(self.layout, &self.columns);
        for (residual, weight) in residuals.iter_mut().zip(&fitted.weights) {
            *residual = if *weight > 0.0 {
                *residual / weight
            } else {
                0.0
            };
        }
        let terms = self.layout.terms;
        let mut columns = self.columns[..terms].to_vec();
        columns.push(residuals);
        let mut moments = Moments::new(terms + 1);
        moments.add_columns(&mut columns, &fitted.weights);
        let explained = moments.product(terms, terms) - moments.least_squares().residual;
        explained < MAX_OWN_STEP.powi(2) * moments.weight
    }

    /// The noise on a round hides the squares of how far the rows' linear predictors move.
    fn stands_for(&self, sharper: &Trial, trial: &Trial) -> bool {
        let pairs = sharper.coefficients.iter().zip(&trial.coefficients);
        let changes: Vec<_> = pairs.map(|(a, b)| a - b).collect();
        let Some((intercept, slopes)) = changes.split_first() else {
            return true;
        };
        let mut moves = vec![*intercept; self.places.len()];
        for (slope, column) in slopes.iter().zip(&self.columns) {
            add_times(&mut moves, *slope, column);
        }
        if self.layout.time.is_some() {
            let centre = mean(&moves);
            shift(&mut moves, centre);
        }
        let fourths: f64 = moves.iter().map(|x| x.powi(4)).sum();
        fourths <= trial.blur.powi(4) * moves.len() as f64
    }

    /// What `secret` is weighted by in a round's sums, and in those of its fit's first round. The
    /// agent is taken to put a mean in place of whatever it does not know.
    fn weights(&self, secret: &str, coefficients: &[f64], blur: f64) -> Option<Vec<Vec<f64>>> {
        let (trial, layout) = (self.trials[0], self.layout);
        let is_secret = |at: &usize| trial.arguments[*at].columns().contains(secret);
        let mut columns = self.columns.clone();
        let in_predictor = (0..layout.terms).chain(layout.offset).chain(layout.weights);
        for at in in_predictor.filter(is_secret) {
            columns[at].fill(mean(&self.columns[at]));
        }
        let mut known = vec![vec![1.0; self.places.len()]];
        known.extend_from_slice(&columns[..layout.terms]);
        let mut all = known.clone();
        if !is_secret(&layout.outcome) {
            all.push(columns[layout.outcome].clone());
        }
        let zeros = vec![0.0; layout.terms + 1];
        let start = trial.starts_unevenly().then_some(&zeros[..]);
        let guess = Some(coefficients).filter(|it| !it.is_empty());
        for at in start.into_iter().chain(guess) {
            let fitted = self.statistic.fitted(&trial.measure, at, &columns)?;
            all.extend(known.iter().map(|term| product(term, &fitted.weights)));
            if layout.is_robust && blur == 0.0 && Some(at) == guess {
                for (place, term) in known.iter().enumerate() {
                    let weighted = product(term, &fitted.expected);
                    all.extend(known[..=place].iter().map(|it| product(it, &weighted)));
                }
            }
            all.push(fitted.expected);
        }
        Some(all)
    }
}

/// The part of `vector` that `basis` does not span, at a length of 1, if it has one.
fn new_part(mut vector: Vec<f64>, basis: &[Vec<f64>]) -> Option<Vec<f64>> {
    let largest = vector.iter().fold(0.0, |most, x| x.abs().max(most));
    scale(&mut vector, 1.0 / largest);
    let length = long_dot(&vector, &vector);
    // The second pass takes out what rounding left in the first.
    for other in basis.iter().chain(basis) {
        let share = long_dot(other, &vector);
        add_times(&mut vector, -share, other);
    }
    let rest = long_dot(&vector, &vector);
    scale(&mut vector, 1.0 / rest.sqrt());
    (rest > DEPENDENT * length).then_some(vector)
}

fn scale(values: &mut [f64], factor: f64) {
    for x in values {
        *x *= factor;
    }
}

fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut product = a.to_vec();
    multiply(&mut product, b);
    product
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

//! The checks of a fit that can be made only once its coefficients are known.
//!
//! At its coefficients a fit weighs the rows unequally, and under a log link one row may outweigh
//! all the others. The sums behind robust errors weigh them by their residuals.

use std::collections::BTreeMap;

use super::people::People;
use super::values::highest_leverage;
use crate::base::schema::Scalar;
use crate::node::engine::Program;
use crate::node::engine::groups::Groups;
use crate::node::engine::scan::pieces;
use crate::node::engine::vector::BATCH;
use crate::node::refusal::Refusal;
use crate::query::Measure;
use crate::stats::{AnyStatistic, Guess, Partial, State, is_null, registry};

/// It is more than anybody may have of the terms unweighted. In ordinary data a rate grows fast
/// along a skewed term, and the person at its far end then has two thirds.
pub const MAX_LEVERAGE: f64 = 0.75;
/// An early guess overshoots. Its sums have much noise, and it has passed as a trial.
const MAX_LEVERAGE_IF_ROUGH: f64 = 0.95;
const ROUGH: f64 = 0.1;

/// The rows of one fit in one group.
#[derive(Clone, Default)]
struct Gathered {
    rows: Vec<u32>,
    /// One for each argument.
    columns: Vec<Vec<f64>>,
}

/// What leaves of one round.
#[derive(Clone, Copy, PartialEq)]
enum Sums {
    Blurred(f64),
    /// The first round of a pooled fit has none for robust errors.
    First,
    All,
}

/// Withholds each fit that somebody steers, and blurs the others as their guesses ask. Without
/// `guesses`, the fits have made all their rounds here.
pub fn screen(
    program: &Program,
    people: &People,
    guesses: Option<&[Guess]>,
    partial: &mut Partial,
) -> Result<(), Refusal> {
    for (metric, statistic) in registry::of(&program.plan)?.into_iter().enumerate() {
        let measure = &program.plan.metrics[metric].measure;
        let mut gathered = None;
        for group in &mut partial.groups {
            let state = &mut group.states[metric];
            let Some(coefficients) = statistic.guess_of(measure, state) else {
                continue;
            };
            let mut all = guesses.into_iter().flatten();
            let guess = all.find(|guess| guess.metric == metric && guess.key == group.key);
            let sums = match guess.filter(|_| statistic.iterates()) {
                Some(guess) if guess.blur > 0.0 => Sums::Blurred(guess.blur),
                None if guesses.is_some() => Sums::First,
                _ => Sums::All,
            };
            let groups = gathered.get_or_insert_with(|| gather(program, metric));
            let is_sound = groups.get(&group.key).is_some_and(|own| {
                own.is_shared_out(statistic, measure, &coefficients, sums, people)
            });
            if !is_sound {
                *state = State::Withheld;
            } else if let Sums::Blurred(blur) = sums {
                *state = statistic.blurred(measure, state, blur);
            }
        }
    }
    Ok(())
}

impl Gathered {
    fn is_shared_out(
        &self,
        statistic: &dyn AnyStatistic,
        measure: &Measure,
        coefficients: &[f64],
        sums: Sums,
        people: &People,
    ) -> bool {
        let layout = measure.layout();
        let Some(fitted) = statistic.fitted(measure, coefficients, &self.columns) else {
            return false;
        };
        let terms = &self.columns[..layout.terms];
        let limit = match sums {
            Sums::Blurred(blur) if blur >= ROUGH => MAX_LEVERAGE_IF_ROUGH,
            Sums::Blurred(_) | Sums::First | Sums::All => MAX_LEVERAGE,
        };
        if highest_leverage(terms, &fitted.weights, &self.rows, people) >= limit {
            return false;
        }
        if !layout.is_robust || sums != Sums::All {
            return true;
        }
        let mut squares = fitted.residuals(layout, &self.columns);
        for residual in &mut squares {
            *residual *= *residual;
        }
        highest_leverage(terms, &squares, &self.rows, people) < limit
    }
}

fn gather(program: &Program, metric: usize) -> BTreeMap<Vec<Scalar>, Gathered> {
    let arguments = &program.arguments[metric];
    let nobody = Gathered {
        rows: Vec::new(),
        columns: vec![Vec::new(); arguments.len()],
    };
    let mut groups = Groups::new(program);
    let mut gathered = Vec::new();
    for rows in pieces(0..program.rows, BATCH) {
        let selection = groups.select(program, rows.clone());
        gathered.resize(groups.len(), nobody.clone());
        let columns: Vec<_> = arguments
            .iter()
            .map(|it| it.evaluate(rows.clone()))
            .collect();
        for (&offset, &group) in selection.offsets.iter().zip(&selection.groups) {
            let values = columns.iter().map(|column| column[offset as usize]);
            if values.clone().any(is_null) {
                continue;
            }
            let own = &mut gathered[group as usize];
            own.rows.push(rows.start as u32 + offset);
            for (column, value) in own.columns.iter_mut().zip(values) {
                column.push(value);
            }
        }
    }
    let keys = (0..gathered.len()).map(|group| groups.key(program, group));
    let keyed = keys
        .zip(gathered)
        .filter_map(|(key, own)| Some((key?, own)));
    keyed.collect()
}

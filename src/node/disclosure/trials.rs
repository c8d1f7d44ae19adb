//! Rule 6 for the rounds of fits.
//!
//! A round sums each column under weights that follow from its guess, and in a pooled fit the agent
//! chooses the guesses. Enough of those sums would add up to one person. So the history keeps each
//! round as a trial, and a new one is held against all that the agent was told before, in this
//! query or another.
//!
//! An honest fit passes because its early rounds are blurred. One that lies within its blur of a
//! sharper round tells nothing that the sharper does not, so each fit comes to count once.

use std::collections::{BTreeMap, BTreeSet};

use roaring::{MultiOps, RoaringBitmap};

use super::cells::Cell;
use super::exposure::{Exposed, Sampled, Told, View};
use super::literal::forget_positions;
use super::outline::Value;
use super::sets::Sets;
use super::trial::Trial;
use crate::node::refusal::Refusal;
use crate::query::Expr;
use crate::stats::Guess;
use crate::stats::fit::MAX_BLUR;

/// The most that one agent's history with one dataset keeps.
const MAX_TRIALS: usize = 4096;
/// Where one round leaves little doubt of somebody's value, all rounds must leave this share of it.
const LEAST_DOUBT_LEFT: f64 = 0.25;

/// A column that a fit tells of.
struct Secret<'a> {
    column: &'a str,
    /// How many people the trials may come near to giving away. Of a column with few levels, one
    /// honest fit does that to the outermost one or two.
    spared: usize,
}

impl Cell<'_, '_> {
    /// Whether the agent may be told this round. The group has only the fit's complete rows.
    pub(super) fn may_try(&mut self, guess: Option<&Guess>) -> Result<bool, Refusal> {
        let guess = guess.filter(|_| self.metric.statistic.iterates());
        let terms = self.metric.measure.terms().len();
        if guess.is_some_and(|guess| guess.coefficients.len() != terms + 1) {
            return Ok(false);
        }
        let trial = self.trial(guess);
        if guess.is_none() && !trial.starts_unevenly() {
            return Ok(true);
        }
        let earlier = self.parts.history.trials();
        let is_known = |other: &Trial| {
            (&other.coefficients, other.blur) == (&trial.coefficients, trial.blur)
                && other.fit() == trial.fit()
        };
        if earlier.iter().any(is_known) {
            return Ok(true);
        }
        if earlier.len() >= MAX_TRIALS || !self.exposes_nobody(&trial)? {
            return Ok(false);
        }
        if trial.blur < MAX_BLUR {
            self.parts.history.add_trial(trial);
        }
        Ok(true)
    }

    fn trial(&self, guess: Option<&Guess>) -> Trial {
        let arguments = self.metric.arguments.iter();
        let mut arguments: Vec<_> = arguments.map(|it| it.whole.clone()).collect();
        for argument in &mut arguments {
            forget_positions(argument);
        }
        Trial {
            measure: self.metric.measure.clone(),
            arguments,
            over: self.group.iter().map(|it| it.literals.clone()).collect(),
            coefficients: guess.map_or(Vec::new(), |guess| guess.coefficients.clone()),
            blur: guess.map_or(0.0, |guess| guess.blur.clamp(0.0, MAX_BLUR).abs()),
        }
    }

    fn exposes_nobody(&self, trial: &Trial) -> Result<bool, Refusal> {
        let sets = self.parts.sets;
        let secrets = self.secrets();
        let mut fits: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for other in self.parts.history.trials() {
            if secrets.iter().any(|secret| other.reads(secret.column)) {
                fits.entry(other.fit()).or_default().push(other);
            }
        }
        let mut own = fits.remove(&trial.fit()).unwrap_or_default();
        own.push(trial);
        let mut others = Vec::new();
        for trials in fits.into_values() {
            let rows = rows_of(trials[0], sets)?.filter(|rows| !rows.is_disjoint(self.rows));
            others.extend(rows.map(|rows| (trials, rows)));
        }
        let sampled = Sampled::new(self.rows, &others.iter().map(|(_, rows)| rows).union());
        let Some(view) = View::new(own, self.rows, &sampled, sets)? else {
            return Ok(false);
        };
        if !view.counts(trial) {
            return Ok(true);
        }
        let mut views = vec![view];
        for (trials, rows) in others {
            views.extend(View::new(trials, &rows, &sampled, sets)?);
        }
        for secret in secrets {
            self.parts.check_time()?;
            if !self.keeps(&secret, trial, &views, &sampled) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the trials together give away nobody whom no one of them does. One may by itself
    /// only if its guess suits the rows, for then so would the site's own fit. The first view is of
    /// the new trial's fit.
    fn keeps(&self, secret: &Secret, trial: &Trial, views: &[View], sampled: &Sampled) -> bool {
        let mut all = Vec::new();
        for view in views {
            let reading = view.trials().filter(|it| it.reads(secret.column));
            all.extend(reading.map(|it| Told {
                view,
                coefficients: &it.coefficients,
                blur: it.blur,
            }));
        }
        let exposed =
            |rounds: &[Told]| sampled.exposed(secret.column, rounds, self.parts.sets.people());
        let is_bearable = |people: &Exposed| people.len() <= secret.spared;
        let Some(mut together) = exposed(&all) else {
            return false;
        };
        if is_bearable(&together) {
            return true;
        }
        let own = &views[0];
        let is_mild = |coefficients: &[f64]| {
            let round = Told {
                view: own,
                coefficients,
                blur: trial.blur,
            };
            exposed(&[round]).is_some_and(|it| is_bearable(&it))
        };
        if !is_mild(&[]) || !(is_mild(&trial.coefficients) || own.suits(&trial.coefficients)) {
            return false;
        }
        for round in all {
            let alone = exposed(&[round]).unwrap_or_default();
            together.retain(|person, leverage| {
                let own = alone.get(person);
                own.is_none_or(|own| 1.0 - *leverage < LEAST_DOUBT_LEFT * (1.0 - own))
            });
        }
        is_bearable(&together)
    }

    /// An outcome is summed under a guess's weights only for robust errors, or with a time.
    fn secrets(&self) -> Vec<Secret<'_>> {
        let layout = self.metric.measure.layout();
        let tells_outcome = layout.is_robust || layout.time.is_some();
        let told = &self.metric.arguments[..layout.outcome + usize::from(tells_outcome)];
        let mut numbers = BTreeSet::new();
        for piece in told.iter().flat_map(|argument| &argument.pieces) {
            if let Value::Plain(expr, _) = &piece.value {
                numbers.extend(expr.columns());
            }
        }
        let columns: BTreeSet<_> = told.iter().flat_map(|it| it.whole.columns()).collect();
        let mut secrets = Vec::new();
        for column in columns {
            let has_few_levels = !numbers.contains(column)
                || (self.parts.sets.values(&Expr::of_column(column)))
                    .is_ok_and(|values| values.few.is_some());
            let spared = if has_few_levels {
                self.parts.min_cell.saturating_sub(1) as usize
            } else {
                0
            };
            secrets.push(Secret { column, spared });
        }
        secrets
    }
}

/// There are none if the trial names a column that the table has lost since.
fn rows_of(trial: &Trial, sets: &Sets) -> Result<Option<RoaringBitmap>, Refusal> {
    let mut rows = RoaringBitmap::new();
    for condition in &trial.over {
        match sets.subset(condition.clone()) {
            Ok(subset) => rows |= &*subset.rows,
            Err(Refusal::Public(_)) => return Ok(None),
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(Some(rows))
}

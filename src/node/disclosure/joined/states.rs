//! The joined table's states, for the cells that the rules let through.
//!
//! The sites take a fit through all its rounds among themselves. The agent chooses no guess, and
//! sees only the last round, as it would of one table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use roaring::MultiOps;

use super::super::ruling::Withheld;
use super::super::steering::MAX_LEVERAGE;
use super::super::tape::Fit;
use super::curves;
use super::facts::Own;
use super::room::Room;
use super::samples::Steering;
use super::survey::Group;
use super::verdict::GroupVerdict;
use crate::node::engine::{ExactGroup, Program, scan};
use crate::node::refusal::Refusal;
use crate::protocol::sums::Batch;
use crate::query::Metric;
use crate::stats::additive::Addends;
use crate::stats::curves::Edges;
use crate::stats::{self, AnyStatistic, Guess, Partial, RestsOn, Round, Share, State, run_rounds};

/// The text of a number, with its comma.
const NUMBER_BYTES: usize = 26;
/// The names and brackets of a state, and those of a fit or of a curve's interval.
const STATE_BYTES: usize = 56;
const FIT_BYTES: usize = 200;
const INTERVAL_BYTES: usize = 200;

pub struct States<'a, 'r> {
    pub program: Program,
    pub statistics: Vec<&'static dyn AnyStatistic>,
    /// With no groups.
    pub shape: &'a Partial,
    pub groups: &'a [Group],
    pub verdicts: &'a [GroupVerdict],
    pub own: &'a Own<'a>,
    pub time: Duration,
    pub room: &'a mut Room<'r>,
}

/// One metric of one group.
#[derive(Clone, Copy)]
struct Place {
    group: usize,
    metric: usize,
}

/// How long the text of a metric's state can be.
pub fn room_for(metric: &Metric, statistic: &dyn AnyStatistic) -> usize {
    let guess = zeros(metric);
    let numbers = |addends: Addends| NUMBER_BYTES * (addends.counts.len() + addends.reals.len());
    let addends = statistic.addends(&metric.measure, Some(&guess), None);
    let own = match statistic.rests_on(&metric.measure) {
        RestsOn::Curve(times) => INTERVAL_BYTES * (Edges::new(times).times.len() + 1),
        _ if statistic.iterates() => FIT_BYTES + NUMBER_BYTES * guess.len(),
        _ => NUMBER_BYTES,
    };
    STATE_BYTES + own + addends.map_or(0, numbers)
}

impl States<'_, '_> {
    /// One for each candidate group, with a state for each metric. A cell that is withheld, that
    /// fails at some site, or that is no sum, has none.
    pub fn pool(mut self, is_under_rules: bool) -> Result<Vec<Vec<State>>, Refusal> {
        // A scan that saw other rows could fail for them, and one that saw fewer would show the
        // verdict by its time.
        self.program.only = Some(Arc::new(self.groups.iter().map(|it| &*it.size.own).union()));
        let shares = run_rounds(&mut self).now_or_never();
        let share = shares.ok_or(Refusal::Unavailable)??.pop();
        let groups = share.ok_or(Refusal::Unavailable)?.partial.groups;
        let mut states: Vec<_> = groups.into_iter().map(|group| group.states).collect();
        if is_under_rules {
            self.screen(&mut states)?;
        }
        Ok(states)
    }

    fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let metrics = self.statistics.len();
        let groups = 0..self.groups.len();
        groups.flat_map(move |group| (0..metrics).map(move |metric| Place { group, metric }))
    }

    fn is_wanted(&self, Place { group, metric }: Place) -> bool {
        let verdict = self.verdicts[group].as_ref();
        verdict.is_some_and(|verdict| verdict[metric] != Some(Withheld::Whole))
    }

    /// After the first round every fit has one, so that its size does not show which are made.
    fn guess(&self, place: Place, guesses: Option<&[Guess]>) -> Option<Vec<f64>> {
        let key = &self.groups[place.group].key;
        let mut all = guesses?.iter();
        let own = all.find(|guess| guess.metric == place.metric && guess.key == *key);
        let metric = &self.program.plan.metrics[place.metric];
        Some(own.map_or_else(|| zeros(metric), |guess| guess.coefficients.clone()))
    }

    /// This site's numbers for a cell, and whether it has a value that the statistic cannot take.
    fn addends(
        &self,
        place: Place,
        guess: Option<&[f64]>,
        exact: &[ExactGroup],
    ) -> Result<Option<(Addends, bool)>, Refusal> {
        let statistic = self.statistics[place.metric];
        let measure = &self.program.plan.metrics[place.metric].measure;
        let is_wanted = self.is_wanted(place);
        if let RestsOn::Curve(times) = statistic.rests_on(measure) {
            let edges = Edges::new(times);
            let (_, columns) = self.columns(place, is_wanted)?;
            let rows = columns[0].iter().copied().zip(columns[1].iter().copied());
            let own = curves::count(&edges, rows);
            let has_failed = own.is_none();
            let own = own.or_else(|| curves::count(&edges, [].into_iter()));
            return Ok(own.map(|own| (own, has_failed)));
        }
        let key = Some(&self.groups[place.group].key);
        let found = exact.binary_search_by(|group| group.key.as_ref().cmp(&key));
        let state = found.ok().filter(|_| is_wanted);
        let state = state.map(|at| &exact[at].cells[place.metric].state);
        let has_failed = state.is_some_and(Result::is_err);
        let own = statistic.addends(measure, guess, state.and_then(|it| it.as_ref().ok()));
        Ok(own.map(|own| (own, has_failed)))
    }

    fn state_of(&self, place: Place, guess: Option<&[f64]>, totals: &Addends) -> Option<State> {
        let statistic = self.statistics[place.metric];
        let measure = &self.program.plan.metrics[place.metric].measure;
        let RestsOn::Curve(times) = statistic.rests_on(measure) else {
            return statistic.of_addends(measure, guess, totals);
        };
        let columns = curves::spread(&Edges::new(times), totals)?;
        let rows = columns[0].len();
        let selection = stats::Selection {
            offsets: (0..rows as u32).collect(),
            groups: vec![0; rows],
        };
        let mut accumulators = statistic.accumulators(measure);
        accumulators.add_group(None);
        accumulators.update(&columns, &selection);
        // The times are made up, so the median among them is nobody's, and is not exact.
        Some(statistic.trimmed(measure, &accumulators.finish(0, None).1.ok()?))
    }

    /// This site's rows of a cell, or none, and each argument's values on them.
    fn columns(&self, place: Place, is_wanted: bool) -> Result<(Vec<u32>, Vec<Vec<f64>>), Refusal> {
        let own = &self.groups[place.group].cells[place.metric].size.own;
        let rows: Vec<_> = own.iter().filter(|_| is_wanted).collect();
        let mut columns = Vec::new();
        for argument in &self.program.plan.metrics[place.metric].arguments {
            columns.push(self.own.sets.values(argument)?.on(&rows));
        }
        Ok((rows, columns))
    }

    /// Withholds each fit that somebody steers at its coefficients, as
    /// [`steering`](super::super::steering) does for one table.
    fn screen(&mut self, states: &mut [Vec<State>]) -> Result<(), Refusal> {
        let mut batch = Batch::default();
        let mut checks = Vec::new();
        for place in self
            .places()
            .filter(|it| self.statistics[it.metric].iterates())
        {
            let statistic = self.statistics[place.metric];
            let measure = &self.program.plan.metrics[place.metric].measure;
            let layout = measure.layout();
            let coefficients = statistic.guess_of(measure, &states[place.group][place.metric]);
            let (rows, columns) = self.columns(place, coefficients.is_some())?;
            let fitted = coefficients.filter(|_| !rows.is_empty());
            let fitted = fitted.and_then(|it| statistic.fitted(measure, &it, &columns));
            // A guess that is too steep for this site's rows counts as steered.
            let mut weights = [(); 2].map(|()| vec![f64::NAN; rows.len()]);
            if let Some(fitted) = fitted {
                let residuals = fitted.residuals(layout, &columns).into_iter();
                weights = [fitted.weights, residuals.map(|it| it * it).collect()];
            }
            for weights in weights.into_iter().take(1 + usize::from(layout.is_robust)) {
                let fit = Fit {
                    terms: columns[..layout.terms].to_vec(),
                    weights,
                    rows: rows.clone(),
                    limit: MAX_LEVERAGE,
                };
                checks.push((place, Steering::ask(fit, &mut batch)));
            }
        }
        let moments = self.room.pool(batch)?;
        let mut batch = Batch::default();
        for (_, check) in &mut checks {
            check.ask_for_vetoes(&moments, self.own.sets.people(), &mut batch);
        }
        let vetoes = self.room.pool(batch)?;
        for (place, _) in checks.iter().filter(|it| !it.1.is_unsteered(&vetoes)) {
            states[place.group][place.metric] = State::Withheld;
        }
        Ok(())
    }
}

impl Round for States<'_, '_> {
    type Error = Refusal;

    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Refusal> {
        let guesses = guesses.as_deref();
        let exact = scan(
            &self.program,
            guesses.unwrap_or_default(),
            Instant::now() + self.time,
        )?;
        let mut batch = Batch::default();
        let mut asked = Vec::new();
        for place in self.places() {
            let guess = self.guess(place, guesses);
            if let Some((own, has_failed)) = self.addends(place, guess.as_deref(), &exact)? {
                asked.push((place, guess, batch.addends(&own), batch.flag(has_failed)));
            }
        }
        let totals = self.room.pool(batch)?;
        let mut partial = self.shape.clone();
        for group in self.groups {
            partial.groups.push(stats::Group {
                key: group.key.clone(),
                rows: None,
                states: vec![State::Withheld; self.statistics.len()],
            });
        }
        for (place, guess, addends, has_failed) in asked {
            if self.is_wanted(place) && !totals.any(has_failed) {
                let state = self.state_of(place, guess.as_deref(), &totals.addends(&addends));
                partial.groups[place.group].states[place.metric] = state.unwrap_or(State::Withheld);
            }
        }
        Ok(Share::only(partial).into())
    }
}

fn zeros(metric: &Metric) -> Vec<f64> {
    vec![0.0; metric.measure.terms().len() + 1]
}

//! Runs a plan in guarded mode. Rows are cut into fixed spans whose results merge in order,
//! so the answer is the same to the last bit on any number of threads.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::Instant;

use foldhash::fast::RandomState;
use rayon::prelude::*;

use super::compile::Program;
use super::groups::{Groups, Selection};
use super::moments::{Moments, Sum, dot, triangle};
use super::partial::{Group, Guess, Output, Partial, Round, State};
use super::vector::{BATCH, identity, is_null};
use super::{MAX_GROUPS, Measure};
use crate::dataset::Scalar;
use crate::refusal::Refusal;

pub(super) const SPAN: usize = 128 * BATCH;
/// Numbers of state over all groups, and values held for quantiles and distinct counts.
const MAX_STATE: usize = 2_000_000;
const MAX_HELD: usize = 64_000_000;
/// A fit with fewer rows than this for each coefficient comes close to giving the rows back.
const ROWS_PER_TERM: u64 = 3;

struct Run<'a> {
    program: &'a Program,
    guesses: BTreeMap<(&'a [Scalar], usize), &'a [f64]>,
    most_groups: usize,
    deadline: Instant,
}

/// What some rows add up to.
struct Totals {
    groups: Groups,
    sizes: Vec<u64>,
    metrics: Vec<Gathered>,
}

/// For each group, the number of values of one metric and what is kept of them.
struct Gathered {
    counts: Vec<u64>,
    kept: Kept,
}

enum Kept {
    Nothing,
    Sums(Vec<Sum>),
    Extremes(Vec<f64>),
    Values(Vec<Vec<f64>>),
    Distinct(Vec<HashSet<u64, RandomState>>),
    Bins(Vec<Vec<u64>>),
    Moments(Vec<Moments>),
    Rounds(Vec<Round>),
}

/// Scans the table once. Logistic fits are evaluated at `guesses`, or at zero.
pub fn run(
    program: &Program,
    guesses: &[Guess],
    min_cell: u64,
    deadline: Instant,
) -> Result<Partial, Refusal> {
    let state: usize = program
        .plan
        .metrics
        .iter()
        .map(|metric| match &metric.measure {
            Measure::Histogram(edges) => edges.len() + 1,
            _ => triangle(metric.arguments.len()) + 2,
        })
        .sum();
    let guesses = guesses
        .iter()
        .map(|guess| ((&guess.key[..], guess.metric), &guess.coefficients[..]))
        .collect();
    let run = Run {
        program,
        guesses,
        most_groups: MAX_GROUPS.min(MAX_STATE / state),
        deadline,
    };
    let spans: Vec<_> = pieces(0..program.rows, SPAN).collect();
    let mut totals = run.empty();
    if let [only] = &spans[..] {
        return run.partial(run.scan(only.clone())?, min_cell);
    }
    for wave in spans.chunks(4 * rayon::current_num_threads()) {
        let scanned: Vec<_> = wave.par_iter().map(|span| run.scan(span.clone())).collect();
        scanned
            .into_iter()
            .try_for_each(|part| run.merge(&mut totals, part?))?;
    }
    run.partial(totals, min_cell)
}

pub(super) fn pieces(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone()
        .step_by(size)
        .map(move |start| start..rows.end.min(start + size))
}

impl Run<'_> {
    fn empty(&self) -> Totals {
        let gathered = |measure: &Measure| Gathered {
            counts: Vec::new(),
            kept: match measure {
                Measure::Count => Kept::Nothing,
                Measure::Sum | Measure::Mean => Kept::Sums(Vec::new()),
                Measure::Min | Measure::Max => Kept::Extremes(Vec::new()),
                Measure::Quantile(_) => Kept::Values(Vec::new()),
                Measure::CountDistinct => Kept::Distinct(Vec::new()),
                Measure::Histogram(_) => Kept::Bins(Vec::new()),
                Measure::Logistic(_) => Kept::Rounds(Vec::new()),
                _ => Kept::Moments(Vec::new()),
            },
        };
        let metrics = self
            .program
            .plan
            .metrics
            .iter()
            .map(|metric| gathered(&metric.measure))
            .collect();
        Totals {
            groups: Groups::new(self.program),
            sizes: Vec::new(),
            metrics,
        }
    }

    /// Makes room for groups that are new, within the limits.
    fn grow(&self, totals: &mut Totals) -> Result<(), Refusal> {
        let size = totals.groups.len();
        if size > self.most_groups {
            return Err(Refusal::LimitExceeded(
                format!("the plan makes more than {} groups", self.most_groups).into(),
            ));
        }
        if Instant::now() > self.deadline {
            return Err(Refusal::LimitExceeded("the plan ran out of time".into()));
        }
        totals.sizes.resize(size, 0);
        for (at, (gathered, metric)) in totals
            .metrics
            .iter_mut()
            .zip(&self.program.plan.metrics)
            .enumerate()
        {
            let variables = metric.arguments.len();
            gathered.counts.resize(size, 0);
            match (&mut gathered.kept, &metric.measure) {
                (Kept::Sums(sums), _) => sums.resize(size, Sum::default()),
                (Kept::Extremes(extremes), _) => extremes.resize(size, f64::NAN),
                (Kept::Values(values), _) => values.resize_with(size, Vec::new),
                (Kept::Distinct(sets), _) => sets.resize_with(size, HashSet::default),
                (Kept::Bins(bins), Measure::Histogram(edges)) => {
                    bins.resize_with(size, || vec![0; edges.len() + 1])
                }
                (Kept::Moments(moments), _) => {
                    moments.resize_with(size, || Moments::new(variables))
                }
                (Kept::Rounds(rounds), _) => rounds.extend((rounds.len()..size).map(|group| {
                    let guess = totals.groups.key(self.program, group).and_then(|key| {
                        self.guesses
                            .get(&(&key[..], at))
                            .map(|guess| guess.to_vec())
                    });
                    let coefficients = guess
                        .filter(|guess| guess.len() == variables)
                        .unwrap_or_else(|| vec![0.0; variables]);
                    Round {
                        n: 0,
                        coefficients,
                        moments: Moments::new(variables),
                        deviance: Sum::default(),
                    }
                })),
                _ => {}
            }
        }
        Ok(())
    }

    fn scan(&self, span: Range<usize>) -> Result<Totals, Refusal> {
        let mut totals = self.empty();
        for rows in pieces(span, BATCH) {
            let selection = totals.groups.select(self.program, rows.clone());
            self.grow(&mut totals)?;
            selection
                .groups
                .iter()
                .for_each(|&group| totals.sizes[group as usize] += 1);
            for ((gathered, metric), arguments) in totals
                .metrics
                .iter_mut()
                .zip(&self.program.plan.metrics)
                .zip(&self.program.arguments)
            {
                let columns: Vec<_> = arguments
                    .iter()
                    .map(|argument| argument.evaluate(rows.clone()))
                    .collect();
                gathered
                    .add(&metric.measure, &columns, &selection)
                    .map_err(|fault| {
                        Refusal::LogicFailed(format!("`{}`: {fault}", metric.name).into())
                    })?;
            }
        }
        Ok(totals)
    }

    fn merge(&self, totals: &mut Totals, part: Totals) -> Result<(), Refusal> {
        let places: Vec<_> = (0..part.sizes.len())
            .map(|group| totals.groups.adopt(&part.groups, group))
            .collect();
        self.grow(totals)?;
        fold(&mut totals.sizes, part.sizes, &places, |own, other| {
            *own += other
        });
        let mut held = 0;
        for ((own, other), metric) in totals
            .metrics
            .iter_mut()
            .zip(part.metrics)
            .zip(&self.program.plan.metrics)
        {
            fold(&mut own.counts, other.counts, &places, |own, other| {
                *own += other
            });
            match (&mut own.kept, other.kept) {
                (Kept::Sums(own), Kept::Sums(other)) => fold(own, other, &places, Sum::merge),
                (Kept::Extremes(own), Kept::Extremes(other)) => {
                    fold(own, other, &places, |own, x| {
                        *own = extreme(&metric.measure, *own, x)
                    })
                }
                (Kept::Values(own), Kept::Values(other)) => {
                    fold(own, other, &places, |own, other| own.extend(other));
                    held += own.iter().map(Vec::len).sum::<usize>();
                }
                (Kept::Distinct(own), Kept::Distinct(other)) => {
                    fold(own, other, &places, |own, other| own.extend(other));
                    held += own.iter().map(HashSet::len).sum::<usize>();
                }
                (Kept::Bins(own), Kept::Bins(other)) => fold(own, other, &places, |own, other| {
                    own.iter_mut().zip(other).for_each(|(a, b)| *a += b)
                }),
                (Kept::Moments(own), Kept::Moments(other)) => {
                    fold(own, other, &places, |own, other| own.merge(&other))
                }
                (Kept::Rounds(own), Kept::Rounds(other)) => {
                    fold(own, other, &places, |own, other| own.merge(&other))
                }
                _ => {}
            }
        }
        match held {
            ..=MAX_HELD => Ok(()),
            _ => Err(Refusal::LimitExceeded(
                format!("quantiles and distinct counts hold at most {MAX_HELD} values").into(),
            )),
        }
    }

    fn partial(&self, mut totals: Totals, min_cell: u64) -> Result<Partial, Refusal> {
        self.grow(&mut totals)?;
        let plan = &self.program.plan;
        let (mut groups, mut suppressed) = (Vec::new(), 0);
        for (group, &size) in totals.sizes.iter().enumerate() {
            let key = totals
                .groups
                .key(self.program, group)
                .ok_or_else(|| Refusal::LogicFailed("a group key is NaN or infinite".into()))?;
            if size < min_cell && !key.is_empty() {
                suppressed += 1;
                continue;
            }
            let states = totals
                .metrics
                .iter_mut()
                .zip(&plan.metrics)
                .map(|(gathered, metric)| {
                    let count = if metric.arguments.is_empty() {
                        size
                    } else {
                        gathered.counts[group]
                    };
                    gathered.state(group, count, &metric.measure, min_cell)
                });
            groups.push(Group {
                key,
                states: states.collect::<Result<_, _>>()?,
            });
        }
        groups.sort_by(|a, b| a.key.cmp(&b.key));
        let output = |metric: &super::Metric| Output {
            name: metric.name.clone(),
            measure: metric.measure.clone(),
            tally: None,
            scale: 0.0,
        };
        Ok(Partial {
            columns: self.program.types.clone(),
            keys: plan.keys.iter().map(|(name, _)| name.clone()).collect(),
            metrics: plan.metrics.iter().map(output).collect(),
            groups,
            suppressed,
        })
    }
}

impl Gathered {
    fn add(
        &mut self,
        measure: &Measure,
        columns: &[Vec<f64>],
        selection: &Selection,
    ) -> Result<(), &'static str> {
        let Some(first) = columns.first() else {
            return Ok(());
        };
        let counts = &mut self.counts;
        let mut outcomes_fit = true;
        let finite = match (&mut self.kept, measure) {
            (Kept::Sums(sums), _) => {
                values(first, selection, counts, |group, x| sums[group].add(x))
            }
            (Kept::Extremes(extremes), _) => values(first, selection, counts, |group, x| {
                extremes[group] = extreme(measure, extremes[group], x)
            }),
            (Kept::Values(held), _) => {
                values(first, selection, counts, |group, x| held[group].push(x))
            }
            (Kept::Distinct(sets), _) => values(first, selection, counts, |group, x| {
                _ = sets[group].insert(identity(x))
            }),
            (Kept::Bins(bins), Measure::Histogram(edges)) => {
                values(first, selection, counts, |group, x| {
                    bins[group][bin(edges, x)] += 1
                })
            }
            (Kept::Moments(moments), _) => points(columns, selection, counts, |group, point| {
                moments[group].add(point, 1.0)
            }),
            (Kept::Rounds(rounds), _) => points(columns, selection, counts, |group, point| {
                outcomes_fit &= rounds[group].add(point)
            }),
            _ => values(first, selection, counts, |_, _| {}),
        };
        match (finite, outcomes_fit) {
            (false, _) => Err("a value is NaN or infinite; leave such rows out with `where`"),
            (_, false) => Err("the outcome of a logistic fit must be 0 or 1"),
            _ => Ok(()),
        }
    }

    fn state(
        &mut self,
        group: usize,
        count: u64,
        measure: &Measure,
        min_cell: u64,
    ) -> Result<State, Refusal> {
        if count < min_cell {
            return Ok(if count == 0 {
                State::Empty
            } else {
                State::Withheld
            });
        }
        if matches!(measure, Measure::Linear(_) | Measure::Logistic(_))
            && count < ROWS_PER_TERM * (measure.terms().len() as u64 + 1)
        {
            return Err(Refusal::EgressViolation(
                format!("a fit needs {ROWS_PER_TERM} rows for each coefficient").into(),
            ));
        }
        let shown = |count: u64| (count == 0 || count >= min_cell).then_some(count);
        let state = match (&mut self.kept, measure) {
            (Kept::Sums(sums), _) => sums[group]
                .value()
                .is_finite()
                .then_some(State::Sum(count, sums[group])),
            (Kept::Extremes(extremes), _) => Some(State::Extreme(extremes[group])),
            (Kept::Values(held), Measure::Quantile(q)) => {
                Some(State::Final(quantile(&mut held[group], *q)))
            }
            (Kept::Distinct(sets), _) => Some(State::Final(sets[group].len() as f64)),
            (Kept::Bins(bins), _) => Some(State::Bins(
                bins[group].iter().copied().map(shown).collect(),
            )),
            (Kept::Moments(moments), _) => moments[group]
                .is_finite()
                .then(|| State::Moments(moments[group].clone())),
            (Kept::Rounds(rounds), _) => {
                let round = &rounds[group];
                (round.moments.is_finite() && round.deviance.value().is_finite())
                    .then(|| State::Logistic(round.clone()))
            }
            _ => Some(State::Count(count)),
        };
        state.ok_or_else(|| Refusal::LogicFailed("a total is too large for a number".into()))
    }
}

impl Round {
    /// Adds a row of terms and then its outcome, and says whether that outcome was 0 or 1.
    fn add(&mut self, point: &mut [f64]) -> bool {
        let last = point.len() - 1;
        let (outcome, odds) = (
            point[last],
            self.coefficients[0] + dot(&self.coefficients[1..], point),
        );
        let chance = 1.0 / (1.0 + (-odds).exp());
        // The floor keeps the working residual finite. Their product, the gradient, stays exact.
        let weight = (chance * (1.0 - chance)).max(1e-12);
        let surprise = if outcome == 1.0 { -odds } else { odds };
        self.deviance
            .add(2.0 * (surprise.max(0.0) + (-surprise.abs()).exp().ln_1p()));
        point[last] = (outcome - chance) / weight;
        self.moments.add(point, weight);
        self.n += 1;
        outcome == 0.0 || outcome == 1.0
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.n = self.n.saturating_add(other.n);
        self.moments.merge(&other.moments);
        self.deviance.merge(other.deviance);
    }
}

/// Visits the selected values that are not null, and says whether all were finite.
#[inline(always)]
fn values(
    column: &[f64],
    selection: &Selection,
    counts: &mut [u64],
    mut visit: impl FnMut(usize, f64),
) -> bool {
    let mut finite = true;
    for (&offset, &group) in selection.offsets.iter().zip(&selection.groups) {
        let x = column[offset as usize];
        if x.is_finite() {
            counts[group as usize] += 1;
            visit(group as usize, x);
        } else {
            finite &= is_null(x);
        }
    }
    finite
}

/// Like [`values`], for the rows in which no argument is null.
fn points(
    columns: &[Vec<f64>],
    selection: &Selection,
    counts: &mut [u64],
    mut visit: impl FnMut(usize, &mut [f64]),
) -> bool {
    let mut point = vec![0.0; columns.len()];
    for (&offset, &group) in selection.offsets.iter().zip(&selection.groups) {
        point
            .iter_mut()
            .zip(columns)
            .for_each(|(x, column)| *x = column[offset as usize]);
        if point.iter().all(|x| x.is_finite()) {
            counts[group as usize] += 1;
            visit(group as usize, &mut point);
        } else if !point.iter().any(|&x| is_null(x)) {
            return false;
        }
    }
    true
}

fn fold<T>(own: &mut [T], other: Vec<T>, places: &[usize], merge: impl Fn(&mut T, T)) {
    other
        .into_iter()
        .zip(places)
        .for_each(|(other, &place)| merge(&mut own[place], other));
}

pub(super) fn extreme(measure: &Measure, a: f64, b: f64) -> f64 {
    if matches!(measure, Measure::Min) {
        a.min(b)
    } else {
        a.max(b)
    }
}

/// 0 below the first edge, and `edges.len()` above the last. A bin holds its lower edge; the last holds both.
pub(super) fn bin(edges: &[f64], x: f64) -> usize {
    edges.partition_point(|&edge| edge <= x) - usize::from(edges.last() == Some(&x))
}

fn quantile(values: &mut [f64], q: f64) -> f64 {
    let rank = q * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
    if low == high {
        low
    } else {
        low * (1.0 - rank.fract()) + high * rank.fract()
    }
}

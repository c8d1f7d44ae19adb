//! One pass of a guarded plan over a table. Rows are cut into fixed spans whose results merge in
//! order, so the answer is the same to the last bit on any number of threads.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;

use super::compile::Program;
use super::groups::Groups;
use super::vector::BATCH;
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::query::MAX_GROUPS;
use crate::stats::moments::triangle;
use crate::stats::{Accumulators, AnyStatistic, Fault, Guess, State, registry};

pub const SPAN: usize = 128 * BATCH;
/// Numbers of state over all groups, and values held for quantiles and distinct counts.
const MAX_STATE: usize = 2_000_000;
const MAX_HELD: usize = 64_000_000;

/// One group as the rows have it. Nothing in it may leave before the disclosure rules have seen it.
pub struct ExactGroup {
    /// A key that is NaN or infinite has no spelling.
    pub key: Option<Vec<Scalar>>,
    pub rows: u64,
    /// One for each metric.
    pub cells: Vec<ExactCell>,
}

pub struct ExactCell {
    /// The rows that have a value.
    pub values: u64,
    pub state: Result<State, Fault>,
}

struct Scan<'a> {
    program: &'a Program,
    statistics: Vec<&'static dyn AnyStatistic>,
    /// By key and metric.
    guesses: BTreeMap<(&'a [Scalar], usize), &'a [f64]>,
    most_groups: usize,
    deadline: Instant,
}

/// What some rows add up to.
struct Totals {
    groups: Groups,
    sizes: Vec<u64>,
    metrics: Vec<Box<dyn Accumulators>>,
}

/// Statistics that iterate are evaluated at `guesses`, or at their own start.
pub fn scan(
    program: &Program,
    guesses: &[Guess],
    deadline: Instant,
) -> Result<Vec<ExactGroup>, Refusal> {
    let metrics = program.plan.metrics.iter();
    let state: usize = metrics
        .map(|metric| metric.measure.numbers().len() + triangle(metric.arguments.len()) + 2)
        .sum();
    let scan = Scan {
        program,
        statistics: registry::of(&program.plan)?,
        // Of two for one fit the first holds, as it is the one that the rules have judged.
        guesses: guesses
            .iter()
            .rev()
            .map(|guess| ((&guess.key[..], guess.metric), &guess.coefficients[..]))
            .collect(),
        most_groups: MAX_GROUPS.min(MAX_STATE / state),
        deadline,
    };
    let spans: Vec<_> = pieces(0..program.rows, SPAN).collect();
    if let [only] = &spans[..] {
        return scan.finish(scan.span(only.clone())?);
    }
    let mut totals = scan.empty();
    for wave in spans.chunks(4 * rayon::current_num_threads()) {
        let parts: Vec<_> = wave
            .par_iter()
            .map(|span| scan.span(span.clone()))
            .collect();
        for part in parts {
            scan.combine(&mut totals, part?)?;
        }
    }
    scan.finish(totals)
}

/// The place of the first row that passes the filter.
pub fn first_row(program: &Program) -> Option<usize> {
    let Some(filter) = &program.filter else {
        return (program.rows > 0).then_some(0);
    };
    pieces(0..program.rows, BATCH).find_map(|rows| {
        let passed = filter.evaluate(rows.clone());
        Some(rows.start + passed.iter().position(|&test| test == 1.0)?)
    })
}

pub fn pieces(rows: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone()
        .step_by(size)
        .map(move |start| start..rows.end.min(start + size))
}

impl Scan<'_> {
    fn empty(&self) -> Totals {
        let metrics = self.statistics.iter().zip(&self.program.plan.metrics);
        Totals {
            groups: Groups::new(self.program),
            sizes: Vec::new(),
            metrics: metrics
                .map(|(statistic, metric)| statistic.accumulators(&metric.measure))
                .collect(),
        }
    }

    /// Makes room for groups that are new, within the limits.
    fn grow(&self, totals: &mut Totals) -> Result<(), Refusal> {
        if totals.groups.len() > self.most_groups {
            return Err(Refusal::TooManyGroups(self.most_groups));
        }
        if Instant::now() > self.deadline {
            return Err(Refusal::LimitExceeded("the plan ran out of time".into()));
        }
        for group in totals.sizes.len()..totals.groups.len() {
            totals.sizes.push(0);
            let key = if self.guesses.is_empty() {
                None
            } else {
                totals.groups.key(self.program, group)
            };
            for (metric, accumulators) in totals.metrics.iter_mut().enumerate() {
                let guess = key
                    .as_ref()
                    .and_then(|key| self.guesses.get(&(&key[..], metric)).copied());
                accumulators.add_group(guess);
            }
        }
        Ok(())
    }

    fn span(&self, span: Range<usize>) -> Result<Totals, Refusal> {
        let mut totals = self.empty();
        for rows in pieces(span, BATCH) {
            let selection = totals.groups.select(self.program, rows.clone());
            self.grow(&mut totals)?;
            for &group in &selection.groups {
                totals.sizes[group as usize] += 1;
            }
            for (accumulators, arguments) in totals.metrics.iter_mut().zip(&self.program.arguments)
            {
                let columns: Vec<_> = arguments
                    .iter()
                    .map(|argument| argument.evaluate(rows.clone()))
                    .collect();
                accumulators.update(&columns, &selection);
            }
        }
        Ok(totals)
    }

    fn combine(&self, totals: &mut Totals, later: Totals) -> Result<(), Refusal> {
        let places: Vec<_> = (0..later.sizes.len())
            .map(|group| totals.groups.adopt(&later.groups, group))
            .collect();
        self.grow(totals)?;
        for (size, &place) in later.sizes.iter().zip(&places) {
            totals.sizes[place] += size;
        }
        let mut held = 0;
        for (own, later) in totals.metrics.iter_mut().zip(later.metrics) {
            own.combine(later, &places);
            held += own.held();
        }
        if held > MAX_HELD {
            let detail = format!("quantiles and distinct counts hold at most {MAX_HELD} values");
            return Err(Refusal::LimitExceeded(detail.into()));
        }
        Ok(())
    }

    /// The groups, in key order.
    fn finish(&self, mut totals: Totals) -> Result<Vec<ExactGroup>, Refusal> {
        self.grow(&mut totals)?;
        let mut groups = Vec::new();
        for (group, &rows) in totals.sizes.iter().enumerate() {
            let mut cells = Vec::new();
            for (accumulators, arguments) in totals.metrics.iter_mut().zip(&self.program.arguments)
            {
                let (values, state) =
                    accumulators.finish(group, arguments.is_empty().then_some(rows));
                cells.push(ExactCell { values, state });
            }
            groups.push(ExactGroup {
                key: totals.groups.key(self.program, group),
                rows,
                cells,
            });
        }
        groups.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(groups)
    }
}

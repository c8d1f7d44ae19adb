//! Lists the groups that a plan could have, and runs the rules over each with a tape on.

use std::sync::Arc;
use std::time::Instant;

use super::super::cells::{Cell, bin_piece};
use super::super::factors::Factors;
use super::super::fits::PEOPLE_PER_TERM;
use super::super::history::History;
use super::super::literal::{Literal, Split};
use super::super::outline::{MetricOutline, Outline};
use super::super::parts::Parts;
use super::super::ruling::Withheld;
use super::super::sets::{Rows, Sets, Subset};
use super::super::tape::{Demand, Framing, Recording, Tape};
use super::facts::{Known, Own};
use super::keys;
use super::ranks::Search;
use crate::base::error::{Code, Error};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, CountAt, MaskedShare};
use crate::query::{Metric, Plan};
use crate::stats::curves::Edges;
use crate::stats::{AnyStatistic, RestsOn, registry};

/// Every choice of one value for each key is a candidate, and takes its totals.
const MAX_CANDIDATES: usize = 2000;

/// A group that may be in the answer.
pub struct Group {
    pub key: Vec<Scalar>,
    pub size: Size,
    pub admission: Demand,
    /// One for each metric.
    pub cells: Vec<SurveyedCell>,
}

pub struct SurveyedCell {
    /// Of the rows that have every argument.
    pub size: Size,
    /// The people that it needs, whoever asks.
    pub least: u64,
    pub demand: Demand,
    pub bins: Vec<Bin>,
    /// How many a curve has.
    pub edges: usize,
    pub search: Option<Search>,
}

pub struct Bin {
    pub size: Size,
    pub demand: Demand,
}

/// A set at this site, and where its pooled size will be.
pub struct Size {
    pub own: Rows,
    pub own_people: u64,
    pub people: CountAt,
    pub rows: CountAt,
}

/// Without an outline the agent is trusted, and only `min_cell` holds. `rooms` has the room that
/// each metric takes in the answer.
pub fn survey(
    plan: &Plan,
    outline: Option<&Outline>,
    (own, known): (&Own, &Known),
    rooms: &[usize],
    deadline: Instant,
) -> Result<(Vec<Group>, Recording), Refusal> {
    let tape = Tape::default();
    let taped = own.sets.joined(known.facts.clone(), tape.witness());
    let mut history = History::on_tape(tape.clone());
    let mut parts = Parts::new(&taped, &mut history, own.min_cell, deadline);
    let statistics = registry::of(plan)?;
    let mut groups = Vec::new();
    let candidates = candidates(plan, own.sets, known)?;
    MaskedShare::check_size(candidates.len(), rooms, own.min_cell)?;
    if let Some(outline) = outline {
        let (taken, opening) = tape.record(|| parts.take_tests(outline));
        taken?;
        tape.recording().opening = opening;
    }
    for (key, rows) in candidates {
        parts.check_time()?;
        let size = Size::ask(rows, own.sets, &mut tape.recording().batch);
        let mut cells = Vec::new();
        for (metric, statistic) in plan.metrics.iter().zip(&statistics) {
            let batch = &mut tape.recording().batch;
            cells.push(SurveyedCell::ask(
                metric, *statistic, &size.own, own, batch,
            )?);
        }
        let mut group = Group {
            key,
            size,
            admission: Demand::Chain(Vec::new()),
            cells,
        };
        if let Some(outline) = outline {
            group.record(outline, &mut parts, &tape)?;
        }
        groups.push(group);
    }
    let recording = std::mem::take(&mut *tape.recording());
    Ok((groups, recording))
}

/// In key order, each with this site's rows of it.
fn candidates(
    plan: &Plan,
    sets: &Sets,
    known: &Known,
) -> Result<Vec<(Vec<Scalar>, Rows)>, Refusal> {
    let passes = |test| Split::Truth(test).at(vec![Scalar::Boolean(true)]);
    let filter = sets.subset(plan.filters.iter().cloned().map(passes))?;
    let mut groups = vec![(Vec::new(), filter.rows)];
    for (_, key) in &plan.keys {
        let values = keys::values(key, sets, known);
        if groups.len() * values.len() > MAX_CANDIDATES {
            let message = format!(
                "in a consortium, the common values of a plan's keys make at most \
                 {MAX_CANDIDATES} combinations; use fewer keys or wider bands"
            );
            return Err(Error::new(Code::LimitExceeded, message).into());
        }
        let levels = sets.levels(&Split::Value(key.clone()))?;
        let mut finer = Vec::new();
        for (key, rows) in groups {
            for value in &values {
                let rows = levels.get(value).map(|level| &*rows & &**level);
                let key = key.iter().chain([value]).cloned().collect();
                finer.push((key, Arc::new(rows.unwrap_or_default())));
            }
        }
        groups = finer;
    }
    Ok(groups)
}

impl Size {
    fn ask(own: Rows, sets: &Sets, batch: &mut Batch) -> Self {
        let own_people = sets.people().among(&own);
        Self {
            people: batch.count(own_people),
            rows: batch.count(own.len()),
            own_people,
            own,
        }
    }
}

impl SurveyedCell {
    fn ask(
        metric: &Metric,
        statistic: &dyn AnyStatistic,
        group: &Rows,
        Own { sets, min_cell, .. }: &Own,
        batch: &mut Batch,
    ) -> Result<Self, Refusal> {
        let rests_on = statistic.rests_on(&metric.measure);
        let present = metric.arguments.iter().map(|argument| match rests_on {
            RestsOn::Presence | RestsOn::DistinctValues => Literal::present(argument),
            _ => Literal::present(&sets.as_number(argument)),
        });
        let rows = Arc::new(&**group & &*sets.subset(present)?.rows);
        let mut cell = Self {
            size: Size::ask(Arc::clone(&rows), sets, batch),
            least: *min_cell,
            demand: Demand::Chain(Vec::new()),
            bins: Vec::new(),
            edges: 0,
            search: None,
        };
        match (rests_on, &metric.arguments[..]) {
            (RestsOn::Rank(q), [argument]) => {
                cell.search = Some(Search::ask(&*sets.values(argument)?, &rows, q, batch));
            }
            (RestsOn::Bins(edges), [argument]) => {
                let levels = sets.levels(&Split::Bins(argument.clone(), edges.to_vec()))?;
                for bin in 0..=edges.len() {
                    let own = levels.get(&Scalar::Number(bin as f64));
                    let own = Arc::new(own.map(|it| &*rows & &**it).unwrap_or_default());
                    cell.bins.push(Bin {
                        size: Size::ask(own, sets, batch),
                        demand: Demand::Chain(Vec::new()),
                    });
                }
            }
            (RestsOn::Curve(times), _) => cell.edges = Edges::new(times).times.len(),
            (RestsOn::Fit, _) => {
                let coefficients = metric.measure.terms().len() as u64 + 1;
                cell.least = cell.least.max(PEOPLE_PER_TERM * coefficients);
            }
            _ => {}
        }
        Ok(cell)
    }

    fn record(&mut self, mut cell: Cell, tape: &Tape) -> Result<(), Refusal> {
        let metric: &MetricOutline = cell.metric;
        let RestsOn::Bins(edges) = metric.rests_on() else {
            self.demand = chain(tape, || Ok(cell.judge(None)? != Some(Withheld::Whole)))?;
            let wider = std::mem::take(&mut tape.recording().wider);
            if let Some(search) = &mut self.search {
                search.wider = wider;
            }
            return Ok(());
        };
        self.demand = chain(tape, || Ok(!cell.has_a_few_faults()?))?;
        let split = Split::Bins(metric.arguments[0].whole.clone(), edges.to_vec());
        for (at, bin) in self.bins.iter_mut().enumerate() {
            bin.demand = chain(tape, || Ok(cell.admit(&[bin_piece(&split, at)])?.is_some()))?;
        }
        Ok(())
    }
}

impl Group {
    fn record(&mut self, outline: &Outline, parts: &mut Parts, tape: &Tape) -> Result<(), Refusal> {
        let Some(conditions) = outline.group(&self.key, parts.sets.schema()) else {
            self.admission = Demand::Never;
            return Ok(());
        };
        let subsets = parts.sets.subsets(conditions)?;
        self.admission = chain(tape, || self.admit(&subsets, parts, tape))?;
        for (surveyed, metric) in self.cells.iter_mut().zip(&outline.metrics) {
            let cell = Cell {
                parts,
                group: &subsets,
                rows: &self.size.own,
                metric,
            };
            surveyed.record(cell, tape)?;
        }
        Ok(())
    }

    fn admit(&self, subsets: &[Subset], parts: &mut Parts, tape: &Tape) -> Result<bool, Refusal> {
        let (sets, min_cell) = (parts.sets, parts.min_cell);
        if !self.key.is_empty() {
            // A group that only just has enough people, from several small parts, must leave no
            // more trace in the history than one that has too few.
            let ((), sizes) = tape.record(|| {
                for subset in subsets {
                    sets.people().are_at_least(min_cell, &subset.rows);
                }
            });
            tape.demand(Demand::OneOf(sizes));
        }
        let _each = tape.frame(Framing::Each);
        let rows: u64 = subsets.iter().map(|subset| subset.rows.len()).sum();
        let differs = tape.recording().batch.flag(rows != self.size.own.len());
        tape.demand(Demand::Nowhere(differs));
        let mut admitted = true;
        for subset in subsets {
            admitted &= parts.admit(subset)?;
            if Factors::of(&subset.literals).tests().next().is_none() {
                // No column's sets would show that the table has gained or lost somebody.
                admitted &= parts.history.sum(sets, "", subset, None, min_cell)?;
            }
        }
        Ok(admitted)
    }
}

/// The checks that some rules make. With every check passing, they can still fail for the plan's
/// own sake.
fn chain(tape: &Tape, rules: impl FnOnce() -> Result<bool, Refusal>) -> Result<Demand, Refusal> {
    let (passes, mut demands) = tape.record(rules);
    if !passes? {
        demands.push(Demand::Never);
    }
    Ok(Demand::Chain(demands))
}

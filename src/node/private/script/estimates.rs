//! The released figures with their intervals, and the sets of figures that those leave possible.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::batch::Batch;
use super::levels::{cells, with_hidden};
use super::need::{Figures, Need, Statistic};
use super::teller::Source;
use crate::base::error::{Error, Result};
use crate::base::schema::{Scalar, Schema};
use crate::base::util::json_text;
use crate::node::private::keys::Key;
use crate::stats::private::second::Population;
use crate::stats::private::{NoiseLevel, Tally};
use crate::stats::{CAPPED, Finished, Output, Partial, State};

/// Stands for the open end of an interval.
const FAR: f64 = 1e15;
/// A count that makes a group exist, and moves no total.
const TRACE: f64 = 1e-9;
/// A count below this many of its margins is told as 0, so that noise makes up no rows.
const MARGINS_OF_ZERO: f64 = 1.5;

pub struct Estimates {
    /// By the need's name.
    needs: BTreeMap<String, Estimated>,
    /// Those of the groups that are shown.
    spans: Vec<Span>,
}

struct Estimated {
    need: Need,
    /// The place of each group's span, unless the group is hidden.
    groups: BTreeMap<Key, Option<usize>>,
}

/// One figure, and its 95% interval.
#[derive(Clone, Copy)]
pub struct Span {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Figures that the table could have.
#[derive(Clone)]
pub enum Scenario {
    Estimated,
    /// The middle of each interval.
    Middle,
    /// One end of each interval: the high one where this is true.
    Corner(Vec<bool>),
    /// This share of the way from that corner to its opposite.
    Between(Vec<bool>, f64),
    /// Each hidden group has as many rows as it could.
    Filled,
    /// Each hidden group exists, with values far out on the side of this sign.
    Traced(f64),
}

pub struct Supposing<'a> {
    pub estimates: &'a Estimates,
    pub scenario: Scenario,
}

/// One plan's answer.
pub struct Answered<'a> {
    pub batch: &'a Batch,
    pub partial: &'a Partial,
    pub finished: Finished,
}

impl Estimates {
    pub fn new(answers: &[Answered], population: Population, schema: &Schema) -> Result<Self> {
        let shown = shown_levels(answers);
        let mut estimates = Self {
            needs: BTreeMap::new(),
            spans: Vec::new(),
        };
        for answer in answers {
            let mut levels = Vec::new();
            for key in &answer.batch.needs[0].keys {
                let own = shown.get(&json_text(key)).cloned().unwrap_or_default();
                levels.push(with_hidden(own, key, schema));
            }
            let cells = cells(&levels)?;
            for (need, output) in answer.batch.needs.iter().zip(&answer.partial.metrics) {
                let mut groups: BTreeMap<_, _> =
                    cells.iter().map(|key| (key.clone(), None)).collect();
                for (row, key) in answer.shown() {
                    let mut span = answer.span(row, &output.name, population);
                    if need.statistic == Statistic::Count
                        && span.value <= MARGINS_OF_ZERO * margin(output)
                    {
                        span.value = 0.0;
                        span.low = 0.0;
                    }
                    groups.insert(key.clone(), Some(estimates.spans.len()));
                    estimates.spans.push(span);
                }
                let need = need.clone();
                estimates
                    .needs
                    .insert(need.name(), Estimated { need, groups });
            }
        }
        Ok(estimates)
    }

    pub fn figures(&self) -> usize {
        self.spans.len()
    }

    pub fn has_groups(&self) -> bool {
        self.needs.values().any(|own| !own.need.keys.is_empty())
    }

    /// The figure of a need in the first group that is shown.
    pub fn first(&self, need: &Need) -> Option<Span> {
        self.shown(need).next()
    }

    /// Allows for this many more rows in each count.
    pub fn allow_for(&mut self, rows: f64) {
        let counts = self
            .needs
            .values()
            .filter(|own| own.need.statistic == Statistic::Count);
        for &at in counts.flat_map(|own| own.groups.values().flatten()) {
            self.spans[at].high += rows;
        }
    }

    fn shown(&self, need: &Need) -> impl Iterator<Item = Span> {
        let groups = self
            .needs
            .get(&need.name())
            .into_iter()
            .flat_map(|own| own.groups.values());
        groups.flatten().map(|&at| self.spans[at])
    }

    /// The most rows of a need that are likely to be in no group that is shown.
    fn hidden_rows(&self, need: &Need) -> f64 {
        let mut rows = self.first(&need.total()).map_or(FAR, |total| total.high);
        let mut margin: f64 = 0.0;
        for count in self.shown(&need.count()) {
            rows -= count.value;
            margin = margin.hypot(count.value - count.low);
        }
        (rows + margin).ceil().max(1.0)
    }
}

/// Of the noise on a count.
fn margin(output: &Output) -> f64 {
    let Some(Tally::Second(tally)) = &output.tally else {
        return 0.0;
    };
    let noise = NoiseLevel {
        distribution: tally.noise,
        scale: output.scale,
    };
    noise.margin().round()
}

impl Span {
    /// Whether a count is this many of its margins above zero.
    pub fn stands_out(self, margins: f64) -> bool {
        self.value > margins * (self.value - self.low)
    }
}

impl Answered<'_> {
    /// The row and the key of each group that shows its numbers.
    fn shown(&self) -> impl Iterator<Item = (usize, &Key)> {
        let groups = self.partial.groups.iter().enumerate();
        let shown = groups.filter(|(_, group)| !group.states.contains(&State::Withheld));
        shown.map(|(row, group)| (row, &group.key))
    }

    fn span(&self, row: usize, metric: &str, population: Population) -> Span {
        let intervals = row_of(
            self.finished.intervals.as_ref().unwrap_or(&Value::Null),
            row,
        );
        let capped = intervals
            .get(CAPPED)
            .filter(|_| population == Population::Capped);
        let ends = &capped.unwrap_or(intervals)[metric];
        let value = row_of(&self.finished.result, row)[metric]
            .as_f64()
            .unwrap_or(0.0);
        let far = FAR * value.abs().max(1.0);
        Span {
            value,
            low: ends[0].as_f64().unwrap_or(-far),
            high: ends[1].as_f64().unwrap_or(far),
        }
    }
}

impl Source for Supposing<'_> {
    fn figures(&mut self, need: &Need) -> Result<Figures> {
        let found = match need.statistic {
            Statistic::Quantile(q) => self.nearest_quantile(need, q),
            _ => self.estimates.needs.get(&need.name()),
        };
        let found = found.ok_or_else(|| {
            Error::invalid("the numbers lead it to ask for one that it was not seen to need")
        })?;
        Ok(self.of(found))
    }
}

impl Supposing<'_> {
    fn of(&self, estimated: &Estimated) -> Figures {
        let hidden = self.of_hidden(&estimated.need);
        let mut figures = Figures::new();
        for (key, at) in &estimated.groups {
            let mut figure = at.map_or(hidden, |at| self.of_shown(at));
            match estimated.need.statistic {
                // The logic may take a rank from it.
                Statistic::Count if at.is_some() => figure = figure.round(),
                Statistic::Correlation => figure = figure.clamp(-1.0, 1.0),
                _ => {}
            }
            figures.insert(key.clone(), figure);
        }
        figures
    }

    fn of_shown(&self, at: usize) -> f64 {
        let span = self.estimates.spans[at];
        match &self.scenario {
            Scenario::Middle => span.low.midpoint(span.high),
            Scenario::Corner(is_high) if is_high[at] => span.high,
            Scenario::Corner(_) => span.low,
            Scenario::Between(is_high, share) => {
                let share = if is_high[at] { 1.0 - share } else { *share };
                span.low + share * (span.high - span.low)
            }
            Scenario::Estimated | Scenario::Filled | Scenario::Traced(_) => span.value,
        }
    }

    fn of_hidden(&self, need: &Need) -> f64 {
        match (&self.scenario, need.statistic) {
            (Scenario::Filled, Statistic::Count) => self.estimates.hidden_rows(need),
            (Scenario::Filled, _) => self.estimates.first(need).map_or(0.0, |span| span.value),
            (Scenario::Traced(_), Statistic::Count) => TRACE,
            (Scenario::Traced(sign), _) => sign * FAR / TRACE,
            _ => 0.0,
        }
    }

    /// The logic asks for a whole rank, so its quantile is off by up to a row or two.
    fn nearest_quantile(&self, need: &Need, q: f64) -> Option<&Estimated> {
        let counts = self.of(self.estimates.needs.get(&need.count().name())?);
        let fewest = counts
            .into_values()
            .filter(|&rows| rows > 0.0)
            .fold(FAR, f64::min);
        let mut gap = 1e-4 + 2.0 / (fewest - 1.0).max(TRACE);
        let mut nearest = None;
        for known in self.estimates.needs.values() {
            let same = Need {
                statistic: known.need.statistic,
                ..need.clone()
            };
            if let Statistic::Quantile(own) = same.statistic
                && (own - q).abs() <= gap
                && same.name() == known.need.name()
            {
                gap = (own - q).abs();
                nearest = Some(known);
            }
        }
        nearest
    }
}

/// By the text of each key, its levels that any plan shows.
fn shown_levels(answers: &[Answered]) -> BTreeMap<String, BTreeSet<Scalar>> {
    let mut levels: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for answer in answers {
        for (at, key) in answer.batch.needs[0].keys.iter().enumerate() {
            let own = answer
                .shown()
                .filter_map(|(_, group)| group.get(at).cloned());
            levels.entry(json_text(key)).or_default().extend(own);
        }
    }
    levels
}

/// A plan with no keys has one row, which stands by itself.
fn row_of(rows: &Value, row: usize) -> &Value {
    if rows.is_array() { &rows[row] } else { rows }
}

//! The rules for a survival curve, and for the time of a Cox model or a log-rank test.
//!
//! A curve is a table of counts: those with an event and those without, in each interval of time.
//! So its times are thresholds like any others, and are held against those of earlier queries.

use std::collections::BTreeSet;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::Cell;
use super::conditions::{self, Outcome};
use super::factors::Factors;
use super::fits::{compared, within};
use super::literal::Condition;
use super::outline::{Argument, Piece, Value};
use super::ruling::Withheld;
use super::tape::{Demand, Tape};
use crate::node::refusal::Refusal;
use crate::query::{Comparison, Expr, Op, ages};
use crate::stats::curves::{Cut, Edges, Judge, choose};

/// Judges the edges of one group's curve.
struct Intervals<'a, 'c, 'p> {
    /// On the rows that have a time and an event.
    cell: &'a mut Cell<'c, 'p>,
    edges: &'a Edges,
    time: &'a Expr,
    /// The cases of the event.
    sides: &'a [Piece],
}

/// Records the checks of each edge by themselves, so that one can fail and the others be shown.
struct Taped<'a, 'c, 'p> {
    intervals: Intervals<'a, 'c, 'p>,
    tape: Tape,
}

impl Cell<'_, '_> {
    /// Only the times that were asked for can be shown. Finer ones would use up the agent's sets.
    pub(super) fn withheld_edges(&mut self, times: &[f64]) -> Result<Option<Withheld>, Refusal> {
        let whole = Ok(Some(Withheld::Whole));
        let [time, event] = &self.metric.arguments[..] else {
            return whole;
        };
        if !self.screen_cases()? {
            return whole;
        }
        let complete = vec![self.present(&time.whole), self.present(&event.whole)];
        let Some(group) = self.admit_complete(&complete)? else {
            return whole;
        };
        let rows = group.iter().map(|part| &*part.rows).union();
        let mut cell = Cell {
            parts: self.parts,
            group: &group,
            rows: &rows,
            metric: self.metric,
        };
        let sides = cell.with_flags_as_tests(event)?;
        let is_a_flag = sides
            .iter()
            .all(|it| matches!(it.value, Value::Constant(_)));
        if !(is_a_flag && cell.may_follow(time)? && cell.admit(&sides)?.is_some()) {
            return whole;
        }
        let edges = Edges::new(times);
        let mut intervals = Intervals {
            cell: &mut cell,
            edges: &edges,
            time: &time.whole,
            sides: &sides,
        };
        let mut shown = BTreeSet::new();
        match intervals.cell.parts.history.tape() {
            Some(tape) => choose(&edges.asked, &mut shown, &mut Taped { intervals, tape })?,
            None => choose(&edges.asked, &mut shown, &mut intervals)?,
        }
        let withheld = (0..edges.times.len()).filter(|edge| !shown.contains(edge));
        Ok(Some(Withheld::Bins(withheld.collect())))
    }

    /// Whether rows may be put in the order of `time`. A constant that could be tuned to move one
    /// person past another would tell the gap between them.
    pub(super) fn may_follow(&mut self, time: &Argument) -> Result<bool, Refusal> {
        let [Piece { when, value }] = &time.pieces[..] else {
            return Ok(false);
        };
        let Value::Plain(expr, plain) = value else {
            return Ok(false);
        };
        let has_one_order = plain.products().count() == 1
            || (expr.columns().len() > 1 && plain.is_cut_roundly_at(0.0));
        Ok(when.is_empty()
            && has_one_order
            && self.may_tell_sign(&time.pieces, Comparison::Less)?)
    }
}

impl Intervals<'_, '_, '_> {
    /// The conditions of those who leave between two edges. There are none for a threshold that the
    /// rules do not take.
    fn between(&self, from: Option<usize>, to: Option<usize>) -> Option<Vec<Condition>> {
        let ends = [(from, Comparison::Greater), (to, Comparison::LessOrEqual)];
        let tests = ends
            .into_iter()
            .filter_map(|(edge, op)| Some(compared(self.time, op, self.edges.times[edge?])));
        let schema = self.cell.parts.sets.schema();
        if tests.clone().any(|test| ages::cuts_finely(&test, schema)) {
            return None;
        }
        match tests.reduce(|a, b| Expr::new(Op::And, vec![a, b])) {
            Some(test) => conditions::of_test(&test, Outcome::True).ok(),
            None => Some(vec![Vec::new()]),
        }
    }

    fn rows_of(&self, condition: &Condition) -> Result<RoaringBitmap, Refusal> {
        Ok(self.cell.rows & &*self.cell.parts.sets.subset(condition.clone())?.rows)
    }

    fn has_people(&self, from: Option<usize>, to: Option<usize>) -> Result<bool, Refusal> {
        // A threshold that is not taken tells nothing, and the edges beside it may still be.
        let Some(conditions) = self.between(from, to) else {
            return Ok(true);
        };
        let mut rows = RoaringBitmap::new();
        for condition in &conditions {
            rows |= self.rows_of(condition)?;
        }
        let parts = &self.cell.parts;
        Ok(parts.sets.people().are_at_least(parts.min_cell, &rows))
    }
}

impl Judge for Intervals<'_, '_, '_> {
    type Error = Refusal;

    /// The ends of a range may be edges that were refused. Only those that are shown may decide.
    fn is_crowded(&mut self, _: Option<usize>, _: Option<usize>) -> Result<bool, Refusal> {
        Ok(true)
    }

    fn allows(&mut self, Cut { before, at, after }: Cut) -> Result<bool, Refusal> {
        if !self.has_people(before, after)? {
            return Ok(false);
        }
        let halves = self
            .between(before, Some(at))
            .zip(self.between(Some(at), after));
        let Some((earlier, later)) = halves else {
            return Ok(false);
        };
        let pieces = within([earlier, later].concat(), self.sides);
        // A threshold counts against the agent's allowance whatever becomes of it. The sets of an
        // edge that is plainly too fine do not, so that monthly times leave room for a study.
        let mut is_allowed = true;
        for piece in &pieces {
            for part in self.cell.group {
                let literals = [&part.literals[..], &piece.when].concat();
                is_allowed &= self.cell.parts.admit_fine_tests(&Factors::of(&literals))?;
            }
            let parts = &self.cell.parts;
            let rows = self.rows_of(&piece.when)?;
            is_allowed &= !parts.sets.people().are_few(parts.min_cell, &rows);
        }
        // The fall of a curve whose last people leave is theirs.
        Ok(is_allowed && self.has_people(Some(at), None)? && self.cell.admit(&pieces)?.is_some())
    }
}

impl Judge for Taped<'_, '_, '_> {
    type Error = Refusal;

    fn is_crowded(&mut self, _: Option<usize>, _: Option<usize>) -> Result<bool, Refusal> {
        Ok(true)
    }

    fn allows(&mut self, cut: Cut) -> Result<bool, Refusal> {
        let intervals = &mut self.intervals;
        let (is_allowed, checks) = self.tape.record(|| intervals.allows(cut));
        let is_allowed = is_allowed?;
        if is_allowed {
            self.tape.demand(Demand::Edge {
                at: cut.at,
                beside: cut.before.into_iter().chain(cut.after).collect(),
                checks: Box::new(Demand::Chain(checks)),
            });
        }
        Ok(is_allowed)
    }
}

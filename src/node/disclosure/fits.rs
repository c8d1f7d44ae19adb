//! The rules for a correlation or a fit, whose state is the sum of each two arguments' products.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::{Admitted, Cell};
use super::conditions::{self, Outcome};
use super::gaps;
use super::history::FEWEST_IN_A_REGION;
use super::literal::{Condition, id_of};
use super::outline::{Argument, Piece, Value};
use super::sets::Subset;
use super::spanning;
use super::tape::{Fit, Framing};
use super::values::{MAX_LEVERAGE, highest_leverage};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::query::{Arithmetic, Comparison, Expr, Layout, Model, Op, Unary};
use crate::stats::{Guess, identity};

/// A fit with fewer people than this for each coefficient comes close to giving their rows back.
pub const PEOPLE_PER_TERM: u64 = 3;

/// Weights that an agent spells out lie in this range, in tenths. Others could pack several sums
/// into the digits of one.
const MILD_WEIGHTS: RangeInclusive<f64> = 0.0..=100.0;
const POISSON: &str = "poisson";

/// One argument's cases, which have been admitted.
struct Taken {
    pieces: Vec<Piece>,
    cases: Vec<Admitted>,
}

impl Cell<'_, '_> {
    /// A correlation or a fit: the sums of the products of each two arguments, of which `terms` may
    /// steer it.
    pub(super) fn may_multiply(
        &mut self,
        terms: &[Argument],
        guess: Option<&Guess>,
    ) -> Result<bool, Refusal> {
        if !self.screen_cases()? {
            return Ok(false);
        }
        let arguments = &self.metric.arguments;
        let sets = self.parts.sets;
        let complete: Condition = arguments
            .iter()
            .map(|argument| self.present(&argument.whole))
            .collect();
        let rows = self.rows & &*sets.subset(complete.clone())?.rows;
        let coefficients = self.layout().terms as u64 + 1;
        let least = self.parts.min_cell.max(PEOPLE_PER_TERM * coefficients);
        if !sets.people().are_at_least(least, &rows) {
            return Ok(false);
        }
        let Some(group) = self.admit_complete(&complete)? else {
            return Ok(false);
        };
        let mut on_complete_rows = Cell {
            parts: self.parts,
            group: &group,
            rows: &rows,
            metric: self.metric,
        };
        on_complete_rows.may_multiply_complete(terms, guess)
    }

    fn may_multiply_complete(
        &mut self,
        terms: &[Argument],
        guess: Option<&Guess>,
    ) -> Result<bool, Refusal> {
        let (arguments, sets, rows) = (&self.metric.arguments, self.parts.sets, self.rows);
        let mut all = Vec::new();
        for argument in arguments {
            let pieces = self.with_flags_as_tests(argument)?;
            let Some(cases) = self.admit(&pieces)? else {
                return Ok(false);
            };
            if !(self.summarise(&cases, 1)?
                && self.weigh_tests(&cases, 1)?
                && self.are_spread(&cases, rows, 2)?)
            {
                return Ok(false);
            }
            all.push(Taken { pieces, cases });
        }
        let layout = self.layout();
        if !(self.may_cross(layout, &all)?
            && self.may_weigh_each_by_each(layout, &all)?
            && self.may_take_parts(layout, &all)?)
        {
            return Ok(false);
        }
        if layout.time.is_some() && !self.vary_within_strata(terms, layout)? {
            return Ok(false);
        }
        let rows: Vec<_> = rows.iter().collect();
        let Some(terms) = spanning::columns(terms, &rows, sets)? else {
            return Ok(false);
        };
        let weights = vec![1.0; rows.len()];
        let limit = MAX_LEVERAGE - 1e-9;
        if let Some(tape) = self.parts.history.tape() {
            tape.unsteered(Fit {
                terms,
                weights,
                rows,
                limit,
            });
            return self.may_start_unevenly();
        }
        Ok(
            highest_leverage(&terms, &weights, &rows, sets.people()) < limit
                && self.may_try(guess)?,
        )
    }

    /// A hazard is compared only within a stratum, and at one site. So a term rests on those who
    /// differ from the most of theirs, however many have each of its values in all.
    fn vary_within_strata(&self, terms: &[Argument], layout: Layout) -> Result<bool, Refusal> {
        let sets = self.parts.sets;
        if layout.strata.is_none() && !sets.is_joined() {
            return Ok(true);
        }
        let strata = layout
            .strata
            .map(|at| sets.values(&self.metric.arguments[at].whole));
        let strata = strata.transpose()?;
        for term in terms {
            let term = sets.values(&term.whole)?;
            let mut levels: BTreeMap<u64, BTreeMap<u64, Vec<u32>>> = BTreeMap::new();
            for row in self.rows {
                let stratum = strata.as_ref().map_or(0, |it| identity(it.at(row)));
                let own = levels.entry(stratum).or_default();
                own.entry(identity(term.at(row))).or_default().push(row);
            }
            let usual = levels
                .values()
                .filter_map(|own| own.values().max_by_key(|rows| rows.len()));
            let usual: RoaringBitmap = usual.flatten().collect();
            if !sets
                .people()
                .are_at_least(self.parts.min_cell, &(self.rows - usual))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A consortium's sites make a fit's rounds themselves, so its agent chooses no guess. It does
    /// choose an offset or a time, which weigh the rows whatever the coefficients are.
    fn may_start_unevenly(&mut self) -> Result<bool, Refusal> {
        let (arguments, layout) = (&self.metric.arguments, self.layout());
        let Some(at) = layout.offset.or(layout.time) else {
            return Ok(true);
        };
        let uneven = &arguments[at].whole;
        let rate = Expr::new(Op::Unary(Unary::Exp), vec![uneven.clone()]);
        let columns: BTreeSet<_> = arguments.iter().flat_map(|it| it.whole.columns()).collect();
        let (sets, min_cell) = (self.parts.sets, self.parts.min_cell);
        for column in &columns - &uneven.columns() {
            for part in self.group {
                let id = id_of(&(part.id, sets.values(uneven)?.id));
                let weight = layout.offset.and(Some(&rate));
                if !(self
                    .parts
                    .summarise(column, part.literals.clone(), weight)?
                    && self.parts.history.count(sets, column, id, min_cell))
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// A correlation is laid out as a fit with one term.
    fn layout(&self) -> Layout {
        let plain = Layout::plain(self.metric.arguments.len() - 1);
        self.metric.measure.model().map_or(plain, Model::layout)
    }

    /// Whether the cross-tables that the result gives back may be told.
    fn may_cross(&mut self, layout: Layout, all: &[Taken]) -> Result<bool, Refusal> {
        let outcome = &all[layout.outcome];
        let mut pairs = match &all[..layout.terms] {
            // With one term, that is the whole cross-table.
            [term]
                if self
                    .admit(&crossed(&term.pieces, &outcome.pieces))?
                    .is_none() =>
            {
                return Ok(false);
            }
            [first, second] => vec![(first, second), (first, outcome), (second, outcome)],
            _ => Vec::new(),
        };
        // Weights of a few levels count each level's people, beside the same fit without them.
        if let Some(at) = layout.weights {
            let others = all[..layout.terms].iter().chain([outcome]);
            pairs.extend(others.map(|other| (&all[at], other)));
        }
        let mut pairs = pairs.into_iter();
        Ok(!pairs.any(|(a, b)| self.meet_in_one_or_two(&a.cases, &b.cases, self.rows)))
    }

    /// Notes each column's sums with each other argument as their weight. A time is none, as only
    /// its order counts.
    fn may_weigh_each_by_each(&mut self, layout: Layout, all: &[Taken]) -> Result<bool, Refusal> {
        let arguments = &self.metric.arguments;
        let columns: BTreeSet<_> = arguments.iter().flat_map(|it| it.whole.columns()).collect();
        for (at, Taken { cases, .. }) in all.iter().enumerate() {
            if layout.time == Some(at) {
                continue;
            }
            let own_weight = layout.weights.filter(|weights| *weights != at);
            let own_weight = own_weight.map(|weights| &arguments[weights].whole);
            for column in &columns - &arguments[at].whole.columns() {
                let also = own_weight.filter(|weight| !weight.columns().contains(column));
                if !self.weigh_by(column, cases, also)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The rules for what only a fit by formula has.
    fn may_take_parts(&mut self, layout: Layout, all: &[Taken]) -> Result<bool, Refusal> {
        let arguments = &self.metric.arguments;
        if let Some(at) = layout.time
            && !self.may_follow(&arguments[at])?
        {
            return Ok(false);
        }
        if self.metric.measure.name == POISSON
            && !self.may_tell_sign(&all[layout.outcome].pieces, Comparison::Less)?
        {
            return Ok(false);
        }
        if let Some(at) = layout.weights {
            let pieces = &all[at].pieces;
            if !(arguments[at].pieces.iter().all(is_a_mild_weight)
                && self.may_tell_sign(pieces, Comparison::Less)?
                && self.may_tell_sign(pieces, Comparison::LessOrEqual)?
                && self.weigh_by_products(&arguments[at], layout)?)
            {
                return Ok(false);
            }
        }
        Ok(!layout.is_robust || self.weigh_by_products(&arguments[layout.outcome], layout)?)
    }

    /// A value that is negative fails its fit, and a weight of zero drops its row. Each tells what
    /// a comparison with zero would, so the agent must be one that may ask that.
    pub(super) fn may_tell_sign(
        &mut self,
        pieces: &[Piece],
        op: Comparison,
    ) -> Result<bool, Refusal> {
        for piece in pieces {
            let Value::Plain(expr, _) = &piece.value else {
                continue;
            };
            let Ok(conditions) = conditions::of_test(&compared(expr, op, 0.0), Outcome::True)
            else {
                return Ok(false);
            };
            if self
                .admit(&within(conditions, std::slice::from_ref(piece)))?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A row's weight multiplies the product of each two terms, and for robust errors so does its
    /// outcome.
    fn weigh_by_products(&mut self, argument: &Argument, layout: Layout) -> Result<bool, Refusal> {
        let terms = &self.metric.arguments[..layout.terms];
        for (at, first) in terms.iter().enumerate() {
            for second in &terms[..=at] {
                let product = times(&first.whole, &second.whole);
                for column in &argument.whole.columns() - &product.columns() {
                    for part in self.group {
                        if !self
                            .parts
                            .summarise(column, part.literals.clone(), Some(&product))?
                        {
                            return Ok(false);
                        }
                    }
                }
            }
        }
        Ok(true)
    }

    /// Whether each case of each argument passes by itself. An argument's tests can drop rows, so this
    /// comes before the dropped rows are looked at: a few must leave the same trace in the history
    /// as none.
    pub(super) fn screen_cases(&mut self) -> Result<bool, Refusal> {
        let _checks = self.parts.history.frame(Framing::Each);
        let pieces = self.metric.arguments.iter().flat_map(|it| &it.pieces);
        let mut passed = true;
        for piece in pieces.filter(|piece| !piece.when.is_empty()) {
            for part in self.group {
                let case = self
                    .parts
                    .sets
                    .subset([&part.literals[..], &piece.when].concat())?;
                passed &= self.parts.screen(&case)?;
            }
        }
        Ok(passed)
    }

    /// The group without the rows that a fit drops for nulls. If those are of a few people, the
    /// fit and any sum over the whole group would give their values. It is the fit that is
    /// withheld then, even if it comes first, since the sums are needed more.
    pub(super) fn admit_complete(
        &mut self,
        complete: &Condition,
    ) -> Result<Option<Vec<Subset>>, Refusal> {
        let sets = self.parts.sets;
        let fewest = (self.parts.min_cell).clamp(FEWEST_IN_A_REGION, gaps::ENOUGH);
        let mut group = Vec::new();
        for part in self.group {
            let kept = sets.subset(part.literals.iter().chain(complete).cloned())?;
            let drops_a_few = (sets.is_joined() || kept.rows.len() < part.rows.len())
                && (sets.people()).are_few(fewest, &(&*part.rows - &*kept.rows));
            if drops_a_few || !self.parts.admit(&kept)? {
                return Ok(None);
            }
            group.push(kept);
        }
        Ok(Some(group))
    }

    /// Whether the cross-table of two arguments has such a cell. With two terms, the result gives
    /// back each of those tables.
    fn meet_in_one_or_two(
        &self,
        firsts: &[Admitted],
        seconds: &[Admitted],
        rows: &RoaringBitmap,
    ) -> bool {
        let rows_of = |case: &Admitted| {
            case.subsets
                .iter()
                .map(|subset| rows & &*subset.rows)
                .union()
        };
        let seconds: Vec<_> = seconds.iter().map(rows_of).collect();
        let people = self.parts.sets.people();
        firsts.iter().map(rows_of).any(|first| {
            seconds
                .iter()
                .any(|second| people.are_few(FEWEST_IN_A_REGION, &(&first & second)))
        })
    }

    /// Notes that `column` is summed with another argument of a fit as its weight, and `also` with
    /// the row's own.
    fn weigh_by(
        &mut self,
        column: &str,
        cases: &[Admitted],
        also: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        for case in cases {
            let weight = match &case.value {
                Value::Constant(Scalar::Null | Scalar::Boolean(false) | Scalar::Number(0.0)) => {
                    continue;
                }
                Value::Constant(_) | Value::Counted(_) => None,
                Value::Plain(expr, _) => Some(expr),
            };
            let product = weight.zip(also).map(|(a, b)| times(a, b));
            let weight = product.as_ref().or(weight).or(also);
            for subset in &case.subsets {
                if !self
                    .parts
                    .summarise(column, subset.literals.clone(), weight)?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// The cells of the cross-table of two arguments, if both have cases.
fn crossed(firsts: &[Piece], seconds: &[Piece]) -> Vec<Piece> {
    let mut cells = Vec::new();
    if firsts.len() > 1 && seconds.len() > 1 {
        for first in firsts {
            for second in seconds {
                cells.push(Piece {
                    when: [&first.when[..], &second.when].concat(),
                    value: Value::Constant(Scalar::Null),
                });
            }
        }
    }
    cells
}

/// The part of each of `pieces` that meets each of `conditions`.
pub(super) fn within(conditions: Vec<Condition>, pieces: &[Piece]) -> Vec<Piece> {
    let mut parts = Vec::new();
    for condition in conditions {
        for piece in pieces {
            parts.push(Piece {
                when: [&condition[..], &piece.when].concat(),
                value: Value::Constant(Scalar::Null),
            });
        }
    }
    parts
}

pub(super) fn compared(value: &Expr, op: Comparison, with: f64) -> Expr {
    let constant = Expr::new(Op::Constant(Scalar::Number(with)), Vec::new());
    Expr::new(Op::Compare(op), vec![value.clone(), constant])
}

fn times(a: &Expr, b: &Expr) -> Expr {
    Expr::new(
        Op::Arithmetic(Arithmetic::Multiply),
        vec![a.clone(), b.clone()],
    )
}

/// A column may be multiplied by any constant, since that scales all its sums alike. It may not
/// have one added, or be so scaled for only some rows.
fn is_a_mild_weight(piece: &Piece) -> bool {
    match &piece.value {
        Value::Constant(Scalar::Number(x)) => {
            MILD_WEIGHTS.contains(x) && (x * 10.0).round() / 10.0 == *x
        }
        Value::Constant(_) | Value::Counted(_) => true,
        Value::Plain(expr, plain) => {
            expr.column().is_some() || (piece.when.is_empty() && plain.is_a_product())
        }
    }
}

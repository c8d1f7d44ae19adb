//! The rules for a correlation or a fit, whose state is the sum of each two arguments' products.

use std::collections::BTreeSet;

use roaring::{MultiOps, RoaringBitmap};

use super::cells::{Admitted, Cell};
use super::history::FEWEST_IN_A_REGION;
use super::literal::Condition;
use super::outline::{Argument, Piece, Value};
use super::sets::Subset;
use super::values::is_steered;
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::stats::Guess;

/// A fit with fewer people than this for each coefficient comes close to giving their rows back.
pub const PEOPLE_PER_TERM: u64 = 3;

impl Cell<'_, '_> {
    /// A correlation or a fit: the sums of the products of each two arguments, of which `terms` may
    /// steer it.
    pub(super) fn may_multiply(
        &mut self,
        terms: &[Argument],
        guess: Option<&Guess>,
    ) -> Result<bool, Refusal> {
        let arguments = &self.metric.arguments;
        let sets = self.parts.sets;
        let complete: Condition = arguments
            .iter()
            .map(|argument| self.present(&argument.whole))
            .collect();
        let rows = self.rows & &*sets.subset(complete.clone())?.rows;
        let least = self
            .parts
            .min_cell
            .max(PEOPLE_PER_TERM * arguments.len() as u64);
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
            all.push((pieces, cases));
        }
        // With one term, the result gives back the whole cross-table.
        if let [(firsts, _), (seconds, _)] = &all[..]
            && self.admit(&crossed(firsts, seconds))?.is_none()
        {
            return Ok(false);
        }
        if let [(_, first), (_, second), (_, third)] = &all[..] {
            let pairs = [(first, second), (first, third), (second, third)];
            if pairs
                .iter()
                .any(|(a, b)| self.meet_in_one_or_two(a, b, rows))
            {
                return Ok(false);
            }
        }
        for (at, (_, cases)) in all.iter().enumerate() {
            let others = arguments
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != at);
            let columns: BTreeSet<_> = others
                .flat_map(|(_, argument)| argument.whole.columns())
                .collect();
            for column in &columns - &arguments[at].whole.columns() {
                if !self.weigh_by(column, cases)? {
                    return Ok(false);
                }
            }
        }
        let values = terms
            .iter()
            .map(|term| sets.values(&term.whole))
            .collect::<Result<Vec<_>, _>>()?;
        let values: Vec<_> = values.iter().map(|values| &**values).collect();
        let weight = |point: &[f64]| match guess {
            Some(guess) => self.metric.statistic.row_weight(&guess.coefficients, point),
            None => Some(1.0),
        };
        Ok(!is_steered(&values, rows, sets.people(), weight))
    }

    /// The group without the rows that a fit drops for nulls. If those are of one or two people,
    /// the fit and any sum over the whole group would give their values. It is the fit that is
    /// withheld then, even if it comes first, since the sums are needed more.
    fn admit_complete(&mut self, complete: &Condition) -> Result<Option<Vec<Subset>>, Refusal> {
        let sets = self.parts.sets;
        let mut group = Vec::new();
        for part in self.group {
            let kept = sets.subset(part.literals.iter().chain(complete).cloned())?;
            let drops_a_few = kept.rows.len() < part.rows.len()
                && (sets.people()).are_few(FEWEST_IN_A_REGION, &(&*part.rows - &*kept.rows));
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

    /// Notes that `column` is summed with another argument of a fit as its weight.
    fn weigh_by(&mut self, column: &str, cases: &[Admitted]) -> Result<bool, Refusal> {
        for case in cases {
            let weight = match &case.value {
                Value::Constant(Scalar::Null | Scalar::Boolean(false) | Scalar::Number(0.0)) => {
                    continue;
                }
                Value::Constant(_) | Value::Counted(_) => None,
                Value::Plain(expr, _) => Some(expr),
            };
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

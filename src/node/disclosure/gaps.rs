//! The people who lack a value. No plan need name them, and yet they are a set that an agent can
//! count: an exact mean shows its denominator, and a column's levels leave them over. An agent that
//! knows who they are could so follow them into the other columns.
//!
//! Fewer than five are never set apart from the rest: [`Span`](super::span::Span) holds each to a
//! lower leverage. Somewhat more may be, and a threshold must then divide them as it would any
//! group.

use std::collections::BTreeSet;
use std::ops::Range;

use roaring::RoaringBitmap;

use super::literal::{Condition, Literal, Split};
use super::parts::{Factors, Parts};
use super::people::People;
use super::probes;
use super::sets::{Sets, Subset};
use crate::base::schema::Scalar;
use crate::node::refusal::Refusal;
use crate::query::Expr;

/// The usual limit on leverage already guards one or two people. Five have so little each that
/// honest work would reach it.
pub const SMALL: Range<u64> = 3..5;

/// A value that some set of rows reads, and that people may lack.
pub struct Gap {
    /// The rows that have it.
    pub present: Literal,
    /// The set's tests of other columns.
    tests: Condition,
    /// What makes a row count for the summarised columns at all.
    counted: Condition,
}

/// One of a [`SMALL`] number of people who lack a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lacking {
    pub person: u32,
    pub among: u64,
}

impl Gap {
    /// Those of a set over which the `own` columns are summarised.
    pub fn all_of(condition: &[Literal], own: &BTreeSet<String>) -> Vec<Self> {
        let mut present = Vec::new();
        let mut counted = Vec::new();
        for literal in condition {
            let others = literal.columns().difference(own);
            present.extend(others.map(|name| Literal::present(&Expr::of_column(name))));
            if literal.is_a_test() {
                continue;
            }
            if literal.columns().is_subset(own) {
                counted.push(literal.clone());
            } else {
                // A value can be null where its columns are not, as a word among numbers is.
                present.push(Literal::present(literal.split().expr()));
            }
        }
        present.sort_by_key(Literal::id);
        present.dedup_by_key(|literal| literal.id());
        let gaps = present.into_iter().map(|present| {
            let read = present.columns() - own;
            let tests = condition
                .iter()
                .filter(|it| it.is_a_test() && it.columns().is_disjoint(&read));
            Self {
                tests: tests.cloned().collect(),
                counted: counted.clone(),
                present,
            }
        });
        gaps.collect()
    }

    /// The rows that lack the value, with each choice of the other tests.
    pub fn conditions(&self) -> Vec<Condition> {
        let lacks = Split::Presence(self.present.split().expr().clone());
        let lacks = [lacks.at(vec![Scalar::Boolean(false)])];
        let tests = Factors::of(&self.tests);
        let choices = tests.subsets();
        choices
            .map(|tests| [&tests[..], &self.counted, &lacks].concat())
            .collect()
    }
}

impl Lacking {
    /// The people of `rows`, if they and those at other sites are `among` in all, and that is small.
    pub fn all_of(rows: &RoaringBitmap, among: u64, people: &People) -> Vec<Self> {
        if !SMALL.contains(&among) {
            return Vec::new();
        }
        let own = BTreeSet::from_iter(rows.iter().map(|row| people.of_row(row)));
        Vec::from_iter(own.into_iter().map(|person| Self { person, among }))
    }

    /// Whether their leverage has just become what it would be if they were set apart.
    pub fn is_exposed(&self, before: f64, after: f64, min_cell: u64) -> bool {
        let limit = 1.0 / self.among as f64 - super::span::ROUNDING;
        self.among < min_cell && before < limit && after >= limit
    }
}

impl Sets {
    /// Each set of people that a summary of the `own` columns over `condition` could set apart for
    /// lacking another.
    pub(super) fn gaps(
        &self,
        condition: &[Literal],
        own: &BTreeSet<String>,
    ) -> Result<Vec<Subset>, Refusal> {
        let mut all = Vec::new();
        for gap in Gap::all_of(condition, own) {
            if !self.holds_everywhere(&gap.present)? {
                for condition in gap.conditions() {
                    all.push(self.subset(condition)?);
                }
            }
        }
        Ok(all)
    }
}

impl Parts<'_> {
    /// Whether each threshold may divide those who lack another column's value. Among twice
    /// `min_cell` or more, one person's value says no more than a quantile of theirs would.
    pub(super) fn cut_gaps(&mut self, factors: &Factors) -> Result<bool, Refusal> {
        let sizes = self.min_cell..2 * self.min_cell;
        for (at, (columns, test)) in factors.tests() {
            if probes::are_categories(columns, self.sets)? {
                continue;
            }
            let others = self.with_values(factors.but(at), columns)?;
            for gap in self.sets.gaps(&others.literals, columns)? {
                let people = self.sets.people().count_up_to(sizes.end, gap.rows.iter());
                if let Some(tape) = self.history.tape() {
                    let (cut, checks) = tape.record(|| self.cut_gap(&gap, columns, test));
                    cut?;
                    tape.if_people(people, sizes.clone(), checks);
                } else if sizes.contains(&people) && !self.cut_gap(&gap, columns, test)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn cut_gap(
        &mut self,
        gap: &Subset,
        columns: &BTreeSet<String>,
        test: &Condition,
    ) -> Result<bool, Refusal> {
        let inside = self.sets.subset(test.iter().cloned())?;
        Ok(self.admit_fine_tests_in(gap, test)?
            && self.history.cut(self.sets, columns, gap, &inside))
    }
}

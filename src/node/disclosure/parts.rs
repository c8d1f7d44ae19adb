//! Admits a set of rows as a part of some number: one condition, whose size the agent could then
//! work out.
//!
//! A refusal is an answer too, so it may not hang on one person's value. An agent could name one
//! person by some tests and add a test of their secret; the set then has that person or not, and is
//! as small either way. So each check is also made of the sets that are left when any of the tests
//! are dropped, and one of those has no secret.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use super::cuts::{Cut, Cuts};
use super::durations;
use super::factors::Factors;
use super::history::History;
use super::literal::{Condition, Id, Literal, Split, id_of};
use super::sets::{Sets, Subset};
use super::span::Added;
use super::tape::{Among, Framing};
use super::{gaps, misspelt, mixtures, probes};
use crate::node::refusal::Refusal;
use crate::query::{Derived, Expr, lints};

/// What one query's sets are held against.
pub struct Parts<'a> {
    /// Those of the table whose rows are in hand.
    pub sets: &'a Sets,
    /// Those of the dataset's own table.
    pub dataset: &'a Sets,
    pub history: &'a mut History,
    pub min_cell: u64,
    pub deadline: Instant,
    /// Whether the agent will add the answer to those of other sites.
    pub is_pooled: bool,
    pub(super) verdicts: HashMap<Id, bool>,
    /// The cuts that this answer's metrics make, beside which the size of their group may stand.
    own_cuts: Cuts,
}

/// Whom a metric's own test is taken to divide.
#[derive(Clone, Copy)]
enum Divided {
    ThoseWithValues,
    Everybody,
}

impl<'a> Parts<'a> {
    pub fn new(sets: &'a Sets, history: &'a mut History, min_cell: u64, deadline: Instant) -> Self {
        Self {
            sets,
            dataset: sets,
            history,
            min_cell,
            deadline,
            is_pooled: false,
            verdicts: HashMap::new(),
            own_cuts: Cuts::default(),
        }
    }

    pub fn check_time(&self) -> Result<(), Refusal> {
        if Instant::now() > self.deadline {
            return Err(Refusal::LimitExceeded(
                "the disclosure rules ran out of time".into(),
            ));
        }
        Ok(())
    }

    /// Whether the agent may learn how many rows `part` has.
    pub fn admit(&mut self, part: &Subset) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Part(part.id));
        if let Some(&verdict) = self.verdicts.get(&part.id) {
            return Ok(verdict);
        }
        self.check_time()?;
        let factors = Factors::of(&part.literals);
        let verdict = self.admit_owners(&part.literals)?
            && self.admit_fine_tests(&factors)?
            && self.tests_are_broad(&factors)?
            && self.summarise_tested(&factors)?
            && self.is_large_or_surely_empty(part, &factors)?
            && self.cut_every_subset(&factors)?;
        self.verdicts.insert(part.id, verdict);
        Ok(verdict)
    }

    /// The checks of [`admit`](Self::admit) that note no sum, for a part of which only some rows may
    /// come to be summed.
    pub(super) fn screen(&mut self, part: &Subset) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Chain);
        self.check_time()?;
        let factors = Factors::of(&part.literals);
        Ok(self.admit_fine_tests(&factors)?
            && self.tests_are_broad(&factors)?
            && self.is_large_or_surely_empty(part, &factors)?
            && self.cut_every_subset(&factors)?)
    }

    /// Like [`admit`](Self::admit), for the rows of `group` that pass a metric's own tests. No few
    /// people of the group may be left over when the answer's numbers are taken from one another.
    pub fn admit_within(
        &mut self,
        group: &Subset,
        tests: &Condition,
    ) -> Result<Option<Subset>, Refusal> {
        let _checks = self.history.frame(Framing::Chain);
        let part = self
            .sets
            .subset(group.literals.iter().chain(tests).cloned())?;
        let is_admitted =
            self.admit(&part)? && self.cut_own(group, tests, Divided::ThoseWithValues)?;
        Ok(is_admitted.then_some(part))
    }

    /// Whether the rows of `group` that pass these tests may be counted beside the group's size.
    /// Those who lack a value are what is left when each level is taken from that.
    pub fn hides_the_lacking(
        &mut self,
        group: &Subset,
        tests: &Condition,
    ) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Chain);
        self.cut_own(group, tests, Divided::Everybody)
    }

    fn cut_own(
        &mut self,
        group: &Subset,
        tests: &Condition,
        who: Divided,
    ) -> Result<bool, Refusal> {
        let own = Factors::of(tests);
        for (at, (columns, literals)) in own.tests() {
            let others = group.literals.iter().cloned().chain(own.but(at));
            let whole = match who {
                Divided::ThoseWithValues => self.with_values(others, columns)?,
                Divided::Everybody => self.sets.subset(others)?,
            };
            if !self.cut_in_this_answer(columns, &whole, literals)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn cut_in_this_answer(
        &mut self,
        columns: &BTreeSet<String>,
        whole: &Subset,
        test: &Condition,
    ) -> Result<bool, Refusal> {
        let inside = self.sets.subset(test.iter().cloned())?;
        if let Some(tape) = self.history.tape() {
            tape.cut(columns, whole, &inside, Among::ThisAnswer);
            return Ok(true);
        }
        let cut = Cut {
            id: id_of(&(whole.id, inside.id)),
            columns,
            whole: &whole.rows,
            inside: &inside.rows,
        };
        Ok(self.own_cuts.add(&cut, self.sets.people(), self.min_cell) != Added::Refused)
    }

    /// Notes that `column`, times `weight`, is summed over the rows of `condition` that have it.
    pub fn summarise(
        &mut self,
        column: &str,
        condition: impl IntoIterator<Item = Literal>,
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Chain);
        self.check_time()?;
        let condition = Vec::from_iter(condition);
        let over = self.with_values(condition.clone(), &[column.to_owned()].into())?;
        if self.sets.people().are_few(self.min_cell, &over.rows) {
            return Ok(false);
        }
        if self.sets.table.schema.position(column).is_none() {
            return self.summarise_joined(column, condition, weight);
        }
        self.history
            .sum(self.sets, column, &over, weight, self.min_cell)
    }

    pub(super) fn with_values(
        &self,
        condition: impl IntoIterator<Item = Literal>,
        columns: &BTreeSet<String>,
    ) -> Result<Subset, Refusal> {
        let present = columns
            .iter()
            .map(|column| Literal::present(&Expr::of_column(column)));
        self.sets.subset(condition.into_iter().chain(present))
    }

    /// Whether each column's tests, by themselves, single nobody out. This comes first, so that a
    /// query which fails it leaves no trace in the other columns.
    pub(super) fn tests_are_broad(&mut self, factors: &Factors) -> Result<bool, Refusal> {
        for (_, (columns, literals)) in factors.tests() {
            for literal in literals {
                if !mixtures::is_balanced(literal, self.sets)?
                    || !self.has_two_sides_if_it_must(literal)?
                    || self.misses_a_rare_label(literal)?
                {
                    return Ok(false);
                }
            }
            let inside = self.sets.subset(literals.iter().cloned())?;
            let whole = self.with_values([], columns)?;
            if self.sets.people().are_few(self.min_cell, &inside.rows)
                || !self.history.cut(self.sets, columns, &whole, &inside)
                || !self.cut_derived(columns, &whole, &inside)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn misses_a_rare_label(&mut self, literal: &Literal) -> Result<bool, Refusal> {
        if !self.is_pooled {
            return Ok(false);
        }
        let id = id_of(&("misspelt", literal.split()));
        if let Some(&verdict) = self.verdicts.get(&id) {
            return Ok(verdict);
        }
        let verdict = misspelt::has_one([literal.split().expr()], self.dataset, self.min_cell)?;
        self.verdicts.insert(id, verdict);
        Ok(verdict)
    }

    /// Near the extreme of a value of several columns, an empty side would tell from a small one
    /// where one person's values lie. So a threshold on such a value needs people on both sides.
    fn has_two_sides_if_it_must(&self, literal: &Literal) -> Result<bool, Refusal> {
        // Two derived columns can be made to differ just where one person has a certain row.
        let derived = literal.columns().iter().filter_map(|it| Derived::named(it));
        let sets_derived_apart = literal.is_a_test() && derived.count() > 1;
        let test = literal.split().expr();
        let has_a_threshold = test.operands.iter().any(|side| side.column().is_none())
            && matches!(test.op, crate::query::Op::Compare(op) if op.orders());
        let cuts_a_mixture = matches!(literal.split(), Split::Truth(_))
            && has_a_threshold
            && !durations::is_of_one_quantity(test);
        let tests_for_null = test.operands.iter().any(lints::is_null);
        if !cuts_a_mixture && (!sets_derived_apart || tests_for_null) {
            return Ok(true);
        }
        let levels = self.sets.levels(literal.split())?;
        let sides = levels
            .iter()
            .filter(|(level, _)| **level != crate::base::schema::Scalar::Null);
        Ok(sides
            .filter(|(_, rows)| self.sets.people().are_at_least(self.min_cell, rows))
            .count()
            >= 2)
    }

    /// A count of a test summarises its column over the set that the other tests define. Each such
    /// set is noted whatever becomes of the count, since a withheld count also tells something of
    /// it.
    fn summarise_tested(&mut self, factors: &Factors) -> Result<bool, Refusal> {
        let _checks = self.history.frame(Framing::Each);
        let mut admitted = true;
        for (at, (columns, tests)) in factors.tests() {
            let reads_values = !tests
                .iter()
                .all(|it| lints::tests_for_null(it.split().expr()));
            for column in columns {
                let _checks = self.history.frame(Framing::Chain);
                admitted &= self.summarise(column, factors.but(at), None)?
                    && (!reads_values || self.note_thresholds(column, factors.but(at))?);
            }
        }
        Ok(admitted)
    }

    /// Notes a set in which `column` is tested, unless its values are only categories.
    fn note_thresholds(&mut self, column: &str, condition: Condition) -> Result<bool, Refusal> {
        let is_own = self.sets.table.schema.position(column).is_some();
        if !is_own || probes::has_categories(column, self.sets)? {
            return Ok(true);
        }
        let over = self.with_values(condition, &[column.to_owned()].into())?;
        let span = gaps::thresholds_on(column);
        (self.history).sum(self.sets, &span, &over, None, self.min_cell)
    }

    pub(super) fn is_large_or_surely_empty(
        &self,
        part: &Subset,
        factors: &Factors,
    ) -> Result<bool, Refusal> {
        let people = self.sets.people();
        if !part.rows.is_empty() && !self.sets.is_joined() {
            return Ok(people.are_at_least(self.min_cell, &part.rows));
        }
        for subset in factors.subsets() {
            if people.are_few(self.min_cell, &self.sets.subset(subset)?.rows) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn cut_every_subset(&mut self, factors: &Factors) -> Result<bool, Refusal> {
        for (at, (columns, literals)) in factors.tests() {
            let inside = self.sets.subset(literals.iter().cloned())?;
            for others in Factors::of(&factors.but(at)).subsets() {
                let whole = self.with_values(others, columns)?;
                if !self.history.cut(self.sets, columns, &whole, &inside)
                    || !self.cut_derived(columns, &whole, &inside)?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

//! Holds the rules across a join. Each column's history is kept on the rows of its own table,
//! whichever table a plan takes its rows from:
//!
//! - A person's column, summed over rows of a related table, is summed over people, each weighted by
//!   the number of their rows there.
//! - A derived column, summed over people, is its table's column summed over those people's rows.
//!   Its filter is a test of those rows, and must pass as any test does.
//! - Which rows a person has is a secret too. All that tells of it, for one related table, shares
//!   one history over people, so no other spelling starts afresh.

use std::collections::BTreeSet;

use super::derived;
use super::factors::Factors;
use super::literal::{Condition, Literal, id_of};
use super::outline::Outline;
use super::parts::Parts;
use super::sets::Subset;
use crate::node::refusal::Refusal;
use crate::query::{Derived, Expr, Summary};

impl Parts<'_> {
    /// Whether the plan's derived columns may be used at all. This comes before its groups are
    /// sought, since a filter that names one person would show in which groups there are.
    pub(super) fn admit_derived(&mut self, outline: &Outline) -> Result<bool, Refusal> {
        for derived in &outline.derived {
            if !self.on(Some(&derived.table), |parts| {
                parts.admit_filter(derived, &[], None)
            })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For rows of a related table: whether the people whom a condition names pass by themselves.
    /// Otherwise "nobody" or "a few" would tell whether one named person has any rows.
    pub(super) fn admit_owners(&mut self, condition: &[Literal]) -> Result<bool, Refusal> {
        let Some(table) = &self.sets.name else {
            return Ok(true);
        };
        let (people, _) = self.divided(condition);
        self.on(None, |parts| {
            let people = parts.sets.subset(people)?;
            Ok(parts.admit(&people)? && parts.summarise_table(table, &people, None)?)
        })
    }

    /// [`summarise`](Self::summarise), for a column that the rows in hand do not hold themselves.
    pub(super) fn summarise_joined(
        &mut self,
        column: &str,
        condition: Condition,
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        if let Some(table) = &self.sets.name {
            let (people, rows) = self.divided(&condition);
            let weight = derived::total(table, derived::as_test(&rows), weight);
            return self.on(None, |parts| parts.summarise(column, people, Some(&weight)));
        }
        let unknown = || Refusal::fault("a related table's column was read outside its rows");
        let derived = Derived::named(column).ok_or_else(unknown)?;
        // Whether somebody has a value of it is no mere gap, but what its filter tests.
        let mut people = Vec::new();
        for literal in condition {
            if literal.is_a_test() || !literal.columns().contains(column) {
                people.push(literal);
                continue;
            }
            let others = literal.columns().iter().filter(|other| *other != column);
            people.extend(others.map(|other| Literal::present(&Expr::of_column(other))));
        }
        let people = self.sets.subset(people)?;
        let id = id_of(&(column, people.id, weight.map(Expr::without_positions)));
        if let Some(&verdict) = self.verdicts.get(&id) {
            return Ok(verdict);
        }
        let verdict = self.summarise_table(&derived.table, &people, weight)?
            && self.on(Some(&derived.table), |parts| {
                Ok(parts.admit_filter(&derived, &people.literals, weight)?
                    && parts.summarise_inputs(&derived, &people.literals, weight)?)
            })?;
        self.verdicts.insert(id, verdict);
        Ok(verdict)
    }

    /// To count the people among some rows of a related table is to sum, over them, each of their
    /// columns that is tested.
    pub(super) fn count_people(&mut self, rows: &Subset) -> Result<bool, Refusal> {
        if self.sets.name.is_none() {
            return Ok(true);
        }
        let factors = Factors::of(&rows.literals);
        let mut admitted = true;
        for (at, (columns, _)) in factors.tests() {
            for column in columns {
                if self.sets.table.schema.position(column).is_none() {
                    admitted &= self.summarise_owners(column, &factors.but(at), None)?;
                }
            }
        }
        Ok(admitted)
    }

    /// Notes a cut by derived columns under names that another spelling would share. A test of
    /// somebody's first date also cuts the dates of all rows, as the same test inside a filter does.
    pub(super) fn cut_derived(
        &mut self,
        columns: &BTreeSet<String>,
        whole: &Subset,
        inside: &Subset,
    ) -> Result<bool, Refusal> {
        let all: Vec<_> = columns
            .iter()
            .filter_map(|name| Derived::named(name))
            .collect();
        if all.is_empty() {
            return Ok(true);
        }
        // Counts of different things are never null, and differ in who has any.
        let counts = all
            .iter()
            .filter(|it| matches!(it.summary, Summary::Count | Summary::Distinct));
        let having = counts.map(|it| derived::having_rows(&it.table, it.filter.clone()));
        let counted = self
            .sets
            .subset(whole.literals.iter().cloned().chain(having))?;
        let families = columns.iter().map(|name| derived::family(name)).collect();
        if !self.history.cut(self.sets, &families, &counted, inside) {
            return Ok(false);
        }
        let ([only], 1) = (&all[..], columns.len()) else {
            return Ok(true);
        };
        let tests = inside
            .literals
            .iter()
            .map(|it| derived::of_each_row(it, only));
        let (Some(tests), Some(value)) = (tests.collect::<Option<Condition>>(), &only.value) else {
            return Ok(true);
        };
        let columns = value.columns().into_iter().map(String::from).collect();
        self.on(Some(&only.table), |parts| {
            let inside = parts.sets.subset(tests)?;
            let mut admitted = true;
            for case in parts.cases(only)?.into_iter().chain([Vec::new()]) {
                let whole = parts.with_values(case, &columns)?;
                admitted = admitted && parts.history.cut(parts.sets, &columns, &whole, &inside);
            }
            Ok(admitted)
        })
    }

    /// Does some work on the rows of a related table, or with none named on the dataset's own.
    pub(super) fn on<T>(
        &mut self,
        table: Option<&str>,
        work: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let before = std::mem::replace(&mut self.sets, self.dataset.of(table)?);
        let outcome = work(self);
        self.sets = before;
        outcome
    }

    /// The literals that hold for whole people, and those that hold for some of their rows.
    pub(super) fn divided(&self, condition: &[Literal]) -> (Condition, Condition) {
        let schema = self.sets.schema();
        let literals = condition.iter().cloned();
        literals.partition(|literal| derived::is_of_people(literal, schema))
    }

    /// Whether a derived column's filter may be asked of the rows of `people`.
    fn admit_filter(
        &mut self,
        derived: &Derived,
        people: &[Literal],
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        for case in self.cases(derived)? {
            self.check_time()?;
            let own = Factors::of(&case);
            let part = self.sets.subset(case.iter().chain(people).cloned())?;
            let all = Factors::of(&part.literals);
            if !(self.admit_fine_tests(&all)? && self.tests_are_broad(&own)?) {
                return Ok(false);
            }
            let mut admitted = true;
            for (at, (columns, _)) in own.tests() {
                let others = [&own.but(at)[..], people].concat();
                for column in columns {
                    admitted &= match self.sets.table.schema.position(column) {
                        Some(_) => self.summarise(column, others.clone(), weight)?,
                        None => self.summarise_owners(column, &others, weight)?,
                    };
                }
            }
            if !(admitted
                && self.is_large_or_surely_empty(&part, &all)?
                && self.cut_every_subset(&all)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Notes the columns that a derived column is made of, over the rows that it takes them from.
    fn summarise_inputs(
        &mut self,
        derived: &Derived,
        people: &[Literal],
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        let weight = derived::row_weight(derived, weight);
        for input in derived.inputs() {
            let mut rows = people.to_vec();
            rows.extend([derived::source_rows(derived), Literal::present(input)]);
            for column in input.columns() {
                if !self.summarise(column, rows.clone(), weight.as_ref())? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Notes that a person's column is summed once for each person who has a row of `condition`.
    fn summarise_owners(
        &mut self,
        column: &str,
        condition: &[Literal],
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        let (mut people, rows) = self.divided(condition);
        let table = self.sets.name.as_deref().unwrap_or_default();
        people.push(derived::having_rows(table, derived::as_test(&rows)));
        self.on(None, |parts| parts.summarise(column, people, weight))
    }

    /// Notes that something is told of which rows these people have in a related table.
    fn summarise_table(
        &mut self,
        table: &str,
        people: &Subset,
        weight: Option<&Expr>,
    ) -> Result<bool, Refusal> {
        if self.sets.people().are_few(self.min_cell, &people.rows) {
            return Ok(false);
        }
        let name = format!("rows of {table}");
        (self.history).sum(self.sets, &name, people, weight, self.min_cell)
    }

    fn cases(&self, derived: &Derived) -> Result<Vec<Condition>, Refusal> {
        derived::cases(derived, self.sets.schema()).map_err(Refusal::fault)
    }
}

//! Some of each person's rows in a related table, and the derived columns that sum those up.

use super::build::*;
use super::slots::mentions_in;
use super::tidy::{finished, tidy};
use crate::base::schema::Schema;
use crate::query::tree::{Comparison, Definition, Direction, Expr, Op, Summary};

/// Of the derived columns that one may be split into.
const MAX_CASES: usize = 4;

pub type Order = Vec<(Expr, Direction)>;

#[derive(Clone)]
pub struct Selection<'a> {
    pub schema: &'a Schema,
    pub mention: usize,
    table: String,
    /// The tests that are the same for all of a person's rows. They stay outside a derived column.
    of_person: Vec<Expr>,
    of_rows: Vec<Expr>,
}

impl<'a> Selection<'a> {
    pub fn all(schema: &'a Schema, mention: usize, table: &str) -> Self {
        Self {
            schema,
            mention,
            table: table.into(),
            of_person: Vec::new(),
            of_rows: Vec::new(),
        }
    }

    /// Those of its rows that pass `test` too.
    pub fn and(&self, test: &Expr) -> Self {
        let mut narrower = self.clone();
        for test in conjuncts(tidy(test, self.schema)) {
            let tests = if self.varies(&test) {
                &mut narrower.of_rows
            } else {
                &mut narrower.of_person
            };
            if !tests.iter().any(|known| are_same(known, &test)) {
                tests.push(test);
            }
        }
        narrower
    }

    pub fn tests(&self) -> impl Iterator<Item = &Expr> {
        self.of_person.iter().chain(&self.of_rows)
    }

    /// Whether `expr` may differ among one person's rows.
    pub fn varies(&self, expr: &Expr) -> bool {
        mentions_in([expr]).contains(&self.mention)
    }

    /// Whether somebody has any. It is never null.
    pub fn exists(&self) -> Expr {
        let has_rows = |rows| compare(Definition::expr(rows), Comparison::Greater, number(0.0));
        let has_rows = self.by_cases(MAX_CASES, &has_rows);
        is_true(all(self.of_person.iter().cloned().chain([has_rows])))
    }

    pub fn count(&self) -> Expr {
        self.derived(&|rows| rows, number(0.0))
    }

    pub fn summary(&self, summary: Summary, value: &Expr, order: &[(Expr, Direction)]) -> Expr {
        let sealed = |expr: &Expr| finished(&tidy(expr, self.schema));
        let of_rows = |rows| Definition {
            summary,
            value: Some(sealed(value)),
            order: order.iter().map(|(key, way)| (sealed(key), *way)).collect(),
            ..rows
        };
        let of_none = if summary == Summary::Distinct {
            number(0.0)
        } else {
            null()
        };
        let derived = self.derived(&of_rows, of_none);
        Expr {
            at: value.at,
            ..derived
        }
    }

    /// `define` makes the column from the count of the same rows.
    fn derived(&self, define: &dyn Fn(Definition) -> Definition, of_none: Expr) -> Expr {
        let derived = self.by_cases(MAX_CASES, &|rows| define(rows).expr());
        choose(all(self.of_person.clone()), derived, of_none)
    }

    /// A test such as `day < coalesce(died, ..)` is one of two, by a test of the person. That choice
    /// is made outside, between what `make` gives for each.
    fn by_cases(&self, most: usize, make: &dyn Fn(Definition) -> Expr) -> Expr {
        let is_a_choice = |test: &Expr| test.op == Op::Choose && !self.varies(&test.operands[0]);
        let Some(at) = self
            .of_rows
            .iter()
            .position(is_a_choice)
            .filter(|_| most > 1)
        else {
            let rows = Definition::count(&self.table, finished(&all(self.of_rows.clone())));
            let at = self.of_rows.first().map(|test| test.at).unwrap_or_default();
            return Expr { at, ..make(rows) };
        };
        let choice = &self.of_rows[at].operands;
        let [yes, no] = [&choice[1], &choice[2]].map(|test| {
            let mut case = self.clone();
            case.of_rows[at] = test.clone();
            case.by_cases(most / 2, make)
        });
        choose(choice[0].clone(), yes, no)
    }
}

//! Some of each person's rows in a related table, and the derived columns that sum those up.

use super::build::*;
use super::slots::mentions_in;
use super::tidy::{finished, tidy};
use crate::base::schema::Schema;
use crate::query::tree::{Comparison, Definition, Direction, Expr, Summary};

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
        let count = self.definition().expr();
        let has_rows = compare(count, Comparison::Greater, number(0.0));
        is_true(all(self.of_person.iter().cloned().chain([has_rows])))
    }

    pub fn count(&self) -> Expr {
        self.derived(self.definition())
    }

    pub fn summary(&self, summary: Summary, value: &Expr, order: &[(Expr, Direction)]) -> Expr {
        let sealed = |expr: &Expr| finished(&tidy(expr, self.schema));
        let derived = self.derived(Definition {
            summary,
            value: Some(sealed(value)),
            order: order.iter().map(|(key, way)| (sealed(key), *way)).collect(),
            ..self.definition()
        });
        Expr {
            at: value.at,
            ..derived
        }
    }

    fn definition(&self) -> Definition {
        Definition::count(&self.table, finished(&all(self.of_rows.clone())))
    }

    fn derived(&self, definition: Definition) -> Expr {
        let mut derived = definition.expr();
        derived.at = self.of_rows.first().map(|test| test.at).unwrap_or_default();
        let of_none = if is_never_null(&derived) {
            number(0.0)
        } else {
            null()
        };
        choose(all(self.of_person.clone()), derived, of_none)
    }
}

//! What a `FROM` clause stands for.
//!
//! Every join is by person. So a join is some people, each with every combination of their rows in
//! the related tables that are mentioned. No such combination is ever made: before it is summed up,
//! all mentions but one are turned into derived columns.

use super::build::*;
use super::selection::{Order, Selection};
use super::slots::{Slot, mentions_in, replaced};
use super::tidy::tidy;
use super::value::Value;
use crate::base::error::{Error, Result};
use crate::base::schema::Schema;
use crate::query::tree::{Expr, Position, Summary};

#[derive(Clone, Default)]
pub struct Relation {
    pub base: Base,
    /// Each is tidy, and no `AND`.
    pub filters: Vec<Expr>,
    pub mentions: Vec<Mention>,
    pub columns: Vec<Named>,
    /// The number and the place of each table in it that must be joined to the others.
    pub origins: Vec<(usize, Position)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Base {
    /// Its columns are constants, or values of earlier steps.
    #[default]
    OneRow,
    People,
    /// The rows of this step.
    Released(usize),
}

/// One mention of a related table.
#[derive(Clone)]
pub struct Mention {
    pub id: usize,
    pub table: String,
    /// For a `LEFT JOIN`, the tests of its rows. Somebody who has none gets one row of nulls.
    pub optional: Option<Vec<Expr>>,
    /// After `SELECT DISTINCT`: each person has one row for each combination of these.
    pub distinct: Option<Vec<Expr>>,
}

#[derive(Clone)]
pub struct Named {
    pub table: Option<String>,
    pub name: String,
    pub value: Value,
    /// `USING` has merged it with another, so it is found only under its table's name.
    pub is_merged: bool,
}

impl Named {
    pub fn new(name: &str, value: Value) -> Self {
        Self {
            table: None,
            name: name.into(),
            value,
            is_merged: false,
        }
    }
}

impl Relation {
    /// Keeps the rows that pass `test`.
    pub fn restrict(&mut self, test: &Expr, schema: &Schema) -> Result<()> {
        for test in conjuncts(tidy(test, schema)) {
            let read = mentions_in([&test]);
            let mut optional = self.mentions.iter().filter(|it| it.optional.is_some());
            match optional.find(|mention| read.contains(&mention.id)) {
                Some(mention) => self.restrict_optional(mention.id, test, schema)?,
                None if self.filters.iter().any(|known| are_same(known, &test)) => {}
                None => self.filters.push(test),
            }
        }
        self.settle(schema)
    }

    /// The rows of one mention.
    pub fn selection<'a>(&self, id: usize, schema: &'a Schema) -> Result<Selection<'a>> {
        let mention = self.mention(id)?;
        let own = self
            .filters
            .iter()
            .filter(|test| mentions_in([*test]).contains(&id));
        let mut selection = Selection::all(schema, id, &mention.table);
        for test in own.chain(mention.optional.iter().flatten()) {
            if mentions_in([test]).iter().any(|other| *other != id) {
                return Err(pairs_of_rows(test.at));
            }
            selection = selection.and(test);
        }
        Ok(selection)
    }

    pub fn mention(&self, id: usize) -> Result<&Mention> {
        let found = self.mentions.iter().find(|mention| mention.id == id);
        found.ok_or_else(|| pairs_of_rows(self.origins.first().map(|it| it.1).unwrap_or_default()))
    }

    /// Keeps of each mention but `kept` only whether somebody has such rows.
    pub fn reduce(&mut self, kept: Option<usize>, schema: &Schema) -> Result<()> {
        while let Some(mention) = self.mentions.iter().find(|it| Some(it.id) != kept).cloned() {
            let exists = self.selection(mention.id, schema)?.exists();
            self.filters
                .retain(|test| !mentions_in([test]).contains(&mention.id));
            self.mentions.retain(|other| other.id != mention.id);
            if mention.optional.is_none() {
                self.restrict(&exists, schema)?;
            }
        }
        Ok(())
    }

    /// Whether somebody has any of its rows. It is never null.
    pub fn exists(&self, schema: &Schema) -> Result<Expr> {
        let mut people = self.clone();
        people.reduce(None, schema)?;
        Ok(is_true(all(people.filters)))
    }

    /// Keeps of `rows`, for each person, only the first in this order.
    pub fn pick(&mut self, rows: &Selection, order: &Order) -> Result<()> {
        let id = rows.mention;
        let is_optional = self.mention(id)?.optional.is_some();
        self.mentions.retain(|mention| mention.id != id);
        self.filters.retain(|test| {
            !rows
                .tests()
                .any(|own| rows.varies(own) && are_same(own, test))
        });
        self.replace(rows.schema, &mut |expr| match Slot::of(expr)? {
            Slot::Row { mention, .. } if mention == id => {
                Some(rows.summary(Summary::First, expr, order))
            }
            _ => None,
        });
        if is_optional {
            return Ok(());
        }
        self.restrict(&rows.exists(), rows.schema)
    }

    /// Makes it the right side of a `LEFT JOIN`, whose condition it already holds.
    pub fn into_optional(mut self, at: Position, schema: &Schema) -> Result<Self> {
        let exists = self.exists(schema)?;
        let tests = std::mem::take(&mut self.filters);
        let id = match &mut self.mentions[..] {
            [] => None,
            [only] if only.optional.is_none() => {
                only.optional = Some(tests);
                Some(only.id)
            }
            _ => {
                return Err(at.error(
                    "the right side of a LEFT JOIN is one table, or gives one row a person; add \
                     GROUP BY the person to it",
                ));
            }
        };
        for Named { value, .. } in &mut self.columns {
            let is_null_anyway =
                id.is_some_and(|id| without_row(&value.expr, id, schema).op == null().op);
            if !is_null_anyway {
                value.expr = only_if(exists.clone(), value.expr.clone());
            }
        }
        Ok(self)
    }

    pub fn extend(&mut self, other: Self) {
        self.filters.extend(other.filters);
        self.mentions.extend(other.mentions);
        self.columns.extend(other.columns);
        self.origins.extend(other.origins);
    }

    /// The row of nulls stays only for somebody who had no other, and only if it passes.
    fn restrict_optional(&mut self, id: usize, test: Expr, schema: &Schema) -> Result<()> {
        let had_none = not(self.selection(id, schema)?.exists());
        let passes_as_null = is_true(without_row(&test, id, schema));
        let own = self.mentions.iter_mut().filter(|mention| mention.id == id);
        for tests in own.filter_map(|mention| mention.optional.as_mut()) {
            tests.push(test.clone());
        }
        let has_some = self.selection(id, schema)?.exists();
        self.restrict(&any([has_some, all([had_none, passes_as_null])]), schema)
    }

    /// Turns a `LEFT JOIN` into a plain one where all who are left have rows, and drops it where
    /// none has.
    fn settle(&mut self, schema: &Schema) -> Result<()> {
        for Mention { id, optional, .. } in self.mentions.clone() {
            let Some(tests) = optional else {
                continue;
            };
            let exists = self.selection(id, schema)?.exists();
            let is_known = |test: &Expr| {
                let mut parts = conjuncts(tidy(test, schema)).into_iter();
                parts.all(|part| self.filters.iter().any(|known| are_same(known, &part)))
            };
            if is_known(&not(exists.clone())) {
                self.mentions.retain(|mention| mention.id != id);
                self.replace(schema, &mut |expr| is_of(expr, id).then(null));
            } else if is_known(&exists) {
                for mention in self.mentions.iter_mut().filter(|mention| mention.id == id) {
                    mention.optional = None;
                }
                self.replace(schema, &mut |expr| {
                    are_same(expr, &exists).then(|| boolean(true))
                });
                self.filters.extend(tests);
            }
        }
        Ok(())
    }

    fn replace(&mut self, schema: &Schema, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) {
        let optional = self
            .mentions
            .iter_mut()
            .flat_map(|it| it.optional.iter_mut().flatten());
        for test in optional.chain(&mut self.filters) {
            *test = tidy(&replaced(test, replace), schema);
        }
        self.filters = self.filters.drain(..).flat_map(conjuncts).collect();
        for Named { value, .. } in &mut self.columns {
            value.expr = replaced(&value.expr, replace);
        }
    }
}

/// What `expr` comes to on the row of nulls that a `LEFT JOIN` makes for this mention.
pub fn without_row(expr: &Expr, id: usize, schema: &Schema) -> Expr {
    tidy(
        &replaced(expr, &mut |part| is_of(part, id).then(null)),
        schema,
    )
}

pub fn pairs_of_rows(at: Position) -> Error {
    at.error(
        "this pairs the rows of two related tables, or of one with itself. Sum one side up to one \
         row a person first, as in WITH earliest AS (SELECT person, min(day) AS day FROM .. GROUP \
         BY person), or test it with EXISTS",
    )
}

pub fn distinct_rows(at: Position) -> Error {
    at.error(
        "the rows of SELECT DISTINCT person, .. can only be counted, grouped by its other columns. \
         Otherwise use count(DISTINCT ..) on the table itself",
    )
}

fn is_of(expr: &Expr, id: usize) -> bool {
    matches!(Slot::of(expr), Some(Slot::Row { mention, .. }) if mention == id)
}

//! What is known while a statement is compiled, and where its names are looked up.

use std::collections::BTreeMap;

use sqlparser::ast;

use super::build::{are_same, depth, size};
use super::per_person::Call;
use super::relation::{Named, Relation};
use super::selection::{Order, Selection};
use super::slots::Slot;
use super::statement::{Step, Window};
use crate::base::error::{Error, Result};
use crate::base::schema::Schema;
use crate::base::util::json_text;
use crate::query::tree::{Expr, Position};

/// These bound the time and the stack that a statement can take, whatever its `WITH` repeats.
const MAX_WORK: usize = 2_000_000;
const MAX_CALL_DEPTH: usize = 48;
const MAX_SIZE: usize = 6000;
const MAX_STEPS: usize = 200;
/// Each level takes two of the 128 that the JSON reader allows, and the rules add a few.
const MAX_DEPTH: usize = 42;

pub struct Compiler<'a> {
    pub dataset: &'a str,
    pub schema: &'a Schema,
    pub is_private: bool,
    pub inputs: &'a BTreeMap<String, serde_json::Value>,
    pub today: Option<&'a str>,
    pub steps: Vec<Step>,
    pub spelled_steps: BTreeMap<String, usize>,
    pub calls: Vec<Call>,
    pub windows: Vec<Window>,
    pub rankings: Vec<(Selection<'a>, Order)>,
    /// For each table that was mentioned, the lowest number among those that it is joined to.
    pub joined_to: Vec<usize>,
    /// The depth of the outermost scope in which a name was found lately.
    pub outermost_read: usize,
    /// Where the part in hand stands.
    pub at: Position,
    /// How many parts of the text have been compiled.
    pub parts: usize,
    pub work: usize,
    pub call_depth: usize,
}

/// What a query stands within.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub with: Option<&'a With<'a>>,
    /// That of the query in whose expression it stands.
    pub outer: Option<&'a Scope<'a>>,
    /// Its rows are what the agent gets.
    pub is_result: bool,
}

pub struct With<'a> {
    pub tables: &'a [ast::Cte],
    pub outer: Option<&'a With<'a>>,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub context: Context<'a>,
    pub relation: &'a Relation,
    /// The outputs that have names of their own. A column of the same name comes first.
    pub aliases: &'a [Alias<'a>],
    /// With these, it is after `GROUP BY`, and only a column among these keys comes first.
    pub keys: Option<&'a [Expr]>,
    pub takes_aggregates: bool,
}

pub struct Alias<'a> {
    pub name: &'a str,
    pub expr: &'a ast::Expr,
}

impl<'a> Scope<'a> {
    pub fn new(context: Context<'a>, relation: &'a Relation, aliases: &'a [Alias<'a>]) -> Self {
        Self {
            context,
            relation,
            aliases,
            keys: None,
            takes_aggregates: false,
        }
    }

    pub fn depth(&self) -> usize {
        self.context.outer.map_or(0, |outer| outer.depth() + 1)
    }

    /// The context of a subquery in one of its expressions.
    pub fn inner(&'a self) -> Context<'a> {
        Context {
            with: self.context.with,
            outer: Some(self),
            is_result: false,
        }
    }

    /// Its own columns of this name. One that is spelled just so hides those in other letter case.
    pub fn columns(&self, table: Option<&str>, name: &str) -> Vec<&'a Named> {
        let is_in_reach = |column: &&Named| match table {
            Some(table) => column
                .table
                .as_ref()
                .is_some_and(|own| is_same_name(own, table)),
            None => !column.is_merged,
        };
        let columns = self.relation.columns.iter().filter(is_in_reach);
        let mut found: Vec<_> = columns.filter(|it| is_same_name(&it.name, name)).collect();
        let is_of_one_table = found.iter().all(|column| column.table == found[0].table);
        if is_of_one_table && found.iter().any(|column| column.name == name) {
            found.retain(|column| column.name == name);
        }
        found
    }
}

impl Compiler<'_> {
    /// Does the work on one part of the text, within the limits.
    pub fn part<T>(
        &mut self,
        at: Option<Position>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.at;
        self.at = at.unwrap_or(outer);
        self.parts += 1;
        self.spend(10)?;
        if self.call_depth == MAX_CALL_DEPTH {
            return Err(self.too_large());
        }
        self.call_depth += 1;
        let outcome = work(self).map_err(|error| self.placed(error));
        self.call_depth -= 1;
        self.at = outer;
        outcome
    }

    pub fn check_size(&mut self, expr: &Expr) -> Result<()> {
        let size = size(expr);
        if size > MAX_SIZE || depth(expr) > MAX_DEPTH {
            return Err(self.too_large());
        }
        self.spend(size)
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK {
            return Err(self.too_large());
        }
        Ok(())
    }

    /// The number of a step. One that a statement needs twice is taken once.
    pub fn step(&mut self, step: Step) -> Result<usize> {
        let spelled = json_text(&step);
        self.spend(spelled.len() / 16)?;
        if let Some(&known) = self.spelled_steps.get(&spelled) {
            return Ok(known);
        }
        if self.steps.len() == MAX_STEPS {
            return Err(self.too_large());
        }
        self.spelled_steps.insert(spelled, self.steps.len());
        self.steps.push(step);
        Ok(self.steps.len() - 1)
    }

    pub fn slot_of(&mut self, call: Call) -> Expr {
        let is_same = |known: &Call| {
            known.function == call.function
                && known.kind == call.kind
                && known
                    .arguments
                    .iter()
                    .zip(&call.arguments)
                    .all(|(a, b)| are_same(a, b))
        };
        let at = call.at;
        let place = self.calls.iter().position(is_same).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        Expr {
            at,
            ..Slot::Call(place).expr()
        }
    }

    /// The number of one more table that is mentioned.
    pub fn new_table(&mut self) -> usize {
        self.joined_to.push(self.joined_to.len());
        self.joined_to.len() - 1
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let [a, b] = [a, b].map(|table| self.joined_to[table]);
        for own in self.joined_to.iter_mut().filter(|own| **own == a.max(b)) {
            *own = a.min(b);
        }
    }

    /// Whether two relations are of one and the same person.
    pub fn are_joined(&self, a: &Relation, b: &Relation) -> bool {
        let roots = |relation: &Relation| {
            Vec::from_iter(
                relation
                    .origins
                    .iter()
                    .map(|(table, _)| self.joined_to[*table]),
            )
        };
        roots(a).iter().any(|root| roots(b).contains(root))
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.at.error(message)
    }

    /// An error about something that was made up on the way gets the place of the part in hand.
    fn placed(&self, error: Error) -> Error {
        let unplaced = Position::default().error("").to_string();
        let message = error.to_string();
        message
            .strip_prefix(&unplaced)
            .map_or(error, |message| self.error(message))
    }

    fn too_large(&self) -> Error {
        self.error("this is too large or too deeply nested; ask for less at once, or use IN for a long list")
    }
}

/// Names are matched in any letter case, quoted or not.
pub fn is_same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || (!a.is_ascii() && a.to_lowercase() == b.to_lowercase())
}

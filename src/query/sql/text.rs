//! The two ways in: a whole statement, and a condition that narrows a model or a table.

use std::collections::BTreeMap;

use serde_json::Value;

use super::build::all;
use super::compiler::{Compiler, Context};
use super::parse::{self, START};
use super::statement::{Statement, Step};
use crate::base::error::Result;
use crate::base::shape::Shape;
use crate::base::today;
use crate::query::check::Checker;
use crate::query::tree::Expr;

/// `$name` in the text stands for the input of that name.
pub fn compile(text: &str, shape: &Shape, inputs: &BTreeMap<String, Value>) -> Result<Statement> {
    let query = parse::statement(text)?;
    let mut compiler = compiler(text, shape, inputs);
    let context = Context {
        is_result: true,
        ..Context::default()
    };
    let relation = compiler.query(&query, context)?;
    let mut names: Vec<String> = Vec::new();
    for column in &relation.columns {
        let others = (1..).map(|number| format!("{}_{number}", column.name));
        let mut candidates = [column.name.clone()].into_iter().chain(others);
        let free = candidates.find(|name| !names.contains(name));
        names.extend(free);
    }
    let result = compiler.step_of(relation)?;
    let mut columns = std::collections::BTreeSet::new();
    for step in &compiler.steps {
        if let Step::Ask(question) = step {
            columns.extend(question.plan.base_columns().into_iter().map(String::from));
        }
    }
    columns.retain(|name| shape.columns.field(name).is_some());
    Ok(Statement {
        steps: compiler.steps,
        result,
        names,
        columns,
    })
}

/// A condition as after `WHERE`, on the rows of the dataset's own table. It may ask about related
/// tables with `EXISTS`, `IN` and subqueries of one person's rows.
pub fn condition(text: &str, shape: &Shape) -> Result<Expr> {
    let condition = parse::condition(text)?;
    let inputs = BTreeMap::new();
    let mut compiler = compiler(text, shape, &inputs);
    let mut people = compiler.people();
    compiler.part(None, |own| {
        own.restrict(&mut people, &condition, &[], Context::default())
    })?;
    if !compiler.steps.is_empty() {
        return Err(START.error(
            "a condition cannot ask for an aggregate of the whole table. Ask for that first, and \
             write the number here",
        ));
    }
    let test = compiler.for_a_plan(&all(people.filters))?;
    Checker::new(&shape.columns).test(&test)?;
    Ok(test)
}

fn compiler<'a>(
    text: &'a str,
    shape: &'a Shape,
    inputs: &'a BTreeMap<String, Value>,
) -> Compiler<'a> {
    Compiler {
        dataset: &shape.dataset,
        schema: &shape.columns,
        is_private: shape.is_private,
        inputs,
        today: today::in_text(text),
        steps: Vec::new(),
        spelled_steps: BTreeMap::new(),
        calls: Vec::new(),
        windows: Vec::new(),
        rankings: Vec::new(),
        joined_to: Vec::new(),
        outermost_read: usize::MAX,
        at: START,
        parts: 0,
        work: 0,
        call_depth: 0,
    }
}

//! A compiled statement: the plans that it asks, and what it then does with their answers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::query::tree::{Direction, Expr, Plan};

/// Each step gives a table of released numbers, and may use those before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    pub steps: Vec<Step>,
    /// The step whose table is the result.
    pub result: usize,
    /// Those of the result's columns.
    pub names: Vec<String>,
    /// The columns that it is charged for.
    pub columns: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Its table has the plan's keys, and then its metrics.
    Ask(Question),
    Select(Box<Stage>),
    /// The rows of one step, and then those of another.
    Union(usize, usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub plan: Plan,
    /// One for each metric.
    pub labels: Vec<Label>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    /// What the notes call it.
    pub name: String,
    /// It counts people, so the counts of different sites add up.
    pub counts_people: bool,
}

/// The clauses of a `SELECT` that work on released numbers, in the order in which they apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    /// A step. Without one, there is one row with no cells.
    pub input: Option<usize>,
    /// The keys as they were written, if the plan groups by their parts. No two rows may share them.
    pub labels: Vec<Expr>,
    pub filter: Option<Expr>,
    pub windows: Vec<Window>,
    pub outputs: Vec<(String, Expr)>,
    pub order: Vec<Sort>,
    pub is_distinct: bool,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sort {
    pub key: Expr,
    pub direction: Direction,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    pub function: WindowFunction,
    pub value: Expr,
    pub partition: Vec<Expr>,
    /// With an order, a sum is a running one.
    pub order: Vec<Sort>,
    /// Gives the same sum for each partition, with the groups that were too small to show.
    pub totals: Option<Question>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WindowFunction {
    Sum,
    Mean,
    Min,
    Max,
    Count,
    RowNumber,
    Rank,
    DenseRank,
}

impl Question {
    /// The name in the plan of the key or the metric that is in this cell. An agent's own names stay
    /// out of the plan, where one such as `first_visit` could be taken for a forbidden column's.
    pub fn name_of(cell: usize) -> String {
        format!("#{}", cell + 1)
    }
}

impl Window {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let order = self.order.iter().map(|sort| &sort.key);
        order.chain(&self.partition).chain([&self.value])
    }
}

impl Stage {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let windows = self.windows.iter().flat_map(Window::expressions);
        let outputs = self.outputs.iter().map(|(_, output)| output);
        let order = self.order.iter().map(|sort| &sort.key);
        (self.labels.iter().chain(&self.filter))
            .chain(windows)
            .chain(outputs)
            .chain(order)
    }
}

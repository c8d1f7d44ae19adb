//! Finds the operators at which a cell may meet one of JavaScript's habits.

use std::collections::{BTreeMap, HashMap};

use super::flow::{Atom, Flow, Form, Usage, Values};
use super::literals::Literal;
use super::mismatch::is_hedged;
use super::steps::{Against, Equality, Operation};
use super::syntax::NodeId;
use crate::base::schema::Kind;
use crate::node::sandbox::habits::{Habit, Habits, Watch};

/// What one operator needs of its helper.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub watched: Habits,
    /// It may compare times, or read a number in text, so even the plain program needs the helper.
    pub mended: bool,
}

pub type Sites = HashMap<NodeId, Site>;

/// A cell that may stand on one side of an operator.
#[derive(Clone, Copy)]
struct Cell {
    column: usize,
    form: Form,
    kind: Kind,
}

pub fn find(flow: &Flow) -> (Sites, Vec<Watch>) {
    let mut sites = Sites::new();
    let mut lines = BTreeMap::new();
    for usage in &flow.usages {
        for (side, other) in usage.both_ways() {
            for cell in cells(flow, side) {
                let habits = habits(flow, usage, cell, other);
                for &habit in &habits {
                    let line = lines.entry((cell.column, habit)).or_insert(usage.at.line);
                    *line = usage.at.line.min(*line);
                }
                if let Some(node) = usage.node {
                    let site = sites.entry(node).or_default();
                    site.mended |= needs_mending(flow, usage, cell, other);
                    for habit in habits {
                        site.watched.add(habit);
                    }
                }
            }
        }
    }
    // Code that is not followed may hand a cell to `Math` or to `sort`.
    for (&column, at) in &flow.escaped {
        lines.entry((column, Habit::Null)).or_insert(at.line);
    }
    let watches = lines.into_iter().map(|((column, habit), line)| Watch {
        habit,
        column,
        line,
    });
    (sites, watches.collect())
}

fn cells(flow: &Flow, side: &Values) -> Vec<Cell> {
    let mut found = Vec::new();
    for atom in side {
        match *atom {
            Atom::Cell(column, form) => found.push((column, form)),
            Atom::Other => found.extend(flow.escaped.keys().map(|&column| (column, Form::Whole))),
            _ => {}
        }
    }
    let cells = found.into_iter().map(|(column, form)| Cell {
        column,
        form,
        kind: flow.kind(column, form),
    });
    cells.collect()
}

fn habits(flow: &Flow, usage: &Usage, cell: Cell, other: &Values) -> Vec<Habit> {
    let may_be_null = cell.form == Form::Whole;
    let is_text = cell.may_be(Kind::Text);
    let is_number = cell.may_be(Kind::Number);
    let meets_number = may_hold(flow, other, Kind::Number);
    let mixes = (is_text && meets_number) || (is_number && may_hold(flow, other, Kind::Text));
    let found = match usage.operation {
        Operation::Arithmetic | Operation::Conversion => vec![(Habit::Null, may_be_null)],
        Operation::Add => vec![
            (
                Habit::Null,
                may_be_null && (is_number || cell.kind == Kind::Boolean),
            ),
            (Habit::Mistyped, is_text && meets_number),
        ],
        Operation::Order => vec![
            (Habit::Null, may_be_null),
            (
                Habit::NotANumber,
                (is_text || cell.form == Form::Parsed) && meets_number,
            ),
        ],
        Operation::Sort => vec![(Habit::Null, may_be_null), (Habit::TextSort, is_number)],
        // A lookup in a list or a `switch` has no helper.
        Operation::Equal(_) if usage.node.is_none() => Vec::new(),
        Operation::Equal(test) => {
            let converts = test.loose && is_text && meets_number && !is_hedged(flow, usage);
            vec![
                (Habit::Null, may_be_null && looks_for_missing(test, other)),
                (Habit::Mistyped, mixes),
                (Habit::NotANumber, converts),
            ]
        }
    };
    let present = found.into_iter().filter(|(_, present)| *present);
    present.map(|(habit, _)| habit).collect()
}

fn needs_mending(flow: &Flow, usage: &Usage, cell: Cell, other: &Values) -> bool {
    let is_text = cell.may_be(Kind::Text);
    match usage.operation {
        Operation::Arithmetic | Operation::Conversion => is_text,
        Operation::Order | Operation::Equal(_) => {
            (cell.may_be(Kind::Date) && may_hold(flow, other, Kind::Text))
                || (is_text && may_hold(flow, other, Kind::Number))
        }
        Operation::Add | Operation::Sort => false,
    }
}

/// Whether the test is for a missing value, in a spelling that a null does not have.
fn looks_for_missing(test: Equality, other: &Values) -> bool {
    (test.against == Against::Undefined && !test.loose)
        || other.contains(&Atom::Literal(Literal::Missing))
}

/// Whether a side may hold a number, or text. A date is text.
fn may_hold(flow: &Flow, side: &Values, wanted: Kind) -> bool {
    side.iter().any(|atom| match *atom {
        Atom::Literal(literal) => literal.is_text() == (wanted == Kind::Text),
        Atom::Name(_) => wanted == Kind::Text,
        Atom::Cell(column, form) => match flow.kind(column, form) {
            Kind::Any => true,
            Kind::Date => wanted == Kind::Text,
            kind => kind == wanted,
        },
        Atom::Other | Atom::BuiltIn(_) => true,
        _ => false,
    })
}

impl Cell {
    fn may_be(self, kind: Kind) -> bool {
        self.kind == kind || self.kind == Kind::Any
    }
}

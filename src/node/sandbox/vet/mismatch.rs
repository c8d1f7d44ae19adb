//! Refuses what the columns' types alone show to be wrong, such as `r.code === 250` on text.

use std::collections::BTreeSet;

use super::flow::{Atom, Flow, Form, Usage, Values};
use super::literals::Literal;
use super::steps::{Against, Equality, Operation};
use crate::base::error::Result;
use crate::base::schema::Kind;
use crate::node::sandbox::habits::access;

/// A side that holds nothing but cells of one type.
#[derive(Clone, Copy)]
struct Cells {
    column: usize,
    kind: Kind,
}

pub fn check(flow: &Flow) -> Result<()> {
    for usage in &flow.usages {
        for (side, other) in usage.both_ways() {
            if let Some(cells) = cells_of(flow, side)
                && is_wrong(flow, usage, cells, other)
                && !is_hedged(flow, usage)
            {
                return Err(usage.at.error(explain(flow, usage, cells, other)));
            }
        }
    }
    Ok(())
}

/// Whether the test is one of several spellings that are tried, as in `x === 1 || x === 'M'`.
pub fn is_hedged(flow: &Flow, usage: &Usage) -> bool {
    let Operation::Equal(test) = usage.operation else {
        return false;
    };
    let mut ways = usage.both_ways().into_iter();
    let Some((cells, value)) = ways.find_map(|(side, other)| Some((cells_of(flow, side)?, other)))
    else {
        return false;
    };
    // A word beside a test for null is one more spelling of a missing value.
    let is_word = literals_of(flow, value).is_some_and(|all| !all.iter().any(|it| it.is_numeric()));
    flow.usages.iter().any(|sibling| {
        let Operation::Equal(another) = sibling.operation else {
            return false;
        };
        test.chain.is_some()
            && (another.chain, another.negated) == (test.chain, test.negated)
            && sibling.both_ways().into_iter().any(|(side, other)| {
                cells_of(flow, side).is_some_and(|same| same.column == cells.column)
                    && (fits(flow, cells, other) || (is_word && another.against == Against::Null))
            })
    })
}

/// Whether `other` is known to be of the cells' own type.
fn fits(flow: &Flow, cells: Cells, other: &Values) -> bool {
    literals_of(flow, other).is_some_and(|all| all.iter().any(|&it| can_be(cells.kind, it)))
}

fn is_wrong(flow: &Flow, usage: &Usage, cells: Cells, other: &Values) -> bool {
    let can_match: fn(Kind, Literal) -> bool = match usage.operation {
        Operation::Arithmetic => return cells.kind == Kind::Date,
        Operation::Equal(Equality { loose: false, .. }) => can_be,
        Operation::Equal(_) | Operation::Order => can_be_converted,
        Operation::Add | Operation::Conversion | Operation::Sort => return false,
    };
    literals_of(flow, other).is_some_and(|all| !all.iter().any(|&it| can_match(cells.kind, it)))
}

fn can_be(kind: Kind, literal: Literal) -> bool {
    match kind {
        Kind::Number => literal == Literal::Number,
        Kind::Boolean => literal == Literal::Boolean,
        Kind::Date => matches!(literal, Literal::Date | Literal::Year),
        Kind::Text => literal.is_text(),
        Kind::Any => true,
    }
}

fn can_be_converted(kind: Kind, literal: Literal) -> bool {
    match kind {
        Kind::Number | Kind::Boolean => literal.is_numeric(),
        Kind::Date => can_be(kind, literal),
        Kind::Text | Kind::Any => true,
    }
}

fn cells_of(flow: &Flow, side: &Values) -> Option<Cells> {
    let &Atom::Cell(column, form) = side.first()? else {
        return None;
    };
    let kind = flow.kind(column, form);
    let uniform = side.iter().all(|atom| {
        matches!(*atom, Atom::Cell(column, form)
            if form != Form::Parsed && flow.kind(column, form) == kind)
    });
    uniform.then_some(Cells { column, kind })
}

/// Each sort of value that a side may hold, if all are known. Tests for a missing value are left
/// to the rows, since they do no harm where the column has none.
fn literals_of(flow: &Flow, side: &Values) -> Option<BTreeSet<Literal>> {
    let mut literals = BTreeSet::new();
    for atom in side {
        match *atom {
            Atom::Literal(Literal::Missing) => {}
            Atom::Literal(literal) => _ = literals.insert(literal),
            Atom::Name(column) => {
                _ = literals.insert(Literal::of_text(&flow.schema.0[column].name))
            }
            Atom::Cell(column, form) => literals.extend(match flow.kind(column, form) {
                Kind::Number => &[Literal::Number][..],
                Kind::Boolean => &[Literal::Boolean],
                Kind::Date => &[Literal::Date],
                Kind::Text => &[Literal::Year, Literal::Text],
                Kind::Any => return None,
            }),
            _ => return None,
        }
    }
    (!literals.is_empty()).then_some(literals)
}

fn explain(flow: &Flow, usage: &Usage, cells: Cells, other: &Values) -> String {
    let field = &flow.schema.0[cells.column];
    let name = &field.name;
    let cell = access(name);
    let literals = literals_of(flow, other).unwrap_or_default();
    let with = match literals.first() {
        Some(Literal::Number) => "a number",
        Some(Literal::Boolean) => "a boolean",
        _ => "text",
    };
    match cells.kind {
        Kind::Date if usage.operation == Operation::Arithmetic => format!(
            "`{name}` holds dates, which are text and give NaN in arithmetic. Order them with \
             `<` or localeCompare, and take a part as in Number({cell}.slice(0, 4))"
        ),
        Kind::Date => format!(
            "`{name}` holds dates as ISO 8601 text, and this compares it with {with} that is no \
             such date. Write one in quotes, as in '2020-01-31'"
        ),
        Kind::Text if field.kind != Kind::Text => format!(
            "a part of `{name}` is text, and never equals {with}. Put the value in quotes, or \
             wrap the part in Number(..)"
        ),
        Kind::Text => format!(
            "`{name}` is a text column, and text never equals {with}. Put the value in quotes, \
             as in {cell} === '1', or write Number({cell})"
        ),
        Kind::Boolean => format!(
            "`{name}` is a boolean column, and this compares it with {with}. Compare it with \
             true or false, without quotes"
        ),
        Kind::Number | Kind::Any => format!(
            "`{name}` is a number column, and this compares it with {with}. Compare it with a \
             number, without quotes, as in {cell} === 1"
        ),
    }
}

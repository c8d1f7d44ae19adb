//! Chooses each column's type: the steward's, else the source's, else the one that its cells share.

use super::subject::Subject;
use super::{dates, labels, numbers, placeholders};
use crate::base::cells;
use crate::base::error::Result;
use crate::base::schema::{Kind, Scalar};
use crate::node::sources::convert::{Cells, Converted, Recipe};
use crate::node::sources::doubt::Doubt;
use crate::node::sources::gathered::{Gathered, Untyped};
use crate::node::sources::reading::Reading;
use crate::node::table::Column;

/// A column's real values. Where it has doubts, they are read in the likeliest way.
pub struct Typed {
    pub kind: Kind,
    pub values: Column,
    pub doubts: Vec<Doubt>,
}

pub fn typed(column: &Gathered, table: &Untyped, reading: &Reading) -> Result<Typed> {
    let stated = column.rule.declared_kind()?;
    let Column::Texts(rows) = &column.cells else {
        let typed = Typed {
            kind: Kind::Number,
            values: column.cells.clone(),
            doubts: Vec::new(),
        };
        return Ok(checked(typed, column, table, stated));
    };
    let mut subject = Subject {
        column,
        cells: Cells::new(rows, &column.rule),
        places: &table.places,
        reading,
        doubts: Vec::new(),
    };
    // As a number, a long key would lose its last digits, and two people would be one.
    let is_person = reading.person.as_ref() == Some(&column.name);
    let declared = column.declared.filter(|_| !(reading.private && is_person));
    let converted = match (stated, declared) {
        (Some(kind), _) => read_as(kind, &mut subject, table),
        (None, Some(kind)) if reading.private => read_as(kind, &mut subject, table),
        (None, Some(kind)) => {
            let kind = refined(kind, &subject);
            read_as(kind, &mut subject, table)
        }
        (None, None) => {
            let kind = inferred(&mut subject);
            read_as(kind, &mut subject, table)
        }
    };
    let typed = Typed {
        kind: converted.recipe.kind(),
        values: subject.cells.spread(&converted.values),
        doubts: std::mem::take(&mut subject.doubts),
    };
    let mut typed = checked(typed, column, table, stated);
    if reading.private && stated.or(declared).is_none() {
        // A type is public, so it may not follow from the values.
        let loose = subject.cells.convert(loose_recipe(reading, table));
        if typed.doubts.is_empty() {
            dates::doubt_order(&mut subject);
            typed.doubts = subject.doubts.split_off(0);
        }
        if typed.doubts.is_empty() {
            typed
                .doubts
                .extend(doubt_loose(&subject, &converted, &loose));
        }
        typed.kind = Kind::Any;
        typed.values = subject.cells.spread(&loose.values);
    }
    Ok(typed)
}

/// The cells of a column as they are written, for one whose values are never shown.
pub fn as_written(column: &Gathered) -> Column {
    let Column::Texts(rows) = &column.cells else {
        return column.cells.clone();
    };
    let cells = Cells::new(rows, &column.rule);
    cells.spread(&cells.convert(Recipe::Text { markers: true }).values)
}

fn inferred(subject: &mut Subject) -> Kind {
    let is_boolean = |cell: &str| cells::boolean(cell).is_some();
    if subject.cells.each().all(cells::is_null_marker) {
        Kind::Any
    } else if subject.values().next().is_none() {
        Kind::Text
    } else if subject.values().all(|(_, cell)| is_boolean(cell)) {
        Kind::Boolean
    } else if subject.is_mostly(numbers::is_figure) {
        if numbers::are_bands(subject) || numbers::are_codes(subject) {
            Kind::Text
        } else {
            Kind::Number
        }
    } else if subject.is_mostly(dates::is_date) {
        Kind::Date
    } else {
        dates::doubt_spelling(subject);
        Kind::Text
    }
}

/// The source's own type, but for what that type cannot hold or would sort wrongly.
fn refined(declared: Kind, subject: &Subject) -> Kind {
    match declared {
        Kind::Number if subject.find(cells::is_code).is_some() => Kind::Text,
        Kind::Text if subject.is_mostly(dates::is_date) => Kind::Date,
        kind => kind,
    }
}

fn read_as(kind: Kind, subject: &mut Subject, table: &Untyped) -> Converted {
    match kind {
        Kind::Number => numbers::read(subject),
        Kind::Date => dates::read(subject),
        Kind::Text => labels::read(subject),
        Kind::Boolean => {
            let converted = subject.cells.convert(Recipe::Booleans);
            subject.doubt_misfits(&converted, "boolean");
            converted
        }
        Kind::Any => {
            dates::doubt_order(subject);
            subject.cells.convert(loose_recipe(subject.reading, table))
        }
    }
}

fn loose_recipe(reading: &Reading, table: &Untyped) -> Recipe {
    let usual = if table.delimiter == Some(b';') {
        ','
    } else {
        '.'
    };
    Recipe::Loose {
        order: reading.date_order,
        decimal: reading.decimal.unwrap_or(usual),
    }
}

/// Adds the doubts about values that are well formed, and may not mean what they say.
fn checked(mut typed: Typed, column: &Gathered, table: &Untyped, stated: Option<Kind>) -> Typed {
    let name = &column.name;
    let places = &table.places;
    let placeholder = placeholders::doubt(column, typed.kind, &typed.values, places);
    typed.doubts.extend(placeholder);
    if stated.is_none() {
        typed
            .doubts
            .extend(dates::day_counts(name, &typed.values, places));
    }
    typed
}

/// A doubt about a cell that means one thing by itself, and another in its column.
fn doubt_loose(subject: &Subject, in_column: &Converted, loose: &Converted) -> Option<Doubt> {
    let differs = |&key: &usize| match (in_column.values.scalar(key), loose.values.scalar(key)) {
        (Scalar::Null, Scalar::Null) => false,
        (meant, read) => meant.text() != read.text(),
    };
    let key = (0..subject.cells.each().count()).find(differs)?;
    let kind = in_column.recipe.kind().name();
    let what = "would be misread, as a private dataset takes no type from its values";
    let doubt = subject.doubt(key, what);
    Some(doubt.or_rule(&format!("If the column's type is {kind}"), "type", kind))
}

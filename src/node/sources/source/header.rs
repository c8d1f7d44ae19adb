//! Finds the header of a table that people laid out, among the title and the rows.

use crate::base::cells::{is_missing_word, looks_like_a_value};
use crate::base::error::{Error, Result};
use crate::node::sources::Reading;
use crate::node::sources::sheet::Sheet;

/// The header is told from this many rows.
pub const PREVIEW_ROWS: usize = 40;

/// A row that is not blank, with its cells trimmed.
pub struct Line {
    pub number: u64,
    pub cells: Vec<String>,
}

/// The first line that is neither a title nor a row of values.
pub fn find(lines: &[Line], reading: &Reading) -> Option<usize> {
    if let Some(number) = reading.header_line {
        return lines.iter().position(|line| line.number == number);
    }
    let filled = |line: &Line| line.cells.iter().filter(|cell| !cell.is_empty()).count();
    let mut widths: Vec<_> = lines.iter().map(filled).collect();
    widths.sort_unstable();
    let usual = *widths.get(widths.len() / 2)?;
    let at = lines.iter().position(|line| filled(line) * 2 > usual)?;
    let values = lines[at]
        .cells
        .iter()
        .filter(|cell| looks_like_a_value(cell))
        .count();
    // Years may name columns. Anything else that reads as a value would put a row in the public schema.
    let years = lines[at]
        .cells
        .iter()
        .filter(|cell| is_a_year(cell))
        .count();
    let skips_names = lines[..at].iter().any(|line| filled(line) > 1);
    (values == years
        && values < filled(&lines[at])
        && is_unlike_its_rows(&lines[at], &lines[at + 1..], skips_names))
    .then_some(at)
}

/// A year above years is data, and a word above numbers or dates is a name.
/// Short of that, a line of words may be one more person.
fn is_unlike_its_rows(header: &Line, rows: &[Line], skips_names: bool) -> bool {
    let rows = rows.iter().filter(|row| row.cells != header.cells);
    let below = |at: usize| {
        rows.clone()
            .filter_map(move |row| row.cells.get(at))
            .filter(|cell| !cell.is_empty())
    };
    let mostly = |at, fits: fn(&str) -> bool| {
        below(at).filter(|cell| fits(cell)).count() * 2 > below(at).count()
    };
    let names = || {
        header
            .cells
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
    };
    if names().any(|(at, name)| is_a_year(name) && mostly(at, is_a_year)) {
        return false;
    }
    let above_values: Vec<_> = names()
        .filter(|(at, _)| mostly(*at, looks_like_a_value))
        .collect();
    if !above_values.is_empty() {
        return above_values.iter().any(|(_, name)| !is_missing_word(name));
    }
    let recurring = names()
        .filter(|(at, name)| below(*at).any(|cell| cell == *name))
        .count();
    !skips_names && recurring * 2 < names().count()
}

fn is_a_year(cell: &str) -> bool {
    matches!(cell.parse(), Ok(1900..=2100u16))
}

pub fn none() -> Error {
    Error::local(
        "found no header that differs clearly from the rows. The first row of the table must name its columns; if it does, give its line as `header_line`",
    )
}

/// Names the sheet's columns. `titled` says that some line stands above the header.
pub fn apply(header: &Line, titled: bool, sheet: &mut Sheet) -> Result<()> {
    let guessed = sheet.reading.header_line.is_none();
    if titled && guessed {
        tracing::warn!(
            "taking line {} as the header; `header_line` names another",
            header.number
        );
    }
    let width = header
        .cells
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let hint = if guessed {
        ", or set `header_line` if that line is not the header"
    } else {
        ""
    };
    let added = header.cells[..width]
        .iter()
        .try_for_each(|name| sheet.add_column(name).map(drop));
    added.map_err(|error| Error::local(format!("line {}: {error}{hint}", header.number)))
}

pub fn repeated(line: u64) -> Error {
    Error::local(format!("line {line} repeats the header; remove it"))
}

pub fn unnamed(line: u64) -> Error {
    Error::local(format!(
        "line {line} has a cell under no name; name its column, or clear it"
    ))
}

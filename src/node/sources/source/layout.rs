//! What the readers of delimited text and of workbooks share: a header, and rows under it.

use crate::base::error::{Error, Parameter, Result};
use crate::node::sources::guess::header::Line;
use crate::node::sources::limits::MAX_HEADER_BYTES;
use crate::node::sources::sheet::Sheet;

/// The header is told from this many rows.
pub const PREVIEW_ROWS: usize = 40;

/// Names the sheet's columns. `is_titled` says that some line stands above the header.
pub fn name_columns(header: &Line, is_titled: bool, sheet: &mut Sheet) -> Result<()> {
    let line = header.number;
    let is_guessed = sheet.reading.header_line.is_none();
    if is_titled && is_guessed {
        tracing::info!("taking line {line} as the header");
    }
    let last = header.cells.iter().rposition(|name| !name.is_empty());
    for name in &header.cells[..last.map_or(0, |last| last + 1)] {
        sheet.add_column(name, None).map_err(|error| {
            if is_guessed {
                with_header_line(format!(
                    "line {line}: {error}, or set `header_line` if that line is not the header"
                ))
            } else {
                error.about(format_args!("line {line}"))
            }
        })?;
    }
    Ok(())
}

pub fn no_header() -> Error {
    with_header_line(
        "found no header that differs clearly from the rows, and column names are published. \
         The first row of the table must name its columns, and hold no identifier. If it does \
         name them, give its line as `header_line`",
    )
}

pub fn with_header_line(message: impl Into<String>) -> Error {
    Error::local(message).hint_value(Parameter::Setting, "header_line")
}

pub fn repeated(line: u64) -> Error {
    Error::local(format!("line {line} repeats the header; remove it"))
}

pub fn unnamed(line: u64) -> Error {
    Error::local(format!(
        "line {line} has a cell under no name; name its column, or clear it"
    ))
}

/// As much of a cell as the preview holds: more than any name may have.
pub fn shortened(cell: &str) -> &str {
    &cell[..cell.floor_char_boundary(MAX_HEADER_BYTES + 4)]
}

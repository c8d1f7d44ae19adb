//! Delimited text: CSV, TSV and their kin.

use std::path::Path;

use csv::ByteRecord;

use super::layout::{self, PREVIEW_ROWS};
use super::records::{Records, text};
use crate::base::cells::looks_like_a_value;
use crate::base::error::{Error, Result};
use crate::base::schema::MAX_COLUMNS;
use crate::node::sources::guess::header::{self, Line};
use crate::node::sources::reading::Reading;
use crate::node::sources::sheet::Sheet;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// More lines of one cell than this are no notes and headings.
const MAX_SHORT_ROWS: usize = 100;

struct Layout {
    delimiter: u8,
    header: Line,
    /// The lines of the preview that are as wide as the header.
    steady: usize,
}

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let Layout {
        delimiter, header, ..
    } = Layout::find(path, sheet.reading)?;
    layout::name_columns(&header, header.number > 1, sheet)?;
    sheet.delimiter = Some(delimiter);
    let width = sheet.names.len();
    let mut records = Records::open(path, sheet.reading, delimiter)?;
    records.has_one_column = width == 1;
    let mut record = ByteRecord::new();
    let mut next_line = header.number + 1;
    while let Some(line) = records.next(&mut record)? {
        if line <= header.number {
            continue;
        }
        sheet.blank_lines(next_line..line)?;
        check_shape(&record, line, &header, sheet)?;
        for at in 0..width {
            sheet.text(at, text(record.get(at).unwrap_or_default(), line)?);
        }
        sheet.end_line(line)?;
        next_line = line + 1;
        if record.as_slice().contains(&b'\n') {
            next_line += count(record.as_slice(), b'\n') as u64;
            if record.iter().any(|cell| holds_rows(cell, delimiter, width)) {
                let what = "a quoted cell spans lines that look like whole rows. Check its quotes";
                sheet.doubt_line(line, what, "If it is one cell");
            }
        }
    }
    if sheet.reading.blank_lines.is_some() {
        sheet.blank_lines(next_line..records.end)?;
    }
    Ok(())
}

fn check_shape(record: &ByteRecord, line: u64, header: &Line, sheet: &mut Sheet) -> Result<()> {
    let width = sheet.names.len();
    if record.len() < width || record.len() > header.cells.len() {
        let may_be_a_note = record.len() == 1 && !looks_like_a_value(text(&record[0], line)?);
        if may_be_a_note && sheet.short_rows.len() < MAX_SHORT_ROWS {
            sheet.short_rows.push(sheet.rows);
            return Ok(());
        }
        let message = format!(
            "line {line} has {} cells, and the header on line {} has {width}. Mend that line, \
             and quote cells that hold the delimiter",
            record.len(),
            header.number,
        );
        return Err(match sheet.rows {
            0 => layout::with_header_line(format!(
                "{message}. If a title was taken for the header, set `header_line`"
            )),
            _ => Error::local(message),
        });
    }
    if record
        .iter()
        .skip(width)
        .any(|cell| !cell.trim_ascii().is_empty())
    {
        return Err(layout::unnamed(line));
    }
    let mut pairs = record.iter().zip(&header.cells);
    if pairs.all(|(cell, name)| text(cell, line).is_ok_and(|cell| cell == name)) {
        return Err(layout::repeated(line));
    }
    Ok(())
}

/// Two stray quotes in one column swallow a whole row's delimiters with each line.
fn holds_rows(cell: &[u8], delimiter: u8, width: usize) -> bool {
    let lines = count(cell, b'\n');
    lines > 0 && count(cell, delimiter) == lines * (width - 1)
}

fn count(bytes: &[u8], wanted: u8) -> usize {
    bytes.iter().filter(|&&byte| byte == wanted).count()
}

impl Layout {
    /// The delimiter that gives the widest steady rows, and the header under it.
    fn find(path: &Path, reading: &Reading) -> Result<Self> {
        let candidates = match reading.delimiter {
            Some(delimiter) if delimiter.is_ascii() => vec![delimiter as u8],
            Some(_) => return Err(Error::local("`delimiter` must be one ASCII character")),
            None => DELIMITERS.to_vec(),
        };
        let mut is_headless = false;
        let mut fault = None;
        let mut best: Option<Self> = None;
        for delimiter in candidates {
            match preview(path, reading, delimiter) {
                Ok(lines) => match Self::under(delimiter, &lines, reading) {
                    Some(found) if best.as_ref().is_none_or(|so_far| found.beats(so_far)) => {
                        best = Some(found);
                    }
                    Some(_) => {}
                    None => is_headless |= are_rows(&lines),
                },
                // Under the wrong delimiter, quotes pair up wrongly.
                Err(_) if best.as_ref().is_some_and(Self::is_wide) => {}
                Err(error) => _ = fault.get_or_insert(error),
            }
        }
        let is_wide = best.as_ref().is_some_and(Self::is_wide);
        if !is_wide
            && reading.delimiter.is_none()
            && let Some(spaced) = Self::spaced(path, reading)
        {
            return Ok(spaced);
        }
        let starts_wide = is_wide && best.as_ref().is_some_and(|best| best.header.number == 1);
        if let Some(error) = fault.filter(|_| !starts_wide) {
            return Err(error);
        }
        // Rows under one delimiter would pass for one column under another, and the first for
        // its name.
        best.filter(|_| is_wide || !is_headless)
            .ok_or_else(layout::no_header)
    }

    fn under(delimiter: u8, lines: &[Line], reading: &Reading) -> Option<Self> {
        let mut lines = lines.to_vec();
        // R writes no name over its row numbers.
        if let [names, rows @ ..] = &mut lines[..]
            && rows.len() > 1
            && rows
                .iter()
                .all(|row| row.cells.len() == names.cells.len() + 1)
            && rows.is_sorted_by(|a, b| row_number(a).is_some() && row_number(a) < row_number(b))
            && (names.cells.len() > 1 || delimiter == b' ')
            && !names.cells[0].is_empty()
            && rows
                .iter()
                .all(|row| row.cells.last().is_some_and(|cell| !cell.is_empty()))
            && row_number(&rows[0]) == Some(1)
        {
            names.cells.insert(0, String::new());
        }
        let at = header::find(&lines, reading.header_line)?;
        let width = lines[at].cells.len();
        Some(Self {
            delimiter,
            steady: lines[at..]
                .iter()
                .filter(|line| line.cells.len() == width)
                .count(),
            header: lines.swap_remove(at),
        })
    }

    /// Spaces are in names and labels too. They part columns only if every line bears that out.
    fn spaced(path: &Path, reading: &Reading) -> Option<Self> {
        let lines = preview(path, reading, b' ').ok()?;
        let layout = Self::under(b' ', &lines, reading)?;
        let has_values = lines[1..]
            .iter()
            .any(|line| line.cells.iter().any(|cell| looks_like_a_value(cell)));
        // With commas for delimiters, R's quoted cells run together and keep their inner quotes.
        let unspaced = preview(path, reading, b',').ok()?;
        let is_quoted = unspaced[0].cells[0].contains('"');
        (layout.is_wide() && layout.steady == lines.len() && (has_values || is_quoted))
            .then_some(layout)
    }

    fn is_wide(&self) -> bool {
        self.header.cells.len() > 1
    }

    fn beats(&self, other: &Self) -> bool {
        let score = |own: &Self| (own.is_wide(), own.steady, own.header.cells.len());
        score(self) > score(other)
    }
}

fn row_number(row: &Line) -> Option<u64> {
    row.cells[0].parse().ok()
}

/// Whether lines that have no header are rows all the same. Under a name, `1,5` may be one number.
fn are_rows(lines: &[Line]) -> bool {
    let wide = lines.iter().filter(|line| line.cells.len() > 1);
    let worded = wide
        .clone()
        .filter(|line| !line.cells.iter().all(|cell| looks_like_a_value(cell)));
    wide.count() == lines.len() || worded.count() * 2 > lines.len()
}

fn preview(path: &Path, reading: &Reading, delimiter: u8) -> Result<Vec<Line>> {
    let mut records = Records::open(path, reading, delimiter)?;
    let mut record = ByteRecord::new();
    let mut lines = Vec::new();
    while lines.len() < PREVIEW_ROWS
        && let Some(number) = records.next(&mut record)?
    {
        if number >= reading.header_line.unwrap_or(0) {
            // One cell more than a table may have is enough to refuse it.
            let cells = record.iter().take(MAX_COLUMNS + 1);
            let cells =
                cells.map(|cell| text(cell, number).map(|cell| layout::shortened(cell).into()));
            lines.push(Line {
                number,
                cells: cells.collect::<Result<_>>()?,
            });
        }
    }
    Ok(lines)
}

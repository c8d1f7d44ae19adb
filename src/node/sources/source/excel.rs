//! Excel and OpenDocument workbooks.

use std::path::Path;

use calamine::{Data, Range, Reader, SheetType, SheetVisible, open_workbook_auto};

use super::header::{self, Line, PREVIEW_ROWS};
use crate::base::error::{Context, Error, Result};
use crate::base::util::number_text;
use crate::node::sources::sheet::Sheet;

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let range = worksheet(path, sheet.reading.sheet.as_deref())?;
    let first = u64::from(range.start().map_or(0, |(row, _)| row)) + 1;
    let filled = |cell: &Data| !spelled(cell).is_empty();
    let rows = (first..)
        .zip(range.rows())
        .filter(|(_, cells)| cells.iter().any(filled));
    let from = sheet.reading.header_line.unwrap_or(0);
    let preview = rows
        .clone()
        .skip_while(|(number, _)| *number < from)
        .take(PREVIEW_ROWS);
    let mut lines: Vec<_> = preview
        .map(|(number, cells)| Line {
            number,
            cells: cells.iter().map(spelled).collect(),
        })
        .collect();
    let at = header::find(&lines, sheet.reading).ok_or_else(header::none)?;
    // A title may start to the left of its table.
    let below = rows
        .clone()
        .filter(|(number, _)| *number >= lines[at].number);
    let margin = below
        .filter_map(|(_, cells)| cells.iter().position(filled))
        .min()
        .unwrap_or(0);
    lines[at].cells.drain(..margin);
    header::apply(&lines[at], at > 0, sheet)?;
    let (width, mut last) = (sheet.names.len(), lines[at].number);
    for (number, cells) in rows
        .clone()
        .filter(|(number, _)| *number > lines[at].number)
    {
        let (cells, beyond) = cells[margin..].split_at(width);
        if beyond.iter().any(filled) {
            return Err(header::unnamed(number));
        }
        if cells
            .iter()
            .zip(&sheet.names)
            .all(|(cell, name)| spelled(cell) == *name)
        {
            return Err(header::repeated(number));
        }
        for (at, cell) in cells.iter().enumerate() {
            match cell {
                Data::Float(x) => sheet.number(at, *x),
                other => sheet.text(at, &spelled(other)),
            }
        }
        sheet.end_rows(1)?;
        last = number;
    }
    sheet.note_blank_lines(last - lines[at].number);
    Ok(())
}

/// The sheet that is named, or else the only visible one that holds anything.
fn worksheet(path: &Path, wanted: Option<&str>) -> Result<Range<Data>> {
    super::open(path)?;
    let mut book = open_workbook_auto(path)
        .context("cannot read the workbook; save it again, without a password")?;
    let mut found = Vec::new();
    for tab in book.sheets_metadata().to_vec() {
        let shown = tab.typ == SheetType::WorkSheet && tab.visible == SheetVisible::Visible;
        if wanted.map_or(shown, |wanted| wanted == tab.name) {
            let range = book
                .worksheet_range(&tab.name)
                .context(format_args!("cannot read the sheet {:?}", tab.name))?;
            found.extend((!range.is_empty()).then_some((tab.name, range)));
        }
    }
    let Ok([(name, range)]) = <[_; 1]>::try_from(found) else {
        return Err(Error::local(format!(
            "set `sheet` to the one that holds the table: {:?}",
            book.sheet_names()
        )));
    };
    let formulas = book
        .worksheet_formula(&name)
        .context("cannot read the formulas")?;
    let (top, left) = formulas.start().unwrap_or_default();
    for (row, column, _) in formulas.used_cells() {
        let place = (top + row as u32, left + column as u32);
        if matches!(range.get_value(place), None | Some(Data::Empty)) {
            return Err(Error::local(format!(
                "line {} has a formula with no saved result; open the workbook in a spreadsheet program and save it",
                place.0 + 1
            )));
        }
    }
    Ok(range)
}

fn spelled(cell: &Data) -> String {
    match cell {
        Data::Float(x) => number_text(*x),
        // A time or a duration has no day.
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86_400.0).round() as i64;
            format!(
                "{:02}:{:02}:{:02}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            )
        }
        Data::DateTime(time) => match time.as_datetime() {
            Some(moment) if time.as_f64().fract() == 0.0 => moment.date().to_string(),
            Some(moment) => format!("{}T{}", moment.date(), moment.time()),
            None => "#DATE!".into(),
        },
        other => other.to_string().trim().into(),
    }
}

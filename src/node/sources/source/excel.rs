//! Excel and OpenDocument workbooks.

use std::path::Path;

use calamine::Data;

use super::layout::{self, PREVIEW_ROWS};
use super::workbook::{self, Grid};
use crate::base::error::Result;
use crate::base::util::number_text;
use crate::node::sources::guess::header::{self, Line};
use crate::node::sources::sheet::Sheet;

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let mut grid = workbook::read(path, sheet.reading.sheet.as_deref(), sheet.room)?;
    let stated = sheet.reading.header_line;
    let mut lines: Vec<_> = (grid.rows.iter())
        .map(|(&row, cells)| (line_of(row), cells))
        .skip_while(|(line, _)| *line < stated.unwrap_or(0))
        .take(PREVIEW_ROWS)
        .map(|(number, cells)| preview(number, cells))
        .collect();
    let at = header::find(&lines, stated).ok_or_else(layout::no_header)?;
    let mut header = lines.swap_remove(at);
    let first_row = header.number as u32;
    fill_merged(&mut grid, first_row, sheet)?;
    // A title may start to the left of its table.
    let cells = grid
        .rows
        .range(first_row - 1..)
        .flat_map(|(_, cells)| cells);
    let margin = cells.map(|(column, _)| *column as usize).min().unwrap_or(0);
    header.cells.drain(..margin);
    layout::name_columns(&header, at > 0, sheet)?;
    if let Some(row) = grid.zero_formulas {
        let what = "the result of every formula is 0, as it is when a program wrote them and none \
                    computed them. Open the workbook in a spreadsheet program, recalculate it and \
                    save it";
        sheet.doubt_line(line_of(row), what, "If they are all 0");
    }
    let mut next_line = header.number + 1;
    for (row, cells) in grid.rows.split_off(&first_row) {
        let line = line_of(row);
        sheet.blank_lines(next_line..line)?;
        let mut values = vec![Data::Empty; sheet.names.len()];
        for (column, value) in cells {
            let place = values.get_mut(column as usize - margin);
            *place.ok_or_else(|| layout::unnamed(line))? = value;
        }
        if values
            .iter()
            .zip(&header.cells)
            .all(|(value, name)| spelled(value) == *name)
        {
            return Err(layout::repeated(line));
        }
        for (at, value) in values.iter().enumerate() {
            match value {
                Data::Float(x) => sheet.number(at, *x),
                Data::Error(_) => sheet.text(at, ""),
                other => sheet.text(at, &spelled(other)),
            }
        }
        sheet.end_line(line)?;
        next_line = line + 1;
    }
    Ok(())
}

fn line_of(row: u32) -> u64 {
    u64::from(row) + 1
}

fn preview(number: u64, filled: &[(u32, Data)]) -> Line {
    let mut cells = Vec::new();
    for (column, value) in filled {
        let column = *column as usize;
        cells.resize(cells.len().max(column + 1), String::new());
        cells[column] = layout::shortened(&spelled(value)).into();
    }
    Line { number, cells }
}

/// A cell that is merged down a column stands for each of its rows.
fn fill_merged(grid: &mut Grid, first_row: u32, sheet: &mut Sheet) -> Result<()> {
    let mut numbers = Vec::new();
    for merged in std::mem::take(&mut grid.merged) {
        let (top, column) = merged.start;
        let Some(value) = grid.get(merged.start).filter(|_| top >= first_row).cloned() else {
            continue;
        };
        let below = grid.rows.range(top..).skip(1).map(|(&row, _)| row);
        let rows: Vec<_> = below.take_while(|&row| row <= merged.end.0).collect();
        if matches!(value, Data::Float(_) | Data::Int(_)) && !rows.is_empty() {
            numbers.push(top);
        }
        for row in rows {
            grid.add((row, column), value.clone(), sheet.room)?;
        }
    }
    if let Some(&row) = numbers.iter().min() {
        let what = "a number is merged across rows, and may hold for each or for all together. \
                    Give each row its own";
        sheet.doubt_line(line_of(row), what, "If merged numbers hold for each row");
    }
    Ok(())
}

fn spelled(cell: &Data) -> String {
    match cell {
        Data::Float(x) => number_text(*x),
        // A time or a duration has no day.
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            let minutes = seconds / 60;
            format!(
                "{sign}{:02}:{:02}:{:02}",
                minutes / 60,
                minutes % 60,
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

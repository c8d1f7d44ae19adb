//! The filled cells of a workbook's sheet. They are held sparsely, as one may be a million rows
//! away.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use calamine::{Data, Dimensions, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto};
use regex::bytes::Regex;
use zip::ZipArchive;

use super::files::{self, Capped};
use crate::base::error::{Context, Error, Parameter, Result};
use crate::node::sources::limits::{Room, max_unpacked, unpacks_too_far};

/// What a cell takes while it is held here, beside its text.
const BYTES_PER_CELL: u64 = 96;
/// The most rows that a spreadsheet's empty or equal rows may stand for, before its last value.
const MAX_REPEATED_ROWS: u64 = 50_000;
const UNREADABLE: &str = "cannot read the workbook; save it again, without a password";

type Book = Sheets<BufReader<File>>;

/// Rows and columns count from 0.
#[derive(Default)]
pub struct Grid {
    pub rows: BTreeMap<u32, Vec<(u32, Data)>>,
    pub merged: Vec<Dimensions>,
    /// The first row that has a formula, if the result of every formula is 0.
    pub zero_formulas: Option<u32>,
    has_results: bool,
    bytes: u64,
}

/// The sheet that is `wanted`, or else the only visible one that holds anything.
pub fn read(path: &Path, wanted: Option<&str>, room: Room) -> Result<Grid> {
    check_archive(path, room)?;
    let mut book = open_workbook_auto(path).context(UNREADABLE)?;
    let mut found = Vec::new();
    for tab in book.sheets_metadata().to_vec() {
        let is_shown = tab.typ == SheetType::WorkSheet && tab.visible == SheetVisible::Visible;
        if found.len() < 2 && wanted.map_or(is_shown, |wanted| wanted == tab.name) {
            let grid = Grid::read(&mut book, &tab.name, room)
                .map_err(|error| error.about(format_args!("sheet {:?}", tab.name)))?;
            found.extend(Some(grid).filter(|grid| !grid.rows.is_empty()));
        }
    }
    match <[_; 1]>::try_from(found) {
        Ok([grid]) => Ok(grid),
        Err(_) => Err(Error::local(format!(
            "set `sheet` to the one that holds the table: {:?}",
            book.sheet_names()
        ))
        .hint_value(Parameter::Setting, "sheet")),
    }
}

impl Grid {
    fn read(book: &mut Book, name: &str, room: Room) -> Result<Self> {
        let mut grid = Self::default();
        match book {
            Sheets::Xlsx(book) => {
                grid.merged = book.merge_cells_by_sheet_name(name).context(UNREADABLE)?;
                let mut cells = book.worksheet_cells_reader(name).context(UNREADABLE)?;
                while let Some(cell) = cells
                    .next_cell_with_formula_metadata()
                    .context(UNREADABLE)?
                {
                    let value = Data::from(cell.value);
                    if cell.formula.is_some() {
                        grid.note_formula(cell.pos.0, &value)?;
                    }
                    grid.add(cell.pos, value, room)?;
                }
            }
            Sheets::Xlsb(book) => {
                grid.merged = book.merge_cells_by_sheet_name(name).context(UNREADABLE)?;
                let mut cells = book.worksheet_cells_reader(name).context(UNREADABLE)?;
                while let Some(cell) = cells.next_cell().context(UNREADABLE)? {
                    grid.add(cell.get_position(), cell.get_value().clone().into(), room)?;
                }
            }
            Sheets::Xls(own) => {
                grid.merged = own.merge_cells_by_sheet_name(name).context(UNREADABLE)?;
                grid.add_range(book, name, room)?;
            }
            Sheets::Ods(_) => grid.add_range(book, name, room)?,
        }
        Ok(grid)
    }

    pub fn get(&self, (row, column): (u32, u32)) -> Option<&Data> {
        let found = self.rows.get(&row)?.iter().find(|(at, _)| *at == column);
        found.map(|(_, value)| value)
    }

    pub fn add(&mut self, (row, column): (u32, u32), value: Data, room: Room) -> Result<()> {
        let text_bytes = match &value {
            Data::Empty => return Ok(()),
            Data::String(text) if text.trim().is_empty() => return Ok(()),
            Data::String(text) => text.len() as u64,
            _ => 0,
        };
        self.bytes += BYTES_PER_CELL + text_bytes;
        room.check(self.bytes)?;
        self.rows.entry(row).or_default().push((column, value));
        Ok(())
    }

    /// For the formats that the library reads whole.
    fn add_range(&mut self, book: &mut Book, name: &str, room: Room) -> Result<()> {
        let range = book.worksheet_range(name).context(UNREADABLE)?;
        let formulas = book.worksheet_formula(name).context(UNREADABLE)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, _) in formulas.used_cells() {
            let place = (top + row as u32, left + column as u32);
            self.note_formula(place.0, range.get_value(place).unwrap_or(&Data::Empty))?;
        }
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            self.add(
                (top + row as u32, left + column as u32),
                value.clone(),
                room,
            )?;
        }
        Ok(())
    }

    /// Libraries that write workbooks compute no formula, and save 0 or nothing for its result.
    fn note_formula(&mut self, row: u32, result: &Data) -> Result<()> {
        let is_zero = match result {
            Data::Empty => {
                return Err(Error::local(format!(
                    "line {} has a formula with no saved result; open the workbook in a \
                     spreadsheet program and save it",
                    row + 1
                )));
            }
            Data::Float(x) => *x == 0.0,
            Data::DateTime(time) => time.as_f64() == 0.0,
            Data::Int(x) => *x == 0,
            _ => false,
        };
        self.has_results |= !is_zero;
        self.zero_formulas = self
            .zero_formulas
            .or(Some(row))
            .filter(|_| !self.has_results);
        Ok(())
    }
}

/// The library holds some parts of a workbook whole, so their true sizes are measured first.
fn check_archive(path: &Path, room: Room) -> Result<()> {
    let file = files::open(path)?;
    let size = files::size(&file)?;
    let Ok(mut archive) = ZipArchive::new(BufReader::new(file)) else {
        return room.check(size * 8);
    };
    let mut allowance = max_unpacked(size);
    for index in 0..archive.len() {
        let part = archive.by_index(index).context(UNREADABLE)?;
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        let mut part = Capped::new(part, allowance, unpacks_too_far);
        if name == "content.xml" {
            let mut content = Vec::new();
            let read = part
                .by_ref()
                .take(room.bytes() / 4 + 1)
                .read_to_end(&mut content);
            room.check(read.context("cannot read the workbook")? as u64 * 4)?;
            check_open_document(&content)?;
        } else {
            let bytes = io::copy(&mut part, &mut io::sink()).context("cannot read the workbook")?;
            if !name.contains("worksheets/") {
                room.check(bytes * 4)?;
            }
        }
        allowance = part.allowance;
    }
    Ok(())
}

/// The library neither reports an OpenDocument sheet's merged cells, nor holds it sparsely.
fn check_open_document(content: &[u8]) -> Result<()> {
    let marks =
        Regex::new(r#"number-rows-(repeated|spanned)="([0-9]+)"|value-type=|</table:table>"#)
            .expect("a fixed pattern");
    let mut repeated = 0u64;
    for mark in marks.captures_iter(content) {
        let count = mark
            .get(2)
            .and_then(|count| str::from_utf8(count.as_bytes()).ok()?.parse().ok());
        match (mark.get(1).map(|kind| kind.as_bytes()), count) {
            (Some(b"repeated"), count) => {
                repeated = repeated.saturating_add(count.unwrap_or(u64::MAX))
            }
            (Some(_), Some(2..)) => {
                return Err(Error::local(
                    "the workbook has cells that are merged across rows; save it as .xlsx",
                ));
            }
            (None, _) if mark[0].starts_with(b"</") => repeated = 0,
            (None, _) if repeated > MAX_REPEATED_ROWS => {
                return Err(Error::local(format!(
                    "a sheet has a cell after more than {MAX_REPEATED_ROWS} empty or equal rows; \
                     clear it, or save the workbook as .xlsx"
                )));
            }
            _ => {}
        }
    }
    Ok(())
}

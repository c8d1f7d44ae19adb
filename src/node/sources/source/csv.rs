//! Delimited text: CSV, TSV and their kin.

use std::io::{BufReader, Bytes, Read};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::header::{self, Line, PREVIEW_ROWS};
use crate::base::cells::looks_like_a_value;
use crate::base::error::{Context, Error, Result};
use crate::base::schema::MAX_COLUMNS;
use crate::node::sources::Reading;
use crate::node::sources::sheet::Sheet;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A line added after the file. A quote left open swallows it, along with the rows before it.
const END_MARK: &[u8] = b"\n\x01\n";

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let reading = sheet.reading;
    let (delimiter, header) = layout(path, reading)?;
    header::apply(&header, header.number > 1, sheet)?;
    sheet.delimiter = Some(delimiter);
    let names = sheet.names.clone();
    let mut source = Rows::open(path, reading, delimiter)?;
    source.one_column = names.len() == 1;
    let mut record = ByteRecord::new();
    let (mut doubted, mut last) = (false, header.number);
    while let Some(line) = source.next(&mut record)? {
        if line <= header.number {
            continue;
        }
        if record.len() < names.len() || record.len() > header.cells.len() {
            return Err(Error::local(format!(
                "line {line} has {} cells, and the header on line {} has {}. Mend that line, and quote cells that hold the delimiter",
                record.len(),
                header.number,
                names.len()
            )));
        }
        if record
            .iter()
            .skip(names.len())
            .any(|cell| !cell.trim_ascii().is_empty())
        {
            return Err(header::unnamed(line));
        }
        if record
            .iter()
            .zip(&names)
            .all(|(cell, name)| text(cell, line).is_ok_and(|cell| cell == name))
        {
            return Err(header::repeated(line));
        }
        for (at, cell) in record.iter().take(names.len()).enumerate() {
            sheet.text(at, text(cell, line)?);
        }
        sheet.end_rows(1)?;
        last = line;
        let holds_rows = |cell: &[u8]| {
            cell.contains(&b'\n')
                && cell.iter().filter(|&&byte| byte == delimiter).count() + 1 >= names.len()
        };
        if !doubted && record.as_slice().contains(&b'\n') && record.iter().any(holds_rows) {
            tracing::warn!(
                "line {line} has a quoted cell that spans lines, and could hold whole rows. Check its quotes"
            );
            doubted = true;
        }
    }
    sheet.note_blank_lines(last - header.number);
    Ok(())
}

/// The delimiter that gives the widest steady rows, and the header under it.
fn layout(path: &Path, reading: &Reading) -> Result<(u8, Line)> {
    let candidates = match reading.delimiter {
        Some(delimiter) if delimiter.is_ascii() => vec![delimiter as u8],
        Some(_) => return Err(Error::local("`delimiter` must be one ASCII character")),
        None => DELIMITERS.to_vec(),
    };
    let (mut headless, mut fault) = (false, None);
    let mut best: Option<((bool, usize), u8, Line)> = None;
    for delimiter in candidates {
        let mut lines = match preview(path, reading, delimiter) {
            Ok(lines) => lines,
            // Under the wrong delimiter, quotes pair up wrongly.
            Err(_) if best.as_ref().is_some_and(|((wide, _), ..)| *wide) => continue,
            Err(error) => {
                fault = fault.or(Some(error));
                continue;
            }
        };
        let Some(at) = header::find(&lines, reading) else {
            // Under a name, `1,5` may be one number.
            let wide = || lines.iter().filter(|line| line.cells.len() > 1);
            let worded = wide()
                .filter(|line| !line.cells.iter().all(|cell| looks_like_a_value(cell)))
                .count();
            headless |= wide().count() == lines.len() || worded * 2 > lines.len();
            continue;
        };
        let width = lines[at].cells.len();
        let steady = lines[at..]
            .iter()
            .filter(|line| line.cells.len() == width)
            .count();
        let score = (width > 1, steady * MAX_COLUMNS + width);
        if best.as_ref().is_none_or(|(so_far, ..)| score > *so_far) {
            best = Some((score, delimiter, lines.swap_remove(at)));
        }
    }
    let starts_wide = best
        .as_ref()
        .is_some_and(|((wide, _), _, header)| *wide && header.number == 1);
    if let Some(error) = fault.filter(|_| !starts_wide) {
        return Err(error);
    }
    // Rows of values under one delimiter would pass for one column of text under another, and the first for its name.
    let (_, delimiter, header) = best
        .filter(|((wide, _), ..)| *wide || !headless)
        .ok_or_else(header::none)?;
    Ok((delimiter, header))
}

fn preview(path: &Path, reading: &Reading, delimiter: u8) -> Result<Vec<Line>> {
    let mut source = Rows::open(path, reading, delimiter)?;
    let mut record = ByteRecord::new();
    let mut lines = Vec::new();
    while lines.len() < PREVIEW_ROWS {
        let Some(number) = source.next(&mut record)? else {
            break;
        };
        if number >= reading.header_line.unwrap_or(0) {
            let cells = record
                .iter()
                .map(|cell| text(cell, number).map(String::from));
            lines.push(Line {
                number,
                cells: cells.collect::<Result<_>>()?,
            });
        }
    }
    Ok(lines)
}

/// The rows of a file that are not blank, each with its line number.
struct Rows {
    reader: Reader<Box<dyn Read>>,
    /// The same text again. The parser's own line count is off after CR and blank lines.
    echo: Bytes<BufReader<Box<dyn Read>>>,
    echoed: u64,
    previous: u8,
    line: u64,
    /// The last row as it was written.
    raw: Vec<u8>,
    one_column: bool,
}

impl Rows {
    fn open(path: &Path, reading: &Reading, delimiter: u8) -> Result<Self> {
        let mut parser = ReaderBuilder::new();
        parser
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true);
        let reader = parser.from_reader(decoded(path, reading)?);
        let echo = BufReader::new(decoded(path, reading)?).bytes();
        Ok(Self {
            reader,
            echo,
            echoed: 0,
            previous: 0,
            line: 1,
            raw: Vec::new(),
            one_column: false,
        })
    }

    /// Reads the next row, and gives the line on which it starts.
    fn next(&mut self, record: &mut ByteRecord) -> Result<Option<u64>> {
        while self
            .reader
            .read_byte_record(record)
            .context("cannot read the table")?
        {
            let mut start = None;
            self.raw.clear();
            let end = self.reader.position().byte();
            for byte in self.echo.by_ref().take((end - self.echoed) as usize) {
                let byte = byte.context("cannot read the table")?;
                match byte {
                    b'\n' if self.previous == b'\r' => {}
                    b'\n' | b'\r' => self.line += 1,
                    _ => start = start.or(Some(self.line)),
                }
                self.previous = byte;
                self.raw.push(byte);
            }
            self.echoed = end;
            let (line, content) = (start.unwrap_or(self.line), record.as_slice());
            if content.ends_with(END_MARK) {
                return Err(Error::local(format!(
                    "line {line} opens a quote that never closes"
                )));
            }
            if content.contains(&b'\n') && !record.iter().all(|cell| self.is_quoted_whole(cell)) {
                return Err(Error::local(format!(
                    "line {line} opens a quote that closes in the middle of a later cell; remove or double it"
                )));
            }
            // Programs quote a lone empty cell, to tell it from a blank line.
            let lone_null = self.one_column && self.raw.trim_ascii() == b"\"\"";
            if lone_null || (!content.trim_ascii().is_empty() && content != END_MARK.trim_ascii()) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Two stray quotes pair up, and swallow the rows between them. The parser lets text follow the second.
    fn is_quoted_whole(&self, cell: &[u8]) -> bool {
        let quoted = || format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\""));
        !cell.contains(&b'\n') || String::from_utf8_lossy(&self.raw).contains(&quoted())
    }
}

fn decoded(path: &Path, reading: &Reading) -> Result<Box<dyn Read>> {
    Ok(Box::new(super::decoded(path, reading)?.chain(END_MARK)))
}

fn text(cell: &[u8], line: u64) -> Result<&str> {
    match str::from_utf8(cell) {
        // The parser takes quotes for quotes only at the start of a cell, and people put a space after the comma.
        Ok(text) if !text.contains('\0') => {
            let quoted = text
                .strip_prefix(' ')
                .and_then(|text| text.trim().strip_prefix('"')?.strip_suffix('"'));
            Ok(quoted
                .filter(|inner| !inner.contains('"'))
                .unwrap_or(text)
                .trim())
        }
        _ => Err(super::not_utf8(line)),
    }
}

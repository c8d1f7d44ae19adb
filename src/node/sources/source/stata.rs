//! Stata's files. Each of its 27 missing values is null, and a labelled value is its number.

use std::path::Path;

use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::long_string_table::LongStringTable;
use dta::stata::dta::value::Value;
use dta::stata::dta::variable::Variable;
use dta::stata::dta::variable_type::VariableType;

use super::files;
use super::since_1960::{MILLISECONDS_PER_DAY, date};
use crate::base::error::{Context, Result};
use crate::base::schema::Kind;
use crate::node::sources::sheet::Sheet;

const UNREADABLE: &str = "cannot read the Stata file";

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let mut options = DtaReader::new();
    if let Some(encoding) = files::encoding(sheet.reading)? {
        options = options.encoding(encoding);
    }
    let file = files::open(path)?;
    sheet.room.check(files::size(&file)?)?;
    let reader = options.from_file(file).read_header().context(UNREADABLE)?;
    let header = reader.header();
    sheet.room.check_table(
        header.observation_count().max(1),
        header.variable_count() as usize * 2,
    )?;
    let mut reader = reader.read_schema().context(UNREADABLE)?;
    reader.skip_to_end().context(UNREADABLE)?;
    let mut records = reader.into_record_reader().context(UNREADABLE)?;
    let variables = records.schema().variables().to_vec();
    for variable in &variables {
        sheet.add_column(variable.name(), Some(kind(variable)))?;
    }
    // Long texts are stored after the rows.
    let mut long_texts = LongStringTable::for_reading();
    if variables
        .iter()
        .any(|own| own.variable_type() == VariableType::LongString)
    {
        let mut reader = records.seek_long_strings().context(UNREADABLE)?;
        reader
            .read_remaining_into(&mut long_texts)
            .context(UNREADABLE)?;
        records = reader.seek_records().context(UNREADABLE)?;
    }
    while let Some(record) = records.read_record().context(UNREADABLE)? {
        for (at, (value, variable)) in record.values().iter().zip(&variables).enumerate() {
            match (value, number(value), tick(variable)) {
                (Value::String(text), ..) => sheet.text(at, text),
                (Value::LongStringRef(place), ..) => {
                    let text = long_texts.get(place);
                    let bytes = text.as_ref().map(|text| text.data()).unwrap_or_default();
                    sheet.text(at, String::from_utf8_lossy(bytes).trim_end_matches('\0'));
                }
                (_, None, _) => sheet.text(at, ""),
                (_, Some(x), Some(tick)) => sheet.text(at, &date(x * tick)?),
                // In its own digits, a float of 70.1 is not 70.09999847.
                (Value::Float(_), Some(x), None) => sheet.digits(at, &(x as f32).to_string()),
                (_, Some(x), None) => sheet.number(at, x),
            }
        }
        sheet.end_rows(1)?;
    }
    Ok(())
}

fn kind(variable: &Variable) -> Kind {
    match variable.variable_type() {
        VariableType::FixedString(_) | VariableType::LongString => Kind::Text,
        _ if tick(variable).is_some() => Kind::Date,
        _ => Kind::Number,
    }
}

/// The milliseconds in each unit of a variable that is shown as a day or a time.
fn tick(variable: &Variable) -> Option<f64> {
    match variable.format().trim_start_matches(['%', '-']).as_bytes() {
        [b't', b'd', ..] | [b'd', ..] => Some(MILLISECONDS_PER_DAY),
        [b't', b'c' | b'C', ..] => Some(1.0),
        _ => None,
    }
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Byte(x) => x.present().map(f64::from),
        Value::Int(x) => x.present().map(f64::from),
        Value::Long(x) => x.present().map(f64::from),
        Value::Float(x) => x.present().map(f64::from),
        Value::Double(x) => x.present(),
        Value::String(_) | Value::LongStringRef(_) => None,
    }
}

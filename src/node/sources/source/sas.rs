//! SAS transport files, as surveys and clinical trials publish them. Each missing value is null.

use std::path::Path;

use sas_xport::sas::SasVariableType;
use sas_xport::sas::xport::{XportReader, XportValue, XportVariable};

use super::files;
use super::since_1960::{MILLISECONDS_PER_DAY, date};
use crate::base::error::{Context, Error, Result};
use crate::base::schema::Kind;
use crate::node::sources::sheet::Sheet;

const UNREADABLE: &str = "cannot read the SAS transport file";
/// A file is a whole number of cards, and does not say how many rows it has.
const CARD_BYTES: u64 = 80;
/// How the names of formats start, for those that show seconds as a time, and days as a day.
const TIME_FORMATS: &str = "DATETIME DATEAMPM E8601DT B8601DT IS8601DT E8601DN MDYAMPM NLDATM";
const DAY_FORMATS: &str = "DATE YYMM MMDDYY DDMMYY MMYY MONYY E8601DA B8601DA IS8601DA WORDDAT \
    WEEKDAT JULIAN NLDATE";

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let file = files::open(path)?;
    if !files::size(&file)?.is_multiple_of(CARD_BYTES) {
        return Err(Error::local(format!("{UNREADABLE}: it is cut short")));
    }
    let mut options = XportReader::options();
    if let Some(encoding) = files::encoding(sheet.reading)? {
        options.encoding(encoding);
    }
    let reader = options.from_file(file).context(UNREADABLE)?;
    let Some(mut table) = reader.next_dataset().context(UNREADABLE)? else {
        return Ok(());
    };
    let mut ticks = Vec::new();
    for variable in table.schema().variables() {
        let kind = match variable.value_type() {
            SasVariableType::Character => Kind::Text,
            _ if tick(variable).is_some() => Kind::Date,
            _ => Kind::Number,
        };
        sheet.add_column(variable.full_name(), Some(kind))?;
        ticks.push(tick(variable));
    }
    if ticks.is_empty() {
        return Ok(());
    }
    let unreadable = format!("{UNREADABLE} (if its text is not UTF-8, set `encoding`)");
    while let Some(record) = table.next_record().context(&unreadable)? {
        for (at, (value, tick)) in record.iter().zip(&ticks).enumerate() {
            match (value, tick) {
                (XportValue::Character(text), _) => sheet.text(at, text),
                (XportValue::Number(x), _) if x.is_nan() => sheet.text(at, ""),
                (XportValue::Number(x), Some(tick)) => sheet.text(at, &date(x * tick)?),
                (XportValue::Number(x), None) => sheet.number(at, *x),
            }
        }
        sheet.end_rows(1)?;
    }
    if table.next_dataset().context(UNREADABLE)?.is_some() {
        return Err(Error::local(
            "the file holds several tables; export one by itself",
        ));
    }
    Ok(())
}

/// The milliseconds in each unit of a variable that is shown as a day or a time.
fn tick(variable: &XportVariable) -> Option<f64> {
    let format = variable.full_format().to_uppercase();
    let is_among = |formats: &str| formats.split(' ').any(|start| format.starts_with(start));
    if is_among(TIME_FORMATS) {
        return Some(1000.0);
    }
    is_among(DAY_FORMATS).then_some(MILLISECONDS_PER_DAY)
}

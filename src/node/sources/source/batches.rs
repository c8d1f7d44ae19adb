//! Arrow's record batches, as Parquet and Arrow files give them, with the types that they declare.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, Schema, TimeUnit};
use chrono::{DateTime, FixedOffset, SecondsFormat};
use chrono_tz::Tz;

use crate::base::error::{Context, Error, Result};
use crate::base::schema::Kind;
use crate::node::sources::sheet::Sheet;

/// A batch is taken in slices of this many rows, so that the limits are checked often.
pub const SLICE_ROWS: usize = 8192;

pub fn add_columns(schema: &Schema, sheet: &mut Sheet) -> Result<()> {
    for field in schema.fields() {
        let name = field.name();
        if field.data_type().is_nested() {
            return Err(Error::local(format!(
                "column {name:?} is nested; flatten or remove it"
            )));
        }
        sheet.add_column(name, kind(field.data_type()))?;
    }
    Ok(())
}

pub fn add_rows(batch: &RecordBatch, sheet: &mut Sheet) -> Result<()> {
    for start in (0..batch.num_rows()).step_by(SLICE_ROWS) {
        let slice = batch.slice(start, SLICE_ROWS.min(batch.num_rows() - start));
        for (at, array) in slice.columns().iter().enumerate() {
            let added = add_cells(array, at, sheet);
            added.context(format_args!("cannot read column {:?}", sheet.names[at]))?;
        }
        sheet.end_rows(slice.num_rows())?;
    }
    Ok(())
}

fn kind(stored: &DataType) -> Option<Kind> {
    match stored {
        DataType::Null => None,
        DataType::Dictionary(_, values) => kind(values),
        DataType::Boolean => Some(Kind::Boolean),
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Some(Kind::Date),
        DataType::Duration(_) => Some(Kind::Number),
        _ if stored.is_numeric() => Some(Kind::Number),
        _ => Some(Kind::Text),
    }
}

fn add_cells(array: &ArrayRef, at: usize, sheet: &mut Sheet) -> Result<(), ArrowError> {
    let stored = array.data_type();
    match stored {
        DataType::Dictionary(_, values) if kind(values) != Some(Kind::Text) => {
            return add_cells(&cast(array, values)?, at, sheet);
        }
        DataType::Timestamp(unit, Some(zone)) => return add_zoned(array, *unit, zone, at, sheet),
        DataType::Duration(unit) => {
            let ticks = cast(array, &DataType::Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().iter();
            let seconds = ticks.map(|ticks| Some(ticks? as f64 / per_second(*unit) as f64));
            add_numbers(seconds, at, sheet);
            return Ok(());
        }
        DataType::FixedSizeBinary(_) => {
            add_bytes(array.as_fixed_size_binary().iter(), at, sheet);
            return Ok(());
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            add_bytes(
                cast(array, &DataType::BinaryView)?.as_binary_view().iter(),
                at,
                sheet,
            );
            return Ok(());
        }
        _ if stored.is_integer() || *stored == DataType::Float64 => {
            let doubles = cast(array, &DataType::Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>();
            if stored.is_floating() || doubles.values().iter().all(|x| x.abs() < 2f64.powi(53)) {
                add_numbers(doubles.iter(), at, sheet);
                return Ok(());
            }
        }
        _ => {}
    }
    let cells = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    let mut text = String::new();
    for row in 0..array.len() {
        text.clear();
        cells.value(row).write(&mut text)?;
        if stored.is_numeric() {
            sheet.digits(at, &text);
        } else {
            sheet.text(at, &text);
        }
    }
    Ok(())
}

fn add_numbers(numbers: impl Iterator<Item = Option<f64>>, at: usize, sheet: &mut Sheet) {
    for number in numbers {
        match number {
            Some(x) => sheet.number(at, x),
            None => sheet.text(at, ""),
        }
    }
}

/// Older writers store text as bytes. Other bytes, such as those of a UUID, are spelled in hex.
fn add_bytes<'a>(cells: impl Iterator<Item = Option<&'a [u8]>>, at: usize, sheet: &mut Sheet) {
    for bytes in cells.map(Option::unwrap_or_default) {
        let text = str::from_utf8(bytes).map(|text| text.trim_end_matches('\0'));
        match text {
            Ok(text) if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                sheet.text(at, text);
            }
            _ => sheet.text(at, &hex::encode(bytes)),
        }
    }
}

/// Each instant as the clocks of its zone showed it, so that its day is the source's own.
fn add_zoned(
    array: &ArrayRef,
    unit: TimeUnit,
    zone: &str,
    at: usize,
    sheet: &mut Sheet,
) -> Result<(), ArrowError> {
    let zone = Zone::parse(zone)
        .ok_or_else(|| ArrowError::ParseError(format!("its time zone {zone:?} is unknown")))?;
    let per_second = per_second(unit);
    for ticks in cast(array, &DataType::Int64)?.as_primitive::<Int64Type>() {
        let Some(ticks) = ticks else {
            sheet.text(at, "");
            continue;
        };
        let nanoseconds = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
        let instant = DateTime::from_timestamp(ticks.div_euclid(per_second), nanoseconds as u32)
            .ok_or_else(|| ArrowError::CastError("a time is out of range".into()))?;
        let local = match zone {
            Zone::Named(zone) => instant.with_timezone(&zone).fixed_offset(),
            Zone::Fixed(offset) => instant.with_timezone(&offset),
        };
        sheet.text(at, &local.to_rfc3339_opts(SecondsFormat::AutoSi, true));
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    fn parse(name: &str) -> Option<Self> {
        let named = name.parse().ok().map(Self::Named);
        named.or_else(|| name.parse().ok().map(Self::Fixed))
    }
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

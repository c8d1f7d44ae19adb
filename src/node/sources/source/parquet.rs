//! Parquet, one batch at a time.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{ArrowError, DataType};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use crate::base::error::{Context, Error, Result};
use crate::node::sources::sheet::Sheet;

const BATCH_ROWS: usize = 8192;

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let doing = "cannot read the Parquet file";
    // Parquet's own types say all that is needed. The writer's hints would add dictionaries and named zones.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let file = ParquetRecordBatchReaderBuilder::try_new_with_options(super::open(path)?, options)
        .context(doing)?;
    for field in file.schema().fields() {
        if field.data_type().is_nested() {
            return Err(Error::local(format!(
                "column `{}` is nested; flatten or remove it",
                field.name()
            )));
        }
        sheet.add_column(field.name())?;
    }
    for batch in file.with_batch_size(BATCH_ROWS).build().context(doing)? {
        let batch = batch.context(doing)?;
        for (at, array) in batch.columns().iter().enumerate() {
            add(array, at, sheet)
                .context(format_args!("cannot read column `{}`", sheet.names[at]))?;
        }
        sheet.end_rows(batch.num_rows())?;
    }
    Ok(())
}

fn add(array: &ArrayRef, at: usize, sheet: &mut Sheet) -> Result<(), ArrowError> {
    let kind = array.data_type();
    if kind.is_integer() || *kind == DataType::Float64 {
        let doubles = cast(array, &DataType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>();
        if kind.is_floating() || doubles.values().iter().all(|x| x.abs() < 2f64.powi(53)) {
            for cell in doubles {
                match cell {
                    Some(x) => sheet.number(at, x),
                    None => sheet.text(at, ""),
                }
            }
            return Ok(());
        }
    }
    let array = match kind {
        DataType::Timestamp(unit, Some(_)) => {
            let in_utc = DataType::Timestamp(*unit, Some("+00:00".into()));
            make_array(array.to_data().into_builder().data_type(in_utc).build()?)
        }
        // Older writers store text as bytes.
        DataType::Binary => cast_with_options(
            array,
            &DataType::Utf8,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )?,
        _ => Arc::clone(array),
    };
    let (cells, mut text) = (
        ArrayFormatter::try_new(&array, &FormatOptions::new())?,
        String::new(),
    );
    for row in 0..array.len() {
        text.clear();
        cells.value(row).write(&mut text)?;
        if kind.is_numeric() {
            sheet.digits(at, &text)
        } else {
            sheet.text(at, &text)
        }
    }
    Ok(())
}

//! Parquet, one batch at a time.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;

use super::batches::{self, SLICE_ROWS};
use super::files;
use crate::base::error::{Context, Result};
use crate::node::sources::sheet::Sheet;

const UNREADABLE: &str = "cannot read the Parquet file";

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let file = files::open(path)?;
    let found = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).context(UNREADABLE)?;
    batches::add_columns(found.schema(), sheet)?;
    let mut rows = 0u64;
    for group in found.metadata().row_groups() {
        rows = rows.saturating_add(group.num_rows().unsigned_abs());
        sheet.room.check(group.total_byte_size().unsigned_abs())?;
    }
    sheet.room.check_table(rows, sheet.names.len())?;
    let written = written_schema(&found);
    let mut fields = Vec::new();
    for (at, field) in found.schema().fields().iter().enumerate() {
        let physical = found.parquet_schema().column(at).physical_type();
        let written = written.as_ref().and_then(|schema| schema.fields().get(at));
        let wanted = wanted(
            field.data_type(),
            physical,
            written.map(|own| own.data_type()),
        );
        fields.push(field.as_ref().clone().with_data_type(wanted));
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
        .and_then(|builder| builder.with_batch_size(SLICE_ROWS).build())
        .context(UNREADABLE)?;
    for batch in reader {
        batches::add_rows(&batch.context(UNREADABLE)?, sheet)?;
    }
    Ok(())
}

/// The type in which a column is read.
fn wanted(found: &DataType, physical: Type, written: Option<&DataType>) -> DataType {
    match (found, written) {
        // In nanoseconds, a date after 2262 wraps around.
        (DataType::Timestamp(_, zone), _) if physical == Type::INT96 => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        // The library drops the writer's zone where Parquet stores another unit than the writer's.
        (DataType::Timestamp(unit, Some(_)), Some(DataType::Timestamp(_, Some(zone)))) => {
            DataType::Timestamp(*unit, Some(Arc::clone(zone)))
        }
        (DataType::Dictionary(_, values), _) => wanted(values, physical, None),
        // A view copies no text, however many rows repeat it.
        (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
        (DataType::Binary | DataType::LargeBinary, _) => DataType::BinaryView,
        _ => found.clone(),
    }
}

/// The Arrow schema that the writer left in the file.
fn written_schema(found: &ArrowReaderMetadata) -> Option<Schema> {
    use base64::Engine;
    let entries = found.metadata().file_metadata().key_value_metadata()?;
    let entry = entries
        .iter()
        .find(|entry| entry.key == ARROW_SCHEMA_META_KEY)?;
    let bytes = base64::prelude::BASE64_STANDARD
        .decode(entry.value.as_ref()?)
        .ok()?;
    arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes).ok()
}

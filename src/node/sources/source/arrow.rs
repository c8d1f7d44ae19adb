//! Arrow's own files and streams, which are also called Feather.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};

use super::{batches, files};
use crate::base::error::{Context, Error, Result};
use crate::node::sources::limits::Room;
use crate::node::sources::sheet::Sheet;

const UNREADABLE: &str = "cannot read the Arrow file";
const FILE_START: &[u8] = b"ARROW1\0\0";
/// Each message starts with this word, and then the length of its header.
const MESSAGE_MARK: i32 = -1;

pub fn read(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let file = files::open(path)?;
    let is_stream = !files::start(path)?.starts_with(FILE_START);
    let first = if is_stream { 0 } else { FILE_START.len() };
    let rows = measure(&file, first as u64, sheet.room)?;
    let file = BufReader::new(file);
    let reader: Box<dyn RecordBatchReader> = if is_stream {
        Box::new(StreamReader::try_new(file, None).context(UNREADABLE)?)
    } else {
        Box::new(FileReader::try_new(file, None).context(UNREADABLE)?)
    };
    batches::add_columns(&reader.schema(), sheet)?;
    sheet.room.check_table(rows, sheet.names.len())?;
    for batch in reader {
        batches::add_rows(&batch.context(UNREADABLE)?, sheet)?;
    }
    Ok(())
}

/// Counts the rows from the messages' headers, and checks that each message fits once unpacked.
/// The library takes whatever memory a header asks for.
fn measure(file: &File, mut at: u64, room: Room) -> Result<u64> {
    let size = files::size(file)?;
    while i32::from_le_bytes(bytes_at(file, at)?) == 0 {
        at += 4;
    }
    let mut rows = 0u64;
    while at < size {
        let is_marked = i32::from_le_bytes(bytes_at(file, at)?) == MESSAGE_MARK;
        at += if is_marked { 4 } else { 0 };
        let length = u64::from(u32::from_le_bytes(bytes_at(file, at)?));
        if length == 0 {
            break;
        }
        let body = at + 4 + length;
        if body > size {
            return Err(Error::local(format!("{UNREADABLE}: it is cut short")));
        }
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, at + 4)
            .context(UNREADABLE)?;
        let message = arrow_ipc::root_as_message(&header).context(UNREADABLE)?;
        let batch = message.header_as_record_batch();
        rows = rows.saturating_add(batch.map_or(0, |batch| batch.length().unsigned_abs()));
        room.check_table(rows, 1)?;
        let mut bytes = message.bodyLength().unsigned_abs();
        at = body.saturating_add(bytes);
        let batch = batch.or_else(|| message.header_as_dictionary_batch()?.data());
        let packed = batch.filter(|batch| batch.compression().is_some());
        for buffer in packed
            .and_then(|batch| batch.buffers())
            .into_iter()
            .flatten()
        {
            if buffer.length() > 0 {
                // A packed buffer starts with its full length, or with -1 if it is stored as it is.
                let start = body.saturating_add(buffer.offset().unsigned_abs());
                let full = i64::from_le_bytes(bytes_at(file, start)?);
                bytes = bytes.saturating_add(full.unsigned_abs());
            }
        }
        room.check(bytes.saturating_mul(2))?;
    }
    Ok(rows)
}

fn bytes_at<const N: usize>(file: &File, at: u64) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, at).context(UNREADABLE)?;
    Ok(bytes)
}

//! What a module reads: a header line, then its rows in one of two encodings.
//! `docs/webassembly.md` defines both.

use bytes::Bytes;
use serde_json::{Map, json};

use crate::base::logic::Encoding;
use crate::base::util::json_text;
use crate::node::table::{Frame, FrameValues};

const VERSION: u32 = 1;
const NULL_LENGTH: u32 = u32::MAX;

/// Above the longest header: the column names, their types and the inputs.
const HEADER_ROOM: usize = 512 << 10;

/// Encoded rows, with room before them for a header, so that no run has to copy them.
pub struct Input {
    start_of_header: String,
    bytes: Vec<u8>,
    encoding: Encoding,
}

impl Input {
    pub fn new(frame: Frame, encoding: Encoding) -> Self {
        let columns: Vec<_> = frame
            .columns
            .iter()
            .map(|(name, kind, _)| json!({ "name": name, "type": kind }))
            .collect();
        let format = json_text(&encoding);
        let columns = json_text(&columns);
        let rows = frame.rows;
        let start_of_header = format!(
            r#"{{"version":{VERSION},"encoding":{format},"rows":{rows},"columns":{columns}"#
        );
        let mut bytes = vec![0; HEADER_ROOM];
        match encoding {
            Encoding::Jsonl => {
                for row in 0..rows {
                    line(&frame, row, &mut bytes);
                }
            }
            Encoding::Columns => {
                for (.., values) in frame.columns {
                    column(values, &mut bytes);
                }
            }
        }
        Self {
            start_of_header,
            bytes,
            encoding,
        }
    }

    pub fn with_inputs(mut self, inputs: &str) -> Option<Bytes> {
        let mut header = format!(r#"{},"inputs":{inputs}}}"#, self.start_of_header).into_bytes();
        if self.encoding == Encoding::Columns {
            // Spaces put the first value on a multiple of eight, to be read in place.
            header.resize((header.len() + 1).next_multiple_of(8) - 1, b' ');
        }
        header.push(b'\n');
        let start = HEADER_ROOM.checked_sub(header.len())?;
        self.bytes[start..HEADER_ROOM].copy_from_slice(&header);
        Some(Bytes::from(self.bytes).slice(start..))
    }
}

fn line(frame: &Frame, row: usize, bytes: &mut Vec<u8>) {
    let mut cells = Map::new();
    for (name, kind, values) in &frame.columns {
        cells.insert(name.clone(), values.scalar(*kind, row).json());
    }
    bytes.extend(json_text(&cells).bytes());
    bytes.push(b'\n');
}

fn column(values: FrameValues, bytes: &mut Vec<u8>) {
    match values {
        FrameValues::Numbers(doubles) => bytes.extend(doubles),
        FrameValues::Texts { codes, distinct } => {
            for code in codes {
                let text = (code as usize).checked_sub(1).map(|at| &distinct[at]);
                bytes.extend(
                    text.map_or(NULL_LENGTH, |text| text.len() as u32)
                        .to_le_bytes(),
                );
                bytes.extend(text.map_or(&[][..], String::as_bytes));
            }
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
    }
}

//! What a module reads: a header line, then its rows in one of two encodings. `docs/webassembly.md` defines both.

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
        let (format, columns, rows) = (json_text(&encoding), json_text(&columns), frame.rows);
        let start_of_header = format!(
            r#"{{"version":{VERSION},"encoding":{format},"rows":{rows},"columns":{columns}"#
        );
        let mut bytes = vec![0; HEADER_ROOM];
        match encoding {
            Encoding::Jsonl => (0..rows).for_each(|row| {
                let cell = |(name, kind, values): &(String, _, FrameValues)| {
                    (name.clone(), values.scalar(*kind, row).json())
                };
                bytes.extend(
                    json_text(&frame.columns.iter().map(cell).collect::<Map<_, _>>())
                        .bytes()
                        .chain([b'\n']),
                );
            }),
            Encoding::Columns => frame
                .columns
                .into_iter()
                .for_each(|(.., values)| column(values, &mut bytes)),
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
            // Spaces put the first value on a multiple of eight, so that a guest can read doubles in place.
            header.resize((header.len() + 1).next_multiple_of(8) - 1, b' ');
        }
        header.push(b'\n');
        let start = HEADER_ROOM.checked_sub(header.len())?;
        self.bytes[start..HEADER_ROOM].copy_from_slice(&header);
        Some(Bytes::from(self.bytes).slice(start..))
    }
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

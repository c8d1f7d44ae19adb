//! Entries as a steward exports them: flat JSON objects, or lines of CSV.

use serde_json::{Value, json};

use super::entry::{Hashed, Kept};
use crate::base::spreadsheet::csv_lines;
use crate::base::util::{json_text, time_text};

pub const CSV_COLUMNS: [&str; 14] = [
    "seq",
    "time",
    "kind",
    "outcome",
    "agent",
    "client_id",
    "dataset",
    "tool",
    "image_id",
    "columns",
    "epsilon",
    "output_hash",
    "detail",
    "hash",
];

/// A header, and a line for each entry that was [`listed`].
pub fn csv(entries: &[Value]) -> String {
    let rows = entries
        .iter()
        .map(|entry| CSV_COLUMNS.map(|key| cell(entry, key).into()));
    csv_lines(&CSV_COLUMNS, rows.map(Vec::from))
}

pub fn cell(entry: &Value, key: &str) -> String {
    match &entry[key] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(names) => names
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" "),
        other => json_text(other),
    }
}

pub fn listed(Hashed { entry, hash, .. }: &Hashed) -> Value {
    let event = &entry.event;
    let answer = event.answer.as_ref();
    json!({
        "seq": entry.seq,
        "time": time_text(entry.ts),
        "ts": entry.ts,
        "kind": event.kind,
        "outcome": event.outcome,
        "agent": event.agent,
        "account": event.account(),
        "client_id": event.client.as_ref().map(|client| &client.client_id),
        "dataset": event.dataset,
        "tool": event.tool,
        "image_id": event.image_id,
        "ran": event.ran,
        "columns": event.columns,
        "epsilon": event.epsilon,
        "rows_hash": event.rows_hash,
        "logic": event.logic.as_ref().map(text_or_file),
        "terms": event.terms.as_ref().map(text_or_file),
        "output": answer.map(|answer| text_or_file(&answer.output)),
        "output_hash": answer.map(|answer| &answer.journal["output_hash"]),
        "detail": event.detail,
        "hash": hash,
    })
}

fn text_or_file(kept: &Kept) -> Value {
    match kept {
        Kept::Text(text) => json!(text),
        Kept::File(name) => json!({ "file": format!("kept/{name}") }),
    }
}

//! Results as CSV. Text from a table or a peer stays text in a spreadsheet.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::base::util::{json_text, printable};

/// What starts a formula. Some spreadsheets take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// One line for each row, with nested values under dotted names, and intervals as `.low` and
/// `.high`.
pub fn csv(value: &Value, intervals: Option<&Value>) -> String {
    let spans = intervals.unwrap_or(&Value::Null);
    let rows: Vec<_> = match value {
        Value::Array(rows) => rows
            .iter()
            .enumerate()
            .map(|(at, row)| flat_row(row, &spans[at]))
            .collect(),
        row => vec![flat_row(row, spans)],
    };
    if rows.is_empty() {
        return String::new();
    }
    let header = distinct(rows.iter().flat_map(Map::keys).map(String::as_str));
    let lines = rows.iter().map(|row| {
        let cells = header.iter().map(|name| row.get(*name));
        cells
            .map(|cell| cell.cloned().unwrap_or_default())
            .collect()
    });
    csv_lines(&header, lines)
}

pub fn csv_lines(header: &[&str], rows: impl Iterator<Item = Vec<Value>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail, and every row has the header's width.
    _ = writer.write_record(header.iter().map(|name| inert(name)));
    for row in rows {
        _ = writer.write_record(row.iter().map(field));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

/// `names` in their order, each once.
pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

fn field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        Value::Number(_) | Value::Bool(_) => json_text(value),
        Value::Array(_) | Value::Object(_) => inert(&json_text(value)),
    }
}

/// Text in which a spreadsheet will find no formula. Where decimals have a comma it splits lines at
/// semicolons, whatever our quotes say, so each part between two may become a cell.
fn inert(text: &str) -> String {
    let text = printable(text);
    let mut parts = Vec::new();
    for part in text.split(';') {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let mark = if start.starts_with(FORMULA_STARTS) {
            "'"
        } else {
            ""
        };
        parts.push(format!("{mark}{part}"));
    }
    parts.join(";")
}

fn flat_row(row: &Value, spans: &Value) -> Map<String, Value> {
    let name = if row.is_object() { "" } else { "value" };
    let mut cells = Map::new();
    flatten(name, row, spans, &mut cells);
    cells
}

fn flatten(name: &str, value: &Value, span: &Value, cells: &mut Map<String, Value>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(&dotted(name, key), value, &span[key], cells);
            }
        }
        Value::Array(items) => {
            for (at, value) in items.iter().enumerate() {
                flatten(&dotted(name, &at.to_string()), value, &span[at], cells);
            }
        }
        _ => {
            put(name.into(), value, cells);
            if let Some([low, high]) = span.as_array().map(Vec::as_slice) {
                put(dotted(name, "low"), low, cells);
                put(dotted(name, "high"), high, cells);
            }
        }
    }
}

fn dotted(name: &str, key: &str) -> String {
    if name.is_empty() {
        key.to_owned()
    } else {
        format!("{name}.{key}")
    }
}

/// A key with a dot in it can meet a nested one. Neither may hide the other.
fn put(mut name: String, value: &Value, cells: &mut Map<String, Value>) {
    while cells.contains_key(&name) {
        name.push('_');
    }
    cells.insert(name, value.clone());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn csv_keeps_every_digit_and_defuses_formulas() {
        let rows =
            json!([{ "=k": "=cmd()", "x": -117.63331139400017, "a.b": 1, "a": { "b": "p,q" } }]);
        let spans = json!([{ "x": [-200, 0] }]);
        assert_eq!(
            csv(&rows, Some(&spans)),
            "'=k,x,x.low,x.high,a.b,a.b_\n'=cmd(),-117.63331139400017,-200,0,1,\"p,q\"\n"
        );
    }

    #[test]
    fn no_formula_starts_after_a_semicolon_either() {
        for (text, shown) in [
            ("a;=1+1", "a;'=1+1"),
            ("a; @x;b;-2", "a;' @x;b;'-2"),
            ("a;\"=1\"", "a;'\"=1\""),
            ("a\t=1\r\n=2", "a\\t=1\\r\\n=2"),
            ("＝1", "'＝1"),
            ("a;b-c", "a;b-c"),
        ] {
            assert_eq!(field(&text.into()), shown);
        }
        assert_eq!(field(&json!({ "k": ";=1" })), r#"{"k":";'=1"}"#);
        assert_eq!(field(&json!(-1)), "-1");
    }
}

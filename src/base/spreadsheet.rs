//! Results as CSV. Text from a table or a peer stays text in a spreadsheet.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::base::tidy;
use crate::base::util::{json_text, printable};

/// What starts a formula. Some spreadsheets take the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A result as a tidy table.
pub fn csv(value: &Value, intervals: Option<&Value>) -> String {
    let rows = tidy::rows(value, intervals);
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
    fn a_histogram_a_fit_and_a_curve_have_a_line_for_each_bin_term_and_time() {
        let bins = json!({ "edges": [0, 10], "counts": [40], "below": 0, "above": null });
        assert_eq!(
            csv(
                &json!([{ "sex": 1, "h": bins, "_incomplete": ["a", "b"] }]),
                None
            ),
            "sex,_incomplete,metric,from,to,count\n1,\"a, b\",h,,0,0\n1,\"a, b\",h,0,10,40\n\
             1,\"a, b\",h,10,,\n"
        );
        let terms = json!([{ "term": "a", "estimate": 1 }, { "term": "b", "estimate": 2 }]);
        assert_eq!(
            csv(&json!({ "n": 9, "terms": terms }), None),
            "n,term,estimate\n9,a,1\n9,b,2\n"
        );
        let curve = json!({ "group": "x", "points": [{ "time": 1 }, { "time": 2 }] });
        assert_eq!(
            csv(&json!({ "curves": [curve], "logrank": { "p": 0.5 } }), None),
            "logrank.p,group,time\n0.5,x,1\n0.5,x,2\n"
        );
        assert_eq!(
            csv(&json!({ "men": { "n": 5 }, "women": { "n": 6 } }), None),
            "key,n\nmen,5\nwomen,6\n"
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

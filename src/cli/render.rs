//! Results for people and for spreadsheets. Text from a table or a peer stays text in both.

use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use crate::base::util::{json_text, number_text, printable};

const BAR_WIDTH: f64 = 40.0;

/// A result as aligned tables, with bars for a histogram and coefficients for a fit.
pub fn result(value: &Value, intervals: Option<&Value>) -> String {
    let spans = intervals.unwrap_or(&Value::Null);
    let (summary, rows) = match value {
        Value::Object(fields) if !fields.is_empty() => {
            let line =
                |(key, value): (&String, &Value)| vec![key.clone(), cell(value, &spans[key])];
            let lines = fields
                .iter()
                .filter(|(_, value)| figure(value, &Value::Null).is_none())
                .map(line)
                .collect();
            (aligned(&[], lines), vec![(fields, spans)])
        }
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_object) => {
            let rows: Vec<_> = items
                .iter()
                .enumerate()
                .filter_map(|(at, row)| Some((row.as_object()?, &spans[at])))
                .collect();
            let plain = rows
                .iter()
                .flat_map(|(row, _)| row.iter())
                .filter(|(_, value)| figure(value, &Value::Null).is_none());
            let header = distinct(plain.map(|(key, _)| key.as_str()));
            let line = |(row, spans): &(&Map<_, _>, &Value)| {
                let shown = |key: &&str| match row.get(*key) {
                    Some(value) if figure(value, &Value::Null).is_some() => "(below)".into(),
                    other => other.map_or(String::new(), |value| cell(value, &spans[key])),
                };
                header.iter().map(shown).collect()
            };
            (aligned(&header, rows.iter().map(line).collect()), rows)
        }
        other => return printable(&cell(other, spans)) + "\n",
    };
    let figures = rows.iter().flat_map(|(row, spans)| {
        let label = row
            .iter()
            .filter(|(_, value)| !value.is_object())
            .map(|(key, value)| format!("{key} {}", cell(value, &Value::Null)));
        let label = if value.is_array() {
            format!(" ({})", label.collect::<Vec<_>>().join(", "))
        } else {
            String::new()
        };
        row.iter().filter_map(move |(key, value)| {
            Some(format!(
                "{}\n{}",
                printable(&format!("{key}{label}")),
                figure(value, &spans[key])?
            ))
        })
    });
    let parts: Vec<_> = [summary]
        .into_iter()
        .filter(|summary| !summary.is_empty())
        .chain(figures)
        .collect();
    parts.join("\n")
}

/// One line for each row, with nested values under dotted names, and intervals as `.low` and `.high`.
pub fn csv(value: &Value, intervals: Option<&Value>) -> String {
    let spans = intervals.unwrap_or(&Value::Null);
    let flat = |row: &Value, spans: &Value| {
        let mut cells = Map::new();
        flatten(
            if row.is_object() { "" } else { "value" },
            row,
            spans,
            &mut cells,
        );
        cells
    };
    let rows: Vec<_> = match value {
        Value::Array(rows) => rows
            .iter()
            .enumerate()
            .map(|(at, row)| flat(row, &spans[at]))
            .collect(),
        row => vec![flat(row, spans)],
    };
    if rows.is_empty() {
        return String::new();
    }
    let header = distinct(rows.iter().flat_map(Map::keys).map(String::as_str));
    csv_lines(
        &header,
        rows.iter().map(|row| {
            header
                .iter()
                .map(|name| row.get(*name).cloned().unwrap_or_default())
                .collect()
        }),
    )
}

pub fn csv_lines(header: &[&str], rows: impl Iterator<Item = Vec<Value>>) -> String {
    let field = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => inert(text),
        other => json_text(other),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail, and every row has the header's width.
    _ = writer.write_record(header.iter().map(|name| inert(name)));
    rows.for_each(|row| _ = writer.write_record(row.iter().map(field)));
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

/// Columns of numbers stand to the right, others to the left. Columns with no value are left out.
pub fn aligned(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let head = (!header.is_empty()).then(|| {
        header
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>()
    });
    let body = usize::from(head.is_some());
    let rows: Vec<Vec<_>> = head
        .iter()
        .chain(&rows)
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let mut lines = vec![String::new(); rows.len()];
    for at in 0..rows.first().map_or(0, Vec::len) {
        let cells = || rows[body..].iter().map(|row| &row[at]);
        if cells().all(String::is_empty) {
            continue;
        }
        let numeric = cells().all(|cell| cell.parse::<f64>().is_ok() || cell == "null");
        let width = rows.iter().map(|row| row[at].width()).max().unwrap_or(0);
        for (line, row) in lines.iter_mut().zip(&rows) {
            let (cell, gap) = (&row[at], " ".repeat(width - row[at].width()));
            *line += &if numeric {
                format!("{gap}{cell}  ")
            } else {
                format!("{cell}{gap}  ")
            };
        }
    }
    lines
        .iter()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

fn cell(value: &Value, span: &Value) -> String {
    let number = |value: &Value| value.as_f64().map_or("null".into(), short);
    match (value, span.as_array().map(Vec::as_slice)) {
        (Value::Number(_), Some([low, high])) => {
            format!(
                "{} (95%: {} to {})",
                number(value),
                number(low),
                number(high)
            )
        }
        (Value::Number(_), _) => number(value),
        (Value::String(text), _) => text.clone(),
        _ => json_text(value),
    }
}

/// Four decimals, or more where that shows fewer than five digits. `--json` and `--csv` have every digit.
fn short(x: f64) -> String {
    let text = if x.abs() >= 1.0 {
        format!("{x:.4}")
    } else {
        format!("{x:.4e}")
    };
    number_text(text.parse().unwrap_or(x))
}

fn figure(value: &Value, spans: &Value) -> Option<String> {
    let keys: Vec<_> = value.as_object()?.keys().map(String::as_str).collect();
    match keys[..] {
        ["edges", "counts", "below", "above"] => histogram(value, spans),
        ["n", "coefficients"]
        | ["n", "coefficients", "standard_errors", "deviance"]
        | [
            "n",
            "coefficients",
            "standard_errors",
            "deviance",
            "dropped",
        ] => fit(value, spans),
        _ => None,
    }
}

fn histogram(value: &Value, spans: &Value) -> Option<String> {
    let edges: Vec<_> = value["edges"]
        .as_array()?
        .iter()
        .map(|edge| cell(edge, &Value::Null))
        .collect();
    let counts = value["counts"]
        .as_array()
        .filter(|counts| counts.len() + 1 == edges.len())?;
    let inner = counts.iter().enumerate().map(|(at, count)| {
        (
            format!("{} to {}", edges[at], edges[at + 1]),
            count,
            &spans["counts"][at],
        )
    });
    let outer = |side: &str, edge: &str| {
        (value[side] != 0).then(|| (format!("{side} {edge}"), &value[side], &spans[side]))
    };
    let bins: Vec<_> = outer("below", &edges[0])
        .into_iter()
        .chain(inner)
        .chain(outer("above", edges.last()?))
        .collect();
    let tallest = bins
        .iter()
        .filter_map(|(_, count, _)| count.as_f64())
        .fold(1.0, f64::max);
    let line = |(range, count, span): (String, &Value, &Value)| {
        let bar = |count: f64| "█".repeat((count / tallest * BAR_WIDTH).ceil() as usize);
        vec![
            range,
            cell(count, span),
            count.as_f64().map_or("(withheld)".into(), bar),
        ]
    };
    Some(aligned(&[], bins.into_iter().map(line).collect()))
}

fn fit(value: &Value, spans: &Value) -> Option<String> {
    let line = |(term, coefficient): (&String, &Value)| {
        let error = value["standard_errors"]
            .get(term)
            .map_or(String::new(), |error| cell(error, &Value::Null));
        vec![
            term.clone(),
            cell(coefficient, &spans["coefficients"][term]),
            error,
        ]
    };
    let table = aligned(
        &["term", "coefficient", "standard error"],
        value["coefficients"]
            .as_object()?
            .iter()
            .map(line)
            .collect(),
    );
    let deviance = value.get("deviance").map_or(String::new(), |deviance| {
        format!(", deviance {}", cell(deviance, &Value::Null))
    });
    let dropped = value.get("dropped").map_or(String::new(), |rows| {
        format!(", dropped {}", cell(rows, &Value::Null))
    });
    Some(format!(
        "{table}{}\n",
        printable(&format!(
            "n {}{dropped}{deviance}",
            cell(&value["n"], &spans["n"])
        ))
    ))
}

fn flatten(name: &str, value: &Value, span: &Value, cells: &mut Map<String, Value>) {
    let inner = |key: &str| {
        if name.is_empty() {
            key.to_owned()
        } else {
            format!("{name}.{key}")
        }
    };
    match (value, span.as_array().map(Vec::as_slice)) {
        (Value::Object(fields), _) => fields
            .iter()
            .for_each(|(key, value)| flatten(&inner(key), value, &span[key], cells)),
        (Value::Array(items), _) => {
            items
                .iter()
                .enumerate()
                .for_each(|(at, value)| flatten(&inner(&at.to_string()), value, &span[at], cells));
        }
        (_, Some([low, high])) => {
            [
                (name.into(), value),
                (inner("low"), low),
                (inner("high"), high),
            ]
            .into_iter()
            .for_each(|(name, value)| put(name, value, cells));
        }
        _ => put(name.into(), value, cells),
    }
}

/// A key with a dot in it can meet a nested one. Neither may hide the other.
fn put(mut name: String, value: &Value, cells: &mut Map<String, Value>) {
    while cells.contains_key(&name) {
        name.push('_');
    }
    cells.insert(name, value.clone());
}

/// Text that a spreadsheet will not take for a formula.
fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_aligned_and_their_text_cannot_steer_a_terminal() {
        let rows = json!([{ "ward": "东区", "n": 7, "age": 54.29714 }, { "ward": "\u{1b}[2J", "n": 120, "age": null }]);
        assert_eq!(
            result(&rows, None),
            "ward         n      age\n东区         7  54.2971\n\\u{1b}[2J  120     null\n"
        );
    }

    #[test]
    fn a_histogram_is_bars_and_a_fit_is_coefficients() {
        let shown = result(
            &json!({
                "h": { "edges": [0, 10, 20], "counts": [40, null], "below": 0, "above": 10 },
                "f": { "n": 9, "coefficients": { "intercept": 0.000123456 }, "standard_errors": { "intercept": 2 }, "deviance": 3 },
            }),
            None,
        );
        assert!(
            shown.contains(&format!("above 20    10  {}\n", "█".repeat(10)))
                && shown.contains("(withheld)"),
            "{shown}"
        );
        assert!(
            shown.contains("intercept   0.00012346               2\nn 9, deviance 3"),
            "{shown}"
        );
    }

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
}

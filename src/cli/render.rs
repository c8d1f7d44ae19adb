//! Results for people, as aligned tables. Text from a table or a peer cannot steer the terminal.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Map, Value};

use crate::agent::paper::{self, Grid};
use crate::base::spreadsheet::distinct;
use crate::base::tidy;
use crate::base::util::{json_text, number_text, printable};
use crate::stats::CAPPED;

const BAR_WIDTH: f64 = 40.0;
const COLUMN_GAP: u16 = 2;

/// One object of a result, with its intervals.
struct Row<'a> {
    fields: &'a Map<String, Value>,
    spans: &'a Value,
}

/// One bar of a histogram.
struct Bin<'a> {
    range: String,
    count: &'a Value,
    span: &'a Value,
}

/// A result as aligned tables, with bars for a histogram and coefficients for a fit.
pub fn result(value: &Value, intervals: Option<&Value>) -> String {
    if tidy::is_table1(value) {
        let Grid { header, lines } = paper::table1(value);
        return aligned(&Vec::from_iter(header.iter().map(String::as_str)), lines);
    }
    let spans = intervals.unwrap_or(&Value::Null);
    let capped = match spans {
        Value::Array(rows) => rows.iter().map(|row| row.get(CAPPED).cloned()).collect(),
        row => row.get(CAPPED).cloned(),
    };
    let mut text = with_spans(value, spans);
    if let Some(capped) = capped.filter(|capped| *capped != Value::Array(Vec::new())) {
        text += "\nFor the rows within the cap on one person's rows:\n";
        text += &with_spans(value, &capped);
    }
    text
}

fn with_spans(value: &Value, spans: &Value) -> String {
    let mut parts = Vec::new();
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let row = Row { fields, spans };
            parts.push(row.list());
            parts.extend(row.figures(""));
        }
        Value::Array(items) if tidy::is_list(value) => {
            let objects = items.iter().filter_map(Value::as_object).enumerate();
            let rows: Vec<_> = objects
                .map(|(at, fields)| Row {
                    fields,
                    spans: &spans[at],
                })
                .collect();
            let header = distinct(rows.iter().flat_map(Row::plain_keys));
            let lines = rows.iter().map(|row| row.line(&header)).collect();
            parts.push(aligned(&header, lines));
            for row in &rows {
                parts.extend(row.figures(&row.label()));
            }
        }
        other => return printable(&cell(other, spans)) + "\n",
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// A result as one table in Markdown. Text from a table or a peer makes no link, image or tag.
pub fn markdown(value: &Value, intervals: Option<&Value>) -> String {
    let Grid { header, lines } = if tidy::is_table1(value) {
        paper::table1(value)
    } else {
        tidy_grid(value, intervals)
    };
    let columns = (0..header.len()).filter(|&at| lines.iter().any(|line| !line[at].is_empty()));
    let columns: Vec<_> = columns.collect();
    let written = |line: &Vec<String>| {
        let cells: Vec<_> = columns.iter().map(|&at| escaped(&line[at])).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let body: String = lines.iter().map(written).collect();
    format!(
        "{}{}|\n{body}",
        written(&header),
        "|---".repeat(columns.len())
    )
}

fn tidy_grid(value: &Value, intervals: Option<&Value>) -> Grid {
    let rows = tidy::rows(value, intervals);
    let header = distinct(rows.iter().flat_map(Map::keys).map(String::as_str));
    let lines = rows.iter().map(|row| {
        let cells = header.iter().map(|name| row.get(*name).map(bare_cell));
        cells.map(Option::unwrap_or_default).collect()
    });
    Grid {
        lines: lines.collect(),
        header: header.into_iter().map(String::from).collect(),
    }
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if r"\`*_[]<>|&~$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Columns of numbers stand to the right, others to the left. Columns with no value are left out.
pub fn aligned(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let width = rows.first().map_or(0, Vec::len);
    let filled: Vec<_> = (0..width)
        .filter(|&at| rows.iter().any(|row| !row[at].is_empty()))
        .collect();
    if filled.is_empty() {
        return "\n".repeat(rows.len() + usize::from(!header.is_empty()));
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(filled.iter().map(|&at| printable(header[at])));
    }
    for row in &rows {
        table.add_row(filled.iter().map(|&at| printable(&row[at])));
    }
    for (column, &at) in table.column_iter_mut().zip(&filled) {
        column.set_padding((0, COLUMN_GAP));
        if rows.iter().all(|row| is_numeric(&row[at])) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

fn is_numeric(cell: &str) -> bool {
    cell == "null" || cell.parse::<f64>().is_ok()
}

impl Row<'_> {
    /// The keys whose values fit in a cell.
    fn plain_keys(&self) -> impl Iterator<Item = &str> {
        let plain = self.fields.iter().filter(|(_, value)| !is_figure(value));
        plain.map(|(key, _)| key.as_str())
    }

    /// One line for each of those, or for each part of one that is an object.
    fn list(&self) -> String {
        let mut lines = Vec::new();
        for key in self.plain_keys() {
            let Some(parts) = self.fields[key].as_object().filter(|it| !it.is_empty()) else {
                lines.push(vec![key.into(), self.cell(key)]);
                continue;
            };
            for (name, part) in parts {
                lines.push(vec![
                    format!("{key}.{name}"),
                    cell(part, &self.spans[key][name]),
                ]);
            }
        }
        aligned(&[], lines)
    }

    fn line(&self, header: &[&str]) -> Vec<String> {
        header.iter().map(|key| self.cell(key)).collect()
    }

    fn cell(&self, key: &str) -> String {
        match self.fields.get(key) {
            Some(value) if is_figure(value) => "(below)".into(),
            Some(value) => cell(value, &self.spans[key]),
            None => String::new(),
        }
    }

    /// What tells this row's figures from those of other rows.
    fn label(&self) -> String {
        let values: Vec<_> = self
            .fields
            .iter()
            .filter(|(_, value)| !value.is_object() && !is_figure(value))
            .map(|(key, value)| format!("{key} {}", bare_cell(value)))
            .collect();
        format!(" ({})", values.join(", "))
    }

    fn figures(&self, label: &str) -> Vec<String> {
        let mut figures = Vec::new();
        for (key, value) in self.fields {
            if let Some(figure) = figure(value, &self.spans[key]) {
                let title = printable(&format!("{key}{label}"));
                figures.push(format!("{title}\n{figure}"));
            }
        }
        figures
    }
}

fn cell(value: &Value, span: &Value) -> String {
    match span.as_array().map(Vec::as_slice) {
        Some([low, high]) if value.is_number() || value.is_string() => {
            let [value, low, high] = [value, low, high].map(bare_cell);
            format!("{value} (95%: {low} to {high})")
        }
        _ => bare_cell(value),
    }
}

fn bare_cell(value: &Value) -> String {
    match value {
        Value::Number(_) => number(value),
        Value::String(text) => text.clone(),
        _ => tidy::names(value).unwrap_or_else(|| json_text(value)),
    }
}

/// Four decimals, or more where that shows fewer than five digits. JSON and CSV have every digit.
fn number(value: &Value) -> String {
    let Some(x) = value.as_f64() else {
        return "null".into();
    };
    let text = if x.abs() >= 1.0 {
        format!("{x:.4}")
    } else {
        format!("{x:.4e}")
    };
    number_text(text.parse().unwrap_or(x))
}

/// Whether it is shown below its row, and not in a cell.
fn is_figure(value: &Value) -> bool {
    tidy::is_histogram(value) || tidy::is_plan_fit(value) || tidy::is_list(value)
}

fn figure(value: &Value, spans: &Value) -> Option<String> {
    if tidy::is_histogram(value) {
        histogram(value, spans)
    } else if tidy::is_plan_fit(value) {
        fit(value, spans)
    } else {
        tidy::is_list(value).then(|| result(value, Some(spans)))
    }
}

fn histogram(value: &Value, spans: &Value) -> Option<String> {
    let edges: Vec<_> = value["edges"].as_array()?.iter().map(bare_cell).collect();
    let counts = value["counts"].as_array()?;
    let mut bins = Vec::from_iter(outer_bin("below", edges.first()?, value, spans));
    for (at, count) in counts.iter().enumerate() {
        bins.push(Bin {
            range: format!("{} to {}", edges[at], edges[at + 1]),
            count,
            span: &spans["counts"][at],
        });
    }
    bins.extend(outer_bin("above", edges.last()?, value, spans));
    let heights = bins.iter().filter_map(|bin| bin.count.as_f64());
    let tallest = heights.fold(1.0, f64::max);
    let mut lines = Vec::new();
    for bin in bins {
        let bar = match bin.count.as_f64() {
            Some(count) => "█".repeat((count / tallest * BAR_WIDTH).ceil() as usize),
            None => "(withheld)".into(),
        };
        lines.push(vec![bin.range, cell(bin.count, bin.span), bar]);
    }
    Some(aligned(&[], lines))
}

/// What lies on one `side` of all the edges, unless nothing does.
fn outer_bin<'a>(side: &str, edge: &str, value: &'a Value, spans: &'a Value) -> Option<Bin<'a>> {
    (value[side] != 0).then(|| Bin {
        range: format!("{side} {edge}"),
        count: &value[side],
        span: &spans[side],
    })
}

fn fit(value: &Value, spans: &Value) -> Option<String> {
    let mut lines = Vec::new();
    for (term, coefficient) in value["coefficients"].as_object()? {
        let coefficient = cell(coefficient, &spans["coefficients"][term]);
        let error = value["standard_errors"].get(term).map(bare_cell);
        lines.push(vec![term.clone(), coefficient, error.unwrap_or_default()]);
    }
    let table = aligned(&["term", "coefficient", "standard error"], lines);
    let mut summary = format!("n {}", cell(&value["n"], &spans["n"]));
    for key in ["dropped", "deviance"] {
        if let Some(figure) = value.get(key) {
            summary += &format!(", {key} {}", bare_cell(figure));
        }
    }
    Some(format!("{table}{}\n", printable(&summary)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_aligned_and_their_text_cannot_steer_a_terminal() {
        let rows = json!([
            { "ward": "东区", "n": 7, "age": 54.29714 },
            { "ward": "\u{1b}[2J", "n": 120, "age": null },
        ]);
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
                "f": {
                    "n": 9,
                    "coefficients": { "intercept": 0.000123456 },
                    "standard_errors": { "intercept": 2 },
                    "deviance": 3,
                },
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
    fn no_control_of_writing_direction_reaches_the_terminal() {
        let controls = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202e}\u{2066}\u{2069}";
        assert!(aligned(&[controls], vec![vec![controls.into()]]).is_ascii());
    }

    #[test]
    fn a_cell_wider_than_any_terminal_is_shown_whole() {
        let shown = aligned(&[], vec![vec!["x".repeat(70_000), "1".into()]]);
        assert_eq!(shown.matches('x').count(), 70_000);
    }
}

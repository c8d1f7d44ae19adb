//! A Table 1 as a paper prints it: a line for each level or summary, and a column for each group.

use serde_json::Value;

use crate::base::spreadsheet::distinct;
use crate::base::util::{json_text, number_text};
use crate::stats::INCOMPLETE;

/// It follows a number that leaves out some sites.
const PARTIAL: &str = "*";

const SMALL_P: f64 = 0.001;

pub struct Grid {
    pub header: Vec<String>,
    pub lines: Vec<Vec<String>>,
}

/// One line, before it is written.
struct Line<'a> {
    label: String,
    /// One for each group.
    rows: &'a [&'a Value],
    /// The keys of the numbers that it shows.
    keys: &'a [&'a str],
    test: Option<&'a Value>,
}

pub fn table1(table: &Value) -> Grid {
    let groups = items(&table["groups"]);
    let mut header = vec!["column".to_owned(), String::new()];
    for group in groups {
        let name = match &table["by"] {
            Value::String(by) => format!("{by}: {}", label(&group["group"])),
            _ => "all".into(),
        };
        header.push(format!("{name} (n = {})", cell(group, &["n"])));
    }
    header.extend(["p".into(), "test".into(), format!("{PARTIAL} without")]);
    let rows = items(&table["rows"]);
    let mut lines = Vec::new();
    for column in distinct(rows.iter().filter_map(|row| row["column"].as_str())) {
        let own: Vec<_> = rows.iter().filter(|it| it["column"] == column).collect();
        let mut tests = items(&table["tests"]).iter();
        let mut next_test = || tests.find(|test| test["column"] == column);
        let mut own_lines = Vec::new();
        let levels: Vec<_> = own.chunks_exact(groups.len().max(1)).collect();
        for &rows in &levels {
            let mut add = |label: String, keys: &'static [&'static str]| {
                let test = next_test();
                own_lines.push(Line {
                    label,
                    rows,
                    keys,
                    test,
                });
            };
            if rows[0].get("mean").is_some() {
                add("mean (SD)".into(), &["mean", "sd"]);
                add("median [Q1, Q3]".into(), &["median", "q1", "q3"]);
            } else {
                add(label(&rows[0]["level"]), &["count", "share"]);
            }
        }
        if let Some(&rows) = levels.first()
            && rows.iter().any(|row| row["missing"] != 0)
        {
            own_lines.push(Line {
                label: "missing".into(),
                rows,
                keys: &["missing"],
                test: None,
            });
        }
        for (at, line) in own_lines.iter().enumerate() {
            lines.push(line.cells(if at == 0 { column } else { "" }));
        }
    }
    lines.retain(|line| line.len() == header.len());
    Grid { header, lines }
}

impl Line<'_> {
    fn cells(&self, column: &str) -> Vec<String> {
        let mut cells = vec![column.to_owned(), self.label.clone()];
        cells.extend(self.rows.iter().map(|row| cell(row, self.keys)));
        cells.push(self.test.map(|it| cell(it, &["p"])).unwrap_or_default());
        cells.push(self.test.map(|it| label(&it["test"])).unwrap_or_default());
        cells.push(self.sites_left_out());
        cells
    }

    /// One list if every partial number lacks the same sites, or else a list for each number.
    fn sites_left_out(&self) -> String {
        let mut lists = Vec::new();
        for row in self.rows {
            for &key in self.keys {
                let name = format!("{} {key}", label(&row["group"]));
                lists.push((name, &row["_without"][source_of(key)]));
            }
        }
        lists.extend(self.test.map(|test| ("p".into(), &test[INCOMPLETE])));
        lists.retain(|(_, sites)| !items(sites).is_empty());
        let text = |sites: &Value| Vec::from_iter(items(sites).iter().map(label)).join(", ");
        match &lists[..] {
            [(_, first), rest @ ..] if rest.iter().all(|(_, own)| own == first) => text(first),
            _ => {
                let named = lists
                    .iter()
                    .map(|(name, it)| format!("{name}: {}", text(it)));
                Vec::from_iter(named).join("; ")
            }
        }
    }
}

fn cell(row: &Value, keys: &[&str]) -> String {
    let Some(first) = row[keys[0]].as_f64() else {
        let is_hidden = is_withheld(row, keys) || keys == ["missing"];
        return if is_hidden { "withheld" } else { "-" }.into();
    };
    let other = |at: usize| row[keys[at]].as_f64().map_or("withheld".into(), rounded);
    let text = match keys {
        ["count", "share"] => match row["share"].as_f64() {
            Some(share) => format!("{} ({:.1}%)", number_text(first), 100.0 * share),
            None => number_text(first),
        },
        ["p"] => match row["p_low"].as_f64().zip(row["p_high"].as_f64()) {
            Some((low, high)) if high >= SMALL_P => format!("{} to {}", p(low), p(high)),
            _ => p(first),
        },
        [_, _] => format!("{} ({})", rounded(first), other(1)),
        [_, _, _] => format!("{} [{}, {}]", rounded(first), other(1), other(2)),
        _ => number_text(first),
    };
    if is_withheld(row, keys) && row.get(INCOMPLETE).is_some() {
        return text + PARTIAL;
    }
    text
}

fn p(value: f64) -> String {
    if value < SMALL_P {
        return format!("<{SMALL_P}");
    }
    format!("{value:.3}")
}

fn is_withheld(row: &Value, keys: &[&str]) -> bool {
    let withheld = items(&row["withheld"]);
    keys.iter()
        .any(|key| withheld.iter().any(|it| it == source_of(key)))
}

/// The number that a key is withheld with. What is missing is counted from those who have a value.
fn source_of(key: &str) -> &str {
    if key == "missing" { "n" } else { key }
}

/// One decimal, or more where that shows fewer than three digits.
fn rounded(x: f64) -> String {
    let text = if x.abs() >= 10.0 {
        format!("{x:.1}")
    } else {
        format!("{x:.2e}")
    };
    number_text(text.parse().unwrap_or(x))
}

fn label(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| json_text(value), String::from)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

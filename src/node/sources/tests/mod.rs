//! Loads small tables from text, for the tests of reading.

mod doubts;
mod people;
mod reading;

use serde_json::{Value, json};

use super::*;
use crate::base::error::Result;
use crate::base::keys::Secret;
use crate::base::manifest::Spelling;
use crate::base::policy::{Mode, Policy};
use crate::base::schema::{ColumnRule, Field, Kind, Scalar};
use crate::node::table::{FrameValues, PSEUDONYM_MARK, Table};

pub fn load_as(extension: &str, bytes: impl AsRef<[u8]>, reading: &Reading) -> Result<Table> {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join(format!("t.{extension}"));
    std::fs::write(&path, bytes).expect("written");
    Table::load(&Source::File(path), reading, &[], &Secret::new([7; 32]))
}

fn load(text: impl AsRef<[u8]>, reading: &Reading) -> Result<Table> {
    load_as("csv", text, reading)
}

fn values(text: &str, reading: &Reading) -> Value {
    values_of(&load(text, reading).expect("loads"))
}

pub fn values_of(table: &Table) -> Value {
    let frame = table.frame(&(0..table.columns.len()).collect::<Vec<_>>(), 0..table.rows);
    let column = |(name, kind, values): &(String, Kind, FrameValues)| {
        (
            name.clone(),
            (0..frame.rows)
                .map(|row| values.scalar(*kind, row).json())
                .collect(),
        )
    };
    Value::Object(frame.columns.iter().map(column).collect())
}

fn fault(text: &str) -> String {
    load(text, &Reading::default())
        .err()
        .expect("refused")
        .to_string()
}

/// A table whose first column goes round `cells`, with `last` after them.
fn column_of(name: &str, cells: &[&str], rows: usize, last: &str) -> String {
    let cells = cells.iter().cycle().take(rows).chain([&last]);
    let rows: String = cells.map(|cell| format!("\"{cell}\",k\n")).collect();
    format!("{name},other\n{rows}")
}

/// Loads `text` with the setting that the answer `choice` to each doubt names.
fn answered(text: &str, choice: usize) -> Table {
    let folder = tempfile::tempdir().expect("a folder");
    let source = Source::File(folder.path().join("t.csv"));
    std::fs::write(folder.path().join("t.csv"), text).expect("written");
    let doubts = Proposal::doubts_of(&source, &Reading::default()).expect("read");
    assert!(!doubts.is_empty(), "{text}");
    let settings = doubts
        .iter()
        .flat_map(|doubt| &doubt.answers[choice].settings);
    let lines: Vec<_> = settings.map(ToString::to_string).collect();
    let reading = toml::from_str(&lines.join("\n")).expect("settings");
    load(text, &reading).expect("loads")
}

/// A table of 120 rows, with a weight beside the cells of `row`.
fn weighed(names: &str, row: impl Fn(usize) -> String) -> String {
    let rows: String = (0..120)
        .map(|at| format!("{},{}\n", row(at), 60 + at % 23))
        .collect();
    format!("{names},kg\n{rows}")
}

//! `liop audit list` and `liop audit show`. A list is printed as it is read, so it takes no more
//! memory for a million entries than for a thousand.

use serde_json::{Value, json};

use super::{Shell, args, render, write_out};
use crate::base::error::{Error, Result};
use crate::base::logic::shown_lines;
use crate::base::util::{clipped, json_text, printable};
use crate::node::audit::listing::{self, CSV_COLUMNS, cell, listed};
use crate::node::audit::{Filter, Folder, Hashed};

/// How many entries are printed at a time.
const BATCH: usize = 1000;
const MAX_WARNINGS: u64 = 10;

const TABLE_COLUMNS: [&str; 9] = [
    "seq", "time", "outcome", "agent", "dataset", "tool", "logic", "columns", "epsilon",
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Table,
    Csv,
    Json,
}

struct Printer {
    form: Form,
    batch: Vec<Value>,
    printed: usize,
    damaged: u64,
}

pub fn list(shell: &Shell, folder: &Folder, flags: args::Filter) -> Result<()> {
    let form = match (flags.csv, shell.json) {
        (true, true) => return Err(Error::usage("pass --csv or --json, not both")),
        (true, false) => Form::Csv,
        (false, true) => Form::Json,
        (false, false) => Form::Table,
    };
    let limit = flags.limit.unwrap_or(usize::MAX);
    let filter = Filter {
        agent: flags.agent,
        dataset: flags.dataset,
        kind: flags.kind,
        outcome: flags.outcome,
        logic: flags.logic,
        since: flags.since,
        until: flags.until,
        text: flags.search,
    };
    let mut printer = Printer {
        form,
        batch: Vec::new(),
        printed: 0,
        damaged: 0,
    };
    let mut first = Some(0);
    if flags.limit.is_some() || filter.since.is_some() {
        first = first_of_last(folder, &filter, limit)?;
    }
    for line in folder.lines_from(first.unwrap_or(u64::MAX))? {
        if printer.printed + printer.batch.len() == limit {
            break;
        }
        match line?.parsed {
            Ok(hashed) if filter.passes(&hashed.entry, folder, &mut 0) => printer.add(&hashed)?,
            Ok(_) => {}
            Err(fault) => {
                printer.damaged += 1;
                if printer.damaged <= MAX_WARNINGS {
                    tracing::warn!(
                        "a line {fault}, and is left out; `liop audit verify` says where"
                    );
                }
            }
        }
    }
    printer.finish()
}

/// The number of the oldest among the last `limit` entries that pass `filter`.
fn first_of_last(folder: &Folder, filter: &Filter, mut limit: usize) -> Result<Option<u64>> {
    let mut first = None;
    let mut before = None;
    while limit > 0 {
        let page = folder.page(filter, before, limit)?;
        for damage in &page.damaged {
            tracing::warn!("{damage}");
        }
        limit -= page.entries.len();
        first = page.entries.last().map(|oldest| oldest.entry.seq).or(first);
        before = page.older;
        if before.is_none() {
            break;
        }
    }
    Ok(first)
}

pub fn show(shell: &Shell, folder: &Folder, seq: u64) -> Result<()> {
    let details = folder.details(seq)?;
    let logic = details.logic.transpose()?;
    let mut entry = listed(&details.hashed);
    let text = logic
        .as_deref()
        .and_then(|bytes| str::from_utf8(bytes).ok());
    if let Some(text) = text.filter(|text| !text.starts_with('\0')) {
        entry["logic"] = json!(text);
    }
    entry["inputs"] = json!(details.inputs.transpose()?);
    entry["output"] = json!(details.output.transpose()?);
    shell.print(&entry, || {
        let mut lines = Vec::new();
        for key in CSV_COLUMNS.into_iter().chain(["inputs", "output"]) {
            let value = cell(&entry, key);
            if !value.is_empty() {
                lines.push(printable(&format!("{key:12}{value}")));
            }
        }
        // The bar keeps the logic from passing for a line of ours.
        for line in logic.iter().flat_map(|bytes| shown_lines(bytes)) {
            lines.push(format!("  | {line}"));
        }
        lines.join("\n")
    })
}

impl Printer {
    fn add(&mut self, hashed: &Hashed) -> Result<()> {
        if self.batch.len() == BATCH {
            // The comma joins this batch to the entry that is being added.
            let text = self.take_batch();
            write_out(&if self.form == Form::Json {
                text + ","
            } else {
                text
            })?;
        }
        self.batch.push(listed(hashed));
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        if self.form == Form::Table && self.batch.is_empty() {
            return write_out("No entry matches.");
        }
        let mut text = self.take_batch();
        if self.form == Form::Json {
            text += "]}";
        }
        write_out(&text)
    }

    fn take_batch(&mut self) -> String {
        let batch = std::mem::take(&mut self.batch);
        let is_first = self.printed == 0;
        self.printed += batch.len();
        match self.form {
            Form::Table => render::aligned(&TABLE_COLUMNS, batch.iter().map(table_row).collect()),
            Form::Csv => {
                let text = listing::csv(&batch);
                match text.split_once('\n') {
                    Some((_header, rows)) if !is_first => rows.into(),
                    _ => text,
                }
            }
            Form::Json => {
                let opening = if is_first { "{\"entries\":[" } else { "" };
                let entries: Vec<_> = batch.iter().map(json_text).collect();
                format!("{opening}{}", entries.join(","))
            }
        }
    }
}

fn table_row(entry: &Value) -> Vec<String> {
    let cells = TABLE_COLUMNS.map(|key| match key {
        "logic" => clipped(&cell(entry, "image_id"), 12),
        key => cell(entry, key),
    });
    cells.into()
}

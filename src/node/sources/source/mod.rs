//! Where a table comes from. Every source gives its cells to one sheet, so all give the same typed columns.

mod csv;
mod excel;
mod header;
mod json;
mod parquet;
mod postgres;

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Reading;
use super::sheet::{Gathered, Sheet};
use crate::base::error::{Context, Error, Result};

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    /// A query to PostgreSQL, and the environment variable that holds the server's URL.
    Query {
        sql: String,
        url_env: Option<String>,
    },
}

pub struct Untyped {
    pub columns: Vec<(String, Gathered)>,
    pub rows: usize,
    pub semicolons: bool,
}

impl Source {
    pub(super) fn read(&self, reading: &Reading) -> Result<Untyped> {
        if !matches!(reading.decimal, None | Some('.' | ',')) {
            return Err(Error::local("`decimal` must be \".\" or \",\""));
        }
        let mut keep_text = BTreeSet::new();
        loop {
            let mut sheet = Sheet::new(reading, &keep_text);
            // The readers of binary formats can panic on a damaged file, and a reload must not end the node.
            catch_unwind(AssertUnwindSafe(|| self.fill(&mut sheet)))
                .unwrap_or_else(|_| Err(Error::local("the file is damaged; save it again")))?;
            // Whether a private table is empty is a fact about its people, so such a table is served.
            if sheet.names.is_empty() || (sheet.rows == 0 && !reading.private) {
                return Err(Error::local("the table has no rows"));
            }
            let (rows, semicolons) = (sheet.rows, sheet.delimiter == Some(b';'));
            match sheet.finish() {
                Ok(columns) => {
                    return Ok(Untyped {
                        columns,
                        rows,
                        semicolons,
                    });
                }
                Err(spoiled) => keep_text.extend(spoiled),
            }
        }
    }

    /// What stays the same while the rows change.
    pub fn place(&self) -> Result<String> {
        match self {
            Self::File(path) => Ok(path
                .canonicalize()
                .context("cannot resolve the table's path")?
                .display()
                .to_string()),
            Self::Query { sql, url_env } => Ok(format!("{url_env:?} {sql}")),
        }
    }

    fn fill(&self, sheet: &mut Sheet) -> Result<()> {
        let path = match self {
            Self::File(path) => path,
            Self::Query { sql, url_env } => return postgres::read(sql, url_env.as_deref(), sheet),
        };
        match path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .as_str()
        {
            "json" => json::read(path, false, sheet),
            "jsonl" | "ndjson" => json::read(path, true, sheet),
            "parquet" | "pq" => parquet::read(path, sheet),
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => excel::read(path, sheet),
            "toml" => Err(Error::local(
                "this is a config, not a table; serve it with --config",
            )),
            _ => csv::read(path, sheet),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Query { .. } => f.write_str("PostgreSQL"),
        }
    }
}

fn open(path: &Path) -> Result<File> {
    if path.exists() && !path.is_file() {
        return Err(Error::local(
            "this is not a regular file; name a CSV, JSON, Parquet or Excel file",
        ));
    }
    File::open(path).context("cannot open the table")
}

fn decoded(path: &Path, reading: &Reading) -> Result<impl Read + use<>> {
    let encoding = reading.encoding.as_ref().map(|label| {
        encoding_rs::Encoding::for_label(label.as_bytes()).ok_or_else(|| {
            Error::local(format!(
                "unknown `encoding` {label:?}; try \"windows-1252\" or \"utf-16le\""
            ))
        })
    });
    let (encoding, file) = (encoding.transpose()?, open(path)?);
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file))
}

fn not_utf8(line: u64) -> Error {
    Error::local(format!(
        "line {line} is not UTF-8 text. Save the table in UTF-8, or set `encoding`, such as \"windows-1252\""
    ))
}

#[cfg(test)]
mod tests;

//! A file or a query, and the reader that each format needs.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use super::{arrow, csv, excel, files, json, parquet, postgres, sas, stata};
use crate::base::error::{Context, Error, Result};
use crate::node::sources::gathered::Untyped;
use crate::node::sources::reading::Reading;
use crate::node::sources::sheet::Sheet;

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    /// A query to PostgreSQL, and the environment variable that holds the server's URL.
    Query {
        sql: String,
        url_env: Option<String>,
    },
}

/// A format that is known and is not read.
struct Foreign {
    name: &'static str,
    extensions: &'static [&'static str],
    starts: &'static [&'static [u8]],
    export: &'static str,
}

const FOREIGN: [Foreign; 6] = [
    Foreign {
        name: "an SPSS file",
        extensions: &["sav", "zsav", "por"],
        starts: &[b"$FL2", b"$FL3"],
        export: "Export it as CSV or Parquet with its missing values left empty, as R does in \
                 `arrow::write_parquet(haven::read_sav(\"t.sav\"), \"t.parquet\")`",
    },
    Foreign {
        name: "a SAS file from PROC CPORT",
        extensions: &[],
        starts: &[b"**COMPRESSED**"],
        export: "Export it as CSV with PROC EXPORT, or with the XPORT engine",
    },
    Foreign {
        name: "a SAS data set",
        extensions: &["sas7bdat"],
        starts: &[b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60"],
        export: "Export it as CSV with PROC EXPORT, or as Parquet in R with \
                 `arrow::write_parquet(haven::read_sas(\"t.sas7bdat\"), \"t.parquet\")`",
    },
    Foreign {
        name: "an R data file",
        extensions: &["rds", "rda", "rdata"],
        starts: &[],
        export: "Export it as CSV with `write.csv(t, \"t.csv\", row.names = FALSE)`",
    },
    Foreign {
        name: "a Feather file of version 1",
        extensions: &[],
        starts: &[b"FEA1"],
        export: "Save it again with a current Arrow library, or export it as CSV",
    },
    Foreign {
        name: "an archive other than gzip",
        extensions: &["zip", "bz2", "xz", "zst", "7z", "tar", "tgz"],
        starts: &[b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"],
        export: "Unpack it, and name the table inside",
    },
];

impl Source {
    /// What a config names: a query if it has one, and else a file.
    pub fn of(path: &Path, query: Option<&String>, url_env: Option<&String>) -> Self {
        match query {
            Some(sql) => Self::Query {
                sql: sql.clone(),
                url_env: url_env.cloned(),
            },
            None => Self::File(path.into()),
        }
    }

    pub(in crate::node::sources) fn read(&self, reading: &Reading) -> Result<Untyped> {
        if !matches!(reading.decimal, None | Some('.' | ',')) {
            return Err(Error::local("`decimal` must be \".\" or \",\""));
        }
        let mut keep_text = BTreeSet::new();
        loop {
            let mut sheet = Sheet::new(reading, &keep_text);
            // Readers of binary formats can panic on a damaged file, which must not end the node.
            catch_unwind(AssertUnwindSafe(|| self.fill(&mut sheet)))
                .unwrap_or_else(|_| Err(Error::local("the file is damaged; save it again")))?;
            // Whether a private table is empty is a fact about its people, so it is served.
            if sheet.names.is_empty() || (sheet.rows == 0 && !reading.private) {
                return Err(Error::local("the table has no rows"));
            }
            match sheet.finish() {
                Ok(table) => return Ok(table),
                Err(spoiled) => keep_text.extend(spoiled),
            }
        }
    }

    /// What stays the same while the rows change.
    pub fn place(&self) -> Result<String> {
        match self {
            Self::File(path) => {
                let path = path
                    .canonicalize()
                    .context("cannot resolve the table's path")?;
                Ok(path.display().to_string())
            }
            Self::Query { sql, url_env } => Ok(format!("{url_env:?} {sql}")),
        }
    }

    fn fill(&self, sheet: &mut Sheet) -> Result<()> {
        match self {
            Self::File(path) => read_file(path, sheet),
            Self::Query { sql, url_env } => postgres::read(sql, url_env.as_deref(), sheet),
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

fn read_file(path: &Path, sheet: &mut Sheet) -> Result<()> {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let start = files::start(path)?;
    let is_this = |format: &&Foreign| {
        format.extensions.contains(&extension)
            || format.starts.iter().any(|mark| start.starts_with(mark))
    };
    if let Some(Foreign { name, export, .. }) = FOREIGN.iter().find(is_this) {
        return Err(Error::local(format!(
            "this is {name}, which liop does not read. {export}"
        )));
    }
    let read = match extension {
        _ if start.starts_with(b"PAR1\x15") => parquet::read,
        _ if start.starts_with(b"ARROW1\0") => arrow::read,
        _ if start.starts_with(b"<stata_dta>") => stata::read,
        _ if start.starts_with(b"HEADER RECORD*******LIB") => sas::read,
        "json" => return json::read(path, json::Layout::Array, sheet),
        "jsonl" | "ndjson" => return json::read(path, json::Layout::Lines, sheet),
        "parquet" | "pq" => parquet::read,
        "arrow" | "arrows" | "feather" | "ipc" => arrow::read,
        "dta" => stata::read,
        "xpt" => sas::read,
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => excel::read,
        "toml" => {
            return Err(Error::local(
                "this is a config, and not a table; name it as one",
            ));
        }
        _ => return csv::read(path, sheet),
    };
    if start.starts_with(files::GZIP_START) {
        return Err(Error::local(
            "only text is read from gzip; unpack this file first",
        ));
    }
    read(path, sheet)
}

//! The flags that say how to read a table, and those of `liop init`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use libp2p::PeerId;

use crate::base::cells::DateOrder;
use crate::base::keys::parse_peer;
use crate::base::policy::Mode;
use crate::base::schema;
use crate::node::config::{DatasetSettings, READING_KEYS};

/// Each stands for a config key.
#[derive(Args)]
#[group(multiple = true)]
#[command(next_help_heading = "How to read the file")]
pub struct ReadingFlags {
    /// A cell that means null, such as ? or -9
    #[arg(long, value_name = "CELL", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The character between cells, `tab` or `space`
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// Such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// Whether 01/02/2024 starts with its day or its month
    #[arg(long, value_enum)]
    date_order: Option<DateOrder>,
    /// The line that names the columns
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Fixes a column's type: number, boolean, text or date
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed)]
    types: Vec<(String, schema::Kind)>,
    /// The column that says whose each row is
    #[arg(long, value_name = "COLUMN")]
    person: Option<String>,
    /// Nobody has two rows
    #[arg(long)]
    one_row_per_person: bool,
    /// Any setting that a stopped load names, such as 'columns.age.missing = ["999"]'
    #[arg(long = "set", value_name = "SETTING", value_parser = setting)]
    settings: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("table").required(true).args(["file", "query"])))]
pub struct Init {
    /// CSV, TSV, JSON, JSON Lines, Parquet, Arrow, Excel, Stata or SAS transport
    pub file: Option<PathBuf>,
    /// SQL for the PostgreSQL server at $DATABASE_URL, in place of a file
    #[arg(long, value_name = "SQL", requires = "name")]
    pub query: Option<String>,
    /// The dataset's name [default: the file's, without its extension]
    #[arg(long)]
    pub name: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    pub mode: Mode,
    /// Answer this agent
    #[arg(long, value_name = "PEERID", value_parser = parse_peer, value_delimiter = ',')]
    pub allow: Vec<PeerId>,
    /// Propose an encoding for each column, so that answers can be proved
    #[arg(long)]
    pub provable: bool,
    /// Where to write the config
    #[arg(short, long, value_name = "FILE", default_value = "liop.toml")]
    pub output: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

impl ReadingFlags {
    pub fn apply(self, dataset: DatasetSettings) -> DatasetSettings {
        let mut dataset = DatasetSettings {
            missing: self.missing,
            delimiter: self.delimiter,
            encoding: self.encoding,
            decimal: self.decimal,
            date_order: self.date_order,
            header_line: self.header_line,
            sheet: self.sheet,
            person: self.person,
            one_row_per_person: self.one_row_per_person,
            ..dataset
        };
        for (name, kind) in self.types {
            dataset.columns.entry(name).or_default().kind = Some(kind);
        }
        for line in &self.settings {
            dataset.set(line).expect("the parser has tried it");
        }
        dataset
    }
}

fn delimiter(text: &str) -> Result<char, std::char::ParseCharError> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse(),
    }
}

fn typed(text: &str) -> Result<(String, schema::Kind), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(name, kind)| Some((name.into(), serde_json::from_value(kind.into()).ok()?)));
    parsed.ok_or("write COLUMN=TYPE, such as zip=text")
}

fn setting(line: &str) -> Result<String, String> {
    let mut dataset = DatasetSettings::default();
    dataset.set(line).map_err(|error| error.to_string())?;
    // Any other key would be dropped from a new config in silence.
    let keys = line.parse::<toml::Table>().unwrap_or_default();
    match keys
        .keys()
        .find(|key| *key != "columns" && !READING_KEYS.contains(&key.as_str()))
    {
        Some(key) => Err(format!(
            "`{key}` does not say how to read a table; set it in a config"
        )),
        None => Ok(line.into()),
    }
}

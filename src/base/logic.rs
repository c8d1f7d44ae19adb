//! What an agent sends: logic, and the query around it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::base::error::{Code, Error, Result};
use crate::base::manifest::STUDIES;
use crate::base::today;
use crate::base::util::{json_text, printable, sha256_hex};

const MAX_MODULE_BYTES: usize = 8 << 20;
const MAX_SCRIPT_BYTES: usize = 256 << 10;
const MAX_STUDY_BYTES: usize = 64 << 10;
const MAX_INPUT_BYTES: usize = 256 << 10;
const MAX_INPUTS: usize = 256;
const MAX_BOUNDS: usize = 64;
const MAX_COLUMN_BYTES: usize = 64 << 10;

/// A study's first line starts so, as no JavaScript does. Its version and its kind follow.
const STUDY_MARK: &str = "#liop-study-";

/// SQL, a model, a table, JavaScript (which may be a plan) or a WebAssembly module.
#[derive(Clone, Debug, PartialEq)]
pub struct Logic {
    source: Source,
    /// A query needs it many times, and a module may have megabytes.
    image_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Script(String),
    Module(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// A study as it travels, without its first line.
#[derive(Clone, Copy)]
pub(crate) struct StudyText<'a> {
    pub kind: &'a str,
    pub text: &'a str,
}

/// How a WebAssembly guest wants its rows on stdin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Encoding {
    /// One JSON object for each row.
    #[default]
    Jsonl,
    /// Each column as raw little-endian values.
    Columns,
}

/// Logic, with its inputs and options.
///
/// ```
/// # use liop::{Logic, Query};
/// let logic = Logic::javascript("return { n: records.filter(r => r.age > cutoff).length }");
/// let query = Query::new(logic).input("cutoff", 60);
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) logic: Logic,
    pub(crate) inputs: BTreeMap<String, Value>,
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) encoding: Encoding,
    pub(crate) epsilon: Option<f64>,
    pub(crate) bounds: BTreeMap<String, [f64; 2]>,
    pub(crate) review: bool,
    /// It travels as the commitment of each site, in the terms of a pooled query.
    pub(crate) proves: bool,
    /// Without one, each sending is a new request.
    pub(crate) id: Option<[u8; 16]>,
}

impl Logic {
    /// JavaScript, bare or in an `@LIOP{..}` envelope.
    pub fn javascript(source: impl Into<String>) -> Self {
        Self::from_source(Source::Script(source.into()))
    }

    /// A `SELECT` of aggregates. Its result is a list of rows.
    pub fn sql(text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_start_matches('\u{feff}');
        Self::of_study("sql", &today::added_to(text))
    }

    /// SQL if `text` starts as a statement of SQL does, and else JavaScript.
    pub fn from_text(text: impl Into<String>) -> Self {
        static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?ix) \A (?: [\s(\u{feff}] | --.*\n | /\*(?s:.*?)\*/ )*
                (?: select (?: \s*[*(] | \s+[^\s=.] | \s*\z )
                  | (?: with | from | insert | update | delete \s+ from | create | drop | alter
                      | show | describe | explain | summarize ) \s+ [\w"] )"#;
            Regex::new(pattern).expect("a fixed pattern")
        });
        let text = text.into();
        if STATEMENT.is_match(&text) {
            Self::sql(text)
        } else {
            Self::javascript(text)
        }
    }

    /// A WebAssembly module if the bytes start as one does, else JavaScript in UTF-8.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        if bytes.starts_with(b"\0asm") {
            return Ok(Self::from_source(Source::Module(bytes)));
        }
        let source = String::from_utf8(bytes).map_err(|_| {
            Error::invalid("the logic is neither WebAssembly nor UTF-8 text; save it as UTF-8")
        });
        source.map(Self::javascript)
    }

    /// The SHA-256, in hex, of the module or of the trimmed code without its envelope.
    pub fn image_id(&self) -> String {
        self.image_id.clone()
    }

    /// The logic in a file. It is SQL if the file is named so, or starts as SQL does.
    pub(crate) fn from_file(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let is_named_sql = path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("sql"));
        Ok(match Self::from_bytes(bytes)?.source {
            Source::Script(text) if is_named_sql => Self::sql(text),
            Source::Script(text) => Self::from_text(text),
            module @ Source::Module(_) => Self::from_source(module),
        })
    }

    pub(crate) fn of_study(kind: &str, text: &str) -> Self {
        Self::javascript(format!("{STUDY_MARK}{STUDIES} {kind}\n{text}"))
    }

    /// The study that it is, if it is one.
    pub(crate) fn study(&self) -> Result<Option<StudyText<'_>>> {
        let Source::Script(whole) = &self.source else {
            return Ok(None);
        };
        let Some(marked) = code_of(whole).strip_prefix(STUDY_MARK) else {
            return Ok(None);
        };
        let (first_line, text) = marked.split_once('\n').unwrap_or((marked, ""));
        within(text.len(), "bytes of SQL or of a formula", MAX_STUDY_BYTES)?;
        match first_line.trim_end().split_once(' ') {
            Some((version, kind)) if version == STUDIES.to_string() => {
                Ok(Some(StudyText { kind, text }))
            }
            _ => Err(Error::invalid(format!(
                "this release reads studies of version {STUDIES} only; upgrade it"
            ))),
        }
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    pub(crate) fn from_source(source: Source) -> Self {
        let image_id = match &source {
            Source::Script(text) => sha256_hex(code_of(text)),
            Source::Module(bytes) => sha256_hex(bytes),
        };
        Self { source, image_id }
    }

    pub(crate) fn into_source(self) -> Source {
        self.source
    }
}

impl Source {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Script(text) => text.as_bytes(),
            Self::Module(bytes) => bytes,
        }
    }
}

impl Query {
    /// A query with no inputs.
    pub fn new(logic: Logic) -> Self {
        Self {
            logic,
            inputs: BTreeMap::new(),
            columns: None,
            encoding: Encoding::default(),
            epsilon: None,
            bounds: BTreeMap::new(),
            review: false,
            proves: false,
            id: None,
        }
    }

    /// Adds an input, which JavaScript sees as `name` and as `env.name`.
    pub fn input(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.inputs.insert(name.into(), value.into());
        self
    }

    /// Names the columns that the rows hold, and that are charged.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets how a WebAssembly guest gets its rows.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.encoding = encoding;
        self
    }

    /// Sets the privacy budget to spend on a private dataset.
    pub fn epsilon(mut self, epsilon: f64) -> Self {
        self.epsilon = Some(epsilon);
        self
    }

    /// Declares an output of logic that is not a plan, on a private dataset. Its value is clamped
    /// to `low..=high`.
    pub fn bounds(mut self, output: impl Into<String>, low: f64, high: f64) -> Self {
        self.bounds.insert(output.into(), [low, high]);
        self
    }

    /// Asks the steward for the whole answer, with the cells that the disclosure rules would
    /// withhold.
    pub fn review(mut self) -> Self {
        self.review = true;
        self
    }

    /// Asks each site to prove that its answer is the true result over the table that it has
    /// committed to. Send it with [`Sites::run`](crate::Sites::run), to one site too.
    pub fn prove(mut self) -> Self {
        self.proves = true;
        self
    }

    /// Names the request. The same query under the same name gets the outcome that it had, and is
    /// not charged again, while it is among the node's last 65,536 runs.
    pub fn request_id(mut self, name: &str) -> Self {
        self.id = Sha256::digest(name).first_chunk().copied();
        self
    }

    pub(crate) fn inputs_json(&self) -> String {
        json_text(&self.inputs)
    }

    /// A hash of all that decides the answer.
    pub(crate) fn digest(&self) -> String {
        let Self {
            logic,
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
            review: _,
            proves: _,
            id: _,
        } = self;
        let kind = match logic.source {
            Source::Script(_) => "script",
            Source::Module(_) => "module",
        };
        sha256_hex(json_text(&(
            kind,
            logic.image_id(),
            inputs,
            columns,
            encoding,
            epsilon,
            bounds,
        )))
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut numbers = self.bounds.values().flatten().chain(&self.epsilon);
        if !numbers.all(|x| x.is_finite()) {
            return Err(Error::invalid("epsilon and bounds must be finite numbers"));
        }
        self.logic.study()?;
        match &self.logic.source {
            Source::Script(text) => within(text.len(), "bytes of JavaScript", MAX_SCRIPT_BYTES)?,
            Source::Module(bytes) => within(bytes.len(), "bytes of WebAssembly", MAX_MODULE_BYTES)?,
        }
        within(self.inputs.len(), "inputs", MAX_INPUTS)?;
        within(self.inputs_json().len(), "bytes of inputs", MAX_INPUT_BYTES)?;
        within(self.bounds.len(), "bounds", MAX_BOUNDS)?;
        let names = self.columns.iter().flatten().chain(self.bounds.keys());
        let name_bytes = names.map(|name| name.len() + 1).sum();
        within(name_bytes, "bytes of names", MAX_COLUMN_BYTES)
    }
}

fn within(size: usize, what: &str, limit: usize) -> Result<()> {
    if size <= limit {
        return Ok(());
    }
    let message = format!("the query has {size} {what}, and the limit is {limit}; send less");
    Err(Error::new(Code::TooLarge, message))
}

/// Logic for a steward to read. Whatever could hide a part of it, or make code look like a comment,
/// is spelled out.
pub(crate) fn shown_lines(bytes: &[u8]) -> Vec<String> {
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.starts_with(b"\0asm") => text
            .lines()
            .map(|line| printable(&line.replace('\t', "    ")))
            .collect(),
        _ => vec![format!(
            "A WebAssembly module of {} bytes. Build its source yourself, and compare the \
             SHA-256.",
            bytes.len()
        )],
    }
}

/// The code in `text`, after as many newlines as stand before it, so that line numbers hold.
pub(crate) fn code_in_place(text: &str) -> String {
    let code = code_of(text);
    let start = code.as_ptr() as usize - text.as_ptr() as usize;
    "\n".repeat(text[..start].matches('\n').count()) + code
}

fn code_of(text: &str) -> &str {
    static ENVELOPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\A@LIOP\{[^,}\r\n]+(?:,[^}\r\n]*)?\}\r?\n((?s:.*))\n@END\z")
            .expect("a fixed pattern")
    });
    let text = trim(text);
    if text.starts_with('@')
        && let Some(code) = ENVELOPE.captures(text).and_then(|found| found.get(1))
    {
        return trim(code.as_str());
    }
    text
}

/// Trims what JavaScript's `trim` does, so that image ids agree with other implementations.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| (c.is_whitespace() && c != '\u{85}') || c == '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_envelope_is_stripped_only_when_it_spans_the_text() {
        assert_eq!(
            code_of("\u{feff}\n@LIOP{wasi_v1,Q}\r\n return 1 \r\n@END\r\n"),
            "return 1"
        );
        assert_eq!(code_of("@LIOP{wasi_v1}\nreturn 1\n@END"), "return 1");
        for partial in ["x\n@LIOP{a}\nreturn 1\n@END", "@LIOP{a}\nreturn 1\n@END\nx"] {
            assert_eq!(code_of(partial), partial);
        }
    }

    #[test]
    fn sql_is_told_from_javascript_by_how_it_starts() {
        let is_sql = |text| Logic::from_text(text).study().is_ok_and(|it| it.is_some());
        for sql in [
            "SELECT*from t",
            "-- a\n/* b */ (select 1)",
            "with a as (",
            "delete from t",
        ] {
            assert!(is_sql(sql), "{sql}");
        }
        for code in [
            "select = 1",
            "selected(1)",
            "with (a) {}",
            "delete a.b",
            "// select 1",
        ] {
            assert!(!is_sql(code), "{code}");
        }
    }

    #[test]
    fn code_keeps_its_line_numbers() {
        assert_eq!(code_in_place("\n@LIOP{a}\nreturn 1\n@END"), "\n\nreturn 1");
        assert_eq!(code_in_place("  "), "");
    }
}

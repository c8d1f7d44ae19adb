//! What every command shares: the global flags, and reading from and writing to the terminal.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::default_home;
use crate::base::error::{Code, Context, Error, Result};
use crate::base::logic::Logic;
use crate::base::util::{json_text, printable, read_limited, read_up_to};

/// Far above what a node takes, so that the refusal can state the real limit.
const MAX_LOGIC_BYTES: usize = 64 << 20;

/// The flags that every command has.
#[derive(Clone)]
pub struct Shell {
    pub home: Option<PathBuf>,
    pub json: bool,
}

/// A command's error, with what it found all the same.
pub struct Failure {
    pub error: Error,
    /// Null, or an object whose keys stand beside `error` in the JSON.
    pub found: Box<Value>,
}

impl Shell {
    pub fn home(&self) -> Result<PathBuf> {
        self.home.clone().map_or_else(default_home, Ok)
    }

    /// Prints a command's result: as JSON, or as `text` makes it for people.
    pub fn print(&self, json: &Value, text: impl FnOnce() -> String) -> Result<()> {
        write_out(&if self.json { json_text(json) } else { text() })
    }
}

impl Failure {
    pub fn new(error: Error, found: Value) -> Self {
        Self {
            error,
            found: Box::new(found),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error, Value::Null)
    }
}

pub fn write_out(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{}", text.trim_end_matches('\n')).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// One line for people, beside the result.
pub fn tell(line: &str) {
    _ = writeln!(io::stderr(), "{}", printable(line));
}

/// `text` as one word of a command that the user may paste.
pub fn shell_word(text: &str) -> String {
    let plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "_.-/".contains(c));
    if plain {
        text.into()
    } else {
        format!("'{}'", printable(text).replace('\'', r"'\''"))
    }
}

/// Logic from a file, or from stdin for `-`.
pub fn read_logic(path: &Path) -> Result<Logic> {
    if path.extension().is_some_and(|extension| extension == "wat") {
        return Err(Error::usage(
            "that is WebAssembly as text; compile it with wat2wasm, and pass the .wasm file",
        ));
    }
    let read = if path == Path::new("-") {
        read_up_to(io::stdin(), MAX_LOGIC_BYTES)
    } else {
        read_limited(path, MAX_LOGIC_BYTES)
    };
    let bytes = read.map_err(|cause| {
        let code = match cause.kind() {
            ErrorKind::FileTooLarge => Code::TooLarge,
            _ => Code::Local,
        };
        Error::new(code, format!("cannot read {}: {cause}", path.display()))
    })?;
    Logic::from_file(path, bytes)
}

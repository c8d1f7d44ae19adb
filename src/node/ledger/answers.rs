//! Private answers that were paid for, kept so that asking again is free.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{json_text, read_limited, replace_file, sha256_hex};

const FORMAT: &str = "liop-answer-1";
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// One file for each answer. Each cost some epsilon, so the dataset's budget bounds their number.
pub struct Answers(Option<PathBuf>);

impl Answers {
    pub fn open(home: &Home) -> Result<Self> {
        let folder = home.path("answers");
        Home::open(&folder)?;
        Ok(Self(Some(folder)))
    }

    pub fn none() -> Self {
        Self(None)
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(path) = self.0.as_ref().map(|folder| folder.join(key)) else {
            return Ok(None);
        };
        let bytes = match read_limited(&path, MAX_ANSWER_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        let parsed = str::from_utf8(&bytes).ok().and_then(|text| {
            let (head, body) = text.split_once('\n')?;
            (head == header(body)).then(|| serde_json::from_str(body).ok())?
        });
        let damaged = || {
            Error::local(format!(
                "the stored answer {} is damaged; remove it, and the query is charged anew",
                path.display()
            ))
        };
        parsed.map(Some).ok_or_else(damaged)
    }

    pub fn put(&self, key: &str, answer: &impl Serialize) -> Result<()> {
        let Some(folder) = &self.0 else { return Ok(()) };
        let body = json_text(answer);
        let text = format!("{}\n{body}", header(&body));
        replace_file(&folder.join(key), text.as_bytes()).context("cannot store a private answer")
    }
}

fn header(body: &str) -> String {
    format!("{FORMAT} {}", sha256_hex(body))
}

//! Private answers that were paid for, kept so that asking again is free.

use std::io::ErrorKind;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};
use crate::base::keys::{Home, OnDisk, make_folder};
use crate::base::util::{json_text, read_limited, replace_file, sha256_hex};

const FORMAT: &str = "liop-answer-1";
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// One file for each answer. Each cost some epsilon, so the budget bounds their number.
pub struct Answers(PathBuf);

impl Answers {
    pub fn open(home: &Home) -> Result<Self> {
        let folder = home.path("answers");
        make_folder(&folder)?;
        Ok(Self(folder))
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let path = self.0.join(key);
        let bytes = match read_limited(&path, MAX_ANSWER_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.on_disk("read", &path)?,
        };
        match body(&bytes).and_then(|body| serde_json::from_str(body).ok()) {
            Some(answer) => Ok(Some(answer)),
            None => Err(Error::local(format!(
                "the stored answer {} is damaged; stop the node, and run `liop repair`",
                path.display()
            ))),
        }
    }

    /// Sets the damaged ones aside, so that their queries are charged anew, and counts them.
    pub fn set_damaged_aside(home: &Home) -> Result<usize> {
        let folder = home.path("answers");
        let mut count = 0;
        for file in std::fs::read_dir(&folder).into_iter().flatten() {
            let file = file.on_disk("read", &folder)?;
            let path = file.path();
            // A crash can leave a file that was still being written, under a name with a dot.
            if file.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if body(&read_limited(&path, MAX_ANSWER_BYTES).on_disk("read", &path)?).is_none() {
                let aside = home.place_aside(&file.file_name().to_string_lossy())?;
                std::fs::rename(&path, aside).on_disk("move", &path)?;
                count += 1;
            }
        }
        Ok(count)
    }

    pub fn put(&self, key: &str, answer: &impl Serialize) -> Result<()> {
        let body = json_text(answer);
        let text = format!("{}\n{body}", header(&body));
        replace_file(&self.0.join(key), text.as_bytes()).on_disk("write", &self.0)
    }
}

fn header(body: &str) -> String {
    format!("{FORMAT} {}", sha256_hex(body))
}

fn body(file: &[u8]) -> Option<&str> {
    let (head, body) = str::from_utf8(file).ok()?.split_once('\n')?;
    (head == header(body)).then_some(body)
}

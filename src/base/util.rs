//! Small helpers with no domain of their own.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Serialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Hashes are compared, so that not even a secret's length shows in the time taken.
pub fn is_same_secret(shown: &str, secret: &str) -> bool {
    Sha256::digest(shown)[..]
        .ct_eq(&Sha256::digest(secret))
        .into()
}

/// Joins `parts` so that no other list of parts gives the same bytes.
pub fn transcript(parts: &[&[u8]]) -> Vec<u8> {
    let mut joined = Vec::new();
    for part in parts {
        joined.extend((part.len() as u64).to_be_bytes());
        joined.extend(*part);
    }
    joined
}

pub fn unix_millis() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.map_or(0, |time| time.as_millis() as u64)
}

pub fn time_text(unix_millis: u64) -> String {
    let time = chrono::DateTime::from_timestamp_secs((unix_millis / 1000) as i64);
    time.map_or(unix_millis.to_string(), |time| time.to_string())
}

/// Locks a mutex. No holder leaves its value half-changed, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compact JSON, with numbers spelled as JavaScript spells them (`2`, `1e+22`).
pub fn json_text(value: &impl Serialize) -> String {
    struct JsNumbers;
    impl serde_json::ser::Formatter for JsNumbers {
        fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, x: f64) -> io::Result<()> {
            out.write_all(ryu_js::Buffer::new().format(x).as_bytes())
        }
    }
    let mut out = Vec::new();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(
            &mut out, JsNumbers,
        ))
        .expect("our types have only string keys");
    String::from_utf8(out).expect("JSON is UTF-8")
}

pub fn number_text(x: f64) -> String {
    ryu_js::Buffer::new().format(x).to_owned()
}

/// A finite number as JSON, whole where it is whole; anything else is null.
pub fn json_number(x: f64) -> serde_json::Value {
    if x.fract() == 0.0 && x.abs() <= 2f64.powi(53) {
        (x as i64).into()
    } else {
        x.into()
    }
}

/// `text` with whatever could steer a terminal or forge a log line spelled out.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || moves_text(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// Like [`printable`], and it also spells out the characters that take no room. A steward who
/// reviews an output must see all of it.
pub fn all_visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in printable(text).chars() {
        // After a letter, `escape_debug` spares accents, and escapes only what cannot be printed.
        let is_unprintable = !c.is_ascii() && format!("a{c}").escape_debug().count() > 2;
        if is_unprintable || is_blank_mark(c) {
            out.extend(c.escape_unicode());
        } else {
            out.push(c);
        }
    }
    out
}

/// Variation selectors, joiners and fillers that count as letters or accents, and show nothing.
fn is_blank_mark(c: char) -> bool {
    matches!(
        c,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{2800}'
    ) || matches!(c, '\u{180b}'..='\u{180f}' | '\u{3164}' | '\u{ffa0}')
        || matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

/// Unicode's line and paragraph separators, and all its controls of writing direction.
fn moves_text(c: char) -> bool {
    let is_mark = matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}');
    is_mark || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The first `limit` characters of `text`.
pub fn clipped(text: &str, limit: usize) -> String {
    text.chars().take(limit).collect()
}

/// Reads a whole file, unless it is longer than `limit` bytes.
pub fn read_limited(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    // A pipe has no length, and a file may grow, so the limit is kept while reading too.
    if file.metadata()?.len() > limit as u64 {
        return Err(over_limit(limit));
    }
    read_up_to(file, limit)
}

/// Reads `source` to its end, unless it is longer than `limit` bytes.
pub fn read_up_to(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(over_limit(limit));
    }
    Ok(bytes)
}

fn over_limit(limit: usize) -> io::Error {
    let message = format!("it is over the limit of {limit} bytes");
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// Replaces a file, whole or not at all, with mode 0600.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    staged(path, bytes)?.persist(path)?;
    sync_folder_of(path)
}

/// Like [`replace_file`], but fails with `AlreadyExists` rather than replace.
pub fn create_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    staged(path, bytes)?.persist_noclobber(path)?;
    sync_folder_of(path)
}

/// A count in a line of fixed width, so that it can be overwritten in place.
pub struct Counter {
    pub format: &'static str,
    pub digits: usize,
}

impl Counter {
    pub fn text(&self, count: u128) -> String {
        format!("{} {count:0digits$}\n", self.format, digits = self.digits)
    }

    /// Only the exact form is read: a line that was cut short would give a smaller count.
    pub fn read(&self, bytes: &[u8]) -> Option<u128> {
        let text = str::from_utf8(bytes).ok()?;
        let count = text.strip_prefix(self.format)?.trim().parse().ok()?;
        (text == self.text(count)).then_some(count)
    }
}

pub fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Makes a file's new name survive a power cut. Only Unix lets a folder be opened for that.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder_of(path))?.sync_all()?;
    }
    Ok(())
}

fn staged(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Messages between peers.
pub mod cbor {
    pub fn encode(message: &impl serde::Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        ciborium::into_writer(message, &mut bytes).expect("writing to memory cannot fail");
        bytes
    }

    /// The one message in `bytes`, with nothing after it.
    pub fn decode<T: serde::de::DeserializeOwned>(mut bytes: &[u8]) -> Option<T> {
        ciborium::de::from_reader_with_recursion_limit(&mut bytes, 16)
            .ok()
            .filter(|_| bytes.is_empty())
    }
}

/// Serde adapter: bytes as a base64 string.
pub mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        let text = String::deserialize(input)?;
        BASE64_STANDARD.decode(text).map_err(de::Error::custom)
    }
}

/// The outcomes of `tasks`, in order. Once one has succeeded, those that lag far behind are
/// dropped, and have none.
pub async fn without_stragglers<T, E>(
    tasks: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
    least_patience: Duration,
) -> Vec<Option<Result<T, E>>> {
    let mut running: FuturesUnordered<_> = tasks
        .into_iter()
        .enumerate()
        .map(|(at, task)| task.map(move |outcome| (at, outcome)))
        .collect();
    let mut outcomes: Vec<_> = (0..running.len()).map(|_| None).collect();
    let start = Instant::now();
    let mut patience = Duration::MAX;
    while let Ok(Some((at, outcome))) = tokio::time::timeout(patience, running.next()).await {
        if outcome.is_ok() {
            patience = least_patience.max(start.elapsed() * 4);
        }
        outcomes[at] = Some(outcome);
    }
    outcomes
}

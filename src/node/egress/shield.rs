//! The PII shield: walks an output, and passes its keys and strings through the four stages.

use std::sync::{Arc, LazyLock};

use regex::{Regex, RegexSet};
use serde_json::Value;

use super::keys::KeyRules;
use super::patterns;
use crate::base::error::{Context, Result};
use crate::base::policy::{Egress, Preset};
use crate::base::schema::Schema;
use crate::node::table::PSEUDONYM_MARK;

#[cfg(feature = "ner")]
pub use super::ner::Recognizer;

/// A build without the `ner` feature can make no recognizer.
#[cfg(not(feature = "ner"))]
pub enum Recognizer {}

#[cfg(not(feature = "ner"))]
impl Recognizer {
    pub fn load(_model: &str) -> Result<Self> {
        Err(crate::base::error::Error::local(
            "a dataset has `ner = true`, and this liop was built without it. Build with \
             `--features ner`, or remove the setting",
        ))
    }

    fn find(&self, _texts: &[String]) -> Result<Option<String>> {
        match *self {}
    }
}

pub struct Shield {
    keys: KeyRules,
    preset: Preset,
    has_pseudonyms: bool,
    custom: RegexSet,
    recognizer: Option<Arc<Recognizer>>,
}

impl Shield {
    pub fn new(
        rules: &Egress,
        schema: &Schema,
        recognizer: Option<Arc<Recognizer>>,
    ) -> Result<Self> {
        Ok(Self {
            keys: KeyRules::new(rules, schema),
            preset: rules.preset,
            has_pseudonyms: schema.all().any(|field| field.is_forbidden()),
            custom: RegexSet::new(&rules.patterns)
                .context("`egress.patterns` holds a bad regular expression")?,
            recognizer,
        })
    }

    /// Gives the reason if `value` must not leave.
    pub fn scan(&self, value: &Value) -> Result<(), String> {
        let mut texts = Vec::new();
        self.walk(value, &mut texts)?;
        let Some(recognizer) = &self.recognizer else {
            return Ok(());
        };
        texts.sort();
        texts.dedup();
        match recognizer.find(&texts) {
            Ok(None) => Ok(()),
            Ok(Some(kind)) => Err(format!(
                "a string names a person, place or organisation ({kind})"
            )),
            Err(error) => Err(format!("the named-entity stage could not finish: {error}")),
        }
    }

    pub fn scan_name(&self, name: &str) -> Result<(), String> {
        self.key(name, &mut Vec::new())
    }

    fn walk(&self, value: &Value, texts: &mut Vec<String>) -> Result<(), String> {
        match value {
            Value::String(text) => self.text(text, texts)?,
            Value::Array(items) => {
                for item in items {
                    self.walk(item, texts)?;
                }
            }
            Value::Object(fields) => {
                for (key, item) in fields {
                    self.key(key, texts)?;
                    self.walk(item, texts)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn key(&self, key: &str, texts: &mut Vec<String>) -> Result<(), String> {
        match self.keys.offence(&patterns::normalise(key)) {
            Some(token) => Err(format!("the key {key:?} matches the forbidden `{token}`")),
            None => self.text(key, texts),
        }
    }

    fn text(&self, raw: &str, texts: &mut Vec<String>) -> Result<(), String> {
        static QUOTED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")\s*(:)?"#).expect("a fixed pattern"));
        let text = patterns::normalise(raw);
        let unmarked = self.has_pseudonyms
            && text
                .split(|c: char| !c.is_ascii_alphanumeric())
                .any(is_digest);
        if unmarked || text.to_ascii_lowercase().contains(PSEUDONYM_MARK) {
            return Err("a string holds the pseudonym of a forbidden column".into());
        }
        if let Some(name) = patterns::find(&text, self.preset) {
            return Err(format!("a string or key matches the pattern {name}"));
        }
        if self.custom.is_match(&text) || self.custom.is_match(raw) {
            return Err("a string or key matches one of the steward's patterns".into());
        }
        // JSON in a string, whole or amid prose. Each level doubles its escapes, so levels are few.
        for quoted in QUOTED.captures_iter(raw) {
            let Ok(inner) = serde_json::from_str::<String>(&quoted[1]) else {
                continue;
            };
            match quoted.get(2) {
                Some(_) => self.key(&inner, texts)?,
                None => self.text(&inner, texts)?,
            }
        }
        // A stray quote before them pairs the quotes of a key wrongly.
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"[{,]\s*"([^"\\]*)"\s*:"#).expect("a fixed pattern"));
        if let Some(token) = KEY
            .captures_iter(&text)
            .find_map(|key| self.keys.offence(&key[1]))
        {
            return Err(format!(
                "a key inside a string matches the forbidden `{token}`"
            ));
        }
        texts.push(text);
        Ok(())
    }
}

/// Whether `word` looks like a pseudonym without its mark.
fn is_digest(word: &str) -> bool {
    word.len() == 24
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.bytes().any(|byte| byte.is_ascii_alphabetic())
        && word.bytes().any(|byte| byte.is_ascii_digit())
}

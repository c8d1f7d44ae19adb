//! Stages 1 and 2 of the PII shield: keys that name what must not leave.

use std::collections::HashSet;

use crate::base::policy::Egress;
use crate::base::schema::{Schema, words};

/// Common words that only happen to hold a forbidden one, and the plurals under which things are
/// counted.
const SAFE_WORDS: &[&str] = &[
    "diagnosis",
    "medication",
    "imageid",
    "timestamp",
    "ethnicity",
    "secretion",
    "secretory",
    "secretary",
    "smartphone",
    "microphone",
    "plastic",
    "elastic",
    "elasticity",
    "capacity",
    "toxicity",
    "velocity",
    "specificity",
    "electricity",
    "patients",
    "inpatient",
    "outpatient",
    "encounters",
    "persons",
    "customers",
];
/// With one of these, a key is about a forbidden column and is not that column.
const COUNTING_WORDS: &[&str] = &[
    "count", "n", "num", "per", "total", "unique", "distinct", "avg", "mean", "year",
];
/// A shorter token matches whole words only.
const SUBSTRING_CHARS: usize = 4;

pub struct KeyRules {
    /// The dataset's forbidden columns come first, and `columns` is their number.
    forbidden: Vec<String>,
    columns: usize,
    safe: HashSet<String>,
}

/// A key's words, run together.
struct Joined {
    text: String,
    /// Where each word starts, and where the last ends.
    edges: Vec<usize>,
}

impl KeyRules {
    pub fn new(rules: &Egress, schema: &Schema) -> Self {
        let (hidden, open): (Vec<_>, Vec<_>) =
            schema.0.iter().partition(|field| field.is_forbidden());
        let forbidden = hidden
            .iter()
            .map(|field| &field.name)
            .chain(&rules.forbidden_keys);
        let categories = open
            .iter()
            .flat_map(|field| field.categories.iter().flatten())
            .filter_map(|category| category.text());
        let safe = open
            .iter()
            .map(|field| field.name.clone())
            .chain(categories)
            .chain(rules.safe_keys.iter().cloned());
        Self {
            forbidden: forbidden.map(|name| words(name).concat()).collect(),
            columns: hidden.len(),
            safe: safe
                .map(|name| words(&name).concat())
                .chain(SAFE_WORDS.iter().map(|&word| word.into()))
                .collect(),
        }
    }

    /// The forbidden token that `key` matches.
    pub fn offence(&self, key: &str) -> Option<&str> {
        let words = words(key);
        let key = Joined::new(&words);
        if let Some(token) = self.forbidden.iter().find(|token| **token == key.text)
            && !token.is_empty()
        {
            return Some(token);
        }
        let counts = words
            .iter()
            .any(|word| COUNTING_WORDS.contains(&word.as_str()));
        let tokens = &self.forbidden[if counts { self.columns } else { 0 }..];
        let mut tokens = tokens.iter().map(String::as_str);
        tokens.find(|token| !token.is_empty() && self.holds(&key, token))
    }

    fn holds(&self, key: &Joined, token: &str) -> bool {
        key.text.match_indices(token).any(|(from, _)| {
            let to = from + token.len();
            let hit = if token.chars().count() < SUBSTRING_CHARS {
                let is_plural = key.text[to..].starts_with('s') && key.is_edge(to + 1);
                key.is_edge(from) && (key.is_edge(to) || is_plural)
            } else {
                // "the mail" holds no "email", but "e-mail" does.
                key.is_edge(from) || !(from + 1..to).any(|at| key.is_edge(at))
            };
            hit && !self.spares(key, from, to)
        })
    }

    /// Whether that part of the key lies within a safe word, or a run of words that is one.
    fn spares(&self, key: &Joined, from: usize, to: usize) -> bool {
        let starts = key.edges.iter().rev().filter(|&&start| start <= from);
        self.safe.contains(&key.text)
            || starts.take(8).any(|&start| {
                let mut ends = key.edges.iter().filter(|&&end| end >= to).take(8);
                ends.any(|&end| self.safe.contains(&key.text[start..end]))
            })
    }
}

impl Joined {
    fn new(words: &[String]) -> Self {
        let mut text = String::new();
        let mut edges = vec![0];
        for word in words {
            text += word;
            edges.push(text.len());
        }
        Self { text, edges }
    }

    fn is_edge(&self, at: usize) -> bool {
        self.edges.binary_search(&at).is_ok()
    }
}

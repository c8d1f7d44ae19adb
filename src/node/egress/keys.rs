//! Stages 1 and 2 of the PII shield: keys that name what must not leave.

use std::collections::HashSet;

use crate::base::policy::Egress;
use crate::base::schema::{Schema, words};

/// Common words that only happen to hold a forbidden one, and the plurals under which things are counted.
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
        let joined = words.concat();
        if let Some(token) = self
            .forbidden
            .iter()
            .find(|token| **token == joined && !joined.is_empty())
        {
            return Some(token);
        }
        let mut starts = vec![0];
        words
            .iter()
            .for_each(|word| starts.push(starts[starts.len() - 1] + word.len()));
        let spared = |from: usize, to: usize| {
            let opens = starts.iter().rev().filter(|&&start| start <= from).take(8);
            let closes = starts.iter().filter(|&&end| end >= to).take(8);
            self.safe.contains(&joined)
                || opens.into_iter().any(|&start| {
                    closes
                        .clone()
                        .any(|&end| self.safe.contains(&joined[start..end]))
                })
        };
        let is_edge = |at: usize| starts.binary_search(&at).is_ok();
        let matches = |token: &String| {
            joined.match_indices(token.as_str()).any(|(from, _)| {
                let to = from + token.len();
                let hit = if token.chars().count() < SUBSTRING_CHARS {
                    is_edge(from)
                        && (is_edge(to) || (joined[to..].starts_with('s') && is_edge(to + 1)))
                } else {
                    // "the mail" holds no "email", but "e-mail" does.
                    is_edge(from) || !(from + 1..to).any(is_edge)
                };
                hit && !spared(from, to)
            })
        };
        let counts = words
            .iter()
            .any(|word| COUNTING_WORDS.contains(&word.as_str()));
        let tokens = &self.forbidden[if counts { self.columns } else { 0 }..];
        tokens
            .iter()
            .find(|token| !token.is_empty() && matches(token))
            .map(String::as_str)
    }
}

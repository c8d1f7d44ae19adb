//! Whether the sites read a query's columns alike. Their manifests tell, before any is charged.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::base::error::{Error, Parameter, Result};
use crate::base::logic::Query;
use crate::base::manifest::{Manifest, Spelling};
use crate::base::schema::{Field, Kind, Scalar, toml_key};
use crate::base::util::printable;

/// How a query reads a column.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    None,
    /// Only in one letter case, which it chooses itself.
    Caseless,
    AsWritten,
}

/// A column at one site.
struct Held<'a> {
    site: &'a Manifest,
    field: &'a Field,
}

/// Refuses a query on a column whose values would not line up across `sites`. Of a study it is
/// known which columns it reads.
pub fn check(sites: &[&Manifest], query: &Query, read: Option<&BTreeSet<String>>) -> Result<()> {
    let use_of = |name: &str| match read {
        Some(read) if read.contains(name) => use_in_study(name, query),
        Some(_) => Use::None,
        None => use_of(name, query),
    };
    let mut columns: BTreeMap<&str, Vec<Held>> = BTreeMap::new();
    for site in sites {
        for field in site.columns.all() {
            columns
                .entry(&field.name)
                .or_default()
                .push(Held { site, field });
        }
    }
    let mut faults = Vec::new();
    for (name, holders) in &columns {
        if let Some(fault) = in_type(holders) {
            faults.extend((use_of(name) != Use::None).then_some(fault));
        } else if let Some(fault) = in_spelling(holders) {
            faults.extend((use_of(name) == Use::AsWritten).then_some(fault));
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    let faults: Vec<_> = faults.iter().map(|fault| printable(fault)).collect();
    let message = format!("{}\nNo site was asked or charged", faults.join("\n"));
    Err(Error::invalid(message).hint(Parameter::Site))
}

fn in_type(holders: &[Held]) -> Option<String> {
    // The sites of a consortium work out the same checks, and those follow the types.
    let counts =
        |held: &&Held| held.field.kind != Kind::Any || held.site.policy.consortium.is_some();
    let mut typed = holders.iter().filter(counts);
    let first = typed.next()?;
    let other = typed.find(|held| held.field.kind != first.field.kind)?;
    let name = &first.field.name;
    let key = toml_key(name);
    let advice = if first.field.is_forbidden() || other.field.is_forbidden() {
        format!("It is forbidden at one, so they must agree on `columns.{key}.tier`")
    } else {
        format!(
            "They must set one type, such as `columns.{key}.type = \"text\"`, and \
             `columns.{key}.recode` if they code its values differently"
        )
    };
    Some(format!(
        "the sites disagree on column `{name}`: it is {} at {} and {} at {}. {advice}",
        first.field.kind.name(),
        first.site.site_name(),
        other.field.kind.name(),
        other.site.site_name()
    ))
}

fn in_spelling(holders: &[Held]) -> Option<String> {
    let mut first_seen = BTreeMap::new();
    for held in holders {
        for (label, written) in held.spellings() {
            let (known, site) = first_seen
                .entry(label)
                .or_insert((written.clone(), held.site.site_name()));
            if known.is_disjoint(&written) {
                let name = &held.field.name;
                return Some(format!(
                    "the sites disagree on column `{name}`: {site} and {} spell a label in \
                     different case or spacing, and it would count as two. Each must set \
                     `columns.{}.case = \"lower\"`, or the query can read the column with \
                     `lower()` in SQL or `.toLowerCase()`",
                    held.site.site_name(),
                    toml_key(name)
                ));
            }
        }
    }
    None
}

impl Held<'_> {
    /// For each label that the site tells of, the ways in which it is written there.
    fn spellings(&self) -> BTreeMap<u32, BTreeSet<u32>> {
        let told = self
            .site
            .spellings
            .get(&self.field.name)
            .into_iter()
            .flatten();
        let categories = self.field.categories.iter().flatten();
        let declared = categories.filter_map(|category| match category {
            Scalar::Text(label) => Some(Spelling::of(label)),
            _ => None,
        });
        let mut spellings: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for spelling in told.copied().chain(declared) {
            spellings
                .entry(spelling.label)
                .or_default()
                .insert(spelling.written);
        }
        spellings
    }
}

/// A column that a study reads is caseless if each mention is inside `lower` or `upper`.
fn use_in_study(name: &str, query: &Query) -> Use {
    let text = String::from_utf8_lossy(query.logic.source().bytes());
    // A related table's column is written after an alias, or alone.
    let name = regex::escape(name.rsplit('.').next().unwrap_or(name));
    let pattern = format!(
        r#"(?i)(?<cased>(?:lower|upper)\s*\(\s*(?:trim\s*\(\s*)?(?:\w+\.)?"?|\bas\s+)?\b{name}\b"#
    );
    let Ok(mentions) = Regex::new(&pattern) else {
        return Use::AsWritten;
    };
    let cased = mentions.captures_iter(&text);
    let cased: Vec<_> = cased.map(|it| it.name("cased").is_some()).collect();
    if cased.is_empty() || cased.contains(&false) {
        return Use::AsWritten;
    }
    Use::Caseless
}

/// Only a node parses logic, so this goes by where the name stands in its text.
fn use_of(name: &str, query: &Query) -> Use {
    let is_listed = query.columns.iter().flatten().any(|column| column == name);
    if is_listed || query.inputs.values().any(|input| input == name) {
        return Use::AsWritten;
    }
    let Ok(code) = str::from_utf8(query.logic.source().bytes()) else {
        return Use::AsWritten;
    };
    let name = regex::escape(name);
    // A property, a quoted name, or a name among those that are taken out of a row.
    let pattern = format!(
        r#"(?x) (?: \.\s*(?-x:{name})\b | ["'`](?-x:{name})["'`]\]?
                  | [{{,]\s*(?-x:{name})\s*(?:[,}}=]|:\s*\w+\s*[,}}]) )
           (?<cased> (?:\??\.trim\(\))? \??\.to(?:Lower|Upper)Case\(\) )?"#
    );
    let Ok(mentions) = Regex::new(&pattern) else {
        return Use::AsWritten;
    };
    let mut found = Use::None;
    for mention in mentions.captures_iter(code) {
        if mention.name("cased").is_none() {
            return Use::AsWritten;
        }
        found = Use::Caseless;
    }
    found
}

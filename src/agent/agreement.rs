//! Whether the sites read a query's columns alike. They tell that before any is charged.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use libp2p::PeerId;
use regex::Regex;

use super::site::Site;
use crate::base::error::{Error, Parameter, Result};
use crate::base::logic::Query;
use crate::base::manifest::Spelling;
use crate::base::schema::{Field, Kind, Scalar, toml_key};
use crate::base::util::printable;
use crate::protocol::receipt::Hole;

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
    site: &'a Site,
    field: &'a Field,
}

/// Refuses a query on a column whose values would not line up across `sites`. Of a study it is
/// known which columns it reads. Gives the sites that could not tell, which must not be asked.
pub async fn check(
    sites: &[Site],
    query: &Query,
    read: Option<&BTreeSet<String>>,
) -> Result<Vec<Hole>> {
    let use_of = |name: &str| match read {
        Some(read) if read.contains(name) => use_in_study(name, query),
        Some(_) => Use::None,
        None => use_of(name, query),
    };
    let mut columns: BTreeMap<&str, Vec<Held>> = BTreeMap::new();
    for site in sites {
        for field in site.manifest().columns.all() {
            columns
                .entry(&field.name)
                .or_default()
                .push(Held { site, field });
        }
    }
    let mut faults = Vec::new();
    let mut holes = BTreeMap::new();
    for (name, holders) in &columns {
        if let Some(fault) = in_type(holders) {
            faults.extend((use_of(name) != Use::None).then_some(fault));
        } else if holders.iter().filter(|held| held.has_labels()).count() > 1 {
            faults.extend(in_spelling(holders, use_of(name), &mut holes).await);
        }
    }
    if faults.is_empty() {
        let holes = holes.into_iter();
        return Ok(holes.map(|(peer, error)| Hole { peer, error }).collect());
    }
    let faults: Vec<_> = faults.iter().map(|fault| printable(fault)).collect();
    let message = format!("{}\nNo site was asked or charged", faults.join("\n"));
    Err(Error::invalid(message).hint(Parameter::Site))
}

fn in_type(holders: &[Held]) -> Option<String> {
    // The sites of a consortium work out the same checks, and those follow the types.
    let counts = |held: &&Held| {
        held.field.kind != Kind::Any || held.site.manifest().policy.consortium.is_some()
    };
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
        first.site.name(),
        other.field.kind.name(),
        other.site.name()
    ))
}

async fn in_spelling(
    holders: &[Held<'_>],
    read: Use,
    holes: &mut BTreeMap<PeerId, Error>,
) -> Option<String> {
    if read == Use::None {
        return None;
    }
    let told = join_all(holders.iter().map(|held| held.spellings(read))).await;
    let mut first_seen = BTreeMap::new();
    for (held, spellings) in holders.iter().zip(told) {
        let spellings = spellings.map_err(|error| holes.insert(held.site.peer_id(), error));
        for (label, ways) in spellings.unwrap_or_default() {
            let (known, first) = first_seen.entry(label).or_insert((ways.clone(), held));
            if known.is_disjoint(&ways) {
                let name = &held.field.name;
                return Some(format!(
                    "the sites disagree on column `{name}`: {} and {} {}",
                    first.site.name(),
                    held.site.name(),
                    Spelling::fault(name, read == Use::Caseless)
                ));
            }
        }
    }
    None
}

impl Held<'_> {
    fn has_labels(&self) -> bool {
        let is_listed = self
            .site
            .manifest()
            .spellings
            .contains_key(&self.field.name);
        is_listed || self.field.categories.is_some()
    }

    /// For each label that the site tells of, the ways in which the query would read it there.
    async fn spellings(&self, read: Use) -> Result<BTreeMap<u64, BTreeSet<u64>>> {
        let mut all = self.site.spellings(&self.field.name).await?;
        for category in self.field.categories.iter().flatten() {
            if let Scalar::Text(label) = category {
                all.push(Spelling::of(label));
            }
        }
        let mut spellings: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for spelling in all {
            let way = match read {
                Use::Caseless => spelling.lowered,
                Use::AsWritten | Use::None => spelling.written,
            };
            spellings.entry(spelling.label).or_default().insert(way);
        }
        Ok(spellings)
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

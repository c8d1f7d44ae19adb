//! What a study is compiled against: the columns that its sites share, and their common levels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::manifest::Manifest;
use crate::base::policy::Tier;
use crate::base::schema::{Field, Kind, Scalar, Schema};

/// The column that holds a site's name, unless its table has a column of that name.
pub const SITE: &str = "site";

/// All of it is in the sites' manifests. It stands in the receipt of a pooled study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub dataset: String,
    /// With [`SITE`].
    pub columns: Schema,
    /// Each column's declared categories, or else its common levels, in key order. A column of
    /// numbers is here only if those levels hold nearly all its values.
    pub levels: BTreeMap<String, Vec<Scalar>>,
    pub is_private: bool,
    /// [`SITE`] is a column of a table, and not the name of its site.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_site: bool,
    /// Its sites are a consortium, and answer as one table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_joined: bool,
}

impl Shape {
    pub fn of(manifest: &Manifest) -> Self {
        let mut columns = manifest.columns.clone();
        let mut levels = manifest.levels.clone();
        for field in &columns.0 {
            if let Some(categories) = &field.categories {
                levels.insert(field.name.clone(), sorted(categories.clone()));
            }
        }
        let has_own_site = columns.position(SITE).is_some();
        if !has_own_site {
            columns.0.push(Field::new(SITE, Kind::Text, Tier::Public));
            levels.insert(SITE.into(), vec![Scalar::Text(manifest.site_name())]);
        }
        Self {
            dataset: manifest.name.clone(),
            columns,
            levels,
            is_private: manifest.policy.is_private(),
            has_own_site,
            is_joined: manifest.policy.consortium.is_some(),
        }
    }

    /// The columns that all `sites` have, with the levels of any.
    pub fn merged(sites: &[&Manifest]) -> Self {
        let shapes = sites.iter().map(|manifest| Self::of(manifest));
        shapes.reduce(Self::and).unwrap_or_default()
    }

    fn and(mut self, mut other: Self) -> Self {
        let mut columns = Vec::new();
        let mut levels = BTreeMap::new();
        for own in self.columns.0 {
            let Some(theirs) = other.columns.field(&own.name) else {
                continue;
            };
            // A column with no value at one site has no type there, and no level.
            let [own_levels, their_levels] =
                [(&own, &mut self.levels), (theirs, &mut other.levels)].map(|(field, levels)| {
                    let none = (field.kind != Kind::Number).then(Vec::new);
                    levels.remove(&field.name).or(none)
                });
            if let Some((own_levels, their_levels)) = own_levels.zip(their_levels) {
                let all = sorted([own_levels, their_levels].concat());
                if !all.is_empty() || own.kind == Kind::Number {
                    levels.insert(own.name.clone(), all);
                }
            }
            for field in own.related.iter().flat_map(|table| &table.columns.0) {
                let lists = [&mut self.levels, &mut other.levels].map(|it| it.remove(&field.name));
                if lists.iter().any(Option::is_some) {
                    let all = lists.into_iter().flatten().flatten().collect();
                    levels.insert(field.name.clone(), sorted(all));
                }
            }
            let lacks_tables = theirs.related.len() < own.related.len();
            columns.push(
                if own.kind == Kind::Any || (theirs.is_forbidden() && !lacks_tables) {
                    theirs.clone()
                } else {
                    own
                },
            );
        }
        Self {
            dataset: self.dataset,
            columns: Schema(columns),
            levels,
            is_private: self.is_private || other.is_private,
            has_own_site: self.has_own_site || other.has_own_site,
            is_joined: self.is_joined || other.is_joined,
        }
    }
}

fn sorted(mut levels: Vec<Scalar>) -> Vec<Scalar> {
    levels.sort();
    levels.dedup();
    levels
}

//! Whether the sites of a consortium agree on all that they must. Their manifests tell.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::PeerId;
use serde::Serialize;

use super::handle::Agent;
use super::site::Site;
use crate::base::consortium::Consortium;
use crate::base::error::{Error, Result};
use crate::base::manifest::Manifest;
use crate::base::schema::toml_key;

/// What was found of a consortium.
#[derive(Serialize)]
pub struct RollCall {
    pub consortium: Consortium,
    pub min_cell: u64,
    /// Each stops every query.
    pub faults: Vec<String>,
    /// Each stops the queries that read some column.
    pub warnings: Vec<String>,
}

impl Agent {
    /// Holds each site against this home's own node, or else against the first that is found.
    pub(crate) async fn roll_call(&self, dataset: &str) -> Result<RollCall> {
        let found = self.find(dataset).await?;
        let mut manifests: Vec<_> = found.reached().iter().map(Site::manifest).collect();
        manifests.sort_by_key(|manifest| manifest.peer != self.peer_id());
        let mut listing = manifests.into_iter();
        let listing = listing.find_map(|it| Some((it, it.policy.consortium.as_ref()?)));
        let (first, consortium) = listing.ok_or_else(|| {
            Error::invalid(format!(
                "no site in reach shows a consortium for `{dataset}`. Add [dataset.consortium] to \
                 each config, and run this from the home of one of its nodes, or of an allowed \
                 agent"
            ))
        })?;
        let listed: Vec<PeerId> = consortium.sites.values().copied().collect();
        let members = self.find_at(dataset, &listed).await?;
        let mut faults = Vec::new();
        for hole in members.missing() {
            let name = consortium.name_of(hole.peer).unwrap_or_default();
            faults.push(format!("{name} is not in reach: {}", hole.error));
        }
        let mut agreeing = Vec::new();
        for manifest in members.reached().iter().map(Site::manifest) {
            let name = consortium.name_of(manifest.peer).unwrap_or_default();
            let own = differences(first, consortium, manifest);
            agreeing.extend(own.is_empty().then_some(manifest));
            faults.extend(own.iter().map(|fault| format!("{name} {fault}")));
        }
        Ok(RollCall {
            consortium: consortium.clone(),
            min_cell: first.policy.egress.min_cell,
            faults,
            warnings: columns_that_differ(&agreeing),
        })
    }
}

/// How `other` differs from `first`, each as the rest of a sentence that starts with its name.
fn differences(first: &Manifest, consortium: &Consortium, other: &Manifest) -> Vec<String> {
    if other.restricted {
        return vec![
            "shows this home nothing, so its `sites` lack this node, or it has none".into(),
        ];
    }
    let Some(own) = &other.policy.consortium else {
        return vec!["has no [dataset.consortium], and so answers by itself".into()];
    };
    let mut faults = Vec::new();
    for (has, lacks, verb) in [
        (own, consortium, "lists"),
        (consortium, own, "does not list"),
    ] {
        let extra = has
            .sites
            .iter()
            .filter(|(name, node)| lacks.sites.get(*name) != Some(node));
        faults.extend(extra.map(|(name, node)| format!("{verb} {name} = \"{node}\"")));
    }
    let settings = |manifest: &Manifest, consortium: &Consortium| {
        [
            (
                "consortium.site_figures",
                consortium.site_figures.to_string(),
            ),
            (
                "egress.min_cell",
                manifest.policy.egress.min_cell.to_string(),
            ),
            ("mode", manifest.policy.mode.name().to_owned()),
        ]
    };
    for ((key, wanted), (_, found)) in settings(first, consortium).iter().zip(settings(other, own))
    {
        if found != *wanted {
            let model = first.site_name();
            faults.push(format!("has `{key}` {found}, and {model} has {wanted}"));
        }
    }
    faults
}

fn columns_that_differ(sites: &[&Manifest]) -> Vec<String> {
    let names: BTreeSet<_> = sites.iter().flat_map(|it| it.columns.names()).collect();
    let mut warnings = Vec::new();
    for name in names {
        let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for site in sites {
            let kind = site.columns.field(name).map_or("missing", |field| {
                if field.is_forbidden() {
                    "forbidden"
                } else {
                    field.kind.name()
                }
            });
            by_kind.entry(kind).or_default().push(site.site_name());
        }
        if by_kind.len() > 1 {
            let kinds = by_kind
                .iter()
                .map(|(kind, at)| format!("{kind} at {}", at.join(", ")));
            warnings.push(format!(
                "`{name}` is {}. No query can read it until every site has it with one \
                 `columns.{}.type` and tier",
                Vec::from_iter(kinds).join("; "),
                toml_key(name)
            ));
        }
    }
    warnings
}

//! Lines up several sites' shares by group, once it is sure that they answer one plan.

use std::collections::BTreeMap;

use super::erased::AnyStatistic;
use super::partial::{Partial, Share};
use super::registry;
use super::state::State;
use crate::base::error::{Error, Parameter, Result};
use crate::base::schema::{Kind, Scalar};

pub struct Joined<'a> {
    /// The first site's share. All have its keys and metrics.
    pub shape: &'a Partial,
    /// One for each metric.
    pub statistics: Vec<&'static dyn AnyStatistic>,
    /// For each key, the sites that have it, in order.
    pub groups: BTreeMap<&'a [Scalar], Vec<Member<'a>>>,
}

/// One site's part in one group.
pub struct Member<'a> {
    /// Its place among the shares.
    pub site: usize,
    pub rows: Option<u64>,
    /// One for each metric.
    pub states: &'a [State],
}

impl<'a> Joined<'a> {
    pub fn new(shares: &'a [Share]) -> Result<Self> {
        let first = shares.first().ok_or_else(malformed)?;
        let shape = &first.partial;
        check_types(shares)?;
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (site, share) in shares.iter().enumerate() {
            check_shape(first, share)?;
            for group in &share.partial.groups {
                if group.key.len() != shape.keys.len() || group.states.len() != shape.metrics.len()
                {
                    return Err(malformed());
                }
                groups.entry(&group.key[..]).or_default().push(Member {
                    site,
                    rows: group.rows,
                    states: &group.states,
                });
            }
        }
        let statistics = shape
            .metrics
            .iter()
            .map(|output| registry::find(&output.measure).map_err(|_| malformed()));
        Ok(Self {
            shape,
            statistics: statistics.collect::<Result<_>>()?,
            groups,
        })
    }
}

/// Each member's state of one metric.
pub fn states_of<'a>(members: &[Member<'a>], metric: usize) -> Vec<&'a State> {
    members
        .iter()
        .map(|member| &member.states[metric])
        .collect()
}

pub fn malformed() -> Error {
    Error::bad_receipt(
        "a site signed a partial result that does not fit the plan; ask each by itself to find \
         which",
    )
    .hint(Parameter::Site)
}

fn check_types(shares: &[Share]) -> Result<()> {
    let mut first_seen: BTreeMap<&str, (Kind, &str)> = BTreeMap::new();
    for Share { site, partial } in shares {
        for (column, kind) in partial
            .columns
            .iter()
            .filter(|(_, kind)| *kind != Kind::Any)
        {
            let (known, holder) = *first_seen.entry(column).or_insert((*kind, site));
            if known != *kind {
                return Err(Error::invalid(format!(
                    "the sites disagree on column `{column}`: it is {} at {holder} and {} at \
                     {site}. Pick sites that agree",
                    known.name(),
                    kind.name()
                ))
                .hint(Parameter::Site));
            }
        }
    }
    Ok(())
}

fn check_shape(first: &Share, other: &Share) -> Result<()> {
    let mut pairs = first.partial.metrics.iter().zip(&other.partial.metrics);
    let is_alike = first.partial.keys == other.partial.keys
        && first.partial.metrics.len() == other.partial.metrics.len()
        && pairs.all(|(a, b)| a.pools_with(b));
    if !is_alike {
        return Err(Error::invalid(format!(
            "{} and {} differ in mode or in a column's bounds, so their answers cannot be pooled. \
             State the bounds in the plan, or pick sites that agree",
            first.site, other.site
        ))
        .hint(Parameter::Site));
    }
    if !other.partial.is_within_limits() {
        return Err(malformed());
    }
    Ok(())
}

//! How a site tallied one metric, in whichever revision it used. It stands in saved receipts.

use serde::{Deserialize, Serialize};

use super::{first, second};
use crate::query::MAX_GROUPS;

/// Noisy numbers in one answer.
const MAX_TALLIES: usize = 200_000;
/// A fit takes long to estimate, so each of its tallies counts as this many.
const FIT_EFFORT: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Tally {
    Second(second::Tally),
    First(first::Tally),
}

impl Tally {
    /// Whether two sites' tallies of one metric can be estimated together.
    pub fn pools_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::First(own), Self::First(other)) => own == other,
            (Self::Second(own), Self::Second(other)) => own.pools_with(other),
            _ => false,
        }
    }

    pub fn is_of_blocks(&self) -> bool {
        match self {
            Self::First(tally) => matches!(tally, first::Tally::Blocks(_)),
            Self::Second(tally) => tally.blocks.is_some(),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::First(fit @ first::Tally::Products(_)) => fit.width() * FIT_EFFORT,
            Self::First(tally) => tally.width(),
            Self::Second(tally) if tally.layout.is_of_fit() => tally.layout.effort() * FIT_EFFORT,
            Self::Second(tally) => tally.layout.effort(),
        }
    }
}

/// The most groups that an answer with these tallies may have.
pub fn most_groups<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> usize {
    let size: usize = tallies.into_iter().map(Tally::size).sum();
    MAX_GROUPS.min(MAX_TALLIES / size.max(1))
}

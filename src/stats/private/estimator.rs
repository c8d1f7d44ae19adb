//! Hands each metric's noisy tallies to the estimator of the revision that their sites name.

use std::collections::BTreeSet;

use super::estimand::{Estimand, Estimate};
use super::second::Population;
use super::tally::Tally;
use super::{first, second};
use crate::stats::notes::Note;
use crate::stats::state::State;

#[derive(Default)]
pub struct Estimator {
    first: first::Estimator,
}

/// What one site told of one metric in one group.
pub struct Told<'a> {
    pub tally: &'a Tally,
    pub scale: f64,
    /// Nothing, if the site did not list the group.
    pub state: Option<&'a State>,
}

impl Estimator {
    /// An estimate of each of the metric's numbers, unless the tallies do not fit it. Its intervals
    /// are for the rows that any cap has kept.
    pub fn estimate(
        &mut self,
        metric: &str,
        estimand: Estimand,
        sites: &[Told],
        notes: &mut BTreeSet<Note>,
    ) -> Option<Vec<Estimate>> {
        match sites.first()?.tally {
            Tally::First(tally) => {
                let pooled = first_pool(tally, sites)?;
                self.first.estimate(metric, estimand, &pooled, notes)
            }
            Tally::Second(_) => Some(second::estimate(
                metric,
                &second_pool(estimand, Population::Capped, sites)?,
                notes,
            )),
        }
    }
}

/// Whether some site has capped one person's rows, and says what that left out.
pub fn is_capped(sites: &[Told]) -> bool {
    let mut tallies = sites.iter().map(|site| site.tally);
    tallies.any(|tally| matches!(tally, Tally::Second(tally) if tally.left_out.is_some()))
}

/// Where there is such a cap, estimates whose intervals are for the whole table.
pub fn estimate_uncapped(estimand: Estimand, sites: &[Told]) -> Option<Vec<Estimate>> {
    let pool = second_pool(estimand, Population::Table, sites)?;
    Some(second::estimate("", &pool, &mut BTreeSet::new()))
}

fn first_pool<'a>(tally: &'a first::Tally, sites: &[Told]) -> Option<first::Pool<'a>> {
    let mut pool = first::Pool::new(tally);
    for site in sites {
        match site.state {
            Some(State::Noisy(noisy)) => pool.add(noisy, site.scale)?,
            Some(_) => return None,
            None => {}
        }
    }
    Some(pool)
}

fn second_pool<'a>(
    estimand: Estimand<'a>,
    population: Population,
    sites: &[Told<'a>],
) -> Option<second::Pool<'a>> {
    let mut pool = second::Pool::new(estimand, population);
    for site in sites {
        let Tally::Second(tally) = site.tally else {
            return None;
        };
        if sites.len() > 1 && matches!(tally.layout, second::Layout::Drawn(_)) {
            return None;
        }
        match site.state {
            Some(State::Noisy(noisy)) => pool.add(tally, noisy, site.scale)?,
            Some(State::Withheld) | None => pool.add_hidden(tally),
            Some(_) => return None,
        }
    }
    Some(pool)
}

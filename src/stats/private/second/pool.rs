//! All sites' tallies of one metric in one group, once it is sure that they have the right shape.

use super::knots::Knots;
use super::layout::{Layout, Origin, Range};
use super::tally::{LeftOut, Tally};
use crate::stats::private::estimand::{Estimand, usable};
use crate::stats::private::noise::NoiseLevel;

/// The rows whose statistic an interval is to hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Population {
    Table,
    /// Those that the cap on one person's rows has kept.
    Capped,
}

pub struct Pool<'a> {
    pub estimand: Estimand<'a>,
    pub population: Population,
    /// Those that show the group's numbers.
    pub sites: Vec<Site<'a>>,
    /// The most rows of the group that are likely to be in no tally. It may be infinite.
    pub unseen: f64,
}

pub struct Site<'a> {
    pub tally: &'a Tally,
    pub noisy: &'a [f64],
    /// What follows the tallies: a drawn quantile and its reaches, or where a score was taken.
    pub extra: &'a [f64],
    pub noise: NoiseLevel,
}

impl<'a> Pool<'a> {
    pub fn new(estimand: Estimand<'a>, population: Population) -> Self {
        Self {
            estimand,
            population,
            sites: Vec::new(),
            unseen: 0.0,
        }
    }

    /// Nothing, if the numbers do not fit the tally, or the tally the metric.
    pub fn add(&mut self, tally: &'a Tally, numbers: &'a [f64], scale: f64) -> Option<()> {
        let (noisy, extra) = numbers.split_at_checked(tally.layout.width())?;
        let is_sound = tally.revision == Tally::REVISION
            && scale >= 0.0
            && (tally.blocks.is_none() || matches!(tally.layout, Layout::Mean(_)))
            && tally
                .layout
                .ranges()
                .iter()
                .all(|range| usable([range.low, range.high]))
            && extra_numbers(tally, self.estimand)? == extra.len();
        let noise = NoiseLevel {
            distribution: tally.noise,
            scale,
        };
        self.sites.push(Site {
            tally,
            noisy,
            extra,
            noise,
        });
        self.unseen += self.left_out(tally);
        is_sound.then_some(())
    }

    /// Allows for a site that does not show the group's numbers.
    pub fn add_hidden(&mut self, tally: &Tally) {
        self.unseen += tally.hidden_rows.max(0.0) + self.left_out(tally);
    }

    /// What each site's cap left out of the population.
    pub fn cuts(&self) -> impl Iterator<Item = LeftOut> {
        let cuts = self.sites.iter().filter_map(|site| site.tally.left_out);
        cuts.filter(|_| self.population == Population::Table)
    }

    /// The rows that a total must allow for. One person whom the noise hides may have any number.
    pub fn unseen_in_a_total(&self) -> f64 {
        if self.estimand != Estimand::People && self.cuts().next().is_some() {
            f64::INFINITY
        } else {
            self.unseen
        }
    }

    pub fn has_found_bounds(&self) -> bool {
        self.ranges().any(|range| range.origin == Origin::Found)
    }

    pub fn ranges(&self) -> impl Iterator<Item = &Range> {
        self.sites
            .iter()
            .flat_map(|site| site.tally.layout.ranges())
    }

    /// The margin of the sum of one tally from each site.
    pub fn margin(&self) -> f64 {
        self.sites
            .iter()
            .map(|site| site.noise.margin())
            .fold(0.0, f64::hypot)
    }

    fn left_out(&self, tally: &Tally) -> f64 {
        match (tally.left_out, self.population) {
            (None, _) | (_, Population::Capped) => 0.0,
            // However many rows a hidden person has, they count once.
            (Some(left_out), _) if self.estimand == Estimand::People => left_out.most(),
            (Some(left_out), _) => left_out.allowance(),
        }
    }
}

impl Site<'_> {
    /// The knots below its range, and those above.
    pub fn knots(&self) -> [Knots<'_>; 2] {
        let each = match self.tally.layout {
            Layout::Sum(range) | Layout::Mean(range) | Layout::Spread(range) => range.knots(),
            _ => 0,
        };
        let (below, above) = self.noisy[self.noisy.len() - 2 * each..].split_at(each);
        [below, above].map(|weights| Knots {
            weights,
            noise: self.noise,
        })
    }
}

/// How many numbers follow the tallies, if the estimand can be had from this layout.
fn extra_numbers(tally: &Tally, estimand: Estimand) -> Option<usize> {
    match (&tally.layout, estimand) {
        (Layout::Count, Estimand::Count | Estimand::People)
        | (Layout::Sum(_) | Layout::Mean(_) | Layout::Spread(_), Estimand::Sum)
        | (Layout::Mean(_) | Layout::Spread(_), Estimand::Mean)
        | (Layout::Spread(_), Estimand::Variance | Estimand::Stddev) => Some(0),
        (Layout::Bins(edges), Estimand::Histogram(own)) if edges == own => Some(0),
        (Layout::Ranks(_), Estimand::Quantile(_)) => Some(0),
        (Layout::Drawn(_), Estimand::Quantile(_)) => {
            Some(2 + usize::from(tally.left_out.is_some()))
        }
        (Layout::Products(ranges), Estimand::Correlation) if ranges.len() == 2 => Some(0),
        (Layout::Products(ranges), Estimand::Line(terms)) if ranges.len() == terms.len() + 1 => {
            Some(0)
        }
        (Layout::Score(ranges), Estimand::Logistic(terms)) if ranges.len() == terms.len() => {
            Some(terms.len() + 1)
        }
        _ => None,
    }
}

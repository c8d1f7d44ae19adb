//! Chooses how far the interval of a drawn quantile reaches, by the exponential mechanism.
//!
//! An interval's slack is the fewest values that could be added before the true quantile left it.
//! The mechanism aims at so much slack that an interval with none is seldom chosen.

use rand::CryptoRng;

use super::grid::rank_gap;
use crate::stats::private::second::{Range, interval_around};
use crate::stats::private::{Candidate, Exponential, Movement};

/// Each reach is this many times the one before, and as many times as likely. So all that are
/// shorter than one have, together, four times its prior.
const GROWTH: f64 = 1.25;
/// The first reach, as a share of the range. The last of them is longer than the range.
const SHORTEST: f64 = 1e-4;
const REACHES: i32 = 44;
/// With that prior, these odds against each interval that misses leave all of them 4%.
const ODDS_AGAINST_A_MISS: f64 = 100.0;
/// The mechanism's work grows with its losses. So they stop at this many margins, and where the
/// epsilon is so small that a margin is over this many values, the interval is left open.
const WORST_LOSS: f64 = 5.0;
const WIDEST_MARGIN: f64 = 50_000.0;
/// An exact quantile is interpolated between two values, and the interval must hold both.
const FOR_INTERPOLATION: i64 = 2;

/// A quantile that has been drawn, and is public.
pub struct Drawn {
    pub range: Range,
    pub q: f64,
    pub value: f64,
    /// The most rows that were left out before. It may be infinite.
    pub unseen: f64,
}

impl Drawn {
    /// `sorted` has the values as they are, with none clamped.
    pub fn reach(&self, sorted: &[f64], mechanism: Exponential, rng: &mut impl CryptoRng) -> f64 {
        let margin = mechanism.loss_at_odds(ODDS_AGAINST_A_MISS, Movement::EitherWay);
        let width = self.range.high - self.range.low;
        if margin > WIDEST_MARGIN {
            return 2.0 * width;
        }
        let wanted = (margin + self.unseen).min(1e15).ceil() as i64 + FOR_INTERPOLATION;
        let mut reaches = Vec::new();
        let mut candidates = Vec::new();
        let mut shorter = i64::MIN;
        for step in 0..REACHES {
            let size = GROWTH.powi(step);
            let reach = size * SHORTEST * width;
            let slack = self.slack(sorted, reach);
            // The shortest reach with enough slack has no loss.
            let loss = wanted
                .saturating_sub(slack)
                .max(shorter.saturating_sub(wanted));
            reaches.push(reach);
            candidates.push(Candidate {
                prior: (1000.0 * size) as u128,
                loss: loss.clamp(0, (WORST_LOSS * margin).ceil() as i64 + 1) as usize,
            });
            shorter = slack;
            // Both ends are past the range, and that follows from no row.
            if slack == i64::MAX {
                break;
            }
        }
        reaches[mechanism.choose(&candidates, Movement::EitherWay, rng)]
    }

    /// One more value moves it by at most 1.
    fn slack(&self, sorted: &[f64], reach: f64) -> i64 {
        let [low, high] = interval_around(self.value, reach, self.range);
        let mut slack = i64::MAX;
        if low.is_finite() {
            let below = sorted.partition_point(|&x| x < low);
            slack = slack.min(-rank_gap(below, sorted.len(), self.q));
        }
        if high.is_finite() {
            let above = sorted.len() - sorted.partition_point(|&x| x <= high);
            slack = slack.min(-rank_gap(above, sorted.len(), 1.0 - self.q));
        }
        slack
    }
}

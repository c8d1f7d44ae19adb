//! A quantile across sites. The first round narrows it to a window, from each site's coarse knots.
//! In a second, a site that trusts the agent tells its values in that window.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::quantile::Quantile;
use crate::base::util::json_number;
use crate::query::Measure;
use crate::stats::batch::{Batch, Fault};
use crate::stats::private::Estimand;
use crate::stats::ranks::{Estimate, POOLED_QUANTILE, Sketch};
use crate::stats::statistic::{Mismatch, NextGuess, NoResult, RestsOn, Signature, Statistic};

pub struct PooledQuantile;

pub struct Values {
    values: Vec<f64>,
    /// In the second round: the window, or nothing where the site is not asked for one.
    guess: Option<Vec<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct Sketches {
    q: f64,
    sites: Vec<Sketch>,
    /// No site would tell more in another round.
    is_last: bool,
}

impl Statistic for PooledQuantile {
    const SIGNATURE: Signature = Signature {
        name: POOLED_QUANTILE,
        words: "the values at some ranks, for a pooled quantile of",
        ..Quantile::SIGNATURE
    };
    const STATE_NAME: &str = "sketches";
    const ITERATES: bool = true;

    type Accumulator = Values;
    type State = Sketches;

    fn check(measure: &Measure) -> Result<(), String> {
        Quantile::check(measure)
    }

    fn rests_on(_: &Measure) -> RestsOn<'_> {
        RestsOn::Knots
    }

    fn estimand(_: &Measure) -> Result<Estimand<'_>, &'static str> {
        Err("ask for a quantile")
    }

    fn start(_: &Measure, guess: Option<&[f64]>) -> Values {
        Values {
            values: Vec::new(),
            guess: guess.map(|guess| guess.iter().take(2).copied().collect()),
        }
    }

    fn update(_: &Measure, groups: &mut [Values], batch: Batch) {
        batch.values(|group, x| groups[group].values.push(x));
    }

    fn combine(own: &mut Values, later: Values) {
        own.values.extend(later.values);
    }

    fn held(own: &Values) -> usize {
        own.values.len()
    }

    fn state(measure: &Measure, own: &mut Values, _: u64) -> Result<Sketches, Fault> {
        let window = own.guess.as_deref().and_then(|it| it.try_into().ok());
        Ok(Sketches {
            q: measure.number(),
            sites: vec![Sketch::of(&mut own.values, window)],
            is_last: own.guess.is_some(),
        })
    }

    fn without(mut state: Sketches, is_withheld: &dyn Fn(usize, u64) -> bool) -> Option<Sketches> {
        state.is_last = true;
        state
            .sites
            .first_mut()?
            .coarsen(is_withheld)
            .then_some(state)
    }

    fn fits(measure: &Measure, state: &Sketches) -> bool {
        state.q == measure.number() && matches!(&state.sites[..], [only] if only.is_sound())
    }

    fn merge(own: &mut Sketches, other: Sketches) -> Result<(), Mismatch> {
        own.sites.extend(other.sites);
        own.is_last &= other.is_last;
        Ok(())
    }

    fn result(_: &Measure, state: &Sketches) -> Result<Value, NoResult> {
        Ok(json_number(Estimate::of(&state.sites, state.q).value))
    }

    fn rank_error(state: &Sketches) -> Option<f64> {
        Estimate::of(&state.sites, state.q).within
    }

    fn next_guess(_: &Measure, state: &Sketches, _: Option<&NextGuess>) -> Option<NextGuess> {
        let estimate = Estimate::of(&state.sites, state.q);
        Some(NextGuess {
            blur: 0.0,
            foothold: None,
            coefficients: estimate.window.into(),
            is_final: state.is_last || estimate.within.is_none(),
        })
    }
}

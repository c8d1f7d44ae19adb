//! The one loop of a plan that iterates, whether its rows are on this node or at many sites.

use std::collections::BTreeMap;

use super::join::{Joined, malformed, states_of};
use super::partial::{Guess, Share};
use super::statistic::NextGuess;
use crate::base::error::{Error, Result};
use crate::base::schema::Scalar;

/// The rounds that one charge buys.
pub const FIT_ROUNDS: u32 = 25;

/// The latest guess of each fit, by its group's key and its metric.
type Latest = BTreeMap<(Vec<Scalar>, usize), NextGuess>;

/// Whatever can make one pass over all the rows.
pub trait Round {
    type Error: From<Error>;

    /// The first round has no guesses. A round that gives no share ends the loop.
    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Self::Error>;
}

/// Runs rounds until every fit has converged or cannot go on, and gives the shares of the last.
pub async fn run_rounds<R: Round>(round: &mut R) -> Result<Vec<Share>, R::Error> {
    let mut shares = round.run(None).await?;
    let mut latest = Latest::new();
    for _ in 1..FIT_ROUNDS {
        let Some(guesses) = next_guesses(&shares, &mut latest)? else {
            break;
        };
        shares = round.run(Some(guesses)).await?;
    }
    Ok(shares)
}

fn next_guesses(shares: &[Share], latest: &mut Latest) -> Result<Option<Vec<Guess>>> {
    if shares.is_empty() {
        return Ok(None);
    }
    let joined = Joined::new(shares)?;
    let needs_blur = shares.iter().any(|share| share.partial.under_rules);
    let mut guesses = Vec::new();
    let mut is_final = true;
    for (key, members) in &joined.groups {
        for (metric, statistic) in joined.statistics.iter().enumerate() {
            let output = &joined.shape.metrics[metric];
            if !statistic.iterates() || output.tally.is_some() {
                continue;
            }
            let fit = (key.to_vec(), metric);
            let states = states_of(members, metric);
            let next = statistic.next_guess(&output.measure, &states, latest.get(&fit));
            if let Some(next) = next.map_err(|_| malformed())? {
                is_final &= next.is_final;
                guesses.push(Guess {
                    key: key.to_vec(),
                    metric,
                    coefficients: next.coefficients.clone(),
                    blur: if needs_blur { next.blur } else { 0.0 },
                });
                latest.insert(fit, next);
            }
        }
    }
    Ok((!is_final).then_some(guesses))
}

//! The one loop of a plan that iterates, whether its rows are on this node or at many sites.

use super::join::{Joined, malformed, states_of};
use super::partial::{Guess, Share};
use crate::base::error::{Error, Result};

/// The rounds that one charge buys.
pub const FIT_ROUNDS: u32 = 25;

/// Whatever can make one pass over all the rows.
pub trait Round {
    type Error: From<Error>;

    /// The first round has no guesses. A round that gives no share ends the loop.
    async fn run(&mut self, guesses: Option<Vec<Guess>>) -> Result<Vec<Share>, Self::Error>;
}

/// Runs rounds until every fit has converged or cannot go on, and gives the shares of the last.
pub async fn run_rounds<R: Round>(round: &mut R) -> Result<Vec<Share>, R::Error> {
    let mut shares = round.run(None).await?;
    for _ in 1..FIT_ROUNDS {
        let Some(guesses) = next_guesses(&shares)? else {
            break;
        };
        shares = round.run(Some(guesses)).await?;
    }
    Ok(shares)
}

fn next_guesses(shares: &[Share]) -> Result<Option<Vec<Guess>>> {
    if shares.is_empty() {
        return Ok(None);
    }
    let joined = Joined::new(shares)?;
    let mut guesses = Vec::new();
    let mut is_final = true;
    for (key, members) in &joined.groups {
        for (metric, statistic) in joined.statistics.iter().enumerate() {
            let output = &joined.shape.metrics[metric];
            if !statistic.iterates() || output.tally.is_some() {
                continue;
            }
            let next = statistic.next_guess(&output.measure, &states_of(members, metric));
            if let Some(next) = next.map_err(|_| malformed())? {
                is_final &= next.is_final;
                guesses.push(Guess {
                    key: key.to_vec(),
                    metric,
                    coefficients: next.coefficients,
                });
            }
        }
    }
    Ok((!is_final).then_some(guesses))
}

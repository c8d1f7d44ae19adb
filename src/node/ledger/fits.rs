//! Pooled fits and studies in progress. One charge buys all the rounds and steps of one.

use std::collections::HashMap;

use libp2p::PeerId;

/// A fit does not expire, since a review may take days. The oldest makes room.
const MAX_FITS_PER_AGENT: usize = 64;

#[derive(Default)]
pub struct Fits(HashMap<PeerId, Vec<Fit>>);

struct Fit {
    ticket: String,
    rounds_left: u32,
}

impl Fits {
    pub fn open(&mut self, agent: PeerId, ticket: String, rounds_left: u32) {
        let fits = self.0.entry(agent).or_default();
        fits.retain(|fit| fit.ticket != ticket);
        if fits.len() >= MAX_FITS_PER_AGENT {
            fits.remove(0);
        }
        fits.push(Fit {
            ticket,
            rounds_left,
        });
    }

    /// Gives nothing for a fit that is unknown, or has used its rounds.
    pub fn rounds_left(&mut self, agent: PeerId, ticket: &str) -> Option<&mut u32> {
        let fit = self
            .0
            .get_mut(&agent)?
            .iter_mut()
            .find(|fit| fit.ticket == ticket)?;
        (fit.rounds_left > 0).then_some(&mut fit.rounds_left)
    }
}

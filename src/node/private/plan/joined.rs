//! A private plan in a consortium. Each site adds its full noise, so the masks only add to the
//! guarantee that it would give alone.

use super::PrivatePlan;
use crate::base::error::{Error, Result};
use crate::node::disclosure::joined::Room;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, Candidate, CandidateCell, MaskedShare};
use crate::stats::fixed::Fixed;
use crate::stats::private::Tally;
use crate::stats::private::second::Layout;
use crate::stats::{Partial, State};

/// Of a number's text with its comma, and of the text around a list of them.
const NUMBER_BYTES: usize = 26;
const LIST_BYTES: usize = 16;

impl PrivatePlan {
    /// Makes it a site's part in a sum, if its tallies mean the same at every site. Each group of
    /// its answer then ends with one more state: the group's noisy size, where that is counted.
    pub fn join(&mut self) -> Result<()> {
        let is_not_additive = |layout| {
            matches!(
                layout,
                Layout::Bins(_) | Layout::Score(_) | Layout::Drawn(_)
            )
        };
        let need = match self.keys.declared() {
            None => "`categories` for each column that it groups by",
            _ if self.policy.people_may_repeat() => "`one_row_per_person = true` at every site",
            _ if self.design.variables.iter().any(|it| it.range.is_none()) => {
                "bounds for each value, as in mean(r => r.x, { bounds: [0, 100] })"
            }
            _ if self.design.outlines().any(is_not_additive) => {
                "tallies that add up, and those of a histogram or a logistic fit do not"
            }
            Some(keys) => {
                self.is_joined = true;
                let rooms = Vec::from_iter(self.rooms());
                return MaskedShare::check_size(keys.len(), &rooms, self.policy.egress.min_cell);
            }
        };
        Err(Error::invalid(format!("a private consortium needs {need}")))
    }

    pub fn is_joined(&self) -> bool {
        self.is_joined
    }

    /// The sites' answers added up, with its groups as they are to be released.
    pub fn add_up(
        &self,
        own: &Partial,
        room: &mut Room,
    ) -> Result<(Partial, Vec<Candidate>), Refusal> {
        let mut answer = own.clone();
        answer.groups.sort_by(|a, b| a.key.cmp(&b.key));
        let mut batch = Batch::default();
        let places = Vec::from_iter(numbers(&mut answer).map(|x| batch.real(Fixed::of(*x))));
        let totals = room.pool(batch)?;
        for (x, at) in numbers(&mut answer).zip(places) {
            *x = totals.real(at).value();
        }

        // One draw at this scale has the variance of the sites' draws together. Where the noise is
        // Laplace's it has heavier tails, so the intervals are no narrower than they should be.
        let widening = (room.sum.sites() as f64).sqrt();
        for output in &mut answer.metrics {
            output.scale *= widening;
            if let Some(Tally::Second(tally)) = &mut output.tally {
                tally.hidden_rows = (tally.hidden_rows * widening).ceil();
            }
        }
        let people = self.policy.egress.min_cell;
        let mut candidates = Vec::new();
        for group in &mut answer.groups {
            let size = group.states.split_off(answer.metrics.len());
            if let ([State::Noisy(size)], [_, ..]) = (&size[..], &group.key[..]) {
                let margin = self.least_size(1) as f64 - people as f64;
                if size[0] < people as f64 + margin * widening {
                    group.states.fill(State::Withheld);
                }
            }
            let cells = self.rooms().map(|room| CandidateCell { people, room });
            candidates.push(Candidate {
                key: group.key.clone(),
                people,
                cells: cells.collect(),
            });
        }
        Ok((answer, candidates))
    }

    fn rooms(&self) -> impl Iterator<Item = usize> {
        let layouts = self.design.outlines();
        layouts.map(|layout| LIST_BYTES + NUMBER_BYTES * layout.width())
    }
}

fn numbers(answer: &mut Partial) -> impl Iterator<Item = &mut f64> {
    let states = answer.groups.iter_mut().flat_map(|group| &mut group.states);
    states.flat_map(|state| match state {
        State::Noisy(numbers) => &mut numbers[..],
        _ => &mut [],
    })
}

//! A fixed number of workers, shared fairly between agents, with a bounded queue.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use libp2p::PeerId;

use crate::base::util::lock;
use crate::node::refusal::Refusal;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Gate {
    workers: usize,
    queue: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: HashMap<PeerId, usize>,
    /// In order of arrival.
    waiting: Vec<(u64, PeerId)>,
    tickets: u64,
}

/// The right to use one worker.
pub struct Turn<'a> {
    gate: &'a Gate,
    agent: PeerId,
}

impl Gate {
    pub fn new(workers: usize, queue: usize) -> Self {
        Self {
            workers,
            queue,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub fn enter(&self, agent: PeerId) -> Result<Turn<'_>, Refusal> {
        let mut state = lock(&self.state);
        state.tickets += 1;
        let ticket = state.tickets;
        state.waiting.push((ticket, agent));
        // No agent gets the last worker, nor the last quarter of the queue.
        let own = state
            .waiting
            .iter()
            .filter(|(_, waiter)| *waiter == agent)
            .count();
        if state.waiting.len() <= self.queue && own <= self.queue - self.queue / 4 {
            let waited = self
                .changed
                .wait_timeout_while(state, LONGEST_WAIT, |state| {
                    self.next(state) != Some(ticket)
                });
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        let chosen = self.next(&state) == Some(ticket);
        state.waiting.retain(|(waiter, _)| *waiter != ticket);
        if !chosen {
            return Err(Refusal::Busy);
        }
        *state.running.entry(agent).or_default() += 1;
        self.changed.notify_all();
        Ok(Turn { gate: self, agent })
    }

    /// Whose turn it is: the earliest waiter among the agents with the fewest runs in hand.
    fn next(&self, state: &State) -> Option<u64> {
        if state.running.values().sum::<usize>() >= self.workers {
            return None;
        }
        let (ticket, agent) = state
            .waiting
            .iter()
            .min_by_key(|(_, agent)| state.runs_of(agent))?;
        (state.runs_of(agent) < self.workers - 1).then_some(*ticket)
    }
}

impl State {
    fn runs_of(&self, agent: &PeerId) -> usize {
        self.running.get(agent).copied().unwrap_or(0)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.gate.state);
        state
            .running
            .entry(self.agent)
            .and_modify(|runs| *runs -= 1);
        state.running.retain(|_, runs| *runs > 0);
        self.gate.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_agent_cannot_take_the_last_worker_and_a_full_queue_is_busy() {
        let gate = Gate::new(3, 0);
        let greedy = PeerId::random();
        let other = PeerId::random();
        let held = [gate.enter(greedy), gate.enter(greedy)];
        assert!(held.iter().all(Result::is_ok));
        assert!(matches!(gate.enter(greedy), Err(Refusal::Busy)));
        let last = gate.enter(other);
        assert!(last.is_ok() && gate.enter(PeerId::random()).is_err());
        drop(held);
        assert!(gate.enter(greedy).is_ok());
    }

    #[test]
    fn a_newcomer_goes_before_an_agent_that_is_already_running() {
        let gate = Gate::new(4, 8);
        let greedy = PeerId::random();
        let other = PeerId::random();
        let state = State {
            running: [(greedy, 1)].into(),
            waiting: vec![(1, greedy), (2, other), (3, other)],
            tickets: 3,
        };
        assert_eq!(gate.next(&state), Some(2));
    }
}

//! One sum, as the thread that runs it has it.

use std::sync::mpsc::{Receiver, SyncSender};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::base::error::{Code, Error, Result};
use crate::base::keys::Secret;
use crate::base::util::lock;
use crate::node::disclosure::joined::{Known, Memory, Own, Room};
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::protocol::sums::{Circle, Sum};
use crate::protocol::wire::Reply;

/// For the slowest site to make its vector, and for the agent to bring the total.
const PATIENCE: Duration = Duration::from_secs(300);

/// What a site keeps from one sum of a circle to the next.
pub struct Kept {
    pub circle: Circle,
    /// A circle's totals are of one version of each table.
    pub served: Weak<Served>,
    pub known: Known,
    pub memory: Memory,
}

/// What the thread tells the request that waits for it.
pub enum Event {
    Concealed(Vec<u8>),
    /// A circle in which a sum has failed is not used again.
    Done(Result<(Reply, Box<Kept>)>),
}

/// The number of the latest sum of one agent on one dataset. Only that one may go on.
pub type Seat = Arc<Mutex<u64>>;

pub struct Sitting {
    pub(super) kept: Box<Kept>,
    pub(super) number: u64,
    pub(super) line: Line,
}

pub struct Line {
    pub(super) seat: Seat,
    pub(super) ticket: u64,
    pub(super) events: SyncSender<Event>,
    pub(super) totals: Receiver<Vec<u8>>,
}

/// A sum that has its keys.
pub struct Begun<'a> {
    pub sum: Sum,
    pub known: &'a mut Known,
    pub memory: &'a mut Memory,
    pub line: &'a Line,
}

impl Sitting {
    /// `context` is all that decides what is summed, and must be the same at every site.
    pub fn begin(&mut self, served: &Arc<Served>, context: &[u8]) -> Result<Begun<'_>> {
        if !std::ptr::eq(self.kept.served.as_ptr(), Arc::as_ptr(served)) {
            return Err(no_keys());
        }
        Ok(Begun {
            sum: self.kept.circle.begin(self.number, context)?,
            known: &mut self.kept.known,
            memory: &mut self.kept.memory,
            line: &self.line,
        })
    }

    pub fn finish(self, outcome: Result<Reply>) {
        // Nobody listens if the agent has left.
        _ = (self.line.events).send(Event::Done(outcome.map(|reply| (reply, self.kept))));
    }
}

impl Begun<'_> {
    /// Runs `totals`, which may pool any number of them.
    pub fn confer<T>(&mut self, totals: impl FnOnce(&mut Room, &mut Known, &Memory) -> T) -> T {
        let line = self.line;
        let mut room = Room {
            sum: &mut self.sum,
            relay: &mut |vector| line.exchange(vector),
        };
        totals(&mut room, self.known, self.memory)
    }
}

impl Line {
    /// Does something to the agent's notes, unless the agent has begun another sum. That one may
    /// have seen them as they are.
    pub fn while_latest<T>(&self, act: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        let latest = lock(&self.seat);
        if *latest != self.ticket {
            return Err(overtaken().into());
        }
        act()
    }

    fn exchange(&self, vector: Vec<u8>) -> Result<Vec<u8>> {
        if *lock(&self.seat) != self.ticket {
            return Err(overtaken());
        }
        let sent = self.events.send(Event::Concealed(vector)).ok();
        sent.and_then(|()| self.totals.recv_timeout(PATIENCE).ok())
            .ok_or_else(|| Error::new(Code::Unavailable, "the agent broke the sum off"))
    }
}

/// A dataset as the rules for a joined table see it. `key` is its secret for that.
pub fn own_table<'a>(served: &'a Served, key: &'a Secret) -> Own<'a> {
    Own {
        sets: &served.sets,
        rows_hash: &served.rows_hash,
        key,
        min_cell: served.policy().egress.min_cell,
    }
}

/// The agent starts again with fresh keys when it is told this.
pub(super) fn no_keys() -> Error {
    let message = "this site has no such keys; it may have restarted, or reloaded its table";
    Error::new(Code::NotFound, message)
}

fn overtaken() -> Error {
    let message = "this agent has begun another query of the consortium; ask one at a time";
    Error::new(Code::Busy, message)
}

//! The circles that a node is in, and how each goes from one turn of its agent to the next.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use libp2p::PeerId;
use sha2::{Digest, Sha256};

use super::sitting::{Event, Kept, Line, Seat, Sitting, no_keys};
use crate::base::consortium::Consortium;
use crate::base::error::{Code, Error, Result};
use crate::base::keys::Identity;
use crate::base::util::{cbor, lock};
use crate::node::refusal::Refusal;
use crate::node::served::Served;
use crate::protocol::sums::{CircleId, Introduced, Invited, Terms};
use crate::protocol::wire::{Reply, Summed, SumsReply, Turn};

const LIFE: Duration = Duration::from_secs(1800);
/// For named agents, and as many again for strangers, who so cannot push the others out.
const MAX_CIRCLES: usize = 64;
const MAX_PER_AGENT: usize = 4;

type HeldSeat = Weak<Mutex<u64>>;

#[derive(Default)]
pub struct Circles {
    slots: Mutex<HashMap<(PeerId, CircleId), Arc<Slot>>>,
    /// By account and dataset.
    seats: Mutex<HashMap<(PeerId, String), HeldSeat>>,
}

/// An agent that may ask a dataset.
pub struct Visitor<'a> {
    pub node: &'a Identity,
    pub served: &'a Arc<Served>,
    pub consortium: &'a Consortium,
    pub peer: PeerId,
    /// Whose history its answers go into.
    pub account: PeerId,
    pub is_named: bool,
}

struct Slot {
    served: Weak<Served>,
    started: Instant,
    is_named: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stage: Stage,
    /// The hash of the last turn, and its outcome. The same turn again gets the same bytes.
    last: Option<([u8; 32], Result<Vec<u8>>)>,
}

#[derive(Default)]
enum Stage {
    #[default]
    New,
    Invited(Invited),
    Introduced(Introduced),
    Idle(Box<Kept>),
    Running(Running),
    Over,
}

struct Running {
    /// The thread stops waiting when this is dropped.
    totals: Option<SyncSender<Vec<u8>>>,
    events: Receiver<Event>,
    thread: Option<JoinHandle<()>>,
}

impl Circles {
    /// `work` runs a sum, on a thread of its own.
    pub fn take_turn(
        &self,
        visitor: &Visitor,
        (id, turn): (CircleId, Turn),
        work: impl FnOnce(Summed, Sitting) + Send + 'static,
    ) -> Result<Reply> {
        let slot = self.slot(visitor, id, matches!(turn, Turn::Join))?;
        let hash = Sha256::digest(cbor::encode(&turn)).into();
        let mut state = lock(&slot.state);
        if let Some((_, outcome)) = state.last.as_ref().filter(|(last, _)| *last == hash) {
            return cbor::decode(&outcome.clone()?).ok_or_else(no_keys);
        }
        let stage = std::mem::replace(&mut state.stage, Stage::Over);
        let outcome = self.advance(stage, turn, (visitor, id), work);
        let outcome = outcome.map(|(stage, reply)| {
            state.stage = stage;
            reply
        });
        let kept = outcome.as_ref().map(cbor::encode).map_err(Error::clone);
        state.last = Some((hash, kept));
        outcome
    }

    /// Wipes the keys of circles that have expired.
    pub fn sweep(&self, now: Instant) {
        let is_over = |_: &_, slot: &mut Arc<Slot>| now.duration_since(slot.started) >= LIFE;
        // A sum that is cut short ends outside the lock.
        let _expired: Vec<_> = lock(&self.slots).extract_if(is_over).collect();
        lock(&self.seats).retain(|_, seat| seat.strong_count() > 0);
    }

    fn slot(&self, visitor: &Visitor, id: CircleId, may_be_new: bool) -> Result<Arc<Slot>> {
        let mut slots = lock(&self.slots);
        if let Some(slot) = slots.get(&(visitor.peer, id)) {
            let is_current = std::ptr::eq(slot.served.as_ptr(), Arc::as_ptr(visitor.served));
            return is_current.then(|| Arc::clone(slot)).ok_or_else(no_keys);
        }
        if !may_be_new {
            return Err(no_keys());
        }
        let alike = slots.iter().filter(|it| it.1.is_named == visitor.is_named);
        let own = alike.clone().filter(|((peer, _), _)| *peer == visitor.peer);
        let oldest = if own.clone().count() >= MAX_PER_AGENT {
            own.min_by_key(|(_, slot)| slot.started)
        } else if alike.clone().count() >= MAX_CIRCLES {
            alike.min_by_key(|(_, slot)| slot.started)
        } else {
            None
        };
        let oldest = oldest.map(|(key, _)| *key);
        let _oldest = oldest.and_then(|key| slots.remove(&key));
        let slot = Arc::new(Slot {
            served: Arc::downgrade(visitor.served),
            started: Instant::now(),
            is_named: visitor.is_named,
            state: Mutex::default(),
        });
        slots.insert((visitor.peer, id), Arc::clone(&slot));
        drop(slots);
        Ok(slot)
    }

    fn advance(
        &self,
        stage: Stage,
        turn: Turn,
        (visitor, id): (&Visitor, CircleId),
        work: impl FnOnce(Summed, Sitting) + Send + 'static,
    ) -> Result<(Stage, Reply)> {
        let (stage, reply) = match (stage, turn) {
            (Stage::New, Turn::Join) => {
                let terms = Terms {
                    consortium: visitor.consortium,
                    dataset: visitor.served.name(),
                    min_cell: visitor.served.policy().egress.min_cell,
                    agent: visitor.peer,
                    id,
                };
                let (invited, own) = Invited::new(&terms, visitor.node)?;
                (Stage::Invited(invited), SumsReply::Introduction(own))
            }
            (Stage::Invited(invited), Turn::Meet(introductions)) => {
                let (introduced, sent) = invited.meet(&introductions)?;
                (Stage::Introduced(introduced), SumsReply::Envelopes(sent))
            }
            (Stage::Introduced(introduced), Turn::Close(envelopes)) => {
                let kept = Kept {
                    circle: introduced.close(&envelopes)?,
                    served: Arc::downgrade(visitor.served),
                    known: Default::default(),
                    memory: Default::default(),
                };
                (Stage::Idle(Box::new(kept)), SumsReply::Done)
            }
            (Stage::Idle(kept), Turn::Begin { number, summed }) => {
                let seat = self.seat(visitor);
                return Running::start(kept, number, seat, |sitting| work(summed, sitting))?.next();
            }
            (Stage::Running(running), Turn::Total(total)) => {
                // A thread that has stopped waiting has left its reason.
                _ = running.totals.as_ref().map(|totals| totals.send(total));
                return running.next();
            }
            (_, Turn::Leave) => (Stage::Over, SumsReply::Done),
            _ => return Err(no_keys()),
        };
        Ok((stage, Reply::Sums(reply)))
    }

    fn seat(&self, visitor: &Visitor) -> Seat {
        let mut seats = lock(&self.seats);
        let known = seats.entry((visitor.account, visitor.served.name().into()));
        let known = known.or_default();
        let seat = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&seat);
        seat
    }
}

impl Running {
    fn start(
        kept: Box<Kept>,
        number: u64,
        seat: Seat,
        work: impl FnOnce(Sitting) + Send + 'static,
    ) -> Result<Self> {
        let (to_agent, events) = sync_channel(2);
        let (totals, from_agent) = sync_channel(1);
        let ticket = {
            let mut latest = lock(&seat);
            *latest += 1;
            *latest
        };
        let line = Line {
            seat,
            ticket,
            events: to_agent,
            totals: from_agent,
        };
        let sitting = Sitting { kept, number, line };
        let thread = std::thread::Builder::new().name("sum".into());
        let thread = thread.spawn(|| work(sitting));
        Ok(Self {
            thread: Some(thread.map_err(|cause| Refusal::fault(cause).told(false))?),
            totals: Some(totals),
            events,
        })
    }

    fn next(self) -> Result<(Stage, Reply)> {
        match self.events.recv() {
            Ok(Event::Concealed(vector)) => Ok((
                Stage::Running(self),
                Reply::Sums(SumsReply::Concealed(vector)),
            )),
            Ok(Event::Done(outcome)) => outcome.map(|(reply, kept)| (Stage::Idle(kept), reply)),
            Err(_) => Err(Error::new(Code::Unavailable, "the sum failed at this site")),
        }
    }
}

/// A sum that is broken off has its audit entry by the time this returns, so a retry finds it.
impl Drop for Running {
    fn drop(&mut self) {
        self.totals = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

//! The dials that someone waits for. Those through a relay take turns.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use libp2p::multiaddr::Protocol;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError};
use libp2p::{Multiaddr, PeerId, Swarm};

use super::address::{is_loopback, is_relayed, peer_of, relay_of};
use super::swarm::Behaviour;
use super::{Answer, Contact};

/// libp2p drops any circuit that is asked of a relay while ten are being set up.
const CIRCUITS_AT_ONCE: usize = 8;

pub struct Dials {
    begun: HashMap<ConnectionId, Dial>,
    waiting: Vec<Dial>,
    is_agent: bool,
    /// An agent has opened a port, from which to punch holes.
    punches: bool,
}

struct Dial {
    peer: Option<PeerId>,
    addresses: Vec<Multiaddr>,
    relays: Vec<Multiaddr>,
    answer: Answer<Contact>,
}

impl Dials {
    pub fn new(is_agent: bool) -> Self {
        Self {
            begun: HashMap::new(),
            waiting: Vec::new(),
            is_agent,
            punches: false,
        }
    }

    pub fn add(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        peer: Option<PeerId>,
        addresses: Vec<Multiaddr>,
        answer: Answer<Contact>,
    ) {
        let dial = Dial {
            peer,
            relays: addresses.iter().filter_map(relay_of).collect(),
            addresses,
            answer,
        };
        if dial.relays.is_empty() {
            return self.begin(swarm, dial);
        }
        self.waiting.push(dial);
        self.advance(swarm);
    }

    /// Notes the end of any dial, this struct's or another's, since it may have been to a relay.
    pub fn end(
        &mut self,
        swarm: &mut Swarm<Behaviour>,
        id: ConnectionId,
        outcome: Result<Contact, String>,
    ) {
        if let Some(dial) = self.begun.remove(&id) {
            if outcome.is_err() && !dial.has_relay_at_hand(swarm) {
                // Each of them would wait as long for the same addresses.
                let alike = self
                    .waiting
                    .extract_if(.., |other| other.relays == dial.relays);
                alike.for_each(|other| _ = other.answer.send(outcome.clone()));
            }
            _ = dial.answer.send(outcome);
        }
        self.advance(swarm);
    }

    fn advance(&mut self, swarm: &mut Swarm<Behaviour>) {
        self.waiting.retain(|dial| !dial.answer.is_closed());
        loop {
            let circuits: Vec<_> = self
                .begun
                .values()
                .filter(|dial| !dial.relays.is_empty())
                .collect();
            // libp2p also drops a circuit whose relay it is still dialling for another.
            let is_dialled = |relay: &Multiaddr| {
                circuits
                    .iter()
                    .flat_map(|other| &other.relays)
                    .any(|other| peer_of(other) == peer_of(relay))
            };
            let is_free =
                |dial: &Dial| dial.has_relay_at_hand(swarm) || !dial.relays.iter().any(is_dialled);
            let next = self
                .waiting
                .iter()
                .position(is_free)
                .filter(|_| circuits.len() < CIRCUITS_AT_ONCE);
            let Some(dial) = next.map(|at| self.waiting.remove(at)) else {
                return;
            };
            self.begin(swarm, dial);
        }
    }

    fn begin(&mut self, swarm: &mut Swarm<Behaviour>, dial: Dial) {
        // A hole is punched from the port that the relay saw, so a far relay is dialled from one that listens.
        let far = dial
            .addresses
            .iter()
            .any(|address| !is_loopback(address) && (!self.is_agent || is_relayed(address)));
        if far && self.is_agent && !std::mem::replace(&mut self.punches, true) {
            _ = swarm.listen_on(Multiaddr::from(Ipv4Addr::UNSPECIFIED).with(Protocol::Tcp(0)));
        }
        let options = match dial.peer {
            Some(peer) => {
                let options = DialOpts::peer_id(peer)
                    .condition(PeerCondition::Always)
                    .addresses(dial.addresses.clone());
                if far {
                    options.build()
                } else {
                    options.allocate_new_port().build()
                }
            }
            None => {
                let address = dial
                    .addresses
                    .last()
                    .cloned()
                    .unwrap_or_else(Multiaddr::empty);
                let options = DialOpts::unknown_peer_id().address(address);
                if far {
                    options.build()
                } else {
                    options.allocate_new_port().build()
                }
            }
        };
        let id = options.connection_id();
        match swarm.dial(options) {
            Ok(()) => _ = self.begun.insert(id, dial),
            Err(cause) => _ = dial.answer.send(Err(why_not(&cause))),
        }
    }
}

impl Dial {
    fn has_relay_at_hand(&self, swarm: &Swarm<Behaviour>) -> bool {
        self.relays
            .iter()
            .filter_map(peer_of)
            .any(|relay| swarm.is_connected(&relay))
    }
}

pub fn why_not(error: &DialError) -> String {
    match error {
        DialError::Transport(attempts) => attempts
            .first()
            .map(|(_, cause)| root_cause(cause))
            .unwrap_or_default(),
        DialError::WrongPeerId { obtained, .. } => {
            format!("another peer, {obtained}, answers at that address")
        }
        other => other.to_string(),
    }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    let root = std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .unwrap_or(error);
    root.to_string()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .trim_end_matches('.')
        .replace("oneshot canceled", "the relay did not answer")
}

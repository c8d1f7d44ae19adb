//! The dials that someone waits for. Those through a relay take turns.

use std::collections::HashMap;
use std::error::Error;
use std::net::Ipv4Addr;

use futures::channel::oneshot::Canceled;
use libp2p::multiaddr::Protocol;
use libp2p::relay::outbound::hop::ConnectError;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError};
use libp2p::{Multiaddr, PeerId, Swarm};

use super::address::{is_loopback, is_relayed, peer_of, relay_of};
use super::command::{Answer, Contact, Failure};
use super::swarm::Behaviour;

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
        outcome: Result<Contact, Failure>,
    ) {
        if let Some(dial) = self.begun.remove(&id) {
            if outcome.is_err() && !dial.has_relay_at_hand(swarm) {
                // Each of them would wait as long for the same addresses.
                let alike = self
                    .waiting
                    .extract_if(.., |other| other.relays == dial.relays);
                for other in alike {
                    _ = other.answer.send(outcome.clone());
                }
            }
            _ = dial.answer.send(outcome);
        }
        self.advance(swarm);
    }

    fn advance(&mut self, swarm: &mut Swarm<Behaviour>) {
        self.waiting.retain(|dial| !dial.answer.is_closed());
        while let Some(at) = self.next_in_turn(swarm) {
            let dial = self.waiting.remove(at);
            self.begin(swarm, dial);
        }
    }

    /// The first of the waiting dials that can begin now.
    fn next_in_turn(&self, swarm: &Swarm<Behaviour>) -> Option<usize> {
        let circuits = self.begun.values().filter(|dial| !dial.relays.is_empty());
        if circuits.clone().count() >= CIRCUITS_AT_ONCE {
            return None;
        }
        // libp2p also drops a circuit whose relay it is still dialling for another.
        let dialled: Vec<_> = circuits
            .flat_map(|dial| &dial.relays)
            .map(peer_of)
            .collect();
        self.waiting.iter().position(|dial| {
            let mut relays = dial.relays.iter().map(peer_of);
            dial.has_relay_at_hand(swarm) || !relays.any(|relay| dialled.contains(&relay))
        })
    }

    fn begin(&mut self, swarm: &mut Swarm<Behaviour>, dial: Dial) {
        // A hole is punched from the port that the relay saw, so a far relay is dialled from one
        // that listens.
        let far = dial
            .addresses
            .iter()
            .any(|address| !is_loopback(address) && (!self.is_agent || is_relayed(address)));
        if far && self.is_agent && !self.punches {
            self.punches = true;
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

pub fn why_not(error: &DialError) -> Failure {
    match error {
        DialError::Transport(attempts) if !attempts.is_empty() => root_cause(&attempts[0].1),
        DialError::WrongPeerId { obtained, .. } => {
            Failure::Other(format!("another peer, {obtained}, answers at that address"))
        }
        other => Failure::other(other),
    }
}

/// The innermost cause, on one line. libp2p wraps it in several layers that tell a user nothing.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> Failure {
    while let Some(source) = error.source() {
        error = source;
    }
    if let Some(ConnectError::NoReservation) = error.downcast_ref() {
        return Failure::NotAtRelay;
    }
    if error.is::<Canceled>() {
        return Failure::other("the relay did not answer");
    }
    let text = error.to_string();
    let words: Vec<_> = text.split_whitespace().collect();
    Failure::other(words.join(" ").trim_end_matches('.'))
}

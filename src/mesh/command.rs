//! What a handle can ask of the task that owns the swarm, and how that answers.

use std::fmt;

use libp2p::kad::RecordKey;
use libp2p::swarm::ConnectionId;
use libp2p::{Multiaddr, PeerId};
use tokio::sync::oneshot;

use super::found::{Found, Providers};
use super::service::Frame;

pub type Answer<T> = oneshot::Sender<Result<T, Failure>>;

pub enum Command {
    Connect(Option<PeerId>, Vec<Multiaddr>, Answer<Contact>),
    AddRoute(PeerId, Multiaddr),
    Routes(Answer<Vec<Multiaddr>>),
    Holders(RecordKey, Answer<Vec<PeerId>>),
    /// Asks a relay to pass calls on, unless it does already. Answers whether the reservation is
    /// new.
    Reserve(Multiaddr, Answer<bool>),
    Provide(RecordKey, Answer<Found>),
    Withdraw(RecordKey),
    Providers(RecordKey, Answer<Found>),
    Closest(RecordKey, Answer<Found>),
    /// The connected peers that are nearest to a key.
    Neighbours(RecordKey, Answer<Vec<PeerId>>),
    ProviderList(PeerId, PageWanted, Answer<Providers>),
    Request(PeerId, Frame, Answer<Vec<u8>>),
    /// Takes no more requests, and answers when those in hand are done, with whether there were
    /// any.
    Drain(Answer<bool>),
}

/// A peer that is connected.
#[derive(Clone, Copy)]
pub struct Contact {
    pub peer: PeerId,
    /// It changes when the peer connects anew, as it does after a restart.
    pub latest: ConnectionId,
    pub relayed: bool,
}

/// The providers of `key` whose PeerIDs follow `after`.
pub struct PageWanted {
    pub key: RecordKey,
    pub after: Option<PeerId>,
}

/// Why a command failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The relay was reached, and the node is not there.
    NotAtRelay,
    Other(String),
}

impl Failure {
    pub fn other(cause: impl ToString) -> Self {
        Self::Other(cause.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAtRelay => f.write_str("the relay has no reservation for it"),
            Self::Other(cause) => f.write_str(cause),
        }
    }
}

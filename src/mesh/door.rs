//! Who stays when there are too many callers. A newcomer is never turned away, since it may be an allowed agent;
//! the oldest stranger of the party with the most goes instead.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use libp2p::PeerId;
use libp2p::swarm::ConnectionId;

use super::address::party;
use crate::base::util::lock;

const MAX_HANDSHAKES: usize = 512;
pub const MAX_STRANGERS: usize = 2048;

/// The sockets whose handshakes are not over.
#[derive(Clone, Default)]
pub struct Lobby(Arc<Mutex<VecDeque<(SocketAddr, Instant, TcpStream)>>>);

/// The connections of peers that the steward has not named, oldest first.
#[derive(Default)]
pub struct Strangers(VecDeque<(ConnectionId, PeerId, Option<IpAddr>)>);

impl Lobby {
    pub fn enter(&self, stream: &tokio::net::TcpStream) {
        let (Ok(remote), Ok(copy)) = (stream.peer_addr(), stream.as_fd().try_clone_to_owned())
        else {
            return;
        };
        let mut waiting = lock(&self.0);
        waiting.push_back((remote, Instant::now(), copy.into()));
        if waiting.len() > MAX_HANDSHAKES {
            let oldest =
                oldest_of_the_most(waiting.iter().map(|(remote, ..)| Some(party(remote.ip()))));
            waiting
                .remove(oldest)
                .map(|(.., socket)| socket.shutdown(Shutdown::Both));
        }
    }

    pub fn leave(&self, remote: SocketAddr) {
        lock(&self.0).retain(|(other, ..)| *other != remote);
    }

    /// Lets go of sockets whose handshakes have timed out without a word.
    pub fn sweep(&self, patience: Duration) {
        lock(&self.0).retain(|(_, since, _)| since.elapsed() < patience);
    }
}

impl Strangers {
    /// Gives the connection that must make room, if any must.
    pub fn enter(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        ip: Option<IpAddr>,
    ) -> Option<ConnectionId> {
        self.0.push_back((connection, peer, ip.map(party)));
        let oldest = (self.0.len() > MAX_STRANGERS)
            .then(|| oldest_of_the_most(self.0.iter().map(|(.., ip)| *ip)))?;
        self.0.remove(oldest).map(|(connection, ..)| connection)
    }

    pub fn leave(&mut self, connection: ConnectionId) {
        self.0.retain(|(other, ..)| *other != connection);
    }

    /// A node that holds a reservation has no other way in. Reservations have a limit of their own.
    pub fn spare(&mut self, peer: PeerId) {
        self.0
            .iter()
            .rposition(|(_, other, _)| *other == peer)
            .map(|at| self.0.remove(at));
    }
}

fn oldest_of_the_most(parties: impl Iterator<Item = Option<IpAddr>>) -> usize {
    let mut counts = HashMap::new();
    parties
        .enumerate()
        .for_each(|(at, party)| counts.entry(party).or_insert((0, std::cmp::Reverse(at))).0 += 1);
    counts.into_values().max().map_or(0, |(_, first)| first.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_network_pushes_out_only_its_own_connections() {
        let (mut strangers, peer) = (Strangers::default(), PeerId::random());
        assert_eq!(
            strangers.enter(
                ConnectionId::new_unchecked(0),
                peer,
                "192.0.2.1".parse().ok()
            ),
            None
        );
        let mut flood = |at: usize| {
            strangers.enter(
                ConnectionId::new_unchecked(at),
                peer,
                format!("2001:db8::{at:x}").parse().ok(),
            )
        };
        let gone: Vec<_> = (1..MAX_STRANGERS + 2).filter_map(&mut flood).collect();
        assert_eq!(gone, [1, 2].map(ConnectionId::new_unchecked));
    }
}

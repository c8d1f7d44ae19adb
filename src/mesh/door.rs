//! Who stays when there are too many callers. A newcomer is never turned away, since it may be an
//! allowed agent; the oldest stranger of the party with the most goes instead.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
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
pub struct Lobby(Arc<Mutex<VecDeque<Handshake>>>);

struct Handshake {
    remote: SocketAddr,
    since: Instant,
    /// A second handle, by which the socket can be shut.
    socket: TcpStream,
}

/// The connections of peers that the steward has not named, oldest first.
#[derive(Default)]
pub struct Strangers(VecDeque<Stranger>);

struct Stranger {
    connection: ConnectionId,
    peer: PeerId,
    /// A relayed connection has none.
    party: Option<IpAddr>,
}

impl Lobby {
    pub fn enter(&self, stream: &tokio::net::TcpStream) {
        let Ok(handshake) = Handshake::new(stream) else {
            return;
        };
        let mut waiting = lock(&self.0);
        waiting.push_back(handshake);
        if waiting.len() > MAX_HANDSHAKES {
            let parties = waiting.iter().map(|other| Some(party(other.remote.ip())));
            let oldest = oldest_of_the_most(parties);
            if let Some(handshake) = waiting.remove(oldest) {
                _ = handshake.socket.shutdown(Shutdown::Both);
            }
        }
    }

    pub fn leave(&self, remote: SocketAddr) {
        lock(&self.0).retain(|handshake| handshake.remote != remote);
    }

    /// Lets go of sockets whose handshakes have timed out without a word.
    pub fn sweep(&self, patience: Duration) {
        lock(&self.0).retain(|handshake| handshake.since.elapsed() < patience);
    }
}

impl Handshake {
    fn new(stream: &tokio::net::TcpStream) -> io::Result<Self> {
        #[cfg(unix)]
        let socket = std::os::fd::AsFd::as_fd(stream);
        #[cfg(windows)]
        let socket = std::os::windows::io::AsSocket::as_socket(stream);
        Ok(Self {
            remote: stream.peer_addr()?,
            since: Instant::now(),
            socket: socket.try_clone_to_owned()?.into(),
        })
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
        self.0.push_back(Stranger {
            connection,
            peer,
            party: ip.map(party),
        });
        if self.0.len() <= MAX_STRANGERS {
            return None;
        }
        let oldest = oldest_of_the_most(self.0.iter().map(|stranger| stranger.party));
        self.0.remove(oldest).map(|stranger| stranger.connection)
    }

    pub fn leave(&mut self, connection: ConnectionId) {
        self.0.retain(|stranger| stranger.connection != connection);
    }

    /// A node that holds a reservation has no other way in. Reservations have a limit of their own.
    pub fn spare(&mut self, peer: PeerId) {
        if let Some(at) = self.0.iter().rposition(|stranger| stranger.peer == peer) {
            self.0.remove(at);
        }
    }
}

/// Where the party that occurs most often occurs first.
fn oldest_of_the_most(parties: impl Iterator<Item = Option<IpAddr>>) -> usize {
    let mut tallies = HashMap::new();
    for (at, party) in parties.enumerate() {
        let (count, _first) = tallies.entry(party).or_insert((0, Reverse(at)));
        *count += 1;
    }
    let most = tallies.into_values().max();
    most.map_or(0, |(_, Reverse(first))| first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_network_pushes_out_only_its_own_connections() {
        let mut strangers = Strangers::default();
        let peer = PeerId::random();
        let first = ConnectionId::new_unchecked(0);
        assert_eq!(strangers.enter(first, peer, "192.0.2.1".parse().ok()), None);
        let mut gone = Vec::new();
        for at in 1..MAX_STRANGERS + 2 {
            let ip = format!("2001:db8::{at:x}").parse().ok();
            gone.extend(strangers.enter(ConnectionId::new_unchecked(at), peer, ip));
        }
        assert_eq!(gone, [1, 2].map(ConnectionId::new_unchecked));
    }
}

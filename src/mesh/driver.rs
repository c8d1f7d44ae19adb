//! The one task that owns the swarm.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use futures::StreamExt;
use libp2p::core::ConnectedPoint;
use libp2p::core::transport::ListenerId;
use libp2p::kad::{self, InboundRequest};
use libp2p::multiaddr::Protocol;
use libp2p::request_response::{self, Message, OutboundRequestId};
use libp2p::swarm::{ConnectionId, DialError, SwarmEvent};
use libp2p::{Multiaddr, PeerId, Swarm, identify, ping, relay};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::address::socket;
use super::command::{Answer, Command, Contact, Failure};
use super::dials::{Dials, root_cause, why_not};
use super::door::{Lobby, Strangers};
use super::inbound::{Inbound, Reply};
use super::lookups::Lookups;
use super::providers::ProviderLists;
use super::records::Records;
use super::routes;
use super::service::Frame;
use super::swarm::{Behaviour, BehaviourEvent, DIAL_TIME, Role};

const WATCH_EVERY: Duration = Duration::from_millis(100);
const UPKEEP_EVERY: Duration = Duration::from_secs(5);

pub struct Driver {
    swarm: Swarm<Behaviour>,
    role: Role,
    /// An agent has none.
    inbound: Option<Inbound>,
    lobby: Lobby,
    strangers: Strangers,
    records: Records,
    lookups: Lookups,
    /// In the order made.
    connections: HashMap<PeerId, Vec<Connection>>,
    dials: Dials,
    lists: ProviderLists,
    requests: HashMap<OutboundRequestId, Outbound>,
    reservations: HashMap<ListenerId, Reservation>,
    draining: Option<Answer<bool>>,
}

struct Connection {
    id: ConnectionId,
    /// A relayed one has none, and nor has one to a name.
    ip: Option<IpAddr>,
    relayed: bool,
    /// The other end made it.
    incoming: bool,
}

/// A request whose response has not come.
struct Outbound {
    peer: PeerId,
    answer: Answer<Vec<u8>>,
}

struct Reservation {
    relay: Multiaddr,
    /// Until the relay has accepted it.
    answer: Option<Answer<bool>>,
}

impl Driver {
    pub fn new(
        swarm: Swarm<Behaviour>,
        lobby: Lobby,
        role: Role,
        inbound: Option<Inbound>,
    ) -> Self {
        Self {
            swarm,
            role,
            dials: Dials::new(inbound.is_none()),
            inbound,
            lobby,
            strangers: Strangers::default(),
            records: Records::default(),
            lookups: Lookups::default(),
            lists: ProviderLists::default(),
            connections: HashMap::new(),
            requests: HashMap::new(),
            reservations: HashMap::new(),
            draining: None,
        }
    }

    /// Runs until the last handle is dropped.
    pub async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let mut watch = interval(WATCH_EVERY);
        let mut upkeep = interval(UPKEEP_EVERY);
        watch.set_missed_tick_behavior(MissedTickBehavior::Delay);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let worked = async { self.inbound.as_mut()?.working.join_next().await };
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_event(event),
                Some(worked) = worked => {
                    if let Ok(reply) = worked {
                        self.respond(reply);
                    }
                }
                _ = watch.tick(), if !self.lookups.is_empty() => {
                    self.lookups.end_stalled(&mut self.swarm.behaviour_mut().kad);
                }
                _ = upkeep.tick() => self.upkeep(),
                command = commands.recv() => match command {
                    Some(command) => self.on_command(command),
                    None => return,
                },
            }
            if self.is_idle()
                && let Some(drained) = self.draining.take()
            {
                _ = drained.send(Ok(true));
            }
        }
    }

    fn on_command(&mut self, command: Command) {
        let Behaviour { kad, query, .. } = self.swarm.behaviour_mut();
        match command {
            Command::AddRoute(peer, address) => _ = kad.add_address(&peer, address),
            Command::Routes(answer) => _ = answer.send(Ok(routes::live(kad))),
            Command::Holders(key, answer) => _ = answer.send(Ok(routes::holders(kad, key))),
            Command::Provide(key, answer) => match kad.start_providing(key) {
                Ok(id) => self.lookups.add(id, answer),
                Err(cause) => _ = answer.send(Err(Failure::other(cause))),
            },
            Command::Withdraw(key) => kad.stop_providing(&key),
            Command::Providers(key, answer) => self.lookups.add(kad.get_providers(key), answer),
            Command::Closest(key, answer) => self
                .lookups
                .add(kad.get_closest_peers(key.to_vec()), answer),
            Command::Request(peer, frame, answer) => {
                let id = query.send_request(&peer, frame);
                self.requests.insert(id, Outbound { peer, answer });
            }
            Command::ProviderList(holder, wanted, answer) => {
                self.lists.ask(&mut self.swarm, holder, wanted, answer)
            }
            Command::Neighbours(key, answer) => {
                _ = answer.send(Ok(routes::nearest(self.connections.keys(), key)))
            }
            Command::Connect(peer, addresses, answer) => {
                match peer.and_then(|peer| self.contact(peer)) {
                    Some(contact) => _ = answer.send(Ok(contact)),
                    None => self.dials.add(&mut self.swarm, peer, addresses, answer),
                }
            }
            Command::Reserve(relay, answer) => self.reserve(relay, answer),
            Command::Drain(answer) => self.drain(answer),
        }
    }

    fn reserve(&mut self, relay: Multiaddr, answer: Answer<bool>) {
        if self.reservations.values().any(|held| held.relay == relay) {
            _ = answer.send(Ok(false));
            return;
        }
        let circuit = relay.clone().with(Protocol::P2pCircuit);
        match self.swarm.listen_on(circuit) {
            Ok(listener) => {
                let answer = Some(answer);
                self.reservations
                    .insert(listener, Reservation { relay, answer });
            }
            Err(cause) => _ = answer.send(Err(Failure::other(cause))),
        }
    }

    fn drain(&mut self, answer: Answer<bool>) {
        if let Some(inbound) = &mut self.inbound {
            inbound.closing = true;
        }
        if self.is_idle() {
            _ = answer.send(Ok(false));
        } else {
            self.draining = Some(answer);
        }
    }

    fn is_idle(&self) -> bool {
        self.inbound.as_ref().is_none_or(Inbound::is_idle)
    }

    fn contact(&self, peer: PeerId) -> Option<Contact> {
        let all = self.connections.get(&peer)?;
        Some(Contact {
            peer,
            latest: all.last()?.id,
            relayed: all.iter().all(|connection| connection.relayed),
        })
    }

    fn upkeep(&mut self) {
        self.lobby.sweep(DIAL_TIME * 2);
        if self.inbound.is_some() {
            self.records
                .sweep(Instant::now(), self.swarm.behaviour_mut().kad.store_mut());
            routes::probe(&mut self.swarm);
        }
    }

    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished {
                peer_id,
                connection_id,
                endpoint,
                ..
            } => {
                self.on_connection(peer_id, connection_id, &endpoint);
            }
            SwarmEvent::ConnectionClosed {
                peer_id,
                connection_id,
                ..
            } => self.forget(peer_id, connection_id),
            SwarmEvent::IncomingConnectionError { send_back_addr, .. } => {
                if let Some(remote) = socket(&send_back_addr) {
                    self.lobby.leave(remote);
                }
            }
            SwarmEvent::OutgoingConnectionError {
                connection_id,
                peer_id,
                error,
            } => {
                self.dials
                    .end(&mut self.swarm, connection_id, Err(why_not(&error)));
                let dead = matches!(
                    error,
                    DialError::Transport(_) | DialError::WrongPeerId { .. }
                );
                if let Some(peer) = peer_id.filter(|peer| dead && !self.swarm.is_connected(peer)) {
                    self.swarm.behaviour_mut().kad.remove_peer(&peer);
                }
            }
            SwarmEvent::ExternalAddrConfirmed { address } => {
                for reservation in self.reservations.values_mut() {
                    if address.starts_with(&reservation.relay)
                        && let Some(answer) = reservation.answer.take()
                    {
                        _ = answer.send(Ok(true));
                    }
                }
            }
            SwarmEvent::ListenerClosed {
                listener_id,
                reason,
                ..
            } => {
                let why = match reason {
                    Ok(()) => Failure::other("the relay hung up"),
                    Err(cause) => root_cause(&cause),
                };
                let closed = self.reservations.remove(&listener_id);
                if let Some(answer) = closed.and_then(|reservation| reservation.answer) {
                    _ = answer.send(Err(why));
                }
            }
            SwarmEvent::Behaviour(event) => self.on_protocol(event),
            _ => {}
        }
    }

    fn on_connection(&mut self, peer: PeerId, id: ConnectionId, endpoint: &ConnectedPoint) {
        let relayed = endpoint.is_relayed();
        let remote = socket(endpoint.get_remote_address());
        let ip = remote.filter(|_| !relayed).map(|remote| remote.ip());
        self.connections.entry(peer).or_default().push(Connection {
            id,
            ip,
            relayed,
            incoming: endpoint.is_listener(),
        });
        if endpoint.is_listener() {
            if let Some(remote) = remote {
                self.lobby.leave(remote);
            }
            let named = self
                .inbound
                .as_ref()
                .is_some_and(|inbound| inbound.service.names(peer));
            if !named && let Some(oldest) = self.strangers.enter(id, peer, ip) {
                self.swarm.close_connection(oldest);
            }
        }
        self.prefer_direct(peer);
        if let Some(contact) = self.contact(peer) {
            self.dials.end(&mut self.swarm, id, Ok(contact));
        }
    }

    fn forget(&mut self, peer: PeerId, id: ConnectionId) {
        self.strangers.leave(id);
        self.connections
            .entry(peer)
            .or_default()
            .retain(|connection| connection.id != id);
        if self.connections[&peer].is_empty() {
            self.connections.remove(&peer);
        }
    }

    /// An agent closes its relayed connections to a node that it reaches directly, once no
    /// request is on them.
    fn prefer_direct(&mut self, peer: PeerId) {
        let direct = self.contact(peer).is_some_and(|contact| !contact.relayed);
        if direct
            && self.inbound.is_none()
            && self.requests.values().all(|request| request.peer != peer)
        {
            for connection in self.connections[&peer]
                .iter()
                .filter(|connection| connection.relayed)
            {
                self.swarm.close_connection(connection.id);
            }
        }
    }

    fn on_protocol(&mut self, event: BehaviourEvent) {
        let kad = &mut self.swarm.behaviour_mut().kad;
        match event {
            BehaviourEvent::Identify(identify::Event::Received { peer_id, info, .. }) => {
                if let Some(ip) = ip_of(&self.connections, &peer_id) {
                    routes::learn(kad, peer_id, ip, info);
                }
            }
            BehaviourEvent::Kad(kad::Event::OutboundQueryProgressed {
                id,
                result,
                step,
                stats,
            }) => {
                self.lookups.progress(kad, id, &result, step.last, &stats);
            }
            BehaviourEvent::Kad(kad::Event::InboundRequest {
                request:
                    InboundRequest::AddProvider {
                        record: Some(record),
                    },
            }) => {
                let from = ip_of(&self.connections, &record.provider)
                    .unwrap_or(Ipv4Addr::UNSPECIFIED.into());
                self.records.offer(record, from, kad.store_mut());
            }
            // A link that drops in silence leaves a connection that looks alive.
            BehaviourEvent::Ping(ping::Event {
                connection,
                result: Err(ping::Failure::Timeout | ping::Failure::Other { .. }),
                ..
            }) => {
                self.swarm.close_connection(connection);
            }
            BehaviourEvent::Relay(relay::Event::ReservationReqAccepted {
                src_peer_id,
                renewed: false,
            }) => self.strangers.spare(src_peer_id),
            BehaviourEvent::Punch(punch) => {
                tracing::debug!(peer = %punch.remote_peer_id, "hole punching: {:?}", punch.result)
            }
            BehaviourEvent::List(event) => self.lists.on_event(&mut self.swarm, event),
            BehaviourEvent::Query(event) => self.on_message(event),
            _ => {}
        }
    }

    fn on_message(&mut self, event: request_response::Event<Frame, Vec<u8>>) {
        use request_response::Event;
        let (id, outcome) = match event {
            Event::Message {
                message:
                    Message::Response {
                        request_id,
                        response,
                    },
                ..
            } => (request_id, Ok(response)),
            Event::OutboundFailure {
                request_id, error, ..
            } => (request_id, Err(Failure::other(error))),
            Event::Message {
                peer,
                connection_id,
                ..
            } if !self.takes_calls_on(peer, connection_id) => return,
            Event::Message {
                peer,
                message:
                    Message::Request {
                        request_id,
                        request,
                        channel,
                    },
                ..
            } => {
                if let Some(inbound) = &mut self.inbound
                    && let Some(refusal) = inbound.take(request_id, peer, request, channel)
                {
                    self.respond(refusal);
                }
                return;
            }
            Event::ResponseSent { request_id, .. } | Event::InboundFailure { request_id, .. } => {
                if let Some(inbound) = &mut self.inbound {
                    inbound.done(request_id);
                }
                return;
            }
        };
        if let Some(Outbound { peer, answer }) = self.requests.remove(&id) {
            _ = answer.send(outcome);
            self.prefer_direct(peer);
        }
    }

    /// Else any node that this one has dialled could call it, around its listening address and its
    /// client certificates. A member takes calls from anywhere, and a punched hole may be of its
    /// own making.
    fn takes_calls_on(&self, peer: PeerId, id: ConnectionId) -> bool {
        let mut connections = self.connections.get(&peer).into_iter().flatten();
        self.role == Role::Member
            || connections.any(|connection| connection.id == id && connection.incoming)
    }

    fn respond(&mut self, reply: Reply) {
        let query = &mut self.swarm.behaviour_mut().query;
        // This fails only if the agent has gone.
        _ = query.send_response(reply.channel, reply.body);
    }
}

fn ip_of(connections: &HashMap<PeerId, Vec<Connection>>, peer: &PeerId) -> Option<IpAddr> {
    let connections = connections.get(peer)?;
    connections.iter().find_map(|connection| connection.ip)
}

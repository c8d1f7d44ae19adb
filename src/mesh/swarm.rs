//! The libp2p stack, with a limit wherever its default is none or too low.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::core::ConnectedPoint;
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::map::Map;
use libp2p::core::transport::{Boxed, OptionalTransport};
use libp2p::core::upgrade::Version;
use libp2p::identity::Keypair;
use libp2p::kad::store::MemoryStore;
use libp2p::request_response::{self, ProtocolSupport};
use libp2p::swarm::NetworkBehaviour;
use libp2p::swarm::behaviour::toggle::Toggle;
use libp2p::tcp::tokio::TcpStream;
use libp2p::{
    PeerId, StreamProtocol, Swarm, Transport, dcutr, dns, identify, kad, noise, ping, relay, swarm,
    tcp, websocket, yamux,
};

use super::codec::Codec;
use super::door::{Lobby, MAX_STRANGERS};
use super::found::MAX_SITES;
use super::records::store;
use super::service::Service;
use super::wss::{Wss, handshake};
use crate::base::error::{Context, Result};
use crate::base::tls::Tls;

pub const KADEMLIA: StreamProtocol = StreamProtocol::new("/liop/kad/1.0.0");
const QUERY: StreamProtocol = StreamProtocol::new("/liop/query/1.0.0");
const PROVIDERS: StreamProtocol = StreamProtocol::new("/liop/providers/1.0.0");
pub const DIAL_TIME: Duration = Duration::from_secs(10);
/// Above the longest upload, queue, load and run together.
const REQUEST_TIME: Duration = Duration::from_secs(600);
const IDLE_TIME: Duration = Duration::from_secs(60);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(300);
const MAX_FRAME_BYTES: usize = 1 << 20;
/// Above a page of providers, each with at most 1 KiB of addresses.
const MAX_PAGE_BYTES: u64 = 128 << 10;
const MAX_LIST_STREAMS: usize = 16;
const MAX_STREAMS: usize = 400;
/// One stream more ends a connection, and each circuit to a node is a stream on its one connection
/// to the relay. Yamux sets 256 KiB of a connection's 1 GiB aside for each stream that may come,
/// and windows grow only into the rest, which is 128 MiB.
const MAX_YAMUX_STREAMS: usize = 3584;
const MAX_CIRCUITS: usize = 3500;
const _: () = assert!(MAX_CIRCUITS < MAX_YAMUX_STREAMS);
const _: () = assert!(MAX_YAMUX_STREAMS * (256 << 10) + (128 << 20) <= 1 << 30);
/// Above 20 providers and 20 neighbours, with their addresses.
const MAX_KADEMLIA_BYTES: usize = 128 << 10;
const MAX_PER_PEER: u32 = 256;
const MAX_RESERVATIONS: usize = 1024;
const PING_EVERY: Duration = Duration::from_secs(20);

/// TCP, with a function that sees each new connection.
type Tcp<F> = Map<tcp::tokio::Transport, F>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Neither uses a relay nor is one.
    Direct,
    /// Calls nodes, or as a node takes calls, through relays if need be.
    Member,
    /// Passes calls on for others.
    Relay,
}

#[derive(NetworkBehaviour)]
pub struct Behaviour {
    limits: connection_limits::Behaviour,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    pub kad: kad::Behaviour<MemoryStore>,
    pub query: request_response::Behaviour<Codec>,
    pub list: request_response::Behaviour<Codec>,
    relay: Toggle<relay::Behaviour>,
    circuit: Toggle<relay::client::Behaviour>,
    punch: Toggle<dcutr::Behaviour>,
}

/// With a service it is a node; without, an agent, which stores nothing for others and takes no
/// request.
pub fn build(
    keypair: &Keypair,
    tls: &Tls,
    role: Role,
    service: Option<Arc<dyn Service>>,
) -> Result<(Swarm<Behaviour>, Lobby)> {
    #[cfg(unix)]
    raise_open_file_limit();
    let peer = keypair.public().to_peer_id();
    let lobby = Lobby::default();
    let (relayed, circuit) = (role == Role::Member)
        .then(|| relay::client::new(peer))
        .unzip();
    let transport = transport(keypair, tls, &lobby, relayed)?;
    let (mode, support) = match service {
        Some(_) => (kad::Mode::Server, ProtocolSupport::Inbound),
        None => (kad::Mode::Client, ProtocolSupport::Outbound),
    };
    // The door keeps strangers far below this.
    let limits = ConnectionLimits::default()
        .with_max_established_incoming(Some(4 * MAX_STRANGERS as u32))
        .with_max_established_per_peer(Some(MAX_PER_PEER));
    let requests = request_response::Config::default()
        .with_request_timeout(REQUEST_TIME)
        .with_max_concurrent_streams(MAX_STREAMS);
    let lists = request_response::Config::default()
        .with_request_timeout(DIAL_TIME)
        .with_max_concurrent_streams(MAX_LIST_STREAMS);
    let behaviour = Behaviour {
        limits: connection_limits::Behaviour::new(limits),
        identify: identify::Behaviour::new(identify::Config::new(
            "/liop/1.0.0".into(),
            keypair.public(),
        )),
        ping: ping::Behaviour::new(ping::Config::new().with_interval(PING_EVERY)),
        kad: kademlia(peer, mode),
        relay: (role == Role::Relay)
            .then(|| relay::Behaviour::new(peer, relaying()))
            .into(),
        punch: circuit
            .is_some()
            .then(|| dcutr::Behaviour::new(peer))
            .into(),
        circuit: circuit.into(),
        list: request_response::Behaviour::with_codec(
            Codec::small(MAX_PAGE_BYTES),
            [(PROVIDERS, support.clone())],
            lists,
        ),
        query: request_response::Behaviour::with_codec(
            Codec::new(service),
            [(QUERY, support)],
            requests,
        ),
    };
    let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(IDLE_TIME);
    // A request goes out with the name of its protocol, and not a round trip after it.
    let config = config.with_substream_upgrade_protocol_override(Version::V1Lazy);
    Ok((Swarm::new(transport, behaviour, peer, config), lobby))
}

/// Each connection and each sandbox takes a descriptor, and the usual soft limit is 1,024.
#[cfg(unix)]
fn raise_open_file_limit() {
    use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

    /// macOS may say that there is no hard limit, and yet take no soft one above this.
    const OPEN_MAX: rlim_t = 10_240;

    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_err()
    {
        _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(OPEN_MAX), hard);
    }
}

/// TCP, WebSocket with and without TLS, and circuits, all under Noise and Yamux.
fn transport(
    keypair: &Keypair,
    tls: &Tls,
    lobby: &Lobby,
    relayed: Option<relay::client::Transport>,
) -> Result<Boxed<(PeerId, StreamMuxerBox)>> {
    let tls = tls.clone();
    let encrypted = sockets(lobby).and_then(move |stream, end| handshake(tls, stream, end));
    let mut secure = websocket::Config::new(encrypted);
    secure.set_max_data_size(MAX_FRAME_BYTES);
    let mut websocket = websocket::Config::new(sockets(lobby));
    websocket.set_max_data_size(MAX_FRAME_BYTES);
    let mut multiplexer = yamux::Config::default();
    multiplexer.set_max_num_streams(MAX_YAMUX_STREAMS);
    Ok(relayed
        .map_or_else(OptionalTransport::none, OptionalTransport::some)
        .or_transport(Wss(secure))
        .or_transport(websocket)
        .or_transport(sockets(lobby))
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(keypair).context("cannot set up Noise")?)
        .multiplex(multiplexer)
        .timeout(DIAL_TIME)
        .boxed())
}

/// TCP to names and numeric addresses. A machine with no resolver can still dial the latter.
fn sockets(
    lobby: &Lobby,
) -> dns::tokio::Transport<Tcp<impl FnOnce(TcpStream, ConnectedPoint) -> TcpStream + Clone + use<>>>
{
    dns::tokio::Transport::system(tcp(lobby)).unwrap_or_else(|_| {
        let config = dns::ResolverConfig::default();
        dns::tokio::Transport::custom(tcp(lobby), config, dns::ResolverOpts::default())
    })
}

/// TCP whose callers wait in `lobby` until their handshakes are over.
fn tcp(lobby: &Lobby) -> Tcp<impl FnOnce(TcpStream, ConnectedPoint) -> TcpStream + Clone + use<>> {
    let lobby = lobby.clone();
    let transport = tcp::tokio::Transport::new(tcp::Config::default().nodelay(true));
    transport.map(move |stream: TcpStream, end: ConnectedPoint| {
        if end.is_listener() {
            lobby.enter(&stream.0);
        }
        stream
    })
}

fn kademlia(peer: PeerId, mode: kad::Mode) -> kad::Behaviour<MemoryStore> {
    let mut settings = kad::Config::new(KADEMLIA);
    settings
        .set_query_timeout(DIAL_TIME * 2)
        // All the closest are asked in the end. Asked at once, a few dead ones hold up no other.
        .set_parallelism(kad::K_VALUE)
        .set_record_filtering(kad::StoreInserts::FilterBoth)
        .set_max_packet_size(MAX_KADEMLIA_BYTES)
        .set_provider_publication_interval(Some(ANNOUNCE_EVERY))
        .set_provider_record_ttl(Some(ANNOUNCE_EVERY * 3));
    let mut kad = kad::Behaviour::with_config(peer, store(peer), settings);
    kad.set_mode(Some(mode));
    kad
}

/// libp2p's defaults end a circuit after 128 KiB or two minutes, and allow a peer 30 an hour.
fn relaying() -> relay::Config {
    const RESERVATIONS_PER_IP: NonZero<u32> = NonZero::new(600).expect("not zero");
    const CIRCUITS_PER_IP: NonZero<u32> = NonZero::new(1024).expect("not zero");
    let config = relay::Config {
        max_reservations: MAX_RESERVATIONS,
        max_reservations_per_peer: 4,
        reservation_duration: Duration::from_secs(3600),
        reservation_rate_limiters: Vec::new(),
        max_circuits: MAX_CIRCUITS,
        max_circuits_per_peer: 2 * MAX_SITES,
        max_circuit_duration: REQUEST_TIME * 6,
        max_circuit_bytes: 1 << 30,
        circuit_src_rate_limiters: Vec::new(),
    };
    config
        .reservation_rate_per_ip(RESERVATIONS_PER_IP, Duration::from_secs(1))
        .circuit_src_per_ip(CIRCUITS_PER_IP, Duration::from_millis(20))
}
